/* Writes a shared loop whose tiles have the same turns of each row.
 *
 *     at = 0
 *     while True:
 *         start the loads of the piece at `at`         they are in flight while the owners work
 *         if at > 0:
 *             owners: the serial stage of the piece before
 *             barrier
 *             the late stage of the piece before
 *         if no row has a turn at `at`: break
 *         the rest of the early stage, into the tiles
 *         barrier
 *         at += piece
 *
 * Where rows are short, each round instead takes one piece through all of its stages.
 */
#include "compiler/passes/gpu/rows/rows.h"

hd_inst *hd_whole_groups(const hd_walk *walk, hd_inst *trips)
{
    const hd_shared_loop *loop = walk->loop;
    int group = loop->sharing == HD_IN_PIECES && loop->width < HD_TURN_GROUP ? HD_TURN_GROUP : loop->width;
    return group == 1 ? trips : hd_op2(walk->team->f, HD_OP_AND, trips, hd_i32(walk->team->f, -group));
}

hd_share hd_share_of(const hd_walk *walk)
{
    const hd_shared_loop *loop = walk->loop;
    const hd_team *team = walk->team;
    hd_function *f = team->f;
    int row_step = team->shape.threads / loop->lanes;
    hd_inst *run = hd_i32(f, loop->by_columns ? row_step : loop->lanes);
    hd_inst *slow = hd_divide_natural(f, HD_OP_FLOOR_DIVIDE, team->seat, run);
    hd_inst *fast = hd_divide_natural(f, HD_OP_MODULO, team->seat, run);
    return (hd_share){loop->by_columns ? fast : slow, loop->by_columns ? slow : fast, row_step,
                      team->shape.rows / row_step, loop->piece / loop->lanes};
}

/* Where in a piece the thread's turn number `turn` lies. */
static hd_inst *column_of(const hd_walk *walk, hd_share share, int turn)
{
    hd_function *f = walk->team->f;
    int width = walk->loop->width;
    return hd_scaled(f, share.lane, width,
                     hd_i32(f, turn / width * width * walk->loop->lanes + turn % width));
}

static void find_live(hd_function *f, const hd_batch *b, hd_inst **live, hd_inst *trips)
{
    hd_inst **numbers = b->values[b->walk->loop->turn->number->id];
    for (int turn = 0; turn < b->turn_count; turn++)
        live[turn] = turn % b->width ? live[turn - 1] : hd_op2(f, HD_OP_LESS, numbers[turn], trips);
}

hd_batch hd_batch_at(const hd_walk *walk, hd_share share, hd_inst *at, hd_inst *busy)
{
    hd_function *f = walk->team->f;
    hd_turn *t = walk->loop->turn;
    int turns = share.turn_count;
    hd_batch b = hd_new_batch(walk, share.row_count, turns);
    b.width = walk->loop->width;
    b.rows = HD_NEW(f->arena, hd_inst *, share.row_count);
    b.live = HD_NEW(f->arena, hd_inst *, share.row_count * turns);
    hd_inst **numbers = hd_given_values(&b, t->number);
    for (int item = 0; item < share.row_count * turns; item++)
        numbers[item] =
            item < turns ? hd_exact(f, HD_OP_ADD, at, column_of(walk, share, item)) : numbers[item - turns];
    for (int row = 0; row < share.row_count; row++) {
        hd_inst *trips;
        b.rows[row] = hd_exact(f, HD_OP_ADD, share.first_row, hd_i32(f, row * share.row_step));
        hd_read_slot(walk->team, walk->loop->table.at[0], b.rows[row], NULL, 1, &trips);
        find_live(f, &b, &b.live[(size_t)row * (size_t)turns], trips);
    }
    if (busy && !hd_node_of(t, t->trips)->on_row) {
        b.any_live = HD_NEW(f->arena, hd_inst *, turns);
        find_live(f, &b, b.any_live,
                  hd_select(f, busy, hd_whole_groups(walk, walk->fixed[t->trips->id]), hd_i32(f, 0)));
    }
    return b;
}

static void write_tile(const hd_batch *b, hd_share share, hd_slot tile)
{
    hd_function *f = b->walk->team->f;
    hd_inst **values = hd_values_of(b, tile.node);
    hd_block *after =
        tile.pitch ? NULL : hd_begin_if(f, hd_op2(f, HD_OP_EQUAL, share.first_row, hd_i32(f, 0)));
    for (int item = 0; item < (tile.pitch ? b->row_count : 1) * b->turn_count; item += b->width)
        hd_write_slot(b->walk->team, tile, b->rows[item / b->turn_count],
                      column_of(b->walk, share, item % b->turn_count), b->width, values + item);
    if (after)
        hd_end_if(f, after);
}

static void run_early(const hd_batch *b, hd_share share)
{
    HD_EACH (tile, b->walk->loop->inputs)
        hd_values_of(b, tile.node);
    hd_run_effects(b, HD_EARLY);
    HD_EACH (tile, b->walk->loop->inputs)
        write_tile(b, share, tile);
}

