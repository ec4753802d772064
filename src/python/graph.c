/* The Graph type, and what a graph's launch owes to other libraries' arrays. heddle/_graphs.py is its front.
 */
#include "python/graph.h"

#include "loops/copy.h"
#include "python/array/array.h"
#include "python/tape/tape.h"

static PyObject *open_graphs; /* a list */

/* A borrowed reference, or NULL with no exception. */
static hd_py_graph *recording_on(hd_stream *stream)
{
    const hd_graph *graph = PyList_GET_SIZE(open_graphs) ? hd_stream_recording(stream) : NULL;
    for (Py_ssize_t i = 0; graph && i < PyList_GET_SIZE(open_graphs); i++)
        if (((hd_py_graph *)PyList_GET_ITEM(open_graphs, i))->graph == graph)
            return (hd_py_graph *)PyList_GET_ITEM(open_graphs, i);
    return NULL;
}

static int add_to(PyObject *set, PyObject *object)
{
    PyObject *address = PyLong_FromVoidPtr(object);
    int status = address ? PyDict_SetItem(set, address, object) : -1;
    Py_XDECREF(address);
    return status;
}

int hd_py_record_writes(hd_stream *stream, PyObject *const *tensors, int count)
{
    const hd_py_graph *self = recording_on(stream);
    for (int i = 0; self && i < count; i++)
        if (add_to(self->written, tensors[i]) < 0)
            return -1;
    return self ? 0 : hd_py_advance_versions(tensors, count);
}

int hd_py_note_write_in_graphs(PyObject *tensor)
{
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(open_graphs); i++)
        if (add_to(((hd_py_graph *)PyList_GET_ITEM(open_graphs, i))->written, tensor) < 0)
            return -1;
    return 0;
}

int hd_py_record_lender(hd_stream *stream, const hd_py_array *array)
{
    const hd_py_graph *self = recording_on(stream);
    return !self ? 0 : add_to(self->lent, (PyObject *)array) < 0 ? -1 : 1;
}

bool hd_py_is_pinned(hd_stream *stream, PyObject *host)
{
    hd_view view;
    if (hd_py_numpy_view((PyArrayObject *)host, &view) == 0)
        return hd_view_is_pinned(hd_stream_device(stream), &view);
    PyErr_Clear(); /* whatever uses the array reports it */
    return false;
}

int hd_py_hold_pinned(hd_stream *stream, PyObject *host, size_t bytes)
{
    hd_py_hold(stream, host, bytes);
    if (!hd_stream_is_deferred(stream))
        return 0;
    PyObject *module = PyImport_ImportModule("heddle.cuda.cudadrv._memory");
    PyObject *pinnings = module ? PyObject_CallMethod(module, "pinnings_under", "O", host) : NULL;
    if (pinnings)
        hd_py_hold(stream, pinnings, 0);
    Py_XDECREF(module);
    Py_XDECREF(pinnings);
    return pinnings ? 0 : -1;
}

PyObject *hd_py_stage_for_graph(hd_stream *stream, PyObject *source, PyArray_Descr *dtype, bool is_constant)
{
    hd_view view;
    if (!source || !PyArray_Check(source) || !hd_stream_is_deferred(stream))
        return source;
    if (hd_py_numpy_view((PyArrayObject *)source, &view) < 0) {
        Py_DECREF(source);
        return NULL;
    }
    bool pinned = hd_view_is_pinned(hd_stream_device(stream), &view);
    if (is_constant && PyArray_EquivTypes(PyArray_DESCR((PyArrayObject *)source), dtype) &&
        (pinned || hd_view_is_one_number(&view)))
        return source;
    PyObject *module = PyImport_ImportModule("heddle._graphs"), *graph = (PyObject *)recording_on(stream);
    Py_SETREF(source, module ? PyObject_CallMethod(module, "stage", "OOOii", graph ? graph : Py_None, source,
                                                   dtype, is_constant, pinned)
                             : NULL);
    Py_XDECREF(module);
    return source;
}

