/* Runs a contraction's loops for all of a thread's points in lockstep. An innermost loop becomes:
 *
 *     for first in range(-depth, trips, depth):
 *         issue the loads for the turns from first + depth on
 *         for each turn from first on, if that is not negative:
 *             read the staged values from one buffer, and take every point through the turn
 *         fill the other buffer from the loads
 *         syncthreads(), and swap the buffers
 *
 * So the loads have a whole tile's work to arrive in, and each point still takes its turns in order.
 */
#include "compiler/passes/gpu/tiles/tiles.h"

typedef HD_LIST(hd_stage *) stages;

static hd_tile_role role_of(const hd_tiler *t, const hd_inst *value)
{
    return t->contraction->roles[value->id];
}

static int first_alike(const hd_region_copy *c, const hd_inst *old, int point)
{
    const hd_tiler *t = c->context;
    return hd_first_point_alike(&t->shape, role_of(t, old).axes, point);
}

hd_inst *hd_place_in_tile(const hd_tiler *t, int side, hd_inst *point)
{
    return hd_scaled(t->f, point, t->shape.threads[side], t->lanes[side]);
}

void hd_tile_position(const hd_tiler *t, hd_inst *column, hd_inst *row, hd_inst *position[HD_POINT_AXES])
{
    for (int axis = 0; axis < HD_POINT_AXES && t->corner[axis]; axis++) {
        hd_inst *within = axis == t->contraction->column_axis ? column
                          : axis == t->contraction->row_axis  ? row
                                                              : NULL;
        position[axis] = within ? hd_exact(t->f, HD_OP_ADD, t->corner[axis], within) : t->corner[axis];
    }
}

/* An offset that is kept inside its array costs fewer instructions than a test and a branch. */
static hd_inst *keep_inside(const hd_tiler *t, hd_inst *offset, hd_inst *extent)
{
    hd_function *f = t->f;
    hd_scalar bits = t->plan->assumed->small_arrays ? HD_U32 : HD_U64;
    hd_inst *last = hd_op2(f, HD_OP_SUBTRACT, hd_convert(f, extent, bits), hd_integer(f, bits, 1));
    return hd_convert(f, hd_op2(f, HD_OP_MIN, hd_convert(f, offset, bits), last),
                      bits == HD_U32 ? HD_I32 : HD_I64);
}

static hd_inst *load_inside(const hd_tiler *t, const hd_region_copy *c, const hd_inst *load, int instance)
{
    hd_function *f = t->f;
    const hd_inst *item = hd_item_access(load);
    hd_inst model = *item;
    model.args = HD_NEW(f->arena, hd_inst *, item->count);
    for (int i = 0; i < item->count; i++)
        model.args[i] = hd_copied(c, item->args[i], instance);
    model.args[HD_ACCESS_OFFSET] = keep_inside(t, hd_offset(&model), hd_extent(&model));
    hd_inst *found = hd_add(f, model);
    if (item == load)
        return found;
    int part = (int)hd_offset(load)->number;
    return hd_load_item(f, (hd_memory){found, hd_integer(f, HD_I64, part + 1), load->type}, hd_i32(f, part));
}

void hd_speculate_load(const hd_tiler *t, const hd_region_copy *c, const hd_inst *load, hd_inst *enabled)
{
    hd_function *f = t->f;
    const hd_inst *item = hd_item_access(load);
    hd_variable *loaded = HD_NEW(f->arena, hd_variable, c->instances);
    EACH_INSTANCE (instance, c, load) {
        hd_copy_slice(c, hd_offset(item), instance);
        loaded[instance] = hd_variable_new(f, hd_unpinned(f, HD_OP_CONST, load->type, 0));
    }
    hd_inst *has_items = hd_convert(f, hd_copy_slice(c, hd_extent(item), 0), HD_BOOL);
    f->place = load->place;
    hd_block *idle = hd_begin_if(f, hd_op2(f, HD_OP_AND, enabled, has_items));
    EACH_INSTANCE (instance, c, load)
        hd_set(f, loaded[instance], load_inside(t, c, load, instance));
    hd_end_if(f, idle);
    EACH_INSTANCE (instance, c, load)
        hd_set_copied(c, load, instance, hd_get(f, loaded[instance]));
}

