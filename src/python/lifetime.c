/* Python objects that wait for a stream's work: to be let go of, or to be called. */
#include "python/host.h"

#include "runtime/device.h"
#include "runtime/graph_editing.h"

enum { HELD_SHARE = 8 }; /* of the device's memory: the host may run far ahead of it, dropping arrays */

void hd_py_let_go(void *object)
{
    if (!Py_IsInitialized())
        return;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *type, *value, *traceback; /* a deleter may call Python, which a pending exception would upset */
    PyErr_Fetch(&type, &value, &traceback);
    Py_DECREF((PyObject *)object);
    PyErr_Restore(type, value, traceback);
    PyGILState_Release(state);
}

static bool holds_too_much(hd_device *device, size_t newest)
{
    return hd_device_collect(device) > newest + hd_device_describe(device)->memory_bytes / HELD_SHARE;
}

hd_memory *hd_py_wrap_memory(hd_device *device, hd_memory_kind kind, char *address, size_t size,
                             PyObject *owner)
{
    hd_memory *memory;
    hd_error err;
    hd_status status = HD_OK;
    if (holds_too_much(device, 0) && !hd_device_may_be_captured(device)) {
        HD_WITHOUT_GIL(status, hd_device_wait(device, &err));
        hd_device_collect(device);
    }
    if (status != HD_OK || hd_memory_wrap(device, kind, address, size, owner ? hd_py_let_go : NULL, owner,
                                          &memory, &err) != HD_OK) {
        hd_py_raise(&err);
        return NULL;
    }
    Py_XINCREF(owner);
    return memory;
}

bool hd_py_memory_is_idle(const hd_memory *memory)
{
    hd_device *device = memory->device;
    if (memory->visitors || pthread_mutex_trylock(&device->lock) != 0)
        return false;
    uint64_t asked = UINT64_MAX; /* so that no stream is asked */
    bool done = hd_usage_is_done(device, &memory->usage, &asked);
    hd_device_unlock(device);
    return done;
}

void hd_py_hold(hd_stream *stream, PyObject *object, size_t bytes)
{
    hd_device *device = hd_stream_device(stream);
    bool look;
    if (hd_stream_hold(stream, hd_py_let_go, object, bytes, &look))
        Py_INCREF(object);
    if (look && holds_too_much(device, bytes)) {
        hd_error ignored; /* the next wait reports it */
        hd_status status;
        HD_WITHOUT_GIL(status, hd_stream_wait(stream, &ignored));
        if (status == HD_OK)
            hd_device_collect(device);
    }
}

typedef struct {
    hd_callback base;
    PyObject *function; /* borrowed from the stream's hold on it, so that its arrays die on another thread */
} python_callback;

static void run_python(hd_callback *base, int status)
{
    PyObject *function = ((python_callback *)base)->function;
    free(base);
    if (!Py_IsInitialized())
        return;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(function, "i", status);
    if (!result)
        PyErr_WriteUnraisable(function);
    Py_XDECREF(result);
    PyGILState_Release(state);
}

/* The driver's thread could not call Python once that has begun to shut down. */
static PyObject *wait_for_callbacks(PyObject *self, PyObject *unused)
{
    while (hd_callbacks_pending()) {
        Py_BEGIN_ALLOW_THREADS
        usleep(1000);
        Py_END_ALLOW_THREADS
        if (PyErr_CheckSignals() < 0)
            return NULL;
    }
    Py_RETURN_NONE;
}

static int wait_at_exit(void)
{
    static PyMethodDef definition = {"wait_for_callbacks", wait_for_callbacks, METH_NOARGS, NULL};
    static PyObject *registered;
    PyObject *atexit = registered ? NULL : PyImport_ImportModule("atexit");
    if (atexit)
        registered = PyObject_CallMethod(atexit, "register", "N", PyCFunction_New(&definition, NULL));
    Py_XDECREF(atexit);
    return registered ? 0 : -1;
}

int hd_py_stream_call(hd_stream *stream, PyObject *function)
{
    if (wait_at_exit() < 0)
        return -1;
    python_callback *callback = malloc(sizeof *callback);
    if (!callback) {
        PyErr_NoMemory();
        return -1;
    }
    *callback = (python_callback){{run_python}, function};
    hd_error err;
    if (hd_stream_call(stream, &callback->base, &err) != HD_OK) {
        free(callback);
        return hd_py_fail(&err);
    }
    hd_py_hold(stream, function, 0);
    return 0;
}

static void call_from_graph(void *function)
{
    if (!Py_IsInitialized())
        return;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallNoArgs(function);
    if (!result)
        PyErr_WriteUnraisable(function);
    Py_XDECREF(result);
    PyGILState_Release(state);
}

int hd_py_stream_add_call(hd_stream *stream, PyObject *function)
{
    hd_error err;
    if (wait_at_exit() < 0)
        return -1;
    if (hd_stream_add_call(stream, call_from_graph, function, &err) != HD_OK)
        return hd_py_fail(&err);
    hd_py_hold(stream, function, 0);
    return 0;
}
