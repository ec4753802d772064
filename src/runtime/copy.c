/* Copies. A GPU's driver moves rows of bytes, so any other layout is rearranged in a buffer on the host. */
#include "runtime/device.h"
#include "runtime/view.h"

#include <stdlib.h>
#include <string.h>

static inline void copy_rows_of(hd_rows rows, size_t width)
{
    for (ptrdiff_t row = 0; row < (ptrdiff_t)rows.count; row++)
        memcpy(rows.to + row * rows.to_pitch, rows.from + row * rows.from_pitch, width);
}

static void copy_rows_on_host(const hd_rows *rows)
{
    switch (rows->width) { /* a constant width makes each memcpy one move */
    case 1: copy_rows_of(*rows, 1); break;
    case 2: copy_rows_of(*rows, 2); break;
    case 4: copy_rows_of(*rows, 4); break;
    case 8: copy_rows_of(*rows, 8); break;
    default: copy_rows_of(*rows, rows->width);
    }
}

static bool on_gpu(const hd_stream *stream, const hd_view *view)
{
    return view->memory && stream->device->backend->is_gpu;
}

/* The axis along which one call copies. The host does best on the fastest one, and a driver with few calls.
 */
static int row_axis(const hd_view *view, bool by_driver)
{
    int best = view->ndim - 1;
    for (int axis = 0; axis < view->ndim; axis++)
        if (view->shape[axis] > view->shape[best] && (by_driver || view->shape[best] < 8))
            best = axis;
    return best;
}

static hd_status copy_by_rows(hd_stream *stream, const hd_view *to, const hd_view *from, hd_error *err)
{
    bool by_driver = on_gpu(stream, to) || on_gpu(stream, from);
    hd_direction direction = !to->memory     ? HD_DEVICE_TO_HOST
                             : !from->memory ? HD_HOST_TO_DEVICE
                                             : HD_DEVICE_TO_DEVICE;
    hd_rows rows = {.to = to->data, .from = from->data, .width = (size_t)to->item_size, .count = 1};
    int along = row_axis(to, by_driver);
    if (along >= 0) {
        rows.count = (size_t)to->shape[along];
        rows.to_pitch = to->strides[along];
        rows.from_pitch = from->strides[along];
    }
    ptrdiff_t index[HD_MAX_DIMS] = {0};
    for (int axis = 0; axis >= 0;) {
        if (by_driver)
            HD_TRY(stream->device->backend->copy(stream, direction, &rows, err));
        else
            copy_rows_on_host(&rows);
        for (axis = to->ndim - 1; axis >= 0; axis--) {
            if (axis == along)
                continue;
            ptrdiff_t steps = index[axis] + 1 < to->shape[axis] ? 1 : -index[axis];
            index[axis] += steps;
            rows.to += steps * to->strides[axis];
            rows.from += steps * from->strides[axis];
            if (steps == 1)
                break;
        }
    }
    return HD_OK;
}

static hd_status copy_directly(hd_stream *stream, const hd_view *to, const hd_view *from, hd_error *err)
{
    hd_status status = copy_by_rows(stream, to, from, err);
    if (to->memory)
        hd_memory_used(to->memory, stream);
    if (from->memory)
        hd_memory_used(from->memory, stream);
    if (!on_gpu(stream, from) || to->memory)
        return status;
    /* Even after a failure: earlier rows may still be on their way into memory that the caller will free. */
    hd_error ignored;
    hd_status waited = hd_stream_wait(stream, status == HD_OK ? err : &ignored);
    return status == HD_OK ? waited : status;
}

static bool overlap(const hd_stream *stream, const hd_view *a, const hd_view *b)
{
    hd_span span_a = hd_view_span(a), span_b = hd_view_span(b);
    intptr_t start_a = (intptr_t)a->data + span_a.start, start_b = (intptr_t)b->data + span_b.start;
    return on_gpu(stream, a) == on_gpu(stream, b) && start_a < start_b + span_b.size &&
           start_b < start_a + span_a.size;
}

/* Whether a view on the host can be one side of the driver's copy, as it stands. */
static bool suits_driver(const hd_view *view)
{
    return !view->memory && hd_view_is_contiguous(view, HD_ORDER_C);
}

hd_status hd_view_copy(hd_stream *stream, const hd_view *to_view, const hd_view *from_view, hd_error *err)
{
    if (hd_view_count(to_view) == 0 || to_view->item_size == 0)
        return HD_OK;
    hd_view to = *to_view, from = *from_view;
    if (on_gpu(stream, &from))
        hd_view_simplify(&from, &to);
    else
        hd_view_simplify(&to, &from);
    bool by_driver = on_gpu(stream, &to) || on_gpu(stream, &from);
    if (!overlap(stream, &to, &from) &&
        (!by_driver || to.ndim == 0 || suits_driver(&to) || suits_driver(&from)))
        return copy_directly(stream, &to, &from, err);

    /* The buffer follows the simplified order, so it suits the driver for the side that led. */
    hd_view buffer = to;
    hd_view_pack(&buffer, HD_ORDER_C);
    size_t size = (size_t)hd_view_span(&buffer).size;
    char *bytes = malloc(size);
    if (!bytes)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory: a strided copy needs %zu bytes", size);
    buffer.memory = NULL;
    buffer.data = bytes;
    hd_status status = hd_view_copy(stream, &buffer, &from, err);
    if (status == HD_OK)
        status = hd_view_copy(stream, &to, &buffer, err);
    free(bytes);
    return status;
}

static hd_view bytes_at(hd_memory *memory, const void *data, size_t size)
{
    return (hd_view){.memory = memory, .data = (char *)data, .item_size = (ptrdiff_t)size};
}

hd_status hd_copy_to_device(hd_stream *stream, hd_memory *to, size_t offset, const void *host, size_t size,
                            hd_error *err)
{
    if (size == 0)
        return HD_OK;
    hd_view to_view = bytes_at(to, hd_memory_address(to) + offset, size), from = bytes_at(NULL, host, size);
    return copy_directly(stream, &to_view, &from, err);
}

hd_status hd_copy_to_host(hd_stream *stream, void *host, hd_memory *from, size_t offset, size_t size,
                          hd_error *err)
{
    if (size == 0)
        return HD_OK;
    hd_view to = bytes_at(NULL, host, size),
            from_view = bytes_at(from, hd_memory_address(from) + offset, size);
    return copy_directly(stream, &to, &from_view, err);
}
