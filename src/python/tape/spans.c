/* One tape's spans: finding an array's, and adding it the first time. */
#include "python/tape/spans.h"

#include "python/array/array.h"

#include <structmember.h>

static hd_py_region *region_at(const hd_py_spans *self, Py_ssize_t place)
{
    return (hd_py_region *)PyList_GET_ITEM(self->regions, place);
}

/* Regions never overlap, so only the last one that starts before `low` can reach past it. */
static Py_ssize_t first_region_past(const hd_py_spans *self, size_t low)
{
    Py_ssize_t place = hd_py_first_from(self->regions, low);
    return place - (place > 0 && region_at(self, place - 1)->range.high > low);
}

/* Both the host and a device may reach one memory, and each has a span of its own. */
static bool is_on_device_of(const hd_py_span *span, PyObject *array)
{
    if (PyArray_Check(array) || span->device == Py_None)
        return PyArray_Check(array) && span->device == Py_None;
    return PyLong_AsLong(span->device) == hd_device_describe(((hd_py_array *)array)->device)->ordinal;
}

hd_py_span *hd_py_known_span(const hd_py_spans *self, PyObject *array, const hd_py_footprint *footprint)
{
    Py_ssize_t place = first_region_past(self, footprint->low);
    if (place == PyList_GET_SIZE(self->regions))
        return NULL;
    PyObject *spans = region_at(self, place)->spans;
    for (Py_ssize_t i = hd_py_first_from(spans, footprint->low); i < PyList_GET_SIZE(spans); i++) {
        hd_py_span *span = (hd_py_span *)PyList_GET_ITEM(spans, i);
        if (span->range.low != footprint->low)
            break;
        if (span->range.high == footprint->high && is_on_device_of(span, array))
            return span;
    }
    return NULL;
}

static hd_py_anchor *add_anchor(hd_py_spans *self, PyObject *owner, PyObject *key)
{
    hd_py_anchor *anchor = hd_py_anchor_new(owner, key);
    if (!anchor || !PyObject_IsTrue(key))
        return anchor;
    if (PyDict_SetItem(self->anchors, key, (PyObject *)anchor) < 0 ||
        (!PyArray_Check(owner) && hd_py_set_watch(key, self->watcher, true) < 0))
        Py_CLEAR(anchor);
    return anchor;
}

static hd_py_anchor *anchor_for(hd_py_spans *self, PyObject *array, const hd_py_footprint *footprint)
{
    PyObject *owner, *key = hd_py_find_block(array, footprint, &owner);
    if (!key)
        return NULL;
    hd_py_anchor *anchor = (hd_py_anchor *)Py_XNewRef(PyDict_GetItemWithError(self->anchors, key));
    anchor =
        anchor || PyErr_Occurred() ? anchor : add_anchor(self, PyObject_IsTrue(key) ? owner : array, key);
    Py_DECREF(key);
    return anchor;
}

static int absorb(hd_py_region *region, const hd_py_region *other)
{
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(other->spans); i++)
        if (hd_py_region_add(region, (hd_py_span *)PyList_GET_ITEM(other->spans, i)) < 0)
            return -1;
    PyObject *joined = PyNumber_InPlaceOr(region->floats, other->floats);
    Py_XDECREF(joined);
    return joined ? 0 : -1;
}

/* The regions that the span overlaps become one. */
static int put_in_region(hd_py_spans *self, hd_py_span *span)
{
    Py_ssize_t first = first_region_past(self, span->range.low);
    Py_ssize_t end = hd_py_first_from(self->regions, span->range.high);
    if (first == end) {
        hd_py_region *made = hd_py_region_new(span->range.low, span->range.high);
        int status = made && hd_py_region_add(made, span) == 0
                         ? PyList_Insert(self->regions, first, (PyObject *)made)
                         : -1;
        Py_XDECREF(made);
        return status;
    }
    for (Py_ssize_t i = first + 1; i < end; i++)
        if (absorb(region_at(self, first), region_at(self, i)) < 0)
            return -1;
    return hd_py_region_add(region_at(self, first), span) < 0
               ? -1
               : PyList_SetSlice(self->regions, first + 1, end, NULL);
}

static hd_py_span *add_span(hd_py_spans *self, PyObject *array, const hd_py_footprint *footprint)
{
    hd_py_anchor *anchor = anchor_for(self, array, footprint);
    hd_py_span *span = anchor ? hd_py_span_new(array, footprint, anchor) : NULL;
    if (span && (put_in_region(self, span) < 0 || PyList_Append(anchor->spans, (PyObject *)span) < 0))
        Py_CLEAR(span);
    Py_XDECREF(anchor);
    self->new_bytes += footprint->high - footprint->low;
    return span;
}

static int note_dtype(const hd_py_spans *self, const hd_py_span *span, PyObject *dtype)
{
    int is_known = PySet_Contains(span->region->floats, dtype);
    if (is_known)
        return is_known < 0 ? -1 : 0;
    PyObject *holds_floats = PyObject_CallOneArg(self->holds_floats, dtype);
    int status = !holds_floats ? -1 : holds_floats == Py_True ? PySet_Add(span->region->floats, dtype) : 0;
    Py_XDECREF(holds_floats);
    return status;
}

