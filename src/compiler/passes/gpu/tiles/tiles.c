/* Tiling: where a grid's threads go round a loop alike, and each load in it is the same for a whole row or
 * column of them, a block loads it once into shared memory, and each thread takes a patch of points in
 * registers.
 *
 *     i, j = cuda.grid(2)                      A block of 256 threads takes 128 x 128 points. For 8 values of
 * k at for k in range(n):               ->      a time it loads 128 x 8 items of `a`, and 8 x 128 of `b`. For
 * each k, total += a[i, k] * b[k, j]           a thread then reads 8 of each, and adds to its 64 totals.
 *
 * The arithmetic may be any, and each point does it in the same order, so no result changes. split.c sets the
 * loops apart from the guards and stores; roles.c finds what can be shared; shape.c chooses the sizes; and
 * points.c, stage.c and finish.c build the code.
 */
#include "compiler/passes/gpu/tiles/tiles.h"

enum {
    FEWEST_TRIPS = 8,    /* with fewer, a block would spend its time waiting for its only tile */
    SCATTERED_COST = 48, /* of an access at which each lane has a sector to itself */
    MOST_INSTRUCTIONS = 4000
};

typedef struct {
    hd_contraction contraction;
    hd_tile_shape shape;
    hd_mapping mapping;
} choice;

static int cost_of_stores(const hd_function *f, const hd_variation *along_lanes)
{
    int cost = 0;
    HD_EACH_INST (inst, f)
        if (hd_has(inst, HD_WRITES) && along_lanes[hd_offset(inst)->id].distance >= HD_FAR)
            cost += SCATTERED_COST;
    return cost;
}

/* Lays the tiles onto a real grid, which has at most 65,535 blocks along y and z. False if they may not fit.
 */
static bool map_tiles(const hd_assumptions *assumed, choice *c)
{
    int spans[3] = {1, 1, 1}, first = c->contraction.column_axis, long_axes = 0;
    spans[c->contraction.column_axis] = hd_tile_span(&c->shape, HD_BY_COLUMN);
    if (c->contraction.row_axis >= 0)
        spans[c->contraction.row_axis] = hd_tile_span(&c->shape, HD_BY_ROW);
    for (int axis = 0; axis < 3; axis++)
        if (assumed->extents[axis] == HD_HUGE_AXIS && (!axis || spans[axis] < assumed->block[axis])) {
            first = axis;
            long_axes++;
        }
    int second = first == c->contraction.row_axis ? c->contraction.column_axis : c->contraction.row_axis;
    second = second < 0 ? (first + 1) % 3 : second;
    c->mapping = (hd_mapping){{(uint16_t)hd_tile_threads(&c->shape), 1, 1},
                              .order = {(uint8_t)first, (uint8_t)second, (uint8_t)(3 - first - second)}};
    for (int along = 0; along < 3; along++)
        c->mapping.span[along] = (uint32_t)spans[c->mapping.order[along]];
    return long_axes <= 1;
}

/* Tries each pair of axes, and each axis alone. The shape's time is 0 if none will do. */
static choice choose(const hd_kernel_plan *plan, const hd_split_kernel *split)
{
    const hd_assumptions *assumed = plan->assumed;
    hd_grid_variation variation = hd_vary_on_all_axes(plan->arena, split->sums, assumed->block);
    hd_grid_variation whole = hd_vary_on_all_axes(plan->arena, plan->f, assumed->block);
    choice best = {0};
    for (int columns = 0; columns < 3; columns++)
        for (int rows = 0; rows < 3 && assumed->extents[columns] != HD_FLAT_AXIS; rows++) {
            choice c = {.contraction = {split, columns, .row_axis = rows == columns ? -1 : rows}};
            if (assumed->extents[rows] == HD_FLAT_AXIS || !hd_assign_roles(plan, &variation, &c.contraction))
                continue;
            if (rows == columns)
                continue;
            c.shape =
                hd_choose_tile_shape(plan, &c.contraction, cost_of_stores(plan->f, whole.along[columns]));
            if (c.shape.time && map_tiles(assumed, &c) &&
                (!best.shape.time || c.shape.time < best.shape.time))
                best = c;
        }
    return best;
}

/* The longest of the innermost loops. */
static const hd_sum_loop *main_loop(const hd_split_kernel *split)
{
    const hd_sum_loop *longest = &split->loops.at[split->loops.count - 1];
    HD_EACH (loop, split->loops)
        if (loop.header->loop->innermost && loop.about_trips > longest->about_trips)
            longest = &split->loops.at[loop_at];
    return longest;
}

static void add_remark(hd_kernel_plan *plan, const hd_split_kernel *split, const hd_tile_shape *shape)
{
    hd_remark_done(
        plan, main_loop(split)->place,
        "the loop is tiled: %d x %d threads share their loads through shared memory, %d turns at a time, "
        "and one real thread does the work of %d x %d",
        hd_tile_span(shape, HD_BY_ROW), hd_tile_span(shape, HD_BY_COLUMN), shape->depth,
        shape->points[HD_BY_ROW], shape->points[HD_BY_COLUMN]);
}

static hd_function *try_tiling(hd_kernel_plan *plan)
{
    const hd_function *f = plan->f;
    hd_split_kernel split = {0};
    if (!hd_split_off_loops(plan, &split))
        return NULL;
    hd_verify(split.sums, "tiles");
    choice best = main_loop(&split)->about_trips >= FEWEST_TRIPS ? choose(plan, &split) : (choice){0};
    if (!best.shape.time)
        return NULL;
    hd_tiler t = {plan, &best.contraction, best.shape, .f = hd_begin_function(plan->arena, f)};
    for (int along = 0; along < 3; along++) {
        int axis = best.mapping.order[along];
        hd_inst *block = plan->assumed->extents[axis] == HD_FLAT_AXIS && !plan->extents[axis]
                             ? hd_i32(t.f, 0)
                             : hd_real_index(t.f, HD_OP_BLOCK_INDEX, along);
        t.corner[axis] = hd_exact(t.f, HD_OP_MULTIPLY, block, hd_i32(t.f, (int)best.mapping.span[along]));
    }
    hd_build_points(&t);
    add_remark(plan, &split, &best.shape);
    hd_adopt_mapping(plan, best.mapping);
    plan->limits.fewest_blocks = best.shape.resident;
    return hd_end_function(t.f);
}

hd_function *hd_tile(hd_kernel_plan *plan)
{
    const hd_function *f = plan->f;
    if (!f->loops.count || f->inst_count > MOST_INSTRUCTIONS || !hd_may_remap(plan) || hd_find_meeting(f) ||
        hd_uses_local_arrays(f))
        return NULL;
    hd_function *tiled = try_tiling(plan);
    for (hd_kernel_plan folded = *plan; !tiled && hd_fold_grid(&folded);) {
        folded.own = try_tiling(&folded);
        if (folded.own) {
            *plan = folded;
            plan->f = plan->own;
            tiled = hd_persist_strided(plan);
        }
    }
    return tiled;
}
