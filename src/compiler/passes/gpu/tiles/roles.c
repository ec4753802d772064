/* Decides, for each value of a contraction's loops, who computes it. With i along the rows and j along the
 * columns:
 *
 *     u = x[k, i] - mean[i]      varies by row, so it is staged: computed once, into shared memory
 *     v = x[k, j] - mean[j]      likewise, by column
 *     total += u * v             varies by both, so a thread computes it for each of its points
 *     norm += u * u              is carried from turn to turn, so a thread computes it for each of its rows
 */
#include "compiler/passes/gpu/tiles/tiles.h"

enum {
    LEAST_COSTLY = 8,  /* cheaper arithmetic is done again sooner than read from shared memory */
    LOAD_COST = 5,     /* with its offset and its address */
    WIDENING_TIME = 8, /* a conversion to or from float64 runs in 4 of a scheduler's 32 lanes */
    APPROXIMATION_TIME = 4,
    MOST_WASTED = 24 /* a branch may save more than tiles would, if it skips more work than this */
};

typedef struct {
    const hd_variation *along[HD_POINT_AXES];
} point_variation;

static int words_of(const hd_inst *value)
{
    return hd_scalars[value->type].size > 4 ? 2 : 1;
}

static bool is_turn(const hd_inst *inst)
{
    return inst->op == HD_OP_PHI && inst == inst->block->insts.at[0];
}

static int axes_of(const hd_contraction *c, const point_variation *variation, const hd_inst *value)
{
    int axes = 0;
    for (int axis = 0; axis < HD_LOOP_AXIS; axis++)
        axes |= variation->along[axis][value->id].varies << axis;
    if (c->row_loop && hd_in_loop(c->row_loop->header->loop, value->block))
        axes |= variation->along[HD_LOOP_AXIS][value->id].varies << HD_LOOP_AXIS;
    return (axes >> c->column_axis & 1 ? HD_BY_COLUMN : 0) |
           (c->row_axis >= 0 && axes >> c->row_axis & 1 ? HD_BY_ROW : 0);
}

static bool compares_row_with_column(const hd_contraction *c, const hd_inst *test)
{
    if (test->op != HD_OP_LESS && test->op != HD_OP_LESS_EQUAL)
        return false;
    int left = c->roles[test->args[0]->id].axes, right = c->roles[test->args[1]->id].axes;
    return left && right && (left ^ right) == HD_BY_BOTH;
}

static void describe(const point_variation *variation, hd_contraction *c, const hd_inst *inst)
{
    const hd_ir_loop *loop = inst->block->loop;
    bool is_phi = inst->op == HD_OP_PHI, is_load = inst->op == HD_OP_LOAD;
    hd_tile_role role = {(uint8_t)axes_of(c, variation, inst), .turns = is_phi,
                         .portable = is_phi ? is_turn(inst) : !is_load || hd_is_read_only(c->plan, inst),
                         .costly = is_load || hd_cost_of(inst) >= LEAST_COSTLY};
    for (int i = 0; i < inst->count; i++) {
        const hd_inst *arg = inst->args[i];
        if (!arg->block)
            c->roles[arg->id] = (hd_tile_role){(uint8_t)axes_of(c, variation, arg), .portable = true};
        bool turns = !is_phi && c->roles[arg->id].turns && arg->block->loop == loop;
        role.turns |= turns;
        role.costly |= turns && c->roles[arg->id].costly;
        role.portable &= is_phi || c->roles[arg->id].portable;
    }
    role.turns &= loop && loop->innermost;
    c->roles[inst->id] = role;
    c->is_triangular |= !loop && compares_row_with_column(c, inst);
}

/* A product of two int32 that have been widened is one instruction, but only where the compiler sees that. */
static bool is_widened(const hd_inst *value)
{
    return value->op == HD_OP_CONVERT && hd_is_integer(value->type) &&
           words_of(value) > words_of(value->args[0]);
}

static void mark_needed(hd_contraction *c, const hd_inst *value)
{
    hd_tile_role *role = &c->roles[value->id];
    if (role->computed || role->staged)
        return;
    role->staged = role->turns && role->portable && role->costly &&
                   (hd_is_line(c) ? !role->axes : role->axes != HD_BY_BOTH) && !is_widened(value);
    role->computed = !role->staged;
    for (int i = 0; role->computed && !(value->block && is_turn(value)) && i < value->count; i++)
        mark_needed(c, value->args[i]);
}

/* Under fastmath a function in float32 is one or two instructions of the GPU's own. */
static bool is_approximate(const hd_kernel_plan *plan, const hd_inst *inst)
{
    return plan->fastmath && inst->type == HD_F32 && hd_cost_of(inst) >= LEAST_COSTLY;
}

