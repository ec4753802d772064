/* The CPU backend: emulated devices, whose streams run their work at once, in the thread that gives it. */
#include "backends/cpu/allocations.h"
#include "backends/cpu/attributes.h"
#include "backends/cpu/cc.h"
#include "backends/cpu/module.h"
#include "runtime/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static hd_status start(int *device_count, hd_error *err)
{
    *device_count = 1;
    return HD_OK;
}

static hd_status open_device(hd_device *device, hd_error *err)
{
    device->handle = device;
    return HD_OK;
}

static hd_status free_bytes(hd_device *device, size_t *bytes, hd_error *err)
{
    hd_blob text = {0};
    const char *label = "MemAvailable:";
    FILE *file = fopen("/proc/meminfo", "re");
    *bytes = (size_t)sysconf(_SC_AVPHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE); /* without the page cache */
    while (file && getline(&text.data, &text.size, file) > 0)
        if (strncmp(text.data, label, strlen(label)) == 0)
            *bytes = strtoull(text.data + strlen(label), NULL, 10) << 10;
    free(text.data);
    if (file)
        fclose(file);
    return HD_OK;
}

static hd_status wait_for_device(hd_device *device, hd_error *err)
{
    return HD_OK;
}

static hd_status allocate(hd_device *device, size_t size, char **address, hd_error *err)
{
    *address = hd_cpu_allocate(size);
    return *address ? HD_OK : hd_fail(err, HD_ERR_MEMORY, "out of host memory");
}

static void free_memory(hd_device *device, char *address)
{
    hd_cpu_free(address);
}

static hd_status allocate_shared(hd_device *device, hd_memory_kind kind, unsigned flags, size_t size,
                                 char **host, char **address, hd_error *err)
{
    HD_TRY(allocate(device, size, host, err));
    *address = *host;
    return HD_OK;
}

static void free_shared(hd_device *device, hd_memory_kind kind, char *host)
{
    hd_cpu_free(host);
}

static hd_status pin(hd_device *device, char *host, size_t size, char **address, hd_error *err)
{
    hd_cpu_pin(host, size);
    *address = host;
    return HD_OK;
}

static void unpin(hd_device *device, char *host)
{
    hd_cpu_unpin(host);
}

static hd_pinning pinning(hd_device *device, const char *host, size_t size)
{
    return hd_cpu_is_pinned(host, size) ? HD_PINNED : HD_PAGEABLE;
}

static hd_status locate(hd_device *device, const void *pointer, hd_pointer_info *info, hd_error *err)
{
    info->start = hd_cpu_find(pointer, &info->size);
    info->address = info->start || hd_host_can_read(pointer, 1) ? (char *)pointer : NULL;
    return HD_OK;
}

static hd_status copy(hd_stream *stream, hd_direction direction, char *to, const char *from, size_t size,
                      hd_error *err)
{
    memmove(to, from, size);
    return HD_OK;
}

static hd_status open_stream(hd_stream *stream, hd_error *err)
{
    stream->handle = stream;
    return HD_OK;
}

static hd_status wait_for_stream(hd_stream *stream, hd_error *err)
{
    return HD_OK;
}

static hd_status query_stream(hd_stream *stream, bool *done, hd_error *err)
{
    *done = true;
    return HD_OK;
}

/* An event is the time at which it was recorded. */
typedef _Atomic int64_t timestamp;

static hd_status new_event(hd_device *device, bool timing, void **event, hd_error *err)
{
    *event = calloc(1, sizeof(timestamp));
    return *event ? HD_OK : hd_fail(err, HD_ERR_MEMORY, "out of host memory");
}

static void free_event(hd_device *device, void *event)
{
    free(event);
}

static hd_status record_event(hd_stream *stream, void *event, hd_error *err)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *(timestamp *)event = now.tv_sec * 1000000000LL + now.tv_nsec;
    return HD_OK;
}

static hd_status precede(hd_stream *stream, void *event, hd_error *err)
{
    return HD_OK;
}

static hd_status query_event(hd_device *device, void *event, bool *done, hd_error *err)
{
    *done = true;
    return HD_OK;
}

static hd_status wait_for_event(hd_device *device, void *event, hd_error *err)
{
    return HD_OK;
}

static hd_status elapsed(hd_device *device, void *first, void *last, float *milliseconds, hd_error *err)
{
    *milliseconds = (float)((double)(*(timestamp *)last - *(timestamp *)first) / 1e6);
    return HD_OK;
}

const hd_backend hd_cpu_backend = {
    .is_gpu = false,
    .start = start,
    .survey = hd_cpu_survey,
    .attribute = hd_cpu_attribute,
    .open = open_device,
    .wait = wait_for_device,
    .free_bytes = free_bytes,
    .allocate = allocate,
    .free = free_memory,
    .allocate_shared = allocate_shared,
    .free_shared = free_shared,
    .pin = pin,
    .unpin = unpin,
    .locate = locate,
    .copy = copy,
    .pinning = pinning,
    .stream_open = open_stream,
    .stream_wait = wait_for_stream,
    .stream_query = query_stream,
    .event_new = new_event,
    .event_free = free_event,
    .event_record = record_event,
    .event_precede = precede,
    .event_query = query_event,
    .event_wait = wait_for_event,
    .event_elapsed = elapsed,
    .identify = hd_cpu_module_identify,
    .compile = hd_cpu_module_compile,
    .lacks_vectors = hd_cc_lacks_vectors,
    .assembly = hd_cpu_module_assembly,
    .load = hd_cpu_module_load,
    .unload = hd_cpu_module_unload,
    .resident_blocks = hd_cpu_module_resident_blocks,
    .launch = hd_cpu_module_launch,
};
