/* NumPy's dtypes, by the names that DLPack and the array interfaces have for them. */
#include "python/exchange/exchange.h"

static const struct {
    uint8_t code, bits;
    char kind;
    int number;
} builtins[] = {
    {HD_DL_FLOAT, 32, 'f', NPY_FLOAT32},     {HD_DL_FLOAT, 64, 'f', NPY_FLOAT64},
    {HD_DL_INT, 32, 'i', NPY_INT32},         {HD_DL_INT, 64, 'i', NPY_INT64},
    {HD_DL_FLOAT, 16, 'f', NPY_FLOAT16},     {HD_DL_BOOL, 8, 'b', NPY_BOOL},
    {HD_DL_INT, 8, 'i', NPY_INT8},           {HD_DL_INT, 16, 'i', NPY_INT16},
    {HD_DL_UINT, 8, 'u', NPY_UINT8},         {HD_DL_UINT, 16, 'u', NPY_UINT16},
    {HD_DL_UINT, 32, 'u', NPY_UINT32},       {HD_DL_UINT, 64, 'u', NPY_UINT64},
    {HD_DL_COMPLEX, 64, 'c', NPY_COMPLEX64}, {HD_DL_COMPLEX, 128, 'c', NPY_COMPLEX128},
};

/* DLPack and ml_dtypes give these the same names. */
static struct extension {
    uint8_t code, bits;
    const char *name;
    PyArray_Descr *dtype; /* made on first use */
} extensions[] = {
    {HD_DL_BFLOAT, 16, .name = "bfloat16"},
    {HD_DL_FIRST_FLOAT8, 8, .name = "float8_e3m4"},
    {HD_DL_FIRST_FLOAT8 + 1, 8, .name = "float8_e4m3"},
    {HD_DL_FIRST_FLOAT8 + 2, 8, .name = "float8_e4m3b11fnuz"},
    {HD_DL_FIRST_FLOAT8 + 3, 8, .name = "float8_e4m3fn"},
    {HD_DL_FIRST_FLOAT8 + 4, 8, .name = "float8_e4m3fnuz"},
    {HD_DL_FIRST_FLOAT8 + 5, 8, .name = "float8_e5m2"},
    {HD_DL_FIRST_FLOAT8 + 6, 8, .name = "float8_e5m2fnuz"},
    {HD_DL_FIRST_FLOAT8 + 7, 8, .name = "float8_e8m0fnu"},
};

/* As numpy.dtype. It takes over `description`, which may be NULL after a failure. */
static PyArray_Descr *make_dtype(PyObject *description)
{
    PyArray_Descr *dtype = NULL;
    if (description && !PyArray_DescrConverter(description, &dtype))
        dtype = NULL;
    Py_XDECREF(description);
    return dtype;
}

static PyArray_Descr *extension_dtype(struct extension *extension)
{
    if (!extension->dtype) {
        PyObject *module = PyImport_ImportModule("ml_dtypes");
        PyObject *type = module ? PyObject_GetAttrString(module, extension->name) : NULL;
        Py_XDECREF(module);
        if (!type &&
            (PyErr_ExceptionMatches(PyExc_ImportError) || PyErr_ExceptionMatches(PyExc_AttributeError))) {
            PyErr_Clear();
            type = Py_BuildValue("[(ss)]", extension->name, extension->bits == 16 ? "u2" : "u1");
        }
        extension->dtype = make_dtype(type);
    }
    return (PyArray_Descr *)Py_XNewRef(extension->dtype);
}

PyArray_Descr *hd_py_dtype_from_dlpack(hd_dl_dtype type)
{
    for (int i = 0; i < HD_COUNT(builtins) && type.lanes == 1; i++)
        if (builtins[i].code == type.code && builtins[i].bits == type.bits)
            return PyArray_DescrFromType(builtins[i].number);
    for (int i = 0; i < HD_COUNT(extensions) && type.lanes == 1; i++)
        if (extensions[i].code == type.code && extensions[i].bits == type.bits)
            return extension_dtype(&extensions[i]);
    PyErr_Format(PyExc_BufferError, "no dtype matches DLPack's type with code %d, %d bits and %d lanes",
                 type.code, type.bits, type.lanes);
    return NULL;
}

