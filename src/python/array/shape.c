/* Other views of an array's memory: reshaped, transposed, retyped, or cut to some fields. */
#include "python/array/compute.h"

/* Where NumPy's method would only rearrange strides, it does so for us, on a ghost: a NumPy array with our
 * layout at an address that is never read. So the rules and the messages are NumPy's own. */
static _Alignas(16) char ghost_address[16];

static PyObject *ghost_with(PyArray_Descr *dtype, int ndim, const npy_intp *shape, const npy_intp *strides)
{
    Py_INCREF(dtype);
    return PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, shape, strides, ghost_address, 0, NULL);
}

static PyObject *ghost_of(const hd_py_array *array)
{
    return ghost_with(array->dtype, array->ndim, array->dims, array->dims + array->ndim);
}

/* Takes over `ghost`, a view of `array`'s, or NULL after a failure. Returns its dtype, a new reference. */
static PyArray_Descr *read_ghost(const hd_py_array *array, PyObject *ghost, hd_view *view)
{
    PyObject *dtype = ghost ? Py_XNewRef(hd_py_any_view(ghost, view)) : NULL;
    Py_XDECREF(ghost);
    if (dtype) {
        view->memory = array->memory;
        view->data = array->data ? array->data + ((uintptr_t)view->data - (uintptr_t)ghost_address) : NULL;
    }
    return (PyArray_Descr *)dtype;
}

/* The view that NumPy's `method` gives. It takes over `args`, which may be NULL after a failure. */
static PyObject *as_numpy_does(const hd_py_array *array, const char *method, PyObject *args, PyObject *stream)
{
    PyObject *ghost = args ? ghost_of(array) : NULL;
    PyObject *bound = ghost ? PyObject_GetAttrString(ghost, method) : NULL;
    hd_view view;
    PyArray_Descr *dtype = read_ghost(array, bound ? PyObject_Call(bound, args, NULL) : NULL, &view);
    PyObject *result = dtype ? hd_py_array_derive(array, &view, dtype, stream) : NULL;
    Py_XDECREF(dtype);
    Py_XDECREF(bound);
    Py_XDECREF(ghost);
    Py_XDECREF(args);
    return result;
}

/* A key that only NumPy's fancy indexing would take must not get as far as the ghost. */
PyArray_Descr *hd_py_select_fields(const hd_py_array *array, PyObject *key, hd_view *view)
{
    PyObject *names = PyList_Check(key) ? PySequence_List(key) : Py_NewRef(key);
    PyObject *checked = names ? PyObject_GetItem((PyObject *)array->dtype, names) : NULL;
    PyObject *ghost = checked ? ghost_of(array) : NULL;
    PyArray_Descr *dtype = read_ghost(array, ghost ? PyObject_GetItem(ghost, names) : NULL, view);
    Py_XDECREF(ghost);
    Py_XDECREF(checked);
    Py_XDECREF(names);
    return dtype;
}

PyObject *hd_py_array_transpose(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    if (!kwargs || !PyDict_GET_SIZE(kwargs))
        return as_numpy_does(self, "transpose", Py_NewRef(args), NULL);
    PyObject *axes;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O:transpose", (char *[]){"axes", NULL}, &axes))
        return NULL;
    return as_numpy_does(self, "transpose", PyTuple_Pack(1, axes), NULL);
}

PyObject *hd_py_array_squeeze(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    PyObject *axis = Py_None, *stream = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|OO:squeeze", (char *[]){"axis", "stream", NULL}, &axis,
                                     &stream))
        return NULL;
    return as_numpy_does(self, "squeeze", PyTuple_Pack(1, axis), stream);
}

PyObject *hd_py_array_reinterpret(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    PyArray_Descr *dtype = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O&:view", (char *[]){"dtype", NULL},
                                     PyArray_DescrConverter, &dtype))
        return NULL;
    return as_numpy_does(self, "view", dtype ? Py_BuildValue("(N)", dtype) : PyTuple_New(0), NULL);
}

