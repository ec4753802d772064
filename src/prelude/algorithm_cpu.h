/* What every algorithm's walk has on the CPU. A walk may define SCRATCH_BYTES, the size of each core's
 * `scratch`. */

#define INLINE static inline __attribute__((always_inline))
#define PLAN const plan p
#define STOPPED __builtin_expect(*p.stop, 0)
#define ATOMIC_ADD(address, value) __atomic_fetch_add(address, value, __ATOMIC_RELAXED)
/* A functor that Ctrl-C has cut short gives zeros, which are no fault of the input. */
#define REPORT(...) (STOPPED ? (void)0 : hd_report(__VA_ARGS__, (hd_xyz){0}, (hd_xyz){0}))

#define KERNEL INLINE void run_block(PLAN, const i64 block, char *const scratch)
#define KERNEL_END                                                                                  \
    static void run(const hd_launch *shape, void *const *params, u64 first, u64 end, char *scratch) \
    {                                                                                               \
        plan p = *(const plan *)params[0];                                                          \
        p.stop = shape->stop;                                                                       \
        for (u64 block = first; block < end && !STOPPED; block++)                                   \
            run_block(p, block, scratch);                                                           \
    }                                                                                               \
    const hd_cpu_entry NAME = {run, (SCRATCH_BYTES + 63) / 64 * 64, 0};

enum { SCRATCH_BYTES };

#define EACH_POSITION(i, first, end) for (i64 i = (first), i##_end = (end); i < i##_end; i++)
