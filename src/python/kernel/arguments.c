/* From a launch's Python arguments to their key and their slots. This is most of a warm launch's own time. */
#include "python/kernel/kernel.h"

#include "python/tape/tape.h"

#include <numpy/arrayscalars.h>
#include <string.h>

typedef struct {
    hd_py_arguments *arguments;
    hd_device *device;
    int position; /* of the argument in hand, from 1 */
} collector;

/* `format` is PyUnicode_FromFormat's. */
static int refuse(const collector *c, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *reason = PyUnicode_FromFormatV(format, values);
    va_end(values);
    PyObject *class = reason ? hd_py_error_class("TypingError") : NULL;
    if (class)
        PyErr_Format(class, "cannot pass argument %d to a kernel: %U", c->position, reason);
    Py_XDECREF(class);
    Py_XDECREF(reason);
    return -1;
}

static int refuse_size(const collector *c)
{
    return refuse(c, "the arguments may hold %d values in all, nested %d deep\n  hint: pass an array instead",
                  HD_PY_MAX_SLOTS, HD_MAX_NESTING);
}

static int add_item(const collector *c, hd_py_key_item item, int slot_count)
{
    hd_py_arguments *arguments = c->arguments;
    if (arguments->key_length == HD_PY_MAX_SLOTS || arguments->slot_count + slot_count > HD_PY_MAX_SLOTS)
        return refuse_size(c);
    arguments->key[arguments->key_length++] = item;
    arguments->slot_count += slot_count;
    return 0;
}

/* As NumPy decides it. `axis` is the one that should vary fastest, and `step` leads to the others. */
static bool is_packed(int axes, const ptrdiff_t *shape, const ptrdiff_t *strides, ptrdiff_t size, int axis,
                      int step)
{
    for (; axis >= 0 && axis < axes; axis += step) {
        if (shape[axis] != 1 && strides[axis] != size)
            return false;
        size *= shape[axis];
    }
    return true;
}

static inline uint8_t layout_of(int axes, const ptrdiff_t *shape, const ptrdiff_t *strides, ptrdiff_t size)
{
    bool by_rows = is_packed(axes, shape, strides, size, axes - 1, -1);
    if (is_packed(axes, shape, strides, size, 0, 1))
        return by_rows ? HD_PY_EITHER_LAYOUT : 'F';
    return by_rows ? 'C' : 'A';
}

/* A division would be a good part of a launch's own time. */
static ptrdiff_t in_items(ptrdiff_t bytes, ptrdiff_t size)
{
    return size & (size - 1) ? bytes / size : bytes >> __builtin_ctzll((uint64_t)size);
}

__attribute__((always_inline)) static inline void place_axes(int axes, hd_py_key_item *item, uint64_t *slots,
                                                             uintptr_t data, const ptrdiff_t *shape,
                                                             const ptrdiff_t *strides)
{
    ptrdiff_t size = hd_element_size(item->element), below = 0, above = 0;
    bool empty = false, astray = data & (uintptr_t)(hd_element_alignment(item->element) - 1);
    for (int axis = 0; axis < axes; axis++)
        empty |= shape[axis] == 0;
    for (int axis = 0; axis < axes && !empty; axis++) {
        ptrdiff_t reach = (shape[axis] - 1) * strides[axis];
        below -= reach < 0 ? reach : 0;
        above += reach > 0 ? reach : 0;
        astray |= reach && in_items(strides[axis], size) * size != strides[axis];
    }
    item->unaligned = !empty && astray;
    item->layout = empty ? HD_PY_EITHER_LAYOUT : layout_of(axes, shape, strides, size);

    ptrdiff_t unit = item->unaligned ? 1 : size;
    slots[HD_ARRAY_BASE] = data - (uintptr_t)below;
    slots[HD_ARRAY_EXTENT] = empty ? 0 : (uint64_t)in_items(below + above, unit) + 1;
    slots[HD_ARRAY_OFFSET] = (uint64_t)in_items(below, unit);
    for (int axis = 0; axis < axes; axis++) {
        slots[HD_ARRAY_SHAPE + axis] = (uint64_t)shape[axis];
        slots[HD_ARRAY_SHAPE + axes + axis] = (uint64_t)in_items(strides[axis], unit);
    }
}

