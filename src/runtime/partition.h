/* partition.h: green contexts, whose streams run kernels on only some of a GPU's multiprocessors.
 *
 * They need the driver for CUDA 12.5. A green context shares memory and loaded code with its device, so its
 * streams are borrowed like any other library's.
 */
#ifndef HD_RUNTIME_PARTITION_H
#define HD_RUNTIME_PARTITION_H

#include "runtime/runtime.h"

/* A set of multiprocessors: the driver's CUdevResource. */
typedef struct {
    _Alignas(8) int type;
    unsigned char hidden[92];
    unsigned count, least_in_part, alignment, flags;
    unsigned char unused[32];
} hd_processors;

hd_status hd_processors_of(hd_device *device, hd_processors *all, hd_error *err);
/* Splits off up to `*count` equal `parts` of at least `size` each, and sets `*count` to how many there are.
 * With `ignores_clusters` the parts can be finer, but may not fit large clusters of blocks. */
hd_status hd_processors_split(hd_device *device, const hd_processors *whole, unsigned size,
                              bool ignores_clusters, hd_processors *parts, unsigned *count,
                              hd_processors *rest, hd_error *err);

typedef struct hd_partition hd_partition;

/* The `parts` must come from one split. */
hd_status hd_partition_new(hd_device *device, hd_processors *parts, unsigned count, hd_partition **partition,
                           hd_error *err);
/* Waits for its streams, and destroys them too. */
void hd_partition_free(hd_partition *partition);
/* The CUcontext that stands for it. */
uintptr_t hd_partition_handle(const hd_partition *partition);
/* Makes a non-blocking stream, which lasts as long as the partition. Only one thread at a time may call it.
 */
hd_status hd_partition_stream(hd_partition *partition, int priority, uintptr_t *handle, hd_error *err);

#endif
