/* The compiler's questions about a function: its parameters, what its names mean, and its source. */
#include "python/kernel/kernel.h"

#include <limits.h>
#include <string.h>

static const char library[] = "heddle.library.";

void hd_py_reader_fail(hd_py_reader *reader)
{
    hd_arena_fail(reader->host.arena, HD_ERR_HOST, "Python raised an exception");
}

PyObject *hd_py_keep(hd_py_reader *reader, PyObject *object)
{
    bool kept = object && PyList_Append(reader->kept, object) == 0;
    Py_XDECREF(object);
    if (!kept)
        hd_py_reader_fail(reader);
    return object;
}

PyObject *hd_py_get(hd_py_reader *reader, PyObject *object, const char *attribute)
{
    return hd_py_keep(reader, PyObject_GetAttrString(object, attribute));
}

static PyObject *keep_unless(hd_py_reader *reader, PyObject *object, PyObject *absence)
{
    if (object || !PyErr_ExceptionMatches(absence))
        return hd_py_keep(reader, object);
    PyErr_Clear();
    return NULL;
}

PyObject *hd_py_probe(hd_py_reader *reader, PyObject *object, const char *attribute)
{
    return keep_unless(reader, PyObject_GetAttrString(object, attribute), PyExc_Exception);
}

static PyObject *find_item(hd_py_reader *reader, PyObject *mapping, const char *key)
{
    return mapping ? keep_unless(reader, PyMapping_GetItemString(mapping, key), PyExc_KeyError) : NULL;
}

static PyObject *frozen_key(hd_py_reader *reader, PyObject *owner, const char *name)
{
    return hd_py_keep(reader, Py_BuildValue("(Ny)", PyLong_FromVoidPtr(owner), name));
}

PyObject *hd_py_recall(hd_py_reader *reader, PyObject *owner, const char *name)
{
    PyObject *entry = reader->frozen ? PyDict_GetItem(reader->frozen, frozen_key(reader, owner, name)) : NULL;
    return entry ? hd_py_keep(reader, Py_NewRef(PyTuple_GET_ITEM(entry, 1))) : NULL;
}

/* The entry holds the owner too, so that no other object gets its address. */
PyObject *hd_py_freeze(hd_py_reader *reader, PyObject *owner, const char *name, PyObject *value)
{
    if (reader->frozen && value &&
        PyDict_SetItem(reader->frozen, frozen_key(reader, owner, name),
                       hd_py_keep(reader, PyTuple_Pack(2, owner, value))) < 0)
        hd_py_reader_fail(reader);
    return value;
}

/* NULL if there is no such attribute. */
static PyObject *find_attribute(hd_py_reader *reader, PyObject *object, const char *name)
{
    PyObject *known = hd_py_recall(reader, object, name);
    return known ? known
                 : hd_py_freeze(
                       reader, object, name,
                       keep_unless(reader, PyObject_GetAttrString(object, name), PyExc_AttributeError));
}

/* NULL if there is no such item. */
static PyObject *find_frozen_item(hd_py_reader *reader, PyObject *mapping, const char *key, PyObject *absence)
{
    const char *name = reader->frozen ? hd_format(reader->host.arena, "[%s]", key) : key;
    PyObject *known = hd_py_recall(reader, mapping, name);
    return known ? known
                 : hd_py_freeze(reader, mapping, name,
                                keep_unless(reader, PyMapping_GetItemString(mapping, key), absence));
}

PyObject *hd_py_import(hd_py_reader *reader, const char *module, const char *attribute)
{
    return hd_py_get(reader, hd_py_keep(reader, PyImport_ImportModule(module)), attribute);
}

const char *hd_py_text(hd_py_reader *reader, PyObject *string)
{
    /* The name of a file may hold lone surrogates. */
    PyObject *bytes = hd_py_keep(reader, PyUnicode_AsEncodedString(string, "utf-8", "backslashreplace"));
    return hd_copy(reader->host.arena, PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes) + 1);
}

int hd_py_int(hd_py_reader *reader, PyObject *integer)
{
    int overflow;
    long value = PyLong_AsLongAndOverflow(integer, &overflow);
    value = overflow ? overflow * LONG_MAX : value;
    if (value == -1 && PyErr_Occurred())
        hd_py_reader_fail(reader);
    return value < INT_MIN ? INT_MIN : value > INT_MAX ? INT_MAX : (int)value;
}

static hd_literal literal_or_nothing(hd_py_reader *reader, PyObject *object)
{
    return object ? hd_py_literal(reader, object) : (hd_literal){0};
}

