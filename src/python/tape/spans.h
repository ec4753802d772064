/* spans.h: the memory that a tape's steps have used, by address.
 *
 * A *span* is the bytes that one operand lies among. Spans that overlap form a *region*, which has one
 * gradient. So any view of an array, from any library, finds the same gradient. An *anchor* keeps a span's
 * memory alive. heddle/_grad/memory.py lets go of them again.
 */
#ifndef HD_PYTHON_TAPE_SPANS_H
#define HD_PYTHON_TAPE_SPANS_H

#include "python/tape/tape.h"

/* Where an array's elements lie. */
typedef struct {
    PyArray_Descr *dtype; /* borrowed */
    hd_view view;
    size_t low, high;
    const hd_memory *block; /* NULL unless it is heddle's own */
    bool is_private;        /* only heddle can change it */
} hd_py_footprint;

typedef struct {
    PyObject_HEAD
    PyObject *array; /* a view with no elements, or None once the tape has let go */
    PyObject *key;   /* of its block, which then has no other anchor; or 0 */
    PyObject *spans; /* a list */
} hd_py_anchor;

typedef struct {
    PyObject_HEAD
    unsigned long long low, high;
} hd_py_range;

typedef struct {
    hd_py_range range;
    PyObject *spans;  /* a list, by `low` */
    PyObject *floats; /* a set of the dtypes with floats that operands have taken it as */
    size_t longest;   /* of its spans, which bounds a search */
} hd_py_region;

typedef struct {
    hd_py_range range;
    hd_py_anchor *anchor;
    hd_py_region *region;
    PyObject *device, *saved, *stamp, *slot, *last_use, *writer;
    long copies;
    char is_private;
} hd_py_span;

typedef struct {
    PyObject_HEAD
    PyObject *regions; /* a list, by address */
    PyObject *anchors; /* a dict, by key */
    PyObject *watcher, *holds_floats;
    hd_py_span *empty; /* that of every array with no elements */
    unsigned long long new_bytes;
} hd_py_spans;

/* memory.c: `array` is a device array, a record or NumPy's array. */
int hd_py_find_footprint(PyObject *array, hd_py_footprint *found);
/* Gives `length` bytes from `address` on, as a view of the array, which must hold them. */
PyObject *hd_py_view_bytes(PyObject *array, size_t address, size_t length);
/* Gives the key of the array's block, which is 0 unless heddle or NumPy owns it, and borrows an array in it.
 */
PyObject *hd_py_find_block(PyObject *array, const hd_py_footprint *footprint, PyObject **owner);

/* hooks.c: adds or removes a function that hears of the writes to a block of heddle's. */
int hd_py_set_watch(PyObject *key, PyObject *function, bool on);

/* span_types.c: each of these gives a new reference. */
extern PyTypeObject hd_py_anchor_type, hd_py_region_type, hd_py_span_type;
hd_py_anchor *hd_py_anchor_new(PyObject *array, PyObject *key);
hd_py_region *hd_py_region_new(size_t low, size_t high);
/* The span is in no region yet. */
hd_py_span *hd_py_span_new(PyObject *array, const hd_py_footprint *footprint, hd_py_anchor *anchor);
/* The place of the first range in a sorted list that starts at `address` or later. */
Py_ssize_t hd_py_first_from(PyObject *ranges, size_t address);
int hd_py_region_add(hd_py_region *region, hd_py_span *span);
/* Appends to the list `found` the region's spans that overlap these bytes. */
int hd_py_region_find(const hd_py_region *region, size_t low, size_t high, PyObject *found);
/* For a type whose references are all among its members. */
int hd_py_traverse_members(PyObject *self, const PyTypeObject *type, visitproc visit, void *arg);
void hd_py_clear_members(PyObject *self, const PyTypeObject *type);

/* spans.c */
extern PyTypeObject hd_py_spans_type;
/* Borrows the span that an array already has, or gives NULL with no exception. */
hd_py_span *hd_py_known_span(const hd_py_spans *self, PyObject *array, const hd_py_footprint *footprint);

/* overlaps.c: the module's `overlapping_groups`, and the method `find_aliases` of a TapedLaunch. */
PyObject *hd_py_overlapping_groups(PyObject *module, PyObject *layouts);
PyObject *hd_py_find_aliases(PyObject *self, PyObject *args);

#endif
