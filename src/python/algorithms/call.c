/* One call of an algorithm, from its operands to its run. */
#include "python/algorithms/algorithms.h"

#include "python/array/array.h"
#include "python/tape/tape.h"

typedef struct {
    const hd_algorithm *algorithm;
    bool on_host; /* the arrays are NumPy's */
    hd_py_arguments arguments;
    PyObject *raw[HD_MOST_ROLES]; /* the arrays of the raw roles; owned */
    hd_py_algorithm *typed;       /* owned */
    hd_run run;
} call;

static int read_numbers(hd_run *run, PyObject *numbers)
{
    int64_t read[2 + HD_MOST_OPTIONS] = {0};
    for (int i = 0; i < PyTuple_GET_SIZE(numbers) && i < HD_COUNT(read); i++) {
        read[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(numbers, i));
        if (read[i] == -1 && PyErr_Occurred())
            return -1;
        if (i < 2 && (read[i] < 0 || read[i] > INT64_MAX / 2)) {
            PyErr_Format(PyExc_ValueError, "a count cannot be %s, got %lld",
                         read[i] < 0 ? "negative" : "this large", (long long)read[i]);
            return -1;
        }
    }
    run->count = read[0];
    run->other_count = read[1];
    memcpy(run->options, read + 2, sizeof run->options);
    return 0;
}

static int check_place(const call *c, PyObject *array, const hd_role *role)
{
    bool is_numpys = PyArray_Check(array);
    if (is_numpys && !c->on_host)
        PyErr_Format(PyExc_TypeError, "%s is in the host's memory\n  hint: copy it with cuda.to_device()",
                     role->name);
    else if (is_numpys && role->kind < HD_RAW_INPUT &&
             !hd_py_is_native(PyArray_DESCR((PyArrayObject *)array)))
        PyErr_Format(PyExc_TypeError, "%s is not in the native byte order", role->name);
    else if (!is_numpys && ((hd_py_array *)array)->device != hd_stream_device(c->run.stream))
        PyErr_Format(PyExc_ValueError, "%s is on device %d, but the call is on device %d", role->name,
                     hd_device_describe(((hd_py_array *)array)->device)->ordinal,
                     hd_device_describe(hd_stream_device(c->run.stream))->ordinal);
    else
        return 0;
    return -1;
}

static int place_host_arrays(call *c)
{
    hd_py_arguments *arguments = &c->arguments;
    for (int k = 0; arguments->host_array_count && k < arguments->array_count; k++) {
        const hd_py_array_argument *argument = &arguments->arrays[k];
        PyArrayObject *array = (PyArrayObject *)argument->object;
        if (check_place(c, argument->object, &c->algorithm->roles[argument->position - 1]) < 0)
            return -1;
        if (argument->on_host)
            hd_py_arguments_place(arguments, argument, (uintptr_t)PyArray_DATA(array), PyArray_DIMS(array),
                                  PyArray_STRIDES(array));
    }
    return 0;
}

static int read_raw_type(call *c, int at)
{
    const hd_role *role = &c->algorithm->roles[at];
    hd_view view;
    if (PyArray_Check(c->raw[at]) && hd_py_numpy_view((PyArrayObject *)c->raw[at], &view) < 0)
        return -1;
    PyArray_Descr *dtype = hd_py_any_view(c->raw[at], &view);
    c->run.elements[at] = hd_py_element_of(dtype);
    if (PyDataType_ISDATETIME(dtype) && PyArray_ISNBO(dtype->byteorder))
        c->run.elements[at].kind = dtype->kind;
    bool follows_input =
        role->kind == HD_RAW_OUTPUT && at > 0 && c->raw[at - 1] && role[-1].kind == HD_RAW_INPUT;
    PyArray_Descr *wanted = follows_input ? hd_py_any_view(c->raw[at - 1], &view) : dtype;
    if (PyArray_EquivTypes(dtype, wanted))
        return 0;
    PyErr_Format(PyExc_TypeError, "%s has the dtype %S, but %s has %S", role[-1].name, wanted, role->name,
                 dtype);
    return -1;
}

static int borrow_raw(call *c, int at, PyObject *operand)
{
    const hd_role *role = &c->algorithm->roles[at];
    if (operand == Py_None && role->optional)
        return 0;
    int found = hd_py_borrow(&c->arguments.loan, operand, &c->raw[at]);
    if (!found && PyArray_Check(operand))
        c->raw[at] = Py_NewRef(operand);
    else if (!found)
        PyErr_Format(PyExc_TypeError, "%s must be an array, not %s", role->name, Py_TYPE(operand)->tp_name);
    if (!c->raw[at] || check_place(c, c->raw[at], role) < 0)
        return -1;
    return read_raw_type(c, at);
}

