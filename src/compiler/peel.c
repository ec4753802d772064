/* Copies of a `for` loop's first turns, so that each can have types of its own. */
#include "compiler/code.h"

enum { MOST_STEPS = 200000 };

const hd_code *hd_peel_loop(hd_arena *arena, const hd_code *code, const hd_step *next, int turns)
{
    /* A loop starts by copying its iterator for HAS_NEXT, and ends where the jump for a spent one leads. */
    const hd_step *steps = code->steps.at, *test = next, *exit = next - 1;
    while (test->kind != HD_STEP_HAS_NEXT)
        test--;
    int start = (int)(test - steps) - 1, end = exit->arg, length = end - start;
    if (length <= 0 || (int64_t)length * turns + code->steps.count > MOST_STEPS)
        return NULL;

    hd_code *peeled = hd_copy(arena, code, sizeof *code);
    int added = length * turns;
    peeled->steps.count = peeled->steps.capacity = code->steps.count + added;
    peeled->steps.at = HD_NEW(arena, hd_step, peeled->steps.count);
    for (int at = 0; at < peeled->steps.count; at++) {
        bool inside = at >= start && at < end + added;
        int turn = inside ? (at - start) / length : 0;
        hd_step step = steps[at < end + added ? at - turn * length : at - added];
        if (hd_step_jumps(&step) && step.arg >= end)
            step.arg += added;
        else if (hd_step_jumps(&step) && step.arg >= start && inside)
            step.arg += (turn + (step.arg == start && turn < turns)) * length;
        peeled->steps.at[at] = step;
    }
    return peeled;
}
