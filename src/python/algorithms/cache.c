/* Typed algorithms, by the key of their operands.
 *
 * An entry holds its key's functions weakly, and goes when one of them does. Otherwise a program that makes a
 * new closure for each call would keep every array that those had captured.
 */
#include "python/algorithms/algorithms.h"

#include <string.h>

static PyObject *cache; /* a dict, whose keys are bytes */

typedef struct {
    hd_py_reader reader;
    const hd_algorithm *algorithm;
    const hd_py_arguments *operands;
    hd_py_kernel *entry; /* the function that the operands are called from; it reads the settings too */
    const hd_type *types;
} visit;

static void read_types(void *context)
{
    visit *v = context;
    PyObject *function = hd_py_import(&v->reader, "heddle.library._algorithms", "algorithm");
    PyObject *arguments = hd_py_keep(&v->reader, PyTuple_Pack(1, function));
    PyObject *options = hd_py_keep(&v->reader, Py_BuildValue("{sOsO}", "device", Py_True, "check", Py_False));
    v->entry = (hd_py_kernel *)hd_py_keep(&v->reader,
                                          PyObject_Call((PyObject *)&hd_py_kernel_type, arguments, options));
    v->reader.host.passes_captures = true;
    v->types = hd_py_key_type(&v->reader, v->operands, v->entry);
}

static hd_status type_operands(hd_py_algorithm *self, visit *v, hd_error *err)
{
    hd_host *host = &v->reader.host;
    HD_TRY(hd_arena_run(&self->arena, read_types, v, err));
    HD_TRY(hd_algorithm_type(host, v->algorithm, v->types, v->entry, true, &self->typed, err));
    if (v->reader.forbids_fusing)
        HD_TRY(hd_algorithm_type(host, v->algorithm, v->types, v->entry, false, &self->typed, err));
    self->typed.unoptimized = !v->entry->specialize;
    self->typed.checks_cuda = v->entry->checks_cuda;
    self->linked = Py_XNewRef(v->reader.links);
    return HD_OK;
}

static PyObject *forget(PyObject *key, PyObject *reference)
{
    if (PyDict_Contains(cache, key) == 1 && PyDict_DelItem(cache, key) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static int keep_weakly(hd_py_algorithm *self, PyObject *object, PyObject *key)
{
    static PyMethodDef forgetting = {"forget", forget, METH_O, NULL};
    if (!PyType_SUPPORTS_WEAKREFS(Py_TYPE(object)))
        return PyList_Append(self->kept, object);
    PyObject *callback = PyCFunction_New(&forgetting, key);
    PyObject *reference = callback ? PyWeakref_NewRef(object, callback) : NULL;
    int status = reference ? PyList_Append(self->kept, reference) : -1;
    Py_XDECREF(reference);
    Py_XDECREF(callback);
    return status;
}

static int keep_references(hd_py_algorithm *self, const visit *v, PyObject *key)
{
    self->kept = PyList_New(0);
    int status = self->kept ? 0 : -1;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(v->entry->identities); i++)
        status = keep_weakly(self, PyList_GET_ITEM(v->entry->identities, i), key);
    for (int role = 0; role < v->algorithm->role_count; role++)
        if (self->typed.roles[role].functor)
            HD_EACH (array, self->typed.roles[role].functor->program->captured)
                status = status < 0 ? status : PyList_Append(self->kept, array);
    return status;
}

static hd_py_algorithm *add_algorithm(const hd_algorithm *algorithm, const hd_py_arguments *operands,
                                      PyObject *key)
{
    hd_py_algorithm *self = (hd_py_algorithm *)PyType_GenericAlloc(&hd_py_algorithm_type, 0);
    visit v = {.algorithm = algorithm, .operands = operands};
    hd_error err;
    int status = self ? hd_py_reader_open(&v.reader, &self->arena) : -1;
    if (status == 0)
        status = type_operands(self, &v, &err) == HD_OK ? keep_references(self, &v, key) : hd_py_fail(&err);
    hd_py_reader_close(&v.reader);
    if (status < 0 || PyDict_SetItem(cache, key, (PyObject *)self) < 0)
        Py_CLEAR(self);
    return self;
}

static int open_links(hd_py_algorithm *self, hd_device *device)
{
    if (!self->linked || self->links.owner || !hd_device_is_gpu(device))
        return 0;
    hd_py_links links;
    int status = hd_py_links_open(&links, self->linked, hd_device_describe(device)->arch, 0);
    if (status < 0 || self->links.owner) { /* Python ran, and so may other threads */
        hd_py_links_close(&links);
        return status;
    }
    self->links = links;
    self->typed.links = links.inputs;
    self->typed.link_count = links.count;
    return 0;
}

hd_py_algorithm *hd_py_algorithm_for(const hd_algorithm *algorithm, const hd_py_arguments *operands)
{
    size_t size = (size_t)operands->key_length * sizeof *operands->key;
    uintptr_t identity = (uintptr_t)algorithm;
    cache = cache ? cache : PyDict_New();
    PyObject *key = cache ? PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(size + sizeof identity)) : NULL;
    if (!key)
        return NULL;
    memcpy(PyBytes_AS_STRING(key), operands->key, size);
    memcpy(PyBytes_AS_STRING(key) + size, &identity, sizeof identity);
    hd_py_algorithm *found = (hd_py_algorithm *)Py_XNewRef(PyDict_GetItem(cache, key));
    found = found ? found : add_algorithm(algorithm, operands, key);
    Py_DECREF(key);
    if (found && open_links(found, hd_stream_device(operands->loan.stream)) < 0)
        Py_CLEAR(found);
    return found;
}

static void algorithm_free(PyObject *object)
{
    hd_py_algorithm *self = (hd_py_algorithm *)object;
    hd_algorithm_free_kernels(&self->typed);
    hd_py_links_close(&self->links);
    Py_XDECREF(self->kept);
    Py_XDECREF(self->linked);
    hd_arena_free(&self->arena);
    Py_TYPE(object)->tp_free(object);
}

PyTypeObject hd_py_algorithm_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "heddle._core.Algorithm",
    .tp_doc = "An algorithm, typed for some operands.",
    .tp_basicsize = sizeof(hd_py_algorithm),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = algorithm_free,
};
