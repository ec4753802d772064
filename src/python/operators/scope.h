/* scope.h: where work goes while the function of a PyTorch or JAX operator runs.
 *
 * In a scope, the scope's device is the current one, and its stream stands for all of that device's streams.
 * So the function needs to name neither. The conventions are those of host.h.
 */
#ifndef HD_PYTHON_OPERATORS_SCOPE_H
#define HD_PYTHON_OPERATORS_SCOPE_H

#include "python/host.h"

typedef struct {
    PyObject_HEAD
    hd_stream *stream;
    bool records;       /* its stream is its own, and is there to be recorded */
    PyObject *allocate; /* it gives a PyTorch tensor of so many bytes, for each new array; or NULL */
    PyObject *dry_run;  /* if only the results' shapes are wanted, the helper for that; or NULL */
} hd_py_scope;

extern int hd_py_open_scopes; /* on all threads, so that other launches read no thread-local variable */
extern _Thread_local const hd_py_scope *hd_py_innermost_scope;

/* The calling thread's scope, or NULL. */
static inline const hd_py_scope *hd_py_current_scope(void)
{
    return hd_py_open_scopes ? hd_py_innermost_scope : NULL;
}

/* The helper of the calling thread's dry run, in which launches are skipped; or NULL. It is borrowed. */
static inline PyObject *hd_py_dry_run(void)
{
    const hd_py_scope *scope = hd_py_current_scope();
    return scope ? scope->dry_run : NULL;
}

/* The stream that takes work which was meant for `named`. */
hd_stream *hd_py_scope_stream(const hd_py_scope *scope, hd_stream *named);
/* Gives the memory of a new array, and a new reference to the tensor that owns it. */
hd_memory *hd_py_scope_allocate(const hd_py_scope *scope, size_t size, PyObject **tensor);
/* In a dry run, gives an array for a tensor that has no memory. It returns as hd_py_borrow does. */
int hd_py_stand_in(PyObject *object, PyObject **array);
/* Does a ufunc's call in a dry run, or returns NotImplemented if the usual way will do. */
PyObject *hd_py_call_ufunc_dry(PyObject *ufunc, PyObject *const *args, size_t count, PyObject *keywords);

int hd_py_add_scope(PyObject *module);
int hd_py_add_xla(PyObject *module);

#endif
