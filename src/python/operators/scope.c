/* The Scope type. heddle/_operators is its front. */
#include "python/operators/scope.h"

#include "python/array/borrow.h"
#include "runtime/template.h"

int hd_py_open_scopes;
_Thread_local const hd_py_scope *hd_py_innermost_scope;

hd_stream *hd_py_scope_stream(const hd_py_scope *scope, hd_stream *named)
{
    if (hd_stream_device(named) == hd_stream_device(scope->stream))
        return scope->stream;
    if (!scope->records)
        return named;
    hd_error err;
    hd_fail(&err, HD_ERR_CAPTURE,
            "an operator's work must all be on the device of its arguments\n"
            "  hint: name no device and no stream in its function");
    hd_py_raise(&err);
    return NULL;
}

/* The tensor's allocator reuses its memory only in the order of the scope's stream. */
hd_memory *hd_py_scope_allocate(const hd_py_scope *scope, size_t size, PyObject **tensor)
{
    *tensor = PyObject_CallFunction(scope->allocate, "n", (Py_ssize_t)size);
    PyObject *number = *tensor ? PyObject_CallMethod(*tensor, "data_ptr", NULL) : NULL;
    char *address = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    hd_memory *memory = PyErr_Occurred() ? NULL
                                         : hd_py_wrap_memory(hd_stream_device(scope->stream),
                                                             HD_MEMORY_DEVICE, address, size, *tensor);
    if (memory)
        hd_memory_leave_to_owner(memory);
    else
        Py_CLEAR(*tensor);
    return memory;
}

int hd_py_stand_in(PyObject *object, PyObject **array)
{
    PyObject *dry_run = hd_py_dry_run();
    if (!dry_run)
        return 0;
    *array = PyObject_CallMethod(dry_run, "stand_in", "(O)", object);
    if (*array != Py_None)
        return *array ? 1 : -1;
    Py_CLEAR(*array);
    return 0;
}

PyObject *hd_py_call_ufunc_dry(PyObject *ufunc, PyObject *const *args, size_t count, PyObject *keywords)
{
    PyObject *call = PyObject_CallMethod(hd_py_dry_run(), "caller_of", "(O)", ufunc);
    PyObject *result = call ? PyObject_Vectorcall(call, args, count, keywords) : NULL;
    Py_XDECREF(call);
    return result;
}

static hd_device *find_device(int ordinal)
{
    hd_device *host;
    hd_error err;
    if (ordinal != HD_HOST_ORDINAL)
        return hd_py_device_at(ordinal);
    if (hd_device_get_host(true, &host, &err) == HD_OK)
        return host;
    hd_py_raise(&err);
    return NULL;
}

static PyObject *scope_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    int ordinal;
    size_t handle = 0;
    PyObject *given = Py_None, *allocate = NULL, *dry_run = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "i|O$OO:Scope",
                                     (char *[]){"device", "handle", "allocate", "dry_run", NULL}, &ordinal,
                                     &given, &allocate, &dry_run) ||
        (given != Py_None && !hd_py_read_size(given, &handle)))
        return NULL;
    hd_device *device = find_device(ordinal);
    hd_py_scope *self = device ? (hd_py_scope *)type->tp_alloc(type, 0) : NULL;
    if (!self)
        return NULL;
    self->records = given == Py_None;
    self->allocate = Py_XNewRef(allocate);
    self->dry_run = Py_XNewRef(dry_run);
    hd_stream *stream;
    hd_error err;
    if ((self->records ? hd_stream_new_with(device, false, 0, &stream, &err)
                       : hd_stream_borrow(device, handle, &stream, &err)) != HD_OK) {
        Py_DECREF(self);
        return hd_py_raise(&err);
    }
    self->stream = stream;
    return (PyObject *)self;
}

static void scope_free(PyObject *object)
{
    hd_py_scope *self = (hd_py_scope *)object;
    if (self->stream)
        hd_stream_free(self->stream);
    Py_XDECREF(self->allocate);
    Py_XDECREF(self->dry_run);
    Py_TYPE(self)->tp_free(self);
}

/* An operator's callers never wait through heddle, so this is where they learn of their kernels' faults. */
static PyObject *run(hd_py_scope *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords)
{
    if (count < 1)
        return PyErr_Format(PyExc_TypeError, "run() needs a function");
    const hd_py_scope *outer = hd_py_innermost_scope;
    hd_py_innermost_scope = self;
    hd_py_open_scopes++;
    PyObject *result = PyObject_Vectorcall(args[0], args + 1, (size_t)count - 1, keywords);
    hd_py_open_scopes--;
    hd_py_innermost_scope = outer;
    if (result && !self->records && hd_py_report_faults(hd_stream_device(self->stream)) < 0)
        Py_CLEAR(result);
    return result;
}

static PyObject *get_device_id(const hd_py_scope *self, void *unused)
{
    return PyLong_FromLong(hd_device_describe(hd_stream_device(self->stream))->ordinal);
}

static PyMethodDef methods[] = {
    {"run", HD_METHOD(run), METH_FASTCALL | METH_KEYWORDS, "Calls a function, with these arguments, in it."},
    {0},
};

static PyTypeObject scope_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "heddle._core.Scope",
    .tp_doc = "Scope(device, handle=None, *, allocate, dry_run)\n\n"
              "A stream for all the work of a function: the one with that handle, or else one to record. "
              "The device -1 is the host.",
    .tp_basicsize = sizeof(hd_py_scope),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = scope_new,
    .tp_dealloc = scope_free,
    .tp_methods = methods,
    .tp_getset = (PyGetSetDef[]){{"device_id", .get = (getter)get_device_id}, {0}},
};

static PyObject *dry_run(PyObject *module, PyObject *unused)
{
    PyObject *helper = hd_py_dry_run();
    return Py_NewRef(helper ? helper : Py_None);
}

static PyObject *scope_device(PyObject *module, PyObject *unused)
{
    const hd_py_scope *scope = hd_py_current_scope();
    return scope ? get_device_id(scope, NULL) : Py_NewRef(Py_None);
}

static PyObject *tensor_behind(PyObject *module, PyObject *array)
{
    PyObject *tensor = hd_py_pytorch_tensor_behind(array);
    return Py_NewRef(tensor ? tensor : Py_None);
}

static PyObject *read_only(PyObject *module, PyObject *args)
{
    hd_py_array *array;
    if (!PyArg_ParseTuple(args, "O!", &hd_py_array_type, &array))
        return NULL;
    array->readonly = true;
    return Py_NewRef(array);
}

static PyObject *is_temporary(PyObject *module, PyObject *array)
{
    const hd_py_scope *scope = hd_py_current_scope();
    const hd_graph *graph = scope ? hd_stream_recording(scope->stream) : NULL;
    return PyBool_FromLong(graph && Py_IS_TYPE(array, &hd_py_array_type) &&
                           hd_graph_has_temporary(graph, ((hd_py_array *)array)->memory));
}

int hd_py_add_scope(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"dry_run", dry_run, METH_NOARGS, "The helper of this thread's dry run, or None."},
        {"tensor_behind", tensor_behind, METH_O, "The PyTorch tensor whose memory an array has, or None."},
        {"is_temporary", is_temporary, METH_O, "Whether the scope's recording allocated an array."},
        {"scope_device", scope_device, METH_NOARGS,
         "The number of the device of this thread's scope, or None."},
        {"read_only", read_only, METH_VARARGS, "Makes a device array read-only, and returns it."},
        {0}};
    return PyModule_AddType(module, &scope_type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
