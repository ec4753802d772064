/* Vectors with a lane for each thread of a gang; see passes/cpu/gang/gang.h. The emitter defines LANES.
 *
 * C's vector extensions lack a few operations. On x86 those are inline assembly, since one line then serves
 * every width and needs no header.
 */

/* piece hd_vector_bytes */
#if defined __AVX512VL__
enum { hd_vector_bytes = 64 };
#define X86_BITS 512
#elif defined __AVX2__ && defined __FMA__
enum { hd_vector_bytes = 32 };
#define X86_BITS 256
#else
enum { hd_vector_bytes = 16 };
#endif
#define GANG_INLINE static inline __attribute__((always_inline))

/* piece hd_packed_$T for i32 u32 f32 */
#define hd_packed_$T "ps "

/* piece hd_packed_$T */
#define hd_packed_$T "pd "

/* piece hd_gang_$T */
typedef $T hd_gang_$T __attribute__((vector_size(LANES * sizeof($T))));

/* piece hd_first_lanes */
GANG_INLINE u32 hd_first_lanes(i32 count)
{
    return __builtin_expect(count >= LANES, 1) ? (1U << LANES) - 1 : (1U << count) - 1;
}

/* piece hd_all_below */
GANG_INLINE bool hd_all_below(u64 first, u64 slope, u64 limit)
{
    /* The limit is under 2^63. With a modest slope, the other lanes are between the first and the last. */
    if (__builtin_constant_p(slope) && slope <= 1)
        return first < (limit > slope * (LANES - 1) ? limit - slope * (LANES - 1) : 0);
    return first < limit && first + slope * (LANES - 1) < limit && slope + (1ULL << 40) < 1ULL << 41;
}

/* piece hd_all_plain */
#define hd_all_plain(first, slope) hd_all_below(first, slope, 1ULL << 62)

/* piece hd_span */
typedef struct {
    i32 from, to;
} hd_span;

/* piece hd_span_below */
/* Keeps the threads t of `span` for which a + t * a_slope <= b + t * b_slope; or all, if those might wrap. */
GANG_INLINE hd_span hd_span_below(hd_span span, u64 a, u64 a_slope, u64 b, u64 b_slope)
{
    const u64 modest = 1ULL << 40;
    if ((a + modest | b + modest | a_slope + modest | b_slope + modest) >= 2 * modest)
        return span;
    const i64 room = b - a, slope = a_slope - b_slope;
    if (slope >= 0 && room < 0)
        span.to = 0;
    else if (slope > 0 && room < slope * span.to)
        span.to = room / slope + 1;
    else if (slope < 0 && room < slope * span.from)
        span.from = room < slope * span.to ? span.to : (room + 1) / slope + 1;
    return span;
}

/* piece hd_splat_$T */
GANG_INLINE hd_gang_$T hd_splat_$T($T x)
{
    return x - (hd_gang_$T){0}; /* a sum would lose the sign of a zero */
}

/* piece hd_gang_load_$T */
GANG_INLINE hd_gang_$T hd_gang_load_$T(const $T *from)
{
    typedef hd_gang_$T anywhere __attribute__((aligned(1)));
    return *(const anywhere *)from;
}

/* piece hd_ramp_$T for i32 i64 u32 u64 */
GANG_INLINE hd_gang_$T hd_ramp_$T($U first, $U slope)
{
    static const $U lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (hd_gang_$T)(first + hd_gang_load_$U(lanes) * slope);
}

/* piece hd_ramp_$T */
#define hd_ramp_$T(first, slope) __builtin_convertvector(hd_ramp_u32(first, slope), hd_gang_$T)

/* piece hd_gang_bits_$T */
GANG_INLINE u32 hd_gang_bits_$T(hd_gang_$T mask)
{
#if X86_BITS == 512
    u16 bits;
    __asm__("vcmpunord" hd_packed_$T "%1, %1, %0" : "=k"(bits) : "v"(mask)); /* all ones is a NaN */
#elif X86_BITS
    u32 bits;
    __asm__("vmovmsk" hd_packed_$T "%1, %0" : "=r"(bits) : "x"(mask));
#else
    u32 bits = 0;
    for (i32 i = 0; i < LANES; i++)
        bits |= mask[i] & 1 << i;
#endif
    return bits;
}

