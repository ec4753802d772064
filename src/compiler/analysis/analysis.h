/* analysis.h: questions about a function that passes ask. No analysis changes the function. */
#ifndef HD_COMPILER_ANALYSIS_H
#define HD_COMPILER_ANALYSIS_H

#include "compiler/compiler.h"

/* effects.c: fills in all that follows `body` in the program. */
void hd_find_effects(hd_arena *arena, hd_program *program);

/* Sizes up to this leave room in 32 bits for the sum of any two, such as an index and its loop's step. */
enum { HD_SMALL = 1 << 30 };

/* Empty if low > high. */
typedef struct {
    hd_wide low, high;
} hd_range;

/* By the number of threads: at least 2^16, 2^19 and 2^22. */
typedef enum { HD_SMALL_LAUNCH, HD_MEDIUM_LAUNCH, HD_LARGE_LAUNCH, HD_VAST_LAUNCH } hd_launch_size;
/* By the threads along it: 1, a few, enough to fill blocks, and more than a GPU's second axis may have. */
typedef enum { HD_FLAT_AXIS, HD_SHORT_AXIS, HD_LONG_AXIS, HD_HUGE_AXIS } hd_axis_class;

/* What a pattern of facts says. */
typedef struct {
    hd_range *slots;     /* for the integers */
    int *same_as;        /* by slot: one that holds the same number, or itself */
    bool *apart;         /* by slot: it overlaps no other array that is used, or neither is written */
    bool *distinct;      /* by slot: no two indices reach the same element */
    bool *alone;         /* by slot: it is written, and overlaps no other array that is used */
    uint8_t *alignments; /* by slot: of a pointer, where that is more than its type says; else 0 */
    bool small_arrays;
    int64_t most_blocks, most_threads; /* along x; the other axes are always small */
    hd_launch_size size;
    /* Only known unless the launch is small. */
    int block[3];
    hd_axis_class extents[3];
} hd_assumptions;

/* facts.c */
int hd_facts_size(const hd_program *program);
hd_assumptions hd_facts_read(hd_arena *arena, const hd_program *program, const uint8_t *facts);

enum { HD_RANGED_OPERANDS = 3 };
typedef struct {
    bool reached;
    bool exact; /* the arithmetic did not wrap or saturate; the access is inside its memory */
    hd_range result;
    hd_range
        operands[HD_RANGED_OPERANDS]; /* here, where the branches taken may say more than at their making */
} hd_inst_ranges;

/* ranges.c: by id, for the instructions that are in a block. */
const hd_inst_ranges *hd_find_ranges(hd_arena *arena, const hd_function *f, const hd_assumptions *assumed);

/* interval.c */
hd_range hd_type_range(hd_scalar type);
/* The results of `inst` on integers without bounds, or all of its type if it has no rule here. */
hd_range hd_range_of_op(const hd_inst *inst, const hd_range *operands, bool *has_rule);

/* names.c: by slot. Only the first slot of each array or number is filled in. */
typedef struct {
    const hd_type *type;
    const char *name; /* such as `grid.cells` */
} hd_argument;
const hd_argument *hd_name_arguments(hd_arena *arena, const hd_program *program);

/* positions.c: the one matcher for a thread's place in the grid.
 *
 * Each gives the axis for which `value` is that expression, or -1. They look through conversions between
 * int32 and int64, so the value may have wrapped unless the grid is small. `block` is the block's shape if
 * that has been put in as constants, and else NULL. */
int hd_thread_index_axis(const hd_inst *value);                  /* threadIdx */
int hd_block_start_axis(const hd_inst *value, const int *block); /* blockIdx * blockDim */
int hd_position_axis(const hd_inst *value, const int *block);    /* blockIdx * blockDim + threadIdx */
int hd_grid_size_axis(const hd_inst *value, const int *block);   /* gridDim * blockDim */
/* `value` without any conversions between int32 and int64. */
const hd_inst *hd_unconverted(const hd_inst *value);

/* induction.c */
/* Whether `value` is the same in every turn: it is made before the loop, or by a little arithmetic on such.
 */
bool hd_is_invariant(const hd_ir_loop *loop, const hd_inst *value);

/* A phi of a loop's header that moves by the same `step` in each turn. */
typedef struct {
    const hd_inst *phi, *start, *step;
    const hd_inst *next; /* its value in the next turn */
    bool subtracts;
    bool may_wrap; /* `next` may overflow and wrap around */
} hd_induction;
bool hd_find_induction(const hd_inst *phi, hd_induction *found);

/* A loop whose header goes on while an induction variable is on one side of an invariant limit. */
typedef struct {
    hd_induction counter;
    const hd_inst *limit;
    bool below;     /* it goes on while the counter is below the limit, and not above it */
    bool inclusive; /* or equal to it */
    int64_t trips;  /* how often the body runs unless it leaves early; -1 if that is not a constant */
} hd_counted_loop;
bool hd_find_counted_loop(const hd_ir_loop *loop, hd_counted_loop *found);

static inline bool hd_is_whole(hd_scalar type)
{
    return type == HD_BOOL || hd_is_integer(type);
}

static inline bool hd_range_within(hd_range inner, hd_range outer)
{
    return outer.low <= inner.low && inner.high <= outer.high;
}

#endif
