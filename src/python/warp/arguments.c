/* From the arguments of wp.launch to a key and slots. Each takes the type that its parameter declares. */
#include "python/warp/warp.h"

#include "python/operators/scope.h"

#include <string.h>

typedef struct {
    hd_py_arguments *arguments;
    PyObject *kernel, *parameter;
} collector;

/* `format` is PyUnicode_FromFormat's. Warp's class for these is RuntimeError. */
static int refuse(const collector *c, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *reason = PyUnicode_FromFormatV(format, values);
    va_end(values);
    if (reason)
        PyErr_Format(PyExc_RuntimeError, "cannot launch %S: its argument '%S' %U", c->kernel, c->parameter,
                     reason);
    Py_XDECREF(reason);
    return -1;
}

/* Takes over `given`, which describes the argument. */
static int refuse_type(const collector *c, const hd_type *declared, PyObject *given)
{
    PyObject *wanted = given ? hd_py_warp_type_name(declared) : NULL;
    if (wanted && declared->kind == HD_OBJECT && !*(const char *)declared->handle)
        refuse(c, "is %U, which is none of Warp's types", given);
    else if (wanted)
        refuse(c, "must be %U, but is %U", wanted, given);
    Py_XDECREF(wanted);
    Py_XDECREF(given);
    return -1;
}

static int refuse_object(const collector *c, const hd_type *declared, PyObject *object)
{
    const hd_type *own = hd_py_warp_type_of(object);
    const char *name = Py_TYPE(object)->tp_name;
    return refuse_type(c, declared,
                       own ? hd_py_warp_type_name(own)
                           : PyUnicode_FromFormat("%s %s", strchr("aeiou", *name) ? "an" : "a", name));
}

/* Whether a struct's memory is that of NumPy's record. */
static bool is_laid_out_as(const hd_type *type, const hd_type *record)
{
    if (type->kind != HD_STRUCT || !record || record->kind != HD_RECORD)
        return record == (type->kind == HD_SHAPED ? type->element : type);
    bool same = type->count == record->count && type->size == record->size;
    for (int i = 0; same && i < type->count; i++) {
        const hd_field *ours = &type->fields[i], *theirs = &record->fields[i];
        int64_t count = 1;
        for (int axis = 0; axis < theirs->axes; axis++)
            count *= theirs->shape[axis];
        same = ours->offset == theirs->offset &&
               count == (ours->type->kind == HD_SHAPED ? ours->type->count : 1) &&
               is_laid_out_as(ours->type, theirs->type);
    }
    return same;
}

typedef struct {
    PyArray_Descr *dtype;
    char *data;
    int ndim;
    const npy_intp *shape, *strides;
} layout;

/* Any other storage is an hd_py_array. */
static bool is_numpys(PyObject *storage)
{
    return !Py_IS_TYPE(storage, &hd_py_array_type) && PyArray_Check(storage);
}

static layout layout_of(PyObject *storage)
{
    const hd_py_array *ours = (hd_py_array *)storage;
    PyArrayObject *host = (PyArrayObject *)storage;
    if (is_numpys(storage))
        return (layout){PyArray_DESCR(host), PyArray_DATA(host), PyArray_NDIM(host), PyArray_DIMS(host),
                        PyArray_STRIDES(host)};
    return (layout){ours->dtype, ours->data, ours->ndim, ours->dims, ours->dims + ours->ndim};
}

/* A vector's numbers are the last axis, and a matrix's the last two. Gives the count of the others, or -1. */
static int count_outer_axes(const hd_type *element, layout given)
{
    if (!is_laid_out_as(element, hd_py_element_type(given.dtype)) || !hd_py_is_native(given.dtype))
        return -1;
    if (element->kind != HD_SHAPED)
        return given.ndim;
    npy_intp lengths[] = {hd_rows_of(element), element->size}, packed = hd_scalars[element->scalar].size;
    int outer = given.ndim - 1 - hd_is_matrix(element);
    bool empty = false;
    for (int axis = 0; axis < outer; axis++)
        empty |= given.shape[axis] == 0;
    for (int axis = given.ndim - 1; outer >= 0 && axis >= outer; packed *= given.shape[axis--])
        if (given.shape[axis] != lengths[axis - outer] ||
            (!empty && given.shape[axis] > 1 && given.strides[axis] != packed))
            return -1;
    return outer;
}

