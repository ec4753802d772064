/* driver_memory.h: memory on the user's own terms: the driver's pools, mapped address ranges, and advice.
 *
 * heddle's arrays come from none of these, but the blocks that they give serve wherever any other block does.
 * Pools and ranges need a GPU, and last until they are freed and their blocks are gone. Release the GIL.
 */
#ifndef HD_RUNTIME_DRIVER_MEMORY_H
#define HD_RUNTIME_DRIVER_MEMORY_H

#include "runtime/runtime.h"

/* The driver's CUmemLocation. A GPU's `id` is its hardware number. */
typedef struct {
    enum { HD_ON_GPU = 1, HD_ON_HOST, HD_ON_NUMA_NODE, HD_ON_THREADS_NUMA_NODE } type;
    int id;
} hd_location;

typedef enum { HD_NO_ACCESS, HD_READ_ACCESS, HD_FULL_ACCESS = 3 } hd_location_access;

typedef struct hd_driver_pool hd_driver_pool;

/* A `max_size` of 0 is no limit. Other processes can open a `shareable` pool. */
hd_status hd_driver_pool_new(hd_device *device, hd_location place, bool shareable, size_t max_size,
                             hd_driver_pool **pool, hd_error *err);
/* Opens another process's pool by a file descriptor, which stays the caller's. */
hd_status hd_driver_pool_import(hd_device *device, hd_memory_kind kind, int file, hd_driver_pool **pool,
                                hd_error *err);
void hd_driver_pool_free(hd_driver_pool *pool);
/* Gives a new file descriptor for hd_driver_pool_import. */
hd_status hd_driver_pool_export(hd_driver_pool *pool, int *file, hd_error *err);
uintptr_t hd_driver_pool_handle(const hd_driver_pool *pool);
/* Gives the CUmemoryPool from which other libraries' cuMemAllocAsync takes memory. */
hd_status hd_driver_pool_current(hd_device *device, uintptr_t *handle, hd_error *err);
/* Reads a CUmemPool_attribute. */
hd_status hd_driver_pool_attribute(hd_driver_pool *pool, int attribute, uint64_t *value, hd_error *err);
hd_status hd_driver_pool_allow(hd_driver_pool *pool, hd_location user, hd_location_access access,
                               hd_error *err);
/* Gives a block that is ready for every stream. */
hd_status hd_driver_pool_allocate(hd_driver_pool *pool, size_t size, hd_memory **memory, hd_error *err);
/* Gives the handle by which hd_driver_pool_open finds the block at `address`, in a process that has imported
 * its pool. */
hd_status hd_driver_pool_describe(hd_driver_pool *pool, char *address, hd_ipc_handle *handle, hd_error *err);
hd_status hd_driver_pool_open(hd_driver_pool *pool, const hd_ipc_handle *handle, size_t size,
                              hd_memory **memory, hd_error *err);

/* What backs a piece of an address range. The first two are the driver's CUmemAllocationType and
 * CUmemAllocationHandleType. */
typedef struct {
    int type, handle_type;
    hd_location place;
    bool for_rdma;
} hd_backing;

/* Addresses that are reserved, of which a leading part has memory behind it. */
typedef struct hd_address_range hd_address_range;

/* Gives the unit of all sizes in a range: the smallest there is, or the `recommended` one. */
hd_status hd_backing_unit(hd_device *device, const hd_backing *backing, bool recommended, size_t *unit,
                          hd_error *err);
/* Reserves addresses, at `hint` if that is free and not 0. */
hd_status hd_address_range_new(hd_device *device, size_t capacity, size_t alignment, uintptr_t hint,
                               hd_address_range **range, hd_error *err);
void hd_address_range_free(hd_address_range *range);
/* Puts `size` more bytes of new memory behind the range. */
hd_status hd_address_range_extend(hd_address_range *range, const hd_backing *backing, size_t size,
                                  hd_error *err);
/* Extends the range by the very memory that is behind `source`. */
hd_status hd_address_range_mirror(hd_address_range *range, const hd_address_range *source, hd_error *err);
/* Sets the access to all the memory that is behind the range so far. At first nobody has any. */
hd_status hd_address_range_allow(hd_address_range *range, hd_location user, hd_location_access access,
                                 hd_error *err);
/* Gives a block of the range's first `size` bytes. */
hd_status hd_address_range_block(hd_address_range *range, hd_memory_kind kind, size_t size,
                                 hd_memory **memory, hd_error *err);

/* These are hints about managed memory, which an emulated device has no use for, and a graph leaves out.
 * `advice` is a CUmem_advise, and every place on the host counts as the same. */
hd_status hd_managed_advise(hd_memory *memory, int advice, hd_location place, hd_error *err);
hd_status hd_managed_prefetch(hd_memory *memory, hd_location place, hd_stream *stream, hd_error *err);

/* Lets the kernels of `visitor` follow addresses in the memory of heddle's own pool on `owner`, where the
 * hardware allows. */
void hd_device_admit(hd_device *owner, hd_device *visitor);

#endif
