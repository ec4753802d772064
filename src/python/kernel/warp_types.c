/* Warp's types as the compiler's, and what a Warp function's decorator says about it. */
#include "python/kernel/warp_types.h"

#include <string.h>

static const char capsule_name[] = "heddle.type";
static hd_arena arena;
struct hd_py_warp_names hd_py_warp_names;

/* A capsule is known by the address of its name, which is quicker than by the text; its context is the type.
 */
const hd_type *hd_py_warp_type_in(PyObject *capsule)
{
    return capsule && PyCapsule_CheckExact(capsule) && PyCapsule_GetName(capsule) == capsule_name
               ? PyCapsule_GetContext(capsule)
               : NULL;
}

PyObject *hd_py_warp_member(PyObject *object, PyObject *name)
{
    PyObject *found = _PyType_Lookup(Py_TYPE(object), name);
    if (!found || !Py_IS_TYPE(found, &PyMemberDescr_Type))
        return Py_XNewRef(found);
    PyObject *value = PyMemberDescr_Type.tp_descr_get(found, object, NULL);
    if (!value)
        PyErr_Clear();
    return value;
}

const hd_type *hd_py_warp_type_of(PyObject *value)
{
    PyObject *capsule = hd_py_warp_member(value, hd_py_warp_names.type);
    const hd_type *type = hd_py_warp_type_in(capsule);
    Py_XDECREF(capsule);
    return type;
}

typedef struct {
    hd_arena arena;
    const hd_type *type;
    PyObject *name;
} naming;

static void name_type(void *context)
{
    naming *n = context;
    const hd_type *type = n->type;
    n->name = type->kind != HD_ARRAY
                  ? PyUnicode_FromString(hd_type_name(&n->arena, type))
                  : PyUnicode_FromFormat("array(dtype=%s, ndim=%d)", hd_type_name(&n->arena, type->element),
                                         type->count);
}

PyObject *hd_py_warp_type_name(const hd_type *type)
{
    naming n = {.type = type};
    hd_error err;
    hd_status status = hd_arena_run(&n.arena, name_type, &n, &err);
    hd_arena_free(&n.arena);
    return status == HD_OK ? n.name : hd_py_raise(&err);
}

static int read_type(PyObject *capsule, void *type)
{
    *(const hd_type **)type = PyCapsule_GetPointer(capsule, capsule_name);
    return *(const hd_type **)type != NULL;
}

typedef struct {
    const char *form;
    PyObject *details;
    const hd_type *made; /* NULL if Python raised */
} making;

static const hd_type *make_struct(PyObject *details)
{
    const char *name;
    long long size;
    PyObject *given;
    if (!PyArg_ParseTuple(details, "sLO!", &name, &size, &PyTuple_Type, &given))
        return NULL;
    hd_field *fields = HD_NEW(&arena, hd_field, PyTuple_GET_SIZE(given));
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(given); i++) {
        long long offset;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(given, i), "sO&L", &fields[i].name, read_type, &fields[i].type,
                              &offset))
            return NULL;
        fields[i].name = hd_format(&arena, "%s", fields[i].name);
        fields[i].offset = offset;
    }
    return hd_struct_type(&arena, hd_format(&arena, "%s", name), (int)PyTuple_GET_SIZE(given), fields, size);
}

static void make(void *context)
{
    making *m = context;
    const hd_type *element;
    const char *text;
    int rows, columns = 0;
    if (strcmp(m->form, "struct") == 0)
        m->made = make_struct(m->details);
    else if (strcmp(m->form, "scalar") == 0)
        m->made = PyArg_ParseTuple(m->details, "s", &text) ? hd_number_type(hd_scalar_named(text)) : NULL;
    else if (strcmp(m->form, "wildcard") == 0)
        m->made = PyArg_ParseTuple(m->details, "s", &text) ? hd_wildcard_type(&arena, text) : NULL;
    else if (PyArg_ParseTuple(m->details, "O&i|i", read_type, &element, &rows, &columns))
        m->made = strcmp(m->form, "array") == 0 ? hd_array_type(&arena, element, rows, 'A', false)
                                                : hd_shaped_type(&arena, m->form[0], element, rows, columns);
}

/* heddle.warp has checked the details. */
static PyObject *warp_type(PyObject *module, PyObject *args)
{
    making m = {0};
    hd_error err;
    if (!PyArg_ParseTuple(args, "sO!", &m.form, &PyTuple_Type, &m.details))
        return NULL;
    if (hd_arena_run(&arena, make, &m, &err) != HD_OK)
        return hd_py_raise(&err);
    PyObject *capsule = m.made ? PyCapsule_New((void *)m.made, capsule_name, NULL) : NULL;
    if (capsule)
        PyCapsule_SetContext(capsule, (void *)m.made);
    return capsule;
}

static PyObject *warp_type_matches(PyObject *module, PyObject *args)
{
    const hd_type *pattern, *type;
    return PyArg_ParseTuple(args, "O&O&", read_type, &pattern, read_type, &type)
               ? PyBool_FromLong(hd_type_matches(pattern, type))
               : NULL;
}

PyMethodDef hd_py_warp_type_makers[] = {
    {"_warp_type", warp_type, METH_VARARGS, "A capsule around a new type of that form."},
    {"_warp_type_matches", warp_type_matches, METH_VARARGS, "Whether a pattern stands for a type."},
    {0},
};

