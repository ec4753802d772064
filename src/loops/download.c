/* A GPU's memory to pageable memory. Each thread takes whole chunks through a pinned buffer, since the first
 * touch of a new array's pages costs most, and threads that shared a page would wait for each other. */
#include "loops/transfer.h"

#include "base/thread_pool.h"
#include "runtime/device.h"

enum {
    LARGEST_CHUNK = HD_STAGE_BYTES,
    SMALLEST_CHUNK = 512 << 10, /* the driver takes calls from one thread at a time */
    MOST_THREADS = 16,
};

typedef struct {
    hd_stream *stream;
    const hd_view *host;
    const char *device_bytes;
    size_t size, chunk;
    atomic_int failures;
    hd_error *err; /* the first failure's */
} download;

static hd_status move_chunk(const download *d, hd_stage *stage, size_t first, size_t end, hd_error *err)
{
    const hd_backend *backend = d->stream->device->backend;
    HD_TRY(
        backend->copy(d->stream, HD_DEVICE_TO_HOST, stage->bytes, d->device_bytes + first, end - first, err));
    HD_TRY(backend->event_record(d->stream, stage->event, err));
    HD_TRY(backend->event_wait(d->stream->device, stage->event, err));
    hd_view packed = *d->host;
    hd_view_pack(&packed, HD_ORDER_C);
    packed.data = stage->bytes - first;
    if (hd_view_is_contiguous(d->host, HD_ORDER_C))
        hd_host_copy_uncached(d->host->data + first, stage->bytes, end - first);
    else
        hd_host_copy_part(d->host, &packed, first, end);
    return HD_OK;
}

static void move_chunks(const void *context, uint64_t first, uint64_t end, char *scratch)
{
    download *d = *(download *const *)context;
    for (size_t at = first * d->chunk; at < end * d->chunk && !d->failures; at += d->chunk) {
        hd_error err;
        hd_stage *stage;
        hd_status status = hd_stage_take(d->stream->device, HD_MOST_STAGES, true, &stage, &err);
        if (status == HD_OK) {
            status = move_chunk(d, stage, at, at + d->chunk < d->size ? at + d->chunk : d->size, &err);
            hd_stage_return(d->stream->device, stage);
        }
        if (status != HD_OK && d->failures++ == 0)
            *d->err = err;
    }
}

/* Pinning is slow, so only a large download, or many small ones, should make many buffers. */
static size_t count_threads(const download *d)
{
    hd_device *device = d->stream->device;
    size_t earlier = atomic_fetch_add(&device->bytes_downloaded, d->size);
    size_t limits[] = {(size_t)device->settings->threads, 1 + d->size / SMALLEST_CHUNK,
                       1 + (d->size + earlier / 16) / LARGEST_CHUNK};
    size_t threads = hd_stream_is_shareable(d->stream) ? MOST_THREADS : 1;
    for (int i = 0; i < HD_COUNT(limits); i++)
        threads = limits[i] < threads ? limits[i] : threads;
    return threads;
}

hd_status hd_download_by_stages(hd_stream *stream, const hd_view *host, const char *device_bytes,
                                hd_error *err)
{
    size_t size = (size_t)(hd_view_count(host) * host->item_size);
    download d = {stream, host, device_bytes, size, LARGEST_CHUNK, .err = err}, *context = &d;
    size_t threads = count_threads(&d);
    while (d.chunk > SMALLEST_CHUNK && size / d.chunk < 2 * threads)
        d.chunk /= 2;
    size_t chunks = (size + d.chunk - 1) / d.chunk;
    HD_TRY(hd_job_run(&(hd_job){move_chunks, &context, chunks, .threads = (int)threads}, err));
    return d.failures ? err->status : HD_OK;
}
