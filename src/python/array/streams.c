/* Where the work on several arrays goes: to their device, and to the stream that one of them is bound to. */
#include "python/array/compute.h"

static hd_py_array *first_array(PyObject *const *operands, Py_ssize_t count, bool bound)
{
    for (Py_ssize_t i = 0; i < count; i++)
        if (hd_py_is_array(operands[i]) && (!bound || ((hd_py_array *)operands[i])->stream))
            return (hd_py_array *)operands[i];
    return NULL;
}

static bool needs_rebinding(PyObject *operand, PyObject *stream, const hd_device *device)
{
    const hd_py_array *array = (hd_py_array *)operand;
    return hd_py_is_array(operand) && array->stream != stream && array->device == device;
}

int hd_py_choose_stream(PyObject *const *operands, Py_ssize_t count, hd_py_loan *loan, PyObject **chosen)
{
    const hd_py_array *leader = first_array(operands, count, true);
    *chosen = leader ? Py_NewRef(leader->stream) : NULL;
    if (!leader)
        return 0;
    *loan = (hd_py_loan){.stream = hd_py_array_stream(leader, NULL)};
    int status = loan->stream ? 0 : -1;
    for (Py_ssize_t i = 0; i < count && status == 0; i++) {
        if (!needs_rebinding(operands[i], *chosen, leader->device))
            continue;
        const hd_stream *own = hd_py_array_stream((hd_py_array *)operands[i], NULL);
        status = own ? hd_py_loan_follow(loan, own) : -1;
    }
    if (status < 0)
        Py_CLEAR(*chosen);
    return status;
}

/* Returns a tuple of the operands, with a view bound to `stream` in place of each array that is not. */
static PyObject *rebind(PyObject *const *operands, Py_ssize_t count, PyObject *stream,
                        const hd_device *device)
{
    PyObject *rebound = PyTuple_New(count);
    for (Py_ssize_t i = 0; rebound && i < count; i++) {
        PyTuple_SET_ITEM(rebound, i,
                         needs_rebinding(operands[i], stream, device)
                             ? PyObject_CallMethod(operands[i], "bind", "(O)", stream)
                             : Py_NewRef(operands[i]));
        if (!PyTuple_GET_ITEM(rebound, i))
            Py_CLEAR(rebound);
    }
    return rebound;
}

static PyObject *call_on_one_stream(PyObject *function, PyObject *const *operands, Py_ssize_t positional,
                                    Py_ssize_t count, PyObject *keywords)
{
    hd_py_loan loan;
    PyObject *stream;
    if (hd_py_choose_stream(operands, count, &loan, &stream) < 0)
        return NULL;
    if (!stream)
        return PyObject_Vectorcall(function, operands, (size_t)positional, keywords);
    PyObject *rebound = rebind(operands, count, stream, hd_stream_device(loan.stream));
    PyObject *result =
        rebound ? PyObject_Vectorcall(function, PySequence_Fast_ITEMS(rebound), (size_t)positional, keywords)
                : NULL;
    for (Py_ssize_t i = 0; result && i < count; i++)
        if (result == PyTuple_GET_ITEM(rebound, i))
            Py_SETREF(result, Py_NewRef(operands[i]));
    if (hd_py_loan_end(&loan) < 0)
        Py_CLEAR(result);
    Py_XDECREF(rebound);
    Py_DECREF(stream);
    return result;
}

static PyObject *call_beside(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keywords)
{
    Py_ssize_t operand_count = count - 1 + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    const hd_py_array *first = count ? first_array(args + 1, operand_count, false) : NULL;
    if (!first)
        return PyErr_Format(PyExc_TypeError, "this function needs a device array");
    hd_device *current = hd_py_current_device();
    if (!current)
        return NULL;
    if (first->device != current)
        hd_device_select(first->device);
    PyObject *result = call_on_one_stream(args[0], args + 1, count - 1, operand_count, keywords);
    if (first->device != current)
        hd_device_select(current);
    return result;
}

PyMethodDef hd_py_array_stream_functions[] = {
    {"_call_beside", HD_METHOD(call_beside), METH_FASTCALL | METH_KEYWORDS,
     "_call_beside(function, /, *args, **kwargs)\n--\n\n"
     "Call `function` with the first device array's device current, and with all that device's arrays bound "
     "to one stream."},
    {0},
};
