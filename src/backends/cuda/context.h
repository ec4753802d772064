/* context.h: calling the driver in a device's context. It is private to this folder. */
#ifndef HD_BACKENDS_CUDA_CONTEXT_H
#define HD_BACKENDS_CUDA_CONTEXT_H

#include "backends/cuda/driver.h"
#include "runtime/device.h"

/* A thread's context is the driver's to know, since other libraries change it. One of theirs is put back
 * afterwards. A thread that had none gets the first device's, so that no mere use of an array moves it to
 * another GPU. */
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

static inline hd_status leave(hd_cu_context theirs, hd_cu_result result, const char *call, hd_error *err)
{
    if (theirs)
        hd_driver.cuCtxSetCurrent(theirs);
    return result ? hd_driver_fail(result, call, err) : HD_OK;
}

/* Calls the driver in the device's context, and returns from the caller if that fails. */
#define TRY_ON(device, function, ...)                                            \
    do {                                                                         \
        hd_cu_context theirs_;                                                   \
        HD_TRY(enter(device, &theirs_, err));                                    \
        HD_TRY(leave(theirs_, hd_driver.function(__VA_ARGS__), #function, err)); \
    } while (0)

/* The same, for a function that adds to a stream, and so waits if that is full. */
#define ENQUEUE(device, function, ...)                          \
    do {                                                        \
        hd_cu_context theirs_;                                  \
        HD_TRY(enter(device, &theirs_, err));                   \
        void *paused_ = hd_pause_for_callbacks();               \
        hd_cu_result result_ = hd_driver.function(__VA_ARGS__); \
        hd_interpreter_resume(paused_);                         \
        HD_TRY(leave(theirs_, result_, #function, err));        \
    } while (0)

/* The same, for a function that needs no context. */
#define TRY(function, ...) HD_TRY(leave(NULL, hd_driver.function(__VA_ARGS__), #function, err))

/* Nobody can act on a failure to free, and at exit the driver may be gone already. */
#define DISPOSE(device, function, object)                                     \
    do {                                                                      \
        hd_error ignored_;                                                    \
        hd_cu_context theirs_;                                                \
        if (enter(device, &theirs_, &ignored_) == HD_OK)                      \
            leave(theirs_, hd_driver.function(object), #function, &ignored_); \
    } while (0)

static inline hd_cu_address address_of(const void *pointer)
{
    return (uintptr_t)pointer;
}

static inline void *pointer_to(hd_cu_address address)
{
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): the host never follows it
}

void hd_cuda_ipc_close(hd_device *device, char *address);
hd_status hd_cuda_graph_build(hd_graph *graph, hd_error *err);
hd_status hd_cuda_graph_launch(const hd_graph *graph, hd_stream *stream, hd_error *err);
void hd_cuda_graph_free(hd_graph *graph);

#endif
