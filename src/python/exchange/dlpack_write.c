/* DLPack, as its producer. */
#include "python/exchange/exchange.h"

#include <stdlib.h>

#if PY_VERSION_HEX < 0x030d0000
#define Py_IsFinalizing _Py_IsFinalizing
#endif

/* From malloc, since it may be freed with no interpreter. */
typedef struct {
    union {
        hd_dl_legacy legacy;
        hd_dl_managed managed;
    };
    int64_t dims[]; /* the shape, then the strides */
} parcel;

static int read_pair(PyObject *given, const char *name, int *first, int *second)
{
    if (given == Py_None || (PyTuple_Check(given) && PyArg_ParseTuple(given, "ii", first, second)))
        return 0;
    PyErr_Clear();
    PyErr_Format(PyExc_TypeError, "%s must be None or a tuple of two integers, not %.80R", name, given);
    return -1;
}

int hd_py_read_dlpack_request(PyObject *args, PyObject *kwargs, hd_py_dlpack_request *request)
{
    PyObject *stream = Py_None, *version = Py_None, *device = Py_None, *copy = Py_None;
    int major = 0, minor = 0;
    *request = (hd_py_dlpack_request){.stream = HD_STREAM_LEGACY, .copy = -1};
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|$OOOO:__dlpack__",
                                     (char *[]){"stream", "max_version", "dl_device", "copy", NULL}, &stream,
                                     &version, &device, &copy) ||
        read_pair(version, "max_version", &major, &minor) < 0 ||
        read_pair(device, "dl_device", &request->device.type, &request->device.id) < 0)
        return -1;
    request->versioned = major >= HD_DL_MAJOR;
    request->has_stream = stream != Py_None;
    if (copy != Py_None)
        request->copy = PyObject_IsTrue(copy);
    if (request->has_stream && !PyErr_Occurred())
        request->stream = PyNumber_AsSsize_t(stream, PyExc_ValueError);
    if (!PyErr_Occurred() && (request->stream == 0 || request->stream < -1))
        PyErr_Format(
            PyExc_ValueError,
            "stream must be None or 1 for the default stream, 2 for the thread's, a handle, or -1 for "
            "no ordering, not %R",
            stream);
    return PyErr_Occurred() ? -1 : 0;
}

/* Any thread may get here, at any time. Once Python is on its way out, the keeper is left alone. */
static void let_go(parcel *self, PyObject *keeper)
{
    if (Py_IsInitialized() && !Py_IsFinalizing()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(keeper);
        PyGILState_Release(state);
    }
    free(self);
}

static void delete_legacy(hd_dl_legacy *legacy)
{
    let_go((parcel *)legacy, legacy->context);
}

static void delete_managed(hd_dl_managed *managed)
{
    let_go((parcel *)managed, managed->context);
}

/* A consumer renames the capsule, and then the tensor is its to delete. */
static void drop_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, HD_DL_CAPSULE))
        delete_managed(PyCapsule_GetPointer(capsule, HD_DL_CAPSULE));
    else if (PyCapsule_IsValid(capsule, HD_DL_LEGACY_CAPSULE))
        delete_legacy(PyCapsule_GetPointer(capsule, HD_DL_LEGACY_CAPSULE));
}

static parcel *wrap(const hd_py_tensor *tensor, PyObject *keeper, bool versioned)
{
    const hd_view *view = &tensor->view;
    hd_dl_tensor result = {.data = view->data, .device = tensor->device, .ndim = view->ndim};
    if (hd_py_dtype_to_dlpack(tensor->dtype, &result.dtype) < 0)
        return NULL;
    for (int axis = 0; axis < view->ndim; axis++) {
        if (view->shape[axis] > 1 && view->strides[axis] % view->item_size && hd_view_count(view)) {
            PyErr_Format(PyExc_BufferError,
                         "DLPack counts strides in items, and %zd bytes is no whole number of %S",
                         view->strides[axis], tensor->dtype);
            return NULL;
        }
    }
    if (tensor->readonly && !versioned) {
        PyErr_SetString(PyExc_BufferError,
                        "the array is read-only, which DLPack can say only from version 1.0");
        return NULL;
    }
    parcel *self = malloc(sizeof *self + 2 * (size_t)view->ndim * sizeof *self->dims);
    if (!self)
        return (parcel *)PyErr_NoMemory();
    result.shape = self->dims;
    result.strides = self->dims + view->ndim;
    for (int axis = 0; axis < view->ndim; axis++) {
        result.shape[axis] = view->shape[axis];
        result.strides[axis] = view->strides[axis] / view->item_size;
    }
    Py_INCREF(keeper);
    if (versioned)
        self->managed = (hd_dl_managed){{HD_DL_MAJOR, HD_DL_MINOR},
                                        keeper,
                                        delete_managed,
                                        tensor->readonly ? HD_DL_READ_ONLY : 0,
                                        result};
    else
        self->legacy = (hd_dl_legacy){result, keeper, delete_legacy};
    return self;
}

hd_dl_managed *hd_py_write_managed(const hd_py_tensor *tensor, PyObject *keeper)
{
    return (hd_dl_managed *)wrap(tensor, keeper, true);
}

PyObject *hd_py_write_capsule(const hd_py_tensor *tensor, PyObject *keeper, bool versioned, bool copied)
{
    parcel *self = wrap(tensor, keeper, versioned);
    if (!self)
        return NULL;
    if (versioned && copied)
        self->managed.flags |= HD_DL_COPIED;
    PyObject *capsule = PyCapsule_New(self, versioned ? HD_DL_CAPSULE : HD_DL_LEGACY_CAPSULE, drop_capsule);
    if (!capsule)
        let_go(self, keeper);
    return capsule;
}

int hd_py_publish_table(PyTypeObject *type, const hd_dl_table *table)
{
    PyObject *capsule = PyCapsule_New((void *)table, HD_DL_TABLE_CAPSULE, NULL);
    int result = capsule ? PyDict_SetItemString(type->tp_dict, HD_DL_TABLE_ATTRIBUTE, capsule) : -1;
    Py_XDECREF(capsule);
    PyType_Modified(type);
    return result;
}

int hd_py_complain(void *context, hd_dl_complain *complain)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *message = value ? PyObject_Str(value) : NULL;
    const char *text = message ? PyUnicode_AsUTF8(message) : NULL;
    PyErr_Clear();
    if (complain)
        complain(context, type ? ((PyTypeObject *)type)->tp_name : "RuntimeError", text ? text : "");
    Py_XDECREF(message);
    Py_XDECREF(traceback);
    Py_XDECREF(value);
    Py_XDECREF(type);
    return -1;
}
