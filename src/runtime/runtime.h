/* runtime.h: devices, streams, memory and loaded kernels, the same on every backend.
 *
 * Any thread may call in, with or without the GIL. Nothing touches a driver before the first hd_device_get.
 */
#ifndef HD_RUNTIME_RUNTIME_H
#define HD_RUNTIME_RUNTIME_H

#include "base/error.h"
#include "runtime/kernel_abi.h"

#include <stdbool.h>
#include <stddef.h>

enum { HD_MAX_DIMS = 32 };

typedef struct hd_device hd_device; /* lives as long as the process */
typedef struct hd_stream hd_stream;
typedef struct hd_memory hd_memory; /* one counted allocation from a device's pool */
typedef struct hd_kernel hd_kernel; /* one counted, loaded binary */

bool hd_device_is_gpu(const hd_device *device);
hd_device *hd_stream_device(const hd_stream *stream);
/* The device's hd_fault[HD_FAULT_SEVERITIES], as its kernels address them. May allocate on the first call. */
hd_status hd_device_faults(hd_device *device, void **address, hd_error *err);

/* `stream` is where the memory will first be used. A size of 0 is fine, and has a NULL address. */
hd_status hd_memory_new(hd_stream *stream, size_t size, hd_memory **memory, hd_error *err);
void hd_memory_release(hd_memory *memory);
char *hd_memory_address(const hd_memory *memory);
/* Says that work just given to `stream` uses `memory`. A few nanoseconds; it cannot fail. */
void hd_memory_used(hd_memory *memory, hd_stream *stream);

/* Both are ordered on `stream`, and are done with the pageable `host` when they return. */
hd_status hd_copy_to_device(hd_stream *stream, hd_memory *to, size_t offset, const void *host, size_t size,
                            hd_error *err);
hd_status hd_copy_to_host(hd_stream *stream, void *host, hd_memory *from, size_t offset, size_t size,
                          hd_error *err);

typedef struct {
    const char *text;  /* generated C */
    const char *entry; /* the symbol that it exports */
    bool optimize, fastmath, lineinfo;
} hd_source;

/* Looks in memory, then on disk, and compiles last. Slow: release the GIL. */
hd_status hd_kernel_get(hd_device *device, const hd_source *source, hd_kernel **kernel, hd_error *err);
/* The binary is unloaded only once the work that was launched from it is done. */
void hd_kernel_release(hd_kernel *kernel);
/* Checks the shape against the limits of the device and the kernel. A GPU only enqueues; the CPU runs to the
 * end, so release the GIL there. */
hd_status hd_kernel_launch(hd_kernel *kernel, hd_stream *stream, const hd_launch_shape *shape, void **params,
                           hd_error *err);

/* What the device's compiler makes of `source`: PTX, or the host's assembly. The caller frees `text`. */
hd_status hd_source_assembly(hd_device *device, const hd_source *source, char **text, hd_error *err);
/* NVRTC alone, for compute capability `arch` (90 for 9.0). Needs no GPU. The caller frees both results. */
hd_status hd_source_compile_for_gpu(const hd_source *source, int arch, char **ptx, void **cubin,
                                    size_t *cubin_size, hd_error *err);

#endif
