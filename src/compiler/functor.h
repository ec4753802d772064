/* functor.h: an operand of an algorithm, such as a scan's input or its operator, as a C function.
 *
 * Unlike a routine (routine.h), a functor takes and gives values, and not addresses. A value is a number, a
 * time, one of Warp's, or a tuple of such; in C it is a struct of its parts. A record becomes a named tuple
 * as it is read, so an operator can make new ones.
 *
 * An operand is one of these, where the state is whatever a kernel can take as an argument:
 *
 *     an array                       its items, in C order
 *     (function, length, *state)     an iterator: function(i, *state) reads, function(i, value, *state)
 * writes (function, *state), function   an operator: function(*values, *state) a value a constant, which
 * every position has
 */
#ifndef HD_COMPILER_FUNCTOR_H
#define HD_COMPILER_FUNCTOR_H

#include "compiler/compiler.h"

typedef enum { HD_FUNCTOR_READS, HD_FUNCTOR_WRITES, HD_FUNCTOR_OPERATES } hd_functor_kind;
typedef enum { HD_FORM_ARRAY, HD_FORM_FUNCTION, HD_FORM_CONSTANT } hd_operand_form;

typedef struct {
    void *entry;      /* a function with no parameters that does nothing, from which the operand is called */
    const char *name; /* for messages, as in "the input" */
    hd_functor_kind kind;
    const hd_type *operand;
    const hd_type *values; /* a tuple of what it takes; a reader and a writer first take an int64 position */
    const hd_type *result; /* what the result is converted to; NULL keeps the result's own type */
    bool gives_integer;    /* a result of any other type is an error, and is not converted */
    bool fuse;             /* a multiplication and an addition may become one operation */
} hd_functor_request;

/* The most `bulk` that a functor can have, and still be copied freely. */
enum { HD_MOST_LIGHT_BULK = 60 };

/* A typed functor. It never changes, and lives in the host's arena. */
typedef struct {
    /* Its slots are the operand's, the values', those of an array with no axes that is the result's struct,
     * and then those of the arrays that it captured. */
    const hd_program *program;
    hd_functor_kind kind;
    hd_operand_form form;
    const hd_type *operand, *values;
    const hd_type *result; /* NULL for a writer */
    bool has_length;       /* it is an iterator whose first slot is its length */
    int bulk;              /* about the machine instructions in each copy of it that a kernel has */
} hd_functor;

hd_status hd_functor_new(hd_host *host, const hd_functor_request *request, const hd_functor **functor,
                         hd_error *err);
/* The size of the C struct that has the value's parts as its members. */
int64_t hd_value_size(const hd_type *type);

typedef struct {
    const hd_functor *functor;
    uint64_t aligned; /* a bit for each of the program's first `arrays` whose base is a multiple of 16 */
    bool outlined;    /* it stays a call */
} hd_functor_variant;

/* Emits C that defines a macro `ROUTINEk(SLOT, faults, stop)` for each variant k, as hd_routine_emit does for
 * one. The text `caller` follows. Call it under hd_arena_run. */
const char *hd_functors_emit(hd_arena *arena, const hd_functor_variant *variants, int count, bool gpu,
                             bool optimize, const char *caller);

#endif
