/* What a Python object is to a kernel. Only its value counts, never the name that led to it. */
#include "python/kernel/kernel.h"

#include "base/text.h"

#include <string.h>

/* "" unless the attribute is there, and is a string. */
static const char *find_text(hd_py_reader *reader, PyObject *object, const char *attribute)
{
    PyObject *value = hd_py_probe(reader, object, attribute);
    return value && PyUnicode_Check(value) ? hd_py_text(reader, value) : "";
}

/* NumPy's classes and dtypes name a type, and so do heddle's and numba's type objects. */
static const hd_type *type_named_by(hd_py_reader *reader, PyObject *object)
{
    if (PyArray_DescrCheck(object))
        return hd_py_element_type((PyArray_Descr *)object);
    if (PyType_Check(object)) {
        /* An abstract class such as np.floating has subclasses, and older NumPy gives it a dtype. */
        bool concrete = PyType_IsSubtype((PyTypeObject *)object, &PyGenericArrType_Type) &&
                        ((PyTypeObject *)object)->tp_new;
        PyArray_Descr *dtype = concrete ? PyArray_DescrFromTypeObject(object) : NULL;
        PyErr_Clear();
        return dtype ? hd_py_element_type((PyArray_Descr *)hd_py_keep(reader, (PyObject *)dtype)) : NULL;
    }
    const char *module = find_text(reader, (PyObject *)Py_TYPE(object), "__module__");
    if (strcmp(module, "heddle.types") != 0 && !hd_starts_with(module, "numba."))
        return NULL;
    const hd_type *type = hd_py_read_type(reader, object);
    return type && (hd_is_element(type) || type->kind == HD_VECTOR) ? type : NULL;
}

static bool is_numpy_function(hd_py_reader *reader, PyObject *object)
{
    return PyCallable_Check(object) && strcmp(find_text(reader, object, "__module__"), "numpy") == 0;
}

/* Whether a module that is already imported has the object under that name. */
static bool is_in_module(hd_py_reader *reader, const char *module, const char *name, PyObject *object)
{
    PyObject *found = PyDict_GetItemString(PyImport_GetModuleDict(), module);
    return found && hd_py_probe(reader, found, name) == object;
}

/* Other packages make ufuncs too, and a ufunc does not say whose it is. */
static const char *ufunc_name(hd_py_reader *reader, PyObject *ufunc)
{
    static const char *const as_in_numpy[] = {"cbrt", "exp2", "expm1", "log1p", "round"};
    const char *name = find_text(reader, ufunc, "__name__"), *home = "the ufunc ";
    if (is_in_module(reader, "numpy", name, ufunc) ||
        is_in_module(reader, "numpy._core.umath", name, ufunc)) {
        home = "numpy.";
    } else if (is_in_module(reader, "scipy.special", name, ufunc)) {
        home = "scipy.special.";
        for (int i = 0; i < HD_COUNT(as_in_numpy); i++)
            home = strcmp(name, as_in_numpy[i]) == 0 ? "numpy." : home;
    }
    return hd_format(reader->host.arena, "%s%s", home, name);
}

/* The name that the compiler's tables would know it by, if it is written in C or is one of our intrinsics. */
static const char *builtin_name(hd_py_reader *reader, PyObject *object)
{
    hd_arena *arena = reader->host.arena;
    if (strcmp(Py_TYPE(object)->tp_name, "numpy.ufunc") == 0)
        return ufunc_name(reader, object);
    if (is_numpy_function(reader, object))
        return hd_format(arena, "numpy.%s", find_text(reader, object, "__name__"));
    if (!PyType_Check(object) && strcmp(find_text(reader, object, "__module__"), "numpy.linalg") == 0)
        return hd_format(arena, "numpy.linalg.%s", find_text(reader, object, "__name__"));
    if (PyType_Check(object) && !PyType_HasFeature((PyTypeObject *)object, Py_TPFLAGS_HEAPTYPE))
        return hd_format(arena, "%s", ((PyTypeObject *)object)->tp_name);
    if (PyCFunction_Check(object)) {
        const char *module = find_text(reader, object, "__module__");
        const char *name = find_text(reader, object, "__qualname__");
        if (strcmp(module, "heddle._core") == 0)
            module = is_in_module(reader, "heddle.cuda", name, object) ? "cuda" : "heddle";
        return !module[0] || strcmp(module, "builtins") == 0 ? name : hd_format(arena, "%s.%s", module, name);
    }
    if (PyMethod_Check(object) && strcmp(find_text(reader, object, "__module__"), "cffi.api") == 0)
        return hd_format(arena, "FFI.%s", find_text(reader, object, "__name__"));
    const char *name = find_text(reader, object, "_heddle_builtin");
    return name[0] ? name : NULL;
}

