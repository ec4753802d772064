
/* A loop's kernel on a GPU, where the axis before the last is as short as a pixel's colours. A thread holds
 * LANES pixels of all ROUNDS channels, so it changes their order in its registers. An operand that moves
 * ACROSS keeps each pixel's channels together, and a DENSE one has a plane for each channel. */

#define WORDS(k) BYTES(LANE_BYTES##k)
#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)
#define DECLARE(k)               \
    union {                      \
        WORDS(k) whole[ROUNDS];  \
        T##k at[ROUNDS * LANES]; \
    } a##k;
#define CHANNEL(k) (p.a##k.data + (at##k + channel * STRIDE(k, NDIM - 2)))
#define PIXELS(k) ((WORDS(k) *)(p.a##k.data + at##k))
#define LOAD(k)                                                     \
    if (MOVES##k == ACROSS)                                         \
        a##k.whole[channel] = PIXELS(k)[thread * ROUNDS + channel]; \
    else if (MOVES##k == DENSE)                                     \
        a##k.whole[channel] = ((WORDS(k) *)CHANNEL(k))[thread];     \
    else                                                            \
        a##k.at[channel] = MOVES##k == SAME ? *(T##k *)CHANNEL(k) : p.a##k.value;
#define KEEP(k)       \
    if (IS_KEPT(k)) { \
        LOAD(k)       \
    }
#define PLACE(k)                                          \
    a##k.at[MOVES##k == ACROSS  ? lane * ROUNDS + channel \
            : MOVES##k == DENSE ? channel * LANES + lane  \
                                : channel]

/* Pixels leave through shared memory, so that each store of a warp fills whole sectors. */
#define STAGE(k) __shared__ WORDS(k) stage##k[MOVES##k == ACROSS ? ROUNDS * THREADS : 1];
#define STORE(k)                                                   \
    if (MOVES##k == ACROSS)                                        \
        stage##k[thread * ROUNDS + channel] = a##k.whole[channel]; \
    else                                                           \
        ((WORDS(k) *)CHANNEL(k))[thread] = a##k.whole[channel];
#define IS_STAGED(k) || MOVES##k == ACROSS
#define UNSTAGE(k)          \
    if (MOVES##k == ACROSS) \
        PIXELS(k)[word] = stage##k[word];

extern "C" __global__ void __launch_bounds__(THREADS) NAME(const plan p)
{
    OUTPUTS(STAGE)
    OPERANDS(START)
    position number = blockIdx.x, left = 0;
#pragma unroll
    for (int axis = NDIM - 1; axis >= 0; axis--) {
        position index = take_step(number, p, axis) * SIDE(axis);
        if (axis == NDIM - 1)
            left = (position)p.axes[axis].length - index;
        OPERANDS(ADVANCE)
    }
    const int thread = threadIdx.x, busy_threads = left < WIDTH ? (int)left / LANES : THREADS;
    if (thread < busy_threads) {
        OPERANDS(DECLARE)
        EACH (channel, ROUNDS) {
            OUTPUTS(KEEP) INPUTS(LOAD)
        }
        EACH (channel, ROUNDS) {
            EACH (lane, LANES)
                CALL(LISTED(PLACE));
        }
        EACH (channel, ROUNDS) {
            OUTPUTS(STORE)
        }
    }
    if (false OUTPUTS(IS_STAGED)) {
        __syncthreads();
        EACH (round, ROUNDS) {
            const int word = round * THREADS + thread;
            if (word < busy_threads * ROUNDS) {
                OUTPUTS(UNSTAGE)
            }
        }
    }
}
