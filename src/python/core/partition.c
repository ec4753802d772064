/* The Partition type. Python holds each hd_processors as bytes. */
#include "python/core/cuda_source.h"

#include "runtime/partition.h"

typedef struct {
    PyObject_HEAD
    hd_partition *partition;
} partition_object;

static int read_processors(PyObject *given, hd_processors *processors)
{
    if (!PyBytes_Check(given) || PyBytes_GET_SIZE(given) != sizeof *processors) {
        PyErr_SetString(PyExc_TypeError, "expected the bytes of a set of multiprocessors");
        return 0;
    }
    memcpy(processors, PyBytes_AS_STRING(given), sizeof *processors);
    return 1;
}

static PyObject *describe(const hd_processors *set)
{
    return Py_BuildValue("(y#IIII)", set, (Py_ssize_t)sizeof *set, set->count, set->least_in_part,
                         set->alignment, set->flags);
}

static PyObject *all_processors(PyObject *unused, PyObject *ordinal)
{
    hd_device *device;
    if (!hd_py_read_device(ordinal, &device))
        return NULL;
    hd_processors all;
    hd_error err;
    return hd_processors_of(device, &all, &err) == HD_OK ? describe(&all) : hd_py_raise(&err);
}

static PyObject *split(PyObject *unused, PyObject *args)
{
    hd_device *device;
    hd_processors whole, rest = {0};
    unsigned count, size;
    int ignores_clusters;
    if (!PyArg_ParseTuple(args, "O&O&IIp", hd_py_read_device, &device, read_processors, &whole, &count, &size,
                          &ignores_clusters))
        return NULL;
    hd_processors *parts = PyMem_Calloc(count, sizeof *parts);
    if (!parts)
        return PyErr_NoMemory();
    hd_error err;
    PyObject *sets =
        hd_processors_split(device, &whole, size, ignores_clusters, parts, &count, &rest, &err) == HD_OK
            ? PyList_New((Py_ssize_t)count + 1)
            : hd_py_raise(&err);
    for (unsigned i = 0; sets && i <= count; i++) {
        PyObject *set = describe(i < count ? &parts[i] : &rest);
        if (set)
            PyList_SET_ITEM(sets, i, set);
        else
            Py_CLEAR(sets);
    }
    PyMem_Free(parts);
    return sets;
}

static PyObject *partition_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    hd_device *device;
    const char *bytes;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "O&y#", hd_py_read_device, &device, &bytes, &size))
        return NULL;
    hd_processors *parts = PyMem_Malloc((size_t)size);
    if (!parts)
        return PyErr_NoMemory();
    memcpy(parts, bytes, (size_t)size);
    hd_partition *partition;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(
        status, hd_partition_new(device, parts, (unsigned)((size_t)size / sizeof *parts), &partition, &err));
    PyMem_Free(parts);
    if (status != HD_OK)
        return hd_py_raise(&err);
    partition_object *self = (partition_object *)type->tp_alloc(type, 0);
    if (self)
        self->partition = partition;
    else
        hd_partition_free(partition);
    return (PyObject *)self;
}

static void partition_dealloc(partition_object *self)
{
    hd_partition_free(self->partition);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *new_stream(partition_object *self, PyObject *given)
{
    int priority;
    if (!PyArg_Parse(given, "i", &priority))
        return NULL;
    uintptr_t handle = 0;
    hd_error err;
    return hd_partition_stream(self->partition, priority, &handle, &err) == HD_OK ? PyLong_FromSize_t(handle)
                                                                                  : hd_py_raise(&err);
}

static PyObject *get_handle(partition_object *self, void *unused)
{
    return PyLong_FromSize_t(hd_partition_handle(self->partition));
}

static PyMethodDef methods[] = {
    {"all_processors", all_processors, METH_O | METH_STATIC,
     "A device's multiprocessors: the bytes of their hd_processors, and its four numbers."},
    {"split", split, METH_VARARGS | METH_STATIC,
     "split(device, whole, count, size, ignores_clusters, /)\n--\n\nThe parts, and last what is left."},
    {"new_stream", HD_METHOD(new_stream), METH_O, "The handle of a new stream of that priority."},
    {0},
};

static PyTypeObject partition_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "heddle._core.Partition",
    .tp_doc = "Partition(device, parts, /)\n--\n\nA green context. The bytes of its parts are joined.",
    .tp_basicsize = sizeof(partition_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = partition_new,
    .tp_dealloc = (destructor)partition_dealloc,
    .tp_methods = methods,
    .tp_getset = (PyGetSetDef[]){{"handle", (getter)get_handle, .doc = "The CUcontext."}, {0}},
};

int hd_py_add_partition(PyObject *module)
{
    return PyModule_AddType(module, &partition_type);
}
