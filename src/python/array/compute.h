/* compute.h: the operators and methods by which device arrays compute.
 *
 * An operator calls a ufunc from heddle/_arrays/operators.py, and runs no Python once that is warm. Methods
 * and indices that take several steps are in the other modules of that package. The conventions are those of
 * host.h.
 */
#ifndef HD_PYTHON_ARRAY_COMPUTE_H
#define HD_PYTHON_ARRAY_COMPUTE_H

#include "python/array/array.h"
#include "python/array/borrow.h"

/* shape.c */

/* Gives the read-only view that numpy.broadcast_to would. */
PyObject *hd_py_array_broadcast(hd_py_array *self, PyObject *shape);

/* operators.c */

/* Adds the arithmetic to the array type's slots, before the type is readied. */
void hd_py_array_add_operators(PyTypeObject *type);

/* truth.c */

/* What bool() gives for an array with axes. A mask that an operator made goes by its element if it has just
 * one. Otherwise it has no truth, but for one from `==` or `!=`, which has the answer by identity. */
typedef enum {
    HD_PY_BY_LENGTH,
    HD_PY_BY_ELEMENT,
    HD_PY_FALSE_BY_IDENTITY,
    HD_PY_TRUE_BY_IDENTITY
} hd_py_truth;

/* What the running Python instruction wants of an `==`. */
typedef enum {
    HD_PY_COMPARES, /* it is the operator itself */
    HD_PY_CONTAINS, /* it is `in`, which only asks whether the operands are one object */
    HD_PY_CALLS,    /* it calls either a search, such as list.index, or a function such as operator.eq */
} hd_py_intent;
hd_py_intent hd_py_find_intent(void);
/* Notes that `mask` is the result of `==` or `!=`, whose answer by identity is `by_identity`. */
void hd_py_note_equality(hd_py_array *mask, bool by_identity);
int hd_py_array_truth(PyObject *array);

/* streams.c */

/* Finds the stream that the first bound array among `operands` is bound to, or NULL, and starts a loan on it
 * that is ordered with the streams of the other arrays. `chosen` is a new reference. If it is not NULL,
 * hd_py_loan_end must follow. */
int hd_py_choose_stream(PyObject *const *operands, Py_ssize_t count, hd_py_loan *loan, PyObject **chosen);
extern PyMethodDef hd_py_array_stream_functions[];

/* methods.c */

HD_PY_ARRAY_METHOD(astype);
HD_PY_ARRAY_METHOD(copy);
HD_PY_ARRAY_METHOD(fill);
PyObject *hd_py_array_store_whole(hd_py_array *self, PyObject *value);
PyObject *hd_py_array_overlaps(hd_py_array *self, PyObject *other);
/* The getter of a method that is the function `name` in heddle/_arrays/methods.py. */
PyObject *hd_py_array_get_method(PyObject *self, void *name);
/* Returns a new reference to the attribute `name` of heddle/_arrays/methods.py. */
PyObject *hd_py_array_find_method(const char *name);

#endif
