/* The GPU backend. It works in each device's primary context, so other libraries share its memory. */
#include "backends/cuda/driver.h"
#include "backends/cuda/nvrtc.h"
#include "runtime/device.h"

enum { SHARED_BYTES_WITHOUT_OPT_IN = 48 << 10 };

/* A thread's context is the driver's to know, since other libraries change it. One of theirs is put back
 * afterwards; a thread that had none keeps ours. */
static inline hd_status enter(const hd_device *device, hd_cu_context *theirs, hd_error *err)
{
    *theirs = NULL;
    if (hd_driver.left_in_parent)
        return hd_fail_after_fork(err);
    hd_cu_context current = NULL;
    hd_driver.cuCtxGetCurrent(&current);
    if (current == device->handle)
        return HD_OK;
    *theirs = current;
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

/* The same, for a function that needs no context. */
#define TRY(function, ...) HD_TRY(leave(NULL, hd_driver.function(__VA_ARGS__), #function, err))

static hd_nvrtc_target target_of(const hd_device *device)
{
    return (hd_nvrtc_target){.arch = device->info.arch, .driver_version = hd_driver.version};
}

static hd_status describe(int gpu, hd_device_info *info, hd_error *err)
{
    int major, minor, shared;
    TRY(cuDeviceGetName, info->name, (int)sizeof info->name, gpu);
    TRY(cuDeviceTotalMem, &info->memory_bytes, gpu);
    TRY(cuDeviceGetAttribute, &major, HD_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu);
    TRY(cuDeviceGetAttribute, &minor, HD_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu);
    TRY(cuDeviceGetAttribute, &shared, HD_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu);
    info->arch = major * 10 + minor;
    info->max_shared_bytes = (uint32_t)shared;
    return HD_OK;
}

static void *warm_compiler(void *device)
{
    hd_source source = {.text = "extern \"C\" __global__ void warm(int *a) { *a = 0; }", .optimize = true};
    hd_error ignored;
    hd_nvrtc_compile(target_of(device), &source, NULL, NULL, &ignored);
    return NULL;
}

/* NVRTC's first compile is slow, and hides behind the making of the context. The thread ends before we
 * return, so neither exit nor fork ever finds it running. */
static hd_status open_device(hd_device *device, hd_error *err)
{
    int gpu;
    TRY(cuDeviceGet, &gpu, device->info.ordinal);
    HD_TRY(describe(gpu, &device->info, err));
    pthread_t warmer;
    bool warming =
        hd_device_cache_is_cold(device) && pthread_create(&warmer, NULL, warm_compiler, device) == 0;
    hd_cu_result result = hd_driver.cuDevicePrimaryCtxRetain(&device->handle, gpu);
    if (warming)
        pthread_join(warmer, NULL);
    if (!result)
        return HD_OK;
    hd_error cause;
    hd_driver_fail(result, "cuDevicePrimaryCtxRetain", &cause);
    return hd_fail(err, HD_ERR_SUPPORT, "GPU %d (%s) cannot be used: %s", device->info.ordinal,
                   device->info.name, cause.text);
}

static hd_status wait_for_device(hd_device *device, hd_error *err)
{
    TRY_ON(device, cuCtxSynchronize, );
    return HD_OK;
}

static hd_cu_address address_of(const void *pointer)
{
    return (uintptr_t)pointer;
}

static void *pointer_to(hd_cu_address address)
{
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): the host never follows it
}

static hd_status allocate(hd_device *device, size_t size, char **address, hd_error *err)
{
    hd_cu_address allocated;
    TRY_ON(device, cuMemAlloc, &allocated, size);
    *address = pointer_to(allocated);
    return HD_OK;
}

