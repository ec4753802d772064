/* The Block type: memory from outside the pool, which lasts as long as the object. Arrays over it hold that.
 */
#include "python/host.h"

#include <stddef.h>

typedef struct {
    PyObject_HEAD
    hd_memory *memory;
    PyObject *weak_references;
} block_object;

static hd_memory *memory_of(PyObject *self)
{
    return ((block_object *)self)->memory;
}

static PyObject *make_block(PyObject *type, hd_status status, hd_memory *memory, const hd_error *err)
{
    if (status != HD_OK)
        return hd_py_raise(err);
    block_object *self = (block_object *)((PyTypeObject *)type)->tp_alloc((PyTypeObject *)type, 0);
    if (self)
        self->memory = memory;
    else
        hd_memory_release(memory);
    return (PyObject *)self;
}

int hd_py_read_device(PyObject *ordinal, hd_device **device)
{
    int number;
    *device = PyArg_Parse(ordinal, "i", &number) ? hd_py_device_at(number) : NULL;
    return *device != NULL;
}

int hd_py_read_size(PyObject *given, size_t *size)
{
    Py_ssize_t value = PyNumber_AsSsize_t(given, PyExc_ValueError);
    if (value < 0 && !PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "a size or an address cannot be negative, got %zd", value);
    *size = (size_t)value;
    return value >= 0;
}

int hd_py_read_ipc_handle(PyObject *given, hd_ipc_handle *handle)
{
    const char *bytes;
    Py_ssize_t count;
    if (!PyArg_Parse(given, "y#", &bytes, &count))
        return 0;
    if (count == sizeof *handle)
        memcpy(handle, bytes, sizeof *handle);
    else
        PyErr_Format(PyExc_ValueError, "an IPC handle has %zu bytes, not %zd", sizeof *handle, count);
    return count == sizeof *handle;
}

static PyObject *allocate(PyObject *type, PyObject *args, hd_memory_kind kind, unsigned flag)
{
    hd_device *device;
    size_t size;
    int flagged;
    if (!PyArg_ParseTuple(args, "O&O&p", hd_py_read_device, &device, hd_py_read_size, &size, &flagged))
        return NULL;
    hd_memory *memory;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_memory_new_shared(device, kind, flagged ? flag : 0, size, &memory, &err));
    return make_block(type, status, memory, &err);
}

static PyObject *pinned(PyObject *type, PyObject *args)
{
    return allocate(type, args, HD_MEMORY_PINNED, HD_PINNED_WRITE_COMBINED);
}

static PyObject *managed(PyObject *type, PyObject *args)
{
    return allocate(type, args, HD_MEMORY_MANAGED, HD_MANAGED_ATTACH_HOST);
}

/* Memory that is pinned already, by heddle or by another library, stays as it is. */
static hd_status pin(hd_device *device, char *host, size_t size, PyObject *owner, hd_memory **memory,
                     hd_error *err)
{
    if (!hd_host_can_read(host, size))
        return hd_fail(err, HD_ERR_VALUE, "the %zu bytes at %p are not in this process's memory", size,
                       (void *)host);
    hd_pointer_info info;
    HD_TRY(hd_pointer_describe(device, host, &info, err));
    if (info.kind == HD_MEMORY_PAGEABLE || info.kind == HD_MEMORY_DEVICE ||
        host + size > info.start + info.size)
        return hd_memory_register(device, host, size, hd_py_let_go, owner, memory, err);
    return hd_memory_wrap(device, info.kind, info.address, size, hd_py_let_go, owner, memory, err);
}

static PyObject *registered(PyObject *type, PyObject *args)
{
    hd_device *device;
    size_t host, size;
    PyObject *owner;
    if (!PyArg_ParseTuple(args, "O&O&O&O", hd_py_read_device, &device, hd_py_read_size, &host,
                          hd_py_read_size, &size, &owner))
        return NULL;
    hd_memory *memory = NULL;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(
        status, pin(device, (char *)host, size, owner, &memory, &err)); // NOLINT(performance-no-int-to-ptr)
    if (status == HD_OK)
        Py_INCREF(owner);
    return make_block(type, status, memory, &err);
}

static PyObject *opened(PyObject *type, PyObject *args)
{
    hd_device *device;
    hd_ipc_handle handle;
    if (!PyArg_ParseTuple(args, "O&O&", hd_py_read_device, &device, hd_py_read_ipc_handle, &handle))
        return NULL;
    hd_memory *memory = NULL;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_ipc_open(device, &handle, &memory, &err));
    return make_block(type, status, memory, &err);
}

static void block_dealloc(PyObject *self)
{
    if (((block_object *)self)->weak_references)
        PyObject_ClearWeakRefs(self);
    hd_memory_release(memory_of(self));
    Py_TYPE(self)->tp_free(self);
}

static int get_buffer(PyObject *self, Py_buffer *buffer, int flags)
{
    static char nothing[1];
    const hd_memory *memory = memory_of(self);
    if (hd_memory_kind_of(memory) == HD_MEMORY_DEVICE) {
        PyErr_SetString(PyExc_BufferError, "the host cannot reach device memory");
        return -1;
    }
    char *host = hd_memory_size(memory) ? hd_memory_host_address(memory) : nothing;
    return PyBuffer_FillInfo(buffer, self, host, (Py_ssize_t)hd_memory_size(memory), false, flags);
}

static PyObject *get_address(PyObject *self, void *unused)
{
    return PyLong_FromVoidPtr(hd_memory_address(memory_of(self)));
}

static PyObject *get_host_address(PyObject *self, void *unused)
{
    return PyLong_FromVoidPtr(hd_memory_host_address(memory_of(self)));
}

static PyObject *get_size(PyObject *self, void *unused)
{
    return PyLong_FromSize_t(hd_memory_size(memory_of(self)));
}

static PyMethodDef methods[] = {
    {"_pinned", pinned, METH_VARARGS | METH_CLASS, "(device, size, write_combined)"},
    {"_managed", managed, METH_VARARGS | METH_CLASS, "(device, size, attach_host)"},
    {"_registered", registered, METH_VARARGS | METH_CLASS, "(device, host_address, size, owner)"},
    {"_opened", opened, METH_VARARGS | METH_CLASS, "(device, ipc_handle)"},
    {0},
};

static PyGetSetDef attributes[] = {
    {"_address", get_address, .doc = "Where kernels find it."},
    {"_host_address", get_host_address, .doc = "Where the host finds it, or 0."},
    {"_size", get_size, .doc = "In bytes."},
    {0},
};

static PyTypeObject block_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "heddle._core.Block",
    .tp_doc = "Pinned, managed or registered memory, or another process's.",
    .tp_basicsize = sizeof(block_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_weaklistoffset = offsetof(block_object, weak_references),
    .tp_dealloc = block_dealloc,
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = get_buffer},
    .tp_methods = methods,
    .tp_getset = attributes,
};

int hd_py_add_block(PyObject *module)
{
    return PyModule_AddType(module, &block_type);
}
