/* Keeping Python objects alive for work that is still running. */
#include "python/host.h"

enum { HELD_SHARE = 8 }; /* of the device's memory: the host may run far ahead of it, dropping arrays */

static void let_go(void *object)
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
    if (holds_too_much(device, 0)) {
        HD_WITHOUT_GIL(status, hd_device_wait(device, &err));
        hd_device_collect(device);
    }
    if (status != HD_OK ||
        hd_memory_wrap(device, kind, address, size, owner ? let_go : NULL, owner, &memory, &err) != HD_OK) {
        hd_py_raise(&err);
        return NULL;
    }
    Py_XINCREF(owner);
    return memory;
}

void hd_py_hold(hd_stream *stream, PyObject *object, size_t bytes)
{
    hd_device *device = hd_stream_device(stream);
    bool look;
    if (hd_stream_hold(stream, let_go, object, bytes, &look))
        Py_INCREF(object);
    if (look && holds_too_much(device, bytes)) {
        hd_error ignored; /* the next wait reports it */
        hd_status status;
        HD_WITHOUT_GIL(status, hd_stream_wait(stream, &ignored));
        if (status == HD_OK)
            hd_device_collect(device);
    }
}
