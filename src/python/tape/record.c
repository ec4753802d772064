/* From a kernel's launch to the thread's recorder. */
#include "python/tape/launch.h"

/* A tuple with an item for each of the first `count` of the program's arrays. An absent one is None. */
static PyObject *list_arrays(const hd_py_arguments *arguments, int count, bool only_hosts)
{
    PyObject *arrays = PyTuple_New(count);
    for (int use = 0; arrays && use < count; use++)
        PyTuple_SET_ITEM(arrays, use, Py_NewRef(Py_None));
    for (int i = 0; arrays && i < arguments->array_count; i++) {
        const hd_py_array_argument *array = &arguments->arrays[i];
        if (array->object && (array->on_host || !only_hosts))
            Py_SETREF(PySequence_Fast_ITEMS(arrays)[array->use], Py_NewRef(array->object));
    }
    return arrays;
}

static int only_records(PyObject *recorder)
{
    PyObject *setting =
        recorder ? PyObject_GetAttrString(recorder, "launches_have_run") : Py_NewRef(Py_False);
    int is_set = setting ? setting == Py_True : -1;
    Py_XDECREF(setting);
    return is_set;
}

int hd_py_tape_launch(hd_py_kernel *kernel, hd_py_program *program, const hd_launch_shape *shape,
                      const hd_py_arguments *arguments)
{
    hd_stream *stream = arguments->loan.stream;
    PyObject *recorder = hd_py_find_recorder();
    int skips = only_records(recorder);
    if (skips < 0)
        return -1;
    for (int i = 0; !skips && i < arguments->array_count; i++) {
        const hd_py_array_argument *array = &arguments->arrays[i];
        if (array->object && program->typed->arrays.at[array->use].written &&
            hd_py_tell_watchers(array->object, stream, NULL) < 0)
            return -1;
    }
    if (!recorder)
        return 0;
    PyObject *arrays = list_arrays(arguments, program->typed->arrays.count, false);
    PyObject *launch =
        arrays ? hd_py_taped_launch_new((PyObject *)kernel, program, shape, arguments->slots, arrays) : NULL;
    PyObject *done = launch ? PyObject_CallMethod(recorder, "record_launch_of", "OON", launch, arrays,
                                                  hd_py_tape_stream(stream))
                            : NULL;
    Py_XDECREF(done);
    Py_XDECREF(launch);
    Py_XDECREF(arrays);
    return !done ? -1 : skips ? HD_PY_ONLY_RECORDED : 1;
}

PyObject *hd_py_tape_upload(hd_py_arguments *arguments)
{
    int count = arguments->array_count + arguments->absent_count;
    PyObject *staging =
        PyObject_CallMethod(hd_py_find_recorder(), "stage", "NN", list_arrays(arguments, count, true),
                            hd_py_tape_stream(arguments->loan.stream));
    PyObject *copies = staging ? PyObject_GetAttrString(staging, "copies") : NULL;
    for (int i = 0; copies && i < arguments->array_count; i++) {
        hd_py_array_argument *array = &arguments->arrays[i];
        if (!array->on_host)
            continue;
        const hd_py_array *copy = (hd_py_array *)PyTuple_GET_ITEM(copies, array->use);
        array->object = (PyObject *)copy;
        array->on_host = false;
        hd_py_arguments_place(arguments, array, (uintptr_t)copy->data, copy->dims, copy->dims + copy->ndim);
    }
    if (!copies)
        Py_CLEAR(staging);
    Py_XDECREF(copies);
    return staging;
}

int hd_py_tape_download(PyObject *staging, const hd_py_arguments *arguments, const hd_program *program)
{
    for (int i = 0; i < arguments->array_count; i++) {
        const hd_py_array_argument *array = &arguments->arrays[i];
        if (!program->arrays.at[array->use].written || array->discarded)
            continue;
        PyObject *done = PyObject_CallMethod(staging, "fetch", "i", array->use);
        if (!done)
            return -1;
        Py_DECREF(done);
    }
    return 0;
}
