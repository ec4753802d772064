/* `f.reduce(array, axis, ...)`. Its operands are the output and the array. */
#include "python/ufunc/ufunc.h"

#include "python/array/array.h"

#include <string.h>

enum { OUT, IN };
/* A GPU's one thread takes a tenth of a second for so many. */
enum { LONGEST_QUIET_FOLD = 1 << 20, ENOUGH_FOLDS = 1 << 10 };

typedef struct {
    hd_py_call call;
    PyObject *axis, *initial;
    int keeps_dimensions;
    uint32_t reduced; /* a bit for each axis */
    hd_loop *loop;
    PyArray_Descr *dtype;
    /* With `finish`, the loop joins summaries of the dtype `folded`. See heddle/_ufunc/extrema.py. */
    hd_loop *finish;
    PyArray_Descr *folded;
    hd_reduction how;
    hd_view totals; /* the result, with length 1 along the reduced axes */
} reduction;

static int add_axis(reduction *r, PyObject *given)
{
    int axis;
    if (hd_py_read_axis(given, r->call.views[IN].ndim, &axis) < 0)
        return -1;
    if (r->reduced >> axis & 1)
        return hd_py_call_fail(&r->call, PyExc_ValueError, -1, "duplicate value in `axis`: %R", r->axis);
    r->reduced |= 1U << axis;
    return 0;
}

static int read_axes(reduction *r)
{
    int ndim = r->call.views[IN].ndim;
    if (!r->axis || r->axis == Py_None) {
        r->reduced = r->axis ? (uint32_t)((1ULL << ndim) - 1) : ndim > 0;
        return 0;
    }
    if (!PyTuple_Check(r->axis) && !PyList_Check(r->axis))
        return add_axis(r, r->axis);
    PyObject *axes = PySequence_Tuple(r->axis);
    int status = axes ? 0 : -1;
    for (Py_ssize_t i = 0; status == 0 && i < PyTuple_GET_SIZE(axes); i++)
        status = add_axis(r, PyTuple_GET_ITEM(axes, i));
    Py_XDECREF(axes);
    return status;
}

/* NumPy's rule is that an identity, or "reorderable", lets it choose the order. */
static int choose_order(reduction *r)
{
    PyObject *declared = PyObject_GetAttrString((PyObject *)r->call.ufunc, "_reorderable");
    hd_grouping grouping = r->loop->routine->grouping;
    r->how.regroup = declared == Py_True || r->finish || grouping.kind == HD_ASSOCIATIVE;
    r->how.ordered = r->finish || grouping.chooses;
    Py_XDECREF(declared);
    if (!declared)
        return -1;
    if (!r->how.regroup && !r->how.ordered && r->reduced & (r->reduced - 1))
        return hd_py_call_fail(
            &r->call, PyExc_ValueError, -1,
            "the reduction is not reorderable, so at most one axis may be given\n"
            "  hint: if the order does not matter, pass identity=\"reorderable\" to vectorize");
    const hd_view *in = &r->call.views[IN];
    ptrdiff_t length = 1;
    for (int axis = 0; axis < in->ndim; axis++)
        length *= r->reduced >> axis & 1 ? in->shape[axis] : 1;
    if (r->how.regroup || length < LONGEST_QUIET_FOLD || hd_view_count(in) / length >= ENOUGH_FOLDS ||
        !hd_device_is_gpu(hd_stream_device(r->call.stream)))
        return 0;
    return hd_py_warn("NumbaPerformanceWarning",
                      "this reduction runs from left to right, on one thread\n"
                      "  hint: if the function is associative, pass identity=\"reorderable\" to vectorize");
}

static hd_element element_of(const PyArray_Descr *dtype)
{
    bool plain = PyArray_ISNBO(dtype->byteorder) && strchr("biufc", dtype->kind);
    return (hd_element){(char)(plain ? dtype->kind : 0), (int)PyDataType_ELSIZE(dtype)};
}

