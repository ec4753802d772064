/* What checked kernels call. */

/* piece hd_watch */
typedef struct {
    hd_launch launch;
    void (*watch)(const void *, ptr, ptr, u64, u32);
} watched_launch;
const int kernel_is_watched = 1;
#define hd_watch(...) ((const watched_launch *)shape)->watch(shape, __VA_ARGS__)

/* end */
