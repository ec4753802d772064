/* Decides which array expressions are stored in a local array after all, where Python would compute them.
 *
 *     d = x[i] - x[j]
 *     x[i] -= d
 *     x[j] += d        `d` is stored, since `x` has changed
 *
 * That is so for one whose arrays may be written before it is read, and for one that is put to a use which
 * needs memory, such as `d[0] = 1`. The second kind shows as a typing error. Either way the try is void, and
 * leaves a lesson about the step that made the expression.
 *
 * Whether two arguments overlap is known only at the launch. An expression that depends on that is stored
 * under a MAY_OVERLAP, which the variant for separate arrays folds away.
 */
#include "compiler/lower/expressions.h"

/* The lesson about one step. */
typedef struct {
    bool always;
    HD_LIST(uint64_t) slots; /* of the arguments that must not overlap what it reads */
} need;

typedef HD_LIST(hd_value) values;

static need *need_of(hd_lowering *l, const hd_type *expression)
{
    need *found = hd_map_get(&l->lessons->temporaries, expression->handle);
    if (!found) {
        found = HD_NEW(l->arena, need, 1);
        hd_map_set(l->arena, &l->lessons->temporaries, expression->handle, found);
    }
    return found;
}

/* These two return whether the lesson is new. */
static bool store_always(hd_lowering *l, const hd_type *type)
{
    if (hd_is_expression(type)) {
        bool is_new = type->handle && !need_of(l, type)->always;
        if (is_new)
            need_of(l, type)->always = true;
        return is_new;
    }
    bool learned = false;
    int count = hd_is_compound(type) ? type->count : type->kind == HD_CONFLICT && type->items ? 2 : 0;
    for (int i = 0; i < count; i++)
        learned |= store_always(l, type->items[i]);
    return learned;
}

static bool store_if_overlapped(hd_lowering *l, const hd_type *expression, uint64_t slot)
{
    need *known = need_of(l, expression);
    HD_EACH (other, known->slots)
        if (other == slot)
            return false;
    HD_PUSH(l->arena, known->slots, slot);
    return true;
}

/* An instruction that does nothing, but keeps a place in the code. */
static hd_inst *add_mark(hd_lowering *l)
{
    return hd_op1(l->f, HD_OP_HIDE, hd_op1(l->f, HD_OP_HIDE, hd_index(l, 0)));
}

static void find_expressions(hd_lowering *l, hd_value value, values *found)
{
    if (hd_is_expression(value.type)) {
        HD_PUSH(l->arena, *found, value);
    } else if (hd_is_compound(value.type)) {
        const hd_value *items = hd_items(l, value);
        for (int i = 0; i < value.type->count; i++)
            find_expressions(l, items[i], found);
    }
}

void hd_note_operands(hd_lowering *l, int count, const hd_value *operands)
{
    if (!l->has_expressions || l->frame->code->internal)
        return;
    l->operand_count = count;
    l->operands = operands;
    values found = {0};
    for (int i = 0; i < count; i++)
        find_expressions(l, operands[i], &found);
    if (found.count && l->f->block)
        hd_map_set(l->arena, &l->readings, add_mark(l), hd_copy(l->arena, &found, sizeof found));
}

static hd_value may_be_overlapped(hd_lowering *l, hd_value expression, const need *known)
{
    hd_value arrays = hd_expression_arrays(l, expression);
    hd_inst *any = hd_integer(l->f, HD_BOOL, false);
    HD_EACH (slot, known->slots)
        for (int i = 0; i < arrays.type->count; i++) {
            hd_inst *bases[] = {hd_unpinned(l->f, HD_OP_PARAM, HD_PTR, slot),
                                hd_item(arrays, i).parts[HD_ARRAY_BASE]};
            hd_inst model = {.op = HD_OP_MAY_OVERLAP, .type = HD_BOOL, .count = 2, .args = bases};
            any = hd_op2(l->f, HD_OP_OR, any, hd_add(l->f, model));
        }
    return hd_number(l, any);
}

hd_value hd_track_result(hd_lowering *l, const hd_step *step, hd_value result)
{
    /* A view has its parent's step already, so that both come to share one array. */
    if (!hd_is_expression(result.type) || result.type->handle || l->frame->code->internal || !l->f->block)
        return result;
    const need *known = hd_map_get(&l->lessons->temporaries, step);
    if (known && known->always)
        return hd_call_library(l, "expressions.stored", 1, &result);
    if (known)
        result = hd_call_library(l, "expressions.stored_if", 2,
                                 (hd_value[]){result, may_be_overlapped(l, result, known)});
    if (!l->f->block)
        return result;
    l->has_expressions = true;
    hd_type like = *result.type;
    like.handle = (void *)step;
    hd_value *items = hd_items(l, result);
    items[HD_EXPRESSION_BIRTH] = hd_number(l, add_mark(l));
    return hd_compound_as(l, &like, items);
}

void hd_refuse_expressions(hd_lowering *l, hd_value value)
{
    values found = {0};
    find_expressions(l, value, &found);
    if (!found.count)
        return;
    if (found.at[0].type->handle) {
        l->operand_count = found.count;
        l->operands = found.at;
    }
    hd_type_error(l, "store it in an array first", "this needs an array that is in memory, not %s",
                  hd_name_of(l, found.at[0]));
}

