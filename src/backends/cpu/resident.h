/* resident.h: runs a kernel whose blocks may wait for each other, however few the cores are. */
#ifndef HD_BACKENDS_CPU_RESIDENT_H
#define HD_BACKENDS_CPU_RESIDENT_H

#include "runtime/runtime.h"

typedef struct {
    const hd_cpu_entry *entry; /* one that has `advance` */
    const hd_cpu_launch *given;
    void *const *params;
    uint64_t blocks;
    size_t scratch_bytes; /* for each of those */
    int threads;
    bool preemptible;
} hd_resident_launch;

/* How many blocks may have started and not ended: as many as on an H100. */
uint32_t hd_resident_limit(uint32_t threads, uint32_t shared_bytes);
hd_status hd_resident_run(const hd_resident_launch *launch, hd_error *err);

#endif
