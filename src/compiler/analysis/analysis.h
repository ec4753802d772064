/* analysis.h: questions about a function that passes ask. No analysis changes the function. */
#ifndef HD_COMPILER_ANALYSIS_H
#define HD_COMPILER_ANALYSIS_H

#include "compiler/compiler.h"

/* Finds what the program's body does with its arguments and its memory, and fills in the fields from `arrays`
 * on, apart from `exported` and `checked`. */
void hd_find_effects(hd_arena *arena, hd_program *program);

/* Sizes up to this leave room in 32 bits for the sum of any two, such as an index and its loop's step. */
enum { HD_SMALL = 1 << 30 };

/* The integers from `low` to `high`, both included. It is empty if low > high. */
typedef struct {
    hd_wide low, high;
} hd_range;

/* A launch's size: a medium one has at least 2^16 threads, a large one 2^19, and a vast one 2^22. A narrow
 * one has fewer than a medium one, but they loop over much data, or very often. */
typedef enum {
    HD_SMALL_LAUNCH,
    HD_NARROW_LAUNCH,
    HD_MEDIUM_LAUNCH,
    HD_LARGE_LAUNCH,
    HD_VAST_LAUNCH
} hd_launch_size;
/* The threads along one axis of a launch: 1, a few, enough to fill blocks, or more than a GPU's second axis
 * may have blocks. */
typedef enum { HD_FLAT_AXIS, HD_SHORT_AXIS, HD_LONG_AXIS, HD_HUGE_AXIS } hd_axis_class;

/* What a pattern of facts lets the passes assume. An array's entries are at its first slot. */
typedef struct {
    hd_range *slots;     /* by slot: the values that an integer may have */
    int *same_as;        /* by slot: a slot that holds the same number, or itself */
    bool *apart;         /* by slot: no other array in use overlaps it, unless neither is written */
    bool *distinct;      /* by slot: no two of the array's indices reach the same element */
    bool *alone;         /* by slot: the array is written, and overlaps no other array in use */
    uint8_t *alignments; /* by slot: of a pointer, where that is more than its type says; else 0 */
    uint8_t *factors;    /* by slot: a power of two that a stride is a multiple of, or 0 */
    bool small_arrays;   /* no array's extent, offset, lengths or strides pass HD_SMALL */
    int64_t most_blocks, most_threads; /* along x; the other axes are always small */
    hd_launch_size size;
    /* The block's shape and the grid's extents are known only if `size` is not HD_SMALL_LAUNCH. */
    int block[3];
    hd_axis_class extents[3];

    /* The rest are estimates, for cost models. They may be wrong by any amount, so no result may depend on
     * them. Each is usually within a factor of two, and is 0 if it is unknown. */
    int64_t
        *about; /* by slot: each of the program's `lengths`; the extent of a `combined` array, rounded up */
    int64_t about_threads[3]; /* along each axis of the grid */
    int64_t about_row; /* if the program has `indexed_loops`: the items that they walk, for each thread */
} hd_assumptions;

/* The first byte of the facts. */
enum { HD_SMALL_ARRAYS = 1, HD_SMALL_GRID = 2, HD_FEW_BLOCKS = 4 };

/* The number of bytes that the program's facts take. */
int hd_facts_size(const hd_program *program);
/* shapes.c: the bytes at their end that the shape facts take, and the decoding of those. */
int hd_shape_facts_size(const hd_program *program);
void hd_shape_facts_read(hd_assumptions *assumed, const hd_program *program, const uint8_t *facts);
/* The fewest threads that a launch of the assumed size has. */
int64_t hd_fewest_threads(const hd_assumptions *assumed);
/* Decodes the facts that hd_facts_find and its kin (compiler.h) have written. */
hd_assumptions hd_facts_read(hd_arena *arena, const hd_program *program, const uint8_t *facts);

enum { HD_RANGED_OPERANDS = 3 };
/* What the range analysis knows of one instruction. */
typedef struct {
    bool reached; /* it may run */
    bool exact;   /* the arithmetic did not wrap or saturate; the access is inside its memory */
    hd_range result;
    /* The operands' ranges at this instruction, where the branches taken may say more than at their
     * definitions. */
    hd_range operands[HD_RANGED_OPERANDS];
} hd_inst_ranges;

/* Finds the values that each integer may take. Returns an array by id, for the instructions that are in a
 * block. */
