/* host.h: what the extension's files share: errors, the current device, streams and arrays.
 *
 * All of it needs the GIL. A function that returns NULL or -1 has set a Python exception.
 */
#ifndef HD_PYTHON_HOST_H
#define HD_PYTHON_HOST_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL hd_numpy_api
#ifndef HD_DEFINES_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "runtime/view.h"

#if NPY_ABI_VERSION < 0x02000000
#define PyDataType_ELSIZE(dtype) ((dtype)->elsize)
#define PyDataType_C_METADATA(dtype) ((dtype)->c_metadata)
#define PyDataType_ALIGNMENT(dtype) ((dtype)->alignment)
#define PyDataType_FIELDS(dtype) ((dtype)->fields)
#define PyDataType_NAMES(dtype) ((dtype)->names)
#define PyDataType_SUBARRAY(dtype) ((dtype)->subarray)
#endif

/* For a PyMethodDef whose function takes keywords, or any `self` but a PyObject. */
#define HD_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* Runs a call that gives an hd_status, without the GIL. */
#define HD_WITHOUT_GIL(status, call)                  \
    do {                                              \
        PyThreadState *thread_ = PyEval_SaveThread(); \
        (status) = (call);                            \
        PyEval_RestoreThread(thread_);                \
    } while (0)

/* Each adds its types and functions to `heddle._core`. */
int hd_py_add_device(PyObject *module);
int hd_py_add_stream(PyObject *module);
int hd_py_add_graph(PyObject *module);
int hd_py_add_event(PyObject *module);
int hd_py_add_block(PyObject *module);
int hd_py_add_exchange(PyObject *module);
int hd_py_add_array(PyObject *module);
int hd_py_add_kernel(PyObject *module);
int hd_py_add_strided_view(PyObject *module);
int hd_py_add_buffer(PyObject *module);
int hd_py_add_cuda_source(PyObject *module);
int hd_py_add_installation(PyObject *module);
int hd_py_add_profile(PyObject *module);
int hd_py_add_shelter(PyObject *module);
int hd_py_add_warp(PyObject *module);
int hd_py_add_ufunc(PyObject *module);
int hd_py_add_libdevice(PyObject *module);
int hd_py_add_tape(PyObject *module);

/* Raises the class in heddle.errors, or the builtin, that goes with err->status. Returns NULL. */
PyObject *hd_py_raise(const hd_error *err);
/* Does hd_py_raise, but returns -1. */
static inline int hd_py_fail(const hd_error *err)
{
    hd_py_raise(err);
    return -1;
}
/* The result of a function that has nothing to give. */
static inline PyObject *hd_py_none_or_raise(hd_status status, const hd_error *err)
{
    return status == HD_OK ? Py_NewRef(Py_None) : hd_py_raise(err);
}
/* A new reference to the class of that name in heddle.errors. */
PyObject *hd_py_error_class(const char *name);
/* Warns with that class of heddle.errors, at the nearest line that is not heddle's own. */
int hd_py_warn(const char *class_name, const char *format, ...);

/* The calling thread's device. The first call chooses the backend, and warns if it falls back to the CPU. */
hd_device *hd_py_current_device(void);
/* Opens that device if need be, and does not select it. */
hd_device *hd_py_device_at(int ordinal);
/* The stream that a Python object names: a Stream's own, or another library's, which is borrowed. NULL, None
 * and 0 give the current device's default stream. While PyTorch or CuPy captures its current stream, that
 * takes the default one's place. */
hd_stream *hd_py_stream(PyObject *stream);
/* Does hd_py_stream for work on `device`: the default stream is that device's, and another device's stream is
 * refused. */
hd_stream *hd_py_stream_on(hd_device *device, PyObject *stream);
/* The stream of a _core.Stream, or for None that of Warp's "cpu", which is on hd_device_get_host's device. */
hd_stream *hd_py_stream_or_host(PyObject *native);
/* Makes a heddle.cuda.Stream for a driver's handle, as hd_stream_borrow takes it. It keeps `owner` alive,
 * which may be NULL. */
PyObject *hd_py_stream_from_handle(hd_device *device, uintptr_t handle, PyObject *owner);
/* Refuses what cannot be a stream's handle, since the driver would follow it blindly. */
int hd_py_check_handle(const hd_device *device, uintptr_t handle);
/* Calls function(status) after the stream's work so far, by hd_stream_call. What it raises goes to
 * sys.unraisablehook. */
int hd_py_stream_call(hd_stream *stream, PyObject *function);
/* Records a call of function(), by hd_stream_add_call. What it raises goes there too. */
int hd_py_stream_add_call(hd_stream *stream, PyObject *function);
/* Whether `stream` is NULL, None or 0, by which a caller names no stream. */
bool hd_py_stream_is_unset(PyObject *stream);
/* Waits without the GIL, then reports what kernels recorded: a warning, or the exception that they raised. */
int hd_py_synchronize(hd_stream *stream);
/* Does hd_py_synchronize, unless the work went into a graph. Its faults are then reported after a launch. */
int hd_py_synchronize_if_live(hd_stream *stream);
/* Calls `function` with enough stack and the default floating-point mode; see base/shelter.h. */
PyObject *hd_py_call_sheltered(vectorcallfunc function, PyObject *self, PyObject *const *args, size_t count,
                               PyObject *keywords);
