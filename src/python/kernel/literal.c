/* What a Python object is to a kernel. Only its value counts, never the name that led to it. */
#include "python/kernel/kernel.h"

#include <string.h>

hd_scalar hd_py_dtype_scalar(const PyArray_Descr *dtype)
{
    switch (dtype->type_num) {
    case NPY_BOOL: return HD_BOOL;
    case NPY_BYTE: return HD_I8;
    case NPY_SHORT: return HD_I16;
    case NPY_INT: return HD_I32;
    case NPY_LONG:
    case NPY_LONGLONG: return HD_I64;
    case NPY_UBYTE: return HD_U8;
    case NPY_USHORT: return HD_U16;
    case NPY_UINT: return HD_U32;
    case NPY_ULONG:
    case NPY_ULONGLONG: return HD_U64;
    case NPY_HALF: return HD_F16;
    case NPY_FLOAT: return HD_F32;
    case NPY_DOUBLE: return HD_F64;
    default: return HD_VOID;
    }
}

static hd_scalar python_integer(PyObject *object, uint64_t *bits)
{
    int overflow;
    *bits = (uint64_t)PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow <= 0)
        return overflow ? HD_VOID : PyBool_Check(object) ? HD_BOOL : HD_I64;
    *bits = PyLong_AsUnsignedLongLong(object);
    if (!PyErr_Occurred())
        return HD_U64;
    PyErr_Clear();
    return HD_VOID;
}

/* Takes over a new reference, which is NULL for an abstract class such as np.floating. */
static hd_scalar take_dtype(PyArray_Descr *dtype)
{
    if (!dtype) {
        PyErr_Clear();
        return HD_VOID;
    }
    hd_scalar scalar = hd_py_dtype_scalar(dtype);
    Py_DECREF(dtype);
    return scalar;
}