/* Takes it off the list of open graphs, and says whether it was there. The caller has a reference. */
static bool withdraw(const hd_py_graph *self)
{
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(open_graphs); i++)
        if (PyList_GET_ITEM(open_graphs, i) == (PyObject *)self)
            return PySequence_DelItem(open_graphs, i) == 0;
    return false;
}

static PyObject *graph_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    static const char *const kinds[] = {
        [HD_RECORD_STREAM] = "stream", [HD_RECORD_ALL_IN_ORDER] = "all", [HD_RECORD_BODY] = "body"};
    PyObject *given;
    const char *name;
    hd_stream *stream = PyArg_ParseTuple(args, "Os:Graph", &given, &name) ? hd_py_stream(given) : NULL;
    int kind = 0;
    while (stream && kind < HD_COUNT(kinds) && strcmp(kinds[kind], name) != 0)
        kind++;
    if (kind == HD_COUNT(kinds))
        return PyErr_Format(PyExc_ValueError, "there is no kind of recording '%s'", name);
    hd_py_graph *self = stream ? (hd_py_graph *)type->tp_alloc(type, 0) : NULL;
    if (!self || !(self->written = PyDict_New()) || !(self->lent = PyDict_New()) ||
        PyList_Append(open_graphs, (PyObject *)self) < 0) {
        Py_XDECREF(self);
        return NULL;
    }
    hd_error err;
    hd_status status;
    hd_graph *graph = NULL;
    HD_WITHOUT_GIL(status, hd_recording_begin(stream, (hd_recording_kind)kind, &graph, &err));
    self->graph = graph;
    if (status == HD_OK)
        return (PyObject *)self;
    withdraw(self);
    Py_DECREF(self);
    return hd_py_raise(&err);
}

static int graph_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((hd_py_graph *)self)->written);
    Py_VISIT(((hd_py_graph *)self)->lent);
    return 0;
}

static void graph_free(PyObject *object)
{
    hd_py_graph *self = (hd_py_graph *)object;
    PyObject_GC_UnTrack(object);
    hd_graph_release(self->graph);
    Py_XDECREF(self->written);
    Py_XDECREF(self->lent);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *end(hd_py_graph *self, PyObject *unused)
{
    hd_error err;
    hd_status status;
    if (!withdraw(self)) {
        hd_fail(&err, HD_ERR_CAPTURE, "the capture has ended already");
        return hd_py_raise(&err);
    }
    HD_WITHOUT_GIL(status, hd_recording_end(self->graph, &err));
    return status == HD_OK ? PyBool_FromLong(hd_graph_was_bypassed(self->graph)) : hd_py_raise(&err);
}

static PyObject *prepare(hd_py_graph *self, PyObject *unused)
{
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_graph_prepare(self->graph, &err));
    return status == HD_OK ? Py_NewRef(Py_None) : hd_py_raise(&err);
}

/* `self` may be NULL, here and in note_writes. */
static int begin_loan(const hd_py_graph *self, hd_py_loan *loan)
{
    PyObject *array;
    for (Py_ssize_t at = 0; self && PyDict_Next(self->lent, &at, NULL, &array);)
        if (hd_py_loan_add(loan, (hd_py_array *)array) < 0)
            return -1;
    return 0;
}

static int note_writes(const hd_py_graph *self, hd_stream *stream)
{
    if (!self || !PyDict_GET_SIZE(self->written))
        return 0;
    PyObject *tensors = PyDict_Values(self->written);
    int status =
        tensors ? hd_py_record_writes(stream, PySequence_Fast_ITEMS(tensors), (int)PyList_GET_SIZE(tensors))
                : -1;
    Py_XDECREF(tensors);
    return status;
}

/* A plain launch of the first body, or a branch or a loop. */
typedef struct {
    hd_py_loan loan;
    const hd_py_graph *bodies[2];
    hd_condition_cell condition;
    bool loops;
} request;

