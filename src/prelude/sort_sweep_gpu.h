
/* One pass of the radix sort on a GPU, which reads and writes each pair once. See Adinets and Merrill,
 * "Onesweep: a faster least significant digit radix sort for GPUs" (2022).
 *
 * A block orders its tile by digit in shared memory. Where each digit's run then goes depends on the earlier
 * tiles, which publish first their own counts, and later the ends of their runs. */

enum { WARPS = THREADS / 32, TILE = THREADS * ITEMS, DIGIT_WARPS = DIGITS / 32 };

#if WIDE
typedef u64 position;
#else
typedef u32 position;
#endif

/* A state is a number, under two bits that say what it is. A pass leaves all states at RUN_END, which is the
 * next pass's NOTHING_YET, so the states need clearing only once. */
enum { NOTHING_YET, OWN_COUNT, RUN_END, FLAG_SHIFT = 8 * sizeof(position) - 2 };

INLINE position flag(int meaning, int pass)
{
    return (position)(meaning + RUN_END * pass) << FLAG_SHIFT;
}

/* Gives the place in the output at which the earlier tiles' keys of this thread's digit end. `state` is this
 * tile's, which is not the first. */
INLINE position look_back(const volatile position *state, int pass)
{
    for (position sum = 0;;) {
        const position told = state[-DIGITS] ^ flag(NOTHING_YET, pass);
        if (told >> FLAG_SHIFT == NOTHING_YET)
            continue;
        sum += told << 2 >> 2;
        if (told >> FLAG_SHIFT == RUN_END)
            return sum;
        state -= DIGITS;
    }
}

/* Gives each of the first DIGITS threads the sum of the earlier ones' counts. All threads call it. */
INLINE position sum_of_earlier(position count, position *warp_sums)
{
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    position sum = count;
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        const position earlier = __shfl_up_sync(~0U, sum, distance);
        sum += lane >= distance ? earlier : 0;
    }
    if (lane == 31 && warp < DIGIT_WARPS)
        warp_sums[warp] = sum;
    __syncthreads();
    EACH_BELOW (i, DIGIT_WARPS - 1)
        sum += i < warp ? warp_sums[i] : 0;
    return sum - count;
}

/* Gives a bit for each lane that has the same digit. The instruction `match` is slower for so many values. */
INLINE u32 lanes_with(u32 digit)
{
    u32 lanes = ~0U;
    EACH_BELOW (bit, DIGIT_BITS) {
        u32 agreeing;
        asm volatile("{ .reg .pred set; and.b32 %0, %1, %2; setp.ne.u32 set, %0, 0;"
                     "vote.sync.ballot.b32 %0, set, -1; \100!set not.b32 %0, %0; }"
                     : "=r"(agreeing)
                     : "r"(digit), "r"(1 << bit));
        lanes &= agreeing;
    }
    return lanes;
}

/* Takes a place for each lane's key from the warp's next places, in the order of the lanes. */
INLINE u32 take_place(u32 *next_places, u32 digit)
{
    const u32 lanes = lanes_with(digit), lane = threadIdx.x % 32;
    const u32 place = next_places[digit] + __popc(lanes & ((1U << lane) - 1));
    __syncwarp();
    if (lanes >> lane == 1)
        next_places[digit] = place + 1;
    __syncwarp();
    return place;
}

typedef struct {
    value values[PAIRS ? TILE : 1];
    key keys[TILE];
    u32 places[WARPS][DIGITS]; /* first each warp's count of each digit, and then where its next goes */
    position shifts[DIGITS];   /* from a key's place in the tile to its place in the output */
    position warp_sums[2][DIGIT_WARPS];
    u32 tile;
    /* Each stage reads this anew. Otherwise the compiler keeps the keys' digits, and runs out of registers.
     */
    digit_place digit;
} workspace;

/* Turns the warps' counts of this thread's digit into their first places, after publishing the tile's count.
 * All threads call it. It gives where the digit's run starts in the tile. */
INLINE u32 place_runs(workspace &shared, volatile position *state, u32 tile, int pass, u32 &count)
{
    const int digit = threadIdx.x;
    count = 0;
    if (digit < DIGITS) {
        EACH_BELOW (warp, WARPS)
            count += shared.places[warp][digit];
        if (tile > 0)
            *state = count | flag(OWN_COUNT, pass);
    }
    const u32 run_start = sum_of_earlier(count, shared.warp_sums[0]);
    u32 next = run_start;
#pragma unroll
    for (int warp = 0; warp < WARPS && digit < DIGITS; warp++) {
        const u32 taken = shared.places[warp][digit];
        shared.places[warp][digit] = next;
        next += taken;
    }
    return run_start;
}

