/* The parts of cuda_source.h that need the driver. */
#include "runtime/cuda_source.h"

#include "backends/cuda/context.h"
#include "backends/cuda/module.h"
#include "backends/cuda/nvjitlink.h"
#include "runtime/recording.h"

#include <stdlib.h>
#include <string.h>

int hd_cuda_driver_version(void)
{
    return hd_driver.version;
}

hd_status hd_cuda_check_device(const hd_device *device, hd_error *err)
{
    if (device->backend->is_gpu)
        return HD_OK;
    return hd_fail(err, HD_ERR_SUPPORT, "CUDA C and PTX need a GPU, and device %d is emulated on the CPU",
                   device->info.ordinal);
}

static hd_status run_linker(hd_device *device, hd_cu_linker linker, const hd_link_input *inputs, int count,
                            hd_blob *cubin, hd_error *err)
{
    for (const hd_link_input *input = inputs; input < inputs + count; input++)
        TRY_ON(device, cuLinkAddData, linker, (hd_cu_jit_input)input->kind, input->code.data,
               input->code.size, input->name, 0, NULL, NULL);
    void *image;
    TRY_ON(device, cuLinkComplete, linker, &image, &cubin->size);
    cubin->data = calloc(cubin->size + 1, 1);
    if (!cubin->data)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory while linking");
    memcpy(cubin->data, image, cubin->size);
    return HD_OK;
}

static hd_status link_with_driver(hd_device *device, const hd_link_input *inputs, int count,
                                  int max_registers, hd_blob *cubin, hd_error *err)
{
    char log[sizeof err->text] = "";
    hd_cu_jit_option options[] = {HD_CU_JIT_ERROR_LOG_BUFFER, HD_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                                  HD_CU_JIT_MAX_REGISTERS};
    void *values[] = {log, pointer_to(sizeof log - 1), pointer_to((hd_cu_address)max_registers)};
    hd_cu_linker linker;
    TRY_ON(device, cuLinkCreate, max_registers ? 3 : 2, options, values, &linker);
    hd_status status = run_linker(device, linker, inputs, count, cubin, err);
    if (status == HD_ERR_DRIVER && *log)
        status = hd_fail(err, HD_ERR_TOOLCHAIN, "linking failed:\n%s", log);
    DISPOSE(device, cuLinkDestroy, linker);
    return status;
}

hd_status hd_cuda_link(hd_device *device, const hd_link_input *inputs, int count, int max_registers,
                       hd_blob *cubin, hd_error *err)
{
    HD_TRY(hd_cuda_check_device(device, err));
    for (const hd_link_input *input = inputs; input < inputs + count; input++)
        if (input->kind == HD_CODE_LTOIR)
            return hd_fail(err, HD_ERR_VALUE, "%s is LTO IR, which cannot be linked: give PTX or a cubin",
                           input->name);
    /* Whichever is newer, the driver or NVRTC, knows the other's code, so its linker is the one to use. */
    hd_error cause;
    int arch = device->info.arch;
    const hd_nvrtc *nvrtc = hd_nvrtc_load((hd_nvrtc_target){arch, hd_driver.version}, &cause);
    if (!nvrtc || nvrtc->version <= hd_driver.version)
        return link_with_driver(device, inputs, count, max_registers, cubin, err);
    hd_nvjitlink library;
    if (hd_nvjitlink_load(nvrtc, &library))
        return hd_nvjitlink_link(&library, arch, inputs, count, max_registers, cubin, err);

    /* Some drivers take some newer code, so it is still worth a try. */
    hd_status status = link_with_driver(device, inputs, count, max_registers, cubin, err);
    if (status != HD_ERR_DRIVER && status != HD_ERR_TOOLCHAIN)
        return status;
    cause = *err;
    int major = nvrtc->version / 1000, minor = nvrtc->version % 1000 / 10;
    return hd_fail(
        err, HD_ERR_TOOLCHAIN,
        "NVRTC %d.%d is newer than the driver (CUDA %d.%d), so linking its code needs nvJitLink %d.%d or "
        "later. Install or upgrade pip's nvidia-nvjitlink%s, or conda's libnvjitlink. The driver said: %s",
        major, minor, hd_driver.version / 1000, hd_driver.version % 1000 / 10, major, minor,
        major == 12 ? "-cu12" : "", cause.text);
}

static hd_status name_missing(hd_status status, const char *symbol, hd_error *err)
{
    if (status != HD_ERR_DRIVER || err->code != HD_CUDA_ERROR_NOT_FOUND)
        return status;
    hd_fail(
        err, status,
        "the code has no kernel named '%s' (CUDA_ERROR_NOT_FOUND). Declare it extern \"C\", or name it in a "
        "name expression.",
        symbol);
    err->code = HD_CUDA_ERROR_NOT_FOUND;
    return status;
}