static bool stands_in_for(PyArray_Descr *dtype, const struct extension *extension)
{
    PyObject *fields = PyDataType_HASFIELDS(dtype) ? PyDataType_FIELDS(dtype) : NULL;
    PyObject *field =
        fields && PyDict_Size(fields) == 1 ? PyDict_GetItemString(fields, extension->name) : NULL;
    PyArray_Descr *bits = field ? (PyArray_Descr *)PyTuple_GET_ITEM(field, 0) : NULL;
    return bits && bits->kind == 'u' && PyArray_ISNBO(bits->byteorder) &&
           PyDataType_ELSIZE(bits) == PyDataType_ELSIZE(dtype);
}

/* By name, so that nothing is imported to ask. */
static bool is_named(PyArray_Descr *dtype, const struct extension *extension)
{
    const char *name = dtype->typeobj->tp_name, *dot = strrchr(name, '.');
    return PyDataType_ISUSERDEF(dtype) && strcmp(dot ? dot + 1 : name, extension->name) == 0;
}

bool hd_py_dtype_find_dlpack(PyArray_Descr *dtype, hd_dl_dtype *type)
{
    npy_intp bits = 8 * PyDataType_ELSIZE(dtype);
    if (!PyArray_ISNBO(dtype->byteorder))
        return false;
    *type = (hd_dl_dtype){.bits = (uint8_t)bits, .lanes = 1};
    for (int i = 0; i < HD_COUNT(builtins) && PyDataType_ISNUMBER(dtype); i++) {
        type->code = builtins[i].code;
        if (builtins[i].kind == dtype->kind && builtins[i].bits == bits)
            return true;
    }
    for (int i = 0; i < HD_COUNT(extensions); i++) {
        type->code = extensions[i].code;
        if (extensions[i].bits == bits &&
            (is_named(dtype, &extensions[i]) || stands_in_for(dtype, &extensions[i])))
            return true;
    }
    return false;
}

int hd_py_dtype_to_dlpack(PyArray_Descr *dtype, hd_dl_dtype *type)
{
    if (hd_py_dtype_find_dlpack(dtype, type))
        return 0;
    PyErr_Format(PyExc_BufferError,
                 PyDataType_HASFIELDS(dtype) ? "Structured dtypes such as %S have no form in DLPack"
                                             : "Unsupported dtype for DLPack export: %S",
                 dtype);
    return -1;
}

bool hd_py_dtype_is_stand_in(PyArray_Descr *dtype)
{
    hd_dl_dtype type;
    return PyDataType_HASFIELDS(dtype) && hd_py_dtype_find_dlpack(dtype, &type);
}

enum { DEEPEST_DESCR = 32 };

static PyArray_Descr *read_descr(PyObject *descr, int depth);

/* An entry is (name, type) or (name, type, shape), where the type is a typestr or another descr. */
static PyArray_Descr *read_field_dtype(PyObject *entry, int depth)
{
    if (!PyTuple_Check(entry) || PyTuple_GET_SIZE(entry) < 2 || PyTuple_GET_SIZE(entry) > 3) {
        PyErr_Format(PyExc_TypeError,
                     "a field in 'descr' must be (name, type) or (name, type, shape), not %.80R", entry);
        return NULL;
    }
    PyObject *type = PyTuple_GET_ITEM(entry, 1);
    if (PyTuple_Check(type) && PyTuple_GET_SIZE(type) == 2) /* NumPy adds a dtype's metadata in this way */
        type = PyTuple_GET_ITEM(type, 0);
    PyArray_Descr *dtype =
        PyList_Check(type) ? read_descr(type, depth + 1) : hd_py_dtype_from_interface(type, NULL);
    if (!dtype || PyTuple_GET_SIZE(entry) == 2)
        return dtype;
    return make_dtype(Py_BuildValue("(NO)", dtype, PyTuple_GET_ITEM(entry, 2)));
}

enum { NAMES, TITLES, FORMATS, OFFSETS, COLUMNS };

/* A field with no name is padding. numpy.dtype would make up a name for it. */
static int add_field(PyObject *const columns[COLUMNS], PyObject *entry, Py_ssize_t *size, int depth)
{
    PyArray_Descr *dtype = read_field_dtype(entry, depth);
    if (!dtype)
        return -1;
    PyObject *name = PyTuple_GET_ITEM(entry, 0), *offset = PyLong_FromSsize_t(*size);
    bool titled = PyTuple_Check(name) && PyTuple_GET_SIZE(name) == 2;
    bool padding = PyUnicode_Check(name) && PyUnicode_GET_LENGTH(name) == 0;
    PyObject *row[COLUMNS] = {titled ? PyTuple_GET_ITEM(name, 1) : name,
                              titled ? PyTuple_GET_ITEM(name, 0) : Py_None, (PyObject *)dtype, offset};
    int result = offset ? 0 : -1;
    for (int i = 0; i < COLUMNS && !padding && result == 0; i++)
        result = PyList_Append(columns[i], row[i]);
    if (__builtin_add_overflow(*size, PyDataType_ELSIZE(dtype), size))
        *size = PY_SSIZE_T_MAX;
    Py_XDECREF(offset);
    Py_DECREF(dtype);
    return result;
}

