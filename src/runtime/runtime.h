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
typedef struct hd_memory hd_memory; /* a reference-counted block that a device's kernels can reach */
typedef struct hd_kernel hd_kernel; /* a reference-counted, loaded binary */

typedef struct {
    int device_count;
    const char *fallback; /* why devices are emulated though nobody asked for that, or NULL */
} hd_runtime_info;

/* The first call to succeed reads the environment and chooses the backend. It opens no device. */
hd_status hd_runtime_start(hd_runtime_info *info, hd_error *err);
/* Names more folders, with colons between them, that may hold NVIDIA's wheels or a conda environment. Call it
 * once, before anything else. `folders` must last as long as the process. */
void hd_runtime_search_in(const char *folders);

/* What the runtime asks of the interpreter that calls it. */
typedef struct {
    /* Lets the interpreter's other threads run until `resume`, if this thread was stopping them. */
    void *(*pause)(void);
    void (*resume)(void *paused);
    /* The main thread asks this now and then in a long wait or compilation, which true ends with
     * HD_ERR_HOST. */
    bool (*interrupted)(void);
    /* Whether another library is capturing its current stream on the device, for this thread. */
    bool (*is_capturing)(hd_device *device);
} hd_interpreter;

/* Registers the interpreter. Call it once, before anything else, or not at all. */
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

/* Describes a device without opening it. */
hd_status hd_device_survey(int ordinal, hd_device_info *info, hd_error *err);
/* Reads a CUdevice_attribute without opening the device. An emulated device answers as an H100 would, except
 * for its count of multiprocessors and the features that it lacks. */
hd_status hd_device_attribute(int ordinal, int attribute, int *value, hd_error *err);
/* Gives the device of that number. The first call opens it, which is slow: release the GIL. */
hd_status hd_device_get(int ordinal, hd_device **device, hd_error *err);
enum { HD_HOST_ORDINAL = -1 };
/* Gives the CPU as a device of its own, whatever the backend, with one thread or with all. It starts no
 * driver. That device's ordinal is HD_HOST_ORDINAL. */
hd_status hd_device_get_host(bool parallel, hd_device **device, hd_error *err);
/* The device if it is open, or NULL. */
hd_device *hd_device_peek(int ordinal);
/* The calling thread's device: the one that it selected, unless another library has since made a context on
 * another GPU current. NULL if there is none yet, or it is not open; `ordinal` then says which to select. */
hd_device *hd_device_current(int *ordinal);
/* Selects the calling thread's device, and makes its context current, so that other libraries follow. NULL
 * forgets the selection. */
void hd_device_select(hd_device *device);
const hd_device_info *hd_device_describe(const hd_device *device);
bool hd_device_is_gpu(const hd_device *device);
/* The device's CUcontext. */
uintptr_t hd_device_context(const hd_device *device);
/* Gives the device's free memory, which does not include the pool's spare blocks. */
hd_status hd_device_free_bytes(hd_device *device, size_t *bytes, hd_error *err);
/* Waits for every stream, those of other libraries too. */
hd_status hd_device_wait(hd_device *device, hd_error *err);
/* Does hd_device_wait, but Ctrl-C can end it while heddle's own work is running. hd_stream_await and
 * hd_event_await differ from their _wait functions in the same way. */
hd_status hd_device_await(hd_device *device, hd_error *err);
/* Starts or stops a profiler's capture. It does nothing if none is attached. */
hd_status hd_device_profile(hd_device *device, bool start, hd_error *err);
/* Gives the address at which kernels find the device's hd_fault[HD_FAULT_SEVERITIES]. The first call
 * allocates them. */
hd_status hd_device_faults(hd_device *device, void **address, hd_error *err);
/* Moves the fault of that severity into `fault`, and says whether there was one. Call it after a wait that
 * succeeded. */
bool hd_device_take_fault(hd_device *device, int severity, hd_fault *fault);

/* The driver's handles for its default streams, beside 0. */
enum { HD_STREAM_LEGACY = 1, HD_STREAM_PER_THREAD = 2 };

