/* Counts a loop's turns by running it on its constants. */
#include "compiler/analysis/analysis.h"

enum { DEEPEST_FOLD = 8 };

typedef struct {
    hd_function *scratch; /* it holds the constants */
    const hd_block *header;
    hd_inst **phis; /* the value of each of the header's in this turn, or NULL if it is unknown */
} simulation;

/* NULL unless `value` is a constant in this turn. */
static hd_inst *evaluate(const simulation *s, const hd_inst *value, int depth)
{
    if (hd_is_const(value))
        return hd_unpinned(s->scratch, HD_OP_CONST, value->type, value->bits);
    for (int i = 0; value->block == s->header && s->header->insts.at[i]->op == HD_OP_PHI; i++)
        if (s->header->insts.at[i] == value)
            return s->phis[i];
    if (!depth || !value->block || value->op == HD_OP_PHI || hd_ops[value->op].effects != HD_PURE ||
        value->count > HD_RANGED_OPERANDS)
        return NULL;
    hd_inst *args[HD_RANGED_OPERANDS], model = *value;
    bool decides = value->type == HD_BOOL && (value->op == HD_OP_AND || value->op == HD_OP_OR), known = true;
    for (int i = 0; i < value->count; i++) {
        args[i] = evaluate(s, value->args[i], depth - 1);
        if (decides && args[i] && args[i]->bits == (value->op == HD_OP_OR))
            return args[i];
        known &= args[i] != NULL;
    }
    model.args = args;
    return known && value->count ? hd_fold(s->scratch, &model) : NULL;
}

/* Whether a branch that each turn passes leaves the loop in this one. */
static bool surely_ends(const simulation *s, const hd_ir_loop *loop)
{
    for (const hd_block *block = loop->latch; hd_in_loop(loop, block); block = block->dominator) {
        if (block->next_count != 2 || block->loop != loop)
            continue;
        const hd_inst *test = evaluate(s, hd_condition(hd_terminator(block)), DEEPEST_FOLD);
        if (test && !hd_in_loop(loop, block->next[!test->bits]))
            return true;
    }
    return false;
}

int hd_count_turns(hd_arena *arena, const hd_ir_loop *loop, int most)
{
    int count = hd_phi_count(loop->header);
    simulation s = {hd_function_new(arena), loop->header, HD_NEW(arena, hd_inst *, count)};
    hd_inst **next = HD_NEW(arena, hd_inst *, count);
    for (int turn = 1; turn <= most; turn++) {
        bool any = false;
        for (int i = 0; i < count; i++) {
            next[i] = evaluate(&s, loop->header->insts.at[i]->args[turn > 1 ? HD_RETURNING : HD_ENTERING],
                               DEEPEST_FOLD);
            any |= next[i] != NULL;
        }
        for (int i = 0; i < count; i++)
            s.phis[i] = next[i];
        if (surely_ends(&s, loop))
            return turn;
        if (!any)
            break;
    }
    return 0;
}
