/* Arrays as ranges of bytes. A tape goes by addresses, so that all views of one array share a gradient. */
#include "python/tape/spans.h"

#include "loops/loop.h"
#include "python/array/array.h"
#include "python/array/borrow.h"
#include "runtime/graph.h"

static PyArray_Descr *read_view(PyObject *array, hd_view *view)
{
    if (hd_py_is_array_or_record(array) || PyArray_Check(array))
        return hd_py_any_view(array, view);
    PyErr_Format(PyExc_TypeError, "expected an array, not %s", Py_TYPE(array)->tp_name);
    return NULL;
}

int hd_py_find_footprint(PyObject *array, hd_py_footprint *found)
{
    if (!(found->dtype = read_view(array, &found->view)))
        return -1;
    hd_span span = hd_view_span(&found->view);
    found->low = (size_t)found->view.data + (size_t)span.start;
    found->high = found->low + (size_t)span.size;
    found->block = found->view.memory && !((hd_py_array *)array)->foreign ? found->view.memory : NULL;
    found->is_private = found->block && hd_memory_is_private(found->view.memory);
    return 0;
}

static PyObject *footprint(PyObject *module, PyObject *array)
{
    hd_py_footprint found;
    if (hd_py_find_footprint(array, &found) < 0)
        return NULL;
    return Py_BuildValue("KKKNKN", (unsigned long long)(uintptr_t)found.view.data,
                         (unsigned long long)found.low, (unsigned long long)found.high,
                         PyBool_FromLong(hd_view_repeats_elements(&found.view)),
                         (unsigned long long)(uintptr_t)found.block, PyBool_FromLong(found.is_private));
}

static PyObject *describe_layout(PyObject *module, PyObject *array)
{
    hd_py_footprint found;
    if (hd_py_find_footprint(array, &found) < 0)
        return NULL;
    const hd_view *view = &found.view;
    return Py_BuildValue("KKKNNON", (unsigned long long)(uintptr_t)view->data, (unsigned long long)found.low,
                         (unsigned long long)found.high, PyArray_IntTupleFromIntp(view->ndim, view->shape),
                         PyArray_IntTupleFromIntp(view->ndim, view->strides), found.dtype,
                         PyBool_FromLong(hd_view_repeats_elements(view)));
}

PyObject *hd_py_find_block(PyObject *array, const hd_py_footprint *footprint, PyObject **owner)
{
    *owner = array;
    if (!PyArray_Check(array))
        return PyLong_FromSize_t((size_t)footprint->block);
    for (PyObject *base; (base = PyArray_BASE((PyArrayObject *)*owner)) && PyArray_Check(base);)
        *owner = base;
    return PyLong_FromSize_t(PyArray_CHKFLAGS((PyArrayObject *)*owner, NPY_ARRAY_OWNDATA) ? (size_t)*owner
                                                                                          : 0);
}

static PyObject *block_of(PyObject *module, PyObject *array)
{
    hd_py_footprint found;
    PyObject *owner,
        *key = hd_py_find_footprint(array, &found) < 0 ? NULL : hd_py_find_block(array, &found, &owner);
    return key ? Py_BuildValue("NO", key, owner) : NULL;
}

int hd_py_tape_read_axes(PyObject *shape, PyObject *strides, hd_view *view)
{
    view->ndim = (int)PyTuple_GET_SIZE(shape);
    if (view->ndim > HD_MAX_DIMS || view->ndim != PyTuple_GET_SIZE(strides)) {
        PyErr_SetString(PyExc_ValueError, "the shape and the strides do not fit");
        return -1;
    }
    for (int axis = 0; axis < view->ndim; axis++) {
        view->shape[axis] = PyLong_AsSsize_t(PyTuple_GET_ITEM(shape, axis));
        view->strides[axis] = PyLong_AsSsize_t(PyTuple_GET_ITEM(strides, axis));
    }
    return PyErr_Occurred() ? -1 : 0;
}

static PyObject *view_on_host(PyObject *owner, const hd_view *view, PyArray_Descr *dtype)
{
    PyObject *made = PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(dtype), view->ndim,
                                          view->shape, view->strides, view->data, NPY_ARRAY_WRITEABLE, NULL);
    if (made && PyArray_SetBaseObject((PyArrayObject *)made, Py_NewRef(owner)) < 0)
        Py_CLEAR(made);
    return made;
}

PyObject *hd_py_tape_host_record(PyObject *record)
{
    hd_view view;
    PyArray_Descr *dtype = hd_py_any_view(record, &view);
    return dtype ? view_on_host(record, &view, dtype) : NULL;
}

