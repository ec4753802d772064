/* `kernel[grid, block, stream, shared]`, and what happens when that is called. */
#include "python/kernel/kernel.h"

#include "dispatch/describe.h"
#include "python/operators/scope.h"
#include "python/tape/launch.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc call;
    hd_py_kernel *kernel;
    PyObject *stream; /* or NULL */
    hd_launch_shape shape;
} launcher;

/* Most launchers live for one launch, so the last one's memory serves the next. */
static launcher *spare;

static int check_writes(const hd_program *program, const hd_py_arguments *arguments)
{
    for (int i = 0; i < arguments->array_count; i++) {
        const hd_py_array_argument *array = &arguments->arrays[i];
        const hd_place *place = array->readonly ? program->arrays.at[array->use].written : NULL;
        if (place) {
            PyErr_Format(PyExc_ValueError,
                         "argument %d of %s is %s, but the kernel may write to it\n"
                         "  File \"%s\", line %d, in %s\n  hint: pass %s",
                         array->position, program->place->function,
                         array->from_list ? "a list, which goes as a read-only array" : "a read-only array",
                         place->file, place->line, place->function,
                         array->from_list ? "a NumPy array or a device array" : "a copy");
            return -1;
        }
    }
    return 0;
}

static hd_py_program *find_program(const launcher *self, hd_py_arguments *arguments)
{
    hd_py_program *program = hd_py_program_for(self->kernel, arguments);
    return program && check_writes(program->typed, arguments) == 0 ? program : NULL;
}

typedef struct {
    hd_stream *stream;
    hd_launch launch;
} observed_launch;

static hd_status run_observed(void *context, hd_error *err)
{
    const observed_launch *given = context;
    return hd_stream_launch(given->stream, &given->launch, err);
}

/* On the CPU a profile reads the clock without the GIL, since getting that back may take milliseconds. */
static hd_status launch_observed(hd_stream *stream, hd_launch launch, hd_error *err)
{
    return hd_device_is_gpu(hd_stream_device(stream))
               ? hd_stream_launch(stream, &launch, err)
               : hd_py_run_on_cpu(run_observed, &(observed_launch){stream, launch}, err);
}

/* `staged` says that some array is a copy of one on the host. */
__attribute__((always_inline)) static inline int launch_program(hd_py_program *program, hd_stream *stream,
                                                                const hd_launch_shape *given, uint64_t *slots,
                                                                int slot_count, bool staged)
{
    hd_device *device = hd_stream_device(stream);
    const hd_loaded_variant *variant = hd_py_variant_for(program, device, given, slots);
    if (!variant)
        return -1;
    void *parameters[variant->parameter_count + 1];
    hd_launch_shape shape;
    hd_variant_bind(variant, given, slots, slot_count, &shape, parameters);

    hd_error err;
    hd_status status;
    if (hd_stream_is_observed(stream)) {
        hd_charge charge = {variant->label, hd_estimate_traffic(program->typed, given, slots), staged};
        status = launch_observed(
            stream,
            (hd_launch){variant->binary, shape, parameters, variant->parameter_count, .charge = charge},
            &err);
    } else {
        status = hd_device_is_gpu(device)
                     ? hd_kernel_launch(variant->binary, stream, &shape, parameters, &err)
                     : hd_py_launch_on_cpu(variant->binary, stream, &shape, parameters, &err);
    }
    return status == HD_OK ? 0 : hd_py_fail(&err);
}

int hd_py_launch_program(hd_py_program *program, hd_stream *stream, const hd_launch_shape *shape,
                         uint64_t *slots)
{
    return launch_program(program, stream, shape, slots, program->typed->parameters->part_count, false);
}

static int run(const launcher *self, hd_py_program *program, hd_stream *stream, hd_py_arguments *arguments)
{
    int taped = hd_py_taping ? hd_py_tape_launch(self->kernel, program, &self->shape, arguments) : 0;
    if (taped < 0 || (!taped && launch_program(program, stream, &self->shape, arguments->slots,
                                               arguments->slot_count, arguments->host_array_count > 0) < 0))
        return -1;
    if (taped == HD_PY_ONLY_RECORDED)
        return 0;
    bool may_have_tensors = false;
    for (int i = 0; i < arguments->array_count; i++) {
        const hd_py_array *array =
            arguments->arrays[i].on_host ? NULL : (hd_py_array *)arguments->arrays[i].object;
        if (array)
            hd_memory_used(array->memory, stream);
        else if (arguments->arrays[i].object && hd_stream_recording(stream)) /* on Warp's "cpu" */
            hd_py_hold(stream, arguments->arrays[i].object, 0);
        may_have_tensors |= !array || array->pytorch_tensor;
    }
    return may_have_tensors ? hd_py_arguments_note_writes(arguments, program->typed) : 0;
}

static int launch_on_device_arrays(const launcher *self, hd_stream *stream, hd_py_arguments *arguments)
{
    hd_py_program *program = find_program(self, arguments);
    if (!program || run(self, program, stream, arguments) < 0)
        return -1;
    return self->kernel->debug || self->kernel->check ? hd_py_synchronize_if_live(stream) : 0;
}

