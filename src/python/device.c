/* The Device type, and the first use of the runtime. */
#include "python/graph.h"

#include "python/operators/scope.h"
#include "runtime/attributes.h"
#include "runtime/cuda_source.h"

typedef struct {
    PyObject_HEAD
    hd_device_info info; /* the device is opened only when something needs its context */
} device_object;

static PyTypeObject device_type;

/* Gives the number of devices. */
static int start_runtime(void)
{
    static bool warned;
    hd_runtime_info info;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_runtime_start(&info, &err));
    if (status != HD_OK) {
        hd_py_raise(&err);
        return -1;
    }
    if (!info.fallback || warned)
        return info.device_count;
    warned = true;
    int result =
        hd_py_warn("NoGpuWarning",
                   "no GPU was found (%s), so kernels are compiled for the CPU. Set HEDDLE_BACKEND=cpu to "
                   "choose this without a warning, or HEDDLE_BACKEND=gpu to forbid it.",
                   info.fallback);
    return result < 0 ? -1 : info.device_count;
}

/* The device of the calling thread's scope, or NULL. */
static hd_device *scoped_device(void)
{
    const hd_py_scope *scope = hd_py_current_scope();
    return scope ? hd_stream_device(scope->stream) : NULL;
}

hd_device *hd_py_device_at(int ordinal)
{
    hd_device *scoped = scoped_device(); /* it may be the host, which has no other way to be named */
    if (scoped && hd_device_describe(scoped)->ordinal == ordinal)
        return scoped;
    if (start_runtime() < 0)
        return NULL;
    hd_device *device;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_device_get(ordinal, &device, &err));
    if (status == HD_OK)
        return device;
    hd_py_raise(&err);
    return NULL;
}

hd_device *hd_py_current_device(void)
{
    int ordinal;
    hd_device *device = scoped_device();
    device = device ? device : hd_device_current(&ordinal);
    if (device || start_runtime() < 0)
        return device;
    device = hd_device_current(&ordinal); /* only now can the driver say where another library is working */
    if (!device && (device = hd_py_device_at(ordinal)))
        hd_device_select(device);
    return device;
}

static PyObject *is_available(PyObject *module, PyObject *unused)
{
    hd_runtime_info info;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_runtime_start(&info, &err));
    if (status == HD_ERR_SUPPORT) /* callers go on without the GPU, so this is the one chance to say why */
        return hd_py_warn("HeddleWarning", "%s", err.text) < 0 ? NULL : Py_NewRef(Py_False);
    return start_runtime() < 0 ? NULL : Py_NewRef(Py_True);
}

static PyObject *device_count(PyObject *module, PyObject *unused)
{
    int count = start_runtime();
    return count < 0 ? NULL : PyLong_FromLong(count);
}

static PyObject *driver_version(PyObject *module, PyObject *unused)
{
    return start_runtime() < 0 ? NULL : PyLong_FromLong(hd_cuda_driver_version());
}

static PyObject *make_device(PyTypeObject *type, const hd_device_info *info)
{
    device_object *self = (device_object *)type->tp_alloc(type, 0);
    if (self)
        self->info = *info;
    return (PyObject *)self;
}

static PyObject *get_current_device(PyObject *module, PyObject *unused)
{
    hd_device *device = hd_py_current_device();
    return device ? make_device(&device_type, hd_device_describe(device)) : NULL;
}

static PyObject *selected_device(PyObject *module, PyObject *unused)
{
    int ordinal;
    hd_device *device = hd_device_current(&ordinal);
    if (!device && !ordinal)
        Py_RETURN_NONE;
    return PyLong_FromLong(device ? hd_device_describe(device)->ordinal : ordinal);
}

static PyObject *deselect_device(PyObject *module, PyObject *unused)
{
    hd_device_select(NULL);
    Py_RETURN_NONE;
}

static PyObject *wait_for(hd_device *device)
{
    if (!device)
        return NULL;
    const hd_py_scope *scope = hd_py_current_scope();
    if (device ==
        scoped_device()) /* its stream has all the work, and nothing can see whether recorded work has run */
        return !scope->records && hd_py_synchronize_if_live(scope->stream) < 0 ? NULL : Py_NewRef(Py_None);
    hd_error err;
    hd_status status;
    if (hd_device_require_live(device, "wait for the device", &err) != HD_OK)
        return hd_py_raise(&err);
    HD_WITHOUT_GIL(status, hd_device_await(device, &err));
    if (status != HD_OK)
        return hd_py_raise(&err);
    return hd_py_report_faults(device) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *synchronize(PyObject *module, PyObject *unused)
{
    return wait_for(hd_py_current_device());
}

static PyObject *device_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    int ordinal;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "i:Device", (char *[]){"devnum", NULL}, &ordinal) ||
        start_runtime() < 0)
        return NULL;
    hd_device_info info;
    hd_error err;
    return hd_device_survey(ordinal, &info, &err) == HD_OK ? make_device(type, &info) : hd_py_raise(&err);
}

