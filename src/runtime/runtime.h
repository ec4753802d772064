/* runtime.h: devices, streams, memory and loaded kernels, the same on every backend.
 *
 * Any thread may call in, with or without the GIL. Nothing touches a driver before the first hd_runtime_start
 * or hd_device_get. In the child of a fork the CPU goes on working, and a GPU that the parent had started
 * fails every call with HD_ERR_SUPPORT.
 */
#ifndef HD_RUNTIME_RUNTIME_H
#define HD_RUNTIME_RUNTIME_H

#include "base/error.h"
#include "base/kernel_abi.h"

#include <stdbool.h>
#include <stddef.h>

enum { HD_MAX_DIMS = 32, HD_MAX_BLOCK_THREADS = 1024 };

typedef struct hd_device hd_device; /* lives as long as the process */
typedef struct hd_stream hd_stream;
typedef struct hd_event hd_event;
typedef struct hd_memory hd_memory; /* one counted block that a device's kernels can reach */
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

/* What the runtime asks of the interpreter that calls it. */
typedef struct {
    /* Lets the interpreter's other threads run until `resume`, if this thread was stopping them. */
    void *(*pause)(void);
    void (*resume)(void *paused);
    /* Asked now and then in a long wait or compilation of the main thread. True ends it with HD_ERR_HOST. */
    bool (*interrupted)(void);
} hd_interpreter;

/* Call it once, before anything else, or not at all. */
void hd_runtime_serve(const hd_interpreter *served);

typedef struct {
    char name[256];
    unsigned char uuid[16];
    int ordinal;
    int hardware; /* the driver's number for the GPU, which several devices may share */
    int arch;     /* the compute capability: 90 for 9.0 */
    size_t memory_bytes;
    uint32_t max_shared_bytes; /* static and dynamic together, for one block */
} hd_device_info;

/* Neither opens the device. `attribute` is a CUdevice_attribute; an emulated device answers as an H100 would,
 * but for its count of multiprocessors and the features that it lacks. */
hd_status hd_device_survey(int ordinal, hd_device_info *info, hd_error *err);
hd_status hd_device_attribute(int ordinal, int attribute, int *value, hd_error *err);
/* Slow the first time, when it opens the device: release the GIL. */
hd_status hd_device_get(int ordinal, hd_device **device, hd_error *err);
/* The CPU as a device of its own, whatever the backend, with one thread or with all. It starts no driver. */
enum { HD_HOST_ORDINAL = -1 };
hd_status hd_device_get_host(bool parallel, hd_device **device, hd_error *err);
/* The device if it is open, or NULL. */
hd_device *hd_device_peek(int ordinal);
/* The calling thread's device: the one that it selected, unless another library has since made a context on
 * another GPU current. NULL if there is none yet, or it is not open; `ordinal` then says which to select. */
hd_device *hd_device_current(int *ordinal);
/* Other libraries follow, by the driver's current context. NULL forgets the selection. */
void hd_device_select(hd_device *device);
const hd_device_info *hd_device_describe(const hd_device *device);
bool hd_device_is_gpu(const hd_device *device);
/* Its CUcontext. */
uintptr_t hd_device_context(const hd_device *device);
/* The pool's spare blocks do not count as free. */
hd_status hd_device_free_bytes(hd_device *device, size_t *bytes, hd_error *err);
/* Waits for every stream, those of other libraries too. */
hd_status hd_device_wait(hd_device *device, hd_error *err);
/* The same, but Ctrl-C ends it while it waits for heddle's own work. Likewise for streams and events. */
hd_status hd_device_await(hd_device *device, hd_error *err);
/* Starts or stops a profiler's capture. It does nothing if none is attached. */
hd_status hd_device_profile(hd_device *device, bool start, hd_error *err);
/* The device's hd_fault[HD_FAULT_SEVERITIES], as its kernels address them. May allocate on the first call. */
hd_status hd_device_faults(hd_device *device, void **address, hd_error *err);
/* Moves a full record into `fault`, and says whether there was one. Call it after a wait that succeeded. */
bool hd_device_take_fault(hd_device *device, int severity, hd_fault *fault);

