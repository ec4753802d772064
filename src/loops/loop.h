/* loop.h: the engine that applies one function to every element, or every row, of some arrays on a device.
 *
 * It sorts and merges the axes, picks a plan for what is left, and compiles the function into that plan's
 * kernel the first time that it is needed. Every function that runs a loop may compile or wait: release the
 * GIL.
 */
#ifndef HD_LOOPS_LOOP_H
#define HD_LOOPS_LOOP_H

#include "loops/copy.h"

enum { HD_MAX_OPERANDS = 32, HD_MAX_ITEM_BYTES = 16, HD_MAX_CORE_AXES = 32 /* of all operands together */ };

/* A long copy or cast on the CPU checks for Ctrl-C each time that it has written this many bytes. */
enum { HD_UNWATCHED_BYTES = 256 << 20 };

/* A function, with the kernels that have been compiled for it. Any number of threads may run one loop at
 * once. */
typedef struct {
    char name[48];
    /* The function as C text, for the CPU and then for the GPU, which may name pieces of the prelude. It
     * defines a type for each operand, T0, T1 and so on, and `ELEMENT(a0, a1, ...)`, whose arguments are
     * lvalues of those types. */
    const char *text[2];
    int count, output_count; /* the number of operands, and of the outputs, which come first */
    struct hd_loop_kernel *_Atomic kernels;
    struct hd_lifted_loop *_Atomic lifted; /* see teams.c */

    /* A ufunc's loop has a routine in place of `text`. hd_loop_adopt fills in this field and the next two. */
    const struct hd_routine *routine;
    uint8_t core_axes[HD_MAX_OPERANDS]; /* how many each operand has */
    bool by_rows;    /* the function gets addresses in the operands, where it otherwise gets copies */
    bool any_length; /* no kernel is compiled for particular lengths of the core axes */
    bool unoptimized, generic, fastmath, lineinfo;
    const struct hd_link_input *links; /* as in hd_source */
    int link_count;
    bool checks_cuda; /* on the CPU, also compile what a GPU would run */
} hd_loop;

/* Names the loop after `routine`, and fills in what follows from it. The routine must outlast the loop. */
void hd_loop_adopt(hd_loop *loop, const struct hd_routine *routine, int output_count);
void hd_loop_free_kernels(hd_loop *loop);

/* Applies the function. The operands have the same loop axes, and after them each has its own core axes.
 * Without a routine, items have 1, 2, 4, 8 or 16 bytes.
 * The result is as if the inputs had been copied first, so they may overlap the outputs. Where an output
 * overlaps an input that the routine writes, the output's values win. Operands on the host pass through a GPU
 * in chunks, and are no longer in use on return. `blank` has a bit for each output in new memory, which holds
 * nothing yet and overlaps no other operand. */
hd_status hd_loop_apply(hd_loop *loop, hd_stream *stream, const hd_view *operands, uint32_t blank,
                        hd_error *err);
/* Does hd_loop_apply with `blank` 0, on a spare stack if the thread's own is too small (base/shelter.h). */
hd_status hd_loop_run(hd_loop *loop, hd_stream *stream, const hd_view *operands, hd_error *err);
/* Does hd_loop_run without ever copying an operand. So the operands must have no core axes, be aligned, and
 * overlap only element for element. An input that the device cannot reach must be a single item, with all
 * strides 0. */
hd_status hd_loop_run_directly(hd_loop *loop, hd_stream *stream, const hd_view *operands, hd_error *err);

typedef struct {
    const void *initial; /* the one item on the host that every total starts from, or NULL */
    bool regroup;        /* the function is associative; otherwise it is applied from left to right */
    bool ordered;        /* several axes are taken in C order, as they always are without `regroup` */
    hd_element from, to; /* the input's and the output's type, if the input needs a cast; else zeros */
} hd_reduction;

/* Folds `in`, which is not empty, along the axes that have length 1 in `out`. The loop has one output and two
 * inputs, all of one type. `out` is aligned, the device can reach it, and it does not overlap `in`. The order
 * of the operations depends only on the shape, the strides and the kind of device. */
hd_status hd_loop_reduce(hd_loop *loop, hd_stream *stream, const hd_view *out, const hd_view *in,
                         hd_reduction how, hd_error *err);

/* The largest power of two, up to `most`, that divides the address of every element. */
ptrdiff_t hd_view_alignment(const hd_view *view, ptrdiff_t most);
/* Whether each element starts at the same address in both views, which have one shape. */
bool hd_views_coincide(const hd_view *a, const hd_view *b);
/* Whether the views' ranges of addresses overlap, as they do even if the elements only interleave. */
bool hd_views_overlap(const hd_view *a, const hd_view *b);
/* Whether an element of one view overlaps an element of the other. It tells fields, columns and alternate
 * items apart, but may wrongly say yes for a rarer interleaving. */
bool hd_views_share_elements(const hd_view *a, const hd_view *b);
/* Whether two of the view's indices lead to the same bytes. It may wrongly say yes for axes that
 * interleave. */
bool hd_view_repeats_elements(const hd_view *view);
/* Allocates a view with the shape of `like`, without gaps, and with its axes in the same order in memory.
 * With `keep_broadcast`, axes of stride 0 keep that stride. The caller releases `made->memory`. */
hd_status hd_view_allocate_like(hd_stream *stream, const hd_view *like, bool keep_broadcast, hd_view *made,
                                hd_error *err);
/* Returns `view` with each axis of stride 0 cut to length 1. */
hd_view hd_view_distinct(const hd_view *view);

#endif
