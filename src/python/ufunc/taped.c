/* A ufunc's call under a tape, and the kernels by which the tape differentiates its function. */
#include "python/ufunc/ufunc.h"

#include "loops/plan.h"
#include "python/array/array.h"
#include "python/tape/launch.h"

/* The array, or for a number what the caller gave; with the shape and the strides that the engine takes. */
static PyObject *describe(PyObject *array, PyObject *given, const hd_view *view)
{
    bool is_number = given && (hd_py_is_python_number(given) || PyArray_IsScalar(given, Generic));
    return Py_BuildValue("NNNO", hd_py_tape_operand(array), hd_py_int_tuple(view->shape, view->ndim),
                         hd_py_int_tuple(view->strides, view->ndim), is_number ? given : Py_None);
}

int hd_py_call_begin_step(const hd_py_call *call, hd_py_loop *loop, PyObject *const *copies,
                          hd_py_taped *work)
{
    PyObject *operands = PyTuple_New(loop->loop.count);
    for (int k = 0; operands && k < loop->loop.count; k++) {
        bool is_captured = k >= call->key.count;
        PyObject *array = is_captured ? PyList_GET_ITEM(loop->captured, k - call->key.count)
                          : copies[k] ? copies[k]
                                      : call->arrays[k];
        bool told = !hd_loop_writes(&loop->loop, k) || hd_py_tell_watchers(array, call->stream, NULL) == 0;
        PyObject *item = told ? describe(array, is_captured ? NULL : call->given[k], &call->views[k]) : NULL;
        if (!item || PyTuple_SetItem(operands, k, item) < 0)
            Py_CLEAR(operands);
    }
    int status = !operands ? -1
                 : hd_py_recorder()
                     ? hd_py_tape_begin(work, call->stream, "begin_loop", "OOO", call->ufunc, loop, operands)
                     : 0;
    Py_XDECREF(operands);
    return status;
}

typedef struct {
    const hd_routine *routine;
    int axes;
    hd_py_program *program;
} lifting;

static void lift(void *context)
{
    lifting *job = context;
    job->program->typed = hd_lift_routine(&job->program->arena, job->routine, job->axes, 0);
}

static int make_kernel(const hd_py_loop *self, int axes, hd_py_program *program)
{
    const hd_loop *loop = &self->loop;
    hd_error err;
    if (hd_arena_run(&program->arena, lift, &(lifting){loop->routine, axes, program}, &err) != HD_OK)
        return hd_py_fail(&err);
    program->links = self->linked;
    program->variants = (hd_variants){program->typed, .options = {.optimize = !loop->unoptimized,
                                                                  .fastmath = loop->fastmath,
                                                                  .lineinfo = loop->lineinfo,
                                                                  .specialize = !loop->generic,
                                                                  .checks_cuda = loop->checks_cuda,
                                                                  .carveout = -1}};
    return 0;
}

void hd_py_loop_free_kernels(hd_py_loop *self)
{
    for (hd_py_program *program = self->kernels; program < self->kernels + HD_MOST_LIFTED_AXES; program++) {
        Py_XDECREF(program->gradients);
        hd_variants_free(&program->variants);
        hd_arena_free(&program->arena);
    }
}

/* Each base is relative to the array's first element, as a TapedLaunch keeps it. */
static int fill_slots(const hd_program *typed, PyObject *layouts, uint64_t *slots)
{
    HD_EACH (array, typed->arrays) {
        PyObject *layout = PyTuple_GetItem(layouts, array_at), *shape, *strides;
        hd_view view = {.item_size = array.item_size};
        if (!layout || !PyArg_ParseTuple(layout, "O!O!", &PyTuple_Type, &shape, &PyTuple_Type, &strides) ||
            hd_py_tape_read_axes(shape, strides, &view) < 0)
            return -1;
        if (view.ndim != array.type->count) {
            PyErr_SetString(PyExc_ValueError, "the arrays do not fit the program");
            return -1;
        }
        int64_t *own = (int64_t *)slots + array.slot;
        own[HD_ARRAY_BASE] = hd_fill_array_slots(&view, view.item_size ? view.item_size : 1, own);
    }
    return 0;
}

PyObject *hd_py_loop_as_launch(hd_py_loop *self, PyObject *args)
{
    int axes;
    PyObject *layouts;
    hd_launch_shape shape = {0};
    uint32_t *grid = shape.grid, *block = shape.block;
    if (!PyArg_ParseTuple(args, "iO!(III)(III)", &axes, &PyTuple_Type, &layouts, grid, grid + 1, grid + 2,
                          block, block + 1, block + 2))
        return NULL;
    if (axes < 1 || axes > HD_MOST_LIFTED_AXES)
        return PyErr_Format(PyExc_ValueError, "a grid cannot have %d axes", axes);
    hd_py_program *program = &self->kernels[axes - 1];
    if (!program->typed && make_kernel(self, axes, program) < 0)
        return NULL;
    if (!program->typed)
        Py_RETURN_NONE;
    uint64_t slots[program->typed->parameters->part_count];
    return fill_slots(program->typed, layouts, slots) < 0
               ? NULL
               : hd_py_taped_launch_new((PyObject *)self, program, &shape, slots, NULL);
}