/* CUDA's legacy default stream. Its work comes after all earlier work on blocking streams, and before all
 * their later work. */
hd_stream *hd_device_default_stream(hd_device *device);
/* Makes a blocking stream. */
hd_status hd_stream_new(hd_device *device, hd_stream **stream, hd_error *err);
/* Makes a stream of either kind. A lower `priority` is more urgent, and 0 is the least urgent. */
hd_status hd_stream_new_with(hd_device *device, bool blocking, int priority, hd_stream **stream,
                             hd_error *err);
/* Gives the stream that has this handle of the driver's; free it afterwards. 0 and HD_STREAM_LEGACY give the
 * default stream, and HD_STREAM_PER_THREAD one that only the calling thread may give work to. Another
 * library's stream is "borrowed": we never destroy its handle, and use that only within calls that name the
 * stream, so its owner may destroy it at any other time. A handle that has been seen before takes tens of
 * nanoseconds. */
hd_status hd_stream_borrow(hd_device *device, uintptr_t handle, hd_stream **stream, hd_error *err);
/* Drops a reference, and returns at once; work that is pending goes on. */
void hd_stream_free(hd_stream *stream);
hd_device *hd_stream_device(const hd_stream *stream);
/* The driver's handle for the stream, which is 0 only for a default stream. */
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
/* The number of callbacks that have yet to return, on all devices. */
int hd_callbacks_pending(void);

/* Lets go of something that the runtime was keeping alive. It runs with no lock held, within one of the
 * functions that say that they run releases. */
typedef void hd_release(void *context);

/* Holds `context`, which keeps `bytes` alive, until the work so far on `stream` is done, and then runs
 * `release`. If it returns true, the caller must give it a reference to `context`. It returns false if it
 * needs none, since the work is done or it holds one already. Only now and then does it ask the driver about
 * progress; it then sets `*look`, and the caller should call hd_device_collect. */
bool hd_stream_hold(hd_stream *stream, hd_release *release, void *context, size_t bytes, bool *look);
/* Runs the releases whose work is done, and gives the bytes that are still held. It never waits. */
size_t hd_device_collect(hd_device *device);

typedef struct {
    char bytes[64];
} hd_ipc_handle;

/* An event that was never recorded counts as done. */
hd_status hd_event_new(hd_device *device, bool timing, hd_event **event, hd_error *err);
/* Makes an untimed event, and the `handle` by which hd_ipc_event_open gives it to other processes. On an
 * emulated device every event is done, so nothing need be shared. */
hd_status hd_ipc_event_new(hd_device *device, hd_event **event, hd_ipc_handle *handle, hd_error *err);
hd_status hd_ipc_event_open(hd_device *device, const hd_ipc_handle *handle, hd_event **event, hd_error *err);
void hd_event_free(hd_event *event);
hd_device *hd_event_device(const hd_event *event);
uintptr_t hd_event_handle(const hd_event *event);
hd_status hd_event_record(hd_event *event, hd_stream *stream, hd_error *err);
/* Makes later work on `stream` wait for the event. The caller does not wait. */
hd_status hd_stream_wait_event(hd_event *event, hd_stream *stream, hd_error *err);
hd_status hd_event_query(hd_event *event, bool *done, hd_error *err);
hd_status hd_event_wait(hd_event *event, hd_error *err);
hd_status hd_event_await(hd_event *event, hd_error *err);
/* Waits for both events, as hd_event_await does, and gives the time between them. */
hd_status hd_event_elapsed(hd_event *start, hd_event *end, float *milliseconds, hd_error *err);

/* Takes device memory from the pool, or else from the driver. `stream` is where it will first be used. A size
 * of 0 is fine, and has a NULL address. */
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

/* Allocates pinned or managed memory, which is not pooled. Pinned memory is portable and mapped. */
hd_status hd_memory_new_shared(hd_device *device, hd_memory_kind kind, unsigned flags, size_t size,
                               hd_memory **memory, hd_error *err);
/* Pins and maps the caller's host memory until the last reference is gone, and then runs `release`. */
hd_status hd_memory_register(hd_device *device, char *host, size_t size, hd_release *release, void *context,
                             hd_memory **memory, hd_error *err);

