/* Between the compiler's types and the objects of heddle.types, which has already translated numba's. */
#include "python/kernel/reader.h"

static bool is_a(hd_py_reader *reader, PyObject *object, const char *class_name)
{
    int answer = PyObject_IsInstance(object, hd_py_import(reader, "heddle.types", class_name));
    if (answer < 0)
        hd_py_reader_fail(reader);
    return answer;
}

static _Noreturn void refuse_type(hd_py_reader *reader, PyObject *type)
{
    hd_arena_fail(reader->host.arena, HD_ERR_UNSUPPORTED, "kernels do not support the type %s",
                  hd_py_text(reader, hd_py_keep(reader, PyObject_Str(type))));
}

static hd_scalar scalar_of(hd_py_reader *reader, PyObject *number)
{
    return hd_scalar_named(hd_py_text(reader, hd_py_get(reader, number, "name")));
}

/* NULL unless it is the type of an array's element, or of a vector. */
static const hd_type *find_value_type(hd_py_reader *reader, PyObject *type)
{
    if (scalar_of(reader, type) != HD_VOID)
        return hd_number_type(scalar_of(reader, type));
    if (is_a(reader, type, "VectorType")) {
        hd_scalar scalar = scalar_of(reader, hd_py_get(reader, type, "base_type"));
        int count = hd_py_int(reader, hd_py_get(reader, type, "num_elements"));
        return scalar != HD_VOID && count >= 1 && count <= 4
                   ? hd_vector_type(reader->host.arena, scalar, count)
                   : NULL;
    }
    PyObject *dtype = is_a(reader, type, "_Element") ? hd_py_get(reader, type, "dtype") : NULL;
    return dtype && PyArray_DescrCheck(dtype) ? hd_py_element_type((PyArray_Descr *)dtype) : NULL;
}

const hd_type *hd_py_read_type(hd_py_reader *reader, PyObject *type)
{
    PyObject *is_type =
        hd_py_keep(reader, PyObject_CallOneArg(hd_py_import(reader, "heddle.types", "_is_type"), type));
    PyObject *convert = hd_py_import(reader, "heddle.types", "_as_type");
    return is_type == Py_True
               ? find_value_type(reader, hd_py_keep(reader, PyObject_CallOneArg(convert, type)))
               : NULL;
}

static const hd_type *read_array(hd_py_reader *reader, PyObject *array)
{
    int axes = hd_py_int(reader, hd_py_get(reader, array, "ndim"));
    const hd_type *element = find_value_type(reader, hd_py_get(reader, array, "dtype"));
    if (axes < 0 || axes > HD_MAX_AXES || !element || !hd_is_element(element))
        refuse_type(reader, array);
    return hd_array_type(reader->host.arena, element, axes,
                         hd_py_text(reader, hd_py_get(reader, array, "layout"))[0],
                         hd_py_get(reader, array, "aligned") == Py_False);
}

/* `room` is the number of items that may still come. */
static const hd_type *read_type(hd_py_reader *reader, PyObject *type, int depth, int *room);

static const hd_type *read_tuple(hd_py_reader *reader, PyObject *sequence, int depth, int *room)
{
    hd_arena *arena = reader->host.arena;
    PyObject *tuple = hd_py_keep(reader, PySequence_Tuple(sequence));
    if (depth >= HD_MAX_NESTING || PyTuple_GET_SIZE(tuple) > *room)
        hd_arena_fail(arena, HD_ERR_UNSUPPORTED, "a signature may have %d items in all, nested %d deep",
                      HD_MAX_PARTS, HD_MAX_NESTING);
    int count = (int)PyTuple_GET_SIZE(tuple);
    *room -= count;
    const hd_type **items = HD_NEW(arena, const hd_type *, count);
    for (int i = 0; i < count; i++)
        items[i] = read_type(reader, PyTuple_GET_ITEM(tuple, i), depth + 1, room);
    return hd_compound_type(arena, HD_TUPLE, count, items);
}

