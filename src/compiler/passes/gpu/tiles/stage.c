/* One side of a loop's tiles: the values that the block computes together, and keeps in shared memory.
 *
 * A tile has a line for each of several turns, and a slot in that line for each position. There are two
 * buffers, so that one can be filled while the other is read.
 *
 * A thread's points lie a block's width apart, so that neighbouring lanes store neighbouring results. But
 * their slots are neighbours, so that one read takes several. With 16 threads and groups of 4:
 *
 *     slot        0   1   2   3   4   5  ...  63  64  65  ...
 *     position    0  16  32  48   1  17  ...  63  64  80  ...
 */
#include "compiler/passes/gpu/tiles/tiles.h"

/* Lanes that follow the turns take this many, which is a sector of float32. With more they would meet in a
 * bank. */
enum { TURN_LANES = 8 };

struct hd_stage {
    hd_tiler *tiler;
    const hd_tile_side *staged;
    const hd_ir_loop *loop;
    int side, group, pitch;
    hd_memory *tiles; /* by value */

    /* The thread fills every `slot_lanes`th slot from `slot` on, in every `turn_lanes`th line from `turn` on.
     * Those are the instances of `items`, line by line. */
    int slot_lanes, turn_lanes, slot_count;
    hd_inst *slot, *turn;
    hd_inst *takes_part; /* false in the threads that a small tile has no item for */
    hd_inst *(*positions)[HD_POINT_AXES];
    hd_region_copy items;
};

static int clamped(int value, int low, int high)
{
    return value > high ? high : value < low ? low : value;
}

static int first_alike(const hd_region_copy *c, const hd_inst *old, int item)
{
    const hd_stage *s = c->context;
    hd_tile_role role = s->tiler->contraction->roles[old->id];
    int slot = item % s->slot_count;
    return (role.axes ? slot : 0) + (role.turns ? item - slot : 0);
}

static hd_inst *replace(const hd_region_copy *c, const hd_inst *old, int item)
{
    const hd_stage *s = c->context;
    if (old->op == HD_OP_PHI && !s->tiler->contraction->roles[old->id].axes) /* it counts an outer loop */
        return hd_copied(&s->tiler->points, old, 0);
    return hd_speculate(s->tiler, c, old, item, s->positions[item % s->slot_count]);
}

static hd_inst *quotient(hd_function *f, hd_inst *value, int divisor)
{
    return hd_divide_natural(f, HD_OP_FLOOR_DIVIDE, value, hd_i32(f, divisor));
}

static hd_inst *remainder_of(hd_function *f, hd_inst *value, int divisor)
{
    return hd_divide_natural(f, HD_OP_MODULO, value, hd_i32(f, divisor));
}

/* The position of the thread's slot number `index`. The thread's own bits of a slot are apart from those of
 * the index, so each gives its own share, and only the first needs computing. */
static hd_inst *position_of(const hd_stage *s, int index)
{
    hd_function *f = s->tiler->f;
    int threads = s->tiler->shape.threads[s->side], run = s->group * threads;
    hd_inst *position = hd_i32(f, 0), *shares[] = {s->slot, hd_i32(f, index * s->slot_lanes)};
    for (int i = 0; i < HD_COUNT(shares); i++) {
        hd_inst *share = remainder_of(f, quotient(f, shares[i], s->group), threads);
        share = hd_scaled(f, remainder_of(f, shares[i], s->group), threads, share);
        position = hd_exact(f, HD_OP_ADD, position, hd_scaled(f, quotient(f, shares[i], run), run, share));
    }
    return position;
}

static void share_out(hd_stage *s)
{
    hd_function *f = s->tiler->f;
    const hd_tile_shape *shape = &s->tiler->shape;
    int threads = hd_tile_threads(shape), span = hd_tile_span(shape, s->side);
    hd_inst *thread = hd_real_index(f, HD_OP_THREAD_INDEX, 0);
    if (s->staged->along_turns) {
        s->turn_lanes = clamped(clamped(threads / span, TURN_LANES, threads), 1, shape->depth);
        s->slot_lanes = threads / s->turn_lanes;
        s->turn = remainder_of(f, thread, s->turn_lanes);
        s->slot = quotient(f, thread, s->turn_lanes);
    } else {
        s->slot_lanes = clamped(span, 1, threads);
        s->turn_lanes = threads / s->slot_lanes;
        s->slot = remainder_of(f, thread, s->slot_lanes);
        s->turn = quotient(f, thread, s->slot_lanes);
    }
    s->slot_count = clamped(span / s->slot_lanes, 1, span);
    s->items.instances = s->slot_count * clamped(shape->depth / s->turn_lanes, 1, shape->depth);
    s->takes_part = span * shape->depth < threads
                        ? hd_op2(f, HD_OP_LESS, thread, hd_i32(f, span * shape->depth))
                        : hd_integer(f, HD_BOOL, true);
    s->positions = hd_alloc(f->arena, (size_t)s->slot_count * sizeof *s->positions);
    for (int i = 0; i < s->slot_count; i++) {
        hd_inst *along[HD_TILE_SIDES] = {NULL, hd_i32(f, 0), hd_i32(f, 0)};
        along[s->side] = position_of(s, i);
        hd_tile_position(s->tiler, along[HD_BY_COLUMN], along[HD_BY_ROW], s->positions[i]);
    }
}

