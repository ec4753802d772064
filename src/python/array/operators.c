/* The operators of a device array. Each is one call of a ufunc. */
#include "python/array/compute.h"

#include "python/kernel/reader.h"

/* The slots that have an in-place form, and their ufuncs' names. */
#define IN_PLACE_OPERATORS(X)     \
    X(add, add)                   \
    X(subtract, subtract)         \
    X(multiply, multiply)         \
    X(true_divide, divide)        \
    X(floor_divide, floor_divide) \
    X(remainder, remainder)       \
    X(and, bitwise_and)           \
    X(or, bitwise_or)             \
    X(xor, bitwise_xor)           \
    X(lshift, left_shift)         \
    X(rshift, right_shift)
#define UNARY_OPERATORS(X) X(negative, negative) X(positive, positive) X(absolute, absolute) X(invert, invert)

typedef struct {
    const char *name;
    PyObject *ufunc; /* found by the first call, and kept for good */
} operation;

#define AS_OPERATION(slot, ufunc) static operation slot##_operation = {.name = #ufunc};
IN_PLACE_OPERATORS(AS_OPERATION)
UNARY_OPERATORS(AS_OPERATION)
AS_OPERATION(power, power)
AS_OPERATION(square, square)
AS_OPERATION(root, sqrt)
static operation comparisons[] = {
    [Py_LT] = {.name = "less"},      [Py_LE] = {.name = "less_equal"}, [Py_EQ] = {.name = "equal"},
    [Py_NE] = {.name = "not_equal"}, [Py_GT] = {.name = "greater"},    [Py_GE] = {.name = "greater_equal"}};

static PyObject *ufunc_of(operation *op)
{
    if (op->ufunc)
        return op->ufunc;
    PyObject *module = PyImport_ImportModule("heddle._arrays.operators");
    op->ufunc = module ? PyObject_GetAttrString(module, op->name) : NULL;
    Py_XDECREF(module);
    return op->ufunc;
}

/* `operands` has the inputs, then perhaps the output, and then room for one more. */
static PyObject *call_on_their_stream(PyObject *ufunc, PyObject **operands, int count)
{
    static PyObject *keywords;
    hd_py_loan loan;
    if (hd_py_choose_stream(operands, count, &loan, &operands[count]) < 0)
        return NULL;
    if (!operands[count])
        return PyObject_Vectorcall(ufunc, operands, (size_t)count, NULL);
    keywords = keywords ? keywords : PyTuple_Pack(1, hd_py_names.stream);
    PyObject *result = keywords ? PyObject_Vectorcall(ufunc, operands, (size_t)count, keywords) : NULL;
    if (hd_py_loan_end(&loan) < 0)
        Py_CLEAR(result);
    Py_DECREF(operands[count]);
    return result;
}

/* `y` and `out` may be NULL. */
static PyObject *apply(operation *op, PyObject *x, PyObject *y, PyObject *out)
{
    PyObject *ufunc = ufunc_of(op), *operands[4] = {x, y ? y : out, out};
    PyObject *result = ufunc ? call_on_their_stream(ufunc, operands, 1 + (y != NULL) + (out != NULL)) : NULL;
    if (result && !out && hd_py_is_array(result))
        ((hd_py_array *)result)->truth =
            PyDataType_ISBOOL(((hd_py_array *)result)->dtype) ? HD_PY_BY_ELEMENT : HD_PY_BY_LENGTH;
    return result;
}

static bool type_has(PyObject *object, PyObject *name)
{
    return _PyType_Lookup(Py_TYPE(object), name) != NULL;
}

static bool shares_its_memory(PyObject *object)
{
    return type_has(object, hd_py_names.__cuda_array_interface__) || type_has(object, hd_py_names.__dlpack__);
}

/* NumPy, and the libraries that follow its protocol, compute with a device array in their own way. */
static bool is_operand(PyObject *object)
{
    if (hd_py_is_array(object) || hd_py_is_python_number(object))
        return true;
    if (PyArray_Check(object) || PyArray_IsScalar(object, Generic))
        return false;
    return PyLong_Check(object) || PyFloat_Check(object) || PyList_Check(object) || PyTuple_Check(object) ||
           (shares_its_memory(object) &&
            !PyObject_HasAttrString((PyObject *)Py_TYPE(object), "__array_ufunc__"));
}

/* `[0] * mask.sum()` is a list, as it is with NumPy's total. */
static bool is_repetition(PyObject *items, PyObject *count)
{
    const hd_py_array *array = (hd_py_array *)count;
    return (PyList_Check(items) || PyTuple_Check(items)) && hd_py_is_array(count) && !array->ndim &&
           PyDataType_ISINTEGER(array->dtype);
}

static PyObject *binary(operation *op, PyObject *x, PyObject *y)
{
    bool extends_list = op == &add_operation && PyList_Check(x); /* as `items += array` must */
    bool repeats = op == &multiply_operation && (is_repetition(x, y) || is_repetition(y, x));
    if (!is_operand(x) || !is_operand(y) || extends_list || repeats)
        Py_RETURN_NOTIMPLEMENTED;
    return apply(op, x, y, NULL);
}

