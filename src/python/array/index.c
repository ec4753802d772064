/* Indexing a device array from the host, by NumPy's rules for integers, slices, `...`, None and fields.
 * Masks and arrays of integers go to heddle/_arrays/indexing.py. */
#include "python/array/compute.h"

#include "runtime/graph.h"

#include "python/exchange/exchange.h"
#include "python/tape/tape.h"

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

/* Other libraries' arrays have __index__ whatever their shape. */
static bool has_axes(PyObject *item)
{
    PyObject *ndim = PyObject_GetAttrString(item, "ndim");
    bool found = ndim && PyObject_IsTrue(ndim) > 0;
    Py_XDECREF(ndim);
    PyErr_Clear();
    return found;
}

static bool is_integer(PyObject *item)
{
    if (PyLong_Check(item) || PyArray_IsScalar(item, Generic))
        return PyIndex_Check(item) && !PyBool_Check(item) && !PyArray_IsScalar(item, Bool);
    if (PyArray_Check(item))
        return PyArray_NDIM((PyArrayObject *)item) == 0 && PyArray_ISINTEGER((PyArrayObject *)item);
    return PyIndex_Check(item) && !hd_py_is_array(item) && !has_axes(item);
}

static int take_integer(cursor *at, PyObject *item)
{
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

/* What a key selects: a view, an element that NumPy would give as a scalar, or elements that no view has. */
enum { VIEW, ELEMENT, PICKED };

/* Sets `view` to what `key` selects, unless that is PICKED, and returns which it is. */
static int select_view(const hd_py_array *array, PyObject *key, hd_view *view)
{
    Py_ssize_t count = PyTuple_Check(key) ? PyTuple_GET_SIZE(key) : 1, indexed = 0, ellipses = 0;
    PyObject *const *items = PyTuple_Check(key) ? PySequence_Fast_ITEMS(key) : &key;
    for (Py_ssize_t i = 0; i < count; i++) {
        bool takes_axis = items[i] != Py_Ellipsis && items[i] != Py_None;
        if (takes_axis && !PySlice_Check(items[i]) && !is_integer(items[i]))
            return PICKED;
        ellipses += items[i] == Py_Ellipsis;
        indexed += takes_axis;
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
    return view->ndim == 0 && !ellipses ? ELEMENT : VIEW;
}

static bool names_fields(const hd_py_array *array, PyObject *key)
{
    return PyDataType_HASFIELDS(array->dtype) &&
           (PyUnicode_Check(key) ||
            (PyList_Check(key) && PyList_GET_SIZE(key) && PyUnicode_Check(PyList_GET_ITEM(key, 0))));
}

/* Like select_view, for any key. On success `dtype` is a new reference. */
static int select_part(const hd_py_array *array, PyObject *key, hd_view *view, PyArray_Descr **dtype)
{
    bool is_record = !hd_py_is_array((PyObject *)array);
    if (is_record && is_integer(key)) {
        PyObject *name = PyObject_GetItem(PyDataType_NAMES(array->dtype), key);
        int result = name ? select_part(array, name, view, dtype) : -1;
        Py_XDECREF(name);
        return result;
    }
    if (names_fields(array, key)) {
        *dtype = hd_py_select_fields(array, key, view);
        return !*dtype ? -1 : is_record && view->ndim == 0 ? ELEMENT : VIEW;
    }
    int result = select_view(array, key, view);
    *dtype = result < 0 ? NULL : (PyArray_Descr *)Py_NewRef(array->dtype);
    return result;
}

/* Calls `method` of heddle/_arrays/methods.py. `value` is NULL for a read. */
static PyObject *pick(const char *method, const hd_py_array *array, PyObject *key, PyObject *value,
                      PyObject *stream)
{
    if (!hd_py_is_array((PyObject *)array))
        return PyErr_Format(PyExc_IndexError, "a record takes a field's name or number as its index, not %R",
                            key);
    hd_view view = hd_py_view_of(array);
    PyObject *bound = hd_py_array_derive(array, &view, array->dtype, stream);
    PyObject *function = bound ? hd_py_array_find_method(method) : NULL;
    PyObject *result = function ? PyObject_CallFunctionObjArgs(function, bound, key, value, NULL) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(bound);
    return result;
}

/* As in NumPy, a record is a view, and any other element is a copy. */
static PyObject *get_part(const hd_py_array *array, PyObject *key, PyObject *stream)
{
    hd_view view;
    PyArray_Descr *dtype;
    int selected = select_part(array, key, &view, &dtype);
    if (selected < 0)
        return NULL;
    PyObject *part;
    if (selected == PICKED)
        part = pick("gather", array, key, NULL, stream);
    else if (selected == VIEW)
        part = hd_py_array_derive(array, &view, dtype, stream);
    else if (PyDataType_HASFIELDS(dtype) && !hd_py_dtype_is_stand_in(dtype))
        part = hd_py_as_record(hd_py_array_derive(array, &view, dtype, stream));
    else
        part = hd_py_tape_scalar(hd_py_array_download(array, &view, dtype, stream));
    Py_DECREF(dtype);
    return part;
}

PyObject *hd_py_array_subscript(PyObject *self, PyObject *key)
{
    return get_part((hd_py_array *)self, key, NULL);
}

PyObject *hd_py_array_getitem(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    PyObject *key, *stream = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|O:getitem", (char *[]){"item", "stream", NULL}, &key,
                                     &stream))
        return NULL;
    return get_part(self, key, stream);
}

static int store_picked(const hd_py_array *array, PyObject *key, PyObject *value, PyObject *stream)
{
    PyObject *done = pick("scatter", array, key, value, stream);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

/* With no stream it waits, as numba's does: the next reader may be the host, or a stream that we cannot see.
 */
static int set_part(const hd_py_array *array, PyObject *key, PyObject *value, PyObject *stream)
{
    hd_view view;
    PyArray_Descr *dtype;
    int selected = select_part(array, key, &view, &dtype);
    if (selected < 0)
        return -1;
    int result = selected == PICKED ? store_picked(array, key, value, stream)
                                    : hd_py_array_store(array, &view, dtype, value, stream);
    Py_DECREF(dtype);
    if (result < 0 || hd_py_array_has_stream(array, stream))
        return result;
    hd_stream *unnamed = hd_py_stream_on(array->device, NULL);
    if (!unnamed || hd_stream_is_deferred(unnamed))
        return unnamed ? 0 : -1;
    PyObject *used = hd_py_stream_from_handle(array->device, 0, NULL);
    PyObject *done = used ? PyObject_CallMethodNoArgs(used, hd_py_names.synchronize) : NULL;
    Py_XDECREF(done);
    Py_XDECREF(used);
    return done ? 0 : -1;
}

int hd_py_array_assign(PyObject *self, PyObject *key, PyObject *value)
{
    if (value)
        return set_part((hd_py_array *)self, key, value, NULL);
    PyErr_SetString(PyExc_ValueError, "cannot delete an array's elements");
    return -1;
}

PyObject *hd_py_array_setitem(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    PyObject *key, *value, *stream = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO|O:setitem", (char *[]){"key", "value", "stream", NULL},
                                     &key, &value, &stream))
        return NULL;
    return set_part(self, key, value, stream) < 0 ? NULL : Py_NewRef(Py_None);
}
