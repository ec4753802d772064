#include "loops/deferred.h"

#include "loops/copy.h"
#include "loops/loop.h"
#include "loops/transfer.h"
#include "runtime/device.h"

#include <string.h>

bool hd_view_is_pinned(hd_device *device, const hd_view *view)
{
    hd_span span = hd_view_span(view);
    return !span.size ||
           device->backend->pinning(device, view->data + span.start, (size_t)span.size) == HD_PINNED;
}

hd_status hd_view_map(hd_stream *stream, hd_view *view, hd_error *err)
{
    hd_span span = hd_view_span(view);
    hd_pointer_info found;
    HD_TRY(hd_pointer_describe(stream->device, view->data + span.start, &found, err));
    if (!found.address)
        return hd_fail(err, HD_ERR_CAPTURE,
                       "a graph cannot copy pinned memory that the device has not mapped");
    view->data = found.address - span.start;
    return hd_memory_wrap(stream->device, HD_MEMORY_PINNED, found.address, (size_t)span.size, NULL, NULL,
                          &view->memory, err);
}

typedef struct {
    hd_view to, from;
    int threads;
    bool has_item;
    char item[HD_MAX_ITEM_BYTES];
} host_copy;

static hd_status run(const void *context, hd_error *err)
{
    const host_copy *copy = context;
    hd_view from = copy->from;
    from.data = copy->has_item ? (char *)copy->item : from.data;
    return hd_host_copy(&copy->to, &from, copy->threads, err);
}

hd_status hd_record_host_copy(hd_stream *stream, const hd_view *to, const hd_view *from, hd_error *err)
{
    host_copy copy = {*to, *from, stream->device->settings->threads, .has_item = !from->memory};
    if (copy.has_item)
        memcpy(copy.item, from->data, (size_t)from->item_size);
    return hd_stream_record_work(stream, run, &copy, sizeof copy, err);
}
