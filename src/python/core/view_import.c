/* A StridedMemoryView of another library's array, or of one of ours. */
#include "python/core/view.h"

#include "python/array/array.h"

/* A consumer's stream is a handle, or one of these. */
enum { NO_ORDER = -1, NOT_GIVEN = -2 };

typedef struct {
    PyTypeObject *type;
    PyObject *object;
    intptr_t stream;
} request;

/* Cheaper than asking the system each time, and a handle that was once good stays readable. */
static int check_handle(intptr_t handle)
{
    static intptr_t last_good;
    if (handle <= HD_STREAM_PER_THREAD || handle == last_good)
        return 0;
    hd_device *device = hd_py_current_device();
    if (!device || hd_py_check_handle(device, (uintptr_t)handle) < 0)
        return -1;
    last_good = handle;
    return 0;
}

/* Streams and the handles of cuda.bindings convert by int(). */
static int read_stream(PyObject *given, intptr_t *stream)
{
    *stream = NOT_GIVEN;
    if (!given || given == Py_None)
        return 0;
    const PyNumberMethods *number = Py_TYPE(given)->tp_as_number;
    if (!number || !number->nb_int || PyFloat_Check(given)) {
        PyErr_Format(PyExc_TypeError, "stream_ptr must be a stream's handle, or -1, not %.80R", given);
        return -1;
    }
    PyObject *integer = PyNumber_Long(given);
    *stream = integer ? PyNumber_AsSsize_t(integer, PyExc_ValueError) : -1;
    Py_XDECREF(integer);
    if (*stream < NO_ORDER)
        PyErr_Format(PyExc_ValueError, "stream_ptr must be a stream's handle, or -1, not %R", given);
    *stream = *stream ? *stream : HD_STREAM_LEGACY;
    return *stream < 0 && PyErr_Occurred() ? -1 : 0;
}

/* By hand, since Python's own parser would take a third of the time. `most` is how many parameters exist. */
static int read_request(PyObject *const *args, Py_ssize_t count, PyObject *keywords, int most, request *asked)
{
    static const char *const names[] = {"obj", "stream_ptr"};
    PyObject *values[HD_COUNT(names)] = {0};
    bool fits = count <= most;
    for (Py_ssize_t i = 0; fits && i < count; i++)
        values[i] = args[i];
    for (Py_ssize_t i = 0; fits && keywords && i < PyTuple_GET_SIZE(keywords); i++) {
        int at = most - 1;
        while (at >= 0 && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, i), names[at]) != 0)
            at--;
        fits = at >= count;
        if (fits)
            values[at] = args[count + i];
    }
    asked->object = values[0];
    if (fits && asked->object)
        return read_stream(values[1], &asked->stream);
    PyErr_Format(PyExc_TypeError, "expected the arguments (obj%s)", most > 1 ? ", stream_ptr=None" : "");
    return -1;
}

static int require_stream(const request *asked)
{
    if (asked->stream != NOT_GIVEN)
        return 0;
    PyErr_SetString(PyExc_BufferError, "stream=None is ambiguous for an array on a device: give the handle "
                                       "of the stream that will use it, or -1 for no ordering");
    return -1;
}

static int wait_for_producer(const request *asked, const hd_py_tensor *tensor)
{
    uintptr_t consumer = (uintptr_t)asked->stream, producer = tensor->stream;
    if (asked->stream < 0 || producer == HD_PY_NO_STREAM || producer == consumer)
        return 0;
    hd_device *device = hd_py_current_device();
    if (!device || check_handle(asked->stream) < 0 ||
        (tensor->device.id < 0 && hd_py_check_handle(device, producer) < 0))
        return -1;
    hd_error err;
    hd_pointer_info info;
    if (hd_pointer_describe(device, tensor->view.data, &info, &err) != HD_OK) {
        hd_py_raise(&err);
        return -1;
    }
    if (info.kind == HD_MEMORY_DEVICE && info.ordinal != hd_device_describe(device)->ordinal)
        device = hd_py_device_at(info.ordinal);
    if (!device)
        return -1;
    hd_stream *leader = NULL, *follower = NULL;
    bool ordered = hd_stream_borrow(device, producer, &leader, &err) == HD_OK &&
                   hd_stream_borrow(device, consumer, &follower, &err) == HD_OK &&
                   hd_stream_follow(follower, leader, &err) == HD_OK;
    if (follower)
        hd_stream_free(follower);
    if (leader)
        hd_stream_free(leader);
    if (!ordered)
        hd_py_raise(&err);
    return ordered ? 0 : -1;
}

