/* In Python a loop uses its iterator up. Here an iterator is a value, and a second loop would start again, so
 * each may be taken only once: looped over, passed to a function, or put in a tuple. */
#include "compiler/lower/lower.h"

#include <string.h>

static bool holds_iterator(const hd_type *type)
{
    bool holds = type->kind == HD_ZIP || type->kind == HD_INDICES;
    for (int i = 0; !holds && hd_is_compound(type) && i < type->count; i++)
        holds = holds_iterator(type->items[i]);
    return holds;
}

/* What reversed() gives has the type of its sequence, so only the call tells. */
static bool is_reversal(hd_lowering *l, const hd_inst *inst)
{
    for (int i = 0; hd_step_of(inst, HD_STEP_CALL) && i < 2; i++) {
        const hd_type *callee = hd_value_of(l, inst->args[i]).type;
        if (callee->kind == HD_BUILTIN && strcmp(callee->text, "reversed") == 0)
            return true;
    }
    return false;
}

/* `a.flat` is also an array to index, so only a loop takes it. */
static bool takes(const hd_inst *inst, bool is_flat)
{
    if (is_flat || inst->op != HD_OP_PY_STEP)
        return is_flat ? hd_step_of(inst, HD_STEP_ITERATE) != NULL : inst->op == HD_OP_PHI;
    hd_step_kind kind = ((const hd_step *)inst->data)->kind;
    return kind == HD_STEP_ITERATE || (kind >= HD_STEP_GET_ITEM && kind <= HD_STEP_CALL_STAR);
}

/* What the search below needs to know of one untyped function. It is worked out once. */
typedef struct {
    hd_insts *users;        /* by instruction, in order, and once for each operand that it is */
    const hd_block **loops; /* as hd_enclosing_loops gives them */
} uses;

static const uses *uses_in(hd_lowering *l, const hd_function *ssa)
{
    uses *found = hd_map_get(&l->uses_of, ssa);
    if (found)
        return found;
    found = HD_NEW(l->arena, uses, 1);
    found->users = HD_NEW(l->arena, hd_insts, ssa->inst_count);
    found->loops = hd_enclosing_loops(l->arena, ssa);
    HD_EACH_INST (inst, ssa)
        for (int i = 0; i < inst->count; i++)
            HD_PUSH(l->arena, found->users[inst->args[i]->id], inst);
    hd_map_set(l->arena, &l->uses_of, ssa, found);
    return found;
}

/* The id of the last block from which a path can get back to block `id` without making the iterator afresh.
 */
static int last_way_back(const uses *known, const hd_inst *iterator, int id)
{
    int made_in = iterator->block ? iterator->block->id : -1;
    for (const hd_block *loop = known->loops[id]; loop && loop->id > made_in; loop = known->loops[loop->id])
        if (hd_last_back_edge(loop) > id)
            return last_way_back(known, iterator, hd_last_back_edge(loop));
    return id;
}

/* Whether a path from `block` takes it again, before it is made afresh. */
static bool is_taken_again(hd_lowering *l, const hd_block *block, const hd_inst *iterator, bool is_flat)
{
    const uses *known = uses_in(l, l->cursor.function);
    hd_map takers = {0}, seen = {0};
    int last = block->id;
    HD_EACH (user, known->users[iterator->id]) {
        if (!takes(user, is_flat))
            continue;
        if (user->block == block && hd_map_get(&takers, block))
            return true;
        hd_map_set(l->arena, &takers, user->block, user);
        int end = hd_last_back_edge(user->block);
        last = end > last ? end : last;
    }
    last = last_way_back(known, iterator, last);

    HD_LIST(const hd_block *) reached = {0};
    HD_PUSH(l->arena, reached, block);
    HD_EACH (from, reached)
        for (int side = 0; side < from->next_count; side++) {
            hd_block *next = from->next[side];
            if (next == iterator->block || next->id > last || hd_map_get(&seen, next))
                continue;
            if (hd_map_get(&takers, next))
                return true;
            hd_map_set(l->arena, &seen, next, next);
            HD_PUSH(l->arena, reached, next);
        }
    return false;
}

void hd_check_iterators(hd_lowering *l, const hd_inst *inst, const hd_value *args)
{
    for (int i = 0; i < inst->count && !l->frame->code->internal; i++) {
        const hd_inst *given = inst->args[i];
        bool is_flat = args[i].type->kind == HD_FLAT;
        if (!takes(inst, is_flat) || !(is_flat || holds_iterator(args[i].type) || is_reversal(l, given)))
            continue;
        /* An inner function cannot see how often its definer's variable is taken. */
        if ((hd_step_of(given, HD_STEP_CELL) && !is_flat) || is_taken_again(l, inst->block, given, is_flat))
            hd_unsupported(l, "call zip(), enumerate() or the like afresh for each loop",
                           "kernels do not support an iterator that may be used twice");
    }
}
