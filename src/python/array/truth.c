/* The truth of a device array.
 *
 * `==` gives a mask, but Python also uses it to search a list, as in `arrays.index(a)`, where only identity
 * makes sense. A search is told by its asking for the mask's truth in the instruction that made the mask.
 */
#include "python/array/compute.h"

#include <opcode.h>

typedef struct {
    PyFrameObject *frame; /* only compared; NULL if no Python is running */
    int offset;
} instruction;

/* The latest result of `==` or `!=`. No other thread can run before a search asks for its truth. */
static struct {
    const hd_py_array *mask;
    instruction made_by;
    bool by_identity, of_two_arrays;
} latest;

static instruction running_instruction(void)
{
    PyFrameObject *frame = PyEval_GetFrame();
    return (instruction){frame, frame ? PyFrame_GetLasti(frame) : -1};
}

hd_py_intent hd_py_find_intent(void)
{
    instruction running = running_instruction();
    if (running.offset < 0)
        return HD_PY_CALLS;
    PyCodeObject *code = PyFrame_GetCode(running.frame);
    PyObject *bytes = PyCode_GetCode(code);
    int opcode = bytes ? (uint8_t)PyBytes_AS_STRING(bytes)[running.offset] : 0;
    if (!bytes)
        PyErr_Clear();
    Py_XDECREF(bytes);
    Py_DECREF(code);
    return opcode == COMPARE_OP ? HD_PY_COMPARES : opcode == CONTAINS_OP ? HD_PY_CONTAINS : HD_PY_CALLS;
}

void hd_py_note_equality(const hd_py_array *mask, bool by_identity, bool of_two_arrays)
{
    latest.mask = mask;
    latest.made_by = running_instruction();
    latest.by_identity = by_identity;
    latest.of_two_arrays = of_two_arrays;
}

void hd_py_forget_equality(const hd_py_array *mask)
{
    if (latest.mask == mask)
        latest.mask = NULL;
}

static bool is_search(const hd_py_array *mask)
{
    instruction running = running_instruction();
    return mask == latest.mask && running.frame == latest.made_by.frame &&
           running.offset == latest.made_by.offset && hd_py_find_intent() != HD_PY_COMPARES;
}

static int truth_of_element(PyObject *array)
{
    PyObject *host = PyObject_CallMethod(array, "copy_to_host", NULL);
    int truth = host ? PyObject_IsTrue(host) : -1;
    Py_XDECREF(host);
    return truth;
}

/* As in numba, an array with axes goes by its length. That would be a trap for a mask, which follows NumPy.
 */
int hd_py_array_truth(PyObject *array)
{
    const hd_py_array *self = (hd_py_array *)array;
    if (!self->is_mask)
        return self->ndim ? self->dims[0] > 0 : truth_of_element(array);
    bool by_identity = latest.by_identity;
    if (is_search(self))
        return by_identity;
    if (PyArray_MultiplyList(self->dims, self->ndim) == 1)
        return truth_of_element(array);
    if (self == latest.mask && latest.of_two_arrays)
        return hd_py_warn("NumbaWarning",
                          "as a condition, `==` or `!=` tests whether two device arrays are one object\n"
                          "  hint: write `a is b`, or `(a == b).all()` to test their elements") < 0
                   ? -1
                   : by_identity;
    PyErr_SetString(PyExc_ValueError,
                    "the truth of a mask with other than one element is ambiguous: use .any() or .all()");
    return -1;
}
