/* The device array: an immutable view of counted device memory, and what it says about itself. */
#include "python/array/compute.h"

#include "runtime/graph.h"

#include <stddef.h>

_Static_assert(sizeof(npy_intp) == sizeof(ptrdiff_t), "shapes pass between NumPy and views as they are");

PyObject *hd_py_array_new(const hd_view *view, PyArray_Descr *dtype, PyObject *stream)
{
    stream = hd_py_stream_is_unset(stream) ? NULL : Py_NewRef(stream); /* first: allocating may run Python */
    hd_py_array *self = PyObject_GC_NewVar(hd_py_array, &hd_py_array_type, 2 * (Py_ssize_t)view->ndim);
    if (!self) {
        Py_XDECREF(stream);
        return NULL;
    }
    hd_memory_retain(view->memory);
    self->device = hd_memory_device(view->memory);
    self->memory = view->memory;
    self->data = view->data;
    self->dtype = (PyArray_Descr *)Py_NewRef(dtype);
    self->stream = stream;
    self->lender = NULL;
    self->pytorch_tensor = self->base = NULL;
    self->weak_references = NULL;
    self->ndim = view->ndim;
    self->readonly = self->foreign = self->is_root = false;
    self->truth = HD_PY_BY_LENGTH;
    for (int axis = 0; axis < view->ndim; axis++) {
        self->dims[axis] = view->shape[axis];
        self->dims[view->ndim + axis] = view->strides[axis];
    }
    return (PyObject *)self;
}

PyObject *hd_py_array_derive(const hd_py_array *parent, const hd_view *view, PyArray_Descr *dtype,
                             PyObject *stream)
{
    if (!stream || hd_py_stream_is_unset(stream))
        stream = parent->stream;
    else if (!hd_py_stream_on(parent->device, stream))
        return NULL;
    hd_py_array *self = (hd_py_array *)hd_py_array_new(view, dtype, stream);
    if (self) {
        self->readonly = parent->readonly;
        self->truth = parent->truth == HD_PY_BY_LENGTH ? HD_PY_BY_LENGTH : HD_PY_BY_ELEMENT;
        self->foreign = parent->foreign;
        self->lender = parent->lender;
        self->pytorch_tensor = Py_XNewRef(parent->pytorch_tensor);
    }
    if (self && parent->base) {
        self->base = Py_NewRef(parent->is_root ? (PyObject *)parent : parent->base);
        PyObject_GC_Track(self);
    }
    return (PyObject *)self;
}

void hd_py_array_note_owner(hd_py_array *array, PyObject *owner)
{
    if (!owner || !PyObject_IS_GC(owner))
        return;
    array->base = Py_NewRef(owner);
    array->is_root = true;
    PyObject_GC_Track(array);
}

/* The root answers for the memory's reference to the owner too, but not while work may be using the memory:
 * the owner then seems to be held from outside, and is not finalized. Another thread may change that answer
 * between the collector's passes, which is harmless because the root's own reference is always shown.
 * There is no tp_clear: a base never changes, so a cycle has some other link to break. */
static int array_traverse(hd_py_array *self, visitproc visit, void *arg)
{
    Py_VISIT(self->stream);
    Py_VISIT(self->pytorch_tensor);
    Py_VISIT(self->base);
    if (self->is_root && hd_py_memory_is_idle(self->memory))
        Py_VISIT(self->base);
    return 0;
}

PyObject *hd_py_as_record(PyObject *array)
{
    const hd_py_array *self = (hd_py_array *)array;
    if (self && (self->ndim || !PyDataType_HASFIELDS(self->dtype))) {
        PyErr_Format(PyExc_TypeError, "a DeviceRecord is one item of a structured dtype, not %R", array);
        Py_CLEAR(array);
    }
    if (array)
        Py_SET_TYPE(array, &hd_py_record_type);
    return array;
}

