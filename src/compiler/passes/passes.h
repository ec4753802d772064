/* passes.h: the passes, each in the file of its name. pipeline.c says which run, and in what order.
 *
 * A pass returns the function that takes the place of `plan->f`, or NULL if that stays as it is. It never
 * writes to `plan->f`: it builds a new function (ir/rewrite.h), or edits the one that hd_editable gives
 * (ir/edit.h).
 */
#ifndef HD_COMPILER_PASSES_H
#define HD_COMPILER_PASSES_H

#include "compiler/ir/rewrite.h"
#include "compiler/passes/plan.h"

/* The code so far, copied first if other threads may be reading it. */
hd_function *hd_editable(hd_kernel_plan *plan);
hd_function *hd_tidy(hd_kernel_plan *plan);

/* Once for each program. */
hd_function *hd_renew_local_arrays(hd_kernel_plan *plan);
hd_function *hd_fuse(hd_kernel_plan *plan);
hd_function *hd_prune_polls(hd_kernel_plan *plan);
hd_function *hd_make_raises_fatal(hd_kernel_plan *plan);

/* Once for each variant. */
hd_function *hd_declare_global_arrays(hd_kernel_plan *plan);
hd_function *hd_add_watches(hd_kernel_plan *plan);
hd_function *hd_choose_restricted(hd_kernel_plan *plan);
hd_function *hd_specialize(hd_kernel_plan *plan);
hd_function *hd_narrow(hd_kernel_plan *plan);
hd_function *hd_carry_products(hd_kernel_plan *plan);
hd_function *hd_join_conditions(hd_kernel_plan *plan);

/* In the folder `gpu`. */
hd_function *hd_choose_mapping(hd_kernel_plan *plan);
hd_function *hd_coarsen(hd_kernel_plan *plan);

/* In the folder `cpu`. */
hd_function *hd_relax_updates(hd_kernel_plan *plan);
hd_function *hd_unstride(hd_kernel_plan *plan);
hd_function *hd_choose_gang(hd_kernel_plan *plan);
hd_function *hd_plan_tallies(hd_kernel_plan *plan);

#endif
