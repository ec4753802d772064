/* context.h: calling the driver in a device's context. It is private to this folder. */
#ifndef HD_BACKENDS_CUDA_CONTEXT_H
#define HD_BACKENDS_CUDA_CONTEXT_H

#include "backends/cuda/driver.h"
#include "runtime/device.h"

/* Makes the device's context current, and sets `*theirs` to the context that `leave` must restore, or NULL.
 * It asks the driver for the current one each time, since other libraries change it. A thread that had none
 * is left with the first device's, so that merely using an array never moves it to another GPU. */
static inline hd_status enter(const hd_device *device, hd_cu_context *theirs, hd_error *err)
{
    *theirs = NULL;
    if (hd_driver.left_in_parent)
        return hd_fail_after_fork(err);
    if (hd_in_callback())
        return hd_fail(err, HD_ERR_VALUE,
                       "a stream's callback cannot use a device: hand the work to another thread");
    hd_cu_context current = NULL;
    hd_driver.cuCtxGetCurrent(&current);
    if (current == device->handle)
        return HD_OK;
    const hd_device *first = current ? NULL : hd_device_peek(0);
    *theirs = first ? first->handle : current;
    hd_cu_result result = hd_driver.cuCtxSetCurrent(device->handle);
    return result ? hd_driver_fail(result, "cuCtxSetCurrent", err) : HD_OK;
}

/* Restores the context that `enter` replaced, and turns the `result` of the driver's `call` into a status. */
static inline hd_status leave(hd_cu_context theirs, hd_cu_result result, const char *call, hd_error *err)
{
    if (theirs)
        hd_driver.cuCtxSetCurrent(theirs);
    return result ? hd_driver_fail(result, call, err) : HD_OK;
}

/* While any library captures a graph, the driver by default refuses allocations, queries and waits that have
 * nothing to do with it, and spoils the capture. In the relaxed mode it allows them, to this thread. */
static inline hd_cu_capture_mode relax(void)
{
    hd_cu_capture_mode mode = HD_CU_STREAM_CAPTURE_MODE_RELAXED;
    hd_driver.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

static inline hd_cu_result restore_mode(hd_cu_capture_mode mode, hd_cu_result result)
{
    hd_driver.cuThreadExchangeStreamCaptureMode(&mode);
    return result;
}

/* Calls the driver in the device's context, and returns from the caller if that fails. */
#define TRY_ON(device, function, ...)                                                                 \
    do {                                                                                              \
        hd_cu_context theirs_;                                                                        \
        HD_TRY(enter(device, &theirs_, err));                                                         \
        hd_cu_capture_mode mode_ = relax();                                                           \
        HD_TRY(leave(theirs_, restore_mode(mode_, hd_driver.function(__VA_ARGS__)), #function, err)); \
    } while (0)

/* Does TRY_ON for a function that adds work to a stream. That blocks if the stream is full, so it lets the
 * stream's callbacks have the interpreter meanwhile. */
#define ENQUEUE(device, function, ...)                          \
    do {                                                        \
        hd_cu_context theirs_;                                  \
        HD_TRY(enter(device, &theirs_, err));                   \
        void *paused_ = hd_pause_for_callbacks();               \
        hd_cu_result result_ = hd_driver.function(__VA_ARGS__); \
        hd_interpreter_resume(paused_);                         \
        HD_TRY(leave(theirs_, result_, #function, err));        \
    } while (0)

/* Calls a function of the driver that needs no context, and returns from the caller if that fails. */
#define TRY(function, ...) HD_TRY(leave(NULL, hd_driver.function(__VA_ARGS__), #function, err))

/* Calls the driver to free `object`, and ignores a failure: nobody can act on one, and at exit the driver may
 * be gone already. */
#define DISPOSE(device, function, object)                                                      \
    do {                                                                                       \
        hd_error ignored_;                                                                     \
        hd_cu_context theirs_;                                                                 \
        if (enter(device, &theirs_, &ignored_) != HD_OK)                                       \
            break;                                                                             \
        hd_cu_capture_mode mode_ = relax();                                                    \
        leave(theirs_, restore_mode(mode_, hd_driver.function(object)), #function, &ignored_); \
    } while (0)

/* Fails unless the device is a GPU, which the `feature` needs. */
static inline hd_status hd_cuda_require(const hd_device *device, const char *feature, hd_error *err)
{
    if (device->backend->is_gpu)
        return HD_OK;
    return hd_fail(err, HD_ERR_SUPPORT, "%s needs a GPU, and device %d is emulated on the CPU", feature,
                   device->info.ordinal);
}

static inline hd_cu_address address_of(const void *pointer)
{
    return (uintptr_t)pointer;
}

static inline void *pointer_to(hd_cu_address address)
{
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): the host never follows it
}

/* These are entries of hd_backend; runtime/backend.h describes them. */
void hd_cuda_ipc_close(hd_device *device, char *address);
hd_status hd_cuda_graph_build(hd_graph *graph, hd_error *err);
hd_status hd_cuda_graph_launch(const hd_graph *graph, hd_stream *stream, hd_error *err);
void hd_cuda_graph_free(hd_graph *graph);
hd_capture_state hd_cuda_capture_state(hd_stream *stream, bool counts_nodes);
hd_status hd_cuda_capture_begin(hd_stream *stream, hd_error *err);
hd_status hd_cuda_capture_end(hd_stream *stream, void **native, hd_error *err);
void hd_cuda_native_free(hd_device *device, void *native);
hd_status hd_cuda_capture_attach(hd_stream *stream, hd_release *expire, void *context, hd_error *err);
hd_status hd_cuda_capture_add(hd_stream *stream, const struct hd_node *node, hd_error *err);

enum { HD_MOST_LAUNCH_ATTRIBUTES = 2 };
/* cuda_source.c: writes the driver's form of the options, and returns how many attributes that takes. */
int hd_cuda_launch_attributes(const hd_launch_options *options, struct hd_cu_launch_attribute *attributes);

#endif
