/* thread_pool.h: spreads numbered items over the cores.
 *
 * The process has one pool. Its threads start when first needed, and again in the child of a fork. Any number
 * of threads may run jobs at once; each works on its own job too, so a job ends even if no thread could be
 * started.
 */
#ifndef HD_BASE_THREAD_POOL_H
#define HD_BASE_THREAD_POOL_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HD_SCRATCH_ALIGNMENT = 64 };
enum { HD_SPIN_NANOSECONDS = 50000 }; /* about what it costs to sleep and be woken */

typedef struct {
    /* Does the items [first, end). `scratch` is the calling thread's own. */
    void (*run)(const void *context, uint64_t first, uint64_t end, char *scratch);
    const void *context;
    uint64_t count;
    size_t scratch_bytes;
    int threads; /* at most this many work on it, the caller included */
} hd_job;

/* Returns when all items are done. They are handed out in increasing order, so an item may wait for an
 * earlier one. Fails, having done nothing, only if the caller's scratch cannot be allocated. */
hd_status hd_job_run(const hd_job *job, hd_error *err);
/* Runs a job as hd_job_run does, but in any order, and wakes no other thread for a job that will end before
 * one could start. Each item is `units` units of work. `*pace` starts at 0, and remembers between calls how
 * many nanoseconds a unit took. */
hd_status hd_job_run_paced(const hd_job *job, _Atomic float *pace, double units, hd_error *err);

/* Starts a detached thread whose stack suits any kernel, in the default floating-point mode. It blocks every
 * signal but HD_PREEMPT_SIGNAL, so that signals reach the application's own threads. */
bool hd_start_worker(void *(*run)(void *context), void *context);

#endif