hd_scalar hd_py_number(PyObject *object, uint64_t *bits)
{
    if (PyLong_Check(object))
        return python_integer(object, bits);
    if (PyFloat_Check(object)) {
        *bits = hd_bits_of_real(HD_F64, PyFloat_AS_DOUBLE(object));
        return HD_F64;
    }
    hd_scalar scalar =
        PyArray_IsScalar(object, Generic) ? take_dtype(PyArray_DescrFromScalar(object)) : HD_VOID;
    if (scalar == HD_VOID)
        return HD_VOID;
    *bits = 0;
    PyArray_ScalarAsCtype(object, bits); /* the low bytes, wherever CUDA runs */
    if (!hd_is_float(scalar))
        *bits = hd_bits_of_integer(scalar, *bits);
    return scalar;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* "" unless the attribute is there, and is a string. */
static const char *find_text(hd_py_reader *reader, PyObject *object, const char *attribute)
{
    PyObject *value = hd_py_probe(reader, object, attribute);
    return value && PyUnicode_Check(value) ? hd_py_text(reader, value) : "";
}

/* NumPy's classes and dtypes name a number type, and so do heddle's and numba's type objects. */
static hd_scalar scalar_named_by(hd_py_reader *reader, PyObject *object)
{
    if (PyArray_DescrCheck(object))
        return hd_py_dtype_scalar((PyArray_Descr *)object);
    if (PyType_Check(object)) {
        bool is_numpy = PyType_IsSubtype((PyTypeObject *)object, &PyGenericArrType_Type);
        return is_numpy ? take_dtype(PyArray_DescrFromTypeObject(object)) : HD_VOID;
    }
    const char *module = find_text(reader, (PyObject *)Py_TYPE(object), "__module__");
    if (strcmp(module, "heddle.types") != 0 && !starts_with(module, "numba."))
        return HD_VOID;
    return hd_scalar_named(find_text(reader, object, "name"));
}

/* The name that the compiler's tables would know it by, if it is written in C or is one of our intrinsics. */
static const char *builtin_name(hd_py_reader *reader, PyObject *object)
{
    hd_arena *arena = reader->host.arena;
    if (strcmp(Py_TYPE(object)->tp_name, "numpy.ufunc") == 0)
        return hd_format(arena, "numpy.%s", find_text(reader, object, "__name__"));
    if (PyType_Check(object) && !PyType_HasFeature((PyTypeObject *)object, Py_TPFLAGS_HEAPTYPE))
        return hd_format(arena, "%s", ((PyTypeObject *)object)->tp_name);
    if (PyCFunction_Check(object)) {
        const char *module = find_text(reader, object, "__module__");
        const char *name = find_text(reader, object, "__qualname__");
        return !module[0] || strcmp(module, "builtins") == 0 ? name : hd_format(arena, "%s.%s", module, name);
    }
    const char *name = find_text(reader, object, "_heddle_builtin");
    return name[0] ? name : NULL;
}

/* What read_function takes, or NULL. numba's dispatchers keep their function in `py_func`. */
static PyObject *function_handle(hd_py_reader *reader, PyObject *object)
{
    if (PyFunction_Check(object) || PyObject_TypeCheck(object, &hd_py_kernel_type))
        return object;
    PyObject *inner = hd_py_probe(reader, object, "py_func");
    return inner && PyFunction_Check(inner) ? inner : NULL;
}

static const char *describe_object(hd_py_reader *reader, PyObject *object)
{
    hd_arena *arena = reader->host.arena;
    if (PyLong_Check(object))
        return "an integer of more than 64 bits";
    if (PyArray_Check(object) || Py_IS_TYPE(object, &hd_py_array_type))
        return "a captured array";
    if (PyType_Check(object))
        return hd_format(arena, "the class %s", ((PyTypeObject *)object)->tp_name);
    if (PyModule_Check(object))
        return hd_format(arena, "the module %s", find_text(reader, object, "__name__"));
    const char *name = find_text(reader, object, "_heddle_namespace");
    return name[0] ? name : hd_format(arena, "a Python %s", Py_TYPE(object)->tp_name);
}

static const hd_type *opaque_type(hd_py_reader *reader, PyObject *object)
{
    return hd_static_type(reader->host.arena, HD_OBJECT, describe_object(reader, object), object);
}

static const hd_type *static_type(hd_py_reader *reader, PyObject *object)
{
    hd_arena *arena = reader->host.arena;
    if (object == Py_None || object == Py_Ellipsis)
        return object == Py_None ? &hd_none_type : &hd_ellipsis_type;
    if (PyUnicode_Check(object))
        return hd_static_type(arena, HD_STRING, hd_py_text(reader, object), NULL);
    if (PyModule_Check(object))
        return opaque_type(reader, object);
    if (PyExceptionClass_Check(object)) {
        const char *name = hd_py_fault_class_name(object);
        if (!name)
            hd_py_reader_fail(reader);
        return hd_static_type(arena, HD_EXCEPTION, hd_format(arena, "%s", name), NULL);
    }
    PyObject *handle = function_handle(reader, object);
    if (handle)
        return hd_static_type(arena, HD_FUNCTION, find_text(reader, handle, "__name__"), handle);
    hd_scalar scalar = scalar_named_by(reader, object);
    if (scalar != HD_VOID)
        return hd_dtype_type(arena, scalar);
    const char *builtin = builtin_name(reader, object);
    return builtin ? hd_static_type(arena, HD_BUILTIN, builtin, NULL) : opaque_type(reader, object);
}

typedef struct {
    hd_py_reader *reader;
    HD_LIST(uint64_t) bits;
    int item_count;
} flattening;

/* NULL if the object has too many items, or nests too deep. */
static const hd_type *flatten(flattening *f, PyObject *object, int depth);

static const hd_type *flatten_items(flattening *f, hd_kind kind, Py_ssize_t count, PyObject *const *items,
                                    int depth)
{
    hd_arena *arena = f->reader->host.arena;
    if (depth >= HD_MAX_NESTING || count >= HD_MAX_PARTS - f->item_count)
        return NULL;
    f->item_count += (int)count;
    const hd_type **types = HD_NEW(arena, const hd_type *, count);
    for (int i = 0; i < count; i++) {
        types[i] = flatten(f, items[i], depth + 1);
        if (!types[i])
            return NULL;
    }
    return hd_compound_type(arena, kind, (int)count, types);
}

static const hd_type *flatten(flattening *f, PyObject *object, int depth)
{
    uint64_t bits;
    hd_scalar scalar = hd_py_number(object, &bits);
    if (scalar != HD_VOID) {
        HD_PUSH(f->reader->host.arena, f->bits, bits);
        return hd_number_type(scalar);
    }
    if (PySlice_Check(object)) {
        const PySliceObject *slice = (PySliceObject *)object;
        return flatten_items(f, HD_SLICE, 3, (PyObject *[]){slice->start, slice->stop, slice->step}, depth);
    }
    /* A named tuple stays an object, so that its fields can be read. */
    if (PyTuple_CheckExact(object) || (PyTuple_Check(object) && !hd_py_probe(f->reader, object, "_fields")))
        return flatten_items(f, HD_TUPLE, PyTuple_GET_SIZE(object), PySequence_Fast_ITEMS(object), depth);
    return static_type(f->reader, object);
}

hd_literal hd_py_literal(hd_py_reader *reader, PyObject *object)
{
    flattening f = {.reader = reader};
    const hd_type *type = flatten(&f, object, 0);
    if (!type)
        type = hd_static_type(reader->host.arena, HD_OBJECT, "a tuple that is too long or nests too deep",
                              object);
    return (hd_literal){type, f.bits.at};
}
