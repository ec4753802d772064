/* The AddressRange type. */
#include "python/core/driver_memory.h"

typedef struct {
    PyObject_HEAD
    hd_address_range *range;
} range_object;

static int read_backing(PyObject *fields, hd_backing *backing)
{
    int for_rdma = 0;
    int read = PyArg_Parse(fields, "(iiO&p)", &backing->type, &backing->handle_type, hd_py_read_location,
                           &backing->place, &for_rdma);
    backing->for_rdma = for_rdma;
    return read;
}

static PyObject *range_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    hd_device *device;
    size_t capacity, alignment, hint;
    if (!PyArg_ParseTuple(args, "O&O&O&O&", hd_py_read_device, &device, hd_py_read_size, &capacity,
                          hd_py_read_size, &alignment, hd_py_read_size, &hint))
        return NULL;
    hd_address_range *range;
    hd_error err;
    if (hd_address_range_new(device, capacity, alignment, hint, &range, &err) != HD_OK)
        return hd_py_raise(&err);
    range_object *self = (range_object *)type->tp_alloc(type, 0);
    if (self)
        self->range = range;
    else
        hd_address_range_free(range);
    return (PyObject *)self;
}

static void range_dealloc(range_object *self)
{
    hd_address_range_free(self->range);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *unit(PyObject *unused, PyObject *args)
{
    hd_device *device;
    hd_backing backing;
    int recommended;
    if (!PyArg_ParseTuple(args, "O&O&p", hd_py_read_device, &device, read_backing, &backing, &recommended))
        return NULL;
    size_t bytes = 0;
    hd_error err;
    return hd_backing_unit(device, &backing, recommended, &bytes, &err) == HD_OK ? PyLong_FromSize_t(bytes)
                                                                                 : hd_py_raise(&err);
}

/* The methods that change a range keep the GIL, which is its only lock. */
static PyObject *extend(range_object *self, PyObject *args)
{
    hd_backing backing;
    size_t size;
    hd_error err;
    if (!PyArg_ParseTuple(args, "O&O&", read_backing, &backing, hd_py_read_size, &size))
        return NULL;
    return hd_py_none_or_raise(hd_address_range_extend(self->range, &backing, size, &err), &err);
}

static PyObject *mirror(range_object *self, PyObject *args)
{
    range_object *source;
    hd_error err;
    if (!PyArg_ParseTuple(args, "O!", Py_TYPE(self), &source))
        return NULL;
    return hd_py_none_or_raise(hd_address_range_mirror(self->range, source->range, &err), &err);
}

static PyObject *allow(range_object *self, PyObject *args)
{
    hd_location user;
    int access;
    hd_error err;
    if (!PyArg_ParseTuple(args, "O&i", hd_py_read_location, &user, &access))
        return NULL;
    return hd_py_none_or_raise(hd_address_range_allow(self->range, user, (hd_location_access)access, &err),
                               &err);
}

static PyObject *first_bytes(range_object *self, PyObject *args)
{
    size_t size;
    int on_host, readonly;
    if (!PyArg_ParseTuple(args, "O&pp", hd_py_read_size, &size, &on_host, &readonly))
        return NULL;
    hd_memory *memory = NULL;
    hd_error err;
    hd_status status = hd_address_range_block(self->range, on_host ? HD_MEMORY_PINNED : HD_MEMORY_DEVICE,
                                              size, &memory, &err);
    hd_py_array *array = (hd_py_array *)hd_py_bytes_of(status, memory, &err);
    if (array)
        array->readonly = readonly;
    return (PyObject *)array;
}

static PyMethodDef methods[] = {
    {"unit", unit, METH_VARARGS | METH_STATIC,
     "unit(device, backing, recommended, /)\n--\n\n"
     "The unit of all sizes. A backing has the fields of an hd_backing."},
    {"extend", HD_METHOD(extend), METH_VARARGS, "extend($self, backing, size, /)\n--\n\nMap more memory."},
    {"mirror", HD_METHOD(mirror), METH_VARARGS,
     "mirror($self, source, /)\n--\n\nMap another range's memory."},
    {"allow", HD_METHOD(allow), METH_VARARGS,
     "allow($self, location, access, /)\n--\n\nSet someone's access."},
    {"first_bytes", HD_METHOD(first_bytes), METH_VARARGS,
     "first_bytes($self, size, on_host, readonly, /)\n--\n\nAn array over the start of the range."},
    {0},
};

static PyTypeObject range_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "heddle._core.AddressRange",
    .tp_doc = "AddressRange(device, capacity, alignment, hint, /)\n--\n\nAddresses to map memory to.",
    .tp_basicsize = sizeof(range_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = range_new,
    .tp_dealloc = (destructor)range_dealloc,
    .tp_methods = methods,
};

int hd_py_add_address_range(PyObject *module)
{
    return PyModule_AddType(module, &range_type);
}
