/* Atomic additions that need no lock on the CPU, where one takes as long as twenty plain ones.
 *
 * One core runs a whole block, so shared memory needs none. And where a kernel only counts into a small
 * array, and never looks at it, each core counts in a tally of its own and adds that at the end. That is for
 * integers only, since it would round floats differently.
 */
#include "compiler/passes/passes.h"

static bool is_only_counted(const hd_function *f, const hd_inst *add)
{
    const hd_inst *base = add->args[0];
    HD_EACH_INST (inst, f) {
        bool alike = inst->op == add->op && inst->type == add->type && inst->args[2] == add->args[2];
        if (inst->op == HD_OP_FENCE_SYSTEM) /* the host may be looking */
            return false;
        for (int i = 0; i < inst->count; i++) {
            const hd_inst *arg = inst->args[i];
            if ((arg == base && !alike) || (arg->op == add->op && arg->args[0] == base))
                return false;
        }
    }
    return true;
}

static bool has_tally(const hd_kernel_plan *plan, const hd_inst *base)
{
    HD_EACH (add, plan->tallies)
        if (add->args[0] == base)
            return true;
    return false;
}

hd_function *hd_plan_tallies(hd_kernel_plan *plan)
{
    plan->unlocks = true;
    if (plan->program->polls || plan->program->cooperative)
        return NULL;
    HD_EACH_INST (add, plan->f)
        if (add->op == HD_OP_ATOMIC_ADD && hd_is_integer(add->type) && add->args[0]->op == HD_OP_PARAM &&
            plan->assumed->alone[add->args[0]->number] && !add->args[2]->block &&
            !has_tally(plan, add->args[0]) && is_only_counted(plan->f, add))
            HD_PUSH(plan->arena, plan->tallies, add);
    return NULL;
}
