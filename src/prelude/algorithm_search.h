/* A binary search for each value, on either device. */

enum { TILE = THREADS * ROUNDS };

#if VARIANT /* the upper bound */
#define COMES_BEFORE(sorted, needle) !LESS(needle, sorted)
#else
#define COMES_BEFORE(sorted, needle) LESS(sorted, needle)
#endif

/* The steps are the same for every value, so they have no branch to mispredict, and a warp stays together. */
INLINE i64 find(PLAN, other needle)
{
    i64 first = 0, count = p.count;
    for (; count > 1; count -= count / 2)
        first += -(i64)COMES_BEFORE(INPUT(first + count / 2), needle) & count / 2;
    return first + (count && COMES_BEFORE(INPUT(first), needle));
}

KERNEL
{
    EACH_POSITION (i, block * TILE, LEAST((block + 1) * TILE, p.other_count))
        OUTPUT(i, find(p, NEEDLE(i)));
}