hd_status hd_library_kernel(hd_kernel *library, const char *symbol, hd_kernel **kernel, hd_error *err)
{
    hd_kernel *made = calloc(1, sizeof *made);
    if (!made)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    made->module.handle = library->module.handle;
    hd_status status = hd_cuda_find_entry(library->device, symbol, &made->module, err);
    if (status != HD_OK) {
        free(made);
        return name_missing(status, symbol, err);
    }
    made->device = library->device;
    made->references = 1;
    made->library = library;
    library->references++;
    *kernel = made;
    return HD_OK;
}

static hd_cu_function function_of(const hd_kernel *kernel)
{
    return (hd_cu_function)kernel->module.entry;
}

uintptr_t hd_kernel_handle(const hd_kernel *kernel)
{
    return (uintptr_t)(kernel->module.entry ? kernel->module.entry : kernel->module.handle);
}

hd_status hd_kernel_attribute(hd_kernel *kernel, int attribute, int *value, hd_error *err)
{
    HD_TRY(hd_cuda_check_device(kernel->device, err));
    TRY_ON(kernel->device, cuFuncGetAttribute, value, attribute, function_of(kernel));
    return HD_OK;
}

hd_status hd_kernel_set_attribute(hd_kernel *kernel, int attribute, int value, hd_error *err)
{
    HD_TRY(hd_cuda_check_device(kernel->device, err));
    TRY_ON(kernel->device, cuFuncSetAttribute, function_of(kernel), attribute, value);
    return HD_OK;
}

hd_status hd_kernel_occupancy(hd_kernel *kernel, int threads, uint32_t shared_bytes, int *blocks,
                              hd_error *err)
{
    hd_device *device = kernel->device;
    HD_TRY(hd_cuda_check_device(device, err));
    HD_TRY(hd_cuda_allow_shared(device, &kernel->module, shared_bytes, err));
    TRY_ON(device, cuOccupancyMaxActiveBlocksPerMultiprocessor, blocks, function_of(kernel), threads,
           shared_bytes);
    return HD_OK;
}

hd_status hd_kernel_cluster_occupancy(hd_kernel *kernel, const hd_launch_shape *shape,
                                      const uint32_t *cluster, int *count, hd_error *err)
{
    HD_TRY(hd_cuda_allow_shared(kernel->device, &kernel->module, shape->shared_bytes, err));
    struct hd_cu_launch_attribute size = {HD_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, {0}};
    struct hd_cu_launch config = {.shared_bytes = shape->shared_bytes, .attributes = &size};
    memcpy(config.grid, shape->grid, sizeof config.grid);
    memcpy(config.block, shape->block, sizeof config.block);
    if (!cluster) {
        TRY_ON(kernel->device, cuOccupancyMaxPotentialClusterSize, count, function_of(kernel), &config);
        return HD_OK;
    }
    memcpy(size.value, cluster, sizeof config.grid);
    config.attribute_count = cluster[0] > 0; /* else the kernel has its own */
    TRY_ON(kernel->device, cuOccupancyMaxActiveClusters, count, function_of(kernel), &config);
    return HD_OK;
}

int hd_kernel_parameter(hd_kernel *kernel, size_t index, size_t *offset, size_t *size)
{
    hd_error ignored;
    hd_cu_context theirs;
    if (!hd_driver.cuFuncGetParamInfo || !kernel->device->backend->is_gpu ||
        enter(kernel->device, &theirs, &ignored) != HD_OK)
        return -1;
    hd_cu_result result = hd_driver.cuFuncGetParamInfo(function_of(kernel), index, offset, size);
    leave(theirs, 0, NULL, &ignored);
    return result == 0;
}

int hd_cuda_launch_attributes(const hd_launch_options *options, struct hd_cu_launch_attribute *attributes)
{
    const uint32_t *cluster = options->cluster;
    int count = 0;
    if (options->cooperative)
        attributes[count++] = (struct hd_cu_launch_attribute){HD_CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {1}};
    if (cluster[0])
        attributes[count++] = (struct hd_cu_launch_attribute){HD_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                                              {cluster[0], cluster[1], cluster[2]}};
    return count;
}

hd_status hd_kernel_launch_with(hd_kernel *kernel, hd_stream *stream, const hd_launch_shape *shape,
                                const hd_launch_options *options, void **params, hd_error *err)
{
    hd_device *device = kernel->device;
    HD_TRY(hd_cuda_check_device(device, err));
    HD_TRY(hd_launch_check(kernel, stream, shape, err));
    struct hd_cu_launch_attribute attributes[HD_MOST_LAUNCH_ATTRIBUTES];
    struct hd_cu_launch config = {
        .shared_bytes = shape->shared_bytes, .stream = stream->handle, .attributes = attributes};
    memcpy(config.grid, shape->grid, sizeof config.grid);
    memcpy(config.block, shape->block, sizeof config.block);
    config.attribute_count = (unsigned)hd_cuda_launch_attributes(options, attributes);
    HD_TRY(hd_cuda_allow_shared(device, &kernel->module, shape->shared_bytes, err));
    HD_TRY(hd_stream_before_work(stream, err));
    ENQUEUE(device, cuLaunchKernelEx, &config, function_of(kernel), params, NULL);
    if (stream->capture)
        hd_stream_keep_kernel(stream, kernel);
    return hd_stream_after_work(stream, err);
}
