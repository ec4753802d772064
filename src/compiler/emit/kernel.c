/* A whole module: the prelude's pieces, then the kernel with the parameters and memory that its body uses. */
#include "compiler/emit/emit.h"

#include "base/kernel_abi.h"

#include <string.h>

void hd_emit_parameters(hd_emitter *e, hd_text *out, const char *before)
{
    HD_EACH (param, e->params) {
        bool unaliased = e->plan->restricted && e->plan->restricted[param->number];
        hd_text_format(out, "%s%s %sp%d", before, hd_c_type(param->type), unaliased ? "__restrict__ " : "",
                       (int)param->number);
        before = ", ";
    }
    if (e->faults.count)
        hd_emit_text(e, out, hd_format(e->arena, "%shd_fault *faults", before));
}

/* Reports the fault that the thread has noted, if any. Doing so once, at the end, keeps the call out of
 * loops. */
void hd_emit_fault_report(hd_emitter *e, hd_text *out, const char *more_arguments)
{
    if (!e->faults.count)
        return;
    hd_text_add(
        out,
        "    if (fault) {\n        const char *text;\n        i32 severity;\n        switch (fault) {\n");
    HD_EACH (site, e->faults) {
        hd_text_add(out, site_at ? hd_format(e->arena, "        case %d:", site_at + 1) : "        default:");
        hd_text_format(out, " severity = %d; text = ",
                       site.fatal || e->program->checked ? HD_FAULT_ERROR : HD_FAULT_WARNING);
        hd_text_add_quoted(out, site.text);
        hd_text_add(out, "; break;\n");
    }
    hd_emit_text(e, out, "        }\n        hd_report(faults + severity, text");
    hd_text_format(out, ", %s, %d%s);\n    }\n", e->fault_numbers ? "numbers" : "0", e->fault_numbers,
                   more_arguments);
}

/* __launch_bounds__ or __maxnreg__. CUDA allows only one, so the bounds win: they limit the registers too. */
const char *hd_limits_text(hd_emitter *e)
{
    hd_limits limits = e->plan->limits;
    if (!limits.most_threads)
        return limits.most_registers ? hd_format(e->arena, "__maxnreg__(%d) ", limits.most_registers) : "";
    const char *blocks = limits.fewest_blocks ? hd_format(e->arena, ", %d", limits.fewest_blocks) : "";
    const char *bounds = hd_format(e->arena, "__launch_bounds__(%d%s) ", limits.most_threads, blocks);
    if (!limits.most_cluster_blocks)
        return bounds;
    /* A GPU that has no clusters keeps to any bound on them, but NVRTC refuses to be told of one. */
    return hd_format(e->arena,
                     "\n#if __CUDA_ARCH__ >= 900\n__launch_bounds__(%d, %d, %d)\n#else\n%s\n#endif\n",
                     limits.most_threads, limits.fewest_blocks, limits.most_cluster_blocks, bounds);
}

/* This lets NVRTC load a complex number or a record at once. But NVRTC then no longer sees that the array is
 * read-only, so arrays of plain numbers are left to widen.c. It is said once, since NVRTC's time grows with
 * the square of such statements. */
static void state_alignments(hd_emitter *e, hd_text *out)
{
    HD_EACH (param, e->params)
        HD_EACH (array, e->plan->program->arrays)
            if (array.slot == param->number && array.type->element->kind != HD_NUMBER &&
                hd_known_alignment(e, param))
                hd_text_format(out, "    p%d = (ptr)__builtin_assume_aligned(p%d, %d);\n", array.slot,
                               array.slot, hd_known_alignment(e, param));
}

void hd_emit_gpu_body(hd_emitter *e, hd_text *out)
{
    HD_EACH (inst, e->storages) {
        const hd_storage *storage = inst->data;
        hd_text_format(out, "    %s__align__(%d) %s s%d[%lld];\n", storage->shared ? "__shared__ " : "",
                       storage->alignment, hd_c_type(storage->element), inst_at,
                       storage->count ? (long long)storage->count : 1);
    }
    hd_emit_variables(e, out);
    state_alignments(e, out);
    hd_text_add(out, hd_text_string(&e->body));
}

static void emit_gpu_kernel(hd_emitter *e, hd_text *out, const char *entry)
{
    hd_text_format(out, "extern \"C\" __global__ void %s%s(", hd_limits_text(e), entry);
    hd_emit_parameters(e, out, "");
    hd_text_add(out, ")\n{\n");
    hd_emit_gpu_body(e, out);
    hd_emit_fault_report(e, out, "");
    hd_text_add(out, "}\n");
}

/* Profilers show this name. The suffix keeps it apart from C's own. */
static const char *entry_name(hd_emitter *e)
{
    char *name = hd_format(e->arena, "%.200s_kernel", e->program->place->function);
    for (char *at = name; *at; at++) {
        bool letter = (*at >= 'a' && *at <= 'z') || (*at >= 'A' && *at <= 'Z');
        if (!letter && (at == name || *at < '0' || *at > '9'))
            *at = '_';
    }
    return name;
}

/* cc's time grows faster than the number of branches, and a guard is one. A gang's has a loop too. */
static bool is_bulky(const hd_emitter *e)
{
    enum { MOST_GUARDS = 64, GUARDS_IN_A_GANG = 5 };
    int guards = 0;
    HD_EACH_INST (inst, e->f)
        if (hd_is_access(inst))
            guards += e->gang ? GUARDS_IN_A_GANG : !inst->proved;
    return guards > MOST_GUARDS;
}

hd_emitter *hd_emitter_new(const hd_kernel_plan *plan)
{
    hd_emitter *e = HD_NEW(plan->arena, hd_emitter, 1);
    *e = (hd_emitter){plan->arena, plan, plan->program, plan->f, plan->gpu, .gang = plan->gang};
    e->body.arena = e->arena;
    e->names = HD_NEW(e->arena, const char *, e->f->inst_count);
    hd_start_prelude(e);
    return e;
}

void hd_emit_variant(const hd_kernel_plan *plan, hd_variant *variant)
{
    hd_emitter *e = hd_emitter_new(plan);
    hd_text kernel = {.arena = e->arena};
    if (!e->gpu && !e->gang)
        hd_plan_frames(e);
    (e->gang ? hd_emit_gang_body : hd_emit_body)(e);

    *variant = (hd_variant){.entry = entry_name(e),
                            .mapping = plan->mapping,
                            .recipe = plan->recipe,
                            .remarks = plan->remarks,
                            .needs_faults = e->faults.count > 0,
                            .bulky = !e->gpu && is_bulky(e)};
    if (e->program->exported)
        hd_emit_exported(e, &kernel);
    else
        (e->gpu ? emit_gpu_kernel : hd_emit_cpu_kernel)(e, &kernel, variant->entry);
    hd_text_add(&e->prelude, hd_text_string(&kernel));
    variant->text = hd_text_string(&e->prelude);
    HD_EACH (inst, e->storages) {
        const hd_storage *storage = inst->data;
        *(storage->shared ? &variant->shared_bytes : &variant->local_bytes) +=
            storage->count * hd_scalars[storage->element].size;
    }
    HD_EACH (param, e->params)
        HD_PUSH(e->arena, variant->slots, (int)param->number);
    if (variant->needs_faults)
        HD_PUSH(e->arena, variant->slots, e->program->parameters->part_count);
}