/* A constant number of axes lets the C compiler drop the loops. */
static void place(hd_py_key_item *item, uint64_t *slots, uintptr_t data, const ptrdiff_t *shape,
                  const ptrdiff_t *strides)
{
    if (item->count == 1)
        place_axes(1, item, slots, data, shape, strides);
    else if (item->count == 2)
        place_axes(2, item, slots, data, shape, strides);
    else
        place_axes(item->count, item, slots, data, shape, strides);
}

void hd_py_arguments_place(hd_py_arguments *arguments, const hd_py_array_argument *array, uintptr_t data,
                           const ptrdiff_t *shape, const ptrdiff_t *strides)
{
    place(&arguments->key[array->key_item], arguments->slots + array->slot, data, shape, strides);
}

const hd_type *hd_py_device_array_type(hd_arena *arena, PyObject *object)
{
    const hd_py_array *array = (hd_py_array *)object;
    if (!Py_IS_TYPE(object, &hd_py_array_type) || array->ndim > HD_MAX_AXES || !hd_py_is_native(array->dtype))
        return NULL;
    hd_py_key_item item = {.element = hd_py_element_type(array->dtype), .count = array->ndim};
    if (!item.element)
        return NULL;
    uint64_t slots[HD_ARRAY_SHAPE + 2 * HD_MAX_AXES];
    place(&item, slots, (uintptr_t)array->data, array->dims, array->dims + array->ndim);
    return hd_array_type(arena, item.element, item.count,
                         (char)(item.layout == HD_PY_EITHER_LAYOUT ? 'C' : item.layout), item.unaligned);
}

/* As a call, it would pass `array` through memory in pieces, and stall on reading it back whole. */
__attribute__((always_inline)) static inline int add_array(const collector *c, hd_py_array_argument array,
                                                           PyArray_Descr *dtype, int axes)
{
    hd_py_arguments *arguments = c->arguments;
    const hd_type *element = hd_py_element_type(dtype);
    if (!element)
        return refuse(
            c, "it is an array of %S\n  hint: kernels take arrays of numbers, times, strings and records",
            dtype);
    if (axes > HD_MAX_AXES)
        return refuse(c, "it has %d axes, and an array may have %d", axes, HD_MAX_AXES);
    array.slot = (int16_t)arguments->slot_count;
    array.key_item = (int16_t)arguments->key_length;
    array.use = (int16_t)(arguments->array_count + arguments->absent_count);
    array.position = (int16_t)c->position;
    if (add_item(c, (hd_py_key_item){.kind = HD_ARRAY, .element = element, .count = axes},
                 HD_ARRAY_SHAPE + 2 * axes) < 0)
        return -1;
    arguments->arrays[arguments->array_count++] = array;
    arguments->host_array_count += array.on_host;
    return 0;
}

static int add_device_array(const collector *c, hd_py_array *array)
{
    if (array->device != c->device) {
        PyErr_Format(PyExc_ValueError, "argument %d is an array on device %d, but the launch is on device %d",
                     c->position, hd_device_describe(array->device)->ordinal,
                     hd_device_describe(c->device)->ordinal);
        return -1;
    }
    if (!hd_py_is_native(array->dtype))
        return refuse(c,
                      "it is a device array of %S\n  hint: convert it to the native byte order on the host",
                      array->dtype);
    hd_py_array_argument argument = {.object = (PyObject *)array, .readonly = array->readonly};
    if (add_array(c, argument, array->dtype, array->ndim) < 0)
        return -1;
    hd_py_arguments_place(c->arguments, &c->arguments->arrays[c->arguments->array_count - 1],
                          (uintptr_t)array->data, array->dims, array->dims + array->ndim);
    return 0;
}

