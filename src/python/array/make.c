/* The functions that make device arrays. */
#include "python/array/array.h"

#include "python/array/borrow.h"
#include "python/operators/scope.h"
#include "python/tape/tape.h"

hd_memory *hd_py_allocate(hd_stream *stream, size_t size)
{
    hd_memory *memory = hd_memory_reuse(stream, size);
    if (memory)
        return memory;
    hd_device_collect(hd_stream_device(stream));
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_memory_new(stream, size, &memory, &err));
    if (status == HD_OK)
        return memory;
    hd_py_raise(&err);
    return NULL;
}

PyObject *hd_py_array_allocate(hd_view *layout, PyArray_Descr *dtype, hd_stream *stream, PyObject *bound)
{
    hd_span span = hd_view_span(layout);
    const hd_py_scope *scope = hd_py_current_scope();
    PyObject *tensor = NULL;
    if (scope && scope->allocate && scope->stream == stream && span.size)
        layout->memory = hd_py_scope_allocate(scope, (size_t)span.size, &tensor);
    else
        layout->memory = stream ? hd_py_allocate(stream, (size_t)span.size) : NULL;
    if (!layout->memory)
        return NULL;
    layout->data = span.size ? hd_memory_address(layout->memory) - span.start : NULL;
    PyObject *array = hd_py_array_new(layout, dtype, bound);
    if (array)
        ((hd_py_array *)array)->pytorch_tensor = Py_XNewRef(tensor);
    Py_XDECREF(tensor);
    hd_memory_release(layout->memory);
    return hd_py_tape_new(array);
}

/* An empty array's strides mean nothing, and stay as they are. */
PyObject *hd_py_array_allocate_like(PyObject *model, bool as_record, hd_stream *stream, PyObject *bound)
{
    hd_view layout;
    PyObject *dtype = Py_XNewRef(hd_py_any_view(model, &layout));
    if (!dtype)
        return NULL;
    if (hd_view_count(&layout))
        hd_view_repack(&layout);
    PyObject *array = hd_py_array_allocate(&layout, (PyArray_Descr *)dtype, stream, bound);
    as_record &= PyDataType_HASFIELDS((PyArray_Descr *)dtype);
    Py_DECREF(dtype);
    return as_record ? hd_py_as_record(array) : array;
}

static PyObject *device_array_like(PyObject *module, PyObject *args, PyObject *kwargs)
{
    PyObject *object, *stream = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|O:device_array_like", (char *[]){"ary", "stream", NULL},
                                     &object, &stream))
        return NULL;
    PyObject *model = hd_py_borrow_any(&(hd_py_loan){0}, object);
    hd_stream *queue = model ? hd_py_stream(stream) : NULL;
    PyObject *array = queue ? hd_py_array_allocate_like(model, false, queue, stream) : NULL;
    Py_XDECREF(model);
    return array;
}

static PyObject *to_device(PyObject *module, PyObject *args, PyObject *kwargs)
{
    PyObject *object, *stream = NULL, *to = Py_None;
    int copy = true;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|OpO:to_device",
                                     (char *[]){"obj", "stream", "copy", "to", NULL}, &object, &stream, &copy,
                                     &to))
        return NULL;
    if (to != Py_None && !hd_py_is_array_or_record(to))
        return PyErr_Format(PyExc_TypeError, "`to` must be a device array, not a %s", Py_TYPE(to)->tp_name);
    if (to != Py_None)
        return copy && hd_py_array_upload((hd_py_array *)to, object, stream, false) < 0 ? NULL
                                                                                        : Py_NewRef(to);
    int is_on_device = hd_py_is_cuda_array(object);
    if (is_on_device)
        return is_on_device < 0 ? NULL : hd_py_as_cuda_array(object, true);
    hd_py_loan loan = {.stream = hd_py_stream(stream)};
    PyObject *source = loan.stream ? hd_py_borrow_any(&loan, object) : NULL;
    if (!source)
        return NULL;
    PyObject *array = hd_py_array_allocate_like(source, PyArray_IsScalar(object, Void), loan.stream, stream);
    if (array && copy &&
        (hd_py_array_upload((hd_py_array *)array, source, stream, true) < 0 || hd_py_loan_end(&loan) < 0))
        Py_CLEAR(array);
    Py_DECREF(source);
    return hd_py_tape_values(array, object);
}

/* Appends an integer, or a sequence of them, to `values`. */
static int read_integers(PyObject *object, const char *name, ptrdiff_t values[HD_MAX_DIMS], int *count)
{
    bool is_number = PyArray_IsZeroDim(object) || (hd_py_is_array(object) && !((hd_py_array *)object)->ndim);
    bool many = PySequence_Check(object) && !is_number;
    PyObject *items = many ? PySequence_Tuple(object) : Py_NewRef(object);
    if (!items)
        return -1;
    for (Py_ssize_t i = 0; i < (many ? PyTuple_GET_SIZE(items) : 1) && !PyErr_Occurred(); i++) {
        PyObject *item = many ? PyTuple_GET_ITEM(items, i) : object;
        if (*count == HD_MAX_DIMS)
            PyErr_Format(PyExc_ValueError, "a device array has at most %d axes", HD_MAX_DIMS);
        else if (!PyIndex_Check(item))
            PyErr_Format(PyExc_TypeError, "the %s must be an integer or a tuple of integers, not %.80R", name,
                         object);
        else
            values[(*count)++] = PyNumber_AsSsize_t(item, PyExc_ValueError);
    }
    Py_DECREF(items);
    return PyErr_Occurred() ? -1 : 0;
}