static int time_of(const hd_kernel_plan *plan, const hd_inst *inst)
{
    bool converts = inst->op == HD_OP_CONVERT && (inst->type == HD_F64 || inst->args[0]->type == HD_F64);
    return converts                     ? WIDENING_TIME
           : is_approximate(plan, inst) ? APPROXIMATION_TIME
                                        : hd_cost_of(inst) * words_of(inst);
}

/* `value` may be one that every position shares, on the way to a value that they do not. */
static void add_fetched(hd_tile_side *side, const hd_contraction *c, hd_inst *value, bool *seen)
{
    if (seen[value->id] || !c->roles[value->id].turns || value->op == HD_OP_PHI)
        return;
    seen[value->id] = true;
    for (int i = 0; i < value->count; i++)
        add_fetched(side, c, value->args[i], seen);
    side->cost += value->op == HD_OP_LOAD    ? LOAD_COST
                  : hd_is_float(value->type) ? time_of(c->plan, value)
                                             : 0;
    if (value->op == HD_OP_LOAD)
        HD_PUSH(c->plan->arena, side->loads, value);
}

static void describe_side(const hd_contraction *c, const hd_variation *by_position,
                          const hd_variation *by_turn, hd_tile_side *side)
{
    bool *seen = HD_NEW(c->split->sums->arena, bool, c->split->sums->inst_count);
    HD_EACH (value, side->values) {
        int size = hd_scalars[value->type].size;
        side->bytes += size;
        side->widest = size > side->widest ? size : side->widest;
        add_fetched(side, c, value, seen);
    }
    side->cost += side->values.count;
    int votes = 0;
    HD_EACH (load, side->loads) {
        int id = hd_offset(hd_item_access(load))->id;
        if (by_position && by_position[id].varies)
            votes += (by_position[id].distance != HD_NEAR) - (by_turn[id].distance != HD_NEAR);
    }
    side->along_turns = !by_position || votes > 0;
}

/* Returns whether the loop has no load that a thread would have to do alone in each turn. */
static bool measure_turn(hd_contraction *c, const point_variation *variation, const hd_ir_loop *loop,
                         hd_turn_work *work)
{
    const hd_function *f = c->split->sums;
    work->moves_bits = hd_mark_widenings(c, loop);
    HD_EACH_IN_LOOP (inst, f, loop) {
        hd_tile_role role = c->roles[inst->id];
        if (role.staged)
            HD_PUSH(f->arena, work->sides[role.axes].values, inst);
        if (!role.computed || !role.turns || inst->op == HD_OP_PHI)
            continue;
        if (inst->op == HD_OP_LOAD)
            return false;
        work->time[role.axes] += role.moves_bits ? 1 : time_of(c->plan, inst);
        work->size[role.axes] += is_approximate(c->plan, inst) ? 2 : hd_cost_of(inst) ? hd_cost_of(inst) : 1;
    }
    const hd_variation *by_turn = hd_vary_in_loop(f->arena, f, loop);
    describe_side(c, NULL, by_turn, &work->sides[HD_BY_NEITHER]);
    describe_side(c, variation->along[c->column_axis], by_turn, &work->sides[HD_BY_COLUMN]);
    if (c->row_axis >= 0)
        describe_side(c, variation->along[c->row_axis], by_turn, &work->sides[HD_BY_ROW]);
    return true;
}

/* The loops' phis are kept, and so are the invariants that their turns use. */
static void measure_points(hd_contraction *c)
{
    const hd_function *f = c->split->sums;
    bool *kept = HD_NEW(f->arena, bool, f->inst_count);
    HD_EACH_INST (inst, f) {
        hd_tile_role role = c->roles[inst->id];
        kept[inst->id] |= role.computed && inst->op == HD_OP_PHI;
        c->other_size[role.axes] += role.computed && !role.turns && !role.ordered && inst->op != HD_OP_PHI &&
                                            inst->op != HD_OP_EXIT_COPY
                                        ? hd_cost_of(inst)
                                        : 0;
        for (int i = 0; role.computed && role.turns && inst->op != HD_OP_PHI && i < inst->count; i++)
            kept[inst->args[i]->id] |= !c->roles[inst->args[i]->id].turns;
    }
    HD_EACH_INST (inst, f) {
        hd_tile_role role = c->roles[inst->id];
        c->kept[role.ordered ? role.axes & HD_BY_COLUMN : role.axes] += kept[inst->id] ? words_of(inst) : 0;
    }
}

