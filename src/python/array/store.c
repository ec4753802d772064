/* Writing into a device array: assignment, which casts and broadcasts, and copy_to_device, which does not. */
#include "python/array/array.h"

#include "loops/copy.h"
#include "python/graph.h"
#include "python/tape/tape.h"

/* From this size a host array is sent as it is and cast on the GPU, which beats NumPy's one thread. */
enum { LARGE_CAST_BYTES = 16 << 20 };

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

static int copy_bytes(hd_stream *stream, const hd_view *to, const hd_view *from, PyObject *host)
{
    if (!host)
        return hd_py_copy(stream, to, from);
    hd_error err;
    hd_status status;
    bool pending;
    HD_WITHOUT_GIL(status, hd_view_copy_async(stream, to, from, &pending, &err));
    if (status != HD_OK)
        return hd_py_fail(&err);
    return pending ? hd_py_hold_pinned(stream, host, (size_t)(hd_view_count(to) * to->item_size)) : 0;
}

/* Marks the bytes of an item that belong to a field. */
static void mark_fields(PyArray_Descr *dtype, bool *used)
{
    if (PyDataType_HASSUBARRAY(dtype) && PyDataType_HASFIELDS(PyDataType_SUBARRAY(dtype)->base)) {
        PyArray_Descr *base = PyDataType_SUBARRAY(dtype)->base;
        for (npy_intp at = 0; at < PyDataType_ELSIZE(dtype); at += PyDataType_ELSIZE(base))
            mark_fields(base, used + at);
    } else if (PyDataType_HASFIELDS(dtype)) {
        PyObject *field;
        for (Py_ssize_t at = 0; PyDict_Next(PyDataType_FIELDS(dtype), &at, NULL, &field);)
            mark_fields((PyArray_Descr *)PyTuple_GET_ITEM(field, 0),
                        used + PyLong_AsSsize_t(PyTuple_GET_ITEM(field, 1)));
    } else {
        memset(used, true, (size_t)PyDataType_ELSIZE(dtype));
    }
}

/* What looks like padding may be the fields that a view such as records[["a", "c"]] leaves out. */
int hd_py_copy_items(hd_stream *stream, const hd_view *to, const hd_view *from, PyArray_Descr *dtype,
                     PyObject *host)
{
    if (!PyDataType_HASFIELDS(dtype) || hd_view_count(to) == 0)
        return copy_bytes(stream, to, from, host);
    bool *used = PyMem_Calloc((size_t)to->item_size + 1, sizeof *used);
    if (!used) {
        PyErr_NoMemory();
        return -1;
    }
    mark_fields(dtype, used);
    int result = 0;
    for (ptrdiff_t first = 0, end = 0; first < to->item_size && result == 0; first = ++end) {
        while (used[end])
            end++;
        hd_view to_run = *to, from_run = *from;
        to_run.data += first;
        from_run.data += first;
        to_run.item_size = from_run.item_size = end - first;
        result = end > first ? copy_bytes(stream, &to_run, &from_run, host) : 0;
    }
    PyMem_Free(used);
    return result;
}

/* As in numba, shapes may differ by axes of length 1. */
int hd_py_match(hd_view *to, PyArray_Descr *to_dtype, hd_view *from, PyArray_Descr *from_dtype)
{
    if (!PyArray_EquivTypes(to_dtype, from_dtype)) {
        PyErr_Format(PyExc_TypeError, "incompatible dtype: cannot copy %S into %S", from_dtype, to_dtype);
        return -1;
    }
    hd_view given_to = *to, given_from = *from;
    hd_view_squeeze(to);
    hd_view_squeeze(from);
    if (to->ndim != from->ndim || !PyArray_CompareLists(to->shape, from->shape, to->ndim))
        return hd_py_fail_on_shapes("incompatible shape: cannot copy %R into %R", &given_from, &given_to);
    return 0;
}

