/* From all work but kernels' launches to the thread's recorder. */
#include "python/tape/tape.h"

#include "python/array/array.h"

#include <stdarg.h>

/* Calls a method with the stream, and then the values that `format` builds a tuple of. */
static PyObject *call_recorder(PyObject *recorder, hd_stream *stream, const char *method, const char *format,
                               va_list values)
{
    PyObject *rest = Py_VaBuildValue(format, values);
    PyObject *args =
        rest ? Py_BuildValue("(N)", stream ? hd_py_tape_stream(stream) : Py_NewRef(Py_None)) : NULL;
    if (args)
        Py_SETREF(args, PySequence_Concat(args, rest));
    PyObject *bound = args ? PyObject_GetAttrString(recorder, method) : NULL;
    PyObject *result = bound ? PyObject_Call(bound, args, NULL) : NULL;
    Py_XDECREF(bound);
    Py_XDECREF(args);
    Py_XDECREF(rest);
    return result;
}

int hd_py_tape_begin(hd_py_taped *work, hd_stream *stream, const char *method, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    work->recorder = hd_py_swap_recorder(Py_NewRef(Py_False));
    work->step = call_recorder(work->recorder, stream, method, format, values);
    va_end(values);
    return work->step ? 0 : -1;
}

int hd_py_tape_finish(hd_py_taped *work, int status)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *done = status < 0 ? PyObject_CallMethod(work->recorder, "abandon", NULL)
                                : PyObject_CallMethod(work->recorder, "finish", "O", work->step);
    if (type)
        PyErr_Restore(type, value, traceback);
    Py_XDECREF(done);
    Py_XDECREF(work->step);
    Py_DECREF(hd_py_swap_recorder(work->recorder));
    return done ? status : -1;
}

PyObject *hd_py_tape_operand(PyObject *object)
{
    if (PyArray_IsScalar(object, Void))
        return hd_py_tape_host_record(object);
    if (!Py_IS_TYPE(object, &hd_py_record_type))
        return Py_NewRef(object);
    const hd_py_array *record = (hd_py_array *)object;
    hd_view view = hd_py_view_of(record);
    return hd_py_array_derive(record, &view, record->dtype, NULL);
}

static int begin_whole_copy(hd_py_taped *work, hd_stream *stream, PyObject *to, PyObject *source)
{
    if (hd_py_tell_watchers(to, stream, NULL) < 0)
        return -1;
    return hd_py_find_recorder() ? hd_py_tape_begin(work, stream, "begin_copy", "NN", hd_py_tape_operand(to),
                                                    hd_py_tape_operand(source))
                                 : 0;
}

int hd_py_tell_of_copy(hd_py_taped *work, hd_stream *stream, PyObject *to, const hd_view *part,
                       PyArray_Descr *dtype, PyObject *source)
{
    to = part ? hd_py_array_derive((hd_py_array *)to, part, dtype, NULL) : Py_NewRef(to);
    int status = to ? begin_whole_copy(work, stream, to, source) : -1;
    Py_XDECREF(to);
    return status;
}

PyObject *hd_py_tell_of_new_copy(hd_stream *stream, PyObject *copy, PyObject *source, const hd_view *part,
                                 PyArray_Descr *dtype)
{
    hd_py_taped work = {0};
    if (PyArray_Check(copy) && !(copy = hd_py_tell_of_new(copy)))
        return NULL;
    source = part ? hd_py_array_derive((hd_py_array *)source, part, dtype, NULL) : Py_NewRef(source);
    if (hd_py_tape_end(&work, source ? begin_whole_copy(&work, stream, copy, source) : -1) < 0)
        Py_CLEAR(copy);
    Py_XDECREF(source);
    return copy;
}

static int add_operand(PyObject *list, PyObject *array)
{
    PyObject *operand = hd_py_tape_operand(array);
    int status = operand ? PyList_Append(list, operand) : -1;
    Py_XDECREF(operand);
    return status;
}

int hd_py_tape_opaque(hd_py_taped *work, hd_stream *stream, const char *what, PyObject *const *arrays,
                      const bool *written, int count)
{
    PyObject *reads = PyList_New(0), *writes = PyList_New(0);
    int status = reads && writes ? 0 : -1;
    for (int i = 0; status == 0 && i < count; i++) {
        bool is_written = !written || written[i];
        if (arrays[i] && (add_operand(is_written ? writes : reads, arrays[i]) < 0 ||
                          (is_written && hd_py_tell_watchers(arrays[i], stream, NULL) < 0)))
            status = -1;
    }
    if (status == 0 && hd_py_recorder())
        status = hd_py_tape_begin(work, stream, "begin_opaque", "sOO", what, reads, writes);
    Py_XDECREF(reads);
    Py_XDECREF(writes);
    return status;
}

/* The key is the one that block_of gives, in heddle/_grad/memory.py. */
PyObject *hd_py_tell_of_new(PyObject *array)
{
    void *key = PyArray_Check(array) ? (void *)array : ((hd_py_array *)array)->memory;
    PyObject *done = PyObject_CallMethod(hd_py_find_recorder(), "note_new", "N", PyLong_FromVoidPtr(key));
    if (!done)
        Py_CLEAR(array);
    Py_XDECREF(done);
    return array;
}

int hd_py_tape_note(const char *method)
{
    PyObject *recorder = hd_py_recorder();
    PyObject *done = recorder ? PyObject_CallMethod(recorder, method, NULL) : Py_NewRef(Py_None);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

int hd_py_tape_arguments(PyObject *kernel, PyObject *const *objects, Py_ssize_t count)
{
    PyObject *arguments = PyTuple_New(count);
    for (Py_ssize_t i = 0; arguments && i < count; i++)
        PyTuple_SET_ITEM(arguments, i, Py_NewRef(objects[i]));
    PyObject *pair = Py_BuildValue("ON", kernel, arguments);
    int status = pair ? PyObject_SetAttrString(hd_py_find_recorder(), "arguments", pair) : -1;
    Py_XDECREF(pair);
    return status;
}

PyObject *hd_py_tape_scalar(PyObject *array)
{
    PyObject *recorder = hd_py_recorder();
    if (!recorder || !array || PyArray_NDIM((PyArrayObject *)array))
        return array ? PyArray_Return((PyArrayObject *)array) : NULL;
    PyObject *scalar = PyArray_Return((PyArrayObject *)Py_NewRef(array));
    if (scalar)
        Py_SETREF(scalar, PyObject_CallMethod(recorder, "name_number", "OO", scalar, array));
    Py_DECREF(array);
    return scalar;
}
