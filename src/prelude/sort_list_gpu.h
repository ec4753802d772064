
/* Lists the segments by their lengths on a GPU, so that each can be given as many threads as it needs. */

KERNEL
{
    __shared__ u32 counts[CLASSES];
    __shared__ u64 firsts[CLASSES];
    const int thread = threadIdx.x, lane = thread % 32;
    if (thread < CLASSES)
        counts[thread] = 0;
    __syncthreads();

    const i64 number = (i64)block * THREADS + thread;
    const tile_place segment = number < CALL.segments ? segment_at(p, number) : tile_place{};
    const bool is_short = 0 < segment.length && segment.length <= TILE;
    const int size_class = is_short ? 32 - __clz((int)(segment.length - 1) / ITEMS) : 0;
    const u32 place = is_short ? atomicAdd(&counts[size_class], 1) : 0;
    __syncthreads();
    if (thread < CLASSES && counts[thread])
        firsts[thread] = atomicAdd(&CALL.class_counts[thread], (u64)counts[thread]);
    __syncthreads();
    if (is_short) {
        const i64 at = CALL.class_starts[size_class] + firsts[size_class] + place;
        if (at < CALL.class_starts[size_class + 1])
            CALL.listed[at] = segment.start << 16 | segment.length;
        else
            report_overlap(p);
    }

    /* A long segment may have very many tiles, so its whole warp lists them. */
    const i64 first_tile =
        segment.length > TILE ? atomicAdd(CALL.tile_count, (u64)tiles_in(segment.length)) : 0;
    for (u32 owners = __ballot_sync(~0U, segment.length > TILE); owners; owners &= owners - 1) {
        const int owner = __ffs(owners) - 1;
        list_tiles(p, {__shfl_sync(~0U, segment.start, owner), __shfl_sync(~0U, segment.length, owner), lane},
                   __shfl_sync(~0U, first_tile, owner), 32);
    }
}
