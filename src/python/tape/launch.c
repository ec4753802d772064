/* TapedLaunch: runs a kernel, its tracer or a backward program of it, with the launch's numbers and grid, and
 * with any arrays that have the layouts of the launch's own. */
#include "python/tape/launch.h"

#include "python/array/array.h"
#include "python/tape/spans.h"
#include "runtime/graph.h"

#include <string.h>

static char *first_element(PyObject *array)
{
    return hd_py_is_array_or_record(array) ? ((hd_py_array *)array)->data
           : PyArray_Check(array)          ? PyArray_BYTES((PyArrayObject *)array)
                                           : NULL;
}

static bool is_kernel(PyObject *owner)
{
    return PyObject_TypeCheck(owner, &hd_py_kernel_type);
}

PyObject *hd_py_taped_launch_new(PyObject *owner, hd_py_program *program, const hd_launch_shape *shape,
                                 const uint64_t *slots, PyObject *arrays)
{
    int count = program->typed->parameters->part_count;
    if (!program->gradients && !(program->gradients = PyDict_New()))
        return NULL;
    hd_py_taped_launch *self = PyObject_GC_NewVar(hd_py_taped_launch, &hd_py_taped_launch_type, count);
    if (!self)
        return NULL;
    self->owner = Py_NewRef(owner);
    self->program = program;
    self->shape = *shape;
    memcpy(self->slots, slots, (size_t)count * sizeof *slots);
    HD_EACH (array, program->typed->arrays)
        self->slots[array.slot] -= arrays ? (uintptr_t)first_element(PyTuple_GET_ITEM(arrays, array_at)) : 0;
    if (is_kernel(owner))
        hd_py_programs_enter((hd_py_kernel *)owner);
    PyObject_GC_Track(self);
    return (PyObject *)self;
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((hd_py_taped_launch *)self)->owner);
    return 0;
}

static void release(PyObject *self)
{
    PyObject *owner = ((hd_py_taped_launch *)self)->owner;
    PyObject_GC_UnTrack(self);
    if (is_kernel(owner))
        hd_py_programs_leave((hd_py_kernel *)owner);
    Py_DECREF(owner);
    PyObject_GC_Del(self);
}

/* The arguments of `run`, or of `run_stage`. */
typedef struct {
    PyObject *arrays, *log, *twins;
    long long first_block, blocks;
    hd_launch_shape shape;
    PyObject *scratch; /* NULL unless it is for a stage */
    const char *numbers;
    Py_ssize_t number_bytes;
} request;

enum { VECTOR_SLOTS = HD_ARRAY_SHAPE + 2 };

/* Returns the next slot. */
static uint64_t *add_vectors(PyObject *vectors, uint64_t *slots)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(vectors); i++, slots += VECTOR_SLOTS) {
        PyObject *vector = PyTuple_GET_ITEM(vectors, i);
        uint64_t length = (uint64_t)PyObject_Length(vector),
                 parts[VECTOR_SLOTS] = {(uintptr_t)first_element(vector), length, 0, length, 1};
        memcpy(slots, parts, sizeof parts);
    }
    return slots;
}

static int add_log(const hd_py_taped_launch *self, const request *given, uint64_t *slots)
{
    uint64_t *start = slots;
    slots = add_vectors(given->log, slots);
    if (slots == start)
        return 0;
    *slots++ = (uint64_t)given->first_block;
    for (int axis = 0; axis < 3; axis++)
        *slots++ = self->shape.grid[axis];
    return (int)(slots - start);
}

static Py_ssize_t most_slots(const hd_py_taped_launch *self, const request *given)
{
    Py_ssize_t vectors = HD_LOG_ITEMS + (given->scratch ? PyTuple_GET_SIZE(given->scratch) : 0);
    return 2 * Py_SIZE(self) + vectors * VECTOR_SLOTS + given->number_bytes / 8 + HD_EXTRA_SLOTS;
}

/* See HD_WIDE. */
static bool is_wide(PyObject *twin, const hd_type *array)
{
    hd_view view;
    return hd_is_half(array->element->scalar) && hd_py_any_view(twin, &view)->type_num == NPY_FLOAT32;
}

/* Returns the number of slots. */
static int fill_slots(const hd_py_taped_launch *self, const request *given, uint64_t *slots)
{
    const hd_program *typed = self->program->typed;
    int count = typed->parameters->part_count;
    memcpy(slots, self->slots, (size_t)count * sizeof *slots);
    count += add_log(self, given, slots + count);
    HD_EACH (array, typed->arrays) {
        PyObject *twin = PyTuple_GET_SIZE(given->twins) ? PyTuple_GET_ITEM(given->twins, array_at) : Py_None;
        slots[array.slot] += (uintptr_t)first_element(PyTuple_GET_ITEM(given->arrays, array_at));
        if (twin == Py_None)
            continue;
        memcpy(slots + count, self->slots + array.slot, (size_t)array.type->part_count * sizeof *slots);
        if (is_wide(twin, array.type)) /* the slot holds a distance in bytes so far */
            slots[count] *= 2;
        slots[count] += (uintptr_t)first_element(twin);
        count += array.type->part_count;
    }
    if (!given->scratch)
        return count;
    uint64_t *numbers = add_vectors(given->scratch, slots + count);
    memcpy(numbers, given->numbers, (size_t)given->number_bytes);
    return (int)(numbers + given->number_bytes / 8 - slots);
}

