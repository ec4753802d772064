#include "compiler/ir/ir.h"

static bool args_are(const hd_inst *inst, int first, hd_scalar type)
{
    for (int i = first; i < inst->count; i++)
        if (inst->args[i]->type != type)
            return false;
    return true;
}

static bool well_typed(const hd_inst *inst)
{
    hd_scalar first = inst->count ? inst->args[0]->type : HD_VOID;
    bool real = first == HD_F32 || first == HD_F64;
    switch (hd_ops[inst->op].rule) {
    case HD_SAME:
        return args_are(inst, 0, inst->type) &&
               (inst->op == HD_OP_PHI || inst->type == HD_BOOL || hd_scalars[inst->type].size >= 4);
    case HD_REAL:
    case HD_REAL16: return real && args_are(inst, 0, inst->type);
    case HD_TEST: return inst->type == HD_BOOL && !hd_is_half(first) && args_are(inst, 0, first);
    case HD_REAL_TEST: return inst->type == HD_BOOL && real && args_are(inst, 0, first);
    case HD_ACCESS:
        return first == HD_PTR && hd_is_signed(hd_offset(inst)->type) && hd_extent(inst)->type == HD_I64;
    case HD_GIVEN: break;
    }
    switch (inst->op) {
    case HD_OP_BRANCH: return first == HD_BOOL || first == HD_ANY;
    case HD_OP_SELECT: return first == HD_BOOL && args_are(inst, 1, inst->type);
    case HD_OP_CONVERT:
        return !hd_is_half(first) && !hd_is_half(inst->type) && (!real || hd_is_float(inst->type));
    case HD_OP_TRUNCATE: return real && hd_is_integer(inst->type);
    default: return true;
    }
}

static const char *check_edges(const hd_function *f, const hd_block *block)
{
    if (!block->insts.count)
        return "it is empty";
    hd_op last = hd_terminator(block)->op;
    if (block->next_count != (last == HD_OP_BRANCH ? 2 : last == HD_OP_JUMP))
        return "its successors do not fit its last instruction";
    for (int i = 0; i < block->next_count; i++) {
        const hd_block *next = block->next[i];
        if (next->id >= f->blocks.count || f->blocks.at[next->id] != next)
            return "it jumps out of the function";
        if (next->preds.at[block->next_slot[i]] != block)
            return "a successor does not know it";
        if (next->id <= block->id && !hd_dominates(next, block))
            return "it jumps back to a block that does not dominate it";
    }
    return NULL;
}

/* `seen` marks the instructions before this one in the order. */
static const char *check_inst(const hd_block *block, int index, const bool *seen)
{
    const hd_inst *inst = block->insts.at[index];
    bool is_phi = inst->op == HD_OP_PHI;
    int arity = is_phi ? block->preds.count : hd_ops[inst->op].arity;
    if (inst->block != block)
        return "it names another block";
    if (hd_has(inst, HD_ENDS) != (index == block->insts.count - 1))
        return "a block must end with its only terminator";
    if (is_phi && index > 0 && block->insts.at[index - 1]->op != HD_OP_PHI)
        return "phis must come first";
    if (arity >= 0 && inst->count != arity)
        return "it has the wrong number of operands";
    for (int i = 0; i < inst->count; i++) {
        const hd_inst *arg = inst->args[i];
        if (!arg)
            return "an operand is missing";
        if (arg->block && !(is_phi ? hd_dominates(arg->block, block->preds.at[i])
                                   : seen[arg->id] && hd_dominates(arg->block, block)))
            return "an operand is not computed on every path to it";
    }
    return well_typed(inst) ? NULL : "its types break its rule";
}

/* `around` is the innermost loop whose run of blocks holds `block`, apart from one that it heads. */
static const char *check_loop(const hd_block *block, const hd_ir_loop *around)
{
    const hd_ir_loop *loop = block->loop;
    bool goes_on = !loop, returned_to = false;
    HD_EACH (pred, block->preds)
        returned_to |= pred->id >= block->id;
    if (returned_to != block->is_header || returned_to != (loop && loop->header == block))
        return "it must head a loop exactly if an edge goes back to it";
    if ((returned_to ? loop->parent : loop) != around ||
        (returned_to && around && !hd_in_loop(around, loop->latch)))
        return "its loops are not nested runs of blocks";
    if (returned_to && (block->preds.count != 2 || block->preds.at[HD_ENTERING]->id >= block->id ||
                        block->preds.at[HD_RETURNING] != loop->latch))
        return "a header must have one preheader and one latch";
    if (returned_to && (block->preds.at[HD_ENTERING]->next_count != 1 || loop->latch->next_count != 1))
        return "a preheader and a latch must end in a jump";
    for (int side = 0; loop && side < block->next_count; side++)
        goes_on |= hd_in_loop(loop, block->next[side]);
    return goes_on ? NULL : "it is in a loop, but can only leave it";
}

static _Noreturn void fail(const hd_function *f, const char *stage, const char *what, const hd_block *block,
                           const char *problem)
{
    hd_arena_fail(f->arena, HD_ERR_INTERNAL, "bad IR after %s: %s in block %d: %s", stage, what, block->id,
                  problem);
}

void hd_verify(const hd_function *f, const char *stage)
{
    bool *seen = HD_NEW(f->arena, bool, f->inst_count);
    const hd_ir_loop *around = NULL;
    HD_EACH (block, f->blocks) {
        while (around && !hd_in_loop(around, block))
            around = around->parent;
        const char *problem = check_edges(f, block);
        problem = problem || f->untyped ? problem : check_loop(block, around);
        if (problem)
            fail(f, stage, "the edges", block, problem);
        around = block->loop;
        for (int i = 0; i < block->insts.count; i++) {
            if ((problem = check_inst(block, i, seen)))
                fail(f, stage, hd_ops[block->insts.at[i]->op].name, block, problem);
            seen[block->insts.at[i]->id] = true;
        }
    }
}
