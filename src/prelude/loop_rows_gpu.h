
/* A loop over rows on a GPU. A step is a row of each operand. */

static __device__ inline position locate(const plan &p, const i64 (&strides)[NDIM], position number)
{
    position at = 0;
#pragma unroll
    for (int axis = NDIM - 1; axis >= 0; axis--)
        at += take_step(number, p, axis) * (position)strides[axis];
    return at;
}

/* Tells the compiler that `unit` divides a row's address, so that it can join neighbouring loads and stores.
 * The address is rounded as an integer, because NVRTC forgets a mere __builtin_assume_aligned inside loops.
 *
 * But NVRTC then overlooks the stores through that pointer. It takes the row for read-only, and uses loads
 * (ld.global.nc) that a store may overtake. It never does so for the result of __builtin_assume_aligned, so a
 * row that is written passes through that too. */
template <int unit, bool written> static __device__ inline ptr aligned(ptr row)
{
    if (unit < 8)
        return row;
    void *rounded = __cvta_global_to_generic(__cvta_generic_to_global(row) & -(u64)unit);
    return (ptr)(written ? __builtin_assume_aligned(rounded, unit) : rounded);
}

#define IS_WRITTEN(k) (WRITTEN >> k & 1)
#define ROW(k, row) (p.a##k.data + locate(p, p.a##k.strides, first + (row)))
#define STAGED(k, row) (stage##k + (row)*PITCH##k)
#define UNIT(k, address) ((BYTES(UNIT##k) *)(address))[at % UNITS##k]
#define EACH_UNIT(k)                                                                  \
    _Pragma("unroll 16") for (u32 done = 0, at = threadIdx.x; done < ROWS * UNITS##k; \
                              done += THREADS,                                        \
                              at += THREADS) if (ROWS * UNITS##k % THREADS == 0 || at < ROWS * UNITS##k)
#define DECLARE(k) __shared__ __align__(16) char stage##k[PITCH##k ? ROWS * PITCH##k : 16];
/* Past the end it loads the last row again, since a test would keep the loads from starting together. */
#define FETCH(k)                                    \
    if (PITCH##k && (!IS_WRITTEN(k) || IS_KEPT(k))) \
        EACH_UNIT(k) UNIT(k, STAGED(k, at / UNITS##k)) = UNIT(k, ROW(k, min(at / UNITS##k, rows - 1)));
#define FLUSH(k)                   \
    if (PITCH##k && IS_WRITTEN(k)) \
        EACH_UNIT(k)               \
    if (at / UNITS##k < rows)      \
        UNIT(k, ROW(k, at / UNITS##k)) = UNIT(k, STAGED(k, at / UNITS##k));
#define BASE(k)                                                       \
    const ptr base##k = MOVES##k == CONSTANT ? (ptr)value##k          \
                        : PITCH##k           ? STAGED(k, threadIdx.x) \
                                             : aligned<UNIT##k, IS_WRITTEN(k)>(ROW(k, threadIdx.x));
#define OR_STAGED(k) || PITCH##k
#define OR_FLUSHED(k) || (PITCH##k && IS_WRITTEN(k))

extern "C" __global__ void __launch_bounds__(THREADS) NAME(const plan p)
{
    OPERANDS(DECLARE)
    const position first = (position)blockIdx.x * ROWS, left = (position)p.steps - first;
    const u32 rows = left < ROWS ? left : ROWS;
    OPERANDS(FETCH)
    if (false OPERANDS(OR_STAGED))
        __syncthreads();
    if (threadIdx.x < rows) {
        OPERANDS(BY_VALUE)
        OPERANDS(BASE)
        ROUTINE(SLOT, p.faults, STOP);
    }
    if (false OPERANDS(OR_FLUSHED))
        __syncthreads();
    OPERANDS(FLUSH)
}
