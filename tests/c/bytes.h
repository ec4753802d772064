/* bytes.h: the start of a device's block, to and from the host. */
#ifndef HD_TESTS_BYTES_H
#define HD_TESTS_BYTES_H

#include "check.h"
#include "loops/copy.h"

static inline hd_status upload(hd_stream *stream, hd_memory *to, void *from, ptrdiff_t size)
{
    return hd_view_copy(stream, &(hd_view){to, hd_memory_address(to), .item_size = size},
                        &(hd_view){NULL, from, .item_size = size}, &err);
}

static inline hd_status download(hd_stream *stream, void *to, hd_memory *from, ptrdiff_t size)
{
    return hd_view_copy(stream, &(hd_view){NULL, to, .item_size = size},
                        &(hd_view){from, hd_memory_address(from), .item_size = size}, &err);
}

#endif
