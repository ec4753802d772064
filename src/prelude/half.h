/* float16 and bfloat16 in plain C: for kernels on the CPU, and for the compiler when it folds constants. */
#ifndef HD_PRELUDE_HALF_H
#define HD_PRELUDE_HALF_H

/* piece hd_half_to_float */
static inline float hd_half_to_float(unsigned short half)
{
    union {
        unsigned bits;
        float value;
    } x = {(half & 0x7fffU) << 13};
    if ((half & 0x7c00) == 0x7c00)
        x.bits |= 0x7f800000;
    else
        x.value *= 0x1p112F; /* moves the exponent's bias, and so normalises a subnormal too */
    x.bits |= (half & 0x8000U) << 16;
    return x.value;
}

/* piece hd_double_to_half */
static inline unsigned short hd_double_to_half(double value)
{
    union {
        double value;
        unsigned long long bits;
    } x = {value};
    unsigned sign = (unsigned)(x.bits >> 48) & 0x8000;
    if (value != value)
        return 0x7fff;
    x.bits &= ~0ULL >> 1;
    if (x.value >= 65520)
        return (unsigned short)(sign | 0x7c00);
    /* Adding a power of two whose last bit is worth float16's makes the hardware round. */
    unsigned long long exponent = x.value < 0x1p-14 ? 1023 - 14 : x.bits >> 52;
    double size = x.value;
    x.bits = (exponent + 42) << 52;
    x.value += size;
    return (unsigned short)(sign | (((exponent - (1023 - 14)) << 10) + (x.bits & 0xfff)));
}

/* piece hd_bfloat_to_float */
static inline float hd_bfloat_to_float(unsigned short bfloat)
{
    union {
        unsigned bits;
        float value;
    } x = {(unsigned)bfloat << 16};
    return x.value;
}

/* piece hd_float_to_bfloat */
static inline unsigned short hd_float_to_bfloat(float value)
{
    union {
        float value;
        unsigned bits;
    } x = {value};
    return (unsigned short)(value != value ? x.bits >> 16 | 0x40
                                           : (x.bits + 0x7fff + (x.bits >> 16 & 1)) >> 16);
}

/* piece hd_double_to_bfloat */
static inline unsigned short hd_double_to_bfloat(double value)
{
    union {
        float value;
        unsigned bits;
    } x = {(float)value};
    /* An inexact float32 is moved to its odd neighbour, which the second rounding cannot take for a tie. */
    if (x.value != value && value == value && !(x.bits & 1))
        x.bits += (x.value < value) == (value > 0) ? 1U : ~0U;
    return hd_float_to_bfloat(x.value);
}

/* end */
#endif
