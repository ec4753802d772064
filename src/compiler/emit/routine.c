/* A routine's C: one inline function around the body, and a macro that calls it. */
#include "compiler/emit/emit.h"

static void emit_storages(hd_emitter *e, hd_text *out)
{
    HD_EACH (inst, e->storages) {
        const hd_storage *storage = inst->data;
        bool large = !e->gpu && storage->count * hd_scalars[storage->element].size > HD_MOST_STACK_BYTES;
        hd_text_format(out, "    %s__attribute__((aligned(%d))) %s s%d[%lld];\n",
                       large ? "static __thread " : "", storage->alignment, hd_c_type(storage->element),
                       inst_at, storage->count ? (long long)storage->count : 1);
    }
}

/* `suffix` ends the names of the function and the macro. */
static void emit_function(hd_emitter *e, hd_text *out, const char *suffix, bool outlined)
{
    if (outlined)
        hd_text_add(out, e->gpu ? "static __device__ __noinline__" : "static __attribute__((noinline))");
    else
        hd_text_add(out, e->gpu ? "static __device__ __forceinline__"
                                : "static inline __attribute__((always_inline))");
    hd_text_format(out, " int routine%s(const volatile int *stop", suffix);
    hd_emit_parameters(e, out, ", ");
    hd_text_add(out, ")\n{\n");
    if (!e->gpu)
        hd_emit_text(e, out, "    const hd_xyz blockIdx = {0}, threadIdx = {0};\n");
    emit_storages(e, out);
    hd_emit_variables(e, out);
    hd_text_add(out, hd_text_string(&e->body));
    hd_emit_fault_report(e, out, e->gpu ? "" : ", blockIdx, threadIdx");
    hd_text_add(out, "    return 0;\n}\n#line 1 \"heddle\"\n");
    hd_text_format(out, "#define ROUTINE%s(SLOT, faults, stop) routine%s(stop", suffix, suffix);
    HD_EACH (param, e->params)
        hd_text_format(out, ", SLOT(%d)", (int)param->number);
    hd_text_add(out, e->faults.count ? ", (hd_fault *)(faults))\n" : ")\n");
}

const char *hd_emit_routine(const hd_kernel_plan *plan, const char *caller, bool *needs_faults)
{
    hd_emitter *e = hd_emitter_new(plan);
    hd_text text = {.arena = e->arena};
    hd_emit_body(e);
    emit_function(e, &text, "", false);
    hd_emit_text(e, &text, caller);
    hd_text_add(&e->prelude, hd_text_string(&text));
    *needs_faults = e->faults.count > 0;
    return hd_text_string(&e->prelude);
}

const char *hd_emit_routines(const hd_kernel_plan *plans, int count, uint32_t outlined, const char *caller)
{
    hd_emitter *e = hd_emitter_new(&plans[0]);
    hd_text text = {.arena = e->arena};
    for (int k = 0; k < count; k++) {
        if (k) { /* they share one prelude */
            const hd_emitter *earlier = e;
            e = hd_emitter_new(&plans[k]);
            e->prelude = earlier->prelude;
            e->pieces = earlier->pieces;
            e->cached_bytes = earlier->cached_bytes;
            e->earlier_ids = earlier->earlier_ids + earlier->f->inst_count;
        }
        hd_emit_body(e);
        emit_function(e, &text, hd_format(e->arena, "%d", k), outlined >> k & 1);
    }
    hd_emit_text(e, &text, caller);
    hd_text_add(&e->prelude, hd_text_string(&text));
    return hd_text_string(&e->prelude);
}