/* As in NumPy, a dtype that is itself an array, like ("f4", 3), adds its axes to the shape. */
static int unwrap_subarrays(PyArray_Descr **dtype, hd_view *layout)
{
    while (PyDataType_HASSUBARRAY(*dtype)) {
        PyObject *pair = PyObject_GetAttrString((PyObject *)*dtype, "subdtype");
        if (!pair)
            return -1;
        int result = read_integers(PyTuple_GET_ITEM(pair, 1), "shape", layout->shape, &layout->ndim);
        Py_DECREF(*dtype);
        *dtype = (PyArray_Descr *)Py_NewRef(PyTuple_GET_ITEM(pair, 0));
        Py_DECREF(pair);
        if (result < 0)
            return -1;
    }
    return 0;
}

/* As in NumPy, a string with no length has one character. */
static int give_length(PyArray_Descr **dtype)
{
    if (!PyDataType_ISSTRING(*dtype) || PyDataType_ELSIZE(*dtype))
        return 0;
    PyObject *name = PyUnicode_FromFormat("%c1", (*dtype)->kind);
    PyArray_Descr *sized;
    bool made = name && PyArray_DescrConverter(name, &sized);
    Py_XDECREF(name);
    if (made)
        Py_SETREF(*dtype, sized);
    return made ? 0 : -1;
}

static int read_strides(PyObject *strides, PyArray_Descr *dtype, hd_view *layout)
{
    int count = 0;
    if (read_integers(strides, "strides", layout->strides, &count) < 0)
        return -1;
    if (count != layout->ndim) {
        PyErr_Format(PyExc_ValueError, "the strides %R do not suit a shape with ndim %d", strides,
                     layout->ndim);
        return -1;
    }
    ptrdiff_t alignment = PyDataType_ALIGNMENT(dtype);
    for (int axis = 0; axis < count; axis++) {
        if (alignment > 1 && layout->strides[axis] % alignment) { /* one such access kills a GPU's context */
            PyErr_Format(PyExc_ValueError,
                         "strides are in bytes, and for %S each must be a multiple of %zd: %R", dtype,
                         alignment, strides);
            return -1;
        }
    }
    return 0;
}

static int read_layout(PyObject *shape, PyArray_Descr **dtype, PyObject *strides, const char *order,
                       hd_view *layout)
{
    order = order ? order : "C";
    if (strlen(order) != 1 || !strchr("CFcf", *order)) {
        PyErr_Format(PyExc_ValueError, "order must be 'C' or 'F', not '%.80s'", order);
        return -1;
    }
    if (hd_py_check_dtype(*dtype) < 0 || read_integers(shape, "shape", layout->shape, &layout->ndim) < 0 ||
        unwrap_subarrays(dtype, layout) < 0 || give_length(dtype) < 0 ||
        (strides != Py_None && read_strides(strides, *dtype, layout) < 0))
        return -1;
    layout->item_size = PyDataType_ELSIZE(*dtype);
    hd_error err;
    if (hd_view_check(layout, &err) != HD_OK)
        return hd_py_fail(&err);
    if (strides == Py_None)
        hd_view_pack(layout, Py_TOUPPER(*order) == 'F' ? HD_ORDER_F : HD_ORDER_C);
    return 0;
}

static PyObject *device_array(PyObject *module, PyObject *args, PyObject *kwargs)
{
    PyObject *shape, *given_dtype = Py_None, *strides = Py_None, *stream = NULL;
    const char *order = "C";
    PyArray_Descr *dtype;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|OOzO:device_array",
                                     (char *[]){"shape", "dtype", "strides", "order", "stream", NULL}, &shape,
                                     &given_dtype, &strides, &order, &stream) ||
        !PyArray_DescrConverter(given_dtype, &dtype))
        return NULL;
    hd_view layout = {0};
    PyObject *array = read_layout(shape, &dtype, strides, order, &layout) < 0
                          ? NULL
                          : hd_py_array_allocate(&layout, dtype, hd_py_stream(stream), stream);
    Py_DECREF(dtype);
    return array;
}

/* The array that `pointer` was taken from, by way of each `owner`. A new reference, or NULL; it never raises.
 */
static hd_py_array *find_source(PyObject *pointer)
{
    enum { LONGEST_CHAIN = 16 };
    PyObject *link = Py_NewRef(pointer);
    for (int i = 0; link && i < LONGEST_CHAIN; i++) {
        if (hd_py_is_array_or_record(link))
            return (hd_py_array *)link;
        Py_SETREF(link, PyObject_GetAttrString(link, "owner"));
    }
    Py_XDECREF(link);
    PyErr_Clear();
    return NULL;
}

