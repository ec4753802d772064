/* Decides, for each value of a contraction's loops, who computes it. With i along the rows and j along the
 * columns:
 *
 *     u = x[k, i] - mean[i]        varies by row, so it is staged: computed once for the block, in shared
 * memory v = x[k, j] - mean[j]        likewise, by column total += u * v               varies by both, so
 * each thread computes it for each of its points norm += u * u                is carried from turn to turn,
 * so each thread computes it, once for each row
 */
#include "compiler/passes/gpu/tiles/tiles.h"

enum {
    LEAST_COSTLY = 8,  /* cheaper arithmetic is done again sooner than read from shared memory */
    LOAD_COST = 5,     /* with its offset, its address and its test */
    WIDENING_TIME = 8, /* a conversion to or from float64 runs in 4 of a scheduler's 32 lanes */
    MOST_WASTED = 24   /* a branch may save more than tiles would, if it skips more work than this */
};

static int words_of(const hd_inst *value)
{
    return hd_scalars[value->type].size > 4 ? 2 : 1;
}

static bool is_turn(const hd_inst *inst)
{
    return inst->op == HD_OP_PHI && inst == inst->block->insts.at[0];
}

static int axes_of(const hd_contraction *c, const hd_grid_variation *variation, const hd_inst *value)
{
    int axes = hd_varying_axes(variation, value);
    return (axes >> c->column_axis & 1 ? HD_BY_COLUMN : 0) |
           (c->row_axis >= 0 && axes >> c->row_axis & 1 ? HD_BY_ROW : 0);
}

