/* DLPack, as its consumer. */
#include "python/exchange/exchange.h"

static int refuse(const char *reason)
{
    PyErr_Format(PyExc_BufferError, "malformed DLPack tensor: %s", reason);
    return -1;
}

static int read_layout(const hd_dl_tensor *source, hd_view *view)
{
    if (source->ndim < 0 || (source->ndim && !source->shape))
        return refuse("it has no shape");
    if (source->ndim > HD_MAX_DIMS) {
        PyErr_Format(PyExc_BufferError, "a device array has at most %d axes, not %d", HD_MAX_DIMS,
                     source->ndim);
        return -1;
    }
    uintptr_t address;
    if (__builtin_add_overflow((uintptr_t)source->data, source->byte_offset, &address))
        return refuse("its byte offset overflows");
    view->memory = NULL;
    view->data = (char *)address; /* NOLINT(performance-no-int-to-ptr) */
    view->item_size = source->dtype.bits / 8;
    view->ndim = source->ndim;
    for (int axis = 0; axis < view->ndim; axis++) {
        view->shape[axis] = source->shape[axis];
        if (__builtin_mul_overflow(source->strides ? source->strides[axis] : 0, view->item_size,
                                   &view->strides[axis]))
            return refuse("a stride overflows");
    }
    hd_error err;
    if (hd_view_check(view, &err) != HD_OK)
        return refuse(err.text);
    if (!source->strides)
        hd_view_pack(view, HD_ORDER_C);
    return 0;
}

int hd_py_read_dl_tensor(const hd_dl_tensor *source, hd_py_tensor *tensor)
{
    hd_dl_device device = source->device;
    if (device.type != HD_DL_CPU && device.type != HD_DL_CUDA && device.type != HD_DL_PINNED &&
        device.type != HD_DL_MANAGED) {
        PyErr_Format(PyExc_BufferError,
                     "the tensor is on DLPack's device type %d, which is neither CPU nor CUDA", device.type);
        return -1;
    }
    if (device.type == HD_DL_CUDA && device.id < 0)
        return refuse("its device has a negative number");
    if (read_layout(source, &tensor->view) < 0)
        return -1;
    tensor->owner = NULL;
    tensor->device = device;
    tensor->stream = HD_PY_NO_STREAM;
    tensor->version = 0;
    tensor->readonly = false;
    tensor->has_strides = source->strides != NULL;
    tensor->dtype = hd_py_dtype_from_dlpack(source->dtype); /* last, since it may run Python code */
    return tensor->dtype ? 0 : -1;
}

/* A deleter may run Python code, and an exception may be on its way up. */
static void call_deleter(void *managed, bool versioned)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (versioned && ((hd_dl_managed *)managed)->deleter)
        ((hd_dl_managed *)managed)->deleter(managed);
    else if (!versioned && ((hd_dl_legacy *)managed)->deleter)
        ((hd_dl_legacy *)managed)->deleter(managed);
    PyErr_Restore(type, value, traceback);
}

static void drop_versioned(PyObject *owner)
{
    call_deleter(PyCapsule_GetPointer(owner, HD_PY_OWNER_CAPSULE), true);
    Py_XDECREF(PyCapsule_GetContext(owner));
}

static void drop_legacy(PyObject *owner)
{
    call_deleter(PyCapsule_GetPointer(owner, HD_PY_OWNER_CAPSULE), false);
    Py_XDECREF(PyCapsule_GetContext(owner));
}

/* `tensor` has just been read from `object`, and has an owner. */
static int remember_exporter(const hd_py_tensor *tensor, PyObject *object)
{
    return PyCapsule_SetContext(tensor->owner, Py_XNewRef(hd_py_pytorch_tensor_behind(object)));
}

static int take_over(void *managed, bool versioned, hd_py_tensor *tensor)
{
    PyObject *owner = PyCapsule_New(managed, HD_PY_OWNER_CAPSULE, versioned ? drop_versioned : drop_legacy);
    if (!owner) {
        call_deleter(managed, versioned);
        return -1;
    }
    const hd_dl_managed *current = versioned ? managed : NULL;
    int result = -1;
    if (current && current->version.major != HD_DL_MAJOR)
        PyErr_Format(PyExc_BufferError,
                     "the tensor is in DLPack %u.%u, and only versions up to %d.x are known",
                     current->version.major, current->version.minor, HD_DL_MAJOR);
    else
        result =
            hd_py_read_dl_tensor(current ? &current->tensor : &((hd_dl_legacy *)managed)->tensor, tensor);
    if (result < 0) {
        Py_DECREF(owner);
        return -1;
    }
    tensor->owner = owner;
    tensor->readonly = current && current->flags & HD_DL_READ_ONLY;
    return 0;
}

int hd_py_read_managed(hd_dl_managed *managed, hd_py_tensor *tensor)
{
    return managed ? take_over(managed, true, tensor) : refuse("it is a null pointer");
}

int hd_py_read_capsule(PyObject *capsule, hd_py_tensor *tensor)
{
    /* The name decides, since some producers answer a request for a versioned tensor with a legacy one. */
    bool versioned = PyCapsule_IsValid(capsule, HD_DL_CAPSULE);
    if (!versioned && !PyCapsule_IsValid(capsule, HD_DL_LEGACY_CAPSULE)) {
        PyErr_Format(PyCapsule_CheckExact(capsule) ? PyExc_BufferError : PyExc_TypeError,
                     "expected a DLPack capsule that has not been used yet, not %.80R", capsule);
        return -1;
    }
    void *managed = PyCapsule_GetPointer(capsule, versioned ? HD_DL_CAPSULE : HD_DL_LEGACY_CAPSULE);
    PyCapsule_SetName(capsule, versioned ? "used_" HD_DL_CAPSULE : "used_" HD_DL_LEGACY_CAPSULE);
    return take_over(managed, versioned, tensor);
}

