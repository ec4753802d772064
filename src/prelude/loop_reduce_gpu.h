
/* A level of a reduction on a GPU. */

static __device__ inline T0 from_later_thread(T0 value, int distance)
{
    const u32 members = ~0U >> (32 - GROUP) << (threadIdx.x & (32 - GROUP));
    union {
        T0 value;
        u32 words[(sizeof(T0) + 3) / 4];
    } x = {};
    x.value = value;
#pragma unroll
    for (int i = 0; i < sizeof x / 4; i++)
        x.words[i] = __shfl_down_sync(members, x.words[i], distance, GROUP);
    return x.value;
}

/* Folds the next GROUP * LANES * ROUNDS items into the first member's total, or with CUT the `left` that
 * there are. */
template <bool CUT>
static __device__ inline void fold(const plan &p, const char *in, int left, T0 &total, bool started)
{
    const int member = threadIdx.x % GROUP;
    const i64 stride = MOVES1 == DENSE ? (i64)sizeof(item) : p.extras[STRIDE];
    union {
        BYTES(LANE_BYTES1) whole;
        item at[LANES];
    } items[ROUNDS];
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        const int first = (round * GROUP + member) * LANES;
        if (MOVES1 == DENSE && (!CUT || first + LANES <= left))
            items[round].whole = *(const BYTES(LANE_BYTES1) *)(in + first * stride);
        else
#pragma unroll
            for (int lane = 0; lane < LANES; lane++)
                items[round].at[lane] =
                    !CUT || first + lane < left ? *(const item *)(in + (first + lane) * stride) : item();
    }
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        const int first = (round * GROUP + member) * LANES;
        if (CUT && round * GROUP * LANES >= left)
            break;
        T0 sum = converted(items[round].at[0]);
#pragma unroll
        for (int lane = 1; lane < LANES; lane++)
            if (!CUT || first + lane < left)
                COMBINE(sum, sum, converted(items[round].at[lane]));
#pragma unroll
        for (int distance = 1; distance < GROUP; distance *= 2) {
            T0 neighbour = from_later_thread(sum, distance);
            if (member % (2 * distance) == 0 && (!CUT || first + distance * LANES < left))
                COMBINE(sum, sum, neighbour);
        }
        if (member == 0 && (started || round > 0))
            COMBINE(total, total, sum);
        else
            total = sum;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) NAME(const plan p)
{
    enum { TRIP = GROUP * LANES * ROUNDS };
    position number = (position)blockIdx.x * (THREADS / GROUP) + threadIdx.x / GROUP;
    if (number >= (position)p.steps)
        return;
    char *out = p.a0.data, *in = p.a1.data;
    i64 left = p.extras[LENGTH];
#pragma unroll
    for (int axis = NDIM - 1; axis >= 0; axis--) {
        const i64 index = take_step(number, p, axis);
        out += index * p.a0.strides[axis];
        in += index * p.a1.strides[axis];
        left -= axis == p.extras[PIECE_AXIS] ? index * p.extras[PIECE_LENGTH] : 0;
    }
    left = min(left, p.extras[PIECE_LENGTH]);
    bool started = SEEDED;
    T0 total = SEED(*(T0 *)out);
#pragma unroll 1
    for (; left >= TRIP; left -= TRIP, in += TRIP * p.extras[STRIDE], started = true)
        fold<false>(p, in, TRIP, total, started);
    if (left > 0)
        fold<true>(p, in, left, total, started);
    if (threadIdx.x % GROUP == 0)
        *(T0 *)out = total;
}
