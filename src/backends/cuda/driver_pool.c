/* The driver's memory pools.
 *
 * The driver orders an allocation and its end on streams, but a block of heddle's may be used on any stream.
 * So each pool has a stream of its own, which is always idle. A new block is waited for there, and an old one
 * is freed there once the runtime has seen its work done.
 */
#include "backends/cuda/context.h"
#include "runtime/driver_memory.h"

#include <stdlib.h>
#include <string.h>

enum { OLDEST_WITH_MAX_SIZE = 12020 };

struct hd_driver_pool {
    hd_device *device;
    hd_stream *stream;
    hd_cu_pool handle;
    hd_memory_kind kind;
    bool imported;
    atomic_size_t references;
};

typedef struct {
    hd_driver_pool *pool;
    hd_cu_address address;
} loan;

static hd_status make_blank(hd_device *device, hd_memory_kind kind, hd_driver_pool **pool, hd_error *err)
{
    HD_TRY(hd_cuda_require(device, "a pool of the driver's", err));
    hd_stream *stream;
    HD_TRY(hd_stream_new_with(device, false, 0, &stream, err));
    *pool = malloc(sizeof **pool);
    if (!*pool) {
        hd_stream_free(stream);
        hd_fail(err, HD_ERR_MEMORY, "out of host memory");
        return HD_ERR_MEMORY;
    }
    **pool = (hd_driver_pool){.device = device, .stream = stream, .kind = kind, .references = 1};
    return HD_OK;
}

void hd_driver_pool_free(hd_driver_pool *pool)
{
    if (--pool->references > 0)
        return;
    if (pool->handle)
        DISPOSE(pool->device, cuMemPoolDestroy, pool->handle);
    hd_stream_free(pool->stream);
    free(pool);
}

static hd_status keep_if(hd_status status, hd_driver_pool *pool)
{
    if (status != HD_OK)
        hd_driver_pool_free(pool);
    return status;
}

static hd_status create(hd_driver_pool *pool, const struct hd_cu_pool_properties *properties, hd_error *err)
{
    if (properties->max_size && hd_driver.version < OLDEST_WITH_MAX_SIZE)
        return hd_fail(err, HD_ERR_SUPPORT, "a pool's max_size needs a driver for CUDA 12.2 or later");
    TRY_ON(pool->device, cuMemPoolCreate, &pool->handle, properties);
    return HD_OK;
}

hd_status hd_driver_pool_new(hd_device *device, hd_location place, bool shareable, size_t max_size,
                             hd_driver_pool **pool, hd_error *err)
{
    HD_TRY(make_blank(device, place.type == HD_ON_GPU ? HD_MEMORY_DEVICE : HD_MEMORY_PINNED, pool, err));
    struct hd_cu_pool_properties properties = {
        .type = HD_CU_MEM_ALLOCATION_TYPE_PINNED,
        .handle_types = shareable ? HD_CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : 0,
        .location = {(int)place.type, place.id},
        .max_size = max_size};
    return keep_if(create(*pool, &properties, err), *pool);
}

