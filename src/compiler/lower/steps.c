/* What each of Python's operations means, by its operands' types. */
#include "compiler/lower/lower.h"

#include <string.h>

static hd_value load_name(hd_lowering *l, const hd_step *step)
{
    hd_literal literal = l->host->name(l->host, l->frame->code, step);
    if (!literal.type)
        hd_type_error(l, "define or import it before the kernel is first compiled",
                      "NameError: name '%s' is not defined", step->name);
    return hd_from_literal(l, literal);
}

static hd_value attribute(hd_lowering *l, hd_value object, const char *name)
{
    static const char *const bounds[] = {"start", "stop", "step"};
    const hd_type *type = object.type;
    hd_value result = {0};
    if (type->kind == HD_ARRAY) {
        result = hd_array_attribute(l, object, name);
    } else if (type->kind == HD_OBJECT) {
        hd_literal literal = l->host->attribute(l->host, type->handle, name);
        result = literal.type ? hd_from_literal(l, literal) : result;
    } else if ((type->kind == HD_DTYPE && strcmp(name, "type") == 0) ||
               (type->kind == HD_NUMBER && strcmp(name, "real") == 0)) {
        result = object;
    } else if (type->kind == HD_NUMBER && strcmp(name, "imag") == 0) {
        result = hd_number(l, hd_integer(l->f, type->scalar, 0));
    } else if (type->kind == HD_BUILTIN) { /* such as the grid group's `sync` */
        const hd_builtin *member = hd_builtin_named(hd_format(l->arena, "%s.%s", type->text, name));
        result.type = member ? hd_static_type(l->arena, HD_BUILTIN, member->name, NULL) : NULL;
    } else if (type->kind == HD_RANGE || type->kind == HD_SLICE) {
        for (int i = 0; i < HD_COUNT(bounds); i++)
            result = strcmp(name, bounds[i]) == 0 ? hd_item(object, i) : result;
    }
    if (!result.type)
        hd_type_error(l,
                      type->kind == HD_ARRAY
                          ? "arrays have shape, strides, size, ndim, dtype, itemsize, nbytes and T"
                          : "check the spelling, and that kernels support it",
                      "%s has no attribute '%s'", hd_name_of(l, object), name);
    return result;
}

static hd_value get_item(hd_lowering *l, hd_value container, hd_value index)
{
    if (container.type->kind == HD_ARRAY)
        return hd_array_get(l, container, index);
    if (container.type->kind == HD_TUPLE)
        return hd_tuple_get(l, container, index);
    hd_type_error(l,
                  container.type->kind == HD_NUMBER
                      ? "there are more indices than axes, or this is not an array"
                      : "use a tuple, or pass an array as an argument",
                  "cannot index %s", hd_name_of(l, container));
}

static void set_item(hd_lowering *l, hd_value container, hd_value index, hd_value value)
{
    if (container.type->kind != HD_ARRAY)
        hd_type_error(
            l, "only arrays can be changed: make one with cuda.local.array, or pass one as an argument",
            "cannot assign to an item of %s", hd_name_of(l, container));
    hd_array_access(l, HD_OP_STORE, container, index, value);
}

static hd_value need_items(hd_lowering *l, hd_value sequence)
{
    sequence = hd_present(l, sequence);
    if (sequence.type->kind != HD_TUPLE && sequence.type->kind != HD_LIST)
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

static hd_value call_star(hd_lowering *l, const hd_value *args)
{
    hd_value all =
        hd_tuple_concatenate(l, HD_TUPLE, hd_compound(l, HD_TUPLE, 2, args), need_items(l, args[2]));
    return call(l, all.type->count, hd_items(l, all), NULL);
}

static void raise_exception(hd_lowering *l, hd_value exception)
{
    if (exception.type->kind != HD_EXCEPTION)
        hd_type_error(l, "raise an exception class, or one called with constants", "cannot raise %s",
                      hd_name_of(l, exception));
    hd_raise_now(l, exception.type->text, exception.type->handle);
}

hd_value hd_lower_step(hd_lowering *l, const hd_step *step, int count, const hd_value *args)
{
    const hd_value none = {.type = &hd_none_type};
    l->step = step;
    switch (step->kind) {
    case HD_STEP_CONSTANT: return hd_from_literal(l, step->literal);
    case HD_STEP_GLOBAL:
    case HD_STEP_CELL: return load_name(l, step);
    case HD_STEP_ATTRIBUTE: return attribute(l, hd_present(l, args[0]), step->name);
    case HD_STEP_UNARY: return hd_unary(l, (hd_operator)step->arg, args[0]);
    case HD_STEP_BINARY: return hd_binary(l, (hd_operator)step->arg, args[0], args[1]);
    case HD_STEP_GET_ITEM: return get_item(l, hd_present(l, args[0]), args[1]);
    case HD_STEP_SET_ITEM: set_item(l, hd_present(l, args[1]), args[2], args[0]); return none;
    case HD_STEP_TUPLE: return hd_compound(l, HD_TUPLE, count, args);
    case HD_STEP_LIST: return hd_compound(l, HD_LIST, count, args);
    case HD_STEP_SLICE:
        return hd_compound(l, HD_SLICE, 3, (hd_value[]){args[0], args[1], count > 2 ? args[2] : none});
    case HD_STEP_EXTEND: return hd_tuple_concatenate(l, HD_LIST, args[0], need_items(l, args[1]));
    case HD_STEP_TO_TUPLE: return hd_compound(l, HD_TUPLE, args[0].type->count, hd_items(l, args[0]));
    case HD_STEP_UNPACK: return hd_unpack(l, hd_present(l, args[0]), step->arg);
    case HD_STEP_CALL: return call(l, count, args, step->literal.type);
    case HD_STEP_CALL_STAR: return call_star(l, args);
    case HD_STEP_ITERATE: return hd_iterate(l, hd_present(l, args[0]));
    case HD_STEP_HAS_NEXT: return hd_number(l, hd_has_next(l, args[0]));
    case HD_STEP_NEXT: return hd_next(l, args[0]);
    case HD_STEP_RAISE: raise_exception(l, args[0]); return none;
    default: hd_unsupported(l, step->hint, "kernels do not support %s", step->name);
    }
}
