/* NumPy's rules for the shapes of a call: core axes, broadcasting, and the layout of new outputs. */
#include "python/ufunc/ufunc.h"

#include "python/array/array.h"

#include <string.h>

int hd_py_read_axis(PyObject *given, int ndim, int *axis)
{
    Py_ssize_t value = PyNumber_AsSsize_t(given, NULL);
    if (value == -1 && PyErr_Occurred())
        return -1;
    if (value >= -ndim && value < ndim) {
        *axis = (int)(value < 0 ? value + ndim : value);
        return 0;
    }
    PyObject *module = PyImport_ImportModule("numpy.exceptions");
    PyObject *error = module ? PyObject_CallMethod(module, "AxisError", "ni", value, ndim) : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(module);
    return -1;
}

static int dimension_of(const hd_py_call *call, int k, int core_axis)
{
    return call->ufunc->dimensions[call->ufunc->first_axis[k] + core_axis];
}

static bool is_left_out(const hd_py_call *call, int k, int core_axis)
{
    return call->left_out >> dimension_of(call, k, core_axis) & 1;
}

/* The axes of the user's array that do not broadcast. With keepdims an output has as many as an input. */
static int count_inner_axes(const hd_py_call *call, int k)
{
    const hd_py_ufunc *ufunc = call->ufunc;
    k = call->keeps_dimensions && k < ufunc->output_count ? ufunc->output_count : k;
    int count = 0;
    for (int i = 0; i < ufunc->core_axes[k]; i++)
        count += !is_left_out(call, k, i);
    return count;
}

/* The entry of `axes` for an operand, borrowed; NULL if there is none. */
static PyObject *axes_entry(const hd_py_call *call, int k)
{
    const hd_py_ufunc *ufunc = call->ufunc;
    int position = k < ufunc->output_count ? ufunc->input_count + k : k - ufunc->output_count;
    return call->axes && position < PyTuple_GET_SIZE(call->axes) ? PyTuple_GET_ITEM(call->axes, position)
                                                                 : NULL;
}

/* Where an operand of `ndim` axes has its `count` inner ones. Returns them as bits too. */
static int64_t find_inner_axes(const hd_py_call *call, int k, int ndim, int count, int *positions)
{
    PyObject *entry = call->axis && count ? call->axis : axes_entry(call, k);
    bool listed = entry && PyTuple_Check(entry);
    if (entry && (listed ? PyTuple_GET_SIZE(entry) : 1) != count)
        return hd_py_call_fail(call, PyExc_ValueError, k, "has %d core axes, but they were given as %R",
                               count, entry);
    int64_t taken = 0;
    for (int i = 0; i < count; i++) {
        positions[i] = ndim - count + i;
        if (entry && hd_py_read_axis(listed ? PyTuple_GET_ITEM(entry, i) : entry, ndim, &positions[i]) < 0)
            return -1;
        if (taken >> positions[i] & 1)
            return hd_py_call_fail(call, PyExc_ValueError, k, "has a core axis twice in %R", entry);
        taken |= (int64_t)1 << positions[i];
    }
    return taken;
}

static int refuse_shape(const hd_py_call *call, int k, const hd_view *view, const char *format,
                        const char *more)
{
    PyObject *shape = hd_py_int_tuple(view->shape, view->ndim);
    if (shape)
        hd_py_call_fail(call, PyExc_ValueError, k, format, shape, more);
    Py_XDECREF(shape);
    return -1;
}

/* Afterwards the view ends with exactly the core axes of the signature. */
static int put_core_last(const hd_py_call *call, int k, hd_view *view)
{
    int count = count_inner_axes(call, k), core_axes = call->ufunc->core_axes[k],
        positions[HD_MAX_DIMS] = {0};
    if (view->ndim < count || view->ndim - count + core_axes > HD_MAX_DIMS)
        return refuse_shape(call, k, view, "has the shape %R, which is too %s axes for the signature",
                            view->ndim < count ? "few" : "many");
    int64_t taken = find_inner_axes(call, k, view->ndim, count, positions);
    if (taken < 0)
        return -1;
    const hd_view given = *view;
    view->ndim = 0;
    for (int axis = 0; axis < given.ndim; axis++)
        if (!(taken >> axis & 1))
            hd_view_add_axis(view, given.shape[axis], given.strides[axis]);
        else if (!core_axes && given.shape[axis] != 1)
            return refuse_shape(call, k, &given, "has the shape %R, but %s", "keepdims leaves a length of 1");
    for (int i = 0, next = 0; i < core_axes; i++) {
        int axis = is_left_out(call, k, i) ? -1 : positions[next++];
        hd_view_add_axis(view, axis < 0 ? 1 : given.shape[axis],
                         axis < 0 ? given.item_size : given.strides[axis]);
    }
    return 0;
}

