/* Decides who does a copy: the host's processor, the driver, a kernel, or two of them with a buffer between.
 */
#include "loops/copy.h"

#include "loops/deferred.h"
#include "loops/loop.h"
#include "loops/peer.h"
#include "loops/transfer.h"
#include "runtime/device.h"

#include <stdlib.h>

enum { LARGEST_SLAB = 64 << 20 }; /* of device memory, to rearrange a transfer in */

#define COPY_LOOP(bytes, type)                                                                  \
    {                                                                                           \
        "heddle_copy" #bytes, {COPY_TEXT(type), COPY_TEXT(type)}, .count = 2, .output_count = 1 \
    }
#define COPY_TEXT(type) "typedef " type " T0, T1;\n#define ELEMENT(to, from) to = from\n"

/* By the logarithm of the item's size. */
static hd_loop copy_loops[] = {COPY_LOOP(1, "u8"), COPY_LOOP(2, "u16"), COPY_LOOP(4, "u32"),
                               COPY_LOOP(8, "u64"), COPY_LOOP(16, "struct { u64 low, high; }")};

static hd_view part_of(const hd_view *view, ptrdiff_t first, ptrdiff_t count)
{
    hd_view part = *view;
    part.data += first * view->strides[0];
    part.shape[0] = count;
    return part;
}

static ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b)
{
    return a < b ? a : b;
}

/* An item that no load takes whole becomes one more axis. */
static hd_status copy_by_kernel(hd_stream *stream, const hd_view *to, const hd_view *from, hd_error *err)
{
    ptrdiff_t size = to->item_size;
    ptrdiff_t unit = smaller(
        size & -size, smaller(hd_view_alignment(to, 8), from->memory ? hd_view_alignment(from, 8) : 8));
    unit = unit == 8 && size == 16 ? 16 : unit;
    hd_view operands[] = {*to, *from};
    for (int k = 0; k < 2 && unit < size; k++) {
        hd_view *view = &operands[k];
        if (view->ndim == HD_MAX_DIMS)
            return hd_fail(err, HD_ERR_VALUE, "cannot copy items of %td bytes along %d separate axes", size,
                           HD_MAX_DIMS);
        view->shape[view->ndim] = size / unit;
        view->strides[view->ndim++] = view->item_size = unit;
    }
    return hd_loop_run_directly(&copy_loops[__builtin_ctzl((size_t)unit)], stream, operands, err);
}

static hd_status copy_within_gpu(hd_stream *stream, const hd_view *to, const hd_view *from, hd_error *err)
{
    if (to->ndim)
        return copy_by_kernel(stream, to, from, err);
    return hd_stream_copy(stream, to->data, from->data, (size_t)to->item_size, err);
}

bool hd_view_is_one_number(const hd_view *view)
{
    ptrdiff_t size = view->item_size;
    return hd_view_span(view).size == size && size <= HD_MAX_ITEM_BYTES && (size & (size - 1)) == 0;
}

/* Whether the source can go to a kernel as its argument. */
static bool is_plain_fill(const hd_view *to, const hd_view *from)
{
    ptrdiff_t natural = smaller(from->item_size, 8);
    return to->ndim && hd_view_is_one_number(from) && hd_view_alignment(to, natural) == natural;
}

static hd_status transfer(hd_stream *stream, bool upload, hd_view host, hd_view device, bool *pending,
                          hd_error *err);

/* The bus carries the elements in the host's order, each once, and a kernel does the rearranging. */
static hd_status transfer_by_buffer(hd_stream *stream, bool upload, const hd_view *host,
                                    const hd_view *device, bool *pending, hd_error *err)
{
    hd_view buffer;
    HD_TRY(hd_view_allocate_like(stream, host, upload, &buffer, err));
    hd_status status = upload ? HD_OK : hd_view_copy(stream, &buffer, device, err);
    if (status == HD_OK)
        status = transfer(stream, upload, upload ? hd_view_distinct(host) : *host,
                          upload ? hd_view_distinct(&buffer) : buffer, pending, err);
    if (status == HD_OK && upload)
        status = hd_view_copy(stream, device, &buffer, err);
    hd_memory_used(buffer.memory, stream);
    hd_memory_release(buffer.memory);
    return status;
}

static hd_status transfer(hd_stream *stream, bool upload, hd_view host, hd_view device, bool *pending,
                          hd_error *err)
{
    hd_view_simplify(&host, &device);
    hd_view distinct = hd_view_distinct(&host);
    ptrdiff_t bytes = hd_view_count(upload ? &distinct : &host) * host.item_size;
    ptrdiff_t all_bytes = hd_view_count(&host) * host.item_size;
    if (upload && is_plain_fill(&device, &host))
        return copy_by_kernel(stream, &device, &host, err);
    if (bytes == all_bytes && hd_view_is_contiguous(&device, HD_ORDER_C))
        return hd_transfer(stream, upload, &host, device.data, pending, err);
    if (bytes <= LARGEST_SLAB)
        return transfer_by_buffer(stream, upload, &host, &device, pending, err);

    ptrdiff_t length = host.shape[0], step = LARGEST_SLAB / (host.strides[0] ? bytes / length : bytes);
    step = step ? step : 1;
    for (ptrdiff_t first = 0; first < length; first += step) {
        ptrdiff_t count = smaller(step, length - first);
        HD_TRY(transfer(stream, upload, part_of(&host, first, count), part_of(&device, first, count), pending,
                        err));
    }
    return HD_OK;
}

