/* Between the host and a GPU.
 *
 * The driver stages pageable memory through one thread, at a seventh of the bus's speed. So all but small
 * transfers go through our own pinned buffers, where several threads also gather or scatter a strided array.
 */
#include "loops/transfer.h"

#include "runtime/device.h"

#include <string.h>

enum { LARGEST_UNSTAGED = 1 << 20, LARGEST_FETCH = 64 << 10 };

/* The copy queues up behind the stream's work, and Ctrl-C may still end the wait: only the buffer is at
 * stake. */
static hd_status fetch(hd_stream *stream, char *host, const char *device_bytes, size_t size, hd_error *err)
{
    hd_device *device = stream->device;
    hd_stage *stage;
    HD_TRY(hd_stage_take(device, HD_MOST_STAGES, true, &stage, err));
    hd_status status =
        device->backend->copy(stream, HD_DEVICE_TO_HOST, stage->bytes, device_bytes, size, err);
    if (status == HD_OK)
        status = hd_stream_await(stream, err);
    hd_error ignored;
    if (status == HD_OK)
        memcpy(host, stage->bytes, size);
    else
        device->backend->event_record(stream, stage->event, &ignored);
    hd_stage_return(device, stage);
    return status;
}

hd_status hd_transfer(hd_stream *stream, bool upload, const hd_view *host, char *device_bytes, bool *pending,
                      hd_error *err)
{
    hd_device *device = stream->device;
    size_t size = (size_t)(hd_view_count(host) * host->item_size);
    bool in_a_row = hd_view_is_contiguous(host, HD_ORDER_C);
    hd_pinning pinning = in_a_row ? device->backend->pinning(device, host->data, size) : HD_PAGEABLE;
    if (!upload && in_a_row && pinning != HD_PINNED && size <= LARGEST_FETCH)
        return fetch(stream, host->data, device_bytes, size, err);
    bool by_stages =
        !in_a_row || pinning == HD_PARTLY_PINNED || (pinning == HD_PAGEABLE && size > LARGEST_UNSTAGED);
    if (!upload && (by_stages || pinning == HD_PAGEABLE)) /* once it has begun, Ctrl-C cannot end it */
        HD_TRY(hd_stream_poll(stream, err));
    if (by_stages)
        return upload ? hd_upload_by_stages(stream, host, device_bytes, err)
                      : hd_download_by_stages(stream, host, device_bytes, err);

    if (upload)
        HD_TRY(device->backend->copy(stream, HD_HOST_TO_DEVICE, device_bytes, host->data, size, err));
    else
        HD_TRY(device->backend->copy(stream, HD_DEVICE_TO_HOST, host->data, device_bytes, size, err));
    *pending |= pinning == HD_PINNED;
    /* The driver has taken its copy of a pageable source by now, but promises nothing of a destination. */
    return upload || pinning == HD_PINNED ? HD_OK : hd_stream_wait(stream, err);
}
