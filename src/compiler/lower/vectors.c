/* Warp's vectors, matrices, quaternions, transforms and structs: making them, and picking parts out of them.
 */
#include "compiler/lower/warp/warp.h"

#include <string.h>

enum { POSITION_LENGTH = 3, ROTATION_LENGTH = 4 };

static hd_value make_struct(hd_lowering *l, const hd_type *type, int count, const hd_value *args,
                            const hd_type *names)
{
    hd_value *items = hd_items(l, hd_from_literal(l, (hd_literal){.type = type}));
    for (int i = 0, positional = count - (names ? names->count : 0); i < count; i++) {
        int field = i < positional ? i : hd_name_index(type, names->items[i - positional]->text);
        if (field < 0 || field >= type->count)
            hd_type_error(l, "give its fields, in order or by name", "%s has no field for argument %d",
                          type->text, i + 1);
        items[field] = hd_cast(l, args[i], type->items[field]);
    }
    return hd_compound_as(l, type, items);
}

/* Vectors are a matrix's columns, as they were before Warp dropped that spelling. */
static hd_value make_shaped(hd_lowering *l, const hd_type *type, int count, const hd_value *args)
{
    hd_insts numbers = {0};
    bool by_columns = hd_is_matrix(type) && count == type->size;
    for (int i = 0; i < count; i++) {
        hd_value given = hd_present(l, args[i]);
        bool several = hd_has_items(given.type) || given.type->kind == HD_SHAPED;
        if (hd_is_matrix(given.type) && (given.type->size != type->size || count > 1))
            hd_type_error(l, "pick its rows or its numbers", "cannot make a %s of a %s", type->text,
                          given.type->text);
        by_columns &= given.type->layout == HD_FORM_VECTOR && given.type->count == hd_rows_of(type);
        for (int k = 0; k < (several ? given.type->count : 1); k++) {
            hd_inst *number = hd_need_number(l, several ? hd_item(given, k) : given,
                                             hd_format(l->arena, "an item of a %s", type->text));
            number = hd_convert(l->f, hd_exact(number), type->scalar);
            HD_PUSH(l->arena, numbers, number);
        }
    }
    if (numbers.count > 1 && numbers.count != type->count)
        hd_type_error(l, "give them all, one to fill it with, or none for zeros",
                      "a %s has %d numbers, but got %d", type->text, type->count, numbers.count);
    hd_value made = hd_from_literal(l, (hd_literal){.type = type});
    for (int i = 0; i < type->count && numbers.count; i++) {
        int from = by_columns ? i % count * hd_rows_of(type) + i / count : i;
        made.parts[i] = numbers.at[numbers.count > 1 ? from : 0];
    }
    return made;
}

hd_value hd_make_warp_value(hd_lowering *l, const hd_type *type, int count, const hd_value *args,
                            const hd_type *names)
{
    if (type->kind == HD_STRUCT)
        return make_struct(l, type, count, args, names);
    bool has_position = count && args[0].type->kind == HD_SHAPED && args[0].type->count == POSITION_LENGTH;
    const char *maker =
        type->layout == HD_FORM_TRANSFORM && (names || (count == 1 && has_position)) ? "warp._transform_of"
        : names                                                                      ? "warp._vector_of"
        : hd_is_matrix(type) && count == 3 && args[1].type->layout == HD_FORM_QUATERNION ? "warp._matrix_of"
                                                                                         : NULL;
    if (!maker)
        return make_shaped(l, type, count, args);
    hd_value method[] = {{.type = hd_static_type(l->arena, HD_BUILTIN, maker, NULL)},
                         {.type = hd_dtype_type(l->arena, type)}};
    return hd_call(l, hd_compound(l, HD_BOUND, 2, method), count, args, names);
}

hd_pick hd_pick_all(hd_lowering *l, const hd_type *type)
{
    hd_pick pick = {type, HD_NEW(l->arena, int, type->part_count), .shift = hd_index(l, 0)};
    for (int i = 0; i < type->part_count; i++)
        pick.parts[i] = i;
    HD_PUSH(l->arena, pick.shifts, 0);
    return pick;
}