/* Gives `from` the shape of `to`, or leaves it alone and fails. */
static int broadcast(hd_view *from, const hd_view *to)
{
    hd_view result = *to;
    result.memory = from->memory;
    result.data = from->data;
    result.item_size = from->item_size;
    memset(result.strides, 0, sizeof result.strides);
    for (int axis = 0; axis < from->ndim; axis++) {
        int to_axis = axis + to->ndim - from->ndim;
        if (from->shape[axis] == 1)
            continue;
        if (to_axis < 0 && to->ndim < from->ndim) {
            PyErr_Format(PyExc_ValueError, "Can't assign %d-D array to %d-D self", from->ndim, to->ndim);
            return -1;
        }
        if (from->shape[axis] != to->shape[to_axis])
            return hd_py_fail_on_shapes("could not broadcast input array from shape %R into shape %R", from,
                                        to);
        result.strides[to_axis] = from->strides[axis];
    }
    *from = result;
    return 0;
}

/* Its kind is 0 if the device cannot cast it. */
hd_element hd_py_element_of(PyArray_Descr *dtype)
{
    hd_dl_dtype type;
    hd_element element = {0, (int)PyDataType_ELSIZE(dtype)};
    if (hd_py_dtype_find_dlpack(dtype, &type))
        element.kind = (char)(type.code == HD_DL_BFLOAT ? 'B' : PyDataType_ISNUMBER(dtype) ? dtype->kind : 0);
    return element;
}

/* NULL for what is no array. */
static PyArray_Descr *dtype_of(PyObject *source)
{
    return hd_py_is_array_or_record(source) ? ((hd_py_array *)source)->dtype
           : PyArray_Check(source)          ? PyArray_DESCR((PyArrayObject *)source)
                                            : NULL;
}

static bool casts_on_device(hd_stream *stream, PyArray_Descr *dtype, PyObject *source)
{
    hd_element to = hd_py_element_of(dtype), from = hd_py_element_of(dtype_of(source));
    if (!to.kind || !from.kind)
        return false;
    if (!PyArray_Check(source) || hd_py_dtype_is_stand_in(dtype_of(source)))
        return true;
    /* A float that its integer cannot hold must not come out differently in a larger array. */
    bool may_overflow = strchr("iu", to.kind) && strchr("fBc", from.kind);
    return !may_overflow && hd_device_is_gpu(hd_stream_device(stream)) &&
           PyArray_NBYTES((PyArrayObject *)source) >= LARGE_CAST_BYTES;
}

static int warn_of_lost_imaginary_part(void)
{
    PyObject *module = PyImport_ImportModule("numpy.exceptions");
    PyObject *class = module ? PyObject_GetAttrString(module, "ComplexWarning") : NULL;
    int result =
        class ? PyErr_WarnEx(class, "casting complex values to real discards the imaginary part", 1) : -1;
    Py_XDECREF(class);
    Py_XDECREF(module);
    return result;
}

static int cast(hd_stream *stream, const hd_view *to, hd_element to_element, const hd_view *from,
                hd_element from_element)
{
    if (from_element.kind == 'c' && !strchr("cb", to_element.kind) && warn_of_lost_imaginary_part() < 0)
        return -1;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_view_cast(stream, to, to_element, from, from_element, &err));
    return status == HD_OK ? 0 : hd_py_fail(&err);
}

/* Takes over `source`, a device array, and gives a copy on the host. The copy goes on the array's own stream,
 * which need not be ordered with `stream`. */
static PyObject *move_to_host(hd_stream *stream, PyObject *source)
{
    hd_py_array *array = (hd_py_array *)source;
    hd_view view = hd_py_view_of(array);
    PyObject *host =
        hd_py_synchronize(stream) < 0 ? NULL : hd_py_array_download(array, &view, array->dtype, NULL);
    Py_DECREF(source);
    return host;
}

