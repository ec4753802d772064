/* The driver's virtual memory. A piece's handle is released as soon as it is mapped, so that the mappings
 * alone keep the memory, which two ranges may share. */
#include "backends/cuda/context.h"
#include "runtime/driver_memory.h"

#include <stdlib.h>

struct hd_address_range {
    hd_device *device;
    hd_cu_address start;
    size_t capacity, mapped;
    size_t *pieces, piece_count; /* the sizes, in order */
    atomic_size_t references;
};

static struct hd_cu_backing properties_of(const hd_backing *backing)
{
    return (struct hd_cu_backing){.type = backing->type,
                                  .handle_types = backing->handle_type,
                                  .location = {(int)backing->place.type, backing->place.id},
                                  .for_rdma = backing->for_rdma};
}

hd_status hd_backing_unit(hd_device *device, const hd_backing *backing, bool recommended, size_t *unit,
                          hd_error *err)
{
    HD_TRY(hd_cuda_require(device, "the driver's virtual memory", err));
    struct hd_cu_backing properties = properties_of(backing);
    TRY_ON(device, cuMemGetAllocationGranularity, unit, &properties, recommended);
    return HD_OK;
}

static hd_status reserve(hd_address_range *range, size_t alignment, uintptr_t hint, hd_error *err)
{
    HD_TRY(hd_cuda_require(range->device, "the driver's virtual memory", err));
    TRY_ON(range->device, cuMemAddressReserve, &range->start, range->capacity, alignment, hint, 0);
    return HD_OK;
}

hd_status hd_address_range_new(hd_device *device, size_t capacity, size_t alignment, uintptr_t hint,
                               hd_address_range **range, hd_error *err)
{
    *range = malloc(sizeof **range);
    if (!*range)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    **range = (hd_address_range){.device = device, .capacity = capacity, .references = 1};
    hd_status status = reserve(*range, alignment, hint, err);
    if (status != HD_OK)
        free(*range);
    return status;
}

static hd_status unmap(const hd_address_range *range, hd_error *err)
{
    hd_cu_address address = range->start;
    for (size_t i = 0; i < range->piece_count; address += range->pieces[i++])
        TRY_ON(range->device, cuMemUnmap, address, range->pieces[i]);
    TRY_ON(range->device, cuMemAddressFree, range->start, range->capacity);
    return HD_OK;
}

void hd_address_range_free(hd_address_range *range)
{
    if (--range->references > 0)
        return;
    hd_error ignored; /* nobody can act on it */
    unmap(range, &ignored);
    free(range->pieces);
    free(range);
}

static hd_status map_at_end(hd_address_range *range, hd_cu_piece piece, size_t size, hd_error *err)
{
    size_t *pieces = realloc(range->pieces, (range->piece_count + 1) * sizeof *pieces);
    if (!pieces)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    range->pieces = pieces;
    if (size > range->capacity - range->mapped)
        return hd_fail(err, HD_ERR_VALUE, "%zu more bytes do not fit in the address range", size);
    TRY_ON(range->device, cuMemMap, range->start + range->mapped, size, 0, piece, 0);
    range->pieces[range->piece_count++] = size;
    range->mapped += size;
    return HD_OK;
}

/* Takes over `piece`. */
static hd_status append(hd_address_range *range, hd_cu_piece piece, size_t size, hd_error *err)
{
    hd_status status = map_at_end(range, piece, size, err);
    DISPOSE(range->device, cuMemRelease, piece);
    return status;
}

static hd_status create(hd_device *device, const hd_backing *backing, size_t size, hd_cu_piece *piece,
                        hd_error *err)
{
    struct hd_cu_backing properties = properties_of(backing);
    TRY_ON(device, cuMemCreate, piece, size, &properties, 0);
    return HD_OK;
}

hd_status hd_address_range_extend(hd_address_range *range, const hd_backing *backing, size_t size,
                                  hd_error *err)
{
    hd_cu_piece piece = 0;
    hd_status status = create(range->device, backing, size, &piece, err);
    if (status == HD_ERR_MEMORY) {
        hd_pool_flush(range->device);
        status = create(range->device, backing, size, &piece, err);
    }
    return status == HD_OK ? append(range, piece, size, err) : status;
}

hd_status hd_address_range_mirror(hd_address_range *range, const hd_address_range *source, hd_error *err)
{
    hd_cu_address address = source->start;
    for (size_t i = 0; i < source->piece_count; address += source->pieces[i++]) {
        hd_cu_piece piece = 0;
        TRY_ON(range->device, cuMemRetainAllocationHandle, &piece, pointer_to(address));
        HD_TRY(append(range, piece, source->pieces[i], err));
    }
    return HD_OK;
}

hd_status hd_address_range_allow(hd_address_range *range, hd_location user, hd_location_access access,
                                 hd_error *err)
{
    struct hd_cu_access wanted = {{(int)user.type, user.id}, (int)access};
    TRY_ON(range->device, cuMemSetAccess, range->start, range->mapped, &wanted, 1);
    return HD_OK;
}

static void let_go(void *range)
{
    hd_address_range_free(range);
}

hd_status hd_address_range_block(hd_address_range *range, hd_memory_kind kind, size_t size,
                                 hd_memory **memory, hd_error *err)
{
    if (size > range->mapped)
        return hd_fail(err, HD_ERR_VALUE, "only %zu bytes of the address range are mapped", range->mapped);
    HD_TRY(hd_memory_adopt(range->device, kind, pointer_to(range->start), size, let_go, range, memory, err));
    range->references++;
    return HD_OK;
}
