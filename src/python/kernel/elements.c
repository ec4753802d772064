/* Between NumPy's dtypes and the types of an array's elements.
 *
 * Each type is made once and never freed, so a launch can know it by its address.
 */
#include "python/kernel/reader.h"

#include "python/exchange/exchange.h"
#include "python/kernel/warp_types.h"

#include <string.h>

static hd_arena arena;
/* Native dtype -> the address of its type, or 0. NumPy's equality ignores align=True, but signatures show it,
 * so those dtypes are kept in the second. */
static PyObject *known[2];

static bool is_aligned_struct(PyArray_Descr *dtype)
{
    return PyDataType_FLAGCHK(dtype, NPY_ALIGNED_STRUCT);
}

static const hd_type *plain_type(const PyArray_Descr *dtype)
{
    static const hd_scalar scalars[] = {
        [NPY_BOOL] = HD_BOOL,  [NPY_BYTE] = HD_I8,      [NPY_UBYTE] = HD_U8,      [NPY_SHORT] = HD_I16,
        [NPY_USHORT] = HD_U16, [NPY_INT] = HD_I32,      [NPY_UINT] = HD_U32,      [NPY_LONG] = HD_I64,
        [NPY_ULONG] = HD_U64,  [NPY_LONGLONG] = HD_I64, [NPY_ULONGLONG] = HD_U64, [NPY_FLOAT] = HD_F32,
        [NPY_DOUBLE] = HD_F64};
    int number = dtype->type_num;
    if (number >= 0 && number < HD_COUNT(scalars))
        return hd_number_type(scalars[number]);
    if (number == NPY_CFLOAT || number == NPY_CDOUBLE)
        return hd_complex_type(number == NPY_CFLOAT ? HD_F32 : HD_F64);
    return number == NPY_HALF ? hd_number_type(HD_F16) : NULL;
}

typedef struct {
    PyArray_Descr *dtype;
    const hd_type *type;
    int depth;
} making;

static const char *kept_text(PyObject *string)
{
    const char *text = PyUnicode_Check(string) ? PyUnicode_AsUTF8(string) : NULL;
    PyErr_Clear(); /* a name with a lone surrogate is one that no kernel can spell */
    return text ? hd_format(&arena, "%s", text) : "";
}

static const hd_type *find_type(PyArray_Descr *dtype, int depth);

/* `entry` is NumPy's: the dtype, the offset, and perhaps a title. */
static hd_field read_field(PyObject *name, PyObject *entry, int depth)
{
    PyArray_Descr *dtype = (PyArray_Descr *)PyTuple_GET_ITEM(entry, 0);
    hd_field field = {kept_text(name),
                      PyTuple_GET_SIZE(entry) > 2 ? kept_text(PyTuple_GET_ITEM(entry, 2)) : NULL,
                      .offset = PyLong_AsLongLong(PyTuple_GET_ITEM(entry, 1))};
    HD_LIST(int64_t) shape = {0};
    for (; PyDataType_HASSUBARRAY(dtype); dtype = PyDataType_SUBARRAY(dtype)->base) {
        PyObject *lengths = PyDataType_SUBARRAY(dtype)->shape;
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(lengths); i++)
            HD_PUSH(&arena, shape, PyLong_AsLongLong(PyTuple_GET_ITEM(lengths, i)));
    }
    field.axes = shape.count;
    field.shape = shape.at;
    field.type = depth < HD_MAX_NESTING ? find_type(dtype, depth + 1) : NULL;
    return field;
}

