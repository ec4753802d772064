/* Changing part of a value, as in `v[0] = x` or `a[i].p.y += x`; and a callee's change to an argument.
 *
 * In an array, only that part is written. A variable gets a new value, from a REBIND step. Types alone tell
 * where one is needed, so a try that misses some adds them, and is void.
 */
#include "compiler/lower/warp/warp.h"

struct hd_change {
    const hd_step *rebind;
    hd_pick pick;
    hd_value value;
};

/* What holds the changed parts: a variable, or one element of an array. */
typedef struct {
    int variable;           /* -1 if it is neither, or `element` is set */
    const hd_type *element; /* which lies `at` */
    hd_location at;
    hd_pick pick;
} destination;

/* The operand of the step in hand, counted from its last; within that, `last_key` if there is one. */
static destination find_destination(hd_lowering *l, int from_top, const hd_value *last_key)
{
    hd_assignee assignee = hd_find_assignee(l->frame->code, l->cursor.inst->data, from_top);
    const hd_inst *holder = l->cursor.inst->args[l->cursor.inst->count - 1 - from_top];
    HD_LIST(hd_value) keys = {0}; /* innermost first */
    if (last_key)
        HD_PUSH(l->arena, keys, *last_key);
    for (; assignee.depth && !(keys.count && hd_value_of(l, holder).type->kind == HD_ARRAY);
         assignee.depth--) {
        const hd_step *step = holder->data;
        hd_value key = step->name ? hd_string(l, step->name) : hd_value_of(l, holder->args[1]);
        HD_PUSH(l->arena, keys, key);
        holder = holder->args[0];
    }

    hd_value whole = hd_present(l, hd_value_of(l, holder));
    destination to = {.variable = assignee.variable};
    if (whole.type->kind == HD_ARRAY && keys.count) {
        hd_value index = keys.at[--keys.count];
        to = (destination){-1, whole.type->element, .at = hd_array_locate(l, whole, index)};
    } else if (keys.count && !hd_is_warp_value(whole.type)) {
        return (destination){.variable = -1};
    }
    to.pick = hd_pick_all(l, to.element ? to.element : whole.type);
    while (keys.count) {
        const hd_type *outer = to.pick.type;
        to.pick = hd_pick_within(l, to.pick, keys.at[--keys.count]);
        if (!to.pick.type)
            hd_type_error(l, "check the spelling", "%s has no attribute '%s' to assign",
                          hd_type_name(l->arena, outer), keys.at[keys.count].type->text);
    }
    return to;
}

static const hd_step *rebind_step(hd_lowering *l, int variable)
{
    hd_step *step = (hd_step *)l->step;
    for (const hd_step *rebind = step->rebind; rebind; rebind = rebind->rebind)
        if (rebind->arg == variable)
            return rebind;
    hd_step added = {HD_STEP_REBIND, variable, .place = step->place, .rebind = step->rebind};
    step->rebind = hd_copy(l->arena, &added, sizeof added);
    ((hd_callee *)hd_map_get(&l->lessons->callees, l->frame->code->handle))->ssa = NULL;
    l->again = l->misses_changes = true;
    return step->rebind;
}

static void change(hd_lowering *l, destination to, hd_value value)
{
    value = hd_cast(l, value, to.pick.type);
    for (int i = 0; to.element && i < value.type->part_count; i++)
        hd_access(l, HD_OP_STORE, value.type->parts[i], hd_picked_location(l, to.element, to.at, to.pick, i),
                  value.parts[i]);
    if (to.variable < 0)
        return;
    hd_change made = {rebind_step(l, to.variable), to.pick, value};
    HD_PUSH(l->arena, l->changes, hd_copy(l->arena, &made, sizeof made));
}

hd_value hd_rebind(hd_lowering *l, hd_value variable)
{
    int kept = 0;
    HD_EACH (made, l->changes)
        if (made->rebind == l->step)
            variable = hd_with_picked(l, hd_present(l, variable), made->pick, made->value);
        else
            l->changes.at[kept++] = made;
    l->changes.count = kept;
    return variable;
}

/* CPython gathers the arguments of a long call in a tuple and a dict, as for `*` and `**`. This is the step
 * in `gathered` that takes the argument `from_top`, which becomes its place there; or NULL if it comes
 * earlier. */
