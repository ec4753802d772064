/* pipeline.h: runs the passes. Call these under hd_arena_run. */
#ifndef HD_COMPILER_PIPELINE_H
#define HD_COMPILER_PIPELINE_H

#include "compiler/passes/plan.h"

/* Runs the passes for a program on `plan.own`, which is fresh from lowering. The result becomes the program's
 * body, and hd_find_effects then describes it. */
void hd_prepare_program(hd_program *program, hd_kernel_plan plan);
/* Starts from the program's body, and leaves in `plan` all that the emitter needs for one variant. */
void hd_plan_variant(hd_kernel_plan *plan);

#endif