static void describe(const hd_kernel_plan *plan, const hd_grid_variation *variation, hd_contraction *c,
                     const hd_inst *inst)
{
    const hd_ir_loop *loop = inst->block->loop;
    bool is_phi = inst->op == HD_OP_PHI, is_load = inst->op == HD_OP_LOAD;
    hd_tile_role role = {(uint8_t)axes_of(c, variation, inst), .turns = is_phi,
                         .portable = is_phi ? is_turn(inst) : !is_load || hd_is_read_only(plan, inst),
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
}

static void mark_fetched(hd_contraction *c, const hd_inst *value)
{
    hd_tile_role *role = &c->roles[value->id];
    if (role->fetched)
        return;
    role->fetched = true;
    for (int i = 0; role->turns && value->op != HD_OP_PHI && i < value->count; i++)
        mark_fetched(c, value->args[i]);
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
    role->staged =
        role->turns && role->portable && role->costly && role->axes != HD_BY_BOTH && !is_widened(value);
    role->computed = !role->staged;
    if (role->staged)
        mark_fetched(c, value);
    for (int i = 0; role->computed && !(value->block && is_turn(value)) && i < value->count; i++)
        mark_needed(c, value->args[i]);
}

static int time_of(const hd_inst *inst)
{
    bool converts = inst->op == HD_OP_CONVERT && (inst->type == HD_F64 || inst->args[0]->type == HD_F64);
    return converts ? WIDENING_TIME : hd_cost_of(inst) * words_of(inst);
}

/* `load` may be one that every position shares, on the way to a value that they do not. */
static void add_fetched(hd_tile_side *side, const hd_contraction *c, hd_inst *value, bool *seen)
{
    if (seen[value->id] || !c->roles[value->id].turns || value->op == HD_OP_PHI)
        return;
    seen[value->id] = true;
    for (int i = 0; i < value->count; i++)
        add_fetched(side, c, value->args[i], seen);
    side->cost += value->op == HD_OP_LOAD ? LOAD_COST : hd_is_float(value->type) ? time_of(value) : 0;
    if (value->op == HD_OP_LOAD)
        HD_PUSH(c->split->sums->arena, side->loads, value);
}

static void describe_side(const hd_contraction *c, const hd_variation *by_position,
                          const hd_variation *by_turn, hd_tile_side *side)
{
    bool *seen = HD_NEW(c->split->sums->arena, bool, c->split->sums->inst_count);
    HD_EACH (value, side->values) {
        int size = hd_scalars[value->type].size;
        side->bytes += size;
        side->widest = size > side->widest ? size : side->widest;
        side->cost++;
        add_fetched(side, c, value, seen);
    }
    int votes = 0;
    HD_EACH (load, side->loads) {
        int id = hd_offset(hd_item_access(load))->id;
        if (by_position && by_position[id].varies)
            votes += (by_position[id].distance != HD_NEAR) - (by_turn[id].distance != HD_NEAR);
    }
    side->along_turns = !by_position || votes > 0;
}

/* Returns whether the loop has no load that a thread would have to do alone in each turn. */
static bool measure_turn(hd_contraction *c, const hd_grid_variation *variation, const hd_ir_loop *loop,
                         hd_turn_work *work)
{
    const hd_function *f = c->split->sums;
    HD_EACH_IN_LOOP (inst, f, loop) {
        hd_tile_role role = c->roles[inst->id];
        if (role.staged)
            HD_PUSH(f->arena, work->sides[role.axes].values, inst);
        if (!role.computed || !role.turns || inst->op == HD_OP_PHI)
            continue;
        if (inst->op == HD_OP_LOAD)
            return false;
        work->time[role.axes] += time_of(inst);
        work->size[role.axes] += hd_cost_of(inst) ? hd_cost_of(inst) : 1;
    }
    const hd_variation *by_turn = hd_vary_in_loop(f->arena, f, loop);
    describe_side(c, NULL, by_turn, &work->sides[HD_BY_NEITHER]);
    describe_side(c, variation->along[c->column_axis], by_turn, &work->sides[HD_BY_COLUMN]);
    if (c->row_axis >= 0)
        describe_side(c, variation->along[c->row_axis], by_turn, &work->sides[HD_BY_ROW]);
    return c->row_axis >= 0 || !work->sides[HD_BY_COLUMN].loads.count;
}

/* Counts the loops' phis, and the invariants that their turns use. */
static void count_kept(hd_contraction *c)
{
    const hd_function *f = c->split->sums;
    bool *kept = HD_NEW(f->arena, bool, f->inst_count);
    HD_EACH_INST (inst, f) {
        hd_tile_role role = c->roles[inst->id];
        kept[inst->id] |= role.computed && inst->op == HD_OP_PHI;
        for (int i = 0; role.computed && role.turns && inst->op != HD_OP_PHI && i < inst->count; i++)
            kept[inst->args[i]->id] |= !c->roles[inst->args[i]->id].turns;
    }
    HD_EACH_INST (inst, f)
        c->kept[c->roles[inst->id].axes] += kept[inst->id] ? words_of(inst) : 0;
}

/* Points that skip a loop by their data may be nearly all, and yet leave some in every tile. */
static bool suits_tiles(const hd_contraction *c, const hd_grid_variation *variation, const hd_sum_loop *loop)
{
    bool masked = c->roles[loop->reached->id].axes && variation->along[0][loop->reached->id].on_data;
    return !c->roles[loop->trips->id].axes && !masked && loop->conditional_cost <= MOST_WASTED;
}

bool hd_assign_roles(const hd_kernel_plan *plan, const hd_grid_variation *variation, hd_contraction *c)
{
    const hd_function *f = c->split->sums;
    c->roles = HD_NEW(plan->arena, hd_tile_role, f->inst_count);
    c->work = HD_NEW(plan->arena, hd_turn_work, f->loops.count);
    HD_EACH_INST (inst, f)
        describe(plan, variation, c, inst);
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
        for (int side = c->row_axis >= 0 ? HD_BY_COLUMN : HD_BY_NEITHER; side < HD_TILE_SIDES; side++)
            shares |= c->work[loop_at].sides[side].loads.count > 0;
    }
    count_kept(c);
    return shares;
}