static const hd_type *read_type(hd_py_reader *reader, PyObject *type, int depth, int *room)
{
    if (is_a(reader, type, "Array"))
        return read_array(reader, type);
    if (is_a(reader, type, "CPointer")) {
        const hd_type *element = find_value_type(reader, hd_py_get(reader, type, "dtype"));
        if (!element || !hd_is_element(element))
            refuse_type(reader, type);
        return hd_array_type(reader->host.arena, element, 1, HD_POINTER, false);
    }
    if (is_a(reader, type, "Tuple"))
        return read_tuple(reader, hd_py_get(reader, type, "types"), depth, room);
    if (is_a(reader, type, "Optional"))
        return hd_type_join(reader->host.arena, &hd_none_type,
                            read_type(reader, hd_py_get(reader, type, "type"), depth + 1, room));
    if (is_a(reader, type, "Weak"))
        return hd_weak_type(read_type(reader, hd_py_get(reader, type, "strong"), depth + 1, room));
    const hd_type *read = is_a(reader, type, "NoneType") ? &hd_none_type : find_value_type(reader, type);
    if (!read)
        refuse_type(reader, type);
    return read;
}

hd_signature hd_py_read_signature(hd_py_reader *reader, PyObject *signature)
{
    int room = HD_MAX_PARTS;
    hd_signature read = {.arguments = read_tuple(reader, hd_py_get(reader, signature, "args"), 0, &room)};
    PyObject *result = hd_py_get(reader, signature, "return_type");
    read.result = result == Py_None ? NULL : read_type(reader, result, 0, &room);
    return read;
}

static PyObject *member(hd_py_reader *reader, const char *name)
{
    return hd_py_import(reader, "heddle.types", name);
}

/* A type for which heddle.types has no class keeps only its name. */
static PyObject *opaque_object(hd_py_reader *reader, const hd_type *type)
{
    const char *name = hd_type_name(reader->host.arena, type);
    return hd_py_keep(reader, PyObject_CallFunction(member(reader, "Type"), "s", name));
}

static PyObject *element_object(hd_py_reader *reader, const hd_type *type)
{
    if (hd_is_warp_value(type))
        return opaque_object(reader, type);
    if (type->kind == HD_NUMBER)
        return member(reader, type->scalar == HD_BOOL ? "boolean" : hd_scalars[type->scalar].name);
    PyObject *dtype = hd_py_keep(reader, (PyObject *)hd_py_element_dtype(type));
    return hd_py_keep(reader, PyObject_CallOneArg(member(reader, "from_dtype"), dtype));
}

static PyObject *tuple_object(hd_py_reader *reader, const hd_type *type)
{
    PyObject *items = hd_py_keep(reader, PyList_New(0));
    for (int i = 0; i < type->count; i++)
        if (PyList_Append(items, hd_py_type_object(reader, type->items[i])) < 0)
            hd_py_reader_fail(reader);
    return hd_py_keep(reader, PyObject_CallOneArg(member(reader, "Tuple"), items));
}

PyObject *hd_py_type_object(hd_py_reader *reader, const hd_type *type)
{
    if (type->weak)
        return hd_py_keep(
            reader, PyObject_CallOneArg(member(reader, "Weak"),
                                        element_object(reader, hd_strong_type(reader->host.arena, type))));
    if (hd_is_element(type) || type->layout == HD_ELEMENT_ONLY)
        return element_object(reader, type->element ? type->element : type);
    if (type->layout == HD_POINTER)
        return hd_py_keep(
            reader, PyObject_CallOneArg(member(reader, "CPointer"), element_object(reader, type->element)));
    switch (type->kind) {
    case HD_VECTOR: return member(reader, type->text);
    case HD_OPTIONAL:
        return hd_py_keep(reader, PyObject_CallOneArg(member(reader, "Optional"),
                                                      hd_py_type_object(reader, type->items[1])));
    case HD_NONE: return member(reader, "none");
    case HD_TUPLE: return tuple_object(reader, type);
    case HD_ARRAY:
        return hd_py_keep(reader, PyObject_CallFunction(member(reader, "Array"), "OiCOO",
                                                        element_object(reader, type->element), type->count,
                                                        type->layout, Py_False,
                                                        type->unaligned ? Py_False : Py_True));
    default: return opaque_object(reader, type);
    }
}
