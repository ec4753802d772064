/* Which protocol to ask an object by, for a loan or for an array that lasts. */
#include "python/array/borrow.h"

#include "python/array/array.h"
#include "python/operators/scope.h"
#include "runtime/graph.h"

/* A PyTorch tensor of this size is not held. Its current stream waits for our work, so its allocator treats
 * that as one of its own operations; and we might let go too late for the program's next allocation. */
enum { LARGE_TENSOR_BYTES = 16 << 20 };

/* PyTorch leaves a conjugation or a negation pending as a flag, of which DLPack says nothing. Only a complex
 * tensor has one, or its imaginary part, whose elements are never side by side. */
static int check_resolved(PyObject *object, const hd_py_tensor *tensor)
{
    const hd_view *view = &tensor->view;
    bool is_complex = tensor->dtype->kind == 'c', adjacent = false;
    for (int axis = 0; axis < view->ndim; axis++)
        adjacent |= view->strides[axis] == view->item_size && view->shape[axis] > 1;
    if (!is_complex && (adjacent || tensor->dtype->kind != 'f'))
        return 0;
    PyObject *answer =
        PyObject_CallMethodNoArgs(object, is_complex ? hd_py_names.is_conj : hd_py_names.is_neg);
    if (answer == Py_True)
        PyErr_Format(PyExc_BufferError, "the tensor's memory does not hold its values yet: call resolve_%s()",
                     is_complex ? "conj" : "neg");
    Py_XDECREF(answer);
    return answer && answer != Py_True ? 0 : -1;
}

int hd_py_read_resolved(const hd_dl_table *table, PyObject *object, bool briefly, hd_py_tensor *tensor)
{
    if (hd_py_describe_by_table(table, object, briefly, tensor) < 0)
        return -1;
    if (!hd_py_table_is_pytorchs(table) || check_resolved(object, tensor) == 0)
        return 1;
    hd_py_tensor_clear(tensor);
    return -1;
}

/* A dict that offers its keys as attributes raises KeyError. */
static int find_interface(PyObject *object, PyObject **interface)
{
    int found = hd_py_optional_attribute(object, hd_py_names.__cuda_array_interface__, interface);
    if (found >= 0 || !PyErr_ExceptionMatches(PyExc_KeyError))
        return found;
    PyErr_Clear();
    return 0;
}

static int read_by_interface(PyObject *object, hd_py_tensor *tensor)
{
    PyObject *interface;
    int found = find_interface(object, &interface);
    if (found > 0 && hd_py_read_interface(interface, HD_DL_CUDA, tensor) < 0)
        found = -1;
    /* A mapped or managed array knows its dtype better than a typestr can say. */
    if (found > 0 && PyArray_Check(object) && tensor->dtype->type_num == NPY_VOID &&
        PyArray_ITEMSIZE((PyArrayObject *)object) == tensor->view.item_size &&
        !PyDataType_REFCHK(PyArray_DESCR((PyArrayObject *)object)))
        Py_SETREF(tensor->dtype, (PyArray_Descr *)Py_NewRef(PyArray_DESCR((PyArrayObject *)object)));
    Py_XDECREF(interface);
    return found;
}

static bool has_attribute(PyObject *object, PyObject *name)
{
    PyObject *type, *value, *traceback, *attribute;
    PyErr_Fetch(&type, &value, &traceback);
    bool found = hd_py_optional_attribute(object, name, &attribute) > 0;
    Py_XDECREF(attribute);
    PyErr_Restore(type, value, traceback);
    return found;
}

/* From version 3 the interface names the producer's stream, so the order can go both ways. DLPack's goes one
 * way, which beats the none of earlier versions. JAX says that it is read-only only in its interface. */
static int read_by_attributes(PyObject *object, intptr_t stream, hd_py_tensor *tensor)
{
    int found = read_by_interface(object, tensor);
    if ((found > 0 && tensor->version >= 3) || PyArray_Check(object) ||
        (found < 0 && !PyErr_ExceptionMatches(PyExc_Exception)) ||
        !has_attribute(object, hd_py_names.__dlpack__))
        return found;
    PyErr_Clear();
    hd_py_tensor packed;
    if (hd_py_read_dlpack(object, stream, &packed) < 0) {
        if (found > 0 && PyErr_ExceptionMatches(PyExc_BufferError)) { /* such as for a record's dtype */
            PyErr_Clear();
            return 1;
        }
        if (found > 0)
            hd_py_tensor_clear(tensor);
        return -1;
    }
    if (found > 0) {
        packed.readonly |= tensor->readonly;
        hd_py_tensor_clear(tensor);
    }
    *tensor = packed;
    return 1;
}

/* PyTorch before 2.10 has no exchange table, and will not export a tensor that needs a gradient. The detached
 * one shares its memory and its version. */
static int read_older_pytorch(PyObject *object, intptr_t stream, hd_py_tensor *tensor)
{
    PyObject *needs = PyObject_GetAttrString(object, "requires_grad");
    PyObject *detached = !needs             ? NULL
                         : needs == Py_True ? PyObject_CallMethod(object, "detach", NULL)
                                            : Py_NewRef(object);
    Py_XDECREF(needs);
    int found = detached ? read_by_attributes(detached, stream, tensor) : -1;
    Py_XDECREF(detached);
    if (found <= 0 || check_resolved(object, tensor) == 0)
        return found;
    hd_py_tensor_clear(tensor);
    return -1;
}

