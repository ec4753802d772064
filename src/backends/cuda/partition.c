#include "runtime/partition.h"

#include "backends/cuda/context.h"

#include <stdlib.h>

struct hd_partition {
    hd_device *device;
    hd_cu_green_context green;
    hd_cu_context context;
    hd_cu_stream *streams;
    size_t stream_count;
};

static hd_status check_support(const hd_device *device, hd_error *err)
{
    HD_TRY(hd_cuda_require(device, "a partition of the multiprocessors", err));
    if (hd_driver.has_green_contexts)
        return HD_OK;
    return hd_fail(err, HD_ERR_SUPPORT, "green contexts need a driver for CUDA 12.5 or later");
}

hd_status hd_processors_of(hd_device *device, hd_processors *all, hd_error *err)
{
    HD_TRY(check_support(device, err));
    *all = (hd_processors){0};
    TRY_ON(device, cuDeviceGetDevResource, device->info.hardware, all, HD_CU_DEV_RESOURCE_TYPE_SM);
    return HD_OK;
}

hd_status hd_processors_split(hd_device *device, const hd_processors *whole, unsigned size,
                              bool ignores_clusters, hd_processors *parts, unsigned *count,
                              hd_processors *rest, hd_error *err)
{
    HD_TRY(check_support(device, err));
    TRY_ON(device, cuDevSmResourceSplitByCount, parts, count, whole, rest,
           ignores_clusters ? HD_CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING : 0, size);
    return HD_OK;
}

static hd_status create(hd_partition *partition, hd_processors *parts, unsigned count, hd_error *err)
{
    hd_device *device = partition->device;
    hd_cu_resources description = NULL;
    TRY_ON(device, cuDevResourceGenerateDesc, &description, parts, count);
    TRY_ON(device, cuGreenCtxCreate, &partition->green, description, device->info.hardware,
           HD_CU_GREEN_CTX_DEFAULT_STREAM);
    TRY_ON(device, cuCtxFromGreenCtx, &partition->context, partition->green);
    return HD_OK;
}

hd_status hd_partition_new(hd_device *device, hd_processors *parts, unsigned count, hd_partition **partition,
                           hd_error *err)
{
    HD_TRY(check_support(device, err));
    *partition = malloc(sizeof **partition);
    if (!*partition)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    **partition = (hd_partition){.device = device};
    hd_status status = create(*partition, parts, count, err);
    if (status != HD_OK)
        hd_partition_free(*partition);
    return status;
}

void hd_partition_free(hd_partition *partition)
{
    void *paused = hd_interpreter_pause();
    for (size_t i = 0; i < partition->stream_count; i++) {
        DISPOSE(partition->device, cuStreamSynchronize, partition->streams[i]);
        DISPOSE(partition->device, cuStreamDestroy, partition->streams[i]);
    }
    if (partition->green)
        DISPOSE(partition->device, cuGreenCtxDestroy, partition->green);
    hd_interpreter_resume(paused);
    free((void *)partition->streams);
    free(partition);
}

uintptr_t hd_partition_handle(const hd_partition *partition)
{
    return (uintptr_t)partition->context;
}

hd_status hd_partition_stream(hd_partition *partition, int priority, uintptr_t *handle, hd_error *err)
{
    hd_cu_stream *streams =
        (hd_cu_stream *)realloc((void *)partition->streams, (partition->stream_count + 1) * sizeof *streams);
    if (!streams)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    partition->streams = streams;
    TRY_ON(partition->device, cuGreenCtxStreamCreate, &streams[partition->stream_count], partition->green,
           HD_CU_STREAM_NON_BLOCKING, priority);
    *handle = (uintptr_t)streams[partition->stream_count++];
    return HD_OK;
}
