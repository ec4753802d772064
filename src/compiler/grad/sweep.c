/* The forward code of a backward program: sweeps, and the computing again of a block's values. It writes no
 * memory but the replayed arrays, and waits for other threads only if one of those is shared. */
#include "compiler/grad/reverse.h"

static int join_onward(const hd_stretch *stretch, int a, int b)
{
    while (a && a != b)
        if (a < b)
            a = stretch->onward[a - stretch->first];
        else
            b = stretch->onward[b - stretch->first];
    return b;
}

hd_stretch hd_find_stretch(const hd_reverser *r, const hd_ir_loop *loop)
{
    const hd_survey *s = r->survey;
    hd_stretch stretch = {loop, loop ? loop->header->id : 0,
                          .last = loop ? loop->latch->id : s->f->blocks.count - 1};
    stretch.onward = HD_NEW(r->arena, int, stretch.last - stretch.first + 1);
    for (int id = stretch.last; id >= stretch.first; id--) {
        const hd_block *block = s->f->blocks.at[id];
        int onward = (loop ? id == stretch.last : !block->next_count) ? stretch.last + 1 : 0;
        for (int side = 0; side < block->next_count; side++)
            if (block->next[side]->id > id && hd_is_on_path(&stretch, block->next[side]))
                onward = join_onward(&stretch, onward, block->next[side]->id);
        stretch.onward[id - stretch.first] = s->in_derivative[id] ? 0 : onward;
    }
    return stretch;
}

static hd_inst *moved_to(const hd_reverser *r, const hd_inst *pointer, hd_inst *base)
{
    if (pointer->op != HD_OP_ADDRESS)
        return base;
    return hd_add(r->f, hd_access_in(r, pointer, base));
}

hd_inst hd_access_in(const hd_reverser *r, const hd_inst *access, hd_inst *base)
{
    hd_inst model = hd_copied_model(&r->copy, access, 0);
    model.args[HD_ACCESS_BASE] = moved_to(r, hd_base(access), base);
    return model;
}

static bool is_replayed(const hd_reverser *r, const hd_inst *old)
{
    return hd_is_access(old) && hd_region_of(r->survey, old)->replayed;
}

/* Whether only a sweep can come by the value. */
static bool must_be_kept(const hd_reverser *r, const hd_inst *old)
{
    return old->op == HD_OP_PHI || (is_replayed(r, old) && old->type != HD_VOID) ||
           r->survey->log[old->id].part == HD_IN_CHUNKS;
}

/* Any value will do for an instruction that has none, or whose value nothing can use. */
static hd_inst *nothing(const hd_reverser *r, const hd_inst *old)
{
    return hd_integer(r->f, old->type == HD_VOID ? HD_BOOL : old->type, 0);
}

/* For a pinned instruction that is not a phi and is not replayed. */
static hd_inst *compute(const hd_reverser *r, const hd_inst *old)
{
    const hd_survey *s = r->survey;
    if (s->log[old->id].part != HD_UNLOGGED)
        return hd_read_log(&r->log, old);
    if (hd_is_fleeting(s, old))
        return hd_unpinned(r->f, HD_OP_RECALL, old->type, (uint64_t)old->id);
    if (old->op == HD_OP_DERIVED)
        return hd_forward(r, old->args[0]);
    if (hd_has(old, HD_ACTS))
        return nothing(r, old);
    hd_inst model = hd_copied_model(&r->copy, old, 0);
    model.op = hd_has(old, HD_READS) ? HD_OP_LOAD : old->op;
    return hd_add(r->f, model);
}

void hd_recompute(hd_reverser *r, const hd_block *block)
{
    for (int i = 0; i < block->insts.count - 1; i++) {
        const hd_inst *old = block->insts.at[i];
        r->f->place = old->place;
        hd_set_copied(&r->copy, old, 0,
                      must_be_kept(r, old) ? hd_get(r->f, r->kept[old->id]) : compute(r, old));
    }
}

static bool is_recorded(const hd_reverser *r, const hd_block *block)
{
    return r->sweeping && hd_is_on_path(r->sweeping, block);
}

static hd_inst *count_up(hd_function *f, hd_variable count)
{
    hd_inst *more = hd_op2(f, HD_OP_ADD, hd_get(f, count), hd_integer(f, count.type, 1));
    hd_set(f, count, more);
    return more;
}

static void pass_barrier(const hd_reverser *r)
{
    bool shares = false;
    HD_EACH (region, r->survey->regions)
        shares |= region->replayed && hd_is_shared(region->base);
    if (shares)
        hd_barrier(r->f);
    if (r->barriers_passed.base && !r->turning)
        count_up(r->f, r->barriers_passed);
}

