/* What is known about the order of work, and so about who may have a block next.
 *
 * A launch has no time to record an event, so a use only notes the time on the device's clock. Whoever is
 * about to wait moves the clock on, and afterwards writes the earlier time into the stream's `done`.
 *
 * Work is *settled* once all work from now on is sure to come after it. Only then may its memory go to a new
 * owner, because nobody knows which stream that owner will use. Work is settled if:
 *
 *   - it is done, as a wait or a query has shown;
 *   - it is on the default stream, which every blocking stream waits for;
 *   - the default stream has been made to wait for it (the stream's `ordered`); or
 *   - its stream is the only blocking one in use. The next one then starts with a fence: an empty piece of
 *     work on the default stream.
 *
 * Non-blocking and borrowed streams do not wait for the default stream. So whenever a block is handed over
 * with its work still running, the device notes that it is `owed` a wait, and each such stream catches up
 * with the default stream before its next piece of work.
 */
#include "runtime/recording.h"

/* Runs the next statement for the default stream and the others, if they are in the set `users`. */
#define EACH_USER(user, device, users)                                                  \
    for (hd_stream *user = &(device)->default_stream; user;                             \
         (user) = (user)->kind == HD_DEFAULT_STREAM ? (device)->streams : (user)->next) \
        if ((users) & (user)->bit)

void hd_time_advance(_Atomic uint64_t *counter, uint64_t time)
{
    uint64_t seen = *counter;
    while (seen < time && !atomic_compare_exchange_weak(counter, &seen, time)) {
    }
}

void hd_usage_add(hd_usage *usage, hd_stream *stream)
{
    if (!stream->bit)
        return;
    if (!(usage->streams & stream->bit))
        usage->streams |= stream->bit;
    hd_time_advance(&usage->time, stream->device->clock);
}

bool hd_stream_is_idle(hd_stream *stream)
{
    hd_device *device = stream->device;
    uint64_t time = hd_device_tick(device);
    hd_error ignored; /* the next wait reports it */
    bool idle = false;
    if (!stream->tail && hd_stream_is_off_limits(stream))
        return false;
    hd_status status = stream->tail ? device->backend->event_query(device, stream->tail, &idle, &ignored)
                                    : device->backend->stream_query(stream, &idle, &ignored);
    if (status != HD_OK || !idle)
        return false;
    hd_time_advance(&stream->done, time);
    return true;
}

static bool has_passed(hd_stream *stream, uint64_t time, uint64_t *asked)
{
    if (time <= stream->done)
        return true;
    if (*asked & stream->bit)
        return false;
    if (hd_stream_is_idle(stream))
        return true;
    *asked |= stream->bit;
    return false;
}

bool hd_usage_is_done(hd_device *device, const hd_usage *usage, uint64_t *asked)
{
    uint64_t time = usage->time;
    EACH_USER (user, device, time > device->done ? usage->streams : 0)
        if (!has_passed(user, time, asked))
            return false;
    return true;
}

bool hd_usage_hand_over(hd_device *device, hd_usage *usage, uint64_t *asked)
{
    uint64_t time = usage->time, users = time > device->done ? usage->streams : 0, running = 0, owed = 0;
    if (users & HD_UNSEEN_STREAMS_BIT)
        return false;
    EACH_USER (user, device, users) {
        bool alone =
            user->kind == HD_BLOCKING_STREAM && user->references && device->blocking_streams_in_use == 1;
        bool in_order =
            (user->kind == HD_DEFAULT_STREAM || alone || time <= user->ordered) && !device->default_barriers;
        if (in_order ? time <= user->done : has_passed(user, time, asked))
            continue;
        if (!in_order)
            return false;
        device->relies_on_one_stream |= alone;
        running |= user->bit;
        uint64_t since = time > user->ordered ? time : user->ordered;
        owed = owed > since ? owed : since;
    }
    atomic_store_explicit(&usage->streams, running, memory_order_relaxed);
    hd_time_advance(&device->owed, owed);
    return true;
}

hd_status hd_stream_fence(hd_stream *stream, hd_error *err)
{
    hd_device *device = stream->device;
    if (hd_stream_is_off_limits(stream))
        return hd_fail_in_capture("order other work after this stream's", err);
    if (!device->fence)
        HD_TRY(device->backend->event_new(device, false, &device->fence, err));
    return device->backend->event_record(stream, device->fence, err);
}

static hd_status wait_for_our_work(hd_stream *stream, hd_stream *leader, hd_error *err)
{
    if (hd_stream_is_off_limits(stream))
        return hd_fail_in_capture("order this stream after other work", err);
    if (!leader->tail)
        HD_TRY(hd_stream_fence(leader, err));
    return stream->device->backend->event_precede(stream, leader->tail ? leader->tail : leader->device->fence,
                                                  err);
}

hd_status hd_usage_settle(hd_device *device, const hd_usage *usage, hd_error *err)
{
    uint64_t time = hd_device_tick(device);
    EACH_USER (user, device, usage->streams)
        if (user->kind >= HD_NONBLOCKING_STREAM)
            HD_TRY(wait_for_our_work(&device->default_stream, user, err));
    HD_TRY(hd_stream_fence(&device->default_stream, err));
    for (hd_stream *stream = device->streams; stream; stream = stream->next)
        if (stream->kind == HD_BLOCKING_STREAM || usage->streams & stream->bit)
            stream->ordered = time;
    device->relies_on_one_stream = false;
    return HD_OK;
}

/* Makes a non-blocking or borrowed stream wait for the default stream's work so far. */
static hd_status catch_up(hd_stream *stream, hd_error *err)
{
    hd_device *device = stream->device;
    hd_device_lock(device);
    uint64_t time = hd_device_tick(device);
    hd_status status =
        device->owed <= device->done ? HD_OK : wait_for_our_work(stream, &device->default_stream, err);
    if (status == HD_OK)
        stream->caught_up = time;
    hd_device_unlock(device);
    return status;
}

hd_status hd_stream_prepare(hd_stream *stream, hd_error *err)
{
    hd_device *device = stream->device;
    if (stream->kind == HD_DEFAULT_STREAM)
        return hd_fail(err, HD_ERR_CAPTURE,
                       "the default stream cannot be used while a blocking stream is being captured\n  hint: "
                       "name the stream of the capture");
    if (hd_can_be_captured(stream))
        HD_TRY(hd_stream_notice_capture(stream, err));
    if (stream->kind == HD_BLOCKING_STREAM)
        return HD_OK;
    bool behind = device->owed > stream->caught_up;
    if (!stream->capture) {
        atomic_store_explicit(&stream->last_work, device->clock, memory_order_relaxed);
        return behind ? catch_up(stream, err) : HD_OK;
    }
    /* A captured stream cannot wait for live work, so the host does. */
    uint64_t time = hd_device_tick(device);
    if (behind && hd_stream_wait_politely(&device->default_stream, &(hd_error){0}) == HD_OK)
        stream->caught_up = time;
    return HD_OK;
}

hd_status hd_usage_join(hd_device *device, const hd_usage *usage, hd_stream *stream, bool *pending,
                        hd_error *err)
{
    *pending = false;
    uint64_t time = usage->time;
    EACH_USER (user, device, time > device->done ? usage->streams : 0) {
        if (has_passed(user, time, &(uint64_t){0}))
            continue;
        *pending = true;
        if (user != stream && (user->tail || !hd_stream_is_off_limits(user)))
            HD_TRY(wait_for_our_work(stream, user, err));
    }
    return HD_OK;
}
