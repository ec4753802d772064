/* deferred.h: copies on a stream whose work goes into a graph. It is private to this folder. */
#ifndef HD_LOOPS_DEFERRED_H
#define HD_LOOPS_DEFERRED_H

#include "runtime/view.h"

/* Makes a view of pinned host memory one of the device's, with a reference to its `memory`. */
hd_status hd_view_map(hd_stream *stream, hd_view *view, hd_error *err);
/* Records hd_host_copy, on an emulated device. A source with no `memory` is one item, whose value is kept. */
hd_status hd_record_host_copy(hd_stream *stream, const hd_view *to, const hd_view *from, hd_error *err);

#endif
