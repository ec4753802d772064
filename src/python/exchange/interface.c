/* The dicts of the CUDA Array Interface, and of NumPy's array interface, which it copies. */
#include "python/exchange/exchange.h"

struct hd_py_names hd_py_names;

/* Owned, since reading one entry may run code that changes the dict. An entry of None is NULL. */
enum { SHAPE, TYPESTR, DATA, REQUIRED, STRIDES = REQUIRED, DESCR, MASK, STREAM, VERSION, ENTRIES };

static int refuse(PyObject *class, const char *key, const char *wanted, PyObject *given)
{
    PyErr_Clear();
    PyErr_Format(class, "'%s' in an array interface must be %s, not %.80R", key, wanted, given);
    return -1;
}

static int read_integers(PyObject *given, const char *key, ptrdiff_t values[HD_MAX_DIMS], int *count)
{
    if (!PyTuple_Check(given))
        return refuse(PyExc_TypeError, key, "a tuple of integers", given);
    if (PyTuple_GET_SIZE(given) > HD_MAX_DIMS) {
        PyErr_Format(PyExc_ValueError, "a device array has at most %d axes", HD_MAX_DIMS);
        return -1;
    }
    for (*count = 0; *count < PyTuple_GET_SIZE(given); ++*count) {
        PyObject *item = PyTuple_GET_ITEM(given, *count);
        values[*count] = PyNumber_AsSsize_t(item, PyExc_ValueError);
        if (values[*count] == -1 && PyErr_Occurred())
            return refuse(PyIndex_Check(item) ? PyExc_ValueError : PyExc_TypeError, key,
                          "a tuple of 64-bit integers", given);
    }
    return 0;
}

static bool read_address(PyObject *given, uintptr_t *address)
{
    PyObject *integer = PyNumber_Index(given);
    *address = integer ? PyLong_AsSize_t(integer) : UINTPTR_MAX;
    Py_XDECREF(integer);
    return *address != UINTPTR_MAX;
}

static int read_data(PyObject *data, hd_py_tensor *tensor)
{
    static const char wanted[] = "a tuple of an address and a read-only flag";
    if (!PyTuple_Check(data) || PyTuple_GET_SIZE(data) != 2)
        return refuse(PyExc_TypeError, "data", wanted, data);
    /* Before version 2, an empty array could have None for its address. */
    PyObject *pointer = PyTuple_GET_ITEM(data, 0);
    uintptr_t address = 0;
    if (pointer != Py_None && !read_address(pointer, &address))
        return refuse(PyIndex_Check(pointer) ? PyExc_ValueError : PyExc_TypeError, "data", wanted, data);
    int readonly = PyObject_IsTrue(PyTuple_GET_ITEM(data, 1));
    tensor->view.data = (char *)address; /* NOLINT(performance-no-int-to-ptr) */
    tensor->readonly = readonly;
    return readonly < 0 ? -1 : 0;
}

static int read_layout(PyObject *shape, PyObject *strides, hd_view *view)
{
    int count = 0;
    if (read_integers(shape, "shape", view->shape, &view->ndim) < 0 ||
        (strides && read_integers(strides, "strides", view->strides, &count) < 0))
        return -1;
    if (strides && count != view->ndim)
        return refuse(PyExc_ValueError, "strides", "as long as the shape", strides);
    if (!strides)
        memset(view->strides, 0, (size_t)view->ndim * sizeof *view->strides);
    hd_error err;
    if (hd_view_check(view, &err) != HD_OK) {
        hd_py_raise(&err);
        return -1;
    }
    if (!strides)
        hd_view_pack(view, HD_ORDER_C);
    return 0;
}

static int read_entries(PyObject *const entries[ENTRIES], hd_py_tensor *tensor)
{
    if (entries[MASK]) {
        PyErr_SetString(PyExc_NotImplementedError, "Masked arrays are not supported");
        return -1;
    }
    uintptr_t version = 0;
    if (entries[VERSION] && (!read_address(entries[VERSION], &version) || version > INT_MAX))
        return refuse(PyExc_ValueError, "version", "a small integer", entries[VERSION]);
    tensor->version = (int)version;
    if (entries[STREAM] && (!read_address(entries[STREAM], &tensor->stream) || !tensor->stream))
        return refuse(PyIndex_Check(entries[STREAM]) ? PyExc_ValueError : PyExc_TypeError, "stream",
                      "None, 1 for the default stream, 2 for the thread's, or a handle", entries[STREAM]);
    if (read_data(entries[DATA], tensor) < 0)
        return -1;
    tensor->dtype = hd_py_dtype_from_interface(entries[TYPESTR], entries[DESCR]);
    if (!tensor->dtype)
        return -1;
    if (PyDataType_HASSUBARRAY(tensor->dtype))
        return refuse(PyExc_TypeError, "typestr", "a string like '<f4'", entries[TYPESTR]);
    tensor->view.item_size = PyDataType_ELSIZE(tensor->dtype);
    tensor->has_strides = entries[STRIDES] != NULL;
    return read_layout(entries[SHAPE], entries[STRIDES], &tensor->view);
}

