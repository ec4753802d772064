/* Those of Warp's builtins that the kernel language cannot express, and what its library is made of. */
#include "compiler/lower/warp/warp.h"

#include <string.h>

static hd_value lower_tid(hd_lowering *l, hd_builtin_call call)
{
    hd_value ids = l->thread_ids;
    if (!ids.type)
        hd_type_error(l, "use cuda.grid(), and pass the index on", "wp.tid() needs a kernel under wp.launch");
    const hd_step *next = l->step + 1;
    if (next->kind != HD_STEP_UNPACK)
        return hd_item(ids, 0);
    hd_value *items = HD_NEW(l->arena, hd_value, next->arg);
    for (int i = 0; i < next->arg; i++)
        items[i] = i < ids.type->count ? hd_item(ids, i) : hd_int32(l, 0);
    return hd_compound(l, HD_TUPLE, next->arg, items);
}

static hd_value lower_len(hd_lowering *l, hd_builtin_call call)
{
    if (call.args[0].type->kind == HD_SHAPED)
        return hd_int32(l, hd_rows_of(call.args[0].type));
    call.builtin = hd_builtin_named("len");
    return hd_cast(l, call.builtin->lower(l, call), hd_number_type(HD_I32));
}

static hd_value lower_static(hd_lowering *l, hd_builtin_call call)
{
    for (int i = 0; i < call.args[0].type->part_count; i++)
        if (!hd_is_const(call.args[0].parts[i]))
            hd_type_error(l, "it may use globals, types, and the variables of loops over a constant range",
                          "the argument of wp.static() is not known when compiling");
    return call.args[0];
}

/* tabulate(n, f) is (f(0), ..., f(n - 1)). Each call has a constant argument, so no loop is left. */
static hd_value lower_tabulate(hd_lowering *l, hd_builtin_call call)
{
    int64_t length = hd_need_constant(l, call.args[0], "a length");
    if (length < 0 || length > HD_MAX_PARTS)
        hd_type_error(l, "for more, use an array", "a value cannot hold %lld numbers", (long long)length);
    int count = (int)length;
    hd_value *items = HD_NEW(l->arena, hd_value, count);
    for (int i = 0; i < count; i++) {
        hd_value index = hd_int32(l, i);
        items[i] = l->f->block ? hd_call(l, call.args[1], 1, &index, NULL) : index;
    }
    return hd_compound(l, HD_TUPLE, count, items);
}

/* Whether it is a number, or has items that all hold only numbers. */
static bool holds_only_numbers(const hd_type *type)
{
    if (type->kind == HD_NUMBER || type->kind == HD_INT_ENUM || type->kind == HD_SHAPED)
        return true;
    bool only_numbers = (hd_has_items(type) || type->kind == HD_STRUCT) && type->count;
    for (int i = 0; only_numbers && i < type->count; i++)
        only_numbers = holds_only_numbers(type->items[i]);
    return only_numbers;
}

/* Of all the numbers in its arguments, from the left. */
static hd_value lower_fold(hd_lowering *l, hd_builtin_call call)
{
    for (int i = 0; i < call.count; i++)
        if (!holds_only_numbers(call.args[i].type))
            hd_type_error(l, "check the type of each argument", "%s is not a number, or a vector or its kin",
                          hd_name_of(l, call.args[i]));
    hd_value all = hd_compound(l, HD_TUPLE, call.count, call.args);
    hd_inst *result = all.parts[0];
    for (int i = 1; i < all.type->part_count; i++)
        result = hd_warp_compute(l, call.builtin->op, result, all.parts[i]);
    return hd_number(l, result);
}

static hd_value lower_numbers(hd_lowering *l, hd_builtin_call call)
{
    if (!hd_is_compound(call.args[0].type))
        hd_type_error(l, "check the type of each argument", "%s is not a vector or its kin",
                      hd_name_of(l, call.args[0]));
    return hd_compound(l, HD_TUPLE, call.args[0].type->count, hd_items(l, call.args[0]));
}

