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

/* The host and every GPU share one space of addresses. */
bool hd_views_overlap(const hd_view *a, const hd_view *b)
{
    hd_span span_a = hd_view_span(a), span_b = hd_view_span(b);
    uintptr_t start_a = (uintptr_t)a->data + (uintptr_t)span_a.start,
              start_b = (uintptr_t)b->data + (uintptr_t)span_b.start;
    return start_a < start_b + (uintptr_t)span_b.size && start_b < start_a + (uintptr_t)span_a.size;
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
