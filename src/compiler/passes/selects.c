/* Computes both sides of a short branch, and selects the results. This is what other compilers call
 * if-conversion.
 *
 *     b1: branch v1 to b2 else b3            b1: v2 = negate x
 *     b2: v2 = negate x               ->         v3 = select v1, v2, x
 *     b3: v3 = phi v2, x
 *
 * Threads then never part there, so later passes can run several in lockstep.
 */
#include "compiler/ir/edit.h"
#include "compiler/passes/passes.h"

/* A GPU predicates about this much without a branch anyway. The CPU's branches are cheap while they are
 * predictable, so there only sides with no work qualify, such as those of a swap. */
enum { MOST_COST = 6, MOST_SELECTS = 8, MOST_ROUNDS = 4 };

/* What it costs to run `side` needlessly, or more than MOST_COST if that cannot be done. */
static int speculation_cost(const hd_block *side)
{
    int cost = side->preds.count == 1 && side->next_count == 1 ? 0 : MOST_COST + 1;
    for (int i = 0; i < side->insts.count - 1 && cost <= MOST_COST; i++) {
        const hd_inst *inst = side->insts.at[i];
        bool may_overflow = inst->op == HD_OP_WRAP_INDEX || inst->op == HD_OP_OFFSET || inst->type == HD_PTR;
        bool is_tied = inst->op == HD_OP_PHI || inst->op == HD_OP_RECEIVE || inst->op == HD_OP_FOREIGN_RESULT;
        cost +=
            hd_ops[inst->op].effects != HD_PURE || may_overflow || is_tied ? MOST_COST + 1 : hd_cost_of(inst);
    }
    return cost;
}

static bool is_short(const hd_kernel_plan *plan, const hd_block *block)
{
    if (block->next_count != 2)
        return false;
    const hd_block *yes = block->next[0], *no = block->next[1];
    int most = plan->gpu || plan->assumed->size ? MOST_COST : 0, selects = 0;
    if (speculation_cost(yes) + speculation_cost(no) > most || yes->next[0] != no->next[0] ||
        yes->next[0]->is_header)
        return false;
    for (int i = hd_phi_count(yes->next[0]) - 1; i >= 0; i--) {
        const hd_inst *phi = yes->next[0]->insts.at[i];
        if (phi->args[yes->next_slot[0]] != phi->args[no->next_slot[0]])
            selects += phi->type == HD_PTR ? MOST_SELECTS + 1 : 1;
    }
    return selects <= MOST_SELECTS;
}

/* The branch then always takes its first side, which does the work of both. */
static void flatten(hd_function *f, hd_block *block)
{
    hd_block *yes = block->next[0], *no = block->next[1], *join = yes->next[0];
    hd_inst *jump = hd_terminator(yes), **condition = hd_terminator(block)->args;
    yes->insts.count--;
    for (int i = 0; i < no->insts.count - 1; i++)
        HD_PUSH(f->arena, yes->insts, no->insts.at[i]);
    no->insts.at[0] = hd_terminator(no);
    no->insts.count = 1;
    HD_EACH (inst, yes->insts) {
        inst->block = yes;
        inst->proved = false; /* it was proved only under the condition */
    }
    HD_PUSH(f->arena, yes->insts, jump);
    hd_insert_before(f, jump);
    for (int i = hd_phi_count(join) - 1; i >= 0; i--) {
        hd_inst **values = join->insts.at[i]->args;
        values[yes->next_slot[0]] =
            hd_select(f, *condition, values[yes->next_slot[0]], values[no->next_slot[0]]);
    }
    *condition = hd_integer(f, HD_BOOL, true);
}

static bool has_short_branch(const hd_kernel_plan *plan)
{
    HD_EACH (block, plan->f->blocks)
        if (is_short(plan, block))
            return true;
    return false;
}

/* Each round takes the innermost of nested branches. */
hd_function *hd_make_selects(hd_kernel_plan *plan)
{
    for (int round = 0; round < MOST_ROUNDS && has_short_branch(plan); round++) {
        hd_function *f = hd_editable(plan);
        plan->f = f;
        HD_EACH (block, f->blocks)
            if (is_short(plan, block))
                flatten(f, block);
        plan->f = plan->own = hd_tidy(plan);
    }
    return plan->own;
}
