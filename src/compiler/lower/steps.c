/* What each of Python's operations means, by its operands' types. */
#include "compiler/lower/lower.h"

static hd_value load_name(hd_lowering *l, const hd_step *step)
{
    if (step->kind != HD_STEP_GLOBAL && l->frame->closure.type) {
        hd_value cell = hd_item(hd_item(l->frame->closure, HD_CLOSURE_CELLS), step->arg);
        return step->kind == HD_STEP_CELL ? hd_read_cell(l, cell) : cell;
    }
    hd_literal literal = l->host->name(l->host, l->frame->code, step);
    if (!literal.type)
        hd_type_error(l, "define or import it before the kernel is first compiled",
                      "NameError: name '%s' is not defined", step->name);
    return hd_from_literal(l, literal);
}

static hd_value need_items(hd_lowering *l, hd_value sequence)
{
    sequence = hd_matrix_rows(l, hd_own_items(l, sequence));
    if (!hd_has_items(sequence.type))
        hd_type_error(l, "write the items out", "`*` needs a tuple, not %s", hd_name_of(l, sequence));
    return sequence;
}

/* CPython calls a pair: a callee and NO_SELF in either order, or a callee and its first argument. */
static hd_value call(hd_lowering *l, int count, const hd_value *args, const hd_type *names)
{
    if (args[0].type->kind == HD_NO_SELF || args[1].type->kind == HD_NO_SELF)
        return hd_call(l, args[args[0].type->kind == HD_NO_SELF], count - 2, args + 2, names);
    return hd_call(l, args[0], count - 1, args + 1, names);
}

static hd_value build_dict(hd_lowering *l, const hd_type *keys, int count, const hd_value *args)
{
    if (keys)
        return hd_dict(l, keys, args);
    const hd_type **names = HD_NEW(l->arena, const hd_type *, count / 2);
    hd_value *values = HD_NEW(l->arena, hd_value, count / 2);
    for (int i = 0; i < count; i += 2) {
        names[i / 2] = args[i].type;
        values[i / 2] = args[i + 1];
    }
    return hd_dict(l, hd_compound_type(l->arena, HD_TUPLE, count / 2, names), values);
}

static hd_value need_dict(hd_lowering *l, hd_value dict)
{
    if (dict.type->kind != HD_DICT)
        hd_type_error(l, "name each argument",
                      "`**` needs a dict that is an argument or is made in the kernel, not %s",
                      hd_name_of(l, dict));
    return dict;
}

static hd_value keys_of(hd_lowering *l, hd_value dict)
{
    hd_value *keys = HD_NEW(l->arena, hd_value, dict.type->count);
    for (int i = 0; i < dict.type->count; i++)
        keys[i].type = hd_static_type(l->arena, HD_STRING, dict.type->names[i], NULL);
    return hd_compound(l, HD_TUPLE, dict.type->count, keys);
}

static hd_value merge_dicts(hd_lowering *l, hd_value a, hd_value b)
{
    for (int i = 0; l->step->arg == HD_EXTENDS_KEYWORDS && i < b.type->count; i++)
        if (hd_name_index(a.type, b.type->names[i]) >= 0)
            hd_type_error(l, "give each keyword once", "the call has two values for the keyword '%s'",
                          b.type->names[i]);
    return hd_dict_merge(l, a, b);
}

static hd_value call_star(hd_lowering *l, const hd_value *args)
{
    hd_value all =
        hd_tuple_concatenate(l, HD_TUPLE, hd_compound(l, HD_TUPLE, 2, args), need_items(l, args[2]));
    const hd_type *names = args[3].type->kind == HD_NO_SELF ? NULL : keys_of(l, need_dict(l, args[3])).type;
    all = names ? hd_tuple_concatenate(l, HD_TUPLE, all, args[3]) : all;
    return call(l, all.type->count, hd_items(l, all), names);
}