static const hd_type *record_type(PyArray_Descr *dtype, int depth)
{
    PyObject *names = PyDataType_NAMES(dtype);
    int count = (int)PyTuple_GET_SIZE(names);
    hd_field *fields = HD_NEW(&arena, hd_field, count);
    for (int i = 0; i < count; i++) {
        PyObject *name = PyTuple_GET_ITEM(names, i);
        fields[i] = read_field(name, PyDict_GetItem(PyDataType_FIELDS(dtype), name), depth);
    }
    PyObject *address = PyDict_GetItem(known[!is_aligned_struct(dtype)], (PyObject *)dtype);
    const hd_type *twin = address ? PyLong_AsVoidPtr(address) : NULL;
    return hd_reference_type(&arena, (hd_type){HD_RECORD, HD_VOID, count, .fields = fields,
                                               .size = PyDataType_ELSIZE(dtype),
                                               .handle = twin ? twin->handle : dtype, .spelling = dtype});
}

static const hd_type *make_type(PyArray_Descr *dtype, int depth)
{
    hd_dl_dtype named;
    if (hd_py_dtype_find_dlpack(dtype, &named))
        return named.code == HD_DL_BFLOAT ? hd_number_type(HD_BF16) : NULL;
    if (PyDataType_ISDATETIME(dtype)) {
        PyArray_DatetimeMetaData unit = ((PyArray_DatetimeDTypeMetaData *)PyDataType_C_METADATA(dtype))->meta;
        hd_kind kind = dtype->type_num == NPY_DATETIME ? HD_DATETIME : HD_TIMEDELTA;
        return unit.num == 1 ? hd_time_type(&arena, kind, (hd_time_unit)unit.base) : NULL;
    }
    if (PyDataType_REFCHK(dtype) || PyDataType_ELSIZE(dtype) < 1 || PyDataType_ELSIZE(dtype) > INT32_MAX)
        return NULL;
    if (!PyDataType_ISSTRING(dtype))
        return PyDataType_HASFIELDS(dtype) ? record_type(dtype, depth) : NULL;
    hd_scalar character = dtype->type_num == NPY_STRING ? HD_U8 : HD_U32;
    int count = (int)PyDataType_ELSIZE(dtype) / hd_scalars[character].size;
    return hd_reference_type(&arena, (hd_type){HD_CHARACTERS, character, .count = count});
}

static void make(void *context)
{
    making *m = context;
    m->type = make_type(m->dtype, m->depth);
}

static const hd_type *find_type(PyArray_Descr *dtype, int depth)
{
    if (plain_type(dtype) || (!known[0] && !(known[0] = PyDict_New())) ||
        (!known[1] && !(known[1] = PyDict_New())))
        return plain_type(dtype);
    PyObject *table = known[is_aligned_struct(dtype)], *address = PyDict_GetItem(table, (PyObject *)dtype);
    if (address)
        return PyLong_AsVoidPtr(address);
    /* A copy of our own, since a dtype's names can be changed. */
    bool copyable =
        PyDataType_ISFLEXIBLE(dtype) || PyDataType_ISDATETIME(dtype) || PyDataType_ISUSERDEF(dtype);
    making m = {copyable ? PyArray_DescrNewByteorder(dtype, NPY_NATIVE) : NULL, .depth = depth};
    address = m.dtype ? PyDict_GetItem(table, (PyObject *)m.dtype) : NULL;
    hd_error err;
    if (address) {
        m.type = PyLong_AsVoidPtr(address);
    } else if (m.dtype && hd_arena_run(&arena, make, &m, &err) == HD_OK) {
        address = PyLong_FromVoidPtr((void *)m.type);
        if (!address || PyDict_SetItem(table, (PyObject *)m.dtype, address) < 0)
            m.type = NULL;
        Py_XDECREF(address);
    }
    Py_XDECREF(m.dtype);
    return m.type;
}

const hd_type *hd_py_element_type(PyArray_Descr *dtype)
{
    const hd_type *type = plain_type(dtype);
    if (type || hd_py_has_empty_unit(dtype))
        return type;
    type = find_type(dtype, 0);
    PyErr_Clear();
    return type;
}

bool hd_py_is_native(PyArray_Descr *dtype)
{
    const hd_type *type = dtype->type_num == NPY_VOID ? hd_py_element_type(dtype) : NULL;
    return type && type->handle ? PyDict_GetItem(known[is_aligned_struct(dtype)], (PyObject *)dtype) != NULL
                                : PyArray_ISNBO(dtype->byteorder);
}