/* What read_function takes, or NULL. numba's dispatchers keep their function in `py_func`. */
static PyObject *function_handle(hd_py_reader *reader, PyObject *object)
{
    if (PyFunction_Check(object) || PyObject_TypeCheck(object, &hd_py_kernel_type))
        return object;
    PyObject *inner = hd_py_probe(reader, object, "_heddle_function"); /* a ufunc, with its signatures */
    if (inner && PyObject_TypeCheck(inner, &hd_py_kernel_type))
        return inner;
    inner = hd_py_probe(reader, object, "_dispatcher"); /* one of numba's */
    inner = hd_py_probe(reader, inner ? inner : object, "py_func");
    return inner && PyFunction_Check(inner) ? inner : NULL;
}

static const char *describe_object(hd_py_reader *reader, PyObject *object)
{
    hd_arena *arena = reader->host.arena;
    if (object == Py_NotImplemented)
        return "NotImplemented";
    if (PyLong_Check(object))
        return "an integer of more than 64 bits";
    if (PyArray_Check(object))
        return hd_format(
            arena, "an array of %s",
            hd_py_text(reader,
                       hd_py_keep(reader, PyObject_Str((PyObject *)PyArray_DESCR((PyArrayObject *)object)))));
    if (PyType_Check(object))
        return hd_format(arena, "the class %s", ((PyTypeObject *)object)->tp_name);
    if (PyModule_Check(object))
        return hd_format(arena, "the module %s", find_text(reader, object, "__name__"));
    const char *name = find_text(reader, object, "_heddle_namespace");
    if (!name[0] && PyCallable_Check(object)) {
        /* np.fft.fft and np.random.rand are objects whose classes mean nothing to a user. */
        const char *module = find_text(reader, object, "__module__"),
                   *own = find_text(reader, object, "__name__");
        if (own[0] && (hd_starts_with(module, "numpy.") || strcmp(module, "random") == 0))
            return hd_format(arena, "%s.%s", module, own);
    }
    return name[0] ? name : hd_format(arena, "a Python %s", Py_TYPE(object)->tp_name);
}

static const hd_type *opaque_type(hd_py_reader *reader, PyObject *object)
{
    return hd_static_type(reader->host.arena, HD_OBJECT, describe_object(reader, object), object);
}

static bool has_fields(PyObject *class)
{
    return PyObject_HasAttrString(class, "_fields");
}

bool hd_py_is_named_tuple(PyObject *object)
{
    return PyTuple_Check(object) && !PyTuple_CheckExact(object) && has_fields((PyObject *)Py_TYPE(object));
}

const char *const *hd_py_names_in(hd_py_reader *reader, PyObject *strings)
{
    strings = hd_py_keep(reader, PySequence_Tuple(strings));
    const char **names = HD_NEW(reader->host.arena, const char *, PyTuple_GET_SIZE(strings) + 1);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(strings); i++)
        names[i] = hd_py_text(reader, PyTuple_GET_ITEM(strings, i));
    return names;
}

static const hd_type *named_tuple_class(hd_py_reader *reader, PyObject *class)
{
    hd_arena *arena = reader->host.arena;
    hd_type type = {HD_NAMED, .names = hd_py_names_in(reader, hd_py_get(reader, class, "_fields")),
                    .text = find_text(reader, class, "__name__")};
    while (type.names[type.count])
        type.count++;
    hd_literal *defaults = type.handle = HD_NEW(arena, hd_literal, type.count);
    PyObject *given = hd_py_probe(reader, class, "_field_defaults");
    if (++reader->class_depth > HD_MAX_NESTING)
        hd_arena_fail(arena, HD_ERR_UNSUPPORTED, "the defaults of the named tuple %s may nest %d deep",
                      type.text, HD_MAX_NESTING);
    for (int i = 0; given && PyDict_Check(given) && i < type.count; i++) {
        PyObject *value = PyDict_GetItemString(given, type.names[i]);
        defaults[i] = value && !PyType_Check(value) ? hd_py_literal(reader, value) : (hd_literal){0};
    }
    reader->class_depth--;
    return hd_py_with_class(reader, hd_copy(arena, &type, sizeof type), class);
}