const hd_inst_ranges *hd_find_ranges(hd_arena *arena, const hd_function *f, const hd_assumptions *assumed);

/* All the values of an integer type, or of bool. */
hd_range hd_type_range(hd_scalar type);
/* The range of `inst` for these operands, as if integers never overflowed. If there is no rule for its op,
 * this clears `*has_rule`, and gives a range that holds every possible result. */
hd_range hd_range_of_op(const hd_inst *inst, const hd_range *operands, bool *has_rule);

typedef struct {
    const hd_type *type;
    const char *name; /* such as `grid.cells` */
} hd_argument;
/* What the source calls each argument, as an array by slot. Only the first slot of each array or number is
 * filled in. */
const hd_argument *hd_name_arguments(hd_arena *arena, const hd_program *program);

/* The matchers for a thread's place in the grid (positions.c). Each gives the axis for which `value` is the
 * expression beside it, or -1. They look through conversions between int32 and int64, so the value may have
 * wrapped unless the grid is small. `block` is the block's shape if that has been put in as constants, and
 * else NULL. */
int hd_thread_index_axis(const hd_inst *value);                  /* threadIdx */
int hd_block_start_axis(const hd_inst *value, const int *block); /* blockIdx * blockDim */
int hd_position_axis(const hd_inst *value, const int *block);    /* blockIdx * blockDim + threadIdx */
int hd_grid_size_axis(const hd_inst *value, const int *block);   /* gridDim * blockDim */
/* `value` without any conversions between int32 and int64. */
const hd_inst *hd_unconverted(const hd_inst *value);

/* Whether `value` is the same in every turn: it is made before the loop, or by a little arithmetic on values
 * that are. */
bool hd_is_invariant(const hd_ir_loop *loop, const hd_inst *value);

/* Whether `value` is the same in every thread and turn: it is a little arithmetic on arguments and constants.
 */
bool hd_depends_only_on_arguments(const hd_inst *value);

/* An induction variable: a phi of a loop's header that moves by the same `step` in each turn. */
typedef struct {
    const hd_inst *phi, *start, *step;
    const hd_inst *next; /* its value in the next turn */
    bool subtracts;      /* the step is subtracted, and not added */
    bool may_wrap;       /* `next` may overflow and wrap around */
} hd_induction;
/* Returns whether `phi` is an induction variable, and if so fills `found`. */
bool hd_find_induction(const hd_inst *phi, hd_induction *found);

/* A loop whose header goes on while an induction variable is on one side of an invariant limit. */
typedef struct {
    hd_induction counter;
    const hd_inst *limit;
    bool below;     /* it goes on while the counter is below the limit, and not above it */
    bool inclusive; /* it also goes on when the counter equals the limit */
    int64_t trips;  /* how often the body runs unless it leaves early; -1 if that is not a constant */
} hd_counted_loop;
/* Returns whether `loop` is an hd_counted_loop, and if so fills `found`. */
bool hd_find_counted_loop(const hd_ir_loop *loop, hd_counted_loop *found);

/* turns.c: how often the header of `loop` runs at most, found by folding its constants turn by turn. So it
 * also knows loops that halve, or that may leave early. It gives 0 if that is unknown, or more than `most`.
 */
int hd_count_turns(hd_arena *arena, const hd_ir_loop *loop, int most);

/* estimates.c: guesses for cost models. Each is -1 if the facts give no hint. */
/* A typical value of an integer, in a thread from the middle of the grid. */
int64_t hd_estimate(const hd_assumptions *assumed, const hd_inst *value);
/* How often a typical thread goes round `loop` each time that it enters it. */
int64_t hd_estimate_trips(const hd_assumptions *assumed, const hd_ir_loop *loop);
/* Roughly how many of a GPU's instructions `inst` takes. */
int hd_cost_of(const hd_inst *inst);

/* Counts, by id, the operands of instructions that each value is. */
int *hd_count_uses(hd_arena *arena, const hd_function *f);

/* Whether the type's values have ranges: it is an integer type, or bool. */
static inline bool hd_is_whole(hd_scalar type)
{
    return type == HD_BOOL || hd_is_integer(type);
}

static inline bool hd_range_within(hd_range inner, hd_range outer)
{
    return outer.low <= inner.low && inner.high <= outer.high;
}

#endif
