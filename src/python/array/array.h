/* array.h: what the files of the array type share. The conventions are those of host.h. */
#ifndef HD_PYTHON_ARRAY_H
#define HD_PYTHON_ARRAY_H

#include "python/host.h"

static inline bool hd_py_is_array(PyObject *object)
{
    return Py_IS_TYPE(object, &hd_py_array_type);
}

PyObject *hd_py_int_tuple(const ptrdiff_t *values, int count);
/* Raises ValueError. `format` takes the two shapes, each by %R. Returns -1. */
int hd_py_fail_on_shapes(const char *format, const hd_view *first, const hd_view *second);

/* The stream for work on `array`: the one given, or else the array's own, or else the default one. */
hd_stream *hd_py_array_stream(const hd_py_array *array, PyObject *given);
/* Copies `view`, a part of `array`, into a new NumPy array, and reports faults. */
PyObject *hd_py_array_download(const hd_py_array *array, const hd_view *view, PyObject *stream);
/* Copies a device array, or anything that NumPy takes, into `array`. Dtypes and shapes must agree. */
int hd_py_array_upload(const hd_py_array *array, PyObject *source, PyObject *stream);
/* Describes a device array or a NumPy array, and returns its dtype, borrowed. */
PyArray_Descr *hd_py_any_view(PyObject *array, hd_view *view);

/* The type's methods and slots. */
PyObject *hd_py_array_copy_to_host(hd_py_array *self, PyObject *args, PyObject *kwargs);
PyObject *hd_py_array_copy_to_device(hd_py_array *self, PyObject *args, PyObject *kwargs);
PyObject *hd_py_array_to_numpy(hd_py_array *self, PyObject *args, PyObject *kwargs);
PyObject *hd_py_array_subscript(PyObject *self, PyObject *key);
int hd_py_array_assign(PyObject *self, PyObject *key, PyObject *value);

/* to_device, device_array and device_array_like. */
extern PyMethodDef hd_py_array_makers[];

#endif