/* Nobody can act on a failure to free, and at exit the driver may be gone already. */
#define DISPOSE(device, function, object)                                     \
    do {                                                                      \
        hd_error ignored_;                                                    \
        hd_cu_context theirs_;                                                \
        if (enter(device, &theirs_, &ignored_) == HD_OK)                      \
            leave(theirs_, hd_driver.function(object), #function, &ignored_); \
    } while (0)

static void free_memory(hd_device *device, char *address)
{
    DISPOSE(device, cuMemFree, address_of(address));
}

static hd_status allocate_mapped(hd_device *device, size_t size, void **host, void **address, hd_error *err)
{
    hd_cu_address mapped;
    TRY_ON(device, cuMemHostAlloc, host, size, HD_CU_MEMHOSTALLOC_DEVICEMAP);
    TRY_ON(device, cuMemHostGetDevicePointer, &mapped, *host, 0);
    *address = pointer_to(mapped);
    return HD_OK;
}

static hd_status open_stream(hd_stream *stream, hd_error *err)
{
    TRY_ON(stream->device, cuStreamCreate, &stream->handle, HD_CU_STREAM_DEFAULT);
    return HD_OK;
}

static hd_status wait_for_stream(hd_stream *stream, hd_error *err)
{
    TRY_ON(stream->device, cuStreamSynchronize, stream->handle);
    return HD_OK;
}

static bool stream_is_idle(hd_stream *stream)
{
    hd_error ignored;
    hd_cu_context theirs;
    if (enter(stream->device, &theirs, &ignored) != HD_OK)
        return false;
    bool idle = hd_driver.cuStreamQuery(stream->handle) == 0;
    leave(theirs, 0, NULL, &ignored);
    return idle;
}

static hd_status copy(hd_stream *stream, hd_direction direction, char *to, const char *from, size_t size,
                      hd_error *err)
{
    if (direction == HD_HOST_TO_DEVICE)
        TRY_ON(stream->device, cuMemcpyHtoDAsync, address_of(to), from, size, stream->handle);
    else if (direction == HD_DEVICE_TO_HOST)
        TRY_ON(stream->device, cuMemcpyDtoHAsync, to, address_of(from), size, stream->handle);
    else
        TRY_ON(stream->device, cuMemcpyDtoDAsync, address_of(to), address_of(from), size, stream->handle);
    return HD_OK;
}

/* Gives the address after the pinned block that holds `host`, or 0 if there is none. */
static uintptr_t end_of_pinned(const char *host)
{
    hd_cu_pointer_attribute attributes[] = {HD_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                            HD_CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    hd_cu_address start = 0;
    size_t size = 0;
    hd_driver.cuPointerGetAttributes(2, attributes, (void *[]){&start, &size}, address_of(host));
    return size ? start + size : 0;
}

static hd_pinning pinning(hd_device *device, const char *host, size_t size)
{
    hd_error ignored; /* the copy that follows reports it */
    hd_cu_context theirs;
    if (enter(device, &theirs, &ignored) != HD_OK)
        return HD_PAGEABLE;
    uintptr_t end = end_of_pinned(host);
    hd_pinning found = end >= (uintptr_t)host + size           ? HD_PINNED
                       : end || end_of_pinned(host + size - 1) ? HD_PARTLY_PINNED
                                                               : HD_PAGEABLE;
    leave(theirs, 0, NULL, &ignored);
    return found;
}

static hd_status new_event(hd_device *device, bool timing, void **event, hd_error *err)
{
    TRY_ON(device, cuEventCreate, event, timing ? 0 : HD_CU_EVENT_DISABLE_TIMING);
    return HD_OK;
}

static void free_event(hd_device *device, void *event)
{
    DISPOSE(device, cuEventDestroy, event);
}

static hd_status record_event(hd_stream *stream, void *event, hd_error *err)
{
    TRY_ON(stream->device, cuEventRecord, event, stream->handle);
    return HD_OK;
}

static hd_status precede(hd_stream *stream, void *event, hd_error *err)
{
    TRY_ON(stream->device, cuStreamWaitEvent, stream->handle, event, 0);
    return HD_OK;
}

static hd_status query_event(hd_device *device, void *event, bool *done, hd_error *err)
{
    hd_cu_context theirs;
    HD_TRY(enter(device, &theirs, err));
    hd_cu_result result = hd_driver.cuEventQuery(event);
    *done = result == 0;
    return leave(theirs, result == HD_CUDA_ERROR_NOT_READY ? 0 : result, "cuEventQuery", err);
}

static hd_status wait_for_event(hd_device *device, void *event, hd_error *err)
{
    TRY_ON(device, cuEventSynchronize, event);
    return HD_OK;
}

static hd_status elapsed(hd_device *device, void *start, void *end, float *milliseconds, hd_error *err)
{
    TRY_ON(device, cuEventElapsedTime, milliseconds, start, end);
    return HD_OK;
}

static hd_status identify(hd_device *device, hd_hash *identity, hd_error *err)
{
    return hd_nvrtc_identify(target_of(device), identity, err);
}

static hd_status compile(hd_device *device, const hd_source *source, hd_blob *binary, hd_error *err)
{
    return hd_nvrtc_compile(target_of(device), source, NULL, binary, err);
}

static hd_status assembly(hd_device *device, const hd_source *source, hd_blob *text, hd_error *err)
{
    return hd_nvrtc_compile(target_of(device), source, text, NULL, err);
}

static hd_status find_entry(hd_device *device, const char *name, hd_module *module, hd_error *err)
{
    hd_cu_function function;
    int threads, shared;
    TRY_ON(device, cuModuleGetFunction, &function, module->handle, name);
    TRY_ON(device, cuFuncGetAttribute, &threads, HD_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function);
    TRY_ON(device, cuFuncGetAttribute, &shared, HD_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
    module->entry = function;
    module->max_threads = (uint32_t)threads;
    module->static_shared_bytes = (uint32_t)shared;
    return HD_OK;
}

static void unload(hd_device *device, hd_module *module)
{
    DISPOSE(device, cuModuleUnload, module->handle);
}

static hd_status load(hd_device *device, const hd_blob *binary, const char *entry, hd_module *module,
                      hd_error *err)
{
    TRY_ON(device, cuModuleLoadData, &module->handle, binary->data);
    hd_status status = find_entry(device, entry, module, err);
    if (status != HD_OK)
        unload(device, module);
    return status;
}

static hd_status attribute(hd_device *device, hd_module *module, int which, bool set, int *value,
                           hd_error *err)
{
    if (set)
        TRY_ON(device, cuFuncSetAttribute, (hd_cu_function)module->entry, which, *value);
    else
        TRY_ON(device, cuFuncGetAttribute, value, which, (hd_cu_function)module->entry);
    return HD_OK;
}

static hd_status launch(hd_stream *stream, hd_module *module, const hd_launch_shape *shape, void **params,
                        hd_error *err)
{
    hd_device *device = stream->device;
    hd_cu_function function = (hd_cu_function)module->entry;
    if (module->static_shared_bytes + shape->shared_bytes > SHARED_BYTES_WITHOUT_OPT_IN &&
        !module->large_shared_allowed) {
        TRY_ON(device, cuFuncSetAttribute, function, HD_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
               (int)(device->info.max_shared_bytes - module->static_shared_bytes));
        module->large_shared_allowed = true;
    }
    TRY_ON(device, cuLaunchKernel, function, shape->grid[0], shape->grid[1], shape->grid[2], shape->block[0],
           shape->block[1], shape->block[2], shape->shared_bytes, stream->handle, params, NULL);
    return HD_OK;
}

const hd_backend hd_cuda_backend = {
    .is_gpu = true,
    .start = hd_driver_start,
    .open = open_device,
    .wait = wait_for_device,
    .allocate = allocate,
    .free = free_memory,
    .allocate_mapped = allocate_mapped,
    .copy = copy,
    .pinning = pinning,
    .stream_open = open_stream,
    .stream_wait = wait_for_stream,
    .stream_is_idle = stream_is_idle,
    .event_new = new_event,
    .event_free = free_event,
    .event_record = record_event,
    .event_precede = precede,
    .event_query = query_event,
    .event_wait = wait_for_event,
    .event_elapsed = elapsed,
    .identify = identify,
    .compile = compile,
    .assembly = assembly,
    .load = load,
    .unload = unload,
    .attribute = attribute,
    .launch = launch,
};