static hd_pick pick_run(hd_pick outer, const hd_type *type, int first)
{
    outer.type = type;
    outer.parts += first;
    return outer;
}

static hd_pick pick_attribute(hd_lowering *l, hd_pick outer, const char *name)
{
    static const char *const axes[] = {"x", "y", "z", "w"};
    const hd_type *type = outer.type;
    int field = hd_name_index(type, name), first = 0;
    for (int i = 0; i < field; i++)
        first += type->items[i]->part_count;
    if (type->kind == HD_STRUCT)
        return pick_run(outer, field < 0 ? NULL : type->items[field], first);
    if (type->layout == HD_FORM_TRANSFORM && strcmp(name, "p") == 0)
        return pick_run(outer, hd_shaped_type(l->arena, HD_FORM_VECTOR, type->element, POSITION_LENGTH, 0),
                        0);
    if (type->layout == HD_FORM_TRANSFORM && strcmp(name, "q") == 0)
        return pick_run(outer,
                        hd_shaped_type(l->arena, HD_FORM_QUATERNION, type->element, ROTATION_LENGTH, 0),
                        POSITION_LENGTH);
    field = hd_name_index(&(hd_type){.count = HD_COUNT(axes), .names = axes}, name);
    bool exists =
        field >= 0 && field < type->count && !hd_is_matrix(type) && type->layout != HD_FORM_TRANSFORM;
    return exists ? pick_run(outer, type->element, field) : (hd_pick){0};
}

typedef struct {
    int start, step, count;
    bool kept; /* as an axis */
} run;

/* Along an axis of `length` items, which lie `distance` parts apart in the whole. */
static run pick_along(hd_lowering *l, hd_pick *pick, hd_value index, int length, int distance)
{
    if (index.type->kind == HD_SLICE) {
        hd_slice span = hd_resolve_slice(l, index, hd_index(l, length));
        if (!hd_is_const(span.start) || !hd_is_const(span.step) || !hd_is_const(span.length) ||
            !span.length->number)
            hd_type_error(l, "its length is part of its type: use literals or globals",
                          "a slice of a %s needs constant bounds, and cannot be empty", pick->type->text);
        return (run){(int)span.start->number, (int)span.step->number, (int)span.length->number, true};
    }
    const char *what = hd_format(l->arena, "an index of a %s", pick->type->text);
    hd_inst *position = hd_resolve_index(l, hd_need_integer(l, index, what), hd_index(l, length));
    hd_inst *outside = hd_compute(l, HD_OP_LESS_EQUAL, HD_U64, hd_index(l, length), position);
    if (hd_is_const(position) && outside->bits)
        hd_type_error(l, hd_format(l->arena, "its length is %d", length), "%s is out of range", what);
    if (hd_is_const(position))
        return (run){(int)position->number, .count = 1};
    hd_raise_if(l, outside, "IndexError", hd_format(l->arena, "%s is out of range", what));
    hd_pick moved = {.shift = hd_op2(l->f, HD_OP_MULTIPLY, position, hd_index(l, distance))};
    HD_EACH (shift, pick->shifts)
        for (int i = 0; i < length; i++)
            HD_PUSH(l->arena, moved.shifts, shift + i * distance);
    pick->shift = hd_op2(l->f, HD_OP_ADD, pick->shift, moved.shift);
    pick->shifts = moved.shifts;
    return (run){.count = 1};
}

