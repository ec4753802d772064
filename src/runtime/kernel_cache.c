/* From generated C to a loaded kernel. The key covers all that can alter the binary, so nothing goes stale.
 *
 * A released kernel stays loaded, since its work may be pending and it may be wanted again. When many have
 * gathered, the next hd_kernel_get waits for the device and unloads them.
 */
#include "base/clock.h"
#include "base/debugger.h"
#include "base/shelter.h"
#include "runtime/cuda_source.h"
#include "runtime/device.h"
#include "runtime/disk_cache.h"
#include "runtime/profile.h"

#include <stdlib.h>

enum { MAX_RELEASED_KERNELS = 128 };

hd_hash hd_source_key(const hd_source *source)
{
    hd_hash key = {0};
    const bool flags[] = {source->optimize,    source->fastmath,    source->lineinfo,
                          source->cooperative, source->relocatable, source->bulky};
    hd_hash_add(&key, flags, sizeof flags);
    hd_hash_add_string(&key, source->entry);
    hd_hash_add_string(&key, source->text);
    for (int i = 0; i < source->link_count; i++) {
        const hd_link_input *input = &source->links[i];
        hd_hash_add(&key, (size_t[]){input->kind, input->code.size}, 2 * sizeof(size_t));
        hd_hash_add(&key, input->code.data, input->code.size);
    }
    return key;
}

/* Hold the lock. */
static hd_kernel *retain_loaded(hd_device *device, hd_hash key)
{
    hd_kernel *kernel = device->kernels;
    while (kernel && !hd_hash_equal(kernel->key, key))
        kernel = kernel->next;
    if (kernel)
        kernel->references++;
    return kernel;
}

static void unload_released(hd_device *device)
{
    hd_device_lock(device);
    int count = 0;
    for (hd_kernel *kernel = device->kernels; kernel; kernel = kernel->next)
        count += kernel->references == 0;
    hd_device_unlock(device);
    if (count < MAX_RELEASED_KERNELS || hd_device_may_be_captured(device))
        return;
    hd_device_lock(device);
    hd_kernel *released = NULL;
    for (hd_kernel **link = &device->kernels; *link;) {
        hd_kernel *kernel = *link;
        if (kernel->references == 0) {
            *link = kernel->next;
            kernel->next = released;
            released = kernel;
        } else {
            link = &kernel->next;
        }
    }
    hd_device_unlock(device);

    hd_error ignored;
    bool idle = released && hd_device_wait(device, &ignored) == HD_OK;
    while (released) {
        hd_kernel *kernel = released;
        released = kernel->next;
        if (idle)
            device->backend->unload(device, &kernel->module);
        free(kernel);
    }
}

typedef struct {
    hd_kernel *kernel;
    const hd_source *source;
} loading;

static hd_status load_or_compile(void *context, hd_error *err)
{
    hd_kernel *kernel = ((loading *)context)->kernel;
    const hd_source *source = ((loading *)context)->source;
    hd_device *device = kernel->device;
    const hd_backend *backend = device->backend;
    const char *folder = device->settings->cache_folder;
    hd_hash identity;
    HD_TRY(backend->identify(device, &identity, err));
    hd_blob binary;
    if (hd_disk_cache_load(folder, identity, kernel->key, &binary)) {
        hd_status status = backend->load(device, &binary, source->entry, &kernel->module, err);
        free(binary.data);
        if (status == HD_OK) /* if not, it may have been linked against another system's libraries */
            return HD_OK;
    }
    HD_TRY(backend->compile(device, source, &binary, err));
    hd_status status = backend->load(device, &binary, source->entry, &kernel->module, err);
    if (status == HD_OK) {
        hd_disk_cache_store(folder, identity, kernel->key, &binary);
        hd_disk_cache_trim(folder, (size_t)device->settings->cache_megabytes << 20, kernel->key, binary.size);
    }
    free(binary.data);
    return status;
}

hd_status hd_kernel_get(hd_device *device, const hd_source *source, hd_kernel **kernel, hd_error *err)
{
    hd_source with_lines = *source; /* so that a debugger can stop at a Python line of any kernel */
    with_lines.lineinfo = true;
    if (!device->backend->is_gpu && hd_is_debugged())
        source = &with_lines;
    hd_hash key = hd_source_key(source);
    hd_device_lock(device);
    *kernel = retain_loaded(device, key);
    hd_device_unlock(device);
    if (*kernel)
        return HD_OK;

    unload_released(device);
    hd_kernel *made = calloc(1, sizeof *made);
    if (!made)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    made->device = device;
    made->key = key;
    made->references = 1;
    made->module.cooperative = source->cooperative;
    int64_t start = hd_nanoseconds();
    hd_status status = hd_shelter(HD_STACK_TO_COMPILE, load_or_compile, &(loading){made, source}, err);
    hd_profile_note_compiling(hd_nanoseconds() - start);
    if (status != HD_OK) {
        free(made);
        return status;
    }

    /* Threads that miss together each compile, and the first to finish wins. */
    hd_device_lock(device);
    hd_kernel *earlier = retain_loaded(device, key);
    if (!earlier) {
        made->next = device->kernels;
        device->kernels = made;
    }
    hd_device_unlock(device);
    *kernel = earlier ? earlier : made;
    if (earlier) {
        device->backend->unload(device, &made->module);
        free(made);
    }
    return HD_OK;
}

bool hd_device_needs_lone_threads(const hd_device *device)
{
    return device->backend->lacks_vectors && device->backend->lacks_vectors();
}

uint32_t hd_kernel_most_threads(const hd_kernel *kernel)
{
    return kernel->module.max_threads;
}

void hd_kernel_retain(hd_kernel *kernel)
{
    kernel->references++;
}

void hd_kernel_release(hd_kernel *kernel)
{
    hd_kernel *library = kernel ? kernel->library : NULL;
    if (kernel && --kernel->references == 0 && library) {
        library->references--;
        free(kernel);
    }
}

hd_status hd_library_load(hd_device *device, const hd_blob *image, hd_kernel **library, hd_error *err)
{
    HD_TRY(hd_cuda_check_device(device, err));
    unload_released(device);
    hd_kernel *made = calloc(1, sizeof *made);
    if (!made)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    hd_status status = device->backend->load(device, image, NULL, &made->module, err);
    if (status != HD_OK) {
        free(made);
        return status;
    }
    made->device = device;
    made->references = 1;
    hd_device_lock(device);
    made->next = device->kernels;
    device->kernels = *library = made;
    hd_device_unlock(device);
    return HD_OK;
}

typedef struct {
    hd_device *device;
    const hd_source *source;
    hd_blob text;
} listing;

static hd_status make_listing(void *context, hd_error *err)
{
    listing *l = context;
    return l->device->backend->assembly(l->device, l->source, &l->text, err);
}

hd_status hd_source_assembly(hd_device *device, const hd_source *source, char **text, hd_error *err)
{
    listing l = {device, .source = source};
    HD_TRY(hd_shelter(HD_STACK_TO_COMPILE, make_listing, &l, err));
    *text = l.text.data;
    return HD_OK;
}

bool hd_device_cache_is_cold(hd_device *device)
{
    hd_hash identity;
    hd_error ignored;
    return device->backend->identify(device, &identity, &ignored) == HD_OK &&
           !hd_disk_cache_knows(device->settings->cache_folder, identity);
}
