/* view.h: the C half of cuda.core's StridedMemoryView. The conventions are those of host.h.
 *
 * A view is only a description, so making one calls no driver. The array that kernels and copies need is made
 * when they first ask for it.
 */
#ifndef HD_PYTHON_CORE_VIEW_H
#define HD_PYTHON_CORE_VIEW_H

#include "python/array/borrow.h"

/* The values of `device_id` that are no device's number. ON_CURRENT_DEVICE and ASK_THE_DRIVER are resolved on
 * first use. */
enum { HD_PY_ON_HOST = -1, HD_PY_ON_CURRENT_DEVICE = -2, HD_PY_ASK_THE_DRIVER = -3 };

typedef struct {
    PyObject_VAR_HEAD
    PyObject *exporter;
    /* What keeps the memory alive: a device array, a tensor's owner, or the exporter. */
    PyObject *keeper;
    PyObject *array;         /* NULL until it is needed */
    PyObject *root, *layout; /* kept for the Python subclass; either may be NULL */
    PyArray_Descr *dtype;    /* raw bytes, if `untyped` */
    char *data;
    hd_dl_device place;
    int device_id, ndim;
    bool readonly, has_strides, untyped;
    bool hides_fields; /* cuda.core reads only an interface's typestr, so its users expect no fields */
    npy_intp dims[];   /* the shape, then the strides in bytes */
} hd_py_strided;

/* view.c */

extern PyTypeObject hd_py_strided_type;
/* Makes a view of `tensor`. It takes its own references, and refuses strides that are not whole items. */
hd_py_strided *hd_py_strided_new(PyTypeObject *type, const hd_py_tensor *tensor, PyObject *exporter,
                                 PyObject *keeper, int device_id);

/* view_import.c: the class methods. */

#define HD_PY_STRIDED_IMPORTER(name)                                                            \
    PyObject *hd_py_strided_##name(PyTypeObject *type, PyObject *const *args, Py_ssize_t count, \
                                   PyObject *keywords)
HD_PY_STRIDED_IMPORTER(from_any_interface);
HD_PY_STRIDED_IMPORTER(from_dlpack);
HD_PY_STRIDED_IMPORTER(from_cuda_array_interface);
HD_PY_STRIDED_IMPORTER(from_array_interface);
/* The exchange table's `to_object`. */
int hd_py_strided_from_managed(hd_dl_managed *managed, void **object);

#endif
