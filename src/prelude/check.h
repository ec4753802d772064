/* What checked kernels call on the CPU. It restates hd_watched_launch, from base/watch_abi.h. */

/* piece hd_watched */
typedef struct {
    hd_launch launch;
    void (*watch)(const void *, ptr, ptr, u64, u32);
    u64 written_arrays;
} watched_launch;
const int kernel_is_watched = 1;
#define hd_watched ((const watched_launch *)shape)

/* piece hd_watch */
#define hd_watch(wanted, ...) (__builtin_expect(wanted, 0) ? hd_watched->watch(shape, __VA_ARGS__) : (void)0)

/* end */