/* A producer with no __dlpack_device__ is taken to be on the CPU, where any producer accepts the request. */
int hd_py_dlpack_is_on_gpu(PyObject *object)
{
    if (PyArray_Check(object))
        return 0;
    PyObject *method;
    int found = hd_py_optional_attribute(object, hd_py_names.__dlpack_device__, &method);
    if (found <= 0)
        return found;
    PyObject *device = PyObject_CallNoArgs(method);
    Py_DECREF(method);
    if (!device)
        return -1;
    long type = -1;
    if (PyTuple_Check(device) && PyTuple_GET_SIZE(device) == 2)
        type = PyLong_AsLong(PyTuple_GET_ITEM(device, 0));
    else
        PyErr_Format(PyExc_TypeError, "__dlpack_device__() must give a type and a number, not %.80R", device);
    Py_DECREF(device);
    return type == -1 && PyErr_Occurred() ? -1 : type == HD_DL_CUDA || type == HD_DL_MANAGED;
}

static PyObject *ask_for_capsule(PyObject *object, PyObject *stream)
{
    static PyObject *version, *keywords, *old_keywords;
    if (!version)
        version = Py_BuildValue("(ii)", HD_DL_MAJOR, HD_DL_MINOR);
    if (version && !keywords)
        keywords = PyTuple_Pack(2, hd_py_names.stream, hd_py_names.max_version);
    if (keywords && !old_keywords)
        old_keywords = PyTuple_Pack(1, hd_py_names.stream);
    if (!old_keywords)
        return NULL;
    PyObject *arguments[] = {object, stream, version};
    PyObject *capsule = PyObject_VectorcallMethod(hd_py_names.__dlpack__, arguments, 1, keywords);
    if (capsule || !PyErr_ExceptionMatches(PyExc_TypeError))
        return capsule;
    PyErr_Clear(); /* a producer from before DLPack 1.0 */
    return PyObject_VectorcallMethod(hd_py_names.__dlpack__, arguments, 1, old_keywords);
}

int hd_py_read_dlpack(PyObject *object, intptr_t stream, hd_py_tensor *tensor)
{
    int on_gpu = hd_py_dlpack_is_on_gpu(object);
    if (on_gpu < 0)
        return -1;
    PyObject *handle = on_gpu ? PyLong_FromSsize_t(stream ? stream : HD_STREAM_LEGACY) : Py_NewRef(Py_None);
    PyObject *capsule = handle ? ask_for_capsule(object, handle) : NULL;
    int result = capsule ? hd_py_read_capsule(capsule, tensor) : -1;
    Py_XDECREF(capsule);
    Py_XDECREF(handle);
    return result < 0 ? -1 : remember_exporter(tensor, object);
}

const hd_dl_table *hd_py_exchange_table(PyTypeObject *type)
{
    enum { LONGEST_CHAIN = 16 };
    PyObject *capsule = _PyType_Lookup(type, hd_py_names.__dlpack_c_exchange_api__);
    /* Opening a capsule compares its name, so the latest is kept: a launch's tensors all have the same. */
    static PyObject *latest_capsule;
    static const hd_dl_table *latest_table;
    if (capsule == latest_capsule)
        return latest_table;
    if (!capsule || !PyCapsule_IsValid(capsule, HD_DL_TABLE_CAPSULE))
        return NULL;
    const hd_dl_table *table = PyCapsule_GetPointer(capsule, HD_DL_TABLE_CAPSULE);
    for (int i = 1; table && table->version.major != HD_DL_MAJOR; i++)
        table = i < LONGEST_CHAIN ? table->older : NULL;
    if (!table || !table->from_object || !table->current_stream)
        return NULL;
    latest_table = table;
    Py_XSETREF(latest_capsule, Py_NewRef(capsule));
    return table;
}

static int table_failed(PyObject *object)
{
    if (!PyErr_Occurred())
        PyErr_Format(PyExc_BufferError, "a %s could not be exported by DLPack", Py_TYPE(object)->tp_name);
    return -1;
}

static const hd_dl_table *pytorchs_table;

bool hd_py_table_is_pytorchs(const hd_dl_table *table)
{
    return pytorchs_table && table == pytorchs_table;
}

int hd_py_describe_by_table(const hd_dl_table *table, PyObject *object, bool briefly, hd_py_tensor *tensor)
{
    if (table != pytorchs_table && hd_py_is_pytorch_tensor(object))
        pytorchs_table = table;
    /* A bare description has no read-only flag, so it serves only for PyTorch, which has no such tensors. */
    if (briefly && table->describe && hd_py_table_is_pytorchs(table)) {
        hd_dl_tensor source;
        return table->describe(object, &source) ? table_failed(object)
                                                : hd_py_read_dl_tensor(&source, tensor);
    }
    hd_dl_managed *managed = NULL;
    if (table->from_object(object, &managed))
        return table_failed(object);
    return hd_py_read_managed(managed, tensor) < 0 ? -1 : remember_exporter(tensor, object);
}

int hd_py_ask_for_stream(const hd_dl_table *table, PyObject *object, hd_py_tensor *tensor)
{
    if (tensor->device.type != HD_DL_CUDA && tensor->device.type != HD_DL_MANAGED)
        return 0;
    void *stream = NULL;
    if (table->current_stream(tensor->device.type, tensor->device.id, &stream)) {
        hd_py_tensor_clear(tensor);
        return table_failed(object);
    }
    tensor->stream = stream ? (uintptr_t)stream : HD_STREAM_LEGACY;
    return 0;
}
