/* Writes a shared loop in which no turn waits for another, since it has no states or they are reductions.
 *
 *     part = 0
 *     for at in range(0, trips, piece):            each thread, for each of its rows
 *         part += its share of the piece
 *     join the parts within each warp, by shuffles
 *     barrier
 *     owners: join the warps' parts to the state
 */
#include "compiler/passes/gpu/rows/rows.h"

/* Whether `other` holds a better value for the leader than `own` does. */
static hd_inst *is_better(hd_function *f, const hd_state *leader, hd_inst *const *own, hd_inst *const *other)
{
    int index = leader->leader, when = leader->when;
    bool seeks_most = leader->test->args[0] == leader->value, keeps_first = leader->test->op == HD_OP_LESS;
    hd_inst *low = (seeks_most ? own : other)[index], *high = (seeks_most ? other : own)[index];
    /* The turn of a part that has found nothing is -1. If the other is equal to it, then `<=` has found that.
     */
    hd_inst *in_order = keeps_first ? hd_op2(f, HD_OP_LESS, other[when], own[when])
                                    : hd_op2(f, HD_OP_LESS, own[when], other[when]);
    hd_inst *wins_tie = hd_op2(f, HD_OP_AND, hd_op2(f, HD_OP_EQUAL, low, high), in_order);
    hd_inst *better = hd_op2(f, HD_OP_OR, hd_op2(f, HD_OP_LESS, low, high), wins_tie);
    if (!leader->nan_wins)
        return better;
    hd_inst *beats_own = hd_op2(f, HD_OP_OR, hd_op2(f, HD_OP_EQUAL, own[index], own[index]), in_order);
    return hd_select(f, hd_op2(f, HD_OP_EQUAL, other[index], other[index]), better, beats_own);
}

/* Joins the partial results `other` into `own`. Both are by state. */
static void join(const hd_walk *walk, hd_inst **own, hd_inst *const *other)
{
    hd_function *f = walk->team->f;
    hd_states states = walk->loop->turn->states;
    hd_inst **better = HD_NEW(f->arena, hd_inst *, states.count);
    HD_EACH (state, states)
        if (state.join == HD_OP_SELECT && state.leader == state_at)
            better[state_at] = is_better(f, &state, own, other);
    HD_EACH (state, states)
        own[state_at] = state.join == HD_OP_SELECT
                            ? hd_select(f, better[state.leader], other[state_at], own[state_at])
                            : hd_op2(f, state.join, own[state_at], other[state_at]);
}

/* A part starts as the state does, if joining that twice does no harm. -0.0 is what leaves each float alone.
 */
static hd_variable *start_parts(const hd_batch *b, int row)
{
    hd_function *f = b->walk->team->f;
    hd_states states = b->walk->loop->turn->states;
    hd_variable *parts = HD_NEW(f->arena, hd_variable, states.count);
    HD_EACH (state, states) {
        hd_scalar type = state.value->type;
        hd_inst *zero = hd_is_float(type) ? hd_real(f, type, -0.0) : hd_integer(f, type, 0);
        bool counts_once = state.join == HD_OP_ADD || state.join == HD_OP_XOR;
        parts[state_at] = hd_variable_new(
            f, counts_once ? zero : hd_values_of(b, state.start)[(size_t)row * (size_t)b->turn_count]);
    }
    return parts;
}

static hd_inst **get_all(const hd_walk *walk, const hd_variable *variables)
{
    hd_inst **values = HD_NEW(walk->team->f->arena, hd_inst *, walk->loop->turn->states.count);
    for (int i = 0; i < walk->loop->turn->states.count; i++)
        values[i] = hd_get(walk->team->f, variables[i]);
    return values;
}

/* What the serial nodes need from the other stages. */
static hd_insts find_terms(hd_turn *t)
{
    hd_insts terms = {0};
    HD_EACH_INST (node, t->f)
        for (int i = 0; hd_stage_of(t, node) == HD_SERIAL && i < node->count; i++)
            if (hd_stage_of(t, node->args[i]) < HD_SERIAL)
                HD_PUSH(t->f->arena, terms, node->args[i]);
    return terms;
}

/* Folds the group of items from `first` on into the parts of their row. */
static void accumulate(const hd_batch *b, int first, hd_insts terms, hd_variable *parts)
{
    hd_function *f = b->walk->team->f;
    hd_walk of_row = *b->walk;
    of_row.states = parts;
    hd_inst **before = get_all(b->walk, parts);
    for (int item = first; item < first + b->width; item++) {
        hd_batch one = hd_new_batch(&of_row, 1, 1);
        HD_EACH (term, terms)
            *hd_given_values(&one, term) = b->values[term->id][item];
        hd_run_serial(&one);
    }
    for (int i = 0; i < b->walk->loop->turn->states.count; i++)
        hd_set(f, parts[i], hd_select(f, b->live[first], hd_get(f, parts[i]), before[i]));
}