int hd_py_read_interface(PyObject *interface, int device_type, hd_py_tensor *tensor)
{
    tensor->dtype = NULL;
    tensor->owner = NULL;
    tensor->device = (hd_dl_device){device_type, device_type == HD_DL_CPU ? 0 : -1};
    tensor->stream = HD_PY_NO_STREAM;
    tensor->view.memory = NULL;
    if (!PyDict_Check(interface)) {
        PyErr_Format(PyExc_TypeError, "an array interface must be a dict, not a %s",
                     Py_TYPE(interface)->tp_name);
        return -1;
    }
    PyObject *const keys[ENTRIES] = {hd_py_names.shape,   hd_py_names.typestr, hd_py_names.data,
                                     hd_py_names.strides, hd_py_names.descr,   hd_py_names.mask,
                                     hd_py_names.stream,  hd_py_names.version};
    PyObject *entries[ENTRIES] = {0};
    int result = 0;
    for (int i = 0; i < ENTRIES && result == 0; i++) {
        PyObject *entry = PyDict_GetItemWithError(interface, keys[i]);
        if (entry && entry != Py_None) {
            entries[i] = i == DESCR ? Py_NewRef(entry) : hd_py_list_as_tuple(entry);
            result = entries[i] ? 0 : -1;
        } else if (PyErr_Occurred()) {
            result = -1;
        } else if (i < REQUIRED) {
            PyErr_Format(PyExc_ValueError, "the array interface has no %R", keys[i]);
            result = -1;
        }
    }
    if (result == 0)
        result = read_entries(entries, tensor);
    for (int i = 0; i < ENTRIES; i++)
        Py_XDECREF(entries[i]);
    if (result < 0)
        hd_py_tensor_clear(tensor);
    return result;
}

/* NumPy has no descr for fields that overlap or are out of order, and then itself gives raw bytes. */
static PyObject *write_descr(PyArray_Descr *dtype, PyObject *typestr)
{
    PyObject *descr = PyObject_GetAttr((PyObject *)dtype, hd_py_names.descr);
    if (descr || !PyErr_ExceptionMatches(PyExc_ValueError))
        return descr;
    PyErr_Clear();
    return Py_BuildValue("[(sO)]", "", typestr);
}

PyObject *hd_py_write_interface(const hd_py_tensor *tensor)
{
    const hd_view *view = &tensor->view;
    PyObject *typestr = PyObject_GetAttrString((PyObject *)tensor->dtype, "str");
    PyObject *descr = typestr ? write_descr(tensor->dtype, typestr) : NULL;
    if (!descr) {
        Py_XDECREF(typestr);
        return NULL;
    }
    const struct hd_py_names *key = &hd_py_names;
    bool packed = hd_view_is_contiguous(view, HD_ORDER_C);
    return Py_BuildValue(
        "{ONONO(NO)ONONONOi}", key->shape, PyArray_IntTupleFromIntp(view->ndim, view->shape), key->strides,
        packed ? Py_NewRef(Py_None) : PyArray_IntTupleFromIntp(view->ndim, view->strides), key->data,
        PyLong_FromVoidPtr(hd_view_count(view) ? view->data : NULL), tensor->readonly ? Py_True : Py_False,
        key->typestr, typestr, key->descr, descr, key->stream,
        tensor->stream ? PyLong_FromSize_t(tensor->stream) : Py_NewRef(Py_None), key->version, 3);
}

int hd_py_add_exchange(PyObject *module)
{
#define INTERN(name)                                      \
    hd_py_names.name = PyUnicode_InternFromString(#name); \
    if (!hd_py_names.name)                                \
        return -1;
    HD_PY_NAMES(INTERN)
    return 0;
}
