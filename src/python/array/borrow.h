/* borrow.h: any library's array as one of ours, with no copy, no race and no early free.
 *
 * A loan is the use of such arrays for one piece of work. It orders our stream after the streams of the
 * libraries that lend them, and those after ours when it ends.
 *
 *     hd_py_loan loan = {.stream = stream};
 *     hd_py_borrow(&loan, object, &array);    for each operand
 *     ... give `stream` the work, and tell hd_memory_used, as the loop engine does ...
 *     hd_py_loan_end(&loan);                  needless after a failure, unless the loan is brief
 *
 * The arrays are ordinary ones, which may be kept. Their owners are kept alive until the work that used the
 * memory is done. The conventions are those of host.h.
 */
#ifndef HD_PYTHON_ARRAY_BORROW_H
#define HD_PYTHON_ARRAY_BORROW_H

#include "python/exchange/exchange.h"

enum { HD_PY_MOST_LENDERS = 4, HD_PY_MOST_OWNERS = 12 };

typedef struct {
    hd_stream *stream; /* where the work goes; NULL to read layouts alone, and order nothing */
    bool brief;        /* the arrays serve only this work, and are then dropped, which is much quicker */
    /* The library that was last asked for its current stream, and the device that it was asked about. */
    const hd_dl_table *asked;
    const hd_device *asked_for;
    bool pytorch_is_aside; /* its current stream is not the default one; see hd_py_loan_add */
    int lender_count, owner_count;
    struct hd_py_lender {
        hd_device *device;
        uintptr_t handle;
    } lenders[HD_PY_MOST_LENDERS]; /* the streams that must wait for the work; with more, the host waits */
    struct hd_py_owner {
        PyObject *object;
        size_t bytes;
        bool is_pytorchs;
    } owners[HD_PY_MOST_OWNERS]; /* what keeps the memory of a brief loan's arrays alive */
} hd_py_loan;

/* Borrows one of heddle's own arrays or records, or whatever has a DLPack exchange table, a
 * __cuda_array_interface__ or a __dlpack__. Later work on the loan's stream comes after the producer's.
 * It returns 1 and a new reference: an hd_py_array (on any device, so check that), or a NumPy array over
 * memory that only the host can reach. It returns 0 for anything else, a plain NumPy array included. */
int hd_py_borrow(hd_py_loan *loan, PyObject *object, PyObject **array);
/* Returns a new reference to what hd_py_borrow gives, or for any other object to what numpy.asanyarray
 * gives. */
PyObject *hd_py_borrow_any(hd_py_loan *loan, PyObject *object);

/* Gives the array that `object` is, or that a front's object has as `_heddle_array` (NumPy's, if it is on the
 * host). It returns as hd_py_borrow does, but orders no streams. */
int hd_py_own_array(PyObject *object, PyObject **array);
/* Does hd_py_describe_by_table, but returns 1 on success, and refuses a PyTorch tensor that has a conjugation
 * or a negation pending. */
int hd_py_read_resolved(const hd_dl_table *table, PyObject *object, bool briefly, hd_py_tensor *tensor);

/* The implementations of cuda.is_cuda_array and cuda.as_cuda_array. */
int hd_py_is_cuda_array(PyObject *object);
PyObject *hd_py_as_cuda_array(PyObject *object, bool sync);

/* loan.c */

/* Adds an array of ours to the loan. If the array has a `lender`, the loan's stream then waits for that
 * library's current stream. */
int hd_py_loan_add(hd_py_loan *loan, const hd_py_array *array);
/* Orders the loan's stream after `other`, and `other` after the loan's when it ends. */
int hd_py_loan_follow(hd_py_loan *loan, const hd_stream *other);
/* Waits, on the host, for the stream `handle` that the array's interface named, unless the loan's stream
 * comes after it anyway, or numba's settings say not to. */
int hd_py_loan_await(hd_py_loan *loan, const hd_py_array *array, uintptr_t handle);
/* Ends the loan: makes the producers' later work come after all that the loan's stream has been given. It
 * keeps an exception that is already set, and then returns -1. */
int hd_py_loan_end(hd_py_loan *loan);
/* Takes over `array`, which may be NULL after a failure, and gives it the stream that its interface named, if
 * any, as numba does. With `sync` it waits for that stream. */
PyObject *hd_py_bind_to_producer(PyObject *array, uintptr_t handle, PyObject *owner, bool sync);

/* locate.c */

/* Whether the tensor is in host memory while the device is a GPU. */
bool hd_py_is_out_of_reach(const hd_py_tensor *tensor, const hd_device *device);
/* Makes an array over `tensor`'s memory, and orders no streams. That is a NumPy array if the memory is out of
 * the device's reach. Otherwise it is on `device`, unless the tensor or its address names another GPU. It
 * keeps `owner` alive, which may be NULL. */
PyObject *hd_py_array_from_tensor(const hd_py_tensor *tensor, hd_device *device, PyObject *owner);
/* Makes a NumPy array over `tensor`'s memory, which the host must be able to reach. It keeps `owner` alive,
 * which may be NULL. */
PyObject *hd_py_host_array(const hd_py_tensor *tensor, PyObject *owner);

/* share.c */

/* Makes the stream in a __dlpack__ request wait for our work on `array`, and notes that another library has
 * its memory. */
int hd_py_array_hand_to_consumer(const hd_py_array *array, const hd_py_dlpack_request *request);

#endif
