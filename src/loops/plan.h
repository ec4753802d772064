/* plan.h: how a loop will walk its operands. */
#ifndef HD_LOOPS_PLAN_H
#define HD_LOOPS_PLAN_H

#include "compiler/routine.h"
#include "loops/loop.h"

/* How an operand moves along the last axis. The kernels in src/prelude use these names and numbers. */
typedef enum {
    HD_MOVES_CONSTANT, /* one item from the host, passed by value */
    HD_MOVES_SAME,     /* stride 0 */
    HD_MOVES_DENSE,    /* by one item; and with more than one lane, aligned for all of them */
    HD_MOVES_STRIDED,
    HD_MOVES_ACROSS, /* it is faster along the axis before, so it goes through a tile */
} hd_movement;

typedef enum { HD_WALKS_ELEMENTS, HD_WALKS_CHANNELS, HD_WALKS_ROWS, HD_WALKS_REDUCTION } hd_walk;

/* The extras of a reduction, as src/prelude/loop_reduce.h names them. */
enum {
    HD_REDUCED_LENGTH,
    HD_REDUCED_STRIDE,
    HD_PIECE_LENGTH,
    HD_PIECE_AXIS,
    HD_START,
    HD_INITIAL,
    HD_REDUCTION_EXTRAS = HD_INITIAL + HD_MAX_ITEM_BYTES / 8
};
typedef enum { HD_FROM_FIRST_ITEM, HD_FROM_INITIAL, HD_FROM_OUTPUT } hd_start;

enum { HD_MOST_SLOTS = HD_ARRAY_SHAPE * HD_MAX_OPERANDS + 2 * HD_MAX_CORE_AXES, HD_NOT_KNOWN = INT32_MIN };

typedef struct {
    int32_t known[HD_MOST_SLOTS];      /* the routine's slots that are constants */
    uint16_t pitches[HD_MAX_OPERANDS]; /* the bytes between rows in shared memory; 0 if they stay in place */
    uint16_t lengths[HD_MAX_OPERANDS]; /* of those rows, in units */
    uint8_t units[HD_MAX_OPERANDS];    /* the power of two, up to 16, that divides every row's address */
    uint8_t per_block, small, shaped, unused; /* `shaped`: it serves only one length of some dimension */
} hd_rows_kind;

/* All that the kernel's text depends on. It has no padding, so it is compared as bytes. */
typedef struct {
    uint32_t kept; /* the outputs that are loaded, since the function may read them or leave them alone */
    uint8_t walk, ndim;
    uint8_t lanes;  /* neighbours on the last axis that one GPU thread loads at once */
    uint8_t rounds; /* of loads that a GPU thread starts before it needs the first; of a tile, its lanes on
                       the way in; or the number of channels */
    uint8_t
        tile_bits[2]; /* the logarithms of a tile's sides along the last two axes; zeros if there are none */
    uint8_t wide;     /* whether an offset may pass 31 bits */
    uint8_t group;    /* of a reduction: the GPU threads that share a piece */
    char cast[2];     /* of a reduction: the hd_element kinds of its operands, if they differ */
    uint8_t skew;     /* each row of a tile starts up to this many items early, at the start of a sector */
    uint8_t reads_ahead; /* whether a tile's loads also fetch what follows them into the cache */
    uint8_t sizes[HD_MAX_OPERANDS], movements[HD_MAX_OPERANDS];
    hd_rows_kind rows; /* only if it walks rows */
} hd_plan_kind;

enum { HD_LOOP_THREADS = 256, HD_ROWS_THREADS = 128, HD_LOOP_CPU_ITEMS = 1 << 14 };

typedef struct {
    hd_plan_kind kind;
    int count;
    ptrdiff_t shape[HD_MAX_DIMS]; /* the first operand's slowest axis first; there is at least one */
    struct {
        char *data;
        ptrdiff_t strides[HD_MAX_DIMS];
    } operands[HD_MAX_OPERANDS];
    int64_t share; /* the steps that one block takes */
    int extra_count;
    int64_t extras[HD_MOST_SLOTS]; /* the walk's own parameters */
} hd_plan;

static inline bool hd_is_tiled(const hd_plan_kind *kind)
{
    return kind->tile_bits[0] > 0;
}

static inline uint64_t hd_parts_of(uint64_t whole, uint64_t part)
{
    return (whole + part - 1) / part;
}

static inline bool hd_loop_writes(const hd_loop *loop, int operand)
{
    return loop->routine ? loop->routine->written >> operand & 1 : operand < loop->output_count;
}

/* Whether the operand goes to the kernel as its argument. */
static inline bool hd_loop_passes(const hd_loop *loop, int operand, const hd_view *view)
{
    return !view->memory && !loop->core_axes[operand] && !hd_loop_writes(loop, operand) &&
           view->item_size <= HD_MAX_ITEM_BYTES && hd_view_span(view).size == view->item_size;
}

/* The outputs whose old contents the function needs. */
static inline uint32_t hd_loop_kept(const hd_loop *loop, uint32_t blank)
{
    return loop->routine ? loop->routine->written & ~loop->routine->overwritten & ~blank : 0;
}

/* plan.c. None of the first `ndim` axes is empty. */

/* Sorts and merges those axes, and sets a kind that assumes nothing else. */
void hd_plan_start(hd_plan *plan, const hd_view *operands, int count, int ndim, bool gpu);
void hd_plan_elements(hd_plan *plan, const hd_loop *loop, const hd_view *operands, uint32_t blank, bool gpu);
/* rows.c */
void hd_plan_rows(hd_plan *plan, const hd_loop *loop, const hd_view *operands, uint32_t blank, bool gpu,
                  bool may_shape);

/* loop.c */
hd_status hd_plan_launch(const hd_plan *plan, hd_loop *loop, hd_stream *stream, hd_error *err);
/* Compiles the GPU's kernel for the plan, with or without a GPU. */
hd_status hd_plan_check(const hd_plan *plan, const hd_loop *loop, hd_device *device, hd_error *err);
/* Plans and launches, for operands that need no stand-in. */
hd_status hd_loop_launch(hd_loop *loop, hd_stream *stream, const hd_view *operands, uint32_t blank,
                         hd_error *err);

/* apply.c: as hd_loop_apply, but with each operand on the host sent to the GPU whole. */
hd_status hd_loop_apply_whole(hd_loop *loop, hd_stream *stream, const hd_view *operands, uint32_t blank,
                              hd_error *err);
/* chunks.c: for operands that do not overlap, of which some are on the host. */
hd_status hd_loop_apply_by_chunks(hd_loop *loop, hd_stream *stream, const hd_view *operands, uint32_t blank,
                                  hd_error *err);

/* cast.c: writes a statement that sets the variable `to` from `from`, and returns the C type of `from`. */
enum { HD_STATEMENT_ROOM = 128 };
const char *hd_cast_statement(char statement[HD_STATEMENT_ROOM], hd_element to, hd_element from, bool gpu);

/* source.c: the caller frees `text`. */
hd_status hd_loop_source(const hd_loop *loop, const hd_plan_kind *kind, bool gpu, char **text,
                         bool *needs_faults, hd_error *err);

#endif
