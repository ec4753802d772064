/* cuda_source.h: users' CUDA C and PTX, once it is loaded. The conventions are those of host.h. */
#ifndef HD_PYTHON_CORE_CUDA_SOURCE_H
#define HD_PYTHON_CORE_CUDA_SOURCE_H

#include "python/host.h"

#include "runtime/cuda_source.h"
#include "runtime/profile.h"

/* A CudaLibrary or a CudaFunction. */
typedef struct {
    PyObject_HEAD
    hd_kernel *kernel;
    hd_label *label;      /* a function's */
    PyObject *parameters; /* a function's (offset, size) pairs, or None if the driver cannot say */
} hd_py_loaded;

/* hd_py_add_cuda_source calls these. */
int hd_py_add_graph_editing(PyObject *module);
int hd_py_add_partition(PyObject *module);

/* The method CudaFunction.launch. */
PyObject *hd_py_launch_loaded(hd_py_loaded *self, PyObject *const *args, Py_ssize_t count);

#endif