/* The engine casts numbers as it loads them. */
static int convert_input(reduction *r)
{
    hd_py_call *call = &r->call;
    PyArray_Descr *own = (PyArray_Descr *)call->key.types[IN];
    if (call->arrays[IN] && PyArray_EquivTypes(own, r->folded))
        return 0;
    if (call->arrays[IN] && hd_can_cast(element_of(own)) && hd_can_cast(element_of(r->folded))) {
        r->how.from = element_of(own);
        r->how.to = element_of(r->folded);
        return 0;
    }
    Py_XSETREF(call->arrays[IN], hd_py_call_convert(call, IN, r->folded, true));
    return call->arrays[IN] && hd_py_operand_view(call->arrays[IN], &call->views[IN]) ? 0 : -1;
}

/* Rounding a float is expected, but losing the digits of an int or the fraction of a float is not. */
static int warn_if_changed(const reduction *r, PyObject *item)
{
    bool narrow_floats =
        PyDataType_ISFLOAT(r->dtype) && PyDataType_ELSIZE(r->dtype) < (ptrdiff_t)sizeof(double);
    if (!(PyLong_CheckExact(r->initial) && narrow_floats) &&
        !(PyFloat_Check(r->initial) && PyDataType_ISINTEGER(r->dtype)))
        return 0;
    PyObject *kept = PyArray_GETITEM((PyArrayObject *)item, PyArray_DATA((PyArrayObject *)item));
    int status = kept ? PyObject_RichCompareBool(kept, r->initial, Py_EQ) : -1;
    if (status == 0)
        status = hd_py_warn("NumbaWarning",
                            "the reduction is in %S, so it starts from %R in place of %R\n"
                            "  hint: pass a wider dtype=, or cast the array",
                            r->dtype, kept, r->initial);
    Py_XDECREF(kept);
    return status;
}

/* A new array with no axes. */
static PyObject *read_start(const reduction *r)
{
    PyObject *value = r->initial != Py_None ? Py_NewRef(r->initial)
                                            : PyObject_GetAttrString((PyObject *)r->call.ufunc, "identity");
    PyObject *item = NULL;
    if (value == Py_None)
        hd_py_call_fail(&r->call, PyExc_ValueError, -1,
                        "cannot reduce a zero-size array with no identity\n"
                        "  hint: pass initial=, or identity= to vectorize");
    else if (value)
        item = hd_py_as_assigned(value, r->dtype);
    if (item && PyArray_NDIM((PyArrayObject *)item)) {
        Py_CLEAR(item);
        hd_py_call_fail(&r->call, PyExc_ValueError, -1, "a reduction starts from one value, not %R", value);
    }
    Py_XDECREF(value);
    if (item && warn_if_changed(r, item) < 0)
        Py_CLEAR(item);
    if (item && r->finish)
        Py_SETREF(item, hd_py_as_assigned(item, r->folded));
    return item;
}

static hd_status fold_into(const reduction *r, const hd_view *totals, hd_error *err)
{
    const hd_view *in = &r->call.views[IN];
    if (hd_view_count(in))
        return hd_loop_reduce(r->loop, r->call.stream, totals, in, r->how, err);
    hd_view initial = *totals;
    initial.memory = NULL;
    initial.data = (char *)r->how.initial;
    memset(initial.strides, 0, sizeof initial.strides);
    return hd_view_copy(r->call.stream, totals, &initial, err);
}

static hd_status run_loop(void *context, hd_error *err)
{
    const reduction *r = context;
    if (!r->finish || !hd_view_count(&r->totals))
        return fold_into(r, &r->totals, err);
    hd_view operands[] = {r->totals, r->totals}, *summaries = &operands[IN];
    summaries->item_size = PyDataType_ELSIZE(r->folded);
    HD_TRY(hd_view_allocate_like(r->call.stream, summaries, false, summaries, err));
    hd_status status = fold_into(r, summaries, err);
    if (status == HD_OK)
        status = hd_loop_apply(r->finish, r->call.stream, operands, 1U << OUT, err);
    hd_memory_release(summaries->memory);
    return status;
}