static hd_inst *most_trips(const hd_batch *b)
{
    hd_function *f = b->walk->team->f;
    hd_inst *most = hd_i32(f, 0), *trips;
    for (int row = 0; row < b->row_count; row++) {
        hd_read_slot(b->walk->team, b->walk->loop->table.at[0], b->rows[row], NULL, 1, &trips);
        most = hd_op2(f, HD_OP_MAX, most, trips);
    }
    return most;
}

static hd_inst *shuffled(hd_function *f, hd_inst *value, int distance)
{
    hd_inst *sent = value->type == HD_BOOL ? hd_convert(f, value, HD_U32) : value;
    return hd_convert(f, hd_shuffle(f, HD_OP_SHUFFLE_XOR, sent, hd_i32(f, distance)), value->type);
}

/* How many of a row's lanes are neighbours in one warp. */
static int lanes_together(const hd_shared_loop *loop)
{
    return loop->by_columns ? 1 : loop->lanes < HD_WARP ? loop->lanes : HD_WARP;
}

static void hand_in(const hd_walk *walk, hd_share share, hd_inst *row, const hd_variable *parts)
{
    hd_function *f = walk->team->f;
    int count = walk->loop->turn->states.count, together = lanes_together(walk->loop);
    hd_inst **own = get_all(walk, parts), **other = HD_NEW(f->arena, hd_inst *, count);
    for (int distance = together / 2; distance; distance /= 2) {
        for (int i = 0; i < count; i++)
            other[i] = shuffled(f, own[i], distance);
        join(walk, own, other);
    }
    hd_inst *rank = hd_divide_natural(f, HD_OP_MODULO, share.lane, hd_i32(f, together));
    hd_inst *part = hd_divide_natural(f, HD_OP_FLOOR_DIVIDE, share.lane, hd_i32(f, together));
    hd_block *after = hd_begin_if(f, hd_op2(f, HD_OP_EQUAL, rank, hd_i32(f, 0)));
    HD_EACH (slot, walk->loop->outputs)
        hd_write_slot(walk->team, slot, row, part, 1, &own[slot_at]);
    hd_end_if(f, after);
}

static void collect(const hd_walk *walk)
{
    hd_function *f = walk->team->f;
    hd_block *after = hd_begin_if(f, hd_op2(f, HD_OP_LESS, hd_i32(f, 0), walk->trips));
    hd_for each = hd_begin_for(f, hd_i32(f, 0), hd_i32(f, walk->loop->lanes / lanes_together(walk->loop)),
                               hd_i32(f, 1));
    hd_inst **own = get_all(walk, walk->states),
            **other = HD_NEW(f->arena, hd_inst *, walk->loop->outputs.count);
    HD_EACH (slot, walk->loop->outputs)
        hd_read_slot(walk->team, slot, walk->team->seat, each.counter, 1, &other[slot_at]);
    join(walk, own, other);
    for (int i = 0; i < walk->loop->outputs.count; i++)
        hd_set(f, walk->states[i], own[i]);
    hd_end_for(f, each);
    hd_end_if(f, after);
}

void hd_walk_spread(const hd_walk *walk)
{
    hd_function *f = walk->team->f;
    hd_turn *t = walk->loop->turn;
    hd_publish(walk, walk->trips);
    hd_team_barrier(walk->team);
    hd_share share = hd_share_of(walk);
    hd_batch first = hd_batch_at(walk, share, hd_i32(f, 0), NULL);
    hd_variable **parts = HD_NEW(f->arena, hd_variable *, share.row_count);
    for (int row = 0; row < share.row_count; row++)
        parts[row] = start_parts(&first, row);

    hd_for each = hd_begin_for(f, hd_i32(f, 0), most_trips(&first), hd_i32(f, walk->loop->piece));
    hd_batch b = hd_batch_at(walk, share, each.counter, hd_integer(f, HD_BOOL, true));
    hd_start_loads(&b);
    hd_insts terms = find_terms(t);
    HD_EACH (term, terms)
        hd_values_of(&b, term);
    hd_run_effects(&b, HD_EARLY);
    for (int item = 0; item < b.row_count * b.turn_count; item += b.width)
        accumulate(&b, item, terms, parts[item / b.turn_count]);
    hd_end_for(f, each);

    if (t->states.count) {
        for (int row = 0; row < share.row_count; row++)
            hand_in(walk, share, first.rows[row], parts[row]);
        hd_team_barrier(walk->team);
        collect(walk);
    }
    hd_team_barrier(walk->team);
}
