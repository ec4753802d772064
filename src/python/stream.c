/* The Stream type. Each front adds its own spellings in a subclass. */
#include "python/host.h"

typedef struct {
    PyObject_HEAD
    hd_stream *stream;
    uintptr_t handle; /* as it was given: the default stream has two */
    PyObject *owner;  /* of a borrowed handle, or NULL */
} stream_object;

static PyTypeObject stream_type;

static hd_stream *borrow(hd_device *device, uintptr_t handle)
{
    hd_stream *stream;
    hd_error err;
    if (hd_stream_borrow(device, handle, &stream, &err) == HD_OK)
        return stream;
    hd_py_raise(&err);
    return NULL;
}

/* Each thread keeps its own stream on each device, until it ends. */
static void drop_capsule(PyObject *capsule)
{
    hd_stream_free(PyCapsule_GetPointer(capsule, "heddle.stream"));
}

static hd_stream *this_threads_stream(hd_device *device)
{
    PyObject *state = PyThreadState_GetDict();
    PyObject *key = PyUnicode_FromFormat("heddle.stream.%d", hd_device_describe(device)->ordinal);
    PyObject *kept = key ? Py_XNewRef(PyDict_GetItem(state, key)) : NULL;
    hd_stream *stream = kept  ? PyCapsule_GetPointer(kept, "heddle.stream")
                        : key ? borrow(device, HD_STREAM_PER_THREAD)
                              : NULL;
    if (stream && !kept) {
        kept = PyCapsule_New(stream, "heddle.stream", drop_capsule);
        if (!kept || PyDict_SetItem(state, key, kept) < 0)
            stream = NULL;
    }
    Py_XDECREF(kept);
    Py_XDECREF(key);
    return stream;
}

static hd_stream *stream_of(PyObject *object)
{
    const stream_object *self = (stream_object *)object;
    return self->handle == HD_STREAM_PER_THREAD ? this_threads_stream(hd_stream_device(self->stream))
                                                : self->stream;
}

static int ordinal_of(PyObject *self)
{
    return hd_device_describe(hd_stream_device(((stream_object *)self)->stream))->ordinal;
}

static uintptr_t handle_of(PyObject *self)
{
    return ((stream_object *)self)->handle;
}

bool hd_py_stream_is_unset(PyObject *stream)
{
    return !stream || stream == Py_None || (PyLong_CheckExact(stream) && PyObject_Not(stream));
}

hd_stream *hd_py_stream(PyObject *stream)
{
    if (hd_py_stream_is_unset(stream)) {
        hd_device *device = hd_py_current_device();
        return device ? hd_device_default_stream(device) : NULL;
    }
    if (PyObject_TypeCheck(stream, &stream_type))
        return stream_of(stream);
    PyErr_Format(PyExc_TypeError,
                 "a stream must come from cuda.stream(), or be 0 for the default one, not %.80R", stream);
    return NULL;
}

hd_stream *hd_py_stream_on(hd_device *device, PyObject *stream)
{
    hd_stream *found =
        hd_py_stream_is_unset(stream) ? hd_device_default_stream(device) : hd_py_stream(stream);
    if (!found || hd_stream_device(found) == device)
        return found;
    PyErr_Format(PyExc_ValueError, "the stream belongs to device %d, but the work is on device %d",
                 hd_device_describe(hd_stream_device(found))->ordinal, hd_device_describe(device)->ordinal);
    return NULL;
}

int hd_py_synchronize(hd_stream *stream)
{
    hd_error err;
    hd_status status;
    if (hd_py_await(stream) < 0)
        return -1;
    HD_WITHOUT_GIL(status, hd_stream_wait(stream, &err));
    if (status == HD_OK)
        return hd_py_report_faults(hd_stream_device(stream));
    hd_py_raise(&err);
    return -1;
}

/* It takes `stream` over, even if it fails. */
static PyObject *wrap(PyTypeObject *type, hd_stream *stream, uintptr_t handle, PyObject *owner)
{
    stream_object *self = (stream_object *)type->tp_alloc(type, 0);
    if (!self) {
        hd_stream_free(stream);
        return NULL;
    }
    self->stream = stream;
    self->handle = handle;
    self->owner = Py_XNewRef(owner);
    return (PyObject *)self;
}

PyObject *hd_py_stream_from_handle(hd_device *device, uintptr_t handle, PyObject *owner)
{
    static PyObject *type;
    if (!type) {
        PyObject *module = PyImport_ImportModule("heddle.cuda");
        type = module ? PyObject_GetAttrString(module, "Stream") : NULL;
        Py_XDECREF(module);
    }
    hd_stream *stream = type ? borrow(device, handle) : NULL;
    return stream ? wrap((PyTypeObject *)type, stream, handle, owner) : NULL;
}

/* The driver follows a handle blindly. */
static int read_handle(PyObject *given, const hd_device *device, uintptr_t *handle)
{
    PyObject *integer = PyNumber_Index(given);
    if (!integer)
        return -1;
    void *address = PyLong_AsVoidPtr(integer);
    *handle = (uintptr_t)address;
    bool plausible = !PyErr_Occurred() && (intptr_t)address >= 0 &&
                     (*handle <= HD_STREAM_PER_THREAD || !hd_device_is_gpu(device) ||
                      hd_host_can_read(address, sizeof address));
    if (!plausible)
        PyErr_Format(PyExc_ValueError, "%R is not the handle of a CUDA stream", integer);
    Py_DECREF(integer);
    return plausible ? 0 : -1;
}

