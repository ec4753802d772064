/* The Loop type: one visit to the compiler, and the kernels that the engine then makes of the routine. */
#include "python/ufunc/ufunc.h"

typedef struct {
    hd_py_reader reader;
    PyObject *signature, *operands, *dimensions, *lengths, *frozen;
    hd_routine_request request;
    const hd_type *result;
    PyObject *result_object;
} visit;

static void read_signature(void *context)
{
    visit *v = context;
    v->reader.host.passes_captures = true;
    v->reader.frozen = v->frozen;
    v->request.signature = hd_py_read_signature(&v->reader, v->signature);
}

static void read_request(void *context)
{
    visit *v = context;
    hd_arena *arena = v->reader.host.arena;
    read_signature(v);
    v->request.operands = hd_py_read_signature(&v->reader, v->operands).arguments;
    int *dimensions = HD_NEW(arena, int, HD_MAX_CORE_AXES);
    int64_t *lengths = HD_NEW(arena, int64_t, HD_MAX_CORE_AXES);
    for (int i = 0; i < PyTuple_GET_SIZE(v->dimensions) && i < HD_MAX_CORE_AXES; i++)
        dimensions[i] = hd_py_int(&v->reader, PyTuple_GET_ITEM(v->dimensions, i));
    for (int i = 0; i < PyTuple_GET_SIZE(v->lengths) && i < HD_MAX_CORE_AXES; i++) {
        PyObject *length = PyTuple_GET_ITEM(v->lengths, i);
        lengths[i] = length == Py_None ? HD_UNKNOWN : PyLong_AsLongLong(length);
    }
    if (PyErr_Occurred())
        hd_py_reader_fail(&v->reader);
    v->request.dimensions = dimensions;
    v->request.lengths = lengths;
}

static hd_status type_loop(hd_py_loop *self, visit *v, hd_error *err)
{
    const hd_py_kernel *kernel = v->request.function;
    const hd_routine *routine;
    HD_TRY(hd_arena_run(&self->arena, read_request, v, err));
    v->request.fuse = kernel->fma;
    HD_TRY(hd_routine_new(&v->reader.host, &v->request, &routine, err));
    if (v->request.fuse && v->reader.forbids_fusing) {
        v->request.fuse = false;
        HD_TRY(hd_routine_new(&v->reader.host, &v->request, &routine, err));
    }
    self->loop = (hd_loop){.unoptimized = !kernel->optimize,
                           .generic = !kernel->specialize,
                           .fastmath = kernel->fastmath,
                           .lineinfo = kernel->lineinfo,
                           .checks_cuda = kernel->checks_cuda};
    hd_loop_adopt(&self->loop, routine, v->request.output_count);
    self->linked = Py_XNewRef(v->reader.links);
    self->captured = PyList_New(0);
    HD_EACH (array, routine->program->captured)
        if (self->captured && PyList_Append(self->captured, array) < 0)
            Py_CLEAR(self->captured);
    return self->captured ? HD_OK : hd_fail(err, HD_ERR_MEMORY, "out of host memory");
}

int hd_py_loop_link(hd_py_loop *loop, hd_device *device)
{
    if (!loop->loop.routine->program->links || loop->links.owner || !hd_device_is_gpu(device))
        return 0;
    hd_py_links links;
    int status = hd_py_links_open(&links, loop->linked, hd_device_describe(device)->arch, 0);
    if (status < 0 || loop->links.owner) { /* Python ran, and so may other threads */
        hd_py_links_close(&links);
        return status;
    }
    loop->links = links;
    loop->loop.links = links.inputs;
    loop->loop.link_count = links.count;
    return 0;
}

static PyObject *loop_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"function", "signature", "operands", "output_count", "dimensions",
                            "lengths",  "masked",    "raises",   "frozen",       NULL};
    visit v = {0};
    int masked, raises;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OOiO!O!ppO!:Loop", names, &hd_py_kernel_type,
                                     &v.request.function, &v.signature, &v.operands, &v.request.output_count,
                                     &PyTuple_Type, &v.dimensions, &PyTuple_Type, &v.lengths, &masked,
                                     &raises, &PyDict_Type, &v.frozen))
        return NULL;
    v.request.masked = masked;
    v.request.raises = raises;
    hd_py_loop *self = (hd_py_loop *)type->tp_alloc(type, 0);
    hd_error err;
    if (self && hd_py_reader_open(&v.reader, &self->arena) < 0) {
        Py_CLEAR(self);
    } else if (self && type_loop(self, &v, &err) != HD_OK) {
        hd_py_raise(&err);
        Py_CLEAR(self);
    }
    hd_py_reader_close(&v.reader);
    return (PyObject *)self;
}

