/* Indexing a device array from the host, by NumPy's rules for integers, slices, `...` and None. */
#include "python/array/array.h"

/* A key being applied: the array's axes before `axis` have been turned into those of `view`. */
typedef struct {
    const hd_py_array *array;
    int axis;
    hd_view *view;
} cursor;

static int add_axis(hd_view *view, ptrdiff_t length, ptrdiff_t stride)
{
    if (view->ndim == HD_MAX_DIMS) {
        PyErr_Format(PyExc_IndexError, "a device array has at most %d axes", HD_MAX_DIMS);
        return -1;
    }
    view->shape[view->ndim] = length;
    view->strides[view->ndim++] = stride;
    return 0;
}

static ptrdiff_t length_at(const cursor *at)
{
    return at->array->dims[at->axis];
}

static ptrdiff_t stride_at(const cursor *at)
{
    return at->array->dims[at->array->ndim + at->axis];
}

/* An empty array has no memory to move about in. */
static void move_along(cursor *at, ptrdiff_t steps)
{
    if (at->view->data)
        at->view->data += steps * stride_at(at);
    at->axis++;
}

static int keep_axes(cursor *at, Py_ssize_t count)
{
    for (; count > 0; count--, at->axis++)
        if (add_axis(at->view, length_at(at), stride_at(at)) < 0)
            return -1;
    return 0;
}

static int take_slice(cursor *at, PyObject *slice)
{
    Py_ssize_t start, stop, step;
    if (PySlice_Unpack(slice, &start, &stop, &step) < 0)
        return -1;
    Py_ssize_t length = PySlice_AdjustIndices(length_at(at), &start, &stop, step);
    /* A step that is never taken may be large enough to overflow. */
    if (add_axis(at->view, length, stride_at(at) * (length > 1 ? step : 1)) < 0)
        return -1;
    move_along(at, length ? start : 0);
    return 0;
}

static bool is_integer(PyObject *item)
{
    if (PyArray_Check(item))
        return PyArray_NDIM((PyArrayObject *)item) == 0 && PyArray_ISINTEGER((PyArrayObject *)item);
    return PyIndex_Check(item) && !PyBool_Check(item) && !PyArray_IsScalar(item, Bool);
}

static int take_integer(cursor *at, PyObject *item)
{
    if (!is_integer(item)) {
        PyErr_Format(
            PyExc_IndexError,
            "a device array takes integers, slices, ... and None as indices, not a %s. For masks and "
            "lists of indices, index the result of copy_to_host().",
            Py_TYPE(item)->tp_name);
        return -1;
    }
    Py_ssize_t index = PyNumber_AsSsize_t(item, PyExc_IndexError), length = length_at(at);
    if (index == -1 && PyErr_Occurred())
        return -1;
    if (index < -length || index >= length) {
        PyErr_Format(PyExc_IndexError, "index %zd is out of bounds for axis %d with size %zd", index,
                     at->axis, length);
        return -1;
    }
    move_along(at, index < 0 ? index + length : index);
    return 0;
}

/* Sets `view` to what `key` selects. Returns 1 if NumPy would give a scalar for it, and 0 if an array. */
static int select_view(const hd_py_array *array, PyObject *key, hd_view *view)
{
    Py_ssize_t count = PyTuple_Check(key) ? PyTuple_GET_SIZE(key) : 1, indexed = 0, ellipses = 0;
    PyObject *const *items = PyTuple_Check(key) ? PySequence_Fast_ITEMS(key) : &key;
    for (Py_ssize_t i = 0; i < count; i++) {
        ellipses += items[i] == Py_Ellipsis;
        indexed += items[i] != Py_Ellipsis && items[i] != Py_None;
    }
    if (ellipses > 1) {
        PyErr_SetString(PyExc_IndexError, "an index can have only one ellipsis (...)");
        return -1;
    }
    if (indexed > array->ndim) {
        PyErr_Format(PyExc_IndexError, "too many indices: %zd, for an array with ndim %d", indexed,
                     array->ndim);
        return -1;
    }

    view->memory = array->memory;
    view->data = array->data;
    view->item_size = PyDataType_ELSIZE(array->dtype);
    view->ndim = 0;
    cursor at = {.array = array, .view = view};
    for (Py_ssize_t i = 0; i < count; i++) {
        int result = items[i] == Py_None       ? add_axis(view, 1, 0)
                     : items[i] == Py_Ellipsis ? keep_axes(&at, array->ndim - indexed)
                     : PySlice_Check(items[i]) ? take_slice(&at, items[i])
                                               : take_integer(&at, items[i]);
        if (result < 0)
            return -1;
    }
    if (keep_axes(&at, array->ndim - at.axis) < 0)
        return -1;
    return view->ndim == 0 && !ellipses;
}

PyObject *hd_py_array_subscript(PyObject *self, PyObject *key)
{
    const hd_py_array *array = (hd_py_array *)self;
    hd_view view;
    int is_scalar = select_view(array, key, &view);
    if (is_scalar < 0)
        return NULL;
    if (is_scalar)
        return PyArray_Return((PyArrayObject *)hd_py_array_download(array, &view, NULL));
    return hd_py_array_new(&view, array->dtype, array->stream);
}

/* Gives `from` the shape of `to`, or leaves it alone and fails. */
static int broadcast(hd_view *from, const hd_view *to)
{
    hd_view result = *to;
    result.memory = from->memory;
    result.data = from->data;
    memset(result.strides, 0, sizeof result.strides);
    for (int axis = 0; axis < from->ndim; axis++) {
        int to_axis = axis + to->ndim - from->ndim;
        if (from->shape[axis] == 1)
            continue;
        if (to_axis < 0 || from->shape[axis] != to->shape[to_axis])
            return hd_py_fail_on_shapes("cannot broadcast a value of shape %R into shape %R", from, to);
        result.strides[to_axis] = from->strides[axis];
    }
    *from = result;
    return 0;
}

/* The device only moves bytes, so a value that must be cast or repeated goes by way of the host. */
static bool copies_on_device(const hd_py_array *array, const hd_view *to, PyObject *value)
{
    if (!hd_py_is_array(value))
        return false;
    const hd_py_array *source = (hd_py_array *)value;
    hd_view from;
    hd_py_array_view(source, &from);
    return source->device == array->device && hd_view_count(&from) == hd_view_count(to) &&
           PyArray_EquivTypes(source->dtype, array->dtype);
}

int hd_py_array_assign(PyObject *self, PyObject *key, PyObject *value)
{
    const hd_py_array *array = (hd_py_array *)self;
    if (!value) {
        PyErr_SetString(PyExc_ValueError, "cannot delete an array's elements");
        return -1;
    }
    hd_view to, from;
    hd_stream *stream = select_view(array, key, &to) < 0 ? NULL : hd_py_array_stream(array, NULL);
    if (!stream)
        return -1;
    if (copies_on_device(array, &to, value)) {
        Py_INCREF(value);
    } else {
        Py_INCREF(array->dtype);
        value = PyArray_FromAny(value, array->dtype, 0, 0, NPY_ARRAY_FORCECAST, NULL);
    }
    bool ready = value && hd_py_any_view(value, &from) && broadcast(&from, &to) == 0;
    int result = ready ? hd_py_copy(stream, &to, &from) : -1;
    Py_XDECREF(value);
    return result;
}
