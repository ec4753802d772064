/* The code by which a warp's lanes combine their values for one element.
 *
 *     offsets   7 7 7 9 4 4      ->      7     9 4
 *     values    1 2 3 4 5 6              6     4 11
 *
 * Which lanes agree is always tested as the kernel runs, so a wrong guess costs only time.
 */
#include "compiler/passes/tallies/tallies.h"

/* Fewer lanes than this with the element of their neighbour do not repay the shuffles. */
enum { FEWEST_IN_RUNS = 4 };

static hd_inst *u32(hd_function *f, uint32_t value)
{
    return hd_integer(f, HD_U32, value);
}

static hd_inst *active_lanes(hd_function *f)
{
    return hd_add(f, (hd_inst){.op = HD_OP_ACTIVE_LANES, .type = HD_U32});
}

hd_inst *hd_require_whole_warp(hd_function *f, hd_block *otherwise)
{
    hd_require(f, hd_op2(f, HD_OP_EQUAL, active_lanes(f), u32(f, UINT32_MAX)), otherwise);
    return u32(f, UINT32_MAX);
}

static hd_inst *vote(hd_function *f, hd_op op, hd_inst *lanes, hd_inst *condition)
{
    hd_inst *args[] = {lanes, condition};
    return hd_add(f, (hd_inst){.op = op,
                               .type = op == HD_OP_BALLOT ? HD_U32 : HD_BOOL,
                               .count = HD_COUNT(args),
                               .args = args});
}

static hd_inst *count_bits(hd_function *f, hd_op op, hd_inst *bits)
{
    return hd_add(f, (hd_inst){.op = op, .type = HD_I32, .count = 1, .args = &bits});
}

hd_inst *hd_lanes_where(hd_function *f, hd_inst *condition)
{
    return vote(f, HD_OP_BALLOT, u32(f, UINT32_MAX), condition);
}

hd_inst *hd_any_lane(hd_function *f, hd_inst *condition)
{
    return vote(f, HD_OP_VOTE_ANY, u32(f, UINT32_MAX), condition);
}

hd_inst *hd_combine_lanes(hd_function *f, const hd_inst *update, hd_inst *value, int lanes)
{
    for (int distance = lanes / 2; distance; distance /= 2)
        value = hd_combine(f, update, value, hd_shuffle(f, HD_OP_SHUFFLE_XOR, value, hd_i32(f, distance)));
    return value;
}

hd_inst *hd_require_agreement(hd_function *f, hd_inst *offset, int lanes, hd_block *otherwise)
{
    hd_inst *all = hd_require_whole_warp(f, otherwise);
    hd_inst *lane = hd_unpinned(f, HD_OP_LANE, HD_I32, 0);
    hd_inst *leader = hd_op2(f, HD_OP_AND, lane, hd_i32(f, HD_WARP - lanes));
    hd_inst *agrees = hd_op2(f, HD_OP_EQUAL, offset, hd_shuffle(f, HD_OP_SHUFFLE, offset, leader));
    hd_require(f, vote(f, HD_OP_VOTE_ALL, all, agrees), otherwise);
    return hd_op2(f, HD_OP_EQUAL, lane, leader);
}

/* Each lane links to the next of its run, or to -1. In a round it takes in that lane's value and its link,
 * and so has twice as much of the run as before. */
static void follow_links(hd_function *f, const hd_inst *update, hd_inst *active, const hd_variable *values,
                         int count, hd_inst *first_link)
{
    hd_variable link = hd_variable_new(f, first_link);
    hd_block *round = hd_block_new(f), *done = hd_block_new(f);
    hd_jump(f, round);
    hd_block_start(f, round);
    hd_inst *to = hd_get(f, link), *linked = hd_op2(f, HD_OP_LESS_EQUAL, hd_i32(f, 0), to);
    hd_require(f, vote(f, HD_OP_VOTE_ANY, active, linked), done);
    for (int i = 0; i < count; i++) {
        hd_inst *own = hd_get(f, values[i]);
        hd_inst *both = hd_combine(f, update, own, hd_shuffle_among(f, active, HD_OP_SHUFFLE, own, to));
        hd_set(f, values[i], hd_select(f, linked, both, own));
    }
    hd_set(f, link, hd_select(f, linked, hd_shuffle_among(f, active, HD_OP_SHUFFLE, to, to), to));
    hd_jump(f, round);
    hd_block_start(f, done);
}

/* A shuffle among lanes that are known only at run time is longer code, and slower. */
hd_runs hd_require_runs(hd_function *f, hd_inst *offset, bool gaps, hd_block *otherwise)
{
    hd_inst *active = gaps ? active_lanes(f) : hd_require_whole_warp(f, otherwise);
    hd_inst *number = hd_unpinned(f, HD_OP_LANE, HD_I32, 0), *lane = hd_convert(f, number, HD_U32);
    hd_inst *later = hd_op2(f, HD_OP_AND, active, hd_op2(f, HD_OP_SHIFT_LEFT, u32(f, UINT32_MAX - 1), lane));
    hd_inst *next = gaps ? hd_exact(f, HD_OP_SUBTRACT, count_bits(f, HD_OP_FIRST_ONE, later), hd_i32(f, 1))
                         : hd_exact(f, HD_OP_ADD, number, hd_i32(f, 1));
    hd_inst *agrees =
        hd_op2(f, HD_OP_EQUAL, offset, hd_shuffle_among(f, active, HD_OP_SHUFFLE, offset, next));
    agrees = hd_op2(f, HD_OP_AND, agrees, hd_op2(f, HD_OP_NOT_EQUAL, later, u32(f, 0)));
    hd_inst *linked = vote(f, HD_OP_BALLOT, active, agrees);
    hd_require(
        f, hd_op2(f, HD_OP_LESS_EQUAL, hd_i32(f, FEWEST_IN_RUNS), count_bits(f, HD_OP_COUNT_ONES, linked)),
        otherwise);
    return (hd_runs){active, linked, hd_select(f, agrees, next, hd_i32(f, -1))};
}

hd_inst *hd_combine_runs(hd_function *f, const hd_inst *update, hd_runs runs, const hd_variable *values,
                         int count)
{
    follow_links(f, update, runs.active, values, count, runs.link);
    /* A lane leads unless the one before it is linked. That one has the highest of the earlier bits. */
    hd_inst *lane = hd_convert(f, hd_unpinned(f, HD_OP_LANE, HD_I32, 0), HD_U32);
    hd_inst *earlier = hd_op2(f, HD_OP_SUBTRACT, hd_op2(f, HD_OP_SHIFT_LEFT, u32(f, 1), lane), u32(f, 1));
    return hd_op2(f, HD_OP_LESS_EQUAL, hd_op2(f, HD_OP_AND, runs.linked, earlier),
                  hd_op2(f, HD_OP_AND, hd_op2(f, HD_OP_XOR, runs.active, runs.linked), earlier));
}
