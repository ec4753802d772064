/* Hints about where managed memory should be. */
#include "backends/cuda/context.h"
#include "runtime/driver_memory.h"

static int processor_at(hd_location place)
{
    enum { THE_CPU = -1 };
    return place.type == HD_ON_GPU ? place.id : THE_CPU;
}

hd_status hd_managed_advise(hd_memory *memory, int advice, hd_location place, hd_error *err)
{
    if (memory->device->backend->is_gpu && memory->size)
        TRY_ON(memory->device, cuMemAdvise, address_of(memory->address), memory->size, advice,
               processor_at(place));
    return HD_OK;
}

hd_status hd_managed_prefetch(hd_memory *memory, hd_location place, hd_stream *stream, hd_error *err)
{
    if (!stream->device->backend->is_gpu || !memory->size || hd_stream_is_deferred(stream))
        return HD_OK;
    HD_TRY(hd_stream_before_work(stream, err));
    ENQUEUE(stream->device, cuMemPrefetchAsync, address_of(memory->address), memory->size,
            processor_at(place), stream->handle);
    hd_memory_used(memory, stream);
    return hd_stream_after_work(stream, err);
}
