/* inline.h: the gradient of a function by its arguments, computed where it is called, as by wp.grad. */
#ifndef HD_COMPILER_GRAD_INLINE_H
#define HD_COMPILER_GRAD_INLINE_H

#include "compiler/ir/ir.h"
#include "compiler/types/type.h"

/* The `number` of an IS_BACKWARD that holds in the tracer too, and so in all code that is differentiated. */
enum { HD_OR_TRACED = 1 };

/* Fill in all but `f`. */
typedef struct {
    hd_function *caller;
    const hd_type *arguments;
    hd_inst *const *parts; /* of the arguments, in the caller */
    hd_function *f;
} hd_inlined_gradient;

/* Starts `f`, to which the function's code is then to be added. Gives the arguments' parts in it. */
hd_inst **hd_begin_inlined_gradient(hd_inlined_gradient *g);
/* Adds to the caller the gradient of the sum of `results`, and gives it for each of the arguments' parts.
 * That of an integer is 0. */
hd_inst **hd_end_inlined_gradient(const hd_inlined_gradient *g, int count, hd_inst *const *results);

#endif
