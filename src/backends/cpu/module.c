#include "backends/cpu/module.h"

#include "backends/cpu/cc.h"
#include "backends/cpu/pieces.h"
#include "backends/cpu/resident.h"
#include "backends/cpu/watcher.h"
#include "base/debugger.h"
#include "base/deputy.h"
#include "base/interrupt.h"
#include "base/preempt.h"
#include "base/shelter.h"
#include "base/thread_pool.h"
#include "runtime/device.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

hd_status hd_cpu_module_identify(hd_device *device, hd_hash *identity, hd_error *err)
{
    return hd_cc_identify(identity, err);
}

hd_status hd_cpu_module_compile(hd_device *device, const hd_source *source, hd_blob *binary, hd_error *err)
{
    return hd_cc_compile(source, HD_CC_LIBRARY, binary, err);
}

hd_status hd_cpu_module_assembly(hd_device *device, const hd_source *source, hd_blob *text, hd_error *err)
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
    char process[32] = ""; /* a debugger opens the path too, and to it "self" would mean the debugger */
    bool named = readlink("/proc/self", process, sizeof process - 1) > 0;
    hd_path_format(path, "/proc/%s/fd/%s%d", named ? process : "self", detour, file);
}

/* A debugger that attaches later opens each library by its name. The descriptor may be a pipe by then, and
 * reading that would hang the debugger. */
static void spoil_name(void *library)
{
    struct link_map *loaded;
    char *folder =
        dlinfo(library, RTLD_DI_LINKMAP, (void *)&loaded) == 0 ? strstr(loaded->l_name, "/fd/") : NULL;
    if (folder)
        folder[1] = folder[2] = '-';
}

/* From memory, so that no folder needs to be writable or to allow programs, and what was checked is what
 * runs. */
static hd_status open_library(const hd_blob *binary, hd_module *module, hd_error *err)
{
    int file = memfd_create("heddle-kernel", MFD_CLOEXEC);
    bool written = file >= 0 && hd_file_write(file, binary->data, binary->size);
    char path[HD_PATH_SIZE];
    if (written)
        unique_path(file, path);
    module->handle = written ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!module->handle)
        hd_fail(err, HD_ERR_TOOLCHAIN, "cannot load a compiled kernel: %s",
                written ? dlerror() : strerror(errno));
    module->file = module->handle && hd_is_debugged() ? file : -1;
    if (module->handle && module->file < 0)
        spoil_name(module->handle);
    if (file >= 0 && module->file < 0)
        close(file);
    return module->handle ? HD_OK : HD_ERR_TOOLCHAIN;
}

void hd_cpu_module_unload(hd_device *device, hd_module *module)
{
    dlclose(module->handle);
    if (module->file >= 0)
        close(module->file);
}

/* Of all that generated code calls, only these may: to print, and to allocate a thread's own arrays. */
static bool may_take_locks(const hd_blob *binary)
{
    static const char *const imports[] = {"dprintf", "__tls_get_addr"};
    for (int i = 0; i < HD_COUNT(imports); i++)
        if (memmem(binary->data, binary->size, imports[i], strlen(imports[i])))
            return true;
    return false;
}

hd_status hd_cpu_module_load(hd_device *device, const hd_blob *binary, const char *name, hd_module *module,
                             hd_error *err)
{
    HD_TRY(open_library(binary, module, err));
    const hd_cpu_entry *entry = dlsym(module->handle, name);
    if (!entry) {
        hd_cpu_module_unload(device, module);
        return hd_fail(err, HD_ERR_TOOLCHAIN, "the compiled kernel does not export %s", name);
    }
    module->entry = entry;
    module->watched = dlsym(module->handle, "kernel_is_watched") != NULL;
    module->row_axis = dlsym(module->handle, "kernel_row_axis");
    module->preemptible = !module->watched && !may_take_locks(binary);
    module->max_threads = HD_MAX_BLOCK_THREADS;
    module->static_shared_bytes = (uint32_t)entry->declared_bytes;
    return HD_OK;
}

typedef struct {
    const hd_cpu_entry *entry;
    const hd_cpu_launch *whole;
    void *const *params;
    hd_pieces pieces;
} invocation;

