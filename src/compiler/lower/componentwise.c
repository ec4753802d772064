/* Arithmetic on CUDA's vector types, such as float32x4, one component at a time. */
#include "compiler/lower/elements.h"

/* A number takes the vector's type, unless it is a float and the vector holds integers. */
static hd_scalar common_type(const hd_type *vector, const hd_type *other)
{
    if (other->kind == HD_NUMBER && (hd_is_float(vector->scalar) || !hd_is_float(other->scalar)))
        return vector->scalar;
    return hd_scalar_join(vector->scalar, other->scalar);
}

static hd_value component(hd_lowering *l, hd_value operand, int index, hd_scalar type)
{
    return hd_number(l, hd_convert(l->f, operand.parts[operand.type->kind == HD_VECTOR ? index : 0], type));
}

hd_value hd_vector_unary(hd_lowering *l, hd_operator op, hd_value a)
{
    hd_value *items = hd_items(l, a);
    for (int i = 0; i < a.type->count; i++)
        items[i] = hd_unary(l, op, items[i]);
    return hd_construct(l, a.type, a.type->count, items);
}

hd_value hd_vector_binary(hd_lowering *l, hd_operator op, hd_value a, hd_value b)
{
    const hd_type *vector = a.type->kind == HD_VECTOR ? a.type : b.type;
    const hd_type *other = a.type->kind == HD_VECTOR ? b.type : a.type;
    bool fits = other->kind == HD_NUMBER || (other->kind == HD_VECTOR && other->count == vector->count);
    if (vector->kind != HD_VECTOR || !fits || op > HD_PY_SHIFT_RIGHT || op == HD_PY_MATMUL)
        return (hd_value){0};
    hd_scalar type = common_type(vector, other);
    type = op == HD_PY_DIVIDE && !hd_is_float(type) ? HD_F64 : type;
    bool keeps_exponent = op == HD_PY_POWER && b.type->kind == HD_NUMBER && !hd_is_float(b.type->scalar);
    hd_value *items = HD_NEW(l->arena, hd_value, vector->count);
    for (int i = 0; i < vector->count; i++)
        items[i] = hd_binary(l, op, component(l, a, i, type), keeps_exponent ? b : component(l, b, i, type));
    return hd_construct(l, hd_vector_type(l->arena, type, vector->count), vector->count, items);
}
