#include "compiler/types/type.h"

#include "base/text.h"

#include <string.h>

const hd_type hd_none_type = {.kind = HD_NONE, .text = "None"};
const hd_type hd_ellipsis_type = {.kind = HD_ELLIPSIS, .text = "..."};

#define AS_TYPE(id, ...) \
    [HD_##id] = {.kind = HD_NUMBER, .scalar = HD_##id, .part_count = 1, .parts = &numbers[HD_##id].scalar},
static const hd_type numbers[HD_SCALAR_COUNT] = {HD_SCALARS(AS_TYPE)};
static const hd_type python_numbers[HD_SCALAR_COUNT] = {HD_SCALARS(AS_TYPE)};
static const hd_scalar floats[] = {HD_F32, HD_F32}, doubles[] = {HD_F64, HD_F64};
static const hd_type python_complex = {HD_COMPLEX, HD_F64, .text = "complex128", .part_count = 2, doubles};

const hd_type *hd_number_type(hd_scalar scalar)
{
    return &numbers[scalar];
}

const hd_type *hd_python_number_type(const hd_type *type)
{
    return type->kind == HD_COMPLEX ? &python_complex : &python_numbers[type->scalar];
}

bool hd_is_python_number(const hd_type *type)
{
    return type == hd_python_number_type(type);
}

const char *const hd_time_units[] = {"Y",  "M",  "W",  NULL, "D",  "h",  "m", "s",
                                     "ms", "us", "ns", "ps", "fs", "as", ""};

const hd_type *hd_complex_type(hd_scalar part)
{
    static const hd_type types[] = {{HD_COMPLEX, HD_F32, .text = "complex64", .part_count = 2, floats},
                                    {HD_COMPLEX, HD_F64, .text = "complex128", .part_count = 2, doubles}};
    return &types[part == HD_F64];
}

const hd_type *hd_complex_holding(const hd_type *type)
{
    return hd_complex_type(hd_scalar_join(type->scalar, HD_F32));
}

static const hd_type *keep(hd_arena *arena, hd_type type)
{
    return hd_copy(arena, &type, sizeof type);
}

const hd_type *hd_with_classes(hd_arena *arena, const hd_type *type, const hd_class *classes)
{
    if (type->classes == classes)
        return type;
    hd_type changed = *type;
    changed.classes = classes;
    changed.weak = false;
    return keep(arena, changed);
}

const hd_type *hd_time_type(hd_arena *arena, hd_kind kind, hd_time_unit unit)
{
    return keep(arena, (hd_type){kind, HD_I64, (int)unit, .part_count = 1, hd_number_type(HD_I64)->parts});
}

const hd_type *hd_reference_type(hd_arena *arena, hd_type model)
{
    static const hd_scalar parts[] = {[HD_ARRAY_BASE] = HD_PTR, [HD_ARRAY_EXTENT] = HD_I64};
    model.part_count = HD_COUNT(parts);
    model.parts = parts;
    return keep(arena, model);
}

const hd_type *hd_array_type(hd_arena *arena, const hd_type *element, int axes, char layout, bool unaligned)
{
    int part_count = HD_ARRAY_SHAPE + 2 * axes;
    hd_scalar *parts = HD_NEW(arena, hd_scalar, part_count);
    for (int i = 0; i < part_count; i++)
        parts[i] = i == HD_ARRAY_BASE ? HD_PTR : HD_I64;
    return keep(arena, (hd_type){.kind = HD_ARRAY,
                                 .scalar = element->kind == HD_NUMBER ? element->scalar : HD_VOID,
                                 .element = hd_with_classes(arena, element, NULL),
                                 .count = axes,
                                 .layout = layout,
                                 .unaligned = unaligned,
                                 .part_count = part_count,
                                 .parts = parts});
}

const hd_type *hd_compound_like(hd_arena *arena, const hd_type *like, const hd_type *const *items)
{
    HD_LIST(hd_scalar) parts = {0};
    for (int i = 0; i < like->count; i++)
        for (int part = 0; part < items[i]->part_count; part++)
            HD_PUSH(arena, parts, items[i]->parts[part]);
    hd_type type = *like;
    type.items = hd_copy(arena, items, (size_t)like->count * sizeof(void *));
    type.part_count = parts.count;
    type.parts = parts.at;
    return keep(arena, type);
}

const hd_type *hd_compound_type(hd_arena *arena, hd_kind kind, int count, const hd_type *const *items)
{
    return hd_compound_like(arena, &(hd_type){.kind = kind, .count = count}, items);
}

const hd_type *hd_vector_type(hd_arena *arena, hd_scalar scalar, int count)
{
    static const char *const names[] = {"x", "y", "z", "w"};
    const hd_type *number = hd_number_type(scalar);
    hd_type like = {HD_VECTOR, scalar, count, .names = names,
                    .text = hd_format(arena, "%sx%d", hd_scalars[scalar].name, count)};
    return hd_compound_like(arena, &like, (const hd_type *[]){number, number, number, number});
}

const hd_type *hd_static_type(hd_arena *arena, hd_kind kind, const char *text, void *handle)
{
    return keep(arena, (hd_type){.kind = kind, .text = text, .handle = handle});
}

const hd_type *hd_dtype_type(hd_arena *arena, const hd_type *element)
{
    element = hd_strong_type(arena, hd_with_classes(arena, element, NULL));
    return keep(arena, (hd_type){.kind = HD_DTYPE, .element = element});
}

int hd_fields_alignment(const hd_type *element)
{
    int most = 1;
    for (int i = 0; i < element->count; i++) {
        int own = element->fields[i].type ? hd_element_alignment(element->fields[i].type) : 1;
        if (own > most && element->fields[i].offset % own == 0 && element->size % own == 0)
            most = own;
    }
    return most;
}

int hd_name_index(const hd_type *type, const char *name)
{
    for (int i = 0; type->names && i < type->count; i++)
        if (strcmp(type->names[i], name) == 0)
            return i;
    return -1;
}

/* Whether all but their items, and where they lie in memory, is the same. */
static bool alike(const hd_type *a, const hd_type *b)
{
    if (a->kind != b->kind || a->scalar != b->scalar || a->count != b->count || a->size != b->size ||
        a->handle != b->handle || !a->names != !b->names ||
        (a->element && !hd_type_equal(a->element, b->element)))
        return false;
    for (int i = 0; a->names && i < a->count; i++)
        if (strcmp(a->names[i], b->names[i]) != 0)
            return false;
    return a->kind == HD_UNDEFINED || a->kind == HD_CONFLICT || !a->text || strcmp(a->text, b->text) == 0;
}

static bool is_among(const void *handle, const hd_class *classes)
{
    while (classes && classes->handle != handle)
        classes = classes->other;
    return classes;
}

static bool are_among(const hd_class *some, const hd_class *classes)
{
    while (some && is_among(some->handle, classes))
        some = some->other;
    return !some;
}

bool hd_type_equal(const hd_type *a, const hd_type *b)
{
    if (a == b)
        return true;
    if (!alike(a, b) || a->layout != b->layout || a->unaligned != b->unaligned || a->weak != b->weak ||
        !are_among(a->classes, b->classes) || !are_among(b->classes, a->classes))
        return false;
    for (int i = 0; hd_is_compound(a) && i < a->count; i++)
        if (!hd_type_equal(a->items[i], b->items[i]))
            return false;
    return true;
}

int hd_common_unit(const hd_type *a, const hd_type *b)
{
    if (a->count == HD_NO_UNIT || b->count == HD_NO_UNIT)
        return a->count == HD_NO_UNIT ? b->count : a->count;
    const hd_type *coarse = a->count < b->count ? a : b, *fine = a->count < b->count ? b : a;
    if (coarse->count > HD_MONTHS || fine->count <= HD_MONTHS)
        return fine->count;
    return coarse->kind == HD_DATETIME ? fine->count : -1; /* a month has a first day, but no length */
}

static const hd_type *join_optional(hd_arena *arena, const hd_type *a, const hd_type *b)
{
    a = a->kind == HD_OPTIONAL ? a->items[1] : a;
    b = b->kind == HD_OPTIONAL ? b->items[1] : b;
    const hd_type *value = a->kind == HD_NONE ? b : b->kind == HD_NONE ? a : hd_type_join(arena, a, b);
    if (!value)
        return NULL;
    return hd_compound_type(arena, HD_OPTIONAL, 2, (const hd_type *[]){hd_number_type(HD_BOOL), value});
}

static const hd_type *join_items(hd_arena *arena, const hd_type *a, const hd_type *b)
{
    const hd_type **items = HD_NEW(arena, const hd_type *, a->count);
    for (int i = 0; i < a->count; i++) {
        items[i] = hd_type_join(arena, a->items[i], b->items[i]);
        if (!items[i])
            return NULL;
    }
    return a->kind == HD_RANGE && !hd_is_integer(items[0]->scalar) ? NULL : hd_compound_like(arena, a, items);
}

/* Tuples of one length that are not alike keep their names only if they agree on them. */
static const hd_type *join_tuples(hd_arena *arena, const hd_type *a, const hd_type *b)
{
    hd_type renamed = *a;
    renamed.text = b->text;
    if (!alike(&renamed, b))
        renamed = (hd_type){HD_TUPLE, .count = a->count, .items = a->items};
    return join_items(arena, &renamed, b);
}

static const hd_class *join_classes(hd_arena *arena, const hd_class *a, const hd_class *b)
{
    static const hd_class plain = {0};
    if (!a && !b)
        return NULL;
    const hd_class *all = a ? a : &plain;
    for (const hd_class *each = b ? b : &plain; each; each = each->other)
        if (!is_among(each->handle, all))
            all = hd_copy(arena, &(hd_class){each->handle, each->name, all}, sizeof *all);
    return all;
}

static const hd_type *join_numbers(const hd_type *a, const hd_type *b)
{
    const hd_type *joined = hd_number_type(hd_scalar_join(a->scalar, b->scalar));
    bool weak = (a->weak || b->weak) && hd_gives_way(a) && hd_gives_way(b);
    joined = a->kind == HD_NUMBER && b->kind == HD_NUMBER ? joined : hd_complex_holding(joined);
    return weak ? hd_weak_type(joined) : joined;
}

static const hd_type *join_values(hd_arena *arena, const hd_type *a, const hd_type *b)
{
    if (a->kind == HD_INT_ENUM || b->kind == HD_INT_ENUM)
        return hd_type_join(arena, a->kind == HD_INT_ENUM ? a->items[0] : a,
                            b->kind == HD_INT_ENUM ? b->items[0] : b);
    if (hd_is_numeric(a) && hd_is_numeric(b))
        return join_numbers(hd_type_beside(a, b), hd_type_beside(b, a));
    if (hd_is_time(a) && a->kind == b->kind)
        return hd_common_unit(a, b) < 0 ? NULL
                                        : hd_time_type(arena, a->kind, (hd_time_unit)hd_common_unit(a, b));
    if (a->kind == HD_TUPLE && b->kind == HD_TUPLE && a->count == b->count)
        return join_tuples(arena, a, b);
    if (!alike(a, b) || (a->layout == HD_POINTER) != (b->layout == HD_POINTER))
        return NULL;
    if (hd_is_reference(a))
        return a->unaligned ? a : b;
    if (a->kind == HD_ARRAY)
        return hd_array_type(arena, a->element, a->count, (char)(a->layout == b->layout ? a->layout : 'A'),
                             a->unaligned || b->unaligned);
    if (a->kind == HD_STRING) /* they differ only in their classes */
        return a;
    return hd_is_compound(a) ? join_items(arena, a, b) : NULL;
}

const hd_type *hd_type_join(hd_arena *arena, const hd_type *a, const hd_type *b)
{
    if (b->kind == HD_UNDEFINED || a->kind == HD_CONFLICT || hd_type_equal(a, b))
        return a;
    if (a->kind == HD_UNDEFINED || b->kind == HD_CONFLICT)
        return b;
    if (a->kind == HD_NONE || b->kind == HD_NONE || a->kind == HD_OPTIONAL || b->kind == HD_OPTIONAL)
        return join_optional(arena, a, b);
    const hd_type *joined = join_values(arena, a, b);
    return joined ? hd_with_classes(arena, joined, join_classes(arena, a->classes, b->classes)) : NULL;
}

static const char *list_items(hd_arena *arena, const hd_type *type)
{
    hd_text text = {.arena = arena};
    for (int i = 0; i < type->count; i++)
        hd_text_format(&text, "%s%s%s%s", i ? ", " : "", type->names ? type->names[i] : "",
                       type->names ? "=" : "", hd_type_name(arena, type->items[i]));
    return hd_text_string(&text);
}

static const char *list_fields(hd_arena *arena, const hd_type *record)
{
    hd_text text = {.arena = arena};
    for (int i = 0; i < record->count; i++)
        hd_text_format(&text, "%s%s", i ? ", " : "", record->fields[i].name);
    return hd_text_string(&text);
}

const char *hd_type_name(hd_arena *arena, const hd_type *type)
{
    if (type->weak)
        return hd_format(arena, "weak_%s", hd_type_name(arena, hd_strong_type(arena, type)));
    switch (type->kind) {
    case HD_NUMBER: return hd_scalars[type->scalar].name;
    case HD_DATETIME: return hd_format(arena, "datetime64[%s]", hd_time_units[type->count]);
    case HD_TIMEDELTA: return hd_format(arena, "timedelta64[%s]", hd_time_units[type->count]);
    case HD_RECORD: return hd_format(arena, "Record(%s)", list_fields(arena, type));
    case HD_CHARACTERS:
        return hd_format(arena, "[%schar x %d]", type->scalar == HD_U8 ? "" : "uni", type->count);
    case HD_ARRAY:
        if (type->layout == HD_ELEMENT_ONLY || type->layout == HD_POINTER)
            return hd_format(arena, "%s%s", hd_type_name(arena, type->element), type->count ? "*" : "");
        return hd_format(arena, "%sarray(%s, %dd, %c)", type->unaligned ? "unaligned " : "",
                         hd_type_name(arena, type->element), type->count, type->layout);
    case HD_TUPLE:
        return hd_format(arena, "%s(%s%s)", type->names ? type->text : "", list_items(arena, type),
                         type->count == 1 && !type->names ? "," : "");
    case HD_LIST: return "list";
    case HD_DICT: return hd_format(arena, "dict(%s)", list_items(arena, type));
    case HD_ENUM:
    case HD_INT_ENUM: return hd_format(arena, "a member of %s", type->text);
    case HD_BOUND:
        if (type->element) /* see lower/expressions.h */
            return hd_format(arena, "expression(%s, %dd)", hd_type_name(arena, type->element),
                             (int)type->size);
        return hd_format(arena, "a method of %s", hd_type_name(arena, type->items[1]));
    case HD_CLOSURE: return hd_type_name(arena, type->items[0]);
    case HD_SLICE: return "slice";
    case HD_RANGE: return hd_format(arena, "range(%s)", hd_type_name(arena, type->items[0]));
    case HD_FLAT:
    case HD_INDICES:
    case HD_ITERATOR:
    case HD_ZIP: return "iterator";
    case HD_OPTIONAL: return hd_format(arena, "%s or None", hd_type_name(arena, type->items[1]));
    case HD_STRING: return "str";
    case HD_BYTES: return "bytes";
    case HD_DTYPE: return hd_format(arena, "the type %s", hd_type_name(arena, type->element));
    case HD_BUILTIN:
    case HD_FUNCTION: return hd_format(arena, "the function %s", type->text);
    case HD_NAMED: return hd_format(arena, "the class %s", type->text);
    case HD_NO_SELF:
    case HD_UNDEFINED:
    case HD_CONFLICT: return "unknown";
    default: return type->text;
    }
}
