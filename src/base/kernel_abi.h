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
    uint32_t shared_bytes; /* the dynamic shared memory of each block */
} hd_launch_shape;

/* A launch on the CPU. The `shape` that a kernel receives points to the first member of one. */
typedef struct {
    hd_launch_shape shape;
    const volatile int *stop; /* the kernel may end once this is set */
} hd_cpu_launch;

/* The states of an hd_fault. A thread claims the record by moving its `state` from EMPTY to WRITING, fills
 * it, and then publishes FULL. */
enum { HD_FAULT_EMPTY, HD_FAULT_WRITING, HD_FAULT_FULL };
/* In a fault's text, a byte SIGNED or UNSIGNED stands for the next of its `numbers`, printed that way. */
enum { HD_FAULT_SIGNED = 1, HD_FAULT_UNSIGNED = 2, HD_FAULT_NUMBERS = 33 };
/* The first thing that went wrong in a kernel since the host last looked. */
typedef struct {
    uint32_t state;
    uint32_t block[3], thread[3];
    char text[996]; /* the exception's class name, a newline, then the message */
    int64_t numbers[HD_FAULT_NUMBERS];
} hd_fault;

/* A device has one record for each severity, side by side, so that a warning never hides an error. */
enum { HD_FAULT_WARNING, HD_FAULT_ERROR, HD_FAULT_SEVERITIES };

/* The states of a block that hd_cpu_entry's `advance` runs. A polling block has paused in a waiting loop. */
enum { HD_BLOCK_NEW, HD_BLOCK_POLLING, HD_BLOCK_AT_GRID_BARRIER, HD_BLOCK_ENDED };

/* What a kernel on the CPU exports. It has either `run` or `advance`.
 *
 * It may also export `const int kernel_row_axis`. It then numbers its blocks with that axis fastest, and runs
 * best when it is given long stretches along it. */
typedef struct {
    /* Runs the blocks numbered [first, end), x fastest. `scratch` is this worker's own, aligned to 64 bytes,
     * with any contents. It holds the static shared memory, then a frame for each thread of a block, then
     * (aligned to 64 again) the dynamic shared memory. */
    void (*run)(const hd_launch_shape *shape, void *const *params, uint64_t first, uint64_t end,
                char *scratch);
    uint64_t shared_bytes;   /* static; a multiple of 64 */
    uint64_t frame_bytes;    /* what one thread keeps while it waits for the others */
    uint64_t declared_bytes; /* what a GPU would count of `shared_bytes`: no padding, and no local arrays */
    /* Takes the place of `run` where blocks may wait for each other. It runs one block until that pauses or
     * ends, and returns its state. To resume the block, pass that state and the same scratch; a block that is
     * at a grid barrier then goes past it. */
    int (*advance)(const hd_launch_shape *shape, void *const *params, uint64_t block, int state,
                   char *scratch);
} hd_cpu_entry;

#endif
