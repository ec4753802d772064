/* What a program's own class adds to the tuple, the number, the enum or the array that it derives from. */
#include "python/kernel/reader.h"

#include <string.h>

/* These packages make classes, or parts of them, whose behaviour the compiler has built in. */
static bool is_built_in(hd_py_reader *reader, PyObject *object)
{
    static const char *const packages[] = {"builtins", "collections", "_collections", "enum",
                                           "heddle",   "numpy",       "operator",     "typing"};
    PyObject *module = hd_py_probe(reader, object, "__module__");
    const char *name = module && PyUnicode_Check(module) ? hd_py_text(reader, module) : "";
    size_t length = strcspn(name, ".");
    for (int i = 0; i < HD_COUNT(packages); i++)
        if (strlen(packages[i]) == length && strncmp(name, packages[i], length) == 0)
            return true;
    return strncmp(name, "namedtuple_", strlen("namedtuple_")) == 0;
}

/* exec() with no __name__ gives a program's own classes the module "builtins", but those are never immutable.
 */
static bool is_programs(hd_py_reader *reader, PyTypeObject *class)
{
    if (PyType_HasFeature(class, Py_TPFLAGS_IMMUTABLETYPE))
        return false;
    PyObject *module = hd_py_probe(reader, (PyObject *)class, "__module__");
    return (module && PyUnicode_Check(module) && PyUnicode_CompareWithASCIIString(module, "builtins") == 0) ||
           !is_built_in(reader, (PyObject *)class);
}

typedef struct {
    hd_definition_kind kind;
    PyObject *value; /* NULL if kernels cannot use it */
} entry;

/* What an item of the dict of `class` means. */
static entry classify(hd_py_reader *reader, PyTypeObject *class, PyObject *value)
{
    entry found = {HD_METHOD, hd_py_keep(reader, Py_NewRef(value))};
    if (Py_IS_TYPE(value, &PyProperty_Type))
        found = (entry){HD_PROPERTY, hd_py_get(reader, value, "fget")};
    else if (Py_IS_TYPE(value, &PyClassMethod_Type) || Py_IS_TYPE(value, &PyStaticMethod_Type))
        found = (entry){Py_IS_TYPE(value, &PyClassMethod_Type) ? HD_CLASS_METHOD : HD_CLASS_VALUE,
                        hd_py_get(reader, value, "__func__")};
    else if (!Py_TYPE(value)->tp_descr_get && !PyCallable_Check(value))
        /* An object with a dict may have a value of its own under the same name. */
        return hd_py_is_enum_member(value) && PyObject_TypeCheck(value, class)
                   ? (entry){HD_INHERITED, NULL}
                   : (entry){HD_CLASS_VALUE, class->tp_dictoffset ? NULL : value};
    else if (!Py_TYPE(value)->tp_descr_get)
        found.kind = HD_CLASS_VALUE;

    if (PyFunction_Check(found.value))
        return is_built_in(reader, found.value) ? (entry){HD_INHERITED, NULL} : found;
    if (hd_py_probe(reader, found.value, "py_func")) /* a device function */
        return found;
    if (found.kind != HD_CLASS_VALUE || PyType_Check(value) || PyCFunction_Check(found.value))
        return is_programs(reader, Py_TYPE(found.value)) ? (entry){found.kind, NULL}
                                                         : (entry){HD_INHERITED, NULL};
    return found;
}

/* A list of the class and its bases, which stays the same even if Python code runs. */
static PyObject *lineage(hd_py_reader *reader, PyTypeObject *class)
{
    return hd_py_keep(reader, PySequence_List(class->tp_mro));
}

/* Such a member equals its value, of which a kernel may hold nothing. */
static bool is_mixed_enum(hd_py_reader *reader, PyTypeObject *class)
{
    PyObject *base = hd_py_probe(reader, (PyObject *)class, "_member_type_");
    return base && base != (PyObject *)&PyBaseObject_Type && !PyType_IsSubtype(class, &PyLong_Type);
}

/* What a member is without its enum, or a new reference to None if the base is a class of the program's. */
static PyObject *plain_value(PyObject *member)
{
    return PyUnicode_Check(member) ? PyUnicode_FromObject(member)
           : PyFloat_Check(member) ? PyFloat_FromDouble(PyFloat_AS_DOUBLE(member))
           : PyTuple_Check(member) ? PyTuple_GetSlice(member, 0, PY_SSIZE_T_MAX)
                                   : Py_NewRef(Py_None);
}

