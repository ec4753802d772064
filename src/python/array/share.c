/* A device array as others see it: by its address, the CUDA Array Interface, DLPack and DLPack's C table. */
#include "python/array/array.h"

#include "python/graph.h"
#include "python/tape/tape.h"

static hd_dl_device place_of(const hd_py_array *array)
{
    if (!hd_device_is_gpu(array->device))
        return (hd_dl_device){HD_DL_CPU, 0};
    switch (hd_memory_kind_of(array->memory)) {
    case HD_MEMORY_MANAGED: return (hd_dl_device){HD_DL_MANAGED, 0};
    case HD_MEMORY_PINNED: return (hd_dl_device){HD_DL_PINNED, 0};
    default: return (hd_dl_device){HD_DL_CUDA, hd_device_describe(array->device)->hardware};
    }
}

/* It borrows the dtype, and needs no clearing. */
static void describe(const hd_py_array *array, hd_py_tensor *tensor)
{
    tensor->dtype = array->dtype;
    tensor->device = place_of(array);
    tensor->stream = HD_PY_NO_STREAM;
    tensor->readonly = array->readonly;
    hd_py_array_view(array, &tensor->view);
    if (hd_view_count(&tensor->view) == 0)
        tensor->view.data = NULL;
}

/* Makes `stream` wait for the work on the array. Returns whether there may be any. */
static int hand_over(const hd_py_array *array, hd_stream *stream)
{
    bool pending;
    hd_error err;
    if (!stream || hd_py_tape_expose(array) < 0 || hd_py_loan_add(&(hd_py_loan){.stream = stream}, array) < 0)
        return -1;
    if (hd_memory_export(array->memory, stream, &pending, &err) == HD_OK)
        return pending || array->lender;
    return hd_py_fail(&err);
}

PyObject *hd_py_array_address(hd_py_array *self, PyObject *unused)
{
    hd_py_tensor tensor;
    describe(self, &tensor);
    if (hd_py_tape_expose(self) < 0)
        return NULL;
    hd_memory_expose(self->memory);
    return PyLong_FromVoidPtr(tensor.view.data);
}

/* The interface calls the default stream 1, and None means nothing to wait for. */
PyObject *hd_py_array_interface(hd_py_array *self, void *unused)
{
    hd_stream *stream = hd_py_stream_on(self->device, self->stream);
    int pending = hand_over(self, stream);
    if (pending < 0)
        return NULL;
    hd_py_tensor tensor;
    describe(self, &tensor);
    tensor.stream = hd_stream_handle(stream);
    if (!tensor.stream && pending)
        tensor.stream = HD_STREAM_LEGACY;
    if (hd_stream_is_deferred(stream)) /* a consumer's wait for it would spoil the capture */
        tensor.stream = 0;
    return hd_py_write_interface(&tensor);
}

PyObject *hd_py_array_dlpack_device(hd_py_array *self, PyObject *unused)
{
    hd_dl_device place = place_of(self);
    return Py_BuildValue("(ii)", place.type, place.id);
}

/* A consumer that names no stream may read managed or pinned memory from the host. */
int hd_py_array_hand_to_consumer(const hd_py_array *array, const hd_py_dlpack_request *request)
{
    if (request->stream == -1) {
        int status = hd_py_tape_expose(array);
        hd_memory_expose(array->memory);
        return status;
    }
    hd_stream *stream;
    hd_error err;
    if (hd_py_check_handle(array->device, (uintptr_t)request->stream) < 0)
        return -1;
    if (hd_stream_borrow(array->device, (uintptr_t)request->stream, &stream, &err) != HD_OK)
        return hd_py_fail(&err);
    bool host_reads = !request->has_stream && place_of(array).type != HD_DL_CUDA;
    int result = host_reads && hd_stream_require_live(stream, "hand an array to the host", &err) != HD_OK
                     ? hd_py_fail(&err)
                     : hand_over(array, stream);
    if (result > 0 && host_reads)
        result = hd_py_synchronize(stream);
    hd_stream_free(stream);
    return result;
}

static PyObject *capsule_on_device(hd_py_array *array, const hd_py_dlpack_request *request, bool copied)
{
    hd_py_tensor tensor;
    describe(array, &tensor);
    PyObject *capsule = hd_py_write_capsule(&tensor, (PyObject *)array, request->versioned, copied);
    if (capsule && hd_py_array_hand_to_consumer(array, request) < 0)
        Py_CLEAR(capsule);
    return capsule;
}

static PyObject *capsule_on_host(const hd_py_array *array, const hd_py_dlpack_request *request)
{
    hd_view view = hd_py_view_of(array);
    hd_py_tensor tensor = {.dtype = array->dtype, .device = {HD_DL_CPU, 0}};
    PyObject *host = hd_py_array_download(array, &view, array->dtype, NULL);
    PyObject *capsule = host && hd_py_any_view(host, &tensor.view)
                            ? hd_py_write_capsule(&tensor, host, request->versioned, true)
                            : NULL;
    Py_XDECREF(host);
    return capsule;
}

