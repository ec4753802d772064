/* Which earlier accesses a thread is ordered after.
 *
 * The launch has one counter of time, which advances wherever threads synchronise. Every access is stamped
 * with it. Old times are harmless, so nothing needs to be cleared at a barrier or between blocks.
 *
 * Within a block, an access is ordered if it is older than the block's last barrier, or if the thread's
 * vector clock has caught up with it by way of warp operations and atomics.
 *
 * Between blocks, an access is ordered if it is older than the last grid barrier, or by way of a signal: one
 * thread writes an address atomically, and another reads it there. A vector clock for millions of threads
 * would be far too slow, so signals are only summarised, by the latest time and by a set of channels. A
 * channel is one of 64 bits, chosen by the address. An access counts as ordered if its thread sent a signal
 * after it, and the other thread has heard one that is as late and shares a channel. The summaries only ever
 * overstate what is known, so they can hide a race but never invent one. The same goes for addresses whose
 * hashes collide.
 */
#include "backends/cpu/watch_state.h"

enum { CHANNEL_SLOTS = 4096 };

static void advance_time(hd_watcher *w)
{
    if (++w->now == UINT32_MAX)
        hd_watch_give_up(w, "the kernel synchronises too often to be checked");
}

static void merge(hd_signals *into, hd_signals more)
{
    into->time = more.time > into->time ? more.time : into->time;
    into->channels |= more.channels;
}

/* Within a block. */

static hd_clock *clock_at(hd_watched_block *b, uint32_t index)
{
    size_t warps = (b->watcher->thread_count + HD_WATCH_WARP - 1) / HD_WATCH_WARP;
    if (!b->clocks[index])
        b->clocks[index] =
            hd_watch_allocate(b->watcher, sizeof(hd_clock) + warps * HD_WATCH_WARP * sizeof(uint32_t));
    hd_clock *clock = b->clocks[index];
    if (clock && clock->epoch != b->epoch)
        *clock = (hd_clock){.epoch = b->epoch};
    return clock;
}

/* Passes on all that one clock knows to another. A thread also passes on what it has done itself. */
static void catch_up(hd_watched_block *b, uint32_t learner, uint32_t teacher)
{
    hd_clock *to = clock_at(b, learner);
    const hd_clock *from = clock_at(b, teacher);
    if (!to || !from)
        return;
    for (uint32_t left = from->warps; left; left &= left - 1) {
        int first = HD_WATCH_WARP * __builtin_ctz(left);
        for (int i = first; i < first + HD_WATCH_WARP; i++)
            to->times[i] = from->times[i] > to->times[i] ? from->times[i] : to->times[i];
    }
    to->warps |= from->warps;
    merge(&to->heard, from->heard);
    if (teacher < b->watcher->thread_count) {
        to->times[teacher] = b->watcher->now;
        to->warps |= 1U << teacher / HD_WATCH_WARP;
    }
}

/* This hash spreads neighbouring elements evenly over the slots. */
static uint32_t slot_of(uint64_t place, uint32_t slots)
{
    return (uint32_t)((place * 0x9e3779b97f4a7c15 >> 32) * slots >> 32);
}

static uint32_t clock_of_place(const hd_watched_block *b, uint64_t place)
{
    return b->watcher->thread_count + slot_of(place, HD_ADDRESS_CLOCKS);
}

void hd_order_start_block(hd_watched_block *b)
{
    advance_time(b->watcher);
    b->start = b->epoch = b->watcher->now;
    b->grid_barriers = 0;
    b->heard = b->heard_by_any = (hd_signals){0};
}

void hd_order_pass_barrier(hd_watched_block *b, bool of_grid)
{
    hd_watcher *w = b->watcher;
    advance_time(w);
    b->epoch = w->now;
    b->heard = b->heard_by_any;
    /* When the first block leaves a grid barrier, all the others are waiting at it or have ended. */
    if (of_grid && ++b->grid_barriers > w->grid_barriers) {
        w->grid_barriers = b->grid_barriers;
        w->grid_epoch = w->now;
    }
}

