/* transfer.h: the parts of a copy that the host's processor does. Views here have been through
 * hd_view_simplify. */
#ifndef HD_LOOPS_TRANSFER_H
#define HD_LOOPS_TRANSFER_H

#include "runtime/view.h"

/* host_copy.c. The views do not overlap. */

/* The bytes [first, end) of the elements, counted in C order. */
void hd_host_copy_part(const hd_view *to, const hd_view *from, size_t first, size_t end);
void hd_host_copy(const hd_view *to, const hd_view *from, int threads);

/* transfer.c: between `host`, in C order, and as many bytes in a row on a GPU. */
hd_status hd_transfer(hd_stream *stream, bool upload, const hd_view *host, char *device_bytes, bool *pending,
                      hd_error *err);

#endif
