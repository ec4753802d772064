/* Writes a shared loop over short rows of uneven lengths, for a team that is one warp with a row for each
 * lane. The rows' turns are counted end to end, so that no lane idles while the longest row is loaded.
 *
 *     begin = the sum of the trips of the lanes before
 *     for at in range(0, the sum of all trips, piece):
 *         each item from `at` on finds its row among the `begin`s, and runs the early stage into the tiles
 *         barrier
 *         owners: the serial stage of their turns in the piece
 *         barrier
 *         the late stage
 *
 * In a CSR product the early stage knows its row only by `k = indptr[row] + turn`, and each row starts where
 * the one before it ended. Then `k` follows from the item's number, with no search.
 */
#include "compiler/passes/gpu/rows/rows.h"

typedef struct {
    const hd_walk *walk;
    hd_inst *begin, *total;
    hd_inst *counter; /* the node by which alone other threads know the row and the turn, or NULL */
    hd_inst *shift;   /* that counter less the item's number, if `adjoin` */
    hd_inst *adjoin;
} run;

static hd_inst *sum_so_far(const hd_team *team, hd_inst *value)
{
    hd_function *f = team->f;
    for (int distance = 1; distance < HD_WARP; distance *= 2) {
        hd_inst *before = hd_shuffle(f, HD_OP_SHUFFLE_UP, value, hd_i32(f, distance));
        hd_inst *exists = hd_op2(f, HD_OP_LESS_EQUAL, hd_i32(f, distance), team->seat);
        value = hd_exact(f, HD_OP_ADD, value, hd_select(f, exists, before, hd_i32(f, 0)));
    }
    return value;
}

static bool is_only_used_by(hd_turn *t, const hd_inst *used, const hd_inst *user)
{
    HD_EACH_INST (node, t->f) {
        bool by_others =
            hd_node_of(t, node)->used && node != user &&
            (hd_stage_of(t, node) == HD_EARLY || hd_stage_of(t, node) == HD_LATE || node->type == HD_PTR);
        for (int i = 0; by_others && i < hd_need_count(t, node); i++)
            if (hd_need(t, node, i) == used)
                return false;
    }
    return true;
}

static hd_inst *find_only_counter(const hd_shared_loop *loop)
{
    hd_turn *t = loop->turn;
    HD_EACH (counter, t->counters) {
        hd_inst *sum = counter.value;
        if (loop->table.count != 2 || sum->op != HD_OP_ADD || sum->args[0] != loop->table.at[1].node)
            continue;
        const hd_inst *way = sum->args[1];
        bool converted =
            way->op == HD_OP_CONVERT && way->args[0] == t->number && is_only_used_by(t, t->number, way);
        if ((way == t->number || converted) && is_only_used_by(t, way, sum) &&
            is_only_used_by(t, sum->args[0], sum))
            return sum;
    }
    return NULL;
}

static void compare_shifts(run *r)
{
    const hd_walk *walk = r->walk;
    hd_function *f = walk->team->f;
    hd_inst *start = walk->fixed[r->counter->args[0]->id];
    hd_inst *own = hd_op2(f, HD_OP_SUBTRACT, start, hd_convert(f, r->begin, start->type));
    r->shift = hd_shuffle(f, HD_OP_SHUFFLE, own, hd_i32(f, 0));
    hd_inst *differs = hd_op2(f, HD_OP_AND, hd_op2(f, HD_OP_NOT_EQUAL, own, r->shift),
                              hd_op2(f, HD_OP_LESS, hd_i32(f, 0), walk->trips));
    r->adjoin = hd_op1(f, HD_OP_NOT, hd_team_any(walk->team, differs));
}

/* Each item's row is the last that begins at or before it. The items' searches go in lockstep, in a loop that
 * is not worth the time to unroll. */
static void search(const hd_batch *b, hd_inst *const *items)
{
    const hd_team *team = b->walk->team;
    hd_function *f = team->f;
    hd_slot begins = b->walk->loop->table.at[0];
    hd_inst **numbers = hd_given_values(b, b->walk->loop->turn->number), *begin;
    hd_variable *rows = HD_NEW(f->arena, hd_variable, b->row_count);
    for (int i = 0; i < b->row_count; i++)
        rows[i] = hd_variable_new(f, hd_i32(f, 0));
    hd_for halving = hd_begin_for(f, hd_i32(f, 0), hd_i32(f, __builtin_ctz(HD_WARP)), hd_i32(f, 1));
    hd_inst *step = hd_op2(f, HD_OP_SHIFT_RIGHT, hd_i32(f, HD_WARP / 2), halving.counter);
    for (int i = 0; i < b->row_count; i++) {
        hd_inst *row = hd_get(f, rows[i]), *further = hd_exact(f, HD_OP_ADD, row, step);
        hd_read_slot(team, begins, further, NULL, 1, &begin);
        hd_set(f, rows[i], hd_select(f, hd_op2(f, HD_OP_LESS_EQUAL, begin, items[i]), further, row));
    }
    hd_end_for(f, halving);
    halving.counter->args[HD_RETURNING]->rare = true;
    for (int i = 0; i < b->row_count; i++) {
        b->rows[i] = hd_get(f, rows[i]);
        hd_read_slot(team, begins, b->rows[i], NULL, 1, &begin);
        numbers[i] = hd_exact(f, HD_OP_SUBTRACT, items[i], begin);
    }
}