/* By name, since importing numpy.ma takes longer than many launches. */
static bool is_masked(const PyTypeObject *type)
{
    for (; type && type != &PyArray_Type; type = type->tp_base)
        if (strcmp(type->tp_name, "MaskedArray") == 0)
            return true;
    return false;
}

static int add_host_array(const collector *c, PyArrayObject *array)
{
    if (is_masked(Py_TYPE(array)))
        return refuse(c, "it is a masked array\n  hint: pass its `data` and its `mask`, or use filled()");
    hd_py_array_argument argument = {(PyObject *)array, .on_host = true,
                                     .readonly = !PyArray_ISWRITEABLE(array)};
    return add_array(c, argument, PyArray_DESCR(array), PyArray_NDIM(array));
}

/* Takes over a new reference, or the failure that NULL stands for, until the launch is over. */
static PyObject *hold(const collector *c, PyObject *object)
{
    hd_py_arguments *arguments = c->arguments;
    if (object && arguments->borrowed_count == HD_COUNT(arguments->borrowed)) {
        Py_CLEAR(object);
        refuse_size(c);
    }
    if (object)
        arguments->borrowed[arguments->borrowed_count++] = object;
    return object;
}

/* The first equal string, or tuple of strings, that any launch saw: a key knows objects by their identity. */
static PyObject *canonical(PyObject *object)
{
    static PyObject *seen;
    return object && (seen || (seen = PyDict_New())) ? PyDict_SetDefault(seen, object, object) : NULL;
}

static int add_object(const collector *c, PyObject *object, int depth);

/* `items` is a tuple, or NULL after a failure. */
static int add_items(const collector *c, hd_kind kind, PyObject *identity, PyObject *items, int depth)
{
    if (!items)
        return -1;
    Py_ssize_t count = PyTuple_GET_SIZE(items);
    if (depth == HD_MAX_NESTING || count > HD_PY_MAX_SLOTS)
        return refuse_size(c);
    int status = add_item(c, (hd_py_key_item){.kind = kind, .object = identity, .count = (int32_t)count}, 0);
    for (Py_ssize_t i = 0; i < count && status == 0; i++)
        status = add_object(c, PyTuple_GET_ITEM(items, i), depth + 1);
    return status;
}

static PyObject *tuple_of(const collector *c, PyObject *list)
{
    PyObject *tuple = list ? PyList_AsTuple(list) : NULL;
    Py_XDECREF(list);
    return hold(c, tuple);
}

static int add_dict(const collector *c, PyObject *dict, int depth)
{
    PyObject *keys = tuple_of(c, PyDict_Keys(dict)), *values = keys ? tuple_of(c, PyDict_Values(dict)) : NULL;
    for (Py_ssize_t i = 0; values && i < PyTuple_GET_SIZE(keys); i++)
        if (!PyUnicode_CheckExact(PyTuple_GET_ITEM(keys, i)))
            return refuse(c, "it is a dict with the key %R\n  hint: a dict's keys must be strings",
                          PyTuple_GET_ITEM(keys, i));
    keys = values ? canonical(keys) : NULL;
    return keys ? add_items(c, HD_DICT, keys, values, depth) : -1;
}

/* As a read-only array, since what a kernel wrote could not reach the list. */
static int add_list(const collector *c, PyObject *list)
{
    PyArrayObject *array = (PyArrayObject *)hold(c, PyArray_FromAny(list, NULL, 0, 0, 0, NULL));
    if (!array && !PyErr_ExceptionMatches(PyExc_ValueError) && !PyErr_ExceptionMatches(PyExc_TypeError))
        return -1;
    PyErr_Clear();
    if (!array || !(PyArray_ISNUMBER(array) || PyArray_ISDATETIME(array)))
        return refuse(c, "it is a list that is ragged, or not all numbers\n  hint: convert it with tuple()");
    PyArray_CLEARFLAGS(array, NPY_ARRAY_WRITEABLE);
    hd_py_array_argument argument = {(PyObject *)array, .on_host = true, .readonly = true, .from_list = true};
    return add_array(c, argument, PyArray_DESCR(array), PyArray_NDIM(array));
}

