/* expressions.h: array expressions, such as `p[i] + dt * v[i]`, which take no memory.
 *
 * An expression is a function that is bound to its operands, and that is called only for an element which is
 * asked for. The operands are scalars, arrays and other expressions. All but the scalars have been broadcast
 * to the expression's shape, so that indexing it is indexing each of them. Some have one more axis at the
 * end, and the function then takes whole rows of those, as `dot` does for `a @ b`.
 *
 * Its type is an HD_BOUND with `size` axes, whose elements are `element`. `handle` is the program's step that
 * made it. The functions that make expressions are in python/heddle/library/_expressions.py.
 */
#ifndef HD_COMPILER_EXPRESSIONS_H
#define HD_COMPILER_EXPRESSIONS_H

#include "compiler/lower/lower.h"

/* An expression's items. Its birth is an instruction that stands where Python would have computed it. */
enum { HD_EXPRESSION_BIRTH, HD_EXPRESSION_FUNCTION, HD_EXPRESSION_OPERANDS };

static inline bool hd_is_expression(const hd_type *type)
{
    return type->kind == HD_BOUND && type->element;
}

static inline bool hd_is_array_like(const hd_type *type)
{
    return type->kind == HD_ARRAY || hd_is_expression(type);
}

/* expressions.c */
hd_inst **hd_expression_shape(hd_value expression);
/* The arrays that an expression reads, as a tuple. */
hd_value hd_expression_arrays(hd_lowering *l, hd_value expression);
hd_value hd_expression_get(hd_lowering *l, hd_value expression, hd_value index);
hd_value hd_expression_attribute(hd_lowering *l, hd_value expression, const char *name);
/* Under weak_floats, gives a copy of a ufunc's operands in which the library can still tell the literals. */
hd_value *hd_with_literals(hd_lowering *l, int count, const hd_value *operands);
/* Applies an operator to one or two operands. It gives no type unless one of them is like an array. */
hd_value hd_array_operator(hd_lowering *l, hd_operator op, int count, const hd_value *operands);
extern const hd_builtin hd_expression_builtins[];

/* temporaries.c: call these two before and after each of the program's own steps. The second gives the value
 * that the step is to have. */
void hd_note_operands(hd_lowering *l, int count, const hd_value *operands);
hd_value hd_track_result(hd_lowering *l, const hd_step *step, hd_value result);
/* Fails the try, so that the next one stores them, if there are expressions in `value`. */
void hd_refuse_expressions(hd_lowering *l, hd_value value);
/* After a try that failed: whether the next will store an expression that the failing step was given. */
bool hd_store_operands(hd_lowering *l);
/* After a whole try: whether the next will store an expression whose arrays may change before it is read. */
bool hd_store_outdated(hd_lowering *l);

#endif
