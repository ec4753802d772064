/* plan.h: the state of one run of the pipeline.
 *
 * An entry to the compiler fills in the request. Each pass then replaces `f`, or records a decision that is
 * not expressed in the IR. The emitter reads the result, and decides nothing about optimisation itself.
 */
#ifndef HD_COMPILER_PLAN_H
#define HD_COMPILER_PLAN_H

#include "compiler/analysis/analysis.h"

typedef struct hd_gang hd_gang;

/* One side of the grid's interior: the position along `axis`, plus `margin`, is below `length`. */
typedef struct {
    int axis;
    int64_t margin;
    const hd_inst *length; /* a parameter, which counts as an int32; NULL stands for 0 */
} hd_upper_edge;

/* The points that are far enough from the grid's edges for a stencil's tests to hold; see gpu/interior.c. */
typedef struct {
    const hd_function *f; /* the code for those points, or NULL if it is the same as for any */
    int64_t first[3];     /* the lowest position along each axis */
    HD_LIST(hd_upper_edge) edges;
    int sliding;   /* a mask of the axes along which neighbouring points load the same elements */
    bool has_rows; /* `f` still loops over the window's rows, and `sliding` is about one row */
} hd_interior;

typedef struct {
    /* The request. */
    hd_arena *arena;
    const hd_program *program;
    bool routine; /* it is a ufunc's function, which the loop engine calls, and not a kernel */
    bool fuse;    /* a multiplication and an addition may become one operation */
    bool raises;  /* `raise` is an error even without debug */
    bool gpu;
    bool fastmath, deterministic;
    bool differentiated;           /* a store matters even if it leaves the element's bits as they were */
    hd_gpu_model model;            /* only for a launch that has shape facts */
    bool lone_threads;             /* see hd_target */
    const hd_assumptions *assumed; /* NULL for a variant that is not to be optimised */

    const hd_function *f; /* the code so far */
    hd_function *own;     /* `f` again, but writable, once no other thread can see it; else NULL */

    const hd_function *marked; /* see hd_program */

    /* The decisions. */
    hd_limits limits;
    hd_remarks remarks;
    const hd_recipe *recipe; /* see hd_variant */
    /* Once there is a mapping, `f` is the code of a real thread, and `assumed` describes the real launch. */
    hd_mapping mapping;
    const hd_assumptions *asked; /* what `assumed` was for the user's launch, once there is a mapping */
    uint8_t points[3]; /* by real axis: how many of the user's threads coarsening gives each thread */
    bool in_runs; /* a thread's points along x are neighbours, and do not take turns with the other lanes' */
    hd_interior interior;
    /* By axis: what takes the place of the number of the user's threads, once a grid-stride loop has become a
     * grid. Each is a value of `strided`, which is the code as it was, and depends only on parameters. */
    const hd_inst *extents[3];
    const hd_function *strided;
    const bool *restricted;    /* by slot, or NULL: the pointer is `restrict` */
    const hd_inst *grid_limit; /* if set, the grid is repeated along x until it has this many threads */
    const hd_gang *gang;       /* if set, threads run in the lanes of vectors; see cpu/gang/gang.h */
    bool relaxed;              /* some atomics have become plain, so fewer loops may be waiting */
    bool unlocks;              /* an atomic on shared memory takes no lock */
    hd_insts tallies;          /* on the CPU, one atomic of each tally; see tallies/tallies.c */
} hd_kernel_plan;

#endif