static hd_status submit(void *context, hd_error *err)
{
    const request *r = context;
    hd_graph *first = r->bodies[0] ? r->bodies[0]->graph : NULL;
    if (!r->condition.size)
        return hd_graph_launch(first, r->loan.stream, err);
    return r->loops ? hd_stream_add_loop(r->loan.stream, r->condition, first, err)
                    : hd_stream_add_branch(r->loan.stream, r->condition, first,
                                           r->bodies[1] ? r->bodies[1]->graph : NULL, err);
}

static PyObject *carry_out(request *r)
{
    hd_stream *stream = r->loan.stream;
    hd_device *device = hd_stream_device(stream);
    if (hd_py_tape_note("note_graph") < 0 || begin_loan(r->bodies[0], &r->loan) < 0 ||
        begin_loan(r->bodies[1], &r->loan) < 0)
        return NULL;
    hd_error err;
    hd_status status;
    if (hd_device_is_gpu(device))
        HD_WITHOUT_GIL(status, submit(r, &err));
    else
        status = hd_py_run_on_cpu(submit, r, &err);
    if (status != HD_OK)
        return hd_py_raise(&err);
    bool is_host = hd_device_describe(device)->ordinal == HD_HOST_ORDINAL; /* which nobody synchronises */
    if (hd_py_loan_end(&r->loan) < 0 || note_writes(r->bodies[0], stream) < 0 ||
        note_writes(r->bodies[1], stream) < 0 || (is_host && hd_py_report_faults(device) < 0))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *launch(hd_py_graph *self, PyObject *given)
{
    hd_device *device = hd_graph_device(self->graph);
    request r = {
        {.stream = hd_py_stream_is_unset(given) ? hd_py_stream_on(device, given) : hd_py_stream(given)},
        .bodies = {self}};
    return r.loan.stream ? carry_out(&r) : NULL;
}

/* Returns a new reference to the array that holds the condition, and makes `cell` a view of that alone. */
static PyObject *borrow_condition(hd_py_loan *loan, PyObject *given, hd_view *cell)
{
    hd_device *device = hd_stream_device(loan->stream);
    bool is_host = hd_device_describe(device)->ordinal == HD_HOST_ORDINAL;
    PyObject *array = NULL;
    if (is_host && PyArray_Check(given))
        array = Py_NewRef(given);
    else if (hd_py_borrow(loan, given, &array) < 0)
        return NULL;
    PyArray_Descr *dtype = array && (is_host || hd_py_is_array(array)) ? hd_py_any_view(array, cell) : NULL;
    if (!dtype && !PyErr_Occurred())
        PyErr_Format(PyExc_TypeError, "a condition must be a device array, not %.80R", given);
    else if (dtype && !PyDataType_ISINTEGER(dtype) && !PyDataType_ISBOOL(dtype))
        PyErr_Format(PyExc_TypeError, "a condition must hold an integer or a bool, not %S", dtype);
    else if (dtype && !hd_view_count(cell))
        PyErr_SetString(PyExc_ValueError, "a condition must have an element, but this array is empty");
    else if (dtype && cell->memory && hd_memory_device(cell->memory) != device)
        PyErr_SetString(PyExc_ValueError, "the condition is on another device than the stream");
    if (PyErr_Occurred())
        Py_CLEAR(array);
    cell->ndim = 0;
    return array;
}

static int read_body(PyObject *given, const hd_py_graph **body)
{
    *body = given == Py_None ? NULL : (hd_py_graph *)given;
    if (*body && !PyObject_TypeCheck(given, &hd_py_graph_type))
        PyErr_Format(PyExc_TypeError, "expected a graph, not %.80R", given);
    return !PyErr_Occurred();
}

static PyObject *add_conditional(PyObject *module, PyObject *args)
{
    PyObject *stream, *given;
    int loops;
    request r = {0};
    if (!PyArg_ParseTuple(args, "OOpO&O&", &stream, &given, &loops, read_body, &r.bodies[0], read_body,
                          &r.bodies[1]) ||
        !(r.loan.stream = hd_py_stream(stream)))
        return NULL;
    hd_view cell = {0};
    PyObject *array = borrow_condition(&r.loan, given, &cell);
    if (!array)
        return NULL;
    r.condition = (hd_condition_cell){cell.memory, cell.data, (int)cell.item_size};
    r.loops = loops;
    PyObject *result = carry_out(&r);
    if (result && !cell.memory)
        hd_py_hold(r.loan.stream, array, 0);
    Py_DECREF(array);
    return result;
}

static PyObject *condition_holds(PyObject *module, PyObject *args)
{
    PyObject *stream, *given;
    hd_py_loan loan = {.stream = PyArg_ParseTuple(args, "OO", &stream, &given) ? hd_py_stream(stream) : NULL};
    hd_view cell = {0};
    PyObject *array = loan.stream ? borrow_condition(&loan, given, &cell) : NULL;
    if (!array)
        return NULL;
    uint64_t value = 0;
    hd_view host = {.data = (char *)&value, .item_size = cell.item_size};
    bool read =
        hd_py_copy(loan.stream, &host, &cell) == 0 && hd_py_report_faults(hd_stream_device(loan.stream)) == 0;
    Py_DECREF(array);
    return read ? PyBool_FromLong(value != 0) : NULL;
}

static PyObject *recording(PyObject *module, PyObject *given)
{
    hd_stream *stream = hd_py_stream(given);
    PyObject *graph = stream ? (PyObject *)recording_on(stream) : NULL;
    return stream ? Py_NewRef(graph ? graph : Py_None) : NULL;
}

static PyObject *is_deferred(PyObject *module, PyObject *given)
{
    hd_stream *stream = hd_py_stream(given);
    return stream ? PyBool_FromLong(hd_stream_is_deferred(stream)) : NULL;
}

static PyObject *get_device_id(PyObject *self, void *unused)
{
    return PyLong_FromLong(hd_device_describe(hd_graph_device(((hd_py_graph *)self)->graph))->ordinal);
}

static PyObject *get_is_empty(PyObject *self, void *unused)
{
    return PyBool_FromLong(hd_graph_is_empty(((hd_py_graph *)self)->graph));
}

static PyGetSetDef attributes[] = {
    {"_device_id", get_device_id, .doc = "The number of its device."},
    {"_is_empty", get_is_empty, .doc = "Whether it has no work."},
    {0},
};

static PyMethodDef methods[] = {
    {"_end", HD_METHOD(end), METH_NOARGS,
     "Ends the recording. Says whether live work used its memory meanwhile."},
    {"_prepare", HD_METHOD(prepare), METH_NOARGS, "Does the slow part of a first launch."},
    {"_launch", HD_METHOD(launch), METH_O, "Runs it on a stream, or adds it to that stream's capture."},
    {0},
};

PyTypeObject hd_py_graph_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "heddle._core.Graph",
    .tp_doc = "Graph(stream, kind, /)\n--\n\nThe work that the stream is given from now until `_end`.",
    .tp_basicsize = sizeof(hd_py_graph),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = graph_new,
    .tp_traverse = graph_traverse,
    .tp_dealloc = graph_free,
    .tp_methods = methods,
    .tp_getset = attributes,
};

static PyMethodDef functions[] = {
    {"recording", recording, METH_O, "The Graph that a stream is recording into, or None."},
    {"is_deferred", is_deferred, METH_O,
     "Whether a stream's work goes into a graph, ours or another library's."},
    {"add_conditional", add_conditional, METH_VARARGS,
     "Adds a branch or a loop to the graph of a deferred stream."},
    {"condition_holds", condition_holds, METH_VARARGS, "Waits for a stream, and reads a condition."},
    {0},
};

int hd_py_add_graph(PyObject *module)
{
    open_graphs = PyList_New(0);
    return !open_graphs || PyModule_AddType(module, &hd_py_graph_type) < 0
               ? -1
               : PyModule_AddFunctions(module, functions);
}
