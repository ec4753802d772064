/* A routine's C: one inline function around the body, and a macro that calls it. */
#include "compiler/routine.h"

#include "compiler/emit/emit.h"
#include "compiler/passes/passes.h"

static bool may_read(const hd_function *f, const hd_array_use *array)
{
    HD_EACH_INST (inst, f) {
        if (!hd_has(inst, HD_READS) || !inst->count)
            continue;
        const hd_inst *base = inst->args[0];
        bool computed = base->block != NULL; /* and so it may be any array's */
        if (computed || (base->op == HD_OP_PARAM && base->number == array->slot))
            return true;
    }
    return false;
}

/* On a GPU a row's address is rounded as an integer, and NVRTC overlooks stores through such a pointer. If it
 * is also `restrict`, NVRTC takes the row for read-only, and uses loads (ld.global.nc) that a store may
 * overtake. The other operands stay `restrict`, which still tells NVRTC that they do not overlap this one. */
static bool is_unsafe_to_restrict(const hd_program *program, const hd_array_use *array)
{
    return array->type->count && array->written && may_read(program->body, array);
}

static hd_assumptions assume(hd_arena *arena, const hd_routine *routine, hd_routine_facts facts)
{
    const hd_program *program = routine->program;
    hd_assumptions assumed = hd_facts_read(arena, program, hd_alloc(arena, (size_t)program->fact_bytes));
    assumed.small_arrays = facts.small;
    for (int slot = 0; slot < program->arguments->part_count; slot++) {
        hd_range *range = &assumed.slots[slot];
        if (program->arguments->parts[slot] == HD_PTR)
            assumed.unaliased[slot] = facts.unaliased;
        else if (facts.known[slot] != HD_UNKNOWN)
            *range = (hd_range){facts.known[slot], facts.known[slot]};
        else if (facts.small)
            *range = (hd_range){range->low < 0 ? -HD_SMALL : 0, HD_SMALL};
    }
    for (int k = 0; k < program->arguments->count; k++) {
        const hd_array_use *array = &program->arrays.at[k];
        if (facts.gpu && is_unsafe_to_restrict(program, array))
            assumed.unaliased[array->slot] = false;
        /* A row without gaps has its length for an extent, which proves most accesses inside it. */
        if (array->type->count == 1 && facts.known[array->slot + HD_ARRAY_SHAPE + 1] == 1)
            assumed.same_as[array->slot + HD_ARRAY_EXTENT] = routine->length_slots[k];
    }
    return assumed;
}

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

static void emit_function(hd_emitter *e, hd_text *out)
{
    hd_text_add(out, e->gpu ? "static __device__ __forceinline__"
                            : "static inline __attribute__((always_inline))");
    hd_text_add(out, " int routine(const volatile int *stop");
    hd_emit_parameters(e, out, ", ");
    hd_text_add(out, ")\n{\n");
    if (!e->gpu)
        hd_emit_text(e, out, "    const hd_xyz blockIdx = {0}, threadIdx = {0};\n");
    emit_storages(e, out);
    hd_emit_variables(e, out);
    hd_text_add(out, hd_text_string(&e->body));
    hd_emit_fault_report(e, out, e->gpu ? "" : ", blockIdx, threadIdx");
    hd_text_add(out,
                "    return 0;\n}\n#line 1 \"heddle\"\n#define ROUTINE(SLOT, faults, stop) routine(stop");
    HD_EACH (param, e->params)
        hd_text_format(out, ", SLOT(%d)", (int)param->number);
    hd_text_add(out, e->faults.count ? ", (hd_fault *)(faults))\n" : ")\n");
}

const char *hd_routine_emit(hd_arena *arena, const hd_routine *routine, hd_routine_facts facts,
                            const char *caller, bool *needs_faults)
{
    const hd_program *program = routine->program;
    hd_emitter e = {.arena = arena, .program = program, .f = program->body, .gpu = facts.gpu};
    e.unaliased = HD_NEW(arena, bool, program->arguments->part_count);
    if (facts.known) {
        hd_assumptions assumed = assume(arena, routine, facts);
        e.f = hd_narrow(arena, hd_specialize(arena, e.f, &assumed), &assumed, e.gpu);
        e.f = hd_rewrite(arena, e.f, (hd_pass){.name = "tidying"});
        e.unaliased = assumed.unaliased;
    }
    hd_text text = e.body = (hd_text){.arena = arena};
    e.names = HD_NEW(arena, const char *, e.f->inst_count);
    hd_start_prelude(&e);
    hd_emit_body(&e);
    emit_function(&e, &text);
    hd_emit_text(&e, &text, caller);
    hd_text_add(&e.prelude, hd_text_string(&text));
    *needs_faults = e.faults.count > 0;
    return hd_text_string(&e.prelude);
}
