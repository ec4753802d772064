/* The CPU backend: emulated devices, whose streams run their work at once, in the thread that gives it. */
#include "backends/cpu/allocations.h"
#include "backends/cpu/attributes.h"
#include "backends/cpu/cc.h"
#include "backends/cpu/resident.h"
#include "backends/cpu/thread_pool.h"
#include "backends/cpu/watcher.h"
#include "runtime/device.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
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
    *address = host;
    return HD_OK;
}

static void unpin(hd_device *device, char *host) {}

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

static hd_status identify(hd_device *device, hd_hash *identity, hd_error *err)
{
    return hd_cc_identify(identity, err);
}

static hd_status compile(hd_device *device, const hd_source *source, hd_blob *binary, hd_error *err)
{
    return hd_cc_compile(source, HD_CC_LIBRARY, binary, err);
}

static hd_status assembly(hd_device *device, const hd_source *source, hd_blob *text, hd_error *err)
{
    return hd_cc_compile(source, HD_CC_ASSEMBLY, text, err);
}

/* dlopen answers a path that it has seen with the library that it loaded then, and descriptors are reused. So
 * each path spells a serial number, in binary, with parts that lead nowhere. The counter's address comes
 * first, since a process may hold both libheddle and the Python extension. */
static void unique_path(int file, char path[HD_PATH_SIZE])
{
    static _Atomic uint64_t loads;
    char detour[2 * (64 + 64) + 1] = "", *end = detour;
    for (int bit = 0; bit < 64; bit++)
        end = stpcpy(end, (uintptr_t)&loads >> bit & 1 ? "./" : "/");
    for (uint64_t serial = ++loads; serial; serial /= 2)
        end = stpcpy(end, serial % 2 ? "./" : "/");
    hd_path_format(path, "/proc/self/fd/%s%d", detour, file);
}

/* From memory, so that no folder needs to be writable or to allow programs, and what was checked is what
 * runs. */
static hd_status open_library(const hd_blob *binary, void **library, hd_error *err)
{
    int file = memfd_create("heddle-kernel", MFD_CLOEXEC);
    hd_status status = HD_OK;
    if (file < 0 || !hd_file_write(file, binary->data, binary->size)) {
        status = hd_fail(err, HD_ERR_TOOLCHAIN, "cannot load a compiled kernel: %s", strerror(errno));
    } else {
        char path[HD_PATH_SIZE];
        unique_path(file, path);
        *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        if (!*library)
            status = hd_fail(err, HD_ERR_TOOLCHAIN, "cannot load a compiled kernel: %s", dlerror());
    }
    if (file >= 0)
        close(file);
    return status;
}

static void unload(hd_device *device, hd_module *module)
{
    dlclose(module->handle);
}

static hd_status load(hd_device *device, const hd_blob *binary, const char *name, hd_module *module,
                      hd_error *err)
{
    HD_TRY(open_library(binary, &module->handle, err));
    const hd_cpu_entry *entry = dlsym(module->handle, name);
    if (!entry) {
        unload(device, module);
        return hd_fail(err, HD_ERR_TOOLCHAIN, "the compiled kernel does not export %s", name);
    }
    module->entry = entry;
    module->watched = dlsym(module->handle, "kernel_is_watched") != NULL;
    module->max_threads = HD_MAX_BLOCK_THREADS;
    module->static_shared_bytes = (uint32_t)entry->declared_bytes;
    return HD_OK;
}

typedef struct {
    const hd_cpu_entry *entry;
    const hd_launch_shape *shape;
    void *const *params;
} invocation;

static void run_blocks(const void *context, uint64_t first, uint64_t end, char *scratch)
{
    const invocation *call = context;
    call->entry->run(call->shape, call->params, first, end, scratch);
}

static size_t aligned(size_t size)
{
    return (size + HD_SCRATCH_ALIGNMENT - 1) / HD_SCRATCH_ALIGNMENT * HD_SCRATCH_ALIGNMENT;
}

static hd_status resident_blocks(hd_device *device, hd_module *module, uint32_t threads,
                                 uint32_t shared_bytes, uint32_t *blocks, hd_error *err)
{
    *blocks = hd_resident_limit(threads, module->static_shared_bytes + shared_bytes);
    return HD_OK;
}

static const int never = 0;
static _Thread_local const volatile int *stop = &never;

void hd_stop_cpu_launches_at(const volatile int *flag)
{
    stop = flag ? flag : &never;
}

static hd_status run_paced(hd_stream *stream, const hd_cpu_entry *entry, const hd_cpu_launch *whole,
                           void **params, _Atomic float *pace, hd_error *err)
{
    const hd_launch_shape *shape = &whole->shape;
    uint32_t threads = shape->block[0] * shape->block[1] * shape->block[2];
    hd_job job = {
        .run = run_blocks,
        .context = &(invocation){entry, shape, params},
        .count = (uint64_t)shape->grid[0] * shape->grid[1] * shape->grid[2],
        .scratch_bytes = aligned(entry->shared_bytes + entry->frame_bytes * threads) + shape->shared_bytes,
        .threads = stream->device->settings->threads,
    };
    if (entry->run)
        return hd_job_run_paced(&job, pace, threads, err);
    return hd_resident_run(
        &(hd_resident_launch){entry, whole, params, job.count, job.scratch_bytes, job.threads}, err);
}

static hd_status run_entry(hd_stream *stream, const hd_cpu_entry *entry, const hd_cpu_launch *whole,
                           void **params, hd_error *err)
{
    _Atomic float unknown = 0;
    return run_paced(stream, entry, whole, params, &unknown, err);
}

static hd_status launch(hd_stream *stream, hd_module *module, const hd_launch_shape *shape, void **params,
                        hd_error *err)
{
    const hd_cpu_launch whole = {*shape, stop};
    return module->watched ? hd_run_watched(run_entry, stream, module->entry, &whole, params, err)
                           : run_paced(stream, module->entry, &whole, params, &module->pace, err);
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
    .identify = identify,
    .compile = compile,
    .assembly = assembly,
    .load = load,
    .unload = unload,
    .resident_blocks = resident_blocks,
    .launch = launch,
};