/* A handle is a Python function, or a Kernel, which adds options to one. */
static PyFunctionObject *function_of(void *handle)
{
    return (PyFunctionObject *)(PyFunction_Check((PyObject *)handle) ? handle
                                                                     : ((hd_py_kernel *)handle)->function);
}

static const hd_literal *read_defaults(hd_py_reader *reader, PyObject *function, const hd_code *code)
{
    hd_literal *defaults = HD_NEW(reader->host.arena, hd_literal, code->parameter_count);
    PyObject *last = find_attribute(reader, function, "__defaults__");
    PyObject *named = find_attribute(reader, function, "__kwdefaults__");
    Py_ssize_t first = code->positional_count - (last == Py_None ? 0 : PyTuple_GET_SIZE(last));
    for (int i = 0; i < code->parameter_count; i++)
        if (i >= code->positional_count && named != Py_None)
            defaults[i] = literal_or_nothing(
                reader, find_frozen_item(reader, named, code->locals.at[i], PyExc_KeyError));
        else if (i >= first && i < code->positional_count)
            defaults[i] = hd_py_literal(reader, PyTuple_GET_ITEM(last, i - first));
    return defaults;
}

static void read_options(hd_py_reader *reader, const hd_py_kernel *kernel, hd_code *code)
{
    code->debug = kernel->debug;
    code->check = kernel->check;
    code->allows_global_races = kernel->allows_global_races;
    code->fastmath = kernel->fastmath;
    code->weak_floats = kernel->weak_floats;
    code->chooses_floats = kernel->chooses_floats;
    if (kernel->link)
        hd_py_add_links(reader, hd_py_keep(reader, Py_NewRef(kernel->link)));
    reader->forbids_fusing |= !kernel->fma;
    PyObject *declared = kernel->declared ? hd_py_keep(reader, Py_NewRef(kernel->declared)) : NULL;
    for (Py_ssize_t i = 0; declared && i < PyTuple_GET_SIZE(declared); i++)
        HD_PUSH(reader->host.arena, code->signatures,
                hd_py_read_signature(reader, PyTuple_GET_ITEM(declared, i)));
}

static PyObject *read_derivative(hd_py_reader *reader, PyObject *function)
{
    PyObject *attributes = ((PyFunctionObject *)function)->func_dict;
    PyObject *found = find_item(reader, attributes, "_heddle_derivative");
    return found && (PyFunction_Check(found) || PyObject_TypeCheck(found, &hd_py_kernel_type)) ? found : NULL;
}

static const hd_code *read_function(hd_host *host, void *handle)
{
    hd_py_reader *reader = (hd_py_reader *)host;
    PyObject *function = (PyObject *)function_of(handle);
    PyCodeObject *bytecode = (PyCodeObject *)find_attribute(reader, function, "__code__");
    hd_code *code = HD_NEW(host->arena, hd_code, 1);
    *code = (hd_code){.handle = handle,
                      .place = {hd_py_text(reader, bytecode->co_filename),
                                hd_py_text(reader, hd_py_get(reader, function, "__name__")),
                                bytecode->co_firstlineno, -1, -1},
                      .positional_count = bytecode->co_argcount,
                      .parameter_count = bytecode->co_argcount + bytecode->co_kwonlyargcount,
                      .has_star = (bytecode->co_flags & CO_VARARGS) != 0};
    PyObject *module = find_item(reader, PyFunction_GET_GLOBALS(function), "__name__");
    const char *home = module && PyUnicode_Check(module) ? hd_py_text(reader, module) : "";
    code->internal =
        strncmp(home, library, strlen(library)) == 0 || strcmp(home, "heddle.cuda.libdevice") == 0;
    code->for_host =
        !code->internal && handle == function && strncmp(home, "heddle.", strlen("heddle.")) == 0;
    hd_py_read_dialect(reader, function, code->internal ? home : "", code);
    hd_py_read_bytecode(reader, bytecode, PyFunction_GET_GLOBALS(function), code);
    code->defaults = read_defaults(reader, function, code);
    if (handle != function)
        read_options(reader, handle, code);
    code->derivative = read_derivative(reader, function);
    return code;
}

static PyObject *find_cell(hd_py_reader *reader, PyObject *closure, int index)
{
    PyObject *value =
        closure && index < PyTuple_GET_SIZE(closure) ? PyCell_GET(PyTuple_GET_ITEM(closure, index)) : NULL;
    return value ? hd_py_keep(reader, Py_NewRef(value)) : NULL;
}

