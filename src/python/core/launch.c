/* Launching CUDA C. A binary keeps its parameters' sizes but not their types, so sizes are all we can check.
 */
#include "python/core/cuda_source.h"

#include "python/array/array.h"
#include "python/graph.h"
#include "python/tape/tape.h"

enum { UNKNOWN_SIZE = 0 };

typedef struct {
    union {
        int64_t integer; /* a narrower parameter takes its first bytes, which are the low ones */
        double parts[2];
        void *pointer;
    };
    PyObject *array; /* owned, or NULL */
} cell;

typedef struct {
    PyObject *object;
    Py_ssize_t position, size; /* from 1; the parameter's bytes */
    cell *cell;
    uint32_t *packed_size;
    void **parameter; /* points to the cell, unless the object holds its own bytes */
} argument;

static int refuse(const argument *given, PyObject *class, const char *reason)
{
    PyErr_Format(class, "cannot pass argument %zd, %.80R, to the kernel: %s", given->position, given->object,
                 reason);
    return -1;
}

static int check_size(const argument *given, Py_ssize_t size)
{
    *given->packed_size = (uint32_t)size;
    if (given->size == UNKNOWN_SIZE || given->size == size)
        return 0;
    PyErr_Format(
        PyExc_TypeError,
        "cannot pass argument %zd, %.80R, to the kernel: it has %zd bytes, and the parameter has %zd\n"
        "  hint: give the parameter's own type, as in np.float32(x)",
        given->position, given->object, size, given->size);
    return -1;
}

/* An integer of `size` bytes also serves a narrower parameter that can hold its value, signed or not. */
static int pack_integer(const argument *given, Py_ssize_t size)
{
    size = given->size && given->size < size ? given->size : size;
    PyObject *integer = check_size(given, size) < 0 ? NULL : PyNumber_Long(given->object);
    if (!integer)
        return -1;
    int overflow;
    int64_t value = PyLong_AsLongLongAndOverflow(integer, &overflow);
    bool fits = !overflow && (size == 8 || (value >= -(1LL << (8 * size - 1)) && value < 1LL << 8 * size));
    if (overflow > 0 && size == 8) {
        value = (int64_t)PyLong_AsUnsignedLongLong(integer);
        fits = !PyErr_Occurred();
        PyErr_Clear();
    }
    Py_DECREF(integer);
    given->cell->integer = value;
    return fits ? 0 : refuse(given, PyExc_OverflowError, "the parameter is too narrow for it");
}

static int pack_array(const argument *given, const hd_stream *stream)
{
    const hd_py_array *array = (hd_py_array *)given->cell->array;
    if (PyArray_Check(given->cell->array))
        return refuse(given, PyExc_TypeError, "it is in the host's memory\n  hint: copy it to the device");
    if (array->device != hd_stream_device(stream) && hd_memory_kind_of(array->memory) == HD_MEMORY_DEVICE) {
        char reason[80];
        snprintf(reason, sizeof reason, "it is on device %d, but the launch is on device %d",
                 hd_device_describe(array->device)->ordinal,
                 hd_device_describe(hd_stream_device(stream))->ordinal);
        return refuse(given, PyExc_ValueError, reason);
    }
    given->cell->pointer = array->data;
    return check_size(given, sizeof(void *));
}

/* NumPy's scalars and records, and ctypes' values and structures. The launch holds them, so their bytes stay.
 */
static int pack_bytes(const argument *given)
{
    Py_buffer buffer;
    if (PyObject_GetBuffer(given->object, &buffer, PyBUF_SIMPLE) < 0)
        return -1;
    Py_ssize_t size = buffer.len;
    *given->parameter = buffer.buf;
    PyBuffer_Release(&buffer);
    return check_size(given, size);
}

static bool is_from_ctypes(const PyTypeObject *type)
{
    for (; type; type = type->tp_base)
        if (strcmp(type->tp_name, "_ctypes._CData") == 0)
            return true;
    return false;
}

static int pack_numpy_scalar(const argument *given)
{
    PyArray_Descr *dtype = PyArray_DescrFromScalar(given->object);
    if (!dtype)
        return -1;
    int result = hd_py_check_dtype(dtype);
    if (result == 0 && PyDataType_ISINTEGER(dtype)) {
        result = pack_integer(given, PyDataType_ELSIZE(dtype));
    } else if (result == 0) {
        /* Not every scalar has a buffer: bfloat16 has none. */
        given->cell->array = PyArray_FromScalar(given->object, NULL);
        result = given->cell->array ? check_size(given, PyDataType_ELSIZE(dtype)) : -1;
        *given->parameter = result == 0 ? PyArray_DATA((PyArrayObject *)given->cell->array) : NULL;
    }
    Py_DECREF(dtype);
    return result;
}

static int pack(const argument *given, hd_py_loan *loan)
{
    PyObject *object = given->object;
    *given->parameter = given->cell;
    if (PyLong_Check(object))
        return pack_integer(given, sizeof(int64_t));
    if (PyFloat_Check(object) || PyComplex_Check(object)) {
        given->cell->parts[0] = PyComplex_RealAsDouble(object);
        given->cell->parts[1] = PyFloat_Check(object) ? 0 : PyComplex_ImagAsDouble(object);
        return check_size(given, PyFloat_Check(object) ? sizeof(double) : 2 * sizeof(double));
    }
    if (object == Py_None)
        return check_size(given, sizeof(void *));
    if (PyArray_IsScalar(object, Generic))
        return pack_numpy_scalar(given);
    if (is_from_ctypes(Py_TYPE(object)))
        return pack_bytes(given);
    PyObject *array;
    int found = hd_py_borrow(loan, object, &array);
    if (found < 0)
        return -1;
    if (found || PyArray_Check(object)) {
        given->cell->array = found ? array : Py_NewRef(object);
        return pack_array(given, loan->stream);
    }
    /* The handles of cuda.bindings have no more than this. */
    const PyNumberMethods *number = Py_TYPE(object)->tp_as_number;
    if (number && number->nb_int && !number->nb_float)
        return pack_integer(given, sizeof(int64_t));
    return refuse(given, PyExc_TypeError,
                  "CUDA C takes numbers, NumPy scalars, ctypes values, None, Buffers and device arrays");
}

