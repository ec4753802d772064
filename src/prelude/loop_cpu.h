
/* A loop's kernel on the CPU. */

#define LAST_STRIDE(k) \
    (MOVES##k == DENSE ? (i64)sizeof(T##k) : MOVES##k == SAME ? 0 : p.a##k.strides[NDIM - 1])
#define ITEM(k) (*(T##k *)(at##k + x * LAST_STRIDE(k)))
#define START(k) char *at##k = p.a##k.data;
#define ADVANCE(k) at##k += move * p.a##k.strides[axis];
#define LOAD(k) T##k a##k = MOVES##k == CONSTANT ? p.a##k.value : ITEM(k);
#define RESULT(k)   \
    T##k a##k;      \
    if (IS_KEPT(k)) \
        a##k = ITEM(k);
#define PLACE(k) a##k
#define STORE(k) ITEM(k) = a##k;
#if HEAVY
#define INDEPENDENT
#else /* operands overlap only element for element, so work in place is vectorised too */
#define INDEPENDENT _Pragma("GCC ivdep")
#endif
#define ROW(first, end)                               \
    INDEPENDENT for (i64 x = (first); x < (end); x++) \
    {                                                 \
        INPUTS(LOAD)                                  \
        OUTPUTS(RESULT)                               \
        CALL(LISTED(PLACE));                          \
        OUTPUTS(STORE)                                \
    }

#if TILED

static void run(const hd_launch *shape, void *const *params, u64 first, u64 end, char *scratch)
{
    const plan p = *(const plan *)params[0];
    for (i64 step = first * p.share; step < least(end * p.share, p.steps) && !*STOP; step++) {
        OPERANDS(START)
        i64 number = step, sides[2] = {0};
        for (int axis = NDIM - 1; axis >= 0; number /= p.axes[axis--].steps) {
            i64 move = number % p.axes[axis].steps * SIDE(axis);
            if (axis >= NDIM - 2)
                sides[axis - (NDIM - 2)] = least(SIDE(axis), p.axes[axis].length - move);
            OPERANDS(ADVANCE)
        }
        for (i64 y = 0, move = 1, axis = NDIM - 2; y < sides[0]; y++) {
            ROW(0, sides[1])
            OPERANDS(ADVANCE)
        }
    }
}

#else

static void run(const hd_launch *shape, void *const *params, u64 first, u64 end, char *scratch)
{
    const plan p = *(const plan *)params[0];
    i64 index[NDIM], number = first * p.share, left = least(end * p.share, p.steps) - number;
    OPERANDS(START)
    for (int axis = NDIM - 1; axis >= 0; number /= p.axes[axis--].length) {
        index[axis] = number % p.axes[axis].length;
        i64 move = axis == NDIM - 1 ? 0 : index[axis];
        OPERANDS(ADVANCE)
    }
    for (i64 start = index[NDIM - 1]; left > 0 && !*STOP;) {
        i64 stop = least(p.axes[NDIM - 1].length, start + least(left, UNWATCHED_ITEMS));
        ROW(start, stop)
        left -= stop - start;
        start = stop;
        if (stop < p.axes[NDIM - 1].length)
            continue;
        start = 0;
        for (int axis = NDIM - 2; axis >= 0; axis--) {
            i64 move = index[axis] + 1 < p.axes[axis].length ? 1 : -index[axis];
            index[axis] += move;
            OPERANDS(ADVANCE)
            if (move == 1)
                break;
        }
    }
}

#endif

const hd_cpu_entry NAME = {run, 0, 0};
