/* Gives a `while` loop over a counter the form of a `for` loop, which is the only one that the other passes
 * know. CPython before 3.14 tests such a loop once before it and then at the end of each turn. This undoes
 * that rotation.
 *
 *     if start < n:
 *         do: ...; i += step      ->      while i < n: ...; i += step
 *         while i < n
 */
#include "compiler/ir/edit.h"
#include "compiler/passes/passes.h"

/* A loop whose last branch tests the next value of an induction variable. */
typedef struct {
    const hd_ir_loop *loop;
    hd_block *last, *exit;
    hd_block *guard; /* it ends in the test for the first turn; NULL if that is a constant */
    hd_inst *test, *counter;
    int side;  /* the operand of the test that is the counter */
    bool stay; /* the test's value for going round again */
} rotated_loop;

static bool find_test(const hd_ir_loop *loop, rotated_loop *found)
{
    const hd_block *latch = loop->latch;
    hd_block *last = latch->preds.at[0];
    if (latch == loop->header || latch->insts.count > 1 || latch->preds.count > 1 || last->next_count != 2)
        return false;
    bool stay = last->next[0] == latch;
    hd_inst *test = hd_condition(hd_terminator(last));
    *found = (rotated_loop){loop, last, last->next[stay], .test = test, .stay = stay};
    if (hd_in_loop(loop, found->exit) || found->exit->preds.count > 1 ||
        (test->op != HD_OP_LESS && test->op != HD_OP_LESS_EQUAL))
        return false;
    hd_induction induction;
    for (int i = hd_phi_count(loop->header) - 1; i >= 0; i--)
        for (found->side = 0; found->side < 2; found->side++) {
            found->counter = loop->header->insts.at[i];
            if (hd_find_induction(found->counter, &induction) && induction.next == test->args[found->side] &&
                !hd_in_loop(loop, test->args[!found->side]->block))
                return true;
        }
    return false;
}

/* Whether the test is known to let the first turn run. */
static bool holds_on_entry(hd_function *f, rotated_loop *r)
{
    hd_inst *args[2], first = *r->test;
    args[r->side] = r->counter->args[HD_ENTERING];
    args[!r->side] = r->test->args[!r->side];
    first.args = args;
    const hd_inst *folded = hd_fold(f, &first);
    if (folded)
        return folded->bits == r->stay;
    for (const hd_block *block = r->loop->header->dominator; block->dominator; block = block->dominator) {
        hd_block *before = r->guard = block->dominator;
        const hd_inst *guard =
            block->preds.count == 1 && before->next_count == 2 ? hd_condition(hd_terminator(before)) : NULL;
        if (guard && guard->op == first.op && guard->args[0] == args[0] && guard->args[1] == args[1])
            return (block == before->next[0]) == r->stay;
    }
    return false;
}

/* The header's phi that takes `value` into the next turn, or NULL. */
static hd_inst *carrier_of(const hd_ir_loop *loop, const hd_inst *value)
{
    for (int i = hd_phi_count(loop->header) - 1; i >= 0; i--)
        if (loop->header->insts.at[i]->args[HD_RETURNING] == value)
            return loop->header->insts.at[i];
    return NULL;
}

/* Once the loop ends at its header, the code after it finds the last turn's values in the phis. Returns false
 * if one of them is not there, or if that code is also reached by another way out. It changes nothing unless
 * `commit` is set. */
static bool pass_values_on(hd_arena *arena, const hd_function *f, const rotated_loop *r, bool commit)
{
    bool *follows = HD_NEW(arena, bool, f->blocks.count); /* the exit leads to it */
    follows[r->exit->id] = true;
    HD_EACH (block, f->blocks)
        for (int side = 0; follows[block->id] && side < block->next_count; side++)
            follows[block->next[side]->id] |= block->next[side]->id > block->id;
    HD_EACH_INST (user, f)
        for (int i = 0; i < user->count; i++) {
            const hd_block *at = user->op == HD_OP_PHI ? user->block->preds.at[i] : user->block;
            if (!follows[at->id] || !hd_in_loop(r->loop, user->args[i]->block))
                continue;
            if (!hd_dominates(r->exit, at) || !carrier_of(r->loop, user->args[i]))
                return false;
            if (commit)
                user->args[i] = carrier_of(r->loop, user->args[i]);
        }
    return true;
}

static bool only_passes_on(const hd_block *block)
{
    return block->insts.count == 1 && block->next_count == 1;
}

/* The last block of the empty ones that start at `block`. */
static const hd_block *skip_empty(const hd_block *block)
{
    while (only_passes_on(block) && only_passes_on(block->next[0]) && block->next[0]->id > block->id)
        block = block->next[0];
    return block;
}

static bool only_returns(const hd_block *block)
{
    block = only_passes_on(block) ? block->next[0] : block;
    return block->insts.count == 1 && block->insts.at[0]->op == HD_OP_RETURN && !block->insts.at[0]->count;
}

/* Whether the loop, once it is tested at its header, does, in no turns, just what skipping it does. */
static bool guard_is_needless(const rotated_loop *r)
{
    const hd_block *header = r->loop->header, *entry = r->guard->next[!r->stay];
    const hd_block *skipped = skip_empty(r->guard->next[r->stay]), *left = skip_empty(r->exit);
    if (!only_passes_on(entry) || skip_empty(entry)->next[0] != header)
        return false;
    if (only_returns(skipped) && only_returns(left))
        return true;
    if (!only_passes_on(skipped) || !only_passes_on(left) || skipped->next[0] != left->next[0])
        return false;
    for (int i = hd_phi_count(left->next[0]) - 1; i >= 0; i--) {
        hd_inst *const *values = left->next[0]->insts.at[i]->args;
        const hd_inst *after = values[left->next_slot[0]], *without = values[skipped->next_slot[0]];
        if ((after->block == header ? after->args[HD_ENTERING] : after) != without)
            return false;
    }
    return true;
}

static void test_at_header(hd_function *f, const rotated_loop *r)
{
    hd_block *header = r->loop->header;
    hd_inst *args[2];
    args[r->side] = r->counter;
    args[!r->side] = r->test->args[!r->side];
    hd_replace_branch_with_jump(f, r->last, !r->stay);
    hd_block *body = hd_split_block(f, header, hd_phi_count(header));
    f->place = r->test->place;
    hd_branch(f, hd_op2(f, r->test->op, args[0], args[1]), r->stay ? body : r->exit,
              r->stay ? r->exit : body);
    hd_function_analyze(f);
}

static bool find_rotated(const hd_function *f, hd_function *constants, rotated_loop *found)
{
    HD_EACH (loop, f->loops)
        if (loop->header->insts.at[hd_phi_count(loop->header)]->op != HD_OP_POLL && find_test(loop, found) &&
            holds_on_entry(constants, found) && pass_values_on(constants->arena, f, found, false))
            return true;
    return false;
}

hd_function *hd_unrotate(hd_kernel_plan *plan)
{
    enum { MOST_LOOPS = 32 }; /* each costs a walk over the function */
    rotated_loop r;
    hd_function *constants = hd_function_new(plan->arena);
    if (!find_rotated(plan->f, constants, &r))
        return NULL;
    hd_function *f = hd_editable(plan);
    for (int count = 0; count < MOST_LOOPS && find_rotated(f, constants, &r); count++) {
        pass_values_on(f->arena, f, &r, true);
        bool drops_guard = r.guard && guard_is_needless(&r);
        test_at_header(f, &r);
        if (drops_guard)
            hd_terminator(r.guard)->args[0] = hd_integer(f, HD_BOOL, r.stay);
    }
    plan->f = f;
    return hd_tidy(plan);
}
