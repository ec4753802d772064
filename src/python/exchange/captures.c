/* Finds the capture that work on no named stream belongs in. The driver cannot be asked whether a thread is
 * capturing, so each library that can capture is asked for its current stream. */
#include "python/graph.h"

/* A tuple of functions from a GPU's number to a stream, or NULL. It is borrowed, and is found anew whenever
 * the number of loaded modules has changed. */
static PyObject *stream_getters(void)
{
    static PyObject *getters;
    static Py_ssize_t module_count;
    PyObject *modules = PyImport_GetModuleDict();
    if (!PyDict_Check(modules) || PyDict_GET_SIZE(modules) == module_count)
        return getters;
    PyObject *helpers = PyImport_ImportModule("heddle._libraries");
    PyObject *found = helpers ? PyObject_CallMethod(helpers, "stream_getters", NULL) : NULL;
    Py_XDECREF(helpers);
    module_count = PyDict_GET_SIZE(modules);
    if (found)
        Py_XSETREF(getters, found);
    else
        PyErr_Clear();
    return getters;
}

/* PyTorch answers with a handle, and CuPy with an object. A library that cannot answer is not capturing. */
static uintptr_t ask(PyObject *getter, int hardware)
{
    static PyObject *ptr;
    ptr = ptr ? ptr : PyUnicode_InternFromString("ptr");
    PyObject *number = ptr ? PyLong_FromLong(hardware) : NULL;
    PyObject *answer = number ? PyObject_CallOneArg(getter, number) : NULL;
    if (answer && !PyLong_Check(answer))
        Py_SETREF(answer, PyObject_GetAttr(answer, ptr));
    uintptr_t handle = answer ? PyLong_AsSize_t(answer) : UINTPTR_MAX;
    Py_XDECREF(answer);
    Py_XDECREF(number);
    if (handle != UINTPTR_MAX)
        return handle;
    PyErr_Clear();
    return 0;
}

uintptr_t hd_py_captured_stream(hd_device *device)
{
    PyObject *getters = Py_XNewRef(stream_getters());
    const hd_device_info *info = hd_device_describe(device);
    uintptr_t found = 0;
    /* Those libraries work in a GPU's primary context, which only its first device has. */
    for (Py_ssize_t i = 0;
         getters && !found && info->ordinal == info->hardware && i < PyTuple_GET_SIZE(getters); i++) {
        uintptr_t handle = ask(PyTuple_GET_ITEM(getters, i), info->hardware);
        found = handle > HD_STREAM_LEGACY && hd_handle_is_captured(device, handle) ? handle : 0;
    }
    Py_XDECREF(getters);
    return found;
}
