/* Copies of a `for` loop's first turns, so that each can have types of its own. */
#include "compiler/steps/code.h"

enum { MOST_STEPS = 200000 };

bool hd_plan_peeling(hd_arena *arena, hd_peeling *plan, const hd_step *next, int turns)
{
    /* A loop starts by copying its iterator for HAS_NEXT, and ends where the jump for a spent one leads. */
    const hd_code *code = plan->code;
    const hd_step *test = next, *exit = next - 1;
    while (test->kind != HD_STEP_HAS_NEXT)
        test--;
    int start = (int)(test - code->steps.at) - 1, length = exit->arg - start;
    plan->loops = plan->loops ? plan->loops : HD_NEW(arena, hd_peeled_loop, code->steps.count);
    if (plan->loops[start].turns)
        return true;
    if (length <= 0 || (int64_t)(length + 1) * turns + plan->added + code->steps.count > MOST_STEPS)
        return false;
    plan->loops[start] = (hd_peeled_loop){length, turns};
    plan->added += (length + 1) * turns;
    return true;
}

/* The loop that starts at a step, or else that step alone. */
static hd_peeled_loop run_at(const hd_peeling *plan, int start)
{
    return plan->loops[start].turns ? plan->loops[start] : (hd_peeled_loop){1, 0};
}

const hd_code *hd_peel_loops(hd_arena *arena, const hd_peeling *plan)
{
    const hd_code *code = plan->code;
    int *first_copy = HD_NEW(arena, int, code->steps.count), added = 0;
    for (int start = 0; start < code->steps.count; start += run_at(plan, start).length) {
        hd_peeled_loop run = run_at(plan, start);
        for (int at = start; at < start + run.length; at++)
            first_copy[at] = at + added;
        added += (run.length + 1) * run.turns;
    }

    hd_code *peeled = hd_copy(arena, code, sizeof *code);
    peeled->steps.count = peeled->steps.capacity = code->steps.count + added;
    hd_step *to = peeled->steps.at = HD_NEW(arena, hd_step, peeled->steps.count);
    for (int start = 0; start < code->steps.count; start += run_at(plan, start).length) {
        hd_peeled_loop run = run_at(plan, start);
        for (int turn = 0; turn <= run.turns; turn++) {
            for (int at = start; at < start + run.length; at++, to++) {
                *to = code->steps.at[at];
                if (!hd_step_jumps(to))
                    continue;
                bool inside = to->arg >= start && to->arg < start + run.length;
                int target_turn = inside ? turn + (to->arg == start && turn < run.turns) : 0;
                to->arg = first_copy[to->arg] + target_turn * (run.length + 1);
            }
            if (turn < run.turns) /* a `break` on the loop's last line has no jump of its own */
                *to++ = (hd_step){HD_STEP_JUMP, first_copy[start + run.length],
                                  .place = code->steps.at[start].place};
        }
    }
    return peeled;
}