/* Does hd_kernel_launch without the GIL. Ctrl-C stops the kernel part of the way, with HD_ERR_HOST. */
hd_status hd_py_launch_on_cpu(hd_kernel *kernel, hd_stream *stream, const hd_launch_shape *shape,
                              void **params, hd_error *err);
/* Runs any work that launches kernels on the CPU, without the GIL, and so that Ctrl-C stops those kernels. */
hd_status hd_py_run_on_cpu(hd_status (*work)(void *context, hd_error *err), void *context, hd_error *err);
/* Reports what the device's kernels recorded, as hd_py_synchronize does, for a caller that has waited in some
 * other way. */
int hd_py_report_faults(hd_device *device);
/* Makes `type` known to hd_py_synchronize, and returns the name (borrowed) that an hd_fault calls it by.
 * Builtin exceptions are always known, by their own names. */
const char *hd_py_fault_class_name(PyObject *type);

/* Converters, for PyArg_ParseTuple's "O&": of a size or an address, of a device's number, and of bytes. */
int hd_py_read_size(PyObject *given, size_t *size);
int hd_py_read_device(PyObject *ordinal, hd_device **device);
int hd_py_read_ipc_handle(PyObject *given, hd_ipc_handle *handle);
/* Does hd_memory_new, but gives up the GIL only if the pool has nothing to offer. */
hd_memory *hd_py_allocate(hd_stream *stream, size_t size);
/* An hd_release that drops a reference to a PyObject. Unlike the other functions here, it may be called
 * without the GIL. */
void hd_py_let_go(void *object);
/* Does hd_memory_wrap, and keeps `owner`, which may be NULL, alive until our work on the memory is done. */
hd_memory *hd_py_wrap_memory(hd_device *device, hd_memory_kind kind, char *address, size_t size,
                             PyObject *owner);
/* Whether our work on the memory is known to be done. It asks no driver, waits for no lock and runs no
 * Python. */
bool hd_py_memory_is_idle(const hd_memory *memory);
/* Keeps `object`, which owns about `bytes`, alive until the work so far on `stream` is done. Call it after
 * giving the work. It may let go of other objects, and waits if those kept own a large share of the device's
 * memory. */
void hd_py_hold(hd_stream *stream, PyObject *object, size_t bytes);
/* Does hd_view_copy without the GIL. It reports no faults. */
int hd_py_copy(hd_stream *stream, const hd_view *to, const hd_view *from);
/* Whether the dtype has a time unit of length 0, as M8[0s] has. NumPy makes such dtypes, but divides by that
 * length when it compares them. */
bool hd_py_has_empty_unit(PyArray_Descr *dtype);
/* Refuses a dtype that has a time unit of length 0, or whose items point into the host's memory. */
int hd_py_check_dtype(PyArray_Descr *dtype);
/* Describes a NumPy array. Refuses one that holds Python objects, or has more than HD_MAX_DIMS axes. */
int hd_py_numpy_view(PyArrayObject *array, hd_view *view);

/* A device array, or a device record. */
typedef struct {
    PyObject_VAR_HEAD
    hd_device *device;
    hd_memory *memory; /* keeps `data` alive */
    char *data;        /* element [0, ..., 0] */
    PyArray_Descr *dtype;
    PyObject *stream; /* where its copies go by default, or NULL */
    /* The exchange table of the library that the array came from, if that library has a current stream. */
    const struct hd_dl_table *lender;
    PyObject *pytorch_tensor; /* whose memory this is, and whose version a write advances; or NULL */
    /* For the cycle collector. The root is the array that was first made over another's memory, and its
     * `base` is that memory's owner. Its views have the root as theirs. Otherwise this is NULL. */
    PyObject *base;
    PyObject *weak_references;
    int ndim;
    bool readonly, foreign, is_root; /* `foreign`: the memory is another library's */
    uint8_t truth;                   /* an hd_py_truth (array/compute.h) */
    npy_intp dims[];                 /* the shape, then the strides in bytes */
} hd_py_array;

/* Neither type has subclasses, so Py_IS_TYPE is the whole check. A record is an hd_py_array with no axes. */
extern PyTypeObject hd_py_array_type, hd_py_record_type;

/* Makes an array over `view`, which must lie inside view->memory. It takes its own references. */
PyObject *hd_py_array_new(const hd_view *view, PyArray_Descr *dtype, PyObject *stream);
void hd_py_array_view(const hd_py_array *array, hd_view *view);

#endif
