/* Writes out the nodes of a turn for several items in lockstep, so that their loads are in flight together.
 *
 *     a[row, k] * x[k]      ->      a0, a1 = a[row0, k] if live0 else 0, a[row1, k] if live1 else 0
 *                                   x0 = x[k] if any_live else 0
 *                                   a0 * x0, a1 * x0
 *
 * Arithmetic is done for items that are not live too, which is harmless.
 */
#include "compiler/passes/gpu/rows/rows.h"

static int count_of(const hd_batch *b)
{
    return b->row_count * b->turn_count;
}

hd_batch hd_new_batch(const hd_walk *walk, int row_count, int turn_count)
{
    hd_inst ***values = HD_NEW(walk->team->f->arena, hd_inst **, walk->loop->turn->f->inst_count);
    return (hd_batch){walk, row_count, turn_count, .width = 1, .values = values};
}

hd_inst **hd_given_values(const hd_batch *b, const hd_inst *node)
{
    return b->values[node->id] = HD_NEW(b->walk->team->f->arena, hd_inst *, count_of(b));
}

static bool is_common(const hd_batch *b, const hd_inst *node)
{
    return b->any_live && !hd_node_of(b->walk->loop->turn, node)->on_row;
}

static hd_inst model_for(const hd_batch *b, const hd_inst *node, int item)
{
    hd_inst model = *node;
    model.args = HD_NEW(b->walk->team->f->arena, hd_inst *, node->count);
    for (int i = 0; i < node->count; i++)
        model.args[i] = b->values[node->args[i]->id][item];
    return model;
}

/* Ends the code that runs under a guard, which `before` branched on. Where it did not run, the values are 0.
 */
static void end_guarded(hd_function *f, hd_block *after, hd_inst **values, int count)
{
    hd_end_if(f, after);
    for (int i = 0; i < count && values[i] && values[i]->type != HD_VOID; i++) {
        hd_inst *phi = hd_phi(f, values[i]->type, 2, NULL);
        phi->args[phi->count++] = hd_unpinned(f, HD_OP_CONST, phi->type, 0);
        phi->args[phi->count++] = values[i];
        values[i] = phi;
    }
}

static void access_wide(const hd_batch *b, const hd_inst *node, int item, hd_inst **values)
{
    hd_function *f = b->walk->team->f;
    hd_inst model = model_for(b, node, item);
    if (node->op == HD_OP_LOAD)
        hd_load_items(f, hd_memory_of(&model), hd_offset(&model), b->width, values);
    else
        hd_store_items(f, hd_memory_of(&model), hd_offset(&model), b->width,
                       b->values[hd_stored(node)->id] + item);
}

/* Does the access for the items from `item` on that have one guard, and returns how many those are. */
static int access_items(const hd_batch *b, const hd_inst *node, int item, hd_inst **values)
{
    hd_function *f = b->walk->team->f;
    hd_turn *t = b->walk->loop->turn;
    const hd_inst *condition = hd_node_of(t, node)->guard;
    hd_inst *guard = b->values[condition->id][item], **live = is_common(b, node) ? b->any_live : b->live;
    guard = live ? hd_op2(f, HD_OP_AND, live[item], guard) : guard;
    int count = hd_node_of(t, condition)->on_turn ? 1 : b->width;
    hd_block *after = hd_is_constant(guard, true) ? NULL : hd_begin_if(f, guard);
    if (count > 1 && b->walk->loop->wide[node->id])
        access_wide(b, node, item, values);
    else
        for (int i = 0; i < count; i++)
            values[i] = hd_add(f, model_for(b, node, item + i));
    if (after)
        end_guarded(f, after, values, count);
    return count;
}

static void read_fixed(const hd_batch *b, const hd_inst *node, hd_inst **values)
{
    const hd_walk *walk = b->walk;
    for (int row = 0; row < b->row_count; row++) {
        hd_inst *value = node->block ? walk->fixed[node->id] : hd_add(walk->team->f, *node);
        HD_EACH (entry, walk->loop->table)
            if (b->rows && entry.node == node)
                hd_read_slot(walk->team, entry, b->rows[row], NULL, 1, &value);
        for (int turn = 0; turn < b->turn_count; turn++)
            values[row * b->turn_count + turn] = value;
    }
}

hd_inst **hd_values_of(const hd_batch *b, const hd_inst *node)
{
    hd_function *f = b->walk->team->f;
    hd_turn *t = b->walk->loop->turn;
    if (b->values[node->id])
        return b->values[node->id];
    if (!node->block || (hd_stage_of(t, node) == HD_FIXED && b->walk->fixed[node->id])) {
        read_fixed(b, node, hd_given_values(b, node));
        return b->values[node->id];
    }
    for (int i = 0; i < hd_need_count(t, node); i++)
        hd_values_of(b, hd_need(t, node, i));
    hd_inst **values = hd_given_values(b, node);
    f->place = node->place;
    for (int item = 0; item < count_of(b); item++) {
        if (item >= b->turn_count && is_common(b, node))
            values[item] = values[item - b->turn_count];
        else if (hd_is_access(node))
            item += access_items(b, node, item, values + item) - 1;
        else
            values[item] = hd_add(f, model_for(b, node, item));
    }
    return values;
}

static bool waits_for_load(hd_turn *t, const hd_inst *node)
{
    for (int i = 0; i < hd_need_count(t, node); i++) {
        const hd_inst *need = hd_need(t, node, i);
        if (hd_stage_of(t, need) != HD_FIXED && hd_node_of(t, need)->on_load)
            return true;
    }
    return false;
}

/* tidy drops those that nothing in this batch turns out to use. */
void hd_start_loads(const hd_batch *b)
{
    hd_turn *t = b->walk->loop->turn;
    HD_EACH_INST (node, t->f)
        if (node->op == HD_OP_LOAD && hd_stage_of(t, node) == HD_EARLY && hd_node_of(t, node)->used &&
            !waits_for_load(t, node))
            hd_values_of(b, node);
}

/* All loads come first, since one may read what a store is about to overwrite. */
void hd_run_effects(const hd_batch *b, hd_stage stage)
{
    hd_turn *t = b->walk->loop->turn;
    HD_EACH (effect, t->effects)
        for (int i = 0; hd_stage_of(t, effect) == stage && i < hd_need_count(t, effect); i++)
            hd_values_of(b, hd_need(t, effect, i));
    HD_EACH (effect, t->effects)
        if (hd_stage_of(t, effect) == stage)
            hd_values_of(b, effect);
}

void hd_run_serial(const hd_batch *b)
{
    hd_function *f = b->walk->team->f;
    hd_turn *t = b->walk->loop->turn;
    HD_EACH (state, t->states)
        *hd_given_values(b, state.value) = hd_get(f, b->walk->states[state_at]);
    HD_EACH_INST (node, t->f)
        if (hd_stage_of(t, node) == HD_SERIAL)
            hd_values_of(b, node);
    HD_EACH (state, t->states)
        hd_set(f, b->walk->states[state_at], *hd_values_of(b, state.next));
}

void hd_publish(const hd_walk *walk, hd_inst *first_entry)
{
    const hd_team *team = walk->team;
    hd_function *f = team->f;
    hd_block *after = hd_begin_if(f, hd_op2(f, HD_OP_LESS, team->seat, hd_i32(f, team->shape.rows)));
    HD_EACH (entry, walk->loop->table)
        hd_write_slot(team, entry, team->seat, NULL, 1,
                      entry_at ? &walk->fixed[entry.node->id] : &first_entry);
    hd_end_if(f, after);
}