static int refuse_layout(const collector *c, const hd_type *declared, layout given)
{
    PyObject *shape = PyArray_IntTupleFromIntp(given.ndim, given.shape);
    PyObject *strides = shape ? PyArray_IntTupleFromIntp(given.ndim, given.strides) : NULL;
    refuse_type(c, declared,
                strides ? PyUnicode_FromFormat("an array of %S with the shape %R and the strides %R",
                                               given.dtype, shape, strides)
                        : NULL);
    Py_XDECREF(strides);
    Py_XDECREF(shape);
    return -1;
}

static const char *name_device(int ordinal, char name[static 24])
{
    PyOS_snprintf(name, 24, ordinal == HD_HOST_ORDINAL ? "cpu" : "cuda:%d", ordinal);
    return name;
}

/* An emulated device's memory is the host's, but a Warp array keeps to its own device, as on a GPU. */
static int check_device(const collector *c, PyObject *storage, bool is_warps)
{
    int wanted = hd_device_describe(hd_stream_device(c->arguments->loan.stream))->ordinal;
    const hd_device *home = is_numpys(storage) ? NULL : ((hd_py_array *)storage)->device;
    int found = home ? hd_device_describe(home)->ordinal : HD_HOST_ORDINAL;
    if (found == wanted || (wanted == HD_HOST_ORDINAL && !is_warps && !hd_device_is_gpu(home)))
        return 0;
    if (!home && hd_py_current_scope() && !hd_device_is_gpu(hd_stream_device(c->arguments->loan.stream)))
        return 0; /* an operator's device stands in for "cpu" */
    return refuse(c, "is an array on device %s, but the launch is on device %s",
                  name_device(found, (char[24]){0}), name_device(wanted, (char[24]){0}));
}

/* A device array or NumPy's, held until the launch is over. Gives 0 if `object` is no array. */
static int find_storage(hd_py_arguments *arguments, PyObject *object, bool is_warps, PyObject **storage)
{
    *storage = is_warps ? hd_py_warp_member(object, hd_py_warp_names.storage) : Py_NewRef(object);
    PyObject *given = *storage;
    int found = given && Py_IS_TYPE(given, &hd_py_array_type) && !((hd_py_array *)given)->lender;
    if (given && !found) {
        int ordinal = hd_device_describe(hd_stream_device(arguments->loan.stream))->ordinal;
        found = ordinal == HD_HOST_ORDINAL && PyArray_Check(given)
                    ? 0
                    : hd_py_borrow(&arguments->loan, given, storage);
        *storage = found ? *storage : PyArray_Check(given) ? Py_NewRef(given) : NULL;
        found = found ? found : *storage != NULL;
        Py_DECREF(given);
    }
    if (found > 0)
        arguments->borrowed[arguments->borrowed_count++] = *storage;
    return found;
}

/* Leaves its type in the key's next item. None is an empty array. */
static int add_array(const collector *c, const hd_type *declared, PyObject *object, const hd_type *own)
{
    static const npy_intp zeros[HD_MAX_AXES];
    hd_py_arguments *arguments = c->arguments;
    PyObject *storage = NULL;
    int found = object == Py_None ? 0 : find_storage(arguments, object, own != NULL, &storage);
    if (found < 0 || (found && check_device(c, storage, own != NULL) < 0))
        return -1;
    if (!found && (object != Py_None || hd_is_pattern(declared)))
        return refuse_object(c, declared, object);

    layout given = found ? layout_of(storage) : (layout){.shape = zeros, .strides = zeros};
    hd_type type = {HD_ARRAY, .element = own ? own->element : declared->element};
    if (found && (!type.element || hd_is_pattern(type.element)))
        type.element = hd_py_element_type(given.dtype);
    type.count = !found ? declared->count : type.element ? count_outer_axes(type.element, given) : -1;
    if (type.count < 1 || type.count > 4 || !hd_type_matches(declared, &type))
        return refuse_layout(c, declared, given);

    bool on_host = !found || is_numpys(storage);
    int use = arguments->array_count++;
    hd_py_array_argument *array = &arguments->arrays[use];
    *array = (hd_py_array_argument){.object = storage,
                                    .slot = (int16_t)arguments->slot_count,
                                    .key_item = (int16_t)arguments->key_length,
                                    .position = (int16_t)(arguments->count + 1),
                                    .use = (int16_t)use,
                                    .on_host = on_host};
    array->readonly = found && (on_host ? !PyArray_ISWRITEABLE((PyArrayObject *)storage)
                                        : ((hd_py_array *)storage)->readonly);
    hd_py_key_item *item = &arguments->key[arguments->key_length];
    *item = (hd_py_key_item){.kind = HD_ARRAY, .element = type.element, .count = type.count};
    hd_py_arguments_place(arguments, array, (uintptr_t)given.data, given.shape, given.strides);
    item->layout = 'A'; /* a Warp kernel is typed once for all layouts, and the facts tell them apart */
    arguments->slot_count += HD_ARRAY_SHAPE + 2 * type.count;
    return 0;
}