static int match_core(hd_py_call *call, int k, const hd_view *view)
{
    int core_axes = call->ufunc->core_axes[k];
    for (int i = 0; i < core_axes; i++) {
        int64_t *length = &call->lengths[dimension_of(call, k, i)];
        ptrdiff_t found = view->shape[view->ndim - core_axes + i];
        if (*length != HD_UNKNOWN && *length != found && !is_left_out(call, k, i))
            return hd_py_call_fail(call, PyExc_ValueError, k,
                                   "has a mismatch in its core dimension %d: the length is %zd, not %lld", i,
                                   found, (long long)*length);
        *length = found;
    }
    return 0;
}

/* False if they do not broadcast. */
static bool widen_shape(hd_py_call *call, const ptrdiff_t *shape, int ndim)
{
    if (ndim > call->ndim) {
        int added = ndim - call->ndim;
        memmove(call->shape + added, call->shape, (size_t)call->ndim * sizeof *shape);
        for (int axis = 0; axis < added; axis++)
            call->shape[axis] = 1;
        call->ndim = ndim;
    }
    ptrdiff_t *aligned = call->shape + call->ndim - ndim;
    for (int axis = 0; axis < ndim; axis++) {
        if (shape[axis] != aligned[axis] && shape[axis] != 1 && aligned[axis] != 1)
            return false;
        aligned[axis] = shape[axis] == 1 ? aligned[axis] : shape[axis];
    }
    return true;
}

static int refuse_broadcast(const hd_py_call *call)
{
    PyObject *shapes = PyUnicode_FromString("");
    for (int n = 0; shapes && n < call->key.count; n++) {
        int k = (n + call->ufunc->output_count) % call->key.count;
        PyObject *shape = hd_py_int_tuple(call->views[k].shape, call->views[k].ndim);
        if (!shape || call->given[k])
            Py_SETREF(shapes, shape ? PyUnicode_FromFormat("%U %R", shapes, shape) : NULL);
        Py_XDECREF(shape);
    }
    if (shapes)
        hd_py_call_fail(call, PyExc_ValueError, -1, "operands could not be broadcast together with shapes%U",
                        shapes);
    Py_XDECREF(shapes);
    return -1;
}

static void find_left_out(hd_py_call *call)
{
    const hd_py_ufunc *ufunc = call->ufunc;
    call->left_out = 0;
    for (int k = call->key.count - 1; ufunc->optional && k >= 0; k--)
        for (int i = 0; call->given[k] && i < ufunc->core_axes[k]; i++)
            if (call->views[k].ndim < count_inner_axes(call, k))
                call->left_out |= ufunc->optional & 1U << dimension_of(call, k, i);
}

int hd_py_call_measure(hd_py_call *call)
{
    const hd_py_ufunc *ufunc = call->ufunc;
    call->ndim = 0;
    memcpy(call->lengths, ufunc->lengths, (size_t)ufunc->dimension_count * sizeof *call->lengths);
    find_left_out(call);
    for (int n = 0; n < call->key.count; n++) {
        int k = (n + ufunc->output_count) % call->key.count;
        hd_view arranged, *view = &call->views[k];
        if (!call->given[k])
            continue;
        if (ufunc->general) {
            arranged = *view;
            view = &arranged;
            if (put_core_last(call, k, view) < 0 || match_core(call, k, view) < 0)
                return -1;
        }
        if (!widen_shape(call, view->shape, view->ndim - ufunc->core_axes[k]))
            return refuse_broadcast(call);
    }
    for (int k = 0; k < ufunc->output_count; k++)
        for (int i = 0; i < ufunc->core_axes[k]; i++)
            if (call->lengths[dimension_of(call, k, i)] == HD_UNKNOWN)
                return hd_py_call_fail(
                    call, PyExc_ValueError, k,
                    "must be passed, since no input gives the length of its core dimension %d", i);
    return 0;
}

