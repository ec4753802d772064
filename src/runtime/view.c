#include "runtime/view.h"

static ptrdiff_t magnitude(ptrdiff_t stride)
{
    return stride < 0 ? -stride : stride;
}

hd_status hd_view_check(const hd_view *view, hd_error *err)
{
    ptrdiff_t packed = view->item_size ? view->item_size : 1, spanned = view->item_size;
    for (int axis = 0; axis < view->ndim; axis++) {
        ptrdiff_t length = view->shape[axis], stride = view->strides[axis], reach;
        if (length < 0)
            return hd_fail(err, HD_ERR_VALUE, "a shape cannot be negative, but axis %d has length %td", axis,
                           length);
        if (length == 0)
            continue;
        if (stride == PTRDIFF_MIN || __builtin_mul_overflow(packed, length, &packed) ||
            __builtin_mul_overflow(magnitude(stride), length - 1, &reach) ||
            __builtin_add_overflow(spanned, reach, &spanned))
            return hd_fail(err, HD_ERR_VALUE, "the array is too big: its size in bytes overflows 64 bits");
    }
    return HD_OK;
}

ptrdiff_t hd_view_count(const hd_view *view)
{
    ptrdiff_t count = 1;
    for (int axis = 0; axis < view->ndim; axis++)
        count *= view->shape[axis];
    return count;
}

hd_span hd_view_span(const hd_view *view)
{
    hd_span span = {0, view->item_size};
    for (int axis = 0; axis < view->ndim; axis++) {
        if (view->shape[axis] == 0)
            return (hd_span){0, 0};
        ptrdiff_t reach = view->strides[axis] * (view->shape[axis] - 1);
        span.start += reach < 0 ? reach : 0;
        span.size += magnitude(reach);
    }
    return span;
}

static int nth_fastest(const hd_view *view, hd_order order, int n)
{
    return order == HD_ORDER_F ? n : view->ndim - 1 - n;
}

bool hd_view_is_contiguous(const hd_view *view, hd_order order)
{
    ptrdiff_t expected = view->item_size;
    for (int n = 0; n < view->ndim; n++) {
        int axis = nth_fastest(view, order, n);
        if (view->shape[axis] != 1 && view->strides[axis] != expected)
            return hd_view_count(view) == 0;
        expected *= view->shape[axis];
    }
    return true;
}

/* Gives `axis` this stride, and returns the stride of the next slower one. */
static ptrdiff_t pack_axis(hd_view *view, int axis, ptrdiff_t stride)
{
    view->strides[axis] = stride;
    return view->shape[axis] ? stride * view->shape[axis] : stride;
}

void hd_view_pack(hd_view *view, hd_order order)
{
    ptrdiff_t stride = view->item_size;
    for (int n = 0; n < view->ndim; n++)
        stride = pack_axis(view, nth_fastest(view, order, n), stride);
}

/* Slowest first; equals keep their order. */
static void sort_axes(const hd_view *view, int axes[HD_MAX_DIMS])
{
    for (int axis = 0; axis < view->ndim; axis++) {
        int at = axis;
        for (; at > 0 && magnitude(view->strides[axes[at - 1]]) < magnitude(view->strides[axis]); at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
}

void hd_view_repack(hd_view *view)
{
    bool broadcast = false; /* a stride of 0 says nothing about the order */
    for (int axis = 0; axis < view->ndim; axis++)
        broadcast |= view->strides[axis] == 0 && view->shape[axis] > 1;
    if (broadcast || hd_view_is_contiguous(view, HD_ORDER_C)) {
        hd_view_pack(view, HD_ORDER_C);
    } else if (hd_view_is_contiguous(view, HD_ORDER_F)) {
        hd_view_pack(view, HD_ORDER_F);
    } else {
        int axes[HD_MAX_DIMS] = {0};
        sort_axes(view, axes);
        ptrdiff_t stride = view->item_size;
        for (int n = view->ndim - 1; n >= 0; n--)
            stride = pack_axis(view, axes[n], stride);
    }
}

void hd_view_squeeze(hd_view *view)
{
    int ndim = view->ndim;
    view->ndim = 0;
    for (int axis = 0; axis < ndim; axis++)
        if (view->shape[axis] != 1)
            hd_view_add_axis(view, view->shape[axis], view->strides[axis]);
}

static void flip(hd_view *view, int axis)
{
    view->data += view->strides[axis] * (view->shape[axis] - 1);
    view->strides[axis] = -view->strides[axis];
}

/* Whether one step along `view`'s last axis is a whole trip along the axis that would come next. */
static bool continues(const hd_view *view, ptrdiff_t length, ptrdiff_t stride)
{
    ptrdiff_t trip;
    return view->ndim && !__builtin_mul_overflow(length, stride, &trip) &&
           view->strides[view->ndim - 1] == trip;
}

void hd_view_simplify(hd_view *leader, hd_view *follower)
{
    hd_view_squeeze(leader);
    hd_view_squeeze(follower);
    for (int axis = 0; axis < leader->ndim; axis++) {
        if (leader->strides[axis] < 0) {
            flip(leader, axis);
            flip(follower, axis);
        }
    }

    const hd_view a = *leader, b = *follower;
    int axes[HD_MAX_DIMS] = {0};
    sort_axes(&a, axes);
    leader->ndim = follower->ndim = 0;
    for (int n = 0; n < a.ndim; n++) {
        int axis = axes[n];
        ptrdiff_t length = a.shape[axis];
        if (continues(leader, length, a.strides[axis]) && continues(follower, length, b.strides[axis])) {
            follower->ndim = --leader->ndim;
            length *= leader->shape[leader->ndim];
        }
        hd_view_add_axis(leader, length, a.strides[axis]);
        hd_view_add_axis(follower, length, b.strides[axis]);
    }

    if (continues(leader, 1, a.item_size) && continues(follower, 1, a.item_size)) {
        follower->ndim = --leader->ndim;
        follower->item_size = leader->item_size *= leader->shape[leader->ndim];
    }
}