static hd_value lower_form(hd_lowering *l, hd_builtin_call call)
{
    const hd_type *type = call.args[0].type;
    const char *form = type->kind == HD_NUMBER || type->kind == HD_INT_ENUM ? "scalar"
                       : type->kind == HD_ARRAY                             ? "array"
                       : type->kind != HD_SHAPED                            ? "other"
                       : type->layout == HD_FORM_VECTOR                     ? "vector"
                       : type->layout == HD_FORM_MATRIX                     ? "matrix"
                       : type->layout == HD_FORM_QUATERNION                 ? "quaternion"
                                                                            : "transform";
    return hd_string(l, form);
}

static hd_value lower_shaped_type(hd_lowering *l, hd_builtin_call call)
{
    const hd_type *number = hd_need_dtype(l, call.args[1]);
    int64_t rows = hd_need_constant(l, call.args[2], "a length");
    int64_t columns = call.count > 3 ? hd_need_constant(l, call.args[3], "a length") : 1;
    if (number->kind != HD_NUMBER || rows < 1 || columns < 1 || rows > HD_MAX_PARTS / 2 / columns)
        hd_type_error(l, "for more, use an array", "a %s holds from 1 to %d numbers", call.args[0].type->text,
                      HD_MAX_PARTS / 2);
    const hd_type *type = hd_shaped_type(l->arena, call.args[0].type->text[0], number, (int)rows,
                                         call.count > 3 ? (int)columns : 0);
    return (hd_value){.type = hd_dtype_type(l->arena, type)};
}

static hd_value lower_where(hd_lowering *l, hd_builtin_call call)
{
    hd_inst *condition = hd_truth(l, call.args[0]);
    hd_value yes = call.args[1], no = call.args[2];
    const hd_type *type = hd_type_join(l->arena, yes.type, no.type);
    if (yes.type->kind == HD_NUMBER && no.type->kind == HD_NUMBER)
        type = hd_number_type(hd_warp_common_type(yes.parts[0], no.parts[0]));
    if (!type)
        hd_type_error(l, "give both one type", "cannot choose between %s and %s", hd_name_of(l, yes),
                      hd_name_of(l, no));
    yes = hd_cast(l, yes, type);
    no = hd_cast(l, no, type);
    hd_value chosen = {type, HD_NEW(l->arena, hd_inst *, type->part_count)};
    for (int i = 0; i < type->part_count; i++)
        chosen.parts[i] = hd_select(l->f, condition, yes.parts[i], no.parts[i]);
    return chosen;
}

bool hd_has_atomic(hd_op op, hd_scalar type, hd_location at)
{
    while (at.base->op == HD_OP_ADDRESS)
        at.base = at.base->args[0];
    bool local = at.base->op == HD_OP_STORAGE && !((const hd_storage *)at.base->data)->shared;
    bool bitwise = op == HD_OP_ATOMIC_AND || op == HD_OP_ATOMIC_OR || op == HD_OP_ATOMIC_XOR;
    return !at.unaligned && !local && !(bitwise && hd_is_float(type)) &&
           (hd_scalars[type].size >= 4 || (hd_is_half(type) && op == HD_OP_ATOMIC_ADD));
}

hd_value hd_negated(hd_lowering *l, hd_value value)
{
    hd_value negated = {value.type, HD_NEW(l->arena, hd_inst *, value.type->part_count)};
    for (int i = 0; i < value.type->part_count; i++)
        negated.parts[i] = hd_compute(l, HD_OP_NEGATE, value.type->scalar, value.parts[i], NULL);
    return negated;
}

hd_value hd_warp_atomic(hd_lowering *l, hd_op op, const hd_type *element, hd_location at, hd_pick pick,
                        hd_value value, const hd_value *compared)
{
    hd_value old = {pick.type, HD_NEW(l->arena, hd_inst *, pick.type->part_count)};
    for (int i = 0; i < pick.type->part_count; i++) {
        hd_location part = hd_picked_location(l, element, at, pick, i);
        hd_inst *args[] = {part.base, part.offset, part.extent, (compared ? *compared : value).parts[i],
                           value.parts[i]};
        old.parts[i] = hd_add(
            l->f, (hd_inst){.op = op, .type = pick.type->scalar, .count = hd_ops[op].arity, .args = args});
    }
    return old;
}

