/* Decides which values pass between a team's threads, and where they lie in shared memory.
 *
 *     total += float64(a[k] * x[k])        The float32 product passes, and the owner converts it.
 *     total = fma(a[k], x[k], total)       Both factors pass, but `x[k]` only once for all rows.
 *     where = k if x > best else where     The owner works `k` out for itself.
 */
#include "compiler/passes/gpu/rows/rows.h"

/* An owner repeats at most this many cheap steps of the early stage to make the tiles smaller. It does so
 * only if at least half a warp of owners shares each instruction. */
enum { MOST_REPEATED = 3, FEWEST_REPEATING_ROWS = HD_WARP / 2 };

static bool is_long(const hd_inst *node)
{
    return hd_scalars[node->type].size == 8;
}

static bool has_slot(hd_slots slots, const hd_inst *node)
{
    HD_EACH (slot, slots)
        if (slot.node == node)
            return true;
    return false;
}

static void add_slot(hd_turn *t, hd_slots *slots, hd_inst *node)
{
    if (!has_slot(*slots, node))
        HD_PUSH(t->f->arena, *slots, ((hd_slot){.node = node}));
}

static bool is_cheap(const hd_inst *node)
{
    return hd_ops[node->op].effects == HD_PURE && hd_cost_of(node) <= 1;
}

static bool is_counted_out(hd_turn *t, const hd_inst *node, int depth)
{
    if (node == t->number || hd_stage_of(t, node) == HD_FIXED)
        return true;
    bool counted = depth && is_cheap(node) && !hd_is_float(node->type);
    for (int i = 0; counted && i < node->count; i++)
        counted = is_counted_out(t, node->args[i], depth - 1);
    return counted;
}

/* Adds what an owner needs for `node`, if it repeats `depth` steps. */
static void add_inputs(hd_turn *t, hd_slots *inputs, hd_inst *node, int depth)
{
    if (hd_stage_of(t, node) != HD_EARLY || is_counted_out(t, node, MOST_REPEATED + 1))
        return;
    if (node->type != HD_PTR && !(depth > 0 && is_cheap(node))) {
        add_slot(t, inputs, node);
        return;
    }
    for (int i = 0; i < node->count; i++)
        add_inputs(t, inputs, node->args[i], depth - 1);
}

static hd_slots inputs_at_depth(hd_turn *t, int depth)
{
    hd_slots inputs = {0};
    HD_EACH (state, t->states)
        add_inputs(t, &inputs, state.next, depth);
    HD_EACH_INST (node, t->f)
        for (int i = 0; hd_stage_of(t, node) == HD_SERIAL && i < hd_need_count(t, node); i++)
            add_inputs(t, &inputs, hd_need(t, node, i), depth);
    return inputs;
}

static bool is_common(const hd_shared_loop *loop, const hd_inst *node)
{
    hd_turn *t = loop->turn;
    return loop->sharing == HD_IN_PIECES && !hd_node_of(t, node)->on_row && !hd_node_of(t, t->trips)->on_row;
}

static int weight_of(const hd_shared_loop *loop, hd_slots tiles)
{
    enum { OWN_OVER_COMMON = 4 };
    int weight = 0;
    HD_EACH (tile, tiles)
        weight += (1 + is_long(tile.node)) * (is_common(loop, tile.node) ? 1 : OWN_OVER_COMMON);
    return weight;
}

static bool may_repeat(const hd_shared_loop *loop, hd_team_shape shape)
{
    return loop->sharing == HD_IN_PIECES && shape.rows >= FEWEST_REPEATING_ROWS;
}

static hd_slots choose_inputs(const hd_shared_loop *loop, hd_team_shape shape)
{
    hd_slots best = inputs_at_depth(loop->turn, 0);
    for (int depth = 1; may_repeat(loop, shape) && depth <= MOST_REPEATED; depth++) {
        hd_slots other = inputs_at_depth(loop->turn, depth);
        best = weight_of(loop, other) < weight_of(loop, best) ? other : best;
    }
    return best;
}

/* A serial value that is narrowed anyway passes in its narrow type. */
static void add_outputs(const hd_shared_loop *loop, hd_team_shape shape, hd_slots *outputs, hd_inst *node,
                        bool *seen)
{
    hd_turn *t = loop->turn;
    if (hd_stage_of(t, node) < HD_SERIAL || seen[node->id])
        return;
    seen[node->id] = true;
    bool narrows = node->op == HD_OP_CONVERT && hd_stage_of(t, node->args[0]) == HD_SERIAL &&
                   is_long(node->args[0]) && !is_long(node) && may_repeat(loop, shape);
    if (narrows || (hd_stage_of(t, node) == HD_SERIAL && node->type != HD_PTR))
        add_slot(t, outputs, node);
    else
        for (int i = 0; i < hd_need_count(t, node); i++)
            add_outputs(loop, shape, outputs, hd_need(t, node, i), seen);
}

static hd_slots choose_outputs(const hd_shared_loop *loop, hd_team_shape shape)
{
    hd_turn *t = loop->turn;
    hd_slots outputs = {0};
    bool *seen = HD_NEW(t->f->arena, bool, t->f->inst_count);
    HD_EACH (effect, t->effects)
        if (hd_stage_of(t, effect) == HD_LATE)
            add_outputs(loop, shape, &outputs, effect, seen);
    return outputs;
}