/* `array` has no axes, and the kernel gets its element. */
static int add_record(const collector *c, PyObject *array)
{
    int at = c->arguments->key_length;
    if (!array || (PyArray_Check(array) ? add_host_array(c, (PyArrayObject *)array)
                                        : add_device_array(c, (hd_py_array *)array)) < 0)
        return -1;
    c->arguments->key[at].is_record = true;
    return 0;
}

/* NumPy's own conversion would copy, and a record is a view of its array. */
static PyObject *view_of_record(PyVoidScalarObject *record)
{
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(record->descr), 0, NULL,
                                           NULL, record->obval, record->flags & NPY_ARRAY_WRITEABLE, NULL);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(record)) < 0)
        Py_CLEAR(array);
    return array;
}

static int add_other(const collector *c, PyObject *object, int depth)
{
    /* Whether it is a function or a type that kernels know shows when the program is typed. */
    if (PyCallable_Check(object) || PyArray_DescrCheck(object))
        return add_item(c, (hd_py_key_item){.kind = HD_OBJECT, .object = object}, 0);
    if (PyUnicode_Check(object)) {
        object = canonical(hold(c, PyUnicode_FromObject(object)));
        return object ? add_item(c, (hd_py_key_item){.kind = HD_OBJECT, .object = object}, 0) : -1;
    }
    if (PyDict_Check(object))
        return add_dict(c, object, depth);
    if (PyList_Check(object))
        return add_list(c, object);
    if (PyLong_Check(object))
        return refuse(c, "it is an integer of more than 64 bits\n  hint: convert it with float()");
    return refuse(
        c,
        "its type is %s\n  hint: kernels take numbers, arrays, records, None, enums, strings, functions, "
        "and tuples and dicts of these",
        Py_TYPE(object)->tp_name);
}

/* The class of the latest array from another library. Its next instance skips the tests for every other kind
 * of argument, which cost as much as all that is done for PyTorch's version counter. */
static PyObject *latest_foreign_class;

/* Another library's array, or else what `add_other` or `add_host_array` takes. */
static int add_foreign(const collector *c, PyObject *object, int depth)
{
    hd_py_arguments *arguments = c->arguments;
    PyObject *array;
    if (arguments->borrowed_count == HD_COUNT(arguments->borrowed))
        return refuse_size(c);
    int found = PyCallable_Check(object) ? 0 : hd_py_borrow(&arguments->loan, object, &array);
    if (found < 0)
        return -1;
    if (!found)
        return PyArray_Check(object) ? add_host_array(c, (PyArrayObject *)object)
                                     : add_other(c, object, depth);
    arguments->borrowed[arguments->borrowed_count++] = array;
    if (latest_foreign_class != (PyObject *)Py_TYPE(object))
        Py_XSETREF(latest_foreign_class, Py_NewRef(Py_TYPE(object)));
    return PyArray_Check(array) ? add_host_array(c, (PyArrayObject *)array)
                                : add_device_array(c, (hd_py_array *)array);
}

static int add_hinted(const collector *c, const hd_py_hint *hint, int depth)
{
    hd_py_arguments *arguments = c->arguments;
    int first = arguments->array_count;
    if (depth == HD_MAX_NESTING ? refuse_size(c) : add_object(c, hint->value, depth + 1) < 0)
        return -1;
    for (hd_py_array_argument *array = arguments->arrays + first;
         array < arguments->arrays + arguments->array_count; array++)
        if (array->on_host && hint->discards) {
            array->discarded = true;
            array->readonly = false;
        }
    return 0;
}

/* A class that is written in Python may have methods of its own, which a kernel must not pass over. */
static bool is_of_subclass(PyObject *object)
{
    return !PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_IMMUTABLETYPE) &&
           (PyTuple_Check(object) || PyLong_Check(object) || PyList_Check(object) || PyDict_Check(object) ||
            PyFloat_Check(object) || PyComplex_Check(object) || PyUnicode_Check(object) ||
            PyArray_Check(object));
}