static bool on_gpu(const hd_stream *stream, const hd_view *view)
{
    return view->memory && stream->device->backend->is_gpu;
}

static hd_status copy_apart(hd_stream *stream, hd_view to, hd_view from, bool *pending, hd_error *err)
{
    if (on_gpu(stream, &to) != on_gpu(stream, &from))
        return to.memory ? transfer(stream, true, from, to, pending, err)
                         : transfer(stream, false, to, from, pending, err);
    hd_view_simplify(&to, &from);
    if (on_gpu(stream, &to))
        return copy_within_gpu(stream, &to, &from, err);
    if (hd_stream_recording(stream))
        return hd_record_host_copy(stream, &to, &from, err);
    return hd_host_copy(&to, &from, stream->device->settings->threads, err);
}

static hd_status copy_by_way_of_buffer(hd_stream *stream, const hd_view *to, const hd_view *from,
                                       bool *pending, hd_error *err)
{
    hd_view buffer;
    HD_TRY(hd_view_allocate_like(stream, from, true, &buffer, err));
    hd_status status = copy_apart(stream, hd_view_distinct(&buffer), hd_view_distinct(from), pending, err);
    if (status == HD_OK)
        status = copy_apart(stream, *to, buffer, pending, err);
    hd_memory_used(buffer.memory, stream);
    hd_memory_release(buffer.memory);
    return status;
}

/* The graph gets the number itself. */
static hd_status fill_in_graph(hd_stream *stream, hd_view to, hd_view from, hd_error *err)
{
    if (!to.ndim) {
        hd_view_add_axis(&to, 1, to.item_size);
        hd_view_add_axis(&from, 1, 0);
    }
    if (!is_plain_fill(&to, &from))
        return hd_fail(
            err, HD_ERR_CAPTURE,
            "a graph cannot read this operand from the host's memory\n  hint: copy it to the device");
    HD_TRY((on_gpu(stream, &to) ? copy_by_kernel : hd_record_host_copy)(stream, &to, &from, err));
    hd_memory_used(to.memory, stream);
    return HD_OK;
}

/* A graph reaches pinned memory as if it were the device's. `pending` is NULL if the caller will not keep
 * that memory alive. */
static hd_status transfer_in_graph(hd_stream *stream, hd_view to, hd_view from, bool *pending, hd_error *err)
{
    hd_view *host = to.memory ? &from : &to;
    bool is_live = pending && (to.memory || from.memory) && hd_view_is_pinned(stream->device, host);
    if (hd_view_is_on_peer(&to, stream) || hd_view_is_on_peer(&from, stream))
        return hd_copy_across(stream, &to, &from, err);
    if (!is_live && to.memory)
        return fill_in_graph(stream, to, from, err);
    if (!is_live)
        return hd_fail(
            err, HD_ERR_CAPTURE,
            "cannot read a device array on the host while a graph is being captured, since the work before "
            "it has not run\n  hint: read it after the graph's launch, or copy it into a "
            "cuda.pinned_array()");
    HD_TRY(hd_view_map(stream, host, err));
    hd_status status = hd_view_copy(stream, &to, &from, err);
    hd_memory_release(host->memory);
    *pending = status == HD_OK;
    return status;
}

static bool moves_nothing(const hd_view *to, const hd_view *from)
{
    return hd_view_count(to) == 0 || to->item_size == 0 ||
           (hd_views_coincide(to, from) && !to->memory == !from->memory);
}

static bool is_transfer_in_graph(hd_stream *stream, const hd_view *to, const hd_view *from)
{
    return (!to->memory || !from->memory) && hd_stream_is_deferred(stream) && !moves_nothing(to, from);
}

hd_status hd_view_copy_async(hd_stream *stream, const hd_view *to, const hd_view *from, bool *pending,
                             hd_error *err)
{
    *pending = false;
    if (is_transfer_in_graph(stream, to, from))
        return transfer_in_graph(stream, *to, *from, pending, err);
    if (moves_nothing(to, from))
        return HD_OK;
    if (hd_view_is_on_peer(to, stream) || hd_view_is_on_peer(from, stream))
        return hd_copy_across(stream, to, from, err);
    hd_status status = hd_views_overlap(to, from) ? copy_by_way_of_buffer(stream, to, from, pending, err)
                                                  : copy_apart(stream, *to, *from, pending, err);
    if (to->memory)
        hd_memory_used(to->memory, stream);
    if (from->memory)
        hd_memory_used(from->memory, stream);
    if (status != HD_OK && *pending) { /* the caller will let go of the host memory */
        hd_error ignored;
        hd_stream_wait(stream, &ignored);
        *pending = false;
    }
    return status;
}

hd_status hd_view_copy(hd_stream *stream, const hd_view *to, const hd_view *from, hd_error *err)
{
    bool pending;
    if (is_transfer_in_graph(stream, to, from))
        return transfer_in_graph(stream, *to, *from, NULL, err);
    HD_TRY(hd_view_copy_async(stream, to, from, &pending, err));
    return pending ? hd_stream_wait(stream, err) : HD_OK;
}
