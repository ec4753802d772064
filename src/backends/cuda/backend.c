/* The GPU backend. It works in each device's primary context, so other libraries share its memory. */
#include "backends/cuda/context.h"
#include "backends/cuda/module.h"

static hd_status attribute(const hd_settings *settings, int hardware, int which, int *value, hd_error *err)
{
    int gpu;
    TRY(cuDeviceGet, &gpu, hardware);
    TRY(cuDeviceGetAttribute, value, which, gpu);
    return HD_OK;
}

static hd_status survey(const hd_settings *settings, hd_device_info *info, hd_error *err)
{
    int gpu, major, minor, shared;
    TRY(cuDeviceGet, &gpu, info->hardware);
    TRY(cuDeviceGetUuid, info->uuid, gpu);
    TRY(cuDeviceGetName, info->name, (int)sizeof info->name, gpu);
    TRY(cuDeviceTotalMem, &info->memory_bytes, gpu);
    TRY(cuDeviceGetAttribute, &major, HD_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu);
    TRY(cuDeviceGetAttribute, &minor, HD_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu);
    TRY(cuDeviceGetAttribute, &shared, HD_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu);
    info->arch = major * 10 + minor;
    info->max_shared_bytes = (uint32_t)shared;
    return HD_OK;
}

/* The first device on a GPU has its primary context, and any other a context of its own. */
static hd_cu_result make_context(hd_device *device, int gpu)
{
    if (device->info.ordinal == device->info.hardware)
        return hd_driver.cuDevicePrimaryCtxRetain(&device->handle, gpu);
    hd_cu_result result = hd_driver.cuCtxCreate(&device->handle, 0, gpu);
    return result ? result : hd_driver.cuCtxPopCurrent(&(hd_cu_context){NULL});
}

/* NVRTC's first compile is slow, and hides behind the making of the context. The thread ends before we
 * return, so neither exit nor fork ever finds it running. */
static hd_status open_device(hd_device *device, hd_error *err)
{
    int gpu;
    TRY(cuDeviceGet, &gpu, device->info.hardware);
    pthread_t warmer;
    bool warming =
        hd_device_cache_is_cold(device) && pthread_create(&warmer, NULL, hd_cuda_warm_compiler, device) == 0;
    hd_cu_result result = make_context(device, gpu);
    if (warming)
        pthread_join(warmer, NULL);
    if (!result)
        return HD_OK;
    hd_error cause;
    hd_driver_fail(result,
                   device->info.ordinal == device->info.hardware ? "cuDevicePrimaryCtxRetain" : "cuCtxCreate",
                   &cause);
    return hd_fail(err, HD_ERR_SUPPORT, "GPU %d (%s) cannot be used: %s", device->info.ordinal,
                   device->info.name, cause.text);
}

/* Always the primary context, since other libraries expect that one. */
static void activate(hd_device *device)
{
    hd_driver.cuCtxSetCurrent(hd_device_peek(device->info.hardware)->handle);
}

static int active(void)
{
    int gpu; /* the driver's handle for a GPU is its number */
    return hd_driver.cuCtxGetDevice(&gpu) == 0 ? gpu : -1;
}

static hd_status profile(hd_device *device, bool start, hd_error *err)
{
    if (start)
        TRY_ON(device, cuProfilerStart, );
    else
        TRY_ON(device, cuProfilerStop, );
    return HD_OK;
}

static hd_status wait_for_device(hd_device *device, hd_error *err)
{
    TRY_ON(device, cuCtxSynchronize, );
    return HD_OK;
}

static hd_status free_bytes(hd_device *device, size_t *bytes, hd_error *err)
{
    size_t total;
    TRY_ON(device, cuMemGetInfo, bytes, &total);
    return HD_OK;
}

static hd_status allocate(hd_device *device, size_t size, char **address, hd_error *err)
{
    hd_cu_address allocated;
    TRY_ON(device, cuMemAlloc, &allocated, size);
    *address = pointer_to(allocated);
    return HD_OK;
}

static void free_memory(hd_device *device, char *address)
{
    DISPOSE(device, cuMemFree, address_of(address));
}

static hd_status map(hd_device *device, char *host, char **address, hd_error *err)
{
    hd_cu_address mapped;
    TRY_ON(device, cuMemHostGetDevicePointer, &mapped, host, 0);
    *address = pointer_to(mapped);
    return HD_OK;
}

static void free_shared(hd_device *device, hd_memory_kind kind, char *host)
{
    if (kind == HD_MEMORY_MANAGED)
        free_memory(device, host);
    else
        DISPOSE(device, cuMemFreeHost, host);
}

