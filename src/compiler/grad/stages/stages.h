/* stages.h: runs a backward program as several launches, so that few of its additions need be atomic.
 *
 *     i, j = cuda.grid(2)                          1. for each i, k:   dx[i, k] += sum over j of g[i, j] *
 * w[k, j] seed = g[i, j];  g[i, j] = 0        ->       2. for each k, j:   dw[k, j] += sum over i of g[i, j]
 * * x[i, k] for k in range(n):                           3. for each i, j:   g[i, j] = 0 atomic.add(dx, (i,
 * k), seed * w[k, j]) atomic.add(dw, (k, j), seed * x[i, k])
 *
 * The first two stages are *gathers*, whose threads own the elements that they add to. The last is the
 * *remainder*: the program without what the gathers do. A value that a gather cannot compute, such as the
 * result of a loop, is *saved* in a scratch array by an earlier stage.
 *
 * A schedule is made for one launch's integers, so it knows every length and stride. Its code takes the large
 * ones as parameters, and so is usually the same for other sizes.
 */
#ifndef HD_COMPILER_STAGES_H
#define HD_COMPILER_STAGES_H

#include "compiler/compiler.h"

typedef struct {
    const hd_program *program; /* no two of the arrays that it writes may overlap */
    const uint64_t *slots;     /* only the integers are read */
    uint32_t grid[3], block[3];
    bool gpu;
    bool is_trial; /* a test wants every gather, however small the launch is */
} hd_stage_request;

typedef struct {
    /* It takes the backward program's parameters, each scratch array, and then the numbers. */
    const hd_program *program;
    const char *listing; /* stages with the same listing have the same code */
    uint32_t grid[3], block[3];
    HD_LIST(int64_t) numbers;
} hd_stage;

typedef struct {
    hd_scalar type;
    int64_t count;
} hd_scratch;

typedef struct {
    HD_LIST(hd_stage) stages; /* in order; none if the program is best run as it is */
    HD_LIST(hd_scratch) scratch;
} hd_schedule;

/* Call it under hd_arena_run. */
hd_schedule hd_schedule_stages(hd_arena *arena, const hd_stage_request *request);

#endif
