#include "compiler/ir/rewrite.h"

/* A way into a block of the new function. */
typedef struct {
    hd_block *from; /* still open if the old block ended with a jump; else an empty block of its own */
    hd_inst **values;
} entry;

typedef struct {
    HD_LIST(entry) entries;
    hd_block *block;
    hd_inst **phis; /* of a loop header, to be completed by its back edges */
} block_state;

typedef struct {
    hd_rewriter r;
    hd_arena *arena;
    const bool *live;
    block_state *states;
} rewriting;

bool *hd_find_live(hd_arena *arena, const hd_function *f)
{
    bool *live = HD_NEW(arena, bool, f->inst_count);
    const hd_inst **pending = HD_NEW(arena, const hd_inst *, f->inst_count);
    int count = 0;
    HD_EACH_INST (inst, f)
        if (hd_has(inst, HD_ACTS)) {
            live[inst->id] = true;
            pending[count++] = inst;
        }
    while (count) {
        const hd_inst *inst = pending[--count];
        for (int i = 0; i < inst->count; i++)
            if (!live[inst->args[i]->id]) {
                live[inst->args[i]->id] = true;
                pending[count++] = inst->args[i];
            }
    }
    return live;
}

static const hd_inst *unaliased(const hd_rewriter *r, const hd_inst *inst)
{
    while (r->alias[inst->id])
        inst = r->alias[inst->id];
    return inst;
}

/* A phi that merges one value with nothing but itself is that value. */
static void alias_needless_phis(hd_rewriter *r, const hd_function *from)
{
    for (bool changed = true; changed;) {
        changed = false;
        HD_EACH_INST (phi, from) {
            if (phi->op != HD_OP_PHI || r->alias[phi->id])
                continue;
            const hd_inst *only = NULL;
            bool several = false;
            for (int i = 0; i < phi->count && !several; i++) {
                const hd_inst *arg = unaliased(r, phi->args[i]);
                several = arg != phi && only && arg != only;
                only = arg == phi ? only : arg;
            }
            if (!several) {
                r->alias[phi->id] = only;
                changed = true;
            }
        }
    }
}

static hd_inst *replacement(hd_rewriter *r, const hd_inst *old)
{
    return r->rules.replace ? r->rules.replace(r, old) : NULL;
}

static hd_inst *rebuild(hd_rewriter *r, const hd_inst *old)
{
    hd_inst *inst = replacement(r, old);
    return inst ? inst : hd_add(r->to, hd_mapped_model(r, old));
}

hd_inst *hd_mapped(hd_rewriter *r, const hd_inst *old)
{
    old = unaliased(r, old);
    if (!r->map[old->id]) /* it is unpinned */
        r->map[old->id] = rebuild(r, old);
    return r->map[old->id];
}

hd_inst hd_mapped_model(hd_rewriter *r, const hd_inst *old)
{
    hd_inst model = *old;
    model.args = HD_NEW(r->to->arena, hd_inst *, old->count);
    for (int i = 0; i < old->count; i++)
        model.args[i] = hd_mapped(r, old->args[i]);
    return model;
}

static bool is_needed(const rewriting *w, const hd_inst *old)
{
    return w->live[old->id] && !w->r.alias[old->id];
}

/* Leaves the open block by `old`'s edge number `side`. */
static void leave(rewriting *w, const hd_block *old, int side)
{
    hd_function *to = w->r.to;
    const hd_block *target = old->next[side];
    block_state *state = &w->states[target->id];
    int phi_count = hd_phi_count(target);
    hd_inst **values = HD_NEW(w->arena, hd_inst *, phi_count);
    for (int i = 0; i < phi_count; i++) {
        const hd_inst *phi = target->insts.at[i];
        if (!is_needed(w, phi))
            continue;
        values[i] = hd_mapped(&w->r, phi->args[old->next_slot[side]]);
        if (w->r.rules.phi_type)
            values[i] = hd_convert(to, values[i], w->r.rules.phi_type(&w->r, phi));
    }
    if (target->id > old->id) {
        HD_PUSH(w->arena, state->entries, ((entry){to->block, values}));
        return;
    }
    hd_jump(to, state->block);
    hd_terminator(to->block)->source_order = hd_terminator(old)->source_order;
    for (int i = 0; i < phi_count; i++)
        if (state->phis[i])
            state->phis[i]->args[state->phis[i]->count++] = values[i];
}