static void raise_exception(hd_lowering *l, hd_value exception)
{
    if (exception.type->kind != HD_EXCEPTION)
        hd_type_error(l, "raise an exception class, or one called with constants", "cannot raise %s",
                      hd_name_of(l, exception));
    hd_raise_now(l, exception.type->text, exception.type->handle);
}

/* `a += b` is np.add(a, b, a). */
static hd_value update_array(hd_lowering *l, const char *ufunc, const hd_value *args)
{
    hd_value callee = {.type = hd_static_type(l->arena, HD_BUILTIN, ufunc, NULL)};
    return hd_call(l, callee, 3, (hd_value[]){args[0], args[1], args[0]}, NULL);
}

hd_value hd_lower_step(hd_lowering *l, const hd_step *step, int count, const hd_value *args)
{
    const hd_value none = {.type = &hd_none_type};
    l->step = step;
    hd_value special = hd_warp_step(l, step, count, args);
    special = special.type ? special : hd_overloaded_operator(l, step, count, args);
    if (special.type)
        return special;
    switch (step->kind) {
    case HD_STEP_CONSTANT: return hd_from_literal(l, step->literal);
    case HD_STEP_GLOBAL:
    case HD_STEP_CELL:
    case HD_STEP_CELL_OF: return load_name(l, step);
    case HD_STEP_OWN_CELL: return hd_local_cell(l, step);
    case HD_STEP_RELOAD: return *hd_published(l, step->arg);
    case HD_STEP_ATTACH: return hd_attach(l, args[1], step->arg, args[0]);
    case HD_STEP_DICT: return build_dict(l, step->literal.type, count, args);
    case HD_STEP_ATTRIBUTE: return hd_get_attribute(l, args[0], step->name);
    case HD_STEP_SET_FIELD: hd_set_attribute(l, hd_present(l, args[1]), step->name, args[0]); return none;
    case HD_STEP_UNARY: return hd_unary(l, (hd_operator)step->arg, args[0]);
    case HD_STEP_BINARY:
        if (step->name && args[0].type->kind == HD_ARRAY)
            return update_array(l, step->name, args);
        if (step->name && !l->frame->code->internal) /* the library's sum() must use `+`, as Python's does */
            return hd_own_update(l, (hd_operator)step->arg, args);
        return hd_binary(l, (hd_operator)step->arg, args[0], args[1]);
    case HD_STEP_GET_ITEM: return hd_get_item(l, args[0], args[1]);
    case HD_STEP_SET_ITEM: hd_set_item(l, hd_present(l, args[1]), args[2], args[0]); return none;
    case HD_STEP_TUPLE: return hd_compound(l, HD_TUPLE, count, args);
    case HD_STEP_LIST: return hd_compound(l, HD_LIST, count, args);
    case HD_STEP_SLICE:
        return hd_compound(l, HD_SLICE, 3, (hd_value[]){args[0], args[1], count > 2 ? args[2] : none});
    case HD_STEP_EXTEND:
        if (args[0].type->kind == HD_DICT)
            return merge_dicts(l, args[0], need_dict(l, hd_present(l, args[1])));
        return hd_tuple_concatenate(l, HD_LIST, args[0], need_items(l, args[1]));
    case HD_STEP_TO_TUPLE: return hd_compound(l, HD_TUPLE, args[0].type->count, hd_items(l, args[0]));
    case HD_STEP_UNPACK: return hd_unpack(l, hd_own_items(l, args[0]), step->arg);
    case HD_STEP_CALL: return call(l, count, args, step->literal.type);
    case HD_STEP_CALL_STAR: return call_star(l, args);
    case HD_STEP_ITERATE: return hd_iterate(l, args[0]);
    case HD_STEP_HAS_NEXT: return hd_number(l, hd_has_next(l, args[0]));
    case HD_STEP_NEXT: return hd_next(l, args[0]);
    case HD_STEP_RAISE: raise_exception(l, args[0]); return none;
    default: hd_unsupported(l, step->hint, "kernels do not support %s", step->name);
    }
}
