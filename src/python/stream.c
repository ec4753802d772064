/* The Stream type. Each front adds its own spellings in a subclass. */
#include "python/host.h"

typedef struct {
    PyObject_HEAD
    hd_stream *stream;
} stream_object;

static PyTypeObject stream_type;

static hd_stream *stream_of(PyObject *self)
{
    return ((stream_object *)self)->stream;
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
    HD_WITHOUT_GIL(status, hd_stream_wait(stream, &err));
    if (status == HD_OK)
        return hd_py_report_faults(hd_stream_device(stream));
    hd_py_raise(&err);
    return -1;
}

static PyObject *stream_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    int is_default = false;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|$p:Stream", (char *[]){"default", NULL}, &is_default))
        return NULL;
    hd_device *device = hd_py_current_device();
    if (!device)
        return NULL;
    hd_stream *stream = hd_device_default_stream(device);
    hd_error err;
    if (!is_default && hd_stream_new(device, &stream, &err) != HD_OK)
        return hd_py_raise(&err);
    stream_object *self = (stream_object *)type->tp_alloc(type, 0);
    if (self)
        self->stream = stream;
    else
        hd_stream_free(stream);
    return (PyObject *)self;
}

static void stream_dealloc(PyObject *self)
{
    hd_stream_free(stream_of(self));
    Py_TYPE(self)->tp_free(self);
}

static PyObject *stream_int(PyObject *self)
{
    return PyLong_FromSize_t(hd_stream_handle(stream_of(self)));
}

static PyObject *get_handle(PyObject *self, void *unused)
{
    return stream_int(self);
}

static PyObject *stream_repr(PyObject *self)
{
    size_t handle = hd_stream_handle(stream_of(self));
    int device = hd_device_describe(hd_stream_device(stream_of(self)))->ordinal;
    return handle ? PyUnicode_FromFormat("<CUDA stream %zu on device %d>", handle, device)
                  : PyUnicode_FromFormat("<Default CUDA stream on device %d>", device);
}

static Py_hash_t stream_hash(PyObject *self)
{
    return (Py_hash_t)((uintptr_t)stream_of(self) / sizeof(void *));
}

static PyObject *stream_compare(PyObject *self, PyObject *other, int operation)
{
    if (!PyObject_TypeCheck(other, &stream_type) || (operation != Py_EQ && operation != Py_NE))
        Py_RETURN_NOTIMPLEMENTED;
    return PyBool_FromLong((stream_of(self) == stream_of(other)) == (operation == Py_EQ));
}

static PyObject *synchronize(PyObject *self, PyObject *unused)
{
    return hd_py_synchronize(stream_of(self)) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"synchronize", synchronize, METH_NOARGS,
     "synchronize($self)\n--\n\nWait for the stream's work, and report what the device's kernels raised."},
    {0},
};

static PyGetSetDef attributes[] = {
    {"handle", get_handle, .doc = "The driver's CUstream as an integer; 0 for the default stream."},
    {0},
};

static PyTypeObject stream_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "heddle._core.Stream",
    .tp_doc = "Stream(*, default=False)\n--\n\nA queue of work on the current device.",
    .tp_basicsize = sizeof(stream_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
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
