/* What libdevice has and the C library lacks. The functions of reals serve float32 through float64. */

/* piece hd_rounded_$T */
#include <fenv.h>
/* `volatile` keeps this work between the two changes of mode, and `noinline` keeps all other work out. */
__attribute__((noinline)) static $T hd_rounded_$T(int mode, char op, volatile $T x, volatile $T y,
                                                  volatile $T z)
{
    int usual = fegetround();
    fesetround(mode);
    volatile $T result = op == '+'   ? x + y
                         : op == '*' ? x * y
                         : op == '/' ? x / y
                         : op == 'r' ? @sqrt(x)
                                     : @fma(x, y, z);
    fesetround(usual);
    return result;
}

/* piece hd_converted_$T */
#include <fenv.h>
/* A long double holds any integer, so this is the only rounding. */
__attribute__((noinline)) static $T hd_converted_$T(int mode, volatile long double x)
{
    int usual = fegetround();
    fesetround(mode);
    volatile $T result = x;
    fesetround(usual);
    return result;
}

/* piece hd_sinpi */
static inline f64 hd_sinpi(f64 x)
{
    f64 turn = __builtin_remainder(x, 2);
    f64 folded = __builtin_fabs(turn) > 0.5 ? __builtin_copysign(1, turn) - turn : turn;
    return folded == 0 ? __builtin_copysign(0, x) : __builtin_sin(3.141592653589793 * folded);
}

/* piece hd_cospi */
static inline f64 hd_cospi(f64 x)
{
    f64 turn = __builtin_fabs(__builtin_remainder(x, 2));
    return turn < 0.25 ? __builtin_cos(3.141592653589793 * turn) : hd_sinpi(0.5 - turn);
}

/* piece hd_exp_of_square */
static inline f64 hd_exp_of_square(f64 x, f64 power_of_two)
{
    /* exp would magnify the square's rounding error, so that is taken apart. */
    f64 square = x * x, error = square < 2000 ? __builtin_fma(x, x, -square) : 0;
    return __builtin_exp(power_of_two * square) * (1 + power_of_two * error);
}

/* piece hd_erfcx */
static f64 hd_erfcx(f64 x)
{
    if (!(x > 25))
        return hd_exp_of_square(x, 1) * __builtin_erfc(x);
    f64 series = 1; /* asymptotic: 1 - 1 / 2x^2 + 1 * 3 / (2x^2)^2 - ... */
    for (int odd = 15; odd > 0; odd -= 2)
        series = 1 - odd * series / (2 * x * x);
    return 0.5641895835477563 * series / x;
}

/* piece hd_normcdf */
static inline f64 hd_normcdf(f64 x)
{
    f64 scaled = -0.7071067811865476 * x;
    return 0.5 * (x < -1 ? hd_erfcx(scaled) * hd_exp_of_square(x, -0.5) : __builtin_erfc(scaled));
}

/* piece hd_erfinv_near_0 */
static f64 hd_erfinv_near_0(f64 y)
{
    f64 x = 0.886226925452758 * y; /* then Newton's steps */
    for (int step = 0; y != 0 && step < 5; step++)
        x -= 0.886226925452758 * (__builtin_erf(x) - y) * __builtin_exp(x * x);
    return x;
}

/* piece hd_erfcinv */
static f64 hd_erfcinv(f64 y)
{
    if (y > 1.5)
        return -hd_erfcinv(2 - y);
    if (y >= 0.5)
        return hd_erfinv_near_0(1 - y);
    f64 target = __builtin_log(y), x = __builtin_sqrt(-target); /* then Newton's steps on log(erfc(x)) */
    for (int step = 0; y != 0 && step < 6; step++) {
        f64 scaled = hd_erfcx(x);
        x += 0.886226925452758 * scaled * (__builtin_log(scaled) - x * x - target);
    }
    return x;
}

/* piece hd_erfinv */
static inline f64 hd_erfinv(f64 y)
{
    f64 size = __builtin_fabs(y);
    return size <= 0.5 ? hd_erfinv_near_0(y) : __builtin_copysign(hd_erfcinv(1 - size), y);
}

/* piece hd_bessel_j */
static inline f64 hd_bessel_j(i32 order, f64 x)
{
    f64 jn(int, f64);
    return order < 0 ? __builtin_nan("") : jn(order, x);
}

/* piece hd_bessel_y */
static inline f64 hd_bessel_y(i32 order, f64 x)
{
    f64 yn(int, f64);
    return order < 0 ? __builtin_nan("") : yn(order, x);
}

/* piece hd_ilogb */
static inline i32 hd_ilogb(f64 x)
{
    return x == 0 || x != x ? -0x7fffffff - 1 : __builtin_ilogb(x);
}

/* piece hd_pick_bytes */
static inline u32 hd_pick_bytes(u64 bytes, u32 picks)
{
    u32 picked = 0;
    for (u32 i = 0; i < 4; i++)
        picked |= (u32)(u8)(bytes >> 8 * (picks >> 4 * i & 7)) << 8 * i;
    return picked;
}

/* end */
