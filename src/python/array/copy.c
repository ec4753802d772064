/* Copies out of a device array, in any layout: to NumPy, or to new device memory. */
#include "python/array/array.h"

#include "loops/copy.h"
#include "python/graph.h"
#include "python/tape/tape.h"

#include <numpy/arrayscalars.h>

int hd_py_copy(hd_stream *stream, const hd_view *to, const hd_view *from)
{
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_view_copy(stream, to, from, &err));
    return status == HD_OK ? 0 : hd_py_fail(&err);
}

static int begin_reading(hd_py_loan *loan, const hd_py_array *array, PyObject *given_stream)
{
    *loan = (hd_py_loan){.stream = hd_py_array_stream(array, given_stream)};
    return loan->stream ? hd_py_loan_add(loan, array) : -1;
}

PyObject *hd_py_array_download(const hd_py_array *array, const hd_view *view, PyArray_Descr *dtype,
                               PyObject *stream)
{
    hd_py_loan loan; /* it needs no end, since the copy is complete on return */
    if (begin_reading(&loan, array, stream) < 0)
        return NULL;
    hd_view to = *view;
    hd_view_repack(&to);
    Py_INCREF(dtype);
    PyObject *host = PyArray_NewFromDescr(&PyArray_Type, dtype, to.ndim, to.shape,
                                          to.item_size ? to.strides : NULL, NULL, 0, NULL);
    if (!host)
        return NULL;
    to.memory = NULL;
    to.data = PyArray_BYTES((PyArrayObject *)host);
    if (hd_py_copy(loan.stream, &to, view) < 0 || hd_py_report_faults(array->device) < 0)
        Py_CLEAR(host);
    return hd_py_tape_new_copy(loan.stream, host, (PyObject *)array, view, dtype);
}

PyObject *hd_py_array_duplicate(const hd_py_array *array, NPY_ORDER order, PyObject *stream)
{
    hd_py_loan loan;
    if (begin_reading(&loan, array, stream) < 0)
        return NULL;
    hd_view from = hd_py_view_of(array), to = from;
    if (order == NPY_KEEPORDER)
        hd_view_repack(&to);
    else
        hd_view_pack(&to, order == NPY_FORTRANORDER ? HD_ORDER_F : HD_ORDER_C);
    PyObject *copy = hd_py_array_allocate(&to, array->dtype, loan.stream,
                                          hd_py_stream_is_unset(stream) ? array->stream : stream);
    if (copy && (hd_py_copy(loan.stream, &to, &from) < 0 || hd_py_loan_end(&loan) < 0))
        Py_CLEAR(copy);
    return hd_py_tape_new_copy(loan.stream, copy, (PyObject *)array, NULL, NULL);
}

int hd_py_store_on_host(PyObject *to, PyObject *value, PyObject *stream)
{
    const hd_py_array *array = hd_py_is_array_or_record(value) ? (hd_py_array *)value : NULL;
    hd_view view = array ? hd_py_view_of(array) : (hd_view){0};
    PyObject *source = array ? hd_py_array_download(array, &view, array->dtype, stream) : Py_NewRef(value);
    hd_py_taped work = {0};
    bool stored = source && hd_py_tape_copy(&work, NULL, to, NULL, NULL, source) == 0 &&
                  PyArray_CopyObject((PyArrayObject *)to, source) == 0;
    Py_XDECREF(source);
    return hd_py_tape_end(&work, stored ? 0 : -1);
}

static PyObject *download_whole(const hd_py_array *array, PyObject *stream)
{
    hd_view view = hd_py_view_of(array);
    return hd_py_array_download(array, &view, array->dtype, stream);
}

static int check_destination(PyObject *host)
{
    if (PyArray_Check(host))
        return PyArray_FailUnlessWriteable((PyArrayObject *)host, "the array to copy into");
    if (!PyArray_IsScalar(host, Void))
        PyErr_Format(PyExc_TypeError, "copy_to_host() copies into a NumPy array, not into a %s",
                     Py_TYPE(host)->tp_name);
    else if (!(((PyVoidScalarObject *)host)->flags & NPY_ARRAY_WRITEABLE))
        PyErr_SetString(PyExc_ValueError, "the record to copy into is read-only");
    return PyErr_Occurred() ? -1 : 0;
}

/* NumPy changes the byte order. `to` describes `host`. */
static int download_converting(const hd_py_array *array, PyArrayObject *host, hd_view to, PyObject *stream)
{
    hd_view from = hd_py_view_of(array);
    if (hd_py_match(&to, array->dtype, &from, array->dtype) < 0)
        return -1;
    PyObject *copy = download_whole(array, stream);
    PyArray_Dims shape = {PyArray_DIMS(host), PyArray_NDIM(host)};
    if (copy)
        Py_SETREF(copy, PyArray_Newshape((PyArrayObject *)copy, &shape, NPY_CORDER));
    int result = copy ? PyArray_CopyInto(host, (PyArrayObject *)copy) : -1;
    Py_XDECREF(copy);
    return result;
}

static int download_into(const hd_py_array *self, PyObject *host, PyObject *given_stream)
{
    hd_py_loan loan;
    hd_view to, from = hd_py_view_of(self);
    PyArray_Descr *dtype = hd_py_any_view(host, &to);
    if (dtype && hd_py_differs_in_form(host, self->dtype))
        return download_converting(self, (PyArrayObject *)host, to, given_stream) < 0
                   ? -1
                   : hd_py_note_write(host);
    bool may_return_early = hd_py_array_has_stream(self, given_stream);
    if (!dtype || hd_py_match(&to, dtype, &from, self->dtype) < 0 ||
        begin_reading(&loan, self, given_stream) < 0 ||
        hd_py_copy_items(loan.stream, &to, &from, self->dtype,
                         may_return_early || hd_stream_is_deferred(loan.stream) ? host : NULL) < 0 ||
        hd_py_loan_end(&loan) < 0 || hd_py_note_write(host) < 0)
        return -1;
    return hd_py_report_faults(self->device);
}

PyObject *hd_py_array_copy_to_host(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    PyObject *host = Py_None, *given_stream = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|OO:copy_to_host", (char *[]){"ary", "stream", NULL},
                                     &host, &given_stream))
        return NULL;
    if (host == Py_None)
        return download_whole(self, given_stream);
    hd_stream *stream = check_destination(host) < 0 ? NULL : hd_py_array_stream(self, given_stream);
    hd_py_taped work = {0};
    bool copied = stream && hd_py_tape_copy(&work, stream, host, NULL, NULL, (PyObject *)self) == 0 &&
                  download_into(self, host, given_stream) == 0;
    return hd_py_tape_end(&work, copied ? 0 : -1) < 0 ? NULL : Py_NewRef(host);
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
                        "`copy=False` is not possible: a device array reaches NumPy only as a copy");
    PyObject *host = may_copy > 0 ? download_whole(self, NULL) : NULL;
    if (host && PyArray_SIZE((PyArrayObject *)host) && hd_py_tape_note("note_conversion") < 0)
        Py_CLEAR(host);
    if (!host || dtype == Py_None)
        return host;
    PyArray_Descr *wanted;
    PyObject *cast = PyArray_DescrConverter(dtype, &wanted)
                         ? PyArray_FromAny(host, wanted, 0, 0, NPY_ARRAY_FORCECAST, NULL)
                         : NULL;
    cast = cast == host ? cast : hd_py_tape_new_copy(NULL, cast, host, NULL, NULL);
    Py_DECREF(host);
    return cast;
}
