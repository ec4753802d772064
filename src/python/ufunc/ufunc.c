/* The Ufunc type, and its bindings: which loop serves which types of operands. */
#include "python/ufunc/ufunc.h"

#include <string.h>

int hd_py_call_fail(const hd_py_call *call, PyObject *type, int operand, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *message = PyUnicode_FromFormatV(format, values);
    va_end(values);
    PyObject *whole =
        message ? PyObject_CallMethod((PyObject *)call->ufunc, "_complaint", "iO", operand, message) : NULL;
    if (whole)
        PyErr_SetObject(type, whole);
    Py_XDECREF(whole);
    Py_XDECREF(message);
    return -1;
}

/* Most dtypes are unique objects, but each datetime array may have its own. */
static bool is_same_type(PyObject *a, PyObject *b)
{
    if (a == b || !PyArray_DescrCheck(a) || !PyArray_DescrCheck(b))
        return a == b;
    PyArray_Descr *first = (PyArray_Descr *)a, *second = (PyArray_Descr *)b;
    return first->type_num == second->type_num && PyArray_EquivTypes(first, second);
}

static bool serves(const hd_py_ufunc_binding *binding, const hd_py_call *call)
{
    const hd_py_call_key *a = &binding->key, *b = &call->key;
    if (a->count != b->count || a->casting != b->casting || !is_same_type(a->dtype, b->dtype))
        return false;
    for (int k = 0; k < a->count; k++)
        if (a->origins[k] != b->origins[k] || a->digits[k] != b->digits[k] ||
            !is_same_type(a->types[k], b->types[k]))
            return false;
    size_t length_bytes = binding->shaped ? (size_t)call->ufunc->dimension_count * sizeof *call->lengths : 0;
    return memcmp(binding->lengths, call->lengths, length_bytes) == 0;
}

static PyObject *ask_for_loop(const hd_py_call *call)
{
    const hd_py_call_key *key = &call->key;
    int dimension_count = call->ufunc->dimension_count;
    PyObject *operands = PyTuple_New(key->count), *lengths = PyTuple_New(dimension_count);
    for (int k = 0; operands && k < key->count; k++)
        PyTuple_SET_ITEM(operands, k, Py_BuildValue("Oii", key->types[k], key->origins[k], key->digits[k]));
    for (int i = 0; lengths && i < dimension_count; i++)
        PyTuple_SET_ITEM(lengths, i, PyLong_FromLongLong(call->lengths[i]));
    PyObject *answer = PyErr_Occurred() ? NULL
                                        : PyObject_CallMethod((PyObject *)call->ufunc, "_bind", "OOOO",
                                                              operands, key->dtype, key->casting, lengths);
    Py_XDECREF(operands);
    Py_XDECREF(lengths);
    return answer;
}

static const hd_py_ufunc_binding *add_binding(const hd_py_call *call, PyObject *answer)
{
    PyObject *loop, *dtypes, *finish = NULL;
    int shaped;
    if (!PyArg_ParseTuple(answer, "O!O!p|O!", &hd_py_loop_type, &loop, &PyTuple_Type, &dtypes, &shaped,
                          &hd_py_loop_type, &finish))
        return NULL;
    hd_py_ufunc_binding *binding = PyMem_Malloc(sizeof *binding);
    if (!binding)
        return (hd_py_ufunc_binding *)PyErr_NoMemory();
    *binding = (hd_py_ufunc_binding){call->ufunc->bindings,
                                     call->key,
                                     (hd_py_loop *)Py_NewRef(loop),
                                     (hd_py_loop *)Py_XNewRef(finish),
                                     Py_NewRef(dtypes),
                                     .shaped = shaped};
    memcpy(binding->lengths, call->lengths, (size_t)call->ufunc->dimension_count * sizeof *call->lengths);
    Py_INCREF(call->key.dtype);
    Py_INCREF(call->key.casting);
    for (int k = 0; k < call->key.count; k++)
        Py_INCREF(call->key.types[k]);
    return call->ufunc->bindings = binding;
}

const hd_py_ufunc_binding *hd_py_ufunc_bind(const hd_py_call *call)
{
    const hd_py_ufunc_binding *binding = call->ufunc->bindings;
    while (binding && !serves(binding, call))
        binding = binding->next;
    PyObject *answer = binding ? NULL : ask_for_loop(call);
    binding = answer ? add_binding(call, answer) : binding;
    Py_XDECREF(answer);
    return binding;
}

