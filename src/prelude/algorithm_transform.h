/* A transform, on either device. */

enum { PER_ROUND = THREADS * LANES, TILE = PER_ROUND * ROUNDS };

#if HAS_SECOND
#define APPLIED(first, second) APPLY(first, second)
#else
#define APPLIED(first, second) APPLY(first)
#endif

#if GPU
/* A thread starts all its loads before it needs the first. */
INLINE void transform_tile(PLAN, i64 first)
{
    item items[ROUNDS * LANES];
    result results[ROUNDS * LANES];
    EACH_BELOW (k, ROUNDS * LANES)
        items[k] = INPUT(first + k / LANES * PER_ROUND + k % LANES);
#if HAS_SECOND
    other seconds[ROUNDS * LANES];
    EACH_BELOW (k, ROUNDS * LANES)
        seconds[k] = SECOND(first + k / LANES * PER_ROUND + k % LANES);
#endif
    EACH_BELOW (k, ROUNDS * LANES)
        results[k] = APPLIED(items[k], seconds[k]);
    EACH_BELOW (k, ROUNDS * LANES)
        OUTPUT(first + k / LANES * PER_ROUND + k % LANES, results[k]);
}
#endif

KERNEL
{
    const i64 first = block * TILE, end = LEAST(first + TILE, p.count);
#if GPU
    if (!HEAVY && end - first == TILE)
        return transform_tile(p, first + threadIdx.x * LANES);
#endif
    EACH_POSITION (i, first, end)
        OUTPUT(i, APPLIED(INPUT(i), SECOND(i)));
}
