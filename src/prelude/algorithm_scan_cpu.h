/* A scan on the CPU. A core scans its tile into the cache, and then combines the carry with each item. */

#define SCRATCH_BYTES (TILE * sizeof(item))

KERNEL
{
    const i64 tile = take_tile(p), first = tile * TILE, count = LEAST(TILE, p.count - first);
    item *const __restrict__ sums = (item *)scratch;
    item sum = sums[0] = INPUT(first), before;
    for (i64 i = 1; i < count; i++)
        sums[i] = sum = COMBINE(sum, INPUT(first + i));
    bool has_before = pass_carry(p, tile, sum, &before);
    if (STOPPED)
        return;
#if HAS_INITIAL
    before = has_before ? COMBINE(INITIAL(0), before) : INITIAL(0);
    has_before = 1;
#endif
    if (EXCLUSIVE)
        OUTPUT(first, before);
    if (has_before)
        for (i64 i = EXCLUSIVE; i < count; i++)
            OUTPUT(first + i, COMBINE(before, sums[i - EXCLUSIVE]));
    else
        for (i64 i = 0; i < count; i++)
            OUTPUT(first + i, sums[i]);
}
