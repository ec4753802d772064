/* plan.h: how a loop will walk its operands. */
#ifndef HD_LOOPS_PLAN_H
#define HD_LOOPS_PLAN_H

#include "loops/loop.h"

/* How an operand moves along the last axis. The kernels in src/prelude use these names and numbers. */
typedef enum {
    HD_MOVES_CONSTANT, /* one item from the host, passed by value */
    HD_MOVES_SAME,     /* stride 0 */
    HD_MOVES_DENSE,    /* by one item; and with more than one lane, aligned for all of them */
    HD_MOVES_STRIDED,
    HD_MOVES_ACROSS, /* it is faster along the axis before, so it goes through a tile */
} hd_movement;

/* All that the kernel's text depends on. It has no padding, so it is compared as bytes. */
typedef struct {
    uint8_t ndim;
    uint8_t lanes;  /* neighbours on the last axis that one GPU thread loads at once */
    uint8_t rounds; /* of loads that a GPU thread starts before it needs the first */
    uint8_t
        tile_bits[2]; /* the logarithms of a tile's sides along the last two axes; zeros if there are none */
    uint8_t wide;     /* whether an offset may pass 31 bits */
    uint8_t sizes[HD_MAX_OPERANDS], movements[HD_MAX_OPERANDS];
} hd_plan_kind;

enum { HD_LOOP_THREADS = 256, HD_LOOP_CPU_ITEMS = 1 << 14 };

typedef struct {
    hd_plan_kind kind;
    int count;
    ptrdiff_t shape[HD_MAX_DIMS]; /* the first output's slowest axis first; there is at least one */
    struct {
        char *data;
        ptrdiff_t strides[HD_MAX_DIMS];
    } operands[HD_MAX_OPERANDS];
} hd_plan;

static inline bool hd_is_tiled(const hd_plan_kind *kind)
{
    return kind->tile_bits[0] > 0;
}

/* The operands are not empty. */
void hd_plan_make(hd_plan *plan, const hd_view *operands, int count, int output_count, bool gpu);

/* source.c: the caller frees `text`. */
hd_status hd_loop_source(const hd_loop *loop, const hd_plan_kind *kind, bool gpu, char **text, hd_error *err);

#endif
