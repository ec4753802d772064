/* passes.h: the passes. Each has a file of its own, which starts with an example. pipeline.c says which run,
 * and in what order.
 *
 * A pass returns the function that takes the place of `plan->f`, or NULL if that stays as it is. It never
 * writes to `plan->f`: it builds a new function (ir/rewrite.h), or edits the one that hd_editable gives
 * (ir/edit.h).
 */
#ifndef HD_COMPILER_PASSES_H
#define HD_COMPILER_PASSES_H

#include "compiler/ir/rewrite.h"
#include "compiler/passes/plan.h"

/* Returns the code so far for editing. It is copied first if other threads may be reading it. */
hd_function *hd_editable(hd_kernel_plan *plan);
/* Folds constants, computes repeated work once, and drops dead code. */
hd_function *hd_tidy(hd_kernel_plan *plan);

/* Does hd_tidy, and also drops the branches, loops and stores to local arrays that nothing depends on. */
hd_function *hd_prune(hd_kernel_plan *plan);

/* Whether a pointer is a local array that is small enough for hd_use_registers. */
bool hd_fits_registers(const hd_inst *base);
/* Does hd_use_registers for arrays of one item alone, such as the variables of ir/build.h. */
hd_function *hd_promote_variables(hd_kernel_plan *plan);

/* Which loops to unroll, and how far. */
typedef struct {
    const bool *(*find_wanted)(const hd_kernel_plan *plan); /* gives a flag for each header, by its id */
    int most_turns;                                         /* of one loop's header */
    int most_size;      /* of all the unrolled code together, by hd_cost_of */
    const char *reason; /* it ends the remark */
    bool only_once;     /* loops that are wanted only after others are unrolled stay */
} hd_unroll_goal;
/* Returns `plan->f` with all the wanted loops of constant length unrolled; or NULL if there are none, or if
 * they come to too much. */
hd_function *hd_unroll_for(hd_kernel_plan *plan, hd_unroll_goal goal);

/* These note, for `heddle profile`, what a pass did, or what kept it from doing so. `place` may be NULL. */
void hd_remark_done(hd_kernel_plan *plan, const hd_place *place, const char *format, ...) HD_PRINTF(3, 4);
void hd_remark_missed(hd_kernel_plan *plan, const hd_place *place, const char *format, ...) HD_PRINTF(3, 4);
/* What the kernel's source calls the array that `pointer` points into, for a remark. */
const char *hd_array_name(const hd_kernel_plan *plan, const hd_inst *pointer);

/* These passes run once for each program. */
hd_function *hd_renew_local_arrays(hd_kernel_plan *plan); /* new memory for an array that is made in a loop */
hd_function *hd_fuse(hd_kernel_plan *plan);               /* contracts a * b + c */
hd_function *hd_prune_polls(hd_kernel_plan *plan);        /* keeps a POLL only in loops that may wait */
hd_function *hd_make_raises_fatal(hd_kernel_plan *plan);  /* makes each `raise` an error, and not a warning */
hd_function *hd_strip_derivatives(hd_kernel_plan *plan);  /* drops what only a backward pass needs */

/* These passes run once for each variant. */
hd_function *hd_declare_global_arrays(hd_kernel_plan *plan); /* lists the arrays to check for races */
hd_function *hd_add_watches(hd_kernel_plan *plan);       /* adds a checked kernel's calls of the watcher */
hd_function *hd_serialize(hd_kernel_plan *plan);         /* runs a deterministic kernel on one thread */
hd_function *hd_choose_restricted(hd_kernel_plan *plan); /* decides which pointers are `restrict` */
hd_function *hd_unrotate(hd_kernel_plan *plan);          /* tests a `while` over a counter at its start */
hd_function *hd_specialize(hd_kernel_plan *plan);        /* puts in the constants that the facts give */
hd_function *hd_narrow(hd_kernel_plan *plan);            /* simplifies integer arithmetic by its ranges */
hd_function *hd_promote_elements(hd_kernel_plan *plan);  /* keeps an element in a register in a loop */
hd_function *hd_unroll_loops(hd_kernel_plan *plan);      /* writes out the turns of short loops */
hd_function *hd_use_registers(hd_kernel_plan *plan);     /* turns a local array's items into values */
hd_function *hd_make_selects(hd_kernel_plan *plan);      /* replaces a short branch with selects */
hd_function *hd_carry_products(hd_kernel_plan *plan);    /* reuses a product from the previous turn */
hd_function *hd_join_conditions(hd_kernel_plan *plan);   /* makes one branch of `a and b` */
hd_function *hd_unstride(hd_kernel_plan *plan);          /* replaces a grid-stride loop with a grid */
hd_function *hd_hold_updates(hd_kernel_plan *plan);      /* does a loop's atomics on one element as one */
hd_function *hd_plan_tallies(hd_kernel_plan *plan);      /* combines atomics whose results are unused */

/* These are the layouts of a large launch on a GPU (gpu/layout.h). Only the first that suits is applied. */
hd_function *hd_merge_threads(hd_kernel_plan *plan);  /* coarsens a block across its barriers */
hd_function *hd_tile(hd_kernel_plan *plan);           /* passes loads that threads share through tiles */
hd_function *hd_share_rows(hd_kernel_plan *plan);     /* has a warp load the long rows of its threads */
hd_function *hd_choose_mapping(hd_kernel_plan *plan); /* lays out any other threads, as points */

/* These passes are for a GPU too, and are in the folder `gpu`. */
hd_function *hd_keep_reciprocals(hd_kernel_plan *plan); /* divides faster by a loop's invariant */
hd_function *hd_pad_shared(hd_kernel_plan *plan);       /* spreads a shared array's rows over the banks */
hd_function *hd_copy_interior(hd_kernel_plan *plan);    /* copies a stencil without its edges' tests */
hd_function *hd_coarsen(hd_kernel_plan *plan);          /* rebuilds the kernel for a mapping of points */
hd_function *hd_reuse_loads(hd_kernel_plan *plan);      /* loads once what several points load */
hd_function *hd_delay_overwrites(hd_kernel_plan *plan); /* has a store wait for a load of its element */
hd_function *hd_widen(hd_kernel_plan *plan);            /* joins accesses to neighbouring items */
hd_function *hd_persist_strided(hd_kernel_plan *plan);  /* fits a grid-stride loop's work to a fixed grid */
hd_function *hd_precompute(hd_kernel_plan *plan);       /* leaves arithmetic on arguments to the host */
hd_function *hd_hide_negated_limits(hd_kernel_plan *plan); /* works around a fault of ptxas */
hd_function *hd_hide_written_loads(hd_kernel_plan *plan);  /* works around a fault of NVRTC */

/* These passes are for the CPU, and are in the folder `cpu`. */
hd_function *hd_relax_updates(hd_kernel_plan *plan); /* makes Warp's `+=` plain where no threads contend */
hd_function *hd_choose_gang(hd_kernel_plan *plan);   /* decides whether threads run in vector lanes */

#endif