static const hd_inst *find_gatherer(hd_lowering *l, const hd_inst *gathered, int *from_top)
{
    for (; hd_step_of(gathered, HD_STEP_EXTEND) || hd_step_of(gathered, HD_STEP_TO_TUPLE);
         gathered = gathered->args[0]) {
        const hd_inst *found = gathered->count == 2 ? find_gatherer(l, gathered->args[1], from_top) : NULL;
        if (found)
            return found;
    }
    const hd_step *dict = hd_step_of(gathered, HD_STEP_DICT);
    int count = hd_value_of(l, gathered).type->count;
    if (*from_top >= count) {
        *from_top -= count;
        return NULL;
    }
    int stride = dict && !dict->literal.type ? 2 : 1; /* keys and values in turn */
    if (!(dict || hd_step_of(gathered, HD_STEP_TUPLE) || hd_step_of(gathered, HD_STEP_LIST)) ||
        gathered->count != count * stride)
        hd_unsupported(l, "write that argument out",
                       "an argument that the callee changes cannot be passed with `*`");
    *from_top *= stride;
    return gathered;
}

void hd_write_back(hd_lowering *l, int from_top, hd_value value, bool only_variables)
{
    const hd_inst *call = l->cursor.inst;
    if (l->step->kind == HD_STEP_CALL_STAR) {
        const hd_inst *taker = find_gatherer(l, call->args[3], &from_top);
        taker = taker ? taker : find_gatherer(l, call->args[2], &from_top);
        if (!taker) /* it is the object of a method */
            hd_unsupported(l, "call a plain function", "a method cannot change its object");
        l->cursor.inst = taker;
    }
    if (!only_variables || !hd_find_assignee(l->frame->code, l->cursor.inst->data, from_top).depth) {
        destination to = find_destination(l, from_top, NULL);
        if (to.pick.type)
            change(l, to, value);
    }
    l->cursor.inst = call;
}

/* In Warp's dialect, `+=` and its kin on memory are atomic. passes/cpu/updates.c undoes that where no other
 * thread can tell. */
static bool update_atomically(hd_lowering *l, destination to, hd_value result)
{
    static const hd_op atomics[HD_PY_NOT + 1] = {[HD_PY_ADD] = HD_OP_ATOMIC_ADD,
                                                 [HD_PY_SUBTRACT] = HD_OP_ATOMIC_ADD,
                                                 [HD_PY_AND] = HD_OP_ATOMIC_AND,
                                                 [HD_PY_OR] = HD_OP_ATOMIC_OR,
                                                 [HD_PY_XOR] = HD_OP_ATOMIC_XOR};
    const hd_type *type = to.pick.type;
    const hd_step *update = l->frame->code->warp && to.element ? hd_find_update(l->step) : NULL;
    if (!type || !update || !atomics[update->arg] || !hd_type_equal(result.type, type) ||
        !hd_has_atomic(atomics[update->arg], type->scalar, to.at))
        return false;
    hd_value operand = hd_cast(l, hd_value_of(l, l->cursor.inst->args[0]->args[1]), type);
    hd_value old = hd_warp_atomic(l, atomics[update->arg], to.element, to.at, to.pick,
                                  update->arg == HD_PY_SUBTRACT ? hd_negated(l, operand) : operand, NULL);
    for (int i = 0; i < type->part_count; i++)
        old.parts[i]->implicit = l->thread_ids.type != NULL;
    return true;
}

bool hd_warp_assign(hd_lowering *l, const hd_value *args)
{
    bool by_item = l->step->kind == HD_STEP_SET_ITEM;
    const hd_type *container = args[1].type;
    bool updates_array = by_item && container->kind == HD_ARRAY && l->frame->code->warp &&
                         hd_find_update(l->step) && args[0].type->kind != HD_ARRAY &&
                         (container->scalar != HD_VOID || hd_is_warp_value(container->element));
    if (!hd_is_warp_value(container) && !updates_array)
        return false;
    hd_value key = by_item ? args[2] : hd_string(l, l->step->name);
    destination to = find_destination(l, by_item, &key);
    if (to.variable < 0 && !to.element)
        hd_type_error(l, "assign it to a variable, and change that",
                      "this %s is a constant or a temporary, and cannot change", hd_name_of(l, args[1]));
    if (!update_atomically(l, to, args[0]))
        change(l, to, args[0]);
    return true;
}