static int fold(reduction *r)
{
    const hd_view *in = &r->call.views[IN];
    bool needs_start = r->initial != Py_None;
    for (int axis = 0; axis < in->ndim; axis++)
        needs_start |= r->reduced >> axis & 1 && in->shape[axis] == 0;
    PyObject *start = needs_start ? read_start(r) : NULL;
    r->how.initial = start ? PyArray_DATA((PyArrayObject *)start) : NULL;
    int status = needs_start && !start ? -1 : hd_py_call_run(&r->call, run_loop, r);
    Py_XDECREF(start);
    return status;
}

static int check_out(const reduction *r, const hd_view *result)
{
    const hd_view *out = &r->call.views[OUT];
    if (out->ndim == result->ndim &&
        memcmp(out->shape, result->shape, (size_t)out->ndim * sizeof *out->shape) == 0)
        return hd_py_call_begin_write(&r->call, OUT);
    return hd_py_fail_on_shapes("`out` has the shape %R, but the reduction gives %R", out, result);
}

/* The result is new, so a tape need not hear of it beforehand. */
static int tell_recorder(const reduction *r, PyObject *result)
{
    const hd_py_call *call = &r->call;
    hd_py_taped work = {0};
    int role = r->finish ? HD_FINDS_EXTREMUM : r->loop->routine->grouping.role;
    return hd_py_tape_end(&work,
                          hd_py_tape_begin(&work, call->stream, "begin_reduction", "ONOIOiN", call->ufunc,
                                           hd_py_tape_operand(call->arrays[IN]), result, r->reduced,
                                           r->initial, role, PyBool_FromLong(r->how.regroup)));
}

/* A new array, where the device can reach it. */
static PyObject *reduce_into_new(reduction *r)
{
    hd_py_call *call = &r->call;
    hd_view kept = call->views[IN];
    kept.item_size = PyDataType_ELSIZE(r->dtype);
    for (int axis = 0; axis < kept.ndim; axis++)
        kept.shape[axis] = r->reduced >> axis & 1 ? 1 : kept.shape[axis];
    hd_view_pack(&kept, HD_ORDER_C);
    hd_view layout = kept;
    layout.ndim = 0;
    for (int axis = 0; axis < kept.ndim; axis++)
        if (r->keeps_dimensions || !(r->reduced >> axis & 1)) {
            layout.shape[layout.ndim] = kept.shape[axis];
            layout.strides[layout.ndim++] = kept.strides[axis];
        }
    if (call->given[OUT] && check_out(r, &layout) < 0)
        return NULL;
    bool on_device = call->on_device || hd_device_is_gpu(hd_stream_device(call->stream));
    PyObject *result = hd_py_call_allocate(call, &layout, r->dtype, on_device);
    r->totals = kept;
    r->totals.memory = layout.memory;
    r->totals.data = layout.data;
    if (result && (fold(r) < 0 || (hd_py_recorder() && tell_recorder(r, result) < 0)))
        Py_CLEAR(result);
    return result;
}

static PyObject *deliver(const hd_py_call *call, PyObject *result)
{
    if (call->given[OUT] && hd_py_call_store(call, call->arrays[OUT], result) < 0)
        return NULL;
    bool waits_if_live = call->ufunc->debug || (call->given[OUT] && hd_py_call_host_reads(call, OUT));
    if (PyArray_Check(result) ? hd_py_synchronize(call->stream) < 0
                              : waits_if_live && hd_py_synchronize_if_live(call->stream) < 0)
        return NULL;
    if (call->given[OUT])
        return hd_py_call_given_output(call, OUT);
    hd_view view;
    PyArray_Descr *dtype = hd_py_operand_view(result, &view);
    if (call->on_device && view.ndim)
        return Py_NewRef(result);
    result = view.memory ? hd_py_array_download((hd_py_array *)result, &view, dtype, call->stream_object)
                         : Py_NewRef(result);
    return hd_py_tape_scalar(result);
}

