/* NumPy's arrays as views, and the dtypes that a device can hold. */
#include "python/array/array.h"

#include <numpy/arrayscalars.h>

bool hd_py_has_empty_unit(PyArray_Descr *dtype)
{
    if (PyDataType_ISDATETIME(dtype))
        return ((PyArray_DatetimeDTypeMetaData *)PyDataType_C_METADATA(dtype))->meta.num == 0;
    if (PyDataType_HASSUBARRAY(dtype))
        return hd_py_has_empty_unit(PyDataType_SUBARRAY(dtype)->base);
    PyObject *field;
    for (Py_ssize_t at = 0;
         PyDataType_HASFIELDS(dtype) && PyDict_Next(PyDataType_FIELDS(dtype), &at, NULL, &field);)
        if (hd_py_has_empty_unit((PyArray_Descr *)PyTuple_GET_ITEM(field, 0)))
            return true;
    return false;
}

int hd_py_check_dtype(PyArray_Descr *dtype)
{
    if (hd_py_has_empty_unit(dtype)) {
        PyErr_Format(PyExc_TypeError, "the dtype %S has a time unit of length 0", dtype);
        return -1;
    }
    if (!PyDataType_REFCHK(dtype))
        return 0;
    PyErr_Format(PyExc_TypeError, "a device cannot hold items of dtype %S: they refer to the host's memory",
                 dtype);
    return -1;
}

int hd_py_numpy_view(PyArrayObject *array, hd_view *view)
{
    if (hd_py_check_dtype(PyArray_DESCR(array)) < 0)
        return -1;
    if (PyArray_NDIM(array) > HD_MAX_DIMS) {
        PyErr_Format(PyExc_ValueError, "a device array has at most %d axes, not %d", HD_MAX_DIMS,
                     PyArray_NDIM(array));
        return -1;
    }
    view->memory = NULL;
    view->data = PyArray_BYTES(array);
    view->item_size = PyArray_ITEMSIZE(array);
    view->ndim = PyArray_NDIM(array);
    for (int axis = 0; axis < view->ndim; axis++) {
        view->shape[axis] = PyArray_DIM(array, axis);
        view->strides[axis] = PyArray_STRIDE(array, axis);
    }
    hd_error err;
    return hd_view_check(view, &err) == HD_OK ? 0 : hd_py_fail(&err);
}

PyArray_Descr *hd_py_any_view(PyObject *array, hd_view *view)
{
    if (hd_py_is_array_or_record(array)) {
        hd_py_array_view((hd_py_array *)array, view);
        return ((hd_py_array *)array)->dtype;
    }
    if (PyArray_Check(array))
        return hd_py_numpy_view((PyArrayObject *)array, view) < 0 ? NULL
                                                                  : PyArray_DESCR((PyArrayObject *)array);
    const PyVoidScalarObject *record = (PyVoidScalarObject *)array;
    *view = (hd_view){.data = record->obval, .item_size = PyDataType_ELSIZE(record->descr)};
    return hd_py_check_dtype(record->descr) < 0 ? NULL : record->descr;
}
