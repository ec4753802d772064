/* Tiling: where a grid's threads go round a loop alike, and each load in it is the same for a whole row or
 * column of them, a block loads it once into shared memory, and each thread takes a patch of points in
 * registers.
 *
 *     i, j = cuda.grid(2)                     A block of 256 threads takes 128 x 128 points. It loads
 *     for k in range(n):              ->      16 turns of `a` and `b` at a time. For each k a thread
 *         total += a[i, k] * b[k, j]          reads 8 items of each, and adds to its 64 totals.
 *
 * The arithmetic may be any, and each point does it in the same order, so no result changes. A tile's rows
 * may also be the turns of an outer loop, as the centres are in k-means. Where all threads load the same
 * items, as in a sum over all pairs, the tile is a line: it has one row.
 *
 * fold.c and spread.c find axes that the grid lacks; split.c sets the loops apart from the guards and stores;
 * roles.c finds what can be shared; shape.c chooses the sizes; and the other files build the
 * code.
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
        if (hd_has(inst, HD_WRITES) && along_lanes[hd_offset(hd_item_access(inst))->id].distance >= HD_FAR)
            cost += SCATTERED_COST;
    return cost;
}

/* Lays the tiles onto a real grid. False if that may need more than 65,535 blocks along y or z. */
static bool map_tiles(const hd_assumptions *assumed, choice *c)
{
    int spans[HD_POINT_AXES] = {1, 1, 1}, first = c->contraction.column_axis, long_axes = 0;
    spans[c->contraction.column_axis] = hd_tile_span(&c->shape, HD_BY_COLUMN);
    if (c->contraction.row_axis >= 0)
        spans[c->contraction.row_axis] = hd_tile_span(&c->shape, HD_BY_ROW);
    for (int axis = 0; axis < 3; axis++)
        if (assumed->extents[axis] == HD_HUGE_AXIS && (!axis || spans[axis] < assumed->block[axis])) {
            first = axis;
            long_axes++;
        }
    int second = first == c->contraction.row_axis ? c->contraction.column_axis : c->contraction.row_axis;
    second = second < 0 || second == HD_LOOP_AXIS ? (first + 1) % 3 : second;
    c->mapping = (hd_mapping){{(uint16_t)hd_tile_threads(&c->shape), 1, 1},
                              .order = {(uint8_t)first, (uint8_t)second, (uint8_t)(3 - first - second)}};
    for (int along = 0; along < 3; along++)
        c->mapping.span[along] = (uint32_t)spans[c->mapping.order[along]];
    return long_axes <= 1;
}

/* The number of the longest of the innermost loops. */
static int main_loop(const hd_split_kernel *split)
{
    int longest = split->loops.count - 1;
    HD_EACH (loop, split->loops)
        if (loop.header->loop->innermost && loop.about_trips > split->loops.at[longest].about_trips)
            longest = loop_at;
    return longest;
}

static void keep_better(const hd_assumptions *assumed, choice c, choice *best)
{
    if (c.shape.time && map_tiles(assumed, &c) && (!best->shape.time || c.shape.time < best->shape.time))
        *best = c;
}

/* `rows` counts the grid's axes, and then the loops. The columns' own axis stands for a line. */
static bool choose_rows(hd_contraction *c, int rows)
{
    if (rows < HD_LOOP_AXIS) {
        c->row_axis = rows == c->column_axis ? -1 : rows;
        return c->plan->assumed->extents[rows] != HD_FLAT_AXIS;
    }
    const hd_sum_loop *inner = &c->split->loops.at[main_loop(c->split)];
    c->row_axis = HD_LOOP_AXIS;
    c->row_loop = &c->split->loops.at[rows - HD_LOOP_AXIS];
    return c->row_loop != inner && hd_in_loop(c->row_loop->header->loop, inner->header);
}

/* A line saves no work, only the waiting for loads. Many threads hide that anyway, and the sooner the more
 * work each turn is. Very few do better in the teams of gpu/rows. */
static bool line_pays(const hd_contraction *c, int loop)
{
    enum { FEWEST_LINE_TRIPS = 128, FEWEST_THREADS = 64, MOST_THREADS = 1024, MOST_WORK = 96 << 10 };
    int64_t threads = hd_threads_at_once(c->plan);
    return c->split->loops.at[loop].about_trips >= FEWEST_LINE_TRIPS && threads > FEWEST_THREADS &&
           threads <= MOST_THREADS && threads * c->work[loop].time[HD_BY_COLUMN] <= MOST_WORK;
}

/* A loop of few turns needs tiles only if its loads are scattered, or the grid is too narrow for a warp. But
 * if the grid is long and low, most of a tile would be empty, and that costs more. */