/* The driver's handles for its default streams, beside 0. */
enum { HD_STREAM_LEGACY = 1, HD_STREAM_PER_THREAD = 2 };

/* CUDA's legacy default stream. Its work comes after all earlier work on blocking streams, and before all
 * their later work. */
hd_stream *hd_device_default_stream(hd_device *device);
/* A blocking stream. */
hd_status hd_stream_new(hd_device *device, hd_stream **stream, hd_error *err);
/* A lower `priority` is more urgent, and 0 is the least. */
hd_status hd_stream_new_with(hd_device *device, bool blocking, int priority, hd_stream **stream,
                             hd_error *err);
/* The stream that has this driver's handle; free it afterwards. 0 and HD_STREAM_LEGACY give the default
 * stream, and HD_STREAM_PER_THREAD one that only the calling thread may give work to. Another library's
 * handle is never destroyed, and is used only within calls that name the stream, so it may die at any other
 * time. It takes tens of nanoseconds for a handle that it has seen. */
hd_status hd_stream_borrow(hd_device *device, uintptr_t handle, hd_stream **stream, hd_error *err);
/* Drops a reference, and returns at once; work that is pending goes on. */
void hd_stream_free(hd_stream *stream);
hd_device *hd_stream_device(const hd_stream *stream);
/* The driver's name for it; 0 only for a default stream. */
uintptr_t hd_stream_handle(const hd_stream *stream);
bool hd_stream_is_borrowed(const hd_stream *stream);
hd_status hd_stream_describe(hd_stream *stream, bool *blocking, int *priority, hd_error *err);
hd_status hd_stream_wait(hd_stream *stream, hd_error *err);
hd_status hd_stream_await(hd_stream *stream, hd_error *err);
hd_status hd_stream_query(hd_stream *stream, bool *done, hd_error *err);
/* Makes later work on `stream` wait for all work so far on `leader`, which may be another device's. The
 * caller does not wait. */
hd_status hd_stream_follow(hd_stream *stream, hd_stream *leader, hd_error *err);

typedef struct hd_callback {
    /* `status` is the CUresult of the work before it. On a GPU it runs on a thread of the driver's, where any
     * use of a device fails. */
    void (*run)(struct hd_callback *self, int status);
} hd_callback;

/* Runs `callback` after the work so far on `stream`, and before its later work. Keep the GIL. */
hd_status hd_stream_call(hd_stream *stream, hd_callback *callback, hd_error *err);
/* How many have yet to return, on all devices. */
int hd_callbacks_pending(void);

/* Runs on a thread that called one of the functions that say so, with no lock held. */
typedef void hd_release(void *context);

/* Takes over a reference to `context`, which keeps `bytes` alive, until the work so far on `stream` is done.
 * Gives false if it needs none: the work is done, or it has one already. Only now and then does it call
 * the driver, and set `look`: hd_device_collect is then due. */
bool hd_stream_hold(hd_stream *stream, hd_release *release, void *context, size_t bytes, bool *look);
/* Runs the releases whose work is done, and gives the bytes that are still held. It never waits. */
size_t hd_device_collect(hd_device *device);

/* An event that was never recorded counts as done. */
hd_status hd_event_new(hd_device *device, bool timing, hd_event **event, hd_error *err);
void hd_event_free(hd_event *event);
hd_device *hd_event_device(const hd_event *event);
uintptr_t hd_event_handle(const hd_event *event);
hd_status hd_event_record(hd_event *event, hd_stream *stream, hd_error *err);
/* Makes later work on `stream` wait for the event. The caller does not wait. */
hd_status hd_event_precede(hd_event *event, hd_stream *stream, hd_error *err);
hd_status hd_event_query(hd_event *event, bool *done, hd_error *err);
hd_status hd_event_wait(hd_event *event, hd_error *err);
hd_status hd_event_await(hd_event *event, hd_error *err);
/* Awaits both. */
hd_status hd_event_elapsed(hd_event *start, hd_event *end, float *milliseconds, hd_error *err);

