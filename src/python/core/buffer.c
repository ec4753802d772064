/* The bytes behind a cuda.core Buffer, as an array of int8: that is the type that its DLPack capsules have.
 */
#include "python/array/array.h"
#include "python/array/borrow.h"
#include "python/core/driver_memory.h"

static hd_view bytes_at(char *address, size_t size)
{
    return (hd_view){.data = address, .item_size = 1, .ndim = 1, .shape = {(ptrdiff_t)size}, .strides = {1}};
}

/* Takes over `memory`, which may be NULL after a failure. It was wrapped with `owner`, unless that is NULL.
 */
static PyObject *array_over(hd_memory *memory, PyObject *owner, bool readonly)
{
    if (!memory)
        return NULL;
    hd_view view = bytes_at(hd_memory_address(memory), hd_memory_size(memory));
    view.memory = memory;
    PyArray_Descr *dtype = PyArray_DescrFromType(NPY_INT8);
    hd_py_array *array = (hd_py_array *)hd_py_array_new(&view, dtype, NULL);
    if (array) {
        array->readonly = readonly;
        hd_py_array_note_owner(array, owner);
    }
    Py_DECREF(dtype);
    hd_memory_release(memory);
    return (PyObject *)array;
}

PyObject *hd_py_bytes_of(hd_status status, hd_memory *memory, const hd_error *err)
{
    return status == HD_OK ? array_over(memory, NULL, false) : hd_py_raise(err);
}

int hd_py_read_location(PyObject *pair, hd_location *location)
{
    int type, number;
    if (!PyArg_Parse(pair, "(ii)", &type, &number))
        return 0;
    hd_device_info info = {.hardware = number};
    hd_error err;
    if (type == HD_ON_GPU && hd_device_survey(number, &info, &err) != HD_OK) {
        hd_py_raise(&err);
        return 0;
    }
    *location = (hd_location){type, info.hardware};
    return 1;
}

static PyObject *allocate_bytes(PyObject *module, PyObject *args)
{
    size_t size;
    const char *kind;
    PyObject *given;
    hd_stream *stream =
        PyArg_ParseTuple(args, "O&sO", hd_py_read_size, &size, &kind, &given) ? hd_py_stream(given) : NULL;
    if (!stream)
        return NULL;
    if (strcmp(kind, "device") == 0)
        return array_over(hd_py_allocate(stream, size), NULL, false);
    hd_memory *memory = NULL;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status,
                   hd_memory_new_shared(hd_stream_device(stream),
                                        strcmp(kind, "managed") == 0 ? HD_MEMORY_MANAGED : HD_MEMORY_PINNED,
                                        0, size, &memory, &err));
    return hd_py_bytes_of(status, memory, &err);
}

/* Every address that the host can read is within an emulated device's reach. */
static PyObject *bytes_at_address(PyObject *module, PyObject *args)
{
    size_t number, size;
    PyObject *owner;
    int readonly;
    hd_device *device = NULL;
    if (!PyArg_ParseTuple(args, "O&O&Op|O&", hd_py_read_size, &number, hd_py_read_size, &size, &owner,
                          &readonly, hd_py_read_device, &device))
        return NULL;
    if (!device && !(device = hd_py_current_device()))
        return NULL;
    char *address = size ? (char *)number : NULL; /* NOLINT(performance-no-int-to-ptr) */
    hd_pointer_info info;
    hd_error err;
    if (hd_pointer_describe(device, address, &info, &err) != HD_OK)
        return hd_py_raise(&err);
    bool on_host = size && info.kind == HD_MEMORY_PAGEABLE;
    if (on_host && !hd_host_can_read(address, size))
        return PyErr_Format(PyExc_ValueError,
                            "neither the host nor a device has %zu bytes at the address %zu", size, number);
    if (on_host && !hd_device_is_gpu(device))
        return array_over(hd_py_wrap_memory(device, HD_MEMORY_PINNED, address, size, owner), owner, readonly);
    hd_py_tensor tensor = {.dtype = PyArray_DescrFromType(NPY_INT8),
                           .device = {HD_DL_CUDA, -1},
                           .readonly = readonly,
                           .view = bytes_at(address, size)};
    PyObject *array =
        on_host ? hd_py_host_array(&tensor, owner) : hd_py_array_from_tensor(&tensor, device, owner);
    hd_py_tensor_clear(&tensor);
    return array;
}

static PyObject *kind_of_bytes(PyObject *module, PyObject *array)
{
    static const char *const names[] = {[HD_MEMORY_DEVICE] = "device",
                                        [HD_MEMORY_MANAGED] = "managed",
                                        [HD_MEMORY_PINNED] = "pinned",
                                        [HD_MEMORY_PAGEABLE] = "pageable"};
    return PyUnicode_FromString(
        names[hd_py_is_array(array) ? hd_memory_kind_of(((hd_py_array *)array)->memory)
                                    : HD_MEMORY_PAGEABLE]);
}

static PyObject *advise(PyObject *module, PyObject *args)
{
    hd_py_array *array;
    int advice;
    hd_location place;
    if (!PyArg_ParseTuple(args, "O!iO&", &hd_py_array_type, &array, &advice, hd_py_read_location, &place))
        return NULL;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_managed_advise(array->memory, advice, place, &err));
    return hd_py_none_or_raise(status, &err);
}

static PyObject *prefetch(PyObject *module, PyObject *args)
{
    hd_py_array *array;
    hd_location place;
    PyObject *given;
    hd_stream *stream =
        PyArg_ParseTuple(args, "O!O&O", &hd_py_array_type, &array, hd_py_read_location, &place, &given)
            ? hd_py_stream(given)
            : NULL;
    if (!stream)
        return NULL;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_managed_prefetch(array->memory, place, stream, &err));
    return hd_py_none_or_raise(status, &err);
}

static PyMethodDef functions[] = {
    {"_advise", advise, METH_VARARGS,
     "_advise(array, advice, location, /)\n--\n\nGive a CUmem_advise about an array's managed memory."},
    {"_prefetch", prefetch, METH_VARARGS,
     "_prefetch(array, location, stream, /)\n--\n\nMove an array's managed memory ahead of its use."},
    {"_allocate_bytes", allocate_bytes, METH_VARARGS,
     "_allocate_bytes(size, kind, stream, /)\n--\n\nNew memory of the kind 'device', 'pinned' or 'managed'."},
    {"_bytes_at", bytes_at_address, METH_VARARGS,
     "_bytes_at(address, size, owner, readonly, device=..., /)\n--\n\n"
     "A device array, or NumPy's for pageable memory. It holds `owner`."},
    {"_memory_kind", kind_of_bytes, METH_O,
     "_memory_kind(array, /)\n--\n\nOne of 'device', 'pinned', 'managed' and 'pageable'."},
    {0},
};

int hd_py_add_buffer(PyObject *module)
{
    if (hd_py_add_driver_pool(module) < 0 || hd_py_add_address_range(module) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
