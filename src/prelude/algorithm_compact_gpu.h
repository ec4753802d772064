/* A compaction on a GPU. A warp takes ROUNDS rounds of 32 neighbouring items, and holds them in registers
 * while it waits for the carry. In each round, the lanes that write are then neighbours in the output too. */

enum { PER_WARP = 32 * ROUNDS, TILE = PER_WARP * WARPS };

struct holding {
    item items[ROUNDS];
#if HAS_VALUE_OUTPUT
    other values[ROUNDS];
#endif
    u32 kept, second; /* a bit for each round */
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
#if HAS_VALUE_OUTPUT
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

/* The last lane gets the warp's carry. */
INLINE carry count_warp(i64 first, const holding &held)
{
    u32 counts = __popc(held.kept) | __popc(held.second) << 16;
    int last_head = held.kept ? 32 * (31 - __clz(held.kept)) + LANE : -1;
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        counts += __shfl_xor_sync(~0U, counts, distance);
#if HAS_RUN
        last_head = max(last_head, __shfl_xor_sync(~0U, last_head, distance));
#endif
    }
    carry own = {counts & 0xffff};
#if HAS_SECOND
    own.second = counts >> 16;
#elif HAS_RUN
    own.last_head = last_head < 0 ? 0 : first - LANE + last_head;
#endif
    return own;
}

/* Writes the item at position `i`, if it is to be kept, and moves the carry on past the warp's round. */
INLINE void write_round(PLAN, const holding &held, int round, i64 i, bool exists, carry &running)
{
    const u32 earlier_lanes = (1U << LANE) - 1, keeping = __ballot_sync(~0U, held.kept >> round & 1);
    const i64 at = running.kept + __popc(keeping & earlier_lanes);
    if (held.kept >> round & 1) {
        WRITE(OUTPUT, at, held.items[round]);
#if HAS_VALUE_OUTPUT
        WRITE(VALUE_OUTPUT, at, held.values[round]);
#elif HAS_RUN
        if (at) /* each head ends the run before it */
            WRITE(RUN, at - 1,
                  keeping & earlier_lanes ? LANE - 31 + __clz(keeping & earlier_lanes)
                                          : i - running.last_head);
#endif
    }
    running.kept += __popc(keeping);
#if HAS_SECOND
    const u32 seconds = __ballot_sync(~0U, held.second >> round & 1);
    const i64 second_at = running.second + __popc(seconds & earlier_lanes);
    if (held.second >> round & 1)
        WRITE(SECOND, second_at, held.items[round]);
    else if (exists && !(held.kept >> round & 1))
        WRITE(THIRD, i - at - second_at, held.items[round]);
    running.second += __popc(seconds);
#elif HAS_RUN
    running.last_head = keeping ? i - LANE + 31 - __clz(keeping) : running.last_head;
#endif
}

KERNEL
{
    const u32 tile = take_tile(p);
    const int in_tile = (int)LEAST(p.count - (i64)tile * TILE, (i64)TILE);
    const int offset = WARP * PER_WARP + LANE, left = in_tile - offset;
    const i64 first = (i64)tile * TILE + offset;
    holding held = {};
    if (!HEAVY && in_tile == TILE)
        read_items<false>(p, first, left, held);
    else
        read_items<true>(p, first, left, held);
    carry running = find_prefix(p, tile, count_warp(first, held), WARPS).value;
    EACH_BELOW (round, ROUNDS)
        write_round(p, held, round, first + 32 * round, 32 * round < left, running);
    if (tile + 1 == TILES && threadIdx.x == THREADS - 1)
        finish(p, running);
}
