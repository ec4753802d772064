/* Where a tile's rows are the turns of an outer loop, runs the part of each that needs the turn before.
 *
 *     for c in range(n):                     for each tile of rows:
 *         d = distance(i, c)        ->           table[c, i] = distance(i, c), for all its points at once
 *         best = min(best, d)                    for c in the tile:
 *                                                    best = min(best, table[c, i])
 *
 * Each row of threads does that for all the tile's rows, so that all have what the loop carries.
 */
#include "compiler/passes/gpu/tiles/tiles.h"

typedef struct {
    const hd_tiler *tiler;
    hd_memory *tables; /* by id, for the values that are handed over */
    hd_inst *row;
} ordering;

static hd_inst *place_in_table(const hd_tiler *t, hd_inst *column, hd_inst *row)
{
    return hd_scaled(t->f, row, hd_tile_span(&t->shape, HD_BY_COLUMN), column);
}

static int first_alike(const hd_region_copy *c, const hd_inst *old, int column)
{
    const ordering *s = c->context;
    return s->tiler->contraction->roles[old->id].axes & HD_BY_COLUMN ? column : 0;
}

static hd_inst *replace(const hd_region_copy *c, const hd_inst *old, int instance)
{
    const ordering *s = c->context;
    const hd_tiler *t = s->tiler;
    hd_tile_role role = t->contraction->roles[old->id];
    if (!(role.axes & HD_BY_ROW))
        return hd_copied(&t->points, old, instance);
    hd_inst *column = hd_place_in_tile(t, HD_BY_COLUMN, hd_i32(t->f, instance)), *position[HD_POINT_AXES];
    if (role.handed)
        return hd_load_item(t->f, s->tables[old->id], place_in_table(t, column, s->row));
    hd_tile_position(t, column, s->row, position);
    return hd_speculate(t, c, old, instance, position);
}

static hd_memory fill_table(const hd_tiler *t, const hd_inst *value)
{
    hd_function *f = t->f;
    int columns = t->shape.points[HD_BY_COLUMN];
    hd_memory table = hd_shared_memory(f, value->type, hd_tile_threads(&t->shape) * t->points.instances);
    for (int point = 0; point < t->points.instances; point++) {
        hd_inst *column = hd_place_in_tile(t, HD_BY_COLUMN, hd_i32(f, point % columns));
        hd_inst *row = hd_place_in_tile(t, HD_BY_ROW, hd_i32(f, point / columns));
        hd_store_item(f, table, place_in_table(t, column, row), hd_copied(&t->points, value, point));
    }
    return table;
}

static void carry_through_row(ordering *s, hd_insts phis)
{
    static const hd_copy_rules rules = {.first_alike = first_alike, .replace = replace};
    const hd_tiler *t = s->tiler;
    hd_region_copy turn = {t->f, t->points.from, t->shape.points[HD_BY_COLUMN], .rules = &rules,
                           .context = s};
    hd_start_copy(&turn);
    HD_EACH (phi, phis)
        EACH_INSTANCE (column, &turn, phi)
            hd_set_copied(&turn, phi, column, hd_get(t->f, t->carried[phi->id][column]));
    HD_EACH (phi, phis)
        EACH_INSTANCE (column, &turn, phi)
            hd_set(t->f, t->carried[phi->id][column], hd_copy_slice(&turn, phi->args[HD_RETURNING], column));
}

void hd_carry_in_order(const hd_tiler *t, hd_insts phis)
{
    hd_function *f = t->f;
    const hd_function *sums = t->points.from;
    ordering s = {t, .tables = HD_NEW(f->arena, hd_memory, sums->inst_count)};
    HD_EACH_INST (inst, sums)
        if (t->contraction->roles[inst->id].handed)
            s.tables[inst->id] = fill_table(t, inst);
    hd_barrier(f);
    hd_inst *left = hd_exact(f, HD_OP_SUBTRACT, t->row_count, t->corner[HD_LOOP_AXIS]);
    hd_inst *rows = hd_op2(f, HD_OP_MIN, left, hd_i32(f, hd_tile_span(&t->shape, HD_BY_ROW)));
    hd_for each = hd_begin_for(f, hd_i32(f, 0), rows, hd_i32(f, 1));
    s.row = each.counter;
    carry_through_row(&s, phis);
    hd_end_for(f, each);
    hd_barrier(f);
}
