/* The memory pool: a list of spare blocks for each size class, on each device.
 *
 * A spare block goes to a new owner only once the work that used it is settled (see usage.c). While it is
 * not, we allocate afresh, so that streams keep overlapping; when too many pile up, a fence settles them.
 * No fence reaches another library's streams, so a block that was exported waits for the whole device.
 */
#include "runtime/recording.h"

#include <stdlib.h>

enum {
    SMALLEST_BITS = 9,
    LARGEST_BITS = 55,
    STEP_BITS = 4, /* 16 classes to each doubling, so a block is at most a sixteenth too large */
    MAX_UNSETTLED_BLOCKS = 16,
    UNSETTLED_SHARE = 16, /* of the device's memory, in one class */
    SPARE_SHARE = 4,      /* of the device's memory, in all: other libraries need it too */
};
_Static_assert((LARGEST_BITS - SMALLEST_BITS) << STEP_BITS < HD_SIZE_CLASSES, "too few size classes");

/* Rounds `size` up to its class. */
static int classify(const hd_device *device, size_t *size)
{
    if (!device->settings->pool || *size == 0 || *size > 1ULL << LARGEST_BITS)
        return HD_UNPOOLED;
    if (*size <= 1 << SMALLEST_BITS) {
        *size = 1 << SMALLEST_BITS;
        return 0;
    }
    int bits = 63 - __builtin_clzll(*size - 1);
    size_t steps = ((*size - 1) >> (bits - STEP_BITS)) + 1;
    *size = steps << (bits - STEP_BITS);
    return ((bits - SMALLEST_BITS - 1) * (1 << STEP_BITS)) + (int)steps;
}

static void push(hd_memory **list, hd_memory *block)
{
    block->next = *list;
    *list = block;
}

static hd_memory *pop(hd_memory **list)
{
    hd_memory *block = *list;
    *list = block->next;
    return block;
}

hd_pool_stock hd_pool_count(hd_device *device)
{
    hd_device_lock(device);
    hd_pool_stock stock = device->stock;
    hd_device_unlock(device);
    return stock;
}

void hd_pool_flush(hd_device *device)
{
    if (hd_device_may_be_captured(device))
        return;
    hd_device_lock(device);
    hd_memory *blocks = device->postponed;
    device->postponed = NULL;
    for (int size_class = 0; size_class < HD_SIZE_CLASSES; size_class++)
        while (device->spare[size_class])
            push(&blocks, pop(&device->spare[size_class]));
    device->stock = (hd_pool_stock){0};
    hd_device_unlock(device);
    hd_memory_dispose(device, blocks);
}

/* Gives the driver what is due to it, and unlocks the device. */
static void trim_and_unlock(hd_device *device)
{
    bool may_wait = !device->deferrals && !hd_in_callback();
    bool full = may_wait && device->stock.bytes > device->info.memory_bytes / SPARE_SHARE;
    bool due = may_wait && device->postponed;
    hd_device_unlock(device);
    if (full) {
        hd_pool_flush(device);
    } else if (due && !hd_device_may_be_captured(device)) {
        hd_device_lock(device);
        hd_memory *blocks = device->postponed;
        device->postponed = NULL;
        hd_device_unlock(device);
        hd_memory_dispose(device, blocks);
    }
}

int hd_pool_defer(hd_device *device, int change)
{
    hd_device_lock(device);
    int deferrals = device->deferrals += change;
    trim_and_unlock(device);
    return deferrals;
}

static bool was_exported(const hd_memory *block)
{
    return block->usage.streams & HD_UNSEEN_STREAMS_BIT;
}

void hd_pool_take_back(hd_memory *block)
{
    hd_device *device = block->device;
    if (was_exported(block)) /* the other library may have used it until now */
        block->usage.time = device->clock;
    hd_device_lock(device);
    if (block->size_class == HD_UNPOOLED) {
        push(&device->postponed, block);
    } else {
        push(&device->spare[block->size_class], block);
        device->stock.blocks++;
        device->stock.bytes += block->capacity;
    }
    trim_and_unlock(device);
}

