/* float16 in plain C: for kernels on the CPU, and for the compiler when it folds constants. */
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

/* end */
#endif
