/* `f(inputs, outputs, keywords)`, from its arguments to its results. */
#include "python/ufunc/ufunc.h"

#include "python/operators/scope.h"

#include <string.h>

enum { ROWS_IN_BLOCK = 128 };

static bool is_named(PyObject *keyword, const char *name)
{
    return PyUnicode_CompareWithASCIIString(keyword, name) == 0;
}

static int read_out(hd_py_call *call, PyObject *out, bool also_positional)
{
    int wanted = call->ufunc->output_count;
    if (also_positional) {
        PyErr_SetString(PyExc_ValueError, "cannot specify argument 'out' as both positional and keyword");
        return -1;
    }
    bool listed = PyTuple_Check(out);
    if (out != Py_None && (listed ? PyTuple_GET_SIZE(out) : 1) != wanted)
        return hd_py_call_fail(call, PyExc_ValueError, -1,
                               "`out` must be a tuple with one entry for each of %d outputs", wanted);
    for (int k = 0; k < wanted; k++) {
        PyObject *item = listed ? PyTuple_GET_ITEM(out, k) : out;
        call->given[k] = item == Py_None ? NULL : item;
    }
    return 0;
}

/* Keys compare it by identity. The strings are kept for good. */
static int read_casting(hd_py_call *call, PyObject *given)
{
    static const char *const names[] = {"no", "equiv", "safe", "same_kind", "unsafe"};
    static PyObject *strings[HD_COUNT(names)];
    for (int i = 0; i < HD_COUNT(names) && PyUnicode_Check(given); i++) {
        if (!is_named(given, names[i]))
            continue;
        call->key.casting = strings[i] = strings[i] ? strings[i] : PyUnicode_FromString(names[i]);
        return strings[i] ? 0 : -1;
    }
    return hd_py_call_fail(call, PyExc_ValueError, -1,
                           "casting must be 'no', 'equiv', 'safe', 'same_kind' or 'unsafe', not %R", given);
}

static int read_dtype(hd_py_call *call, PyObject *given)
{
    PyArray_Descr *dtype;
    if (!PyArray_DescrConverter2(given, &dtype))
        return -1;
    if (dtype)
        Py_SETREF(call->key.dtype, (PyObject *)dtype);
    return 0;
}

/* The subclass knows which signatures allow these. It gives `axes` back as a tuple, which `kept` then owns.
 */
static int check_axes(hd_py_call *call, PyObject **kept)
{
    if (!call->axis && !call->axes && !call->keeps_dimensions)
        return 0;
    *kept =
        PyObject_CallMethod((PyObject *)call->ufunc, "_check_axes", "OOO", call->axis ? call->axis : Py_None,
                            call->axes ? call->axes : Py_None, call->keeps_dimensions ? Py_True : Py_False);
    call->axes = *kept && PyTuple_Check(*kept) ? *kept : NULL;
    return *kept ? 0 : -1;
}

static int read_keyword(hd_py_call *call, PyObject *keyword, PyObject *value, bool outputs_given)
{
    bool general = call->ufunc->general;
    if (is_named(keyword, "out"))
        return read_out(call, value, outputs_given);
    if (is_named(keyword, "dtype"))
        return read_dtype(call, value);
    if (is_named(keyword, "casting"))
        return read_casting(call, value);
    if (is_named(keyword, "stream")) {
        call->stream_object = value;
    } else if (!general && is_named(keyword, "where")) {
        if (value != Py_True)
            call->given[call->key.count++] = value;
    } else if (general && is_named(keyword, "axis")) {
        call->axis = value;
    } else if (general && is_named(keyword, "axes")) {
        call->axes = value;
    } else if (general && is_named(keyword, "keepdims")) {
        int truth = PyObject_IsTrue(value);
        call->keeps_dimensions = truth > 0;
        return truth;
    } else {
        return hd_py_call_fail(call, PyExc_TypeError, -1, "got an unexpected keyword argument %R", keyword);
    }
    return 0;
}

