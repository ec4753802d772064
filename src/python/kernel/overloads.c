/* The compiler's questions about overloads, which heddle/_overloads.py answers. */
#include "python/kernel/reader.h"

static const char registry[] = "heddle._overloads", static_types[] = "heddle._static_types";

static void append(hd_py_reader *reader, PyObject *list, PyObject *item)
{
    if (PyList_Append(list, item) < 0)
        hd_py_reader_fail(reader);
}

/* Takes over `arguments`, which is a new tuple. */
static PyObject *call(hd_py_reader *reader, const char *module, const char *name, PyObject *arguments)
{
    hd_py_keep(reader, arguments);
    return hd_py_keep(reader, PyObject_CallObject(hd_py_import(reader, module, name), arguments));
}

static PyObject *strings(hd_py_reader *reader, const hd_type *type)
{
    PyObject *list = hd_py_keep(reader, PyList_New(0));
    for (int i = 0; type && i < type->count; i++)
        append(reader, list,
               hd_py_keep(reader, PyUnicode_FromString(type->names ? type->names[i] : type->items[i]->text)));
    return hd_py_keep(reader, PyList_AsTuple(list));
}

/* As hd_py_type_object, but it tells all that is known when compiling. `parts` may be NULL. */
static PyObject *shown_type(hd_py_reader *reader, const hd_type *type, hd_inst *const *parts)
{
    type = hd_strong_type(reader->host.arena, type);
    bool constant = type->kind == HD_NUMBER && parts && hd_is_const(parts[0]);
    if (constant && type->scalar == HD_I64)
        return call(reader, static_types, "IntegerLiteral",
                    Py_BuildValue("(L)", (long long)parts[0]->number));
    if (constant && type->scalar == HD_BOOL)
        return call(reader, static_types, "BooleanLiteral",
                    Py_BuildValue("(O)", parts[0]->bits ? Py_True : Py_False));
    if (type->kind == HD_STRING)
        return call(reader, static_types, "StringLiteral", Py_BuildValue("(s)", type->text));
    if (type->kind == HD_DTYPE)
        return call(reader, static_types, "NumberClass",
                    PyTuple_Pack(1, hd_py_type_object(reader, type->element)));
    if (type->kind != HD_TUPLE)
        return hd_py_type_object(reader, type);
    PyObject *items = hd_py_keep(reader, PyList_New(0));
    for (int i = 0, at = 0; i < type->count; at += type->items[i++]->part_count)
        append(reader, items, shown_type(reader, type->items[i], parts ? parts + at : NULL));
    return type->names ? call(reader, registry, "named_tuple_of",
                              Py_BuildValue("OsO", items, type->text, strings(reader, type)))
                       : call(reader, static_types, "tuple_of", PyTuple_Pack(1, items));
}

/* An overload may register others, so the list can have grown since the last look. */
static void *find_entry(hd_host *host, const hd_type *callee)
{
    hd_py_reader *reader = (hd_py_reader *)host;
    while (reader->overloaded_types.count < PyList_GET_SIZE(reader->overloaded)) {
        PyObject *entry = PyList_GET_ITEM(reader->overloaded, reader->overloaded_types.count);
        const hd_type *type = hd_py_literal(reader, hd_py_get(reader, entry, "function")).type;
        HD_PUSH(host->arena, reader->overloaded_types, type);
    }
    HD_EACH (type, reader->overloaded_types)
        if (hd_type_equal(type, callee))
            return PyList_GET_ITEM(reader->overloaded, type_at);
    return NULL;
}

static hd_overload choose(hd_host *host, void *entry, const hd_type *arguments, hd_inst *const *parts,
                          const hd_type *names)
{
    hd_py_reader *reader = (hd_py_reader *)host;
    PyObject *shown = shown_type(reader, arguments, parts);
    PyObject *answer =
        call(reader, registry, "choose", PyTuple_Pack(3, entry, shown, strings(reader, names)));
    if (!PyUnicode_Check(answer))
        return (hd_overload){.function = hd_py_literal(reader, answer)};
    return (hd_overload){.reason = hd_py_text(reader, answer),
                         .needs_llvm = hd_py_get(reader, entry, "needs_llvm") == Py_True};
}

static hd_literal find_member(hd_host *host, const hd_type *type, const char *name, bool *is_method)
{
    hd_py_reader *reader = (hd_py_reader *)host;
    PyObject *found =
        call(reader, registry, "find_member", Py_BuildValue("Os", shown_type(reader, type, NULL), name));
    if (found == Py_None)
        return (hd_literal){0};
    *is_method = PyTuple_GET_ITEM(found, 1) == Py_True;
    return hd_py_literal(reader, PyTuple_GET_ITEM(found, 0));
}

int hd_py_offer_overloads(hd_py_reader *reader)
{
    PyObject *modules = PyImport_GetModuleDict();
    if (!PyDict_GetItemString(modules, registry) && !PyDict_GetItemString(modules, "numba.core.extending"))
        return 0;
    PyObject *module = PyImport_ImportModule(registry);
    PyObject *overloaded = module ? PyObject_CallMethod(module, "refresh", NULL) : NULL;
    int status = overloaded ? PyList_Append(reader->kept, overloaded) : -1;
    if (status == 0 && PyList_GET_SIZE(overloaded)) {
        reader->overloaded = overloaded;
        reader->host.overloaded = find_entry;
        reader->host.overload = choose;
        reader->host.member = find_member;
    }
    Py_XDECREF(overloaded);
    Py_XDECREF(module);
    return status;
}
