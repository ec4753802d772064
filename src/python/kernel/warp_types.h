/* warp_types.h: Warp's arrays, vectors and structs, as the compiler's types and values. A kernel of any front
 * may use them. The conventions are those of kernel.h.
 *
 * Each such object has two attributes. `_heddle_type` is a capsule around its type, which lasts as long as
 * the process; the class of a vector or a struct has that too. `_storage` holds its data: for an array, a
 * device array or NumPy's; for a vector, a NumPy array; and for a struct, a list of its fields.
 */
#ifndef HD_PYTHON_WARP_TYPES_H
#define HD_PYTHON_WARP_TYPES_H

#include "python/kernel/kernel.h"

#include "compiler/types/shaped.h"

/* The names `_heddle_type` and `_storage`, interned. */
extern struct hd_py_warp_names {
    PyObject *type, *storage;
} hd_py_warp_names;
/* A new reference to the object's slot, or its class's attribute, of that name; or NULL. It runs no Python,
 * and never raises. */
PyObject *hd_py_warp_member(PyObject *object, PyObject *name);
/* The type in a capsule; NULL, with no exception, for any other object. */
const hd_type *hd_py_warp_type_in(PyObject *capsule);
/* The type of one of Warp's values; NULL, with no exception, for any other object. */
const hd_type *hd_py_warp_type_of(PyObject *value);
/* The type's name, as a new string. */
PyObject *hd_py_warp_type_name(const hd_type *type);
/* Fills in the parts of a number, a vector, a matrix or their kin. It returns 1, or 0 if `object` cannot be
 * of that type. */
int hd_py_warp_read_numbers(const hd_type *type, PyObject *object, uint64_t *bits);
/* The functions of _core by which heddle.warp makes and compares types. */
extern PyMethodDef hd_py_warp_type_makers[];

#endif