bool hd_py_is_enum_member(PyObject *object)
{
    /* By name, which costs a launch little, and imports nothing. */
    for (const PyTypeObject *meta = Py_TYPE(Py_TYPE(object)); meta != &PyType_Type; meta = meta->tp_base)
        if (strcmp(meta->tp_name, "EnumType") == 0)
            return true;
    return false;
}

static bool is_numbers(PyObject *object)
{
    uint64_t bits[2];
    for (Py_ssize_t i = 0; PyTuple_Check(object) && i < PyTuple_GET_SIZE(object); i++)
        if (!hd_py_scalar(PyTuple_GET_ITEM(object, i), bits))
            return false;
    return PyTuple_Check(object) || hd_py_scalar(object, bits);
}

PyObject *hd_py_member_items(PyObject *member)
{
    PyObject *value = PyObject_GetAttrString(member, "_value_");
    if (!value || is_numbers(value))
        return Py_BuildValue("(N)", value);
    Py_DECREF(value);
    return Py_BuildValue("(ON)", Py_None, PyObject_GetAttrString(member, "_sort_order_"));
}

/* NULL unless `object` is a subclass of int or float that has methods of its own, and is no enum. */
static const hd_type *number_class(hd_py_reader *reader, PyObject *object)
{
    PyTypeObject *class = (PyTypeObject *)object;
    bool is_float = PyType_CheckExact(object) && PyType_IsSubtype(class, &PyFloat_Type);
    if (!is_float && !(PyType_CheckExact(object) && PyType_IsSubtype(class, &PyLong_Type)))
        return NULL;
    const hd_type *type = hd_dtype_type(reader->host.arena, hd_number_type(is_float ? HD_F64 : HD_I64));
    type = hd_py_with_class(reader, type, object);
    return type->classes ? type : NULL;
}