/* `stream` is where the memory will first be used. A size of 0 is fine, and has a NULL address. */
hd_status hd_memory_new(hd_stream *stream, size_t size, hd_memory **memory, hd_error *err);
/* The quick half of hd_memory_new: it never waits, and gives NULL if the pool has nothing to offer. */
hd_memory *hd_memory_reuse(hd_stream *stream, size_t size);

typedef enum {
    HD_MEMORY_DEVICE,
    HD_MEMORY_MANAGED,
    HD_MEMORY_PINNED,   /* host memory that kernels reach too */
    HD_MEMORY_PAGEABLE, /* any address that the driver does not know; all of them, on an emulated device */
} hd_memory_kind;

enum {
    HD_PINNED_WRITE_COMBINED = 1,
    HD_MANAGED_ATTACH_HOST = 2,
};

/* Pinned or managed memory, which is not pooled. It is portable and mapped. */
hd_status hd_memory_new_shared(hd_device *device, hd_memory_kind kind, unsigned flags, size_t size,
                               hd_memory **memory, hd_error *err);
/* Pins and maps the caller's host memory until the last reference is gone, and then runs `release`. */
hd_status hd_memory_register(hd_device *device, char *host, size_t size, hd_release *release, void *context,
                             hd_memory **memory, hd_error *err);

typedef struct {
    char bytes[64];
} hd_ipc_handle;

/* Names, for other processes, the allocation that has `address` at `offset`. Only a GPU has these two. */
hd_status hd_ipc_export(hd_device *device, const char *address, hd_ipc_handle *handle, size_t *offset,
                        hd_error *err);
hd_status hd_ipc_open(hd_device *device, const hd_ipc_handle *handle, hd_memory **memory, hd_error *err);
/* Another's memory, by the address that kernels use; it is not checked. `release`, which may be NULL, runs
 * once the last reference is gone and our work on the memory is done: in hd_memory_release, or else in a
 * later hd_device_collect. If this fails it does not run. */
hd_status hd_memory_wrap(hd_device *device, hd_memory_kind kind, char *address, size_t size,
                         hd_release *release, void *context, hd_memory **memory, hd_error *err);

void hd_memory_retain(hd_memory *memory);
/* Work that uses the memory may still be pending. Waits for the device only to give memory back to the
 * driver: if it is not pooled, or the pool is full. */
void hd_memory_release(hd_memory *memory);
char *hd_memory_address(const hd_memory *memory);
/* Where the host finds it, or NULL for HD_MEMORY_DEVICE. */
char *hd_memory_host_address(const hd_memory *memory);
/* As it was asked for. */
size_t hd_memory_size(const hd_memory *memory);
hd_memory_kind hd_memory_kind_of(const hd_memory *memory);
hd_device *hd_memory_device(const hd_memory *memory);
/* Says that work just given to `stream` uses `memory`. A few nanoseconds; it cannot fail. */
void hd_memory_used(hd_memory *memory, hd_stream *stream);
/* Says that another library gets the address, and may use it on streams that we cannot see. Any work that is
 * `pending` on the memory is joined onto `stream`, so that the library has only that one to wait for. */
hd_status hd_memory_export(hd_memory *memory, hd_stream *stream, bool *pending, hd_error *err);
/* The saying alone. */
void hd_memory_expose(hd_memory *memory);
/* The join alone: makes `stream`, of any device, wait for our work on the memory. */
hd_status hd_memory_join(hd_memory *memory, hd_stream *stream, bool *pending, hd_error *err);

typedef struct {
    size_t blocks, bytes;
} hd_pool_stock;

/* The blocks that wait to be reused. */
hd_pool_stock hd_pool_count(hd_device *device);
/* Gives them back to the driver, after a wait for the device. */
void hd_pool_flush(hd_device *device);
/* While the sum of the changes is positive, no release waits for the device: memory goes back to the driver
 * only if it runs out. Gives the sum. */
int hd_pool_defer(hd_device *device, int change);

