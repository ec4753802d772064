/* Other libraries' captures. The driver puts our launches into their graph by itself. Our part is to make no
 * call that would spoil the capture, and to keep alive what the graph uses until the driver lets go of it. */
#include "runtime/recording.h"

#include <stdlib.h>

hd_status hd_fail_in_capture(const char *action, hd_error *err)
{
    return hd_fail(err, HD_ERR_CAPTURE,
                   "cannot %s while a graph is being captured, since the work before it has not run\n"
                   "  hint: do it before the capture, or after the graph's launch",
                   action);
}

bool hd_stream_is_off_limits(hd_stream *stream)
{
    const hd_backend *backend = stream->device->backend;
    return backend->capture_state && backend->capture_state(stream, false).status != HD_LIVE;
}

/* The driver calls this on a thread of its own, which may not call the driver back. */
static void expire(void *context)
{
    hd_capture *capture = context;
    capture->device->expired_captures++;
    capture->expired = true;
}

static hd_status begin_keeping(hd_stream *stream, uint64_t identity, hd_error *err)
{
    hd_device *device = stream->device;
    hd_capture *capture = calloc(1, sizeof *capture);
    if (!capture)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    *capture = (hd_capture){device, stream, identity,
                            .announced_on = hd_interpreter_is_capturing(device) ? hd_thread_number() : 0};
    hd_status status = device->backend->capture_attach(stream, expire, capture, err);
    hd_device_lock(device);
    capture->next = device->captures;
    device->captures = stream->capture = capture;
    hd_device_unlock(device);
    return status;
}

/* Hold the lock. */
static void note_end(hd_stream *stream)
{
    hd_capture *capture = stream->capture;
    if (capture)
        capture->stream = NULL;
    stream->capture = NULL;
}

hd_status hd_stream_notice_capture(hd_stream *stream, hd_error *err)
{
    hd_device *device = stream->device;
    hd_capture_state state = device->backend->capture_state(stream, false);
    bool captured = state.status == HD_CAPTURED && !stream->listening;
    if (!captured && !stream->capture)
        return HD_OK;
    hd_device_lock(device);
    bool known = captured && stream->capture && stream->capture->identity == state.identity;
    if (!known)
        note_end(stream);
    hd_device_unlock(device);
    return captured && !known ? begin_keeping(stream, state.identity, err) : HD_OK;
}

bool hd_stream_is_deferred(hd_stream *stream)
{
    hd_error ignored; /* the work that follows reports it */
    if (hd_stream_recording(stream))
        return true;
    return hd_can_be_captured(stream) &&
           (hd_stream_notice_capture(stream, &ignored) != HD_OK || stream->capture);
}

bool hd_handle_is_captured(hd_device *device, uintptr_t handle)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): only the driver follows it
    hd_stream unlisted = {device, (void *)handle, .kind = HD_BORROWED_STREAM};
    return hd_stream_is_off_limits(&unlisted);
}

hd_status hd_stream_require_live(hd_stream *stream, const char *action, hd_error *err)
{
    return hd_stream_recording(stream) || hd_stream_is_off_limits(stream) ? hd_fail_in_capture(action, err)
                                                                          : HD_OK;
}

hd_status hd_stream_check_joinable(hd_stream *stream, hd_error *err)
{
    if (hd_can_be_captured(stream) && !stream->recording)
        return HD_OK;
    return hd_fail(err, HD_ERR_CAPTURE, "%s cannot wait for work in another library's capture",
                   stream->recording ? "a stream that is in a capture" : "the default stream");
}

/* A borrowed stream cannot be asked, since its owner may have destroyed it. */
static bool is_surely_captured(hd_device *device)
{
    if (!device->backend->capture_state)
        return false;
    bool found = device->listeners || hd_stream_is_off_limits(&device->default_stream);
    hd_device_lock(device);
    for (hd_stream *stream = device->streams; stream && !found; stream = stream->next)
        found =
            stream->kind == HD_NONBLOCKING_STREAM && stream->references && hd_stream_is_off_limits(stream);
    hd_device_unlock(device);
    return found || hd_interpreter_is_capturing(device);
}

hd_status hd_device_check_waitable(hd_device *device, hd_error *err)
{
    return is_surely_captured(device) ? hd_fail_in_capture("wait for the device", err) : HD_OK;
}

bool hd_device_may_be_captured(hd_device *device)
{
    bool found = is_surely_captured(device);
    hd_device_lock(device);
    for (const hd_capture *capture = device->captures; capture && !found; capture = capture->next)
        found = capture->stream && capture->stream->kind == HD_BORROWED_STREAM && !capture->expired &&
                capture->announced_on != hd_thread_number();
    hd_device_unlock(device);
    return found;
}

void hd_device_forget_captures(hd_device *device)
{
    if (!device->captures)
        return;
    hd_device_lock(device);
    for (hd_stream *stream = device->streams; stream; stream = stream->next)
        note_end(stream);
    hd_device_unlock(device);
}

/* Takes one off the device's list; or gives NULL. */
static hd_capture *take_expired(hd_device *device)
{
    hd_device_lock(device);
    hd_capture *previous = NULL, *capture = device->captures;
    for (; capture && !capture->expired; capture = capture->next)
        previous = capture;
    if (capture && capture->stream)
        note_end(capture->stream);
    if (capture && previous)
        previous->next = capture->next;
    else if (capture)
        device->captures = capture->next;
    device->expired_captures -= capture != NULL;
    hd_device_unlock(device);
    return capture;
}

void hd_device_sweep_captures(hd_device *device)
{
    for (hd_capture *capture; device->expired_captures && (capture = take_expired(device));) {
        hd_keeper_clear(&capture->keeper);
        free(capture);
    }
}