static const hd_device_info *info_of(PyObject *self)
{
    return &((device_object *)self)->info;
}

static hd_device *open_device(PyObject *self)
{
    return hd_py_device_at(info_of(self)->ordinal);
}

static PyObject *select_device(PyObject *self, PyObject *unused)
{
    hd_device *device = open_device(self);
    if (!device)
        return NULL;
    if (info_of(self)->ordinal != HD_HOST_ORDINAL) /* which is current only within a scope */
        hd_device_select(device);
    Py_RETURN_NONE;
}

static PyObject *synchronize_device(PyObject *self, PyObject *unused)
{
    return wait_for(open_device(self));
}

static PyObject *memory_info(PyObject *self, PyObject *unused)
{
    hd_device *device = open_device(self);
    if (!device)
        return NULL;
    hd_device_collect(device);
    size_t unused_bytes, total = info_of(self)->memory_bytes;
    hd_error err;
    if (hd_device_free_bytes(device, &unused_bytes, &err) != HD_OK)
        return hd_py_raise(&err);
    unused_bytes += hd_pool_count(device).bytes;
    return Py_BuildValue("(nn)", unused_bytes < total ? unused_bytes : total, total);
}

static PyObject *count_spare(PyObject *self, PyObject *unused)
{
    hd_device *device = open_device(self);
    return device ? PyLong_FromSize_t(hd_pool_count(device).blocks) : NULL;
}

static PyObject *flush(PyObject *self, PyObject *unused)
{
    hd_device *device = open_device(self);
    if (!device)
        return NULL;
    hd_device_collect(device);
    hd_pool_flush(device);
    Py_RETURN_NONE;
}

static PyObject *defer(PyObject *self, PyObject *args)
{
    int change;
    hd_device *device = PyArg_ParseTuple(args, "i", &change) ? open_device(self) : NULL;
    return device ? PyLong_FromLong(hd_pool_defer(device, change)) : NULL;
}

static PyObject *profile(PyObject *self, PyObject *start)
{
    hd_device *device = open_device(self);
    hd_error err;
    if (!device)
        return NULL;
    return hd_device_profile(device, start == Py_True, &err) == HD_OK ? Py_NewRef(Py_None)
                                                                      : hd_py_raise(&err);
}

static PyObject *ipc_export(PyObject *self, PyObject *address)
{
    const char *pointer = PyLong_AsVoidPtr(address);
    hd_device *device = PyErr_Occurred() ? NULL : open_device(self);
    if (!device)
        return NULL;
    hd_ipc_handle handle;
    size_t offset;
    hd_error err;
    if (hd_ipc_export(device, pointer, &handle, &offset, &err) != HD_OK)
        return hd_py_raise(&err);
    return Py_BuildValue("(y#n)", handle.bytes, (Py_ssize_t)sizeof handle.bytes, offset);
}

static PyObject *read_attribute(PyObject *self, PyObject *args)
{
    int number, value;
    hd_error err;
    if (!PyArg_ParseTuple(args, "i", &number))
        return NULL;
    return hd_device_attribute(info_of(self)->ordinal, number, &value, &err) == HD_OK ? PyLong_FromLong(value)
                                                                                      : hd_py_raise(&err);
}

static PyObject *attribute_numbers(PyObject *module, PyObject *unused)
{
#define AS_FORMAT(name, number, emulated) "si"
#define AS_ITEM(name, number, emulated) , #name, number
    return Py_BuildValue("{" HD_DEVICE_ATTRIBUTES(AS_FORMAT) "}" HD_DEVICE_ATTRIBUTES(AS_ITEM));
}

static PyObject *get_id(PyObject *self, void *unused)
{
    return PyLong_FromLong(info_of(self)->ordinal);
}

static PyObject *device_index(PyObject *self)
{
    return get_id(self, NULL);
}

static PyObject *get_name(PyObject *self, void *unused)
{
    return PyUnicode_FromFormat("%s", info_of(self)->name);
}

static PyObject *get_compute_capability(PyObject *self, void *unused)
{
    return Py_BuildValue("(ii)", info_of(self)->arch / 10, info_of(self)->arch % 10);
}

static PyObject *get_is_gpu(PyObject *self, void *unused)
{
    return PyBool_FromLong(hd_cuda_driver_version() && info_of(self)->ordinal != HD_HOST_ORDINAL);
}

static PyObject *get_uuid(PyObject *self, void *unused)
{
    return PyBytes_FromStringAndSize((const char *)info_of(self)->uuid, sizeof info_of(self)->uuid);
}

static PyObject *get_total_memory(PyObject *self, void *unused)
{
    return PyLong_FromSize_t(info_of(self)->memory_bytes);
}

static PyObject *get_is_open(PyObject *self, void *unused)
{
    return PyBool_FromLong(hd_device_peek(info_of(self)->ordinal) != NULL);
}