/* Takes over `tensor`. */
static PyObject *view_of_tensor(const request *asked, hd_py_tensor *tensor)
{
    hd_dl_device place = tensor->device;
    int device_id = place.type != HD_DL_CUDA ? HD_PY_ON_HOST : place.id < 0 ? HD_PY_ASK_THE_DRIVER : place.id;
    hd_py_strided *view = NULL;
    if (place.type == HD_DL_CPU || (require_stream(asked) == 0 && wait_for_producer(asked, tensor) == 0))
        view = hd_py_strided_new(asked->type, tensor, asked->object,
                                 tensor->owner ? tensor->owner : asked->object, device_id);
    hd_py_tensor_clear(tensor);
    return (PyObject *)view;
}

static PyObject *view_of_numpy(const request *asked, PyObject *array)
{
    hd_py_tensor tensor;
    if (hd_py_numpy_view((PyArrayObject *)array, &tensor.view) < 0)
        return NULL;
    tensor.dtype = PyArray_DESCR((PyArrayObject *)array);
    tensor.device = (hd_dl_device){HD_DL_CPU, 0};
    tensor.readonly = !PyArray_ISWRITEABLE((PyArrayObject *)array);
    tensor.has_strides = true;
    return (PyObject *)hd_py_strided_new(asked->type, &tensor, asked->object, array, HD_PY_ON_HOST);
}

/* No protocol comes between, so the view keeps any dtype, and an emulated device too. */
static PyObject *view_of_ours(const request *asked, hd_py_array *array)
{
    hd_py_dlpack_request handover = {.stream = asked->stream, .has_stream = true};
    if (require_stream(asked) < 0 ||
        (asked->stream != NO_ORDER && hd_py_array_hand_to_consumer(array, &handover) < 0))
        return NULL;
    const hd_device_info *info = hd_device_describe(array->device);
    hd_py_tensor tensor;
    hd_py_array_view(array, &tensor.view);
    tensor.dtype = array->dtype;
    tensor.device = (hd_dl_device){HD_DL_CUDA, info->hardware};
    tensor.readonly = array->readonly;
    tensor.has_strides = true;
    return (PyObject *)hd_py_strided_new(asked->type, &tensor, asked->object, (PyObject *)array,
                                         info->ordinal);
}

/* For the arrays that need no method called: ours, and those with an exchange table. Returns 0 for others. */
static int view_directly(const request *asked, PyObject **view)
{
    PyObject *array = NULL;
    const hd_dl_table *table = NULL;
    hd_py_tensor tensor;
    int found = hd_py_own_array(asked->object, &array);
    *view = NULL;
    if (found > 0)
        *view =
            PyArray_Check(array) ? view_of_numpy(asked, array) : view_of_ours(asked, (hd_py_array *)array);
    else if (found == 0)
        table = hd_py_exchange_table(Py_TYPE(asked->object));
    if (table && hd_py_read_resolved(table, asked->object, true, &tensor) >= 0 &&
        (asked->stream < 0 || hd_py_ask_for_stream(table, asked->object, &tensor) == 0))
        *view = view_of_tensor(asked, &tensor);
    Py_XDECREF(array);
    return found || table;
}

static PyObject *view_by_dlpack(const request *asked)
{
    hd_py_tensor tensor;
    if (check_handle(asked->stream) < 0 ||
        hd_py_read_dlpack(asked->object, asked->stream == NOT_GIVEN ? NO_ORDER : asked->stream, &tensor) < 0)
        return NULL;
    return view_of_tensor(asked, &tensor);
}

static int has_dlpack(PyObject *object)
{
    if (_PyType_Lookup(Py_TYPE(object), hd_py_names.__dlpack__))
        return 1;
    PyObject *method;
    int found = hd_py_optional_attribute(object, hd_py_names.__dlpack__, &method);
    Py_XDECREF(method);
    return found;
}

static PyObject *refuse_protocol(PyObject *object, const char *wanted)
{
    return PyErr_Format(PyExc_BufferError, "a %s does not support any data exchange protocol: it has no %s",
                        Py_TYPE(object)->tp_name, wanted);
}

