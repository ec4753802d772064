/* Privatises atomic additions on the CPU, where a locked one takes as long as twenty plain ones.
 *
 *     cuda.atomic.add(bins, k, 1)      ->      tally[k] += 1, and at the end, bins[k] += tally[k] for each k
 *
 * A tally is one core's own copy of a small array that the kernel only adds to and never looks at. That is
 * for integers only, since it would round floats differently. And one core runs a whole block, so an addition
 * to shared memory needs no lock at all. emit/cpu/tallies.c writes the text.
 */
#include "compiler/passes/passes.h"

static bool is_only_counted(const hd_function *f, const hd_inst *add)
{
    const hd_inst *base = hd_base(add);
    HD_EACH_INST (inst, f) {
        bool alike = inst->op == add->op && inst->type == add->type && hd_extent(inst) == hd_extent(add);
        if (inst->op == HD_OP_FENCE_SYSTEM) /* the host may be looking */
            return false;
        for (int i = 0; i < inst->count; i++) {
            const hd_inst *arg = inst->args[i];
            if ((arg == base && !alike) || (arg->op == add->op && hd_base(arg) == base))
                return false;
        }
    }
    return true;
}

static bool has_tally(const hd_kernel_plan *plan, const hd_inst *base)
{
    HD_EACH (add, plan->tallies)
        if (hd_base(add) == base)
            return true;
    return false;
}

hd_function *hd_plan_tallies(hd_kernel_plan *plan)
{
    if (plan->gpu || plan->assumed->size)
        return NULL;
    plan->unlocks = true;
    if (plan->program->polls || plan->program->cooperative)
        return NULL;
    HD_EACH_INST (add, plan->f)
        if (add->op == HD_OP_ATOMIC_ADD && hd_is_integer(add->type) && hd_base(add)->op == HD_OP_PARAM &&
            plan->assumed->alone[hd_base(add)->number] && !hd_extent(add)->block &&
            !has_tally(plan, hd_base(add)) && is_only_counted(plan->f, add))
            HD_PUSH(plan->arena, plan->tallies, add);
    return NULL;
}
