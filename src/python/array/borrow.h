/* borrow.h: any library's array as one of ours, with no copy, no race and no early free.
 *
 *     hd_py_loan loan = {.stream = stream};
 *     hd_py_borrow(&loan, object, &array);    for each operand
 *     ... give `stream` the work, and tell hd_memory_used, as the loop engine does ...
 *     hd_py_loan_end(&loan);                  needless after a failure, unless the loan is brief
 *
 * The arrays are ordinary ones, which may be kept. Their owners are held until the work that used the memory
 * is done. The conventions are those of host.h.
 */
#ifndef HD_PYTHON_ARRAY_BORROW_H
#define HD_PYTHON_ARRAY_BORROW_H

#include "python/exchange/exchange.h"

enum { HD_PY_MOST_LENDERS = 4, HD_PY_MOST_OWNERS = 12 };

typedef struct {
    hd_stream *stream; /* where the work goes; NULL to read layouts alone, and order nothing */
    bool brief;        /* the arrays serve only this work, and are dropped after it: that is much quicker */
    const hd_dl_table *asked; /* for its current stream on `asked_for`, most recently */
    const hd_device *asked_for;
    int lender_count, owner_count;
    struct hd_py_lender {
        hd_device *device;
        uintptr_t handle;
    } lenders[HD_PY_MOST_LENDERS]; /* the streams that must wait for the work; with more, the host waits */
    struct hd_py_owner {
        PyObject *object;
        size_t bytes;
    } owners[HD_PY_MOST_OWNERS]; /* of a brief loan's arrays */
} hd_py_loan;

/* Takes heddle's own arrays and records, and whatever has a DLPack exchange table, a __cuda_array_interface__
 * or a __dlpack__. Later work on the loan's stream comes after the producer's.
 *
 * Returns 1 and a new reference: an hd_py_array (on any device, so check that), or a NumPy array over memory
 * that only the host can reach. Returns 0 for anything else, a plain NumPy array included. */
int hd_py_borrow(hd_py_loan *loan, PyObject *object, PyObject **array);
/* The same, but anything else goes through numpy.asanyarray. Returns the new reference. */
PyObject *hd_py_borrow_any(hd_py_loan *loan, PyObject *object);

/* For an array of ours, or a front's object that has one as `_heddle_array` (NumPy's, if it is on the host).
 * Results are those of hd_py_borrow. It orders nothing. */
int hd_py_own_array(PyObject *object, PyObject **array);
/* As hd_py_describe_by_table, but gives 1, and refuses a PyTorch tensor that has a conjugation pending. */
int hd_py_read_resolved(const hd_dl_table *table, PyObject *object, bool briefly, hd_py_tensor *tensor);

/* As cuda.is_cuda_array and cuda.as_cuda_array. */
int hd_py_is_cuda_array(PyObject *object);
PyObject *hd_py_as_cuda_array(PyObject *object, bool sync);

/* loan.c */

/* What hd_py_borrow does for an array of ours. It has work to do only if the array has a `lender`. */
int hd_py_loan_add(hd_py_loan *loan, const hd_py_array *array);
/* Waits, on the host, for the stream that the array's interface named, unless the two are ordered anyway. */
int hd_py_loan_await(hd_py_loan *loan, const hd_py_array *array, uintptr_t handle);
/* Makes the producers' later work come after all that the loan's stream has been given. It keeps an exception
 * that is already set, and then returns -1. */
int hd_py_loan_end(hd_py_loan *loan);
/* Takes over `array`, which may be NULL after a failure, and gives it the stream that its interface named, if
 * any, as numba does. With `sync` it waits for that stream. */
PyObject *hd_py_bind_to_producer(PyObject *array, uintptr_t handle, PyObject *owner, bool sync);

/* locate.c */

/* Whether the tensor is in host memory, and the device a GPU. */
bool hd_py_is_out_of_reach(const hd_py_tensor *tensor, const hd_device *device);
/* An array over `tensor`'s memory, with nothing ordered; results are those of hd_py_borrow. It keeps `owner`,
 * which may be NULL. `device` has it, unless the tensor or its address names another GPU. */
PyObject *hd_py_array_from_tensor(const hd_py_tensor *tensor, hd_device *device, PyObject *owner);
/* A NumPy array over `tensor`'s memory, which the host can reach. It keeps `owner`, which may be NULL. */
PyObject *hd_py_host_array(const hd_py_tensor *tensor, PyObject *owner);

/* share.c */

/* Does for `array` what __dlpack__ does about the request's stream. */
int hd_py_array_hand_to_consumer(const hd_py_array *array, const hd_py_dlpack_request *request);

#endif
