/* The Recording type: a graph, and the kernels and arrays that it keeps alive. */
#include "python/kernel/kernel.h"

#include "runtime/graph.h"

typedef struct {
    PyObject_HEAD
    hd_graph graph;
    PyObject *kept;    /* a dict: each object by its address */
    PyObject *written; /* a list of the PyTorch tensors that a replay writes */
    bool finished;
} recording;

static int keep(recording *self, PyObject *object)
{
    PyObject *address = PyLong_FromVoidPtr(object);
    int status = address ? PyDict_SetItem(self->kept, address, object) : -1;
    Py_XDECREF(address);
    return status;
}

static int check_open(const recording *self)
{
    if (self->finished)
        PyErr_SetString(PyExc_RuntimeError, "the capture has ended");
    return self->finished ? -1 : 0;
}

int hd_py_record_launch(PyObject *graph, hd_py_kernel *kernel, const hd_program *program,
                        const hd_loaded_variant *variant, const hd_launch_shape *shape,
                        void *const *parameters, const hd_py_arguments *arguments, hd_charge charge)
{
    recording *self = (recording *)graph;
    if (keep(self, (PyObject *)kernel) < 0)
        return -1;
    for (int i = 0; i < arguments->array_count; i++) {
        const hd_py_array_argument *array = &arguments->arrays[i];
        PyObject *tensor = hd_py_argument_written_tensor(array, program);
        if ((array->object && keep(self, array->object) < 0) ||
            (tensor && PyList_Append(self->written, tensor) < 0))
            return -1;
    }
    hd_error err;
    if (check_open(self) < 0)
        return -1;
    return hd_graph_add(&self->graph, variant->binary, shape, parameters, variant->parameter_count, charge,
                        &err) == HD_OK
               ? 0
               : hd_py_fail(&err);
}

hd_stream *hd_py_stream_or_host(PyObject *native)
{
    if (native != Py_None)
        return hd_py_stream(native);
    hd_device *host;
    hd_error err;
    if (hd_device_get_host(true, &host, &err) == HD_OK)
        return hd_device_default_stream(host);
    hd_py_raise(&err);
    return NULL;
}

static PyObject *recording_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    PyObject *given;
    hd_stream *stream = PyArg_ParseTuple(args, "O:Recording", &given) ? hd_py_stream_or_host(given) : NULL;
    recording *self = stream ? (recording *)type->tp_alloc(type, 0) : NULL;
    if (!self)
        return NULL;
    self->graph.device = hd_stream_device(stream);
    self->kept = PyDict_New();
    self->written = PyList_New(0);
    if (!self->kept || !self->written)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static int recording_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((recording *)self)->kept);
    Py_VISIT(((recording *)self)->written);
    return 0;
}

static void recording_free(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    hd_graph_clear(&((recording *)self)->graph);
    Py_XDECREF(((recording *)self)->kept);
    Py_XDECREF(((recording *)self)->written);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *finish(recording *self, PyObject *unused)
{
    if (check_open(self) < 0)
        return NULL;
    self->finished = true;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_graph_finish(&self->graph, &err));
    return status == HD_OK ? Py_NewRef(Py_None) : hd_py_raise(&err);
}

static PyObject *extend(recording *self, PyObject *args)
{
    const recording *other;
    if (!PyArg_ParseTuple(args, "O!", &hd_py_recording_type, &other) || check_open(self) < 0)
        return NULL;
    if (!other->finished)
        return PyErr_Format(PyExc_RuntimeError, "the graph's capture has not ended");
    if (PyDict_Update(self->kept, other->kept) < 0 ||
        PyList_SetSlice(self->written, PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, other->written) < 0)
        return NULL;
    hd_error err;
    for (hd_graph_node *node = other->graph.first; node; node = node->next)
        if (hd_graph_add(&self->graph, node->kernel, &node->shape, node->parameters, node->parameter_count,
                         node->charge, &err) != HD_OK)
            return hd_py_raise(&err);
    Py_RETURN_NONE;
}

typedef struct {
    const hd_graph *graph;
    hd_stream *stream;
} replay;

static hd_status run(void *context, hd_error *err)
{
    const replay *given = context;
    return hd_graph_launch(given->graph, given->stream, err);
}

static PyObject *launch(recording *self, PyObject *given)
{
    replay work = {&self->graph, hd_py_stream_or_host(given)};
    if (!work.stream)
        return NULL;
    hd_device *device = self->graph.device;
    if (!self->finished || hd_stream_device(work.stream) != device)
        return PyErr_Format(PyExc_RuntimeError, "a graph runs on its own device, once its capture has ended");
    hd_error err;
    if ((hd_device_is_gpu(device) ? run(&work, &err) : hd_py_run_on_cpu(run, &work, &err)) != HD_OK)
        return hd_py_raise(&err);
    PyObject *object;
    for (Py_ssize_t at = 0; PyDict_Next(self->kept, &at, NULL, &object);)
        if (Py_IS_TYPE(object, &hd_py_array_type))
            hd_memory_used(((hd_py_array *)object)->memory, work.stream);
    int written = (int)PyList_GET_SIZE(self->written);
    if (written && hd_py_advance_versions(PySequence_Fast_ITEMS(self->written), written) < 0)
        return NULL;
    return given == Py_None && hd_py_report_faults(device) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"extend", HD_METHOD(extend), METH_VARARGS, "Adds the launches of a finished recording."},
    {"finish", HD_METHOD(finish), METH_NOARGS, "Ends the recording, and makes its graph."},
    {"launch", HD_METHOD(launch), METH_O, "Runs it on a stream, or for None on the host."},
    {0},
};

PyTypeObject hd_py_recording_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "heddle._core.Recording",
    .tp_doc = "Launches that are recorded for the device of a stream, or for None the host.",
    .tp_basicsize = sizeof(recording),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = recording_new,
    .tp_traverse = recording_traverse,
    .tp_dealloc = recording_free,
    .tp_methods = methods,
};