/* An input whose order in memory a new output should have. C order wins wherever one input has it. */
static const hd_view *find_model(const hd_py_call *call)
{
    const hd_view *model = NULL;
    for (int k = call->ufunc->output_count; call->ndim > 1 && k < call->key.count; k++) {
        const hd_view *view = &call->views[k];
        if (view->ndim != call->ndim ||
            memcmp(view->shape, call->shape, (size_t)view->ndim * sizeof *view->shape) != 0)
            continue;
        if (hd_view_is_contiguous(view, HD_ORDER_C))
            return NULL;
        model = model ? model : view;
    }
    return model;
}

int hd_py_call_lay_out(hd_py_call *call, int operand, ptrdiff_t item_size)
{
    hd_view *view = &call->views[operand];
    int count = count_inner_axes(call, operand), positions[HD_MAX_DIMS] = {0};
    if (call->ndim + count > HD_MAX_DIMS)
        return hd_py_call_fail(call, PyExc_ValueError, operand, "would have more than %d axes", HD_MAX_DIMS);
    view->item_size = item_size;
    view->ndim = call->ndim + count;
    int64_t taken = find_inner_axes(call, operand, view->ndim, count, positions);
    if (taken < 0)
        return -1;
    const hd_view *model = call->ufunc->general ? NULL : find_model(call);
    for (int axis = 0, next = 0; axis < view->ndim; axis++) {
        view->shape[axis] = taken >> axis & 1 ? 1 : call->shape[next++];
        view->strides[axis] = 0;
    }
    for (int i = 0, next = 0; i < call->ufunc->core_axes[operand]; i++)
        if (!is_left_out(call, operand, i))
            view->shape[positions[next++]] = call->lengths[dimension_of(call, operand, i)];
    hd_error err;
    if (hd_view_check(view, &err) != HD_OK) {
        hd_py_raise(&err);
        return -1;
    }
    if (model)
        memcpy(view->strides, model->strides, (size_t)view->ndim * sizeof *view->strides);
    if (model)
        hd_view_repack(view);
    else
        hd_view_pack(view, HD_ORDER_C);
    return 0;
}

int hd_py_call_broadcast(const hd_py_call *call, int operand, hd_view *view, int core_axes)
{
    int ndim = view->ndim, added = call->ndim + core_axes - ndim;
    view->ndim = 0;
    for (int axis = 0; axis < ndim; axis++) {
        if (axis >= ndim - core_axes)
            hd_view_add_axis(view, view->shape[axis], view->strides[axis]);
        else if (call->shape[added + axis] != 1)
            hd_view_add_axis(view, call->shape[added + axis],
                             view->shape[axis] == 1 ? 0 : view->strides[axis]);
    }
    for (int axis = added - 1; axis >= 0; axis--) {
        if (call->shape[axis] == 1)
            continue;
        if (view->ndim == HD_MAX_DIMS)
            return hd_py_call_fail(call, PyExc_ValueError, operand, "%swould have more than %d axes",
                                   operand < 0 ? "an array that it captured " : "", HD_MAX_DIMS);
        memmove(view->shape + 1, view->shape, (size_t)view->ndim * sizeof *view->shape);
        memmove(view->strides + 1, view->strides, (size_t)view->ndim++ * sizeof *view->strides);
        view->shape[0] = call->shape[axis];
        view->strides[0] = 0;
    }
    return 0;
}

int hd_py_call_arrange(const hd_py_call *call, int operand, hd_view *view)
{
    const hd_py_ufunc *ufunc = call->ufunc;
    if (ufunc->general && put_core_last(call, operand, view) < 0)
        return -1;
    int added = call->ndim + ufunc->core_axes[operand] - view->ndim;
    bool stretched = added && !ufunc->general, squeezed = false;
    for (int axis = 0; axis < call->ndim; axis++) {
        stretched |= (axis < added ? 1 : view->shape[axis - added]) != call->shape[axis];
        squeezed |= call->shape[axis] == 1;
    }
    if (!stretched && !squeezed)
        return 0;
    if (stretched && operand < ufunc->output_count) {
        PyObject *shape = hd_py_int_tuple(call->shape, call->ndim);
        if (shape)
            hd_py_call_fail(call, PyExc_ValueError, operand,
                            "does not have the shape %R that the operands broadcast to", shape);
        Py_XDECREF(shape);
        return -1;
    }
    if (hd_py_call_broadcast(call, operand, view, ufunc->core_axes[operand]) < 0)
        return -1;
    hd_error err;
    if (!stretched || hd_view_check(view, &err) == HD_OK)
        return 0;
    hd_py_raise(&err);
    return -1;
}