static void loop_free(PyObject *object)
{
    hd_py_loop *self = (hd_py_loop *)object;
    hd_loop_free_kernels(&self->loop);
    hd_py_loop_free_kernels(self);
    hd_py_links_close(&self->links);
    Py_XDECREF(self->captured);
    Py_XDECREF(self->linked);
    hd_arena_free(&self->arena);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *get_written(PyObject *self, void *unused)
{
    return PyLong_FromUnsignedLong(((hd_py_loop *)self)->loop.routine->written);
}

static PyObject *get_operands(PyObject *self, void *unused)
{
    const hd_routine *routine = ((hd_py_loop *)self)->loop.routine;
    PyObject *operands = PyTuple_New(routine->program->arrays.count);
    HD_EACH (array, routine->program->arrays) {
        PyObject *item = operands ? Py_BuildValue("iNN", array.type->count, PyBool_FromLong(array.combined),
                                                  PyBool_FromLong(routine->overwritten >> array_at & 1))
                                  : NULL;
        if (!item || PyTuple_SetItem(operands, array_at, item) < 0)
            Py_CLEAR(operands);
    }
    return operands;
}

static PyObject *get_role(PyObject *self, void *unused)
{
    return PyLong_FromLong(((hd_py_loop *)self)->loop.routine->grouping.role);
}

static PyObject *get_associative(PyObject *self, void *unused)
{
    return PyBool_FromLong(((hd_py_loop *)self)->loop.routine->grouping.kind == HD_ASSOCIATIVE);
}

static PyObject *get_extremum(PyObject *self, void *unused)
{
    hd_grouping grouping = ((hd_py_loop *)self)->loop.routine->grouping;
    if (grouping.kind != HD_ASSOCIATIVE_WITHOUT_NAN)
        Py_RETURN_NONE;
    hd_extremum form = grouping.extremum;
    return Py_BuildValue("NNN", PyBool_FromLong(form.greatest), PyBool_FromLong(form.or_equal),
                         PyBool_FromLong(form.first_by_default));
}

typedef struct {
    hd_arena arena;
    const hd_routine *routine;
    unsigned weak;
    hd_weak_uses uses;
} weak_inquiry;

static void inquire(void *context)
{
    weak_inquiry *asked = context;
    asked->uses = hd_find_weak_uses(&asked->arena, asked->routine, asked->weak);
}

static PyObject *weak_uses(PyObject *self, PyObject *args)
{
    weak_inquiry asked = {.routine = ((hd_py_loop *)self)->loop.routine};
    if (!PyArg_ParseTuple(args, "I", &asked.weak))
        return NULL;
    hd_error err;
    hd_status status = hd_arena_run(&asked.arena, inquire, &asked, &err);
    hd_arena_free(&asked.arena);
    return status == HD_OK
               ? Py_BuildValue("III", asked.uses.distorted, asked.uses.in_power, asked.uses.in_product)
               : hd_py_raise(&err);
}

static PyObject *take_any_length(PyObject *self, PyObject *unused)
{
    ((hd_py_loop *)self)->loop.any_length = true;
    Py_RETURN_NONE;
}

static PyGetSetDef properties[] = {
    {"written", get_written, .doc = "A bit for each operand that the function may write."},
    {"operands", get_operands,
     .doc = "For each: its core axes, whether atomics reach it, and whether it is wholly overwritten."},
    {"role", get_role, .doc = "That of its hd_grouping."},
    {"associative", get_associative, .doc = "Whether the compiler has proved that it may be regrouped."},
    {"extremum", get_extremum,
     .doc = "The members of its hd_extremum, if only NaN keeps it from being associative."},
    {0},
};

static PyMethodDef methods[] = {
    {"as_launch", HD_METHOD(hd_py_loop_as_launch), METH_VARARGS,
     "as_launch(axes, layouts, grid, block): a TapedLaunch with a thread for each call of the function, or "
     "None if there can be none. Each operand's layout is its shape and its strides."},
    {"take_any_length", take_any_length, METH_NOARGS, "Compile no kernel for particular core lengths."},
    {"weak_uses", weak_uses, METH_VARARGS, "The members of hd_weak_uses, given a bit for each weak operand."},
    {0},
};

PyTypeObject hd_py_loop_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "heddle._core.Loop",
    .tp_doc = "A ufunc's function, typed for some operands. The arguments are those of routine.h.",
    .tp_basicsize = sizeof(hd_py_loop),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = loop_new,
    .tp_dealloc = loop_free,
    .tp_getset = properties,
    .tp_methods = methods,
};

static void make_result_object(void *context)
{
    visit *v = context;
    v->result_object = hd_py_type_object(&v->reader, v->result);
}

static hd_status infer(visit *v, hd_error *err)
{
    hd_host *host = &v->reader.host;
    HD_TRY(hd_arena_run(host->arena, read_signature, v, err));
    HD_TRY(hd_routine_result(host, v->request.function, v->request.signature, &v->result, err));
    return hd_arena_run(host->arena, make_result_object, v, err);
}

PyObject *hd_py_infer_result(PyObject *module, PyObject *args)
{
    visit v = {0};
    hd_arena arena = {0};
    hd_error err;
    if (!PyArg_ParseTuple(args, "O!OO!", &hd_py_kernel_type, &v.request.function, &v.signature, &PyDict_Type,
                          &v.frozen) ||
        hd_py_reader_open(&v.reader, &arena) < 0)
        return NULL;
    PyObject *result = infer(&v, &err) == HD_OK ? Py_NewRef(v.result_object) : hd_py_raise(&err);
    hd_py_reader_close(&v.reader);
    hd_arena_free(&arena);
    return result;
}
