/* copy.h: copies, casts and fills between any two layouts, on the host or on a stream's device.
 *
 * The two views have one shape; a source broadcasts by strides of 0, so a fill is a copy from one item on the
 * host. Only `to`'s own elements are written, and overlap is fine. The work is ordered on `stream`, and on
 * the default stream of any other device whose memory it uses. All of these may wait or compile: release the
 * GIL. Ctrl-C ends a long one on the CPU part of the way, with HD_ERR_HOST.
 */
#ifndef HD_LOOPS_COPY_H
#define HD_LOOPS_COPY_H

#include "runtime/view.h"

/* Copies between views whose items have one size. When it returns, no host memory is in use any more. */
hd_status hd_view_copy(hd_stream *stream, const hd_view *to, const hd_view *from, hd_error *err);
/* Copies as hd_view_copy does, but need not wait for pinned host memory. If it sets `*pending`, that memory
 * is in use until `stream` has done the copy. */
hd_status hd_view_copy_async(hd_stream *stream, const hd_view *to, const hd_view *from, bool *pending,
                             hd_error *err);

/* On a stream whose work goes into a graph, a side on the host must be pinned memory, given to
 * hd_view_copy_async; or else a source that is one number, which the graph then keeps. */
bool hd_view_is_pinned(hd_device *device, const hd_view *view);
bool hd_view_is_one_number(const hd_view *view);

/* A type of number, in this machine's byte order. `kind` is NumPy's, one of "biufc", or 'B' for bfloat16. */
typedef struct {
    char kind;
    int size;
} hd_element;

/* Whether hd_view_cast supports this type, as a source or as a destination. */
bool hd_can_cast(hd_element element);
/* Converts as NumPy's astype does. A float that is out of an integer's range is converted as in a kernel. */
hd_status hd_view_cast(hd_stream *stream, const hd_view *to, hd_element to_element, const hd_view *from,
                       hd_element from_element, hd_error *err);

#endif
