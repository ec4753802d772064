/* A loop's invariants, its induction variables and its trip count. */
#include "compiler/analysis/analysis.h"

enum { DEEPEST_INVARIANT = 8 }; /* enough for the offset of an element in an array of four axes */

static bool is_invariant(const hd_ir_loop *loop, const hd_inst *value, int depth)
{
    if (!hd_in_loop(loop, value->block))
        return true;
    bool invariant = depth && value->op != HD_OP_PHI && hd_ops[value->op].effects == HD_PURE;
    for (int i = 0; invariant && i < value->count; i++)
        invariant = is_invariant(loop, value->args[i], depth - 1);
    return invariant;
}

bool hd_is_invariant(const hd_ir_loop *loop, const hd_inst *value)
{
    return is_invariant(loop, value, DEEPEST_INVARIANT);
}

static bool depends_only_on_arguments(const hd_inst *value, int depth)
{
    if (!value->block)
        return value->op == HD_OP_PARAM || hd_is_const(value);
    bool only = depth && value->op != HD_OP_PHI && hd_ops[value->op].effects == HD_PURE;
    for (int i = 0; only && i < value->count; i++)
        only = depends_only_on_arguments(value->args[i], depth - 1);
    return only;
}

bool hd_depends_only_on_arguments(const hd_inst *value)
{
    return depends_only_on_arguments(value, 2 * DEEPEST_INVARIANT);
}

bool hd_find_induction(const hd_inst *phi, hd_induction *found)
{
    if (phi->op != HD_OP_PHI || !phi->block->is_header || !hd_is_integer(phi->type))
        return false;
    const hd_inst *next = phi->args[HD_RETURNING];
    bool adds = next->op == HD_OP_ADD || next->op == HD_OP_ADVANCE;
    int sides = adds ? 2 : next->op == HD_OP_SUBTRACT;
    for (int side = 0; side < sides; side++) {
        const hd_inst *step = next->args[!side];
        if (next->args[side] == phi && hd_is_invariant(phi->block->loop, step)) {
            *found = (hd_induction){
                phi,  phi->args[HD_ENTERING], step,
                next, .subtracts = !adds,     .may_wrap = !next->proved && next->op != HD_OP_ADVANCE};
            return true;
        }
    }
    return false;
}

static hd_wide integer_of(const hd_inst *constant)
{
    return hd_bits_to_integer(constant->type, constant->bits);
}

static int64_t count_trips(const hd_counted_loop *loop)
{
    const hd_induction *counter = &loop->counter;
    if (!hd_is_const(counter->start) || !hd_is_const(counter->step) || !hd_is_const(loop->limit))
        return -1;
    /* Both are measured in the direction of the limit. */
    int sign = loop->below ? 1 : -1;
    hd_wide step = sign * (counter->subtracts ? -integer_of(counter->step) : integer_of(counter->step));
    hd_wide distance = sign * (integer_of(loop->limit) - integer_of(counter->start)) + loop->inclusive;
    if (distance <= 0 || step <= 0)
        return distance <= 0 ? 0 : -1;
    hd_wide trips = (distance + step - 1) / step, last = integer_of(counter->start) + sign * trips * step;
    bool ends = hd_range_within((hd_range){last, last}, hd_type_range(counter->phi->type));
    return ends && trips <= INT64_MAX ? (int64_t)trips : -1;
}

bool hd_find_counted_loop(const hd_ir_loop *loop, hd_counted_loop *found)
{
    const hd_block *header = loop->header;
    if (header->next_count != 2 || hd_in_loop(loop, header->next[0]) == hd_in_loop(loop, header->next[1]))
        return false;
    const hd_inst *test = hd_condition(hd_terminator(header));
    bool stays_if_true = hd_in_loop(loop, header->next[0]);
    for (int side = 0; side < 2 && (test->op == HD_OP_LESS || test->op == HD_OP_LESS_EQUAL); side++) {
        if (test->args[side]->block != header || !hd_find_induction(test->args[side], &found->counter) ||
            !hd_is_invariant(loop, test->args[!side]))
            continue;
        found->limit = test->args[!side];
        found->below = (side == 0) == stays_if_true;
        found->inclusive = (test->op == HD_OP_LESS_EQUAL) == stays_if_true;
        found->trips = count_trips(found);
        return true;
    }
    return false;
}
