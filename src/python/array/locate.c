/* From another library's description of an array to the memory itself, which is checked where that can be. */
#include "python/array/borrow.h"

#include "python/array/array.h"

static int refuse_address(const hd_view *view)
{
    PyErr_Format(PyExc_ValueError,
                 "the array at %p, of %zd bytes, is not in memory that the device can reach", view->data,
                 hd_view_span(view).size);
    return -1;
}

/* Asks the driver where a view that is not empty lies, and gives it the address that kernels use. */
static int locate(hd_view *view, hd_device **device, hd_memory_kind *kind)
{
    hd_span span = hd_view_span(view);
    char *first = view->data + span.start;
    if (!hd_device_is_gpu(*device))
        return hd_host_can_read(first, (size_t)span.size) ? 0 : refuse_address(view);
    hd_pointer_info info, last;
    hd_error err;
    if (hd_pointer_describe(*device, first, &info, &err) != HD_OK)
        return hd_py_fail(&err);
    last = info; /* an allocator that maps its own pages may lay one array over several allocations */
    if ((size_t)(first - info.start) + (size_t)span.size > info.size &&
        hd_pointer_describe(*device, first + span.size - 1, &last, &err) != HD_OK)
        return hd_py_fail(&err);
    if (!info.address || !last.address || info.kind == HD_MEMORY_PAGEABLE || last.kind != info.kind)
        return refuse_address(view);
    *kind = info.kind;
    view->data = info.address - span.start;
    if (info.kind == HD_MEMORY_DEVICE && info.ordinal != hd_device_describe(*device)->ordinal)
        *device = hd_py_device_at(info.ordinal);
    return *device ? 0 : -1;
}

static int find_memory(hd_dl_device said, hd_view *view, hd_device **device, hd_memory_kind *kind)
{
    bool gpu = hd_device_is_gpu(*device), has_number = said.type == HD_DL_CUDA && said.id >= 0;
    if (gpu && has_number && said.id != hd_device_describe(*device)->hardware)
        *device = hd_py_device_at(said.id);
    if (!*device)
        return -1;
    if (hd_view_span(view).size == 0)
        return 0;
    if (!view->data)
        return refuse_address(view);
    return (gpu ? has_number : said.type == HD_DL_CPU) ? 0 : locate(view, device, kind);
}

PyObject *hd_py_host_array(const hd_py_tensor *tensor, PyObject *owner)
{
    const hd_view *view = &tensor->view;
    if (!view->data && hd_view_count(view)) {
        refuse_address(view);
        return NULL;
    }
    Py_INCREF(tensor->dtype);
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, tensor->dtype, view->ndim, view->shape,
                                           view->strides, view->data, 0, NULL);
    if (array && owner && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(owner)) < 0)
        Py_CLEAR(array);
    if (array && !tensor->readonly)
        PyArray_ENABLEFLAGS((PyArrayObject *)array, NPY_ARRAY_WRITEABLE);
    return array;
}

bool hd_py_is_out_of_reach(const hd_py_tensor *tensor, const hd_device *device)
{
    return tensor->device.type == HD_DL_CPU && hd_device_is_gpu(device);
}

PyObject *hd_py_array_from_tensor(const hd_py_tensor *tensor, hd_device *device, PyObject *owner)
{
    if (hd_py_is_out_of_reach(tensor, device))
        return hd_py_host_array(tensor, owner);
    hd_view view = tensor->view;
    hd_memory_kind kind = HD_MEMORY_DEVICE;
    if (find_memory(tensor->device, &view, &device, &kind) < 0)
        return NULL;
    hd_span span = hd_view_span(&view);
    view.data = span.size ? view.data : NULL;
    char *first = span.size ? view.data + span.start : NULL;
    hd_error err;
    if (owner)
        view.memory = hd_py_wrap_memory(device, kind, first, (size_t)span.size, owner);
    else if (hd_memory_wrap(device, kind, first, (size_t)span.size, NULL, NULL, &view.memory, &err) != HD_OK)
        return hd_py_raise(&err);
    hd_py_array *array = view.memory ? (hd_py_array *)hd_py_array_new(&view, tensor->dtype, NULL) : NULL;
    hd_memory_release(view.memory);
    if (array) {
        array->readonly = tensor->readonly;
        array->foreign = true;
        array->pytorch_tensor = Py_XNewRef(hd_py_pytorch_tensor_behind(owner));
        hd_py_array_note_owner(array, owner);
    }
    return (PyObject *)array;
}
