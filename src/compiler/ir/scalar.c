#include "compiler/ir/scalar.h"

#include "prelude/half.h"

#include <math.h>
#include <string.h>

#define AS_INFO(id, ...) [HD_##id] = {__VA_ARGS__},
const hd_scalar_info hd_scalars[HD_SCALAR_COUNT] = {HD_SCALARS(AS_INFO)};

hd_scalar hd_scalar_of(char kind, int size)
{
    for (int type = 0; type < HD_NUMBER_COUNT; type++)
        if (hd_scalars[type].kind == kind && hd_scalars[type].size == size)
            return (hd_scalar)type;
    return HD_VOID;
}

hd_scalar hd_scalar_named(const char *name)
{
    for (int type = 0; type < HD_NUMBER_COUNT; type++)
        if (strcmp(hd_scalars[type].name, name) == 0)
            return (hd_scalar)type;
    return HD_VOID;
}

hd_wide hd_scalar_max(hd_scalar type)
{
    return type == HD_BOOL ? 1 : ((hd_wide)1 << (8 * hd_scalars[type].size - hd_is_signed(type))) - 1;
}

hd_wide hd_scalar_min(hd_scalar type)
{
    return hd_is_signed(type) ? -hd_scalar_max(type) - 1 : 0;
}

hd_scalar hd_scalar_join(hd_scalar a, hd_scalar b)
{
    if (a > b) /* bool, signed, unsigned, float; then by size */
        return hd_scalar_join(b, a);
    if (a == HD_F16 && b == HD_BF16)
        return HD_F32;
    if (a == HD_BOOL || hd_scalars[a].kind == hd_scalars[b].kind)
        return b;
    /* A signed type holds an unsigned one, and a float an integer, at twice its size. */
    hd_scalar holder = hd_is_float(b) ? b : a, held = hd_is_float(b) ? a : b;
    if (hd_scalars[holder].size > hd_scalars[held].size)
        return holder;
    return hd_scalars[held].size == 8 ? HD_F64
                                      : hd_scalar_of(hd_scalars[holder].kind, 2 * hd_scalars[held].size);
}

hd_scalar hd_scalar_arithmetic(hd_scalar a, hd_scalar b)
{
    if (!hd_is_float(a) && !hd_is_float(b))
        return hd_is_unsigned(a) && hd_is_unsigned(b) ? HD_U64 : HD_I64;
    /* numba takes an unsigned operand to a float by way of the next signed type. */
    hd_scalar real = hd_is_float(a) ? a : b, other = hd_is_float(a) ? b : a;
    return hd_scalar_join(real, hd_is_unsigned(other) ? hd_scalar_join(HD_I8, other) : other);
}

hd_wide hd_bits_to_integer(hd_scalar type, uint64_t bits)
{
    return hd_is_signed(type) ? (hd_wide)(int64_t)bits : (hd_wide)bits;
}

uint64_t hd_bits_of_integer(hd_scalar type, uint64_t value)
{
    if (type == HD_BOOL)
        return value != 0;
    int unused = 64 - 8 * hd_scalars[type].size;
    value <<= unused;
    return hd_is_signed(type) ? (uint64_t)((int64_t)value >> unused) : value >> unused;
}

typedef union {
    uint64_t bits64;
    uint32_t bits32;
    double f64;
    float f32;
} real_bits;

double hd_bits_to_real(hd_scalar type, uint64_t bits)
{
    if (type == HD_F16)
        return hd_half_to_float((uint16_t)bits);
    if (type == HD_BF16)
        return hd_bfloat_to_float((uint16_t)bits);
    return type == HD_F32 ? (real_bits){.bits32 = (uint32_t)bits}.f32 : (real_bits){.bits64 = bits}.f64;
}

uint64_t hd_bits_of_real(hd_scalar type, double value)
{
    if (type == HD_F16)
        return hd_double_to_half(value);
    if (type == HD_BF16)
        return hd_double_to_bfloat(value);
    return type == HD_F32 ? (real_bits){.f32 = (float)value}.bits32 : (real_bits){.f64 = value}.bits64;
}

/* The GPU's own rule, which costs nothing there: saturate at 32 or 64 bits, and wrap to narrower types. */
static uint64_t real_to_integer(hd_scalar from, hd_scalar to, double value)
{
    hd_scalar wide = hd_scalars[to].size < 4 ? HD_I32 : to;
    int width = 8 * hd_scalars[wide].size;
    hd_wide result;
    if (isnan(value))
        result = from != HD_F64 && width == 32 ? 0 : (hd_wide)1 << (width - 1);
    else if (value <= (double)hd_scalar_min(wide))
        result = hd_scalar_min(wide);
    else
        result = value >= (double)hd_scalar_max(wide) ? hd_scalar_max(wide) : (hd_wide)value;
    return hd_bits_of_integer(to, (uint64_t)result);
}

uint64_t hd_bits_convert(hd_scalar from, hd_scalar to, uint64_t bits)
{
    if (hd_is_float(from)) {
        double value = hd_bits_to_real(from, bits);
        if (to == HD_BOOL)
            return value != 0;
        return hd_is_float(to) ? hd_bits_of_real(to, value) : real_to_integer(from, to, value);
    }
    if (!hd_is_float(to))
        return hd_bits_of_integer(to, bits);
    hd_wide value = hd_bits_to_integer(from, bits);
    return hd_bits_of_real(to, to == HD_F32 ? (float)value : (double)value); /* one rounding */
}
