/* A binary search for each value, on either device. */

enum { TILE = THREADS * LANES * ROUNDS };

#if VARIANT /* the upper bound */
#define COMES_BEFORE(sorted, needle) !LESS(needle, sorted)
#else
#define COMES_BEFORE(sorted, needle) LESS(sorted, needle)
#endif

/* Finds `count` values, at most LANES. The steps are the same for all, so they have no branch to mispredict,
 * their loads overlap, and a warp stays together. */
INLINE void find(PLAN, i64 at, int count)
{
    other needles[LANES];
    i64 firsts[LANES] = {0}, length = p.count;
    for (int k = 0; k < count; k++)
        needles[k] = NEEDLE(at + k);
    for (; length > 1; length -= length / 2)
        for (int k = 0; k < count; k++)
            firsts[k] += -(i64)COMES_BEFORE(INPUT(firsts[k] + length / 2), needles[k]) & length / 2;
    for (int k = 0; k < count; k++)
        OUTPUT(at + k, firsts[k] + (length && COMES_BEFORE(INPUT(firsts[k]), needles[k])));
}

KERNEL
{
    const i64 first = block * TILE, count = LEAST(TILE, p.other_count - first);
    EACH_POSITION (group, 0, (count + LANES - 1) / LANES)
        find(p, first + group * LANES, LANES > 1 ? LEAST(LANES, count - group * LANES) : 1);
}
