/* Hides a loop's limit from ptxas if that limit is a negation. When ptxas unrolls such a loop it may drop the
 * sign, and the loop then runs too few turns.
 *
 *     v1 = negate k                v1 = negate k
 *     v2 = less v1, i      ->      v3 = hide_limit v1
 *                                  v2 = less v3, i
 */
#include "compiler/passes/passes.h"

enum { DEEPEST_SUM = 6 };
enum { ADDS = 1, SUBTRACTS = 2 };

/* Whether `value`, taken as a sum, ADDS and whether it SUBTRACTS a term that is not a constant. */
static int signs_of_terms(const hd_inst *value, bool negated, int depth)
{
    value = hd_unconverted(value);
    hd_inst *const *args = value->args;
    switch (depth || hd_is_const(value) ? value->op : HD_OP_COUNT) {
    case HD_OP_CONST: return 0;
    case HD_OP_NEGATE: return signs_of_terms(args[0], !negated, depth - 1);
    case HD_OP_ADD:
    case HD_OP_SUBTRACT:
        return signs_of_terms(args[0], negated, depth - 1) |
               signs_of_terms(args[1], negated != (value->op == HD_OP_SUBTRACT), depth - 1);
    case HD_OP_MULTIPLY:
        for (int side = 0; side < 2; side++)
            if (hd_is_const(args[side]))
                return signs_of_terms(args[!side], negated != (args[side]->number < 0), depth - 1);
        break;
    default: break;
    }
    return negated ? SUBTRACTS : ADDS;
}

/* Whether `value` is an induction variable of `loop`, in this turn or the next. */
static bool find_counter(const hd_ir_loop *loop, const hd_inst *value, hd_induction *counter)
{
    value = hd_unconverted(value);
    for (int i = -1; i < value->count; i++) {
        const hd_inst *phi = i < 0 ? value : value->args[i];
        if (phi->block == loop->header && hd_find_induction(phi, counter) &&
            (i < 0 || counter->next == value))
            return true;
    }
    return false;
}

/* The operand of `test` that is such a limit, or -1. NVRTC may count from 0 in place of `n`, and so turns
 * range(n, n - k, -1) into a loop down to a negation. */
static int negated_limit(const hd_inst *test)
{
    const hd_ir_loop *loop = test->block ? test->block->loop : NULL;
    for (int side = 0; loop && side < 2 && (test->op == HD_OP_LESS || test->op == HD_OP_LESS_EQUAL); side++) {
        hd_induction counter;
        if (!hd_is_signed(test->args[side]->type) || !find_counter(loop, test->args[!side], &counter) ||
            !hd_is_invariant(loop, test->args[side]))
            continue;
        bool descends = hd_is_const(counter.step) && counter.subtracts != (counter.step->number < 0);
        int signs = signs_of_terms(test->args[side], false, DEEPEST_SUM);
        if (signs == SUBTRACTS || (descends && signs & SUBTRACTS))
            return side;
    }
    return -1;
}

static hd_inst *hide(hd_rewriter *r, const hd_inst *old)
{
    int side = negated_limit(old);
    if (side < 0)
        return NULL;
    hd_inst model = hd_mapped_model(r, old);
    model.args[side] = hd_op1(r->to, HD_OP_HIDE_LIMIT, model.args[side]);
    return hd_add(r->to, model);
}

hd_function *hd_hide_negated_limits(hd_kernel_plan *plan)
{
    HD_EACH (loop, plan->f->loops) {
        if (loop->parent || !plan->gpu)
            continue;
        HD_EACH_IN_LOOP (inst, plan->f, loop)
            if (negated_limit(inst) >= 0)
                return hd_rewrite(plan->arena, plan->f, (hd_rewrite_rules){.replace = hide});
    }
    return NULL;
}
