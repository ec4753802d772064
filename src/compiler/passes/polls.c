/* Which `while` loops may be waiting for another thread. On the CPU, such a loop must let the others run. */
#include "compiler/passes/passes.h"

static bool is_private(const hd_inst *base)
{
    return base->op == HD_OP_STORAGE && !((const hd_storage *)base->data)->shared;
}

/* A plain load counts only beside a barrier or an atomic: else a GPU would not see the change either. */
static bool may_wait(const hd_function *f, const hd_block *header, int *seen)
{
    bool syncs = false;
    for (int id = header->id; id <= header->loop_end; id++)
        HD_EACH (inst, f->blocks.at[id]->insts)
            syncs |= hd_has(inst, HD_SYNCS);
    int mark = header->id + 1;
    for (bool changed = syncs; changed;) {
        changed = false;
        for (int id = header->id; id <= header->loop_end; id++)
            HD_EACH (inst, f->blocks.at[id]->insts) {
                bool from_others = hd_has(inst, HD_READS) && !is_private(inst->args[0]);
                for (int i = 0; i < inst->count; i++)
                    from_others |= seen[inst->args[i]->id] == mark;
                bool steers =
                    inst->op == HD_OP_BRANCH || (inst->op == HD_OP_STORE && is_private(inst->args[0]));
                if (from_others && steers)
                    return true;
                changed |= from_others && seen[inst->id] != mark;
                seen[inst->id] = from_others ? mark : seen[inst->id];
            }
    }
    return false;
}

/* Neither a cache hint nor a sleep keeps ptxas from reading only once, or from dropping the loop. */
static void mark_weak_loads(const hd_function *f, const hd_block *header, bool *waits)
{
    bool sleeps = false;
    for (int id = header->id; id <= header->loop_end; id++)
        HD_EACH (inst, f->blocks.at[id]->insts)
            sleeps |= inst->op == HD_OP_SLEEP;
    for (int id = header->id; id <= header->loop_end; id++)
        HD_EACH (inst, f->blocks.at[id]->insts)
            waits[inst->id] |= inst->op == HD_OP_LOAD_CG || (sleeps && inst->op == HD_OP_LOAD &&
                                                             !inst->number && !is_private(inst->args[0]));
}

static hd_inst *prune(hd_rewriter *r, const hd_inst *old)
{
    const bool *waits = r->pass.context;
    if (old->op == HD_OP_POLL || !waits[old->id])
        return old->op == HD_OP_POLL && !waits[old->id] ? hd_integer(r->to, HD_BOOL, 0) : NULL;
    hd_inst load = hd_mapped_model(r, old);
    load.op = HD_OP_LOAD_VOLATILE;
    return hd_add(r->to, load);
}

hd_function *hd_prune_polls(hd_kernel_plan *plan)
{
    hd_arena *arena = plan->arena;
    const hd_function *f = plan->f;
    bool *waits = HD_NEW(arena, bool, f->inst_count);
    int *seen = HD_NEW(arena, int, f->inst_count);
    HD_EACH_INST (inst, f)
        if (inst->op == HD_OP_POLL && !plan->routine && may_wait(f, inst->block, seen)) {
            waits[inst->id] = true;
            mark_weak_loads(f, inst->block, waits);
        }
    return hd_rewrite(arena, f, (hd_pass){"pruning polls", prune, .context = waits});
}
