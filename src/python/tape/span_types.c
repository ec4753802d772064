/* Anchors, regions and spans as Python's objects. */
#include "python/tape/spans.h"

#include "python/array/array.h"

#include <structmember.h>

static PyObject **reference_at(PyObject *self, const PyMemberDef *member)
{
    return (PyObject **)((char *)self + member->offset);
}

int hd_py_traverse_members(PyObject *self, const PyTypeObject *type, visitproc visit, void *arg)
{
    for (const PyMemberDef *member = type->tp_members; member->name; member++)
        if (member->type == T_OBJECT)
            Py_VISIT(*reference_at(self, member));
    return 0;
}

void hd_py_clear_members(PyObject *self, const PyTypeObject *type)
{
    for (const PyMemberDef *member = type->tp_members; member->name; member++)
        if (member->type == T_OBJECT) {
            PyObject **reference = reference_at(self, member);
            Py_CLEAR(*reference);
        }
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    return hd_py_traverse_members(self, Py_TYPE(self), visit, arg);
}

static int clear(PyObject *self)
{
    hd_py_clear_members(self, Py_TYPE(self));
    return 0;
}

static void release(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    clear(self);
    PyObject_GC_Del(self);
}

hd_py_anchor *hd_py_anchor_new(PyObject *array, PyObject *key)
{
    hd_py_footprint footprint;
    hd_py_anchor *self = (hd_py_anchor *)PyType_GenericAlloc(&hd_py_anchor_type, 0);
    if (self && hd_py_find_footprint(array, &footprint) == 0 && (self->spans = PyList_New(0)) &&
        (self->array = hd_py_view_bytes(array, (size_t)footprint.view.data, 0))) {
        self->key = Py_NewRef(key);
        return self;
    }
    Py_XDECREF(self);
    return NULL;
}

hd_py_region *hd_py_region_new(size_t low, size_t high)
{
    hd_py_region *self = (hd_py_region *)PyType_GenericAlloc(&hd_py_region_type, 0);
    if (self && (self->spans = PyList_New(0)) && (self->floats = PySet_New(NULL))) {
        self->range.low = low;
        self->range.high = high;
        return self;
    }
    Py_XDECREF(self);
    return NULL;
}

hd_py_span *hd_py_span_new(PyObject *array, const hd_py_footprint *footprint, hd_py_anchor *anchor)
{
    hd_py_span *self = (hd_py_span *)PyType_GenericAlloc(&hd_py_span_type, 0);
    if (!self)
        return NULL;
    self->range.low = footprint->low;
    self->range.high = footprint->high;
    self->anchor = (hd_py_anchor *)Py_NewRef(anchor);
    self->is_private = true;
    self->device = PyArray_Check(array)
                       ? Py_NewRef(Py_None)
                       : PyLong_FromLong(hd_device_describe(((hd_py_array *)array)->device)->ordinal);
    self->last_use = self->device ? PyUnicode_FromString("") : NULL;
    self->writer = Py_XNewRef(self->last_use);
    if (!self->writer)
        Py_CLEAR(self);
    return self;
}