/* The array, an index for each axis, and the values. */
static hd_value lower_atomic(hd_lowering *l, hd_builtin_call call)
{
    hd_op op = call.builtin->op;
    hd_value array = call.args[0];
    const char *name = call.builtin->name + strlen("warp.");
    int indices = call.count - 2 - (op == HD_OP_ATOMIC_CAS);
    if (array.type->kind != HD_ARRAY || array.type->count != indices)
        hd_type_error(l, "pass an array, an integer for each of its axes, and then the value",
                      "%s() cannot pick an element of %s with %d %s", name, hd_name_of(l, array), indices,
                      indices == 1 ? "index" : "indices");
    const hd_type *element = array.type->element;
    hd_location at = hd_array_locate(l, array, hd_compound(l, HD_TUPLE, indices, call.args + 1));
    if ((element->kind != HD_NUMBER && element->kind != HD_SHAPED) || !hd_has_atomic(op, element->scalar, at))
        hd_type_error(l, "atomics need aligned numbers of 32 or 64 bits, in an array that threads share",
                      "%s() cannot work on %s", name, hd_name_of(l, array));
    if (hd_is_float(element->scalar)) /* as wp.min does, they pass a NaN over */
        op = op == HD_OP_ATOMIC_MIN ? HD_OP_ATOMIC_NANMIN : op == HD_OP_ATOMIC_MAX ? HD_OP_ATOMIC_NANMAX : op;
    hd_value compared = hd_cast(l, call.args[indices + 1], element);
    hd_value value = hd_cast(l, call.args[call.count - 1], element);
    return hd_warp_atomic(l, op, element, at, hd_pick_all(l, element),
                          call.builtin->axis ? hd_negated(l, value) : value,
                          op == HD_OP_ATOMIC_CAS ? &compared : NULL);
}

/* clang-format off */
#define ATOMIC(name, id, ...) \
    {"warp.atomic_" name, 3, 7, .lower = lower_atomic, .op = HD_OP_ATOMIC_##id, .keywords = {"arr", "i", "value"}, __VA_ARGS__}
/* clang-format on */

const hd_builtin hd_warp_builtins[] = {
    ATOMIC("add", ADD, .axis = 0),
    ATOMIC("sub", ADD, .axis = 1),
    ATOMIC("min", MIN, .axis = 0),
    ATOMIC("max", MAX, .axis = 0),
    ATOMIC("and", AND, .axis = 0),
    ATOMIC("or", OR, .axis = 0),
    ATOMIC("xor", XOR, .axis = 0),
    ATOMIC("exch", EXCH, .axis = 0),
    {"warp.atomic_cas", 4, 7, .lower = lower_atomic, .op = HD_OP_ATOMIC_CAS,
     .keywords = {"arr", "i", "compare", "value"}},
    {"warp.len", 1, 1, .lower = lower_len},
    {"warp.print", 1, HD_ANY_NUMBER, .lower = hd_lower_warp_print},
    {"warp.printf", 1, HD_ANY_NUMBER, .lower = hd_lower_printf},
    {"warp.static", 1, 1, .lower = lower_static},
    {"warp.tid", 0, 0, .lower = lower_tid},
    {"warp.where", 3, 3, .lower = lower_where, .keywords = {"cond", "value_if_true", "value_if_false"}},

    {"warp.form", 1, 1, .lower = lower_form},
    {"warp.greatest", 1, 2, .lower = lower_fold, .op = HD_OP_MAX},
    {"warp.least", 1, 2, .lower = lower_fold, .op = HD_OP_MIN},
    {"warp.numbers", 1, 1, .lower = lower_numbers},
    {"warp.shaped_type", 3, 4, .lower = lower_shaped_type},
    {"warp.tabulate", 2, 2, .lower = lower_tabulate},
    {"warp.total", 1, 1, .lower = lower_fold, .op = HD_OP_ADD},
    {0},
};