static hd_status import(hd_driver_pool *pool, int file, hd_error *err)
{
    pool->imported = true;
    TRY_ON(pool->device, cuMemPoolImportFromShareableHandle, &pool->handle, pointer_to((hd_cu_address)file),
           HD_CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    return HD_OK;
}

hd_status hd_driver_pool_import(hd_device *device, hd_memory_kind kind, int file, hd_driver_pool **pool,
                                hd_error *err)
{
    HD_TRY(make_blank(device, kind, pool, err));
    return keep_if(import(*pool, file, err), *pool);
}

hd_status hd_driver_pool_export(hd_driver_pool *pool, int *file, hd_error *err)
{
    TRY_ON(pool->device, cuMemPoolExportToShareableHandle, file, pool->handle,
           HD_CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    return HD_OK;
}

uintptr_t hd_driver_pool_handle(const hd_driver_pool *pool)
{
    return (uintptr_t)pool->handle;
}

hd_status hd_driver_pool_current(hd_device *device, uintptr_t *handle, hd_error *err)
{
    HD_TRY(hd_cuda_require(device, "a pool's handle", err));
    hd_cu_pool current = NULL;
    TRY_ON(device, cuDeviceGetMemPool, &current, device->info.hardware);
    *handle = (uintptr_t)current;
    return HD_OK;
}

hd_status hd_driver_pool_attribute(hd_driver_pool *pool, int attribute, uint64_t *value, hd_error *err)
{
    hd_device_collect(pool->device);
    HD_TRY(hd_stream_wait(pool->stream, err));
    *value = 0; /* a flag fills only the low half */
    TRY_ON(pool->device, cuMemPoolGetAttribute, pool->handle, attribute, value);
    return HD_OK;
}

hd_status hd_driver_pool_allow(hd_driver_pool *pool, hd_location user, hd_location_access access,
                               hd_error *err)
{
    if (pool->kind == HD_MEMORY_DEVICE && user.id == pool->device->info.hardware)
        return HD_OK; /* the driver will not have a GPU lose its own memory */
    struct hd_cu_access wanted = {{(int)user.type, user.id}, (int)access};
    TRY_ON(pool->device, cuMemPoolSetAccess, pool->handle, &wanted, 1);
    return HD_OK;
}

/* An importer must have let go of a block before its exporter does, so it waits until it has. */
static hd_status give_back(hd_driver_pool *pool, hd_cu_address address, hd_error *err)
{
    TRY_ON(pool->device, cuMemFreeAsync, address, pool->stream->handle);
    return pool->imported ? hd_stream_wait(pool->stream, err) : HD_OK;
}

static void end_loan(void *context)
{
    loan *lent = context;
    hd_error ignored; /* nobody can act on it */
    give_back(lent->pool, lent->address, &ignored);
    hd_driver_pool_free(lent->pool);
    free(lent);
}

/* Takes over the memory at `address`, even if it fails. */
static hd_status lend(hd_driver_pool *pool, hd_cu_address address, size_t size, hd_memory **memory,
                      hd_error *err)
{
    loan *lent = malloc(sizeof *lent);
    if (!lent) {
        give_back(pool, address, err);
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    }
    *lent = (loan){pool, address};
    pool->references++;
    hd_status status = hd_stream_wait(pool->stream, err);
    if (status == HD_OK)
        status =
            hd_memory_adopt(pool->device, pool->kind, pointer_to(address), size, end_loan, lent, memory, err);
    if (status != HD_OK)
        end_loan(lent);
    return status;
}

static hd_status take(hd_driver_pool *pool, size_t size, hd_cu_address *address, hd_error *err)
{
    hd_device_collect(pool->device);
    TRY_ON(pool->device, cuMemAllocFromPoolAsync, address, size, pool->handle, pool->stream->handle);
    return HD_OK;
}

hd_status hd_driver_pool_allocate(hd_driver_pool *pool, size_t size, hd_memory **memory, hd_error *err)
{
    if (size == 0)
        return hd_memory_wrap(pool->device, pool->kind, NULL, 0, NULL, NULL, memory, err);
    hd_cu_address address = 0;
    hd_status status = take(pool, size, &address, err);
    if (status == HD_ERR_MEMORY) { /* blocks may be waiting for their work, here or in heddle's own pool */
        HD_TRY(hd_device_await(pool->device, err));
        hd_pool_flush(pool->device);
        status = take(pool, size, &address, err);
    }
    if (status == HD_ERR_MEMORY)
        return hd_fail(err, status, "out of memory: the pool cannot give %zu more bytes", size);
    return status == HD_OK ? lend(pool, address, size, memory, err) : status;
}

hd_status hd_driver_pool_describe(hd_driver_pool *pool, char *address, hd_ipc_handle *handle, hd_error *err)
{
    TRY_ON(pool->device, cuMemPoolExportPointer, handle, address_of(address));
    return HD_OK;
}

hd_status hd_driver_pool_open(hd_driver_pool *pool, const hd_ipc_handle *handle, size_t size,
                              hd_memory **memory, hd_error *err)
{
    hd_ipc_handle given = *handle;
    hd_cu_address address = 0;
    TRY_ON(pool->device, cuMemPoolImportPointer, &address, pool->handle, &given);
    hd_pointer_info info;
    hd_status status = hd_pointer_describe(pool->device, pointer_to(address), &info, err);
    if (status == HD_OK && info.size && size > address_of(info.start) + info.size - address)
        status =
            hd_fail(err, HD_ERR_VALUE, "the descriptor claims %zu bytes, but its buffer is smaller", size);
    if (status == HD_OK)
        return lend(pool, address, size, memory, err);
    hd_error ignored;
    give_back(pool, address, &ignored);
    return status;
}

void hd_device_admit(hd_device *owner, hd_device *visitor)
{
    if (visitor->backend->is_gpu)
        visitor->backend->reach(visitor, owner);
}