hd_pick hd_pick_within(hd_lowering *l, hd_pick outer, hd_value key)
{
    const hd_type *type = outer.type;
    if (key.type->kind == HD_STRING && hd_is_warp_value(type))
        return pick_attribute(l, outer, key.type->text);
    int given = key.type->kind == HD_TUPLE ? key.type->count : 1;
    if (type->kind != HD_SHAPED || given < 1 || given > 1 + hd_is_matrix(type))
        hd_type_error(l, "give at most one index for each axis", "cannot index %s with %s",
                      hd_type_name(l->arena, type), hd_name_of(l, key));
    const hd_value *indices = key.type->kind == HD_TUPLE ? hd_items(l, key) : &key;
    int height = hd_rows_of(type), width = type->count / height, *from = outer.parts;

    hd_pick pick = outer;
    run rows = pick_along(l, &pick, indices[0], height, height > 1 ? from[width] - from[0] : 0);
    run columns = given == 1 ? (run){0, 1, width, hd_is_matrix(type)}
                             : pick_along(l, &pick, indices[1], width, width > 1 ? from[1] - from[0] : 0);
    int count = rows.count * columns.count;
    pick.parts = HD_NEW(l->arena, int, count);
    for (int i = 0; i < count; i++) {
        int row = rows.start + i / columns.count * rows.step;
        pick.parts[i] = from[row * width + columns.start + i % columns.count * columns.step];
    }
    if (rows.kept && columns.kept)
        pick.type = hd_shaped_type(l->arena, HD_FORM_MATRIX, type->element, rows.count, columns.count);
    else if (rows.kept || columns.kept)
        pick.type = hd_shaped_type(l->arena, HD_FORM_VECTOR, type->element, count, 0);
    else
        pick.type = type->element;
    return pick;
}

hd_value hd_picked(hd_lowering *l, hd_value whole, hd_pick pick)
{
    hd_value value = {pick.type, HD_NEW(l->arena, hd_inst *, pick.type->part_count)};
    HD_EACH (shift, pick.shifts) {
        hd_inst *is_it = hd_op2(l->f, HD_OP_EQUAL, pick.shift, hd_index(l, shift));
        for (int i = 0; i < pick.type->part_count; i++) {
            hd_inst *part = whole.parts[pick.parts[i] + shift];
            value.parts[i] = shift_at ? hd_select(l->f, is_it, part, value.parts[i]) : part;
        }
    }
    return value;
}

hd_value hd_with_picked(hd_lowering *l, hd_value whole, hd_pick pick, hd_value value)
{
    whole.parts = hd_copy(l->arena, (void *)whole.parts, (size_t)whole.type->part_count * sizeof(void *));
    HD_EACH (shift, pick.shifts) {
        hd_inst *is_it = hd_op2(l->f, HD_OP_EQUAL, pick.shift, hd_index(l, shift));
        for (int i = 0; i < pick.type->part_count; i++) {
            hd_inst **part = &whole.parts[pick.parts[i] + shift];
            *part = hd_select(l->f, is_it, value.parts[i], *part);
        }
    }
    return whole;
}

hd_location hd_picked_location(hd_lowering *l, const hd_type *element, hd_location at, hd_pick pick,
                               int index)
{
    if (element->kind == HD_NUMBER)
        return at;
    /* From the array's own base, so that later passes see the same simple access as for a number. */
    int64_t size = hd_scalars[pick.type->parts[index]].size, whole = hd_element_size(element);
    int64_t unit = at.unaligned ? 1 : size, scale = at.unaligned ? 1 : whole / size;
    hd_inst *within = hd_index(l, hd_part_offset(element, pick.parts[index]) / unit);
    within = hd_op3(l->f, HD_OP_OFFSET, within, pick.shift, hd_index(l, size / unit));
    at.offset = hd_op3(l->f, HD_OP_OFFSET, within, at.offset, hd_index(l, scale));
    at.extent = at.unaligned ? hd_op2(l->f, HD_OP_ADD, at.extent, hd_index(l, whole - size))
                             : hd_op2(l->f, HD_OP_MULTIPLY, at.extent, hd_index(l, scale));
    l->f->rescales = true;
    return at;
}

hd_value hd_load_warp_value(hd_lowering *l, const hd_type *element, hd_location at)
{
    hd_pick all = hd_pick_all(l, element);
    hd_value value = {element, HD_NEW(l->arena, hd_inst *, element->part_count)};
    for (int i = 0; i < element->part_count; i++)
        value.parts[i] =
            hd_access(l, HD_OP_LOAD, element->parts[i], hd_picked_location(l, element, at, all, i), NULL);
    return value;
}

void hd_store_warp_value(hd_lowering *l, hd_location at, hd_value value)
{
    const hd_type *element = value.type;
    hd_pick all = hd_pick_all(l, element);
    for (int i = 0; i < element->part_count; i++)
        hd_access(l, HD_OP_STORE, element->parts[i], hd_picked_location(l, element, at, all, i),
                  value.parts[i]);
}