/* Gives a handle by which other processes can open the allocation that holds `address`, and the `offset` of
 * the address in it. This and hd_ipc_open need a GPU. */
hd_status hd_ipc_export(hd_device *device, const char *address, hd_ipc_handle *handle, size_t *offset,
                        hd_error *err);
hd_status hd_ipc_open(hd_device *device, const hd_ipc_handle *handle, hd_memory **memory, hd_error *err);
/* Wraps memory that someone else owns, given by the address that kernels use, which is not checked.
 * `release`, which may be NULL, runs once the last reference is gone and our work on the memory is done: in
 * hd_memory_release, or else in a later hd_device_collect. It does not run if this call fails. */
hd_status hd_memory_wrap(hd_device *device, hd_memory_kind kind, char *address, size_t size,
                         hd_release *release, void *context, hd_memory **memory, hd_error *err);
/* Does hd_memory_wrap for memory that `release` frees. So if another library was given the address, `release`
 * runs only after a wait for the whole device. */
hd_status hd_memory_adopt(hd_device *device, hd_memory_kind kind, char *address, size_t size,
                          hd_release *release, void *context, hd_memory **memory, hd_error *err);

/* Notes that the owner of wrapped memory orders its reuse after our work. So neither pending work nor another
 * library's graph keeps it alive. */
void hd_memory_leave_to_owner(hd_memory *memory);
void hd_memory_retain(hd_memory *memory);
/* Drops a reference, even while work that uses the memory is pending. It waits for the device only to give
 * memory back to the driver: if the block is not pooled, or the pool is full. */
void hd_memory_release(hd_memory *memory);
char *hd_memory_address(const hd_memory *memory);
/* The address at which the host finds the memory, or NULL for HD_MEMORY_DEVICE. */
char *hd_memory_host_address(const hd_memory *memory);
/* The size that was asked for, which the pool may have rounded up. */
size_t hd_memory_size(const hd_memory *memory);
hd_memory_kind hd_memory_kind_of(const hd_memory *memory);
hd_device *hd_memory_device(const hd_memory *memory);
/* Notes that work just given to `stream` uses `memory`. It takes a few nanoseconds, and cannot fail. */
void hd_memory_used(hd_memory *memory, hd_stream *stream);
/* Readies the memory for another library, by hd_memory_expose and then hd_memory_join. That library then has
 * only `stream` to wait for. */
hd_status hd_memory_export(hd_memory *memory, hd_stream *stream, bool *pending, hd_error *err);
/* Notes that another library has the address, and may use it on streams that we cannot see. The pool then
 * waits for the whole device before it reuses the block. */
void hd_memory_expose(hd_memory *memory);
/* Whether only a call of ours can change the memory: neither the host, another library nor a graph reaches
 * it.
 */
bool hd_memory_is_private(const hd_memory *memory);
/* Whether the caller's reference is the only one. */
bool hd_memory_is_last_reference(const hd_memory *memory);
/* Makes `stream`, of any device, wait for our work on the memory. `pending` says whether any of that may
 * still be running. */
hd_status hd_memory_join(hd_memory *memory, hd_stream *stream, bool *pending, hd_error *err);

typedef struct {
    size_t blocks, bytes;
} hd_pool_stock;

/* Counts the spare blocks, which wait in the pool to be reused. */
hd_pool_stock hd_pool_count(hd_device *device);
/* Gives all spare blocks back to the driver, after a wait for the device. */
void hd_pool_flush(hd_device *device);
/* Adds `change` to a count, and returns that. While the count is positive, no release waits for the device:
 * memory goes back to the driver only if it runs out. */
int hd_pool_defer(hd_device *device, int change);

typedef struct {
    hd_memory_kind kind;
    int ordinal;   /* of the device that it was allocated on; the asking device's, if it is pageable */
    char *address; /* the same byte as kernels address it; NULL if they cannot */
    char *start;   /* the allocation that holds it; NULL and 0 if that is not known */
    size_t size;
} hd_pointer_info;

