/* A compaction on a GPU. A warp takes ROUNDS rounds of 32 neighbouring items, gathers those to be written in
 * shared memory, and copies them out once it has the carry. */

/* Only the items' places are gathered if the items are too large, or are keys, which come with more to write.
 */
#if VARIANT || HAS_EQUAL
#define READS_AGAIN 1
#endif

enum { PER_WARP = 32 * ROUNDS, TILE = PER_WARP * WARPS };

struct holding {
    item items[ROUNDS];
    u32 kept, second; /* a bit for each round */
};

/* A warp's items by their ways, in turn. */
#if READS_AGAIN
typedef u16 gathering[PER_WARP];
#define GATHERED(round) (32 * (round) + LANE)
#define FOUND(READ, k) READ(first + found[k])
#else
typedef item gathering[PER_WARP];
#define GATHERED(round) held.items[round]
#define FOUND(READ, k) found[k]
#endif

/* Only the items before `left`, which counts from this thread's first, exist. */
#define EXISTS(round) (32 * (round) < left)

INLINE void read_items(PLAN, i64 first, int left, holding &held)
{
    item previous = {}, last = {};
#if HAS_EQUAL
    if (LANE == 0 && first && EXISTS(0))
        last = INPUT(first - 1);
#endif
    EACH_BELOW (round, ROUNDS)
        if (EXISTS(round))
            held.items[round] = INPUT(first + 32 * round);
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
        found[is_kept ? kept_before : all_kept + (is_second ? second_before : all_second + others_before)] =
            GATHERED(round);
#else
        if (is_kept)
            found[kept_before] = GATHERED(round);
#endif
    }
    __syncwarp();
#if HAS_SECOND
    return {kept, second};
#elif HAS_RUN
    return {kept, kept ? first + found[kept - 1] : 0};
#else
    return {kept};
#endif
}

enum { BATCH = LEAST(ROUNDS, 4) };
template <class T> __device__ T copy_of(T); /* only its type is used */

/* A thread starts several reads before it writes the first, since the compiler cannot move one past a write.
 */
#define COPY_OUT(TO, at, count, value)                                                      \
    do {                                                                                    \
        const int fitting = (int)MOST(0, LEAST(count, TO##_LENGTH - (at)));                 \
        _Pragma("unroll 1") for (int start = LANE, k; start < fitting; start += 32 * BATCH) \
        {                                                                                   \
            decltype(copy_of(value)) values[BATCH] = {};                                    \
            EACH_BELOW (i, BATCH)                                                           \
                if ((k = start + 32 * i) < fitting)                                         \
                    values[i] = value;                                                      \
            EACH_BELOW (i, BATCH)                                                           \
                if (start + 32 * i < fitting)                                               \
                    TO((at) + start + 32 * i, values[i]);                                   \
        }                                                                                   \
    } while (0)

INLINE void copy_out(PLAN, i64 first, const gathering &found, carry before, carry own)
{
    COPY_OUT(OUTPUT, before.kept, own.kept, FOUND(INPUT, k));
#if HAS_SECOND
    const int kept = (int)own.kept, both = kept + (int)own.second;
    COPY_OUT(SECOND, before.second, own.second, FOUND(INPUT, kept + k));
    COPY_OUT(THIRD, first - before.kept - before.second, LEAST(p.count - first, (i64)PER_WARP) - both,
             FOUND(INPUT, both + k));
#elif HAS_VALUE_OUTPUT
    COPY_OUT(VALUE_OUTPUT, before.kept, own.kept, FOUND(VALUE, k));
#elif HAS_RUN
    for (int k = LANE + (first == 0); k < own.kept; k += 32) /* each head ends the run before it */
        WRITE(RUN, before.kept + k - 1, found[k] - (k ? found[k - 1] : before.last_head - first));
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
    read_items(p, first + LANE, left, held);
    const carry own = gather(first, held, found[WARP]), before = find_prefix(p, tile, own, WARPS).value;
    copy_out(p, first, found[WARP], before, own);
    if (tile + 1 == TILES && threadIdx.x == THREADS - 1)
        finish(p, JOIN(before, own));
}
