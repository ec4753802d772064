#include "compiler/ir/edit.h"

static int index_in_block(const hd_inst *inst)
{
    int at = 0;
    while (inst->block->insts.at[at] != inst)
        at++;
    return at;
}

static void insert_at(hd_function *f, const hd_inst *anchor, int index)
{
    int first = hd_phi_count(anchor->block);
    f->block = anchor->block;
    f->before = anchor->block->insts.at[index < first ? first : index];
    f->place = anchor->place;
}

void hd_insert_before(hd_function *f, const hd_inst *anchor)
{
    insert_at(f, anchor, index_in_block(anchor));
}

void hd_insert_after(hd_function *f, const hd_inst *anchor)
{
    insert_at(f, anchor, index_in_block(anchor) + 1);
}

void hd_remove(const hd_inst *inst)
{
    hd_insts *insts = &inst->block->insts;
    for (int at = index_in_block(inst) + 1; at < insts->count; at++)
        insts->at[at - 1] = insts->at[at];
    insts->count--;
}

hd_inst *hd_hoist(hd_function *f, const hd_ir_loop *loop, const hd_inst *value)
{
    if (!hd_in_loop(loop, value->block))
        return (hd_inst *)value;
    hd_inst model = *value;
    model.proved = false;
    model.args = HD_NEW(f->arena, hd_inst *, value->count);
    for (int i = 0; i < value->count; i++)
        model.args[i] = hd_hoist(f, loop, value->args[i]);
    hd_insert_before(f, hd_terminator(loop->header->preds.at[HD_ENTERING]));
    f->place = value->place;
    return hd_add(f, model);
}

hd_exits hd_find_exits(const hd_function *f, const hd_ir_loop *loop)
{
    hd_exits exits = {0};
    for (int id = loop->header->id; id <= loop->latch->id; id++)
        for (int side = 0; side < f->blocks.at[id]->next_count; side++)
            if (!hd_in_loop(loop, f->blocks.at[id]->next[side]))
                HD_PUSH(f->arena, exits, f->blocks.at[id]->next[side]);
    return exits;
}

void hd_turn_into_phi(hd_function *f, hd_inst *inst, hd_inst *const *values)
{
    hd_block *block = inst->block;
    int first = hd_phi_count(block);
    for (int at = index_in_block(inst); at > first; at--)
        block->insts.at[at] = block->insts.at[at - 1];
    block->insts.at[first] = inst;
    inst->op = HD_OP_PHI;
    inst->text = NULL;
    inst->count = block->preds.count;
    inst->args = hd_copy(f->arena, values, (size_t)inst->count * sizeof(hd_inst *));
}

/* The side by which predecessor number `slot` leads to `block`. */
static int side_of(const hd_block *block, int slot)
{
    const hd_block *pred = block->preds.at[slot];
    return pred->next[0] != block || pred->next_slot[0] != slot;
}

/* Forgets the predecessors that are `dropped`, and what they bring to the phis. */
static void drop_predecessors(hd_block *block, const bool *dropped)
{
    int kept = 0, phi_count = hd_phi_count(block);
    HD_EACH (pred, block->preds) {
        if (dropped[pred_at])
            continue;
        pred->next_slot[side_of(block, pred_at)] = kept;
        for (int i = 0; i < phi_count; i++)
            block->insts.at[i]->args[kept] = block->insts.at[i]->args[pred_at];
        block->preds.at[kept++] = pred;
    }
    block->preds.count = kept;
    for (int i = 0; i < phi_count; i++)
        block->insts.at[i]->count = kept;
}

/* What the chosen edges bring to `phi`, as one value in the open block. `first` is the first of them. */
static hd_inst *gather_values(hd_function *f, const hd_inst *phi, const bool *chosen, int first)
{
    bool differ = false;
    for (int slot = first; slot < phi->count; slot++)
        differ |= chosen[slot] && phi->args[slot] != phi->args[first];
    if (!differ)
        return phi->args[first];
    hd_inst *merged = hd_phi(f, phi->type, phi->count, phi->text);
    for (int slot = first; slot < phi->count; slot++)
        if (chosen[slot])
            merged->args[merged->count++] = phi->args[slot];
    return merged;
}

