/* The DriverPool type. */
#include "python/core/driver_memory.h"

typedef struct {
    PyObject_HEAD
    hd_driver_pool *pool;
} pool_object;

static PyObject *wrap(PyTypeObject *type, hd_status status, hd_driver_pool *pool, const hd_error *err)
{
    if (status != HD_OK)
        return hd_py_raise(err);
    pool_object *self = (pool_object *)type->tp_alloc(type, 0);
    if (self)
        self->pool = pool;
    else
        hd_driver_pool_free(pool);
    return (PyObject *)self;
}

static PyObject *pool_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    hd_device *device;
    hd_location place;
    int shareable;
    size_t max_size;
    if (!PyArg_ParseTuple(args, "O&O&pO&", hd_py_read_device, &device, hd_py_read_location, &place,
                          &shareable, hd_py_read_size, &max_size))
        return NULL;
    hd_driver_pool *pool = NULL;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_driver_pool_new(device, place, shareable, max_size, &pool, &err));
    return wrap(type, status, pool, &err);
}

static PyObject *imported(PyTypeObject *type, PyObject *args)
{
    hd_device *device;
    int on_host, file;
    if (!PyArg_ParseTuple(args, "O&pi", hd_py_read_device, &device, &on_host, &file))
        return NULL;
    hd_memory_kind kind = on_host ? HD_MEMORY_PINNED : HD_MEMORY_DEVICE;
    hd_driver_pool *pool = NULL;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_driver_pool_import(device, kind, file, &pool, &err));
    return wrap(type, status, pool, &err);
}

static void pool_dealloc(pool_object *self)
{
    hd_driver_pool_free(self->pool);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *export(pool_object *self, PyObject *unused)
{
    int file = -1;
    hd_error err;
    return hd_driver_pool_export(self->pool, &file, &err) == HD_OK ? PyLong_FromLong(file)
                                                                   : hd_py_raise(&err);
}

static PyObject *attribute(pool_object *self, PyObject *given)
{
    int number;
    if (!PyArg_Parse(given, "i", &number))
        return NULL;
    uint64_t value;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_driver_pool_attribute(self->pool, number, &value, &err));
    return status == HD_OK ? PyLong_FromUnsignedLongLong(value) : hd_py_raise(&err);
}

static PyObject *allow(pool_object *self, PyObject *args)
{
    hd_location user;
    int access;
    if (!PyArg_ParseTuple(args, "O&i", hd_py_read_location, &user, &access))
        return NULL;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_driver_pool_allow(self->pool, user, (hd_location_access)access, &err));
    return hd_py_none_or_raise(status, &err);
}

static PyObject *allocate(pool_object *self, PyObject *given)
{
    size_t size;
    if (!hd_py_read_size(given, &size))
        return NULL;
    hd_memory *memory = NULL;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_driver_pool_allocate(self->pool, size, &memory, &err));
    return hd_py_bytes_of(status, memory, &err);
}

static PyObject *describe(pool_object *self, PyObject *given)
{
    char *address = PyLong_AsVoidPtr(given);
    if (PyErr_Occurred())
        return NULL;
    hd_ipc_handle handle = {0};
    hd_error err;
    return hd_driver_pool_describe(self->pool, address, &handle, &err) == HD_OK
               ? PyBytes_FromStringAndSize(handle.bytes, sizeof handle)
               : hd_py_raise(&err);
}

static PyObject *open_block(pool_object *self, PyObject *args)
{
    hd_ipc_handle handle;
    size_t size;
    if (!PyArg_ParseTuple(args, "O&O&", hd_py_read_ipc_handle, &handle, hd_py_read_size, &size))
        return NULL;
    hd_memory *memory = NULL;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_driver_pool_open(self->pool, &handle, size, &memory, &err));
    return hd_py_bytes_of(status, memory, &err);
}

static PyObject *get_handle(pool_object *self, void *unused)
{
    return PyLong_FromSize_t(hd_driver_pool_handle(self->pool));
}

static PyMethodDef methods[] = {
    {"imported", HD_METHOD(imported), METH_VARARGS | METH_CLASS,
     "imported($type, device, on_host, file, /)\n--\n\nAnother process's pool."},
    {"export", HD_METHOD(export), METH_NOARGS, "A new file descriptor, by which to import it."},
    {"attribute", HD_METHOD(attribute), METH_O, "The value of that CUmemPool_attribute."},
    {"allow", HD_METHOD(allow), METH_VARARGS, "allow($self, location, access, /)\n--\n\nSet a GPU's access."},
    {"allocate", HD_METHOD(allocate), METH_O, "An array of so many bytes."},
    {"describe", HD_METHOD(describe), METH_O,
     "The handle by which an importer opens the block at an address."},
    {"open", HD_METHOD(open_block), METH_VARARGS, "open($self, handle, size, /)\n--\n\nAn exporter's bytes."},
    {0},
};

static PyTypeObject pool_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "heddle._core.DriverPool",
    .tp_doc = "DriverPool(device, location, shareable, max_size, /)\n--\n\nA memory pool of the driver's.",
    .tp_basicsize = sizeof(pool_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = pool_new,
    .tp_dealloc = (destructor)pool_dealloc,
    .tp_methods = methods,
    .tp_getset = (PyGetSetDef[]){{"handle", (getter)get_handle, .doc = "The CUmemoryPool."}, {0}},
};

static PyObject *current_pool(PyObject *module, PyObject *ordinal)
{
    hd_device *device;
    if (!hd_py_read_device(ordinal, &device))
        return NULL;
    uintptr_t handle;
    hd_error err;
    return hd_driver_pool_current(device, &handle, &err) == HD_OK ? PyLong_FromSize_t(handle)
                                                                  : hd_py_raise(&err);
}

static PyObject *admit(PyObject *module, PyObject *args)
{
    hd_device *owner, *visitor;
    if (!PyArg_ParseTuple(args, "O&O&", hd_py_read_device, &owner, hd_py_read_device, &visitor))
        return NULL;
    hd_device_admit(owner, visitor);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"_current_driver_pool", current_pool, METH_O, "The CUmemoryPool that other libraries use on a device."},
    {"_admit", admit, METH_VARARGS,
     "_admit(owner, visitor, /)\n--\n\nLet one device's kernels follow addresses in another's pool."},
    {0},
};

int hd_py_add_driver_pool(PyObject *module)
{
    return PyModule_AddType(module, &pool_type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
