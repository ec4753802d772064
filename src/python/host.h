/* host.h: what the extension's files share: errors, the current device, streams and arrays.
 *
 * All of it needs the GIL. A function that returns NULL or -1 has set a Python exception.
 */
#ifndef HD_PYTHON_HOST_H
#define HD_PYTHON_HOST_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL hd_numpy_api
#ifndef HD_DEFINES_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "runtime/runtime.h"

/* Raises the class in heddle.errors, or the builtin, that goes with err->status. Returns NULL. */
PyObject *hd_py_raise(const hd_error *err);

/* The calling thread's device. The first call chooses the backend, and warns if it falls back to the CPU. */
hd_device *hd_py_current_device(void);
/* A Stream's own, borrowed; for NULL, None or 0, the current device's default stream. */
hd_stream *hd_py_stream(PyObject *stream);
/* Waits without the GIL, then reports what kernels recorded: a warning, or the exception that they raised. */
int hd_py_synchronize(hd_stream *stream);
/* Makes `type` known to hd_py_synchronize, and returns the name (borrowed) that an hd_fault calls it by.
 * Builtin exceptions are always known, by their own names. */
const char *hd_py_fault_class_name(PyObject *type);

typedef struct {
    PyObject_VAR_HEAD
    hd_device *device;
    hd_memory *memory; /* keeps `data` alive */
    char *data;        /* element [0, ..., 0] */
    PyArray_Descr *dtype;
    PyObject *stream; /* where its copies go by default, or NULL */
    PyObject *weak_references;
    int ndim;
    bool readonly;
    npy_intp dims[]; /* the shape, then the strides in bytes */
} hd_py_array;

extern PyTypeObject hd_py_array_type;

#endif