static PyArray_Descr *read_descr(PyObject *descr, int depth)
{
    if (depth > DEEPEST_DESCR)
        return (PyArray_Descr *)PyErr_Format(PyExc_ValueError, "the records in 'descr' may nest %d deep",
                                             DEEPEST_DESCR);
    PyObject *entries = PySequence_Tuple(descr), *columns[COLUMNS] = {0};
    int result = entries ? 0 : -1;
    for (int i = 0; i < COLUMNS && result == 0; i++) {
        columns[i] = PyList_New(0);
        result = columns[i] ? 0 : -1;
    }
    Py_ssize_t size = 0;
    for (Py_ssize_t i = 0; result == 0 && i < PyTuple_GET_SIZE(entries); i++) {
        PyObject *entry = hd_py_list_as_tuple(PyTuple_GET_ITEM(entries, i));
        result = entry ? add_field(columns, entry, &size, depth) : -1;
        Py_XDECREF(entry);
    }
    PyArray_Descr *dtype = NULL;
    if (result == 0 && PyList_GET_SIZE(columns[NAMES]) == 0)
        dtype = make_dtype(PyUnicode_FromFormat("V%zd", size));
    else if (result == 0)
        dtype = make_dtype(Py_BuildValue("{sOsOsOsOsn}", "names", columns[NAMES], "titles", columns[TITLES],
                                         "formats", columns[FORMATS], "offsets", columns[OFFSETS], "itemsize",
                                         size));
    for (int i = 0; i < COLUMNS; i++)
        Py_XDECREF(columns[i]);
    Py_XDECREF(entries);
    return dtype;
}

PyArray_Descr *hd_py_dtype_from_interface(PyObject *typestr, PyObject *descr)
{
    Py_ssize_t length;
    const char *text = PyUnicode_Check(typestr) ? PyUnicode_AsUTF8AndSize(typestr, &length) : NULL;
    if (!text) {
        PyErr_Clear();
        PyErr_Format(PyExc_TypeError, "a typestr must be a string like '<f4', not %.80R", typestr);
        return NULL;
    }
    for (int i = 0; length == 3 && (*text == '<' || *text == '|') && i < HD_COUNT(builtins); i++)
        if (builtins[i].kind == text[1] && builtins[i].bits == 8 * (text[2] - '0'))
            return PyArray_DescrFromType(builtins[i].number);
    /* So PyTorch and ml_dtypes spell bfloat16. NumPy's own two raw bytes are "|V2". */
    if (strcmp(text, "<V2") == 0)
        return extension_dtype(&extensions[0]);
    if (strcmp(text, "<f1") == 0) /* ml_dtypes spells only float8_e5m2 so */
        return hd_py_dtype_from_dlpack((hd_dl_dtype){HD_DL_FIRST_FLOAT8 + 5, 8, 1});

    PyArray_Descr *dtype = make_dtype(Py_NewRef(typestr));
    if (!dtype && PyErr_ExceptionMatches(PyExc_SyntaxError)) { /* NumPy evaluates a count or a shape */
        PyErr_Clear();
        PyErr_Format(PyExc_TypeError, "a typestr must be a string like '<f4', not %.80R", typestr);
    }
    if (dtype && dtype->type_num == NPY_VOID && descr && descr != Py_None) {
        Py_ssize_t size = PyDataType_ELSIZE(dtype);
        Py_DECREF(dtype);
        if (!PySequence_Check(descr))
            return (PyArray_Descr *)PyErr_Format(PyExc_TypeError,
                                                 "'descr' must be a list of fields, not %.80R", descr);
        dtype = read_descr(descr, 1);
        if (dtype && PyDataType_ELSIZE(dtype) != size) {
            PyErr_Format(PyExc_ValueError, "the typestr %R and the descr %.200R disagree on an item's size",
                         typestr, descr);
            Py_CLEAR(dtype);
        }
    }
    if (dtype && hd_py_check_dtype(dtype) < 0)
        Py_CLEAR(dtype);
    return dtype;
}
