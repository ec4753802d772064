/* Which of a launch's arrays share memory, and so which plan differentiates it. */
#include "python/tape/spans.h"

#include "loops/loop.h"
#include "python/tape/launch.h"

#include <stdlib.h>

typedef struct {
    size_t low, high;
    Py_ssize_t place;
    bool repeats;
} operand;

static int compare(const void *left, const void *right)
{
    const operand *a = left, *b = right;
    return a->low != b->low ? (a->low < b->low ? -1 : 1) : (a->place > b->place) - (a->place < b->place);
}

/* Of the sorted operands, those from `first` to before the result lie among each other's bytes. */
static Py_ssize_t end_of_group(const operand *operands, Py_ssize_t count, Py_ssize_t first)
{
    Py_ssize_t end = first + 1;
    for (size_t high = operands[first].high; end < count && operands[end].low < high; end++)
        high = Py_MAX(high, operands[end].high);
    return end;
}

/* Appends a list of the operands' places to `groups`. */
static int add_group(PyObject *groups, const operand *operands, Py_ssize_t count)
{
    PyObject *group = PyList_New(count);
    for (Py_ssize_t i = 0; group && i < count; i++) {
        PyObject *place = PyLong_FromSsize_t(operands[i].place);
        if (!place || PyList_SetItem(group, i, place) < 0)
            Py_CLEAR(group);
    }
    int status = group ? PyList_Append(groups, group) : -1;
    Py_XDECREF(group);
    return status;
}

static int read_layouts(PyObject *layouts, operand *operands)
{
    enum { LOW = 1, HIGH }; /* as in heddle._grad.arrays.Layout */
    PyObject *place, *layout;
    for (Py_ssize_t position = 0; PyDict_Next(layouts, &position, &place, &layout); operands++) {
        PyObject *high = PyTuple_GetItem(layout, HIGH);
        if (!high)
            return -1;
        *operands = (operand){PyLong_AsSize_t(PyTuple_GET_ITEM(layout, LOW)), PyLong_AsSize_t(high),
                              .place = PyLong_AsSsize_t(place)};
    }
    return PyErr_Occurred() ? -1 : 0;
}

PyObject *hd_py_overlapping_groups(PyObject *module, PyObject *layouts)
{
    Py_ssize_t count = PyDict_Size(layouts);
    if (count < 0)
        return NULL;
    operand *operands = PyMem_New(operand, count + 1);
    PyObject *groups = !operands                             ? PyErr_NoMemory()
                       : read_layouts(layouts, operands) < 0 ? NULL
                                                             : PyList_New(0);
    if (groups)
        qsort(operands, (size_t)count, sizeof *operands, compare);
    for (Py_ssize_t first = 0, end; groups && first < count; first = end) {
        end = end_of_group(operands, count, first);
        if (add_group(groups, operands + first, end - first) < 0)
            Py_CLEAR(groups);
    }
    PyMem_Free(operands);
    return groups;
}

/* A simulation may keep all its steps in one array, which would otherwise be copied whole for each. */
static bool is_cheaper_to_log(const hd_py_taped_launch *launch, const hd_array_use *use,
                              const hd_py_span *span)
{
    double bytes = 2 * use->loaded_bytes;
    for (int axis = 0; axis < 3; axis++)
        bytes *= (double)launch->shape.grid[axis] * launch->shape.block[axis];
    return span && span->copies > 0 && bytes < (double)(span->range.high - span->range.low);
}

/* Gives how many arrays the kernel uses, and sorts those. It also marks each that is better logged. */
static int read_operands(const hd_py_taped_launch *launch, PyObject *arrays, const hd_py_spans *spans,
                         operand *operands, char *aliased)
{
    int count = 0;
    HD_EACH (use, launch->program->typed->arrays) {
        PyObject *array = PyTuple_GET_ITEM(arrays, use_at);
        hd_py_footprint found = {0};
        if (use.used && array != Py_None && hd_py_find_footprint(array, &found) < 0)
            return -1;
        aliased[use_at] = false;
        if (found.low == found.high)
            continue;
        operands[count++] = (operand){found.low, found.high, use_at, hd_view_repeats_elements(&found.view)};
        aliased[use_at] = (char)is_cheaper_to_log(launch, &use, hd_py_known_span(spans, array, &found));
    }
    qsort(operands, (size_t)count, sizeof *operands, compare);
    return count;
}

PyObject *hd_py_find_aliases(PyObject *self, PyObject *args)
{
    const hd_py_taped_launch *launch = (hd_py_taped_launch *)self;
    const hd_program *typed = launch->program->typed;
    PyObject *arrays, *spans;
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &arrays, &hd_py_spans_type, &spans))
        return NULL;
    if (PyTuple_GET_SIZE(arrays) != typed->arrays.count)
        return PyErr_Format(PyExc_ValueError, "the arrays do not fit the program");
    operand operands[typed->arrays.count + 1];
    char aliased[typed->arrays.count + 1];
    int count = read_operands(launch, arrays, (hd_py_spans *)spans, operands, aliased);
    PyObject *written = count < 0 ? NULL : PyList_New(0);
    for (Py_ssize_t first = 0, end; written && first < count; first = end) {
        end = end_of_group(operands, count, first);
        bool is_written = false;
        for (Py_ssize_t i = first; i < end; i++)
            is_written |= typed->arrays.at[operands[i].place].written != NULL;
        for (Py_ssize_t i = first; is_written && i < end; i++)
            aliased[operands[i].place] = (char)(end - first > 1 || operands[i].repeats);
        if (is_written && add_group(written, operands + first, end - first) < 0)
            Py_CLEAR(written);
    }
    return written ? Py_BuildValue("y#N", aliased, (Py_ssize_t)typed->arrays.count, written) : NULL;
}