Py_ssize_t hd_py_first_from(PyObject *ranges, size_t address)
{
    Py_ssize_t first = 0, end = PyList_GET_SIZE(ranges);
    while (first < end) {
        Py_ssize_t middle = first + (end - first) / 2;
        if (((hd_py_range *)PyList_GET_ITEM(ranges, middle))->low < address)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

int hd_py_region_add(hd_py_region *region, hd_py_span *span)
{
    if (PyList_Insert(region->spans, hd_py_first_from(region->spans, span->range.low + 1), (PyObject *)span) <
        0)
        return -1;
    region->range.low = Py_MIN(region->range.low, span->range.low);
    region->range.high = Py_MAX(region->range.high, span->range.high);
    region->longest = Py_MAX(region->longest, span->range.high - span->range.low);
    Py_XSETREF(span->region, (hd_py_region *)Py_NewRef(region));
    return 0;
}

int hd_py_region_find(const hd_py_region *region, size_t low, size_t high, PyObject *found)
{
    Py_ssize_t first = hd_py_first_from(region->spans, low > region->longest ? low - region->longest : 0);
    for (Py_ssize_t i = first, end = hd_py_first_from(region->spans, high); i < end; i++) {
        PyObject *span = PyList_GET_ITEM(region->spans, i);
        if (low < ((hd_py_range *)span)->high && PyList_Append(found, span) < 0)
            return -1;
    }
    return 0;
}

static PyObject *spans_between(hd_py_region *self, PyObject *args)
{
    unsigned long long low, high;
    PyObject *found = PyArg_ParseTuple(args, "KK", &low, &high) ? PyList_New(0) : NULL;
    if (found && hd_py_region_find(self, low, high, found) < 0)
        Py_CLEAR(found);
    return found;
}

static PyObject *span_bytes(hd_py_span *self, PyObject *unused)
{
    PyObject *array = self->anchor->array ? self->anchor->array : Py_None;
    return hd_py_view_bytes(array, self->range.low, self->range.high - self->range.low);
}

#define RANGE_MEMBERS                                                                                 \
    {"low", T_ULONGLONG, offsetof(hd_py_range, low), READONLY, "The address of its first byte."},     \
    {                                                                                                 \
        "high", T_ULONGLONG, offsetof(hd_py_range, high), READONLY, "The address past its last byte." \
    }
#define PLAIN_TYPE(name, type, doc)                                                            \
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "heddle._core." name, .tp_doc = (doc), \
    .tp_basicsize = sizeof(type), .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,         \
    .tp_traverse = traverse, .tp_clear = clear, .tp_dealloc = release

static PyMemberDef anchor_members[] = {
    {"array", T_OBJECT, offsetof(hd_py_anchor, array), 0,
     "A view of the memory, or None once that is let go."},
    {"key", T_OBJECT, offsetof(hd_py_anchor, key), READONLY, "That of its block, or 0."},
    {"spans", T_OBJECT, offsetof(hd_py_anchor, spans), READONLY, NULL},
    {0},
};

static PyMemberDef region_members[] = {
    RANGE_MEMBERS,
    {"spans", T_OBJECT, offsetof(hd_py_region, spans), READONLY, NULL},
    {"floats", T_OBJECT, offsetof(hd_py_region, floats), READONLY,
     "The dtypes with floats that it is taken as."},
    {0},
};

static PyMemberDef span_members[] = {
    RANGE_MEMBERS,
    {"anchor", T_OBJECT, offsetof(hd_py_span, anchor), READONLY, NULL},
    {"region", T_OBJECT, offsetof(hd_py_span, region), READONLY, NULL},
    {"device", T_OBJECT, offsetof(hd_py_span, device), READONLY, "Its number, or None for NumPy's memory."},
    {"saved", T_OBJECT, offsetof(hd_py_span, saved), 0, "What steps hold of its present values, or None."},
    {"stamp", T_OBJECT, offsetof(hd_py_span, stamp), 0, "Its checksum at its last use, or None."},
    {"slot", T_OBJECT, offsetof(hd_py_span, slot), 0, "The last array's, for the recorder to reuse."},
    {"last_use", T_OBJECT, offsetof(hd_py_span, last_use), 0, "The line of that, or an empty string."},
    {"writer", T_OBJECT, offsetof(hd_py_span, writer), 0, "The line of a write that no step recorded."},
    {"copies", T_LONG, offsetof(hd_py_span, copies), 0, "How often it has had to be saved."},
    {"is_private", T_BOOL, offsetof(hd_py_span, is_private), 0,
     "Whether the tape hears of every write to it."},
    {0},
};

static PyMethodDef region_methods[] = {
    {"spans_between", HD_METHOD(spans_between), METH_VARARGS, "Its spans that overlap two addresses' bytes."},
    {0},
};
static PyMethodDef span_methods[] = {{"bytes", HD_METHOD(span_bytes), METH_NOARGS, "A view of them."}, {0}};

PyTypeObject hd_py_anchor_type = {PLAIN_TYPE("Anchor", hd_py_anchor, "What keeps some memory alive."),
                                  .tp_members = anchor_members};
PyTypeObject hd_py_region_type = {PLAIN_TYPE("Region", hd_py_region, "Spans that overlap."),
                                  .tp_members = region_members, .tp_methods = region_methods};
PyTypeObject hd_py_span_type = {PLAIN_TYPE("Span", hd_py_span, "The bytes that one operand lies among."),
                                .tp_members = span_members, .tp_methods = span_methods};