/* A tensor that starts in the memory of `source` may not leave it, nor write where that may not. Of another
 * library's allocation we may know only a part. */
static int confine(hd_py_tensor *tensor, const hd_py_array *source)
{
    size_t size = hd_memory_size(source->memory);
    size_t first = (uintptr_t)tensor->view.data - (uintptr_t)hd_memory_address(source->memory);
    if (first >= size)
        return 0;
    tensor->readonly = source->readonly;
    hd_span span = hd_view_span(&tensor->view);
    size_t before = (size_t)-span.start;
    if (source->foreign || (before <= first && (size_t)span.size - before <= size - first))
        return 0;
    PyErr_Format(PyExc_ValueError,
                 "that shape and those strides reach outside the %zu bytes of gpu_data's memory", size);
    return -1;
}

/* `pointer` is any object with numba's device_ctypes_pointer. */
static PyObject *array_over(PyObject *pointer, const hd_view *layout, PyArray_Descr *dtype, PyObject *stream)
{
    PyObject *boxed = PyObject_GetAttrString(pointer, "device_ctypes_pointer");
    if (!boxed && PyErr_ExceptionMatches(PyExc_AttributeError))
        PyErr_Format(PyExc_TypeError, "gpu_data must be an array's gpu_data or a MemoryPointer, not a %s",
                     Py_TYPE(pointer)->tp_name);
    PyObject *value = boxed ? PyObject_GetAttrString(boxed, "value") : NULL;
    hd_py_tensor tensor = {.dtype = dtype, .device = {HD_DL_CUDA, -1}, .view = *layout};
    tensor.view.data = value && value != Py_None ? PyLong_AsVoidPtr(value) : NULL;
    Py_XDECREF(value);
    Py_XDECREF(boxed);
    if (PyErr_Occurred())
        return NULL;
    hd_py_array *source = find_source(pointer);
    hd_device *device = !source                        ? hd_py_current_device()
                        : confine(&tensor, source) < 0 ? NULL
                                                       : source->device;
    PyObject *array = device ? hd_py_array_from_tensor(&tensor, device, pointer) : NULL;
    if (array && source)
        Py_XSETREF(((hd_py_array *)array)->pytorch_tensor, Py_XNewRef(source->pytorch_tensor));
    Py_XDECREF(source);
    if (array && stream && PyObject_SetAttr(array, hd_py_names.stream, stream) < 0)
        Py_CLEAR(array);
    return array;
}

/* Takes over `dtype`. */
static PyObject *construct(PyObject *shape, PyObject *strides, PyArray_Descr *dtype, PyObject *stream,
                           PyObject *gpu_data)
{
    hd_view layout = {0};
    PyObject *array = NULL;
    if (read_layout(shape, &dtype, strides, "C", &layout) == 0)
        array = gpu_data == Py_None ? hd_py_array_allocate(&layout, dtype, hd_py_stream(stream), stream)
                                    : array_over(gpu_data, &layout, dtype, stream);
    Py_DECREF(dtype);
    return array;
}

PyObject *hd_py_array_construct(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    PyObject *shape, *strides, *given_dtype, *stream = NULL, *gpu_data = Py_None;
    PyArray_Descr *dtype;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OOO|OO:DeviceNDArray",
                                     (char *[]){"shape", "strides", "dtype", "stream", "gpu_data", NULL},
                                     &shape, &strides, &given_dtype, &stream, &gpu_data) ||
        !PyArray_DescrConverter(given_dtype, &dtype))
        return NULL;
    return construct(shape, strides, dtype, stream, gpu_data);
}

PyObject *hd_py_record_construct(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    PyObject *given_dtype, *stream = NULL, *gpu_data = Py_None;
    PyArray_Descr *dtype;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|OO:DeviceRecord",
                                     (char *[]){"dtype", "stream", "gpu_data", NULL}, &given_dtype, &stream,
                                     &gpu_data) ||
        !PyArray_DescrConverter(given_dtype, &dtype))
        return NULL;
    PyObject *shape = PyTuple_New(0), *record = construct(shape, Py_None, dtype, stream, gpu_data);
    Py_DECREF(shape);
    return hd_py_as_record(record);
}

PyMethodDef hd_py_array_makers[] = {
    {"to_device", HD_METHOD(to_device), METH_VARARGS | METH_KEYWORDS,
     "to_device(obj, stream=0, copy=True, to=None)\n--\n\n"
     "Copy anything that numpy.asarray takes into a new device array, or into `to`, and return that.\n\n"
     "An array that is on a device already is shared, not copied. With copy=False the memory is only "
     "allocated."},
    {"device_array", HD_METHOD(device_array), METH_VARARGS | METH_KEYWORDS,
     "device_array(shape, dtype=None, strides=None, order='C', stream=0)\n--\n\n"
     "A device array with arbitrary contents, like numpy.empty. The dtype is float64 unless given."},
    {"device_array_like", HD_METHOD(device_array_like), METH_VARARGS | METH_KEYWORDS,
     "device_array_like(ary, stream=0)\n--\n\n"
     "A device array with arbitrary contents, and the shape, dtype and order of `ary`."},
    {0},
};
