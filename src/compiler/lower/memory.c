/* One element of any type, at a known place in memory. */
#include "compiler/lower/elements.h"

#include <string.h>

/* A bool in memory is any byte, so it is loaded and stored as one. */
hd_inst *hd_access(hd_lowering *l, hd_op op, hd_scalar type, hd_location at, hd_inst *value)
{
    hd_scalar stored = type == HD_BOOL ? HD_U8 : type;
    hd_inst *args[] = {at.base, at.offset, at.extent,
                       value ? hd_convert(l->f, hd_convert(l->f, value, type), stored) : NULL};
    hd_inst *inst = hd_add(l->f, (hd_inst){.op = op,
                                           .type = op == HD_OP_STORE ? HD_VOID : stored,
                                           .count = hd_ops[op].arity,
                                           .args = args,
                                           .number = at.unaligned});
    return op == HD_OP_STORE ? inst : hd_convert(l->f, inst, type);
}

hd_inst *hd_address(hd_lowering *l, hd_location at, int64_t item_size)
{
    hd_inst *args[] = {at.base, at.offset, at.extent, hd_index(l, at.unaligned ? 1 : item_size)};
    return hd_add(l->f, (hd_inst){.op = HD_OP_ADDRESS, .type = HD_PTR, .count = 4, .args = args});
}

/* The element's own bytes, of which there are none if it lies outside its array. */
static hd_location narrowed(hd_lowering *l, const hd_type *element, hd_location at)
{
    int64_t size = hd_element_size(element);
    hd_inst *inside = hd_compute(l, HD_OP_LESS, HD_U64, at.offset, at.extent), *zero = hd_index(l, 0);
    return (hd_location){hd_address(l, at, size), zero, hd_select(l->f, inside, hd_index(l, size), zero),
                         at.unaligned};
}

static hd_location referred_to(hd_lowering *l, hd_value reference)
{
    return (hd_location){reference.parts[HD_ARRAY_BASE], hd_index(l, 0), reference.parts[HD_ARRAY_EXTENT],
                         reference.type->unaligned};
}

/* One of a run of numbers in `whole`, which is narrowed. */
static hd_location nth(hd_lowering *l, hd_location whole, hd_scalar type, int64_t index)
{
    whole.offset = hd_index(l, whole.unaligned ? index * hd_scalars[type].size : index);
    return whole;
}

hd_value hd_load(hd_lowering *l, const hd_type *element, hd_location at)
{
    if (hd_is_warp_value(element) || element->kind == HD_VECTOR)
        return hd_load_warp_value(l, element, at);
    hd_value value = {element, HD_NEW(l->arena, hd_inst *, element->part_count)};
    if (element->part_count == 1) {
        value.parts[0] = hd_access(l, HD_OP_LOAD, element->scalar, at, NULL);
        return value;
    }
    at = narrowed(l, element, at);
    if (element->kind == HD_COMPLEX) {
        for (int i = 0; i < 2; i++)
            value.parts[i] = hd_access(l, HD_OP_LOAD, element->scalar, nth(l, at, element->scalar, i), NULL);
        return value;
    }
    hd_type model = *element;
    model.unaligned = at.unaligned;
    value.type = hd_reference_type(l->arena, model);
    value.parts[HD_ARRAY_BASE] = at.base;
    value.parts[HD_ARRAY_EXTENT] = at.extent;
    return value;
}

static hd_value as_words(hd_lowering *l, hd_value reference, hd_scalar word)
{
    hd_inst *length = hd_index(l, hd_element_size(reference.type) / hd_scalars[word].size);
    return hd_array_within(l, referred_to(l, reference), hd_number_type(word), 1, &length);
}

uint32_t hd_next_character(const char **text)
{
    const uint8_t *at = (const uint8_t *)*text;
    int more = *at < 0x80 ? 0 : *at < 0xe0 ? 1 : *at < 0xf0 ? 2 : 3;
    uint32_t character = *at++ & (more ? 0x3fU >> more : 0x7fU);
    for (; more; more--)
        character = character << 6 | (*at++ & 0x3fU);
    *text = (const char *)at;
    return character;
}

/* As in NumPy, a longer text is cut short. */
static void store_text(hd_lowering *l, hd_value to, hd_value text)
{
    const hd_type *type = to.type;
    hd_value characters = as_words(l, to, type->scalar);
    if (text.type->kind == HD_CHARACTERS && text.type->scalar == type->scalar) {
        hd_call_library(l, "array._copy_text", 2, (hd_value[]){characters, as_words(l, text, type->scalar)});
        return;
    }
    if (text.type->kind != (type->scalar == HD_U8 ? HD_BYTES : HD_STRING))
        hd_type_error(l, "a 'U' dtype takes a str, and an 'S' dtype takes bytes", "cannot store %s in %s",
                      hd_name_of(l, text), hd_name_of(l, to));
    int count = 0;
    for (const char *at = text.type->text; *at && count < type->count; count++) {
        hd_inst *character = hd_index(l, type->scalar == HD_U8 ? (uint8_t)*at++ : hd_next_character(&at));
        hd_access(l, HD_OP_STORE, type->scalar, nth(l, referred_to(l, to), type->scalar, count), character);
    }
    hd_call_library(l, "array._clear_from", 2, (hd_value[]){characters, hd_number(l, hd_index(l, count))});
}

