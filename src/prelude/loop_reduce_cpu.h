
/* A level of a reduction on the CPU. */

#define ITEM(i) converted(*(item *)(in + (i) * (MOVES1 == DENSE ? (i64)sizeof(item) : p.extras[STRIDE])))
#define OUT(x) (*(T0 *)(out + (x)*p.a0.strides[NDIM - 1]))
#define BESIDE(i, x)                                \
    converted(*(item *)(in + (i)*p.extras[STRIDE] + \
                        (x) * (MOVES1 == ACROSS ? (i64)sizeof(item) : p.a1.strides[NDIM - 1])))

/* Pairs of neighbours vectorise, where one running total would wait for each result. */
static inline void fold_along(const hd_launch *shape, const plan p, char *out, const char *in, i64 length)
{
    enum { BATCH = 256 };
    bool started = SEEDED;
    T0 total = SEED(*(T0 *)out);
    i64 done = 0;
    for (; GROUP > 1 && done + BATCH <= length; done += BATCH, started = 1) {
        T0 sums[BATCH], *level = sums;
        for (int i = 0; i < BATCH / 2; i++)
            COMBINE(sums[i], ITEM(done + 2 * i), ITEM(done + 2 * i + 1));
#pragma GCC unroll 8
        for (int count = BATCH / 2; count > 1; level += count, count /= 2)
            for (int i = 0; i < count / 2; i++)
                COMBINE(level[count + i], level[2 * i], level[2 * i + 1]);
        if (started)
            COMBINE(total, total, *level);
        else
            total = *level;
    }
    if (GROUP > 1 && started && done < length) { /* one by one, small floats would be lost in the total */
        T0 rest = ITEM(done);
        while (++done < length)
            COMBINE(rest, rest, ITEM(done));
        COMBINE(total, total, rest);
    }
    if (!started)
        total = ITEM(0), done = 1;
    while (done < length && !*STOP)
        for (const i64 pause = least(length, done + UNWATCHED_ITEMS); done < pause; done++)
            COMBINE(total, total, ITEM(done));
    *(T0 *)out = total;
}

/* Many totals at once, so that the input is read in the order of its memory. */
static inline void fold_across(const hd_launch *shape, const plan p, char *out, const char *in, i64 length,
                               i64 width)
{
    T0 totals[WIDTH];
    for (i64 x = 0; x < width; x++)
        totals[x] = SEEDED ? SEED(OUT(x)) : BESIDE(0, x);
    for (i64 i = !SEEDED; i < length && !*STOP; i++)
        for (i64 x = 0; x < width; x++)
            COMBINE(totals[x], totals[x], BESIDE(i, x));
    for (i64 x = 0; x < width; x++)
        OUT(x) = totals[x];
}

static void run(const hd_launch *shape, void *const *params, u64 first, u64 end, char *scratch)
{
    const plan p = *(const plan *)params[0];
    for (i64 step = first * p.share; step < least(end * p.share, p.steps) && !*STOP; step++) {
        char *out = p.a0.data, *in = p.a1.data;
        i64 left = p.extras[LENGTH], width = 1;
        for (i64 axis = NDIM - 1, number = step; axis >= 0; number /= p.axes[axis--].steps) {
            const i64 index = (axis ? number % p.axes[axis].steps : number) * SIDE(axis);
            out += index * p.a0.strides[axis];
            in += index * p.a1.strides[axis];
            left -= axis == p.extras[PIECE_AXIS] ? index * p.extras[PIECE_LENGTH] : 0;
            width = axis == NDIM - 1 ? least(WIDTH, p.axes[axis].length - index) : width;
        }
        if (WIDTH > 1)
            fold_across(shape, p, out, in, least(left, p.extras[PIECE_LENGTH]), width);
        else
            fold_along(shape, p, out, in, least(left, p.extras[PIECE_LENGTH]));
    }
}

const hd_cpu_entry NAME = {run, 0, 0};
