/* How another library's work on an array and ours keep their order. */
#include "python/graph.h"

#include "python/operators/scope.h"

static bool is_ordered_anyway(hd_stream *stream, struct hd_py_lender lender)
{
    if (lender.device != hd_stream_device(stream))
        return false;
    uintptr_t own = hd_stream_handle(stream);
    if (lender.handle != HD_STREAM_LEGACY || own == 0)
        return lender.handle == (own ? own : HD_STREAM_LEGACY);
    bool blocking;
    int priority;
    hd_error ignored;
    return hd_stream_describe(stream, &blocking, &priority, &ignored) == HD_OK && blocking;
}

/* Whether the loan's stream has yet to be ordered with `lender`. */
static bool is_new(const hd_py_loan *loan, struct hd_py_lender lender)
{
    if (!loan->stream || lender.handle == HD_PY_NO_STREAM)
        return false;
    for (int i = 0; i < loan->lender_count && i < HD_PY_MOST_LENDERS; i++)
        if (loan->lenders[i].handle == lender.handle && loan->lenders[i].device == lender.device)
            return false;
    return !is_ordered_anyway(loan->stream, lender);
}

static void add_lender(hd_py_loan *loan, struct hd_py_lender lender)
{
    if (loan->lender_count < HD_PY_MOST_LENDERS)
        loan->lenders[loan->lender_count] = lender;
    loan->lender_count++;
}

static hd_status order(hd_stream *stream, struct hd_py_lender lender, bool lender_first, hd_error *err)
{
    hd_stream *theirs;
    HD_TRY(hd_stream_borrow(lender.device, lender.handle, &theirs, err));
    /* Work in a graph can be ordered only with other work in it. */
    bool apart = hd_stream_is_deferred(stream) && !hd_stream_is_deferred(theirs);
    hd_status status = apart          ? HD_OK
                       : lender_first ? hd_stream_follow(stream, theirs, err)
                                      : hd_stream_follow(theirs, stream, err);
    hd_stream_free(theirs);
    return status;
}

static int follow_by_event(hd_py_loan *loan, struct hd_py_lender lender)
{
    hd_error err;
    if (!is_new(loan, lender))
        return 0;
    if (order(loan->stream, lender, true, &err) != HD_OK)
        return hd_py_fail(&err);
    add_lender(loan, lender);
    return 0;
}

int hd_py_loan_follow(hd_py_loan *loan, const hd_stream *other)
{
    uintptr_t handle = hd_stream_handle(other);
    return follow_by_event(
        loan, (struct hd_py_lender){hd_stream_device(other), handle ? handle : HD_STREAM_LEGACY});
}

/* A stream in an interface is waited for as numba does it: on the host, unless the settings say not to. */
static int wait_if_configured(PyObject *stream)
{
    static PyObject *config;
    hd_stream *named = hd_py_stream(stream);
    if (!named || hd_stream_is_deferred(named))
        return named ? 0 : -1;
    config = config ? config : PyImport_ImportModule("heddle.cuda.core.config");
    PyObject *setting = config ? PyObject_GetAttr(config, hd_py_names.CUDA_ARRAY_INTERFACE_SYNC) : NULL;
    int wanted = setting ? PyObject_IsTrue(setting) : -1;
    Py_XDECREF(setting);
    if (wanted <= 0)
        return wanted;
    PyObject *result = PyObject_CallMethodNoArgs(stream, hd_py_names.synchronize);
    Py_XDECREF(result);
    return result ? 1 : -1;
}

static PyObject *stream_object(struct hd_py_lender lender, PyObject *owner)
{
    return hd_py_check_handle(lender.device, lender.handle) < 0
               ? NULL
               : hd_py_stream_from_handle(lender.device, lender.handle, owner);
}

int hd_py_loan_await(hd_py_loan *loan, const hd_py_array *array, uintptr_t handle)
{
    struct hd_py_lender lender = {array->device, handle};
    if (!is_new(loan, lender) || hd_stream_is_deferred(loan->stream))
        return 0;
    PyObject *stream = stream_object(lender, NULL);
    int waited = stream ? wait_if_configured(stream) : -1;
    Py_XDECREF(stream);
    if (waited > 0)
        add_lender(loan, lender);
    return waited < 0 ? -1 : 0;
}

static int follow_lender(hd_py_loan *loan, const hd_py_array *array)
{
    void *handle = NULL;
    loan->asked = array->lender;
    loan->asked_for = array->device;
    int recorded = loan->stream ? hd_py_record_lender(loan->stream, array) : 0;
    if (recorded)
        return recorded < 0 ? -1 : 0;
    if (array->lender->current_stream(HD_DL_CUDA, hd_device_describe(array->device)->hardware, &handle) !=
        0) {
        if (!PyErr_Occurred())
            PyErr_SetString(PyExc_BufferError, "the array's library would not name its current stream");
        return -1;
    }
    const hd_py_scope *scope = hd_py_current_scope();
    /* A PyTorch operator's work is on PyTorch's current stream, so no tensor need be held then either. */
    loan->pytorch_is_aside |=
        array->pytorch_tensor && ((uintptr_t)handle > HD_STREAM_LEGACY || (scope && scope->allocate));
    return follow_by_event(
        loan, (struct hd_py_lender){array->device, handle ? (uintptr_t)handle : HD_STREAM_LEGACY});
}

/* PyTorch warms up and captures its graphs on a stream of their own, and torch.compile refuses a tensor that
 * outlives its use there. So we hold none then. That stream waits for our work, as for one of its own. */
int hd_py_loan_add(hd_py_loan *loan, const hd_py_array *array)
{
    if (!array->lender)
        return 0;
    if ((array->lender != loan->asked || array->device != loan->asked_for) && follow_lender(loan, array) < 0)
        return -1;
    if (loan->pytorch_is_aside && array->pytorch_tensor)
        hd_memory_leave_to_owner(array->memory);
    return 0;
}

int hd_py_loan_end(hd_py_loan *loan)
{
    hd_error err;
    hd_status status = HD_OK;
    if (loan->lender_count > HD_PY_MOST_LENDERS)
        HD_WITHOUT_GIL(status, hd_stream_wait(loan->stream, &err));
    else
        for (int i = 0; i < loan->lender_count && status == HD_OK; i++)
            status = order(loan->stream, loan->lenders[i], false, &err);
    for (int i = 0; i < loan->owner_count; i++) {
        if (!loan->owners[i].is_pytorchs || !loan->pytorch_is_aside)
            hd_py_hold(loan->stream, loan->owners[i].object, loan->owners[i].bytes);
        Py_DECREF(loan->owners[i].object);
    }
    loan->lender_count = loan->owner_count = 0;
    return PyErr_Occurred() ? -1 : status == HD_OK ? 0 : hd_py_fail(&err);
}

PyObject *hd_py_bind_to_producer(PyObject *array, uintptr_t handle, PyObject *owner, bool sync)
{
    hd_py_array *self = (hd_py_array *)array;
    if (self && handle) {
        self->stream = stream_object((struct hd_py_lender){self->device, handle}, owner);
        if (!self->stream || (sync && wait_if_configured(self->stream) < 0))
            Py_CLEAR(array);
    }
    return array;
}
