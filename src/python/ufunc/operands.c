/* A call's operands: from whatever the user passed to arrays, and where the work on them goes. */
#include "python/ufunc/ufunc.h"

#include "python/array/array.h"
#include "python/operators/scope.h"

void hd_py_call_start(hd_py_call *call, PyObject *ufunc, int count)
{
    call->ufunc = (hd_py_ufunc *)ufunc;
    call->key.count = count;
    call->key.dtype = Py_NewRef(Py_None);
    call->key.casting = Py_None;
    for (int k = 0; k <= count; k++)
        call->given[k] = call->arrays[k] = call->key.types[k] = NULL;
    call->stream_object = call->axis = call->axes = NULL;
    call->stream = call->loan.stream = NULL;
    call->on_device = call->keeps_dimensions = false;
}

PyObject *hd_py_call_end(hd_py_call *call, PyObject *result)
{
    if (call->loan.stream && hd_py_loan_end(&call->loan) < 0)
        Py_CLEAR(result);
    for (int k = 0; k < call->key.count; k++) {
        Py_XDECREF(call->arrays[k]);
        Py_XDECREF(call->key.types[k]);
    }
    Py_DECREF(call->key.dtype);
    return result;
}

static bool is_plain(PyObject *object)
{
    return hd_py_is_array(object) || PyArray_CheckExact(object) || hd_py_is_python_number(object) ||
           PyBool_Check(object) || PyList_CheckExact(object) || PyTuple_CheckExact(object) ||
           PyRange_Check(object) || PyMemoryView_Check(object) || PyArray_IsScalar(object, Generic);
}

/* An array that can share its memory is used as it is, though CuPy's and others have __array_ufunc__ too. */
static bool overrides(PyObject *object)
{
    static PyObject *name;
    if (!name && !(name = PyUnicode_InternFromString("__array_ufunc__"))) {
        PyErr_Clear();
        return false;
    }
    PyTypeObject *type = Py_TYPE(object);
    PyObject *method = _PyType_Lookup(type, name);
    if (!method || PyArray_Check(object))
        return method && method != _PyType_Lookup(&PyArray_Type, name);
    return !_PyType_Lookup(type, hd_py_names.__cuda_array_interface__) &&
           !_PyType_Lookup(type, hd_py_names.__dlpack__);
}

bool hd_py_call_is_overridden(const hd_py_call *call)
{
    for (int k = 0; k < call->key.count; k++)
        if (call->given[k] && !is_plain(call->given[k]) && overrides(call->given[k]))
            return true;
    return false;
}

PyArray_Descr *hd_py_operand_view(PyObject *array, hd_view *view)
{
    if (PyArray_Check(array))
        return hd_py_numpy_view((PyArrayObject *)array, view) < 0 ? NULL
                                                                  : PyArray_DESCR((PyArrayObject *)array);
    hd_py_array_view((hd_py_array *)array, view);
    return ((hd_py_array *)array)->dtype;
}

/* The work goes where our own arrays are, or else to the current device. */
static int start_loan(hd_py_call *call)
{
    hd_device *device = NULL;
    bool returns_borrowed = false;
    for (int k = call->key.count - 1; k >= 0; k--) {
        PyObject *given = call->given[k], *own = NULL;
        if (given && (hd_py_is_array(given) || !is_plain(given)) && hd_py_own_array(given, &own) < 0)
            return -1;
        device = own && !PyArray_Check(own) ? ((hd_py_array *)own)->device : device;
        Py_XDECREF(own);
        returns_borrowed |= k < call->ufunc->output_count && given && !is_plain(given);
    }
    call->stream = device ? hd_py_stream_on(device, call->stream_object) : hd_py_stream(call->stream_object);
    call->loan = (hd_py_loan){.stream = call->stream, .brief = !returns_borrowed && !hd_py_taping};
    return call->stream ? 0 : -1;
}

/* Whether to ask for it by the exchange protocols, which opens a device. A mapped or managed array is a
 * device's only to the target "cuda". */
static int may_be_on_device(const hd_py_call *call, PyObject *given)
{
    if (is_plain(given))
        return hd_py_is_array(given);
    bool for_host = call->ufunc->host_threads != 0;
    if (PyArray_Check(given))
        return !for_host && _PyType_Lookup(Py_TYPE(given), hd_py_names.__cuda_array_interface__);
    const hd_device *open = for_host ? hd_device_current(&(int){0}) : NULL;
    if (!for_host || hd_py_current_scope() || (open && hd_device_is_gpu(open)))
        return true;
    int found = _PyType_Lookup(Py_TYPE(given), hd_py_names._heddle_array) ? 1 : hd_py_is_cuda_array(given);
    return found ? found : hd_py_dlpack_is_on_gpu(given);
}

