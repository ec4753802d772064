/* Events. Misuse is caught here, so that every backend answers it alike. */
#include "runtime/device.h"

#include <stdlib.h>

struct hd_event {
    hd_device *device;
    void *handle;
    bool timing;
    atomic_bool recorded;
};

hd_status hd_event_adopt(hd_device *device, void *handle, hd_event **event, hd_error *err)
{
    *event = calloc(1, sizeof **event);
    if (!*event) {
        device->backend->event_free(device, handle);
        hd_fail(err, HD_ERR_MEMORY, "out of host memory");
        return HD_ERR_MEMORY;
    }
    (*event)->device = device;
    (*event)->handle = handle;
    return HD_OK;
}

hd_status hd_event_new(hd_device *device, bool timing, hd_event **event, hd_error *err)
{
    void *handle = NULL;
    HD_TRY(device->backend->event_new(device, timing, &handle, err));
    HD_TRY(hd_event_adopt(device, handle, event, err));
    (*event)->timing = timing;
    return HD_OK;
}

void hd_event_free(hd_event *event)
{
    event->device->backend->event_free(event->device, event->handle);
    free(event);
}

hd_device *hd_event_device(const hd_event *event)
{
    return event->device;
}

uintptr_t hd_event_handle(const hd_event *event)
{
    return (uintptr_t)event->handle;
}

hd_status hd_event_record(hd_event *event, hd_stream *stream, hd_error *err)
{
    if (stream->device != event->device)
        return hd_fail(err, HD_ERR_VALUE, "an event of device %d cannot be recorded on a stream of device %d",
                       event->device->info.ordinal, stream->device->info.ordinal);
    HD_TRY(event->device->backend->event_record(stream, event->handle, err));
    event->recorded = true;
    return HD_OK;
}

hd_status hd_stream_wait_event(hd_event *event, hd_stream *stream, hd_error *err)
{
    return stream->device->backend->event_precede(stream, event->handle, err);
}

hd_status hd_event_query(hd_event *event, bool *done, hd_error *err)
{
    return event->device->backend->event_query(event->device, event->handle, done, err);
}

hd_status hd_event_wait(hd_event *event, hd_error *err)
{
    return event->device->backend->event_wait(event->device, event->handle, err);
}

static bool has_passed(void *event)
{
    hd_error ignored;
    bool done;
    return hd_event_query(event, &done, &ignored) != HD_OK || done;
}

hd_status hd_event_await(hd_event *event, hd_error *err)
{
    HD_TRY(hd_poll(has_passed, event, err));
    return hd_event_wait(event, err);
}

hd_status hd_event_elapsed(hd_event *start, hd_event *end, float *milliseconds, hd_error *err)
{
    if (!start->timing || !end->timing)
        return hd_fail(err, HD_ERR_VALUE, "both events must be made with timing=True to measure a time");
    if (!start->recorded || !end->recorded)
        return hd_fail(err, HD_ERR_VALUE, "both events must be recorded to measure a time");
    if (start->device != end->device)
        return hd_fail(err, HD_ERR_VALUE, "both events must belong to one device to measure a time");
    HD_TRY(hd_event_await(start, err));
    HD_TRY(hd_event_await(end, err));
    return start->device->backend->event_elapsed(start->device, start->handle, end->handle, milliseconds,
                                                 err);
}
