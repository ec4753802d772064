/* What every algorithm's walk has on a GPU. */

#define INLINE static __device__ __forceinline__
#define PLAN const plan &p
#define STOPPED false
#define ATOMIC_ADD atomicAdd
#define REPORT(...) hd_report(__VA_ARGS__)

#define KERNEL INLINE void run_block(PLAN, const i64 block)
#if BLOCKS
#define BOUNDS __launch_bounds__(THREADS, BLOCKS)
#else
#define BOUNDS __launch_bounds__(THREADS)
#endif
#define KERNEL_END                                       \
    extern "C" __global__ void BOUNDS NAME(const plan p) \
    {                                                    \
        run_block(p, blockIdx.x);                        \
    }

#define LANE ((int)threadIdx.x % 32)
#define WARP ((int)threadIdx.x / 32)
/* A loop that is unrolled, so that arrays which it indexes stay in registers. */
#define EACH_BELOW(i, end) _Pragma("unroll") for (int i = 0; i < (end); i++)

template <class T> union as_words {
    u32 words[(sizeof(T) + 3) / 4];
    T value;
};

/* Each takes a value of any type from another lane. The whole warp must call it. */
#define SHUFFLE(name, intrinsic)                            \
    template <class T> INLINE T name(T value, int where)    \
    {                                                       \
        as_words<T> x = {};                                 \
        x.value = value;                                    \
        EACH_BELOW (i, sizeof x / 4)                        \
            x.words[i] = intrinsic(~0U, x.words[i], where); \
        return x.value;                                     \
    }
SHUFFLE(from_lane, __shfl_sync)
SHUFFLE(from_earlier_lane, __shfl_up_sync)
SHUFFLE(from_later_lane, __shfl_down_sync)

/* The block's threads share the positions [first, end). */
#define EACH_POSITION(i, first, end) \
    _Pragma("unroll 1") for (i64 i = (first) + threadIdx.x; i < (end); i += THREADS)
