/* Blocks of every origin, and questions about addresses. pool.c makes the ordinary blocks. */
#include "runtime/recording.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

hd_status hd_memory_blank(hd_device *device, hd_memory_kind kind, size_t size, hd_memory **memory,
                          hd_error *err)
{
    *memory = malloc(sizeof **memory);
    if (!*memory) {
        hd_fail(err, HD_ERR_MEMORY, "out of host memory");
        return HD_ERR_MEMORY;
    }
    **memory =
        (hd_memory){.device = device, .kind = kind, .size = size, .size_class = HD_UNPOOLED, .references = 1};
    return HD_OK;
}

static hd_status keep_if(hd_status status, hd_memory **memory)
{
    if (status != HD_OK) {
        free(*memory);
        *memory = NULL;
    }
    return status;
}

hd_status hd_memory_new_shared(hd_device *device, hd_memory_kind kind, unsigned flags, size_t size,
                               hd_memory **memory, hd_error *err)
{
    HD_TRY(hd_memory_blank(device, kind, size, memory, err));
    hd_memory *block = *memory;
    hd_status status =
        size ? device->backend->allocate_shared(device, kind, flags, size, &block->host, &block->address, err)
             : HD_OK;
    if (status ==
        HD_ERR_MEMORY) { /* managed memory, and all of an emulated device's, competes with the pool */
        hd_pool_flush(device);
        status =
            device->backend->allocate_shared(device, kind, flags, size, &block->host, &block->address, err);
    }
    if (status == HD_ERR_MEMORY)
        hd_fail(err, status, "out of memory: cannot allocate %zu bytes of %s memory", size,
                kind == HD_MEMORY_MANAGED ? "managed" : "pinned");
    return keep_if(status, memory);
}

hd_status hd_memory_register(hd_device *device, char *host, size_t size, hd_release *release, void *context,
                             hd_memory **memory, hd_error *err)
{
    HD_TRY(hd_memory_blank(device, HD_MEMORY_PINNED, size, memory, err));
    (*memory)->origin = HD_REGISTERED;
    (*memory)->host = host;
    (*memory)->release = release;
    (*memory)->context = context;
    return keep_if(size ? device->backend->pin(device, host, size, &(*memory)->address, err) : HD_OK, memory);
}

hd_status hd_memory_wrap(hd_device *device, hd_memory_kind kind, char *address, size_t size,
                         hd_release *release, void *context, hd_memory **memory, hd_error *err)
{
    HD_TRY(hd_memory_blank(device, kind, size, memory, err));
    hd_memory *block = *memory;
    block->origin = HD_WRAPPED;
    block->address = address;
    block->host = kind == HD_MEMORY_DEVICE ? NULL : address;
    block->release = release;
    block->context = context;
    return HD_OK;
}

hd_status hd_memory_adopt(hd_device *device, hd_memory_kind kind, char *address, size_t size,
                          hd_release *release, void *context, hd_memory **memory, hd_error *err)
{
    HD_TRY(hd_memory_wrap(device, kind, address, size, release, context, memory, err));
    (*memory)->origin = HD_ADOPTED;
    return HD_OK;
}

void hd_memory_leave_to_owner(hd_memory *memory)
{
    memory->left_to_owner = true;
}

void hd_memory_retain(hd_memory *memory)
{
    memory->references++;
}

static void wait_for_visitors(hd_memory *memory)
{
    hd_error ignored; /* the next wait reports it */
    void *paused = hd_interpreter_pause();
    for (int i = 0; i < HD_MAX_DEVICES; i++)
        if (memory->visitors >> i & 1)
            hd_device_wait(hd_device_peek(i), &ignored);
    hd_interpreter_resume(paused);
    memory->visitors = 0;
}

static void give_back(hd_memory *block)
{
    const hd_backend *backend = block->device->backend;
    if (block->origin == HD_REGISTERED)
        backend->unpin(block->device, block->host);
    else if (block->origin == HD_IMPORTED)
        backend->ipc_close(block->device, block->address);
    else if (block->kind == HD_MEMORY_DEVICE)
        backend->free(block->device, block->address);
    else
        backend->free_shared(block->device, block->kind, block->host);
}

/* If the wait fails, the context is dead or the parent's, and there is nothing left to free on it. */
void hd_memory_dispose(hd_device *device, hd_memory *blocks)
{
    hd_error ignored;
    void *paused = blocks ? hd_interpreter_pause() : NULL;
    bool idle = blocks && hd_device_wait(device, &ignored) == HD_OK;
    while (blocks) {
        hd_memory *block = blocks;
        blocks = block->next;
        if (idle && block->size && block->origin != HD_ADOPTED)
            give_back(block);
        if (block->release)
            block->release(block->context);
        free(block);
    }
    hd_interpreter_resume(paused);
}

