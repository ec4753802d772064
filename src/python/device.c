/* The Device type, and the first use of the runtime. */
#include "python/host.h"

typedef struct {
    PyObject_HEAD
    hd_device *device;
} device_object;

static PyTypeObject device_type;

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
        return 0;
    warned = true;
    return hd_py_warn("NoGpuWarning",
                      "no GPU was found (%s), so kernels are compiled for the CPU. Set HEDDLE_BACKEND=cpu to "
                      "choose this without a warning, or HEDDLE_BACKEND=gpu to forbid it.",
                      info.fallback);
}

hd_device *hd_py_device_at(int ordinal)
{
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
    hd_device *device = hd_device_current();
    if (!device && (device = hd_py_device_at(0)))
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

static PyObject *get_current_device(PyObject *module, PyObject *unused)
{
    hd_device *device = hd_py_current_device();
    device_object *self = device ? PyObject_New(device_object, &device_type) : NULL;
    if (self)
        self->device = device;
    return (PyObject *)self;
}

static PyObject *synchronize(PyObject *module, PyObject *unused)
{
    hd_device *device = hd_py_current_device();
    if (!device || hd_py_await(hd_device_default_stream(device)) < 0)
        return NULL;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_device_wait(device, &err));
    if (status != HD_OK)
        return hd_py_raise(&err);
    return hd_py_report_faults(device) < 0 ? NULL : Py_NewRef(Py_None);
}

static const hd_device_info *info_of(PyObject *self)
{
    return hd_device_describe(((device_object *)self)->device);
}

static PyObject *get_id(PyObject *self, void *unused)
{
    return PyLong_FromLong(info_of(self)->ordinal);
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
    return PyBool_FromLong(hd_device_is_gpu(((device_object *)self)->device));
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
    if (!Py_IS_TYPE(other, &device_type) || (operation != Py_EQ && operation != Py_NE))
        Py_RETURN_NOTIMPLEMENTED;
    return PyBool_FromLong((info_of(self) == info_of(other)) == (operation == Py_EQ));
}

static PyGetSetDef attributes[] = {
    {"id", get_id, .doc = "Its number, from 0."},
    {"name", get_name, .doc = "The GPU's model, or 'CPU' and a count of threads."},
    {"compute_capability", get_compute_capability, .doc = "(major, minor). The CPU emulates (9, 0)."},
    {"is_gpu", get_is_gpu, .doc = "False if the device is emulated on the CPU."},
    {0},
};

static PyTypeObject device_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "heddle.cuda.Device",
    .tp_doc = "A GPU, or the CPU in its place. Get one from get_current_device().",
    .tp_basicsize = sizeof(device_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_repr = device_repr,
    .tp_hash = device_hash,
    .tp_richcompare = device_compare,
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
    {0},
};

int hd_py_add_device(PyObject *module)
{
    return PyModule_AddType(module, &device_type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
