/* Indexing and joining tuples, and making dicts. */
#include "compiler/lower/by_value.h"

#include <string.h>

/* The lists behind the result of a concatenation. Each tuple that points into them sees only its own start.
 */
typedef struct {
    HD_LIST(const hd_type *) items;
    HD_LIST(hd_scalar) scalars;
    hd_insts parts;
    int size; /* as hd_count_items has it */
} growing_tuple;

static void append_items(hd_lowering *l, growing_tuple *tuple, hd_value more)
{
    tuple->size = hd_count_items(l, tuple->size, more.type);
    for (int i = 0; i < more.type->count; i++)
        HD_PUSH(l->arena, tuple->items, more.type->items[i]);
    for (int part = 0; part < more.type->part_count; part++) {
        HD_PUSH(l->arena, tuple->scalars, more.type->parts[part]);
        HD_PUSH(l->arena, tuple->parts, more.parts[part]);
    }
}

/* CPython builds a long tuple one item at a time, and so does `*`. To keep that linear, `b` is added in place
 * if `a` is the result of a concatenation to which nothing has been added since. */
hd_value hd_tuple_concatenate(hd_lowering *l, hd_kind kind, hd_value a, hd_value b)
{
    growing_tuple *tuple = hd_map_get(&l->growing, a.type);
    if (!tuple || tuple->items.count != a.type->count || tuple->parts.at != a.parts) {
        tuple = HD_NEW(l->arena, growing_tuple, 1);
        append_items(l, tuple, a);
    }
    append_items(l, tuple, b);
    hd_type *type = HD_NEW(l->arena, hd_type, 1);
    *type = (hd_type){kind, .count = tuple->items.count, .items = tuple->items.at,
                      .part_count = tuple->parts.count, .parts = tuple->scalars.at};
    hd_map_set(l->arena, &l->growing, type, tuple);
    return (hd_value){type, tuple->parts.at};
}

hd_value hd_tuple_pick(hd_lowering *l, hd_value tuple, hd_inst *position)
{
    int count = tuple.type->count;
    if (hd_is_const(position) && position->bits < (uint64_t)count)
        return hd_item(tuple, (int)position->number);
    const hd_type *type = count ? tuple.type->items[0] : hd_number_type(HD_I64);
    for (int i = 1; i < count && type; i++) {
        hd_note_join(l, l->f->place, "the item of this tuple", type, tuple.type->items[i],
                     (hd_insts){.at = tuple.parts, .count = tuple.type->part_count});
        type = hd_type_join(l->arena, type, tuple.type->items[i]);
    }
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
    if (index.type->kind == HD_STRING && tuple.type->text &&
        strcmp(tuple.type->text, HD_RECORD_BY_VALUE) == 0)
        return hd_get_attribute(l, tuple, index.type->text);
    if (index.type->kind == HD_NUMBER && index.type->scalar == HD_BOOL)
        index = hd_cast(l, index, hd_number_type(HD_U8));
    hd_inst *position = hd_resolve_index(l, hd_need_integer(l, index, "a tuple's index"), length);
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

/* A dict that is being made, with room for all its entries. */
typedef struct {
    const char **names;
    hd_value *items;
    int count;
} entries;

static entries new_entries(hd_lowering *l, int room)
{
    return (entries){HD_NEW(l->arena, const char *, room + 1), HD_NEW(l->arena, hd_value, room), 0};
}

static void set_entry(entries *dict, const char *name, hd_value value)
{
    int at = hd_name_index(&(hd_type){.count = dict->count, .names = dict->names}, name);
    at = at < 0 ? dict->count++ : at;
    dict->names[at] = name;
    dict->items[at] = value;
}

static hd_value as_dict(hd_lowering *l, entries dict)
{
    return hd_compound_as(l, &(hd_type){HD_DICT, .count = dict.count, .names = dict.names}, dict.items);
}

hd_value hd_dict(hd_lowering *l, const hd_type *keys, const hd_value *values)
{
    entries dict = new_entries(l, keys->count);
    for (int i = 0; i < keys->count; i++) {
        if (keys->items[i]->kind != HD_STRING)
            hd_unsupported(l, "use a tuple or an array",
                           "kernels do not support dicts whose keys are not constant strings");
        set_entry(&dict, keys->items[i]->text, values[i]);
    }
    return as_dict(l, dict);
}

hd_value hd_dict_merge(hd_lowering *l, hd_value earlier, hd_value later)
{
    entries dict = new_entries(l, earlier.type->count + later.type->count);
    for (const hd_value *items = hd_items(l, earlier); dict.count < earlier.type->count; dict.count++) {
        dict.names[dict.count] = earlier.type->names[dict.count];
        dict.items[dict.count] = items[dict.count];
    }
    const hd_value *items = hd_items(l, later);
    for (int i = 0; i < later.type->count; i++)
        set_entry(&dict, later.type->names[i], items[i]);
    return as_dict(l, dict);
}