/* A new reference. */
static PyObject *find_array(hd_py_call *call, int k)
{
    PyObject *given = call->given[k], *array = NULL;
    if (PyArray_CheckExact(given) && !PyDataType_REFCHK(PyArray_DESCR((PyArrayObject *)given)))
        return Py_NewRef(given);
    int found = may_be_on_device(call, given);
    if (found > 0)
        found = !call->loan.stream && start_loan(call) < 0 ? -1 : hd_py_borrow(&call->loan, given, &array);
    if (found)
        return found < 0 ? NULL : array;
    if (k >= call->ufunc->output_count && PyArray_IsScalar(given, Generic) && !PyArray_IsScalar(given, Void))
        return PyArray_FromScalar(given, NULL);
    array = PyObject_CallMethod((PyObject *)call->ufunc, "_as_host_array", "iO", k, given);
    if (array && !PyArray_Check(array)) {
        Py_CLEAR(array);
        hd_py_call_fail(call, PyExc_TypeError, k, "is not an array");
    }
    return array;
}

static bool fits_uint64(PyObject *integer)
{
    bool fits = PyLong_AsUnsignedLongLong(integer) != ULLONG_MAX || !PyErr_Occurred();
    PyErr_Clear();
    return fits;
}

/* The digits of bfloat16, float16, float32, float64, int64 or uint64, whichever is the first to have enough.
 */
static uint8_t count_digits(PyObject *integer)
{
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(integer, &overflow);
    unsigned long long size = value < 0 ? -(unsigned long long)value : (unsigned long long)value;
    if (overflow)
        return fits_uint64(integer) ? 64 : UINT8_MAX;
    return size >> 53 ? 63 : size >> 24 ? 53 : size >> 11 ? 24 : size >> 8 ? 11 : 8;
}

static int read_operand(hd_py_call *call, int k)
{
    PyObject *given = call->given[k];
    hd_view *view = &call->views[k];
    bool is_output = k < call->ufunc->output_count;
    call->key.digits[k] = given && PyLong_CheckExact(given) ? count_digits(given) : 0;
    if (!given || (!is_output && hd_py_is_python_number(given))) {
        call->key.types[k] = Py_NewRef(given ? (PyObject *)Py_TYPE(given) : Py_None);
        call->key.origins[k] = given ? HD_PY_PYTHON_NUMBER : HD_PY_ABSENT;
        view->ndim = 0;
        return 0;
    }
    call->arrays[k] = find_array(call, k);
    call->key.types[k] = call->arrays[k] ? Py_XNewRef(hd_py_operand_view(call->arrays[k], view)) : NULL;
    if (!call->key.types[k])
        return -1;
    call->key.origins[k] = view->memory                       ? HD_PY_DEVICE_ARRAY
                           : PyArray_IsScalar(given, Generic) ? HD_PY_NUMPY_SCALAR
                                                              : HD_PY_HOST_ARRAY;
    call->on_device |= view->memory != NULL;
    hd_device *device = view->memory ? ((hd_py_array *)call->arrays[k])->device : NULL;
    if (device && device != hd_stream_device(call->stream))
        return hd_py_call_fail(call, PyExc_ValueError, k, "is on device %d, but the work is on device %d",
                               hd_device_describe(device)->ordinal,
                               hd_device_describe(hd_stream_device(call->stream))->ordinal);
    return 0;
}

int hd_py_call_read(hd_py_call *call)
{
    for (int k = 0; k < call->key.count; k++)
        if (read_operand(call, k) < 0)
            return -1;
    if (call->on_device || !call->ufunc->host_threads) {
        call->stream = call->stream ? call->stream : hd_py_stream(call->stream_object);
        return call->stream ? 0 : -1;
    }
    if (call->stream_object &&
        !hd_py_stream_is_unset(call->stream_object)) { /* its work may yet write to the operands */
        hd_stream *given = hd_py_stream(call->stream_object);
        if (!given || hd_py_synchronize(given) < 0)
            return -1;
    }
    hd_device *host;
    hd_error err;
    if (hd_device_get_host(call->ufunc->host_threads != 1, &host, &err) != HD_OK) {
        hd_py_raise(&err);
        return -1;
    }
    call->stream = hd_device_default_stream(host);
    return 0;
}

