/* kernel_abi.h: what generated code and the runtime agree on.
 *
 * src/prelude restates these structures for the generated side, which includes no header.
 *
 * On the GPU a module exports `extern "C" __global__ void NAME(...)`. On the CPU it exports
 * `const hd_cpu_entry NAME`. Either way a launch passes one pointer for each parameter, as cuLaunchKernel
 * does.
 *
 * Exported kernels were written against these, so a change here needs a new version in export/format.h.
 */
#ifndef HD_BASE_KERNEL_ABI_H
#define HD_BASE_KERNEL_ABI_H

#include <stdint.h>

typedef struct {
    uint32_t grid[3], block[3];
    uint32_t shared_bytes; /* dynamic */
} hd_launch_shape;

/* What the `shape` of a kernel on the CPU points into. */
typedef struct {
    hd_launch_shape shape;
    const volatile int *stop; /* the kernel may end once this is set */
} hd_cpu_launch;

/* The first thing that went wrong in a kernel since the host last looked. A thread claims the record by
 * moving `state` from EMPTY to WRITING, fills it, and then publishes FULL. */
enum { HD_FAULT_EMPTY, HD_FAULT_WRITING, HD_FAULT_FULL };
/* In the text, each of these bytes stands for the next of the numbers. */
enum { HD_FAULT_SIGNED = 1, HD_FAULT_UNSIGNED = 2, HD_FAULT_NUMBERS = 33 };
typedef struct {
    uint32_t state;
    uint32_t block[3], thread[3];
    char text[996]; /* the exception's class name, a newline, then the message */
    int64_t numbers[HD_FAULT_NUMBERS];
} hd_fault;

/* A device has one record for each severity, side by side, so that a warning never hides an error. */
enum { HD_FAULT_WARNING, HD_FAULT_ERROR, HD_FAULT_SEVERITIES };

enum { HD_BLOCK_NEW, HD_BLOCK_POLLING, HD_BLOCK_AT_GRID_BARRIER, HD_BLOCK_ENDED };

typedef struct {
    /* Runs the blocks numbered [first, end), x fastest. `scratch` is this worker's own, aligned to 64 bytes,
     * with any contents. It holds the static shared memory, then a frame for each thread of a block, then
     * (aligned to 64 again) the dynamic shared memory. */
    void (*run)(const hd_launch_shape *shape, void *const *params, uint64_t first, uint64_t end,
                char *scratch);
    uint64_t shared_bytes; /* static; a multiple of 64 */
    uint64_t frame_bytes;
    uint64_t declared_bytes; /* what a GPU would count of `shared_bytes`: no padding, and no local arrays */
    /* In place of `run`, where blocks may wait for each other. Runs one block until it pauses or ends, and
     * returns its state. To go on, pass that state and the same scratch; that opens a grid barrier. */
    int (*advance)(const hd_launch_shape *shape, void *const *params, uint64_t block, int state,
                   char *scratch);
} hd_cpu_entry;

#endif
