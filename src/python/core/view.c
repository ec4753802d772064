/* What a StridedMemoryView says about itself, and how it is handed on. */
#include "python/core/view.h"

#include "python/array/array.h"
#include "python/tape/tape.h"

#include <structmember.h>

static const hd_dl_device host = {HD_DL_CPU, 0};

hd_py_strided *hd_py_strided_new(PyTypeObject *type, const hd_py_tensor *tensor, PyObject *exporter,
                                 PyObject *keeper, int device_id)
{
    const hd_view *view = &tensor->view;
    if (view->item_size == 0)
        return (hd_py_strided *)PyErr_Format(PyExc_ValueError, "the items of %S have no size", tensor->dtype);
    for (int axis = 0; axis < view->ndim; axis++)
        if (view->shape[axis] > 1 && view->strides[axis] % view->item_size)
            return (hd_py_strided *)PyErr_Format(
                PyExc_ValueError, "strides must be divisible by itemsize, but %zd is no multiple of %zd",
                view->strides[axis], view->item_size);
    hd_py_strided *self = (hd_py_strided *)type->tp_alloc(type, 2 * (Py_ssize_t)view->ndim);
    if (!self)
        return NULL;
    self->exporter = Py_NewRef(exporter);
    self->keeper = Py_NewRef(keeper);
    self->dtype = (PyArray_Descr *)Py_NewRef(tensor->dtype);
    self->data = view->data;
    self->place = tensor->device;
    self->device_id = device_id;
    self->ndim = view->ndim;
    self->readonly = tensor->readonly;
    self->has_strides = tensor->has_strides;
    for (int axis = 0; axis < view->ndim; axis++) {
        self->dims[axis] = view->shape[axis];
        self->dims[view->ndim + axis] = view->strides[axis];
    }
    return self;
}

/* No tp_clear: these never change, so a cycle has some other link to break. */
static int view_traverse(hd_py_strided *self, visitproc visit, void *arg)
{
    PyObject *const members[] = {self->exporter, self->keeper, self->array, self->root, self->layout};
    for (int i = 0; i < HD_COUNT(members); i++)
        Py_VISIT(members[i]);
    return 0;
}

static void view_dealloc(hd_py_strided *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->array);
    Py_XDECREF(self->layout);
    Py_XDECREF(self->root);
    Py_DECREF(self->dtype);
    Py_DECREF(self->keeper);
    Py_DECREF(self->exporter);
    Py_TYPE(self)->tp_free(self);
}

/* It borrows the dtype, and needs no clearing. */
static void describe(const hd_py_strided *self, hd_py_tensor *tensor)
{
    tensor->dtype = self->dtype;
    tensor->device = self->place;
    tensor->readonly = self->readonly;
    hd_view *view = &tensor->view;
    view->memory = NULL;
    view->data = self->data;
    view->item_size = PyDataType_ELSIZE(self->dtype);
    view->ndim = self->ndim;
    for (int axis = 0; axis < self->ndim; axis++) {
        view->shape[axis] = self->dims[axis];
        view->strides[axis] = self->dims[self->ndim + axis];
    }
}

static bool is_on_host(const hd_py_strided *self)
{
    return self->place.type == HD_DL_CPU;
}

static PyObject *make_array(const hd_py_strided *self)
{
    hd_py_tensor tensor;
    describe(self, &tensor);
    if (is_on_host(self))
        return hd_py_host_array(&tensor, self->keeper);
    if (!hd_py_is_array_or_record(self->keeper)) {
        hd_device *device = hd_py_current_device();
        return device ? hd_py_array_from_tensor(&tensor, device, self->keeper) : NULL;
    }
    const hd_py_array *parent = (hd_py_array *)self->keeper;
    tensor.view.memory = parent->memory;
    hd_py_array *array = (hd_py_array *)hd_py_array_derive(parent, &tensor.view, self->dtype, NULL);
    if (array)
        array->readonly = self->readonly;
    return (PyObject *)array;
}

/* Borrowed. */
static PyObject *array_of(hd_py_strided *self)
{
    PyObject *made = self->array ? NULL : make_array(self);
    if (self->array) /* by now another thread may have made one */
        Py_XDECREF(made);
    else
        self->array = made;
    return self->array;
}

