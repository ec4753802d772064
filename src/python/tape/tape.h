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

int hd_py_tell_of_write(PyObject *array, hd_stream *stream, const char *what);
/* Call this before any work that writes to `array`, a device array or NumPy's, unless the recorder is given
 * that work as a step. A gradient that would pass through the write is then refused, and `what` names the
 * work. */
static inline int hd_py_tape_write(PyObject *array, hd_stream *stream, const char *what)
{
    return hd_py_taping ? hd_py_tell_of_write(array, stream, what) : 0;
}

int hd_py_tell_watchers(PyObject *array, hd_stream *stream, const hd_py_array *exposed);
/* Call this before another library is given the array's address. */
static inline int hd_py_tape_expose(const hd_py_array *array)
{
    return hd_py_taping ? hd_py_tell_watchers(NULL, NULL, array) : 0;
}

/* memory.c: the module's functions by which a tape looks at arrays as ranges of bytes. */
extern PyMethodDef hd_py_tape_memory_functions[];

#endif
