/* Streams, and what is known about the order of their work.
 *
 * Work is *settled* once all work from now on, on whatever stream, is sure to come after it. Only then may
 * its memory go to a new owner, because nobody knows which stream that owner will use. Work is settled if:
 *
 *   - it is on the default stream, which every other stream waits for;
 *   - it is done, as a wait or a query has shown;
 *   - a fence has followed it: an empty piece of work on the default stream; or
 *   - its stream is the only one in use. The next stream then starts with a fence.
 *
 * The first and the last two hold because all our streams are blocking ones.
 *
 * A launch has no time to record an event, so a use only notes the time on the device's clock. Whoever is
 * about to wait moves the clock on, and afterwards writes the earlier time into the stream's `settled`.
 *
 * A freed stream is kept and handed out again once it is idle. So its pending work stays visible to a fence,
 * and no finaliser ever calls the driver for it.
 */
#include "runtime/device.h"

#include <stdlib.h>

static uint64_t tick(hd_device *device)
{
    return atomic_fetch_add(&device->clock, 1);
}

static void advance(_Atomic uint64_t *counter, uint64_t time)
{
    uint64_t seen = *counter;
    while (seen < time && !atomic_compare_exchange_weak(counter, &seen, time)) {
    }
}

static bool check_idle(hd_stream *stream)
{
    uint64_t time = tick(stream->device);
    bool idle = stream->device->backend->stream_is_idle(stream);
    if (idle)
        advance(&stream->settled, time);
    return idle;
}

hd_status hd_stream_wait(hd_stream *stream, hd_error *err)
{
    uint64_t time = tick(stream->device);
    HD_TRY(stream->device->backend->stream_wait(stream, err));
    advance(&stream->settled, time);
    return HD_OK;
}

hd_status hd_device_wait(hd_device *device, hd_error *err)
{
    uint64_t time = tick(device);
    HD_TRY(device->backend->wait(device, err));
    advance(&device->settled, time);
    return HD_OK;
}

hd_status hd_device_fence(hd_device *device, hd_error *err)
{
    if (!device->fence)
        HD_TRY(device->backend->event_new(device, false, &device->fence, err));
    uint64_t time = tick(device);
    HD_TRY(device->backend->event_record(&device->default_stream, device->fence, err));
    advance(&device->settled, time);
    device->relies_on_one_stream = false;
    return HD_OK;
}

void hd_usage_add(hd_usage *usage, hd_stream *stream)
{
    if (!stream->bit)
        return;
    if (!(usage->streams & stream->bit))
        usage->streams |= stream->bit;
    advance(&usage->time, stream->device->clock);
}

bool hd_usage_is_settled(hd_device *device, const hd_usage *usage, uint64_t *busy)
{
    uint64_t streams = usage->streams, time = usage->time;
    if (time <= device->settled)
        return true;
    for (hd_stream *stream = device->streams; stream; stream = stream->next) {
        if (!(streams & stream->bit) || time <= stream->settled)
            continue;
        if (stream->in_use && device->streams_in_use == 1) {
            device->relies_on_one_stream = true;
        } else if (*busy & stream->bit || !check_idle(stream)) {
            *busy |= stream->bit;
            return false;
        }
    }
    return true;
}

hd_status hd_usage_join(const hd_usage *usage, hd_stream *stream, bool *pending, hd_error *err)
{
    hd_device *device = stream->device;
    bool elsewhere = !check_idle(&device->default_stream); /* uses on this one are not noted */
    *pending = elsewhere;
    for (hd_stream *user = device->streams; user && !elsewhere; user = user->next) {
        if (usage->streams & user->bit && !check_idle(user)) {
            *pending = true;
            elsewhere = user != stream;
        }
    }
    if (!elsewhere)
        return HD_OK;
    HD_TRY(hd_device_fence(device, err));
    return device->backend->event_precede(stream, device->fence, err);
}

static hd_status add_stream(hd_device *device, hd_stream **stream, hd_error *err)
{
    hd_stream *added = calloc(1, sizeof *added);
    if (!added)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    added->device = device;
    hd_status status = device->backend->stream_open(added, err);
    if (status != HD_OK) {
        free(added);
        return status;
    }
    added->bit = device->backend->is_gpu ? 1ULL << device->stream_count % 64 : 0;
    added->next = device->streams;
    device->streams = *stream = added;
    device->stream_count++;
    return HD_OK;
}

static hd_status claim_stream(hd_device *device, hd_stream **stream, hd_error *err)
{
    if (device->relies_on_one_stream)
        HD_TRY(hd_device_fence(device, err));
    hd_stream *spare = device->streams_in_use < device->stream_count ? device->streams : NULL;
    while (spare && (spare->in_use || !check_idle(spare)))
        spare = spare->next;
    *stream = spare;
    return spare ? HD_OK : add_stream(device, stream, err);
}

hd_status hd_stream_new(hd_device *device, hd_stream **stream, hd_error *err)
{
    *stream = NULL;
    pthread_mutex_lock(&device->lock);
    hd_status status = claim_stream(device, stream, err);
    if (*stream) {
        (*stream)->in_use = true;
        device->streams_in_use++;
    }
    pthread_mutex_unlock(&device->lock);
    return status;
}

void hd_stream_free(hd_stream *stream)
{
    hd_device *device = stream->device;
    if (stream == &device->default_stream)
        return;
    pthread_mutex_lock(&device->lock);
    stream->in_use = false;
    device->streams_in_use--;
    pthread_mutex_unlock(&device->lock);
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