static int refuse_count(const hd_py_call *call, Py_ssize_t count)
{
    const hd_py_ufunc *ufunc = call->ufunc;
    return hd_py_call_fail(call, PyExc_TypeError, -1,
                           "this %s accepts %d positional argument%s, or %d positional arguments with its "
                           "outputs. Got %zd positional argument%s.",
                           ufunc->general ? "gufunc" : "ufunc", ufunc->input_count,
                           ufunc->input_count == 1 ? "" : "s", call->key.count, count, count == 1 ? "" : "s");
}

static int read_arguments(hd_py_call *call, PyObject *const *args, Py_ssize_t count, PyObject *keywords)
{
    int inputs = call->ufunc->input_count, outputs = call->ufunc->output_count;
    if (count < inputs || count > inputs + outputs)
        return refuse_count(call, count);
    for (int i = 0; i < count; i++)
        if (i < inputs)
            call->given[outputs + i] = args[i];
        else if (args[i] != Py_None)
            call->given[i - inputs] = args[i];
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++)
        if (read_keyword(call, PyTuple_GET_ITEM(keywords, i), args[count + i], count > inputs) < 0)
            return -1;
    return 0;
}

static PyObject *defer(const hd_py_call *call, const char *method, PyObject *const *args, Py_ssize_t count,
                       PyObject *keywords)
{
    PyObject *deferring = PyObject_CallMethod((PyObject *)call->ufunc, "_deferring", "s", method);
    PyObject *result = deferring ? PyObject_Vectorcall(deferring, args, (size_t)count, keywords) : NULL;
    Py_XDECREF(deferring);
    return result;
}

/* For `outer`: the first input gets an axis of length 1 for each of the second's. */
static int add_outer_axes(const hd_py_call *call, hd_view *first, int added)
{
    if (first->ndim + added > HD_MAX_DIMS)
        return hd_py_call_fail(call, PyExc_ValueError, 0, "would have more than %d axes", HD_MAX_DIMS);
    for (; added > 0; added--) {
        first->shape[first->ndim] = 1;
        first->strides[first->ndim++] = 0;
    }
    return 0;
}

typedef struct {
    hd_py_call *call;
    const hd_py_ufunc_binding *binding;
    int outer_axes;
    uint32_t blank;
    uint32_t contested;                /* the outputs that share memory with an input that is written */
    PyObject *copies[HD_MAX_OPERANDS]; /* in the dtypes that the loop works on, where the operands are not */
} run;

static bool writes(const run *r, int k)
{
    return r->binding->loop->loop.routine->written >> k & 1;
}