static hd_py_span *span_of(hd_py_spans *self, PyObject *array)
{
    hd_py_footprint footprint;
    if (hd_py_find_footprint(array, &footprint) < 0)
        return NULL;
    if (footprint.low == footprint.high)
        return (hd_py_span *)Py_NewRef(self->empty);
    hd_py_span *span = (hd_py_span *)Py_XNewRef(hd_py_known_span(self, array, &footprint));
    span = span ? span : add_span(self, array, &footprint);
    if (span && note_dtype(self, span, (PyObject *)footprint.dtype) < 0)
        Py_CLEAR(span);
    if (span && !footprint.is_private)
        span->is_private = false;
    return span;
}

static PyObject *spans_under(hd_py_spans *self, PyObject *array)
{
    hd_py_footprint footprint;
    PyObject *found = hd_py_find_footprint(array, &footprint) < 0 ? NULL : PyList_New(0);
    if (!found || footprint.low == footprint.high)
        return found;
    Py_ssize_t end = hd_py_first_from(self->regions, footprint.high);
    for (Py_ssize_t i = first_region_past(self, footprint.low); found && i < end; i++)
        if (hd_py_region_find(region_at(self, i), footprint.low, footprint.high, found) < 0)
            Py_CLEAR(found);
    return found;
}

static int add_overlapping(hd_py_spans *self, PyObject *array, PyObject *found)
{
    hd_py_span *own = span_of(self, array);
    int status = !own ? -1
                 : own == self->empty
                     ? 0
                     : hd_py_region_find(own->region, own->range.low, own->range.high, found);
    Py_XDECREF(own);
    return status;
}

static PyObject *spans_touched_by(hd_py_spans *self, PyObject *given)
{
    PyObject *arrays = PySequence_Tuple(given), *found = arrays ? PyList_New(0) : NULL;
    for (Py_ssize_t i = 0; found && i < PyTuple_GET_SIZE(arrays); i++)
        if (add_overlapping(self, PyTuple_GET_ITEM(arrays, i), found) < 0)
            Py_CLEAR(found);
    Py_XDECREF(arrays);
    return found;
}

static hd_py_span *make_empty_span(void)
{
    PyObject *array = PyArray_EMPTY(1, (npy_intp[]){0}, NPY_UINT8, 0),
             *key = array ? PyLong_FromLong(0) : NULL;
    hd_py_anchor *anchor = key ? hd_py_anchor_new(array, key) : NULL;
    hd_py_span *span = anchor ? hd_py_span_new(array, &(hd_py_footprint){0}, anchor) : NULL;
    if (span && !(span->region = hd_py_region_new(0, 0)))
        Py_CLEAR(span);
    Py_XDECREF(anchor);
    Py_XDECREF(key);
    Py_XDECREF(array);
    return span;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    PyObject *watcher, *holds_floats;
    if (!PyArg_ParseTuple(args, "OO", &watcher, &holds_floats))
        return NULL;
    hd_py_spans *self = (hd_py_spans *)type->tp_alloc(type, 0);
    if (!self || !(self->regions = PyList_New(0)) || !(self->anchors = PyDict_New()) ||
        !(self->empty = make_empty_span())) {
        Py_XDECREF(self);
        return NULL;
    }
    self->watcher = Py_NewRef(watcher);
    self->holds_floats = Py_NewRef(holds_floats);
    return (PyObject *)self;
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    return hd_py_traverse_members(self, &hd_py_spans_type, visit, arg);
}

static void release(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    hd_py_clear_members(self, &hd_py_spans_type);
    Py_TYPE(self)->tp_free(self);
}

static PyMemberDef members[] = {
    {"regions", T_OBJECT, offsetof(hd_py_spans, regions), READONLY, "A list, by address."},
    {"anchors", T_OBJECT, offsetof(hd_py_spans, anchors), READONLY, "A dict, by the keys of their blocks."},
    {"watcher", T_OBJECT, offsetof(hd_py_spans, watcher), READONLY, NULL},
    {"holds_floats", T_OBJECT, offsetof(hd_py_spans, holds_floats), READONLY, NULL},
    {"empty", T_OBJECT, offsetof(hd_py_spans, empty), READONLY, "The span of every array with no elements."},
    {"new_bytes", T_ULONGLONG, offsetof(hd_py_spans, new_bytes), 0, "Each new span adds its size to this."},
    {0},
};

static PyMethodDef methods[] = {
    {"span_of", HD_METHOD(span_of), METH_O, "An array's span, which is added if it is new."},
    {"spans_under", HD_METHOD(spans_under), METH_O, "The known spans that overlap an array."},
    {"spans_touched_by", HD_METHOD(spans_touched_by), METH_O,
     "The spans that overlap each of some arrays, whose own are first added."},
    {0},
};

PyTypeObject hd_py_spans_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "heddle._core.Spans",
    .tp_doc =
        "Spans(watcher, holds_floats): the first is set to watch each block of heddle's that a span is in, "
        "and the second tells whether a dtype holds floats.",
    .tp_basicsize = sizeof(hd_py_spans),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE,
    .tp_new = create,
    .tp_members = members,
    .tp_methods = methods,
    .tp_traverse = traverse,
    .tp_dealloc = release,
};
