/* Between the host and a GPU.
 *
 * The driver stages pageable memory through one thread, at a seventh of the bus's speed. Here several threads
 * each stage chunks through pinned buffers, and gather or scatter a strided array on the way.
 */
#include "loops/transfer.h"

#include "backends/cpu/thread_pool.h"
#include "runtime/device.h"

#include <stdlib.h>
#include <string.h>

enum {
    LARGEST_CHUNK = HD_STAGE_BYTES,
    SMALLEST_CHUNK = 512 << 10, /* the driver takes calls from one thread at a time */
    LARGEST_UNSTAGED = 1 << 20,
    LARGEST_FETCH = 64 << 10,
    MOST_THREADS = HD_MOST_STAGES / 2, /* so that each can fill one buffer while the bus drains another */
};

typedef struct {
    hd_stream *stream;
    bool upload;
    const hd_view *host;
    char *device_bytes;
    size_t size, chunk;
    int threads;
    bool uncached; /* the host's memory, not the bus, is the limit, and this spares it a read of each line */
    atomic_int failures;
    hd_error *err; /* the first failure's */
} transfer;

static hd_status move_chunk(const transfer *t, hd_stage *stage, size_t first, size_t end, hd_error *err)
{
    const hd_backend *backend = t->stream->device->backend;
    hd_view packed = *t->host;
    hd_view_pack(&packed, HD_ORDER_C);
    packed.data = stage->bytes - first;
    if (t->upload) {
        if (t->uncached)
            hd_host_copy_uncached(stage->bytes, t->host->data + first, end - first);
        else
            hd_host_copy_part(&packed, t->host, first, end);
        HD_TRY(backend->copy(t->stream, HD_HOST_TO_DEVICE, t->device_bytes + first, stage->bytes, end - first,
                             err));
        return backend->event_record(t->stream, stage->event, err);
    }
    HD_TRY(
        backend->copy(t->stream, HD_DEVICE_TO_HOST, stage->bytes, t->device_bytes + first, end - first, err));
    HD_TRY(backend->event_record(t->stream, stage->event, err));
    HD_TRY(backend->event_wait(t->stream->device, stage->event, err));
    if (t->uncached)
        hd_host_copy_uncached(t->host->data + first, stage->bytes, end - first);
    else
        hd_host_copy_part(t->host, &packed, first, end);
    return HD_OK;
}

static void move_chunks(const void *context, uint64_t first, uint64_t end, char *scratch)
{
    transfer *t = *(transfer *const *)context;
    for (size_t at = first * t->chunk; at < end * t->chunk && !t->failures; at += t->chunk) {
        hd_error err;
        hd_stage *stage;
        hd_status status = hd_stage_take(t->stream->device, 2 * t->threads, &stage, &err);
        if (status == HD_OK) {
            status = move_chunk(t, stage, at, at + t->chunk < t->size ? at + t->chunk : t->size, &err);
            hd_stage_return(t->stream->device, stage);
        }
        if (status != HD_OK && t->failures++ == 0)
            *t->err = err;
    }
}

/* Pinning is slow, so only a large transfer, or many small ones, should make many buffers. */
static int count_threads(const transfer *t)
{
    hd_device *device = t->stream->device;
    size_t earlier = atomic_fetch_add(&device->bytes_staged, t->size);
    size_t limits[] = {(size_t)device->settings->threads, 1 + t->size / SMALLEST_CHUNK,
                       1 + (t->size + earlier / 16) / LARGEST_CHUNK};
    size_t threads = hd_stream_is_shareable(t->stream) ? MOST_THREADS : 1;
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        threads = limits[i] < threads ? limits[i] : threads;
    return (int)threads;
}

static hd_status move_by_stages(transfer *t)
{
    t->threads = count_threads(t);
    t->chunk = LARGEST_CHUNK;
    while (t->chunk > SMALLEST_CHUNK && t->size / t->chunk < 2 * (size_t)t->threads)
        t->chunk /= 2;
    size_t chunks = (t->size + t->chunk - 1) / t->chunk;
    /* The bus reads a buffer quickest from the cache, if the buffers can stay there. */
    t->uncached = hd_view_is_contiguous(t->host, HD_ORDER_C) &&
                  !(t->upload && hd_host_cache_holds((size_t)HD_MOST_STAGES * HD_STAGE_BYTES));
    HD_TRY(hd_job_run(&(hd_job){move_chunks, &t, chunks, .threads = t->threads}, t->err));
    return t->failures ? t->err->status : HD_OK;
}

/* The copy queues up behind the stream's work, and Ctrl-C may still end the wait: only the buffer is at
 * stake. */
static hd_status fetch(hd_stream *stream, char *host, const char *device_bytes, size_t size, hd_error *err)
{
    hd_device *device = stream->device;
    hd_stage *stage;
    HD_TRY(hd_stage_take(device, HD_MOST_STAGES, &stage, err));
    hd_status status =
        device->backend->copy(stream, HD_DEVICE_TO_HOST, stage->bytes, device_bytes, size, err);
    if (status == HD_OK)
        status = hd_stream_await(stream, err);
    hd_error ignored;
    if (status == HD_OK)
        memcpy(host, stage->bytes, size);
    else
        device->backend->event_record(stream, stage->event, &ignored);
    hd_stage_return(device, stage);
    return status;
}

hd_status hd_transfer(hd_stream *stream, bool upload, const hd_view *host, char *device_bytes, bool *pending,
                      hd_error *err)
{
    hd_device *device = stream->device;
    size_t size = (size_t)(hd_view_count(host) * host->item_size);
    bool in_a_row = hd_view_is_contiguous(host, HD_ORDER_C);
    hd_pinning pinning = in_a_row ? device->backend->pinning(device, host->data, size) : HD_PAGEABLE;
    if (!upload && in_a_row && pinning != HD_PINNED && size <= LARGEST_FETCH)
        return fetch(stream, host->data, device_bytes, size, err);
    bool by_stages =
        !in_a_row || pinning == HD_PARTLY_PINNED || (pinning == HD_PAGEABLE && size > LARGEST_UNSTAGED);
    if (!upload && (by_stages || pinning == HD_PAGEABLE)) /* once it has begun, Ctrl-C cannot end it */
        HD_TRY(hd_stream_poll(stream, err));
    if (by_stages)
        return move_by_stages(&(transfer){stream, upload, host, device_bytes, size, .err = err});

    if (upload)
        HD_TRY(device->backend->copy(stream, HD_HOST_TO_DEVICE, device_bytes, host->data, size, err));
    else
        HD_TRY(device->backend->copy(stream, HD_DEVICE_TO_HOST, host->data, device_bytes, size, err));
    *pending |= pinning == HD_PINNED;
    /* The driver has taken its copy of a pageable source by now, but promises nothing of a destination. */
    return upload || pinning == HD_PINNED ? HD_OK : hd_stream_wait(stream, err);
}