int hd_py_launch_collected(hd_py_kernel *kernel, const hd_launch_shape *shape, hd_py_arguments *arguments)
{
    launcher self = {.kernel = kernel, .shape = *shape};
    hd_py_programs_enter(kernel);
    int status = launch_on_device_arrays(&self, arguments->loan.stream, arguments);
    hd_py_programs_leave(kernel);
    return status;
}

/* A tape stages the host's arrays itself, since it may have to keep the copies. */
static int launch_on_taped_copies(const launcher *self, hd_stream *stream, hd_py_arguments *arguments)
{
    PyObject *staging = hd_py_tape_upload(arguments);
    hd_py_program *program = staging ? find_program(self, arguments) : NULL;
    bool done = program && run(self, program, stream, arguments) == 0 &&
                hd_py_tape_download(staging, arguments, program->typed) == 0;
    Py_XDECREF(staging);
    return done ? hd_py_synchronize(stream) : -1;
}

static int launch_on_host_arrays(const launcher *self, hd_stream *stream, hd_py_arguments *arguments)
{
    hd_error err;
    if (hd_stream_is_deferred(stream)) {
        hd_fail(&err, HD_ERR_CAPTURE,
                "a graph cannot capture a launch that has host arrays among its arguments\n  hint: pass "
                "device arrays");
        return hd_py_fail(&err);
    }
    if (hd_py_warn_of_host_arrays() < 0)
        return -1;
    if (hd_py_recorder())
        return launch_on_taped_copies(self, stream, arguments);
    hd_py_staging *staging = hd_py_staging_plan(arguments, stream);
    hd_py_program *program = staging ? find_program(self, arguments) : NULL;
    bool done = program && hd_py_staging_send(staging, program->typed) == 0 &&
                run(self, program, stream, arguments) == 0 && hd_py_staging_fetch(staging) == 0;
    hd_py_staging_free(staging);
    return done ? hd_py_synchronize(stream) : -1;
}

