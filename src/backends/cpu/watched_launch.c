/* Lends a watcher to each block of a checked kernel, for as long as the block runs or is paused. */
#include "backends/cpu/watcher.h"
#include "base/thread_pool.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct loan {
    struct loan *next, *next_idle;
    hd_watcher *watcher;
} loan;

typedef struct {
    hd_cpu_launch launch; /* first, so that the shape leads here */
    const hd_cpu_entry *entry;
    hd_fault *fault;
    pthread_mutex_t lock;
    loan *all, *idle;
    bool short_of_memory;
} lender;

/* A paused block keeps its loan at the start of its scratch memory. */
enum { HEADER_BYTES = HD_SCRATCH_ALIGNMENT };

static loan *new_loan(lender *l)
{
    loan *made = malloc(sizeof *made);
    hd_watcher *watcher = made ? hd_watcher_new(&l->launch, l->fault) : NULL;
    if (!watcher) {
        free(made);
        l->short_of_memory = true;
        return NULL;
    }
    *made = (loan){.next = l->all, .watcher = watcher};
    return l->all = made;
}

static loan *borrow(lender *l)
{
    pthread_mutex_lock(&l->lock);
    loan *lent = l->idle ? l->idle : new_loan(l);
    l->idle = lent ? lent->next_idle : NULL;
    pthread_mutex_unlock(&l->lock);
    return lent;
}

static void give_back(lender *l, loan *lent)
{
    pthread_mutex_lock(&l->lock);
    lent->next_idle = l->idle;
    l->idle = lent;
    pthread_mutex_unlock(&l->lock);
}

static void run_blocks(const hd_launch_shape *shape, void *const *params, uint64_t first, uint64_t end,
                       char *scratch)
{
    lender *l = (lender *)shape;
    loan *lent = borrow(l);
    if (!lent)
        return;
    for (; first < end && !*l->launch.stop; first++) {
        hd_watcher_start(lent->watcher, first);
        l->entry->run(hd_watcher_shape(lent->watcher), params, first, first + 1, scratch + HEADER_BYTES);
        hd_watcher_settle(lent->watcher);
    }
    give_back(l, lent);
}

static int advance(const hd_launch_shape *shape, void *const *params, uint64_t block, int state,
                   char *scratch)
{
    lender *l = (lender *)shape;
    loan **lent = (loan **)scratch;
    if (state == HD_BLOCK_NEW) {
        *lent = borrow(l);
        if (!*lent)
            return HD_BLOCK_ENDED;
        hd_watcher_start((*lent)->watcher, block);
    }
    state =
        l->entry->advance(hd_watcher_shape((*lent)->watcher), params, block, state, scratch + HEADER_BYTES);
    if (state == HD_BLOCK_ENDED) {
        hd_watcher_settle((*lent)->watcher);
        give_back(l, *lent);
    }
    return state;
}

hd_status hd_run_watched(hd_entry_runner *run, hd_stream *stream, const hd_cpu_entry *entry,
                         const hd_cpu_launch *launch, void **params, hd_error *err)
{
    void *faults;
    HD_TRY(hd_device_faults(hd_stream_device(stream), &faults, err));
    lender l = {*launch, entry, (hd_fault *)faults + HD_FAULT_ERROR, .lock = PTHREAD_MUTEX_INITIALIZER};
    hd_cpu_entry watched = *entry;
    watched.run = entry->run ? run_blocks : NULL;
    watched.advance = entry->advance ? advance : NULL;
    watched.shared_bytes += HEADER_BYTES;
    hd_status status = run(stream, &watched, &l.launch, params, err);
    for (loan *next; l.all; l.all = next) {
        next = l.all->next;
        l.short_of_memory |= !hd_watcher_free(l.all->watcher);
        free(l.all);
    }
    pthread_mutex_destroy(&l.lock);
    if (status == HD_OK && l.short_of_memory)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory for checking a kernel");
    return status;
}