static int collect(call *c, PyObject *const *operands)
{
    const hd_algorithm *algorithm = c->algorithm;
    PyObject *typed[HD_MOST_ROLES];
    for (int at = 0; at < algorithm->role_count; at++)
        typed[at] = algorithm->roles[at].kind < HD_RAW_INPUT ? operands[at] : Py_None;
    if (hd_py_arguments_collect(&c->arguments, c->run.stream, typed, algorithm->role_count) < 0 ||
        place_host_arrays(c) < 0)
        return -1;
    for (int at = 0; at < algorithm->role_count; at++)
        if (algorithm->roles[at].kind >= HD_RAW_INPUT && borrow_raw(c, at, operands[at]) < 0)
            return -1;
    c->typed = hd_py_algorithm_for(algorithm, &c->arguments);
    for (int at = 0; c->typed && at < algorithm->role_count; at++) {
        const hd_functor *functor = c->typed->typed.roles[at].functor;
        if (functor && hd_py_arguments_add_captured(&c->arguments, functor->program) < 0)
            return -1;
    }
    return c->typed ? 0 : -1;
}

/* Every array that an algorithm may write passes through here, before any work is given to the stream. */
static int begin_write(const call *c, PyObject *array, const hd_role *role)
{
    if (PyArray_Check(array) ? !PyArray_ISWRITEABLE((PyArrayObject *)array)
                             : ((hd_py_array *)array)->readonly) {
        PyErr_Format(PyExc_ValueError, "%s %s read-only", role->name,
                     role->kind == HD_READER || role->kind == HD_OPERATOR ? "writes to an array that is"
                                                                          : "is");
        return -1;
    }
    PyObject *tensor = hd_py_pytorch_tensor_behind(array);
    return tensor ? hd_py_record_writes(c->run.stream, &tensor, 1) : 0;
}

static int begin_use(const call *c, PyObject *array, const hd_role *role, bool written, hd_view *view)
{
    hd_py_any_view(array, view);
    if (PyArray_Check(array) && hd_stream_recording(c->run.stream))
        hd_py_hold(c->run.stream, array, 0);
    return written ? begin_write(c, array, role) : 0;
}

static hd_status run_algorithm(void *run, hd_error *err)
{
    return hd_run_algorithm(run, err);
}

static int tell_tapes(const call *c, hd_py_taped *work)
{
    const hd_typed_algorithm *typed = &c->typed->typed;
    int count = typed->arrays.count + c->algorithm->role_count;
    PyObject *arrays[count];
    bool written[count];
    for (int k = 0; k < count; k++) {
        int at = k - typed->arrays.count;
        arrays[k] = at < 0 ? c->arguments.arrays[k].object : c->raw[at];
        written[k] =
            at < 0 ? hd_use_of(typed, k)->written != NULL : c->algorithm->roles[at].kind == HD_RAW_OUTPUT;
    }
    return hd_py_tape_opaque(work, c->run.stream, c->algorithm->name, arrays, written, count);
}

/* `views` has room for the typed algorithm's arrays and the raw ones. */
static int perform(call *c, hd_view *views)
{
    hd_typed_algorithm *typed = c->run.typed = &c->typed->typed;
    const hd_role *roles = c->algorithm->roles;
    hd_view *view = views;
    c->run.arrays = views;
    c->run.slots = c->arguments.slots;
    for (int k = 0; k < typed->arrays.count; k++)
        if (begin_use(c, c->arguments.arrays[k].object, &roles[typed->arrays.at[k].role],
                      hd_use_of(typed, k)->written, view++) < 0)
            return -1;
    for (int at = 0; at < HD_MOST_ROLES; at++) {
        c->run.views[at] = c->raw[at] ? view : NULL;
        if (c->raw[at] && begin_use(c, c->raw[at], &roles[at], roles[at].kind == HD_RAW_OUTPUT, view++) < 0)
            return -1;
    }
    hd_error err;
    hd_status status;
    if (hd_device_is_gpu(hd_stream_device(c->run.stream)))
        HD_WITHOUT_GIL(status, hd_run_algorithm(&c->run, &err));
    else
        status = hd_py_run_on_cpu(run_algorithm, &c->run, &err);
    if (status != HD_OK)
        return hd_py_fail(&err);
    return c->on_host ? hd_py_synchronize_if_live(c->run.stream) : 0;
}

int hd_py_run_algorithm(const hd_algorithm *algorithm, PyObject *stream, PyObject *numbers,
                        PyObject *const *operands)
{
    call c; /* it is large, so only what is read is set */
    c.algorithm = algorithm;
    c.typed = NULL;
    c.run.answer = 0;
    memset((void *)c.raw, 0, sizeof c.raw);
    c.on_host = PyUnicode_Check(stream) && PyUnicode_CompareWithASCIIString(stream, "host") == 0;
    c.run.stream = c.on_host ? hd_py_stream_or_host(Py_None) : hd_py_stream(stream);
    if (!c.run.stream || read_numbers(&c.run, numbers) < 0)
        return -1;
    hd_py_taped work = {0};
    int status = collect(&c, operands) < 0 || (hd_py_taping && tell_tapes(&c, &work) < 0) ? -1 : 0;
    hd_view views[c.arguments.array_count + HD_MOST_ROLES];
    status = hd_py_tape_end(&work, status < 0 ? -1 : perform(&c, views));
    status = hd_py_arguments_release(&c.arguments) < 0 ? -1 : status;
    for (int at = 0; at < algorithm->role_count; at++)
        Py_XDECREF(c.raw[at]);
    Py_XDECREF(c.typed);
    return status < 0 ? -1 : c.run.answer;
}
