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
    const hd_py_array *mask; /* only compared */
    instruction made_by;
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

void hd_py_note_equality(hd_py_array *mask, bool by_identity)
{
    mask->truth = by_identity ? HD_PY_TRUE_BY_IDENTITY : HD_PY_FALSE_BY_IDENTITY;
    latest.mask = mask;
    latest.made_by = running_instruction();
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

static int warn_of_booleans(const hd_py_array *array)
{
    return !PyDataType_ISBOOL(array->dtype) || !array->dims[0]
               ? 0
               : hd_py_warn("NumbaWarning",
                            "as a condition, this device array of booleans goes by its length\n"
                            "  hint: write `a.any()` or `a.all()` to test the elements");
}

/* As in numba, an array with axes goes by its length. That would be a trap for a mask, which follows NumPy.
 */
int hd_py_array_truth(PyObject *array)
{
    const hd_py_array *self = (hd_py_array *)array;
    bool by_identity = self->truth == HD_PY_TRUE_BY_IDENTITY;
    if (self->truth == HD_PY_BY_LENGTH && self->ndim)
        return warn_of_booleans(self) < 0 ? -1 : self->dims[0] > 0;
    if (self->truth >= HD_PY_FALSE_BY_IDENTITY && is_search(self))
        return by_identity;
    if (PyArray_MultiplyList(self->dims, self->ndim) == 1)
        return truth_of_element(array);
    if (self->truth == HD_PY_BY_ELEMENT) {
        PyErr_SetString(PyExc_ValueError,
                        "the truth of a mask with other than one element is ambiguous: use .any() or .all()");
        return -1;
    }
    int status =
        hd_py_warn("NumbaWarning", "as a condition, `==` or `!=` on a device array tests identity\n"
                                   "  hint: write `a is b`, or `(a == b).all()` to test the elements");
    return status < 0 ? -1 : by_identity;
}
