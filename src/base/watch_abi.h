/* watch_abi.h: what a checked kernel on the CPU tells the backend as it runs.
 *
 * compiler/passes/watch.c inserts the calls, and backends/cpu/watcher.c receives them. Each call brings a
 * site (an hd_watch_site), an address, a value and the number of the thread in its block. Such a module also
 * exports `kernel_is_watched`, and its `shape` points into an hd_watched_launch.
 */
#ifndef HD_BASE_WATCH_ABI_H
#define HD_BASE_WATCH_ABI_H

#include "base/kernel_abi.h"

#include <stdbool.h>

typedef enum {
    /* SHARED, LOCAL and GLOBAL declare an array at the address. The value is its size in bytes. */
    HD_WATCH_SHARED,
    HD_WATCH_LOCAL,
    HD_WATCH_GLOBAL, /* sent only by the launch's first thread, before anything else */
    /* LENGTH and STRIDE follow HD_WATCH_GLOBAL once for each axis. The value is a length, or a stride in
     * bytes. */
    HD_WATCH_LENGTH,
    HD_WATCH_STRIDE,

    HD_WATCH_EXPOSE, /* linked code gets the address, and does what it likes there */
    HD_WATCH_ACCESS, /* an access is about to happen; the value is what a plain store writes */

    HD_WATCH_ARRIVE,      /* the thread reaches a barrier of the block or of the grid */
    HD_WATCH_DEPART,      /* it leaves a barrier of the block */
    HD_WATCH_GRID_DEPART, /* it leaves a barrier of the grid */
    HD_WATCH_WARP_ARRIVE, /* it reaches an operation that waits for lanes of its warp */
    HD_WATCH_WARP_DEPART, /* it leaves such an operation; the value is the mask of the lanes that met */
} hd_watch_event;

/* Describes one place in the kernel. It is a constant of the compiled module. */
typedef struct {
    uint8_t event;  /* an hd_watch_event */
    int32_t number; /* the sites of a kernel are numbered from 0 */

    /* For an access. `writes` is also set for a global array that the kernel may write. */
    bool reads, writes, atomic;
    bool acquires;        /* the thread learns what others did before their atomic writes to this address */
    bool releases;        /* the thread makes known, to its block, what it has done so far */
    bool releases_widely; /* the thread makes that known to other blocks as well */
    bool uses_result;     /* the thread goes on to use the value that it reads */
    uint8_t size;         /* in bytes */
    int32_t array;        /* which global array it goes through, in the order of their declarations, or -1 */

    /* For a barrier or a write: where it stands in the kernel. */
    int32_t position;     /* in the order of the source */
    int32_t enter, leave; /* its basic block's span in the dominator tree, as in compiler/ir/ir.h */
    int32_t latch;        /* the position of the jump back of the outermost loop around it, or -1 */

    /* For an array. A global one sends its shape as events, since each launch has its own. */
    bool threads_overlap; /* threads take turns, so each has its local arrays at another address */
    uint32_t item_size;   /* 0 if the memory has no shape */
    uint32_t axes;
    /* A string follows `shape` in memory: an array's name, or else the file and the line. */
    uint32_t shape[];
} hd_watch_site;

static inline const char *hd_watch_text(const hd_watch_site *site)
{
    return (const char *)(site->shape + site->axes);
}

/* The bit of `written_arrays` for a global array. Arrays that share a bit only cost needless calls. */
static inline uint64_t hd_watch_array_bit(int array)
{
    return (uint64_t)1 << array % 64;
}

typedef struct hd_watched_launch {
    hd_cpu_launch launch;
    void (*watch)(struct hd_watched_launch *self, const hd_watch_site *site, const char *address,
                  uint64_t value, uint32_t thread);
    /* The global arrays that overlap one that the kernel may write. Reads of the others are not reported. */
    uint64_t written_arrays;
} hd_watched_launch;

#endif
