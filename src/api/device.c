/* The C API's errors, devices and memory. Its memory is not pooled, since a bare pointer has no history. */
#include "api/api.h"

#include <string.h>

_Thread_local hd_error hd_api_error;

const char *heddle_last_error(void)
{
    return hd_api_error.text;
}

heddle_status hd_api_status(hd_status status)
{
    switch (status) {
    case HD_OK: return HEDDLE_OK;
    case HD_ERR_VALUE: return HEDDLE_ERROR_ARGUMENT;
    case HD_ERR_MEMORY: return HEDDLE_ERROR_MEMORY;
    case HD_ERR_TOOLCHAIN: return HEDDLE_ERROR_COMPILER;
    default: return HEDDLE_ERROR_DEVICE;
    }
}

heddle_status heddle_device_open(int ordinal, heddle_device **device)
{
    HD_API_NEEDS(device);
    hd_device *opened = NULL;
    hd_error err; /* a start that succeeds may write it too */
    hd_status status = hd_device_get(ordinal, &opened, &err);
    if (status != HD_OK)
        hd_api_error = err;
    *device = status == HD_OK ? (heddle_device *)opened : NULL;
    return hd_api_status(status);
}

const char *heddle_device_name(const heddle_device *device)
{
    return device ? hd_device_describe((const hd_device *)device)->name : "";
}

int heddle_device_is_gpu(const heddle_device *device)
{
    return device && hd_device_is_gpu((const hd_device *)device);
}

/* C has no warnings, so what Python would only warn of is an error too. The more severe is the one told. */
static heddle_status report_faults(hd_device *device)
{
    heddle_status status = HEDDLE_OK;
    hd_fault fault;
    for (int severity = 0; severity < HD_FAULT_SEVERITIES; severity++) {
        if (!hd_device_take_fault(device, severity, &fault))
            continue;
        const char *message = strchr(fault.text, '\n');
        hd_fail(&hd_api_error, HD_ERR_VALUE,
                "%.*s in a kernel: %s\n  in block (%u, %u, %u), thread (%u, %u, %u)",
                (int)strcspn(fault.text, "#\n"), fault.text, message ? message + 1 : "", fault.block[0],
                fault.block[1], fault.block[2], fault.thread[0], fault.thread[1], fault.thread[2]);
        status = HEDDLE_ERROR_KERNEL;
    }
    return status;
}

heddle_status heddle_synchronize(heddle_device *device)
{
    HD_API_NEEDS(device);
    hd_status status = hd_stream_wait(hd_device_default_stream((hd_device *)device), &hd_api_error);
    return status == HD_OK ? report_faults((hd_device *)device) : hd_api_status(status);
}

heddle_status heddle_allocate(heddle_device *device, size_t size, void **memory)
{
    HD_API_NEEDS(device && memory);
    hd_device *owner = (hd_device *)device;
    char *address = NULL;
    hd_status status = size > PTRDIFF_MAX ? HD_ERR_MEMORY
                       : size             ? owner->backend->allocate(owner, size, &address, &hd_api_error)
                                          : HD_OK;
    if (status == HD_ERR_MEMORY)
        hd_fail(&hd_api_error, status, "out of device memory: cannot allocate %zu bytes on %s", size,
                owner->info.name);
    *memory = status == HD_OK ? address : NULL;
    return hd_api_status(status);
}

void heddle_free(heddle_device *device, void *memory)
{
    hd_device *owner = (hd_device *)device;
    hd_error ignored; /* the context is dead, and the next call says so */
    if (owner && memory && hd_device_wait(owner, &ignored) == HD_OK)
        owner->backend->free(owner, memory);
}

hd_status hd_api_locate(hd_device *device, char **start, size_t size, hd_error *err)
{
    hd_pointer_info info;
    HD_TRY(hd_pointer_describe(device, *start, &info, err));
    if (!info.address)
        return hd_fail(err, HD_ERR_VALUE, "%p is not memory that %s can reach", (void *)*start,
                       device->info.name);
    if (info.kind == HD_MEMORY_DEVICE && info.ordinal != device->info.ordinal)
        return hd_fail(err, HD_ERR_VALUE, "%p is memory of device %d, not of device %d", (void *)*start,
                       info.ordinal, device->info.ordinal);
    if (info.start ? size > info.size - (size_t)(*start - info.start)
                   : !hd_device_is_gpu(device) && !hd_host_can_read(*start, size))
        return hd_fail(err, HD_ERR_VALUE, "%zu bytes from %p pass the end of its allocation", size,
                       (void *)*start);
    *start = info.address;
    return HD_OK;
}

static heddle_status copy(heddle_device *device, hd_direction direction, char *to, char *from, size_t size)
{
    hd_device *owner = (hd_device *)device;
    hd_status status =
        size ? hd_api_locate(owner, direction == HD_HOST_TO_DEVICE ? &to : &from, size, &hd_api_error)
             : HD_OK;
    if (size && status == HD_OK)
        status =
            owner->backend->copy(hd_device_default_stream(owner), direction, to, from, size, &hd_api_error);
    return status == HD_OK ? heddle_synchronize(device) : hd_api_status(status);
}

heddle_status heddle_copy_to_device(heddle_device *device, void *to, const void *from, size_t size)
{
    HD_API_NEEDS(device && (!size || (to && from)));
    return copy(device, HD_HOST_TO_DEVICE, to, (char *)from, size);
}

heddle_status heddle_copy_to_host(heddle_device *device, void *to, const void *from, size_t size)
{
    HD_API_NEEDS(device && (!size || (to && from)));
    return copy(device, HD_DEVICE_TO_HOST, to, (char *)from, size);
}