static void store_record(hd_lowering *l, hd_value to, hd_value from)
{
    if (from.type->kind == HD_TUPLE && from.type->count == to.type->count) {
        for (int i = 0; i < to.type->count; i++)
            hd_set_field(l, to, &to.type->fields[i], hd_item(from, i));
        return;
    }
    if (from.type->kind != HD_RECORD || from.type->handle != to.type->handle)
        hd_type_error(l, "give a record of the same dtype, or a tuple with an item for each field",
                      "cannot store %s in %s", hd_name_of(l, from), hd_name_of(l, to));
    /* Field by field, since the gaps may belong to fields that this view leaves out. */
    for (int i = 0; i < to.type->count; i++)
        hd_set_field(l, to, &to.type->fields[i], hd_get_field(l, from, &from.type->fields[i]));
}

void hd_store(hd_lowering *l, const hd_type *element, hd_location at, hd_value value)
{
    value = hd_present(l, value);
    if (value.type->kind == HD_ARRAY && !value.type->count)
        value = hd_array_get(l, value, hd_compound(l, HD_TUPLE, 0, NULL));
    if (hd_is_reference(element)) {
        (element->kind == HD_RECORD ? store_record : store_text)(l, hd_load(l, element, at), value);
        return;
    }
    if (element->kind == HD_NUMBER)
        hd_need_number(l, value,
                       hd_format(l->arena, "an element of an array of %s", hd_type_name(l->arena, element)));
    value = hd_cast(l, value, element);
    if (hd_is_warp_value(element) || element->kind == HD_VECTOR) {
        hd_store_warp_value(l, at, value);
        return;
    }
    if (element->part_count == 1) {
        hd_access(l, HD_OP_STORE, element->scalar, at, value.parts[0]);
        return;
    }
    at = narrowed(l, element, at);
    for (int i = 0; i < 2; i++)
        hd_access(l, HD_OP_STORE, element->scalar, nth(l, at, element->scalar, i), value.parts[i]);
}

const hd_field *hd_find_field(const hd_type *record, const char *name)
{
    for (const hd_field *field = record->fields; field < record->fields + record->count; field++)
        if (strcmp(field->name, name) == 0 || (field->title && strcmp(field->title, name) == 0))
            return field;
    return NULL;
}

const hd_field *hd_need_field(hd_lowering *l, const hd_type *record, hd_value key)
{
    const char *name = hd_type_name(l->arena, record);
    if (key.type->kind == HD_STRING) {
        const hd_field *field = hd_find_field(record, key.type->text);
        if (!field)
            hd_type_error(l, "check the spelling", "Field '%s' was not found in record %s", key.type->text,
                          name);
        return field;
    }
    int64_t index = hd_need_constant(l, key, "the number of a record's field");
    if (index < -record->count || index >= record->count)
        hd_type_error(l, hd_format(l->arena, "it has %d fields", record->count),
                      "Requested index %lld is out of range for %s", (long long)index, name);
    return &record->fields[index < 0 ? index + record->count : index];
}

bool hd_field_is_aligned(hd_lowering *l, const hd_type *whole, const hd_field *field)
{
    if (!field->type)
        hd_unsupported(l, "use the other fields", "kernels do not support the dtype of the field '%s'",
                       field->name);
    int alignment = hd_element_alignment(field->type);
    return field->offset % alignment == 0 && hd_element_alignment(whole) % alignment == 0;
}

static hd_location field_location(hd_lowering *l, hd_value record, const hd_field *field)
{
    hd_location at = referred_to(l, record);
    at.base = hd_address(l, (hd_location){at.base, hd_index(l, field->offset), at.extent, true}, 1);
    at.unaligned |= !hd_field_is_aligned(l, record.type, field);
    return at;
}

hd_value hd_get_field(hd_lowering *l, hd_value record, const hd_field *field)
{
    hd_location at = field_location(l, record, field);
    if (!field->axes)
        return hd_load(l, field->type, at);
    hd_inst **shape = HD_NEW(l->arena, hd_inst *, field->axes);
    for (int axis = 0; axis < field->axes; axis++)
        shape[axis] = hd_index(l, field->shape[axis]);
    return hd_array_within(l, at, field->type, field->axes, shape);
}

void hd_set_field(hd_lowering *l, hd_value record, const hd_field *field, hd_value value)
{
    if (field->axes)
        hd_array_set(l, hd_get_field(l, record, field), (hd_value){.type = &hd_ellipsis_type}, value);
    else
        hd_store(l, field->type, field_location(l, record, field), value);
}
