/* `x.name` and `x[key]`, read and written, by the type of `x`. */
#include "compiler/lower/expressions.h"

#include <string.h>

static const hd_value nothing = {0};

static bool is(const char *name, const char *wanted)
{
    return strcmp(name, wanted) == 0;
}

static hd_value literal_if_any(hd_lowering *l, hd_literal literal)
{
    return literal.type ? hd_from_literal(l, literal) : nothing;
}

/* A method is the builtin "family.name", which takes the object first. */
static hd_value method(hd_lowering *l, const char *family, const char *name, hd_value object)
{
    const char *builtin = hd_format(l->arena, "%s.%s", family, name);
    if (name[0] == '_' || !(hd_builtin_named(builtin) || l->host->library(l->host, builtin)))
        return nothing;
    hd_value callee = {.type = hd_static_type(l->arena, HD_BUILTIN, builtin, NULL)};
    return hd_compound(l, HD_BOUND, 2, (hd_value[]){callee, object});
}

static hd_value scaled_tuple(hd_lowering *l, int count, hd_inst *const *numbers, int64_t scale)
{
    hd_value items[HD_MAX_AXES];
    for (int i = 0; i < count; i++)
        items[i] = hd_number(l, hd_op2(l->f, HD_OP_MULTIPLY, numbers[i], hd_index(l, scale)));
    return hd_compound(l, HD_TUPLE, count, items);
}

static hd_value array_attribute(hd_lowering *l, hd_value array, const char *name)
{
    const hd_type *type = array.type, *element = type->element;
    int64_t item_size = hd_element_size(element);
    if (is(name, "shape"))
        return scaled_tuple(l, type->count, hd_shape_of(array), 1);
    if (is(name, "strides"))
        return scaled_tuple(l, type->count, hd_strides_of(array), type->unaligned ? 1 : item_size);
    if (is(name, "size"))
        return hd_number(l, hd_array_size(l, array));
    if (is(name, "nbytes"))
        return hd_number(l, hd_op2(l->f, HD_OP_MULTIPLY, hd_array_size(l, array), hd_index(l, item_size)));
    if (is(name, "ndim") || is(name, "itemsize"))
        return hd_number(l, hd_index(l, is(name, "ndim") ? type->count : item_size));
    if (is(name, "dtype"))
        return (hd_value){.type = hd_dtype_type(l->arena, element)};
    if (is(name, "T"))
        return hd_transposed(l, array);
    if (is(name, "flat"))
        return hd_compound(l, HD_FLAT, 1, &array);
    if (element->kind == HD_NUMBER && is(name, "real"))
        return array;
    if (element->kind == HD_COMPLEX && (is(name, "real") || is(name, "imag"))) {
        hd_field half = {.offset = is(name, "real") ? 0 : item_size / 2,
                         .type = hd_number_type(element->scalar)};
        return hd_array_part(l, array, &half, false);
    }
    const hd_field *field = element->kind == HD_RECORD ? hd_find_field(element, name) : NULL;
    return field ? hd_array_part(l, array, field, false) : method(l, "array", name, array);
}

static hd_value number_attribute(hd_lowering *l, hd_value number, const char *name)
{
    bool has_two = number.type->kind == HD_COMPLEX;
    if (is(name, "real"))
        return hd_number(l, number.parts[0]);
    if (is(name, "imag"))
        return hd_number(l, has_two ? number.parts[1] : hd_integer(l->f, number.type->scalar, 0));
    if (is(name, "dtype"))
        return (hd_value){.type = hd_dtype_type(l->arena, number.type)};
    return method(l, "number", name, number);
}

static hd_value find_attribute(hd_lowering *l, hd_value object, const char *name)
{
    static const char *const bounds[] = {"start", "stop", "step"};
    const hd_type *type = object.type;
    int index = -1;
    if (hd_is_expression(type))
        return hd_expression_attribute(l, object, name);
    switch (type->kind) {
    case HD_NUMBER:
    case HD_COMPLEX: return hd_weak_if_all(l, number_attribute(l, object, name), 1, &object);
    case HD_DATETIME:
    case HD_TIMEDELTA: return method(l, "number", name, object);
    case HD_CHARACTERS: return method(l, "text", name, object);
    case HD_RECORD: {
        const hd_field *field = hd_find_field(type, name);
        return field ? hd_get_field(l, object, field) : nothing;
    }
    case HD_ARRAY: return hd_weakened(l, array_attribute(l, object, name));
    case HD_OBJECT: return literal_if_any(l, l->host->attribute(l->host, type->handle, name));
    case HD_BUILTIN: { /* such as the grid group's `sync` */
        const hd_builtin *member = hd_builtin_named(hd_format(l->arena, "%s.%s", type->text, name));
        return (hd_value){.type = member ? hd_static_type(l->arena, HD_BUILTIN, member->name, NULL) : NULL};
    }
    case HD_DTYPE:
        if (is(name, "itemsize") && hd_is_element(type->element))
            return hd_number(l, hd_index(l, hd_element_size(type->element)));
        if (is(name, "kind") && hd_is_numeric(type->element)) {
            const char *letter = hd_format(l->arena, "%c", hd_kind_letter(type->element));
            return (hd_value){.type = hd_static_type(l->arena, HD_STRING, letter, NULL)};
        }
        return is(name, "type") ? object : nothing;
    case HD_ENUM:
    case HD_INT_ENUM: index = is(name, "value") && type->count == 1 ? 0 : -1; break;
    case HD_TUPLE:
        index = hd_name_index(type, name);
        return index < 0 ? method(l, "tuple", name, object) : hd_item(object, index);
    case HD_VECTOR: index = hd_name_index(type, name); break;
    case HD_RANGE:
    case HD_SLICE:
        index = hd_name_index(&(hd_type){.count = HD_COUNT(bounds), .names = bounds}, name);
        return index < 0                ? nothing
               : type->kind == HD_RANGE ? hd_weakened(l, hd_item(object, index))
                                        : hd_item(object, index);
    default: break;
    }
    return index < 0 ? nothing : hd_item(object, index);
}