static PyObject *compute(reduction *r)
{
    hd_py_call *call = &r->call;
    const hd_py_ufunc_binding *binding =
        hd_py_call_read(call) < 0 || read_axes(r) < 0 ? NULL : hd_py_ufunc_bind(call);
    if (!binding || hd_py_loop_link(binding->loop, hd_stream_device(call->stream)) < 0)
        return NULL;
    if (PyList_GET_SIZE(binding->loop->captured)) {
        hd_error err;
        hd_fail(&err, HD_ERR_UNSUPPORTED,
                "the function of a reduction cannot capture a device array\n  hint: capture a NumPy array");
        return hd_py_raise(&err);
    }
    r->loop = &binding->loop->loop;
    r->dtype = (PyArray_Descr *)PyTuple_GET_ITEM(binding->dtypes, OUT);
    r->finish = binding->finish ? &binding->finish->loop : NULL;
    r->folded = (PyArray_Descr *)PyTuple_GET_ITEM(binding->dtypes, IN);
    PyObject *result = choose_order(r) < 0 || convert_input(r) < 0 ? NULL : reduce_into_new(r);
    if (result)
        Py_SETREF(result, deliver(call, result));
    return result;
}

static PyObject *defer(PyObject *ufunc, PyObject *args, PyObject *keywords)
{
    PyObject *deferring = PyObject_CallMethod(ufunc, "_deferring", "s", "reduce");
    PyObject *result = deferring ? PyObject_Call(deferring, args, keywords) : NULL;
    Py_XDECREF(deferring);
    return result;
}

static PyObject *reduce_masked(PyObject *ufunc, PyObject *args, PyObject *keywords)
{
    PyObject *method = PyObject_GetAttrString(ufunc, "_reduce_masked");
    PyObject *result = method ? PyObject_Call(method, args, keywords) : NULL;
    Py_XDECREF(method);
    return result;
}

/* `tuple` points at the tuple of the arguments, and `keywords` is a dict. */
static PyObject *reduce(PyObject *ufunc, PyObject *const *tuple, size_t one, PyObject *keywords)
{
    PyObject *args = *tuple;
    static char *names[] = {"array", "axis", "dtype", "out", "keepdims", "initial", "where", "stream", NULL};
    reduction r = {.initial = Py_None};
    hd_py_call *call = &r.call;
    PyObject *dtype = Py_None, *out = Py_None, *where = Py_True;
    PyArray_Descr *wanted = NULL;
    hd_py_call_start(call, ufunc, 2);
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|OOOpOO$O:reduce", names, &call->given[IN], &r.axis,
                                     &dtype, &out, &r.keeps_dimensions, &r.initial, &where,
                                     &call->stream_object) ||
        !PyArray_DescrConverter2(dtype, &wanted))
        return hd_py_call_end(call, NULL);
    if (wanted)
        Py_SETREF(call->key.dtype, (PyObject *)wanted);
    if (call->ufunc->general || call->ufunc->input_count != 2) {
        hd_py_call_fail(call, PyExc_ValueError, -1, "reduce needs a function of two elements");
        return hd_py_call_end(call, NULL);
    }
    out = PyTuple_Check(out) && PyTuple_GET_SIZE(out) == 1 ? PyTuple_GET_ITEM(out, 0) : out;
    call->given[OUT] = out == Py_None ? NULL : out;
    return hd_py_call_end(call, hd_py_call_is_overridden(call) ? defer(ufunc, args, keywords)
                                : where != Py_True             ? reduce_masked(ufunc, args, keywords)
                                                               : compute(&r));
}

PyObject *hd_py_ufunc_reduce(PyObject *ufunc, PyObject *args, PyObject *keywords)
{
    return hd_py_call_sheltered(reduce, ufunc, &args, 1, keywords);
}
