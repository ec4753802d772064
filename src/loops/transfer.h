/* transfer.h: the parts of a copy that the host's processor does. Views here have been through
 * hd_view_simplify. */
#ifndef HD_LOOPS_TRANSFER_H
#define HD_LOOPS_TRANSFER_H

#include "runtime/view.h"

/* Copies the bytes [first, end) of the elements, counted in C order. The views are on the host, and do not
 * overlap. */
void hd_host_copy_part(const hd_view *to, const hd_view *from, size_t first, size_t end);
/* Copies between views on the host that do not overlap, on up to `threads` threads. */
hd_status hd_host_copy(const hd_view *to, const hd_view *from, int threads, hd_error *err);
/* Copies as memcpy does, but writes past the cache, and so need not read the destination first. */
void hd_host_copy_uncached(char *to, const char *from, size_t size);

/* Uploads or downloads between the elements of `host`, in C order, and contiguous bytes on a GPU. It sets
 * `*pending` if `host` is pinned and stays in use until the stream has done the copy. */
hd_status hd_transfer(hd_stream *stream, bool upload, const hd_view *host, char *device_bytes, bool *pending,
                      hd_error *err);
/* These transfer as hd_transfer does, but always through heddle's own pinned buffers, the stages. `host` is
 * no longer in use when they return. */
hd_status hd_upload_by_stages(hd_stream *stream, const hd_view *host, char *device_bytes, hd_error *err);
hd_status hd_download_by_stages(hd_stream *stream, const hd_view *host, const char *device_bytes,
                                hd_error *err);

#endif
