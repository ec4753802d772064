/* The records of kernels' faults. They are in host memory, so a look costs no driver call. */
#include "runtime/device.h"

#include <stdio.h>
#include <string.h>

static hd_status allocate_records(hd_device *device, hd_error *err)
{
    char *host, *address;
    size_t size = HD_FAULT_SEVERITIES * sizeof(hd_fault);
    HD_TRY(device->backend->allocate_shared(device, HD_MEMORY_PINNED, 0, size, &host, &address, err));
    device->faults = memset(host, 0, size);
    device->faults_address = address;
    return HD_OK;
}

hd_status hd_device_faults(hd_device *device, void **address, hd_error *err)
{
    hd_device_lock(device);
    hd_status status = device->faults ? HD_OK : allocate_records(device, err);
    *address = device->faults_address;
    hd_device_unlock(device);
    return status;
}

static void fill_in_text(const hd_fault *record, hd_fault *fault)
{
    enum { LONGEST_NUMBER = 20 };
    char *to = fault->text, *end = to + sizeof fault->text - 1;
    const int64_t *number = record->numbers;
    for (const char *at = record->text; at < record->text + sizeof record->text && *at && to < end; at++)
        if ((*at != HD_FAULT_SIGNED && *at != HD_FAULT_UNSIGNED) ||
            number == record->numbers + HD_FAULT_NUMBERS)
            *to++ = *at;
        else if (end - to >= LONGEST_NUMBER)
            to += sprintf(to, *at == HD_FAULT_SIGNED ? "%lld" : "%llu", (long long)*number++);
    *to = 0;
}

bool hd_device_take_fault(hd_device *device, int severity, hd_fault *fault)
{
    hd_device_lock(device);
    hd_fault *record = device->faults ? &device->faults[severity] : NULL;
    bool full = record && __atomic_load_n(&record->state, __ATOMIC_ACQUIRE) == HD_FAULT_FULL;
    if (full) {
        fault->state = HD_FAULT_FULL; /* not copied: other kernels may be trying to claim it */
        memcpy(fault->block, record->block, sizeof fault->block);
        memcpy(fault->thread, record->thread, sizeof fault->thread);
        fill_in_text(record, fault);
        __atomic_store_n(&record->state, HD_FAULT_EMPTY, __ATOMIC_RELEASE);
    }
    hd_device_unlock(device);
    return full;
}
