/* watch_state.h: what the parts of the watcher share.
 *
 *   watched_launch.c   wraps the kernel's entry, and keeps a state for each block that has started
 *   watcher.c          receives the kernel's events, and keeps the lists of its arrays
 *   watch_order.c      knows which earlier accesses each thread is ordered after
 *   watch_shadow.c     stores, for each element of memory, a few of the earlier accesses to it
 *   watch_races.c      compares a new access with those
 *   watch_barriers.c   finds barriers that only some threads reach
 *   watch_reports.c    puts faults into words
 *
 * Only one block runs at a time. So nothing here needs a lock, and a kernel gets the same report on each run.
 */
#ifndef HD_BACKENDS_CPU_WATCH_STATE_H
#define HD_BACKENDS_CPU_WATCH_STATE_H

#include "base/watch_abi.h"
#include "runtime/runtime.h"

enum { HD_WATCH_WARP = 32 };

typedef enum { HD_PLAIN_READ, HD_PLAIN_WRITE, HD_ATOMIC_READ, HD_ATOMIC_WRITE } hd_access_kind;

/* A stamp is the record of one access. It is kept small, since a large array has one for each element. */
typedef struct {
    uint32_t time; /* 0 marks an empty place */
    uint32_t block;
    uint32_t details; /* packed by hand, since bit-fields made checking twice as slow */
} hd_stamp;

/* The layout of a stamp's `details`, from the lowest bit: the thread, the hd_access_kind, the flag UPDATES,
 * and the number of the site. The flag marks a store that changed what its own thread had just read or
 * written. */
enum { HD_STAMP_KIND_SHIFT = 10, HD_STAMP_UPDATES = 1 << 12, HD_STAMP_SITE_SHIFT = 13 };
enum { HD_STAMP_SITES = 1 << (32 - HD_STAMP_SITE_SHIFT) };

static inline uint32_t hd_stamp_thread(const hd_stamp *stamp)
{
    return stamp->details % (1 << HD_STAMP_KIND_SHIFT);
}

static inline hd_access_kind hd_stamp_kind(const hd_stamp *stamp)
{
    return (hd_access_kind)(stamp->details >> HD_STAMP_KIND_SHIFT & 3);
}

static inline uint32_t hd_stamp_site(const hd_stamp *stamp)
{
    return stamp->details >> HD_STAMP_SITE_SHIFT;
}

/* The memory of one array. */
typedef struct {
    const hd_watch_site *site; /* of its declaration */
    const char *base;
    size_t bytes;
    bool exposed; /* linked code may use it, unseen */

    char *written; /* for a local array: whether each byte has been written */
    size_t written_room;
    int first_axis, axis_count; /* for a global array: its part of the watcher's `axes` */
} hd_region;

typedef struct {
    hd_region *at;
    size_t count, room;
} hd_regions;

typedef struct {
    int64_t length, stride;
} hd_watched_axis;

/* A summary of the signals that were sent, or heard. A signal passes between blocks when one thread writes an
 * address atomically and another reads it. watch_order.c explains the summary. */
typedef struct {
    uint32_t time;     /* the latest signal's */
    uint64_t channels; /* a bit for each signal, chosen by its address */
} hd_signals;

/* A vector clock: what a thread has learnt of other threads' accesses since its block's last barrier. */
typedef struct {
    uint32_t epoch; /* the block's `epoch` when this clock was last used */
    uint32_t warps; /* a bit for each warp whose times may belong to that epoch */
    hd_signals heard;
    uint32_t times[]; /* for each thread of the block, the time up to which its accesses are known */
} hd_clock;

typedef struct {
    const hd_watch_site *barrier;    /* the one that it waits at */
    const hd_watch_site *last_write; /* since the last barrier */
    bool waits_for_warp;
    hd_regions locals;
} hd_watched_thread;

typedef struct hd_watcher hd_watcher;

