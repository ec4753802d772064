/* A reduction on a GPU. Neighbours are combined in their order, so the operator need not be commutative.
 *
 * Each segment has one thread as its owner, which folds a short segment by itself. Of a longer one it folds
 * only the ends, and leaves the middle, which is whole vectors of LANES items, to its group of threads or to
 * the whole block.
 */

enum {
    WARPS = THREADS / 32,
    GROUP = 8,
    GROUPS = THREADS / GROUP,
    LONGEST_FOR_OWNER = MOST(15, 2 * LANES),
    MOST_VECTORS_FOR_GROUP = 2048 / LANES
};

/* Folds the next WIDTH * ROUNDS vectors into the total of the first of WIDTH threads, or with CUT the `left`
 * that there are. */
template <int WIDTH, bool CUT> INLINE void fold_step(PLAN, i64 vector, int left, total &sum)
{
    const int member = threadIdx.x % WIDTH;
    item items[ROUNDS][LANES] = {};
    EACH_BELOW (round, ROUNDS)
        if (!CUT || round * WIDTH + member < left)
            EACH_BELOW (lane, LANES)
                items[round][lane] = INPUT((vector + member + round * WIDTH) * LANES + lane);
    EACH_BELOW (round, ROUNDS) {
        const int mine = round * WIDTH + member;
        if (CUT && round && !__any_sync(~0U, mine < left))
            break;
        item folded = items[round][0];
        if (!CUT || mine < left)
#pragma unroll
            for (int lane = 1; lane < LANES; lane++)
                folded = COMBINE(folded, items[round][lane]);
#pragma unroll
        for (int distance = 1; distance < WIDTH; distance *= 2) {
            const item later = from_later_lane(folded, distance);
            if (member % (2 * distance) == 0 && (!CUT || mine + distance < left))
                folded = COMBINE(folded, later);
        }
        if (member == 0 && (!CUT || mine < left))
            append(p, &sum, folded);
    }
}

/* The whole warp calls this, and each WIDTH of its threads have `vectors` of their own. */
template <int WIDTH> INLINE total fold_vectors(PLAN, span vectors)
{
    enum { STEP = WIDTH * ROUNDS };
    total sum = {};
    i64 at = vectors.first;
#pragma unroll 1
    for (; !HEAVY && __all_sync(~0U, vectors.end - at >= STEP); at += STEP)
        fold_step<WIDTH, false>(p, at, STEP, sum);
#pragma unroll 1
    for (; __any_sync(~0U, at < vectors.end); at += STEP)
        fold_step<WIDTH, true>(p, at, (int)LEAST(vectors.end - at, (i64)STEP), sum);
    return sum;
}

/* Appends the totals of each warp's first thread to that of the thread that `takes` them. */
INLINE void join_warps(PLAN, total of_warp, bool takes, total &sum)
{
    __shared__ total totals[WARPS];
    if (LANE == 0)
        totals[WARP] = of_warp;
    __syncthreads();
#pragma unroll 1
    for (int warp = 0; takes && warp < WARPS; warp++)
        if (totals[warp].exists)
            append(p, &sum, totals[warp].value);
    __syncthreads();
}

INLINE void fold_by_groups(PLAN, span vectors, total &sum)
{
    const int member = threadIdx.x % GROUP, leader = LANE - member;
    const u32 waiting = __ballot_sync(~0U, vectors.first < vectors.end);
#pragma unroll 1
    for (int turn = 0; turn < GROUP; turn++) {
        if (!(waiting & ~0U / ((1 << GROUP) - 1) << turn))
            continue;
        const total middle = from_lane(fold_vectors<GROUP>(p, from_lane(vectors, leader + turn)), leader);
        if (member == turn && middle.exists)
            append(p, &sum, middle.value);
    }
}

INLINE void fold_by_block(PLAN, span vectors, total &sum)
{
    __shared__ span spans[THREADS];
    __shared__ u32 waiting[WARPS];
    spans[threadIdx.x] = vectors;
    waiting[WARP] = __ballot_sync(~0U, vectors.first < vectors.end);
    __syncthreads();
#pragma unroll 1
    for (int warp = 0; warp < WARPS; warp++)
#pragma unroll 1
        for (u32 owners = waiting[warp]; owners; owners &= owners - 1) {
            const int owner = 32 * warp + __ffs(owners) - 1;
            const total of_warp = fold_vectors<32>(p, cut(spans[owner], WARP, WARPS, 32));
            join_warps(p, of_warp, threadIdx.x == owner, sum);
        }
}

INLINE void fold_items(PLAN, i64 first, i64 end, total &sum)
{
#pragma unroll 1
    for (i64 i = first; i < end; i++)
        append(p, &sum, INPUT(i));
}

INLINE total fold(PLAN, span items)
{
    const bool is_short = items.end - items.first <= LONGEST_FOR_OWNER;
    const span none = {},
               vectors = {(i64)(((u64)items.first + LANES - 1) / LANES), (i64)((u64)items.end / LANES)};
    total sum = {};
    fold_items(p, items.first, is_short ? items.end : vectors.first * LANES, sum);
#if HAS_START
    const bool is_long = vectors.end - vectors.first > MOST_VECTORS_FOR_GROUP;
    fold_by_groups(p, is_short || is_long ? none : vectors, sum);
#else
    const bool is_long = !is_short;
#endif
    fold_by_block(p, is_long ? vectors : none, sum);
    fold_items(p, is_short ? items.end : vectors.end * LANES, items.end, sum);
    return sum;
}

INLINE total join_parts(PLAN, const total *parts, int count)
{
    const int each = (count + THREADS - 1) / THREADS, first = threadIdx.x * each;
    total of_thread = {}, sum = {};
#pragma unroll 4
    for (int i = first; i < LEAST(first + each, count); i++) {
        const total later = parts[i];
        if (later.exists)
            append(p, &of_thread, later.value);
    }
#pragma unroll 1
    for (int distance = 1; distance < 32; distance *= 2) {
        const total later = from_later_lane(of_thread, distance);
        if (LANE % (2 * distance) == 0 && later.exists)
            append(p, &of_thread, later.value);
    }
    join_warps(p, of_thread, threadIdx.x == 0, sum);
    return sum;
}

/* Neighbouring segments go to different groups, so that all have work even if the block has few segments. */
KERNEL
{
    const int place = threadIdx.x % GROUP * GROUPS + threadIdx.x / GROUP;
    const part mine = STAGE == FOLDS_SEGMENTS ? part{block * PER_BLOCK + place, 0, 1} : find_part(p, block);
    if (!mine.count)
        return;
    bool owns = STAGE == FOLDS_SEGMENTS ? place < PER_BLOCK && mine.segment < SEGMENTS : place == 0;
    span items = {};
    if (owns && STAGE != JOINS_PARTS)
        items = find_segment(p, mine.segment);
    if (owns && STAGE == FOLDS_PARTS)
        items = cut(items, mine.number, mine.count, THREADS * LANES * ROUNDS);
    if (STAGE == FOLDS_SEGMENTS && put_off(p, mine.segment, items))
        owns = false, items = {};
    const total sum = STAGE == JOINS_PARTS ? join_parts(p, PART_TOTALS + block, mine.count) : fold(p, items);
    if (owns && STAGE == FOLDS_PARTS)
        PART_TOTALS[block] = sum;
    else if (owns)
        write_total(p, mine.segment, sum);
}
