/* The memory pool: a list of spare blocks for each size class, on each device.
 *
 * A spare block goes to a new owner only once the work that used it is settled (see usage.c). While it is
 * not, we allocate afresh, so that streams keep overlapping; when too many pile up, a fence settles them.
 * No fence reaches another library's streams, so a block that was exported waits for the whole device.
 */
#include "runtime/device.h"

#include <stdlib.h>

enum {
    SMALLEST_BITS = 9,
    LARGEST_BITS = 55,
    STEP_BITS = 4, /* 16 classes to each doubling, so a block is at most a sixteenth too large */
    UNPOOLED = -1,
    MAX_UNSETTLED_BLOCKS = 16,
    UNSETTLED_SHARE = 16, /* of the device's memory, in one class */
    SPARE_SHARE = 4,      /* of the device's memory, in all: other libraries need it too */
};
_Static_assert((LARGEST_BITS - SMALLEST_BITS) << STEP_BITS < HD_SIZE_CLASSES, "too few size classes");

/* Rounds `size` up to its class. */
static int classify(const hd_device *device, size_t *size)
{
    if (!device->settings->pool || *size == 0 || *size > 1ULL << LARGEST_BITS)
        return UNPOOLED;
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

/* If the wait fails, the context is dead or the parent's, and there is nothing left to free on it. */
static void free_blocks(hd_device *device, hd_memory *blocks)
{
    hd_error ignored;
    bool idle = blocks && hd_device_wait(device, &ignored) == HD_OK;
    while (blocks) {
        hd_memory *block = pop(&blocks);
        if (idle)
            device->backend->free(device, block->address);
        free(block);
    }
}

hd_pool_stock hd_pool_count(hd_device *device)
{
    pthread_mutex_lock(&device->lock);
    hd_pool_stock stock = device->stock;
    pthread_mutex_unlock(&device->lock);
    return stock;
}

void hd_pool_flush(hd_device *device)
{
    hd_memory *blocks = NULL;
    pthread_mutex_lock(&device->lock);
    for (int size_class = 0; size_class < HD_SIZE_CLASSES; size_class++)
        while (device->spare[size_class])
            push(&blocks, pop(&device->spare[size_class]));
    device->stock = (hd_pool_stock){0};
    pthread_mutex_unlock(&device->lock);
    free_blocks(device, blocks);
}

static bool was_exported(const hd_memory *block)
{
    return block->usage.streams & HD_UNSEEN_STREAMS_BIT;
}

void hd_pool_take_back(hd_memory *block)
{
    hd_device *device = block->device;
    if (block->size_class == UNPOOLED) {
        block->next = NULL;
        free_blocks(device, block);
        return;
    }
    if (was_exported(block)) /* the other library may have used it until now */
        block->usage.time = device->clock;
    pthread_mutex_lock(&device->lock);
    push(&device->spare[block->size_class], block);
    device->stock.blocks++;
    device->stock.bytes += block->capacity;
    bool full = device->stock.bytes > device->info.memory_bytes / SPARE_SHARE;
    pthread_mutex_unlock(&device->lock);
    if (full)
        hd_pool_flush(device);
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
    if (size_class == UNPOOLED)
        return NULL;
    pthread_mutex_lock(&device->lock);
    hd_memory **link = find_settled(device, &device->spare[size_class], piled_up);
    hd_memory *block = link ? pop(link) : NULL;
    if (block) {
        device->stock.blocks--;
        device->stock.bytes -= capacity;
        block->size = size;
        atomic_init(&block->references, 1);
    }
    pthread_mutex_unlock(&device->lock);
    return block;
}

hd_memory *hd_memory_reuse(hd_stream *stream, size_t size)
{
    return reuse(stream->device, size, &(bool){false});
}

static hd_status allocate(hd_memory *block, size_t size, hd_error *err)
{
    hd_device *device = block->device;
    block->size = block->capacity = size;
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
        block->size_class = UNPOOLED;
    block->capacity = size;
    status = device->backend->allocate(device, size, &block->address, err);
    if (status != HD_ERR_MEMORY)
        return status;
    return hd_fail(err, HD_ERR_MEMORY,
                   "out of device memory: cannot allocate %zu bytes on %s, which has %zu in all", size,
                   device->info.name, device->info.memory_bytes);
}

hd_status hd_memory_new(hd_stream *stream, size_t size, hd_memory **memory, hd_error *err)
{
    bool piled_up = false;
    *memory = reuse(stream->device, size, &piled_up);
    if (!*memory && piled_up) {
        HD_TRY(hd_device_wait(stream->device, err));
        *memory = hd_memory_reuse(stream, size);
    }
    if (*memory)
        return HD_OK;
    hd_memory *block = calloc(1, sizeof *block);
    if (!block)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    block->device = stream->device;
    block->references = 1;
    hd_status status = allocate(block, size, err);
    if (status == HD_OK)
        *memory = block;
    else
        free(block);
    return status;
}
