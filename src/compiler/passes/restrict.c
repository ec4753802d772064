/* Decides which arrays' pointers the C compiler is told are `restrict`, so that it may keep their elements in
 * registers and reorder their accesses.
 *
 *     void kernel(ptr p0, ptr p5)      ->      void kernel(ptr __restrict__ p0, ptr __restrict__ p5)
 *
 * That needs more than arrays that do not overlap, since C compilers move such accesses across barriers and
 * atomics. So a kernel that has any keeps only the arrays that it never writes, and one that waits keeps
 * none.
 */
#include "compiler/passes/passes.h"

static bool may_read(const hd_function *f, const hd_array_use *array)
{
    HD_EACH_INST (inst, f) {
        if (!hd_has(inst, HD_READS))
            continue;
        const hd_inst *base = hd_base(inst);
        bool computed = base->block != NULL; /* and so it may be any array's */
        if (computed || (base->op == HD_OP_PARAM && base->number == array->slot))
            return true;
    }
    return false;
}

/* On a GPU the address of a gufunc's row is rounded as an integer, and NVRTC overlooks stores through such a
 * pointer. If it is also `restrict`, NVRTC takes the row for read-only, and uses loads (ld.global.nc) that a
 * store may overtake. The other operands stay `restrict`, which still says that they do not overlap this one.
 */
static bool would_be_taken_for_read_only(const hd_kernel_plan *plan, const hd_array_use *array)
{
    return plan->routine && plan->gpu && array->type->count && array->written && may_read(plan->f, array);
}

hd_function *hd_choose_restricted(hd_kernel_plan *plan)
{
    bool syncs = false, polls = false, chooses = false;
    HD_EACH_INST (inst, plan->f) {
        syncs |= hd_has(inst, HD_SYNCS);
        polls |= inst->op == HD_OP_POLL;
        chooses |= inst->type == HD_PTR && (inst->op == HD_OP_PHI || inst->op == HD_OP_SELECT);
    }
    /* Once a kernel stores through one `restrict` pointer, NVRTC takes the others for `restrict` too. And
     * it takes a choice of pointers for read-only if any of them is; see gpu/loads.c. */
    bool spoilt = polls || (plan->gpu && chooses);
    HD_EACH (array, plan->program->arrays)
        spoilt |= plan->gpu && array.used && !plan->assumed->apart[array.slot];
    bool *restricted = HD_NEW(plan->arena, bool, plan->program->parameters->part_count + HD_EXTRA_SLOTS);
    HD_EACH (array, plan->program->arrays)
        restricted[array.slot] = plan->assumed->apart[array.slot] && !spoilt && !(array.written && syncs) &&
                                 !would_be_taken_for_read_only(plan, &array);
    plan->restricted = restricted;
    return NULL;
}