hd_inst *hd_speculate(const hd_tiler *t, const hd_region_copy *c, const hd_inst *old, int instance,
                      hd_inst *const position[HD_POINT_AXES])
{
    if (old->op == HD_OP_EXIT_COPY)
        return hd_copy_slice(c, old->args[0], instance);
    if (old->op == HD_OP_PHI) /* the copy has been given all but the counter of the rows' loop */
        return position[HD_LOOP_AXIS];
    if (old->op != HD_OP_LOAD)
        return hd_at_position(t->plan, t->f, old, position);
    hd_speculate_load(t, c, old, hd_integer(t->f, HD_BOOL, true));
    return hd_copied(c, old, instance);
}

static hd_inst *replace(const hd_region_copy *c, const hd_inst *old, int point)
{
    const hd_tiler *t = c->context;
    hd_function *f = t->f;
    hd_inst *sum = t->tame ? hd_add_by_bits(t, old, point) : NULL;
    if (sum)
        return sum;
    int columns = t->shape.points[HD_BY_COLUMN];
    hd_inst *position[HD_POINT_AXES] = {0};
    if (!old->block || old->op == HD_OP_ADD || old->op == HD_OP_PHI)
        hd_tile_position(t, hd_place_in_tile(t, HD_BY_COLUMN, hd_i32(f, point % columns)),
                         hd_place_in_tile(t, HD_BY_ROW, hd_i32(f, point / columns)), position);
    return hd_speculate(t, c, old, point, position);
}

/* Computes what the points need of a block, apart from what changes in each turn of an innermost loop. */
static void compute_block(hd_tiler *t, const hd_block *block)
{
    HD_EACH (inst, block->insts)
        if (role_of(t, inst).computed && !role_of(t, inst).turns && !role_of(t, inst).ordered)
            EACH_INSTANCE (point, &t->points, inst)
                hd_copy_slice(&t->points, inst, point);
}

/* The user's threadIdx takes instructions, which must come before any loop that needs them. */
static void compute_unpinned(hd_tiler *t)
{
    HD_EACH_INST (inst, t->points.from)
        for (int i = 0; i < inst->count; i++)
            if (inst->args[i]->op == HD_OP_THREAD_INDEX || inst->args[i]->op == HD_OP_BLOCK_INDEX)
                EACH_INSTANCE (point, &t->points, inst->args[i])
                    hd_copy_slice(&t->points, inst->args[i], point);
}

/* Whether `condition` holds for any of the thread's points. A row's test and a column's are made apart. */
static hd_inst *holds_anywhere(hd_tiler *t, const hd_inst *condition)
{
    if (condition->op == HD_OP_AND &&
        !(role_of(t, condition->args[0]).axes & role_of(t, condition->args[1]).axes)) {
        hd_inst *first = holds_anywhere(t, condition->args[0]);
        return hd_op2(t->f, HD_OP_AND, first, holds_anywhere(t, condition->args[1]));
    }
    hd_inst *any = hd_integer(t->f, HD_BOOL, false);
    EACH_INSTANCE (point, &t->points, condition)
        any = hd_op2(t->f, HD_OP_OR, any, hd_copy_slice(&t->points, condition, point));
    return any;
}

/* This is a barrier too. */
static hd_inst *holds_in_block(hd_function *f, hd_inst *vote)
{
    hd_inst *votes =
        hd_add(f, (hd_inst){.op = HD_OP_BARRIER_COUNT, .type = HD_I32, .count = 1, .args = &vote});
    return hd_convert(f, votes, HD_BOOL);
}

/* A block skips a loop that none of its points would enter, as half of them do under `j >= i`. */
static hd_inst *count_trips(hd_tiler *t, const hd_sum_loop *loop)
{
    hd_function *f = t->f;
    hd_inst *wanted = holds_anywhere(t, loop->reached->args[0]);
    if (role_of(t, loop->reached).axes)
        wanted = holds_in_block(f, wanted);
    return hd_select(f, wanted, hd_copied(&t->points, loop->trips, 0), hd_i32(f, 0));
}

/* The phis that the points need, which are all but the counter and those whose values nothing uses. */
static hd_insts carried_by(const hd_tiler *t, const hd_block *header)
{
    hd_insts phis = {0};
    for (int i = 1; i < hd_phi_count(header); i++)
        if (role_of(t, header->insts.at[i]).computed)
            HD_PUSH(t->f->arena, phis, header->insts.at[i]);
    return phis;
}

/* Assigns what comes to the header by `edge`. A point's work is kept together, so that it needs few
 * registers. */
