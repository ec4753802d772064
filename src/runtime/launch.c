/* Checks a launch before a backend sees it: the driver says only "invalid value", and the CPU nothing. */
#include "runtime/recording.h"

/* These are the same on every GPU that CUDA 12 supports. */
static const uint32_t max_grid[3] = {INT32_MAX, 65535, 65535}, max_block[3] = {1024, 1024, 64};

static hd_status check_sizes(const char *what, const uint32_t sizes[3], const uint32_t limits[3],
                             hd_error *err)
{
    for (int axis = 0; axis < 3; axis++)
        if (sizes[axis] == 0 || sizes[axis] > limits[axis])
            return hd_fail(err, HD_ERR_VALUE,
                           "cannot launch a %s of (%u, %u, %u): its size in %c must be from 1 to %u", what,
                           sizes[0], sizes[1], sizes[2], "xyz"[axis], limits[axis]);
    return HD_OK;
}

static hd_status check_threads(const hd_module *module, const uint32_t block[3], hd_error *err)
{
    uint32_t threads = block[0] * block[1] * block[2];
    if (threads <= module->max_threads)
        return HD_OK;
    bool for_any_kernel = module->max_threads == HD_MAX_BLOCK_THREADS;
    return hd_fail(err, HD_ERR_VALUE, "cannot launch a block of (%u, %u, %u): that is %u threads, and %s %u",
                   block[0], block[1], block[2], threads,
                   for_any_kernel ? "the limit is" : "this kernel uses so many registers that its limit is",
                   module->max_threads);
}

static hd_status check_shared(const hd_kernel *kernel, uint32_t dynamic, hd_error *err)
{
    uint32_t fixed = kernel->module.static_shared_bytes, limit = kernel->device->info.max_shared_bytes;
    if ((uint64_t)fixed + dynamic <= limit)
        return HD_OK;
    return hd_fail(
        err, HD_ERR_VALUE,
        "cannot launch with %u bytes of dynamic shared memory: the kernel has %u static bytes, and "
        "the device allows a block %u in all",
        dynamic, fixed, limit);
}

hd_status hd_kernel_resident_blocks(hd_kernel *kernel, uint32_t threads, uint32_t shared_bytes,
                                    uint32_t *blocks, hd_error *err)
{
    hd_device *device = kernel->device;
    *blocks = 0;
    if (!threads || threads > kernel->module.max_threads ||
        (uint64_t)kernel->module.static_shared_bytes + shared_bytes > device->info.max_shared_bytes)
        return HD_OK;
    return device->backend->resident_blocks(device, &kernel->module, threads, shared_bytes, blocks, err);
}

/* With the driver's own code, since programs catch this and try a smaller grid. */
static hd_status check_cooperation(hd_kernel *kernel, const hd_launch_shape *shape, hd_error *err)
{
    enum { CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE = 720 };
    uint32_t threads = shape->block[0] * shape->block[1] * shape->block[2], most;
    unsigned long long blocks = 1ULL * shape->grid[0] * shape->grid[1] * shape->grid[2];
    HD_TRY(hd_kernel_resident_blocks(kernel, threads, shape->shared_bytes, &most, err));
    if (blocks <= most)
        return HD_OK;
    hd_fail(err, HD_ERR_DRIVER,
            "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE: a kernel that uses the grid group needs all its blocks "
            "on the device at once; %u of %u threads fit, not %llu",
            most, threads, blocks);
    err->code = CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
    return HD_ERR_DRIVER;
}

hd_status hd_launch_check(hd_kernel *kernel, const hd_stream *stream, const hd_launch_shape *shape,
                          hd_error *err)
{
    if (kernel->device != stream->device)
        return hd_fail(err, HD_ERR_VALUE, "cannot launch a kernel of device %d on a stream of device %d",
                       kernel->device->info.ordinal, stream->device->info.ordinal);
    HD_TRY(check_sizes("grid", shape->grid, max_grid, err));
    HD_TRY(check_sizes("block", shape->block, max_block, err));
    HD_TRY(check_threads(&kernel->module, shape->block, err));
    HD_TRY(check_shared(kernel, shape->shared_bytes, err));
    return kernel->module.cooperative ? check_cooperation(kernel, shape, err) : HD_OK;
}

hd_status hd_kernel_launch(hd_kernel *kernel, hd_stream *stream, const hd_launch_shape *shape, void **params,
                           hd_error *err)
{
    HD_TRY(hd_launch_check(kernel, stream, shape, err));
    HD_TRY(kernel->device->backend->launch(stream, &kernel->module, shape, params, err));
    if (stream->capture)
        hd_stream_keep_kernel(stream, kernel);
    return HD_OK;
}