/* The forward pass may have been on another stream. */
static int await_arrays(PyObject *arrays, hd_py_loan *loan)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(arrays); i++) {
        const hd_py_array *array = (hd_py_array *)PyTuple_GET_ITEM(arrays, i);
        bool pending;
        hd_error err;
        if (!hd_py_is_array_or_record((PyObject *)array))
            continue;
        if (hd_py_loan_add(loan, array) < 0)
            return -1;
        if (hd_memory_join(array->memory, loan->stream, &pending, &err) != HD_OK)
            return hd_py_fail(&err);
    }
    return 0;
}

static void note_uses(PyObject *arrays, hd_stream *stream)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(arrays); i++) {
        PyObject *array = PyTuple_GET_ITEM(arrays, i);
        if (hd_py_is_array_or_record(array))
            hd_memory_used(((hd_py_array *)array)->memory, stream);
        else if (array != Py_None && hd_stream_recording(stream))
            hd_py_hold(stream, array, 0);
    }
}

static int launch(const hd_py_taped_launch *self, hd_py_program *program, const request *given,
                  hd_stream *stream)
{
    uint64_t slots[most_slots(self, given)];
    hd_launch_shape shape = given->scratch ? given->shape : self->shape;
    if (given->blocks)
        memcpy(shape.grid, (uint32_t[]){(uint32_t)given->blocks, 1, 1}, sizeof shape.grid);
    if (fill_slots(self, given, slots) != program->typed->parameters->part_count) {
        PyErr_SetString(PyExc_ValueError, "the arrays do not fit the program");
        return -1;
    }
    hd_py_loan loan = {.stream = stream};
    bool is_backward = PyTuple_GET_SIZE(given->twins) > 0;
    if (is_backward && (await_arrays(given->arrays, &loan) < 0 || await_arrays(given->log, &loan) < 0 ||
                        await_arrays(given->twins, &loan) < 0))
        return -1;
    if (hd_py_launch_program(program, stream, &shape, slots) < 0)
        return -1;
    note_uses(given->arrays, stream);
    note_uses(given->log, stream);
    note_uses(given->twins, stream);
    if (given->scratch)
        note_uses(given->scratch, stream);
    return hd_py_loan_end(&loan);
}

/* Gives NULL, with an exception, unless the request suits the program. */
static hd_stream *stream_for(const hd_py_taped_launch *self, const hd_py_program *program,
                             const request *given, PyObject *native)
{
    Py_ssize_t count = self->program->typed->arrays.count, twins = PyTuple_GET_SIZE(given->twins);
    if (program->typed && PyTuple_GET_SIZE(given->arrays) == count && (!twins || twins == count) &&
        PyTuple_GET_SIZE(given->log) <= HD_FIRST_BLOCK)
        return hd_py_stream_or_host(native);
    PyErr_SetString(PyExc_ValueError, "the arrays do not fit the program");
    return NULL;
}