static hd_literal plain_values(hd_py_reader *reader, PyObject *class)
{
    PyObject *pairs = hd_py_keep(reader, PySequence_List(class));
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(pairs); i++) {
        PyObject *member = PyList_GET_ITEM(pairs, i), *plain = hd_py_keep(reader, plain_value(member));
        if (plain == Py_None)
            return (hd_literal){0};
        PyList_SetItem(pairs, i, Py_NewRef(hd_py_keep(reader, PyTuple_Pack(2, member, plain))));
    }
    return hd_py_literal(reader, hd_py_keep(reader, PyList_AsTuple(pairs)));
}

/* A dataclass's members are distinct exactly if their fields are, so its `==` need not be compiled. */
static bool is_dataclass_mixin(hd_py_reader *reader, PyTypeObject *class, PyTypeObject *base)
{
    PyObject *options = hd_py_probe(reader, (PyObject *)base, "__dataclass_params__");
    return options && hd_py_probe(reader, (PyObject *)class, "_member_type_") == (PyObject *)base &&
           hd_py_probe(reader, options, "eq") == Py_True;
}

/* Which bits `~` flips depends on the version of Python and on the class's `boundary`, so it is asked. */
static hd_definition flag_inversion(hd_py_reader *reader, PyTypeObject *class)
{
    if (!PyType_IsSubtype(class, &PyLong_Type) || !hd_py_probe(reader, (PyObject *)class, "_flag_mask_"))
        return (hd_definition){0};
    PyObject *none = hd_py_keep(reader, PyObject_CallFunction((PyObject *)class, "i", 0));
    PyObject *all = hd_py_keep(reader, PyNumber_Invert(none));
    return (hd_definition){HD_OF_FLAG, hd_py_literal(reader, hd_py_keep(reader, PyNumber_Long(all)))};
}

hd_definition hd_py_find_definition(hd_host *host, void *class, void *after, const char *name)
{
    hd_py_reader *reader = (hd_py_reader *)host;
    if (strcmp(name, "__class__") == 0)
        return (hd_definition){HD_CLASS_VALUE, hd_py_literal(reader, class)};
    bool compares = strcmp(name, "__eq__") == 0 || strcmp(name, "__ne__") == 0;
    PyObject *bases = lineage(reader, class);
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(bases); i++) {
        PyTypeObject *base = (PyTypeObject *)PyList_GET_ITEM(bases, i);
        if (after) {
            after = after == base ? NULL : after;
            continue;
        }
        PyObject *names = hd_py_get(reader, (PyObject *)base, "__dict__");
        if (!names || !PyMapping_HasKeyString(names, name))
            continue;
        if (!is_programs(reader, base) || (compares && is_dataclass_mixin(reader, class, base)))
            break;
        entry found = classify(reader, class, hd_py_keep(reader, PyMapping_GetItemString(names, name)));
        if (found.kind == HD_INHERITED)
            break;
        return (hd_definition){found.kind,
                               found.value ? hd_py_literal(reader, found.value) : (hd_literal){0}};
    }
    if (compares && is_mixed_enum(reader, class))
        return (hd_definition){HD_OF_MIXIN, plain_values(reader, class)};
    return strcmp(name, "__invert__") == 0 ? flag_inversion(reader, class) : (hd_definition){0};
}

bool hd_py_derives(hd_host *host, void *class, void *base)
{
    return PyType_IsSubtype(class, base);
}

static bool has_behaviour(hd_py_reader *reader, PyTypeObject *class)
{
    PyObject *bases = lineage(reader, class);
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(bases); i++) {
        PyTypeObject *base = (PyTypeObject *)PyList_GET_ITEM(bases, i);
        PyObject *values =
            is_programs(reader, base) ? hd_py_keep(reader, PyDict_Values(base->tp_dict)) : NULL;
        for (Py_ssize_t at = 0; values && at < PyList_GET_SIZE(values); at++) {
            PyObject *value = PyList_GET_ITEM(values, at);
            if (Py_TYPE(value)->tp_descr_get && classify(reader, class, value).kind)
                return true;
        }
    }
    return is_mixed_enum(reader, class);
}

const hd_type *hd_py_with_class(hd_py_reader *reader, const hd_type *type, PyObject *class)
{
    PyTypeObject *given = (PyTypeObject *)class;
    if (PyType_HasFeature(given, Py_TPFLAGS_IMMUTABLETYPE) || hd_is_warp_value(type) ||
        hd_is_reference(type) ||
        !(type->kind == HD_NAMED || (type->kind == HD_TUPLE && type->names) || has_behaviour(reader, given)))
        return type;
    hd_arena *arena = reader->host.arena;
    hd_class own = {hd_py_keep(reader, Py_NewRef(class)),
                    .name = hd_py_text(reader, hd_py_get(reader, class, "__name__"))};
    return hd_with_classes(arena, type, hd_copy(arena, &own, sizeof own));
}
