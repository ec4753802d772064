/* Aggressive dead code elimination. Where hd_tidy keeps every branch and store, this keeps a branch only if
 * something live depends on it, and a store to a local array only if something live reads that array.
 *
 *     for k in range(n):
 *         total += a[k]            ->          out[i] = x
 *         local[k] = total
 *     out[i] = x
 *
 * So a loop that never ends may go too. It is for code that the compiler has written itself.
 */
#include "compiler/analysis/control.h"
#include "compiler/ir/edit.h"
#include "compiler/passes/passes.h"

typedef struct {
    hd_arena *arena;
    const hd_control *control;
    bool *live, *reached; /* by instruction, and by block */
    hd_insts *stores;     /* by the id of a local array */
    hd_insts pending;
} search;

static bool is_local_store(const hd_inst *inst)
{
    return inst->op == HD_OP_STORE && hd_is_local(hd_origin(hd_base(inst)));
}

static bool is_root(const hd_inst *inst)
{
    bool only_leads_on = inst->op == HD_OP_JUMP || inst->op == HD_OP_BRANCH || inst->op == HD_OP_RETURN;
    return hd_has(inst, HD_ACTS) && !only_leads_on && !is_local_store(inst);
}

static void mark(search *s, hd_inst *inst)
{
    if (s->live[inst->id])
        return;
    s->live[inst->id] = true;
    HD_PUSH(s->arena, s->pending, inst);
}

static void mark_block(search *s, const hd_block *block)
{
    if (s->reached[block->id])
        return;
    s->reached[block->id] = true;
    HD_EACH (branch, s->control[block->id].deciders)
        mark(s, branch);
}

static void follow(search *s, const hd_inst *inst)
{
    for (int i = 0; i < inst->count; i++)
        mark(s, inst->args[i]);
    HD_EACH (store, s->stores[inst->id])
        mark(s, store);
    if (!inst->block)
        return;
    mark_block(s, inst->block);
    if (inst->op == HD_OP_PHI)
        HD_EACH (pred, inst->block->preds)
            mark(s, hd_terminator(pred));
}

static void sweep(hd_function *f, const search *s, hd_block *block)
{
    hd_inst *last = hd_terminator(block);
    if (last->op == HD_OP_BRANCH && !s->live[last->id])
        last->args[0] = hd_integer(f, HD_BOOL, !s->control[block->id].shortest_side);
    int kept = 0;
    HD_EACH (inst, block->insts)
        if (s->live[inst->id] || inst == last)
            block->insts.at[kept++] = inst;
    block->insts.count = kept;
}

hd_function *hd_prune(hd_kernel_plan *plan)
{
    hd_arena *arena = plan->arena;
    hd_function *f = hd_editable(plan);
    search s = {arena, hd_find_control(arena, f), HD_NEW(arena, bool, f->inst_count),
                HD_NEW(arena, bool, f->blocks.count), .stores = HD_NEW(arena, hd_insts, f->inst_count)};
    HD_EACH_INST (inst, f)
        if (is_local_store(inst))
            HD_PUSH(arena, s.stores[hd_origin(hd_base(inst))->id], inst);
        else if (is_root(inst))
            mark(&s, inst);
    HD_EACH (inst, s.pending)
        follow(&s, inst);
    HD_EACH (block, f->blocks)
        sweep(f, &s, block);
    return hd_rewrite(arena, f, (hd_rewrite_rules){.joins_blocks = true});
}
