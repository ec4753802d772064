/* Waiting beside an interpreter: waits that Ctrl-C can end, and callbacks that need its lock. */
#include "runtime/recording.h"

#include "base/clock.h"
#include "base/interrupt.h"

#include <unistd.h>

/* The driver's own waits spin. After a while, naps cost the wait next to nothing. */
enum { SPIN_NANOSECONDS = 50000000, NAP_MICROSECONDS = 100, UNCHECKED_NANOSECONDS = 20000000 };

static const hd_interpreter *interpreter;
atomic_int hd_pending_callbacks;
static _Thread_local bool in_callback;

static void after_fork_in_child(void)
{
    hd_pending_callbacks = 0;
}

void hd_runtime_serve(const hd_interpreter *served)
{
    interpreter = served;
    hd_interrupts_serve(served->interrupted);
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

void *hd_interpreter_pause(void)
{
    return interpreter ? interpreter->pause() : NULL;
}

void hd_interpreter_resume(void *paused)
{
    if (paused)
        interpreter->resume(paused);
}

bool hd_interpreter_is_capturing(hd_device *device)
{
    return interpreter && interpreter->is_capturing && interpreter->is_capturing(device);
}

uint64_t hd_thread_number(void)
{
    static _Atomic uint64_t threads;
    static _Thread_local uint64_t number;
    if (!number)
        number = ++threads;
    return number;
}

hd_status hd_stream_wait_politely(hd_stream *stream, hd_error *err)
{
    void *paused = hd_interpreter_pause();
    hd_status status = hd_stream_wait(stream, err);
    hd_interpreter_resume(paused);
    return status;
}

void hd_device_lock_politely(hd_device *device)
{
    while (pthread_mutex_trylock(&device->lock) != 0) {
        void *paused = hd_interpreter_pause();
        pthread_mutex_lock(&device->lock);
        pthread_mutex_unlock(&device->lock);
        hd_interpreter_resume(paused);
    }
}

hd_status hd_poll(bool (*is_done)(void *subject), void *subject, hd_error *err)
{
    if (!hd_can_be_interrupted() || is_done(subject))
        return HD_OK;
    for (int64_t start = hd_nanoseconds(); !is_done(subject);) {
        int64_t waited = hd_nanoseconds() - start;
        if (waited > SPIN_NANOSECONDS)
            usleep(NAP_MICROSECONDS);
        if (waited > UNCHECKED_NANOSECONDS)
            HD_TRY(hd_check_interrupts_if_due(err));
    }
    return HD_OK;
}

/* A failure ends the polling, and the wait that follows reports it. */
static bool has_stopped(void *stream)
{
    hd_error ignored;
    bool done;
    return hd_stream_query(stream, &done, &ignored) != HD_OK || done;
}

hd_status hd_stream_poll(hd_stream *stream, hd_error *err)
{
    return hd_poll(has_stopped, stream, err);
}

/* Only a real wait flushes what kernels have printed. */
hd_status hd_stream_await(hd_stream *stream, hd_error *err)
{
    uint64_t time = hd_device_tick(stream->device);
    HD_TRY(hd_stream_poll(stream, err));
    bool seen_idle = hd_can_be_interrupted() && stream->done >= time;
    return seen_idle && !stream->device->may_print ? HD_OK : hd_stream_wait(stream, err);
}

/* The default stream answers for the blocking ones. */
static bool own_work_has_stopped(void *subject)
{
    hd_device *device = subject;
    if (!has_stopped(&device->default_stream))
        return false;
    bool busy = false;
    hd_device_lock(device);
    for (hd_stream *stream = device->streams; stream && !busy; stream = stream->next) {
        hd_error ignored;
        bool done = true;
        if (stream->last_work <= device->done)
            continue;
        if (stream->tail)
            busy = device->backend->event_query(device, stream->tail, &done, &ignored) == HD_OK && !done;
        else
            busy = !has_stopped(stream);
    }
    hd_device_unlock(device);
    return !busy;
}

hd_status hd_device_await(hd_device *device, hd_error *err)
{
    HD_TRY(hd_poll(own_work_has_stopped, device, err));
    return hd_device_wait(device, err);
}

hd_status hd_stream_call(hd_stream *stream, hd_callback *callback, hd_error *err)
{
    if (hd_stream_is_deferred(stream))
        return hd_fail(err, HD_ERR_CAPTURE, "a stream's callback cannot be captured in a graph");
    if (!stream->device->backend->stream_call) {
        callback->run(callback, 0);
        return HD_OK;
    }
    hd_pending_callbacks++;
    void *paused = hd_interpreter_pause();
    hd_status status = stream->device->backend->stream_call(stream, callback, err);
    hd_interpreter_resume(paused);
    hd_pending_callbacks -= status != HD_OK;
    stream->last_work = stream->kind >= HD_NONBLOCKING_STREAM ? stream->device->clock : 0;
    if (status == HD_OK) /* the callback is on its way, so a failure here is for the next wait to report */
        hd_stream_after_work(stream, err);
    return status;
}

void hd_callback_run(hd_callback *callback, int status)
{
    in_callback = true;
    callback->run(callback, status);
    in_callback = false;
    hd_pending_callbacks--;
}

bool hd_is_callback_thread(void)
{
    return in_callback;
}

int hd_callbacks_pending(void)
{
    return hd_pending_callbacks;
}
