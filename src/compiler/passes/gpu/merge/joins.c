/* Joins two stores to one item of shared memory into one store under a wider guard.
 *
 *     sh[t] = 0                                where i < n:  v = x[i]
 *     where i < n:  sh[t] = x[i]      ->       sh[t] = select(i < n, v, 0)
 *
 * So are the two sides of an `if` and its `else`. The joined store can be forwarded, or be wide.
 */
#include "compiler/passes/gpu/merge/merge.h"

typedef struct {
    hd_inst *inst;
    const hd_guard *guard;
} guarded_store;

static bool may_interfere(const hd_inst *inst, const hd_inst *store)
{
    return hd_is_access(inst) ? hd_origin(hd_base(inst)) == hd_base(store)
                              : hd_has(inst, HD_SYNCS | HD_MEETS);
}

/* Whether all threads, even those that fail the guards, would find the same item for both. */
static bool have_same_item(hd_tables *tables, const hd_inst *a, const hd_inst *b)
{
    if (b->op != HD_OP_STORE || hd_base(a) != hd_base(b) || hd_counts_bytes(a) != hd_counts_bytes(b) ||
        hd_accessed_type(a) != hd_accessed_type(b))
        return false;
    const int32_t *first = hd_table_of(tables, hd_offset(a)), *second = hd_table_of(tables, hd_offset(b));
    for (int thread = 0; thread < tables->threads; thread++)
        if (first[thread] == HD_UNKNOWN || first[thread] != second[thread])
            return false;
    return true;
}

static bool is_negation(const hd_inst *a, const hd_inst *b)
{
    return a->op == HD_OP_NOT && a->args[0] == b;
}

static bool are_opposite(const hd_guard *a, const hd_guard *b)
{
    return a && b && a->outer == b->outer && (is_negation(a->test, b->test) || is_negation(b->test, a->test));
}

static bool is_arithmetic(const hd_inst *value, int depth)
{
    bool pure =
        depth && hd_ops[value->op].effects == HD_PURE && value->op != HD_OP_PHI && value->type != HD_BOOL;
    for (int i = 0; pure && i < value->count; i++)
        pure = is_arithmetic(value->args[i], depth - 1);
    return pure || !value->block;
}

/* An offset that was computed under a narrower guard is of no use to the other threads. */
static hd_inst *recompute(hd_function *f, hd_inst *value)
{
    if (!value->block)
        return value;
    hd_inst model = *value;
    model.args = HD_NEW(f->arena, hd_inst *, value->count);
    for (int i = 0; i < value->count; i++)
        model.args[i] = recompute(f, value->args[i]);
    return hd_add(f, model);
}

/* Puts the joined store at the start of `step`. */
static void join(hd_function *f, const hd_merge_step *step, guarded_store first, guarded_store second)
{
    f->block = step->code;
    f->before = step->code->insts.count ? step->code->insts.at[0] : NULL;
    f->place = second.inst->place;
    hd_inst *overwrites = hd_integer(f, HD_BOOL, true);
    for (const hd_guard *guard = second.guard; guard != step->guard; guard = guard->outer)
        overwrites = hd_op2(f, HD_OP_AND, guard->test, overwrites);
    hd_inst *args[] = {hd_base(first.inst), recompute(f, hd_offset(first.inst)), hd_extent(first.inst),
                       hd_select(f, overwrites, hd_stored(second.inst), hd_stored(first.inst))};
    hd_inst model = *first.inst;
    model.args = args;
    model.proved &= second.inst->proved;
    hd_add(f, model);
    f->before = NULL;
    hd_remove(first.inst);
    hd_remove(second.inst);
}

/* Looks on from the store that is number `at` in the step `from`. */
static bool join_with_next(hd_merge_kernel *k, int from, int at)
{
    guarded_store first = {k->steps.at[from].code->insts.at[at], k->steps.at[from].guard}, second = {0};
    const hd_guard *wider = first.guard;
    for (int i = from; i < k->steps.count && k->steps.at[i].kind == HD_PLAIN_STEP; i++) {
        const hd_merge_step *step = &k->steps.at[i];
        if (second.inst && step->guard == wider) {
            join(k->f, step, first, second);
            return true;
        }
        for (int next = i == from ? at + 1 : 0; next < step->code->insts.count; next++) {
            hd_inst *inst = step->code->insts.at[next];
            if (!may_interfere(inst, first.inst))
                continue;
            bool opposite = are_opposite(first.guard, step->guard);
            if (second.inst || !have_same_item(k->exact, first.inst, inst) ||
                !(opposite || hd_guard_implies(step->guard, first.guard)))
                return false;
            second = (guarded_store){inst, step->guard};
            wider = opposite ? first.guard->outer : wider;
        }
    }
    return false;
}

static bool is_joinable(const hd_inst *inst)
{
    enum { DEEPEST_OFFSET = 6 };
    return inst->op == HD_OP_STORE && hd_is_shared(hd_base(inst)) && !hd_extent(inst)->block &&
           is_arithmetic(hd_offset(inst), DEEPEST_OFFSET);
}

void hd_join_stores(hd_merge_kernel *k)
{
    HD_EACH (step, k->steps)
        for (int at = 0; at < step.code->insts.count;)
            at += !(is_joinable(step.code->insts.at[at]) && join_with_next(k, step_at, at));
}