PyArray_Descr *hd_py_element_dtype(const hd_type *element)
{
    if (element->kind == HD_RECORD)
        return (PyArray_Descr *)Py_NewRef(element->spelling);
    if (element->scalar == HD_BF16)
        return hd_py_dtype_from_dlpack((hd_dl_dtype){HD_DL_BFLOAT, 16, 1});
    const char *unit = hd_is_time(element) ? hd_time_units[element->count] : "";
    PyObject *name =
        hd_is_time(element)
            ? PyUnicode_FromFormat(*unit ? "%c8[%s]" : "%c8", element->kind == HD_DATETIME ? 'M' : 'm', unit)
        : element->kind == HD_CHARACTERS
            ? PyUnicode_FromFormat("%c%d", element->scalar == HD_U8 ? 'S' : 'U', element->count)
            : PyUnicode_FromString(element->text ? element->text : hd_scalars[element->scalar].name);
    PyArray_Descr *dtype = NULL;
    if (name && !PyArray_DescrConverter(name, &dtype))
        dtype = NULL;
    Py_XDECREF(name);
    return dtype;
}

static const hd_type *python_integer(PyObject *object, uint64_t *bits)
{
    int overflow;
    *bits = (uint64_t)PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow <= 0)
        return overflow ? NULL : hd_number_type(PyBool_Check(object) ? HD_BOOL : HD_I64);
    *bits = PyLong_AsUnsignedLongLong(object);
    if (!PyErr_Occurred())
        return hd_number_type(HD_U64);
    PyErr_Clear();
    return NULL;
}

static const hd_type *numpy_scalar(PyObject *object, uint64_t bits[2])
{
    PyArray_Descr *dtype = PyArray_DescrFromScalar(object);
    const hd_type *type = dtype && !PyDataType_ISFLEXIBLE(dtype) ? hd_py_element_type(dtype) : NULL;
    /* For a type that is not NumPy's own, such as bfloat16, NumPy gives the value's address instead. */
    bool by_address = type && PyDataType_ISUSERDEF(dtype);
    PyErr_Clear();
    Py_XDECREF(dtype);
    if (!type)
        return NULL;
    union {
        char bytes[2 * sizeof *bits];
        const char *address;
    } value;
    PyArray_ScalarAsCtype(object, &value);
    const char *bytes = by_address ? value.address : value.bytes;
    for (int i = 0, size = hd_scalars[type->scalar].size; i < type->part_count; i++) {
        bits[i] = 0;
        memcpy(&bits[i], bytes + (ptrdiff_t)i * size, (size_t)size); /* the low bytes, wherever CUDA runs */
        bits[i] = hd_is_float(type->scalar) ? bits[i] : hd_bits_of_integer(type->scalar, bits[i]);
    }
    return type;
}

const hd_type *hd_py_scalar(PyObject *object, uint64_t bits[2])
{
    if (PyLong_Check(object))
        return python_integer(object, bits);
    if (PyFloat_Check(object)) {
        /* Without ml_dtypes, Warp's bfloat16 is a subclass of float that names its type. */
        bool in_python = PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE);
        const hd_type *named = in_python ? hd_py_warp_type_of(object) : NULL;
        hd_scalar type = named && named->kind == HD_NUMBER ? named->scalar : HD_F64;
        bits[0] = hd_bits_of_real(type, PyFloat_AS_DOUBLE(object));
        return hd_number_type(type);
    }
    if (PyComplex_Check(object)) {
        bits[0] = hd_bits_of_real(HD_F64, PyComplex_RealAsDouble(object));
        bits[1] = hd_bits_of_real(HD_F64, PyComplex_ImagAsDouble(object));
        return hd_complex_type(HD_F64);
    }
    return PyArray_IsScalar(object, Generic) ? numpy_scalar(object, bits) : NULL;
}
