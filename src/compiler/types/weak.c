/* Weak types: those of Python's own numbers under weak_floats, which give way to NumPy's as in NumPy 2.
 *
 *     weak_float64 meets float32  ->  float32          weak_int64 meets float32  ->  float32
 *     weak_float64 meets int32    ->  float64          weak_int64 meets float16  ->  float16
 */
#include "compiler/types/type.h"

#define AS_TYPE(id, ...) \
    [HD_##id] = {HD_NUMBER, HD_##id, .weak = true, .part_count = 1, .parts = &numbers[HD_##id].scalar},
static const hd_type numbers[HD_SCALAR_COUNT] = {HD_SCALARS(AS_TYPE)};
static const hd_scalar complex_parts[] = {HD_F64, HD_F64};
static const hd_type weak_complex = {HD_COMPLEX,           HD_F64,          .weak = true,
                                     .text = "complex128", .part_count = 2, complex_parts};

const hd_type *hd_weak_type(const hd_type *type)
{
    bool is_pythons = hd_is_integer(type->scalar) || type->scalar == HD_F64;
    if (!hd_is_numeric(type) || !is_pythons || type->classes)
        return type;
    return type->kind == HD_COMPLEX ? &weak_complex : &numbers[type->scalar];
}

const hd_type *hd_map_numbers(hd_arena *arena, const hd_type *type, const hd_type *(*change)(const hd_type *))
{
    if (hd_is_numeric(type))
        return change(type);
    if (type->kind != HD_TUPLE && type->kind != HD_LIST && type->kind != HD_DICT && type->kind != HD_OPTIONAL)
        return type;
    const hd_type **items = NULL;
    for (int i = 0; i < type->count; i++) {
        const hd_type *item = hd_map_numbers(arena, type->items[i], change);
        if (item != type->items[i] && !items)
            items = hd_copy(arena, type->items, (size_t)type->count * sizeof(void *));
        if (items)
            items[i] = item;
    }
    return items ? hd_compound_like(arena, type, items) : type;
}

static const hd_type *strong_number(const hd_type *type)
{
    return !type->weak                ? type
           : type->kind == HD_COMPLEX ? hd_complex_type(HD_F64)
                                      : hd_number_type(type->scalar);
}

const hd_type *hd_strong_type(hd_arena *arena, const hd_type *type)
{
    return hd_map_numbers(arena, type, strong_number);
}

const hd_type *hd_type_beside(const hd_type *type, const hd_type *other)
{
    if (!type->weak || other->weak || !hd_is_numeric(other) || !hd_is_float(other->scalar))
        return type;
    return type->kind == HD_COMPLEX ? hd_complex_holding(other) : hd_number_type(other->scalar);
}