/* piece hd_gang_mask_$T */
GANG_INLINE hd_gang_$T hd_gang_mask_$T(u32 bits)
{
    return (hd_gang_$T)((hd_splat_$T(bits) & 1 << hd_ramp_$T(0, 1)) != 0);
}

/* piece hd_gang_pick_$T */
#define hd_gang_pick_$T(mask, yes, no) \
    ((hd_gang_$T)((hd_gang_$U)(mask) & (hd_gang_$U)(yes) | ~(hd_gang_$U)(mask) & (hd_gang_$U)(no)))

/* piece hd_blend_$T for i32 i64 u32 u64 f32 f64 */
GANG_INLINE hd_gang_$T hd_blend_$T(u32 bits, hd_gang_$T yes, hd_gang_$T no)
{
#if X86_BITS == 512
    __asm__("vblendm" hd_packed_$T "%2, %1, %0%{%3%}" : "=v"(no) : "v"(no), "v"(yes), "Yk"((u16)bits));
    return no;
#else
    return hd_gang_pick_$T(hd_gang_mask_$U(bits), yes, no);
#endif
}

/* piece hd_blend_$T */
GANG_INLINE hd_gang_$T hd_blend_$T(u32 bits, hd_gang_$T yes, hd_gang_$T no)
{
    hd_gang_$T mask =
        __builtin_convertvector(__builtin_convertvector(hd_gang_mask_u32(bits), hd_gang_u16), hd_gang_$T);
    return mask & yes | ~mask & no;
}

/* piece hd_gather_$T */
GANG_INLINE hd_gang_$T hd_gather_$T(const $T *from, i64 slope)
{
#define TWO(i) from[(i)*slope], from[(i + 1) * slope]
    /* Initializers past the last lane are dropped. */
    return (hd_gang_$T){TWO(0), TWO(2), TWO(4), TWO(6), TWO(8), TWO(10), TWO(12), TWO(14)};
#undef TWO
}

/* piece hd_scatter_$T */
GANG_INLINE void hd_scatter_$T($T *to, i64 slope, hd_gang_$T value, u32 on)
{
    if (on == (1U << LANES) - 1) {
#pragma GCC unroll 16
        for (i32 lane = 0; lane < LANES; lane++)
            to[lane * slope] = value[lane];
        return;
    }
    do
        to[__builtin_ctz(on) * slope] = value[__builtin_ctz(on)];
    while (on &= on - 1);
}

/* piece hd_gang_store_$T */
GANG_INLINE void hd_gang_store_$T($T *to, hd_gang_$T value, u32 on)
{
    typedef hd_gang_$T anywhere __attribute__((aligned(1)));
    if (__builtin_expect(on == (1U << LANES) - 1, 1))
        *(anywhere *)to = value;
    else
        hd_gang_store_some_$T(to, value, on);
}

/* piece hd_gang_store_some_$T for i32 i64 u32 u64 f32 f64 */
GANG_INLINE void hd_gang_store_some_$T($T *to, hd_gang_$T value, u32 on)
{
#if X86_BITS == 512
    __asm__("vmovu" hd_packed_$T "%1, %0%{%2%}" : "+m"(*($T(*)[LANES])to) : "v"(value), "Yk"((u16)on));
#elif X86_BITS
    __asm__("vmaskmov" hd_packed_$T "%1, %2, %0"
            : "+m"(*($T(*)[LANES])to)
            : "x"(value), "x"(hd_gang_mask_$U(on)));
#else
    hd_scatter_$T(to, 1, value, on);
#endif
}

/* piece hd_gang_store_some_$T */
#define hd_gang_store_some_$T(to, value, on) hd_scatter_$T(to, 1, value, on)