static PyObject *get_array(hd_py_strided *self, void *unused)
{
    return Py_XNewRef(array_of(self));
}

static PyObject *get_ptr(hd_py_strided *self, void *unused)
{
    if (hd_py_is_array_or_record(self->keeper)) {
        if (hd_py_tape_expose((hd_py_array *)self->keeper) < 0)
            return NULL;
        hd_memory_expose(((hd_py_array *)self->keeper)->memory);
    }
    return PyLong_FromVoidPtr(self->data);
}

static PyObject *get_device_id(hd_py_strided *self, void *unused)
{
    if (self->device_id < HD_PY_ON_HOST) {
        hd_device *device = hd_py_current_device();
        const char *address = self->device_id == HD_PY_ASK_THE_DRIVER ? self->data : NULL;
        hd_pointer_info info;
        hd_error err;
        if (!device)
            return NULL;
        if (hd_pointer_describe(device, address, &info, &err) != HD_OK)
            return hd_py_raise(&err);
        self->device_id = info.ordinal;
    }
    return PyLong_FromLong(self->device_id);
}

static PyObject *get_is_device_accessible(hd_py_strided *self, void *unused)
{
    return PyBool_FromLong(!is_on_host(self));
}

static PyObject *get_shape(hd_py_strided *self, void *unused)
{
    return hd_py_int_tuple(self->dims, self->ndim);
}

static PyObject *get_strides(hd_py_strided *self, void *unused)
{
    if (!self->has_strides)
        Py_RETURN_NONE;
    ptrdiff_t strides[HD_MAX_DIMS];
    for (int axis = 0; axis < self->ndim; axis++)
        strides[axis] = self->dims[self->ndim + axis] / PyDataType_ELSIZE(self->dtype);
    return hd_py_int_tuple(strides, self->ndim);
}

static PyObject *get_size(hd_py_strided *self, void *unused)
{
    hd_py_tensor tensor;
    describe(self, &tensor);
    return PyLong_FromSsize_t(hd_view_count(&tensor.view));
}

/* As in cuda.core, a module's `bfloat16` of None stands for the absence of ml_dtypes. */
static int check_known(PyArray_Descr *dtype)
{
    hd_dl_dtype type;
    if (PyDataType_ISNUMBER(dtype) || !hd_py_dtype_find_dlpack(dtype, &type))
        return 0;
    PyObject *module = PyImport_ImportModule("heddle.core._memoryview");
    PyObject *known = module ? PyObject_GetAttrString(module, "bfloat16") : NULL;
    bool missing = known == Py_None || hd_py_dtype_is_stand_in(dtype);
    if (known && missing)
        PyErr_SetString(PyExc_NotImplementedError, "NumPy has no such dtype: it requires `ml_dtypes`");
    Py_XDECREF(known);
    Py_XDECREF(module);
    return known && !missing ? 0 : -1;
}

static PyArray_Descr *raw_dtype(Py_ssize_t size)
{
    PyObject *name = PyUnicode_FromFormat("V%zd", size);
    PyArray_Descr *dtype = name ? hd_py_dtype_from_interface(name, NULL) : NULL;
    Py_XDECREF(name);
    return dtype;
}

static PyObject *get_dtype(hd_py_strided *self, void *unused)
{
    if (self->untyped)
        Py_RETURN_NONE;
    if (check_known(self->dtype) < 0)
        return NULL;
    return self->hides_fields && PyDataType_HASFIELDS(self->dtype)
               ? (PyObject *)raw_dtype(PyDataType_ELSIZE(self->dtype))
               : Py_NewRef(self->dtype);
}

static int read_dims(PyObject *given, int count, ptrdiff_t *values)
{
    if (PyArray_IntpFromSequence(given, values, HD_MAX_DIMS) == count && count <= HD_MAX_DIMS)
        return 0;
    if (!PyErr_Occurred())
        PyErr_SetString(PyExc_ValueError, "the shape and the strides do not fit together");
    return -1;
}

