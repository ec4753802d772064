/* CUDA's intrinsics on a GPU. */

/* piece hd_lane_number */
static inline i32 hd_lane_number()
{
    i32 lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}

/* piece hd_peek_$T */
static inline $T hd_peek_$T($T *address)
{
    return *(volatile $T *)address;
}

/* piece hd_replace_$T for f16 bf16 */
static inline bool hd_replace_$T($T *address, $T *old, $T value)
{
    u32 offset = (u64)address & 2, shift = 8 * offset;
    u32 *word = (u32 *)((char *)address - offset), found = hd_peek_u32(word);
    while (($T)(found >> shift) == *old)
        if (hd_replace_u32(word, &found, (found & ~(0xffffU << shift)) | (u32)value << shift))
            return true;
    *old = found >> shift;
    return false;
}

/* piece hd_replace_$T */
static inline bool hd_replace_$T($T *address, $T *old, $T value)
{
    $U expected = *($U *)old, found = atomicCAS(($U *)address, expected, *($U *)&value);
    *old = *($T *)&found;
    return found == expected;
}

/* piece hd_atomic_add_$T for i64 */
static inline $T hd_atomic_add_$T($T *address, $T value)
{
    return atomicAdd(($U *)address, ($U)value);
}

/* piece hd_add_within_word_$T */
static inline $T hd_add_within_word_$T($T *address, $T value)
{
    /* Older GPUs have no atomic addition of 16 bits, so this replaces the word that holds them. */
    u32 offset = (u64)address & 2, shift = 8 * offset;
    u32 *word = (u32 *)((char *)address - offset), old = hd_peek_u32(word), sum;
    do {
        sum = hd_half_sum_$T(old >> shift, value);
    } while (!hd_replace_u32(word, &old, (old & ~(0xffffU << shift)) | sum << shift));
    return old >> shift;
}

/* piece hd_atomic_add_$T for f16 */
static inline $T hd_atomic_add_$T($T *address, $T value)
{
#if __CUDA_ARCH__ >= 700
    asm volatile("atom.add.noftz.f16 %0, [%1], %0;" : "+h"(value) : "l"(address) : "memory");
    return value;
#else
    return hd_add_within_word_$T(address, value);
#endif
}

/* piece hd_atomic_add_$T for bf16 */
static inline $T hd_atomic_add_$T($T *address, $T value)
{
#if __CUDA_ARCH__ >= 900
    asm volatile("atom.add.noftz.bf16 %0, [%1], %0;" : "+h"(value) : "l"(address) : "memory");
    return value;
#else
    return hd_add_within_word_$T(address, value);
#endif
}

/* piece hd_atomic_add_$T for f64 */
static inline $T hd_atomic_add_$T($T *address, $T value)
{
#if __CUDA_ARCH__ >= 600
    return atomicAdd(address, value);
#else
    $T old = hd_peek_$T(address);
    while (!hd_replace_$T(address, &old, old + value)) {
    }
    return old;
#endif
}

/* piece hd_atomic_add_$T */
static inline $T hd_atomic_add_$T($T *address, $T value)
{
    return atomicAdd(address, value);
}

/* piece hd_atomic_min_$T for i32 i64 u32 u64 */
static inline $T hd_atomic_min_$T($T *address, $T value)
{
    return atomicMin(address, value);
}

/* piece hd_atomic_max_$T for i32 i64 u32 u64 */
static inline $T hd_atomic_max_$T($T *address, $T value)
{
    return atomicMax(address, value);
}

/* piece hd_atomic_inc_$T for u32 */
static inline $T hd_atomic_inc_$T($T *address, $T limit)
{
    return atomicInc(address, limit);
}

/* piece hd_atomic_dec_$T for u32 */
static inline $T hd_atomic_dec_$T($T *address, $T limit)
{
    return atomicDec(address, limit);
}

/* piece hd_atomic_exch_$T for f16 bf16 */
static inline $T hd_atomic_exch_$T($T *address, $T value)
{
    u32 offset = (u64)address & 2, shift = 8 * offset;
    u32 *word = (u32 *)((char *)address - offset), old = hd_peek_u32(word);
    while (!hd_replace_u32(word, &old, (old & ~(0xffffU << shift)) | (u32)value << shift)) {
    }
    return old >> shift;
}

/* piece hd_atomic_exch_$T */
static inline $T hd_atomic_exch_$T($T *address, $T value)
{
    $U old = atomicExch(($U *)address, *($U *)&value);
    return *($T *)&old;
}

/* piece hd_sleep */
static inline void hd_sleep(u32 nanoseconds)
{
#if __CUDA_ARCH__ >= 700
    asm volatile("nanosleep.u32 %0;" ::"r"(nanoseconds) : "memory");
#else
    /* Older GPUs cannot sleep. CUDA allows a sleep to take no time, but memory must be read again after it.
     */
    asm volatile("" ::: "memory");
#endif
}

/* piece hd_barrier_count */
static inline i32 hd_barrier_count(i32 vote)
{
    i32 count;
    asm volatile("{ .reg .pred vote; setp.ne.s32 vote, %1, 0; barrier.red.popc.u32 %0, 0, vote; }"
                 : "=r"(count)
                 : "r"(vote)
                 : "memory");
    return count;
}

/* piece hd_grid_barrier */
static inline void hd_grid_barrier(u32 *faulted = 0)
{
    /* The driver gives a cooperative launch two words, of which the second is for counting. */
    u32 high, low, first = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    asm("mov.u32 %0, %%envreg1; mov.u32 %1, %%envreg2;" : "=r"(high), "=r"(low));
    u32 *arrivals = (u32 *)((u64)high << 32 | low) + 1, others = gridDim.x * gridDim.y * gridDim.z - 1;
    /* Thread 0 speaks for its block. If it has ended, the lowest that is left is found bit by bit. */
    bool speaks = first == 0;
    if (!hd_barrier_count(speaks)) {
        speaks = true;
#pragma unroll 1
        for (u32 bit = 512; bit; bit /= 2)
            if (hd_barrier_count(speaks && !(first & bit)) && first & bit)
                speaks = false;
    }
    if (speaks) {
        /* The blocks' shares add up to the top bit, which so flips when the last one arrives. */
        __threadfence();
        u32 share = blockIdx.x | blockIdx.y | blockIdx.z ? 1 : 0x80000000 - others;
        u32 before = atomicAdd(arrivals, share);
        /* A block that gives up takes its share back, since later launches use the same word. */
        for (u32 now; (i32)(before ^ (now = hd_peek_u32(arrivals))) >= 0;)
            if (faulted && hd_peek_u32(faulted) && atomicCAS(arrivals, now, now - share) == now)
                break;
        __threadfence();
    }
    __barrier_sync(0);
}

/* piece hd_match_any */
template <class T> __device__ inline u32 hd_match_any(u32 mask, T value)
{
#if __CUDA_ARCH__ >= 700
    return __match_any_sync(mask, value);
#else
    u32 alike = 0, live = __ballot_sync(mask, true); /* without the lanes that have ended */
    for (u32 left = live; left; left &= left - 1)
        if (__shfl_sync(mask, value, __ffs(left) - 1) == value)
            alike |= left & -left;
    return alike;
#endif
}

/* piece hd_match_all */
template <class T> __device__ inline u32 hd_match_all(u32 mask, T value)
{
#if __CUDA_ARCH__ >= 700
    int alike;
    return __match_all_sync(mask, value, &alike);
#else
    u32 live = __ballot_sync(mask, true);
    return __all_sync(mask, __shfl_sync(mask, value, __ffs(live) - 1) == value) ? live : 0;
#endif
}

/* end */