static void add_entry(hd_turn *t, hd_slots *table, hd_inst *node)
{
    if (hd_stage_of(t, node) == HD_FIXED && hd_node_of(t, node)->on_row)
        add_slot(t, table, node);
}

/* The first entry has no node of its own. */
static hd_slots choose_table(const hd_shared_loop *loop)
{
    hd_turn *t = loop->turn;
    hd_slots table = {0};
    bool spread = loop->sharing == HD_SPREAD;
    add_slot(t, &table, t->number);
    HD_EACH_INST (node, t->f) {
        hd_stage stage = hd_stage_of(t, node);
        bool by_others = stage != HD_FIXED && (stage != HD_SERIAL || spread || node->type == HD_PTR);
        for (int i = 0; by_others && hd_node_of(t, node)->used && i < hd_need_count(t, node); i++)
            add_entry(t, &table, hd_need(t, node, i));
    }
    HD_EACH (state, t->states)
        if (spread)
            add_entry(t, &table, state.start);
    return table;
}

static void place(hd_shared_loop *loop, hd_slot *slot, int pitch, int count)
{
    int *words = &loop->words[is_long(slot->node)];
    *slot = (hd_slot){slot->node, *words, pitch};
    *words += (count + HD_TURN_GROUP - 1) / HD_TURN_GROUP * HD_TURN_GROUP;
}

/* With one wide word between rows, the owners' wide reads fall in different banks. */
static void place_tile(hd_shared_loop *loop, hd_slot *tile, int rows)
{
    int pitch = loop->piece + HD_WIDEST_ACCESS / (is_long(tile->node) ? 8 : 4);
    if (loop->sharing == HD_END_TO_END || is_common(loop, tile->node))
        place(loop, tile, 0, loop->piece);
    else
        place(loop, tile, pitch, rows * pitch);
}

/* An owner writes its results over the inputs that it has just read. */
static void place_outputs(hd_shared_loop *loop, int rows)
{
    bool *taken = HD_NEW(loop->turn->f->arena, bool, loop->inputs.count);
    HD_EACH (output, loop->outputs) {
        int found = -1;
        HD_EACH (input, loop->inputs)
            if (!taken[input_at] && is_long(input.node) == is_long(output.node) &&
                !is_common(loop, input.node))
                found = input_at;
        if (found < 0) {
            place_tile(loop, &loop->outputs.at[output_at], rows);
            continue;
        }
        taken[found] = true;
        loop->outputs.at[output_at] = loop->inputs.at[found];
        loop->outputs.at[output_at].node = output.node;
    }
}

void hd_place_slots(hd_shared_loop *loop, hd_team_shape shape)
{
    loop->words[0] = loop->words[1] = 0;
    loop->inputs = loop->outputs = (hd_slots){0};
    loop->table = choose_table(loop);
    for (int i = 0; i < loop->table.count; i++)
        place(loop, &loop->table.at[i], 1, shape.rows);
    if (loop->sharing == HD_SPREAD) {
        int parts = loop->by_columns ? loop->lanes : (loop->lanes + HD_WARP - 1) / HD_WARP;
        HD_EACH (state, loop->turn->states) {
            hd_slot partial = {.node = state.value};
            place(loop, &partial, parts | 1, shape.rows * (parts | 1));
            HD_PUSH(loop->turn->f->arena, loop->outputs, partial);
        }
        return;
    }
    loop->inputs = choose_inputs(loop, shape);
    loop->outputs = choose_outputs(loop, shape);
    for (int i = 0; i < loop->inputs.count; i++)
        place_tile(loop, &loop->inputs.at[i], shape.rows);
    place_outputs(loop, shape.rows);
}

static hd_inst *offset_of(const hd_team *team, hd_slot slot, hd_inst *row, hd_inst *turn)
{
    hd_function *f = team->f;
    hd_inst *start = hd_exact(f, HD_OP_ADD, team->starts[is_long(slot.node)], hd_i32(f, slot.start));
    start = row ? hd_scaled(f, row, slot.pitch, start) : start;
    return turn ? hd_exact(f, HD_OP_ADD, start, turn) : start;
}

static hd_scalar bits_of(hd_scalar type)
{
    return type == HD_BOOL ? HD_BOOL : hd_scalar_of('u', hd_scalars[type].size);
}

void hd_read_slot(const hd_team *team, hd_slot slot, hd_inst *row, hd_inst *turn, int count, hd_inst **values)
{
    hd_function *f = team->f;
    hd_scalar type = slot.node->type;
    hd_load_items(f, team->memory[is_long(slot.node)], offset_of(team, slot, row, turn), count, values);
    for (int i = 0; i < count; i++)
        values[i] = hd_reinterpret(f, hd_convert(f, values[i], bits_of(type)), type);
}

void hd_write_slot(const hd_team *team, hd_slot slot, hd_inst *row, hd_inst *turn, int count,
                   hd_inst *const *values)
{
    hd_function *f = team->f;
    hd_memory memory = team->memory[is_long(slot.node)];
    hd_inst **words = HD_NEW(f->arena, hd_inst *, count);
    for (int i = 0; i < count; i++)
        words[i] = hd_convert(f, hd_reinterpret(f, values[i], bits_of(slot.node->type)), memory.type);
    hd_store_items(f, memory, offset_of(team, slot, row, turn), count, words);
}
