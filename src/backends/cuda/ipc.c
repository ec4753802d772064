/* Device memory and events that processes share. */
#include "backends/cuda/context.h"

#include <string.h>

_Static_assert(sizeof(hd_ipc_handle) == sizeof(hd_cu_ipc_handle), "a handle passes through as it is");

static hd_status check_device(const hd_device *device, hd_error *err)
{
    if (device->backend->is_gpu)
        return HD_OK;
    return hd_fail(err, HD_ERR_SUPPORT,
                   "processes can share only a GPU's memory, and device %d is emulated on the CPU. Pickle "
                   "the array to send a copy.",
                   device->info.ordinal);
}

hd_status hd_ipc_export(hd_device *device, const char *address, hd_ipc_handle *handle, size_t *offset,
                        hd_error *err)
{
    HD_TRY(check_device(device, err));
    hd_pointer_info info;
    HD_TRY(hd_pointer_describe(device, address, &info, err));
    if (info.kind != HD_MEMORY_DEVICE)
        return hd_fail(err, HD_ERR_VALUE,
                       "processes can share only device memory, not managed or host memory");
    hd_cu_ipc_handle made;
    TRY_ON(device, cuIpcGetMemHandle, &made, address_of(info.start));
    memcpy(handle, &made, sizeof made);
    *offset = (size_t)(address - info.start);
    return HD_OK;
}

void hd_cuda_ipc_close(hd_device *device, char *address)
{
    DISPOSE(device, cuIpcCloseMemHandle, address_of(address));
}

hd_status hd_ipc_open(hd_device *device, const hd_ipc_handle *handle, hd_memory **memory, hd_error *err)
{
    HD_TRY(check_device(device, err));
    hd_cu_ipc_handle given;
    memcpy(&given, handle, sizeof given);
    hd_cu_address opened;
    TRY_ON(device, cuIpcOpenMemHandle, &opened, given, HD_CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    hd_pointer_info info;
    hd_status status = hd_pointer_describe(device, pointer_to(opened), &info, err);
    if (status == HD_OK)
        status = hd_memory_blank(device, HD_MEMORY_DEVICE, address_of(info.start) + info.size - opened,
                                 memory, err);
    if (status != HD_OK) {
        hd_cuda_ipc_close(device, pointer_to(opened));
        return status;
    }
    (*memory)->origin = HD_IMPORTED;
    (*memory)->address = pointer_to(opened);
    return HD_OK;
}

static hd_status export_event(hd_device *device, hd_cu_event event, hd_ipc_handle *handle, hd_error *err)
{
    hd_cu_ipc_event made;
    TRY_ON(device, cuIpcGetEventHandle, &made, event);
    memcpy(handle, &made, sizeof made);
    return HD_OK;
}

hd_status hd_ipc_event_new(hd_device *device, hd_event **event, hd_ipc_handle *handle, hd_error *err)
{
    *handle = (hd_ipc_handle){0};
    if (!device->backend->is_gpu)
        return hd_event_new(device, false, event, err);
    hd_cu_event made = NULL;
    TRY_ON(device, cuEventCreate, &made, HD_CU_EVENT_INTERPROCESS | HD_CU_EVENT_DISABLE_TIMING);
    hd_status status = export_event(device, made, handle, err);
    if (status == HD_OK)
        return hd_event_adopt(device, made, event, err);
    DISPOSE(device, cuEventDestroy, made);
    return status;
}

hd_status hd_ipc_event_open(hd_device *device, const hd_ipc_handle *handle, hd_event **event, hd_error *err)
{
    if (memcmp(handle, &(hd_ipc_handle){0}, sizeof *handle) == 0)
        return hd_event_new(device, false, event, err);
    HD_TRY(hd_cuda_require(device, "an event from a GPU", err));
    hd_cu_ipc_event given;
    memcpy(&given, handle, sizeof given);
    hd_cu_event opened = NULL;
    TRY_ON(device, cuIpcOpenEventHandle, &opened, given);
    return hd_event_adopt(device, opened, event, err);
}
