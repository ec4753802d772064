/* The Stream type. Each front adds its own spellings in a subclass. */
#include "python/graph.h"

#include "python/operators/scope.h"

typedef struct {
    PyObject_HEAD
    hd_stream *stream; /* NULL for a default stream of whichever device the work is on */
    uintptr_t handle;  /* as it was given: the default stream has two */
    bool borrowed, unchecked;
    PyObject *owner; /* of a borrowed handle, or NULL */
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

static hd_device *device_of(PyObject *self)
{
    const hd_stream *stream = ((stream_object *)self)->stream;
    return stream ? hd_stream_device(stream) : hd_py_current_device();
}

/* `device` decides only for a stream that has none of its own, and may be NULL for the current one. */
static hd_stream *resolve(PyObject *object, hd_device *device)
{
    const stream_object *self = (stream_object *)object;
    if (self->stream && self->handle != HD_STREAM_PER_THREAD)
        return self->stream;
    if (self->stream || !device)
        device = device_of(object);
    if (!device)
        return NULL;
    return self->handle == HD_STREAM_PER_THREAD ? this_threads_stream(device)
                                                : hd_device_default_stream(device);
}

int hd_py_check_handle(const hd_device *device, uintptr_t handle)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (handle <= HD_STREAM_PER_THREAD || !hd_device_is_gpu(device) || hd_host_can_read((void *)handle, 1))
        return 0;
    PyErr_Format(PyExc_ValueError, "%zu is not the handle of a CUDA stream", handle);
    return -1;
}

/* A handle is checked at its first use, since programs wrap some that they never use. */
static hd_stream *stream_on(PyObject *object, hd_device *device)
{
    stream_object *self = (stream_object *)object;
    if (self->unchecked && hd_py_check_handle(device_of(object), self->handle) < 0)
        return NULL;
    self->unchecked = false;
    return resolve(object, device);
}

static hd_stream *stream_of(PyObject *self)
{
    hd_stream *stream = stream_on(self, NULL);
    const hd_py_scope *scope = hd_py_current_scope();
    /* A wait within a recording scope finds an idle stream, and nothing can see that the work is to come. */
    return stream && scope && !scope->records ? hd_py_scope_stream(scope, stream) : stream;
}

static int read_handle(PyObject *given, uintptr_t *handle)
{
    PyObject *integer = PyNumber_Index(given);
    *handle = integer ? PyLong_AsSize_t(integer) : 0;
    if (integer && PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "%R is not the handle of a CUDA stream", integer);
    Py_XDECREF(integer);
    return PyErr_Occurred() ? -1 : 0;
}

/* The caller only borrows the stream, so the most recent ones are kept here. */
static hd_stream *keep_for_a_while(hd_device *device, uintptr_t handle)
{
    static hd_stream *kept[64];
    static int next;
    if (handle == HD_STREAM_PER_THREAD)
        return this_threads_stream(device);
    for (int i = 0; i < HD_COUNT(kept) && kept[i]; i++)
        if (hd_stream_handle(kept[i]) == handle && hd_stream_device(kept[i]) == device)
            return kept[i];
    hd_stream *stream = hd_py_check_handle(device, handle) < 0 ? NULL : borrow(device, handle);
    if (!stream || !hd_stream_is_borrowed(stream)) { /* ours has an owner already */
        if (stream)
            hd_stream_free(stream);
        return stream;
    }
    hd_stream *oldest = kept[next];
    kept[next] = stream;
    next = (next + 1) % HD_COUNT(kept);
    if (oldest)
        hd_stream_free(oldest);
    return stream;
}

/* By the __cuda_stream__ protocol, or as CuPy and PyTorch named a handle before they had it. */
static PyObject *ask_for_handle(PyObject *stream)
{
    static const char *const attributes[] = {"cuda_stream", "ptr"};
    static const char hint_for_integer[] =
        "\n  hint: shared memory comes after the stream, as in kernel[blocks, threads, 0, size]; and "
        "cuda.external_stream() takes a driver's handle";
    if (!PyObject_HasAttrString(stream, "__cuda_stream__")) {
        for (int i = 0; i < HD_COUNT(attributes); i++)
            if (PyObject_HasAttrString(stream, attributes[i]) && PyObject_HasAttrString(stream, "wait_event"))
                return PyObject_GetAttrString(stream, attributes[i]);
        return PyErr_Format(PyExc_TypeError,
                            "a stream must come from cuda.stream(), have __cuda_stream__, or be 0 for the "
                            "default one, not %.80R%s",
                            stream, PyLong_Check(stream) ? hint_for_integer : "");
    }
    PyObject *answer = PyObject_GetAttrString(stream, "__cuda_stream__");
    if (answer && PyCallable_Check(answer))
        Py_SETREF(answer, PyObject_CallNoArgs(answer));
    if (!answer)
        return NULL;
    bool is_pair = PyTuple_Check(answer) && PyTuple_GET_SIZE(answer) == 2;
    if (is_pair && PyLong_Check(PyTuple_GET_ITEM(answer, 0)) &&
        PyObject_Not(PyTuple_GET_ITEM(answer, 0)) == 1)
        Py_SETREF(answer, Py_NewRef(PyTuple_GET_ITEM(answer, 1)));
    else
        Py_SETREF(answer,
                  PyErr_Format(PyExc_TypeError, "__cuda_stream__ must give (0, handle), not %.80R", answer));
    return answer;
}