int hd_py_own_array(PyObject *object, PyObject **array)
{
    if (hd_py_is_array_or_record(object))
        *array = Py_NewRef(object);
    else if (_PyType_Lookup(Py_TYPE(object), hd_py_names._heddle_array))
        *array = PyObject_GetAttr(object, hd_py_names._heddle_array);
    else
        return 0;
    if (*array && !hd_py_is_array_or_record(*array) && !PyArray_Check(*array)) {
        PyErr_Format(PyExc_TypeError, "_heddle_array must be an array, not %.80R", *array);
        Py_CLEAR(*array);
    }
    return *array ? 1 : -1;
}

/* As hd_py_borrow, but the stream that an interface names is left to the caller. */
static int import(hd_py_loan *loan, PyObject *object, PyObject **result, uintptr_t *named_stream)
{
    if (PyArray_CheckExact(object))
        return 0;
    *named_stream = HD_PY_NO_STREAM;
    int own = hd_py_own_array(object, result);
    if (own > 0 && !PyArray_Check(*result) && hd_py_loan_add(loan, (hd_py_array *)*result) < 0)
        Py_CLEAR(*result);
    if (own || hd_py_stand_in(object, result))
        return *result ? 1 : -1;
    const hd_dl_table *table = hd_py_exchange_table(Py_TYPE(object));
    bool brief = loan->brief && loan->owner_count < HD_PY_MOST_OWNERS && !hd_stream_recording(loan->stream);
    hd_py_tensor tensor;
    bool is_older_pytorchs = !table && hd_py_is_pytorch_tensor(object);
    intptr_t stream = !table && loan->stream ? (intptr_t)hd_stream_handle(loan->stream) : -1;
    int found = table               ? hd_py_read_resolved(table, object, brief, &tensor)
                : is_older_pytorchs ? read_older_pytorch(object, stream, &tensor)
                                    : read_by_attributes(object, stream, &tensor);
    if (found <= 0)
        return found;
    hd_device *device = loan->stream ? hd_stream_device(loan->stream) : hd_py_current_device();
    PyObject *owner = tensor.owner ? tensor.owner : object;
    brief = brief && device && !hd_py_is_out_of_reach(&tensor, device);
    *result = device ? hd_py_array_from_tensor(&tensor, device, brief ? NULL : owner) : NULL;
    hd_py_array *array = *result && hd_py_is_array(*result) ? (hd_py_array *)*result : NULL;
    size_t bytes = array ? hd_memory_size(array->memory) : 0;
    bool is_pytorchs = is_older_pytorchs || hd_py_table_is_pytorchs(table);
    if (array && is_pytorchs)
        Py_XSETREF(array->pytorch_tensor, Py_NewRef(object));
    if (array && brief && (bytes < LARGE_TENSOR_BYTES || !is_pytorchs))
        loan->owners[loan->owner_count++] = (struct hd_py_owner){Py_NewRef(owner), bytes, is_pytorchs};
    hd_py_tensor_clear(&tensor);

    *named_stream = array ? tensor.stream : HD_PY_NO_STREAM;
    bool on_gpu = tensor.device.type == HD_DL_CUDA || tensor.device.type == HD_DL_MANAGED;
    if (array && on_gpu && tensor.version < 3) {
        array->lender = table;
        if ((!table && hd_py_substitute_table(object, &array->lender) < 0) || hd_py_loan_add(loan, array) < 0)
            Py_CLEAR(*result);
    }
    return *result ? 1 : -1;
}

int hd_py_borrow(hd_py_loan *loan, PyObject *object, PyObject **array)
{
    uintptr_t stream;
    int found = import(loan, object, array, &stream);
    if (found <= 0 || !stream || hd_py_loan_await(loan, (hd_py_array *)*array, stream) == 0)
        return found;
    Py_CLEAR(*array);
    return -1;
}

PyObject *hd_py_borrow_any(hd_py_loan *loan, PyObject *object)
{
    PyObject *array;
    int found = hd_py_borrow(loan, object, &array);
    if (found > 0)
        return array;
    /* A host library may have arrays that DLPack cannot express, and NumPy can. */
    if (found < 0 &&
        (!(PyErr_ExceptionMatches(PyExc_BufferError) || PyErr_ExceptionMatches(PyExc_TypeError)) ||
         !has_attribute(object, hd_py_names.__array__) ||
         has_attribute(object, hd_py_names.__cuda_array_interface__)))
        return NULL;
    PyErr_Clear();
    return PyArray_FROM_O(object);
}

