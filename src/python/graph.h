/* graph.h: what the extension's other files must tell a graph. The conventions are those of host.h. */
#ifndef HD_PYTHON_GRAPH_H
#define HD_PYTHON_GRAPH_H

#include "python/array/borrow.h"
#include "runtime/graph.h"

typedef struct {
    PyObject_HEAD
    hd_graph *graph;
    /* Each is a dict of objects by their addresses. */
    PyObject *written; /* the PyTorch tensors whose versions a launch advances */
    PyObject *lent;    /* the arrays whose libraries' current streams a launch is ordered with */
} hd_py_graph;

extern PyTypeObject hd_py_graph_type;

/* Advances the versions of PyTorch tensors that work on `stream` writes: now, or if the stream is recording,
 * at each launch of its graph. */
int hd_py_record_writes(hd_stream *stream, PyObject *const *tensors, int count);
/* For a write whose stream is not known: any graph that is being recorded may have it. */
int hd_py_note_write_in_graphs(PyObject *tensor);
/* If the stream is recording, has each launch of its graph ordered with the array's library, and returns 1.
 */
int hd_py_record_lender(hd_stream *stream, const hd_py_array *array);
/* Whether all of the NumPy array `host` is pinned. It raises nothing. */
bool hd_py_is_pinned(hd_stream *stream, PyObject *host);
/* Does hd_py_hold for a pinned NumPy array. A graph also keeps it pinned, past the end of cuda.pinned(). */
int hd_py_hold_pinned(hd_stream *stream, PyObject *host, size_t bytes);
/* Takes over `source`, which may be NULL, and gives what an upload on `stream` should read in its place. A
 * graph can read only pinned memory that has the destination's `dtype`. `is_constant` says that the program
 * cannot change `source`. */
PyObject *hd_py_stage_for_graph(hd_stream *stream, PyObject *source, PyArray_Descr *dtype, bool is_constant);

/* exchange/captures.c: the handle of this thread's current stream in PyTorch or CuPy, if that is being
 * captured; else 0. It raises nothing, and takes a few nanoseconds if neither library is loaded. */
uintptr_t hd_py_captured_stream(hd_device *device);

#endif
