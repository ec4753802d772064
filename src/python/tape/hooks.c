/* Each thread's recorder, and the watchers of memory. */
#include "python/tape/launch.h"

#include "python/array/array.h"
#include "python/operators/scope.h"
#include "python/tape/spans.h"

int hd_py_taping;

/* A recorder; or False while a tape does work of its own, which concerns no watcher either; or NULL. */
static _Thread_local PyObject *current;
/* By the address of an hd_memory, a list of functions. Each is called with the array, and the stream that
 * is about to write it or else False. */
static PyObject *watchers;

PyObject *hd_py_find_recorder(void)
{
    return current == Py_False ? NULL : current;
}

PyObject *hd_py_tape_stream(hd_stream *stream)
{
    hd_device *device = hd_stream_device(stream);
    /* In an operator's scope the host has device arrays, and so needs a stream. */
    return hd_device_describe(device)->ordinal == HD_HOST_ORDINAL && !hd_py_current_scope()
               ? Py_NewRef(Py_None)
               : hd_py_stream_from_handle(device, hd_stream_handle(stream), NULL);
}

static PyObject *key_of(const hd_py_array *array)
{
    return PyLong_FromVoidPtr(array->memory);
}

int hd_py_tell_watchers(PyObject *array, hd_stream *stream, const hd_py_array *exposed)
{
    array = exposed ? (PyObject *)exposed : array;
    if (current == Py_False || !hd_py_is_array_or_record(array))
        return 0;
    PyObject *key = key_of((hd_py_array *)array),
             *found = key ? PyDict_GetItemWithError(watchers, key) : NULL;
    Py_XDECREF(key);
    if (!found)
        return PyErr_Occurred() ? -1 : 0;
    PyObject *functions = PyList_AsTuple(found),
             *writer = exposed ? Py_NewRef(Py_False) : hd_py_tape_stream(stream);
    int status = functions && writer ? 0 : -1;
    for (Py_ssize_t i = 0; status == 0 && i < PyTuple_GET_SIZE(functions); i++) {
        PyObject *done = PyObject_CallFunctionObjArgs(PyTuple_GET_ITEM(functions, i), array, writer, NULL);
        status = done ? 0 : -1;
        Py_XDECREF(done);
    }
    Py_XDECREF(writer);
    Py_XDECREF(functions);
    return status;
}

static bool records(const PyObject *recorder)
{
    return recorder && recorder != Py_False;
}

PyObject *hd_py_swap_recorder(PyObject *recorder)
{
    PyObject *previous = current;
    current = recorder;
    hd_py_taping += records(current) - records(previous);
    return previous;
}

static PyObject *set_recorder(PyObject *module, PyObject *recorder)
{
    PyObject *previous = hd_py_swap_recorder(recorder == Py_None ? NULL : Py_NewRef(recorder));
    return previous ? previous : Py_NewRef(Py_None);
}

static PyObject *get_recorder(PyObject *module, PyObject *unused)
{
    return Py_NewRef(records(current) ? current : Py_None);
}

/* The watcher holds the memory meanwhile, so its key cannot come to mean another block. */
int hd_py_set_watch(PyObject *key, PyObject *function, bool on)
{
    PyObject *empty = PyList_New(0), *functions = empty ? PyDict_SetDefault(watchers, key, empty) : NULL;
    hd_py_taping += functions && functions == empty;
    Py_XDECREF(empty);
    if (!functions || on)
        return functions ? PyList_Append(functions, function) : -1;
    Py_ssize_t place = PySequence_Index(functions, function);
    if (place < 0 || PySequence_DelItem(functions, place) < 0)
        return -1;
    if (PyList_GET_SIZE(functions))
        return 0;
    hd_py_taping--;
    return PyDict_DelItem(watchers, key);
}

static PyObject *unwatch(PyObject *module, PyObject *args)
{
    PyObject *key, *function;
    if (!PyArg_ParseTuple(args, "O!O", &PyLong_Type, &key, &function) ||
        hd_py_set_watch(key, function, false) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static bool is_in_package(const char *module, const char *package)
{
    size_t length = strlen(package);
    return strncmp(module, package, length) == 0 && (module[length] == '.' || !module[length]);
}

static bool is_inner(PyFrameObject *frame)
{
    PyObject *globals = PyFrame_GetGlobals(frame), *name = PyDict_GetItemString(globals, "__name__");
    const char *module = name && PyUnicode_Check(name) ? PyUnicode_AsUTF8(name) : NULL;
    bool found = module && (is_in_package(module, "heddle") || is_in_package(module, "torch"));
    PyErr_Clear();
    Py_DECREF(globals);
    return found;
}

static PyObject *find_caller(PyObject *module, PyObject *unused)
{
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef(PyEval_GetFrame()), *outer;
    if (!frame)
        return PyUnicode_FromString("an unknown line");
    while (is_inner(frame) && (outer = PyFrame_GetBack(frame)))
        Py_SETREF(frame, outer);
    PyCodeObject *code = PyFrame_GetCode(frame);
    PyObject *text = PyUnicode_FromFormat("File \"%U\", line %d, in %U", code->co_filename,
                                          PyFrame_GetLineNumber(frame), code->co_name);
    Py_DECREF(code);
    Py_DECREF(frame);
    return text;
}

static PyMethodDef functions[] = {
    {"find_caller", find_caller, METH_NOARGS,
     "The nearest line outside heddle and PyTorch, as a message shows it."},
    {"set_recorder", set_recorder, METH_O,
     "Gives the thread's work to a recorder, or with None to none, or with False hides it from watchers too. "
     "Returns the previous setting."},
    {"get_recorder", get_recorder, METH_NOARGS, "The thread's recorder, or None."},
    {"unwatch", unwatch, METH_VARARGS, "Removes a watcher of a block of memory, by its key."},
    {0},
};

int hd_py_add_tape(PyObject *module)
{
    watchers = PyDict_New();
    bool failed = !watchers || PyModule_AddFunctions(module, functions) < 0 ||
                  PyModule_AddFunctions(module, hd_py_tape_memory_functions) < 0 ||
                  PyModule_AddType(module, &hd_py_anchor_type) < 0 ||
                  PyModule_AddType(module, &hd_py_region_type) < 0 ||
                  PyModule_AddType(module, &hd_py_span_type) < 0 ||
                  PyModule_AddType(module, &hd_py_spans_type) < 0 ||
                  PyModule_AddType(module, &hd_py_taped_launch_type) < 0 ||
                  PyModule_AddType(module, &hd_py_derived_program_type) < 0;
    return failed ? -1 : 0;
}
