/* What belongs to others, and must outlast our work on it. Each is a wrapped block that nobody refers to. */
#include "runtime/recording.h"

#include <stdlib.h>

enum {
    RECENT = 16,          /* a loop passes the same objects again and again, and they are found among these */
    HOLDS_PER_LOOK = 256, /* a look costs a call of the driver */
    NEW_WEIGHT = 8,       /* in holds, since holding the same thing again costs no memory */
    LARGE_BYTES = 1 << 20 /* so much is worth a look of its own */
};

static void release_all(hd_memory *blocks)
{
    while (blocks) {
        hd_memory *block = blocks;
        blocks = block->next;
        block->release(block->context);
        free(block);
    }
}

/* Hold the lock, here and in the two that follow. */
static void keep(hd_memory *block)
{
    block->next = block->device->held;
    block->device->held = block;
}

/* A stream that is always busy is never seen to be idle, so one event at a time travels through it. */
static void move_milestone(hd_stream *stream)
{
    hd_device *device = stream->device;
    const hd_backend *backend = device->backend;
    hd_error ignored; /* the next wait reports it */
    if (stream->milestone_time > stream->done) {
        bool passed = false;
        if (backend->event_query(device, stream->milestone, &passed, &ignored) != HD_OK || !passed)
            return;
        hd_time_advance(&stream->done, stream->milestone_time);
    }
    if (hd_stream_is_off_limits(stream))
        return;
    if (!stream->milestone && backend->event_new(device, false, &stream->milestone, &ignored) != HD_OK)
        return;
    uint64_t time = hd_device_tick(device);
    if (backend->event_record(stream, stream->milestone, &ignored) == HD_OK)
        stream->milestone_time = time;
}

static hd_memory *find_recent(hd_device *device, hd_release *release, const void *context)
{
    hd_memory *block = device->held;
    for (int i = 0; block && i < RECENT; i++, block = block->next)
        if (block->context == context && block->release == release)
            return block;
    return NULL;
}

size_t hd_device_collect(hd_device *device)
{
    hd_device_sweep_captures(device);
    if (!device->held)
        return 0;
    size_t bytes = 0;
    uint64_t asked = 0;
    hd_memory *done = NULL;
    hd_device_lock(device);
    hd_memory *waiting = device->held;
    for (hd_memory **link = &waiting; *link;) {
        hd_memory *block = *link;
        if (hd_usage_is_done(device, &block->usage, &asked)) {
            *link = block->next;
            block->next = done;
            done = block;
        } else {
            bytes += block->size;
            link = &block->next;
        }
    }
    device->held = waiting;
    hd_device_unlock(device);
    release_all(done);
    return bytes;
}

bool hd_stream_hold(hd_stream *stream, hd_release *release, void *context, size_t bytes, bool *look)
{
    hd_device *device = stream->device;
    *look = false;
    if (!stream->bit && !stream->recording)
        return false;
    hd_device_lock(device);
    hd_keeper *keeper = hd_stream_keeper(stream);
    if (keeper) {
        bool is_new = hd_keep(keeper, release, context);
        hd_device_unlock(device);
        return is_new;
    }
    hd_memory *known = find_recent(device, release, context);
    hd_memory *block = known ? known : malloc(sizeof *block);
    if (block && !known) {
        *block = (hd_memory){.device = device, .size = bytes, .release = release, .context = context};
        keep(block);
    }
    if (block)
        hd_usage_add(&block->usage, stream);
    device->holds_since_look += known ? 1 : NEW_WEIGHT;
    *look = device->holds_since_look >= HOLDS_PER_LOOK || (!known && bytes >= LARGE_BYTES);
    if (*look) {
        device->holds_since_look = 0;
        move_milestone(stream);
    }
    hd_device_unlock(device);
    hd_error ignored;
    if (!block)
        hd_stream_wait(stream, &ignored);
    return block && !known;
}

void hd_memory_release_when_done(hd_memory *wrapped)
{
    hd_device *device = wrapped->device;
    wrapped->next = NULL;
    hd_device_lock(device);
    bool done = wrapped->left_to_owner || hd_usage_is_done(device, &wrapped->usage, &(uint64_t){0});
    uint64_t users = done ? 0 : wrapped->usage.streams;
    if (!done)
        keep(wrapped);
    if (users & HD_DEFAULT_STREAM_BIT)
        move_milestone(&device->default_stream);
    for (hd_stream *stream = device->streams; users && stream; stream = stream->next)
        if (users & stream->bit && stream->kind != HD_BORROWED_STREAM)
            move_milestone(stream);
    hd_device_unlock(device);
    if (done)
        release_all(wrapped);
}
