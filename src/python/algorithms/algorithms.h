/* algorithms.h: the way from Python's operands to the algorithms' engine.
 *
 *     operands -> their key, as a launch's -> a typed algorithm -> a run
 *
 * A warm call finds the typed algorithm in a dict, and runs no Python. The conventions are those of host.h.
 */
#ifndef HD_PYTHON_ALGORITHMS_ALGORITHMS_H
#define HD_PYTHON_ALGORITHMS_ALGORITHMS_H

#include "python/kernel/kernel.h"

#include "loops/algorithms/algorithm.h"

typedef struct {
    PyObject_HEAD
    hd_arena arena;
    hd_typed_algorithm typed;
    PyObject *kept;   /* a list of the arrays that it captured, and of references to the objects in its key */
    PyObject *linked; /* a list of the code that it must be linked to, or NULL */
    hd_py_links links; /* opened by the first call on a GPU */
} hd_py_algorithm;

/* cache.c */
extern PyTypeObject hd_py_algorithm_type;
/* Returns a new reference to the algorithm for these operands, which is typed now if they are new. */
hd_py_algorithm *hd_py_algorithm_for(const hd_algorithm *algorithm, const hd_py_arguments *operands);

/* call.c: runs the algorithm. `stream` is as for a launch, or is the string "host", with which the operands
 * are NumPy's arrays. `numbers` is a tuple of the run's counts and options. There is an operand for each
 * role. It returns the run's `answer`, or -1. */
int hd_py_run_algorithm(const hd_algorithm *algorithm, PyObject *stream, PyObject *numbers,
                        PyObject *const *operands);

/* module.c */
int hd_py_add_algorithms(PyObject *module);

#endif