PyObject *hd_py_as_cuda_array(PyObject *object, bool sync)
{
    if (hd_py_is_array_or_record(object))
        return Py_NewRef(object);
    hd_py_loan loan = {.stream = hd_py_stream(NULL)};
    PyObject *array = NULL;
    uintptr_t stream;
    int found = loan.stream ? import(&loan, object, &array, &stream) : -1;
    if (found < 0)
        return NULL;
    if (found && hd_py_is_array(array))
        return hd_py_bind_to_producer(array, stream, object, sync);
    Py_XDECREF(array);
    return PyErr_Format(PyExc_TypeError,
                        found ? "this %s is in the host's memory: copy it with to_device()"
                              : "a %s doesn't implement the cuda array interface, nor DLPack on a device",
                        Py_TYPE(object)->tp_name);
}

/* PyTorch's attribute is there, but raises, if the tensor needs a gradient. */
int hd_py_is_cuda_array(PyObject *object)
{
    if (hd_py_is_array_or_record(object) || PyArray_CheckExact(object))
        return !PyArray_CheckExact(object);
    PyObject *interface;
    int found = find_interface(object, &interface);
    Py_XDECREF(interface);
    if (found >= 0 || !PyErr_ExceptionMatches(PyExc_Exception))
        return found;
    PyErr_Clear();
    return 1;
}

static PyObject *is_cuda_array(PyObject *module, PyObject *args, PyObject *kwargs)
{
    PyObject *object;
    int answer =
        PyArg_ParseTupleAndKeywords(args, kwargs, "O:is_cuda_array", (char *[]){"obj", NULL}, &object)
            ? hd_py_is_cuda_array(object)
            : -1;
    return answer < 0 ? NULL : PyBool_FromLong(answer);
}

static PyObject *as_cuda_array(PyObject *module, PyObject *args, PyObject *kwargs)
{
    PyObject *object;
    int sync = true;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|p:as_cuda_array", (char *[]){"obj", "sync", NULL},
                                     &object, &sync))
        return NULL;
    return hd_py_as_cuda_array(object, sync);
}

static PyObject *from_cuda_array_interface(PyObject *module, PyObject *args, PyObject *kwargs)
{
    PyObject *interface, *owner = NULL;
    int sync = true;
    hd_py_tensor tensor;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|Op:from_cuda_array_interface",
                                     (char *[]){"desc", "owner", "sync", NULL}, &interface, &owner, &sync) ||
        hd_py_read_interface(interface, HD_DL_CUDA, &tensor) < 0)
        return NULL;
    hd_device *device = hd_py_current_device();
    PyObject *array = device ? hd_py_array_from_tensor(&tensor, device, owner) : NULL;
    hd_py_tensor_clear(&tensor);
    return hd_py_bind_to_producer(array, tensor.stream, owner, sync);
}

/* numpy.from_dlpack would hide which tensor the memory belongs to. */
static PyObject *host_array(PyObject *module, PyObject *object)
{
    hd_py_tensor tensor;
    if (hd_py_read_dlpack(object, HD_STREAM_LEGACY, &tensor) < 0)
        return NULL;
    PyObject *array =
        tensor.device.type == HD_DL_CUDA
            ? PyErr_Format(PyExc_BufferError, "this %s is not in the host's memory", Py_TYPE(object)->tp_name)
            : hd_py_host_array(&tensor, tensor.owner);
    hd_py_tensor_clear(&tensor);
    return array;
}

static PyObject *note_write(PyObject *module, PyObject *array)
{
    return hd_py_note_write(array) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *store_on_host(PyObject *module, PyObject *args)
{
    PyObject *to, *value;
    bool stored = PyArg_ParseTuple(args, "O!O", &PyArray_Type, &to, &value) &&
                  PyArray_FailUnlessWriteable((PyArrayObject *)to, "assignment destination") == 0 &&
                  hd_py_store_on_host(to, value, NULL) == 0;
    return stored ? note_write(module, to) : NULL;
}

PyMethodDef hd_py_array_importers[] = {
    {"_store_on_host", store_on_host, METH_VARARGS,
     "_store_on_host(array, value, /)\n--\n\nDoes `array[...] = value`, where tapes and PyTorch can see it."},
    {"_host_array", host_array, METH_O,
     "_host_array(object, /)\n--\n\nA NumPy array that shares the memory of a DLPack producer on the host."},
    {"_note_write", note_write, METH_O,
     "_note_write(array, /)\n--\n\nAdvances the version of the PyTorch tensor that `array` shares, if any."},
    {"is_cuda_array", HD_METHOD(is_cuda_array), METH_VARARGS | METH_KEYWORDS,
     "is_cuda_array(obj)\n--\n\nWhether `obj` has a __cuda_array_interface__."},
    {"as_cuda_array", HD_METHOD(as_cuda_array), METH_VARARGS | METH_KEYWORDS,
     "as_cuda_array(obj, sync=True)\n--\n\n"
     "A device array that shares and holds the memory of `obj`, by the CUDA Array Interface or DLPack.\n\n"
     "With `sync` it waits for the stream that the interface names."},
    {"from_cuda_array_interface", HD_METHOD(from_cuda_array_interface), METH_VARARGS | METH_KEYWORDS,
     "from_cuda_array_interface(desc, owner=None, sync=True)\n--\n\n"
     "A device array over the memory that the dict `desc` describes. It holds `owner`.\n\n"
     "With `sync` it waits for the stream that `desc` names."},
    {0},
};
