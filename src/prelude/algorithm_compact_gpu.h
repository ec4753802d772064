/* A compaction on a GPU. A warp takes ROUNDS rounds of 32 neighbouring items, gathers those to be written in
 * shared memory, and copies them out once it has the carry. */

#define READS_AGAIN VARIANT /* the items are too large to gather, so only their places are */

enum { PER_WARP = 32 * ROUNDS, TILE = PER_WARP * WARPS };

struct holding {
    item items[ROUNDS];
#if HAS_VALUE_OUTPUT
    other values[ROUNDS];
#endif
    u32 kept, second; /* a bit for each round */
};

/* A warp's items by their ways, in turn. */
struct gathering {
    item items[READS_AGAIN ? 1 : PER_WARP];
#if HAS_VALUE_OUTPUT
    other values[READS_AGAIN ? 1 : PER_WARP];
#endif
#if HAS_RUN || READS_AGAIN
    u16 places[PER_WARP]; /* among the warp's items */
#endif
};

/* With CUT, only the items before `left`, which counts from this thread's first, exist. */
#define EXISTS(round) (!CUT || 32 * (round) < left)

template <bool CUT> INLINE void read_items(PLAN, i64 first, int left, holding &held)
{
    item previous = {}, last = {};
#if HAS_EQUAL
    if (LANE == 0 && first && EXISTS(0))
        last = INPUT(first - 1);
#endif
    EACH_BELOW (round, ROUNDS)
        if (EXISTS(round)) {
            held.items[round] = INPUT(first + 32 * round);
#if HAS_VALUE_OUTPUT && !READS_AGAIN
            held.values[round] = VALUE(first + 32 * round);
#endif
        }
    EACH_BELOW (round, ROUNDS) {
#if HAS_EQUAL
        const item rotated = from_lane(held.items[round], (LANE + 31) % 32);
        previous = LANE ? rotated : last;
        last = rotated;
#endif
        const int way =
            EXISTS(round) ? choose_way(p, first + 32 * round, previous, held.items[round]) : OTHER_WAY;
        held.kept |= (u32)(way == KEPT) << round;
        held.second |= (u32)(way == SECOND_WAY) << round;
    }
}

INLINE void keep(const holding &held, int round, int at, gathering &found)
{
#if !READS_AGAIN
    found.items[at] = held.items[round];
#endif
#if HAS_VALUE_OUTPUT && !READS_AGAIN
    found.values[at] = held.values[round];
#endif
#if HAS_RUN || READS_AGAIN
    found.places[at] = 32 * round + LANE;
#endif
}

/* Returns the warp's carry. `first` is the position of its first item. */
INLINE carry gather(i64 first, const holding &held, gathering &found)
{
    const u32 earlier_lanes = (1U << LANE) - 1;
    int kept = 0;
#if HAS_SECOND
    u32 counts = __popc(held.kept) | __popc(held.second) << 16;
    EACH_BELOW (bit, 5)
        counts += __shfl_xor_sync(~0U, counts, 1 << bit);
    const int all_kept = counts & 0xffff, all_second = counts >> 16;
    int second = 0;
#endif
    EACH_BELOW (round, ROUNDS) {
        const bool is_kept = held.kept >> round & 1;
        const u32 keeping = __ballot_sync(~0U, is_kept);
        const int kept_before = kept + __popc(keeping & earlier_lanes);
        kept += __popc(keeping);
#if HAS_SECOND
        const bool is_second = held.second >> round & 1;
        const u32 seconds = __ballot_sync(~0U, is_second);
        const int second_before = second + __popc(seconds & earlier_lanes);
        const int others_before = 32 * round + LANE - kept_before - second_before;
        second += __popc(seconds);
        keep(held, round,
             is_kept ? kept_before : all_kept + (is_second ? second_before : all_second + others_before),
             found);
#else
        if (is_kept)
            keep(held, round, kept_before, found);
#endif
    }
    __syncwarp();
#if HAS_SECOND
    return {kept, second};
#elif HAS_RUN
    return {kept, kept ? first + found.places[kept - 1] : 0};
#else
    return {kept};
#endif
}

#if READS_AGAIN
#define FOUND(READ, gathered, k) READ(first + found.places[k])
#else
#define FOUND(READ, gathered, k) found.gathered[k]
#endif
#define COPY_OUT(TO, at, count, value)                                                               \
    _Pragma("unroll 4") for (int k = LANE, fitting = (int)MOST(0, LEAST(count, TO##_LENGTH - (at))); \
                             k < fitting; k += 32) TO((at) + k, value)

INLINE void copy_out(PLAN, i64 first, const gathering &found, carry before, carry own)
{
    COPY_OUT(OUTPUT, before.kept, own.kept, FOUND(INPUT, items, k));
#if HAS_SECOND
    const int kept = (int)own.kept, both = kept + (int)own.second;
    COPY_OUT(SECOND, before.second, own.second, FOUND(INPUT, items, kept + k));
    COPY_OUT(THIRD, first - before.kept - before.second, LEAST(p.count - first, (i64)PER_WARP) - both,
             FOUND(INPUT, items, both + k));
#elif HAS_VALUE_OUTPUT
    COPY_OUT(VALUE_OUTPUT, before.kept, own.kept, FOUND(VALUE, values, k));
#elif HAS_RUN
    for (int k = LANE + (first == 0); k < own.kept; k += 32) /* each head ends the run before it */
        WRITE(RUN, before.kept + k - 1,
              found.places[k] - (k ? found.places[k - 1] : before.last_head - first));
#endif
}

KERNEL
{
    __shared__ gathering found[WARPS];
    const u32 tile = take_tile(p);
    const int in_tile = (int)LEAST(p.count - (i64)tile * TILE, (i64)TILE),
              left = in_tile - WARP * PER_WARP - LANE;
    const i64 first = (i64)tile * TILE + WARP * PER_WARP;
    holding held = {};
    if (!HEAVY && in_tile == TILE)
        read_items<false>(p, first + LANE, left, held);
    else
        read_items<true>(p, first + LANE, left, held);
    const carry own = gather(first, held, found[WARP]), before = find_prefix(p, tile, own, WARPS).value;
    copy_out(p, first, found[WARP], before, own);
    if (tile + 1 == TILES && threadIdx.x == THREADS - 1)
        finish(p, JOIN(before, own));
}