INLINE void write_pair(const workspace &shared, pairs to, digit_place digit, int at)
{
    const key moved = shared.keys[at];
    const position place = shared.shifts[digit_of(moved, digit)] + at;
    KEYS(to)[place] = moved;
    if (PAIRS)
        VALUES(to)[place] = shared.values[at];
}

/* The places past the end of the last tile take the last digit, so they stay at its end. */
#define PRESENT(i) ((i)*32 < length - own)
#define DIGIT(i) (PRESENT(i) ? digit_of(keys[i], digit) : DIGITS - 1)

INLINE void load_values(PLAN, value *values, i64 first, int left)
{
    if (CALL.from.values)
        EACH_BELOW (i, ITEMS)
            values[i] = i * 32 < left ? VALUES(CALL.from)[first + i * 32] : value();
    else
        EACH_BELOW (i, ITEMS)
            values[i] = index_as_value(CALL.first_index + first + i * 32);
}

/* There are no registers for the values until the keys are placed, so they wait in the L2 cache. */
INLINE void prefetch_values(PLAN, i64 first, int length)
{
    enum { LINE_BYTES = 128 };
    for (int at = threadIdx.x * LINE_BYTES; CALL.from.values && at < length * VALUE_BYTES;
         at += THREADS * LINE_BYTES)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(CALL.from.values + first * VALUE_BYTES + at));
}

KERNEL
{
    extern __shared__ __align__(16) char shared_bytes[];
    workspace &shared = *(workspace *)shared_bytes;
    const int thread = threadIdx.x, warp = thread / 32, pass = CALL.pass;
    digit_place digit = place_of_digit(CALL.first_bit, CALL.end_bit, pass);

    /* Tiles are taken in turn, so a block only ever waits for one that is running. */
    if (thread == 0)
        shared.tile = atomicAdd(&CALL.tickets[pass], 1), shared.digit = digit;
    EACH_BELOW (i, DIGIT_WARPS)
        shared.places[warp][i * 32 + thread % 32] = 0;
    __syncthreads();

    const u32 tile = shared.tile;
    const int length = min((i64)TILE, CALL.count - (i64)tile * TILE), own = warp * 32 * ITEMS + thread % 32;
    const i64 first = (i64)tile * TILE + own;
    key keys[ITEMS];
    value values[ITEMS];
    EACH_BELOW (i, ITEMS)
        keys[i] = PRESENT(i) ? KEYS(CALL.from)[first + i * 32] : 0;
    prefetch_values(p, (i64)tile * TILE, length);
    EACH_BELOW (i, ITEMS)
        atomicAdd(&shared.places[warp][DIGIT(i)], 1);
    __syncthreads();

    volatile position *state = (position *)CALL.states + (i64)tile * DIGITS + thread;
    u32 count;
    const u32 run_start = place_runs(shared, state, tile, pass, count);
    position start = 0;
    if (tile == 0)
        start =
            sum_of_earlier(thread < DIGITS ? CALL.totals[pass * DIGITS + thread] : 0, shared.warp_sums[1]);
    __syncthreads();

    digit = shared.digit;
    u32 places[ITEMS];
    EACH_BELOW (i, ITEMS) {
        places[i] = take_place(shared.places[warp], DIGIT(i));
        shared.keys[places[i]] = keys[i];
    }
    if (PAIRS)
        load_values(p, values, first, length - own);
    if (thread < DIGITS) {
        start += tile > 0 ? look_back(state, pass) : 0;
        *state = (start + count) | flag(RUN_END, pass);
        shared.shifts[thread] = start - run_start;
    }
    EACH_BELOW (i, ITEMS)
        if (PAIRS)
            shared.values[places[i]] = values[i];
    __syncthreads();

    if (length == TILE) {
        EACH_BELOW (i, ITEMS)
            write_pair(shared, CALL.to, digit, i * THREADS + thread);
    } else {
#pragma unroll 1
        for (int at = thread; at < length; at += THREADS)
            write_pair(shared, CALL.to, digit, at);
    }
}
