/* grad.h: reverse-mode differentiation of a kernel, from program to program.
 *
 * The *backward program* runs on the same grid as the kernel. Each thread computes its forward values again,
 * and then goes back through its instructions. Beside each array it has a *twin* with the same layout, which
 * holds the gradient of each element: a load adds to that, and a store takes it and leaves 0.
 *
 * It never repeats a write to global memory. So a value that cannot be had again, such as an element that the
 * kernel overwrites or an atomic's result, comes from a *log*. The *tracer* is the kernel with code that
 * writes that log. Most kernels need none.
 *
 * Both programs take the kernel's parameters, then an hd_log_slot for each part of the log if there is a
 * tracer. The backward program then takes the twin of each array that is HD_ACTIVE, in their order.
 *
 * Call these under hd_arena_run. What they return lives in that arena, and refers to the kernel's program.
 */
#ifndef HD_COMPILER_GRAD_H
#define HD_COMPILER_GRAD_H

#include "compiler/compiler.h"

/* What a plan may assume of a launch. */
typedef struct {
    const uint8_t *aliased; /* by array: it shares memory with another, and one of the two is written */
    int axes;               /* a bit for each axis along which the grid has more than one thread */
    bool small_grid;        /* no thread's position overflows an int32 */
    int block_threads;      /* this matters only to a kernel that has shared arrays */
    bool has_run;           /* the launch is over, so the tracer can only be a rehearsal */
    bool is_inlined;        /* the backward code goes into a kernel, which may be differentiated in turn */
} hd_launch_class;

/* What the kernel, and its backward pass, do with an array. */
enum {
    HD_LOADED = 1,
    HD_WRITTEN = 2,
    HD_NEEDED = 4,     /* the backward program reads its values: those after the launch, if that writes it */
    HD_TIED = 8,       /* only atomic minima or maxima reach it, and those that tie share its gradient */
    HD_SCRIBBLED = 16, /* the backward program overwrites its values, so it must be given a copy */
    HD_LEAKED = 32,    /* its elements are not floats, but it is given floats or their bits */
    HD_MAY_WIDEN = 64 /* it has 16-bit floats that are only read, each perhaps by many threads; see HD_WIDE */
};

/* The items of the log, as parameters. The first four are arrays with one axis. */
typedef enum {
    HD_NARROW_COLUMNS, /* uint32: a column of one item for each thread, for each value outside loops */
    HD_WIDE_COLUMNS,   /* uint64: the same for values of 64 bits */
    HD_CHUNKS,         /* the values in loops, in chunks of HD_CHUNK_WORDS; each thread starts with one */
    HD_CHUNK_COUNT,    /* one int64, which starts at 0: how many more chunks the threads have taken */
    HD_FIRST_BLOCK,    /* int64: in a wave, the number of its first block; then the whole grid, as 3 int64 */
    HD_LOG_ITEMS = HD_FIRST_BLOCK + 4
} hd_log_slot;
enum { HD_CHUNK_WORDS = 16 };

/* How the launches of one class are differentiated, whichever arrays turn out to have gradients. */
typedef struct {
    int array_count;
    const uint8_t *arrays;    /* by array: HD_LOADED and its kin */
    const hd_program *tracer; /* or NULL */
    int narrow_columns, wide_columns;
    int chunk_word_bytes; /* 4 or 8; 0 if no loop has a value to log */
    /* The tracer is a *rehearsal*: it runs just before the backward program, on copies of the arrays that the
     * kernel both reads and writes, as they were before the launch. Otherwise it runs in place of the kernel.
     */
    bool rehearses;
    /* Both programs take the blocks in *waves*, each of them a grid along x, so that the log stays small. */
    bool has_waves;
    bool is_repeatable; /* another launch on the same arrays would give each thread the same values */
    const struct hd_survey *survey;
} hd_gradient_plan;

/* This refuses nothing, since the launch may turn out not to matter to any gradient. */
const hd_gradient_plan *hd_plan_gradient(hd_arena *arena, const hd_program *program, hd_launch_class launch);

/* What is known of an array's gradient. */
enum {
    HD_ACTIVE = 1,    /* it has one; for an array of integers, they are the bits of floats that have one */
    HD_CONTESTED = 2, /* its twin overlaps itself, or another twin */
    HD_RETAINED = 4,  /* a store leaves its gradient in place */
    HD_WIDE = 8       /* its twin is of float32, since a long sum of 16-bit floats stops growing */
};

/* `gradients` is by array. It fails the arena with HD_ERR_GRADIENT, and the line, if the gradient cannot be
 * had. With `counts_ties`, the program only adds 1 to the twin of an array that is HD_TIED, for each atomic
 * whose value is the element's final one. */
const hd_program *hd_differentiate(hd_arena *arena, const hd_gradient_plan *plan, const uint8_t *gradients,
                                   bool counts_ties);

#endif
