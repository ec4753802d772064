/* routine.h: a Python function as a C function for the loop engine to call on each element, or each row.
 *
 * A routine is typed as a kernel whose arguments are the operands, each cut down to its core axes. It loads
 * what the function takes as values, converts them, and stores what the function returns. So its caller deals
 * only in addresses, and the function may use the whole kernel language, except what needs a grid.
 */
#ifndef HD_COMPILER_ROUTINE_H
#define HD_COMPILER_ROUTINE_H

#include "compiler/compiler.h"

#define HD_UNKNOWN INT64_MIN
enum { HD_MOST_ROUTINE_OPERANDS = 32, HD_MOST_ROUTINE_AXES = 32 };

typedef struct {
    void *function;
    /* The function's signature: the inputs, and then either a result, or one array for each output. A
     * parameter with one axis may take an operand with none. */
    hd_signature signature;
    const hd_type *operands; /* a tuple of arrays, with the outputs first */
    int output_count;
    const int *dimensions;  /* a number for each operand's axes in turn; equal numbers share a length */
    const int64_t *lengths; /* by dimension, or HD_UNKNOWN. To the function, these are constants. */
    bool masked;            /* the last operand is no argument, but says whether to call the function */
    bool raises;            /* `raise` is an error even without debug */
    bool fuse;              /* a multiplication and an addition may become one operation */
} hd_routine_request;

/* Describes the function `a if a < b else b`, or one of its seven variations. */
typedef struct {
    bool greatest, or_equal; /* it compares with `>`; it compares with `<=` or `>=` */
    bool first_by_default;   /* it is `b if b < a else a`, which differs if either is NaN */
} hd_extremum;

/* How a reduction may group the calls of a function of two values, as far as the compiler can prove. */
typedef struct {
    enum { HD_FROM_THE_LEFT, HD_ASSOCIATIVE, HD_ASSOCIATIVE_WITHOUT_NAN } kind;
    bool chooses;         /* it returns one of the two values, and which may depend on their order */
    hd_extremum extremum; /* the function, if it is associative only without NaN */
    enum { HD_COMBINES, HD_ADDS, HD_FINDS_EXTREMUM } role; /* for a reduction's gradient */
} hd_grouping;

/* A typed routine. It never changes, and lives in the host's arena. */
typedef struct hd_routine {
    const hd_program *program; /* its first `arrays` are the operands, and then those that it captured */
    const int *length_slots;   /* by operand: the slot that it takes the length of its last axis from */
    uint32_t written;          /* a bit for each operand that it may write */
    uint32_t overwritten;      /* a bit for each whose old contents are sure to make no difference */
    int loop_cost;             /* about the cycles that a turn of all its loops takes; INT_MAX if they nest */
    bool heavy;                /* it loops, is long, or does more than compute */
    hd_grouping grouping;
} hd_routine;

/* Finds the grouping of a routine's program that has one output and two inputs, all of one type. */
hd_grouping hd_find_grouping(hd_arena *arena, const hd_program *program);
/* Finds the grouping of a routine's program that only compares two floats and stores one of them. */
hd_grouping hd_judge_choice(hd_arena *arena, const hd_program *program);

/* A weak operand is a Python number, which takes its type from the arrays beside it. Each field has a bit for
 * each operand. */
typedef struct {
    uint32_t distorted;  /* it is used where the type that it took from the arrays could change its value */
    uint32_t in_power;   /* it is an integer in a power, which may be a fraction or overflow in Python */
    uint32_t in_product; /* it is an integer in a product, which may overflow where Python's would not */
} hd_weak_uses;

/* Finds how the routine uses the operands that have a bit in `weak`. Call it under hd_arena_run. */
hd_weak_uses hd_find_weak_uses(hd_arena *arena, const hd_routine *routine, uint32_t weak);

hd_status hd_routine_new(hd_host *host, const hd_routine_request *request, const hd_routine **routine,
                         hd_error *err);
/* Finds the type that a function of single elements returns for the signature's arguments. */
hd_status hd_routine_result(hd_host *host, void *function, hd_signature signature, const hd_type **result,
                            hd_error *err);

enum { HD_MOST_LIFTED_AXES = 3 };
/* lift.c: gives a kernel in which each thread runs the routine once, or NULL if there can be none. Its
 * arguments are the operands, with `axes` more axes in front, of which the last runs along x. Those with a
 * bit in `by_value` are numbers instead. Call it under hd_arena_run. */
const hd_program *hd_lift_routine(hd_arena *arena, const hd_routine *routine, int axes, uint32_t by_value);

/* What one variant of a routine is emitted for. */
typedef struct {
    bool gpu;
    /* The value of each slot (compiler.h), or HD_UNKNOWN. If `known` is NULL, the optimising passes do not
     * run. */
    const int64_t *known;
    bool small;     /* no length, stride or offset passes 2^30 */
    bool unaliased; /* no operand that is written shares memory with another */
} hd_routine_facts;

/* Emits C that defines the macro `ROUTINE(SLOT, faults, stop)`, which calls the routine with `SLOT(n)` for
 * each slot that it needs. The text `caller` follows that, and may name pieces of the prelude. Call it under
 * hd_arena_run. */
const char *hd_routine_emit(hd_arena *arena, const hd_routine *routine, hd_routine_facts facts,
                            const char *caller, bool *needs_faults, hd_remarks *remarks);

#endif