static PyObject *launch(PyObject *object, PyObject *const *objects, size_t count, PyObject *keywords)
{
    const launcher *self = (launcher *)object;
    if (keywords && PyTuple_GET_SIZE(keywords))
        return PyErr_Format(PyExc_TypeError,
                            "a launch takes its arguments by position, but got the keyword %R",
                            PyTuple_GET_ITEM(keywords, 0));
    hd_py_arguments arguments;
    hd_stream *stream = hd_py_stream(self->stream);
    if (!stream || (hd_py_recorder() &&
                    hd_py_tape_arguments((PyObject *)self->kernel, objects, PyVectorcall_NARGS(count)) < 0))
        return NULL;
    hd_py_programs_enter(self->kernel);
    int status = hd_py_arguments_collect(&arguments, stream, objects, PyVectorcall_NARGS(count));
    if (status == 0)
        status = arguments.host_array_count ? launch_on_host_arrays(self, stream, &arguments)
                                            : launch_on_device_arrays(self, stream, &arguments);
    hd_py_programs_leave(self->kernel);
    return hd_py_arguments_release(&arguments) < 0 || status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *launch_sheltered(PyObject *object, PyObject *const *objects, size_t count,
                                  PyObject *keywords)
{
    return hd_py_call_sheltered(launch, object, objects, count, keywords);
}

/* The runtime knows the true limits. This refuses only what it could not even be told. */
static int read_size(PyObject *integer, const char *name, uint32_t *size)
{
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(integer, &overflow);
    *size = (uint32_t)value;
    if (value >= 0 && value <= UINT32_MAX)
        return 0;
    if (!PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "%s cannot be %s, got %R", name,
                     overflow > 0 || value > 0 ? "this large" : "negative", integer);
    return -1;
}

static int refuse_sizes(PyObject *class, const char *name, const char *wanted, PyObject *tuple)
{
    PyObject *list = PySequence_List(tuple);
    if (list)
        PyErr_Format(class, "%s must be a sequence of %s, got %R", name, wanted, list);
    Py_XDECREF(list);
    return -1;
}

static int read_size_tuple(PyObject *tuple, const char *name, uint32_t sizes[3])
{
    Py_ssize_t count = PyTuple_GET_SIZE(tuple);
    if (count < 1 || count > 3)
        return refuse_sizes(PyExc_ValueError, name, "1, 2 or 3 integers", tuple);
    for (Py_ssize_t axis = 0; axis < count; axis++) {
        PyObject *item = PyTuple_GET_ITEM(tuple, axis);
        if (!PyIndex_Check(item))
            return refuse_sizes(PyExc_TypeError, name, "integers", tuple);
        if (read_size(item, name, &sizes[axis]) < 0)
            return -1;
    }
    return 0;
}

static int read_sizes(PyObject *given, const char *name, uint32_t sizes[3])
{
    if (PyLong_Check(given))
        return read_size(given, name, sizes);
    bool is_sequence = PyTuple_Check(given) || PyList_Check(given) ||
                       (PyArray_Check(given) && PyArray_NDIM((PyArrayObject *)given) > 0);
    PyObject *tuple = is_sequence ? PySequence_Tuple(given) : PyTuple_Pack(1, given);
    int status = tuple ? read_size_tuple(tuple, name, sizes) : -1;
    Py_XDECREF(tuple);
    return status;
}

static int read_shared_bytes(PyObject *given, uint32_t *size)
{
    if (PyIndex_Check(given))
        return read_size(given, "sharedmem", size);
    PyErr_Format(PyExc_TypeError, "sharedmem must be a whole number of bytes, got %R", given);
    return -1;
}

PyObject *hd_py_configure(PyObject *kernel, PyObject *configuration)
{
    if (hd_py_dry_run()) /* the sizes may be symbols, which reading would fix */
        return PyObject_GetAttrString(hd_py_dry_run(), "skip_launch");
    enum { GRID, BLOCK, STREAM, SHARED, FIELDS };
    Py_ssize_t count = PyTuple_Check(configuration) ? PyTuple_GET_SIZE(configuration) : 1;
    if (count <= BLOCK || count > FIELDS)
        return PyErr_Format(PyExc_ValueError,
                            "must specify at least the griddim and blockdim, and at most a "
                            "stream and sharedmem after them, as in kernel[blocks, threads]");
    PyObject *const *fields = PySequence_Fast_ITEMS(configuration);
    hd_launch_shape shape = {{1, 1, 1}, {1, 1, 1}, 0};
    if (read_sizes(fields[GRID], "griddim", shape.grid) < 0 ||
        read_sizes(fields[BLOCK], "blockdim", shape.block) < 0 ||
        (count > SHARED && read_shared_bytes(fields[SHARED], &shape.shared_bytes) < 0))
        return NULL;

    launcher *self = spare ? (launcher *)PyObject_Init((PyObject *)spare, &hd_py_launcher_type)
                           : PyObject_GC_New(launcher, &hd_py_launcher_type);
    spare = NULL;
    if (!self)
        return NULL;
    self->call = launch_sheltered;
    self->kernel = (hd_py_kernel *)Py_NewRef(kernel);
    self->stream = count > STREAM ? Py_NewRef(fields[STREAM]) : NULL;
    self->shape = shape;
    PyObject_GC_Track(self);
    return hd_py_review_launcher(self->kernel, &shape, (PyObject *)self);
}

static int launcher_traverse(PyObject *object, visitproc visit, void *arg)
{
    Py_VISIT(((launcher *)object)->kernel);
    Py_VISIT(((launcher *)object)->stream);
    return 0;
}

static void launcher_free(PyObject *object)
{
    PyObject_GC_UnTrack(object);
    Py_DECREF(((launcher *)object)->kernel);
    Py_XDECREF(((launcher *)object)->stream);
    if (spare)
        PyObject_GC_Del(object);
    else
        spare = (launcher *)object;
}

static PyObject *launcher_repr(PyObject *object)
{
    const launcher *self = (launcher *)object;
    const uint32_t *grid = self->shape.grid, *block = self->shape.block;
    return PyUnicode_FromFormat("%R[(%u, %u, %u), (%u, %u, %u)]", self->kernel, grid[0], grid[1], grid[2],
                                block[0], block[1], block[2]);
}

static PyObject *launcher_configuration(PyObject *object)
{
    const launcher *self = (launcher *)object;
    const uint32_t *grid = self->shape.grid, *block = self->shape.block;
    return Py_BuildValue("O(III)(III)NI", self->kernel, grid[0], grid[1], grid[2], block[0], block[1],
                         block[2], self->stream ? Py_NewRef(self->stream) : PyLong_FromLong(0),
                         self->shape.shared_bytes);
}

static PyObject *launcher_field(PyObject *object, void *index)
{
    PyObject *fields = launcher_configuration(object);
    PyObject *field = fields ? Py_NewRef(PyTuple_GET_ITEM(fields, *(const int *)index)) : NULL;
    Py_XDECREF(fields);
    return field;
}

static PyObject *launcher_reduce(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    PyObject *type = (PyObject *)Py_TYPE(((launcher *)object)->kernel);
    return Py_BuildValue("NN", PyObject_GetAttrString(type, "configure"), launcher_configuration(object));
}

static PyGetSetDef launcher_properties[] = {
    {"dispatcher", launcher_field, .closure = &(int){0}}, {"griddim", launcher_field, .closure = &(int){1}},
    {"blockdim", launcher_field, .closure = &(int){2}},   {"stream", launcher_field, .closure = &(int){3}},
    {"sharedmem", launcher_field, .closure = &(int){4}},  {0},
};

static PyMethodDef launcher_methods[] = {{"__reduce__", launcher_reduce, METH_NOARGS, NULL}, {0}};

PyTypeObject hd_py_launcher_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "heddle._core.Launcher",
    .tp_doc = "A kernel with a grid, a block and a stream. Each call of it is a launch.",
    .tp_basicsize = sizeof(launcher),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(launcher, call),
    .tp_call = PyVectorcall_Call,
    .tp_repr = launcher_repr,
    .tp_getset = launcher_properties,
    .tp_methods = launcher_methods,
    .tp_traverse = launcher_traverse,
    .tp_dealloc = launcher_free,
};