/* The Python half has checked that the layout makes sense, and lies inside the memory. */
static PyObject *derive(hd_py_strided *self, PyObject *args)
{
    PyObject *exporter, *shape, *strides;
    int untyped, readonly;
    Py_ssize_t offset;
    hd_py_tensor tensor = {.device = self->place};
    hd_view *view = &tensor.view;
    if (!PyArg_ParseTuple(args, "OnO!OO!pp", &exporter, &offset, &PyTuple_Type, &shape, &strides,
                          &PyArrayDescr_Type, &tensor.dtype, &untyped, &readonly) ||
        hd_py_check_dtype(tensor.dtype) < 0)
        return NULL;
    tensor.readonly = self->readonly || readonly;
    tensor.has_strides = strides != Py_None;
    view->data = self->data ? self->data + offset : NULL;
    view->item_size = PyDataType_ELSIZE(tensor.dtype);
    view->ndim = (int)PyTuple_GET_SIZE(shape);
    if (read_dims(shape, view->ndim, view->shape) < 0 ||
        (tensor.has_strides && read_dims(strides, view->ndim, view->strides) < 0))
        return NULL;
    hd_error err;
    if (hd_view_check(view, &err) != HD_OK)
        return hd_py_raise(&err);
    if (!tensor.has_strides)
        hd_view_pack(view, HD_ORDER_C);
    hd_py_strided *result =
        hd_py_strided_new(Py_TYPE(self), &tensor, exporter, self->keeper, self->device_id);
    if (result) {
        result->untyped = untyped;
        result->hides_fields = self->hides_fields && tensor.dtype == self->dtype;
    }
    return (PyObject *)result;
}

static int check_exportable(const hd_py_strided *self)
{
    if (self->untyped)
        PyErr_SetString(PyExc_BufferError, "DLPack needs a dtype: give the view one, with view(dtype=...)");
    return self->untyped ? -1 : 0;
}

static PyObject *capsule_on_host(hd_py_strided *self, PyObject *args, PyObject *kwargs)
{
    hd_py_dlpack_request request;
    if (hd_py_read_dlpack_request(args, kwargs, &request) < 0)
        return NULL;
    if (request.device.type && (request.device.type != host.type || request.device.id != host.id))
        return PyErr_Format(PyExc_BufferError,
                            "a view of the host's memory cannot be given on device (%d, %d)",
                            request.device.type, request.device.id);
    bool copied = request.copy == 1;
    PyArrayObject *array = (PyArrayObject *)self->array;
    PyObject *keeper = copied ? PyArray_NewCopy(array, NPY_KEEPORDER) : Py_NewRef(array);
    hd_py_tensor tensor;
    describe(self, &tensor);
    tensor.readonly &= !copied;
    PyObject *capsule = keeper && (!copied || hd_py_any_view(keeper, &tensor.view))
                            ? hd_py_write_capsule(&tensor, keeper, request.versioned, copied)
                            : NULL;
    Py_XDECREF(keeper);
    return capsule;
}

static PyObject *to_dlpack(hd_py_strided *self, PyObject *args, PyObject *kwargs)
{
    if (check_exportable(self) < 0 || !array_of(self))
        return NULL;
    return is_on_host(self) ? capsule_on_host(self, args, kwargs)
                            : hd_py_array_dlpack((hd_py_array *)self->array, args, kwargs);
}

static PyObject *dlpack_device(hd_py_strided *self, PyObject *unused)
{
    if (is_on_host(self))
        return Py_BuildValue("(ii)", host.type, host.id);
    return array_of(self) ? hd_py_array_dlpack_device((hd_py_array *)self->array, NULL) : NULL;
}

static int table_from_object(void *object, hd_dl_managed **managed)
{
    hd_py_strided *self = object;
    if (!PyObject_TypeCheck(object, &hd_py_strided_type)) {
        PyErr_Format(PyExc_TypeError, "expected a StridedMemoryView, not a %s", Py_TYPE(self)->tp_name);
        return -1;
    }
    if (check_exportable(self) < 0 || !array_of(self))
        return -1;
    if (!is_on_host(self))
        return hd_py_exchange_table(&hd_py_array_type)->from_object(self->array, managed);
    hd_py_tensor tensor;
    describe(self, &tensor);
    *managed = hd_py_write_managed(&tensor, object);
    return *managed ? 0 : -1;
}

