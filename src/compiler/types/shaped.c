#include "compiler/types/shaped.h"

#include <string.h>

static const char *shaped_name(hd_arena *arena, char form, const hd_type *number, int rows, int columns)
{
    static const char *const suffixes[HD_SCALAR_COUNT] = {
        [HD_I8] = "b",   [HD_I16] = "s",  [HD_I32] = "i", [HD_I64] = "l", [HD_U8] = "ub", [HD_U16] = "us",
        [HD_U32] = "ui", [HD_U64] = "ul", [HD_F16] = "h", [HD_F32] = "f", [HD_F64] = "d"};
    const char *suffix = number->kind == HD_NUMBER ? suffixes[number->scalar] : NULL;
    suffix = suffix ? suffix : hd_format(arena, " of %s", hd_type_name(arena, number));
    if (form == HD_FORM_QUATERNION || form == HD_FORM_TRANSFORM)
        return hd_format(arena, "%s%s", form == HD_FORM_QUATERNION ? "quat" : "transform", suffix);
    if (form == HD_FORM_VECTOR)
        return hd_format(arena, "vec%.0d%s", rows, suffix);
    return hd_format(arena, "mat%.0d%s%.0d%s", rows, rows > 9 || columns > 9 ? "x" : "", columns, suffix);
}

const hd_type *hd_shaped_type(hd_arena *arena, char form, const hd_type *number, int rows, int columns)
{
    hd_type like = {.kind = HD_SHAPED,
                    .scalar = number->scalar,
                    .count = form == HD_FORM_MATRIX ? rows * columns : rows,
                    .layout = form,
                    .element = number,
                    .size = columns,
                    .text = shaped_name(arena, form, number, rows, columns)};
    const hd_type **items = HD_NEW(arena, const hd_type *, like.count);
    for (int i = 0; i < like.count; i++)
        items[i] = number;
    return hd_compound_like(arena, &like, items);
}

const hd_type *hd_struct_type(hd_arena *arena, const char *name, int count, const hd_field *fields,
                              int64_t size)
{
    const char **names = HD_NEW(arena, const char *, count + 1);
    const hd_type **items = HD_NEW(arena, const hd_type *, count);
    for (int i = 0; i < count; i++) {
        names[i] = fields[i].name;
        items[i] = fields[i].type;
    }
    hd_type like = {HD_STRUCT,        HD_VOID,      count,        .names = names,
                    .fields = fields, .size = size, .text = name, .handle = (void *)names};
    return hd_compound_like(arena, &like, items);
}

int64_t hd_part_offset(const hd_type *element, int part)
{
    if (element->kind != HD_STRUCT)
        return (int64_t)part * hd_scalars[element->scalar].size;
    const hd_field *field = element->fields;
    for (; part >= field->type->part_count; field++)
        part -= field->type->part_count;
    return field->offset + hd_part_offset(field->type, part);
}

const hd_type *hd_wildcard_type(hd_arena *arena, const char *kinds)
{
    const char *name = !*kinds ? "Any" : !strchr(kinds, 'f') ? "Int" : kinds[1] ? "Scalar" : "Float";
    return hd_static_type(arena, HD_OBJECT, name, hd_format(arena, "%s", kinds));
}

bool hd_is_pattern(const hd_type *type)
{
    return type->kind == HD_OBJECT || (type->element && (!type->count || hd_is_pattern(type->element)));
}

bool hd_type_matches(const hd_type *pattern, const hd_type *type)
{
    if (pattern == type)
        return true;
    const char *kinds = pattern->kind == HD_OBJECT ? pattern->handle : NULL;
    if (kinds)
        return !*kinds || (type->kind == HD_NUMBER && strchr(kinds, hd_scalars[type->scalar].kind));
    if (pattern->kind != type->kind || !pattern->element)
        return hd_type_equal(pattern, type);
    return (type->kind == HD_ARRAY || pattern->layout == type->layout) &&
           (!pattern->count || (pattern->count == type->count && pattern->size == type->size)) &&
           hd_type_matches(pattern->element, type->element);
}