static PyObject *find_name(hd_py_reader *reader, const hd_code *code, const hd_step *step)
{
    PyFunctionObject *function = function_of(code->handle);
    PyObject *value = step->kind == HD_STEP_GLOBAL ? find_item(reader, function->func_globals, step->name)
                                                   : find_cell(reader, function->func_closure, step->arg);
    if (!value && step->kind == HD_STEP_GLOBAL)
        value = find_item(reader, function->func_builtins, step->name);
    if (!value && step->kind == HD_STEP_GLOBAL && code->warp) /* its builtins need no `wp.` */
        value = hd_py_probe(reader, hd_py_keep(reader, PyImport_ImportModule("heddle.warp")), step->name);
    /* A signature is checked while the function is being decorated, before its name is bound. */
    if (!value && strcmp(step->name, code->place.function) == 0)
        value = code->handle;
    return value;
}

static hd_literal read_name(hd_host *host, const hd_code *code, const hd_step *step)
{
    hd_py_reader *reader = (hd_py_reader *)host;
    PyObject *function = (PyObject *)function_of(code->handle);
    const char *kind = step->kind == HD_STEP_GLOBAL ? "global" : "cell";
    const char *name = reader->frozen ? hd_format(host->arena, "%s %s", kind, step->name) : step->name;
    PyObject *known = hd_py_recall(reader, function, name);
    return literal_or_nothing(
        reader, known ? known : hd_py_freeze(reader, function, name, find_name(reader, code, step)));
}

static hd_literal read_attribute(hd_host *host, void *object, const char *name)
{
    hd_py_reader *reader = (hd_py_reader *)host;
    return literal_or_nothing(reader, find_attribute(reader, object, name));
}

static hd_literal read_item(hd_host *host, void *object, const char *key)
{
    hd_py_reader *reader = (hd_py_reader *)host;
    return literal_or_nothing(reader, find_frozen_item(reader, object, key, PyExc_Exception));
}

/* "cmath.exp" is `exp` in heddle/library/_cmath.py, and a name with no dot is in _builtins.py. */
static void *find_in_library(hd_host *host, const char *name)
{
    static const char *const families[] = {"array", "builtins", "cmath", "expressions",
                                           "numpy", "text",     "time",  "warp"};
    hd_py_reader *reader = (hd_py_reader *)host;
    const char *dot = strrchr(name, '.'),
               *family = dot ? hd_format(host->arena, "%.*s", (int)(dot - name), name) : "builtins";
    const char *file = strcmp(family, "numpy.linalg") == 0 ? "numpy_linalg" : NULL;
    for (int i = 0; i < HD_COUNT(families); i++)
        file = strcmp(family, families[i]) == 0 ? family : file;
    if (!file)
        return NULL;
    PyObject *module =
        hd_py_keep(reader, PyImport_ImportModule(hd_format(host->arena, "%s_%s", library, file)));
    PyObject *function = hd_py_probe(reader, module, dot ? dot + 1 : name);
    return function && PyFunction_Check(function) ? function : NULL;
}

static const char *read_source_line(hd_host *host, const hd_code *code, int line)
{
    hd_py_reader *reader = (hd_py_reader *)host;
    PyObject *getline = hd_py_import(reader, "linecache", "getline");
    PyFunctionObject *function = function_of(code->handle);
    PyObject *file = ((PyCodeObject *)function->func_code)->co_filename;
    /* Whatever goes wrong here matters less than the error that is being described. */
    PyObject *text = keep_unless(
        reader, PyObject_CallFunction(getline, "OiO", file, line, function->func_globals), PyExc_Exception);
    return text ? hd_py_text(reader, text) : NULL;
}

int hd_py_reader_open(hd_py_reader *reader, hd_arena *arena)
{
    *reader = (hd_py_reader){.host = {.arena = arena,
                                      .read = read_function,
                                      .name = read_name,
                                      .attribute = read_attribute,
                                      .item = read_item,
                                      .library = find_in_library,
                                      .foreign = hd_py_read_foreign,
                                      .warn = hd_py_warn_of_typing,
                                      .defined = hd_py_find_definition,
                                      .derives = hd_py_derives,
                                      .source_line = read_source_line},
                             .kept = PyList_New(0)};
    return reader->kept ? hd_py_offer_overloads(reader) : -1;
}

void hd_py_reader_close(hd_py_reader *reader)
{
    Py_CLEAR(reader->kept);
}
