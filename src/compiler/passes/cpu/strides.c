/* A kernel that is nothing but a grid-stride loop does the same as its body would on a longer grid.
 *
 * On the CPU that is far better: each core then goes through one stretch of memory, with no loop in the way.
 * But a thread's turns then run in any order, so none may depend on another, as those of a running sum do.
 */
#include "compiler/passes/passes.h"

enum { DEEPEST_OFFSET = 6 };

static bool is_along_x(const hd_inst *inst, hd_op op)
{
    return inst->op == op && inst->number == 0;
}

/* The other operand, if one is the floating value `op` along x. */
static const hd_inst *beside(const hd_inst *inst, hd_op of, hd_op op)
{
    if (inst->op != of || !inst->proved)
        return NULL;
    return is_along_x(inst->args[0], op)   ? inst->args[1]
           : is_along_x(inst->args[1], op) ? inst->args[0]
                                           : NULL;
}

static bool is_times_block(const hd_inst *inst, hd_op op)
{
    const hd_inst *factor = inst ? beside(inst, HD_OP_MULTIPLY, HD_OP_BLOCK_DIM) : NULL;
    return factor && is_along_x(factor, op);
}

/* Whether `counter` goes from the thread's position by the grid's size, and nothing else knows of either. */
static bool strides_alone(const hd_function *f, const hd_inst *counter)
{
    const hd_inst *position = counter->args[0], *next = counter->args[1];
    const hd_inst *start = beside(position, HD_OP_ADD, HD_OP_THREAD_INDEX);
    if (!is_times_block(start, HD_OP_BLOCK_INDEX) || next->op != HD_OP_ADD || !next->proved ||
        next->args[0] != counter || !is_times_block(next->args[1], HD_OP_GRID_DIM))
        return false;
    for (int i = 1; i < counter->count; i++)
        if (counter->args[i] != next)
            return false;
    const hd_inst *stride = next->args[1];
    HD_EACH_INST (inst, f)
        for (int i = 0; i < inst->count; i++) {
            const hd_inst *arg = inst->args[i];
            bool knows = is_along_x(arg, HD_OP_BLOCK_INDEX) || is_along_x(arg, HD_OP_GRID_DIM) ||
                         arg == start || arg == position || arg == stride || arg == next;
            bool may = inst == counter || inst == start || inst == position || inst == stride || inst == next;
            if ((knows && !may) || arg->op == HD_OP_STORAGE || arg->op == HD_OP_DYNAMIC_SHARED)
                return false;
        }
    return true;
}

/* Whether all that the kernel does is in the loop's body, and no turn ends the loop or waits for another. */
static bool turns_are_apart(const hd_function *f, const hd_block *header)
{
    const hd_block *body = header->next[0];
    HD_EACH_INST (inst, f) {
        const hd_block *block = inst->block;
        if (!hd_dominates(body, block)) {
            bool only_ends =
                inst->op == HD_OP_JUMP || inst->op == HD_OP_RETURN || inst == hd_terminator(header);
            if (!only_ends && hd_ops[inst->op].effects != HD_PURE)
                return false;
        } else if (hd_has(inst, HD_ENDS)) {
            for (int side = 0; side < block->next_count; side++)
                if (block->next[side] != header && !hd_dominates(body, block->next[side]))
                    return false;
            if (!block->next_count)
                return false;
        } else if (hd_has(inst, HD_ACTS) && hd_ops[inst->op].rule != HD_ACCESS) {
            return false;
        }
    }
    return true;
}

static bool is_same_each_turn(const hd_inst *inst, int depth)
{
    bool same = !inst->block || (depth && hd_ops[inst->op].effects == HD_PURE && inst->op != HD_OP_PHI);
    for (int i = 0; same && i < inst->count; i++)
        same = is_same_each_turn(inst->args[i], depth - 1);
    return same;
}

