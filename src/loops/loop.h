/* loop.h: the engine that applies one function to every element, or every row, of some arrays on a device.
 *
 * It sorts and merges the axes, picks a plan for what is left, and compiles the function into that plan's
 * kernel the first time that it is needed. All that runs a loop may compile or wait: release the GIL.
 */
#ifndef HD_LOOPS_LOOP_H
#define HD_LOOPS_LOOP_H

#include "loops/copy.h"

enum { HD_MAX_OPERANDS = 32, HD_MAX_ITEM_BYTES = 16, HD_MAX_CORE_AXES = 32 /* of all operands together */ };

/* A long copy or cast on the CPU looks for Ctrl-C each time that it has written so many bytes. */
enum { HD_UNWATCHED_BYTES = 256 << 20 };

/* Any number of threads may run one loop at once. */
typedef struct {
    char name[48];
    /* C text, for the CPU and then for the GPU, that may name pieces of the prelude. It defines a type for
     * each operand, T0, T1 and so on, and `ELEMENT(a0, a1, ...)`, whose arguments are places of those types.
     */
    const char *text[2];
    int count, output_count; /* the outputs come first */
    struct hd_loop_kernel *_Atomic kernels;

    /* In place of the text. See hd_loop_adopt. */
    const struct hd_routine *routine;
    uint8_t core_axes[HD_MAX_OPERANDS];
    bool by_rows; /* the function gets addresses in the operands, where it otherwise gets copies */
    bool unoptimized, generic, fastmath, lineinfo;
    const struct hd_link_input *links; /* as in hd_source */
    int link_count;
    bool checks_cuda; /* the CPU also compiles what a GPU would run */
} hd_loop;

/* Names the loop after `routine`, and fills in what follows from it. The routine must outlast the loop. */
void hd_loop_adopt(hd_loop *loop, const struct hd_routine *routine, int output_count);
void hd_loop_free_kernels(hd_loop *loop);

/* The operands have one shape, and then each its own core axes. Without a routine, items have 1, 2, 4, 8 or
 * 16 bytes. The result is as if the inputs had been copied first, so they may overlap the outputs. Where an
 * input that the routine writes does, the output's values stand. Operands on the host pass through a GPU in
 * chunks, and are finished with on return. `blank` has a bit for each output in new memory, which holds
 * nothing yet and overlaps no other operand. */
hd_status hd_loop_apply(hd_loop *loop, hd_stream *stream, const hd_view *operands, uint32_t blank,
                        hd_error *err);
/* The same, with no output blank. */
hd_status hd_loop_run(hd_loop *loop, hd_stream *stream, const hd_view *operands, hd_error *err);
/* For single elements that are aligned, and overlap at most one for one. An input that the device cannot
 * reach must be a single item, with all strides 0. */
hd_status hd_loop_run_directly(hd_loop *loop, hd_stream *stream, const hd_view *operands, hd_error *err);

typedef struct {
    const void *initial; /* the one item on the host that every total starts from, or NULL */
    bool regroup;        /* the function is associative. Otherwise it is applied from left to right. */
    bool ordered;        /* several axes are taken in C order. It is implied without `regroup`. */
    hd_element from, to; /* if `in` needs a cast; else zeros */
} hd_reduction;

/* Folds `in`, which is not empty, along the axes that have length 1 in `out`. The loop has one output and two
 * inputs, all of one type. `out` is aligned, the device can reach it, and it does not overlap `in`. The order
 * of the operations depends only on the shape, the strides and the kind of device. */
hd_status hd_loop_reduce(hd_loop *loop, hd_stream *stream, const hd_view *out, const hd_view *in,
                         hd_reduction how, hd_error *err);

/* The largest power of two, up to `most`, that divides the address of every element. */
ptrdiff_t hd_view_alignment(const hd_view *view, ptrdiff_t most);
/* For views of one shape: whether each element starts at the same address in both. */
bool hd_views_coincide(const hd_view *a, const hd_view *b);
/* Whether their spans do, so also if they only interleave. */
bool hd_views_overlap(const hd_view *a, const hd_view *b);
/* Sharper: it tells fields, columns and alternate items apart, but may say yes for a rarer interleaving. */
bool hd_views_share_elements(const hd_view *a, const hd_view *b);
/* Whether two of its indices lead to the same bytes. It too may say yes for axes that interleave. */
bool hd_view_repeats_elements(const hd_view *view);
/* New memory for a view like `like`, without gaps, with its axes in the same order in memory. Axes of stride
 * 0 stay so, if `keep_broadcast`. The caller releases `made->memory`. */
hd_status hd_view_allocate_like(hd_stream *stream, const hd_view *like, bool keep_broadcast, hd_view *made,
                                hd_error *err);
/* Cuts each axis of stride 0 in `view` to length 1. */
hd_view hd_view_distinct(const hd_view *view);

#endif
