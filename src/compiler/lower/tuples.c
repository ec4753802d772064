/* Indexing and joining tuples, and making dicts. */
#include "compiler/lower/lower.h"

hd_value hd_tuple_concatenate(hd_lowering *l, hd_kind kind, hd_value a, hd_value b)
{
    HD_LIST(hd_value) items = {0};
    for (int side = 0; side < 2; side++) {
        hd_value tuple = side ? b : a, *own = hd_items(l, tuple);
        for (int i = 0; i < tuple.type->count; i++)
            HD_PUSH(l->arena, items, own[i]);
    }
    return hd_compound(l, kind, items.count, items.at);
}

hd_value hd_tuple_pick(hd_lowering *l, hd_value tuple, hd_inst *position)
{
    int count = tuple.type->count;
    if (hd_is_const(position) && position->bits < (uint64_t)count)
        return hd_item(tuple, (int)position->number);
    const hd_type *type = count ? tuple.type->items[0] : hd_number_type(HD_I64);
    for (int i = 1; i < count && type; i++)
        type = hd_type_join(l->arena, type, tuple.type->items[i]);
    if (!type)
        hd_type_error(l, "index it with a constant, or give its items one type",
                      "cannot choose at run time among the items of %s", hd_name_of(l, tuple));
    if (!count)
        return hd_number(l, position); /* never reached */

    const hd_value *items = hd_items(l, tuple);
    hd_value picked = {type, HD_NEW(l->arena, hd_inst *, type->part_count)};
    for (int i = 0; i < count; i++) {
        hd_value item = hd_cast(l, items[i], type);
        hd_inst *is_it = hd_op2(l->f, HD_OP_EQUAL, position, hd_integer(l->f, HD_I64, i));
        for (int part = 0; part < type->part_count; part++)
            picked.parts[part] =
                i ? hd_select(l->f, is_it, item.parts[part], picked.parts[part]) : item.parts[part];
    }
    return picked;
}

static hd_value slice_tuple(hd_lowering *l, hd_value tuple, hd_slice span)
{
    if (!hd_is_const(span.start) || !hd_is_const(span.step) || !hd_is_const(span.length))
        hd_type_error(l, "a tuple's length is part of its type: use literals or globals",
                      "a slice of the tuple %s needs constant bounds", hd_name_of(l, tuple));
    int count = span.step->number ? (int)span.length->number : 0;
    hd_value *items = HD_NEW(l->arena, hd_value, count);
    for (int i = 0; i < count; i++)
        items[i] = hd_item(tuple, (int)(span.start->number + i * span.step->number));
    return hd_compound(l, HD_TUPLE, count, items);
}

hd_value hd_tuple_get(hd_lowering *l, hd_value tuple, hd_value index)
{
    hd_inst *length = hd_integer(l->f, HD_I64, tuple.type->count);
    if (index.type->kind == HD_SLICE)
        return slice_tuple(l, tuple, hd_resolve_slice(l, index, length));
    if (index.type->kind == HD_NUMBER && index.type->scalar == HD_BOOL)
        index = hd_cast(l, index, hd_number_type(HD_U8));
    hd_inst *position = hd_position(l, hd_need_integer(l, index, "a tuple's index"), length);
    if (!hd_is_const(position)) {
        hd_raise_if(l, hd_compute(l, HD_OP_LESS_EQUAL, HD_U64, length, position), "IndexError",
                    "tuple index out of range");
        return hd_tuple_pick(l, tuple, position);
    }
    if (position->bits >= length->bits)
        hd_type_error(l, hd_format(l->arena, "its length is %d", tuple.type->count),
                      "tuple index out of range for %s", hd_name_of(l, tuple));
    return hd_item(tuple, (int)position->number);
}

hd_value hd_dict(hd_lowering *l, const hd_type *keys, const hd_value *values)
{
    const char **names = HD_NEW(l->arena, const char *, keys->count + 1);
    hd_value *items = HD_NEW(l->arena, hd_value, keys->count);
    hd_type like = {HD_DICT, .names = names};
    for (int i = 0; i < keys->count; i++) {
        if (keys->items[i]->kind != HD_STRING)
            hd_unsupported(l, "use a tuple or an array",
                           "kernels do not support dicts whose keys are not constant strings");
        int at = hd_name_index(&like, keys->items[i]->text);
        at = at < 0 ? like.count++ : at;
        names[at] = keys->items[i]->text;
        items[at] = values[i];
    }
    return hd_compound_as(l, &like, items);
}
