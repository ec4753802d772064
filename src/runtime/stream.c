/* Streams.
 *
 * A freed stream is kept and handed out again once it is idle. So its pending work stays visible to the pool,
 * and no finaliser ever calls the driver for it.
 */
#include "runtime/recording.h"

#include <stdlib.h>

enum { FIRST_FREE_BIT = 2, BORROWED_STREAMS_KEPT = 32 };

static hd_status open_stream(hd_stream *stream, hd_error *err)
{
    hd_device *device = stream->device;
    if (stream->kind != HD_BORROWED_STREAM)
        return device->backend->stream_open(stream, err);
    return device->backend->is_gpu ? device->backend->event_new(device, false, &stream->tail, err) : HD_OK;
}

/* Hold the lock, here and in the three that follow. */
static hd_status add_stream(hd_device *device, hd_stream_kind kind, int priority, hd_stream **stream,
                            hd_error *err)
{
    hd_stream *added = calloc(1, sizeof *added);
    if (!added) {
        hd_fail(err, HD_ERR_MEMORY, "out of host memory");
        return HD_ERR_MEMORY;
    }
    added->device = device;
    added->kind = kind;
    added->priority = priority;
    hd_status status = open_stream(added, err);
    if (status != HD_OK) {
        free(added);
        return status;
    }
    int bit = FIRST_FREE_BIT + device->stream_count++ % (64 - FIRST_FREE_BIT);
    added->bit = device->backend->is_gpu ? 1ULL << bit : 0;
    added->next = device->streams;
    device->streams = *stream = added;
    return HD_OK;
}

static hd_status claim_stream(hd_device *device, hd_stream_kind kind, int priority, hd_stream **stream,
                              hd_error *err)
{
    hd_stream *spare = device->streams;
    while (spare && (spare->references || spare->kind != kind || spare->priority != priority ||
                     !hd_stream_is_idle(spare)))
        spare = spare->next;
    *stream = spare;
    if (spare)
        spare->exposed = false;
    return spare ? HD_OK : add_stream(device, kind, priority, stream, err);
}

static hd_status take_reference(hd_stream *stream, hd_error *err)
{
    hd_device *device = stream->device;
    if (stream->kind == HD_BLOCKING_STREAM && stream->references == 0) {
        if (device->relies_on_one_stream)
            HD_TRY(hd_usage_settle(device, &(hd_usage){0}, err));
        device->blocking_streams_in_use++;
    }
    stream->references++;
    return HD_OK;
}

static hd_status find_by_handle(hd_device *device, void *handle, uint64_t thread, hd_stream **stream,
                                hd_error *err)
{
    int borrowed = 0;
    for (*stream = device->streams; *stream; *stream = (*stream)->next) {
        if ((*stream)->handle == handle && (*stream)->thread == thread)
            return HD_OK;
        borrowed += (*stream)->kind == HD_BORROWED_STREAM;
    }
    HD_TRY((borrowed < BORROWED_STREAMS_KEPT ? add_stream : claim_stream)(device, HD_BORROWED_STREAM, 0,
                                                                          stream, err));
    (*stream)->handle = handle;
    (*stream)->thread = thread;
    (*stream)->caught_up = (*stream)->milestone_time = 0;
    return HD_OK;
}

hd_status hd_stream_new_with(hd_device *device, bool blocking, int priority, hd_stream **stream,
                             hd_error *err)
{
    hd_device_lock(device);
    hd_status status =
        claim_stream(device, blocking ? HD_BLOCKING_STREAM : HD_NONBLOCKING_STREAM, priority, stream, err);
    if (status == HD_OK)
        status = take_reference(*stream, err);
    hd_device_unlock(device);
    return status;
}

hd_status hd_stream_new(hd_device *device, hd_stream **stream, hd_error *err)
{
    return hd_stream_new_with(device, true, 0, stream, err);
}

