/* Each device rearranges its own side, and only a run of bytes passes between them. */
#include "loops/peer.h"

#include "loops/copy.h"
#include "loops/loop.h"
#include "runtime/device.h"

static hd_stream *stream_for(const hd_view *view, hd_stream *stream)
{
    return hd_view_is_on_peer(view, stream) ? hd_device_default_stream(hd_memory_device(view->memory))
                                            : stream;
}

/* The program cannot have ordered a stream that it did not name. */
static hd_status enlist(hd_stream *helper, hd_stream *stream, const hd_view *view, hd_error *err)
{
    if (helper == stream)
        return HD_OK;
    HD_TRY(hd_stream_follow(helper, stream, err));
    return hd_memory_join(view->memory, helper, &(bool){false}, err);
}

/* Afterwards `sender` waits for the copy, so that the source's own pool can tell when it is done. */
static hd_status send(hd_stream *receiver, const hd_view *to, hd_stream *sender, const hd_view *from,
                      hd_error *err)
{
    if (receiver->device->backend->reach)
        receiver->device->backend->reach(receiver->device, sender->device);
    HD_TRY(hd_stream_follow(receiver, sender, err));
    HD_TRY(receiver->device->backend->copy(receiver, HD_DEVICE_TO_DEVICE, to->data, from->data,
                                           (size_t)hd_view_span(from).size, err));
    hd_memory_used(to->memory, receiver);
    HD_TRY(hd_stream_follow(sender, receiver, err));
    HD_TRY(hd_stream_after_work(sender, err));
    hd_memory_used(from->memory, sender);
    return HD_OK;
}

/* `out` and `in` start as the two sides, and may end as buffers. */
static hd_status relay(hd_stream *receiver, const hd_view *to, hd_view *in, hd_stream *sender,
                       const hd_view *from, hd_view *out, hd_error *err)
{
    if (!hd_view_is_contiguous(from, HD_ORDER_C)) {
        HD_TRY(hd_view_allocate_like(sender, from, true, out, err));
        hd_view packed = hd_view_distinct(out), distinct = hd_view_distinct(from);
        HD_TRY(hd_view_copy(sender, &packed, &distinct, err));
    }
    if (hd_view_is_contiguous(out, HD_ORDER_C) && hd_view_is_contiguous(to, HD_ORDER_C))
        return send(receiver, to, sender, out, err);
    HD_TRY(hd_view_allocate_like(receiver, out, true, in, err));
    HD_TRY(send(receiver, in, sender, out, err));
    return hd_view_copy(receiver, to, in, err);
}

static hd_status copy_between(hd_stream *receiver, hd_view to, hd_stream *sender, hd_view from, hd_error *err)
{
    hd_view_simplify(&from, &to);
    hd_view in = to, out = from;
    hd_status status = relay(receiver, &to, &in, sender, &from, &out, err);
    hd_memory_release(in.memory == to.memory ? NULL : in.memory);
    hd_memory_release(out.memory == from.memory ? NULL : out.memory);
    return status;
}

hd_status hd_copy_across(hd_stream *stream, const hd_view *to, const hd_view *from, hd_error *err)
{
    hd_stream *sender = stream_for(from, stream), *receiver = stream_for(to, stream);
    if (hd_stream_is_deferred(stream) || hd_stream_is_deferred(sender) || hd_stream_is_deferred(receiver))
        return hd_fail(err, HD_ERR_CAPTURE,
                       "a graph has one device, so it cannot capture a copy between two");
    HD_TRY(enlist(sender, stream, from, err));
    HD_TRY(enlist(receiver, stream, to, err));
    if (to->memory && from->memory && sender != receiver) {
        HD_TRY(copy_between(receiver, *to, sender, *from, err));
    } else {
        receiver = to->memory ? receiver : sender;
        HD_TRY(hd_view_copy(receiver, to, from, err));
    }
    return hd_stream_follow(stream, receiver, err);
}
