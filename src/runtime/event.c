/* Events. Misuse is caught here, so that every backend answers it alike. */
#include "runtime/recording.h"

#include <stdlib.h>

struct hd_event {
    hd_device *device;
    void *handle;
    bool timing;
    atomic_bool recorded;
    hd_mark mark;  /* where it was last recorded, if that was in one of our graphs */
    bool captured; /* it was last recorded in another library's capture */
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
    if (hd_stream_recording(stream))
        return hd_recording_mark(stream, &event->mark, err);
    HD_TRY(stream->kind == HD_DEFAULT_STREAM ? hd_stream_require_live(stream, "record an event", err)
                                             : HD_OK);
    HD_TRY(event->device->backend->event_record(stream, event->handle, err));
    event->mark = (hd_mark){0};
    event->captured = hd_stream_is_off_limits(stream);
    event->recorded = true;
    return HD_OK;
}

static hd_status require_live(hd_event *event, const char *action, hd_error *err)
{
    bool deferred = event->mark.graph ? hd_recording_is_open(event->device, event->mark.graph)
                                      : event->captured && hd_device_may_be_captured(event->device);
    return deferred ? hd_fail_in_capture(action, err) : HD_OK;
}

hd_status hd_stream_wait_event(hd_event *event, hd_stream *stream, hd_error *err)
{
    if (event->mark.graph)
        return hd_recording_follow(event->device, event->mark, stream, err);
    if (event->captured)
        HD_TRY(hd_stream_check_joinable(stream, err));
    if (event->captured || !hd_stream_is_off_limits(stream))
        return stream->device->backend->event_precede(stream, event->handle, err);
    void *paused = hd_interpreter_pause(); /* a captured stream cannot wait for live work, so the host does */
    hd_status status = hd_event_wait(event, err);
    hd_interpreter_resume(paused);
    return status;
}

hd_status hd_event_query(hd_event *event, bool *done, hd_error *err)
{
    HD_TRY(require_live(event, "query an event", err));
    return event->device->backend->event_query(event->device, event->handle, done, err);
}

hd_status hd_event_wait(hd_event *event, hd_error *err)
{
    HD_TRY(require_live(event, "wait for an event", err));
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
    if (start->mark.graph || end->mark.graph || start->captured || end->captured)
        return hd_fail(err, HD_ERR_CAPTURE, "an event that was recorded in a capture has no time");
    if (!start->recorded || !end->recorded)
        return hd_fail(err, HD_ERR_VALUE, "both events must be recorded to measure a time");
    if (start->device != end->device)
        return hd_fail(err, HD_ERR_VALUE, "both events must belong to one device to measure a time");
    HD_TRY(hd_event_await(start, err));
    HD_TRY(hd_event_await(end, err));
    return start->device->backend->event_elapsed(start->device, start->handle, end->handle, milliseconds,
                                                 err);
}