/* A block that is running or paused. When it ends, its state serves the next one. */
typedef struct hd_watched_block {
    hd_watcher *watcher;
    struct hd_watched_block *next, *next_idle;
    uint32_t number;
    uint32_t start, epoch;  /* the times at which it started, and at which it last passed a barrier */
    uint32_t grid_barriers; /* how many it has passed */
    hd_signals heard;       /* by all its threads, as of its last barrier */
    hd_signals heard_by_any;
    hd_clock **clocks; /* for the threads, then for the addresses of atomics; each is made when needed */

    hd_regions shared;
    bool threads_overlap;
    /* The first read of shared memory that nothing had written. It is held back until the next barrier,
     * because a write before then makes it a race, and that report says more. */
    hd_stamp suspect;
    const char *suspect_address;

    int32_t *opened; /* the positions in the source of the barriers that the block has passed */
    size_t opened_count, opened_room;
    hd_watched_thread threads[];
} hd_watched_block;

enum { HD_CHUNK_BYTES = 1024, HD_PAGE_CHUNKS = 64, HD_PAGE_BYTES = HD_CHUNK_BYTES * HD_PAGE_CHUNKS };
/* The shadow is the stamps of earlier accesses, by address. A chunk holds those for HD_CHUNK_BYTES of memory,
 * in cells. Each cell stands for 2^shift bytes, and holds `width` stamps. */
typedef struct {
    int shift, width;
    hd_stamp stamps[];
} hd_chunk;

typedef struct {
    uintptr_t number; /* its address, divided by HD_PAGE_BYTES */
    hd_chunk **chunks;
} hd_shadow_page;

typedef struct {
    hd_shadow_page *pages; /* a hash table, whose size is a power of two */
    size_t count, room;
    hd_shadow_page recent; /* the one that was last looked up */
} hd_shadow;

/* The state of a whole launch. */
struct hd_watcher {
    hd_watched_launch given; /* first, so that the kernel's `shape` leads here */
    hd_device *device;
    hd_fault *fault;
    uint32_t thread_count; /* in a block */
    hd_watched_block *running;
    bool finished;         /* it has found a fault or given up, and ignores further events */
    const char *shortfall; /* why it gave up, or NULL */

    uint32_t now;                       /* it advances wherever threads synchronise */
    uint32_t grid_epoch, grid_barriers; /* the time of the last grid barrier, and how many there were */
    hd_signals *channels;               /* the signals sent to each address, by the address's hash */
    /* By block: the signals that each thread sent, and then the whole block's. */
    hd_signals **sent;
    size_t sent_room;

    hd_regions globals;
    hd_watched_axis *axes;
    size_t axis_count, axis_room;
    const hd_watch_site **sites; /* of the accesses so far, by number */
    size_t site_room;
    hd_shadow shadow;
    size_t bytes_since_look; /* allocated since it last looked how much memory the machine has left */
    /* The first race in global memory. It is reported when the kernel ends, and only if nothing else was:
     * any other fault may be its cause. */
    hd_fault global_race;
};

/* An access that is being judged. */
typedef struct {
    hd_stamp stamp;
    const hd_watch_site *site;
    const hd_region *region;
    const char *address;
    bool global;
    bool repeats; /* it is a plain store of the value that is already there */
} hd_watched_access;

static inline bool hd_region_holds(const hd_region *r, const char *address, size_t size)
{
    size_t offset = (uintptr_t)address - (uintptr_t)r->base;
    return offset < r->bytes && size <= r->bytes - offset;
}

/* The first of the regions that holds all these bytes, or NULL. */
static inline hd_region *hd_find_region(const hd_regions *list, const char *address, size_t size)
{
    for (size_t i = 0; i < list->count; i++)
        if (hd_region_holds(&list->at[i], address, size))
            return &list->at[i];
    return NULL;
}

/* The `watch` callback of an hd_watched_launch: it receives each event of the kernel. */
void hd_watch_receive(hd_watched_launch *given, const hd_watch_site *site, const char *address,
                      uint64_t value, uint32_t thread);
/* Reports the read of uninitialised memory that the block has held back, if there is one. */
void hd_watch_settle(hd_watched_block *b);

