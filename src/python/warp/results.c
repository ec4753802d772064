/* The type that a Warp function returns for given arguments, from which wp.map makes its outputs. */
#include "python/warp/warp.h"

#include "python/kernel/kernel.h"

typedef struct {
    hd_py_reader reader;
    PyObject *capsules, *structs, *description;
    hd_signature signature;
} question;

static void read_arguments(void *context)
{
    question *q = context;
    int count = (int)PyTuple_GET_SIZE(q->capsules);
    const hd_type **types = HD_NEW(q->reader.host.arena, const hd_type *, count);
    for (int i = 0; i < count; i++)
        types[i] = hd_py_warp_type_in(PyTuple_GET_ITEM(q->capsules, i));
    q->signature.arguments = hd_compound_type(q->reader.host.arena, HD_TUPLE, count, types);
    q->reader.host.passes_captures = true;
}

static PyObject *find_struct(question *q, const hd_type *type)
{
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(q->structs); i++) {
        PyObject *class = PyList_GET_ITEM(q->structs, i);
        const hd_type *own = hd_py_warp_type_in(hd_py_probe(&q->reader, class, "_heddle_type"));
        if (own && hd_type_equal(own, type))
            return class;
    }
    return NULL;
}

/* Gives a number's name; the form, number and shape of a vector or its kin; a struct's class; a list for a
 * tuple; or None. */
static PyObject *describe(question *q, const hd_type *type)
{
    hd_py_reader *reader = &q->reader;
    PyObject *class = type->kind == HD_STRUCT ? find_struct(q, type) : NULL;
    if (class || type->kind == HD_NONE)
        return class ? class : Py_None;
    if (type->kind == HD_NUMBER)
        return hd_py_keep(reader, PyUnicode_FromString(hd_scalars[type->scalar].name));
    if (type->kind == HD_SHAPED)
        return hd_py_keep(reader,
                          Py_BuildValue(hd_is_matrix(type) ? "CO(iL)" : "CO(i)", type->layout,
                                        describe(q, type->element), hd_rows_of(type), (long long)type->size));
    if (type->kind != HD_TUPLE)
        hd_arena_fail(reader->host.arena, HD_ERR_TYPING,
                      "the function returns %s, which an array cannot hold",
                      hd_type_name(reader->host.arena, type));
    PyObject *items = hd_py_keep(reader, PyList_New(0));
    for (int i = 0; i < type->count; i++)
        if (PyList_Append(items, describe(q, type->items[i])) < 0)
            hd_py_reader_fail(reader);
    return items;
}

static void describe_result(void *context)
{
    question *q = context;
    q->description = describe(q, q->signature.result);
}

static hd_status ask(question *q, PyObject *function, hd_error *err)
{
    HD_TRY(hd_arena_run(q->reader.host.arena, read_arguments, q, err));
    HD_TRY(hd_check_function(&q->reader.host, function, &q->signature, err));
    return hd_arena_run(q->reader.host.arena, describe_result, q, err);
}

PyObject *hd_py_warp_result(PyObject *module, PyObject *args)
{
    question q = {0};
    hd_arena arena = {0};
    hd_error err;
    PyObject *function;
    if (!PyArg_ParseTuple(args, "O!O!O!", &hd_py_kernel_type, &function, &PyTuple_Type, &q.capsules,
                          &PyList_Type, &q.structs) ||
        hd_py_reader_open(&q.reader, &arena) < 0)
        return NULL;
    PyObject *result = ask(&q, function, &err) == HD_OK ? Py_NewRef(q.description) : hd_py_raise(&err);
    hd_py_reader_close(&q.reader);
    hd_arena_free(&arena);
    return result;
}