/* The link to a block that may be handed out, or NULL. */
static hd_memory **find_settled(hd_device *device, hd_memory **list, bool *piled_up)
{
    uint64_t asked = 0;
    size_t count = 0, bytes = 0;
    hd_memory **visible = NULL;
    for (hd_memory **link = list; *link; link = &(*link)->next) {
        if (hd_usage_hand_over(device, &(*link)->usage, &asked))
            return link;
        count++;
        bytes += (*link)->capacity;
        visible = was_exported(*link) ? visible : link;
    }
    *piled_up = count >= MAX_UNSETTLED_BLOCKS || bytes > device->info.memory_bytes / UNSETTLED_SHARE;
    hd_error ignored;
    bool settled = *piled_up && visible && hd_usage_settle(device, &(*visible)->usage, &ignored) == HD_OK &&
                   hd_usage_hand_over(device, &(*visible)->usage, &asked);
    return settled ? visible : NULL;
}

static hd_memory *reuse(hd_device *device, size_t size, bool *piled_up)
{
    size_t capacity = size;
    int size_class = classify(device, &capacity);
    if (size_class == HD_UNPOOLED)
        return NULL;
    hd_device_lock(device);
    hd_memory **link = find_settled(device, &device->spare[size_class], piled_up);
    hd_memory *block = link ? pop(link) : NULL;
    if (block) {
        device->stock.blocks--;
        device->stock.bytes -= capacity;
        block->size = size;
        atomic_init(&block->references, 1);
        block->recorded_in = block->live_during = 0;
    }
    hd_device_unlock(device);
    return block;
}

hd_memory *hd_memory_reuse(hd_stream *stream, size_t size)
{
    return hd_stream_is_deferred(stream) ? NULL : reuse(stream->device, size, &(bool){false});
}

static hd_status allocate(hd_memory *block, size_t size, hd_error *err)
{
    hd_device *device = block->device;
    block->capacity = size;
    block->size_class = classify(device, &block->capacity);
    hd_status status =
        size ? device->backend->allocate(device, block->capacity, &block->address, err) : HD_OK;
    if (status != HD_ERR_MEMORY)
        return status;

    /* The rounding may be just what does not fit, so the last try is for the exact size. */
    for (int i = 0; i < HD_MAX_DEVICES; i++) {
        hd_device *other = hd_device_peek(i);
        if (other && other != device && other->info.hardware == device->info.hardware)
            hd_pool_flush(other);
    }
    hd_pool_flush(device);
    if (block->capacity != size)
        block->size_class = HD_UNPOOLED;
    block->capacity = size;
    status = device->backend->allocate(device, size, &block->address, err);
    if (status != HD_ERR_MEMORY)
        return status;
    return hd_fail(err, HD_ERR_MEMORY,
                   "out of device memory: cannot allocate %zu bytes on %s, which has %zu in all", size,
                   device->info.name, device->info.memory_bytes);
}

static hd_status take_block(hd_stream *stream, size_t size, hd_memory **memory, hd_error *err)
{
    bool piled_up = false;
    *memory = reuse(stream->device, size, &piled_up);
    if (!*memory && piled_up && !hd_device_may_be_captured(stream->device)) {
        HD_TRY(hd_device_await(stream->device, err));
        *memory = reuse(stream->device, size, &piled_up);
    }
    if (*memory)
        return HD_OK;
    hd_memory *block;
    HD_TRY(hd_memory_blank(stream->device, HD_MEMORY_DEVICE, size, &block, err));
    hd_status status = allocate(block, size, err);
    if (status == HD_OK)
        *memory = block;
    else
        free(block);
    return status;
}

/* A graph keeps its temporaries, so within it each serves again once the program has dropped it. */
static hd_status take_temporary(hd_stream *stream, size_t size, hd_memory **memory, hd_error *err)
{
    hd_device_lock(stream->device);
    hd_keeper *keeper = hd_stream_keeper(stream);
    *memory = keeper && size ? hd_keeper_reuse(keeper, stream, size) : NULL;
    hd_device_unlock(stream->device);
    if (*memory)
        return HD_OK;
    HD_TRY(take_block(stream, size, memory, err));
    hd_device_lock(stream->device);
    if ((keeper = hd_stream_keeper(stream)) && size)
        hd_keep_memory(keeper, *memory, stream, true);
    hd_device_unlock(stream->device);
    return HD_OK;
}

hd_status hd_memory_new(hd_stream *stream, size_t size, hd_memory **memory, hd_error *err)
{
    hd_device_sweep_captures(stream->device);
    return (hd_stream_is_deferred(stream) ? take_temporary : take_block)(stream, size, memory, err);
}
