/* plan.h: how a loop will walk its operands.
 *
 * The work is cut into steps, and each block of the launch takes a run of them. A step is a few neighbouring
 * elements, a row, a piece of a reduced axis, or a tile: a rectangle of the last two axes, which lets
 * operands with different fast axes each be accessed in their own order.
 */
#ifndef HD_LOOPS_PLAN_H
#define HD_LOOPS_PLAN_H

#include "compiler/routine.h"
#include "loops/loop.h"
#include "runtime/graph.h"

/* How an operand moves along the last axis. The kernels in src/prelude use these names and numbers. */
typedef enum {
    HD_MOVES_CONSTANT, /* one item from the host, passed by value */
    HD_MOVES_SAME,     /* stride 0 */
    HD_MOVES_DENSE,    /* by one item; with several lanes, it is aligned for one load of them all */
    HD_MOVES_STRIDED,  /* by any other stride */
    HD_MOVES_ACROSS,   /* it is faster along the axis before the last, so it goes through a tile */
} hd_movement;

/* The walks in src/prelude. CHANNELS is the GPU's for arrays like images, whose fastest axis is very short: a
 * thread takes all the channels of a few pixels. */
typedef enum { HD_WALKS_ELEMENTS, HD_WALKS_CHANNELS, HD_WALKS_ROWS, HD_WALKS_REDUCTION } hd_walk;

/* The positions of a reduction's parameters in an hd_plan's `extras`, as in src/prelude/loop_reduce.h. One
 * launch folds each piece of the reduced axis into one total. */
enum {
    HD_REDUCED_LENGTH,
    HD_REDUCED_STRIDE,
    HD_PIECE_LENGTH,
    HD_PIECE_AXIS, /* the axis of the plan that counts the pieces */
    HD_START,      /* an hd_start */
    HD_INITIAL,    /* the bytes of the initial value */
    HD_REDUCTION_EXTRAS = HD_INITIAL + HD_MAX_ITEM_BYTES / 8
};
/* What each total of a reduction starts from. */
typedef enum { HD_FROM_FIRST_ITEM, HD_FROM_INITIAL, HD_FROM_OUTPUT } hd_start;

enum { HD_MOST_SLOTS = HD_ARRAY_SHAPE * HD_MAX_OPERANDS + 2 * HD_MAX_CORE_AXES, HD_NOT_KNOWN = INT32_MIN };

/* What the walk by rows adds to an hd_plan_kind. A row is what the function sees of an operand in one
 * call. */
typedef struct {
    int32_t known[HD_MOST_SLOTS];      /* the value of each of the routine's slots, or HD_NOT_KNOWN */
    uint16_t pitches[HD_MAX_OPERANDS]; /* the bytes between rows staged in shared memory; 0 if not staged */
    uint16_t lengths[HD_MAX_OPERANDS]; /* the length of a staged row, in the operand's `units` */
    uint8_t units[HD_MAX_OPERANDS];    /* the power of two, up to 16, that divides every row's address */
    /* `per_block` is the number of rows that a GPU's block takes. `small` says that no length, stride or
     * offset passes 2^30. `shaped` says that the kernel serves only one length of some core axis. `unused`
     * takes the place of padding. */
    uint8_t per_block, small, shaped, unused;
} hd_rows_kind;

/* All that a kernel's text depends on. It has no padding, so it is compared as bytes. */
typedef struct {
    uint32_t kept;      /* a bit for each output that is loaded first, as hd_loop_kept says */
    uint8_t walk, ndim; /* an hd_walk; the number of axes after merging */
    uint8_t lanes;      /* neighbours on the last axis that one GPU thread loads at once */
    /* The meaning of `rounds` depends on the walk:
     * - elements without tiles, and reductions: the loads that a GPU thread starts before it needs the first;
     * - elements in tiles: the items that a thread loads at once into the tile, while `lanes` is the number
     * that it takes out at once;
     * - channels: the number of channels. */
    uint8_t rounds;
    /* The base-2 logarithms of a tile's sides along the last two axes; zeros without tiles. */
    uint8_t tile_bits[2];
    uint8_t wide;        /* whether an offset may pass 31 bits */
    uint8_t group;       /* in a reduction, the number of GPU threads that share a piece */
    char cast[2];        /* in a reduction that casts, the hd_element kinds of the output and the input */
    uint8_t skew;        /* each row of a tile starts up to this many items early, on a 32-byte sector */
    uint8_t reads_ahead; /* whether a tile's loads also fetch what follows them into the cache */
    /* For each operand, the size of its items (0 if past HD_MAX_ITEM_BYTES), and its hd_movement. */
    uint8_t sizes[HD_MAX_OPERANDS], movements[HD_MAX_OPERANDS];
    hd_rows_kind rows; /* set only for HD_WALKS_ROWS */
} hd_plan_kind;

