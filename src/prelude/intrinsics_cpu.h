/* CUDA's intrinsics on the CPU. emit/cpu/rounds.c says how the threads of a block take turns. */

/* piece hd_peek_$T */
static inline $T hd_peek_$T($T *address)
{
    $T value;
    __atomic_load(address, &value, __ATOMIC_SEQ_CST);
    return value;
}

/* piece hd_replace_$T */
static inline bool hd_replace_$T($T *address, $T *old, $T value)
{
    return __atomic_compare_exchange(address, old, &value, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

/* piece hd_atomic_add_$T for i32 i64 u32 u64 */
static inline $T hd_atomic_add_$T($T *address, $T value)
{
    return __atomic_fetch_add(address, value, __ATOMIC_SEQ_CST);
}

/* piece hd_atomic_add_$T for f16 bf16 */
static inline $T hd_atomic_add_$T($T *address, $T value)
{
    $T old = hd_peek_$T(address);
    while (!hd_replace_$T(address, &old, hd_half_sum_$T(old, value))) {
    }
    return old;
}

/* piece hd_plain_add_$T for f32 f64 */
static inline $T hd_plain_add_$T($T *address, $T value)
{
    $T old = *address;
    *address = old + value;
    return old;
}

/* piece hd_cached_add_$T */
static inline $T hd_cached_add_$T($T *array, u64 offset, $T value, $T *sums, u64 *owners, u64 cells)
{
    u64 cell = offset & (cells - 1);
    if (__builtin_expect(owners[cell] == offset, 1))
        return sums[cell] += value;
    /* A cell that is still -0.0 may belong to an element that does not exist. */
    if (sums[cell] != 0 || !__builtin_signbit(sums[cell]))
        hd_atomic_add_$T(array + owners[cell], sums[cell]);
    owners[cell] = offset;
    return sums[cell] = value;
}

/* piece hd_plain_add_$T */
static inline $T hd_plain_add_$T($T *address, $U value)
{
    $T old = *address;
    *address = old + value;
    return old;
}

/* piece hd_plain_and_$T */
static inline $T hd_plain_and_$T($T *address, $T value)
{
    $T old = *address;
    *address = old & value;
    return old;
}

/* piece hd_plain_or_$T */
static inline $T hd_plain_or_$T($T *address, $T value)
{
    $T old = *address;
    *address = old | value;
    return old;
}

/* piece hd_plain_xor_$T */
static inline $T hd_plain_xor_$T($T *address, $T value)
{
    $T old = *address;
    *address = old ^ value;
    return old;
}

/* piece hd_plain_min_$T */
static inline $T hd_plain_min_$T($T *address, $T value)
{
    $T old = *address;
    if (value < old)
        *address = value;
    return old;
}

/* piece hd_plain_max_$T */
static inline $T hd_plain_max_$T($T *address, $T value)
{
    $T old = *address;
    if (value > old)
        *address = value;
    return old;
}

/* piece hd_plain_nanmin_$T */
static inline $T hd_plain_nanmin_$T($T *address, $T value)
{
    $T old = *address;
    if (!(value >= old) && value == value)
        *address = value;
    return old;
}

/* piece hd_plain_nanmax_$T */
static inline $T hd_plain_nanmax_$T($T *address, $T value)
{
    $T old = *address;
    if (!(value <= old) && value == value)
        *address = value;
    return old;
}

/* piece hd_atomic_exch_$T */
static inline $T hd_atomic_exch_$T($T *address, $T value)
{
    $T old;
    __atomic_exchange(address, &value, &old, __ATOMIC_SEQ_CST);
    return old;
}

/* piece hd_leading_zeros_$T */
static inline i32 hd_leading_zeros_$T($T x)
{
    return (x ? __builtin_clzll(x) : 64) - (64 - 8 * sizeof x);
}

/* piece hd_reverse_bits_$T */
static inline $T hd_reverse_bits_$T($T value)
{
    u64 x = __builtin_bswap64(value);
    x = (x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f);
    x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
    x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
    return x >> (64 - 8 * sizeof value);
}

/* piece hd_lane */
enum { LANE_FREE = 0, LANE_ENDED = -1, LANE_ASKS_WHO_IS_ACTIVE = -2 };
typedef struct {
    i32 waits_in;       /* one of those, or the number of an operation */
    u32 mask;           /* whom it waits for; or, if it asks who is active, where it is */
    u32 group;          /* who took part in the operation that it has just left */
    bool abandoned;     /* some of those that it waited for could never come */
    u64 offered, value; /* the second is for others to read, since this lane may run on and offer again */
} hd_lane;

/* piece hd_waiting_like */
static inline u32 hd_waiting_like(const hd_lane *warp, u32 among, u32 lane)
{
    u32 alike = 0;
    for (; among; among &= among - 1) {
        const hd_lane *other = warp + __builtin_ctz(among);
        if (other->waits_in == warp[lane].waits_in && other->mask == warp[lane].mask)
            alike |= among & -among;
    }
    return alike;
}

/* piece hd_release */
static inline void hd_release(hd_lane *warp, u32 group, bool abandoned)
{
    for (u32 left = group; left; left &= left - 1) {
        hd_lane *lane = warp + __builtin_ctz(left);
        lane->waits_in = LANE_FREE, lane->group = group, lane->abandoned = abandoned;
        lane->value = lane->offered;
    }
}

/* piece hd_meet */
static void hd_meet(hd_lane *warp, u32 count, bool polling)
{
    u32 alive = 0, waiting = 0, blocked = 0, asking = 0, earliest = ~0U;
    bool moved = 0;
    for (u32 lane = 0; lane < count; lane++) {
        alive |= (u32)(warp[lane].waits_in != LANE_ENDED) << lane;
        waiting |= (u32)(warp[lane].waits_in != LANE_FREE) << lane;
    }
    /* Lanes meet by operation and mask, wherever in the kernel each of them is. */
    for (u32 left = waiting & alive, group; left; left &= ~group) {
        u32 lane = __builtin_ctz(left), mask = warp[lane].mask;
        group = hd_waiting_like(warp, left, lane);
        if (warp[lane].waits_in == LANE_ASKS_WHO_IS_ACTIVE) {
            if (polling)
                hd_release(warp, group, 0);
            else if (mask < earliest)
                asking = group, earliest = mask;
        } else if (mask & alive & ~group) {
            blocked = group;
        } else {
            hd_release(warp, group, 0);
            moved = 1;
        }
    }
    /* Those who ask go last, and the hindmost first, so that lanes which took a detour can catch up. */
    if (!moved && !polling)
        hd_release(warp, asking ? asking : blocked, !asking);
}

/* piece hd_shuffle */
static inline u64 hd_shuffle(const hd_lane *warp, u32 lane, u32 source)
{
    return source > 31 ? warp[lane].value : warp[lane].group >> source & 1 ? warp[source].value : 0;
}

/* piece hd_lanes_with */
static inline u32 hd_lanes_with(const hd_lane *warp, u32 lane, u64 value)
{
    u32 found = 0;
    for (u32 left = warp[lane].group; left; left &= left - 1)
        found |= warp[__builtin_ctz(left)].value == value ? left & -left : 0;
    return found;
}

/* piece hd_match_all */
static inline u32 hd_match_all(const hd_lane *warp, u32 lane, u64 value)
{
    return hd_lanes_with(warp, lane, value) == warp[lane].group ? warp[lane].group : 0;
}

/* piece hd_printf */
int dprintf(int, const char *, ...);
#define hd_printf(...) dprintf(1, __VA_ARGS__)

/* end */