static PyMemberDef members[] = {
    {"exporting_obj", T_OBJECT, offsetof(hd_py_strided, exporter), READONLY, "The object that is viewed."},
    {"readonly", T_BOOL, offsetof(hd_py_strided, readonly), READONLY, "Whether writing is forbidden."},
    {"_item_dtype", T_OBJECT, offsetof(hd_py_strided, dtype), READONLY, "The dtype, with nothing hidden."},
    {"_untyped", T_BOOL, offsetof(hd_py_strided, untyped), READONLY, "Whether `dtype` is None."},
    {"_root", T_OBJECT, offsetof(hd_py_strided, root), 0, "The view that offsets count from, or None."},
    {"_known_layout", T_OBJECT, offsetof(hd_py_strided, layout), 0, "The layout, or None."},
    {0},
};

static PyGetSetDef attributes[] = {
    {"ptr", (getter)get_ptr, .doc = "The address of element [0, ..., 0]."},
    {"shape", (getter)get_shape, .doc = "The length of each axis."},
    {"strides", (getter)get_strides, .doc = "In items, not bytes. None means C order."},
    {"size", (getter)get_size, .doc = "The number of elements."},
    {"dtype", (getter)get_dtype, .doc = "The elements' NumPy dtype, or None if only their size is known."},
    {"device_id", (getter)get_device_id, .doc = "The number of the device that has the memory, or -1."},
    {"is_device_accessible", (getter)get_is_device_accessible, .doc = "Whether kernels reach the memory."},
    {"_heddle_array", (getter)get_array, .doc = "The same memory as a device array, or else as NumPy's."},
    {0},
};

#define IMPORTER(name, parameters, text)                                                    \
    {                                                                                       \
#name, HD_METHOD(hd_py_strided_##name), METH_FASTCALL | METH_KEYWORDS | METH_CLASS, \
            #name "($type, " parameters ")\n--\n\n" text                                    \
    }
#define ABOUT_STREAM_PTR \
    "\n\nThe stream `stream_ptr`, a handle, is made to wait for the work on `obj`. With -1 nothing waits."

static PyMethodDef methods[] = {
    IMPORTER(from_any_interface, "obj, stream_ptr=None",
             "A view by DLPack, or else by the CUDA Array Interface." ABOUT_STREAM_PTR),
    IMPORTER(from_dlpack, "obj, stream_ptr=None", "A view by DLPack." ABOUT_STREAM_PTR),
    IMPORTER(from_cuda_array_interface, "obj, stream_ptr=None",
             "A view by the CUDA Array Interface." ABOUT_STREAM_PTR),
    IMPORTER(from_array_interface, "obj", "A view of the host's memory, by NumPy's array interface."),
    {"_derive", HD_METHOD(derive), METH_VARARGS,
     "_derive($self, exporter, offset, shape, strides, dtype, untyped, readonly, /)\n--\n\n"
     "Another view of the same memory. The offset and the strides are in bytes, and are not checked."},
    {"__dlpack__", HD_METHOD(to_dlpack), METH_VARARGS | METH_KEYWORDS,
     "__dlpack__($self, *, stream=None, max_version=None, dl_device=None, copy=None)\n--\n\n"
     "A DLPack capsule of the same memory."},
    {"__dlpack_device__", HD_METHOD(dlpack_device), METH_NOARGS,
     "__dlpack_device__($self)\n--\n\nDLPack's type and number for the device."},
    {0},
};

PyTypeObject hd_py_strided_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "heddle._core.StridedView",
    .tp_doc = "The base of heddle.core.utils.StridedMemoryView.",
    .tp_basicsize = offsetof(hd_py_strided, dims),
    .tp_itemsize = sizeof(npy_intp),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = (traverseproc)view_traverse,
    .tp_dealloc = (destructor)view_dealloc,
    .tp_members = members,
    .tp_getset = attributes,
    .tp_methods = methods,
};

/* It comes after hd_py_add_array, whose table it adapts. */
int hd_py_add_strided_view(PyObject *module)
{
    static hd_dl_table table;
    table = *hd_py_exchange_table(&hd_py_array_type);
    table.from_object = table_from_object;
    table.to_object = hd_py_strided_from_managed;
    return PyModule_AddType(module, &hd_py_strided_type) < 0
               ? -1
               : hd_py_publish_table(&hd_py_strided_type, &table);
}
