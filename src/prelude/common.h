/* What kernels call on either device. See emit/prelude.c for how a piece is chosen and filled in. */

/* piece hd_types */
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16, f16, bf16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
typedef char *ptr;

/* piece hd_word */
typedef union {
    bool as_bool;
    i8 as_i8;
    i16 as_i16;
    i32 as_i32;
    i64 as_i64;
    u8 as_u8;
    u16 as_u16;
    u32 as_u32;
    u64 as_u64;
    f16 as_f16;
    bf16 as_bf16;
    f32 as_f32;
    f64 as_f64;
    ptr as_ptr;
} hd_word;

/* piece hd_fault */
typedef struct {
    u32 state, block[3], thread[3];
    char text[996];
    i64 numbers[33];
} hd_fault;

/* piece hd_from_bits_$T for f32 f64 */
static inline $T hd_from_bits_$T($U bits)
{
    union {
        $U bits;
        $T value;
    } x = {bits};
    return x.value;
}

/* piece hd_from_bits_$T */
#define hd_from_bits_$T(bits) (($T)(bits))

/* piece hd_to_bits_$T for f32 f64 */
static inline $U hd_to_bits_$T($T value)
{
    union {
        $T value;
        $U bits;
    } x = {value};
    return x.bits;
}

/* piece hd_to_bits_$T */
#define hd_to_bits_$T(value) (value)

/* piece hd_to_bfloat_f32 */
#define hd_to_bfloat_f32 hd_float_to_bfloat

/* piece hd_to_bfloat_f64 */
#define hd_to_bfloat_f64 hd_double_to_bfloat

/* piece hd_divide_again_$T for f32 f64 */
static inline $T hd_divide_again_$T($T a, $T b, $T reciprocal)
{
    $T near = a * reciprocal, quotient = @fma(@fma(-b, near, a), reciprocal, near);
    if (__builtin_expect(@fabs(quotient) >= ($T)(sizeof a == 4 ? 1e-18 : 1e-200), 1))
        return quotient;
    return a / b;
}

/* piece hd_floor_divide_$T for i32 i64 */
static inline $T hd_floor_divide_$T($T a, $T b)
{
    if (b == 0 || (b == -1 && a == ($T)(($U)1 << (8 * sizeof a - 1))))
        return 0;
    return a / b - (a % b != 0 && (a ^ b) < 0);
}

/* piece hd_floor_divide_$T for u32 u64 */
static inline $T hd_floor_divide_$T($T a, $T b)
{
    return b ? a / b : 0;
}

/* piece hd_floor_divide_$T for f32 f64 */
static inline $T hd_floor_divide_$T($T a, $T b)
{
    if (b == 0)
        return a / b;
    /* Flooring a / b would be one too high where the division rounds up to a whole number. */
    $T rest = @fmod(a, b), near = (a - rest) / b;
    if (rest != 0 && (rest < 0) != (b < 0))
        near -= 1;
    if (near == 0)
        return @copysign(near, a / b);
    $T whole = @floor(near);
    return near - whole > ($T)0.5 ? whole + 1 : whole;
}

/* piece hd_modulo_$T for i32 i64 */
static inline $T hd_modulo_$T($T a, $T b)
{
    if (b == 0 || b == -1)
        return 0;
    $T rest = a % b;
    return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
}

/* piece hd_modulo_$T for u32 u64 */
static inline $T hd_modulo_$T($T a, $T b)
{
    return b ? a % b : 0;
}

