/* Runs the rest of a tiled kernel, with its guards and its stores, for one point after another.
 *
 * A copy for each of 64 points would take NVRTC too long, but a loop cannot index registers. So the loop
 * always finishes the first few points, and then moves the others' results up:
 *
 *     for row in range(8):
 *         finish the points that have total[0][0] ... total[0][7]
 *         total[0], total[1], ... = total[1], total[2], ...
 */
#include "compiler/passes/gpu/tiles/tiles.h"

enum { MOST_SIZE = 256 }; /* of the copies together */

typedef struct {
    hd_tiler *tiler;
    hd_variable **results; /* by result, then by point */
    int point;
    hd_inst *position[HD_POINT_AXES];
} finishing;

static int axes_of(const finishing *s, int result)
{
    const hd_contraction *c = s->tiler->contraction;
    return c->roles[c->split->results.at[result].computed->id].axes;
}

static hd_inst *replace(const hd_region_copy *c, const hd_inst *old, int instance)
{
    const finishing *s = c->context;
    const hd_tiler *t = s->tiler;
    HD_EACH (result, t->contraction->split->results)
        if (result.wanted == old)
            return hd_get(
                t->f,
                s->results[result_at][hd_first_point_alike(&t->shape, axes_of(s, result_at), s->point)]);
    return hd_at_position(t->plan, t->f, old, s->position);
}

static void finish_point(finishing *s, hd_inst *column, hd_inst *row)
{
    static const hd_copy_rules rules = {.replace = replace};
    const hd_tiler *t = s->tiler;
    hd_function *f = t->f;
    hd_tile_position(t, hd_place_in_tile(t, HD_BY_COLUMN, column), hd_place_in_tile(t, HD_BY_ROW, row),
                     s->position);
    hd_region_copy copy = {f, t->contraction->split->rest, 1, hd_block_new(f), &rules, .context = s};
    for (int axis = 0; axis < 3; axis++)
        if (axis == t->contraction->column_axis || axis == t->contraction->row_axis)
            hd_require(f, hd_op2(f, HD_OP_LESS, s->position[axis], hd_user_extent(t->plan, f, axis)),
                       copy.end);
    if (t->corner[HD_LOOP_AXIS])
        hd_require(f, hd_op2(f, HD_OP_LESS, s->position[HD_LOOP_AXIS], t->row_count), copy.end);
    else if (t->contraction->row_loop) /* every row of threads has the same results */
        hd_require(f, hd_op2(f, HD_OP_EQUAL, t->lanes[HD_BY_ROW], hd_i32(f, 0)), copy.end);
    hd_start_copy(&copy);
    hd_copy_whole(&copy);
    hd_block_start(f, copy.end);
}

/* Rotates the results of the first `count` points by `distance`, if they vary along `axis`. */
static void rotate(const finishing *s, hd_tile_axes axis, int count, int distance)
{
    const hd_tiler *t = s->tiler;
    hd_inst **moved = HD_NEW(t->f->arena, hd_inst *, count);
    for (int result = 0; result < t->contraction->split->results.count; result++) {
        hd_variable *variables = s->results[result];
        for (int point = 0; axes_of(s, result) & axis && point < count; point++)
            moved[point] = variables[point].base ? hd_get(t->f, variables[(point + distance) % count]) : NULL;
        for (int point = 0; axes_of(s, result) & axis && point < count; point++)
            if (moved[point])
                hd_set(t->f, variables[point], moved[point]);
    }
}

/* A loop of one turn is not made at all. */
static hd_for begin_loop(hd_function *f, int count, int step)
{
    if (step == count)
        return (hd_for){.counter = hd_i32(f, 0)};
    return hd_begin_for(f, hd_i32(f, 0), hd_i32(f, count), hd_i32(f, step));
}

static void keep_results(finishing *s)
{
    const hd_tiler *t = s->tiler;
    HD_EACH (result, t->contraction->split->results) {
        s->results[result_at] = HD_NEW(t->f->arena, hd_variable, t->points.instances);
        for (int point = 0; point < t->points.instances; point++)
            if (hd_first_point_alike(&t->shape, axes_of(s, result_at), point) == point)
                s->results[result_at][point] =
                    hd_variable_new(t->f, hd_copied(&t->points, result.computed, point));
    }
}

void hd_finish_points(hd_tiler *t)
{
    hd_function *f = t->f;
    const hd_split_kernel *split = t->contraction->split;
    finishing s = {t, .results = HD_NEW(f->arena, hd_variable *, split->results.count)};
    keep_results(&s);
    int columns = t->shape.points[HD_BY_COLUMN], copies = columns;
    while (copies > 1 && copies * split->rest_cost > MOST_SIZE)
        copies /= 2;
    bool rows_have_ended = t->contraction->row_loop && !t->corner[HD_LOOP_AXIS];
    hd_for row = begin_loop(f, rows_have_ended ? 1 : t->shape.points[HD_BY_ROW], 1),
           column = begin_loop(f, columns, copies);
    for (s.point = 0; s.point < copies; s.point++)
        finish_point(&s, hd_exact(f, HD_OP_ADD, column.counter, hd_i32(f, s.point)), row.counter);
    if (column.header) {
        rotate(&s, HD_BY_COLUMN, columns, copies);
        hd_end_rolled_for(f, column);
    }
    if (row.header) {
        rotate(&s, HD_BY_ROW, t->points.instances, columns);
        hd_end_rolled_for(f, row);
    }
}