void hd_memory_release(hd_memory *memory)
{
    if (!memory || --memory->references > 0)
        return;
    atomic_store_explicit(&memory->exposed, false, memory_order_relaxed);
    if (memory->visitors)
        wait_for_visitors(memory);
    if (!memory->release && (memory->size == 0 || memory->origin == HD_WRAPPED))
        free(memory);
    else if (memory->origin == HD_WRAPPED ||
             (memory->origin == HD_ADOPTED && !(memory->usage.streams & HD_UNSEEN_STREAMS_BIT)))
        hd_memory_release_when_done(memory);
    else
        hd_pool_take_back(memory);
}

char *hd_memory_address(const hd_memory *memory)
{
    return memory->address;
}

char *hd_memory_host_address(const hd_memory *memory)
{
    return memory->host;
}

size_t hd_memory_size(const hd_memory *memory)
{
    return memory->size;
}

hd_memory_kind hd_memory_kind_of(const hd_memory *memory)
{
    return memory->kind;
}

hd_device *hd_memory_device(const hd_memory *memory)
{
    return memory->device;
}

/* Returns false if the work was live. */
static bool keep_for_graph(hd_memory *memory, hd_stream *stream)
{
    hd_device_lock(stream->device);
    const hd_graph *graph = stream->recording;
    hd_keeper *keeper = hd_stream_keeper(stream);
    if (keeper && (graph || !memory->left_to_owner))
        hd_keep_memory(keeper, memory, stream, false);
    hd_recording_note_use(memory, stream);
    hd_device_unlock(stream->device);
    return keeper;
}

void hd_memory_used(hd_memory *memory, hd_stream *stream)
{
    if ((stream->device->recordings || stream->capture) && keep_for_graph(memory, stream))
        return;
    if (stream->device == memory->device)
        hd_usage_add(&memory->usage, stream);
    else if (stream->bit)
        memory->visitors |= 1ULL << stream->device->info.ordinal;
}

hd_status hd_memory_join(hd_memory *memory, hd_stream *stream, bool *pending, hd_error *err)
{
    hd_device *device = memory->device;
    *pending = false;
    if (hd_stream_is_deferred(
            stream)) /* a graph's launch comes after live work only if the program says so */
        return HD_OK;
    hd_device_lock(device);
    hd_status status = hd_usage_join(device, &memory->usage, stream, pending, err);
    hd_device_unlock(device);
    return status;
}

bool hd_memory_is_private(const hd_memory *memory)
{
    return memory->origin == HD_ALLOCATED && memory->kind == HD_MEMORY_DEVICE && !memory->exposed &&
           !memory->recorded_in;
}

bool hd_memory_is_last_reference(const hd_memory *memory)
{
    return memory->references == 1;
}

void hd_memory_expose(hd_memory *memory)
{
    atomic_store_explicit(&memory->exposed, true, memory_order_relaxed);
    if (memory->device->backend->is_gpu)
        memory->usage.streams |= HD_UNSEEN_STREAMS_BIT;
}

hd_status hd_memory_export(hd_memory *memory, hd_stream *stream, bool *pending, hd_error *err)
{
    hd_memory_expose(memory);
    return hd_memory_join(memory, stream, pending, err);
}

hd_status hd_pointer_describe(hd_device *device, const void *pointer, hd_pointer_info *info, hd_error *err)
{
    *info = (hd_pointer_info){.kind = HD_MEMORY_PAGEABLE, .ordinal = device->info.ordinal};
    return pointer ? device->backend->locate(device, pointer, info, err) : HD_OK;
}

bool hd_host_can_read(const void *start, size_t size)
{
    if (size == 0)
        return true;
    size_t into_page = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    if (size > UINTPTR_MAX - (uintptr_t)start ||
        msync((char *)start - into_page, into_page + size, MS_ASYNC) != 0)
        return false;
    /* A sandbox may forbid this call, and then being mapped has to do. */
    char bytes[2];
    const struct iovec to = {bytes, 2}, from[] = {{(char *)start, 1}, {(char *)start + size - 1, 1}};
    ssize_t count = process_vm_readv(getpid(), &to, 1, from, 2, 0);
    return count == 2 || (count < 0 && errno != EFAULT);
}