__attribute__((nonnull)) static int add_value(const collector *c, const hd_type *declared, PyObject *object);

static int add_fields(const collector *c, const hd_type *type, PyObject *object)
{
    hd_py_arguments *arguments = c->arguments;
    PyObject *fields = PyObject_GetAttr(object, hd_py_warp_names.storage);
    int status = fields ? 0 : -1;
    for (int i = 0; i < type->count && status == 0; i++) {
        PyObject *field = PySequence_GetItem(fields, i);
        status = field ? add_value(c, type->items[i], field) : -1;
        Py_XDECREF(field);
        if (status == 0 && arguments->key[arguments->key_length].unaligned)
            status = refuse(c, "holds the array '%s', whose strides are not whole elements", type->names[i]);
    }
    Py_XDECREF(fields);
    return status;
}

/* In Warp, Python's own numbers have 32 bits. */
static const hd_type *natural_number_type(PyObject *object)
{
    uint64_t bits[2];
    if (PyFloat_CheckExact(object) || (PyLong_Check(object) && !PyBool_Check(object)))
        return hd_number_type(PyLong_Check(object) ? HD_I32 : HD_F32);
    const hd_type *type = hd_py_scalar(object, bits);
    return type && type->kind == HD_NUMBER ? type : NULL;
}

/* Leaves its type in the key's next item. */
static int add_value(const collector *c, const hd_type *declared, PyObject *object)
{
    enum { ROOM_KEPT = 24 }; /* for an array of any rank, and for `dim` */
    hd_py_arguments *arguments = c->arguments;
    const hd_type *own = hd_py_warp_type_of(object), *type = declared;
    if (hd_is_pattern(declared) && declared->kind != HD_ARRAY)
        type = own ? own : natural_number_type(object);
    if (arguments->slot_count + (type ? type->part_count : 0) > HD_PY_MAX_SLOTS - ROOM_KEPT ||
        arguments->key_length > HD_PY_MAX_SLOTS - ROOM_KEPT)
        return refuse(c, "takes the arguments past %d values in all\n  hint: pass an array", HD_PY_MAX_SLOTS);
    bool strict = !type || hd_is_pattern(declared) || (type->kind != HD_NUMBER && type->kind != HD_SHAPED);
    if (own && (strict ? !hd_type_matches(declared, own) : own->kind != type->kind))
        return refuse_object(c, declared, object);
    if (!type || type->kind == HD_ARRAY)
        return add_array(c, declared, object, own);
    if ((type->kind == HD_STRUCT && !own) || (strict && !hd_type_matches(declared, type)))
        return refuse_object(c, declared, object);

    if (type->kind == HD_STRUCT) {
        if (add_fields(c, type, object) < 0)
            return -1;
    } else {
        int read = hd_py_warp_read_numbers(type, object, arguments->slots + arguments->slot_count);
        if (read <= 0)
            return read < 0 ? -1 : refuse_object(c, declared, object);
        arguments->slot_count += type->part_count;
    }
    arguments->key[arguments->key_length] = (hd_py_key_item){.kind = type->kind, .element = type};
    return 0;
}

int hd_py_warp_add_argument(hd_py_arguments *arguments, const hd_type *declared, PyObject *object,
                            PyObject *kernel, PyObject *parameter)
{
    if (!declared) {
        PyErr_Format(PyExc_TypeError, "the parameter %R of %S has no type of Warp's", parameter, kernel);
        return -1;
    }
    if (add_value(&(collector){arguments, kernel, parameter}, declared, object) < 0)
        return -1;
    arguments->key_length++;
    arguments->count++;
    return 0;
}