static PyObject *get_context(PyObject *self, void *unused)
{
    hd_device *device = open_device(self);
    return device ? PyLong_FromSize_t(hd_device_context(device)) : NULL;
}

static PyObject *device_repr(PyObject *self)
{
    return PyUnicode_FromFormat("<CUDA device %d '%s'>", info_of(self)->ordinal, info_of(self)->name);
}

static Py_hash_t device_hash(PyObject *self)
{
    return info_of(self)->ordinal;
}

static PyObject *device_compare(PyObject *self, PyObject *other, int operation)
{
    if (!PyObject_TypeCheck(other, &device_type) || (operation != Py_EQ && operation != Py_NE))
        Py_RETURN_NOTIMPLEMENTED;
    return PyBool_FromLong((info_of(self)->ordinal == info_of(other)->ordinal) == (operation == Py_EQ));
}

static PyGetSetDef attributes[] = {
    {"id", get_id, .doc = "Its number, from 0."},
    {"name", get_name, .doc = "The GPU's model, or 'CPU' and a count of threads."},
    {"compute_capability", get_compute_capability, .doc = "(major, minor). The CPU emulates (9, 0)."},
    {"is_gpu", get_is_gpu, .doc = "False if the device is emulated on the CPU."},
    {"_uuid", get_uuid, .doc = "16 bytes."},
    {"_total_memory", get_total_memory, .doc = "In bytes."},
    {"_is_open", get_is_open, .doc = "Whether heddle has a context on it yet."},
    {"_context", get_context, .doc = "Its CUcontext."},
    {0},
};

static PyMethodDef methods[] = {
    {"_select", select_device, METH_NOARGS, "Make it this thread's device."},
    {"_synchronize", synchronize_device, METH_NOARGS, "As synchronize()."},
    {"_memory_info", memory_info, METH_NOARGS, "The bytes that are free or spare in the pool, and in all."},
    {"_count_spare", count_spare, METH_NOARGS, "The number of blocks that wait to be reused."},
    {"_flush", flush, METH_NOARGS, "Give those back to the driver."},
    {"_defer", defer, METH_VARARGS, "Add to the count of reasons not to free memory, and return it."},
    {"_profile", profile, METH_O, "Start a profiler's capture, or with False stop it."},
    {"_ipc_export", ipc_export, METH_O,
     "The handle of the allocation that holds an address, and its offset."},
    {"_attribute", read_attribute, METH_VARARGS, "The value of a CUdevice_attribute."},
    {0},
};

static PyTypeObject device_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "heddle._core.Device",
    .tp_doc = "Device(devnum)\n--\n\nA GPU, or the CPU in its place. Each front adds its own spellings.",
    .tp_basicsize = sizeof(device_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = device_new,
    .tp_methods = methods,
    .tp_repr = device_repr,
    .tp_hash = device_hash,
    .tp_richcompare = device_compare,
    .tp_as_number = &(PyNumberMethods){.nb_int = device_index, .nb_index = device_index},
    .tp_getset = attributes,
};

static PyMethodDef functions[] = {
    {"is_available", is_available, METH_NOARGS,
     "is_available()\n--\n\n"
     "Whether kernels can run, on a GPU or else on the CPU. If not, a warning gives the reason."},
    {"get_current_device", get_current_device, METH_NOARGS,
     "get_current_device()\n--\n\nThe device on which this thread allocates and launches."},
    {"synchronize", synchronize, METH_NOARGS,
     "synchronize()\n--\n\nWait for all work on the current device, and report what its kernels raised."},
    {"device_count", device_count, METH_NOARGS, NULL},
    {"driver_version", driver_version, METH_NOARGS, "12040 for CUDA 12.4, and 0 if devices are emulated."},
    {"selected_device", selected_device, METH_NOARGS,
     "The number of this thread's device, or None before it has one."},
    {"deselect_device", deselect_device, METH_NOARGS, NULL},
    {"attribute_numbers", attribute_numbers, METH_NOARGS, "The CUdevice_attribute of each name."},
    {0},
};

static void *pause_python(void)
{
    return Py_IsInitialized() && PyGILState_Check() ? PyEval_SaveThread() : NULL;
}

static void resume_python(void *thread)
{
    PyEval_RestoreThread(thread);
}

static bool handler_has_raised(void)
{
    PyGILState_STATE state = PyGILState_Ensure();
    bool raised = !PyErr_Occurred() && PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return raised;
}

static bool library_is_capturing(hd_device *device)
{
    if (!Py_IsInitialized())
        return false;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *type, *value, *traceback; /* an array may be freed while an exception is pending */
    PyErr_Fetch(&type, &value, &traceback);
    bool capturing = hd_py_captured_stream(device);
    PyErr_Restore(type, value, traceback);
    PyGILState_Release(state);
    return capturing;
}

int hd_py_add_device(PyObject *module)
{
    static const hd_interpreter python = {pause_python, resume_python, handler_has_raised,
                                          library_is_capturing};
    hd_runtime_serve(&python);
    return PyModule_AddType(module, &device_type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