static int add_object(const collector *c, PyObject *object, int depth)
{
    if (Py_IS_TYPE(object, &hd_py_array_type) && !((hd_py_array *)object)->lender)
        return add_device_array(c, (hd_py_array *)object);
    if (PyArray_CheckExact(object))
        return add_host_array(c, (PyArrayObject *)object);
    PyObject *class = (PyObject *)Py_TYPE(object);
    if (class == latest_foreign_class)
        return add_foreign(c, object, depth);
    if (hd_py_is_enum_member(object))
        return add_items(c, PyLong_Check(object) ? HD_INT_ENUM : HD_ENUM, class,
                         hold(c, hd_py_member_items(object)), depth);
    if (hd_py_is_named_tuple(object))
        return add_items(c, HD_TUPLE, class, object, depth);
    if (is_of_subclass(object) &&
        add_item(c, (hd_py_key_item){.kind = HD_PY_SUBCLASS, .object = class}, 0) < 0)
        return -1;
    if (PyTuple_Check(object))
        return add_items(c, HD_TUPLE, NULL, object, depth);
    const hd_type *scalar = hd_py_scalar(object, &c->arguments->slots[c->arguments->slot_count]);
    if (scalar)
        return add_item(c,
                        (hd_py_key_item){.kind = scalar->kind,
                                         .element = scalar,
                                         .is_pythons = hd_py_is_python_number(object)},
                        scalar->part_count);
    if (Py_IS_TYPE(object, &hd_py_record_type))
        return add_record(c, object);
    if (PyArray_IsScalar(object, Void))
        return add_record(c, hold(c, view_of_record((PyVoidScalarObject *)object)));
    if (PyObject_TypeCheck(object, &hd_py_hint_type))
        return add_hinted(c, (hd_py_hint *)object, depth);
    return object == Py_None ? add_item(c, (hd_py_key_item){.kind = HD_NONE}, 0)
                             : add_foreign(c, object, depth);
}

int hd_py_arguments_collect(hd_py_arguments *arguments, hd_stream *stream, PyObject *const *objects,
                            Py_ssize_t count)
{
    arguments->key_length = arguments->slot_count = arguments->array_count = arguments->host_array_count = 0;
    arguments->absent_count = 0;
    arguments->borrowed_count = arguments->loan.lender_count = arguments->loan.owner_count = 0;
    arguments->loan.stream = stream;
    arguments->loan.brief = !hd_py_taping;
    arguments->loan.asked = NULL;
    arguments->loan.pytorch_is_aside = false;
    collector c = {arguments, hd_stream_device(stream), 0};
    while (c.position < count)
        if (add_object(&c, objects[c.position++], 1) < 0)
            return -1;
    arguments->count = c.position;
    return 0;
}

int hd_py_arguments_add_captured(hd_py_arguments *arguments, const hd_program *program)
{
    collector c = {arguments, hd_stream_device(arguments->loan.stream), arguments->count};
    HD_EACH (array, program->captured) {
        c.position++;
        if (add_object(&c, array, 1) < 0)
            return -1;
    }
    return 0;
}

static PyObject *written_tensor(const hd_py_array_argument *array, const hd_program *program)
{
    bool written = program->arrays.at[array->use].written && !array->discarded;
    return written ? hd_py_pytorch_tensor_behind(array->object) : NULL;
}

int hd_py_arguments_note_writes(const hd_py_arguments *arguments, const hd_program *program)
{
    PyObject *written[HD_COUNT(arguments->arrays)];
    int count = 0;
    for (int i = 0; i < arguments->array_count; i++) {
        written[count] = written_tensor(&arguments->arrays[i], program);
        count += written[count] != NULL;
    }
    return count ? hd_py_record_writes(arguments->loan.stream, written, count) : 0;
}

int hd_py_arguments_release(hd_py_arguments *arguments)
{
    int status =
        arguments->loan.lender_count || arguments->loan.owner_count ? hd_py_loan_end(&arguments->loan) : 0;
    while (arguments->borrowed_count)
        Py_DECREF(arguments->borrowed[--arguments->borrowed_count]);
    return status;
}
