/* loop.h: the engine that applies one scalar function to every element of some arrays on a device.
 *
 * It sorts and merges the axes, picks a plan for what is left, and compiles the function into that plan's
 * kernel the first time that it is needed.
 */
#ifndef HD_LOOPS_LOOP_H
#define HD_LOOPS_LOOP_H

#include "runtime/view.h"

enum { HD_MAX_OPERANDS = 32, HD_MAX_ITEM_BYTES = 16 };

/* Any number of threads may run one loop at once. */
typedef struct {
    char name[48];
    /* C text, for the CPU and then for the GPU, that may name pieces of the prelude. It defines a type for
     * each operand, T0, T1 and so on, and `ELEMENT(a0, a1, ...)`, whose arguments are places of those types.
     */
    const char *text[2];
    int count, output_count; /* the outputs come first */
    struct hd_loop_kernel *_Atomic kernels;
} hd_loop;

/* The operands have one shape, and items of 1, 2, 4, 8 or 16 bytes. An input on the host must be a single
 * item, with all strides 0. The result is as if the inputs had been copied first, so they may overlap the
 * outputs. It may compile, and on the CPU it runs to the end: release the GIL. */
hd_status hd_loop_run(hd_loop *loop, hd_stream *stream, const hd_view *operands, hd_error *err);
/* The same, for operands that overlap at most element for element and whose items are aligned. */
hd_status hd_loop_run_directly(hd_loop *loop, hd_stream *stream, const hd_view *operands, hd_error *err);

/* The largest power of two, up to `most`, that divides the address of every element. */
ptrdiff_t hd_view_alignment(const hd_view *view, ptrdiff_t most);
/* May say yes for views that only interleave. */
bool hd_views_overlap(const hd_view *a, const hd_view *b);
/* New memory for a view like `like`, without gaps, with its axes in the same order in memory. Axes of stride
 * 0 stay so, if `keep_broadcast`. The caller releases `made->memory`. */
hd_status hd_view_allocate_like(hd_stream *stream, const hd_view *like, bool keep_broadcast, hd_view *made,
                                hd_error *err);
/* Cuts each axis of stride 0 in `view` to length 1. */
hd_view hd_view_distinct(const hd_view *view);

#endif