static hd_status allocate_shared(hd_device *device, hd_memory_kind kind, unsigned flags, size_t size,
                                 char **host, char **address, hd_error *err)
{
    if (kind == HD_MEMORY_MANAGED) {
        hd_cu_address managed;
        TRY_ON(device, cuMemAllocManaged, &managed, size,
               flags & HD_MANAGED_ATTACH_HOST ? HD_CU_MEM_ATTACH_HOST : HD_CU_MEM_ATTACH_GLOBAL);
        *host = *address = pointer_to(managed);
        return HD_OK;
    }
    TRY_ON(device, cuMemHostAlloc, (void **)host, size,
           HD_CU_MEMHOSTALLOC_PORTABLE | HD_CU_MEMHOSTALLOC_DEVICEMAP |
               (flags & HD_PINNED_WRITE_COMBINED ? HD_CU_MEMHOSTALLOC_WRITECOMBINED : 0));
    hd_status status = map(device, *host, address, err);
    if (status != HD_OK)
        free_shared(device, kind, *host);
    return status;
}

static void unpin(hd_device *device, char *host)
{
    DISPOSE(device, cuMemHostUnregister, host);
}

static hd_status pin(hd_device *device, char *host, size_t size, char **address, hd_error *err)
{
    TRY_ON(device, cuMemHostRegister, host, size,
           HD_CU_MEMHOSTREGISTER_PORTABLE | HD_CU_MEMHOSTREGISTER_DEVICEMAP);
    hd_status status = map(device, host, address, err);
    if (status != HD_OK)
        unpin(device, host);
    return status;
}

/* Another library's context, or none, stands for any device on that GPU. */
static int ordinal_of(const hd_device *asker, hd_cu_context context, int hardware)
{
    for (int i = 0; context && context != asker->handle && i < HD_MAX_DEVICES; i++)
        if (hd_device_peek(i) && hd_device_peek(i)->handle == context)
            return i;
    return context == asker->handle ? asker->info.ordinal : hardware;
}

