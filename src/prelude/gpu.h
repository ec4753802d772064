/* What kernels call on a GPU only. */

/* piece hd_dynamic_shared */
extern __shared__ __align__(16) char hd_dynamic_shared[];

/* piece hd_dynamic_bytes */
static inline i32 hd_dynamic_bytes()
{
    i32 bytes;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
    return bytes;
}

/* piece hd_quad */
struct __attribute__((may_alias)) __align__(16) hd_quad
{
    u32 words[4];
};

/* piece hd_pack */
static inline hd_quad hd_pack(u32 a, u32 b, u32 c, u32 d)
{
    return {{a, b, c, d}};
}

/* piece hd_word_of */
static inline u32 hd_word_of(hd_quad quad, i32 index)
{
    return quad.words[index];
}

/* piece hd_hide_limit_$T */
static inline $T hd_hide_limit_$T($T limit)
{
    u32 low = limit;
    asm("prmt.b32 %0, %0, 0, 0x3210;" : "+r"(low)); /* a copy that ptxas does not see through */
    return sizeof(limit) == 4 ? ($T)low : ($T)((u64)limit >> 32 << 32 | low);
}

/* piece hd_hide_loaded */
template <class T> __device__ inline T hd_hide_loaded(T value)
{
    u32 words[(sizeof value + 3) / 4] = {};
    u64 whole;
    if (sizeof value == sizeof whole) {
        memcpy(&whole, &value, sizeof whole);
        asm("" : "+l"(whole));
        memcpy(&value, &whole, sizeof whole);
        return value;
    }
    memcpy(words, &value, sizeof value);
    for (u32 &word : words)
        asm("" : "+r"(word));
    memcpy(&value, words, sizeof value);
    return value;
}

/* piece hd_low_half */
static inline u16 hd_low_half(u32 bits)
{
    /* ptxas loses the wraparound of -(-32768) if a 16-bit negation is then widened. NVRTC cannot see through
     * this, so it keeps the arithmetic in 32 bits, where a GPU does it anyway. */
    u16 half;
    asm("cvt.u16.u32 %0, %1;" : "=h"(half) : "r"(bits));
    return half;
}

/* piece hd_report */
static inline void hd_report(hd_fault *fault, const char *text, const i64 *numbers, int count)
{
    /* The record is in the host's memory, where a look is much cheaper than a claim. */
    if (*(volatile u32 *)&fault->state || atomicCAS(&fault->state, 0, 1))
        return;
    fault->block[0] = blockIdx.x, fault->block[1] = blockIdx.y, fault->block[2] = blockIdx.z;
    fault->thread[0] = threadIdx.x, fault->thread[1] = threadIdx.y, fault->thread[2] = threadIdx.z;
#pragma unroll 1
    for (char *to = fault->text; (*to = *text); to++)
        text++;
    while (count--)
        fault->numbers[count] = numbers[count];
    __threadfence_system();
    *(volatile u32 *)&fault->state = 2;
}

/* piece hd_hide */
static inline i64 hd_hide(i64 x)
{
    asm("" : "+l"(x));
    return x;
}

/* piece hd_f32_to_$T */
static inline $T hd_f32_to_$T(f32 x)
{
    return sizeof($T) == 4 ? (($T)-1 < 0 ? ($T)__float2int_rz(x) : ($T)__float2uint_rz(x))
                           : (($T)-1 < 0 ? ($T)__float2ll_rz(x) : ($T)__float2ull_rz(x));
}

/* piece hd_f64_to_$T */
static inline $T hd_f64_to_$T(f64 x)
{
    return sizeof($T) == 4 ? (($T)-1 < 0 ? ($T)__double2int_rz(x) : ($T)__double2uint_rz(x))
                           : (($T)-1 < 0 ? ($T)__double2ll_rz(x) : ($T)__double2ull_rz(x));
}

/* piece hd_half_to_float */
static inline f32 hd_half_to_float(f16 half)
{
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

/* piece hd_to_half_f32 */
static inline f16 hd_to_half_f32(f32 value)
{
    /* ptxas takes a store of a half's low byte for a conversion of its value, unless it has been in a word.
     */
    f16 half;
    asm("{.reg .b16 h; .reg .b32 w; cvt.rn.f16.f32 h, %1; mov.b32 w, {h, 0}; cvt.u16.u32 %0, w;}"
        : "=h"(half)
        : "f"(value));
    return half;
}

/* piece hd_to_half_f64 */
static inline f16 hd_to_half_f64(f64 value)
{
    f16 half;
    asm("{.reg .b16 h; .reg .b32 w; cvt.rn.f16.f64 h, %1; mov.b32 w, {h, 0}; cvt.u16.u32 %0, w;}"
        : "=h"(half)
        : "d"(value));
    return half;
}

/* piece hd_min_$T for f32 f64 */
static inline $T hd_min_$T($T a, $T b)
{
    return @fmin(a, b);
}

/* piece hd_max_$T for f32 f64 */
static inline $T hd_max_$T($T a, $T b)
{
    return @fmax(a, b);
}

/* end */