/* `view` is the array's own, with other axes and perhaps another address. */
static PyObject *make_view(PyObject *array, hd_view *view, PyArray_Descr *dtype)
{
    view->item_size = PyDataType_ELSIZE(dtype);
    if (!view->memory)
        return view_on_host(array, view, dtype);
    hd_py_array *made = (hd_py_array *)hd_py_array_derive((hd_py_array *)array, view, dtype, NULL);
    if (made)
        Py_CLEAR(made->stream);
    return (PyObject *)made;
}

static PyObject *view_at(PyObject *module, PyObject *args)
{
    PyObject *array, *shape, *strides;
    PyArray_Descr *dtype;
    Py_ssize_t distance;
    hd_view view;
    if (!PyArg_ParseTuple(args, "OnO!O!O!", &array, &distance, &PyTuple_Type, &shape, &PyTuple_Type, &strides,
                          &PyArrayDescr_Type, &dtype) ||
        !read_view(array, &view) || hd_py_tape_read_axes(shape, strides, &view) < 0)
        return NULL;
    view.data = view.data ? view.data + distance : NULL;
    return make_view(array, &view, dtype);
}

PyObject *hd_py_view_bytes(PyObject *array, size_t address, size_t length)
{
    hd_view view;
    PyArray_Descr *bytes = read_view(array, &view) ? PyArray_DescrFromType(NPY_UINT8) : NULL;
    if (!bytes)
        return NULL;
    view.data = view.data && length ? view.data + (ptrdiff_t)(address - (size_t)view.data) : view.data;
    view.ndim = 1;
    view.shape[0] = (int64_t)length;
    view.strides[0] = 1;
    PyObject *made = make_view(array, &view, bytes);
    Py_DECREF(bytes);
    return made;
}

static PyObject *is_last_view(PyObject *module, PyObject *array)
{
    if (PyArray_Check(array)) {
        const PyObject *base = PyArray_BASE((PyArrayObject *)array);
        return PyBool_FromLong(base && Py_REFCNT(base) == 1);
    }
    return PyBool_FromLong(hd_py_is_array(array) &&
                           hd_memory_is_last_reference(((hd_py_array *)array)->memory));
}

static int join(PyObject *array, hd_stream *stream)
{
    bool pending;
    hd_error err;
    return !hd_py_is_array_or_record(array) ||
                   hd_memory_join(((hd_py_array *)array)->memory, stream, &pending, &err) == HD_OK
               ? 0
               : hd_py_fail(&err);
}

static PyObject *as_operand(PyObject *module, PyObject *args)
{
    PyObject *object, *given, *array = NULL;
    if (!PyArg_ParseTuple(args, "OO", &object, &given))
        return NULL;
    hd_py_loan loan = {.stream = hd_py_stream(given)};
    int found = loan.stream ? hd_py_borrow(&loan, object, &array) : -1;
    if (found > 0 && (join(array, loan.stream) < 0 || hd_py_loan_end(&loan) < 0))
        Py_CLEAR(array);
    return found ? array : Py_NewRef(PyArray_Check(object) ? object : Py_None);
}

static PyObject *is_borrowed(PyObject *module, PyObject *given)
{
    hd_stream *stream = hd_py_stream(given);
    return stream ? PyBool_FromLong(hd_stream_is_borrowed(stream)) : NULL;
}

static PyObject *goes_into_graph(PyObject *module, PyObject *given)
{
    hd_stream *stream = hd_py_stream_or_host(given);
    return stream ? PyBool_FromLong(hd_stream_is_deferred(stream)) : NULL;
}

PyMethodDef hd_py_tape_memory_functions[] = {
    {"goes_into_graph", goes_into_graph, METH_O,
     "Whether a stream, or with None the host's, is being captured."},
    {"is_borrowed", is_borrowed, METH_O, "Whether a stream is another library's."},
    {"footprint", footprint, METH_O,
     "The addresses of an array's first element, of its lowest byte, and past its highest; whether it "
     "repeats "
     "elements; a key for its block if that is heddle's, or else 0; and whether only heddle can change it."},
    {"describe_layout", describe_layout, METH_O, "The fields of an array's heddle._grad.arrays.Layout."},
    {"block_of", block_of, METH_O,
     "A key for an array's block of memory, or 0 unless heddle or NumPy owns it; and an array in that."},
    {"overlapping_groups", hd_py_overlapping_groups, METH_O,
     "Sorts the keys of a dict of layouts into groups whose bytes lie among each other's, lowest first."},
    {"view_at", view_at, METH_VARARGS,
     "view_at(array, distance, shape, strides, dtype): a view that starts that many bytes after the array's "
     "first element, and has no stream. The caller keeps it inside the array's memory."},
    {"is_last_view", is_last_view, METH_O, "Whether nothing but this view holds its memory."},
    {"as_operand", as_operand, METH_VARARGS,
     "as_operand(object, stream): any library's array as a launch on that stream would take it, or else "
     "None. "
     "The stream waits for all work on it."},
    {0},
};