/* The threads in a GPU's block, in general and for rows; and the items that a CPU's block takes in tiles. */
enum { HD_LOOP_THREADS = 256, HD_ROWS_THREADS = 128, HD_LOOP_CPU_ITEMS = 1 << 14 };

typedef struct {
    hd_plan_kind kind;
    int count;                    /* of the operands */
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

/* Divides, rounding up. */
static inline uint64_t hd_ceil_div(uint64_t whole, uint64_t part)
{
    return (whole + part - 1) / part;
}

static inline bool hd_loop_writes(const hd_loop *loop, int operand)
{
    return loop->routine ? loop->routine->written >> operand & 1 : operand < loop->output_count;
}

/* Whether the operand is a single item on the host that is only read, and so is passed by value. */
static inline bool hd_loop_passes(const hd_loop *loop, int operand, const hd_view *view)
{
    return !view->memory && !loop->core_axes[operand] && !hd_loop_writes(loop, operand) &&
           view->item_size <= HD_MAX_ITEM_BYTES && hd_view_span(view).size == view->item_size;
}

/* A bit for each written operand whose old contents matter, since the function may read them or leave them as
 * they are. */
static inline uint32_t hd_loop_kept(const hd_loop *loop, uint32_t blank)
{
    return loop->routine ? loop->routine->written & ~loop->routine->overwritten & ~blank : 0;
}

/* Making a plan (plan.c, rows.c). No loop axis may be empty. `blank` is as for hd_loop_apply. */

/* Sorts and merges the operands' first `ndim` axes, and sets a kind that assumes nothing else. */
void hd_plan_start(hd_plan *plan, const hd_view *operands, int count, int ndim, bool gpu);
/* Plans a loop whose function takes single elements. */
void hd_plan_elements(hd_plan *plan, const hd_loop *loop, const hd_view *operands, uint32_t blank, bool gpu);
/* Plans a loop that is `by_rows`. With `may_shape`, a large call gets a kernel for its own core lengths. */
void hd_plan_rows(hd_plan *plan, const hd_loop *loop, const hd_view *operands, uint32_t blank, bool gpu,
                  bool may_shape);

/* The last `axes` axes of `view`. Only its shape, its strides and the size of its items are set. */
hd_view hd_core_of(const hd_view *view, int axes);
/* Fills in an array's slots, as compiler.h lays them out, but for the base. Offsets count `unit` bytes.
 * Returns the bytes from the view's first element to that base. */
ptrdiff_t hd_fill_array_slots(const hd_view *view, ptrdiff_t unit, int64_t *slots);

/* teams.c: launches a large call over long rows as an ordinary kernel, if its threads can then share loads.
 */
hd_status hd_loop_launch_teams(hd_loop *loop, hd_stream *stream, const hd_view *operands, bool *launched,
                               hd_error *err);
void hd_loop_free_lifted(hd_loop *loop);

/* Launches the plan's kernel, and compiles it first if the loop has none of that kind on this device.
 * `operands` has the plan's `count` views, which are only for a profile to measure. */
hd_status hd_plan_launch(const hd_plan *plan, hd_loop *loop, hd_stream *stream, const hd_view *operands,
                         hd_error *err);
/* Compiles the GPU's kernel for the plan, once, on a device that is no GPU. */
hd_status hd_plan_check(const hd_plan *plan, hd_loop *loop, hd_device *device, hd_error *err);
/* Plans and launches a loop whose operands can all be used where they are, with no temporary copy. */
hd_status hd_loop_launch(hd_loop *loop, hd_stream *stream, const hd_view *operands, uint32_t blank,
                         hd_error *err);

/* Does hd_loop_apply, but sends each operand on the host to the GPU whole, and not in chunks. */
hd_status hd_loop_apply_whole(hd_loop *loop, hd_stream *stream, const hd_view *operands, uint32_t blank,
                              hd_error *err);
/* Runs a loop on a GPU chunk by chunk, so that transfers and computing overlap. Some operands are on the
 * host, and none overlaps another. */
hd_status hd_loop_apply_by_chunks(hd_loop *loop, hd_stream *stream, const hd_view *operands, uint32_t blank,
                                  hd_error *err);

enum { HD_STATEMENT_ROOM = 128 };
/* Writes a C statement that sets the variable `to` from the variable `from`, and returns the C type of
 * `from`. */
const char *hd_cast_statement(char statement[HD_STATEMENT_ROOM], hd_element to, hd_element from, bool gpu);

/* Emits the kernel for a kind of plan. The caller frees `text`. `needs_faults` says whether the kernel must
 * be given the device's fault records. If `label` is not NULL, the caller releases what is put there. */
hd_status hd_loop_source(const hd_loop *loop, const hd_plan_kind *kind, bool gpu, char **text,
                         bool *needs_faults, hd_label **label, hd_error *err);

#endif
