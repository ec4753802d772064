/* runtime.h: devices, streams, memory and loaded kernels, the same on every backend.
 *
 * Any thread may call in, with or without the GIL. Nothing touches a driver before the first hd_runtime_start
 * or hd_device_get. In the child of a fork the CPU goes on working, and a GPU that the parent had started
 * fails every call with HD_ERR_SUPPORT.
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
typedef struct hd_event hd_event;
typedef struct hd_memory hd_memory; /* one counted allocation from a device's pool */
typedef struct hd_kernel hd_kernel; /* one counted, loaded binary */

typedef struct {
    int device_count;
    const char *fallback; /* why devices are emulated though nobody asked for that, or NULL */
} hd_runtime_info;

/* The first call to succeed reads the environment and chooses the backend. It opens no device. */
hd_status hd_runtime_start(hd_runtime_info *info, hd_error *err);
/* Names more folders, parted by colons, that may hold NVIDIA's wheels or a conda environment. Call it once,
 * before anything else. `folders` must last as long as the process. */
void hd_runtime_search_in(const char *folders);

typedef struct {
    char name[256];
    int ordinal;
    int arch; /* the compute capability: 90 for 9.0 */
    size_t memory_bytes;
    uint32_t max_shared_bytes; /* static and dynamic together, for one block */
} hd_device_info;

/* Slow the first time, when it opens the device: release the GIL. */
hd_status hd_device_get(int ordinal, hd_device **device, hd_error *err);
/* The calling thread's device, or NULL if it has selected none that it can use. */
hd_device *hd_device_current(void);
void hd_device_select(hd_device *device);
const hd_device_info *hd_device_describe(const hd_device *device);
bool hd_device_is_gpu(const hd_device *device);
/* Waits for every stream, those of other libraries too. */
hd_status hd_device_wait(hd_device *device, hd_error *err);
/* The device's hd_fault[HD_FAULT_SEVERITIES], as its kernels address them. May allocate on the first call. */
hd_status hd_device_faults(hd_device *device, void **address, hd_error *err);
/* Moves a full record into `fault`, and returns whether there was one. Call it after a wait that succeeded.
 */
bool hd_device_take_fault(hd_device *device, int severity, hd_fault *fault);

/* CUDA's legacy default stream. Its work comes after all earlier work on the streams from hd_stream_new, and
 * before all their later work. */
hd_stream *hd_device_default_stream(hd_device *device);
hd_status hd_stream_new(hd_device *device, hd_stream **stream, hd_error *err);
/* Returns at once; work that is pending goes on. A default stream is left alone. */
void hd_stream_free(hd_stream *stream);
hd_device *hd_stream_device(const hd_stream *stream);
/* The driver's name for it; 0 only for a default stream. */
uintptr_t hd_stream_handle(const hd_stream *stream);
hd_status hd_stream_wait(hd_stream *stream, hd_error *err);

/* An event that was never recorded counts as done. */
hd_status hd_event_new(hd_device *device, bool timing, hd_event **event, hd_error *err);
void hd_event_free(hd_event *event);
hd_device *hd_event_device(const hd_event *event);
hd_status hd_event_record(hd_event *event, hd_stream *stream, hd_error *err);
/* Makes later work on `stream` wait for the event. The caller does not wait. */
hd_status hd_event_precede(hd_event *event, hd_stream *stream, hd_error *err);
hd_status hd_event_query(hd_event *event, bool *done, hd_error *err);
hd_status hd_event_wait(hd_event *event, hd_error *err);
/* Waits for both. */
hd_status hd_event_elapsed(hd_event *start, hd_event *end, float *milliseconds, hd_error *err);

/* `stream` is where the memory will first be used. A size of 0 is fine, and has a NULL address. */
hd_status hd_memory_new(hd_stream *stream, size_t size, hd_memory **memory, hd_error *err);
/* The quick half of hd_memory_new: it never waits, and gives NULL if the pool has nothing to offer. */
hd_memory *hd_memory_reuse(hd_stream *stream, size_t size);
void hd_memory_retain(hd_memory *memory);
/* Work that uses the memory may still be pending. Waits for the device only if the pool is full or off. */
void hd_memory_release(hd_memory *memory);
char *hd_memory_address(const hd_memory *memory);
hd_device *hd_memory_device(const hd_memory *memory);
/* Says that work just given to `stream` uses `memory`. A few nanoseconds; it cannot fail. */
void hd_memory_used(hd_memory *memory, hd_stream *stream);
/* Says that another library gets the address, and may use it on streams that we cannot see. Any work that is
 * `pending` on the memory is joined onto `stream`, so that the library has only that one to wait for. */
hd_status hd_memory_export(hd_memory *memory, hd_stream *stream, bool *pending, hd_error *err);

typedef struct {
    const char *text;  /* generated C */
    const char *entry; /* the symbol that it exports */
    bool optimize, fastmath, lineinfo;
} hd_source;

/* Looks in memory, then on disk, and compiles last. Slow: release the GIL. */
hd_status hd_kernel_get(hd_device *device, const hd_source *source, hd_kernel **kernel, hd_error *err);
/* Only for a GPU. `attribute` is a CUfunction_attribute. */
hd_status hd_kernel_attribute(hd_kernel *kernel, int attribute, int *value, hd_error *err);
hd_status hd_kernel_set_attribute(hd_kernel *kernel, int attribute, int value, hd_error *err);
/* The binary is unloaded only once the work that was launched from it is done. */
void hd_kernel_release(hd_kernel *kernel);
/* Checks the shape against the limits of the device and the kernel. A GPU only enqueues; the CPU runs to the
 * end, so release the GIL there. */
hd_status hd_kernel_launch(hd_kernel *kernel, hd_stream *stream, const hd_launch_shape *shape, void **params,
                           hd_error *err);

/* What the device's compiler makes of `source`: PTX, or the host's assembly. The caller frees `text`. */
hd_status hd_source_assembly(hd_device *device, const hd_source *source, char **text, hd_error *err);
/* NVRTC alone, for compute capability `arch` (90 for 9.0). Needs no GPU. The caller frees both results;
 * `cubin` may be NULL. */
hd_status hd_source_compile_for_gpu(const hd_source *source, int arch, char **ptx, void **cubin,
                                    size_t *cubin_size, hd_error *err);

#endif
