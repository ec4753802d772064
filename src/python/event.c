/* The Event type. */
#include "python/host.h"

typedef struct {
    PyObject_HEAD
    hd_event *event;
} event_object;

static PyTypeObject event_type;

static hd_event *event_of(PyObject *self)
{
    return ((event_object *)self)->event;
}

static PyObject *wrap(PyTypeObject *type, hd_status status, hd_event *event, const hd_error *err)
{
    if (status != HD_OK)
        return hd_py_raise(err);
    event_object *self = (event_object *)type->tp_alloc(type, 0);
    if (self)
        self->event = event;
    else
        hd_event_free(event);
    return (PyObject *)self;
}

static PyObject *event_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    int timing = true, ordinal = -1;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|p$i:Event", (char *[]){"timing", "device", NULL},
                                     &timing, &ordinal))
        return NULL;
    hd_device *device = ordinal == -1 ? hd_py_current_device() : hd_py_device_at(ordinal);
    if (!device)
        return NULL;
    hd_event *event = NULL;
    hd_error err;
    hd_status status = hd_event_new(device, timing, &event, &err);
    return wrap(type, status, event, &err);
}

static PyObject *shareable(PyTypeObject *type, PyObject *ordinal)
{
    hd_device *device;
    if (!hd_py_read_device(ordinal, &device))
        return NULL;
    hd_event *event = NULL;
    hd_ipc_handle handle;
    hd_error err;
    hd_status status = hd_ipc_event_new(device, &event, &handle, &err);
    return Py_BuildValue("(Ny#)", wrap(type, status, event, &err), handle.bytes, (Py_ssize_t)sizeof handle);
}

static PyObject *opened(PyTypeObject *type, PyObject *args)
{
    hd_device *device;
    hd_ipc_handle handle;
    if (!PyArg_ParseTuple(args, "O&O&", hd_py_read_device, &device, hd_py_read_ipc_handle, &handle))
        return NULL;
    hd_event *event = NULL;
    hd_error err;
    hd_status status = hd_ipc_event_open(device, &handle, &event, &err);
    return wrap(type, status, event, &err);
}

static void event_dealloc(PyObject *self)
{
    hd_event_free(event_of(self));
    Py_TYPE(self)->tp_free(self);
}

static PyObject *record(PyObject *self, PyObject *args, PyObject *kwargs)
{
    PyObject *given = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O:record", (char *[]){"stream", NULL}, &given))
        return NULL;
    hd_stream *stream = hd_py_stream_on(hd_event_device(event_of(self)), given);
    if (!stream)
        return NULL;
    hd_error err;
    return hd_event_record(event_of(self), stream, &err) == HD_OK ? Py_NewRef(Py_None) : hd_py_raise(&err);
}

static PyObject *precede(PyObject *self, PyObject *args, PyObject *kwargs)
{
    PyObject *given = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O:wait", (char *[]){"stream", NULL}, &given))
        return NULL;
    hd_stream *stream = hd_py_stream(given);
    if (!stream)
        return NULL;
    hd_error err;
    return hd_stream_wait_event(event_of(self), stream, &err) == HD_OK ? Py_NewRef(Py_None)
                                                                       : hd_py_raise(&err);
}

static PyObject *query(PyObject *self, PyObject *unused)
{
    bool done;
    hd_error err;
    return hd_event_query(event_of(self), &done, &err) == HD_OK ? PyBool_FromLong(done) : hd_py_raise(&err);
}

static PyObject *synchronize(PyObject *self, PyObject *unused)
{
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_event_await(event_of(self), &err));
    if (status != HD_OK)
        return hd_py_raise(&err);
    return hd_py_report_faults(hd_event_device(event_of(self))) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *elapsed_time(PyObject *self, PyObject *args, PyObject *kwargs)
{
    PyObject *end;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!:elapsed_time", (char *[]){"evtend", NULL}, &event_type,
                                     &end))
        return NULL;
    float milliseconds;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_event_elapsed(event_of(self), event_of(end), &milliseconds, &err));
    if (status != HD_OK)
        return hd_py_raise(&err);
    return hd_py_report_faults(hd_event_device(event_of(self))) < 0 ? NULL : PyFloat_FromDouble(milliseconds);
}

static PyObject *get_handle(PyObject *self, void *unused)
{
    return PyLong_FromSize_t(hd_event_handle(event_of(self)));
}

static PyObject *get_device_id(PyObject *self, void *unused)
{
    return PyLong_FromLong(hd_device_describe(hd_event_device(event_of(self)))->ordinal);
}

static PyGetSetDef attributes[] = {
    {"handle", get_handle, .doc = "The driver's CUevent as an integer."},
    {"_device_id", get_device_id, .doc = "The number of its device."},
    {0},
};

static PyMethodDef methods[] = {
    {"record", HD_METHOD(record), METH_VARARGS | METH_KEYWORDS,
     "record($self, stream=0)\n--\n\nMark the point that `stream` has been given work up to."},
    {"wait", HD_METHOD(precede), METH_VARARGS | METH_KEYWORDS,
     "wait($self, stream=0)\n--\n\nMake later work on `stream` wait for the event. The caller does not "
     "wait."},
    {"query", query, METH_NOARGS, "query($self)\n--\n\nWhether the work before the event is done."},
    {"synchronize", synchronize, METH_NOARGS,
     "synchronize($self)\n--\n\nWait for the event, and report what the device's kernels raised."},
    {"elapsed_time", HD_METHOD(elapsed_time), METH_VARARGS | METH_KEYWORDS,
     "elapsed_time($self, evtend)\n--\n\nThe milliseconds from this event to `evtend`. It waits for both."},
    {"_shareable", HD_METHOD(shareable), METH_O | METH_CLASS, "A new event of a device, and its IPC handle."},
    {"_opened", HD_METHOD(opened), METH_VARARGS | METH_CLASS,
     "_opened($type, device, ipc_handle, /)\n--\n\nAnother process's event."},
    {0},
};

static PyTypeObject event_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "heddle._core.Event",
    .tp_doc = "Event(timing=True, *, device=-1)\n--\n\nA point in a stream's work, to wait for or to time.",
    .tp_basicsize = sizeof(event_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_getset = attributes,
    .tp_new = event_new,
    .tp_dealloc = event_dealloc,
    .tp_methods = methods,
};

int hd_py_add_event(PyObject *module)
{
    return PyModule_AddType(module, &event_type);
}
