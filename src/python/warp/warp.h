/* warp.h: the per-call path of wp.launch. The conventions are those of kernel/kernel.h. */
#ifndef HD_PYTHON_WARP_H
#define HD_PYTHON_WARP_H

#include "python/kernel/warp_types.h"

/* Adds `object` to `arguments`, as the type that its parameter has `declared`, or as its own if that is NULL.
 * `kernel` and `parameter` are the names to use in an error. */
int hd_py_warp_add_argument(hd_py_arguments *arguments, const hd_type *declared, PyObject *object,
                            PyObject *kernel, PyObject *parameter);

/* results.c: `_warp_result(function, capsules, struct_classes)`. */
PyObject *hd_py_warp_result(PyObject *module, PyObject *args);

#endif