int hd_py_call_add_captured(hd_py_call *call, int operand, hd_py_array *array, bool written)
{
    if (written && array->readonly)
        return hd_py_call_fail(call, PyExc_ValueError, -1,
                               "the function may write to a read-only array that it captured");
    if (hd_device_describe(hd_stream_device(call->stream))->ordinal == HD_HOST_ORDINAL &&
        !(call->stream = hd_py_stream_on(array->device, call->stream_object)))
        return -1;
    if (!call->loan.stream)
        call->loan = (hd_py_loan){.stream = call->stream};
    hd_view *view = &call->views[operand];
    hd_py_array_view(array, view);
    if (hd_py_call_broadcast(call, -1, view, array->ndim) < 0 ||
        (written && hd_py_note_write((PyObject *)array) < 0))
        return -1;
    return hd_py_loan_add(&call->loan, array);
}

int hd_py_call_run(const hd_py_call *call, hd_status (*work)(void *context, hd_error *err), void *context)
{
    hd_error err;
    hd_status status;
    if (hd_device_is_gpu(hd_stream_device(call->stream)))
        HD_WITHOUT_GIL(status, work(context, &err));
    else
        status = hd_py_run_on_cpu(work, context, &err);
    if (status != HD_OK)
        hd_py_raise(&err);
    return status == HD_OK ? 0 : -1;
}

PyObject *hd_py_call_allocate(const hd_py_call *call, hd_view *layout, PyArray_Descr *dtype, bool on_device)
{
    if (on_device)
        return hd_py_array_allocate(layout, dtype, call->stream, call->stream_object);
    Py_INCREF(dtype);
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, dtype, layout->ndim, layout->shape, layout->strides,
                                           NULL, 0, NULL);
    layout->memory = NULL;
    layout->data = array ? PyArray_BYTES((PyArrayObject *)array) : NULL;
    return hd_py_tape_new(array);
}

/* The array's own stream need not be ordered with the call's, so it has no say. */
static int store_on_device(const hd_py_call *call, const hd_py_array *to, PyObject *from)
{
    hd_view view = hd_py_view_of(to);
    hd_py_array *unbound = (hd_py_array *)hd_py_array_derive(to, &view, to->dtype, NULL);
    if (!unbound)
        return -1;
    Py_CLEAR(unbound->stream);
    int status = hd_py_array_store(unbound, &view, to->dtype, from, call->stream_object);
    Py_DECREF(unbound);
    return status;
}

int hd_py_call_store(const hd_py_call *call, PyObject *to, PyObject *from)
{
    return PyArray_Check(to) ? hd_py_store_on_host(to, from, call->stream_object)
                             : store_on_device(call, (hd_py_array *)to, from);
}

PyObject *hd_py_call_convert(const hd_py_call *call, int operand, PyArray_Descr *dtype, bool filled)
{
    PyObject *array = call->arrays[operand];
    if (!array)
        return PyArray_FromAny(call->given[operand], (PyArray_Descr *)Py_NewRef(dtype), 0, 0, 0, NULL);
    if (filled && PyArray_Check(array))
        return hd_py_tape_new_copy(NULL,
                                   PyObject_CallMethod((PyObject *)call->ufunc, "_cast_host_array", "iOOO",
                                                       operand, array, dtype, call->key.casting),
                                   array, NULL, NULL);
    hd_view layout;
    if (!hd_py_operand_view(array, &layout))
        return NULL;
    bool on_device = layout.memory != NULL;
    layout.item_size = PyDataType_ELSIZE(dtype);
    hd_view_pack(&layout, HD_ORDER_C);
    PyObject *copy = hd_py_call_allocate(call, &layout, dtype, on_device);
    if (copy && filled && hd_py_call_store(call, copy, array) < 0)
        Py_CLEAR(copy);
    return copy;
}

int hd_py_call_begin_write(const hd_py_call *call, int operand)
{
    PyObject *array = call->arrays[operand];
    if (!array)
        return 0;
    if (PyArray_Check(array) ? PyArray_ISWRITEABLE((PyArrayObject *)array)
                             : !((hd_py_array *)array)->readonly)
        return hd_py_note_write(array);
    return hd_py_call_fail(call, PyExc_ValueError, operand, "is read-only, but the function may write to it");
}

/* Programs call copy_to_host on the result, so another library's device array comes back as one of ours. */
PyObject *hd_py_call_given_output(const hd_py_call *call, int operand)
{
    return Py_NewRef(hd_py_call_host_reads(call, operand) ? call->given[operand] : call->arrays[operand]);
}

bool hd_py_call_host_reads(const hd_py_call *call, int operand)
{
    PyObject *given = call->given[operand], *array = call->arrays[operand];
    return !array || PyArray_Check(array) || (given && PyArray_Check(given));
}
