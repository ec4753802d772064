/* Makes one branch of `a and b`, or of `a or b`, in a loop, where `b` is cheap and harmless to compute
 * anyway. A GPU pays more to branch than to compute.
 *
 *     b1: branch a to b2 else b4            b1: v1 = less x, 4
 *     b2: v1 = less x, 4             ->         v2 = and a, v1
 *         branch v1 to b3 else b4               branch v2 to b3 else b4
 */
#include "compiler/ir/edit.h"
#include "compiler/passes/passes.h"

enum { MOST_SPECULATED = 8 };

/* Integer arithmetic is left out, since it may be proved not to overflow only under the first condition. */
static bool is_only_a_test(const hd_block *block)
{
    if (block->preds.count != 1 || block->next_count != 2 || block->insts.count > MOST_SPECULATED)
        return false;
    for (int i = 0; i < block->insts.count - 1; i++) {
        const hd_inst *inst = block->insts.at[i];
        bool adds = inst->op == HD_OP_ADD || inst->op == HD_OP_SUBTRACT || inst->op == HD_OP_NEGATE;
        bool cheap = adds || inst->op == HD_OP_MULTIPLY || inst->op == HD_OP_FMA || inst->op == HD_OP_FABS;
        if (!(cheap && hd_is_float(inst->type)) && hd_ops[inst->op].rule != HD_TEST &&
            inst->op != HD_OP_CONVERT)
            return false;
    }
    return true;
}

typedef struct {
    const hd_block *block;
    int slot;
} edge;

/* Past the blocks that only jump on. */
static edge destination(const hd_block *from, int side)
{
    const hd_block *to = from->next[side];
    if (to->insts.count == 1 && to->next_count == 1 && to->id > from->id)
        return destination(to, 0);
    return (edge){to, from->next_slot[side]};
}

static hd_block *next_with_work(const hd_block *from, int side)
{
    hd_block *to = from->next[side];
    return to->insts.count == 1 && to->next_count == 1 && to->preds.count == 1 && to->id > from->id
               ? next_with_work(to, 0)
               : to;
}

static bool do_the_same(edge a, edge b)
{
    for (int i = 0, count = a.block == b.block ? hd_phi_count(a.block) : 0; i < count; i++)
        if (a.block->insts.at[i]->args[a.slot] != a.block->insts.at[i]->args[b.slot])
            return false;
    return a.block == b.block;
}

/* `on` and `other_on` are the sides by which the two branches go on when neither decides the whole. The first
 * branch then always goes on to the second, which tests both. */
static void join(hd_function *f, hd_block *first, int on, int other_on)
{
    hd_block *second = next_with_work(first, on);
    hd_inst *branch = hd_terminator(second), **a = hd_terminator(first)->args, **b = branch->args;
    hd_insert_before(f, branch);
    hd_inst *alike = on == other_on ? *a : hd_op1(f, HD_OP_NOT, *a);
    *b = hd_op2(f, other_on ? HD_OP_OR : HD_OP_AND, alike, *b);
    *a = hd_integer(f, HD_BOOL, !on);
}

hd_function *hd_join_conditions(hd_kernel_plan *plan)
{
    hd_function *f = hd_editable(plan);
    HD_EACH (first, f->blocks) {
        for (int way = 0; way < 4 && first->loop && first->next_count == 2; way++) {
            int on = way / 2, other_on = way % 2;
            const hd_block *second = next_with_work(first, on);
            if (is_only_a_test(second) &&
                do_the_same(destination(first, !on), destination(second, !other_on))) {
                join(f, first, on, other_on);
                break;
            }
        }
    }
    return hd_rewrite(plan->arena, f, (hd_rewrite_rules){0});
}
