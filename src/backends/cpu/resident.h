/* resident.h: runs a kernel whose blocks may wait for each other, however few the cores are. */
#ifndef HD_BACKENDS_CPU_RESIDENT_H
#define HD_BACKENDS_CPU_RESIDENT_H

#include "runtime/runtime.h"

typedef struct {
    const hd_cpu_entry *entry; /* one that has `advance` */
    const hd_cpu_launch *given;
    void *const *params;
    uint64_t blocks;
    size_t scratch_bytes; /* for each block that has started and not ended */
    int threads;          /* the most CPU threads that may work on it */
    bool preemptible;     /* Ctrl-C may abandon the kernel at any instruction (base/preempt.h) */
} hd_resident_launch;

/* How many blocks may be resident, that is, started and not ended, at once: as many as on an H100. */
uint32_t hd_resident_limit(uint32_t threads, uint32_t shared_bytes);
/* Advances the resident blocks in turn, and starts others, until all have ended. */
hd_status hd_resident_run(const hd_resident_launch *launch, hd_error *err);

#endif