static void run_blocks(const void *context, uint64_t first, uint64_t end, char *scratch)
{
    const invocation *call = context;
    call->entry->run(&call->whole->shape, call->params, hd_first_block(&call->pieces, first),
                     hd_first_block(&call->pieces, end), scratch);
}

typedef struct {
    const invocation *call;
    uint64_t first, end;
    char *scratch;
} share;

static void run_share(const void *context)
{
    const share *s = context;
    run_blocks(s->call, s->first, s->end, s->scratch);
}

static void run_blocks_preemptibly(const void *context, uint64_t first, uint64_t end, char *scratch)
{
    const invocation *call = context;
    hd_run_preemptibly(run_share, &(share){call, first, end, scratch}, call->whole->stop);
}

static size_t aligned(size_t size)
{
    return (size + HD_SCRATCH_ALIGNMENT - 1) / HD_SCRATCH_ALIGNMENT * HD_SCRATCH_ALIGNMENT;
}

hd_status hd_cpu_module_resident_blocks(hd_device *device, hd_module *module, uint32_t threads,
                                        uint32_t shared_bytes, uint32_t *blocks, hd_error *err)
{
    *blocks = hd_resident_limit(threads, module->static_shared_bytes + shared_bytes);
    return HD_OK;
}

static const int never = 0;
static _Thread_local const volatile int *stop = &never;
static _Thread_local bool attending;

void hd_attend_cpu_launches(bool on)
{
    attending = on;
}

void hd_stop_cpu_launches_at(const volatile int *flag)
{
    stop = flag ? flag : &never;
}

static hd_status run_paced(int cores, const hd_cpu_entry *entry, const hd_cpu_launch *whole, void **params,
                           const int *row_axis, bool preemptible, _Atomic float *pace, hd_error *err)
{
    const hd_launch_shape *shape = &whole->shape;
    uint32_t threads = shape->block[0] * shape->block[1] * shape->block[2];
    uint64_t blocks = (uint64_t)shape->grid[0] * shape->grid[1] * shape->grid[2];
    hd_pieces pieces = hd_divide_grid(shape, row_axis, cores);
    hd_job job = {
        .run = preemptible ? run_blocks_preemptibly : run_blocks,
        .context = &(invocation){entry, whole, params, pieces},
        .count = pieces.count,
        .scratch_bytes = aligned(entry->shared_bytes + entry->frame_bytes * threads) + shape->shared_bytes,
        .threads = cores,
    };
    if (entry->run)
        return hd_job_run_paced(&job, pace, (double)threads * (double)blocks / (double)pieces.count, err);
    return hd_resident_run(
        &(hd_resident_launch){entry, whole, params, blocks, job.scratch_bytes, job.threads, preemptible},
        err);
}

static hd_status run_entry(hd_stream *stream, const hd_cpu_entry *entry, const hd_cpu_launch *whole,
                           void **params, hd_error *err)
{
    _Atomic float unknown = 0;
    return run_paced(1, entry, whole, params, NULL, false, &unknown, err);
}

typedef struct {
    hd_stream *stream;
    hd_module *module;
    hd_cpu_launch whole;
    void **params;
} request;

static hd_status run_request(void *context, hd_error *err)
{
    const request *r = context;
    hd_module *module = r->module;
    int cores = r->stream->device->settings->threads;
    bool preemptible = module->preemptible && r->whole.stop != &never;
    return module->watched ? hd_run_watched(run_entry, r->stream, module->entry, &r->whole, r->params, err)
                           : run_paced(cores, module->entry, &r->whole, r->params, module->row_axis,
                                       preemptible, &module->pace, err);
}

hd_status hd_cpu_module_launch(hd_stream *stream, hd_module *module, const hd_launch_shape *shape,
                               void **params, hd_error *err)
{
    if (!attending)
        return hd_shelter(HD_STACK_TO_LAUNCH, run_request, &(request){stream, module, {*shape, stop}, params},
                          err);
    HD_TRY(hd_check_interrupts_if_due(err)); /* a graph or a reduction may be very many short launches */
    volatile int raised = 0;
    return hd_delegate(run_request, &(request){stream, module, {*shape, &raised}, params}, &raised, err);
}