hd_status hd_stream_borrow(hd_device *device, uintptr_t handle, hd_stream **stream, hd_error *err)
{
    *stream = &device->default_stream;
    if (handle <= HD_STREAM_LEGACY)
        return HD_OK;
    uint64_t thread = handle == HD_STREAM_PER_THREAD ? hd_thread_number() : 0;
    hd_device_lock(device);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): only the driver follows it
    hd_status status = find_by_handle(device, (void *)handle, thread, stream, err);
    if (status == HD_OK)
        status = take_reference(*stream, err);
    hd_device_unlock(device);
    return status;
}

void hd_stream_free(hd_stream *stream)
{
    hd_device *device = stream->device;
    if (stream->kind == HD_DEFAULT_STREAM)
        return;
    hd_device_lock(device);
    stream->references--;
    device->blocking_streams_in_use -= stream->references == 0 && stream->kind == HD_BLOCKING_STREAM;
    hd_device_unlock(device);
}

hd_status hd_stream_wait(hd_stream *stream, hd_error *err)
{
    HD_TRY(hd_stream_require_live(stream, "wait for a stream", err));
    uint64_t time = hd_device_tick(stream->device);
    HD_TRY(stream->device->backend->stream_wait(stream, err));
    hd_time_advance(&stream->done, time);
    return HD_OK;
}

hd_status hd_stream_query(hd_stream *stream, bool *done, hd_error *err)
{
    HD_TRY(hd_stream_require_live(stream, "query a stream", err));
    uint64_t time = hd_device_tick(stream->device);
    HD_TRY(stream->device->backend->stream_query(stream, done, err));
    if (*done)
        hd_time_advance(&stream->done, time);
    return HD_OK;
}

static hd_status follow_by_fence(hd_stream *stream, hd_stream *leader, hd_error *err)
{
    hd_device *device = leader->device;
    const hd_backend *backend = device->backend;
    hd_device_lock(device);
    hd_status status = device->fence ? HD_OK : backend->event_new(device, false, &device->fence, err);
    status = status == HD_OK ? backend->event_record(leader, device->fence, err) : status;
    status = status == HD_OK ? stream->device->backend->event_precede(stream, device->fence, err) : status;
    hd_device_unlock(device);
    return status;
}

hd_status hd_stream_follow(hd_stream *stream, hd_stream *leader, hd_error *err)
{
    hd_mark mark;
    if (stream == leader)
        return HD_OK;
    if (hd_stream_recording(leader)) {
        HD_TRY(hd_recording_mark(leader, &mark, err));
        return hd_recording_follow(leader->device, mark, stream, err);
    }
    if (hd_stream_is_off_limits(leader) && leader->kind == HD_DEFAULT_STREAM)
        return HD_OK; /* it has had no work since the capture of a blocking stream began */
    if (hd_stream_is_off_limits(leader))
        HD_TRY(hd_stream_check_joinable(stream, err));
    else if (hd_stream_is_off_limits(
                 stream)) /* a captured stream cannot wait for live work, so the host does */
        return hd_stream_wait_politely(leader, err);
    return follow_by_fence(stream, leader, err);
}

hd_status hd_stream_describe(hd_stream *stream, bool *blocking, int *priority, hd_error *err)
{
    const hd_backend *backend = stream->device->backend;
    *blocking = stream->kind != HD_NONBLOCKING_STREAM;
    *priority = stream->priority;
    if (!backend->stream_describe || stream->kind == HD_DEFAULT_STREAM)
        return HD_OK;
    if (!hd_stream_is_off_limits(stream))
        return backend->stream_describe(stream, blocking, priority, err);
    return stream->kind == HD_BORROWED_STREAM ? hd_fail_in_capture("ask for a stream's flags", err) : HD_OK;
}

hd_stream *hd_device_default_stream(hd_device *device)
{
    return &device->default_stream;
}

hd_device *hd_stream_device(const hd_stream *stream)
{
    return stream->device;
}

uintptr_t hd_stream_handle(const hd_stream *stream)
{
    return (uintptr_t)stream->handle;
}

bool hd_stream_is_borrowed(const hd_stream *stream)
{
    return stream->kind == HD_BORROWED_STREAM;
}