static hd_inst *sweep_instruction(const hd_region_copy *c, const hd_inst *old, int instance)
{
    const hd_reverser *r = c->context;
    if (!old->block)
        return hd_in_wave(&r->log, old);
    if (old->op == HD_OP_RAISE) {
        hd_jump(r->f, c->end);
        return nothing(r, old);
    }
    if (hd_is_block_barrier(old))
        pass_barrier(r);
    hd_inst *memory = is_replayed(r, old) ? r->replays[hd_region_of(r->survey, old)->number] : NULL;
    hd_inst *value = memory ? hd_add(r->f, hd_access_in(r, old, memory)) : compute(r, old);
    if (is_recorded(r, old->block) && must_be_kept(r, old))
        hd_set(r->f, r->kept[old->id], value);
    return value;
}

static bool merges_paths(const hd_block *block)
{
    return block->preds.count > 1 && !block->is_header;
}

/* A flag is cleared in its block's dominator, so that it speaks of the latest turn alone. */
static void enter_block(const hd_region_copy *c, const hd_block *old)
{
    const hd_reverser *r = c->context;
    if (!is_recorded(r, old))
        return;
    for (int i = 0; old->insts.at[i]->op == HD_OP_PHI; i++)
        hd_set(r->f, r->kept[old->insts.at[i]->id], hd_forward(r, old->insts.at[i]));
    if (merges_paths(old))
        hd_set(r->f, r->visited[old->id], hd_integer(r->f, HD_BOOL, true));
    hd_block *const *preorder = r->survey->f->preorder;
    for (int at = old->enter + 1; at < old->leave; at = preorder[at]->leave)
        if (merges_paths(preorder[at]) && is_recorded(r, preorder[at]))
            hd_set(r->f, r->visited[preorder[at]->id], hd_integer(r->f, HD_BOOL, false));
}

static hd_block *follow_edge(const hd_region_copy *c, const hd_block *old, int side)
{
    hd_reverser *r = c->context;
    const hd_block *target = old->next[side];
    if (target->loop && target->loop != r->turning && is_recorded(r, target->loop->header))
        hd_note_selection(r, old, side);
    if (!target->is_header)
        return NULL;
    if (target->loop == r->turning)
        return c->end;
    if (is_recorded(r, target) && target->id > old->id)
        hd_record_loop_entry(r, target->loop);
    else if (is_recorded(r, target) && r->records[target->id].turns.base)
        count_up(r->f, r->records[target->id].turns);
    return NULL;
}

static int find_known_side(const hd_region_copy *c, const hd_block *old)
{
    const hd_reverser *r = c->context;
    if (hd_is_gate(old) || (r->turning && !hd_in_loop(r->turning, old->next[0])))
        return 1;
    return r->turning && !hd_in_loop(r->turning, old->next[1]) ? 0 : -1;
}

/* Each sweep has variables of its own, so that what one needs does not keep another alive. */
static void make_variables(hd_reverser *r, const hd_stretch *stretch)
{
    hd_function *f = r->f;
    for (int id = stretch->first; id <= stretch->last; id++) {
        const hd_block *block = r->survey->f->blocks.at[id];
        if (!hd_is_on_path(stretch, block))
            continue;
        HD_EACH (inst, block->insts)
            if (must_be_kept(r, inst))
                r->kept[inst->id] = hd_variable_new(f, hd_integer(f, inst->type, 0));
        if (merges_paths(block))
            r->visited[id] = hd_variable_new(f, hd_integer(f, HD_BOOL, false));
        if (!block->is_header || block->loop == stretch->loop)
            continue;
        hd_loop_record *record = &r->records[id];
        *record = (hd_loop_record){.entry = HD_NEW(r->arena, hd_memory, r->survey->regions.count)};
        const hd_inst *selected = hd_find_selection(r->survey, block->loop);
        if (selected)
            hd_make_selection(r, record, selected);
        if (selected || !hd_has_known_turns(r, block->loop))
            record->turns = hd_variable_new(f, hd_integer(f, HD_I64, 0));
        if (r->log.cursor.base)
            record->cursor = hd_variable_new(f, hd_integer(f, HD_I64, 0));
    }
}

static void sweep(hd_reverser *r, const hd_block *first, const hd_ir_loop *loop, const hd_stretch *stretch)
{
    static const hd_copy_rules rules = {.replace = sweep_instruction,
                                        .divert = follow_edge,
                                        .known_side = find_known_side,
                                        .entered = enter_block};
    if (stretch)
        make_variables(r, stretch);
    r->sweeping = stretch;
    r->turning = loop;
    r->copy.rules = &rules;
    r->copy.end = hd_block_new(r->f);
    hd_copy_from(&r->copy, first);
    hd_block_start(r->f, r->copy.end);
}

void hd_sweep_function(hd_reverser *r, const hd_stretch *stretch)
{
    sweep(r, r->survey->f->blocks.at[0], NULL, stretch);
}

void hd_sweep_turn(hd_reverser *r, const hd_ir_loop *loop, const hd_stretch *stretch)
{
    sweep(r, loop->header, loop, stretch);
}
