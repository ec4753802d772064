/* The device array: an immutable view of counted device memory, and what it says about itself. */
#include "python/array/array.h"

#include <stddef.h>

_Static_assert(sizeof(npy_intp) == sizeof(ptrdiff_t), "shapes pass between NumPy and views as they are");

PyObject *hd_py_array_new(const hd_view *view, PyArray_Descr *dtype, PyObject *stream)
{
    hd_py_array *self = PyObject_NewVar(hd_py_array, &hd_py_array_type, 2 * (Py_ssize_t)view->ndim);
    if (!self)
        return NULL;
    hd_memory_retain(view->memory);
    self->device = hd_memory_device(view->memory);
    self->memory = view->memory;
    self->data = view->data;
    self->dtype = (PyArray_Descr *)Py_NewRef(dtype);
    self->stream = hd_py_stream_is_unset(stream) ? NULL : Py_NewRef(stream);
    self->weak_references = NULL;
    self->ndim = view->ndim;
    self->readonly = false;
    for (int axis = 0; axis < view->ndim; axis++) {
        self->dims[axis] = view->shape[axis];
        self->dims[view->ndim + axis] = view->strides[axis];
    }
    return (PyObject *)self;
}

static void array_dealloc(hd_py_array *self)
{
    if (self->weak_references)
        PyObject_ClearWeakRefs((PyObject *)self);
    hd_memory_release(self->memory);
    Py_DECREF(self->dtype);
    Py_XDECREF(self->stream);
    PyObject_Free(self);
}

void hd_py_array_view(const hd_py_array *array, hd_view *view)
{
    view->memory = array->memory;
    view->data = array->data;
    view->item_size = PyDataType_ELSIZE(array->dtype);
    view->ndim = array->ndim;
    for (int axis = 0; axis < array->ndim; axis++) {
        view->shape[axis] = array->dims[axis];
        view->strides[axis] = array->dims[array->ndim + axis];
    }
}

static hd_view view_of(const hd_py_array *array)
{
    hd_view view;
    hd_py_array_view(array, &view);
    return view;
}

hd_stream *hd_py_array_stream(const hd_py_array *array, PyObject *given)
{
    return hd_py_stream_on(array->device, hd_py_stream_is_unset(given) ? array->stream : given);
}

PyObject *hd_py_int_tuple(const ptrdiff_t *values, int count)
{
    return PyArray_IntTupleFromIntp(count, values);
}

static PyObject *get_shape(hd_py_array *self, void *unused)
{
    return hd_py_int_tuple(self->dims, self->ndim);
}

static PyObject *get_strides(hd_py_array *self, void *unused)
{
    return hd_py_int_tuple(self->dims + self->ndim, self->ndim);
}

static PyObject *get_ndim(hd_py_array *self, void *unused)
{
    return PyLong_FromLong(self->ndim);
}

static PyObject *get_dtype(hd_py_array *self, void *unused)
{
    return Py_NewRef(self->dtype);
}

static PyObject *get_size(hd_py_array *self, void *unused)
{
    hd_view view = view_of(self);
    return PyLong_FromSsize_t(hd_view_count(&view));
}

static PyObject *get_itemsize(hd_py_array *self, void *unused)
{
    return PyLong_FromSsize_t(PyDataType_ELSIZE(self->dtype));
}

static PyObject *get_nbytes(hd_py_array *self, void *unused)
{
    hd_view view = view_of(self);
    return PyLong_FromSsize_t(hd_view_count(&view) * view.item_size);
}

static PyObject *get_stream(hd_py_array *self, void *unused)
{
    return self->stream ? Py_NewRef(self->stream) : PyLong_FromLong(0);
}

static PyObject *is_contiguous(const hd_py_array *self, hd_order order)
{
    hd_view view = view_of(self);
    return PyBool_FromLong(hd_view_is_contiguous(&view, order));
}

static PyObject *is_c_contiguous(hd_py_array *self, PyObject *unused)
{
    return is_contiguous(self, HD_ORDER_C);
}

static PyObject *is_f_contiguous(hd_py_array *self, PyObject *unused)
{
    return is_contiguous(self, HD_ORDER_F);
}

static PyObject *get_flags(hd_py_array *self, void *unused)
{
    return Py_BuildValue("{sNsN}", "C_CONTIGUOUS", is_contiguous(self, HD_ORDER_C), "F_CONTIGUOUS",
                         is_contiguous(self, HD_ORDER_F));
}

static PyObject *get_transpose(hd_py_array *self, void *unused)
{
    hd_view view = view_of(self);
    for (int axis = 0; axis < self->ndim; axis++) {
        view.shape[self->ndim - 1 - axis] = self->dims[axis];
        view.strides[self->ndim - 1 - axis] = self->dims[self->ndim + axis];
    }
    return hd_py_array_new(&view, self->dtype, self->stream);
}

/* The interface forbids a stream of 0: it calls the default stream 1, and None means nothing to wait for. */
static PyObject *export_stream(const hd_py_array *self)
{
    hd_stream *stream = hd_py_array_stream(self, NULL);
    if (!stream)
        return NULL;
    bool pending;
    hd_error err;
    if (hd_memory_export(self->memory, stream, &pending, &err) != HD_OK)
        return hd_py_raise(&err);
    uintptr_t handle = hd_stream_handle(stream);
    return handle || pending ? PyLong_FromSize_t(handle ? handle : 1) : Py_NewRef(Py_None);
}