/* The fields are those of heddle.library._warp.primitives.Dialect. */
void hd_py_read_dialect(hd_py_reader *reader, PyObject *function, const char *library, hd_code *code)
{
    PyObject *said = hd_py_probe(reader, function, "_heddle_warp"), *annotations, *earlier;
    code->warp = said || strstr(library, "._warp");
    if (!said)
        return;
    unsigned long long references;
    int takes_dim, verifies_floats;
    if (!PyArg_ParseTuple(said, "O!KOpp", &PyTuple_Type, &annotations, &references, &earlier, &takes_dim,
                          &verifies_floats))
        hd_py_reader_fail(reader);
    code->references = references;
    code->takes_dim = takes_dim;
    code->verifies_floats = verifies_floats;
    if (PyTuple_GET_SIZE(annotations) != code->parameter_count)
        return;
    const hd_type **types = HD_NEW(reader->host.arena, const hd_type *, code->parameter_count);
    for (int i = 0; i < code->parameter_count; i++)
        if (!read_type(PyTuple_GET_ITEM(annotations, i), (void *)&types[i]))
            hd_py_reader_fail(reader);
    code->annotations = hd_compound_type(reader->host.arena, HD_TUPLE, code->parameter_count, types);
    code->earlier_overload = PyFunction_Check(earlier) ? earlier : NULL;
}

static int read_shaped(const hd_type *type, PyObject *object, uint64_t *bits)
{
    PyObject *given =
        hd_py_warp_type_of(object) ? PyObject_GetAttr(object, hd_py_warp_names.storage) : Py_NewRef(object);
    bool ready = given && PyArray_CheckExact(given) && PyArray_ISCARRAY_RO((PyArrayObject *)given) &&
                 hd_py_element_type(PyArray_DESCR((PyArrayObject *)given)) == type->element;
    /* NumPy may have no conversion to bfloat16, so that goes by way of float32. */
    hd_scalar read = !ready && type->scalar == HD_BF16 ? HD_F32 : type->scalar;
    if (given && !ready) {
        PyArray_Descr *dtype = hd_py_element_dtype(hd_number_type(read));
        Py_SETREF(given,
                  dtype ? PyArray_FromAny(given, dtype, 0, 0, NPY_ARRAY_CARRAY_RO | NPY_ARRAY_FORCECAST, NULL)
                        : NULL);
    }
    if (!given) {
        if (PyErr_ExceptionMatches(PyExc_TypeError) || PyErr_ExceptionMatches(PyExc_ValueError))
            PyErr_Clear();
        return PyErr_Occurred() ? -1 : 0;
    }
    PyArrayObject *array = (PyArrayObject *)given;
    size_t size = (size_t)hd_scalars[read].size, step = PyArray_NDIM(array) ? size : 0;
    bool fits = object != Py_None && (!step || PyArray_SIZE(array) == type->count);
    for (int i = 0; fits && i < type->count; i++) {
        bits[i] = 0;
        memcpy(&bits[i], PyArray_BYTES(array) + (size_t)i * step, size);
        bits[i] = hd_is_float(type->scalar) ? bits[i] : hd_bits_of_integer(type->scalar, bits[i]);
        bits[i] = read == type->scalar ? bits[i] : hd_bits_convert(read, type->scalar, bits[i]);
    }
    Py_DECREF(given);
    return fits;
}

int hd_py_warp_read_numbers(const hd_type *type, PyObject *object, uint64_t *bits)
{
    if (type->kind == HD_SHAPED)
        return read_shaped(type, object, bits);
    uint64_t given[2];
    const hd_type *own = hd_py_scalar(object, given);
    if (!own || own->kind != HD_NUMBER || (hd_is_float(own->scalar) && hd_is_integer(type->scalar)))
        return 0;
    *bits = hd_bits_convert(own->scalar, type->scalar, given[0]);
    return 1;
}

/* False for a struct that holds an array. */
static bool read_constant(hd_py_reader *reader, const hd_type *type, PyObject *object, uint64_t *bits)
{
    if (type->kind != HD_STRUCT) {
        int read = type->kind == HD_ARRAY ? 0 : hd_py_warp_read_numbers(type, object, bits);
        if (read < 0)
            hd_py_reader_fail(reader);
        return read;
    }
    for (int i = 0; i < type->count; bits += type->items[i++]->part_count)
        if (!read_constant(reader, type->items[i], hd_py_get(reader, object, type->names[i]), bits))
            return false;
    return true;
}

hd_literal hd_py_warp_literal(hd_py_reader *reader, PyObject *object)
{
    hd_arena *own = reader->host.arena;
    const hd_type *type =
        PyType_Check(object)
            ? hd_py_warp_type_in(_PyType_Lookup((PyTypeObject *)object, hd_py_warp_names.type))
            : hd_py_warp_type_of(object);
    if (!type || type->kind == HD_ARRAY || hd_is_pattern(type))
        return (hd_literal){0};
    if (PyType_Check(object))
        return (hd_literal){.type = hd_dtype_type(own, type)};
    uint64_t *bits = HD_NEW(own, uint64_t, type->part_count);
    return read_constant(reader, type, object, bits) ? (hd_literal){type, bits} : (hd_literal){0};
}