hd_block *hd_gather_edges(hd_function *f, hd_block *target, const bool *chosen)
{
    int first = 0;
    while (!chosen[first])
        first++;
    hd_block *gathered = hd_block_new(f), *last = target->preds.at[first];
    HD_EACH (pred, target->preds) {
        if (!chosen[pred_at])
            continue;
        int side = side_of(target, pred_at);
        pred->next[side] = gathered;
        pred->next_slot[side] = gathered->preds.count;
        HD_PUSH(f->arena, gathered->preds, pred);
        last = pred->id > last->id ? pred : last;
    }
    gathered->id = last->id;
    gathered->inserted = last->inserted;
    last->inserted = gathered;

    f->block = gathered;
    f->place = hd_terminator(last)->place;
    for (int i = 0, count = hd_phi_count(target); i < count; i++)
        target->insts.at[i]->args[first] = gather_values(f, target->insts.at[i], chosen, first);
    hd_add(f,
           (hd_inst){.op = HD_OP_JUMP, .type = HD_VOID, .source_order = hd_terminator(last)->source_order});
    gathered->next[gathered->next_count++] = target;
    gathered->next_slot[0] = first;
    target->preds.at[first] = gathered;

    bool *dropped = hd_copy(f->arena, chosen, (size_t)target->preds.count * sizeof(bool));
    dropped[first] = false;
    drop_predecessors(target, dropped);
    return gathered;
}

/* Marks one edge among the predecessors of its target. */
static const bool *only_edge(hd_function *f, const hd_block *from, int side)
{
    bool *chosen = HD_NEW(f->arena, bool, from->next[side]->preds.count);
    chosen[from->next_slot[side]] = true;
    return chosen;
}

hd_block *hd_split_edge(hd_function *f, hd_block *from, int side)
{
    return hd_gather_edges(f, from->next[side], only_edge(f, from, side));
}

void hd_replace_jump_with_return(hd_function *f, hd_block *block)
{
    drop_predecessors(block->next[0], only_edge(f, block, 0));
    block->next_count = 0;
    hd_terminator(block)->op = HD_OP_RETURN;
}

void hd_replace_branch_with_jump(hd_function *f, hd_block *block, int kept)
{
    drop_predecessors(block->next[!kept], only_edge(f, block, !kept));
    block->next[0] = block->next[kept];
    block->next_slot[0] = block->next_slot[kept];
    block->next_count = 1;
    hd_terminator(block)->op = HD_OP_JUMP;
    hd_terminator(block)->count = 0;
}

hd_block *hd_split_block(hd_function *f, hd_block *block, int at)
{
    hd_block *rest = hd_block_new(f);
    for (int i = at; i < block->insts.count; i++) {
        HD_PUSH(f->arena, rest->insts, block->insts.at[i]);
        block->insts.at[i]->block = rest;
    }
    for (; rest->next_count < block->next_count; rest->next_count++) {
        int side = rest->next_count;
        rest->next[side] = block->next[side];
        rest->next_slot[side] = block->next_slot[side];
        rest->next[side]->preds.at[rest->next_slot[side]] = rest;
    }
    block->insts.count = at;
    block->next_count = 0;
    rest->id = block->id;
    rest->inserted = block->inserted;
    block->inserted = rest;
    f->block = block;
    f->before = NULL;
    return rest;
}

void hd_place_new_blocks(hd_function *f)
{
    bool any = false;
    HD_EACH (block, f->blocks)
        any |= block->inserted != NULL;
    if (!any)
        return;
    hd_block **old = f->blocks.at;
    int count = f->blocks.count;
    f->blocks.at = NULL;
    f->blocks.count = f->blocks.capacity = 0;
    for (int i = 0; i < count; i++)
        for (hd_block *block = old[i], *next; block; block = next) {
            next = block->inserted;
            block->inserted = NULL;
            hd_block_start(f, block);
        }
}
