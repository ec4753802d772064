/* driver_memory.h: what the bindings of runtime/driver_memory.h share. The conventions are those of host.h.
 */
#ifndef HD_PYTHON_CORE_DRIVER_MEMORY_H
#define HD_PYTHON_CORE_DRIVER_MEMORY_H

#include "python/host.h"

#include "runtime/driver_memory.h"

/* hd_py_add_buffer calls these. */
int hd_py_add_driver_pool(PyObject *module);
int hd_py_add_address_range(PyObject *module);

/* Makes a Buffer's array of `memory`, which it takes over; or raises `err`, if `status` is a failure. */
PyObject *hd_py_bytes_of(hd_status status, hd_memory *memory, const hd_error *err);
/* A converter, for PyArg_ParseTuple's "O&", of a location's type and number. A GPU goes by its ordinal. */
int hd_py_read_location(PyObject *pair, hd_location *location);

#endif