hd_value hd_attribute_if_any(hd_lowering *l, hd_value object, const char *name)
{
    object = hd_unwrapped(l, object);
    hd_value own = hd_own_attribute(l, object, name);
    if (own.type)
        return own;
    if (object.type->kind != HD_INT_ENUM || !is(name, "value"))
        object = hd_present(l, object);
    hd_value result = find_attribute(l, object, name);
    return result.type ? result : hd_overloaded_attribute(l, object, name);
}

hd_value hd_get_attribute(hd_lowering *l, hd_value object, const char *name)
{
    hd_value result = hd_attribute_if_any(l, object, name);
    if (!result.type)
        hd_type_error(l, hd_attribute_hint(l, object.type, name), "%s has no attribute '%s'",
                      hd_name_of(l, object), name);
    return result;
}

void hd_set_attribute(hd_lowering *l, hd_value object, const char *name, hd_value value)
{
    const hd_type *type = object.type, *record = type->kind == HD_ARRAY ? type->element : type;
    if (record->kind != HD_RECORD)
        hd_unsupported(l, "only variables, the elements of arrays and the fields of records can change",
                       "kernels do not support changing an attribute");
    hd_set_item(l, object, (hd_value){.type = hd_static_type(l->arena, HD_STRING, name, NULL)}, value);
}

static hd_value look_up(hd_lowering *l, hd_value container, hd_value key)
{
    const hd_type *type = container.type;
    if (key.type->kind != HD_STRING)
        hd_type_error(
            l,
            hd_value_hint(l, type, "use a constant string; for a table of numbers, use a tuple or an array"),
            "cannot index %s with %s", hd_name_of(l, container), hd_name_of(l, key));
    int index = hd_name_index(type, key.type->text);
    hd_value found = type->kind == HD_OBJECT
                         ? literal_if_any(l, l->host->item(l->host, type->handle, key.type->text))
                     : index >= 0 ? hd_item(container, index)
                                  : nothing;
    if (!found.type)
        hd_type_error(l, "check the spelling", "KeyError: %s has no key '%s'", hd_name_of(l, container),
                      key.type->text);
    return found;
}

hd_value hd_get_item(hd_lowering *l, hd_value container, hd_value index)
{
    container = hd_unwrapped(l, container);
    hd_value own = hd_own_method(l, "__getitem__", 2, (hd_value[]){container, index});
    if (own.type)
        return own;
    container = hd_as_sequence(l, container);
    const hd_type *type = container.type;
    if (hd_is_expression(type))
        return hd_expression_get(l, container, index);
    switch (type->kind) {
    case HD_ARRAY:
        if (index.type->kind == HD_STRING && type->element->kind == HD_RECORD)
            return hd_array_part(l, container, hd_need_field(l, type->element, index), false);
        return hd_array_get(l, container, index);
    case HD_FLAT: return hd_array_get(l, hd_item(container, 0), hd_flat_index(l, container, index));
    case HD_RECORD: return hd_get_field(l, container, hd_need_field(l, type, index));
    case HD_TUPLE:
    case HD_LIST:
    case HD_VECTOR: return hd_tuple_get(l, container, index);
    case HD_DICT:
    case HD_OBJECT: return look_up(l, container, index);
    default:
        hd_type_error(
            l,
            hd_is_numeric(type)
                ? hd_sequence_hint(l, container, "there are more indices than axes, or this is not an array")
                : hd_value_hint(l, type, "use a tuple, or pass an array as an argument"),
            "cannot index %s", hd_name_of(l, container));
    }
}

void hd_set_item(hd_lowering *l, hd_value container, hd_value index, hd_value value)
{
    if (hd_own_method(l, "__setitem__", 3, (hd_value[]){container, index, value}).type)
        return;
    hd_kind kind = container.type->kind;
    if (kind == HD_RECORD)
        hd_set_field(l, container, hd_need_field(l, container.type, index), value);
    else if (kind == HD_FLAT)
        hd_array_set(l, hd_item(container, 0), hd_flat_index(l, container, index), value);
    else if (kind == HD_ARRAY && index.type->kind == HD_STRING)
        hd_array_set(l, hd_get_item(l, container, index), (hd_value){.type = &hd_ellipsis_type}, value);
    else if (kind == HD_ARRAY)
        hd_array_set(l, container, index, value);
    else
        hd_type_error(
            l, "only arrays can be changed: make one with cuda.local.array, or pass one as an argument",
            "cannot assign to an item of %s", hd_name_of(l, container));
}