static hd_stream *find_named(PyObject *stream, hd_device *device)
{
    bool is_unset = hd_py_stream_is_unset(stream);
    if (!is_unset && PyObject_TypeCheck(stream, &stream_type))
        return stream_on(stream, device);
    if (!device && !(device = hd_py_current_device()))
        return NULL;
    if (is_unset)
        return hd_device_default_stream(device);
    PyObject *given = ask_for_handle(stream);
    uintptr_t handle;
    hd_stream *found = given && read_handle(given, &handle) == 0 ? keep_for_a_while(device, handle) : NULL;
    Py_XDECREF(given);
    return found;
}

/* Work on the default stream would run at once, and be left out of another library's graph. */
static hd_stream *find(PyObject *object, hd_device *device)
{
    hd_stream *stream = find_named(object, device);
    const hd_py_scope *scope = hd_py_current_scope();
    if (stream && scope)
        return hd_py_scope_stream(scope, stream);
    device = stream ? hd_stream_device(stream) : NULL;
    if (!stream || hd_stream_handle(stream) || !hd_device_is_gpu(device))
        return stream;
    uintptr_t captured = hd_py_captured_stream(device);
    return captured && !hd_stream_recording(stream) ? keep_for_a_while(device, captured) : stream;
}

static uintptr_t handle_of(PyObject *self)
{
    return ((stream_object *)self)->handle;
}

bool hd_py_stream_is_unset(PyObject *stream)
{
    return !stream || stream == Py_None || (PyLong_Check(stream) && PyObject_Not(stream));
}

hd_stream *hd_py_stream(PyObject *stream)
{
    return find(stream, NULL);
}

hd_stream *hd_py_stream_on(hd_device *device, PyObject *stream)
{
    hd_stream *found = find(stream, device);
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
    HD_WITHOUT_GIL(status, hd_stream_await(stream, &err));
    if (status == HD_OK)
        return hd_py_report_faults(hd_stream_device(stream));
    hd_py_raise(&err);
    return -1;
}

int hd_py_synchronize_if_live(hd_stream *stream)
{
    return hd_stream_is_deferred(stream) ? 0 : hd_py_synchronize(stream);
}

/* It takes `stream` over, even if it fails. */
static PyObject *wrap(PyTypeObject *type, hd_stream *stream, uintptr_t handle, PyObject *owner)
{
    stream_object *self = (stream_object *)type->tp_alloc(type, 0);
    if (!self) {
        if (stream)
            hd_stream_free(stream);
        return NULL;
    }
    self->stream = stream;
    self->handle = handle;
    self->borrowed = true;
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

/* Borrowed. It is not that device's default stream, so that a capture on it leaves the host's ufuncs alone.
 */
static PyObject *host_stream_object(void)
{
    static PyObject *kept;
    hd_device *host;
    hd_stream *stream;
    hd_error err;
    if (kept)
        return kept;
    if (hd_device_get_host(true, &host, &err) != HD_OK || hd_stream_new(host, &stream, &err) != HD_OK)
        return hd_py_raise(&err);
    return kept = wrap(&stream_type, stream, hd_stream_handle(stream), NULL);
}

hd_stream *hd_py_stream_or_host(PyObject *native)
{
    native = native == Py_None ? host_stream_object() : native;
    return native ? hd_py_stream(native) : NULL;
}

static PyObject *stream_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    PyObject *given = Py_None, *owner = NULL;
    int ordinal = -1, nonblocking = false, priority = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O$Oipi:Stream",
                                     (char *[]){"handle", "owner", "device", "nonblocking", "priority", NULL},
                                     &given, &owner, &ordinal, &nonblocking, &priority))
        return NULL;
    uintptr_t handle = 0;
    bool borrowed = given != Py_None;
    if (borrowed && read_handle(given, &handle) < 0)
        return NULL;
    hd_stream *stream = NULL;
    if (!borrowed || handle > HD_STREAM_PER_THREAD || ordinal != -1) {
        hd_device *device = ordinal == -1 ? hd_py_current_device() : hd_py_device_at(ordinal);
        hd_error err;
        if (!device)
            return NULL;
        if ((borrowed ? hd_stream_borrow(device, handle, &stream, &err)
                      : hd_stream_new_with(device, !nonblocking, priority, &stream, &err)) != HD_OK)
            return hd_py_raise(&err);
    }
    stream_object *self =
        (stream_object *)wrap(type, stream, borrowed ? handle : hd_stream_handle(stream), owner);
    if (self)
        self->borrowed = self->unchecked = handle > HD_STREAM_PER_THREAD;
    return (PyObject *)self;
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
    if (self->stream)
        hd_stream_free(self->stream);
    Py_XDECREF(self->owner);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *stream_int(PyObject *self)
{
    hd_stream *stream = ((stream_object *)self)->stream;
    hd_error err;
    return stream && hd_stream_expose(stream, &err) != HD_OK ? hd_py_raise(&err)
                                                             : PyLong_FromSize_t(handle_of(self));
}

