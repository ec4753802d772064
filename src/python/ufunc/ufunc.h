/* ufunc.h: the Ufunc type, and the way from `f(operands)` to the loop engine.
 *
 *     operands -> their types -> a binding -> their shapes -> new outputs -> the loop
 *
 * The subclass in heddle/_ufunc applies NumPy's rules to types that are new, and makes a Loop. A warm call
 * finds that in a list, and runs no Python. Operands are numbered with the outputs first, as the engine
 * numbers them. The conventions are those of host.h.
 */
#ifndef HD_PYTHON_UFUNC_UFUNC_H
#define HD_PYTHON_UFUNC_UFUNC_H

#include "python/array/borrow.h"
#include "python/kernel/kernel.h"
#include "python/tape/tape.h"

#include "compiler/routine.h"
#include "loops/loop.h"

/* A function, typed for the operands of one kind of call. */
typedef struct {
    PyObject_HEAD
    hd_arena arena;
    hd_loop loop;
    PyObject *captured;                         /* a list of the device arrays that follow the operands */
    PyObject *linked;                           /* a list of the code that it must be linked to, or NULL */
    hd_py_links links;                          /* opened by the first call on a GPU */
    hd_py_program kernels[HD_MOST_LIFTED_AXES]; /* for a tape: the function on a grid of 1, 2 and 3 axes */
} hd_py_loop;

/* Where an operand comes from. heddle/_ufunc/resolution.py uses the same numbers. */
typedef enum {
    HD_PY_ABSENT,
    HD_PY_PYTHON_NUMBER,
    HD_PY_NUMPY_SCALAR,
    HD_PY_HOST_ARRAY,
    HD_PY_DEVICE_ARRAY
} hd_py_origin;

/* All that the choice of a loop depends on, apart from the lengths of core dimensions. */
typedef struct {
    /* The number of operands. `where` adds one to those that the ufunc has, and a reduction has one fewer. */
    int count;
    PyObject *dtype, *casting;        /* the keywords, or None */
    PyObject *types[HD_MAX_OPERANDS]; /* a dtype, the class of a Python number, or None */
    uint8_t origins[HD_MAX_OPERANDS];
    uint8_t digits[HD_MAX_OPERANDS]; /* the bits that a Python int needs, rounded up to some type's; else 0 */
} hd_py_call_key;

/* A binding: calls with this key go to this loop. */
typedef struct hd_py_ufunc_binding {
    struct hd_py_ufunc_binding *next;
    hd_py_call_key key;
    hd_py_loop *loop;
    /* If this is set, a reduction's `loop` combines summaries of runs of items, and `finish` turns a summary
     * into the result. See heddle/_ufunc/extrema.py. */
    hd_py_loop *finish;
    PyObject *dtypes; /* a tuple of the dtypes that the loop works on */
    bool shaped;      /* it serves only calls whose core dimensions have these `lengths` */
    int64_t lengths[HD_MAX_CORE_AXES];
} hd_py_ufunc_binding;

typedef struct {
    PyObject_HEAD
    vectorcallfunc call;
    int input_count, output_count, dimension_count;
    bool general; /* it is a gufunc */
    bool debug;
    /* Where host operands are computed: 0 means on the current device, 1 on one core, and -1 on all cores. */
    int host_threads;
    /* By operand: how many it has, and where in `dimensions`. */
    uint8_t core_axes[HD_MAX_OPERANDS], first_axis[HD_MAX_OPERANDS];
    uint8_t dimensions[HD_MAX_CORE_AXES]; /* the dimension that each operand's core axes have, in turn */
    int64_t lengths[HD_MAX_CORE_AXES];    /* by dimension, if it is fixed; else HD_UNKNOWN */
    uint32_t optional;                    /* a bit for each dimension that may be left out */
    hd_py_ufunc_binding *bindings;        /* the list only grows */
} hd_py_ufunc;

/* The state of one call. */
typedef struct {
    hd_py_ufunc *ufunc;
    hd_py_call_key key;
    PyObject *given[HD_MAX_OPERANDS]; /* borrowed; NULL for an output that is to be made */
    /* Each operand as a device array or NumPy's. It is NULL for an output yet to be made, and for a Python
     * number. */
    PyObject *arrays[HD_MAX_OPERANDS];
    hd_view views[HD_MAX_OPERANDS];
    PyObject *stream_object; /* borrowed, or NULL */
    hd_stream *stream;
    hd_py_loan loan;
    bool on_device; /* some operand is a device array */

    PyObject *axis, *axes; /* the keywords, borrowed; or NULL */
    bool keeps_dimensions;
    int ndim;
    ptrdiff_t shape[HD_MAX_DIMS];      /* the shape that the operands broadcast to, without their core axes */
    int64_t lengths[HD_MAX_CORE_AXES]; /* by core dimension */
    uint32_t left_out;                 /* a bit for each optional dimension that this call lacks */
} hd_py_call;