/* A cast would wrap a NumPy scalar that does not fit, where assignment refuses it. */
PyObject *hd_py_as_assigned(PyObject *value, PyArray_Descr *dtype)
{
    Py_INCREF(dtype);
    if (!PyArray_IsScalar(value, Number) || !PyDataType_ISINTEGER(dtype))
        return PyArray_FromAny(value, dtype, 0, 0, NPY_ARRAY_FORCECAST, NULL);
    PyObject *item = PyArray_Empty(0, NULL, dtype, false);
    if (item && PyObject_SetItem(item, Py_Ellipsis, value) < 0)
        Py_CLEAR(item);
    return item;
}

/* Takes over `source`, and gives an array that has `dtype`, or that the device will cast to it. */
static PyObject *prepare(hd_stream *stream, PyArray_Descr *dtype, PyObject *source)
{
    PyArray_Descr *given = dtype_of(source);
    if (given && (PyArray_EquivTypes(given, dtype) || casts_on_device(stream, dtype, source)))
        return source;
    /* NumPy would take a stand-in's bits for its value. */
    bool stands_in = hd_py_dtype_is_stand_in(dtype);
    if ((stands_in && !hd_py_element_of(dtype).kind) || (given && hd_py_dtype_is_stand_in(given))) {
        Py_DECREF(source);
        return PyErr_Format(PyExc_TypeError, "this cast needs the package ml_dtypes: install it");
    }
    source = hd_py_is_array_or_record(source) ? move_to_host(stream, source) : source;
    if (!source)
        return NULL;
    dtype = stands_in ? PyArray_DescrFromType(NPY_FLOAT64) : (PyArray_Descr *)Py_NewRef(dtype);
    PyObject *result = hd_py_as_assigned(source, dtype);
    Py_DECREF(dtype);
    Py_DECREF(source);
    return result;
}

/* What may be kept in place of a wait. */
static PyObject *host_side(const hd_py_array *array, PyObject *given_stream, hd_stream *stream,
                           PyObject *source)
{
    return PyArray_Check(source) &&
                   (hd_py_array_has_stream(array, given_stream) || hd_stream_is_deferred(stream))
               ? source
               : NULL;
}

static hd_stream *stream_for_writing(const hd_py_array *array, PyObject *given)
{
    if (!array->readonly)
        return hd_py_array_stream(array, given);
    PyErr_SetString(PyExc_ValueError, "assignment destination is read-only");
    return NULL;
}

static int end_writing(hd_py_loan *loan, const hd_py_array *array)
{
    return hd_py_loan_end(loan) < 0 ? -1 : hd_py_note_write((PyObject *)array);
}

/* The graph's earlier work may write to pinned memory, so the host cannot cast that ahead of a launch. */
static bool is_cast_in_graph(hd_stream *stream, PyArray_Descr *dtype, PyObject *source)
{
    return PyArray_Check(source) && !PyArray_EquivTypes(dtype_of(source), dtype) &&
           hd_py_element_of(dtype).kind && hd_py_element_of(dtype_of(source)).kind &&
           hd_stream_is_deferred(stream) && hd_py_is_pinned(stream, source);
}

/* Gives a copy of the NumPy array `source`, whose work goes where that of `array` does. */
static PyObject *upload_as_it_is(const hd_py_array *array, PyObject *source, PyObject *given_stream,
                                 hd_stream *stream)
{
    PyObject *copy = hd_py_array_allocate_like(source, false, stream, array->stream);
    if (copy && hd_py_array_upload((hd_py_array *)copy, source, given_stream, false) < 0)
        Py_CLEAR(copy);
    return copy;
}

