/* peer.h: copies that reach into another device's memory. */
#ifndef HD_LOOPS_PEER_H
#define HD_LOOPS_PEER_H

#include "runtime/view.h"

static inline bool hd_view_is_far(const hd_view *view, const hd_stream *stream)
{
    return view->memory && hd_memory_device(view->memory) != hd_stream_device(stream);
}

/* As hd_view_copy, for views that are not empty. */
hd_status hd_copy_across(hd_stream *stream, const hd_view *to, const hd_view *from, hd_error *err);

#endif
