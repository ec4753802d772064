/* transfer.h: the parts of a copy that the host's processor does. Views here have been through
 * hd_view_simplify. */
#ifndef HD_LOOPS_TRANSFER_H
#define HD_LOOPS_TRANSFER_H

#include "runtime/view.h"

/* host_copy.c. The views do not overlap. */

/* The bytes [first, end) of the elements, counted in C order. */
void hd_host_copy_part(const hd_view *to, const hd_view *from, size_t first, size_t end);
hd_status hd_host_copy(const hd_view *to, const hd_view *from, int threads, hd_error *err);
/* As memcpy, but it writes past the cache, and so need not read the destination first. */
void hd_host_copy_uncached(char *to, const char *from, size_t size);

/* transfer.c: between `host`, in C order, and as many bytes in a row on a GPU. */
hd_status hd_transfer(hd_stream *stream, bool upload, const hd_view *host, char *device_bytes, bool *pending,
                      hd_error *err);
/* upload.c, download.c: the same through pinned buffers. Both are done with `host` when they return. */
hd_status hd_upload_by_stages(hd_stream *stream, const hd_view *host, char *device_bytes, hd_error *err);
hd_status hd_download_by_stages(hd_stream *stream, const hd_view *host, const char *device_bytes,
                                hd_error *err);

#endif