static PyObject *stream_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    PyObject *given = Py_None, *owner = NULL;
    int ordinal = -1, nonblocking = false, priority = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O$Oipi:Stream",
                                     (char *[]){"handle", "owner", "device", "nonblocking", "priority", NULL},
                                     &given, &owner, &ordinal, &nonblocking, &priority))
        return NULL;
    hd_device *device = ordinal == -1 ? hd_py_current_device() : hd_py_device_at(ordinal);
    uintptr_t handle;
    if (!device || (given != Py_None && read_handle(given, device, &handle) < 0))
        return NULL;
    hd_stream *stream;
    hd_error err;
    hd_status status = given == Py_None ? hd_stream_new_with(device, !nonblocking, priority, &stream, &err)
                                        : hd_stream_borrow(device, handle, &stream, &err);
    if (status != HD_OK)
        return hd_py_raise(&err);
    return wrap(type, stream, given == Py_None ? hd_stream_handle(stream) : handle, owner);
}

static int stream_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((stream_object *)self)->owner);
    return 0;
}

static void stream_dealloc(PyObject *object)
{
    stream_object *self = (stream_object *)object;
    PyObject_GC_UnTrack(object);
    hd_stream_free(self->stream);
    Py_XDECREF(self->owner);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *stream_int(PyObject *self)
{
    return PyLong_FromSize_t(handle_of(self));
}

static PyObject *get_handle(PyObject *self, void *unused)
{
    return stream_int(self);
}

static PyObject *get_device_id(PyObject *self, void *unused)
{
    return PyLong_FromLong(ordinal_of(self));
}

static PyObject *stream_repr(PyObject *self)
{
    static const char *const defaults[] = {"Default", "Legacy default", "Per-thread default"};
    size_t handle = handle_of(self);
    if (handle <= HD_STREAM_PER_THREAD)
        return PyUnicode_FromFormat("<%s CUDA stream on device %d>", defaults[handle], ordinal_of(self));
    return PyUnicode_FromFormat("<CUDA stream %zu on device %d>", handle, ordinal_of(self));
}

/* The same for both handles of the default stream. */
static uintptr_t identity_of(PyObject *self)
{
    return hd_stream_handle(((stream_object *)self)->stream);
}

static Py_hash_t stream_hash(PyObject *self)
{
    return (Py_hash_t)identity_of(self);
}

static PyObject *stream_compare(PyObject *self, PyObject *other, int operation)
{
    if (!PyObject_TypeCheck(other, &stream_type) || (operation != Py_EQ && operation != Py_NE))
        Py_RETURN_NOTIMPLEMENTED;
    bool same = identity_of(self) == identity_of(other) && ordinal_of(self) == ordinal_of(other);
    return PyBool_FromLong(same == (operation == Py_EQ));
}

static PyObject *synchronize(PyObject *self, PyObject *unused)
{
    hd_stream *stream = stream_of(self);
    return !stream || hd_py_synchronize(stream) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *query(PyObject *self, PyObject *unused)
{
    hd_stream *stream = stream_of(self);
    bool done;
    hd_error err;
    if (!stream)
        return NULL;
    return hd_stream_query(stream, &done, &err) == HD_OK ? PyBool_FromLong(done) : hd_py_raise(&err);
}

static PyObject *follow(PyObject *self, PyObject *other)
{
    hd_stream *stream = stream_of(self), *leader = stream ? hd_py_stream(other) : NULL;
    hd_error err;
    if (!leader)
        return NULL;
    return hd_stream_follow(stream, leader, &err) == HD_OK ? Py_NewRef(Py_None) : hd_py_raise(&err);
}

static PyObject *describe(PyObject *self, PyObject *unused)
{
    hd_stream *stream = stream_of(self);
    bool blocking;
    int priority;
    hd_error err;
    if (!stream)
        return NULL;
    if (hd_stream_describe(stream, &blocking, &priority, &err) != HD_OK)
        return hd_py_raise(&err);
    return Py_BuildValue("(Ni)", PyBool_FromLong(!blocking), priority);
}

static PyObject *protocol(PyObject *self, PyObject *unused)
{
    return Py_BuildValue("(iN)", 0, stream_int(self));
}

static PyMethodDef methods[] = {
    {"synchronize", synchronize, METH_NOARGS,
     "synchronize($self)\n--\n\nWait for the stream's work, and report what the device's kernels raised."},
    {"query", query, METH_NOARGS, "query($self)\n--\n\nWhether all of the stream's work is done."},
    {"__cuda_stream__", protocol, METH_NOARGS,
     "__cuda_stream__($self)\n--\n\nThe version, 0, and the handle."},
    {"_follow", follow, METH_O,
     "_follow($self, leader, /)\n--\n\nMake later work wait for the work so far on `leader`."},
    {"_describe", describe, METH_NOARGS,
     "_describe($self)\n--\n\nWhether it is non-blocking, and its priority."},
    {0},
};

static PyGetSetDef attributes[] = {
    {"handle", get_handle, .doc = "The driver's CUstream as an integer; 0 for the default stream."},
    {"_device_id", get_device_id, .doc = "The number of its device."},
    {0},
};

static PyTypeObject stream_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "heddle._core.Stream",
    .tp_doc = "Stream(handle=None, *, owner=None, device=-1, nonblocking=False, priority=0)\n--\n\n"
              "A queue of work, by default on the current device. With a `handle` it is that stream of the "
              "driver's.",
    .tp_basicsize = sizeof(stream_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = stream_traverse,
    .tp_new = stream_new,
    .tp_dealloc = stream_dealloc,
    .tp_repr = stream_repr,
    .tp_hash = stream_hash,
    .tp_richcompare = stream_compare,
    .tp_as_number = &(PyNumberMethods){.nb_int = stream_int},
    .tp_methods = methods,
    .tp_getset = attributes,
};

int hd_py_add_stream(PyObject *module)
{
    return PyModule_AddType(module, &stream_type);
}
