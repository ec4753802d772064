/* peer.h: copies that reach into another device's memory. */
#ifndef HD_LOOPS_PEER_H
#define HD_LOOPS_PEER_H

#include "runtime/view.h"

/* Whether the view is in the memory of another device than the stream's. */
static inline bool hd_view_is_on_peer(const hd_view *view, const hd_stream *stream)
{
    return view->memory && hd_memory_device(view->memory) != hd_stream_device(stream);
}

/* Does hd_view_copy for views that are not empty, and of which at least one is on another device. */
hd_status hd_copy_across(hd_stream *stream, const hd_view *to, const hd_view *from, hd_error *err);

#endif
