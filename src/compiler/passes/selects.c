/* Computes both sides of a short branch, and selects the results. This is what other compilers call
 * if-conversion.
 *
 *     b1: branch v1 to b2 else b3            b1: v2 = negate x
 *     b2: v2 = negate x               ->         v3 = select v1, v2, x
 *     b3: v3 = phi v2, x
 *
 * Two sides that end by storing to the same element share one store. Threads then never part there, so later
 * passes can run several in lockstep.
 */
#include "compiler/ir/edit.h"
#include "compiler/passes/passes.h"

/* A GPU predicates about this much without a branch anyway. The CPU's branches are cheap while they are
 * predictable, so there only sides with no work qualify, such as those of a swap. */
enum { MOST_COST = 6, MOST_SELECTS = 8, MOST_ROUNDS = 4, DEEPEST_ADDRESS = 6 };

static bool are_same(const hd_inst *a, const hd_inst *b, int depth)
{
    bool same = depth && a->block && a->op == b->op && a->type == b->type && a->bits == b->bits &&
                a->op != HD_OP_PHI && hd_ops[a->op].effects == HD_PURE && a->count == b->count;
    for (int i = 0; same && a != b && i < a->count; i++)
        same = are_same(a->args[i], b->args[i], depth - 1);
    return a == b || same;
}

/* The instruction before a block's terminator, or that itself if there is no other. */
static hd_inst *last_work(const hd_block *block)
{
    return block->insts.at[block->insts.count > 1 ? block->insts.count - 2 : 0];
}

static bool store_alike(const hd_block *yes, const hd_block *no)
{
    const hd_inst *a = last_work(yes), *b = last_work(no);
    bool alike = a->op == HD_OP_STORE && b->op == HD_OP_STORE && a->bits == b->bits &&
                 hd_stored(a)->type == hd_stored(b)->type;
    for (int i = 0; alike && i < HD_ACCESS_VALUE; i++)
        alike = are_same(a->args[i], b->args[i], DEEPEST_ADDRESS);
    return alike;
}

/* Whether `inst` is a part of what `value` computes in the same block. */
static bool feeds(const hd_inst *inst, const hd_inst *value, int depth)
{
    bool found = inst == value;
    for (int i = 0; !found && depth && value->block == inst->block && i < value->count; i++)
        found = feeds(inst, value->args[i], depth - 1);
    return found;
}

/* Whether both sides do `inst` anyway, for the store that they share. */
static bool is_common(const hd_inst *inst, bool shares_store)
{
    const hd_inst *store = last_work(inst->block);
    return shares_store && (inst == store || feeds(inst, hd_base(store), DEEPEST_ADDRESS) ||
                            feeds(inst, hd_offset(store), DEEPEST_ADDRESS));
}

/* What it costs to run `side` needlessly, or more than MOST_COST if that cannot be done. */
static int speculation_cost(const hd_block *side, bool shares_store)
{
    int cost = side->preds.count == 1 && side->next_count == 1 ? 0 : MOST_COST + 1;
    for (int i = 0; i < side->insts.count - 1 && cost <= MOST_COST; i++) {
        const hd_inst *inst = side->insts.at[i];
        bool may_overflow = inst->op == HD_OP_WRAP_INDEX || inst->type == HD_PTR;
        bool is_tied = inst->op == HD_OP_PHI || inst->op == HD_OP_RECEIVE || inst->op == HD_OP_FOREIGN_RESULT;
        if (!is_common(inst, shares_store))
            cost += hd_ops[inst->op].effects != HD_PURE || may_overflow || is_tied ? MOST_COST + 1
                                                                                   : hd_cost_of(inst);
    }
    return cost;
}

/* On the CPU a stray store warns with its line, so there the two stay apart. */
static bool shares_store(const hd_kernel_plan *plan, const hd_block *block)
{
    return plan->assumed->size && store_alike(block->next[0], block->next[1]);
}

static bool is_short(const hd_kernel_plan *plan, const hd_block *block)
{
    if (block->next_count != 2)
        return false;
    const hd_block *yes = block->next[0], *no = block->next[1];
    bool shared = shares_store(plan, block);
    int most = plan->gpu || plan->assumed->size ? MOST_COST : 0, selects = 0;
    if (speculation_cost(yes, shared) + speculation_cost(no, shared) > most || yes->next[0] != no->next[0] ||
        yes->next[0]->is_header)
        return false;
    for (int i = hd_phi_count(yes->next[0]) - 1; i >= 0; i--) {
        const hd_inst *phi = yes->next[0]->insts.at[i];
        if (phi->args[yes->next_slot[0]] != phi->args[no->next_slot[0]])
            selects += phi->type == HD_PTR ? MOST_SELECTS + 1 : 1;
    }
    return selects <= MOST_SELECTS;
}

/* Moves the work of `side` to just before the `branch` that leads to it. A shared store stays. */
static void hoist(hd_function *f, hd_block *side, hd_inst *branch, bool shared)
{
    hd_block *block = branch->block;
    block->insts.count--;
    for (int i = 0; i < side->insts.count - 1; i++) /* the rest was proved only under the condition */
        side->insts.at[i]->proved &= is_common(side->insts.at[i], shared);
    for (int i = 0; i < side->insts.count - 1 - shared; i++) {
        side->insts.at[i]->block = block;
        HD_PUSH(f->arena, block->insts, side->insts.at[i]);
    }
    HD_PUSH(f->arena, block->insts, branch);
    for (int i = 0; i <= shared; i++)
        side->insts.at[i] = side->insts.at[side->insts.count - 1 - shared + i];
    side->insts.count = 1 + shared;
}

/* The branch then always takes its first side, and a rewrite drops the other. */
static void flatten(hd_function *f, hd_block *block, bool shared)
{
    hd_block *yes = block->next[0], *no = block->next[1], *join = yes->next[0];
    hd_inst *branch = hd_terminator(block), **condition = branch->args;
    hoist(f, yes, branch, shared);
    hoist(f, no, branch, shared);
    hd_insert_before(f, branch);
    if (shared) {
        hd_inst *store = last_work(yes);
        store->args[HD_ACCESS_VALUE] = hd_select(f, *condition, hd_stored(store), hd_stored(last_work(no)));
        store->proved = false;
    }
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
                flatten(f, block, shares_store(plan, block));
        plan->f = plan->own = hd_tidy(plan);
    }
    return plan->own;
}