/* For NumPy's operand, Python goes on to the plain operator, and binds the name to its result. */
static PyObject *in_place(operation *op, PyObject *x, PyObject *y)
{
    return is_operand(y) ? apply(op, x, y, x) : Py_NewRef(Py_NotImplemented);
}

#define AS_BINARY_SLOTS(slot, ufunc)                           \
    static PyObject *slot##_slot(PyObject *x, PyObject *y)     \
    {                                                          \
        return binary(&slot##_operation, x, y);                \
    }                                                          \
    static PyObject *slot##_in_place(PyObject *x, PyObject *y) \
    {                                                          \
        return in_place(&slot##_operation, x, y);              \
    }
IN_PLACE_OPERATORS(AS_BINARY_SLOTS)

#define AS_UNARY_SLOT(slot, ufunc)                      \
    static PyObject *slot##_slot(PyObject *x)           \
    {                                                   \
        return apply(&slot##_operation, x, NULL, NULL); \
    }
UNARY_OPERATORS(AS_UNARY_SLOT)

static PyObject *divmod_slot(PyObject *x, PyObject *y)
{
    PyObject *quotient = floor_divide_slot(x, y);
    if (!quotient || quotient == Py_NotImplemented)
        return quotient;
    return Py_BuildValue("NN", quotient, remainder_slot(x, y));
}

/* As in NumPy, `** 2` and `** 0.5` are the square and the root, which are exact and much quicker. */
static PyObject *raise_to(PyObject *x, PyObject *y, bool updates)
{
    bool is_real = PyLong_CheckExact(y) || PyFloat_CheckExact(y);
    double exponent = is_real ? PyFloat_AsDouble(y) : 0;
    if (exponent == -1 && PyErr_Occurred())
        return NULL;
    const PyArray_Descr *dtype = is_real ? ((hd_py_array *)x)->dtype : NULL;
    if (dtype && (PyDataType_ISFLOAT(dtype) || PyDataType_ISCOMPLEX(dtype)) &&
        (exponent == 2 || exponent == 0.5))
        return apply(exponent == 2 ? &square_operation : &root_operation, x, NULL, updates ? x : NULL);
    if (dtype && exponent < 0 && PyLong_CheckExact(y) &&
        (PyDataType_ISINTEGER(dtype) || PyDataType_ISBOOL(dtype)))
        return PyErr_Format(PyExc_ValueError, "integers to negative integer powers are not allowed");
    return (updates ? in_place : binary)(&power_operation, x, y);
}

static PyObject *power_slot(PyObject *x, PyObject *y, PyObject *modulus)
{
    return modulus == Py_None ? raise_to(x, y, false) : Py_NewRef(Py_NotImplemented);
}

static PyObject *power_in_place(PyObject *x, PyObject *y, PyObject *modulus)
{
    return modulus == Py_None ? raise_to(x, y, true) : Py_NewRef(Py_NotImplemented);
}

/* Has Python test identity in place of the comparison that has just failed. */
static PyObject *fall_back_to_identity(hd_py_intent intent)
{
    bool misfits = PyErr_ExceptionMatches(PyExc_TypeError) || PyErr_ExceptionMatches(PyExc_ValueError) ||
                   PyErr_ExceptionMatches(PyExc_OverflowError);
    if (intent == HD_PY_COMPARES ? !misfits : !PyErr_ExceptionMatches(PyExc_Exception))
        return NULL;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    int status = intent != HD_PY_COMPARES
                     ? 0
                     : hd_py_warn("NumbaWarning",
                                  "this tests identity, since the elements cannot be compared: %S", value);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return status < 0 ? NULL : Py_NewRef(Py_NotImplemented);
}

/* A search of a list compares the array with each item, and must find it whatever those are. */
static PyObject *test_equality(PyObject *x, PyObject *y, int test)
{
    hd_py_intent intent = hd_py_find_intent();
    bool is_number = !hd_py_is_array(y) && !((hd_py_array *)x)->ndim;
    if (intent == HD_PY_CONTAINS && !is_number)
        Py_RETURN_NOTIMPLEMENTED;
    PyObject *mask = binary(&comparisons[test], x, y);
    if (!mask)
        return fall_back_to_identity(intent);
    if (hd_py_is_array(mask) && (!is_number || ((hd_py_array *)mask)->ndim))
        hd_py_note_equality((hd_py_array *)mask, (x == y) == (test == Py_EQ));
    return mask;
}

static PyObject *compare(PyObject *x, PyObject *y, int test)
{
    return test == Py_EQ || test == Py_NE ? test_equality(x, y, test) : binary(&comparisons[test], x, y);
}

void hd_py_array_add_operators(PyTypeObject *type)
{
    PyNumberMethods *slots = type->tp_as_number;
#define ADD_SLOT(slot, ufunc) slots->nb_##slot = slot##_slot;
#define ADD_BOTH_SLOTS(slot, ufunc) ADD_SLOT(slot, ufunc) slots->nb_inplace_##slot = slot##_in_place;
    IN_PLACE_OPERATORS(ADD_BOTH_SLOTS)
    UNARY_OPERATORS(ADD_SLOT)
    ADD_BOTH_SLOTS(power, power)
    ADD_SLOT(divmod, divmod)
    slots->nb_bool = hd_py_array_truth;
    type->tp_richcompare = compare;
    type->tp_hash = PyBaseObject_Type.tp_hash;
}