/* Whether a test that comes out as `holds` picks few of a tile's points, as `i % 16 == 0` does. */
static bool picks_few(const hd_contraction *c, const hd_inst *test, bool holds)
{
    if (test->op == HD_OP_NOT || test->op == HD_OP_EXIT_COPY)
        return picks_few(c, test->args[0], holds != (test->op == HD_OP_NOT));
    if (test->op == (holds ? HD_OP_AND : HD_OP_OR))
        return picks_few(c, test->args[0], holds) || picks_few(c, test->args[1], holds);
    return test->op == (holds ? HD_OP_EQUAL : HD_OP_NOT_EQUAL) && c->roles[test->id].axes;
}

/* Points that skip a loop by their data may be nearly all, and yet leave some in every tile. */
static bool suits_tiles(const hd_contraction *c, const point_variation *variation, const hd_sum_loop *loop)
{
    bool masked = c->roles[loop->reached->id].axes && variation->along[0][loop->reached->id].on_data;
    return !c->roles[loop->trips->id].axes && !masked && !picks_few(c, loop->reached, true) &&
           loop->conditional_cost <= MOST_WASTED;
}

/* Marks what depends on the values that the rows' loop carries. Returns whether the loops inside it can do
 * without those, and without anything that an earlier row may have stored. */
static bool mark_ordered(hd_contraction *c)
{
    const hd_ir_loop *loop = c->row_loop->header->loop;
    bool independent = true;
    HD_EACH_IN_LOOP (inst, c->split->sums, loop) {
        bool *ordered = &c->roles[inst->id].ordered;
        *ordered = inst->block == loop->header && inst->op == HD_OP_PHI && !is_turn(inst);
        for (int i = 0; inst->block != loop->header && i < inst->count; i++)
            *ordered |= c->roles[inst->args[i]->id].ordered;
        independent &= !(*ordered && inst->block->loop != loop);
        independent &= inst->op != HD_OP_LOAD || hd_is_read_only(c->plan, inst);
    }
    HD_EACH (inner, c->split->loops)
        independent &= !c->roles[inner.reached->id].ordered;
    return independent;
}

static void mark_handed(hd_contraction *c, const hd_inst *value, bool *seen)
{
    hd_tile_role *role = &c->roles[value->id];
    if (seen[value->id] || !(role->axes & HD_BY_ROW))
        return;
    seen[value->id] = true;
    role->handed = !role->ordered && !role->portable;
    c->handed_bytes += role->handed ? hd_scalars[value->type].size : 0;
    c->ordered_cost += role->handed ? 1 : time_of(c->plan, value);
    for (int i = 0; !role->handed && i < value->count && !is_turn(value); i++)
        mark_handed(c, value->args[i], seen);
}

static void hand_over(hd_contraction *c)
{
    const hd_block *header = c->row_loop->header;
    bool *seen = HD_NEW(c->plan->arena, bool, c->split->sums->inst_count);
    for (int i = 1; i < hd_phi_count(header); i++)
        if (c->roles[header->insts.at[i]->id].computed)
            mark_handed(c, header->insts.at[i], seen);
}

bool hd_assign_roles(const hd_grid_variation *grid, hd_contraction *c)
{
    const hd_function *f = c->split->sums;
    const point_variation *variation =
        &(point_variation){{grid->along[0], grid->along[1], grid->along[2],
                            c->row_loop ? hd_vary_in_loop(f->arena, f, c->row_loop->header->loop) : NULL}};
    c->roles = HD_NEW(f->arena, hd_tile_role, f->inst_count);
    c->work = HD_NEW(f->arena, hd_turn_work, f->loops.count);
    HD_EACH_INST (inst, f)
        describe(variation, c, inst);
    if (c->row_loop && !mark_ordered(c))
        return false;
    HD_EACH (result, c->split->results)
        mark_needed(c, result.computed);
    HD_EACH (loop, c->split->loops) {
        if (!suits_tiles(c, variation, &loop))
            return false;
        mark_needed(c, loop.trips);
        mark_needed(c, loop.reached);
    }
    bool shares = false;
    HD_EACH (loop, f->loops) {
        if (loop->innermost && !measure_turn(c, variation, loop, &c->work[loop_at]))
            return false;
        for (int side = hd_is_line(c) ? HD_BY_NEITHER : HD_BY_COLUMN; side < HD_TILE_SIDES; side++)
            shares |= c->work[loop_at].sides[side].loads.count > 0;
    }
    if (c->row_loop)
        hand_over(c);
    measure_points(c);
    return shares;
}