static PyObject *run(hd_py_taped_launch *self, PyObject *args)
{
    PyObject *derived, *native;
    request given = {0};
    if (!PyArg_ParseTuple(args, "OOO!O!O!|LL", &derived, &native, &PyTuple_Type, &given.arrays, &PyTuple_Type,
                          &given.log, &PyTuple_Type, &given.twins, &given.first_block, &given.blocks))
        return NULL;
    bool is_derived = Py_IS_TYPE(derived, &hd_py_derived_program_type);
    hd_py_program *program = is_derived ? &((hd_py_derived_program *)derived)->program : self->program;
    hd_stream *stream = stream_for(self, program, &given, native);
    return !stream || launch(self, program, &given, stream) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *run_stage(hd_py_taped_launch *self, PyObject *args)
{
    hd_py_derived_program *stage;
    PyObject *native;
    request given = {0};
    uint32_t *grid = given.shape.grid, *block = given.shape.block;
    if (!PyArg_ParseTuple(args, "O!OO!O!O!(IIIIII)O!y#", &hd_py_derived_program_type, &stage, &native,
                          &PyTuple_Type, &given.arrays, &PyTuple_Type, &given.log, &PyTuple_Type,
                          &given.twins, &grid[0], &grid[1], &grid[2], &block[0], &block[1], &block[2],
                          &PyTuple_Type, &given.scratch, &given.numbers, &given.number_bytes))
        return NULL;
    hd_stream *stream = stream_for(self, &stage->program, &given, native);
    return !stream || launch(self, &stage->program, &given, stream) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *schedule(hd_py_taped_launch *self, PyObject *args)
{
    hd_py_derived_program *backward;
    PyObject *native;
    request given = {0};
    if (!PyArg_ParseTuple(args, "O!OO!O!O!", &hd_py_derived_program_type, &backward, &native, &PyTuple_Type,
                          &given.arrays, &PyTuple_Type, &given.log, &PyTuple_Type, &given.twins))
        return NULL;
    hd_stream *stream = stream_for(self, &backward->program, &given, native);
    if (!stream)
        return NULL;
    uint64_t slots[most_slots(self, &given)];
    return fill_slots(self, &given, slots) == backward->program.typed->parameters->part_count
               ? hd_py_schedule(self, backward, stream, slots)
               : PyErr_Format(PyExc_ValueError, "the arrays do not fit the program");
}

static PyObject *get_name(hd_py_taped_launch *self, void *unused)
{
    return PyUnicode_FromFormat("%s", self->program->typed->place->function);
}

static PyObject *get_owner(hd_py_taped_launch *self, void *unused)
{
    return Py_NewRef(self->owner);
}

static PyObject *get_cache(hd_py_taped_launch *self, void *unused)
{
    return Py_NewRef(self->program->gradients);
}

static PyObject *get_shape(hd_py_taped_launch *self, void *unused)
{
    const uint32_t *grid = self->shape.grid, *block = self->shape.block;
    return Py_BuildValue("(III)(III)", grid[0], grid[1], grid[2], block[0], block[1], block[2]);
}

static PyObject *get_shared_bytes(hd_py_taped_launch *self, void *unused)
{
    return PyLong_FromUnsignedLong(self->shape.shared_bytes);
}

static PyObject *get_numbers(hd_py_taped_launch *self, void *unused)
{
    size_t bytes = (size_t)Py_SIZE(self) * sizeof *self->slots;
    PyObject *numbers = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(sizeof self->shape + bytes));
    if (numbers) {
        memcpy(PyBytes_AS_STRING(numbers), &self->shape, sizeof self->shape);
        memcpy(PyBytes_AS_STRING(numbers) + sizeof self->shape, self->slots, bytes);
    }
    return numbers;
}

static PyObject *get_uses(hd_py_taped_launch *self, void *unused)
{
    const hd_program *typed = self->program->typed;
    PyObject *uses = PyTuple_New(typed->arrays.count);
    for (int i = 0; uses && i < typed->arrays.count; i++) {
        const hd_array_use *array = &typed->arrays.at[i];
        PyObject *use = Py_BuildValue("NNd", PyBool_FromLong(array->used),
                                      PyBool_FromLong(array->written != NULL), array->loaded_bytes);
        if (!use || PyTuple_SetItem(uses, i, use) < 0)
            Py_CLEAR(uses);
    }
    return uses;
}

static PyGetSetDef properties[] = {
    {"name", (getter)get_name, .doc = "The kernel's."},
    {"owner", (getter)get_owner, .doc = "The kernel."},
    {"cache", (getter)get_cache, .doc = "A dict that all launches of this program share."},
    {"shape", (getter)get_shape, .doc = "The grid and the block."},
    {"shared_bytes", (getter)get_shared_bytes, .doc = "Its dynamic shared memory."},
    {"numbers", (getter)get_numbers,
     .doc = "The bytes of its shape, and of its arguments but for addresses."},
    {"uses", (getter)get_uses,
     .doc = "For each array: whether it is used, whether it is written, and the most bytes that a thread "
            "loads."},
    {0},
};

static PyMethodDef methods[] = {
    {"run", HD_METHOD(run), METH_VARARGS,
     "run(program, stream, arrays, log, twins, first_block=0, blocks=0): with None for the kernel itself. An "
     "array that the program does not reach may be None."},
    {"schedule_key", HD_METHOD(hd_py_schedule_key), METH_O,
     "schedule_key(stream): launches with equal keys have the same schedules."},
    {"schedule", HD_METHOD(schedule), METH_VARARGS,
     "schedule(program, stream, arrays, log, twins): gives each stage's program, listing, shape and numbers; "
     "and each scratch array's length and item size."},
    {"run_stage", HD_METHOD(run_stage), METH_VARARGS,
     "run_stage(program, stream, arrays, log, twins, shape, scratch, numbers)"},
    {"find_aliases", hd_py_find_aliases, METH_VARARGS,
     "find_aliases(arrays, spans): the `aliased` of its plan; and the groups of arrays that overlap, of "
     "which "
     "the kernel writes some."},
    {"plan", HD_METHOD(hd_py_plan_gradient), METH_VARARGS, "plan(aliased, axes, small_grid, has_run)"},
    {"differentiate", HD_METHOD(hd_py_differentiate), METH_VARARGS,
     "differentiate(plan, gradients, counts_ties)"},
    {0},
};

PyTypeObject hd_py_taped_launch_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "heddle._core.TapedLaunch",
    .tp_doc = "A launch that a tape has recorded.",
    .tp_basicsize = sizeof(hd_py_taped_launch),
    .tp_itemsize = sizeof(uint64_t),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_getset = properties,
    .tp_methods = methods,
    .tp_traverse = traverse,
    .tp_dealloc = release,
};