static void set_carried(hd_tiler *t, const hd_block *header, int edge)
{
    hd_insts phis = carried_by(t, header);
    for (int point = 0; point < t->points.instances; point++)
        HD_EACH (phi, phis) {
            if (first_alike(&t->points, phi, point) != point)
                continue;
            if (!t->carried[phi->id])
                t->carried[phi->id] = HD_NEW(t->f->arena, hd_variable, t->points.instances);
            if (edge == HD_ENTERING)
                t->carried[phi->id][point] = hd_unassigned_variable(t->f, phi->type);
            hd_set(t->f, t->carried[phi->id][point], hd_copy_slice(&t->points, phi->args[edge], point));
        }
}

static void get_carried(hd_tiler *t, const hd_block *header)
{
    hd_insts phis = carried_by(t, header);
    HD_EACH (phi, phis)
        EACH_INSTANCE (point, &t->points, phi)
            hd_set_copied(&t->points, phi, point, hd_get(t->f, t->carried[phi->id][point]));
}

/* The turns in one buffer. */
typedef struct {
    const hd_ir_loop *loop;
    stages stages;
    hd_inst *buffer, *first, *is_wild;
} tile;

static void take_turn(hd_tiler *t, const tile *in, hd_inst *turn)
{
    HD_EACH_IN_LOOP (inst, t->points.from, in->loop)
        for (int point = 0; role_of(t, inst).turns && point < t->points.instances; point++)
            hd_set_copied(&t->points, inst, point, NULL);
    hd_set_copied(&t->points, in->loop->header->insts.at[0], 0, hd_exact(t->f, HD_OP_ADD, in->first, turn));
    get_carried(t, in->loop->header);
    HD_EACH (stage, in->stages)
        hd_read_stage(stage, in->buffer, turn);
    set_carried(t, in->loop->header, HD_RETURNING);
}

static void take_turns(hd_tiler *t, const tile *in, hd_inst *start, hd_inst *end, int unrolled)
{
    hd_function *f = t->f;
    hd_for each = hd_begin_for(f, start, end, hd_i32(f, unrolled));
    for (int i = 0; i < unrolled; i++)
        take_turn(t, in, hd_exact(f, HD_OP_ADD, each.counter, hd_i32(f, i)));
    hd_end_rolled_for(f, each);
}

static void use_tile(hd_tiler *t, const tile *in, hd_inst *trips)
{
    hd_function *f = t->f;
    hd_inst *zero = hd_i32(f, 0), *left = hd_exact(f, HD_OP_SUBTRACT, trips, in->first);
    hd_inst *count = hd_select(f, hd_op2(f, HD_OP_LESS, in->first, zero), zero,
                               hd_op2(f, HD_OP_MIN, left, hd_i32(f, t->shape.depth)));
    hd_inst *whole =
        hd_select(f, in->is_wild, zero,
                  t->shape.unrolled > 1 ? hd_op2(f, HD_OP_AND, count, hd_i32(f, -t->shape.unrolled)) : count);
    t->tame = true;
    take_turns(t, in, zero, whole, t->shape.unrolled);
    t->tame = false;
    if (whole != count)
        take_turns(t, in, whole, count, 1);
}

static void run_in_tiles(hd_tiler *t, int index, hd_inst *trips)
{
    hd_function *f = t->f;
    tile current = {.loop = t->points.from->loops.at[index]};
    compute_block(t, current.loop->latch);
    for (int side = 0; side < HD_TILE_SIDES; side++)
        if (t->contraction->work[index].sides[side].values.count) {
            hd_stage *stage = hd_begin_stage(t, index, side);
            HD_PUSH(f->arena, current.stages, stage);
        }
    bool tests = t->contraction->work[index].moves_bits;
    hd_inst *no = hd_integer(f, HD_BOOL, false);
    hd_variable buffer = hd_variable_new(f, hd_i32(f, 1)), wild = hd_variable_new(f, no);
    hd_inst *depth = hd_i32(f, t->shape.depth);
    hd_for each = hd_begin_for(f, hd_i32(f, -t->shape.depth), trips, depth);
    current.first = each.counter;
    current.buffer = hd_get(f, buffer);
    current.is_wild = tests ? hd_get(f, wild) : no;
    hd_set(f, wild, no);
    hd_inst *next = hd_exact(f, HD_OP_ADD, each.counter, depth);
    HD_EACH (stage, current.stages)
        hd_fetch_stage(stage, next, hd_op2(f, HD_OP_LESS, next, trips));
    use_tile(t, &current, trips);
    hd_inst *other = hd_op2(f, HD_OP_XOR, current.buffer, hd_i32(f, 1));
    HD_EACH (stage, current.stages)
        hd_fill_stage(stage, other, wild);
    hd_set(f, buffer, other);
    if (tests)
        hd_set(f, wild, holds_in_block(f, hd_get(f, wild)));
    else
        hd_barrier(f);
    hd_end_rolled_for(f, each);
}