static void find_counters(const run *r, const hd_batch *b, hd_inst *const *items)
{
    hd_function *f = r->walk->team->f;
    hd_variable *counters = HD_NEW(f->arena, hd_variable, b->row_count);
    for (int i = 0; i < b->row_count; i++)
        counters[i] =
            hd_variable_new(f, hd_op2(f, HD_OP_ADD, r->shift, hd_convert(f, items[i], r->shift->type)));
    hd_block *after = hd_begin_if(f, hd_op1(f, HD_OP_NOT, r->adjoin));
    hd_batch searched = hd_new_batch(r->walk, b->row_count, 1);
    searched.rows = b->rows;
    search(&searched, items);
    for (int i = 0; i < b->row_count; i++)
        hd_set(f, counters[i], hd_values_of(&searched, r->counter)[i]);
    hd_end_if(f, after);
    hd_inst **values = hd_given_values(b, r->counter);
    for (int i = 0; i < b->row_count; i++)
        values[i] = hd_get(f, counters[i]);
}

static hd_inst *column_of(const hd_team *team, int item)
{
    return hd_exact(team->f, HD_OP_ADD, team->seat, hd_i32(team->f, item * HD_WARP));
}

static hd_batch batch_at(const run *r, hd_inst *at)
{
    hd_function *f = r->walk->team->f;
    int count = r->walk->loop->piece / HD_WARP;
    hd_batch b = hd_new_batch(r->walk, count, 1);
    hd_inst **items = HD_NEW(f->arena, hd_inst *, count);
    b.rows = HD_NEW(f->arena, hd_inst *, count);
    b.live = HD_NEW(f->arena, hd_inst *, count);
    for (int i = 0; i < count; i++) {
        items[i] = hd_exact(f, HD_OP_ADD, at, column_of(r->walk->team, i));
        b.live[i] = hd_op2(f, HD_OP_LESS, items[i], r->total);
    }
    if (r->counter)
        find_counters(r, &b, items);
    else
        search(&b, items);
    return b;
}

static void run_serial(const run *r, hd_inst *at)
{
    const hd_walk *walk = r->walk;
    hd_function *f = walk->team->f;
    hd_inst *begin = hd_exact(f, HD_OP_SUBTRACT, r->begin, at),
            *end = hd_exact(f, HD_OP_ADD, begin, walk->trips);
    hd_for each = hd_begin_for(f, hd_op2(f, HD_OP_MAX, begin, hd_i32(f, 0)),
                               hd_op2(f, HD_OP_MIN, end, hd_i32(f, walk->loop->piece)), hd_i32(f, 1));
    hd_batch b = hd_new_batch(walk, 1, 1);
    *hd_given_values(&b, walk->loop->turn->number) = hd_exact(f, HD_OP_SUBTRACT, each.counter, begin);
    HD_EACH (tile, walk->loop->inputs)
        hd_read_slot(walk->team, tile, NULL, each.counter, 1, hd_given_values(&b, tile.node));
    hd_run_serial(&b);
    HD_EACH (tile, walk->loop->outputs)
        hd_write_slot(walk->team, tile, NULL, each.counter, 1, hd_values_of(&b, tile.node));
    hd_end_for(f, each);
}

static void run_piece(const run *r, hd_inst *at)
{
    const hd_shared_loop *loop = r->walk->loop;
    const hd_team *team = r->walk->team;
    hd_batch b = batch_at(r, at);
    hd_start_loads(&b);
    HD_EACH (tile, loop->inputs)
        hd_values_of(&b, tile.node);
    hd_run_effects(&b, HD_EARLY);
    HD_EACH (tile, loop->inputs)
        for (int i = 0; i < b.row_count; i++)
            hd_write_slot(team, tile, NULL, column_of(team, i), 1, &b.values[tile.node->id][i]);
    hd_team_barrier(team);
    run_serial(r, at);
    hd_team_barrier(team);
    HD_EACH (tile, loop->outputs) {
        hd_inst **values = hd_given_values(&b, tile.node);
        for (int i = 0; i < b.row_count; i++)
            hd_read_slot(team, tile, NULL, column_of(team, i), 1, &values[i]);
    }
    hd_run_effects(&b, HD_LATE);
}

/* Where all of a warp's rows are short, the cache serves the kernel's own loop well, unless that stores. */
hd_inst *hd_trips_end_to_end(const hd_walk *walk, hd_inst *trips)
{
    enum { MOST_TRIPS = HD_SMALL / HD_WARP }; /* so that their sum is an int32 */
    enum { LONGEST_LIGHT = 20, LONGEST_OTHER = 12 };
    hd_function *f = walk->team->f;
    hd_loop_profile p = walk->loop->profile;
    int longest_left = p.stores ? 0 : hd_is_light(&p) ? LONGEST_LIGHT : LONGEST_OTHER;
    hd_inst *any_long = hd_team_any(walk->team, hd_op2(f, HD_OP_LESS, hd_i32(f, longest_left), trips));
    return hd_op2(f, HD_OP_MIN, trips, hd_select(f, any_long, hd_i32(f, MOST_TRIPS), hd_i32(f, 0)));
}

void hd_walk_end_to_end(const hd_walk *walk)
{
    hd_function *f = walk->team->f;
    hd_block *after =
        hd_begin_if(f, hd_team_any(walk->team, hd_op2(f, HD_OP_LESS, hd_i32(f, 0), walk->trips)));
    hd_inst *end = sum_so_far(walk->team, walk->trips);
    run r = {walk, hd_exact(f, HD_OP_SUBTRACT, end, walk->trips),
             hd_shuffle(f, HD_OP_SHUFFLE, end, hd_i32(f, HD_WARP - 1)),
             .counter = find_only_counter(walk->loop)};
    hd_publish(walk, r.begin);
    hd_team_barrier(walk->team);
    if (r.counter)
        compare_shifts(&r);
    hd_for each = hd_begin_for(f, hd_i32(f, 0), r.total, hd_i32(f, walk->loop->piece));
    run_piece(&r, each.counter);
    hd_end_for(f, each);
    hd_team_barrier(walk->team);
    hd_end_if(f, after);
}