static void run_turns(const hd_walk *walk, hd_inst *at, hd_inst *column, int count)
{
    const hd_shared_loop *loop = walk->loop;
    const hd_team *team = walk->team;
    hd_function *f = team->f;
    hd_inst *(*inputs)[HD_LONGEST_RUN] = hd_alloc(f->arena, (size_t)loop->inputs.count * sizeof *inputs);
    hd_inst *(*outputs)[HD_LONGEST_RUN] = hd_alloc(f->arena, (size_t)loop->outputs.count * sizeof *outputs);
    HD_EACH (tile, loop->inputs)
        hd_read_slot(team, tile, team->seat, column, count, inputs[tile_at]);
    hd_inst *first = hd_exact(f, HD_OP_ADD, at, column);
    for (int turn = 0; turn < count; turn++) {
        hd_batch b = hd_new_batch(walk, 1, 1);
        *hd_given_values(&b, loop->turn->number) = hd_exact(f, HD_OP_ADD, first, hd_i32(f, turn));
        HD_EACH (tile, loop->inputs)
            *hd_given_values(&b, tile.node) = inputs[tile_at][turn];
        hd_run_serial(&b);
        HD_EACH (tile, loop->outputs)
            outputs[tile_at][turn] = *hd_values_of(&b, tile.node);
    }
    HD_EACH (tile, loop->outputs)
        hd_write_slot(team, tile, team->seat, column, count, outputs[tile_at]);
}

/* NVRTC would unroll this loop again, at a great cost in time. */
static void run_columns(const hd_walk *walk, hd_inst *at, hd_inst *first, hd_inst *end, int step)
{
    hd_function *f = walk->team->f;
    hd_for each = hd_begin_for(f, first, end, hd_i32(f, step));
    run_turns(walk, at, each.counter, step);
    hd_end_for(f, each);
    each.counter->args[HD_RETURNING]->rare = true;
}

/* A thread that owns no row has no trips. */
static void run_serial(const hd_walk *walk, hd_inst *at)
{
    hd_function *f = walk->team->f;
    int run = walk->loop->run;
    hd_inst *count =
        hd_op2(f, HD_OP_MIN, hd_exact(f, HD_OP_SUBTRACT, walk->trips, at), hd_i32(f, walk->loop->piece));
    count = hd_op2(f, HD_OP_MAX, count, hd_i32(f, 0));
    hd_inst *whole = hd_op2(f, HD_OP_AND, count, hd_i32(f, -run));
    run_columns(walk, at, hd_i32(f, 0), whole, run);
    if (run > HD_TURN_GROUP)
        run_columns(walk, at, whole, count, HD_TURN_GROUP);
}

/* Each thread reads the very words that it fills next, so no barrier need come between. */
static void run_late(const hd_walk *walk, hd_share share, hd_inst *at)
{
    if (!walk->loop->outputs.count)
        return;
    hd_batch b = hd_batch_at(walk, share, at, hd_integer(walk->team->f, HD_BOOL, true));
    HD_EACH (tile, walk->loop->outputs) {
        hd_inst **values = hd_given_values(&b, tile.node);
        for (int item = 0; item < b.row_count * b.turn_count; item += b.width)
            hd_read_slot(walk->team, tile, b.rows[item / b.turn_count],
                         column_of(walk, share, item % b.turn_count), b.width, values + item);
    }
    hd_run_effects(&b, HD_LATE);
}

/* One round, which goes to `done` after the last piece. It returns whether the next piece has any turns. */
static hd_inst *write_round_ahead(const hd_walk *walk, hd_inst *at, hd_inst *next, hd_inst *busy,
                                  hd_block *done)
{
    hd_function *f = walk->team->f;
    hd_share share = hd_share_of(walk);
    hd_batch b = hd_batch_at(walk, share, at, busy);
    hd_start_loads(&b);
    hd_block *after = hd_begin_if(f, hd_op2(f, HD_OP_LESS, hd_i32(f, 0), at));
    hd_inst *before = hd_exact(f, HD_OP_SUBTRACT, at, hd_i32(f, walk->loop->piece));
    run_serial(walk, before);
    hd_team_barrier(walk->team);
    run_late(walk, share, before);
    hd_end_if(f, after);
    hd_require(f, busy, done);
    run_early(&b, share);
    return hd_team_any(walk->team, hd_op2(f, HD_OP_LESS, next, walk->trips));
}

static hd_inst *write_round(const hd_walk *walk, hd_inst *at, hd_inst *next, hd_inst *busy, hd_block *done)
{
    hd_function *f = walk->team->f;
    hd_require(f, busy, done);
    hd_share share = hd_share_of(walk);
    hd_batch b = hd_batch_at(walk, share, at, hd_integer(f, HD_BOOL, true));
    hd_start_loads(&b);
    run_early(&b, share);
    hd_team_barrier(walk->team);
    run_serial(walk, at);
    hd_inst *more = hd_team_any(walk->team, hd_op2(f, HD_OP_LESS, next, walk->trips));
    run_late(walk, share, at);
    return more;
}

void hd_walk_in_pieces(const hd_walk *walk)
{
    hd_function *f = walk->team->f;
    hd_publish(walk, walk->trips);
    hd_variable start = hd_variable_new(f, hd_i32(f, 0));
    hd_variable busy =
        hd_variable_new(f, hd_team_any(walk->team, hd_op2(f, HD_OP_LESS, hd_i32(f, 0), walk->trips)));
    hd_block *round = hd_block_new(f), *done = hd_block_new(f);
    hd_jump(f, round);
    hd_block_start(f, round);
    hd_inst *at = hd_get(f, start), *next = hd_exact(f, HD_OP_ADD, at, hd_i32(f, walk->loop->piece));
    hd_set(f, busy,
           (walk->loop->ahead ? write_round_ahead : write_round)(walk, at, next, hd_get(f, busy), done));
    hd_set(f, start, next);
    hd_jump(f, round);
    hd_block_start(f, done);
    hd_team_barrier(walk->team);
}