/* The first lane to go on speaks for all, since the others in the mask are still waiting or have ended. */
void hd_order_pass_warp_operation(hd_watched_block *b, uint32_t thread, uint32_t mask)
{
    uint32_t first = thread - thread % HD_WATCH_WARP, lanes = b->watcher->thread_count - first;
    mask |= 1U << thread % HD_WATCH_WARP;
    mask &= lanes < HD_WATCH_WARP ? (1U << lanes) - 1 : UINT32_MAX;
    for (uint32_t left = mask; left; left &= left - 1)
        catch_up(b, thread, first + (uint32_t)__builtin_ctz(left));
    for (uint32_t left = mask; left; left &= left - 1) {
        uint32_t lane = first + (uint32_t)__builtin_ctz(left);
        catch_up(b, lane, thread);
        b->threads[lane].waits_for_warp = false;
    }
    advance_time(b->watcher);
}

/* Between blocks. */

static hd_signals heard_by(const hd_watched_block *b, uint32_t thread)
{
    hd_signals heard = b->heard;
    const hd_clock *clock = b->clocks[thread];
    if (clock && clock->epoch == b->epoch)
        merge(&heard, clock->heard);
    return heard;
}

/* An entry for each thread of the block, then one for what they all did before a barrier. */
static hd_signals *sent_by(hd_watched_block *b)
{
    hd_watcher *w = b->watcher;
    hd_signals **all =
        (hd_signals **)hd_watch_grow(w, (void *)w->sent, &w->sent_room, b->number, sizeof *all);
    if (!all)
        return NULL;
    w->sent = all;
    if (!all[b->number])
        all[b->number] = hd_watch_allocate(w, (w->thread_count + 1) * sizeof(hd_signals));
    return all[b->number];
}

/* A signal covers what its thread has done, and all that this thread is ordered after. */
static void send_signal(hd_watched_block *b, uint32_t thread, uint64_t place)
{
    hd_watcher *w = b->watcher;
    if (!w->channels)
        w->channels = hd_watch_allocate(w, CHANNEL_SLOTS * sizeof(hd_signals));
    hd_signals *sent = sent_by(b);
    const hd_clock *clock = clock_at(b, thread);
    if (!w->channels || !sent || !clock)
        return;
    hd_signals signal = {w->now, (uint64_t)1 << slot_of(place, 64)};
    merge(&sent[thread], signal);
    merge(&sent[w->thread_count], (hd_signals){b->epoch - 1, signal.channels});
    for (uint32_t left = clock->warps; left; left &= left - 1) {
        uint32_t first = HD_WATCH_WARP * (uint32_t)__builtin_ctz(left);
        for (uint32_t i = first; i < first + HD_WATCH_WARP && i < w->thread_count; i++)
            if (clock->times[i] >= b->epoch)
                merge(&sent[i], (hd_signals){clock->times[i], signal.channels});
    }
    merge(&signal, heard_by(b, thread));
    merge(&w->channels[slot_of(place, CHANNEL_SLOTS)], signal);
}

static bool covers(hd_signals sent, hd_signals heard, const hd_stamp *earlier)
{
    return earlier->time <= sent.time && earlier->time <= heard.time && sent.channels & heard.channels;
}

bool hd_is_ordered_in_grid(const hd_watched_block *b, const hd_stamp *earlier, uint32_t thread)
{
    const hd_watcher *w = b->watcher;
    if (earlier->time < w->grid_epoch ||
        (earlier->block == b->number && hd_is_ordered_in_block(b, earlier, thread)))
        return true;
    const hd_signals *sent = earlier->block < w->sent_room ? w->sent[earlier->block] : NULL;
    if (!sent)
        return false;
    hd_signals heard = heard_by(b, thread);
    return covers(sent[hd_stamp_thread(earlier)], heard, earlier) ||
           covers(sent[w->thread_count], heard, earlier);
}

/* Atomics. */

void hd_order_acquire(hd_watched_block *b, uint32_t thread, uint64_t place, bool global)
{
    const hd_watcher *w = b->watcher;
    catch_up(b, thread, clock_of_place(b, place));
    if (global && w->channels && b->clocks[thread]) {
        hd_signals heard = w->channels[slot_of(place, CHANNEL_SLOTS)];
        merge(&b->clocks[thread]->heard, heard);
        merge(&b->heard_by_any, heard);
    }
}

void hd_order_release(hd_watched_block *b, uint32_t thread, uint64_t place, bool to_other_blocks)
{
    catch_up(b, clock_of_place(b, place), thread);
    if (to_other_blocks)
        send_signal(b, thread, place);
    advance_time(b->watcher);
}