static int warn_of_overlap(const hd_py_call *call, int operand, int other)
{
    PyObject *done = PyObject_CallMethod((PyObject *)call->ufunc, "_warn_of_overlap", "ii", operand, other);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

static bool is_written_array(const run *r, int k)
{
    return writes(r, k) && r->call->arrays[k];
}

/* The engine orders an input's writes before an output's. Two inputs, or two outputs, have no such order. */
static int find_contested(run *r)
{
    const hd_py_call *call = r->call;
    int outputs = call->ufunc->output_count;
    for (int k = 1; k < call->key.count; k++)
        for (int earlier = 0; is_written_array(r, k) && earlier < k; earlier++) {
            if (!is_written_array(r, earlier) ||
                !hd_views_share_elements(&call->views[earlier], &call->views[k]))
                continue;
            if (earlier < outputs && k >= outputs)
                r->contested |= 1U << earlier;
            else if (warn_of_overlap(call, k, earlier) < 0)
                return -1;
        }
    return 0;
}

/* Rows run side by side, except on the target "cpu". Atomic operations make it safe to share an operand. */
static int check_rows_apart(const run *r, int k)
{
    const hd_py_call *call = r->call;
    bool in_turn = call->ufunc->host_threads == 1 && !call->on_device;
    if (in_turn || r->binding->loop->loop.routine->program->syncs ||
        !hd_view_repeats_elements(&call->views[k]))
        return 0;
    return warn_of_overlap(call, k, k);
}

/* So that the elements which the function will not reach hold no garbage. */
static int fill_with_zeros(const hd_py_call *call, int k, PyArray_Descr *dtype)
{
    PyObject *zero = PyArray_Zeros(0, NULL, (PyArray_Descr *)Py_NewRef(dtype), 0);
    int status = zero ? hd_py_call_store(call, call->arrays[k], zero) : -1;
    Py_XDECREF(zero);
    return status;
}

/* Whether a gufunc may skip its store to a `()` output, or add to what is there. Outputs with core axes are
 * not judged, since clearing one could cost as much as computing it. */
static bool may_keep_old_number(const run *r, int k)
{
    const hd_loop *loop = &r->binding->loop->loop;
    return r->call->ufunc->general && !loop->core_axes[k] && !(loop->routine->overwritten >> k & 1);
}

static int prepare_new(run *r, int k, PyArray_Descr *dtype)
{
    hd_py_call *call = r->call;
    if (hd_py_call_lay_out(call, k, PyDataType_ELSIZE(dtype)) < 0 ||
        !(call->arrays[k] = hd_py_call_allocate(call, &call->views[k], dtype, call->on_device)))
        return -1;
    bool masked = call->key.count > call->ufunc->input_count + call->ufunc->output_count;
    if (masked || !writes(r, k) || may_keep_old_number(r, k))
        return fill_with_zeros(call, k, dtype);
    r->blank |= 1U << k;
    return 0;
}

static int prepare_given(run *r, int k, PyArray_Descr *dtype)
{
    hd_py_call *call = r->call;
    if (writes(r, k) && hd_py_call_begin_write(call, k) < 0)
        return -1;
    PyArray_Descr *own = (PyArray_Descr *)call->key.types[k];
    if (call->arrays[k] && (own == dtype || PyArray_EquivTypes(own, dtype)) && !(r->contested >> k & 1))
        return 0;
    r->copies[k] =
        hd_py_call_convert(call, k, dtype, !(r->binding->loop->loop.routine->overwritten >> k & 1));
    if (!r->copies[k] || !hd_py_operand_view(r->copies[k], &call->views[k]))
        return -1;
    return k == 1 ? add_outer_axes(call, &call->views[k], r->outer_axes) : 0;
}

static int prepare(run *r)
{
    hd_py_call *call = r->call;
    if (call->ufunc->general && find_contested(r) < 0)
        return -1;
    for (int k = 0; k < call->key.count; k++) {
        PyArray_Descr *dtype = (PyArray_Descr *)PyTuple_GET_ITEM(r->binding->dtypes, k);
        if ((call->given[k] ? prepare_given(r, k, dtype) : prepare_new(r, k, dtype)) < 0 ||
            hd_py_call_arrange(call, k, &call->views[k]) < 0)
            return -1;
        if (call->ufunc->general && call->given[k] && writes(r, k) && check_rows_apart(r, k) < 0)
            return -1;
    }
    hd_py_loop *loop = r->binding->loop;
    for (int k = call->key.count; k < loop->loop.count; k++)
        if (hd_py_call_add_captured(call, k,
                                    (hd_py_array *)PyList_GET_ITEM(loop->captured, k - call->key.count),
                                    writes(r, k)) < 0)
            return -1;
    return hd_py_loop_link(loop, hd_stream_device(call->stream));
}

static hd_status run_loop(void *context, hd_error *err)
{
    const run *r = context;
    return hd_loop_apply(&r->binding->loop->loop, r->call->stream, r->call->views, r->blank, err);
}

static int apply(run *r)
{
    const hd_py_call *call = r->call;
    hd_py_taped work = {0};
    int status = hd_py_taping ? hd_py_call_begin_step(call, r->binding->loop, r->copies, &work) : 0;
    if (hd_py_tape_end(&work, status < 0 ? -1 : hd_py_call_run(call, run_loop, r)) < 0)
        return -1;
    bool waits = !call->on_device, waits_if_live = call->ufunc->debug;
    for (int k = call->key.count - 1; k >= 0; k--) { /* the outputs are stored last */
        if (r->copies[k] && call->arrays[k] && writes(r, k) &&
            hd_py_call_store(call, call->arrays[k], r->copies[k]) < 0)
            return -1;
        waits |= writes(r, k) && !call->views[k].memory;
        waits_if_live |= writes(r, k) && hd_py_call_host_reads(call, k);
    }
    return waits           ? hd_py_synchronize(call->stream)
           : waits_if_live ? hd_py_synchronize_if_live(call->stream)
                           : 0;
}

static PyObject *result_of(const hd_py_call *call, int k)
{
    if (call->given[k])
        return hd_py_call_given_output(call, k);
    PyObject *array = Py_NewRef(call->arrays[k]);
    return call->on_device ? array : hd_py_tape_scalar(array);
}

static PyObject *gather_results(const hd_py_call *call)
{
    int count = call->ufunc->output_count;
    if (count <= 1)
        return count ? result_of(call, 0) : Py_NewRef(Py_None);
    PyObject *results = PyTuple_New(count);
    for (int k = 0; results && k < count; k++) {
        PyTuple_SET_ITEM(results, k, result_of(call, k));
        if (!PyTuple_GET_ITEM(results, k))
            Py_CLEAR(results);
    }
    return results;
}

static int advise(const hd_py_call *call)
{
    double rows = 1;
    for (int axis = 0; axis < call->ndim; axis++)
        rows *= (double)call->shape[axis];
    return call->ufunc->host_threads || rows == 0 ? 0
                                                  : hd_py_warn_of_few_blocks(1 + (rows - 1) / ROWS_IN_BLOCK);
}

static PyObject *compute(hd_py_call *call, bool outer)
{
    if (hd_py_call_read(call) < 0)
        return NULL;
    run r = {call, .outer_axes = outer ? call->views[2].ndim : 0};
    if ((outer && add_outer_axes(call, &call->views[1], r.outer_axes) < 0) || hd_py_call_measure(call) < 0 ||
        (call->ufunc->general && advise(call) < 0) || !(r.binding = hd_py_ufunc_bind(call)))
        return NULL;
    bool done = prepare(&r) == 0 && apply(&r) == 0;
    for (int k = 0; k < call->key.count; k++)
        Py_XDECREF(r.copies[k]);
    return done ? gather_results(call) : NULL;
}

static PyObject *call_or_defer(PyObject *object, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                               bool outer)
{
    const hd_py_ufunc *ufunc = (hd_py_ufunc *)object;
    hd_py_call call;
    PyObject *result = NULL, *axes = NULL;
    hd_py_call_start(&call, object, ufunc->input_count + ufunc->output_count);
    if (outer && (ufunc->general || ufunc->input_count != 2))
        hd_py_call_fail(&call, PyExc_ValueError, -1, "outer needs a function of two elements");
    else if (read_arguments(&call, args, count, keywords) == 0 && check_axes(&call, &axes) == 0)
        result = hd_py_call_is_overridden(&call)
                     ? defer(&call, outer ? "outer" : "__call__", args, count, keywords)
                     : compute(&call, outer);
    Py_XDECREF(axes);
    return hd_py_call_end(&call, result);
}

static PyObject *call_plainly(PyObject *ufunc, PyObject *const *args, size_t count, PyObject *keywords)
{
    return call_or_defer(ufunc, args, PyVectorcall_NARGS(count), keywords, false);
}

static PyObject *call_outer(PyObject *ufunc, PyObject *const *args, size_t count, PyObject *keywords)
{
    return call_or_defer(ufunc, args, (Py_ssize_t)count, keywords, true);
}

PyObject *hd_py_ufunc_call(PyObject *ufunc, PyObject *const *args, size_t count, PyObject *keywords)
{
    if (hd_py_dry_run()) {
        PyObject *result = hd_py_call_ufunc_dry(ufunc, args, count, keywords);
        if (result != Py_NotImplemented)
            return result;
        Py_DECREF(result);
    }
    return hd_py_call_sheltered(call_plainly, ufunc, args, count, keywords);
}

PyObject *hd_py_ufunc_outer(PyObject *ufunc, PyObject *const *args, Py_ssize_t count, PyObject *keywords)
{
    return hd_py_call_sheltered(call_outer, ufunc, args, (size_t)count, keywords);
}
