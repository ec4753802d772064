/* Wraps the entry of a checked kernel, so that the watcher knows which block is running. Each block has a
 * state of its own for as long as it runs or is paused.
 */
#include "backends/cpu/watcher.h"

#include "backends/cpu/watch_state.h"
#include "base/thread_pool.h"

#include <stdlib.h>

typedef struct {
    hd_watcher watcher; /* first, so that the kernel's `shape` leads here */
    const hd_cpu_entry *entry;
    hd_watched_block *blocks, *idle_blocks;
} watched_run;

/* A paused block finds its state again through a pointer at the start of its scratch memory. */
enum { HEADER_BYTES = HD_SCRATCH_ALIGNMENT };

static hd_watched_block *new_block(watched_run *run)
{
    hd_watcher *w = &run->watcher;
    hd_watched_block *b = hd_watch_allocate(w, sizeof *b + w->thread_count * sizeof *b->threads);
    void *clocks = b ? hd_watch_allocate(w, (w->thread_count + HD_ADDRESS_CLOCKS) * sizeof(void *)) : NULL;
    if (!clocks) {
        free(b);
        return NULL;
    }
    *b = (hd_watched_block){w, .next = run->blocks, .clocks = (hd_clock **)clocks};
    return run->blocks = b;
}

/* Returns NULL if the watcher has finished. The block must still run, since others may wait for it. */
static hd_watched_block *start_block(watched_run *run, uint64_t number)
{
    if (number > UINT32_MAX && !run->watcher.finished)
        hd_watch_give_up(&run->watcher, "the launch has too many blocks to be checked");
    hd_watched_block *b = run->watcher.finished ? NULL : run->idle_blocks ? run->idle_blocks : new_block(run);
    if (!b)
        return NULL;
    run->idle_blocks = b->next_idle;
    b->number = (uint32_t)number;
    b->shared.count = b->opened_count = 0;
    for (uint32_t i = 0; i < run->watcher.thread_count; i++) {
        b->threads[i] = (hd_watched_thread){.locals = b->threads[i].locals};
        b->threads[i].locals.count = 0;
    }
    hd_order_start_block(b);
    return b;
}

static void end_block(watched_run *run, hd_watched_block *b)
{
    if (!b)
        return;
    hd_watch_settle(b);
    b->next_idle = run->idle_blocks;
    run->idle_blocks = b;
}

static void run_blocks(const hd_launch_shape *shape, void *const *params, uint64_t first, uint64_t end,
                       char *scratch)
{
    watched_run *run = (watched_run *)shape;
    for (; first < end && !*run->watcher.given.launch.stop; first++) {
        run->watcher.running = start_block(run, first);
        run->entry->run(shape, params, first, first + 1, scratch + HEADER_BYTES);
        end_block(run, run->watcher.running);
    }
}

static int advance(const hd_launch_shape *shape, void *const *params, uint64_t block, int state,
                   char *scratch)
{
    watched_run *run = (watched_run *)shape;
    hd_watched_block **own = (hd_watched_block **)scratch;
    if (state == HD_BLOCK_NEW)
        *own = start_block(run, block);
    run->watcher.running = *own;
    state = run->entry->advance(shape, params, block, state, scratch + HEADER_BYTES);
    if (state == HD_BLOCK_ENDED)
        end_block(run, *own);
    return state;
}

static void free_regions(const hd_regions *list)
{
    for (size_t i = 0; i < list->room; i++)
        free(list->at[i].written);
    free(list->at);
}

static void free_block(hd_watched_block *b)
{
    free_regions(&b->shared);
    for (uint32_t i = 0; i < b->watcher->thread_count; i++)
        free_regions(&b->threads[i].locals);
    for (uint32_t i = 0; i < b->watcher->thread_count + HD_ADDRESS_CLOCKS; i++)
        free(b->clocks[i]);
    free((void *)b->clocks);
    free(b->opened);
    free(b);
}

static void free_run(watched_run *run)
{
    hd_watcher *w = &run->watcher;
    for (hd_watched_block *next; run->blocks; run->blocks = next) {
        next = run->blocks->next;
        free_block(run->blocks);
    }
    for (size_t i = 0; i < w->sent_room; i++)
        free(w->sent[i]);
    free((void *)w->sent);
    free(w->channels);
    free_regions(&w->globals);
    free(w->axes);
    free((void *)w->sites);
    hd_shadow_free(&w->shadow);
}

hd_status hd_run_watched(hd_entry_runner *runner, hd_stream *stream, const hd_cpu_entry *entry,
                         const hd_cpu_launch *launch, void **params, hd_error *err)
{
    hd_device *device = hd_stream_device(stream);
    void *faults;
    HD_TRY(hd_device_faults(device, &faults, err));
    const uint32_t *block = launch->shape.block;
    watched_run run = {.entry = entry,
                       .watcher = {.given = {*launch, .watch = hd_watch_receive},
                                   .device = device,
                                   .fault = (hd_fault *)faults + HD_FAULT_ERROR,
                                   .thread_count = block[0] * block[1] * block[2]}};
    hd_watcher *w = &run.watcher;
    hd_cpu_entry wrapper = *entry;
    wrapper.run = entry->run ? run_blocks : NULL;
    wrapper.advance = entry->advance ? advance : NULL;
    wrapper.shared_bytes += HEADER_BYTES;

    hd_status status = runner(stream, &wrapper, &w->given.launch, params, err);
    free_run(&run);
    if (status != HD_OK || *launch->stop)
        return status;
    if (w->global_race.state)
        hd_report_fault(w, &w->global_race);
    else if (w->shortfall)
        return hd_fail(err, HD_ERR_MEMORY, "%s\n  hint: check a smaller launch", w->shortfall);
    return HD_OK;
}
