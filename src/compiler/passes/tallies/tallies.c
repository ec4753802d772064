/* Combines atomics whose results are unused, so that few of them reach the array.
 *
 *     cuda.atomic.add(bins, k, 1)      ->      tally[k] += 1
 *                                              and at the end, for each k: cuda.atomic.add(bins, k, tally[k])
 *
 * find.c says which atomics may be put off like that, for either backend. On a GPU the tally is a register of
 * each thread, or an array in a block's shared memory, and the code is rebuilt around it (routes.c). On the
 * CPU it belongs to a core, which the IR knows nothing of, so emit/cpu/tallies.c writes the text. And since
 * one core runs a whole block, an atomic on shared memory needs no lock there at all.
 */
#include "compiler/passes/tallies/tallies.h"

static void plan_for_cores(hd_kernel_plan *plan)
{
    plan->unlocks = true;
    hd_tallies tallies = hd_find_tallies(plan, true);
    HD_EACH (tally, tallies) {
        if (hd_base(tally.first)->op != HD_OP_PARAM) /* the entry must know where to hand a tally in */
            continue;
        HD_PUSH(plan->arena, plan->tallies, tally.updates.at[0]);
        hd_remark_done(plan, tally.first->place, "each core updates its own copy of %s, if that is small",
                       hd_array_name(plan, hd_base(tally.first)));
    }
}

hd_function *hd_plan_tallies(hd_kernel_plan *plan)
{
    if (!plan->gpu && !plan->assumed->size) {
        plan_for_cores(plan);
        return NULL;
    }
    hd_combining c = {.plan = plan};
    if (!plan->program->syncs || !hd_choose_routes(&c, hd_find_tallies(plan, true)))
        return NULL;
    plan->f = plan->own = hd_build_combining(&c);
    hd_function *in_registers = hd_promote_variables(plan);
    plan->f = plan->own = in_registers ? in_registers : plan->own;
    return hd_tidy(plan);
}