static bool run_from(hd_tiler *t, const hd_block *block);

/* Runs the inner loops for several turns of an outer one at once. */
static void run_in_rows(hd_tiler *t, const hd_sum_loop *loop, hd_inst *trips)
{
    hd_function *f = t->f;
    hd_for each = hd_begin_for(f, hd_i32(f, 0), trips, hd_i32(f, hd_tile_span(&t->shape, HD_BY_ROW)));
    t->row_count = trips;
    t->corner[HD_LOOP_AXIS] = each.counter;
    run_from(t, loop->header->next[0]);
    if (loop->is_batch)
        hd_finish_points(t);
    else
        hd_carry_in_order(t, carried_by(t, loop->header));
    hd_end_rolled_for(f, each);
    t->corner[HD_LOOP_AXIS] = NULL;
}

/* Returns whether the loop has finished the points. */
static bool run_loop(hd_tiler *t, const hd_block *header)
{
    hd_function *f = t->f;
    const hd_sum_loop *loops = t->contraction->split->loops.at;
    int index = 0;
    while (loops[index].header != header)
        index++;
    f->place = loops[index].place;
    hd_inst *trips = count_trips(t, &loops[index]);
    set_carried(t, header, HD_ENTERING);
    if (header->loop->innermost) {
        run_in_tiles(t, index, trips);
    } else if (&loops[index] == t->contraction->row_loop) {
        run_in_rows(t, &loops[index], trips);
    } else {
        hd_for each = hd_begin_for(f, hd_i32(f, 0), trips, hd_i32(f, 1));
        hd_set_copied(&t->points, header->insts.at[0], 0, each.counter);
        get_carried(t, header);
        run_from(t, header->next[0]);
        if (loops[index].is_batch)
            hd_finish_points(t);
        set_carried(t, header, HD_RETURNING);
        hd_end_rolled_for(f, each);
    }
    get_carried(t, header);
    return loops[index].is_batch;
}

/* Runs the blocks up to the end of the loop that `block` is in, or of `sums`. Returns as run_loop does. */
static bool run_from(hd_tiler *t, const hd_block *block)
{
    for (;; block = block->next[0]->next[1]) {
        compute_block(t, block);
        if (!block->next_count || block->next[0]->id <= block->id)
            return false;
        if (run_loop(t, block->next[0]))
            return true;
    }
}

/* Each four lanes make a square. Shared memory serves a wide read in half the time if lanes share it in
 * pairs, and so both sides' reads are shared. */
static void place_thread(hd_tiler *t)
{
    hd_function *f = t->f;
    hd_inst *thread = hd_real_index(f, HD_OP_THREAD_INDEX, 0);
    t->lanes[HD_BY_NEITHER] = t->lanes[HD_BY_ROW] = hd_i32(f, 0);
    t->lanes[HD_BY_COLUMN] = thread;
    if (t->shape.threads[HD_BY_ROW] == 1)
        return;
    hd_inst *two = hd_i32(f, 2), *width = hd_i32(f, t->shape.threads[HD_BY_COLUMN]);
    hd_inst *pair = hd_divide_natural(f, HD_OP_FLOOR_DIVIDE, thread, two);
    t->lanes[HD_BY_COLUMN] = hd_divide_natural(f, HD_OP_MODULO, pair, width);
    t->lanes[HD_BY_ROW] = hd_scaled(f, hd_divide_natural(f, HD_OP_FLOOR_DIVIDE, pair, width), 2,
                                    hd_divide_natural(f, HD_OP_MODULO, thread, two));
}

void hd_build_points(hd_tiler *t)
{
    static const hd_copy_rules rules = {.first_alike = first_alike, .replace = replace};
    hd_function *f = t->f;
    const hd_function *sums = t->contraction->split->sums;
    place_thread(t);
    t->carried = HD_NEW(f->arena, hd_variable *, sums->inst_count);
    t->points = (hd_region_copy){f, sums, t->shape.points[HD_BY_COLUMN] * t->shape.points[HD_BY_ROW],
                                 .rules = &rules, .context = t};
    hd_start_copy(&t->points);
    compute_unpinned(t);
    if (!run_from(t, sums->blocks.at[0]))
        hd_finish_points(t);
}
