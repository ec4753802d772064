#include "backends/cuda/module.h"

#include "backends/cuda/context.h"
#include "backends/cuda/nvrtc.h"
#include "runtime/attributes.h"
#include "runtime/cuda_source.h"

#include <stdlib.h>
#include <string.h>

enum { SHARED_BYTES_WITHOUT_OPT_IN = 48 << 10, OLDEST_COOPERATIVE_ARCH = 60 };

static hd_nvrtc_target target_of(const hd_device *device)
{
    return (hd_nvrtc_target){.arch = device->info.arch, .driver_version = hd_driver.version};
}

void *hd_cuda_warm_compiler(void *device)
{
    hd_source source = {.text = "extern \"C\" __global__ void warm(int *a) { *a = 0; }", .optimize = true};
    hd_error ignored;
    hd_nvrtc_compile(target_of(device), &source, NULL, NULL, &ignored);
    return NULL;
}

hd_status hd_cuda_module_identify(hd_device *device, hd_hash *identity, hd_error *err)
{
    return hd_nvrtc_identify(target_of(device), identity, err);
}

static hd_status link_object(hd_device *device, const hd_source *source, hd_blob object, hd_blob *binary,
                             hd_error *err)
{
    hd_link_input *inputs = calloc((size_t)source->link_count + 1, sizeof *inputs);
    if (!inputs)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory while linking");
    bool is_cubin = object.data[0] == '\177'; /* else the GPU is newer than NVRTC */
    inputs[0] = (hd_link_input){is_cubin ? HD_CODE_CUBIN : HD_CODE_PTX, source->entry, object};
    for (int i = 0; i < source->link_count; i++)
        inputs[i + 1] = source->links[i];
    hd_status status =
        hd_cuda_link(device, inputs, source->link_count + 1, source->max_registers, binary, err);
    free(inputs);
    return status;
}

hd_status hd_cuda_module_compile(hd_device *device, const hd_source *source, hd_blob *binary, hd_error *err)
{
    int arch = device->info.arch;
    if (source->cooperative && arch < OLDEST_COOPERATIVE_ARCH)
        return hd_fail(
            err, HD_ERR_SUPPORT,
            "a kernel that uses the grid group needs compute capability 6.0, and this GPU has %d.%d. "
            "Split the kernel in two where it calls sync().",
            arch / 10, arch % 10);
    hd_blob object;
    HD_TRY(hd_nvrtc_compile(target_of(device), source, NULL, source->relocatable ? &object : binary, err));
    if (!source->relocatable)
        return HD_OK;
    hd_status status = link_object(device, source, object, binary, err);
    free(object.data);
    return status;
}

hd_status hd_cuda_module_assembly(hd_device *device, const hd_source *source, hd_blob *text, hd_error *err)
{
    return hd_nvrtc_compile(target_of(device), source, text, NULL, err);
}

hd_status hd_cuda_find_entry(hd_device *device, const char *name, hd_module *module, hd_error *err)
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

void hd_cuda_module_unload(hd_device *device, hd_module *module)
{
    DISPOSE(device, cuModuleUnload, module->handle);
}

static hd_status load_image(hd_device *device, const hd_blob *image, hd_module *module, hd_error *err)
{
    TRY_ON(device, cuModuleLoadData, &module->handle, image->data);
    return HD_OK;
}

/* A driver refuses PTX that is newer than itself, but runs the cubin that nvJitLink makes of it. */
static hd_status load_newer_ptx(hd_device *device, const hd_blob *ptx, hd_module *module, hd_error *err)
{
    hd_link_input input = {HD_CODE_PTX, "the PTX", {ptx->data, strlen(ptx->data) + 1}};
    hd_blob cubin;
    HD_TRY(hd_cuda_link(device, &input, 1, 0, &cubin, err));
    hd_status status = load_image(device, &cubin, module, err);
    free(cubin.data);
    return status;
}

hd_status hd_cuda_module_load(hd_device *device, const hd_blob *binary, const char *entry, hd_module *module,
                              hd_error *err)
{
    if (!entry ||
        memmem(binary->data, binary->size, "vprintf", strlen("vprintf"))) /* a library may be compressed */
        device->may_print = true;
    hd_status status = load_image(device, binary, module, err);
    if (status == HD_ERR_DRIVER && err->code == HD_CUDA_ERROR_UNSUPPORTED_PTX_VERSION &&
        strstr(binary->data, ".version")) /* a fatbin can give that error too */
        status = load_newer_ptx(device, binary, module, err);
    HD_TRY(status);
    status = entry ? hd_cuda_find_entry(device, entry, module, err) : HD_OK;
    if (status != HD_OK)
        hd_cuda_module_unload(device, module);
    return status;
}

hd_status hd_cuda_allow_shared(hd_device *device, hd_module *module, uint32_t dynamic_bytes, hd_error *err)
{
    if (module->static_shared_bytes + dynamic_bytes > SHARED_BYTES_WITHOUT_OPT_IN &&
        !module->large_shared_allowed) {
        TRY_ON(device, cuFuncSetAttribute, (hd_cu_function)module->entry,
               HD_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
               (int)(device->info.max_shared_bytes - module->static_shared_bytes));
        module->large_shared_allowed = true;
    }
    return HD_OK;
}

hd_status hd_cuda_module_resident_blocks(hd_device *device, hd_module *module, uint32_t threads,
                                         uint32_t shared_bytes, uint32_t *blocks, hd_error *err)
{
    int each, processors;
    HD_TRY(hd_cuda_allow_shared(device, module, shared_bytes, err));
    TRY_ON(device, cuOccupancyMaxActiveBlocksPerMultiprocessor, &each, (hd_cu_function)module->entry,
           (int)threads, shared_bytes);
    HD_TRY(device->backend->attribute(device->settings, device->info.hardware,
                                      HD_ATTRIBUTE_MULTIPROCESSOR_COUNT, &processors, err));
    *blocks = (uint32_t)(each * processors);
    return HD_OK;
}

hd_status hd_cuda_module_launch(hd_stream *stream, hd_module *module, const hd_launch_shape *shape,
                                void **params, hd_error *err)
{
    hd_device *device = stream->device;
    hd_cu_function function = (hd_cu_function)module->entry;
    HD_TRY(hd_cuda_allow_shared(device, module, shape->shared_bytes, err));
    HD_TRY(hd_stream_before_work(stream, err));
    if (module->cooperative) {
        ENQUEUE(device, cuLaunchCooperativeKernel, function, shape->grid[0], shape->grid[1], shape->grid[2],
                shape->block[0], shape->block[1], shape->block[2], shape->shared_bytes, stream->handle,
                params);
        return hd_stream_after_work(stream, err);
    }
    ENQUEUE(device, cuLaunchKernel, function, shape->grid[0], shape->grid[1], shape->grid[2], shape->block[0],
            shape->block[1], shape->block[2], shape->shared_bytes, stream->handle, params, NULL);
    return hd_stream_after_work(stream, err);
}
