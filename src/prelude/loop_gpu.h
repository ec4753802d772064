
/* A loop's kernel on a GPU. */

#if TILED

/* A tile's runs are short, and the next tile's follow them in memory. */
template <typename T> static __device__ inline void fill_cell(T &cell, const T &item)
{
#if READS_AHEAD && __CUDA_ARCH__ >= 800
    if (alignof(T) == 8)
        for (u32 i = 0; i < sizeof(T) / 8; i++)
            asm volatile("ld.global.L2::256B.b64 %0, [%1];"
                         : "=l"(((u64 *)&cell)[i])
                         : "l"(__cvta_generic_to_global((u64 *)&item + i)));
    else if (alignof(T) == 4)
        for (u32 i = 0; i < sizeof(T) / 4; i++)
            asm volatile("ld.global.L2::256B.b32 %0, [%1];"
                         : "=r"(((u32 *)&cell)[i])
                         : "l"(__cvta_generic_to_global((u32 *)&item + i)));
    else
#endif
        cell = item;
}

/* Small items go LANES to a word on their way out of a tile, and ROUNDS to a word on their way in. The odd
 * number of words between columns spreads neighbours along either side over the banks. */
#define DECLARE(k)                                                                       \
    __shared__ __align__(16) T##k tile##k[MOVES##k == ACROSS ? WIDTH / LANES + SKEW : 1] \
                                         [LANES * HEIGHT + (LANES > ROUNDS ? LANES : ROUNDS)];