static PyObject *get_handle(PyObject *self, void *unused)
{
    return stream_int(self);
}

static int ordinal_of(PyObject *self)
{
    const hd_device *device = device_of(self);
    return device ? hd_device_describe(device)->ordinal : -1;
}

static PyObject *get_device_id(PyObject *self, void *unused)
{
    int ordinal = ordinal_of(self);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(ordinal);
}

static PyObject *get_external(PyObject *self, void *unused)
{
    return PyBool_FromLong(((stream_object *)self)->borrowed);
}

static PyObject *stream_repr(PyObject *self)
{
    static const char *const defaults[] = {"Default", "Legacy default", "Per-thread default"};
    size_t handle = handle_of(self);
    if (handle <= HD_STREAM_PER_THREAD)
        return PyUnicode_FromFormat("<%s CUDA stream>", defaults[handle]);
    return PyUnicode_FromFormat("<%sCUDA stream %zu on device %d>",
                                ((stream_object *)self)->borrowed ? "External " : "", handle,
                                ordinal_of(self));
}

/* The same for both handles of the default stream. */
static uintptr_t identity_of(PyObject *self)
{
    return handle_of(self) == HD_STREAM_LEGACY ? 0 : handle_of(self);
}

static Py_hash_t stream_hash(PyObject *self)
{
    return (Py_hash_t)(identity_of(self) >> 1);
}

static PyObject *stream_compare(PyObject *self, PyObject *other, int operation)
{
    if (!PyObject_TypeCheck(other, &stream_type) || (operation != Py_EQ && operation != Py_NE))
        Py_RETURN_NOTIMPLEMENTED;
    bool both_bound = ((stream_object *)self)->stream && ((stream_object *)other)->stream;
    bool same =
        identity_of(self) == identity_of(other) && (!both_bound || ordinal_of(self) == ordinal_of(other));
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

static PyObject *call(PyObject *self, PyObject *function)
{
    hd_stream *stream = stream_of(self);
    return !stream || hd_py_stream_call(stream, function) < 0 ? NULL : Py_NewRef(Py_None);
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
    {"_call", call, METH_O,
     "_call($self, function, /)\n--\n\nCall function(status) between earlier and later work."},
    {"_describe", describe, METH_NOARGS,
     "_describe($self)\n--\n\nWhether it is non-blocking, and its priority."},
    {0},
};

static PyGetSetDef attributes[] = {
    {"handle", get_handle, .doc = "The driver's CUstream as an integer; 0 for the default stream."},
    {"external", get_external, .doc = "Whether it wraps a handle that another library gave."},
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

static PyObject *stream_handle(PyObject *module, PyObject *given)
{
    const hd_stream *stream = hd_py_stream(given);
    return stream ? PyLong_FromSize_t(hd_stream_handle(stream)) : NULL;
}

static PyObject *host_stream(PyObject *module, PyObject *unused)
{
    return Py_XNewRef(host_stream_object());
}

static PyMethodDef functions[] = {
    {"host_stream", host_stream, METH_NOARGS, "The stream of Warp's device \"cpu\"."},
    {"stream_handle", stream_handle, METH_O, "The CUstream of anything that stands for a stream."},
    {0},
};

int hd_py_add_stream(PyObject *module)
{
    return PyModule_AddType(module, &stream_type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