static PyObject *get_cuda_array_interface(hd_py_array *self, void *unused)
{
    hd_view view = view_of(self);
    PyObject *typestr = PyObject_GetAttrString((PyObject *)self->dtype, "str");
    PyObject *descr = typestr ? PyObject_GetAttrString((PyObject *)self->dtype, "descr") : NULL;
    PyObject *stream = descr ? export_stream(self) : NULL;
    PyObject *interface = NULL;
    if (stream) {
        bool packed = hd_view_is_contiguous(&view, HD_ORDER_C);
        interface = Py_BuildValue("{sNsNs(NO)sOsOsOsi}", "shape", get_shape(self, NULL), "strides",
                                  packed ? Py_NewRef(Py_None) : get_strides(self, NULL), "data",
                                  PyLong_FromVoidPtr(hd_view_count(&view) ? self->data : NULL),
                                  self->readonly ? Py_True : Py_False, "typestr", typestr, "descr", descr,
                                  "stream", stream, "version", 3);
    }
    Py_XDECREF(stream);
    Py_XDECREF(descr);
    Py_XDECREF(typestr);
    return interface;
}

/* It leaves out the elements: reading them would wait for the device. */
static PyObject *array_repr(hd_py_array *self)
{
    PyObject *shape = get_shape(self, NULL);
    PyObject *text = shape ? PyUnicode_FromFormat("<DeviceNDArray shape=%R dtype=%S on device %d>", shape,
                                                  self->dtype, hd_device_describe(self->device)->ordinal)
                           : NULL;
    Py_XDECREF(shape);
    return text;
}

static Py_ssize_t array_length(PyObject *object)
{
    const hd_py_array *self = (hd_py_array *)object;
    if (self->ndim > 0)
        return self->dims[0];
    PyErr_SetString(PyExc_TypeError, "an array with no axes has no len()");
    return -1;
}

/* What iteration calls. */
static PyObject *array_item(PyObject *self, Py_ssize_t index)
{
    PyObject *key = array_length(self) < 0 ? NULL : PyLong_FromSsize_t(index);
    PyObject *item = key ? hd_py_array_subscript(self, key) : NULL;
    Py_XDECREF(key);
    return item;
}

static PyGetSetDef attributes[] = {
    {"shape", (getter)get_shape, .doc = "The length of each axis."},
    {"strides", (getter)get_strides, .doc = "The bytes from one element to the next, along each axis."},
    {"ndim", (getter)get_ndim, .doc = "The number of axes."},
    {"dtype", (getter)get_dtype, .doc = "The elements' NumPy dtype."},
    {"size", (getter)get_size, .doc = "The number of elements."},
    {"itemsize", (getter)get_itemsize, .doc = "The bytes in one element."},
    {"nbytes", (getter)get_nbytes, .doc = "The bytes in all the elements."},
    {"stream", (getter)get_stream, .doc = "The stream that its copies use unless given another, or 0."},
    {"flags", (getter)get_flags, .doc = "A dict with the keys C_CONTIGUOUS and F_CONTIGUOUS."},
    {"T", (getter)get_transpose, .doc = "A view with the axes reversed."},
    {"__cuda_array_interface__", (getter)get_cuda_array_interface,
     .doc = "Version 3 of the CUDA Array Interface, by which other libraries share the memory."},
    {0},
};

static PyMethodDef methods[] = {
    {"copy_to_host", HD_METHOD(hd_py_array_copy_to_host), METH_VARARGS | METH_KEYWORDS,
     "copy_to_host($self, ary=None, stream=0)\n--\n\n"
     "Copy into the NumPy array `ary`, or into a new one, and return it. The copy is complete on return."},
    {"copy_to_device", HD_METHOD(hd_py_array_copy_to_device), METH_VARARGS | METH_KEYWORDS,
     "copy_to_device($self, ary, stream=0)\n--\n\n"
     "Copy `ary`, a host or device array of the same dtype and shape, into this one."},
    {"__array__", HD_METHOD(hd_py_array_to_numpy), METH_VARARGS | METH_KEYWORDS,
     "__array__($self, dtype=None, copy=None)\n--\n\nA copy on the host."},
    {"is_c_contiguous", HD_METHOD(is_c_contiguous), METH_NOARGS,
     "is_c_contiguous($self)\n--\n\nWhether the elements lie side by side, last axis fastest."},
    {"is_f_contiguous", HD_METHOD(is_f_contiguous), METH_NOARGS,
     "is_f_contiguous($self)\n--\n\nWhether the elements lie side by side, first axis fastest."},
    {0},
};

PyTypeObject hd_py_array_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "heddle.cuda.DeviceNDArray",
    .tp_doc = "An array in a device's memory. Make one with to_device() or device_array().",
    .tp_basicsize = offsetof(hd_py_array, dims),
    .tp_itemsize = sizeof(npy_intp),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_weaklistoffset = offsetof(hd_py_array, weak_references),
    .tp_dealloc = (destructor)array_dealloc,
    .tp_repr = (reprfunc)array_repr,
    .tp_iter = PySeqIter_New,
    .tp_as_sequence = &(PySequenceMethods){.sq_length = array_length, .sq_item = array_item},
    .tp_as_mapping =
        &(PyMappingMethods){.mp_subscript = hd_py_array_subscript, .mp_ass_subscript = hd_py_array_assign},
    .tp_methods = methods,
    .tp_getset = attributes,
};

int hd_py_add_array(PyObject *module)
{
    if (PyModule_AddType(module, &hd_py_array_type) < 0)
        return -1;
    return PyModule_AddFunctions(module, hd_py_array_makers);
}