/* Finds what `pointer`, which may have any value, points into. `device` is only the one whose context asks
 * the driver. */
hd_status hd_pointer_describe(hd_device *device, const void *pointer, hd_pointer_info *info, hd_error *err);
/* Whether this process has all these bytes mapped, and can read the first and the last. */
bool hd_host_can_read(const void *start, size_t size);

/* Emitted C, and how to compile it. */
typedef struct {
    const char *text;  /* generated C */
    const char *entry; /* the symbol that it exports */
    bool optimize, fastmath, lineinfo;
    bool bulky;       /* on the CPU, optimize only lightly, since the text is too large for more */
    bool cooperative; /* all the blocks of a launch must be resident at once */

    /* These fields are only for a GPU. Relocatable code is linked to `links` before it is loaded. */
    bool relocatable, lto;
    const struct hd_link_input *links;
    int link_count, max_registers;
} hd_source;

/* Gives the loaded kernel for `source`. It looks in memory, then on disk, and compiles last, so it may be
 * slow: release the GIL. */
hd_status hd_kernel_get(hd_device *device, const hd_source *source, hd_kernel **kernel, hd_error *err);
/* Whether the CPU's compiler is known to be too old for gangs, so that threads must run one by one. That
 * shows only when it rejects a source, so ask again after a failure. */
bool hd_device_needs_lone_threads(const hd_device *device);
/* These read and set a CUfunction_attribute, and need a GPU. */
hd_status hd_kernel_attribute(hd_kernel *kernel, int attribute, int *value, hd_error *err);
hd_status hd_kernel_set_attribute(hd_kernel *kernel, int attribute, int value, hd_error *err);
/* The number of threads in a block. It is 0 for a block that no kernel can have, so that any variant will do
 * to refuse the launch. */
static inline uint32_t hd_block_threads(const hd_launch_shape *shape)
{
    uint32_t threads = shape->block[0] * shape->block[1] * shape->block[2];
    return threads <= HD_MAX_BLOCK_THREADS ? threads : 0;
}

/* The most threads that a block may have. On a GPU, a kernel that takes many registers gets fewer than
 * HD_MAX_BLOCK_THREADS. */
uint32_t hd_kernel_most_threads(const hd_kernel *kernel);
void hd_kernel_retain(hd_kernel *kernel);
/* Drops a reference. The binary is unloaded only once the work that was launched from it is done. */
void hd_kernel_release(hd_kernel *kernel);
/* Launches, after checking the shape against the limits of the device and the kernel. A GPU only enqueues the
 * work; the CPU runs it to the end, so release the GIL there. */
hd_status hd_kernel_launch(hd_kernel *kernel, hd_stream *stream, const hd_launch_shape *shape, void **params,
                           hd_error *err);

/* Makes this thread's launches on the CPU end soon after hd_preempt(flag), with their work undone. With NULL,
 * nothing ends them. */
void hd_stop_cpu_launches_at(const volatile int *flag);
/* While this is on, other threads do this thread's launches on the CPU, and it runs the interpreter's signal
 * handlers meanwhile. One that raises stops the launch, with HD_ERR_HOST. It costs a launch some
 * microseconds. */
void hd_attend_cpu_launches(bool on);
/* How many blocks of that size the device holds at once, which is the limit of a cooperative launch. */
hd_status hd_kernel_resident_blocks(hd_kernel *kernel, uint32_t threads, uint32_t shared_bytes,
                                    uint32_t *blocks, hd_error *err);

/* Gives what the device's compiler makes of `source`: PTX, or the host's assembly. The caller frees
 * `text`. */
hd_status hd_source_assembly(hd_device *device, const hd_source *source, char **text, hd_error *err);
/* Compiles with NVRTC alone, for compute capability `arch` (90 for 9.0), and needs no GPU. The caller frees
 * both results; `cubin` may be NULL, and is LTO IR if the source asks for that. */
hd_status hd_source_compile_for_gpu(const hd_source *source, int arch, char **ptx, void **cubin,
                                    size_t *cubin_size, hd_error *err);

#endif