/* loop.c */
extern PyTypeObject hd_py_loop_type;
/* Prepares the code that the loop must be linked to, the first time that it runs on a GPU. */
int hd_py_loop_link(hd_py_loop *loop, hd_device *device);
PyObject *hd_py_infer_result(PyObject *module, PyObject *args);

/* ufunc.c */
/* Finds the binding for the call's key, and asks the Python subclass for a loop if there is none. */
const hd_py_ufunc_binding *hd_py_ufunc_bind(const hd_py_call *call);
/* Raises `type` with "NAME(): OPERAND MESSAGE", or without the operand if `operand` is -1. Returns -1. */
int hd_py_call_fail(const hd_py_call *call, PyObject *type, int operand, const char *format, ...);

/* operands.c */
/* Starts a call that has `count` operands. hd_py_call_end must follow. */
void hd_py_call_start(hd_py_call *call, PyObject *ufunc, int count);
/* Ends the call's loan, and lets go of the operands. It takes over `result`, and returns it unless that
 * fails. */
PyObject *hd_py_call_end(hd_py_call *call, PyObject *result);
/* Whether some operand would rather do the call itself, by __array_ufunc__. */
bool hd_py_call_is_overridden(const hd_py_call *call);
/* From `given`, fills in the arrays, their views and their part of the key, and chooses the stream. */
int hd_py_call_read(hd_py_call *call);
/* Adds the view of a device array that the function captured. If the call was to run on the host, it moves to
 * that array's device. */
int hd_py_call_add_captured(hd_py_call *call, int operand, hd_py_array *array, bool written);
/* Runs work on the call's stream, without the GIL. */
int hd_py_call_run(const hd_py_call *call, hd_status (*work)(void *context, hd_error *err), void *context);
/* Makes an array, on the call's device or on the host, with `layout`'s shape and strides. It fills in the
 * rest of `layout`. */
PyObject *hd_py_call_allocate(const hd_py_call *call, hd_view *layout, PyArray_Descr *dtype, bool on_device);
/* Copies an operand into another dtype, on the same side, host or device. Without `filled` it only
 * allocates. */
PyObject *hd_py_call_convert(const hd_py_call *call, int operand, PyArray_Descr *dtype, bool filled);
/* Does `to[...] = from`, where each is a device array or NumPy's. */
int hd_py_call_store(const hd_py_call *call, PyObject *to, PyObject *from);
/* Refuses a read-only operand, and tells PyTorch of the write to a tensor. */
int hd_py_call_begin_write(const hd_py_call *call, int operand);
/* What the call returns for an output that it was given. */
PyObject *hd_py_call_given_output(const hd_py_call *call, int operand);
/* Whether the caller may read the operand on the host with no copy, as it may NumPy's arrays and mapped ones.
 * A write to it must then be waited for. */
bool hd_py_call_host_reads(const hd_py_call *call, int operand);
/* Describes a device array or NumPy's, and returns its dtype, borrowed. */
PyArray_Descr *hd_py_operand_view(PyObject *array, hd_view *view);

/* shapes.c */
/* From the views, finds the shape and the lengths of the core dimensions. */
int hd_py_call_measure(hd_py_call *call);
/* Sets the shape and the strides of an output that is to be made. */
int hd_py_call_lay_out(hd_py_call *call, int operand, ptrdiff_t item_size);
/* Stretches all but the last `core_axes` axes of `view` to the call's shape. It drops loop axes of length 1,
 * which leaves room for the core axes of any operand. An `operand` of -1 is a captured array. */
int hd_py_call_broadcast(const hd_py_call *call, int operand, hd_view *view, int core_axes);
/* Turns the view of an operand into the one that the engine takes. */
int hd_py_call_arrange(const hd_py_call *call, int operand, hd_view *view);
/* Reads the number of an axis, which counts from the end if it is negative. It raises NumPy's AxisError for
 * one out of range. */
int hd_py_read_axis(PyObject *given, int ndim, int *axis);

/* call.c */
PyObject *hd_py_ufunc_call(PyObject *ufunc, PyObject *const *args, size_t count, PyObject *keywords);
PyObject *hd_py_ufunc_outer(PyObject *ufunc, PyObject *const *args, Py_ssize_t count, PyObject *keywords);

/* taped.c */
/* Tells the tapes of a call whose views are arranged. `copies` has the operands' stand-ins, or NULL. */
int hd_py_call_begin_step(const hd_py_call *call, hd_py_loop *loop, PyObject *const *copies,
                          hd_py_taped *work);
PyObject *hd_py_loop_as_launch(hd_py_loop *self, PyObject *args);
void hd_py_loop_free_kernels(hd_py_loop *self);

/* reduce.c */
PyObject *hd_py_ufunc_reduce(PyObject *ufunc, PyObject *args, PyObject *keywords);

#endif
