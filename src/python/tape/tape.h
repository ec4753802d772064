/* tape.h: how work is told to a tape, whose own code is in heddle/_grad.
 *
 * While a thread has a *recorder*, that is given the thread's work. And while a tape has steps, it *watches*
 * their arrays, so that it learns of a write that no recorder was given. Each hook first tests hd_py_taping,
 * which is all that it costs a program that has no tape. The conventions are those of host.h.
 */
#ifndef HD_PYTHON_TAPE_H
#define HD_PYTHON_TAPE_H

#include "python/host.h"

/* The number of threads that have a recorder, and of the blocks of memory that are watched. */
extern int hd_py_taping;

PyObject *hd_py_find_recorder(void);
/* The calling thread's recorder, borrowed; or NULL, with no exception. */
static inline PyObject *hd_py_recorder(void)
{
    return hd_py_taping ? hd_py_find_recorder() : NULL;
}

/* What a recorder calls the stream: a new heddle.cuda.Stream, or None for one of the host's own device. */
PyObject *hd_py_tape_stream(hd_stream *stream);

int hd_py_tell_watchers(PyObject *array, hd_stream *stream, const hd_py_array *exposed);
/* Call this before another library is given the array's address. */
static inline int hd_py_tape_expose(const hd_py_array *array)
{
    return hd_py_taping ? hd_py_tell_watchers(NULL, NULL, array) : 0;
}

/* Work that is to become a step. Meanwhile the recorder is given nothing else. It starts as zeros, and
 * hd_py_tape_end must follow any attempt to begin it. */
typedef struct {
    PyObject *recorder, *step;
} hd_py_taped;

/* Takes over `recorder` as the thread's setting, and returns the previous one. Either may be NULL. */
PyObject *hd_py_swap_recorder(PyObject *recorder);
/* Has the thread's recorder, which must exist, make a step by `method`. That takes the stream, which is NULL
 * for NumPy's work, and then the two or more values that `format` describes, as for Py_BuildValue. */
int hd_py_tape_begin(hd_py_taped *work, hd_stream *stream, const char *method, const char *format, ...);
int hd_py_tape_finish(hd_py_taped *work, int status);
/* Adds the step, unless `status` is -1. Returns that, or -1 after a failure of its own. */
static inline int hd_py_tape_end(hd_py_taped *work, int status)
{
    return work->recorder ? hd_py_tape_finish(work, status) : status;
}

int hd_py_tell_of_copy(hd_py_taped *work, hd_stream *stream, PyObject *to, const hd_view *part,
                       PyArray_Descr *dtype, PyObject *source);
/* Begins `to[...] = source`. `part` is NULL, or that of a device array which is written, with its dtype. */
static inline int hd_py_tape_copy(hd_py_taped *work, hd_stream *stream, PyObject *to, const hd_view *part,
                                  PyArray_Descr *dtype, PyObject *source)
{
    return hd_py_taping ? hd_py_tell_of_copy(work, stream, to, part, dtype, source) : 0;
}

PyObject *hd_py_tell_of_new_copy(hd_stream *stream, PyObject *copy, PyObject *source, const hd_view *part,
                                 PyArray_Descr *dtype);
/* Takes over and returns `copy`, a new array or NULL, which has just been made of `source`, or of its `part`.
 */
static inline PyObject *hd_py_tape_new_copy(hd_stream *stream, PyObject *copy, PyObject *source,
                                            const hd_view *part, PyArray_Descr *dtype)
{
    return copy && hd_py_recorder() ? hd_py_tell_of_new_copy(stream, copy, source, part, dtype) : copy;
}

/* Tells the tapes of work that has no gradient, by `what`. Some of `arrays` may be NULL. `written` is by
 * array, or NULL if the work may write them all. Call it only while hd_py_taping. */
int hd_py_tape_opaque(hd_py_taped *work, hd_stream *stream, const char *what, PyObject *const *arrays,
                      const bool *written, int count);

PyObject *hd_py_tell_of_new(PyObject *array);
/* Takes over and returns an array that has just been allocated, or NULL. */
static inline PyObject *hd_py_tape_new(PyObject *array)
{
    return array && hd_py_recorder() ? hd_py_tell_of_new(array) : array;
}

/* Calls a method that has no arguments, if the thread has a recorder. */
int hd_py_tape_note(const char *method);
/* Lets the thread's recorder, which must exist, see the arguments of the launch that follows. */
int hd_py_tape_arguments(PyObject *kernel, PyObject *const *objects, Py_ssize_t count);

/* Takes over and returns an array, or NULL, that the host has filled from a number or a list. */
static inline PyObject *hd_py_tape_values(PyObject *array, PyObject *values)
{
    PyObject *recorder = array ? hd_py_recorder() : NULL;
    return recorder ? PyObject_CallMethod(recorder, "note_values", "NO", array, values) : array;
}

/* Does PyArray_Return, also for NULL, and lets the recorder know the scalar as that array. */
PyObject *hd_py_tape_scalar(PyObject *array);
/* A new reference to the object, or for a record to an array with no axes. */
PyObject *hd_py_tape_operand(PyObject *object);

/* memory.c: the module's functions by which a tape looks at arrays as ranges of bytes. */
extern PyMethodDef hd_py_tape_memory_functions[];
/* Reads two tuples of integers into `view`. */
int hd_py_tape_read_axes(PyObject *shape, PyObject *strides, hd_view *view);
/* An array with no axes, over the memory of one of NumPy's records. */
PyObject *hd_py_tape_host_record(PyObject *record);

#endif
