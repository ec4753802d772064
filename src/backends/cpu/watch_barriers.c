/* Finds the barriers that only some threads of a block reach. */
#include "backends/cpu/watch_state.h"

#include <string.h>

static bool has_opened(const hd_watched_block *b, const hd_watch_site *barrier)
{
    for (size_t i = b->opened_count; i--;)
        if (b->opened[i] == barrier->position)
            return true;
    return false;
}

static void note_opened(hd_watched_block *b, const hd_watch_site *barrier)
{
    int32_t *opened = hd_watch_grow(b->watcher, b->opened, &b->opened_room, b->opened_count, sizeof *opened);
    if (opened) {
        b->opened = opened;
        opened[b->opened_count++] = barrier->position;
    }
}

/* A thread may end while others wait. It has skipped their barrier if it went on to write further down the
 * kernel, unless that write belongs to an earlier turn of a loop, in which it did wait there. */
static bool skips(const hd_watch_site *write, const hd_watch_site *barrier, bool opened_before)
{
    if (!write || write->position < barrier->position)
        return false;
    bool dominated = barrier->enter <= write->enter && write->enter < barrier->leave;
    return !opened_before || !(dominated || write->position <= barrier->latch);
}

/* CPython sometimes copies a call, so two barriers on one line count as the same. */
static bool is_same_barrier(const hd_watch_site *a, const hd_watch_site *b)
{
    return a == b || strcmp(hd_watch_text(a), hd_watch_text(b)) == 0;
}

void hd_watch_barrier_opens(hd_watched_block *b, uint32_t waiter)
{
    const hd_watch_site *barrier = b->threads[waiter].barrier;
    bool opened_before = has_opened(b, barrier);
    for (uint32_t i = 0; i < b->watcher->thread_count && !b->watcher->finished; i++) {
        hd_watched_thread *thread = &b->threads[i];
        if (thread->barrier ? !is_same_barrier(thread->barrier, barrier)
                            : skips(thread->last_write, barrier, opened_before))
            hd_report_barrier(b, waiter, barrier, i);
        thread->barrier = thread->last_write = NULL;
    }
    if (!opened_before)
        note_opened(b, barrier);
}