PyObject *hd_py_array_broadcast(hd_py_array *self, PyObject *shape)
{
    PyObject *numpy = PyImport_ImportModule("numpy"), *ghost = numpy ? ghost_of(self) : NULL;
    hd_view view;
    PyArray_Descr *dtype = read_ghost(
        self, ghost ? PyObject_CallMethod(numpy, "broadcast_to", "OO", ghost, shape) : NULL, &view);
    hd_py_array *result = dtype ? (hd_py_array *)hd_py_array_derive(self, &view, dtype, NULL) : NULL;
    if (result)
        result->readonly = true;
    Py_XDECREF(dtype);
    Py_XDECREF(ghost);
    Py_XDECREF(numpy);
    return (PyObject *)result;
}

PyObject *hd_py_array_bind(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    PyObject *stream = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O:bind", (char *[]){"stream", NULL}, &stream))
        return NULL;
    hd_view view = hd_py_view_of(self);
    PyObject *bound = hd_py_array_derive(self, &view, self->dtype, stream);
    if (bound && hd_py_stream_is_unset(stream))
        Py_CLEAR(((hd_py_array *)bound)->stream);
    return hd_py_is_array((PyObject *)self) ? bound : hd_py_as_record(bound);
}

PyObject *hd_py_array_split(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    Py_ssize_t section;
    PyObject *stream = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "n|O:split", (char *[]){"section", "stream", NULL},
                                     &section, &stream))
        return NULL;
    if (self->ndim == 0)
        return PyErr_Format(PyExc_ValueError, "cannot split an array with no axes");
    if (section < 1)
        return PyErr_Format(PyExc_ValueError, "a section must have a length of at least 1, not %zd", section);
    PyObject *parts = PyList_New(0);
    hd_view view = hd_py_view_of(self);
    for (ptrdiff_t first = 0, length = self->dims[0]; parts && first < length; first += view.shape[0]) {
        view.shape[0] = section < length - first ? section : length - first;
        view.data = self->data ? self->data + first * view.strides[0] : NULL;
        PyObject *part = hd_py_array_derive(self, &view, self->dtype, stream);
        if (!part || PyList_Append(parts, part) < 0)
            Py_CLEAR(parts);
        Py_XDECREF(part);
    }
    PyObject *iterator = parts ? PyObject_GetIter(parts) : NULL;
    Py_XDECREF(parts);
    return iterator;
}

/* Finds strides by which `to`, in `order`, walks the elements of `from`, if there are any. Each old axis
 * either continues the run of evenly spaced elements before it, or starts where the new axes have used it up.
 */
static bool restride(hd_view from, hd_view *to, hd_order order)
{
    if (hd_view_is_contiguous(&from, order)) {
        hd_view_pack(to, order);
        return true;
    }
    hd_view_squeeze(&from);
    ptrdiff_t left = 1, stride = from.item_size, end; /* of the run */
    for (int n = 0, taken = 0; n < to->ndim; n++) {
        int axis = order == HD_ORDER_F ? n : to->ndim - 1 - n;
        for (; left % to->shape[axis]; taken++) {
            int old = order == HD_ORDER_F ? taken : from.ndim - 1 - taken;
            if (left == 1)
                stride = from.strides[old];
            else if (__builtin_mul_overflow(left, stride, &end) || from.strides[old] != end)
                return false;
            left *= from.shape[old];
        }
        to->strides[axis] = stride;
        left /= to->shape[axis];
        stride *= left > 1 ? to->shape[axis] : 1;
    }
    return true;
}

static int read_order(const hd_view *view, const char *given, hd_order *order)
{
    given = given ? given : "C";
    if (strlen(given) != 1 || !strchr("CFAcfa", *given)) {
        PyErr_Format(PyExc_ValueError, "order must be 'C', 'F' or 'A', not '%.80s'", given);
        return -1;
    }
    bool by_columns = hd_view_is_contiguous(view, HD_ORDER_F) && !hd_view_is_contiguous(view, HD_ORDER_C);
    char letter = (char)Py_TOUPPER(*given);
    *order = letter == 'F' || (letter == 'A' && by_columns) ? HD_ORDER_F : HD_ORDER_C;
    return 0;
}

