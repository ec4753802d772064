/* `wp.launch`: its keywords, its device and stream, and the grid that covers its `dim`. */
#include "python/warp/warp.h"

#include "python/operators/scope.h"
#include "python/tape/tape.h"

#include <string.h>

/* clang-format off */
#define PARAMETERS(X) \
    X(KERNEL, kernel) X(DIM, dim) X(INPUTS, inputs) X(OUTPUTS, outputs) X(ADJ_INPUTS, adj_inputs) \
    X(ADJ_OUTPUTS, adj_outputs) X(DEVICE, device) X(STREAM, stream) X(ADJOINT, adjoint) \
    X(RECORD_TAPE, record_tape) X(RECORD_CMD, record_cmd) X(MAX_BLOCKS, max_blocks) X(BLOCK_DIM, block_dim)
#define AS_ID(id, name) id,
#define AS_TEXT(id, name) #name,
enum { PARAMETERS(AS_ID) PARAMETER_COUNT, PLAN = PARAMETER_COUNT, CURRENT_STREAM, NATIVE, NAME_COUNT };
static const char *const texts[] = {PARAMETERS(AS_TEXT) "_plan", "_warp_stream", "_native"};
/* clang-format on */
static PyObject *names[NAME_COUNT];

enum {
    MOST_AXES = 4,
    USUAL_THREADS = 256,
    MOST_THREADS = 1024,
    MOST_THREADS_IN_Z = 64,
    MOST_BLOCKS_IN_Y = 65535
};

/* What heddle.warp has handed over. `current.device` is the calling thread's. */
static PyObject *current, *known_devices, *get_stream, *launch_later, *launch_for_gradients;

static int read_parameters(PyObject *const *args, Py_ssize_t count, PyObject *keywords, PyObject **given)
{
    for (Py_ssize_t i = 0; i < count + (keywords ? PyTuple_GET_SIZE(keywords) : 0); i++) {
        PyObject *keyword = i < count ? NULL : PyTuple_GET_ITEM(keywords, i - count);
        Py_ssize_t at = keyword ? 0 : i;
        while (keyword && at < PARAMETER_COUNT && names[at] != keyword)
            at++;
        for (int k = 0; keyword && at == PARAMETER_COUNT && k < PARAMETER_COUNT; k++)
            at = PyUnicode_Compare(names[k], keyword) ? at : k;
        if (at >= PARAMETER_COUNT || (keyword && at < count)) {
            PyErr_Format(PyExc_TypeError, "launch() got an unexpected argument, %R",
                         keyword ? keyword : args[i]);
            return -1;
        }
        given[at] = args[i] == Py_None ? NULL : args[i];
    }
    if (given[KERNEL] && given[DIM])
        return 0;
    PyErr_SetString(PyExc_TypeError, "launch() needs a kernel and its `dim`");
    return -1;
}

typedef struct {
    int count;
    int64_t lengths[MOST_AXES], total;
} extent;