/* Whether no two turns of a thread have the same `offset`. A stride that is not known may be 0. */
static bool is_new_each_turn(const hd_inst *offset, const hd_inst *counter)
{
    hd_inst *const *args = offset->args;
    if (offset->op == HD_OP_CONVERT)
        return hd_scalars[offset->type].size >= 4 && hd_is_integer(offset->type) &&
               is_new_each_turn(args[0], counter);
    bool unit_step = offset->op == HD_OP_OFFSET && hd_is_const(args[2]) && args[2]->bits == 1;
    if (offset->op != HD_OP_ADD && offset->op != HD_OP_SUBTRACT && !unit_step)
        return offset == counter;
    for (int side = 0; side < 2; side++)
        if (is_same_each_turn(args[!side], DEEPEST_OFFSET))
            return is_new_each_turn(args[side], counter);
    return false;
}

/* Floats would round differently in another order. */
static bool commutes(const hd_inst *write)
{
    switch (hd_is_integer(write->type) ? write->op : HD_OP_COUNT) {
    case HD_OP_ATOMIC_ADD:
    case HD_OP_ATOMIC_AND:
    case HD_OP_ATOMIC_OR:
    case HD_OP_ATOMIC_XOR:
    case HD_OP_ATOMIC_MIN:
    case HD_OP_ATOMIC_MAX: return true;
    default: return false;
    }
}

/* Whether each turn has an element of the written array to itself, or all only combine values into it. */
static bool suits_any_order(const hd_function *f, const hd_inst *write, const hd_inst *counter)
{
    bool own = is_new_each_turn(write->args[1], counter), combined = commutes(write);
    HD_EACH_INST (inst, f)
        for (int i = 0; i < inst->count; i++) {
            combined &= inst->args[i] != write;
            if (inst->args[i] != write->args[0])
                continue;
            bool same_elements = hd_ops[inst->op].rule == HD_ACCESS && inst->op != HD_OP_ADDRESS &&
                                 !inst->number && inst->args[2] == write->args[2];
            own &= same_elements && inst->args[1] == write->args[1];
            combined &= same_elements && inst->op == write->op && inst->type == write->type;
        }
    return own || combined;
}

static bool turns_commute(const hd_function *f, const hd_inst *counter, const bool *alone)
{
    HD_EACH_INST (inst, f)
        if (hd_has(inst, HD_WRITES) && (inst->args[0]->op != HD_OP_PARAM || !alone[inst->args[0]->number] ||
                                        !suits_any_order(f, inst, counter)))
            return false;
    return true;
}

hd_function *hd_unstride(hd_kernel_plan *plan)
{
    hd_function *f = hd_editable(plan);
    hd_block *header = f->blocks.count > 1 ? f->blocks.at[1] : NULL;
    if (!header || header->loop_end < 0 || header->next_count != 2 || hd_phi_count(header) != 1)
        return f;
    hd_inst *counter = header->insts.at[0];
    const hd_inst *test = hd_terminator(header)->args[0];
    if (counter->type != HD_I32 || test->op != HD_OP_LESS || test->args[0] != counter)
        return f;
    const hd_inst *bound = test->args[1]->op == HD_OP_CONVERT ? test->args[1]->args[0] : test->args[1];
    if ((bound->op != HD_OP_PARAM && !hd_is_const(bound)) || !strides_alone(f, counter) ||
        !turns_are_apart(f, header) || !turns_commute(f, counter, plan->assumed->alone))
        return f;
    for (int i = 1; i < header->preds.count; i++) {
        hd_terminator(header->preds.at[i])->op = HD_OP_RETURN;
        header->preds.at[i]->next_count = 0;
    }
    header->preds.count = counter->count = 1;
    hd_function_analyze(f);
    f = hd_rewrite(plan->arena, f, (hd_pass){.name = "unstriding"});
    plan->grid_limit = hd_unpinned(f, bound->op, bound->type, bound->bits);
    return f;
}