/* `to` has the new shape. `copy` is None, True or False, as in NumPy. */
static PyObject *reshaped(const hd_py_array *self, hd_view *to, hd_order order, PyObject *copy,
                          PyObject *stream)
{
    to->memory = self->memory;
    to->data = self->data;
    to->item_size = PyDataType_ELSIZE(self->dtype);
    if (copy != Py_True && restride(hd_py_view_of(self), to, order))
        return hd_py_array_derive(self, to, self->dtype, stream);
    if (copy == Py_False)
        return PyErr_Format(PyExc_ValueError, "no view of this array has that shape, and copy is False");
    PyObject *packed =
        hd_py_array_duplicate(self, order == HD_ORDER_F ? NPY_FORTRANORDER : NPY_CORDER, stream);
    PyObject *result = packed ? reshaped((hd_py_array *)packed, to, order, Py_False, NULL) : NULL;
    Py_XDECREF(packed);
    return result;
}

/* NumPy works out a length of -1, on a ghost of one byte repeated. */
static int read_new_shape(const hd_py_array *self, PyObject *args, hd_view *view)
{
    static const npy_intp no_strides[HD_MAX_DIMS];
    PyArray_Descr *byte = PyArray_DescrFromType(NPY_UINT8);
    PyObject *ghost = ghost_with(byte, self->ndim, self->dims, no_strides);
    PyObject *method = ghost ? PyObject_GetAttrString(ghost, "reshape") : NULL;
    PyObject *result = method ? PyObject_Call(method, args, NULL) : NULL;
    int status = result ? hd_py_numpy_view((PyArrayObject *)result, view) : -1;
    Py_XDECREF(result);
    Py_XDECREF(method);
    Py_XDECREF(ghost);
    Py_DECREF(byte);
    view->item_size = PyDataType_ELSIZE(self->dtype);
    hd_error err;
    if (status < 0 || hd_view_check(view, &err) == HD_OK)
        return status;
    return hd_py_fail(&err);
}

PyObject *hd_py_array_reshape(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    const char *letter = "C";
    PyObject *copy = Py_None, *nothing = PyTuple_New(0);
    bool parsed = nothing && PyArg_ParseTupleAndKeywords(nothing, kwargs, "|$zO:reshape",
                                                         (char *[]){"order", "copy", NULL}, &letter, &copy);
    Py_XDECREF(nothing);
    int copies = !parsed ? -1 : PyObject_IsTrue(copy);
    hd_view from = hd_py_view_of(self), to;
    hd_order order;
    if (copies < 0 || read_order(&from, letter, &order) < 0 || read_new_shape(self, args, &to) < 0)
        return NULL;
    return reshaped(self, &to, order, copies ? Py_True : copy == Py_None ? Py_None : Py_False, NULL);
}

/* The order "K" takes the axes from the longest stride to the shortest, as they lie in memory. */
static PyObject *ravel_as_stored(const hd_py_array *self, PyObject *stream)
{
    hd_view from = hd_py_view_of(self), packed = from;
    hd_view_repack(&packed);
    bool in_place = true;
    for (int axis = 0; axis < from.ndim; axis++)
        in_place &= from.shape[axis] < 2 || from.strides[axis] == packed.strides[axis];
    PyObject *dense = in_place ? Py_NewRef(self) : hd_py_array_duplicate(self, NPY_KEEPORDER, stream);
    if (!dense)
        return NULL;
    hd_view flat = hd_py_view_of((hd_py_array *)dense);
    flat.shape[0] = hd_view_count(&from);
    flat.strides[0] = from.item_size;
    flat.ndim = 1;
    PyObject *result = hd_py_array_derive((hd_py_array *)dense, &flat, self->dtype, stream);
    Py_DECREF(dense);
    return result;
}

/* The result is contiguous, as NumPy's is. */
PyObject *hd_py_array_ravel(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    const char *letter = "C";
    PyObject *stream = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|zO:ravel", (char *[]){"order", "stream", NULL}, &letter,
                                     &stream))
        return NULL;
    if (letter && PyOS_stricmp(letter, "K") == 0)
        return ravel_as_stored(self, stream);
    hd_view from = hd_py_view_of(self), to = {.ndim = 1, .shape = {hd_view_count(&from)}};
    hd_order order;
    if (read_order(&from, letter, &order) < 0)
        return NULL;
    return reshaped(self, &to, order, hd_view_is_contiguous(&from, order) ? Py_None : Py_True, stream);
}
