/* variation.h: how each value changes from one thread to the next, or from one turn of a loop to the next.
 *
 * This is what other compilers call divergence analysis and scalar evolution. With i = cuda.grid(1), along x:
 *
 *     n + 1           does not vary
 *     2 * i + n       has the constant stride 2
 *     i * n           has a stride that is known only at run time
 *     min(i, n)       has the stride 1, but only piecewise
 *     a[i]            varies, with no stride
 *
 * The answer is for threads, or turns, that take the same path. A caller that knows where paths part and meet
 * again says so with `divergent`.
 */
#ifndef HD_COMPILER_VARIATION_H
#define HD_COMPILER_VARIATION_H

#include "compiler/analysis/analysis.h"

typedef enum { HD_CONSTANT_STRIDE, HD_RUNTIME_STRIDE, HD_NO_STRIDE } hd_stride_kind;

/* A guess at how far apart two neighbours' values are, for values with no stride too. As offsets into an
 * array, NEAR ones share a cache line, FAR ones lie a row apart, and ANYWHERE ones come from memory. */
typedef enum { HD_STILL, HD_NEAR, HD_FAR, HD_ANYWHERE } hd_distance;

/* How one value varies. All zeros describes a constant. */
typedef struct {
    bool varies;
    hd_stride_kind kind;
    int64_t stride; /* if it is constant; modulo 2^64 */
    bool piecewise; /* the stride holds only where no operation on the way wraps or clamps */
    hd_distance distance;
    bool on_data; /* it is a float, or depends on one or on memory */
    bool on_path; /* it depends on a phi, other than the counter of the loop in question */
} hd_variation;

/* Finds, by id, how values vary between neighbours along `axis` in one block of threads. Each value that is
 * `divergent` is taken to have no stride. */
const hd_variation *hd_vary_in_block(hd_arena *arena, const hd_function *f, int axis, hd_insts divergent);
/* Finds, by id, how values vary between neighbours along `axis` anywhere in the grid. `block` is as for
 * hd_position_axis. */
const hd_variation *hd_vary_in_grid(hd_arena *arena, const hd_function *f, int axis, const int *block);
/* Finds, by id, how values vary between a thread's turns of `loop`. Strides are for a change of 1 in the
 * loop's counter, whatever its step is. */
const hd_variation *hd_vary_in_loop(hd_arena *arena, const hd_function *f, const hd_ir_loop *loop);

/* Whether `inst` itself, and not only an operand, can make a stride piecewise. */
bool hd_may_break_stride(const hd_inst *inst);

static inline bool hd_has_stride(hd_variation v, int64_t stride)
{
    return v.kind == HD_CONSTANT_STRIDE && v.stride == stride;
}

/* The answers of hd_vary_in_grid for x, y and z. */
typedef struct {
    const hd_variation *along[3];
} hd_grid_variation;
hd_grid_variation hd_vary_on_all_axes(hd_arena *arena, const hd_function *f, const int *block);

enum { HD_ALL_AXES = 7 };

/* A bit for each axis along which `value` varies. */
static inline int hd_varying_axes(const hd_grid_variation *v, const hd_inst *value)
{
    return v->along[0][value->id].varies | v->along[1][value->id].varies << 1 |
           v->along[2][value->id].varies << 2;
}

#endif