static int read_dim(PyObject *given, extent *dim)
{
    bool several = !PyLong_Check(given) && PySequence_Check(given) && !PyArray_IsZeroDim(given);
    PyObject *tuple = several ? PySequence_Tuple(given) : NULL;
    if (several && !tuple)
        return -1;
    Py_ssize_t count = several ? PyTuple_GET_SIZE(tuple) : 1;
    bool valid = count >= 1 && count <= MOST_AXES;
    *dim = (extent){(int)count, .total = 1};
    for (int axis = 0; valid && axis < count; axis++) {
        int64_t length = PyNumber_AsSsize_t(several ? PyTuple_GET_ITEM(tuple, axis) : given, NULL);
        valid =
            length >= 0 && length <= INT32_MAX && !__builtin_mul_overflow(dim->total, length, &dim->total);
        dim->lengths[axis] = length;
    }
    Py_XDECREF(tuple);
    if (!valid)
        PyErr_Format(PyErr_Occurred() ? PyExc_TypeError : PyExc_ValueError,
                     "`dim` must be one to four integers, each from 0 to 2**31 - 1, not %.80R", given);
    return valid ? 0 : -1;
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* As hd_enter_warp_kernel expects, which spares each thread its divisions. False if all must lie along x. */
static bool cover(const extent *dim, int64_t threads, hd_launch_shape *shape)
{
    int64_t spans[3] = {1, 1, 1}, room = threads;
    for (int axis = 0; axis < dim->count; axis++)
        spans[least(axis, 2)] *= dim->lengths[dim->count - 1 - axis];
    bool fits = true;
    for (int axis = 0; axis < 3; axis++) {
        int64_t block = dim->count == 1 && !axis ? room : least(spans[axis], room);
        block = axis == 2 ? least(block, MOST_THREADS_IN_Z) : block;
        int64_t blocks = (spans[axis] - 1) / block + 1;
        fits &= !axis || blocks <= MOST_BLOCKS_IN_Y;
        shape->block[axis] = (uint32_t)block;
        shape->grid[axis] = (uint32_t)blocks;
        room /= block;
    }
    if (!fits)
        *shape = (hd_launch_shape){{(uint32_t)least((dim->total - 1) / threads + 1, UINT32_MAX), 1, 1},
                                   {(uint32_t)threads, 1, 1},
                                   0};
    return fits;
}

static void add_dim(hd_py_arguments *arguments, const extent *dim, bool along_x)
{
    const hd_type *type = hd_number_type(along_x ? HD_I64 : HD_I32);
    arguments->key[arguments->key_length++] = (hd_py_key_item){.kind = HD_TUPLE, .count = dim->count};
    for (int axis = 0; axis < dim->count; axis++) {
        arguments->key[arguments->key_length++] = (hd_py_key_item){.kind = HD_NUMBER, .element = type};
        arguments->slots[arguments->slot_count++] = (uint64_t)dim->lengths[axis];
    }
    arguments->count++;
}

/* The items of a Kernel's `_plan`. The last three are tuples, and the defaults are the last parameters'. */
enum { CORE_KERNEL, KERNEL_NAME, TYPES, PARAMETER_NAMES, DEFAULTS, PLAN_LENGTH };

static int collect(hd_py_arguments *arguments, PyObject *const *plan, PyObject *const *given)
{
    Py_ssize_t wanted = PyTuple_GET_SIZE(plan[TYPES]), count = 0;
    for (int which = INPUTS; which <= OUTPUTS; which++) {
        if (given[which] && !PyList_Check(given[which]) && !PyTuple_Check(given[which])) {
            PyErr_Format(PyExc_TypeError, "`%s` must be a list of arguments, not a %s", texts[which],
                         Py_TYPE(given[which])->tp_name);
            return -1;
        }
        count += given[which] ? Py_SIZE(given[which]) : 0;
    }
    Py_ssize_t required = wanted - PyTuple_GET_SIZE(plan[DEFAULTS]), at = 0;
    if (count < required || count > wanted) {
        PyErr_Format(PyExc_RuntimeError, "cannot launch %S: it takes %zd argument%s, but got %zd",
                     plan[KERNEL_NAME], wanted, wanted == 1 ? "" : "s", count);
        return -1;
    }

    PyObject *values[wanted + 1]; /* Python may run, and change the lists */
    for (int which = INPUTS; which <= OUTPUTS; which++)
        for (Py_ssize_t i = 0; given[which] && i < Py_SIZE(given[which]); i++)
            values[at++] = Py_NewRef(PySequence_Fast_GET_ITEM(given[which], i));
    int status = 0;
    for (Py_ssize_t i = 0; i < wanted; i++) {
        PyObject *value = i < at ? values[i] : Py_NewRef(PyTuple_GET_ITEM(plan[DEFAULTS], i - required));
        if (status == 0)
            status =
                hd_py_warp_add_argument(arguments, hd_py_warp_type_in(PyTuple_GET_ITEM(plan[TYPES], i)),
                                        value, plan[KERNEL_NAME], PyTuple_GET_ITEM(plan[PARAMETER_NAMES], i));
        Py_DECREF(value);
    }
    return status;
}

/* A new reference to a wp.Stream. */
static PyObject *choose_stream(PyObject *const *given)
{
    if (given[STREAM])
        return _PyType_Lookup(Py_TYPE(given[STREAM]), names[NATIVE])
                   ? Py_NewRef(given[STREAM])
                   : PyErr_Format(PyExc_TypeError, "`stream` must be a wp.Stream, not %.80R", given[STREAM]);
    if (hd_py_current_scope()) /* which changes the default device, and may stand in for "cpu" */
        return PyObject_CallOneArg(get_stream, given[DEVICE] ? given[DEVICE] : Py_None);
    PyObject *device = given[DEVICE] ? Py_NewRef(given[DEVICE]) : PyObject_GetAttr(current, names[DEVICE]);
    PyObject *named = device && PyUnicode_CheckExact(device) ? PyDict_GetItem(known_devices, device) : NULL;
    if (named)
        Py_SETREF(device, Py_NewRef(named));
    PyObject *stream = device ? hd_py_warp_member(device, names[CURRENT_STREAM]) : NULL;
    if (device && !stream) /* it is another name, or the device has yet to be opened */
        stream = PyObject_CallOneArg(get_stream, device);
    Py_XDECREF(device);
    return stream;
}

static int read_threads(PyObject *given, int64_t *threads)
{
    *threads = given ? PyNumber_AsSsize_t(given, NULL) : USUAL_THREADS;
    if (*threads >= 1 && *threads <= MOST_THREADS)
        return 0;
    PyErr_Format(PyExc_ValueError, "`block_dim` must be from 1 to %d, not %.80R", MOST_THREADS, given);
    return -1;
}

static int run(PyObject *const *given, PyObject *const *plan, PyObject *native)
{
    extent dim;
    int64_t threads;
    hd_stream *stream = hd_py_stream_or_host(native);
    if (!stream || read_dim(given[DIM], &dim) < 0 || read_threads(given[BLOCK_DIM], &threads) < 0)
        return -1;
    hd_py_arguments arguments;
    hd_py_arguments_collect(&arguments, stream, NULL, 0);
    int status = collect(&arguments, plan, given);
    if (status == 0 && dim.total) {
        hd_launch_shape shape = {0};
        add_dim(&arguments, &dim, !cover(&dim, threads, &shape));
        status = hd_py_launch_collected((hd_py_kernel *)plan[CORE_KERNEL], &shape, &arguments);
    }
    status |= hd_py_arguments_release(&arguments);
    return status == 0 && native == Py_None ? hd_py_report_faults(hd_stream_device(stream)) : status;
}

static PyObject *find_plan(PyObject *kernel)
{
    PyObject *plan = hd_py_warp_member(kernel, names[PLAN]);
    if (plan && PyTuple_Check(plan) && PyTuple_GET_SIZE(plan) == PLAN_LENGTH)
        return plan;
    Py_XDECREF(plan);
    return PyErr_Format(PyExc_RuntimeError, "launch() needs a function under @wp.kernel, not %.80R", kernel);
}

static PyObject *launch_given(PyObject *const *given)
{
    PyObject *plan = find_plan(given[KERNEL]), *stream = plan ? choose_stream(given) : NULL;
    PyObject *native = stream ? PyObject_GetAttr(stream, names[NATIVE]) : NULL;
    int status = native ? run(given, PySequence_Fast_ITEMS(plan), native) : -1;
    Py_XDECREF(native);
    Py_XDECREF(stream);
    Py_XDECREF(plan);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *launch(PyObject *module, PyObject *const *args, size_t count, PyObject *keywords)
{
    PyObject *given[PARAMETER_COUNT] = {0};
    if (!current)
        return PyErr_Format(PyExc_RuntimeError, "import heddle.warp first");
    if (read_parameters(args, (Py_ssize_t)count, keywords, given) < 0)
        return NULL;
    if (hd_py_dry_run() && given[RECORD_CMD] != Py_True)
        Py_RETURN_NONE;
    int later = given[RECORD_CMD] ? PyObject_IsTrue(given[RECORD_CMD]) : 0;
    int adjoint = given[ADJOINT] && !later ? PyObject_IsTrue(given[ADJOINT]) : 0;
    if (later < 0 || adjoint < 0)
        return NULL;
    if (later || adjoint || hd_py_recorder())
        return PyObject_Vectorcall(later ? launch_later : launch_for_gradients, args, count, keywords);
    return launch_given(given);
}

/* Only `launch` leads here, so this is already sheltered. */
static PyObject *launch_now(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keywords)
{
    PyObject *given[PARAMETER_COUNT] = {0};
    if (!current)
        return PyErr_Format(PyExc_RuntimeError, "import heddle.warp first");
    return read_parameters(args, count, keywords, given) < 0 ? NULL : launch_given(given);
}

static PyObject *launch_sheltered(PyObject *module, PyObject *const *args, Py_ssize_t count,
                                  PyObject *keywords)
{
    return hd_py_call_sheltered(launch, module, args, (size_t)count, keywords);
}

static PyObject *serve_warp(PyObject *module, PyObject *args)
{
    if (!PyArg_ParseTuple(args, "OO!OOO", &current, &PyDict_Type, &known_devices, &get_stream, &launch_later,
                          &launch_for_gradients))
        return NULL;
    Py_INCREF(args); /* for good */
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"launch", HD_METHOD(launch_sheltered), METH_FASTCALL | METH_KEYWORDS,
     "launch(kernel, dim, inputs=(), outputs=(), adj_inputs=(), adj_outputs=(), device=None, stream=None, "
     "adjoint=False, record_tape=True, record_cmd=False, max_blocks=0, block_dim=256)\n--\n\n"
     "Run a Warp kernel once for each index in `dim`, with the inputs and then the outputs as its "
     "arguments."},
    {"_warp_result", hd_py_warp_result, METH_VARARGS, "Describes the type that a function returns."},
    {"_launch_now", HD_METHOD(launch_now), METH_FASTCALL | METH_KEYWORDS,
     "The forward launch itself, for the part of `launch` that deals with tapes and adjoints."},
    {"_serve_warp", serve_warp, METH_VARARGS, "Hands `launch` the parts of it that are in Python."},
    {0},
};

int hd_py_add_warp(PyObject *module)
{
    for (int i = 0; i < NAME_COUNT; i++)
        if (!(names[i] = PyUnicode_InternFromString(texts[i])))
            return -1;
    hd_py_warp_names.type = PyUnicode_InternFromString("_heddle_type");
    hd_py_warp_names.storage = PyUnicode_InternFromString("_storage");
    if (!hd_py_warp_names.type || !hd_py_warp_names.storage)
        return -1;
    return PyModule_AddFunctions(module, functions) < 0
               ? -1
               : PyModule_AddFunctions(module, hd_py_warp_type_makers);
}
