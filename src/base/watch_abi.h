/* watch_abi.h: what a checked kernel on the CPU tells the backend as it runs.
 *
 * compiler/passes/watch.c puts the calls in, and backends/cpu/watcher.c judges them. Such a module also
 * exports `kernel_is_watched`, and its `shape` points into an hd_watched_launch.
 */
#ifndef HD_BASE_WATCH_ABI_H
#define HD_BASE_WATCH_ABI_H

#include "base/kernel_abi.h"

#include <stdbool.h>

typedef enum {
    HD_WATCH_SHARED, /* an array is declared; the value is its size in bytes */
    HD_WATCH_LOCAL,
    HD_WATCH_EXPOSE, /* linked code gets the address, and does what it likes there */
    HD_WATCH_ACCESS, /* is about to happen; the value is what a plain store writes */
    HD_WATCH_ARRIVE, /* at a barrier of the block or the grid */
    HD_WATCH_DEPART,
    HD_WATCH_WARP_ARRIVE,
    HD_WATCH_WARP_DEPART, /* the value is the mask */
} hd_watch_event;

/* A constant of the kernel, for one place in it. */
typedef struct {
    uint8_t event;
    bool reads, writes, atomic;
    bool acquires, releases; /* it learns of, or makes known, what a thread did before an atomic write */
    bool threads_overlap;    /* of a local array: threads do not simply run one after another */
    uint8_t size;            /* of an access; of a shared array, the smallest access that it can meet */
    int32_t position;        /* in the order of the source */
    int32_t enter, leave;    /* of its block, as in compiler/ir/ir.h */
    int32_t loop_end;        /* the last position of the outermost loop around it */
    uint32_t item_size, axes;
    uint32_t shape[]; /* then the text: an array's name, or else the file and the line */
} hd_watch_site;

static inline const char *hd_watch_text(const hd_watch_site *site)
{
    return (const char *)(site->shape + site->axes);
}

typedef struct hd_watched_launch {
    hd_cpu_launch launch;
    void (*watch)(struct hd_watched_launch *self, const hd_watch_site *site, const char *address,
                  uint64_t value, uint32_t thread);
} hd_watched_launch;

#endif
