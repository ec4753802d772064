/* Questions about views that every loop asks. */
#include "loops/loop.h"

#include <stdlib.h>

ptrdiff_t hd_view_alignment(const hd_view *view, ptrdiff_t most)
{
    size_t bits = (uintptr_t)view->data | (size_t)most;
    for (int axis = 0; axis < view->ndim; axis++)
        bits |= view->shape[axis] > 1 ? (size_t)view->strides[axis] : 0;
    return (ptrdiff_t)(bits & -bits);
}

static size_t common_divisor(size_t a, size_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* Whether the two take turns in memory, as the fields of records or the columns of a matrix do. Strides of at
 * least `shortest` bytes make up a period, and the other axes must keep each view to its own part of that. */
static bool take_turns(const hd_view *a, const hd_view *b, ptrdiff_t shortest)
{
    hd_view parts[] = {*a, *b};
    size_t period = 0;
    for (int k = 0; k < HD_COUNT(parts); k++)
        for (int axis = 0; axis < parts[k].ndim; axis++)
            if (parts[k].shape[axis] > 1 && labs(parts[k].strides[axis]) >= shortest) {
                period = common_divisor(period, (size_t)labs(parts[k].strides[axis]));
                parts[k].shape[axis] = 1;
            }
    if (!period)
        return false;
    hd_span first = hd_view_span(&parts[0]), second = hd_view_span(&parts[1]);
    size_t first_start = ((uintptr_t)a->data + (uintptr_t)first.start) % period,
           second_start = ((uintptr_t)b->data + (uintptr_t)second.start) % period;
    size_t gap = (second_start + period - first_start) % period;
    return (size_t)first.size <= gap && (size_t)second.size <= period - gap;
}

static bool take_turns_by_a_stride_of(const hd_view *a, const hd_view *b)
{
    for (int axis = 0; axis < a->ndim; axis++)
        if (a->shape[axis] > 1 && a->strides[axis] && take_turns(a, b, labs(a->strides[axis])))
            return true;
    return false;
}

/* The host and every GPU share one space of addresses. */
bool hd_views_overlap(const hd_view *a, const hd_view *b)
{
    hd_span span_a = hd_view_span(a), span_b = hd_view_span(b);
    uintptr_t start_a = (uintptr_t)a->data + (uintptr_t)span_a.start,
              start_b = (uintptr_t)b->data + (uintptr_t)span_b.start;
    return start_a < start_b + (uintptr_t)span_b.size && start_b < start_a + (uintptr_t)span_a.size;
}

bool hd_views_share_elements(const hd_view *a, const hd_view *b)
{
    return hd_views_overlap(a, b) && hd_view_count(a) && hd_view_count(b) &&
           !take_turns_by_a_stride_of(a, b) && !take_turns_by_a_stride_of(b, a);
}

/* It does not if each axis steps past all that the faster ones reach. */
bool hd_view_repeats_elements(const hd_view *view)
{
    for (int axis = 0; axis < view->ndim; axis++) {
        ptrdiff_t stride = labs(view->strides[axis]), reach = view->item_size;
        for (int faster = 0; faster < view->ndim; faster++)
            if (faster != axis && labs(view->strides[faster]) <= stride)
                reach += (view->shape[faster] - 1) * labs(view->strides[faster]);
        if (view->shape[axis] > 1 && stride < reach)
            return hd_view_count(view) > 0;
    }
    return false;
}

bool hd_views_coincide(const hd_view *a, const hd_view *b)
{
    for (int axis = 0; axis < a->ndim; axis++)
        if (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis])
            return false;
    return a->data == b->data;
}

hd_view hd_view_distinct(const hd_view *view)
{
    hd_view distinct = *view;
    for (int axis = 0; axis < view->ndim; axis++)
        if (view->strides[axis] == 0 && view->shape[axis] > 1)
            distinct.shape[axis] = 1;
    return distinct;
}

hd_status hd_view_allocate_like(hd_stream *stream, const hd_view *like, bool keep_broadcast, hd_view *made,
                                hd_error *err)
{
    hd_view packed = keep_broadcast ? hd_view_distinct(like) : *like;
    hd_view_repack(&packed);
    HD_TRY(hd_memory_new(stream, (size_t)hd_view_span(&packed).size, &packed.memory, err));
    packed.data = hd_memory_address(packed.memory);
    for (int axis = 0; axis < like->ndim; axis++) {
        if (packed.shape[axis] != like->shape[axis])
            packed.strides[axis] = 0;
        packed.shape[axis] = like->shape[axis];
    }
    *made = packed;
    return HD_OK;
}
