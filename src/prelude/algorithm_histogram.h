/* A histogram, on either device. The first launch counts into the totals, by way of each block's own counters
 * if there are few enough bins. The second writes the totals out. */

#define BINS p.other_count
#define TOTALS ((u64 *)p.words[0])
#define COUNTING_BLOCKS p.words[1] /* 0 in the second launch */
#define OWN_BINS VARIANT

enum { PER_ROUND = THREADS * LANES, TILE = PER_ROUND * ROUNDS };

#if GPU
#define COUNT_OWN(counter) atomicAdd(counter, 1)
#define SYNCHRONIZE() __syncthreads()
#else
#define COUNT_OWN(counter) ++*(counter)
#define SYNCHRONIZE()
#define SCRATCH_BYTES (OWN_BINS * sizeof(u32))
#endif

INLINE void count_item(PLAN, item value, u32 *own)
{
    const u64 bin = BIN(value);
    if (bin < (u64)BINS && OWN_BINS)
        COUNT_OWN(own + (u32)bin);
    else if (bin < (u64)BINS)
        ATOMIC_ADD(TOTALS + bin, 1ULL);
}

INLINE void count_tile(PLAN, i64 first, u32 *own)
{
#if GPU
    if (!HEAVY && p.count - first >= TILE) {
        item items[ROUNDS * LANES];
        EACH_BELOW (k, ROUNDS * LANES)
            items[k] = INPUT(first + threadIdx.x * LANES + k / LANES * PER_ROUND + k % LANES);
        EACH_BELOW (k, ROUNDS * LANES)
            count_item(p, items[k], own);
        return;
    }
#endif
    EACH_POSITION (i, first, LEAST(first + TILE, p.count))
        count_item(p, INPUT(i), own);
}

KERNEL
{
    if (!COUNTING_BLOCKS) {
        EACH_POSITION (bin, block * TILE, LEAST((block + 1) * TILE, BINS))
            WRITE_COUNT(OUTPUT, bin, TOTALS[bin]);
        return;
    }
#if GPU
    __shared__ u32 own[MOST(OWN_BINS, 1)];
#else
    u32 *const own = (u32 *)scratch;
#endif
    EACH_POSITION (bin, 0, OWN_BINS ? BINS : 0)
        own[bin] = 0;
    SYNCHRONIZE();
    for (i64 tile = block; tile * TILE < p.count && !STOPPED; tile += COUNTING_BLOCKS)
        count_tile(p, tile * TILE, own);
    SYNCHRONIZE();
    EACH_POSITION (bin, 0, OWN_BINS ? BINS : 0)
        if (own[bin])
            ATOMIC_ADD(TOTALS + bin, (u64)own[bin]);
}
