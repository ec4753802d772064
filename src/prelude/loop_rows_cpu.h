
/* A loop over rows on the CPU. A step is a row of each operand. */

#define BASE(k) ptr base##k = MOVES##k == CONSTANT ? (ptr)value##k : p.a##k.data;
#define ADVANCE(k) base##k += MOVES##k == CONSTANT ? 0 : index * p.a##k.strides[axis];

static void run(const hd_launch *shape, void *const *params, u64 first, u64 end, char *scratch)
{
    const plan p = *(const plan *)params[0];
    OPERANDS(BY_VALUE)
    for (i64 step = first * p.share; step < least(end * p.share, p.steps) && !*STOP; step++) {
        OPERANDS(BASE)
        for (i64 axis = NDIM - 1, number = step; axis >= 0; number /= p.axes[axis--].length) {
            const i64 index = axis ? number % p.axes[axis].length : number;
            OPERANDS(ADVANCE)
        }
        ROUTINE(SLOT, p.faults, STOP);
    }
}

const hd_cpu_entry NAME = {run, 0, 0};
