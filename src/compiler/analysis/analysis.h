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
typedef enum { HD_FLAT_AXIS, HD_SHORT_AXIS, HD_LONG_AXIS, HD_HUGE_AXIS } hd_extent;

/* What a pattern of facts says. */
typedef struct {
    hd_range *slots;     /* for the integers */
    int *same_as;        /* by slot: one that holds the same number, or itself */
    bool *unaliased;     /* by slot; see hd_emitter */
    bool *alone;         /* by slot: it is written, and overlaps no other array that is used */
    uint8_t *alignments; /* by slot: of a pointer, where that is more than its type says; else 0 */
    bool small_arrays;
    int64_t most_blocks, most_threads; /* along x; the other axes are always small */
    hd_launch_size size;
    /* Only known unless the launch is small. */
    int block[3];
    hd_extent extents[3];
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

static inline bool hd_is_whole(hd_scalar type)
{
    return type == HD_BOOL || hd_is_integer(type);
}

static inline bool hd_range_within(hd_range inner, hd_range outer)
{
    return outer.low <= inner.low && inner.high <= outer.high;
}

#endif