bool hd_store_operands(hd_lowering *l)
{
    bool learned = false;
    for (int i = 0; i < l->operand_count; i++)
        learned |= store_always(l, l->operands[i].type);
    return learned;
}

/* Instructions, each of them once. */
typedef struct {
    hd_insts list;
    hd_map seen;
} sources;

/* Adds the values that `inst` may be a copy of. For a pointer, they are the memories that it may point into.
 */
static void add_sources(hd_lowering *l, sources *found, const hd_inst *inst)
{
    hd_insts pending = {0};
    HD_PUSH(l->arena, pending, (hd_inst *)inst);
    HD_EACH (next, pending) {
        hd_inst *origin = (hd_inst *)hd_origin(next);
        if (hd_map_get(&found->seen, origin))
            continue;
        hd_map_set(l->arena, &found->seen, origin, origin);
        if (origin->op != HD_OP_PHI && origin->op != HD_OP_SELECT)
            HD_PUSH(l->arena, found->list, origin);
        else
            for (int i = origin->op == HD_OP_SELECT; i < origin->count; i++)
                HD_PUSH(l->arena, pending, origin->args[i]);
    }
}

/* What some stretch of code does. */
typedef struct {
    sources written;
    bool syncs, recurses;
} effects;

/* Adds the effects of the instructions before `end`, back to `start` or to the top of the block. Returns
 * whether it met `start`. */
static bool scan_back(hd_lowering *l, effects *found, const hd_block *block, int end, const hd_inst *start)
{
    while (end--) {
        const hd_inst *inst = block->insts.at[end];
        if (inst == start)
            return true;
        if (hd_has(inst, HD_WRITES))
            add_sources(l, &found->written, hd_base(inst));
        found->syncs |= hd_has(inst, HD_SYNCS);
        found->recurses |= inst->op == HD_OP_RECURSE;
    }
    return false;
}

/* The effects on every path from `birth` to the instruction at `position` of `block`. */
static effects effects_since(hd_lowering *l, const hd_inst *birth, const hd_block *block, int position)
{
    effects found = {0};
    HD_LIST(const hd_block *) entered = {0};
    hd_map seen = {0};
    if (!scan_back(l, &found, block, position, birth))
        HD_PUSH(l->arena, entered, block);
    HD_EACH (later, entered)
        HD_EACH (earlier, later->preds) {
            if (hd_map_get(&seen, earlier))
                continue;
            hd_map_set(l->arena, &seen, earlier, earlier);
            if (!scan_back(l, &found, earlier, earlier->insts.count, birth))
                HD_PUSH(l->arena, entered, earlier);
        }
    if (found.syncs) /* other threads may be anywhere in the kernel */
        HD_EACH_INST (inst, l->f)
            if (hd_has(inst, HD_WRITES) && !hd_is_local(hd_origin(hd_base(inst))))
                add_sources(l, &found.written, hd_base(inst));
    return found;
}

static bool guard_against(hd_lowering *l, const hd_type *expression, hd_inst *written, hd_inst *read)
{
    hd_inst *bases[] = {written, read};
    bool is_unassigned = hd_is_const(written) || hd_is_const(read);
    if (is_unassigned ||
        hd_fold(l->f, &(hd_inst){.op = HD_OP_MAY_OVERLAP, .type = HD_BOOL, .count = 2, .args = bases}))
        return false;
    bool are_arguments = written->op == HD_OP_PARAM && read->op == HD_OP_PARAM &&
                         written->number != read->number && written->number < l->slot_count;
    return are_arguments ? store_if_overlapped(l, expression, written->bits) : store_always(l, expression);
}

static bool check_reading(hd_lowering *l, hd_value expression, const hd_block *block, int position)
{
    sources births = {0}, read = {0};
    add_sources(l, &births, expression.parts[HD_EXPRESSION_BIRTH]);
    /* It may then come from an earlier turn of a loop. */
    if (births.list.count != 1 || births.list.at[0]->op != HD_OP_HIDE)
        return store_always(l, expression.type);
    effects since = effects_since(l, births.list.at[0], block, position);
    if (since.recurses)
        return store_always(l, expression.type);
    hd_value arrays = hd_expression_arrays(l, expression);
    for (int i = 0; i < arrays.type->count; i++)
        add_sources(l, &read, hd_item(arrays, i).parts[HD_ARRAY_BASE]);
    bool learned = false;
    HD_EACH (written, since.written.list)
        HD_EACH (memory, read.list)
            learned |= guard_against(l, expression.type, written, memory);
    return learned;
}

bool hd_store_outdated(hd_lowering *l)
{
    if (!l->has_expressions)
        return false;
    bool learned = false;
    HD_EACH (block, l->f->blocks)
        HD_EACH (inst, block->insts) {
            const values *read = hd_map_get(&l->readings, inst);
            for (int i = 0; read && i < read->count; i++)
                learned |= check_reading(l, read->at[i], block, inst_at);
        }
    return learned;
}
