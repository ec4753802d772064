/* What kernels call on the CPU only. Where C leaves a result open, these give the GPU's. */

/* piece hd_quad */
typedef unsigned __int128 hd_quad;

/* piece hd_pack */
static inline hd_quad hd_pack(u32 a, u32 b, u32 c, u32 d)
{
    return a | (hd_quad)b << 32 | (hd_quad)c << 64 | (hd_quad)d << 96;
}

/* piece hd_word_of */
static inline u32 hd_word_of(hd_quad quad, i32 index)
{
    return quad >> 32 * index;
}

/* piece hd_bool */
typedef _Bool bool;

/* piece hd_xyz */
typedef struct {
    i32 x, y, z;
} hd_xyz;

/* piece hd_launch */
typedef struct {
    hd_xyz grid, block;
    u32 shared_bytes;
    const volatile int *stop;
} hd_launch;

/* piece hd_cpu_entry */
typedef struct {
    void (*run)(const hd_launch *, void *const *, u64, u64, char *);
    u64 shared_bytes, frame_bytes, declared_bytes;
    int (*advance)(const hd_launch *, void *const *, u64, int, char *);
} hd_cpu_entry;

/* piece hd_nth_block */
static inline hd_xyz hd_nth_block(u64 number, hd_xyz grid)
{
    return (hd_xyz){number % grid.x, number / grid.x % grid.y, number / grid.x / grid.y};
}

/* piece hd_next_block */
static inline hd_xyz hd_next_block(hd_xyz at, hd_xyz grid)
{
    if (at.x + 1 < grid.x)
        return (hd_xyz){at.x + 1, at.y, at.z};
    return at.y + 1 < grid.y ? (hd_xyz){0, at.y + 1, at.z} : (hd_xyz){0, 0, at.z + 1};
}

/* piece hd_report */
__attribute__((cold, noinline)) static void hd_report(hd_fault *fault, const char *text, const i64 *numbers,
                                                      int count, hd_xyz block, hd_xyz thread)
{
    u32 empty = 0;
    if (__atomic_load_n(&fault->state, __ATOMIC_RELAXED) ||
        !__atomic_compare_exchange_n(&fault->state, &empty, 1, 0, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return;
    __builtin_memcpy(fault->block, &block, sizeof block);
    __builtin_memcpy(fault->thread, &thread, sizeof thread);
    __builtin_strcpy(fault->text, text);
    while (count--)
        fault->numbers[count] = numbers[count];
    __atomic_store_n(&fault->state, 2, __ATOMIC_RELEASE);
}

/* piece hd_hide */
static inline i64 hd_hide(i64 x)
{
    __asm__("" : "+r"(x));
    return x;
}

/* piece hd_f32_to_$T */
static inline $T hd_f32_to_$T(f32 x)
{
    return x != x && sizeof($T) == 4 ? 0 : hd_f64_to_$T(x);
}

/* piece hd_f64_to_$T for i32 i64 */
static inline $T hd_f64_to_$T(f64 x)
{
    $U top = ($U)1 << (8 * sizeof top - 1);
    return x >= (f64)top ? top - 1 : x > -(f64)top ? ($U)($T)x : top;
}

/* piece hd_f64_to_$T for u32 u64 */
static inline $T hd_f64_to_$T(f64 x)
{
    $T top = ($T)1 << (8 * sizeof top - 1);
    return x >= 2 * (f64)top ? ~($T)0 : x > 0 ? ($T)x : x == x ? 0 : top;
}

/* piece hd_min_$T for f32 f64 */
static inline $T hd_min_$T($T a, $T b)
{
    return a < b || b != b || (a == b && __builtin_signbit(a)) ? a : b;
}

/* piece hd_max_$T for f32 f64 */
static inline $T hd_max_$T($T a, $T b)
{
    return a > b || b != b || (a == b && __builtin_signbit(b)) ? a : b;
}

/* end */