/* `wanted` says what the object lacks, if it has no such attribute. */
static int read_interface(PyObject *object, int device_type, const char *wanted, hd_py_tensor *tensor)
{
    PyObject *name =
        device_type == HD_DL_CPU ? hd_py_names.__array_interface__ : hd_py_names.__cuda_array_interface__;
    PyObject *interface;
    int found = hd_py_optional_attribute(object, name, &interface);
    if (found == 0)
        refuse_protocol(object, wanted);
    if (found <= 0)
        return -1;
    int result = hd_py_read_interface(interface, device_type, tensor);
    Py_DECREF(interface);
    if (result < 0 && PyErr_ExceptionMatches(PyExc_NotImplementedError))
        PyErr_SetString(PyExc_BufferError, "an array with a mask is not supported");
    return result;
}

static PyObject *view_by_interface(const request *asked, int device_type, const char *wanted)
{
    hd_py_tensor tensor;
    if (read_interface(asked->object, device_type, wanted, &tensor) < 0)
        return NULL;
    if (tensor.version >= 3) {
        hd_py_strided *view = (hd_py_strided *)view_of_tensor(asked, &tensor);
        if (view)
            view->hides_fields = true;
        if (view && device_type == HD_DL_CPU)
            view->device_id = HD_PY_ON_CURRENT_DEVICE; /* as cuda.core has it */
        return (PyObject *)view;
    }
    /* Earlier versions cannot name the producer's stream. */
    hd_py_tensor_clear(&tensor);
    int found = device_type == HD_DL_CUDA ? has_dlpack(asked->object) : 0;
    if (found == 0)
        PyErr_Format(PyExc_BufferError, "only an interface of v3 or above is supported, and this is v%d",
                     tensor.version);
    return found > 0 ? view_by_dlpack(asked) : NULL;
}

static PyObject *view_by_dlpack_first(const request *asked, bool falls_back)
{
    if (PyArray_CheckExact(asked->object))
        return view_of_numpy(asked, asked->object);
    PyObject *view;
    if (view_directly(asked, &view))
        return view;
    int found = has_dlpack(asked->object);
    if (found)
        return found > 0 ? view_by_dlpack(asked) : NULL;
    return falls_back ? view_by_interface(asked, HD_DL_CUDA, "__dlpack__ and no __cuda_array_interface__")
                      : refuse_protocol(asked->object, "__dlpack__");
}

HD_PY_STRIDED_IMPORTER(from_any_interface)
{
    request asked = {.type = type};
    return read_request(args, count, keywords, 2, &asked) < 0 ? NULL : view_by_dlpack_first(&asked, true);
}

HD_PY_STRIDED_IMPORTER(from_dlpack)
{
    request asked = {.type = type};
    return read_request(args, count, keywords, 2, &asked) < 0 ? NULL : view_by_dlpack_first(&asked, false);
}

HD_PY_STRIDED_IMPORTER(from_cuda_array_interface)
{
    request asked = {.type = type};
    PyObject *view;
    if (read_request(args, count, keywords, 2, &asked) < 0)
        return NULL;
    return view_directly(&asked, &view) ? view
                                        : view_by_interface(&asked, HD_DL_CUDA, "__cuda_array_interface__");
}

HD_PY_STRIDED_IMPORTER(from_array_interface)
{
    request asked = {.type = type};
    return read_request(args, count, keywords, 1, &asked) < 0
               ? NULL
               : view_by_interface(&asked, HD_DL_CPU, "__array_interface__");
}

int hd_py_strided_from_managed(hd_dl_managed *managed, void **object)
{
    hd_py_tensor tensor;
    if (hd_py_read_managed(managed, &tensor) < 0)
        return -1;
    PyObject *module = PyImport_ImportModule("heddle.core.utils");
    PyObject *type = module ? PyObject_GetAttrString(module, "StridedMemoryView") : NULL;
    *object = type ? view_of_tensor(&(request){(PyTypeObject *)type, tensor.owner, NO_ORDER}, &tensor) : NULL;
    hd_py_tensor_clear(&tensor);
    Py_XDECREF(type);
    Py_XDECREF(module);
    return *object ? 0 : -1;
}
