/* A scan on a GPU. A warp takes neighbouring items, in ROUNDS rounds of LANES for each thread, and holds them
 * in registers while it waits for the carry. */

enum { PER_ROUND = 32 * LANES, PER_WARP = PER_ROUND * ROUNDS, TILE = PER_WARP * WARPS };

/* With CUT, only the items before `left`, which counts from this thread's first, exist. */
#define EXISTS(round, lane) (!CUT || (round)*PER_ROUND + (lane) < left)
#define POSITION(round, lane) (first + (round)*PER_ROUND + (lane))

/* Scans each of the thread's vectors by itself, and finds the total of what comes before it in the warp,
 * which the warp's first vector lacks. It returns the warp's total. */
template <bool CUT>
INLINE item scan_warp(PLAN, item (&items)[ROUNDS][LANES], item (&before)[ROUNDS], int left)
{
    item of_rounds = {};
    EACH_BELOW (round, ROUNDS) {
#pragma unroll
        for (int lane = 1; lane < LANES; lane++)
            if (EXISTS(round, lane))
                items[round][lane] = COMBINE(items[round][lane - 1], items[round][lane]);
        item sum = items[round][LANES - 1];
#pragma unroll
        for (int distance = 1; distance < 32; distance *= 2) {
            const item earlier = from_earlier_lane(sum, distance);
            if (LANE >= distance && EXISTS(round, LANES - 1))
                sum = COMBINE(earlier, sum);
        }
        if (round && EXISTS(round, LANES - 1))
            sum = COMBINE(of_rounds, sum);
        const item rotated = from_lane(sum, (LANE + 31) % 32);
        before[round] = LANE ? rotated : of_rounds;
        of_rounds = from_lane(sum, 31);
    }
    return of_rounds;
}

/* Combines what comes before the vector with each of its items. */
template <bool CUT> INLINE void complete_vector(PLAN, item (&items)[LANES], prefix base, int left)
{
#pragma unroll
    for (int lane = LANES - 1; lane >= 0; lane--)
        if (EXCLUSIVE && lane == 0)
            items[0] = base.value;
        else if (EXISTS(0, lane))
            items[lane] = extended(p, base, items[MOST(lane - EXCLUSIVE, 0)]).value;
}

#if TRANSPOSES
INLINE item *find_warps_items()
{
    __shared__ __align__(16) item passing[WARPS][PER_ROUND];
    return passing[WARP];
}

template <bool CUT> INLINE void write_vector(PLAN, const item (&items)[LANES], i64 first, int left)
{
    item *const passing = find_warps_items();
    __syncwarp();
    EACH_BELOW (lane, LANES)
        passing[LANE * LANES + lane] = items[lane];
    __syncwarp();
    EACH_BELOW (k, LANES)
        if (EXISTS(0, 32 * k - LANE * (LANES - 1)))
            OUTPUT(first - LANE * (LANES - 1) + 32 * k, passing[32 * k + LANE]);
}
#else
template <bool CUT> INLINE void write_vector(PLAN, const item (&items)[LANES], i64 first, int left)
{
    EACH_BELOW (lane, LANES)
        if (EXISTS(0, lane))
            OUTPUT(first + lane, items[lane]);
}
#endif

template <bool CUT> INLINE void scan_tile(PLAN, u32 tile, int in_tile)
{
    const int offset = WARP * PER_WARP + LANE * LANES, left = in_tile - offset;
    const i64 first = (i64)tile * TILE + offset;
    item items[ROUNDS][LANES] = {}, before[ROUNDS];
    EACH_BELOW (round, ROUNDS)
        EACH_BELOW (lane, LANES)
            if (EXISTS(round, lane))
                items[round][lane] = INPUT(POSITION(round, lane));
    const item own = scan_warp<CUT>(p, items, before, left);
    prefix of_warp = find_prefix(p, tile, own, (in_tile + PER_WARP - 1) / PER_WARP);
#if HAS_INITIAL
    of_warp = {of_warp.exists ? COMBINE(INITIAL(0), of_warp.value) : INITIAL(0), true};
#endif
    EACH_BELOW (round, ROUNDS) {
        if (EXISTS(round, 0))
            complete_vector<CUT>(p, items[round],
                                 round || LANE ? extended(p, of_warp, before[round]) : of_warp,
                                 left - round * PER_ROUND);
        write_vector<CUT>(p, items[round], POSITION(round, 0), left - round * PER_ROUND);
    }
}

KERNEL
{
    const u32 tile = take_tile(p);
    const i64 left = p.count - (i64)tile * TILE;
    if (!HEAVY && left >= TILE)
        scan_tile<false>(p, tile, TILE);
    else
        scan_tile<true>(p, tile, (int)LEAST(left, (i64)TILE));
}
