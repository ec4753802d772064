/* Finds the `while` loops that may be waiting for another thread. Lowering puts a POLL at the head of every
 * `while` loop, and on the CPU the other threads run there. This pass drops it from the loops that cannot be
 * waiting, and makes the loads of those that can volatile.
 *
 *     poll                                      v1 = load a[i]
 *     v1 = load a[i]                   ->       branch v1 ...
 *     branch v1 ...
 *
 * A loop that tests `cuda.atomic.add(flag, 0, 0)` instead would keep its POLL.
 */
#include "compiler/passes/passes.h"

/* A fence on the way out counts too, as in `if flag[0]: cuda.threadfence(); break`. */
static bool leaves_by_fence(const hd_ir_loop *loop, const hd_block *block)
{
    for (int side = 0; side < block->next_count; side++) {
        const hd_block *exit = block->next[side];
        if (hd_in_loop(loop, exit))
            continue;
        while (exit->insts.count == 1 && exit->next_count == 1 && exit->next[0]->preds.count == 1)
            exit = exit->next[0];
        HD_EACH (inst, exit->insts)
            if (inst->op >= HD_OP_FENCE_BLOCK && inst->op <= HD_OP_SLEEP)
                return true;
    }
    return false;
}

/* Whether the loop that `poll` heads has one of `syncs` in it: a barrier, a fence or an atomic. Without one,
 * a GPU would not see another thread's write either. This goes by the source's order, so that the code before
 * a `break` counts too, although its block lies outside the loop. */
static bool synchronises(const hd_function *f, const hd_inst *poll, hd_insts syncs)
{
    const hd_ir_loop *loop = poll->block->loop;
    int last = hd_terminator(loop->latch)->source_order;
    HD_EACH (sync, syncs)
        if (hd_in_loop(loop, sync->block) ||
            (poll->source_order < sync->source_order && sync->source_order < last))
            return true;
    HD_EACH_IN_LOOP (inst, f, loop)
        if (inst->op == HD_OP_BRANCH && leaves_by_fence(loop, inst->block))
            return true;
    return false;
}

/* Whether a value that another thread may have written can decide one of the loop's branches. `seen` is
 * scratch, by id. */
static bool is_steered_by_others(const hd_function *f, const hd_ir_loop *loop, int *seen)
{
    int mark = loop->header->id + 1;
    for (bool changed = true; changed;) {
        changed = false;
        HD_EACH_IN_LOOP (inst, f, loop) {
            bool from_others = hd_has(inst, HD_READS) && !hd_is_local(hd_base(inst));
            for (int i = 0; i < inst->count; i++)
                from_others |= seen[inst->args[i]->id] == mark;
            bool steers = inst->op == HD_OP_BRANCH || (inst->op == HD_OP_STORE && hd_is_local(hd_base(inst)));
            if (from_others && steers)
                return true;
            changed |= from_others && seen[inst->id] != mark;
            seen[inst->id] = from_others ? mark : seen[inst->id];
        }
    }
    return false;
}

/* Whether `value` follows from the number of the turn alone. `seen` is scratch, by id. */
static bool follows_from_turn(const hd_ir_loop *loop, const hd_inst *value, int *seen)
{
    int mark = -1 - loop->header->id;
    if (!hd_in_loop(loop, value->block) || seen[value->id] == mark)
        return true;
    seen[value->id] = mark;
    bool follows =
        value->op == HD_OP_PHI ? value->block == loop->header : hd_ops[value->op].effects == HD_PURE;
    for (int i = 0; follows && i < value->count; i++)
        follows = follows_from_turn(loop, value->args[i], seen);
    return follows;
}

/* Whether the loop synchronises only by barriers, and its turns are settled when it starts. Such a loop, as
 * in a tree of maxima, waits for nothing, even if it branches on what it reads. */
static bool takes_fixed_steps(const hd_function *f, const hd_ir_loop *loop, int *seen)
{
    bool has_barrier = false, has_exit = false;
    HD_EACH_IN_LOOP (inst, f, loop) {
        const hd_block *block = inst->block;
        has_barrier |= inst->op == HD_OP_BARRIER;
        if (hd_has(inst, HD_SYNCS) && inst->op != HD_OP_BARRIER)
            return false;
        if (inst->op != HD_OP_BRANCH ||
            (hd_in_loop(loop, block->next[0]) && hd_in_loop(loop, block->next[1])))
            continue;
        has_exit = true;
        if (!hd_dominates(block, loop->latch) || !follows_from_turn(loop, hd_condition(inst), seen))
            return false;
    }
    return has_barrier && has_exit;
}

/* Marks the loads of a waiting loop that must become volatile: those with a cache hint, and all of them if
 * the loop sleeps. Programs poll in both ways, but ptxas would read only once, or drop the loop. */
static void mark_weak_loads(const hd_function *f, const hd_ir_loop *loop, bool *waits)
{
    bool sleeps = false;
    HD_EACH_IN_LOOP (inst, f, loop)
        sleeps |= inst->op == HD_OP_SLEEP;
    HD_EACH_IN_LOOP (inst, f, loop)
        waits[inst->id] |=
            inst->op == HD_OP_LOAD_CG ||
            (sleeps && inst->op == HD_OP_LOAD && !hd_counts_bytes(inst) && !hd_is_local(hd_base(inst)));
}

static hd_inst *prune(hd_rewriter *r, const hd_inst *old)
{
    const bool *waits = r->rules.context;
    if (old->op == HD_OP_POLL || !waits[old->id])
        return old->op == HD_OP_POLL && !waits[old->id] ? hd_integer(r->to, HD_BOOL, 0) : NULL;
    hd_inst load = hd_mapped_model(r, old);
    load.op = HD_OP_LOAD_VOLATILE;
    return hd_add(r->to, load);
}

hd_function *hd_prune_polls(hd_kernel_plan *plan)
{
    const hd_function *f = plan->f;
    bool *waits = HD_NEW(plan->arena, bool, f->inst_count);
    int *seen = HD_NEW(plan->arena, int, f->inst_count);
    hd_insts syncs = {0};
    HD_EACH_INST (inst, f)
        if (hd_has(inst, HD_SYNCS))
            HD_PUSH(plan->arena, syncs, inst);
    HD_EACH_INST (inst, f) {
        bool heads_loop = inst->op == HD_OP_POLL && inst->block->is_header;
        /* A ufunc's elements never wait for each other. */
        if (heads_loop && !plan->routine && synchronises(f, inst, syncs) &&
            is_steered_by_others(f, inst->block->loop, seen) &&
            !takes_fixed_steps(f, inst->block->loop, seen)) {
            waits[inst->id] = true;
            mark_weak_loads(f, inst->block->loop, waits);
        }
    }
    return hd_rewrite(plan->arena, f, (hd_rewrite_rules){prune, .context = waits});
}
