
/* A loop over rows on a GPU. A step is a row of each operand. */

static __device__ inline position locate(const plan &p, const i64 (&strides)[NDIM], position number)
{
    position at = 0;
#pragma unroll
    for (int axis = NDIM - 1; axis >= 0; axis--)
        at += take_step(number, p, axis) * (position)strides[axis];
    return at;
}

/* Lets the compiler join neighbouring loads. It forgets a __builtin_assume_aligned inside loops, so the
 * address is rounded as an integer. That makes `restrict` unsafe for some rows: see emit/routine.c. */
static __device__ inline ptr aligned(ptr row, u64 unit)
{
    return unit < 8 ? row : (ptr)__cvta_global_to_generic(__cvta_generic_to_global(row) & -unit);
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
                                             : aligned(ROW(k, threadIdx.x), UNIT##k);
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