int hd_py_array_store(const hd_py_array *array, const hd_view *to, PyArray_Descr *dtype, PyObject *value,
                      PyObject *given_stream)
{
    hd_py_loan loan = {.stream = stream_for_writing(array, given_stream)};
    PyObject *source;
    int found = !loan.stream || hd_py_loan_add(&loan, array) < 0 ? -1 : hd_py_borrow(&loan, value, &source);
    source = found < 0 ? NULL : found ? source : Py_NewRef(value);
    hd_py_taped work = {0};
    if (source && hd_py_tape_copy(&work, loan.stream, (PyObject *)array, to, dtype, source) < 0)
        Py_CLEAR(source);
    if (source && is_cast_in_graph(loan.stream, dtype, source))
        Py_SETREF(source, upload_as_it_is(array, source, given_stream, loan.stream));
    source = hd_py_stage_for_graph(loan.stream, source, dtype, false);
    source = source ? prepare(loan.stream, dtype, source) : NULL;
    source = hd_py_stage_for_graph(loan.stream, source, dtype, true); /* what was a number or a list */
    hd_view from;
    PyArray_Descr *from_dtype = source ? hd_py_any_view(source, &from) : NULL;
    int result = from_dtype ? broadcast(&from, to) : -1;
    if (result == 0 && PyArray_EquivTypes(from_dtype, dtype))
        result = hd_py_copy_items(loan.stream, to, &from, dtype,
                                  host_side(array, given_stream, loan.stream, source));
    else if (result == 0)
        result = cast(loan.stream, to, hd_py_element_of(dtype), &from, hd_py_element_of(from_dtype));
    Py_XDECREF(source);
    return hd_py_tape_end(&work, result) < 0 ? -1 : end_writing(&loan, array);
}

bool hd_py_differs_in_form(PyObject *host, PyArray_Descr *dtype)
{
    PyArray_Descr *given = PyArray_Check(host) ? PyArray_DESCR((PyArrayObject *)host) : dtype;
    return given != dtype && !hd_py_has_empty_unit(given) && !PyArray_EquivTypes(given, dtype) &&
           PyArray_CanCastTypeTo(given, dtype, NPY_EQUIV_CASTING);
}

int hd_py_array_upload(const hd_py_array *array, PyObject *value, PyObject *given_stream, bool fresh)
{
    hd_py_loan loan = {.stream = stream_for_writing(array, given_stream)};
    PyObject *source =
        !loan.stream || hd_py_loan_add(&loan, array) < 0 ? NULL : hd_py_borrow_any(&loan, value);
    hd_py_taped work = {0};
    PyObject *told = PyList_Check(value) || PyTuple_Check(value) ? value : source; /* it may hold elements */
    if (source && hd_py_tape_copy(&work, loan.stream, (PyObject *)array, NULL, NULL, told) < 0)
        Py_CLEAR(source);
    if (source && PyArray_Check(source) &&
        (hd_py_differs_in_form(source, array->dtype) || PyArray_EquivTypes(dtype_of(source), array->dtype)))
        source = hd_py_stage_for_graph(loan.stream, source, array->dtype, false);
    if (source && hd_py_differs_in_form(source, array->dtype))
        Py_SETREF(source, hd_py_as_assigned(source, array->dtype));
    if (!source)
        return hd_py_tape_end(&work, -1);
    hd_view to = hd_py_view_of(array), from;
    PyArray_Descr *dtype = hd_py_any_view(source, &from);
    PyObject *host = host_side(array, given_stream, loan.stream, source);
    int result = dtype ? hd_py_match(&to, array->dtype, &from, dtype) : -1;
    if (result == 0)
        result = fresh ? copy_bytes(loan.stream, &to, &from, host)
                       : hd_py_copy_items(loan.stream, &to, &from, array->dtype, host);
    /* The next reader may be a stream that we cannot see, and the host may write a mapped source next. */
    if (result == 0 && (PyArray_Check(value) || PyArray_Check(source)) &&
        !hd_py_array_has_stream(array, given_stream))
        result = hd_py_synchronize_if_live(loan.stream);
    Py_DECREF(source);
    return hd_py_tape_end(&work, result) < 0 ? -1 : end_writing(&loan, array);
}

PyObject *hd_py_array_copy_to_device(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    PyObject *source, *stream = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|O:copy_to_device", (char *[]){"ary", "stream", NULL},
                                     &source, &stream))
        return NULL;
    return hd_py_array_upload(self, source, stream, false) < 0 ? NULL : Py_NewRef(Py_None);
}
