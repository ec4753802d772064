/* Copies between NumPy's arrays and the device's, in any layout. */
#include "python/array/array.h"

#include "loops/copy.h"

int hd_py_check_dtype(PyArray_Descr *dtype)
{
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
    if (hd_view_check(view, &err) == HD_OK)
        return 0;
    hd_py_raise(&err);
    return -1;
}

PyArray_Descr *hd_py_any_view(PyObject *array, hd_view *view)
{
    if (!hd_py_is_array(array))
        return hd_py_numpy_view((PyArrayObject *)array, view) < 0 ? NULL
                                                                  : PyArray_DESCR((PyArrayObject *)array);
    hd_py_array_view((hd_py_array *)array, view);
    return ((hd_py_array *)array)->dtype;
}

int hd_py_copy(hd_stream *stream, const hd_view *to, const hd_view *from)
{
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_view_copy(stream, to, from, &err));
    if (status == HD_OK)
        return 0;
    hd_py_raise(&err);
    return -1;
}

int hd_py_fail_on_shapes(const char *format, const hd_view *first, const hd_view *second)
{
    PyObject *first_shape = hd_py_int_tuple(first->shape, first->ndim);
    PyObject *second_shape = first_shape ? hd_py_int_tuple(second->shape, second->ndim) : NULL;
    if (second_shape)
        PyErr_Format(PyExc_ValueError, format, first_shape, second_shape);
    Py_XDECREF(second_shape);
    Py_XDECREF(first_shape);
    return -1;
}

/* Each is a device array or a NumPy array. As in numba, shapes may differ by axes of length 1. */
static int copy_between(hd_stream *stream, PyObject *destination, PyObject *source)
{
    hd_view to, from;
    PyArray_Descr *to_dtype = hd_py_any_view(destination, &to);
    PyArray_Descr *from_dtype = to_dtype ? hd_py_any_view(source, &from) : NULL;
    if (!from_dtype)
        return -1;
    if (!PyArray_EquivTypes(to_dtype, from_dtype)) {
        PyErr_Format(PyExc_TypeError, "incompatible dtype: cannot copy %S into %S", from_dtype, to_dtype);
        return -1;
    }
    hd_view squeezed_to = to, squeezed_from = from;
    hd_view_squeeze(&squeezed_to);
    hd_view_squeeze(&squeezed_from);
    if (squeezed_to.ndim != squeezed_from.ndim ||
        !PyArray_CompareLists(squeezed_to.shape, squeezed_from.shape, squeezed_to.ndim))
        return hd_py_fail_on_shapes("incompatible shape: cannot copy %R into %R", &from, &to);
    return hd_py_copy(stream, &squeezed_to, &squeezed_from);
}

int hd_py_array_upload(const hd_py_array *array, PyObject *source, PyObject *given_stream)
{
    hd_stream *stream = hd_py_array_stream(array, given_stream);
    if (!stream)
        return -1;
    bool on_same_device = hd_py_is_array(source) && ((hd_py_array *)source)->device == array->device;
    source = on_same_device ? Py_NewRef(source) : PyArray_FROM_O(source);
    int result = source ? copy_between(stream, (PyObject *)array, source) : -1;
    Py_XDECREF(source);
    return result;
}

PyObject *hd_py_array_download(const hd_py_array *array, const hd_view *view, PyObject *given_stream)
{
    hd_stream *stream = hd_py_array_stream(array, given_stream);
    if (!stream)
        return NULL;
    hd_view to = *view;
    hd_view_repack(&to);
    Py_INCREF(array->dtype);
    PyObject *host = PyArray_NewFromDescr(&PyArray_Type, array->dtype, to.ndim, to.shape,
                                          to.item_size ? to.strides : NULL, NULL, 0, NULL);
    if (!host)
        return NULL;
    to.memory = NULL;
    to.data = PyArray_BYTES((PyArrayObject *)host);
    if (hd_py_copy(stream, &to, view) < 0 || hd_py_report_faults(array->device) < 0)
        Py_CLEAR(host);
    return host;
}

static PyObject *download_whole(const hd_py_array *array, PyObject *stream)
{
    hd_view view;
    hd_py_array_view(array, &view);
    return hd_py_array_download(array, &view, stream);
}

PyObject *hd_py_array_copy_to_host(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    PyObject *host = Py_None, *given_stream = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|OO:copy_to_host", (char *[]){"ary", "stream", NULL},
                                     &host, &given_stream))
        return NULL;
    if (host == Py_None)
        return download_whole(self, given_stream);
    if (!PyArray_Check(host))
        return PyErr_Format(PyExc_TypeError, "copy_to_host() copies into a NumPy array, not into a %s",
                            Py_TYPE(host)->tp_name);
    hd_stream *stream = hd_py_array_stream(self, given_stream);
    if (!stream || PyArray_FailUnlessWriteable((PyArrayObject *)host, "the array to copy into") < 0 ||
        copy_between(stream, host, (PyObject *)self) < 0 || hd_py_report_faults(self->device) < 0)
        return NULL;
    return Py_NewRef(host);
}

PyObject *hd_py_array_copy_to_device(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    PyObject *source, *stream = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|O:copy_to_device", (char *[]){"ary", "stream", NULL},
                                     &source, &stream))
        return NULL;
    return hd_py_array_upload(self, source, stream) < 0 ? NULL : Py_NewRef(Py_None);
}

PyObject *hd_py_array_to_numpy(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    PyObject *dtype = Py_None, *copy = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|OO:__array__", (char *[]){"dtype", "copy", NULL}, &dtype,
                                     &copy))
        return NULL;
    int may_copy = copy == Py_None ? 1 : PyObject_IsTrue(copy);
    if (may_copy == 0)
        PyErr_SetString(PyExc_ValueError,
                        "copy=False is impossible: a device array reaches NumPy only as a copy");
    PyObject *host = may_copy > 0 ? download_whole(self, NULL) : NULL;
    if (!host || dtype == Py_None)
        return host;
    PyArray_Descr *wanted;
    PyObject *cast = PyArray_DescrConverter(dtype, &wanted)
                         ? PyArray_FromAny(host, wanted, 0, 0, NPY_ARRAY_FORCECAST, NULL)
                         : NULL;
    Py_DECREF(host);
    return cast;
}