/* `axes` has a byte for each operand, and `dimensions` one for each of their core axes. */
static PyObject *ufunc_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"output_count", "axes",         "dimensions", "lengths", "optional",
                            "general",      "host_threads", "debug",      NULL};
    hd_py_ufunc read = {.call = hd_py_ufunc_call};
    const char *axes, *dimensions;
    Py_ssize_t count, axis_count;
    PyObject *lengths;
    int general, debug;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "iy#y#O!Ipip:Ufunc", names, &read.output_count, &axes,
                                     &count, &dimensions, &axis_count, &PyTuple_Type, &lengths,
                                     &read.optional, &general, &read.host_threads, &debug))
        return NULL;
    if (count >= HD_MAX_OPERANDS || axis_count > HD_MAX_CORE_AXES || PyTuple_GET_SIZE(lengths) > axis_count)
        return PyErr_Format(PyExc_ValueError, "a ufunc may have %d operands, with %d core axes in all",
                            HD_MAX_OPERANDS - 1, HD_MAX_CORE_AXES);
    read.input_count = (int)count - read.output_count;
    read.dimension_count = (int)PyTuple_GET_SIZE(lengths);
    read.general = general;
    read.debug = debug;
    memcpy(read.core_axes, axes, (size_t)count);
    memcpy(read.dimensions, dimensions, (size_t)axis_count);
    for (int k = 0; k < count; k++)
        read.first_axis[k + 1] = (uint8_t)(read.first_axis[k] + read.core_axes[k]);
    for (int i = 0; i < read.dimension_count; i++) {
        PyObject *length = PyTuple_GET_ITEM(lengths, i);
        read.lengths[i] = length == Py_None ? HD_UNKNOWN : PyLong_AsLongLong(length);
    }
    hd_py_ufunc *self = PyErr_Occurred() ? NULL : (hd_py_ufunc *)type->tp_alloc(type, 0);
    if (self) {
        read.ob_base = self->ob_base;
        *self = read;
    }
    return (PyObject *)self;
}

/* Nothing in a binding leads back to the ufunc, so the collector need not see them. */
static void ufunc_free(PyObject *object)
{
    hd_py_ufunc *self = (hd_py_ufunc *)object;
    while (self->bindings) {
        hd_py_ufunc_binding *binding = self->bindings;
        self->bindings = binding->next;
        for (int k = 0; k < binding->key.count; k++)
            Py_DECREF(binding->key.types[k]);
        Py_DECREF(binding->key.dtype);
        Py_DECREF(binding->key.casting);
        Py_DECREF(binding->loop);
        Py_XDECREF(binding->finish);
        Py_DECREF(binding->dtypes);
        PyMem_Free(binding);
    }
    Py_TYPE(object)->tp_free(object);
}

static PyMethodDef methods[] = {
    {"outer", HD_METHOD(hd_py_ufunc_outer), METH_FASTCALL | METH_KEYWORDS,
     "outer($self, a, b, /, **options)\n--\n\nApplies the function to each element of `a` with each of `b`."},
    {"reduce", HD_METHOD(hd_py_ufunc_reduce), METH_VARARGS | METH_KEYWORDS,
     "reduce($self, array, axis=0, dtype=None, out=None, keepdims=False, initial=None, where=True, *, "
     "stream=0)\n--\n\n"
     "Folds the array along some axes, as NumPy does. A result with no axes is a NumPy scalar."},
    {0},
};

static PyTypeObject ufunc_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "heddle._core.Ufunc",
    .tp_doc = "The calls of a ufunc or a gufunc. A subclass chooses the types.",
    .tp_basicsize = sizeof(hd_py_ufunc),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(hd_py_ufunc, call),
    .tp_call = PyVectorcall_Call,
    .tp_new = ufunc_new,
    .tp_dealloc = ufunc_free,
    .tp_methods = methods,
};

int hd_py_add_ufunc(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_infer_result", hd_py_infer_result, METH_VARARGS, "The type that a function of elements returns."},
        {0}};
    if (PyModule_AddType(module, &hd_py_loop_type) < 0 || PyModule_AddType(module, &ufunc_type) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