static bool short_loop_pays(const hd_contraction *c, int loop)
{
    const hd_axis_class *extents = c->plan->assumed->extents;
    if (extents[0] >= HD_LONG_AXIS && extents[1] == HD_SHORT_AXIS)
        return false;
    return c->work[loop].sides[HD_BY_COLUMN].along_turns || extents[c->column_axis] < HD_LONG_AXIS ||
           c->plan->strided;
}

/* A tiny grid, or an outer loop of very few turns, does better in the teams of gpu/rows. */
static bool tiles_pay(const hd_contraction *c, int loop)
{
    enum { MANY_TRIPS = 24, FEWEST_ROWS = 5, FEWEST_THREADS = 16 };
    if (c->row_loop ? c->row_loop->about_trips < FEWEST_ROWS : hd_threads_at_once(c->plan) < FEWEST_THREADS)
        return false;
    return c->split->loops.at[loop].about_trips >= MANY_TRIPS || short_loop_pays(c, loop);
}

/* Tries each axis for the columns, with each choice of rows. The shape's time is 0 if none will do. */
static choice choose(const hd_kernel_plan *plan, const hd_split_kernel *split)
{
    const hd_assumptions *assumed = plan->assumed;
    hd_grid_variation variation = hd_vary_on_all_axes(plan->arena, split->sums, assumed->block);
    hd_grid_variation whole = hd_vary_on_all_axes(plan->arena, plan->f, assumed->block);
    choice tiled = {0}, line = {0};
    for (int columns = 0; columns < 3; columns++) {
        if (assumed->extents[columns] == HD_FLAT_AXIS)
            continue;
        int store_cost = cost_of_stores(plan->f, whole.along[columns]);
        for (int rows = 0; rows < HD_LOOP_AXIS + split->loops.count; rows++) {
            choice c = {.contraction = {plan, split, .column_axis = columns}};
            if (!choose_rows(&c.contraction, rows) || !hd_assign_roles(&variation, &c.contraction))
                continue;
            c.shape = hd_choose_tile_shape(&c.contraction, store_cost);
            keep_better(assumed, c, rows == columns ? &line : &tiled);
        }
    }
    if (tiled.contraction.split && tiles_pay(&tiled.contraction, main_loop(split)))
        return tiled;
    return line.contraction.split && line_pays(&line.contraction, main_loop(split)) ? line : (choice){0};
}

static void add_remark(hd_kernel_plan *plan, const choice *c)
{
    const hd_tile_shape *shape = &c->shape;
    const hd_place *place = c->contraction.split->loops.at[main_loop(c->contraction.split)].place;
    if (hd_is_line(&c->contraction))
        hd_remark_done(
            plan, place,
            "the loop is tiled: what all threads load goes through shared memory, %d turns at a time",
            shape->depth);
    else if (c->contraction.row_loop)
        hd_remark_done(plan, place,
                       "the loop is tiled: %d threads take %d turns of the loop around it at once, and share "
                       "their loads through shared memory",
                       hd_tile_span(shape, HD_BY_COLUMN), hd_tile_span(shape, HD_BY_ROW));
    else
        hd_remark_done(
            plan, place,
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
    choice best =
        split.loops.at[main_loop(&split)].about_trips >= FEWEST_TRIPS ? choose(plan, &split) : (choice){0};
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
    add_remark(plan, &best);
    hd_adopt_mapping(plan, best.mapping);
    plan->limits.fewest_blocks = best.shape.resident;
    return hd_end_function(t.f);
}

/* Tries to tile `wider`, whose grid has an axis that the launch lacks. If that works, `plan` becomes it. */
static hd_function *try_wider(hd_kernel_plan *plan, hd_kernel_plan *wider)
{
    hd_function *tiled = try_tiling(wider);
    if (!tiled)
        return NULL;
    *plan = *wider;
    plan->f = plan->own = tiled;
    return hd_persist_strided(plan);
}

hd_function *hd_tile(hd_kernel_plan *plan)
{
    const hd_function *f = plan->f;
    if (!f->loops.count || f->inst_count > MOST_INSTRUCTIONS || !hd_may_remap(plan) || hd_find_meeting(f) ||
        hd_uses_local_arrays(f))
        return NULL;
    hd_kernel_plan spread = *plan, folded = *plan;
    hd_function *tiled = hd_spread_loop(&spread) ? try_wider(plan, &spread) : NULL;
    tiled = tiled ? tiled : try_tiling(plan);
    while (!tiled && hd_fold_grid(&folded))
        tiled = try_wider(plan, &folded);
    return tiled;
}
