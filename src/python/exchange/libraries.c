/* What no protocol covers: PyTorch's count of the writes to a tensor, and the current stream of a library
 * that has no exchange table. heddle/_libraries.py makes the calls that differ between their versions. */
#include "python/graph.h"

/* Borrowed from `*kept`, which holds it from the first call on. */
static PyObject *helper(PyObject **kept, const char *name)
{
    PyObject *module = *kept ? NULL : PyImport_ImportModule("heddle._libraries");
    if (module)
        Py_XSETREF(*kept, PyObject_GetAttrString(module, name));
    Py_XDECREF(module);
    return *kept;
}

/* By name, so that PyTorch is never imported. Before 2.2 its base class had a leading underscore. */
bool hd_py_is_pytorch_tensor(PyObject *object)
{
    for (const PyTypeObject *type = Py_TYPE(object); type; type = type->tp_base)
        if (type->tp_name[0] == 't' && (strcmp(type->tp_name, "torch._C.TensorBase") == 0 ||
                                        strcmp(type->tp_name, "torch._C._TensorBase") == 0))
            return true;
    return false;
}

PyObject *hd_py_pytorch_tensor_behind(PyObject *object)
{
    if (!object)
        return NULL;
    if (Py_IS_TYPE(object, &hd_py_array_type) || Py_IS_TYPE(object, &hd_py_record_type))
        return ((hd_py_array *)object)->pytorch_tensor;
    if (PyArray_Check(object))
        return hd_py_pytorch_tensor_behind(PyArray_BASE((PyArrayObject *)object));
    if (PyCapsule_CheckExact(object))
        return PyCapsule_IsValid(object, HD_PY_OWNER_CAPSULE) ? PyCapsule_GetContext(object) : NULL;
    return hd_py_is_pytorch_tensor(object) ? object : NULL;
}

int hd_py_advance_versions(PyObject *const *tensors, int count)
{
    static PyObject *choose, *advance;
    if (!advance && helper(&choose, "version_advancer"))
        Py_XSETREF(advance, PyObject_CallNoArgs(choose));
    PyObject *tuple = advance ? PyTuple_New(count) : NULL;
    if (!tuple)
        return -1;
    for (int i = 0; i < count; i++)
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(tensors[i]));
    PyObject *result = PyObject_CallOneArg(advance, tuple);
    Py_DECREF(tuple);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

int hd_py_note_write(PyObject *array)
{
    PyObject *tensor = hd_py_pytorch_tensor_behind(array);
    return !tensor ? 0 : hd_py_note_write_in_graphs(tensor) < 0 ? -1 : hd_py_advance_versions(&tensor, 1);
}

static int ask_for_stream(const char *library, int32_t device_id, void **stream)
{
    static PyObject *ask;
    PyObject *handle =
        helper(&ask, "current_stream") ? PyObject_CallFunction(ask, "si", library, device_id) : NULL;
    *stream = handle ? PyLong_AsVoidPtr(handle) : NULL;
    Py_XDECREF(handle);
    return PyErr_Occurred() ? -1 : 0;
}

/* A table's functions get no context, so each library needs one of its own. */
#define STREAM_OF(library)                                                                \
    static int stream_of_##library(int32_t device_type, int32_t device_id, void **stream) \
    {                                                                                     \
        return ask_for_stream(#library, device_id, stream);                               \
    }
STREAM_OF(torch)
STREAM_OF(cupy)
STREAM_OF(warp)

int hd_py_substitute_table(PyObject *object, const hd_dl_table **table)
{
    static const struct {
        const char *library;
        hd_dl_table table;
    } substitutes[] = {{"torch", {.current_stream = stream_of_torch}},
                       {"cupy", {.current_stream = stream_of_cupy}},
                       {"warp", {.current_stream = stream_of_warp}}};
    static PyObject *identify;
    PyObject *libraries =
        helper(&identify, "libraries_of") ? PyObject_CallOneArg(identify, (PyObject *)Py_TYPE(object)) : NULL;
    if (!libraries)
        return -1;
    *table = NULL;
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(libraries); at++)
        for (int i = 0; i < HD_COUNT(substitutes); i++)
            if (PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(libraries, at), substitutes[i].library) ==
                0)
                *table = &substitutes[i].table;
    Py_DECREF(libraries);
    return 0;
}
