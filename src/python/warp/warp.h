/* warp.h: the per-call paths of heddle.warp. The conventions are those of kernel.h.
 *
 * Each of Warp's arrays, vectors and structs has `_heddle_type`, a capsule around its type, and `_storage`: a
 * device array or NumPy's; a NumPy array; and a list of its fields. A vector's class, and a struct's, has the
 * first too.
 */
#ifndef HD_PYTHON_WARP_H
#define HD_PYTHON_WARP_H

#include "python/kernel/kernel.h"

#include "compiler/types/shaped.h"

/* types.c. Its types last as long as the process. */

extern struct hd_py_warp_names {
    PyObject *type, *storage;
} hd_py_warp_names;
/* A new reference to a slot, or to an attribute of the class; or NULL. It runs no Python, and never raises.
 */
PyObject *hd_py_warp_member(PyObject *object, PyObject *name);
/* These two give NULL for anything else, and never raise. */
const hd_type *hd_py_warp_type_in(PyObject *capsule);
const hd_type *hd_py_warp_type_of(PyObject *value);
/* The type's name, as a new string. */
PyObject *hd_py_warp_type_name(const hd_type *type);
extern PyMethodDef hd_py_warp_type_makers[];

/* arguments.c */

/* Fills in the parts of a number, or of a vector or its kin. Gives 0 if `object` cannot be one. */
int hd_py_warp_read_numbers(const hd_type *type, PyObject *object, uint64_t *bits);
/* Adds one to `arguments`. `kernel` and `parameter` are the names for an error. */
int hd_py_warp_add_argument(hd_py_arguments *arguments, const hd_type *declared, PyObject *object,
                            PyObject *kernel, PyObject *parameter);

/* launch.c: the stream of a _core.Stream, or for None the host's. */
hd_stream *hd_py_warp_stream(PyObject *native);

/* recording.c */

extern PyTypeObject hd_py_recording_type;

#endif
