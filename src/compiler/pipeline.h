/* pipeline.h: runs the passes. Call these under hd_arena_run. */
#ifndef HD_COMPILER_PIPELINE_H
#define HD_COMPILER_PIPELINE_H

#include "compiler/passes/plan.h"

/* Runs the passes for a program on `plan.own`, which is fresh from lowering. The result becomes the program's
 * body, and hd_find_effects then describes it. */
void hd_prepare_program(hd_program *program, hd_kernel_plan plan);
/* Starts from the program's body, and leaves in `plan` all that the emitter needs for one variant. */
void hd_plan_variant(hd_kernel_plan *plan);
/* routine.c: refuses a function that uses the grid. Its `caller`, such as "a ufunc", has a thread do any
 * number of elements, so the answer would mean nothing. */
void hd_refuse_grid(hd_arena *arena, const hd_function *f, const char *caller);

#endif