static hd_status locate(hd_device *device, const void *pointer, hd_pointer_info *info, hd_error *err)
{
    hd_cu_pointer_attribute attributes[] = {
        HD_CU_POINTER_ATTRIBUTE_CONTEXT,        HD_CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        HD_CU_POINTER_ATTRIBUTE_IS_MANAGED,     HD_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        HD_CU_POINTER_ATTRIBUTE_DEVICE_POINTER, HD_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        HD_CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    hd_cu_context context = NULL;
    unsigned type = 0, managed = 0;
    int hardware = 0;
    hd_cu_address address = 0, start = 0;
    size_t size = 0;
    void *values[] = {(void *)&context, &type, &managed, &hardware, &address, &start, &size};
    TRY_ON(device, cuPointerGetAttributes, HD_COUNT(attributes), attributes, values, address_of(pointer));
    if (type) {
        info->kind = managed                         ? HD_MEMORY_MANAGED
                     : type == HD_CU_MEMORYTYPE_HOST ? HD_MEMORY_PINNED
                                                     : HD_MEMORY_DEVICE;
        info->ordinal = hardware < 0 ? info->ordinal : ordinal_of(device, context, hardware);
        info->address = info->kind == HD_MEMORY_PINNED ? pointer_to(address) : (char *)pointer;
        info->start = pointer_to(start);
        info->size = size;
    }
    return HD_OK;
}

static hd_status open_stream(hd_stream *stream, hd_error *err)
{
    TRY_ON(stream->device, cuStreamCreateWithPriority, &stream->handle,
           stream->kind == HD_BLOCKING_STREAM ? 0 : HD_CU_STREAM_NON_BLOCKING, stream->priority);
    return HD_OK;
}

static void call_back(hd_cu_stream stream, hd_cu_result status, void *callback)
{
    hd_callback_run(callback, status);
}

static hd_status call_on_stream(hd_stream *stream, hd_callback *callback, hd_error *err)
{
    TRY_ON(stream->device, cuStreamAddCallback, stream->handle, call_back, callback, 0);
    return HD_OK;
}

static hd_status describe_stream(hd_stream *stream, bool *blocking, int *priority, hd_error *err)
{
    unsigned flags;
    TRY_ON(stream->device, cuStreamGetFlags, stream->handle, &flags);
    TRY_ON(stream->device, cuStreamGetPriority, stream->handle, priority);
    *blocking = !(flags & HD_CU_STREAM_NON_BLOCKING);
    return HD_OK;
}

static hd_status wait_for_stream(hd_stream *stream, hd_error *err)
{
    TRY_ON(stream->device, cuStreamSynchronize, stream->handle);
    return HD_OK;
}

static hd_status query_stream(hd_stream *stream, bool *done, hd_error *err)
{
    hd_cu_context theirs;
    HD_TRY(enter(stream->device, &theirs, err));
    hd_cu_capture_mode mode = relax();
    hd_cu_result result = restore_mode(mode, hd_driver.cuStreamQuery(stream->handle));
    *done = result == 0;
    return leave(theirs, result == HD_CUDA_ERROR_NOT_READY ? 0 : result, "cuStreamQuery", err);
}

static hd_status copy_one_way(hd_stream *stream, hd_direction direction, char *to, const char *from,
                              size_t size, hd_error *err)
{
    if (direction == HD_HOST_TO_DEVICE)
        TRY_ON(stream->device, cuMemcpyHtoDAsync, address_of(to), from, size, stream->handle);
    else if (direction == HD_DEVICE_TO_HOST)
        TRY_ON(stream->device, cuMemcpyDtoHAsync, to, address_of(from), size, stream->handle);
    else
        TRY_ON(stream->device, cuMemcpyDtoDAsync, address_of(to), address_of(from), size, stream->handle);
    return HD_OK;
}

/* The driver takes most pinned memory for a device's, but not that of its pools on the host. There it must
 * find the direction itself. */
static hd_status copy(hd_stream *stream, hd_direction direction, char *to, const char *from, size_t size,
                      hd_error *err)
{
    HD_TRY(hd_stream_before_work(stream, err));
    hd_status status = copy_one_way(stream, direction, to, from, size, err);
    if (status == HD_ERR_DRIVER && err->code == HD_CUDA_ERROR_INVALID_VALUE)
        TRY_ON(stream->device, cuMemcpyAsync, address_of(to), address_of(from), size, stream->handle);
    else
        HD_TRY(status);
    return hd_stream_after_work(stream, err);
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

/* It fails, harmlessly, where there is no path or another library has opened it. */
static void reach(hd_device *device, hd_device *other)
{
    uint64_t bit = 1ULL << other->info.ordinal;
    hd_error ignored;
    hd_cu_context theirs;
    if (device->info.hardware != other->info.hardware && !(atomic_fetch_or(&device->reached, bit) & bit) &&
        enter(device, &theirs, &ignored) == HD_OK)
        leave(theirs, hd_driver.cuCtxEnablePeerAccess(other->handle, 0), "cuCtxEnablePeerAccess", &ignored);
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
    ENQUEUE(stream->device, cuEventRecord, event, stream->handle);
    return HD_OK;
}

static hd_status precede(hd_stream *stream, void *event, hd_error *err)
{
    ENQUEUE(stream->device, cuStreamWaitEvent, stream->handle, event, 0);
    return HD_OK;
}

static hd_status query_event(hd_device *device, void *event, bool *done, hd_error *err)
{
    hd_cu_context theirs;
    HD_TRY(enter(device, &theirs, err));
    hd_cu_capture_mode mode = relax();
    hd_cu_result result = restore_mode(mode, hd_driver.cuEventQuery(event));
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

const hd_backend hd_cuda_backend = {
    .is_gpu = true,
    .start = hd_driver_start,
    .survey = survey,
    .attribute = attribute,
    .open = open_device,
    .activate = activate,
    .active = active,
    .profile = profile,
    .wait = wait_for_device,
    .free_bytes = free_bytes,
    .allocate = allocate,
    .free = free_memory,
    .allocate_shared = allocate_shared,
    .free_shared = free_shared,
    .pin = pin,
    .unpin = unpin,
    .ipc_close = hd_cuda_ipc_close,
    .locate = locate,
    .copy = copy,
    .pinning = pinning,
    .reach = reach,
    .stream_open = open_stream,
    .stream_wait = wait_for_stream,
    .stream_query = query_stream,
    .stream_call = call_on_stream,
    .stream_describe = describe_stream,
    .event_new = new_event,
    .event_free = free_event,
    .event_record = record_event,
    .event_precede = precede,
    .event_query = query_event,
    .event_wait = wait_for_event,
    .event_elapsed = elapsed,
    .identify = hd_cuda_module_identify,
    .compile = hd_cuda_module_compile,
    .assembly = hd_cuda_module_assembly,
    .load = hd_cuda_module_load,
    .unload = hd_cuda_module_unload,
    .resident_blocks = hd_cuda_module_resident_blocks,
    .launch = hd_cuda_module_launch,
    .graph_build = hd_cuda_graph_build,
    .graph_launch = hd_cuda_graph_launch,
    .graph_free = hd_cuda_graph_free,
    .capture_state = hd_cuda_capture_state,
    .capture_begin = hd_cuda_capture_begin,
    .capture_end = hd_cuda_capture_end,
    .native_free = hd_cuda_native_free,
    .capture_attach = hd_cuda_capture_attach,
    .capture_add = hd_cuda_capture_add,
};