static void compute_items(const hd_stage *s, const hd_inst *value)
{
    for (int item = 0; item < s->items.instances; item++)
        hd_copy_slice(&s->items, value, item);
}

static void compute_invariants(const hd_stage *s, const hd_inst *value, bool *seen)
{
    if (seen[value->id])
        return;
    seen[value->id] = true;
    if (!s->tiler->contraction->roles[value->id].turns)
        compute_items(s, value);
    for (int i = 0;
         s->tiler->contraction->roles[value->id].turns && value->op != HD_OP_PHI && i < value->count; i++)
        compute_invariants(s, value->args[i], seen);
}

hd_stage *hd_begin_stage(hd_tiler *t, int loop, int side)
{
    static const hd_copy_rules rules = {.first_alike = first_alike, .replace = replace};
    const hd_function *sums = t->contraction->split->sums;
    const hd_turn_work *work = &t->contraction->work[loop];
    hd_stage *s = HD_NEW(t->f->arena, hd_stage, 1);
    *s = (hd_stage){t,
                    &work->sides[side],
                    sums->loops.at[loop],
                    side,
                    hd_tile_group(&t->shape, work, side),
                    hd_tile_pitch(&t->shape, work, side),
                    HD_NEW(t->f->arena, hd_memory, work->sides[side].values.count),
                    .items = {t->f, sums, .rules = &rules, .context = s}};
    share_out(s);
    hd_start_copy(&s->items);
    bool *seen = HD_NEW(t->f->arena, bool, sums->inst_count);
    HD_EACH (value, s->staged->values) {
        s->tiles[value_at] = hd_shared_memory(t->f, value->type, 2 * t->shape.depth * s->pitch);
        compute_invariants(s, value, seen);
    }
    return s;
}

void hd_fetch_stage(hd_stage *s, hd_inst *first, hd_inst *enabled)
{
    hd_function *f = s->tiler->f;
    first = hd_exact(f, HD_OP_ADD, first, s->turn);
    for (int item = 0; item < s->items.instances; item += s->slot_count)
        hd_set_copied(&s->items, s->loop->header->insts.at[0], item,
                      hd_exact(f, HD_OP_ADD, first, hd_i32(f, item / s->slot_count * s->turn_lanes)));
    HD_EACH (load, s->staged->loads)
        hd_speculate_load(s->tiler, &s->items, load, hd_op2(f, HD_OP_AND, enabled, s->takes_part));
}

static hd_inst *line_start(const hd_stage *s, hd_inst *buffer, hd_inst *turn, hd_inst *slot)
{
    hd_function *f = s->tiler->f;
    return hd_scaled(f, hd_scaled(f, buffer, s->tiler->shape.depth, turn), s->pitch, slot);
}

void hd_fill_stage(hd_stage *s, hd_inst *buffer, hd_variable wild)
{
    hd_function *f = s->tiler->f;
    hd_block *idle = hd_begin_if(f, s->takes_part);
    hd_inst *first = line_start(s, buffer, s->turn, s->slot);
    HD_EACH (value, s->staged->values)
        for (int item = 0; item < s->items.instances; item++) {
            int further =
                item / s->slot_count * s->turn_lanes * s->pitch + item % s->slot_count * s->slot_lanes;
            hd_store_item(f, s->tiles[value_at], hd_exact(f, HD_OP_ADD, first, hd_i32(f, further)),
                          hd_copy_slice(&s->items, value, item));
            if (s->tiler->contraction->roles[value->id].tested)
                hd_set(
                    f, wild,
                    hd_op2(f, HD_OP_OR, hd_get(f, wild), hd_is_wild(f, hd_copied(&s->items, value, item))));
        }
    hd_end_if(f, idle);
}

void hd_read_stage(const hd_stage *s, hd_inst *buffer, hd_inst *turn)
{
    const hd_tiler *t = s->tiler;
    hd_function *f = t->f;
    int apart = s->side == HD_BY_ROW ? t->shape.points[HD_BY_COLUMN] : 1;
    hd_inst *first = line_start(s, buffer, turn, hd_scaled(f, t->lanes[s->side], s->group, hd_i32(f, 0)));
    HD_EACH (value, s->staged->values)
        for (int point = 0; point < t->shape.points[s->side]; point += s->group) {
            hd_inst *read[HD_WIDEST_ACCESS], *further = hd_i32(f, point * t->shape.threads[s->side]);
            hd_load_items(f, s->tiles[value_at], hd_exact(f, HD_OP_ADD, first, further), s->group, read);
            for (int i = 0; i < s->group; i++)
                hd_set_copied(&t->points, value, (point + i) * apart, read[i]);
        }
}
