/* view.h: strided arrays, in host or device memory.
 *
 * A view owns nothing. All but hd_view_check expect a view that has passed it, or one cut from such a view.
 */
#ifndef HD_RUNTIME_VIEW_H
#define HD_RUNTIME_VIEW_H

#include "runtime/runtime.h"

typedef struct {
    hd_memory *memory; /* NULL on the host */
    char *data;        /* element [0, ..., 0] */
    ptrdiff_t item_size;
    int ndim;
    ptrdiff_t shape[HD_MAX_DIMS], strides[HD_MAX_DIMS]; /* strides are in bytes, and may be 0 or negative */
} hd_view;

typedef enum { HD_ORDER_C, HD_ORDER_F } hd_order;

/* The bytes that a view's elements lie among: `size` of them, from `start` (at most 0) after its `data`. */
typedef struct {
    ptrdiff_t start, size;
} hd_span;

/* Refuses a negative length, and a shape or strides whose arithmetic would overflow. */
hd_status hd_view_check(const hd_view *view, hd_error *err);
ptrdiff_t hd_view_count(const hd_view *view);
hd_span hd_view_span(const hd_view *view);
/* As NumPy decides it: an axis of length 1 may have any stride, and an empty view is contiguous. */
bool hd_view_is_contiguous(const hd_view *view, hd_order order);

/* Sets positive strides that leave no gaps, in `order`. */
void hd_view_pack(hd_view *view, hd_order order);
/* Sets positive strides that leave no gaps, and keeps the axes in their order in memory. A view that
 * broadcasts gets C order. */
void hd_view_repack(hd_view *view);

/* Drops the axes of length 1. */
void hd_view_squeeze(hd_view *view);
/* Rewrites two non-empty views of one shape so that they pair the same bytes by as few axes and as large
 * items as can be. Afterwards `leader` has no negative stride, and its largest stride comes first. */
void hd_view_simplify(hd_view *leader, hd_view *follower);

/* Appends an axis. The caller knows that the view has room for it. */
static inline void hd_view_add_axis(hd_view *view, ptrdiff_t length, ptrdiff_t stride)
{
    view->shape[view->ndim] = length;
    view->strides[view->ndim++] = stride;
}

#endif
