/* Finds the capture that work on no named stream belongs in. The driver cannot be asked whether a thread is
 * capturing, so each library that can capture is asked for its current stream. */
#include "python/graph.h"

/* How one library is asked. Each launch asks, so a function in C is used where the library has one. */
typedef struct {
    const hd_dl_table *table;
    intptr_t (*function)(int hardware);
    PyObject *getter; /* it gives a handle, or an object that has one as `ptr` */
} library;

enum { MOST_LIBRARIES = 2 };
static const char CYTHON_SIGNATURE[] = "intptr_t (int)";

static library libraries[MOST_LIBRARIES];
static int library_count;

/* `ways` lists what the library offers, from the quickest to a Python function. */
static library choose_way(PyObject *ways)
{
    library found = {0};
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(ways); i++) {
        PyObject *way = PyTuple_GET_ITEM(ways, i);
        if (PyType_Check(way) && !found.table)
            found.table = hd_py_exchange_table((PyTypeObject *)way);
        else if (PyCapsule_IsValid(way, CYTHON_SIGNATURE))
            memcpy((void *)&found.function, (void *)&(void *){PyCapsule_GetPointer(way, CYTHON_SIGNATURE)},
                   sizeof found.function);
        else if (!PyType_Check(way) && PyCallable_Check(way))
            found.getter = way;
    }
    return found;
}

/* It looks again only when the number of loaded modules has changed. */
static void find_libraries(void)
{
    static PyObject *modules, *kept;
    static Py_ssize_t module_count;
    modules = modules ? modules : Py_NewRef(PyImport_GetModuleDict());
    if (!PyDict_Check(modules) || PyDict_GET_SIZE(modules) == module_count)
        return;
    PyObject *helpers = PyImport_ImportModule("heddle._libraries");
    PyObject *found = helpers ? PyObject_CallMethod(helpers, "ways_to_current_streams", NULL) : NULL;
    Py_XDECREF(helpers);
    module_count = PyDict_GET_SIZE(modules);
    if (!found) {
        PyErr_Clear();
        return;
    }
    for (library_count = 0; library_count < PyList_GET_SIZE(found) && library_count < MOST_LIBRARIES;
         library_count++)
        libraries[library_count] = choose_way(PyList_GET_ITEM(found, library_count));
    Py_XSETREF(kept, found);
}

static intptr_t ask_in_python(PyObject *getter, int hardware)
{
    PyObject *answer = PyObject_CallFunction(getter, "i", hardware);
    if (answer && !PyLong_Check(answer))
        Py_SETREF(answer, PyObject_GetAttrString(answer, "ptr"));
    intptr_t handle = answer ? PyLong_AsSsize_t(answer) : -1;
    Py_XDECREF(answer);
    return handle;
}

/* A library that cannot answer is not capturing. */
static uintptr_t ask(library asked, int hardware)
{
    void *stream = NULL;
    intptr_t handle = 0;
    if (asked.table)
        handle = asked.table->current_stream(HD_DL_CUDA, hardware, &stream) == 0 ? (intptr_t)stream : -1;
    else if (asked.function)
        handle = asked.function(hardware);
    else if (asked.getter)
        handle = ask_in_python(asked.getter, hardware);
    if (handle != -1)
        return (uintptr_t)handle;
    PyErr_Clear();
    return 0;
}

uintptr_t hd_py_captured_stream(hd_device *device)
{
    find_libraries();
    const hd_device_info *info = hd_device_describe(device);
    /* Those libraries work in a GPU's primary context, which only its first device has. */
    for (int i = 0; i < library_count && info->ordinal == info->hardware; i++) {
        uintptr_t handle = ask(libraries[i], info->hardware);
        if (handle > HD_STREAM_LEGACY && hd_handle_is_captured(device, handle))
            return handle;
    }
    return 0;
}