/* Stops checking, with `shortfall` as the reason. The launch then fails, unless a fault was found. */
void hd_watch_give_up(hd_watcher *w, const char *shortfall);
/* Returns zeroed memory. If there is none, the watcher gives up, and this returns NULL. So do hd_watch_grow
 * and hd_shadow_prepare. */
void *hd_watch_allocate(hd_watcher *w, size_t bytes);
/* Returns `items`, or a larger copy that has room for the item at `index`. New room is zeroed. */
void *hd_watch_grow(hd_watcher *w, void *items, size_t *room, size_t index, size_t item_size);
/* Returns the chunk for `address`, remade if need be so that its cells stand for at most 2^shift bytes and
 * hold at least `width` stamps. */
hd_chunk *hd_shadow_prepare(hd_watcher *w, const char *address, int shift, int width);
/* Does hd_shadow_prepare, but inline when the chunk is on the latest page and already suits. */
static inline hd_chunk *hd_shadow_chunk(hd_watcher *w, const char *address, int shift, int width)
{
    const hd_shadow_page *page = &w->shadow.recent;
    hd_chunk *chunk = page->chunks && page->number == (uintptr_t)address / HD_PAGE_BYTES
                          ? page->chunks[(uintptr_t)address / HD_CHUNK_BYTES % HD_PAGE_CHUNKS]
                          : NULL;
    return chunk && chunk->shift <= shift && chunk->width >= width
               ? chunk
               : hd_shadow_prepare(w, address, shift, width);
}
void hd_shadow_free(hd_shadow *shadow);

/* The number of vector clocks that a block has for the addresses of atomics. */
enum { HD_ADDRESS_CLOCKS = 256 };
/* The hd_order_ functions record each synchronisation, for the two questions that follow them. A `place`
 * stands for an address, but does not depend on where the arrays were allocated. */
void hd_order_start_block(hd_watched_block *b);
void hd_order_pass_barrier(hd_watched_block *b, bool of_grid);
void hd_order_pass_warp_operation(hd_watched_block *b, uint32_t thread, uint32_t mask);
void hd_order_acquire(hd_watched_block *b, uint32_t thread, uint64_t place, bool global);
void hd_order_release(hd_watched_block *b, uint32_t thread, uint64_t place, bool to_other_blocks);
/* Whether `earlier` is ordered before what `thread` does now, in shared memory. The stamps that earlier
 * blocks left there are older than the epoch, and so count as ordered. */
static inline bool hd_is_ordered_in_block(const hd_watched_block *b, const hd_stamp *earlier, uint32_t thread)
{
    if (earlier->time < b->epoch || hd_stamp_thread(earlier) == thread)
        return true;
    const hd_clock *clock = b->clocks[thread];
    return clock && earlier->time <= clock->times[hd_stamp_thread(earlier)];
}
/* Whether `earlier`, which any block may have made, is ordered before what `thread` does now. */
bool hd_is_ordered_in_grid(const hd_watched_block *b, const hd_stamp *earlier, uint32_t thread);

/* Compares an access to shared or global memory with the earlier ones, and reports a race or records it. */
void hd_watch_for_races(hd_watched_block *b, const hd_watched_access *access);

/* Reports any thread that skipped the barrier at which `waiter` waits. Call it when the first thread
 * leaves. */
void hd_watch_barrier_opens(hd_watched_block *b, uint32_t waiter);

/* Reports that `access` races with `earlier` at `address`. A race in global memory is kept in
 * `global_race`. */
void hd_report_race(hd_watcher *w, const hd_watched_access *access, const char *address, hd_stamp earlier);
void hd_report_uninitialised(hd_watcher *w, const hd_region *region, const char *address, hd_stamp read);
/* Reports that `waiter` waits at `barrier`, while `other` waits at another one, or has skipped it. */
void hd_report_barrier(hd_watched_block *b, uint32_t waiter, const hd_watch_site *barrier, uint32_t other);
/* Makes `found` the launch's fault, unless it already has one. */
void hd_report_fault(hd_watcher *w, const hd_fault *found);

#endif