/* piece hd_modulo_$T for f32 f64 */
static inline $T hd_modulo_$T($T a, $T b)
{
    $T rest = @fmod(a, b);
    if (rest == 0)
        return @copysign(rest, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

/* piece hd_quotient_$T for i32 i64 */
static inline $T hd_quotient_$T($T a, $T b)
{
    return b == -1 ? ($T)(0 - ($U)a) : b ? a / b : 0;
}

/* piece hd_rest_$T for i32 i64 */
static inline $T hd_rest_$T($T a, $T b)
{
    return b == 0 || b == -1 ? 0 : a % b;
}

/* piece hd_min_$T for bool i32 i64 u32 u64 */
static inline $T hd_min_$T($T a, $T b)
{
    return a < b ? a : b;
}

/* piece hd_max_$T for bool i32 i64 u32 u64 */
static inline $T hd_max_$T($T a, $T b)
{
    return a > b ? a : b;
}

/* piece hd_shift_left_$T */
static inline $T hd_shift_left_$T($T a, $U count)
{
    return count < 8 * sizeof a ? ($U)a << count : 0;
}

/* piece hd_shift_right_$T for i32 i64 */
static inline $T hd_shift_right_$T($T a, $U count)
{
    return a >> (count < 8 * sizeof a ? count : 8 * sizeof a - 1);
}

/* piece hd_shift_right_$T for u32 u64 */
static inline $T hd_shift_right_$T($T a, $T count)
{
    return count < 8 * sizeof a ? a >> count : 0;
}

/* piece hd_gcd_$T */
static inline $T hd_gcd_$T($T a, $T b)
{
    $U x = a < 0 ? -($U)a : a, y = b < 0 ? -($U)b : b;
    while (y) {
        $U rest = x % y;
        x = y;
        y = rest;
    }
    return x;
}

/* piece hd_power_$T for i32 i64 u32 u64 */
static inline $T hd_power_$T($T base, i64 exponent)
{
    if (exponent < 0 && base == 0)
        return ($U)1 << (8 * sizeof base - 1);
    if (exponent < 0 && (base > 1 || base + 1 < 0))
        return 0;
    $U result = 1, square = base;
    for (u64 left = exponent; left; left >>= 1, square *= square)
        result *= left & 1 ? square : 1;
    return result;
}

/* piece hd_pow_$T */
static inline $T hd_pow_$T($T base, i64 exponent)
{
    return @pow(base, ($T)exponent);
}

/* piece hd_power_$T for f32 f64 */
static inline $T hd_power_$T($T base, i64 exponent)
{
    u64 size = exponent < 0 ? -(u64)exponent : exponent;
    if (size > 0x10000) /* so many roundings would add up */
        return hd_pow_f64(base, exponent);
    $T result = 1;
    for (u32 left = size; left; left >>= 1, base *= base)
        if (left & 1)
            result *= base;
    return exponent < 0 ? 1 / result : result;
}

/* piece hd_advance_$T for i32 i64 */
static inline $T hd_advance_$T($T at, $T step)
{
    $T next = ($U)at + step, most = ~($U)0 >> 1;
    return ((at ^ next) & (step ^ next)) >= 0 ? next : step < 0 ? -most - 1 : most;
}

/* piece hd_advance_$T for u32 u64 */
static inline $T hd_advance_$T($T at, $T step)
{
    return at + step < at ? ~($T)0 : at + step;
}

/* piece hd_round_digits_$T */
static inline f64 hd_round_digits_$T(f64 x, f64 digits)
{
    /* 1e22 is the last power of ten that is exact, so more digits take two steps. */
    i64 count = digits > 400 ? 400 : digits < -400 ? -400 : (i64)digits;
    f64 scale = hd_power_f64(10, count < 0 ? -count : count > 22 ? count - 22 : count);
    f64 more = count > 22 ? 1e22 : 1, whole = @rint(count < 0 ? x / scale : x * scale * more);
    if (whole - whole != 0)
        return x;
    return whole == 0 ? whole : count < 0 ? whole * scale : whole / more / scale;
}

/* piece hd_digamma_$T */
static inline $T hd_digamma_$T($T x)
{
    /* The reflection and the recurrence bring x to where the asymptotic series has converged. */
    const $T pi = 3.141592653589793;
    $T sum = x < 0 ? -pi / @tan(pi * (x - @floor(x))) : 0;
    for (x = x < 0 ? 1 - x : x; x < 16; x += 1)
        sum -= 1 / x;
    $T s = 1 / (x * x);
    $T series = s * (1. / 12 - s * (1. / 120 - s * (1. / 252 - s * (1. / 240 - s * (1. / 132)))));
    return sum + @log(x) - 0.5 / x - series;
}

/* piece hd_checkpoint_gap */
static inline i64 hd_checkpoint_gap(i64 turns, i64 room)
{
    /* How many of `turns` turns to take before the next checkpoint, with room for `room` more. With s
     * checkpoints and r repetitions, C(s + r, r) turns can be reversed (Griewank, 1992). */
    if (turns <= room + 1 || !room)
        return room ? 1 : turns;
    i64 repetitions = 1;
    for (f32 reach = room + 2; reach <= turns; reach *= (f32)(room + 1 + repetitions) / repetitions)
        repetitions++;
    i64 gap = turns * ((f32)repetitions / (room + 1 + repetitions));
    return gap < 1 ? 1 : gap;
}

/* piece hd_mantissa_$T */
static inline $T hd_mantissa_$T($T x)
{
    int exponent;
    return @frexp(x, &exponent);
}

/* piece hd_exponent_$T */
static inline i32 hd_exponent_$T($T x)
{
    int exponent = 0;
    @frexp(x, &exponent);
    return x - x == 0 ? exponent : 0;
}

/* piece hd_fraction_$T */
static inline $T hd_fraction_$T($T x)
{
    $T whole;
    return @modf(x, &whole);
}

/* piece hd_load_$T */
static inline $T hd_load_$T(const char *address)
{
    $T value;
    for (u32 i = 0; i < sizeof value; i++)
        ((char *)&value)[i] = address[i];
    return value;
}

/* piece hd_store_$T */
static inline void hd_store_$T(char *address, $T value)
{
    for (u32 i = 0; i < sizeof value; i++)
        address[i] = ((char *)&value)[i];
}

/* end */
