/* The memory pool: a list of spare blocks for each size class, on each device.
 *
 * A spare block goes to a new owner only once the work that used it is settled (see stream.c). While it is
 * not, we allocate afresh, so that streams keep overlapping; when too many pile up, one fence settles them
 * all. No fence reaches another library's streams, so a block that was exported waits for the whole device.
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

struct hd_memory {
    hd_device *device;
    char *address;
    size_t size;
    int size_class;
    _Atomic size_t references;
    hd_usage usage;
    bool exported;
    hd_memory *next;
};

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

static void flush(hd_device *device)
{
    pthread_mutex_lock(&device->lock);
    hd_memory *blocks = device->returned;
    device->returned = NULL;
    for (int size_class = 0; size_class < HD_SIZE_CLASSES; size_class++)
        while (device->spare[size_class])
            push(&blocks, pop(&device->spare[size_class]));
    device->spare_bytes = 0;
    pthread_mutex_unlock(&device->lock);
    free_blocks(device, blocks);
}

static void shelve(hd_memory *block)
{
    hd_device *device = block->device;
    pthread_mutex_lock(&device->lock);
    push(block->exported ? &device->returned : &device->spare[block->size_class], block);
    device->spare_bytes += block->size;
    bool full = device->spare_bytes > device->info.memory_bytes / SPARE_SHARE;
    pthread_mutex_unlock(&device->lock);
    if (full)
        flush(device);
}

/* The link to a block that may be handed out, or NULL. */
static hd_memory **find_settled(hd_device *device, hd_memory **list)
{
    uint64_t busy = 0;
    size_t count = 0, bytes = 0;
    for (hd_memory **link = list; *link; link = &(*link)->next) {
        if (hd_usage_is_settled(device, &(*link)->usage, &busy))
            return link;
        count++;
        bytes += (*link)->size;
    }
    hd_error ignored;
    bool piled_up = count >= MAX_UNSETTLED_BLOCKS || bytes > device->info.memory_bytes / UNSETTLED_SHARE;
    return piled_up && hd_device_fence(device, &ignored) == HD_OK ? list : NULL;
}

hd_memory *hd_memory_reuse(hd_stream *stream, size_t size)
{
    hd_device *device = stream->device;
    int size_class = classify(device, &size);
    if (size_class == UNPOOLED)
        return NULL;
    pthread_mutex_lock(&device->lock);
    hd_memory **link = find_settled(device, &device->spare[size_class]);
    hd_memory *block = link ? pop(link) : NULL;
    if (block) {
        device->spare_bytes -= size;
        atomic_init(&block->references, 1);
        atomic_init(&block->usage.streams, 0);
        atomic_init(&block->usage.time, 0);
    }
    pthread_mutex_unlock(&device->lock);
    return block;
}

/* If an exported block would serve for `size`, waits for the device, which makes all such blocks ordinary. */
static hd_status reclaim_returned(hd_device *device, size_t size, hd_error *err)
{
    int size_class = classify(device, &size);
    hd_memory *blocks = NULL;
    pthread_mutex_lock(&device->lock);
    hd_memory *match = device->returned;
    while (match && match->size_class != size_class)
        match = match->next;
    while (match && device->returned) {
        push(&blocks, pop(&device->returned));
        device->spare_bytes -= blocks->size;
    }
    pthread_mutex_unlock(&device->lock);

    hd_status status = blocks ? hd_device_wait(device, err) : HD_OK;
    while (blocks) {
        blocks->exported = status != HD_OK;
        shelve(pop(&blocks));
    }
    return status;
}

static hd_status allocate(hd_memory *block, size_t size, hd_error *err)
{
    hd_device *device = block->device;
    block->size = size;
    block->size_class = classify(device, &block->size);
    hd_status status = size ? device->backend->allocate(device, block->size, &block->address, err) : HD_OK;
    if (status != HD_ERR_MEMORY)
        return status;

    /* The rounding may be just what does not fit, so the last try is for the exact size. */
    flush(device);
    if (block->size != size)
        block->size_class = UNPOOLED;
    block->size = size;
    status = device->backend->allocate(device, size, &block->address, err);
    if (status != HD_ERR_MEMORY)
        return status;
    return hd_fail(err, HD_ERR_MEMORY,
                   "out of device memory: cannot allocate %zu bytes on %s, which has %zu in all", size,
                   device->info.name, device->info.memory_bytes);
}

hd_status hd_memory_new(hd_stream *stream, size_t size, hd_memory **memory, hd_error *err)
{
    *memory = hd_memory_reuse(stream, size);
    if (!*memory) {
        HD_TRY(reclaim_returned(stream->device, size, err));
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

void hd_memory_retain(hd_memory *memory)
{
    memory->references++;
}

void hd_memory_release(hd_memory *memory)
{
    if (!memory || --memory->references > 0)
        return;
    memory->next = NULL;
    if (memory->size == 0)
        free(memory);
    else if (memory->size_class == UNPOOLED)
        free_blocks(memory->device, memory);
    else
        shelve(memory);
}

char *hd_memory_address(const hd_memory *memory)
{
    return memory->address;
}

hd_device *hd_memory_device(const hd_memory *memory)
{
    return memory->device;
}

void hd_memory_used(hd_memory *memory, hd_stream *stream)
{
    hd_usage_add(&memory->usage, stream);
}

hd_status hd_memory_export(hd_memory *memory, hd_stream *stream, bool *pending, hd_error *err)
{
    hd_device *device = memory->device;
    pthread_mutex_lock(&device->lock);
    memory->exported = true;
    hd_status status = hd_usage_join(&memory->usage, stream, pending, err);
    pthread_mutex_unlock(&device->lock);
    return status;
}