/* piece hd_widen_$T */
#if X86_BITS /* GCC would convert each half apart */
#define hd_widen_$T(x, instruction)                           \
    ({                                                        \
        hd_gang_$T wide;                                      \
        __asm__(instruction " %1, %0" : "=v"(wide) : "v"(x)); \
        wide;                                                 \
    })
#else
#define hd_widen_$T(x, instruction) __builtin_convertvector(x, hd_gang_$T)
#endif

/* piece hd_gang_fma_$T */
GANG_INLINE hd_gang_$T hd_gang_fma_$T(hd_gang_$T a, hd_gang_$T b, hd_gang_$T c)
{
#if X86_BITS
    __asm__("vfmadd231" hd_packed_$T "%2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
#else
    for (i32 i = 0; i < LANES; i++)
        c[i] = @fma(a[i], b[i], c[i]);
#endif
    return c;
}

/* piece hd_gang_sqrt_$T */
GANG_INLINE hd_gang_$T hd_gang_sqrt_$T(hd_gang_$T x)
{
#if X86_BITS
    __asm__("vsqrt" hd_packed_$T "%1, %0" : "=v"(x) : "v"(x));
#else
    for (i32 i = 0; i < LANES; i++)
        x[i] = @sqrt(x[i]);
#endif
    return x;
}

/* piece hd_gang_round_$T */
#if X86_BITS == 512
#define hd_gang_round_$T(x, mode, function)                                           \
    ({                                                                                \
        hd_gang_$T r;                                                                 \
        __asm__("vrndscale" hd_packed_$T "%2, %1, %0" : "=v"(r) : "v"(x), "i"(mode)); \
        r;                                                                            \
    })
#elif X86_BITS
#define hd_gang_round_$T(x, mode, function)                                        \
    ({                                                                             \
        hd_gang_$T r;                                                              \
        __asm__("vround" hd_packed_$T "%2, %1, %0" : "=x"(r) : "x"(x), "i"(mode)); \
        r;                                                                         \
    })
#else
#define hd_gang_round_$T(x, mode, function) \
    ({                                      \
        hd_gang_$T r = x;                   \
        for (i32 i = 0; i < LANES; i++)     \
            r[i] = function(r[i]);          \
        r;                                  \
    })
#endif

/* piece hd_gang_abs_$T */
#define hd_gang_abs_$T(x) ((hd_gang_$T)((hd_gang_$U)(x) & ~($U)0 >> 1))

/* piece hd_gang_negative_$T */
#define hd_gang_negative_$T(x) ((hd_gang_$U)(x) > ~($U)0 >> 1)

/* piece hd_gang_min_$T */
GANG_INLINE hd_gang_$T hd_gang_min_$T(hd_gang_$T a, hd_gang_$T b)
{
    return hd_gang_pick_$T((a < b) | (b != b) | (a == b) & hd_gang_negative_$T(a), a, b);
}

/* piece hd_gang_max_$T */
GANG_INLINE hd_gang_$T hd_gang_max_$T(hd_gang_$T a, hd_gang_$T b)
{
    return hd_gang_pick_$T((a > b) | (b != b) | (a == b) & hd_gang_negative_$T(b), a, b);
}

/* piece hd_gang_truncate_$T */
#define hd_gang_truncate_$T(x, real)                                                                         \
    ({                                                                                                       \
        const $U top = ($U)1 << (8 * sizeof top - 1);                                                        \
        __auto_type fits = (x < (real)top) & (x > -(real)top);                                               \
        hd_gang_$T whole = __builtin_convertvector((__typeof__(x))((__typeof__(fits))x & fits), hd_gang_$T); \
        __auto_type lowest = ~fits & ((x == x) | (sizeof(real) == 4 && sizeof top == 4 ? 0 : -1));           \
        hd_gang_$U ends = top & __builtin_convertvector(lowest, hd_gang_$U);                                 \
        whole | (hd_gang_$T)(ends + __builtin_convertvector(x >= (real)top, hd_gang_$U));                    \
    })

/* piece hd_gang_shift_left_$T */
GANG_INLINE hd_gang_$T hd_gang_shift_left_$T(hd_gang_$T a, hd_gang_$U count)
{
    const $U last = 8 * sizeof last - 1;
    return (hd_gang_$T)((hd_gang_$U)a << (count & last) & (hd_gang_$U)(count <= last));
}

/* piece hd_gang_shift_right_$T */
GANG_INLINE hd_gang_$T hd_gang_shift_right_$T(hd_gang_$T a, hd_gang_$U count)
{
    const $U last = 8 * sizeof last - 1;
    return hd_gang_pick_$T(count <= last, a >> (hd_gang_$T)(count & last), a < 0);
}

/* piece hd_gang_divide_$T */
GANG_INLINE hd_gang_$T hd_gang_divide_$T(hd_gang_$T a, hd_gang_$T b)
{
    /* With 32 bits, no quotient is close enough to the next whole number to round up to it. */
    hd_gang_$T zero = (hd_gang_$T)(b == 0);
    hd_gang_f64 real =
        __builtin_convertvector(a, hd_gang_f64) / __builtin_convertvector(b - zero, hd_gang_f64);
    return __builtin_convertvector(real, hd_gang_$T) & ~zero;
}

/* piece hd_gang_modulo_$T */
GANG_INLINE hd_gang_$T hd_gang_modulo_$T(hd_gang_$T a, hd_gang_$T b)
{
    /* A tree reduction picks its threads by a power of two. */
    if (!hd_gang_bits_$T((hd_gang_$T)((b ^ (b - 1)) <= b - 1)))
        return a & (b - 1);
    return (a - hd_gang_divide_$T(a, b) * b) & (hd_gang_$T)(b != 0);
}

/* piece hd_gang_atomic_add_$T */
GANG_INLINE void hd_gang_atomic_add_$T($T *address, hd_gang_$T values, u32 on)
{
    $T old = hd_peek_$T(address), sum;
    do {
        sum = old;
        for (u32 left = on; left; left &= left - 1)
            sum += values[__builtin_ctz(left)];
    } while (!hd_replace_$T(address, &old, sum));
}

/* piece hd_gang_sum_$T for i32 i64 */
#define hd_gang_sum_$T(values, on) hd_gang_sum_$U((hd_gang_$U)(values), on)

/* piece hd_gang_sum_$T */
GANG_INLINE $T hd_gang_sum_$T(hd_gang_$T values, u32 on)
{
    $T items[LANES];
    values = hd_blend_$T(on, values, hd_splat_$T(-0.0));
    __builtin_memcpy(items, &values, sizeof items);
#pragma GCC unroll 4
    for (int half = LANES / 2; half; half /= 2)
#pragma GCC unroll 8
        for (int lane = 0; lane < half; lane++)
            items[lane] += items[lane + half];
    return items[0];
}

/* piece hd_gang_improve_$T */
#define hd_gang_improve_$T(address, values, on, beats, update)                                           \
    ({                                                                                                   \
        const hd_gang_$T offered = values;                                                               \
        u32 better = on & hd_gang_bits_$U((hd_gang_$U)(offered beats hd_splat_$T(hd_peek_$T(address)))); \
        for (; __builtin_expect(better, 0); better &= better - 1)                                        \
            update(address, offered[__builtin_ctz(better)]);                                             \
    })

/* piece hd_gang_advance_$T for i32 i64 */
GANG_INLINE hd_gang_$T hd_gang_advance_$T(hd_gang_$T at, hd_gang_$T step)
{
    hd_gang_$T next = (hd_gang_$T)((hd_gang_$U)at + (hd_gang_$U)step);
    return hd_gang_pick_$T(((at ^ next) & (step ^ next)) >= 0, next, (hd_gang_$U)(step < 0) ^ ~($U)0 >> 1);
}

/* piece hd_gang_advance_$T */
#define hd_gang_advance_$T(at, step) ((at + step) | (hd_gang_$T)(at + step < at))

/* end */