static const hd_type *static_type(hd_py_reader *reader, PyObject *object)
{
    hd_arena *arena = reader->host.arena;
    if (object == Py_None || object == Py_Ellipsis)
        return object == Py_None ? &hd_none_type : &hd_ellipsis_type;
    if (PyUnicode_Check(object) && PyUnicode_FindChar(object, 0, 0, PY_SSIZE_T_MAX, 1) < 0)
        return hd_static_type(arena, HD_STRING, hd_py_text(reader, object), NULL);
    if (PyBytes_Check(object))
        return hd_static_type(arena, HD_BYTES, hd_format(arena, "%s", PyBytes_AS_STRING(object)), NULL);
    if (PyType_Check(object) && PyType_IsSubtype((PyTypeObject *)object, &PyTuple_Type) && has_fields(object))
        return named_tuple_class(reader, object);
    if (PyModule_Check(object))
        return opaque_type(reader, object);
    if (PyExceptionClass_Check(object)) {
        const char *name = hd_py_fault_class_name(object);
        if (!name)
            hd_py_reader_fail(reader);
        return hd_static_type(arena, HD_EXCEPTION, hd_format(arena, "%s", name), NULL);
    }
    static const char *const numbas[][2] = {{"carray", "carray"},
                                            {"farray", "farray"},
                                            {"literal_unroll", "literal_unroll"},
                                            {"prange", "range"}};
    const char *home = PyCallable_Check(object) ? find_text(reader, object, "__module__") : "";
    for (int i = 0;
         (hd_starts_with(home, "numba.") || hd_starts_with(home, "heddle.")) && i < HD_COUNT(numbas); i++)
        if (strcmp(find_text(reader, object, "__name__"), numbas[i][0]) == 0)
            return hd_static_type(arena, HD_BUILTIN, numbas[i][1], NULL);
    PyObject *handle = is_numpy_function(reader, object) ? NULL : function_handle(reader, object);
    if (handle)
        return hd_static_type(arena, HD_FUNCTION, find_text(reader, handle, "__name__"), handle);
    const hd_type *named = type_named_by(reader, object);
    if (named)
        return hd_dtype_type(arena, named);
    const hd_type *class = number_class(reader, object);
    if (class)
        return class;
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

/* Takes over a new reference to `tuple`. */
static const hd_type *flatten_items(flattening *f, hd_type like, PyObject *tuple, int depth)
{
    Py_ssize_t count = PyTuple_GET_SIZE(hd_py_keep(f->reader, tuple));
    hd_arena *arena = f->reader->host.arena;
    if (depth >= HD_MAX_NESTING || count >= HD_MAX_PARTS - f->item_count)
        return NULL;
    f->item_count += (int)count;
    const hd_type **types = HD_NEW(arena, const hd_type *, count);
    for (int i = 0; i < count; i++) {
        types[i] = flatten(f, PyTuple_GET_ITEM(tuple, i), depth + 1);
        if (!types[i])
            return NULL;
    }
    like.count = (int)count;
    return hd_compound_like(arena, &like, types);
}

/* An array, a record or a list as it was when it was first read, if the reader freezes what it reads. */
static PyObject *as_first_read(hd_py_reader *reader, PyObject *object)
{
    PyObject *known = reader->frozen ? hd_py_recall(reader, object, "") : object;
    if (known)
        return known;
    PyObject *copy = PyList_Check(object) ? PyList_GetSlice(object, 0, PY_SSIZE_T_MAX)
                                          : PyObject_CallMethod(object, "copy", NULL);
    return hd_py_freeze(reader, object, "", hd_py_keep(reader, copy));
}

/* A copy, in C order: the kernel keeps the values that it saw when it was compiled. */
static hd_literal copy_array(hd_py_reader *reader, PyObject *object, const hd_type *element)
{
    hd_arena *arena = reader->host.arena;
    PyArray_Descr *native = hd_py_element_dtype(element);
    PyArrayObject *array = (PyArrayObject *)hd_py_keep(
        reader, native ? PyArray_FromAny(object, native, 0, 0, NPY_ARRAY_C_CONTIGUOUS, NULL) : NULL);
    hd_constants *constants = HD_NEW(arena, hd_constants, 1);
    constants->size = PyArray_NBYTES(array);
    constants->bytes = hd_copy(arena, PyArray_DATA(array), (size_t)constants->size);

    int axes = PyArray_NDIM(array);
    const hd_type *type = PyArray_Check(object) ? hd_array_type(arena, element, axes, 'C', false) : element;
    uint64_t *bits = HD_NEW(arena, uint64_t, type->part_count), size = 1;
    for (int axis = axes - 1; axis >= 0; axis--) {
        bits[HD_ARRAY_SHAPE + axes + axis] = size;
        size *= bits[HD_ARRAY_SHAPE + axis] = (uint64_t)PyArray_DIM(array, axis);
    }
    bits[HD_ARRAY_BASE] = (uintptr_t)constants;
    bits[HD_ARRAY_EXTENT] = type == element ? (uint64_t)constants->size : size;
    return (hd_literal){type, bits};
}

/* Without a type, unless `object` is an array on a device. Launches pass it, so kernels see it change. */
static hd_literal refer_to_array(hd_py_reader *reader, PyObject *object)
{
    if (PyArray_Check(object) || PyCallable_Check(object) || PyModule_Check(object) ||
        !(hd_py_probe(reader, object, "__dlpack__") ||
          hd_py_probe(reader, object, "__cuda_array_interface__")))
        return (hd_literal){0};
    PyObject *adopted = hd_py_keep(reader, hd_py_as_cuda_array(object, true));
    const hd_type *type = hd_py_device_array_type(reader->host.arena, adopted);
    if (!type)
        return (hd_literal){0};
    uint64_t *bits = HD_NEW(reader->host.arena, uint64_t, type->part_count);
    bits[HD_ARRAY_BASE] = (uintptr_t)hd_copy(
        reader->host.arena, &(hd_constants){.handle = adopted, .type = type}, sizeof(hd_constants));
    return (hd_literal){type, bits};
}

/* So an array is copied once, however often it is named. */
static hd_literal remember(hd_py_reader *reader, PyObject *object, hd_literal literal)
{
    hd_arena *arena = reader->host.arena;
    hd_map_set(arena, &reader->literals, hd_py_keep(reader, Py_NewRef(object)),
               hd_copy(arena, &literal, sizeof literal));
    return literal;
}

/* Without a type, unless `object` is an array or a record that kernels can read. */
static hd_literal capture(hd_py_reader *reader, PyObject *object)
{
    const hd_literal *known = hd_map_get(&reader->literals, object);
    if (known && (known->type->kind == HD_ARRAY || hd_is_reference(known->type)))
        return *known;
    if (PyBytes_Check(object) && memchr(PyBytes_AS_STRING(object), 0, (size_t)PyBytes_GET_SIZE(object))) {
        /* No C string can hold these, so they are an array from the start. */
        PyObject *array =
            hd_py_keep(reader, PyArray_FromBuffer(object, PyArray_DescrFromType(NPY_UBYTE), -1, 0));
        return remember(reader, object, copy_array(reader, array, hd_number_type(HD_U8)));
    }
    bool is_array = PyArray_Check(object) && PyArray_NDIM((PyArrayObject *)object) <= HD_MAX_AXES &&
                    !hd_py_probe(reader, object, "mask");
    PyObject *contents = is_array || PyArray_IsScalar(object, Void) ? as_first_read(reader, object) : NULL;
    const hd_type *element =
        contents ? hd_py_element_type((PyArray_Descr *)hd_py_get(reader, contents, "dtype")) : NULL;
    hd_literal made = element ? copy_array(reader, contents, element) : refer_to_array(reader, object);
    return made.type ? remember(reader, object, made) : made;
}

static const hd_type *flatten_as_base(flattening *f, PyObject *object, int depth)
{
    hd_py_reader *reader = f->reader;
    PyObject *class = (PyObject *)Py_TYPE(object);
    if (hd_py_is_enum_member(object)) {
        hd_type like = {PyLong_Check(object) ? HD_INT_ENUM : HD_ENUM,
                        .text = find_text(reader, class, "__name__"), .handle = class};
        return flatten_items(f, like, hd_py_member_items(object), depth);
    }
    uint64_t bits[2];
    hd_literal whole = {hd_py_scalar(object, bits), bits};
    if (whole.type && hd_py_is_python_number(object))
        whole.type = hd_python_number_type(whole.type);
    whole = whole.type ? whole : hd_py_warp_literal(reader, object);
    whole = whole.type ? whole : capture(reader, object);
    for (int i = 0; whole.type && i < whole.type->part_count; i++)
        HD_PUSH(reader->host.arena, f->bits, whole.bits[i]);
    if (whole.type)
        return whole.type;
    if (PySlice_Check(object)) {
        const PySliceObject *slice = (PySliceObject *)object;
        return flatten_items(f, (hd_type){.kind = HD_SLICE},
                             PyTuple_Pack(3, slice->start, slice->stop, slice->step), depth);
    }
    if (PyRange_Check(object)) {
        PyObject *bounds = PyTuple_Pack(3, hd_py_get(reader, object, "start"),
                                        hd_py_get(reader, object, "stop"), hd_py_get(reader, object, "step"));
        const hd_type *range = flatten_items(f, (hd_type){.kind = HD_RANGE}, bounds, depth);
        for (int i = 0; range && i < range->count; i++)
            if (range->items[i]->scalar != HD_I64)
                hd_arena_fail(reader->host.arena, HD_ERR_TYPING, "a captured range must count in int64");
        return range;
    }
    if (object == PySys_GetObject("float_info"))
        return opaque_type(reader, object);
    if (!PyTuple_Check(object) && !PyList_Check(object))
        return static_type(reader, object);
    hd_type like = {.kind = PyList_Check(object) ? HD_LIST : HD_TUPLE};
    const hd_type *named = hd_py_is_named_tuple(object) ? named_tuple_class(reader, class) : NULL;
    if (named && named->count == PyTuple_GET_SIZE(object))
        like = (hd_type){HD_TUPLE, .names = named->names, .text = named->text};
    /* These take the items themselves, whatever the class's own __iter__ would give. */
    PyObject *items = PyList_Check(object) ? PyList_AsTuple(as_first_read(reader, object))
                                           : PyTuple_GetSlice(object, 0, PY_SSIZE_T_MAX);
    return flatten_items(f, like, items, depth);
}

static const hd_type *flatten(flattening *f, PyObject *object, int depth)
{
    const hd_type *type = flatten_as_base(f, object, depth);
    bool has_base = type && (hd_is_numeric(type) || hd_is_compound(type) || type->kind == HD_STRING ||
                             PyArray_Check(object));
    return has_base && type->kind != HD_OBJECT
               ? hd_py_with_class(f->reader, type, (PyObject *)Py_TYPE(object))
               : type;
}

hd_literal hd_py_literal(hd_py_reader *reader, PyObject *object)
{
    const hd_literal *known = hd_map_get(&reader->literals, object);
    if (known)
        return *known;
    flattening f = {.reader = reader};
    const hd_type *type = flatten(&f, object, 0);
    if (!type)
        type =
            hd_static_type(reader->host.arena, HD_OBJECT,
                           hd_format(reader->host.arena, "a tuple past the limit of %d items, nested %d deep",
                                     HD_MAX_PARTS, HD_MAX_NESTING),
                           object);
    return remember(reader, object, (hd_literal){type, f.bits.at});
}
