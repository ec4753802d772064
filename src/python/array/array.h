/* array.h: what the files of the array type share. The conventions are those of host.h. */
#ifndef HD_PYTHON_ARRAY_H
#define HD_PYTHON_ARRAY_H

#include "python/host.h"

#include "loops/copy.h"

static inline bool hd_py_is_array(PyObject *object)
{
    return Py_IS_TYPE(object, &hd_py_array_type);
}

/* Whether `object` is an hd_py_array, as both a device array and a device record are. */
static inline bool hd_py_is_array_or_record(PyObject *object)
{
    return hd_py_is_array(object) || Py_IS_TYPE(object, &hd_py_record_type);
}

static inline hd_view hd_py_view_of(const hd_py_array *array)
{
    hd_view view;
    hd_py_array_view(array, &view);
    return view;
}

/* array.c */

/* Makes another view of `parent`'s memory, as writable as `parent` is, and with its stream unless given
 * another. */
PyObject *hd_py_array_derive(const hd_py_array *parent, const hd_view *view, PyArray_Descr *dtype,
                             PyObject *stream);
/* Shows the cycle collector the `owner`, if any, that a new array's memory was wrapped with. Only such
 * arrays, and their views, are tracked. */
void hd_py_array_note_owner(hd_py_array *array, PyObject *owner);
/* Turns a new array with no axes, or the failure that NULL stands for, into a DeviceRecord. */
PyObject *hd_py_as_record(PyObject *array);
PyObject *hd_py_int_tuple(const ptrdiff_t *values, int count);
/* The stream for work on `array`: the one given, or else the array's own, or else the default one. */
hd_stream *hd_py_array_stream(const hd_py_array *array, PyObject *given);

/* Whether the caller has named a stream, or bound one to the array. Only such a caller expects not to
 * wait. */
static inline bool hd_py_array_has_stream(const hd_py_array *array, PyObject *given)
{
    return array->stream || !hd_py_stream_is_unset(given);
}

/* numpy.c */

/* Describes an array or a record, whether on a device or NumPy's, and returns its dtype, borrowed. */
PyArray_Descr *hd_py_any_view(PyObject *array, hd_view *view);

/* copy.c */

/* Copies `view`, a part of `array`, into a new NumPy array, and reports faults. */
PyObject *hd_py_array_download(const hd_py_array *array, const hd_view *view, PyArray_Descr *dtype,
                               PyObject *stream);
/* Copies the array into new memory, packed in `order`, or for NPY_KEEPORDER in the order that it has. */
PyObject *hd_py_array_duplicate(const hd_py_array *array, NPY_ORDER order, PyObject *stream);
/* Does `to[...] = value` for a NumPy array, where a tape can see it. `stream` serves a value on a device. */
int hd_py_store_on_host(PyObject *to, PyObject *value, PyObject *stream);

/* store.c */

/* Its kind is 0 unless the dtype is a number in the native byte order. */
hd_element hd_py_element_of(PyArray_Descr *dtype);
/* Raises ValueError. `format` takes the two shapes, each by %R. Returns -1. */
int hd_py_fail_on_shapes(const char *format, const hd_view *first, const hd_view *second);
/* Copies items of `dtype`, but not the bytes between their fields. `host` is NULL, or the object that owns
 * the side on the host. With one, it need not wait for pinned memory, but keeps that object alive instead. */
int hd_py_copy_items(hd_stream *stream, const hd_view *to, const hd_view *from, PyArray_Descr *dtype,
                     PyObject *host);
/* Returns a NumPy array of what assigning `value` to an array of `dtype` would store. */
PyObject *hd_py_as_assigned(PyObject *value, PyArray_Descr *dtype);
/* Assigns `value` to `to`, a part of `array` with items of `dtype`. It casts and broadcasts as NumPy does. */
int hd_py_array_store(const hd_py_array *array, const hd_view *to, PyArray_Descr *dtype, PyObject *value,
                      PyObject *stream);
/* Copies any array into `array`. Dtypes and shapes must agree. If `array` is `fresh`, and so holds nothing
 * yet, the padding in its records may be overwritten too. */
int hd_py_array_upload(const hd_py_array *array, PyObject *value, PyObject *stream, bool fresh);
/* Whether `host` is a NumPy array whose items are those of `dtype`, but for their byte order or padding. */
bool hd_py_differs_in_form(PyObject *host, PyArray_Descr *dtype);
/* Fits the views to each other for a copy that neither casts nor broadcasts, or says why they do not fit. */
int hd_py_match(hd_view *to, PyArray_Descr *to_dtype, hd_view *from, PyArray_Descr *from_dtype);

/* make.c */

/* Makes an array in new memory on `stream`'s device, with the shape and strides of `layout`, whose `memory`
 * and `data` it fills in. `bound` becomes the array's own stream. */
PyObject *hd_py_array_allocate(hd_view *layout, PyArray_Descr *dtype, hd_stream *stream, PyObject *bound);
/* Does that with the shape, dtype and order of `model`, which is a device array or a NumPy array. */
PyObject *hd_py_array_allocate_like(PyObject *model, bool as_record, hd_stream *stream, PyObject *bound);

/* shape.c */

/* Sets `view` to the fields of `array` that `key` names, and returns their dtype, a new reference. */
PyArray_Descr *hd_py_select_fields(const hd_py_array *array, PyObject *key, hd_view *view);

/* The types' methods and slots. */
#define HD_PY_ARRAY_METHOD(name) \
    PyObject *hd_py_array_##name(hd_py_array *self, PyObject *args, PyObject *kwargs)
HD_PY_ARRAY_METHOD(copy_to_host);
HD_PY_ARRAY_METHOD(copy_to_device);
HD_PY_ARRAY_METHOD(to_numpy);
HD_PY_ARRAY_METHOD(getitem);
HD_PY_ARRAY_METHOD(setitem);
HD_PY_ARRAY_METHOD(bind);
HD_PY_ARRAY_METHOD(ravel);
HD_PY_ARRAY_METHOD(reshape);
HD_PY_ARRAY_METHOD(split);
HD_PY_ARRAY_METHOD(squeeze);
HD_PY_ARRAY_METHOD(transpose);
HD_PY_ARRAY_METHOD(reinterpret);
HD_PY_ARRAY_METHOD(dlpack);
PyObject *hd_py_array_dlpack_device(hd_py_array *self, PyObject *unused);
PyObject *hd_py_array_interface(hd_py_array *self, void *unused);
PyObject *hd_py_array_address(hd_py_array *self, PyObject *unused);
PyObject *hd_py_array_reduce(hd_py_array *self, PyObject *unused);
PyObject *hd_py_array_subscript(PyObject *self, PyObject *key);
int hd_py_array_assign(PyObject *self, PyObject *key, PyObject *value);
PyObject *hd_py_array_construct(PyTypeObject *type, PyObject *args, PyObject *kwargs);
PyObject *hd_py_record_construct(PyTypeObject *type, PyObject *args, PyObject *kwargs);

/* The module's functions. */
extern PyMethodDef hd_py_array_makers[], hd_py_array_picklers[], hd_py_array_importers[];
/* Gives the array type its DLPack exchange table. */
int hd_py_array_publish_table(void);

#endif