#define CELL(k, x) tile##k[(u32)((x) + SKEW) / LANES][(u32)(x) % LANES * HEIGHT + row]
#define ITEM(k, x) (*(T##k *)(p.a##k.data + (at##k + row * STRIDE(k, NDIM - 2) + (x)*STRIDE(k, NDIM - 1))))
#define WHOLE(k) (*(BYTES(LANE_BYTES##k) *)&ITEM(k, column))
#define EACH_LANE _Pragma("unroll") for (u32 lane = 0; lane < LANES; lane++)
#define FILL(k)                                                        \
    if (MOVES##k == ACROSS && ROUNDS > 1)                              \
        fill_cell(*(u32 *)&CELL(k, column), *(u32 *)&ITEM(k, column)); \
    else if (MOVES##k == ACROSS)                                       \
        fill_cell(CELL(k, column), ITEM(k, column));
#define VARIABLE(k)                 \
    union {                         \
        BYTES(LANE_BYTES##k) whole; \
        T##k at[LANES];             \
    } a##k;
#define LOAD(k)                                                                 \
    if (LANES > 1 && MOVES##k == DENSE)                                         \
        a##k.whole = WHOLE(k);                                                  \
    else                                                                        \
        EACH_LANE a##k.at[lane] = MOVES##k == CONSTANT ? p.a##k.value           \
                                  : MOVES##k == ACROSS ? CELL(k, column + lane) \
                                                       : ITEM(k, column + (int)lane);
#define KEEP(k)       \
    if (IS_KEPT(k)) { \
        LOAD(k)       \
    }
#define PLACE(k) a##k.at[lane]
#define STORE(k)                        \
    if (LANES > 1 && MOVES##k == DENSE) \
        WHOLE(k) = a##k.whole;          \
    else                                \
        EACH_LANE ITEM(k, column + (int)lane) = PLACE(k);

extern "C" __global__ void __launch_bounds__(THREADS) NAME(const plan p)
{
    OPERANDS(DECLARE)
    OPERANDS(START)
    position number = blockIdx.x, height = 0, width = 0;
    int first_column = 0;
#pragma unroll
    for (int axis = NDIM - 1; axis >= 0; axis--) {
        position index = take_step(number, p, axis) * SIDE(axis);
        if (axis >= NDIM - 2)
            (axis == NDIM - 1 ? width : height) = (position)p.axes[axis].length - index;
        if (axis == NDIM - 1 && index > 0)
            first_column = -SKEW;
        OPERANDS(ADVANCE)
    }
    enum { TALL = HEIGHT / ROUNDS, WIDE = WIDTH / LANES }; /* in words */
#pragma unroll
    for (int done = 0; done < TALL * (WIDTH + SKEW); done += THREADS) {
        const int row = (threadIdx.x % TALL + done % TALL) * ROUNDS,
                  column = threadIdx.x / TALL + done / TALL - SKEW;
        if (row < height && column < width && (!SKEW || (column >= first_column && column < WIDTH))) {
            INPUTS(FILL)
        }
    }
    __syncthreads();
#pragma unroll
    for (int done = 0; done < HEIGHT * WIDE; done += THREADS) {
        const int row = threadIdx.x / WIDE + done / WIDE,
                  early = SKEW ? (u32)(u64)&ITEM(0, 0) / (u32)sizeof(T0) & (SKEW - 1) : 0,
                  column = (threadIdx.x % WIDE + done % WIDE) * LANES - early;
        if (row < height && column < width && (!SKEW || column >= first_column)) {
            OPERANDS(VARIABLE)
            INPUTS(LOAD)
            OUTPUTS(KEEP)
            EACH_LANE CALL(LISTED(PLACE));
            OUTPUTS(STORE)
        }
    }
}

#else

#define IS_WHOLE(k) (LANES > 1 && MOVES##k == DENSE && lanes[round] == LANES)
#define ITEM(k) \
    (*(T##k *)(place##k[round] + lane * (MOVES##k == DENSE ? (position)sizeof(T##k) : STRIDE(k, NDIM - 1))))
#define EACH_LANE _Pragma("unroll") for (int lane = 0; lane < LANES; lane++) if (lane < lanes[round])
#define DECLARE(k)                  \
    union {                         \
        BYTES(LANE_BYTES##k) whole; \
        T##k at[LANES];             \
    } a##k[ROUNDS];                 \
    char *place##k[ROUNDS];
#define LOCATE(k) place##k[round] = p.a##k.data + at##k;
#define LOAD(k)                                                                         \
    if (IS_WHOLE(k))                                                                    \
        a##k[round].whole = *(BYTES(LANE_BYTES##k) *)place##k[round];                   \
    else if (MOVES##k <= SAME)                                                          \
        a##k[round].at[0] = MOVES##k == SAME ? *(T##k *)place##k[round] : p.a##k.value; \
    else                                                                                \
        EACH_LANE a##k[round].at[lane] = ITEM(k);
#define KEEP(k)       \
    if (IS_KEPT(k)) { \
        LOAD(k)       \
    }
#define PLACE(k) a##k[round].at[MOVES##k <= SAME ? 0 : lane]
#define STORE(k)                                                      \
    if (IS_WHOLE(k))                                                  \
        *(BYTES(LANE_BYTES##k) *)place##k[round] = a##k[round].whole; \
    else                                                              \
        EACH_LANE ITEM(k) = PLACE(k);

/* Every load starts before the first store, since the compiler must fear that a store changes them. */
extern "C" __global__ void __launch_bounds__(THREADS) NAME(const plan p)
{
    OPERANDS(DECLARE)
    int lanes[ROUNDS];
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        position number = ((position)blockIdx.x * ROUNDS + round) * THREADS + threadIdx.x;
        lanes[round] = 0;
        if (number >= (position)p.steps)
            continue;
        OPERANDS(START)
#pragma unroll
        for (int axis = NDIM - 1; axis >= 0; axis--) {
            position index = take_step(number, p, axis) * (axis == NDIM - 1 ? LANES : 1);
            position left = (position)p.axes[axis].length - index;
            if (axis == NDIM - 1)
                lanes[round] = LANES == 1 || left >= LANES ? LANES : (int)left;
            OPERANDS(ADVANCE)
        }
        OPERANDS(LOCATE)
        OUTPUTS(KEEP)
        INPUTS(LOAD)
    }
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        EACH_LANE CALL(LISTED(PLACE));
        OUTPUTS(STORE)
    }
}

#endif