static int read_sizes(PyObject *sizes, hd_launch_shape *shape, hd_launch_options *options)
{
    enum { GRID = 0, BLOCK = 3, CLUSTER = 6, SHARED = 9, COOPERATIVE, COUNT };
    uint32_t values[COUNT];
    if (!PyTuple_Check(sizes) || PyTuple_GET_SIZE(sizes) != COUNT) {
        PyErr_Format(PyExc_TypeError, "a launch has %d sizes", COUNT);
        return -1;
    }
    for (int i = 0; i < COUNT; i++) {
        unsigned long value = PyLong_AsUnsignedLong(PyTuple_GET_ITEM(sizes, i));
        if (value > UINT32_MAX) {
            PyErr_Format(PyExc_ValueError, "cannot launch with a size of %R", PyTuple_GET_ITEM(sizes, i));
            return -1;
        }
        values[i] = (uint32_t)value;
    }
    memcpy(shape->grid, values + GRID, sizeof shape->grid);
    memcpy(shape->block, values + BLOCK, sizeof shape->block);
    memcpy(options->cluster, values + CLUSTER, sizeof options->cluster);
    shape->shared_bytes = values[SHARED];
    options->cooperative = values[COOPERATIVE];
    return 0;
}

static int pack_all(const hd_py_loaded *self, PyObject *objects, hd_py_loan *loan, cell *cells,
                    void **parameters, uint32_t *sizes)
{
    Py_ssize_t count = PyTuple_GET_SIZE(objects);
    bool known = self->parameters != Py_None;
    if (known && count != PyTuple_GET_SIZE(self->parameters)) {
        PyErr_Format(PyExc_TypeError, "the kernel takes %zd arguments, not %zd",
                     PyTuple_GET_SIZE(self->parameters), count);
        return -1;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        Py_ssize_t size = known ? PyLong_AsSsize_t(PyTuple_GET_ITEM(PyTuple_GET_ITEM(self->parameters, i), 1))
                                : UNKNOWN_SIZE;
        if (pack(&(argument){PyTuple_GET_ITEM(objects, i), i + 1, size, &cells[i], &sizes[i], &parameters[i]},
                 loan) < 0)
            return -1;
    }
    return 0;
}

/* Nothing says which of its arrays a kernel writes. */
static int tell_tapes(hd_py_taped *work, hd_stream *stream, const cell *cells, int count)
{
    PyObject **arrays = (PyObject **)PyMem_Calloc((size_t)count + 1, sizeof *arrays);
    if (!arrays) {
        PyErr_NoMemory();
        return -1;
    }
    for (int i = 0; i < count; i++)
        arrays[i] = cells[i].array && !PyArray_Check(cells[i].array) ? cells[i].array : NULL;
    int status = hd_py_tape_opaque(work, stream, "a launch of CUDA C", arrays, NULL, count);
    PyMem_Free((void *)arrays);
    return status;
}

PyObject *hd_py_launch_loaded(hd_py_loaded *self, PyObject *const *args, Py_ssize_t given_count)
{
    if (given_count != 3 || !PyTuple_Check(args[2]))
        return PyErr_Format(PyExc_TypeError,
                            "launch() takes a stream, a tuple of sizes and one of arguments");
    hd_py_loan loan = {.stream = hd_py_stream(args[0]), .brief = !hd_py_taping};
    hd_launch_shape shape;
    hd_launch_options options;
    if (!loan.stream || read_sizes(args[1], &shape, &options) < 0)
        return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(args[2]);
    cell *cells = PyMem_Calloc((size_t)count, sizeof *cells + sizeof(void *) + sizeof(uint32_t));
    if (!cells)
        return PyErr_NoMemory();
    void **parameters = (void **)(cells + count);
    uint32_t *sizes = (uint32_t *)(parameters + count);
    hd_py_taped work = {0};
    bool launched = pack_all(self, args[2], &loan, cells, parameters, sizes) == 0 &&
                    (!hd_py_taping || tell_tapes(&work, loan.stream, cells, (int)count) == 0);
    if (launched) {
        hd_error err;
        hd_launch launch = {
            self->kernel, shape, parameters, (int)count, sizes, &options, .charge = {.label = self->label}};
        hd_status status; /* the driver waits when its queue is full */
        HD_WITHOUT_GIL(status, hd_stream_launch(loan.stream, &launch, &err));
        launched = status == HD_OK;
        if (!launched)
            hd_py_raise(&err);
    }
    hd_py_tape_end(&work, launched ? 0 : -1); /* the end of the loan passes on its error */
    for (cell *used = cells; used < cells + count; used++) {
        if (launched && used->array && !PyArray_Check(used->array))
            hd_memory_used(((hd_py_array *)used->array)->memory, loan.stream);
        Py_XDECREF(used->array);
    }
    PyMem_Free(cells);
    return hd_py_loan_end(&loan) < 0 ? NULL : Py_NewRef(Py_None);
}