/* A copy for a consumer has the results of all pending work, as the array itself would. */
static int join_for_copy(const hd_py_array *array)
{
    bool pending;
    hd_error err;
    hd_stream *stream = hd_py_stream_on(array->device, array->stream);
    if (!stream)
        return -1;
    return hd_memory_join(array->memory, stream, &pending, &err) == HD_OK ? 0 : hd_py_fail(&err);
}

PyObject *hd_py_array_dlpack(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    hd_py_dlpack_request request;
    if (hd_py_read_dlpack_request(args, kwargs, &request) < 0)
        return NULL;
    hd_dl_device own = place_of(self), wanted = request.device.type ? request.device : own;
    if (wanted.type != own.type || wanted.id != own.id) {
        if (wanted.type == HD_DL_CPU && wanted.id == 0 && request.copy != 0)
            return join_for_copy(self) < 0 ? NULL : capsule_on_host(self, &request);
        return PyErr_Format(PyExc_BufferError,
                            "an array on DLPack's device (%d, %d) cannot be given on (%d, %d)%s", own.type,
                            own.id, wanted.type, wanted.id, request.copy ? "" : " without a copy");
    }
    if (request.copy != 1)
        return capsule_on_device(self, &request, false);
    request.stream = request.stream == -1 ? HD_STREAM_LEGACY : request.stream;
    PyObject *copy = join_for_copy(self) < 0 ? NULL : hd_py_array_duplicate(self, NPY_KEEPORDER, NULL);
    PyObject *capsule = copy ? capsule_on_device((hd_py_array *)copy, &request, true) : NULL;
    Py_XDECREF(copy);
    return capsule;
}

/* The table's current stream is always the default one, so the array's work is joined onto that. */
static int table_from_object(void *object, hd_dl_managed **managed)
{
    hd_py_array *array = object;
    if (!hd_py_is_array(object)) {
        PyErr_Format(PyExc_TypeError, "expected a DeviceNDArray, not a %s", Py_TYPE(array)->tp_name);
        return -1;
    }
    hd_py_tensor tensor;
    describe(array, &tensor);
    *managed = hand_over(array, hd_py_stream_on(array->device, NULL)) < 0
                   ? NULL
                   : hd_py_write_managed(&tensor, object);
    return *managed ? 0 : -1;
}

static int table_current_stream(int32_t device_type, int32_t device_id, void **stream)
{
    *stream = NULL;
    return 0;
}

static int table_to_object(hd_dl_managed *managed, void **object)
{
    hd_py_tensor tensor;
    if (hd_py_read_managed(managed, &tensor) < 0)
        return -1;
    hd_device *device = hd_py_current_device();
    *object = device ? hd_py_array_from_tensor(&tensor, device, tensor.owner) : NULL;
    hd_py_tensor_clear(&tensor);
    return *object ? 0 : -1;
}

static hd_device *device_for(hd_dl_device wanted)
{
    hd_device *device = hd_py_current_device();
    if (device && wanted.type != (hd_device_is_gpu(device) ? HD_DL_CUDA : HD_DL_CPU)) {
        PyErr_Format(PyExc_BufferError, "heddle allocates no memory on DLPack's device type %d", wanted.type);
        return NULL;
    }
    bool is_current =
        !device || wanted.type == HD_DL_CPU || wanted.id == hd_device_describe(device)->hardware;
    return is_current ? device : hd_py_device_at(wanted.id);
}

static int allocate_like(const hd_dl_tensor *prototype, hd_dl_managed **managed)
{
    hd_dl_tensor packed = {.device = prototype->device,
                           .ndim = prototype->ndim,
                           .dtype = prototype->dtype,
                           .shape = prototype->shape};
    hd_py_tensor tensor;
    if (hd_py_read_dl_tensor(&packed, &tensor) < 0)
        return -1;
    hd_device *device = device_for(tensor.device);
    PyObject *array =
        device ? hd_py_array_allocate(&tensor.view, tensor.dtype, hd_py_stream_on(device, NULL), NULL) : NULL;
    int result = array ? table_from_object(array, managed) : -1;
    Py_XDECREF(array);
    hd_py_tensor_clear(&tensor);
    return result;
}

/* The one entry that may be called without the GIL. */
static int table_allocate(hd_dl_tensor *prototype, hd_dl_managed **managed, void *context,
                          hd_dl_complain *complain)
{
    PyGILState_STATE state = PyGILState_Ensure();
    int result = allocate_like(prototype, managed) < 0 ? hd_py_complain(context, complain) : 0;
    PyGILState_Release(state);
    return result;
}

/* There is no `describe`: it would need strides in elements, and could not say read-only. */
int hd_py_array_publish_table(void)
{
    static const hd_dl_table table = {
        .version = {HD_DL_MAJOR, HD_DL_MINOR},
        .allocate = table_allocate,
        .from_object = table_from_object,
        .to_object = table_to_object,
        .current_stream = table_current_stream,
    };
    return hd_py_publish_table(&hd_py_array_type, &table);
}
