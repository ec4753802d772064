/* Elements as values that refer to no memory: a record is a named tuple, and its subarrays and its runs of
 * characters are plain tuples. */
#include "compiler/lower/by_value.h"

static int length_of(hd_lowering *l, hd_value array)
{
    if (!hd_is_const(hd_shape_of(array)[0]))
        hd_type_error(l, "return a tuple", "the items of an algorithm cannot be arrays");
    int64_t length = hd_shape_of(array)[0]->number;
    return length < HD_MAX_PARTS ? (int)length : HD_MAX_PARTS; /* a tuple of so many is refused */
}

static hd_value characters_of(hd_lowering *l, hd_value text)
{
    hd_location at = {text.parts[HD_ARRAY_BASE], hd_index(l, 0), text.parts[HD_ARRAY_EXTENT],
                      text.type->unaligned};
    hd_inst *length = hd_index(l, text.type->count);
    return hd_array_within(l, at, hd_number_type(text.type->scalar), 1, &length);
}

static hd_value record_by_value(hd_lowering *l, hd_value record)
{
    int count = record.type->count;
    hd_value *items = HD_NEW(l->arena, hd_value, count);
    const char **names = HD_NEW(l->arena, const char *, count + 1);
    for (int i = 0; i < count; i++) {
        names[i] = record.type->fields[i].name;
        items[i] = hd_by_value(l, hd_get_field(l, record, &record.type->fields[i]));
    }
    return hd_compound_as(l, &(hd_type){HD_TUPLE, .count = count, .names = names, .text = HD_RECORD_BY_VALUE},
                          items);
}

hd_value hd_by_value(hd_lowering *l, hd_value value)
{
    value = hd_strengthened(l, hd_present(l, value));
    const hd_type *type = value.type;
    if (type->kind == HD_RECORD)
        return record_by_value(l, value);
    if (type->kind == HD_CHARACTERS)
        return hd_by_value(l, characters_of(l, value));
    if (type->kind == HD_ARRAY && !type->count)
        return hd_by_value(l, hd_array_get(l, value, hd_compound(l, HD_TUPLE, 0, NULL)));
    if (type->kind != HD_ARRAY && type->kind != HD_TUPLE)
        return value;
    bool is_array = type->kind == HD_ARRAY;
    int count = is_array ? length_of(l, value) : type->count;
    hd_value *items = HD_NEW(l->arena, hd_value, count);
    for (int i = 0; i < count; i++)
        items[i] = hd_by_value(l, is_array ? hd_array_get(l, value, hd_number(l, hd_index(l, i)))
                                           : hd_item(value, i));
    return is_array ? hd_compound(l, HD_TUPLE, count, items) : hd_compound_as(l, type, items);
}

static bool is_structure(const hd_type *type)
{
    return hd_has_items(type) || hd_is_warp_value(type);
}

bool hd_converts_by_position(const hd_type *from, const hd_type *to)
{
    if (hd_type_equal(from, to))
        return true;
    if (!is_structure(from) || !is_structure(to))
        return from->kind == to->kind ? hd_is_numeric(to) || hd_is_time(to)
                                      : from->kind == HD_NUMBER && to->kind == HD_COMPLEX;
    bool converts = from->count == to->count;
    for (int i = 0; converts && i < to->count; i++)
        converts = hd_converts_by_position(from->items[i], to->items[i]);
    return converts;
}

hd_value hd_convert_by_position(hd_lowering *l, hd_value value, const hd_type *type)
{
    if (!is_structure(type))
        return hd_cast(l, value, type);
    hd_value *items = hd_items(l, value);
    for (int i = 0; i < type->count; i++)
        items[i] = hd_convert_by_position(l, items[i], type->items[i]);
    return (hd_value){type, hd_compound(l, HD_TUPLE, type->count, items).parts};
}

/* `to` is a record, a run of characters or a subarray. */
static void store_items(hd_lowering *l, hd_value to, hd_value value)
{
    to = to.type->kind == HD_CHARACTERS ? characters_of(l, to) : to;
    for (int i = 0; i < value.type->count; i++) {
        const hd_field *field = to.type->kind == HD_RECORD ? &to.type->fields[i] : NULL;
        hd_value index = hd_number(l, hd_index(l, i)), item = hd_item(value, i);
        if (item.type->kind == HD_TUPLE)
            store_items(l, field ? hd_get_field(l, to, field) : hd_array_get(l, to, index), item);
        else if (field)
            hd_set_field(l, to, field, item);
        else
            hd_array_set(l, to, index, item);
    }
}

void hd_store_by_value(hd_lowering *l, const hd_type *element, hd_location at, hd_value value)
{
    if (hd_is_reference(element))
        store_items(l, hd_load(l, element, at), value);
    else
        hd_store(l, element, at, value);
}

static hd_value convert_like(hd_lowering *l, hd_value value, hd_value like)
{
    const hd_type *type = hd_by_value(l, like).type;
    value = hd_by_value(l, value);
    if (!hd_converts_by_position(value.type, type))
        hd_type_error(l, "give a number for a number, and one value for each field of a struct",
                      "cannot convert %s to %s", hd_name_of(l, value), hd_type_name(l->arena, type));
    return hd_convert_by_position(l, value, type);
}

static hd_value lower_convert_like(hd_lowering *l, hd_builtin_call call)
{
    return convert_like(l, call.args[0], call.args[1]);
}

static hd_location locate_item(hd_lowering *l, hd_value array, hd_value position)
{
    return hd_array_locate(l, array, hd_flat_index(l, hd_compound(l, HD_FLAT, 1, &array), position));
}

static hd_value lower_load_item(hd_lowering *l, hd_builtin_call call)
{
    return hd_by_value(l, hd_load(l, call.args[0].type->element, locate_item(l, call.args[0], call.args[1])));
}

static hd_value lower_store_item(hd_lowering *l, hd_builtin_call call)
{
    const hd_type *element = call.args[0].type->element;
    hd_location at = locate_item(l, call.args[0], call.args[1]);
    hd_store_by_value(l, element, at, convert_like(l, call.args[2], hd_load(l, element, at)));
    return (hd_value){.type = &hd_none_type};
}

const hd_builtin hd_by_value_builtins[] = {
    {"heddle.convert_like", 2, 2, .lower = lower_convert_like},
    {"heddle.load_item", 2, 2, .lower = lower_load_item},
    {"heddle.store_item", 3, 3, .lower = lower_store_item},
    {0},
};