/* Each side of a branch gets a block of its own, where the range pass can say what the condition implies. */
static void branch(rewriting *w, const hd_block *old, hd_inst *condition)
{
    hd_function *to = w->r.to;
    hd_block *sides[] = {hd_block_new(to), hd_block_new(to)};
    hd_branch(to, condition, sides[0], sides[1]);
    for (int side = 0; side < 2; side++) {
        const hd_block *target = old->next[side];
        if (target->preds.count == 1 && hd_phi_count(target) == 0) {
            w->states[target->id].block = sides[side];
            continue;
        }
        hd_block_start(to, sides[side]);
        to->scope = NULL; /* what is made here is not there for the other side */
        leave(w, old, side);
    }
}

static void finish_block(rewriting *w, const hd_block *old)
{
    const hd_inst *last = hd_terminator(old);
    hd_inst model = hd_mapped_model(&w->r, last);
    w->r.to->place = last->place;
    if (last->op == HD_OP_JUMP)
        leave(w, old, 0);
    else if (last->op != HD_OP_BRANCH)
        hd_add(w->r.to, model);
    else if (hd_is_const(hd_condition(&model)))
        leave(w, old, !hd_condition(&model)->bits);
    else
        branch(w, old, hd_condition(&model));
}

static hd_inst *merge(rewriting *w, const hd_block *old, int index)
{
    block_state *state = &w->states[old->id];
    hd_inst *first = state->entries.at[0].values[index];
    bool needs_phi = old->is_header;
    HD_EACH (way, state->entries)
        needs_phi |= way.values[index] != first;
    if (!needs_phi)
        return first;
    w->r.to->place = old->insts.at[index]->place;
    hd_inst *phi = hd_phi(w->r.to, first->type, old->preds.count, old->insts.at[index]->text);
    HD_EACH (way, state->entries)
        phi->args[phi->count++] = way.values[index];
    return state->phis[index] = phi;
}

/* False if nothing reaches `old` any more. */
static bool start_block(rewriting *w, const hd_block *old)
{
    hd_function *to = w->r.to;
    block_state *state = &w->states[old->id];
    if (!state->block && !state->entries.count)
        return false;
    hd_block *latest = to->blocks.count ? to->blocks.at[to->blocks.count - 1] : NULL;
    if (state->entries.count == 1 && !old->is_header &&
        (w->r.rules.joins_blocks || state->entries.at[0].from == latest)) {
        to->block = state->entries.at[0].from;
    } else {
        state->block = state->block ? state->block : hd_block_new(to);
        HD_EACH (way, state->entries) {
            to->block = way.from;
            hd_jump(to, state->block);
        }
        hd_block_start(to, state->block);
    }
    to->scope = old;
    return true;
}

static void rewrite_block(rewriting *w, const hd_block *old)
{
    hd_rewriter *r = &w->r;
    int phi_count = hd_phi_count(old);
    w->states[old->id].phis = HD_NEW(w->arena, hd_inst *, phi_count);
    for (int i = 0; i < phi_count; i++)
        if (is_needed(w, old->insts.at[i]))
            r->map[old->insts.at[i]->id] = merge(w, old, i);
    for (int i = 0; i < old->insts.count - 1; i++) {
        const hd_inst *inst = old->insts.at[i];
        if (!is_needed(w, inst))
            continue;
        r->to->place = inst->place;
        if (i >= phi_count) {
            r->map[inst->id] = rebuild(r, inst);
            continue;
        }
        hd_inst *other = replacement(r, inst);
        r->map[inst->id] = other ? other : hd_convert(r->to, r->map[inst->id], inst->type);
    }
    finish_block(w, old);
}

hd_function *hd_rewrite(hd_arena *arena, const hd_function *from, hd_rewrite_rules rules)
{
    rewriting w = {
        .r = {.rules = rules,
              .to = hd_function_new(arena),
              .map = HD_NEW(arena, hd_inst *, from->inst_count),
              .alias = HD_NEW(arena, const hd_inst *, from->inst_count)},
        .arena = arena,
        .live = hd_find_live(arena, from),
        .states = HD_NEW(arena, block_state, from->blocks.count),
    };
    w.r.to->untyped = from->untyped;
    w.r.to->rescales = from->rescales;
    alias_needless_phis(&w.r, from);
    w.states[0].block = hd_block_new(w.r.to);
    HD_EACH (old, from->blocks)
        if (start_block(&w, old))
            rewrite_block(&w, old);
    w.r.to->scope = NULL;
    hd_function_analyze(w.r.to);
    return w.r.to;
}