static void array_dealloc(hd_py_array *self)
{
    if (self->base)
        PyObject_GC_UnTrack(self);
    if (self->weak_references)
        PyObject_ClearWeakRefs((PyObject *)self);
    hd_memory_release(self->memory);
    Py_DECREF(self->dtype);
    Py_XDECREF(self->stream);
    Py_XDECREF(self->pytorch_tensor);
    Py_XDECREF(self->base);
    PyObject_GC_Del(self);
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

hd_stream *hd_py_array_stream(const hd_py_array *array, PyObject *given)
{
    bool is_own = hd_py_stream_is_unset(given);
    hd_stream *stream = hd_py_stream_on(array->device, is_own ? array->stream : given);
    /* The program did not choose a foreign array's stream, and so has not ordered its kernels with it. */
    bool pending;
    hd_error err;
    if (!stream || !is_own || !array->foreign ||
        hd_memory_join(array->memory, stream, &pending, &err) == HD_OK)
        return stream;
    hd_py_raise(&err);
    return NULL;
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
    hd_view view = hd_py_view_of(self);
    return PyLong_FromSsize_t(hd_view_count(&view));
}

static PyObject *get_itemsize(hd_py_array *self, void *unused)
{
    return PyLong_FromSsize_t(PyDataType_ELSIZE(self->dtype));
}

static PyObject *get_nbytes(hd_py_array *self, void *unused)
{
    hd_view view = hd_py_view_of(self);
    return PyLong_FromSsize_t(hd_view_count(&view) * view.item_size);
}

static PyObject *get_alloc_size(hd_py_array *self, void *unused)
{
    hd_view view = hd_py_view_of(self);
    return PyLong_FromSsize_t(hd_view_span(&view).size);
}

static PyObject *get_true(hd_py_array *self, void *unused)
{
    Py_RETURN_TRUE;
}

static PyObject *get_stream(hd_py_array *self, void *unused)
{
    return self->stream ? Py_NewRef(self->stream) : PyLong_FromLong(0);
}

/* Programs written for numba assign to it. */
static int set_stream(hd_py_array *self, PyObject *stream, void *unused)
{
    if (!hd_py_stream_on(self->device, stream))
        return -1;
    Py_XSETREF(self->stream, hd_py_stream_is_unset(stream) ? NULL : Py_NewRef(stream));
    return 0;
}

static PyObject *is_contiguous(const hd_py_array *self, hd_order order)
{
    hd_view view = hd_py_view_of(self);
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
    return Py_BuildValue("{sNsNsO}", "C_CONTIGUOUS", is_contiguous(self, HD_ORDER_C), "F_CONTIGUOUS",
                         is_contiguous(self, HD_ORDER_F), "WRITEABLE", self->readonly ? Py_False : Py_True);
}

static PyObject *get_transpose(hd_py_array *self, void *unused)
{
    hd_view view = hd_py_view_of(self);
    for (int axis = 0; axis < self->ndim; axis++) {
        view.shape[self->ndim - 1 - axis] = self->dims[axis];
        view.strides[self->ndim - 1 - axis] = self->dims[self->ndim + axis];
    }
    return hd_py_array_derive(self, &view, self->dtype, NULL);
}

/* What only numba's API has is written in Python, in the function of that name. */
static PyObject *get_from_front(PyObject *self, void *name)
{
    PyObject *module = PyImport_ImportModule("heddle.cuda.cudadrv.devicearray");
    PyObject *result = module ? PyObject_CallMethod(module, name, "(O)", self) : NULL;
    Py_XDECREF(module);
    return result;
}

static PyObject *as_cuda_arg(PyObject *self, PyObject *unused)
{
    return get_from_front(self, "_gpu_data");
}

static PyObject *get_ipc_handle(PyObject *self, PyObject *unused)
{
    return get_from_front(self, "_get_ipc_handle");
}

static PyObject *get_device_id(hd_py_array *self, void *unused)
{
    return PyLong_FromLong(hd_device_describe(self->device)->ordinal);
}

static PyObject *duplicate(hd_py_array *self, PyObject *unused)
{
    PyObject *copy = hd_py_array_duplicate(self, NPY_KEEPORDER, NULL);
    return hd_py_is_array((PyObject *)self) ? copy : hd_py_as_record(copy);
}

/* It leaves out the elements: reading them would wait for the device. */
static PyObject *array_repr(hd_py_array *self)
{
    int device = hd_device_describe(self->device)->ordinal;
    const char *access = self->readonly ? ", read-only" : "";
    if (!hd_py_is_array((PyObject *)self))
        return PyUnicode_FromFormat("<DeviceRecord dtype=%S on device %d%s>", self->dtype, device, access);
    hd_view view = hd_py_view_of(self);
    bool packed = hd_view_is_contiguous(&view, HD_ORDER_C);
    PyObject *shape = get_shape(self, NULL), *strides = shape ? get_strides(self, NULL) : NULL;
    PyObject *layout =
        strides ? PyUnicode_FromFormat(packed ? "shape=%R" : "shape=%R strides=%R", shape, strides) : NULL;
    PyObject *text = layout ? PyUnicode_FromFormat("<DeviceNDArray %U dtype=%S on device %d%s>", layout,
                                                   self->dtype, device, access)
                            : NULL;
    Py_XDECREF(layout);
    Py_XDECREF(strides);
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

/* Python's own search would compare the value with each row of a matrix, and never find it. */
static int array_contains(PyObject *self, PyObject *value)
{
    PyObject *host = PyObject_CallMethod(self, "copy_to_host", NULL);
    int found = host ? PySequence_Contains(host, value) : -1;
    Py_XDECREF(host);
    return found;
}

/* A ufunc gives an array with no axes where NumPy gives a scalar. */
static PyObject *convert_item(PyObject *self, PyTypeObject *type)
{
    if (((hd_py_array *)self)->ndim)
        return PyErr_Format(PyExc_TypeError, "only an array with no axes converts to %s, not %R",
                            type->tp_name, self);
    PyObject *host = PyObject_CallMethod(self, "copy_to_host", NULL);
    PyObject *number = host ? PyObject_CallOneArg((PyObject *)type, host) : NULL;
    Py_XDECREF(host);
    return number;
}

static PyObject *to_int(PyObject *self)
{
    return convert_item(self, &PyLong_Type);
}

static PyObject *to_float(PyObject *self)
{
    return convert_item(self, &PyFloat_Type);
}

static PyObject *to_complex(PyObject *self, PyObject *unused)
{
    return convert_item(self, &PyComplex_Type);
}

static PyObject *round_item(PyObject *self, PyObject *digits)
{
    PyObject *number = PyObject_CallMethod(self, "item", NULL);
    PyObject *rounded = number ? PyObject_CallMethod(number, "__round__", "O", digits) : NULL;
    Py_XDECREF(number);
    return rounded;
}

static PyObject *to_index(PyObject *self)
{
    const hd_py_array *array = (hd_py_array *)self;
    if (array->ndim || !PyDataType_ISINTEGER(array->dtype))
        return PyErr_Format(PyExc_TypeError, "only an array of integers with no axes is an integer, not %R",
                            self);
    return to_int(self);
}

/* An array with no axes stands for a number, such as a sum, and so is shown as one. */
static PyObject *format(PyObject *self, PyObject *specification)
{
    const hd_py_array *array = (hd_py_array *)self;
    hd_stream *stream = hd_py_array_stream(array, NULL);
    if (!stream)
        return NULL;
    if (array->ndim || hd_stream_is_deferred(stream))
        return PyUnicode_Check(specification) && !PyUnicode_GET_LENGTH(specification)
                   ? PyObject_Repr(self)
                   : PyErr_Format(PyExc_TypeError, "cannot format %R as a number", self);
    PyObject *host = PyObject_CallMethod(self, "copy_to_host", NULL);
    PyObject *number = host ? PyArray_Return((PyArrayObject *)host) : NULL;
    PyObject *text = !number                       ? NULL
                     : PyObject_Not(specification) ? PyObject_Str(number)
                                                   : PyObject_Format(number, specification);
    Py_XDECREF(number);
    return text;
}

static PyObject *array_str(PyObject *self)
{
    return ((hd_py_array *)self)->ndim ? PyObject_Repr(self) : PyObject_Format(self, NULL);
}

static PyGetSetDef attributes[] = {
    {"shape", (getter)get_shape, .doc = "The length of each axis."},
    {"strides", (getter)get_strides, .doc = "The bytes from one element to the next, along each axis."},
    {"ndim", (getter)get_ndim, .doc = "The number of axes."},
    {"dtype", (getter)get_dtype, .doc = "The elements' NumPy dtype."},
    {"size", (getter)get_size, .doc = "The number of elements."},
    {"itemsize", (getter)get_itemsize, .doc = "The bytes in one element."},
    {"nbytes", (getter)get_nbytes, .doc = "The bytes in all the elements."},
    {"alloc_size", (getter)get_alloc_size, .doc = "The bytes that the elements span, gaps included."},
    {"stream", (getter)get_stream, (setter)set_stream,
     .doc = "The stream that its copies use unless given another, or 0."},
    {"flags", (getter)get_flags, .doc = "A dict with the keys C_CONTIGUOUS, F_CONTIGUOUS and WRITEABLE."},
    {"gpu_data", get_from_front, .doc = "Its memory, from the first element on.", .closure = "_gpu_data"},
    {"device_ctypes_pointer", get_from_front, .doc = "The first element's address, as a ctypes.c_void_p.",
     .closure = "_ctypes_pointer"},
    {"_device_id", .get = (getter)get_device_id},
    {"_numba_type_", get_from_front, .closure = "_numba_type"},
    {"__cuda_array_interface__", (getter)hd_py_array_interface,
     .doc = "Version 3 of the CUDA Array Interface, by which other libraries share the memory."},
    {"__cuda_memory__", .get = (getter)get_true},
    {"__cuda_ndarray__", .get = (getter)get_true},
    {0},
};

#define WITH_KEYWORDS(name) HD_METHOD(hd_py_array_##name), METH_VARARGS | METH_KEYWORDS

static PyMethodDef methods[] = {
    {"copy_to_host", WITH_KEYWORDS(copy_to_host),
     "copy_to_host($self, ary=None, stream=0)\n--\n\n"
     "Copy into the NumPy array `ary`, or into a new one, and return it.\n\n"
     "The copy is complete on return, unless `ary` is pinned and there is a stream."},
    {"copy_to_device", WITH_KEYWORDS(copy_to_device),
     "copy_to_device($self, ary, stream=0)\n--\n\n"
     "Copy `ary`, a host or device array of the same dtype and shape, into this one."},
    {"getitem", WITH_KEYWORDS(getitem), "getitem($self, item, stream=0)\n--\n\nself[item], on a stream."},
    {"setitem", WITH_KEYWORDS(setitem),
     "setitem($self, key, value, stream=0)\n--\n\nself[key] = value, on a stream."},
    {"bind", WITH_KEYWORDS(bind), "bind($self, stream=0)\n--\n\nA view whose copies use `stream`."},
    {"get_ipc_handle", get_ipc_handle, METH_NOARGS,
     "get_ipc_handle($self)\n--\n\nA handle to pickle, by which another process shares the memory."},
    {"as_cuda_arg", as_cuda_arg, METH_NOARGS, "as_cuda_arg($self)\n--\n\nThe same as gpu_data."},
    {"__array__", WITH_KEYWORDS(to_numpy),
     "__array__($self, dtype=None, copy=None)\n--\n\nA copy on the host."},
    {"__copy__", HD_METHOD(duplicate), METH_NOARGS, NULL},
    {"__deepcopy__", HD_METHOD(duplicate), METH_O, NULL},
    {"__reduce__", HD_METHOD(hd_py_array_reduce), METH_NOARGS, NULL},
    {"_address", HD_METHOD(hd_py_array_address), METH_NOARGS, NULL},
    {0},
};

static PyMethodDef array_methods[] = {
    {"reshape", WITH_KEYWORDS(reshape),
     "reshape($self, *shape, order='C', copy=None)\n--\n\n"
     "The same elements in another shape: a view where one exists, and otherwise a copy."},
    {"ravel", WITH_KEYWORDS(ravel),
     "ravel($self, order='C', stream=0)\n--\n\n"
     "A contiguous array with one axis: a view if this one is contiguous in that order, and otherwise a "
     "copy."},
    {"squeeze", WITH_KEYWORDS(squeeze),
     "squeeze($self, axis=None, stream=0)\n--\n\nA view without some or all of the axes of length 1."},
    {"transpose", WITH_KEYWORDS(transpose),
     "transpose($self, *axes)\n--\n\nA view with the axes in the order given, or else reversed."},
    {"view", WITH_KEYWORDS(reinterpret),
     "view($self, dtype=...)\n--\n\nA view of the same bytes as another dtype."},
    {"split", WITH_KEYWORDS(split),
     "split($self, section, stream=0)\n--\n\nIterate over views of `section` rows each; the last may have "
     "fewer."},
    {"is_c_contiguous", HD_METHOD(is_c_contiguous), METH_NOARGS,
     "is_c_contiguous($self)\n--\n\nWhether the elements lie side by side, last axis fastest."},
    {"is_f_contiguous", HD_METHOD(is_f_contiguous), METH_NOARGS,
     "is_f_contiguous($self)\n--\n\nWhether the elements lie side by side, first axis fastest."},
    {"astype", WITH_KEYWORDS(astype),
     "astype($self, dtype, order='K', casting='unsafe', *, copy=True)\n--\n\nA copy in another dtype, on the "
     "device."},
    {"copy", WITH_KEYWORDS(copy), "copy($self, order='C')\n--\n\nA copy on the device."},
    {"fill", WITH_KEYWORDS(fill), "fill($self, value)\n--\n\nSet every element to `value`."},
    {"_store", HD_METHOD(hd_py_array_store_whole), METH_O,
     "Do self[...] = value without waiting, and return self."},
    {"_broadcast_to", HD_METHOD(hd_py_array_broadcast), METH_O, "A read-only view, stretched to a shape."},
    {"_overlaps", HD_METHOD(hd_py_array_overlaps), METH_O,
     "Whether the two arrays' ranges of addresses meet."},
    {"__format__", format, METH_O, NULL},
    {"__round__", round_item, METH_VARARGS, NULL},
    {"__complex__", to_complex, METH_NOARGS, NULL},
    {"__dlpack__", WITH_KEYWORDS(dlpack),
     "__dlpack__($self, *, stream=None, max_version=None, dl_device=None, copy=None)\n--\n\n"
     "A DLPack capsule, whose data is ready for work on the consumer's `stream`."},
    {"__dlpack_device__", HD_METHOD(hd_py_array_dlpack_device), METH_NOARGS,
     "__dlpack_device__($self)\n--\n\nDLPack's type and number of the device. An emulated one is the CPU."},
    {0},
};

#define IN_PYTHON(name, text)                                      \
    {                                                              \
        name, hd_py_array_get_method, .doc = text, .closure = name \
    }

static PyGetSetDef array_attributes[] = {
    {"T", (getter)get_transpose, .doc = "A view with the axes reversed."},
    IN_PYTHON("sum", "The method for sums."),
    IN_PYTHON("prod", "The method for products."),
    IN_PYTHON("mean", "The method for means."),
    IN_PYTHON("var", "The method for variances."),
    IN_PYTHON("std", "The method for standard deviations."),
    IN_PYTHON("min", "The method for least elements."),
    IN_PYTHON("max", "The method for greatest elements."),
    IN_PYTHON("argmin", "The method for the positions of least elements."),
    IN_PYTHON("argmax", "The method for the positions of greatest elements."),
    IN_PYTHON("any", "The method that tests whether any element is true."),
    IN_PYTHON("all", "The method that tests whether every element is true."),
    IN_PYTHON("cumsum", "The method for running sums."),
    IN_PYTHON("cumprod", "The method for running products."),
    IN_PYTHON("sort", "The method that sorts in place."),
    IN_PYTHON("argsort", "The method for the positions that would sort the array."),
    IN_PYTHON("nonzero", "The method for the positions of the elements that are not zero."),
    IN_PYTHON("flatten", "The method that copies the elements into one axis."),
    IN_PYTHON("tolist", "The method that gives the elements as nested lists."),
    IN_PYTHON("clip", "The method that limits the elements to a range."),
    IN_PYTHON("item", "The method that gives one element as a Python number."),
    {0},
};

static PyMappingMethods indexing = {.mp_subscript = hd_py_array_subscript,
                                    .mp_ass_subscript = hd_py_array_assign};

static PyTypeObject base_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "heddle._core.DeviceNDArrayBase",
    .tp_doc = "What a DeviceNDArray and a DeviceRecord have in common.",
    .tp_basicsize = offsetof(hd_py_array, dims),
    .tp_itemsize = sizeof(npy_intp),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = (traverseproc)array_traverse,
    .tp_weaklistoffset = offsetof(hd_py_array, weak_references),
    .tp_dealloc = (destructor)array_dealloc,
    .tp_repr = (reprfunc)array_repr,
    .tp_as_mapping = &indexing,
    .tp_methods = methods,
    .tp_getset = attributes,
};

PyTypeObject hd_py_array_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "heddle.cuda.DeviceNDArray",
    .tp_doc = "DeviceNDArray(shape, strides, dtype, stream=0, gpu_data=None)\n--\n\n"
              "An array in a device's memory. Most are made by to_device() or device_array().",
    .tp_base = &base_type,
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = hd_py_array_construct,
    .tp_str = array_str,
    .tp_iter = PySeqIter_New,
    .tp_as_number = &(PyNumberMethods){.nb_int = to_int, .nb_float = to_float, .nb_index = to_index},
    .tp_as_sequence =
        &(PySequenceMethods){.sq_length = array_length, .sq_item = array_item, .sq_contains = array_contains},
    .tp_as_mapping = &indexing,
    .tp_methods = array_methods,
    .tp_getset = array_attributes,
};

PyTypeObject hd_py_record_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "heddle._core.DeviceRecord",
    .tp_doc = "DeviceRecord(dtype, stream=0, gpu_data=None)\n--\n\n"
              "One item of a structured dtype in a device's memory, indexed by a field's name or number.",
    .tp_base = &base_type,
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = hd_py_record_construct,
};

int hd_py_add_array(PyObject *module)
{
    hd_py_array_add_operators(&hd_py_array_type);
    if (PyModule_AddType(module, &base_type) < 0 || PyModule_AddType(module, &hd_py_array_type) < 0 ||
        PyModule_AddType(module, &hd_py_record_type) < 0 || hd_py_array_publish_table() < 0 ||
        PyModule_AddFunctions(module, hd_py_array_picklers) < 0 ||
        PyModule_AddFunctions(module, hd_py_array_stream_functions) < 0 ||
        PyModule_AddFunctions(module, hd_py_array_importers) < 0)
        return -1;
    return PyModule_AddFunctions(module, hd_py_array_makers);
}