typedef struct {
    hd_memory_kind kind;
    int ordinal;   /* of the device that it was allocated on; the asking device's, if it is pageable */
    char *address; /* the same byte as kernels address it; NULL if they cannot */
    char *start;   /* the allocation that holds it; NULL and 0 if that is not known */
    size_t size;
} hd_pointer_info;

/* Any value may be asked about. `device` is only the one whose context asks. */
hd_status hd_pointer_describe(hd_device *device, const void *pointer, hd_pointer_info *info, hd_error *err);
/* Whether this process has all these bytes mapped, and can read the first and the last. */
bool hd_host_can_read(const void *start, size_t size);

typedef struct {
    const char *text;  /* generated C */
    const char *entry; /* the symbol that it exports */
    bool optimize, fastmath, lineinfo;
    bool hurry;       /* on the CPU, optimize only lightly */
    bool cooperative; /* all the blocks of a launch must be resident at once */

    /* Only for a GPU. Relocatable code that is loaded is first linked to `links`. */
    bool relocatable, lto;
    const struct hd_link_input *links;
    int link_count, max_registers;
} hd_source;

/* Looks in memory, then on disk, and compiles last. Slow: release the GIL. */
hd_status hd_kernel_get(hd_device *device, const hd_source *source, hd_kernel **kernel, hd_error *err);
/* Whether the CPU's compiler is known to be too old for gangs. That shows only when it rejects a source, so
 * after a failure ask again. */
bool hd_device_needs_lone_threads(const hd_device *device);
/* Only for a GPU. `attribute` is a CUfunction_attribute. */
hd_status hd_kernel_attribute(hd_kernel *kernel, int attribute, int *value, hd_error *err);
hd_status hd_kernel_set_attribute(hd_kernel *kernel, int attribute, int value, hd_error *err);
/* 0 for a block that no kernel can have, so that any kernel will do to refuse it. */
static inline uint32_t hd_block_threads(const hd_launch_shape *shape)
{
    uint32_t threads = shape->block[0] * shape->block[1] * shape->block[2];
    return threads <= HD_MAX_BLOCK_THREADS ? threads : 0;
}

/* In a block. On a GPU, a kernel that takes many registers gets fewer than HD_MAX_BLOCK_THREADS. */
uint32_t hd_kernel_most_threads(const hd_kernel *kernel);
void hd_kernel_retain(hd_kernel *kernel);
/* The binary is unloaded only once the work that was launched from it is done. */
void hd_kernel_release(hd_kernel *kernel);
/* Checks the shape against the limits of the device and the kernel. A GPU only enqueues; the CPU runs to the
 * end, so release the GIL there. */
hd_status hd_kernel_launch(hd_kernel *kernel, hd_stream *stream, const hd_launch_shape *shape, void **params,
                           hd_error *err);

/* This thread's launches on the CPU end soon after hd_preempt(flag), leaving their work undone. NULL: never.
 */
void hd_stop_cpu_launches_at(const volatile int *flag);
/* While this is on, other threads do this thread's launches on the CPU, and it runs the interpreter's signal
 * handlers meanwhile. One that raises stops the launch, with HD_ERR_HOST. It costs a launch some
 * microseconds. */
void hd_attend_cpu_launches(bool on);
/* How many blocks of that size the device holds at once, which is the limit of a cooperative launch. */
hd_status hd_kernel_resident_blocks(hd_kernel *kernel, uint32_t threads, uint32_t shared_bytes,
                                    uint32_t *blocks, hd_error *err);

/* What the device's compiler makes of `source`: PTX, or the host's assembly. The caller frees `text`. */
hd_status hd_source_assembly(hd_device *device, const hd_source *source, char **text, hd_error *err);
/* NVRTC alone, for compute capability `arch` (90 for 9.0). Needs no GPU. The caller frees both results;
 * `cubin` may be NULL, and is LTO IR if the source asks for that. */
hd_status hd_source_compile_for_gpu(const hd_source *source, int arch, char **ptx, void **cubin,
                                    size_t *cubin_size, hd_error *err);

#endif
