/* CUDA's intrinsics, where a device has nothing better. Each device's own pieces are looked at first. */

/* piece hd_comparable_$T for f16 */
static inline f32 hd_comparable_$T($T x)
{
    return hd_half_to_float(x);
}

/* piece hd_comparable_$T for bf16 */
static inline f32 hd_comparable_$T($T x)
{
    return hd_bfloat_to_float(x);
}

/* piece hd_half_sum_$T for f16 */
static inline $T hd_half_sum_$T($T a, $T b)
{
    return hd_double_to_half(hd_half_to_float(a) + hd_half_to_float(b));
}

/* piece hd_half_sum_$T for bf16 */
static inline $T hd_half_sum_$T($T a, $T b)
{
    return hd_float_to_bfloat(hd_bfloat_to_float(a) + hd_bfloat_to_float(b));
}

/* piece hd_atomic_add_$T */
static inline $T hd_atomic_add_$T($T *address, $T value)
{
    $T old = hd_peek_$T(address);
    while (!hd_replace_$T(address, &old, old + value)) {
    }
    return old;
}

/* piece hd_atomic_min_$T for f16 bf16 */
static inline $T hd_atomic_min_$T($T *address, $T value)
{
    $T old = hd_peek_$T(address);
    f32 x = hd_comparable_$T(value);
    while (x < hd_comparable_$T(old) && !hd_replace_$T(address, &old, value)) {
    }
    return old;
}

/* piece hd_atomic_min_$T */
static inline $T hd_atomic_min_$T($T *address, $T value)
{
    $T old = hd_peek_$T(address);
    while (value < old && !hd_replace_$T(address, &old, value)) {
    }
    return old;
}

/* piece hd_atomic_max_$T for f16 bf16 */
static inline $T hd_atomic_max_$T($T *address, $T value)
{
    $T old = hd_peek_$T(address);
    f32 x = hd_comparable_$T(value);
    while (x > hd_comparable_$T(old) && !hd_replace_$T(address, &old, value)) {
    }
    return old;
}

/* piece hd_atomic_max_$T */
static inline $T hd_atomic_max_$T($T *address, $T value)
{
    $T old = hd_peek_$T(address);
    while (value > old && !hd_replace_$T(address, &old, value)) {
    }
    return old;
}

/* piece hd_atomic_nanmin_$T for f16 bf16 */
static inline $T hd_atomic_nanmin_$T($T *address, $T value)
{
    $T old = hd_peek_$T(address);
    f32 x = hd_comparable_$T(value);
    while (x == x && !(x >= hd_comparable_$T(old)) && !hd_replace_$T(address, &old, value)) {
    }
    return old;
}

/* piece hd_atomic_nanmin_$T */
static inline $T hd_atomic_nanmin_$T($T *address, $T value)
{
    $T old = hd_peek_$T(address);
    while (value == value && !(value >= old) && !hd_replace_$T(address, &old, value)) {
    }
    return old;
}

/* piece hd_atomic_nanmax_$T for f16 bf16 */
static inline $T hd_atomic_nanmax_$T($T *address, $T value)
{
    $T old = hd_peek_$T(address);
    f32 x = hd_comparable_$T(value);
    while (x == x && !(x <= hd_comparable_$T(old)) && !hd_replace_$T(address, &old, value)) {
    }
    return old;
}

/* piece hd_atomic_nanmax_$T */
static inline $T hd_atomic_nanmax_$T($T *address, $T value)
{
    $T old = hd_peek_$T(address);
    while (value == value && !(value <= old) && !hd_replace_$T(address, &old, value)) {
    }
    return old;
}

/* piece hd_atomic_inc_$T */
static inline $T hd_atomic_inc_$T($T *address, $T limit)
{
    $T old = hd_peek_$T(address);
    while (!hd_replace_$T(address, &old, old >= limit ? 0 : old + 1)) {
    }
    return old;
}

/* piece hd_atomic_dec_$T */
static inline $T hd_atomic_dec_$T($T *address, $T limit)
{
    $T old = hd_peek_$T(address);
    while (!hd_replace_$T(address, &old, old == 0 || old > limit ? limit : old - 1)) {
    }
    return old;
}

/* piece hd_atomic_cas_$T */
static inline $T hd_atomic_cas_$T($T *address, $T old, $T value)
{
    hd_replace_$T(address, &old, value);
    return old;
}

/* piece hd_quotient_$T */
static inline i32 hd_quotient_$T($T x, $T y)
{
    int quotient = 0;
    @remquo(x, y, &quotient);
    return quotient % 8; /* libraries differ in how many more bits they give */
}

/* end */
