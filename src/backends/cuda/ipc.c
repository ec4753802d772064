/* Device memory that processes share. */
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
