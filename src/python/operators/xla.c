/* The handlers by which XLA runs a JAX operator, and the templates that they run. No call uses Python.
 *
 * A call has one attribute, the key of its templates, and its last result is their scratch buffer. Templates
 * are kept for good, since XLA does not say when it has dropped the last program that has such a call.
 */
#include "python/operators/scope.h"

#include "base/shelter.h"
#include "python/graph.h"
#include "python/operators/xla.h"
#include "runtime/template.h"

#include <pthread.h>
#include <search.h>

typedef struct {
    int64_t key;
    int ordinal; /* XLA's number for the GPU, or HD_HOST_ORDINAL */
    hd_template *template;
} entry;

static pthread_rwlock_t entries_lock = PTHREAD_RWLOCK_INITIALIZER;
static void *entries; /* a tree of tsearch */

static int compare_entries(const void *a, const void *b)
{
    const entry *x = a, *y = b;
    return x->key != y->key ? (x->key > y->key) - (x->key < y->key) : x->ordinal - y->ordinal;
}

static hd_template *find_template(const hd_xla_attributes *attributes, int ordinal)
{
    const hd_xla_scalar *key =
        attributes->count == 1 && attributes->kinds[0] == HD_XLA_SCALAR_ATTRIBUTE ? attributes->at[0] : NULL;
    if (!key || key->dtype != HD_XLA_INT64)
        return NULL;
    pthread_rwlock_rdlock(&entries_lock);
    entry *const *found =
        tfind(&(entry){*(const int64_t *)key->value, ordinal, NULL}, &entries, compare_entries);
    hd_template *template = found ? (*found)->template : NULL;
    pthread_rwlock_unlock(&entries_lock);
    return template;
}

static size_t item_size(hd_xla_dtype dtype)
{
    static const uint8_t sizes[] = {
        [HD_XLA_BOOL] = 1,     [HD_XLA_INT8] = 1,      [HD_XLA_INT16] = 2,      [HD_XLA_INT32] = 4,
        [HD_XLA_INT64] = 8,    [HD_XLA_UINT8] = 1,     [HD_XLA_UINT16] = 2,     [HD_XLA_UINT32] = 4,
        [HD_XLA_UINT64] = 8,   [HD_XLA_FLOAT16] = 2,   [HD_XLA_FLOAT32] = 4,    [HD_XLA_FLOAT64] = 8,
        [HD_XLA_BFLOAT16] = 2, [HD_XLA_COMPLEX64] = 8, [HD_XLA_COMPLEX128] = 16};
    return dtype < sizeof sizes ? sizes[dtype] : 0;
}

/* Returns the end of what it wrote. */
static hd_buffer *read_buffers(const hd_xla_buffers *given, hd_buffer *to)
{
    for (int64_t i = 0; i < given->count; i++, to++) {
        *to = (hd_buffer){given->at[i]->data, item_size(given->at[i]->dtype)};
        for (int64_t axis = 0; axis < given->at[i]->rank; axis++)
            to->size *= (size_t)given->at[i]->shape[axis];
    }
    return to;
}

/* On a GPU these are the faults of earlier work, since the call does not wait for its own. */
static hd_status report_faults(hd_device *device, hd_error *err)
{
    hd_fault fault;
    for (int severity = 0; severity < HD_FAULT_SEVERITIES; severity++) {
        if (!hd_device_take_fault(device, severity, &fault))
            continue;
        const char *message = fault.text + strcspn(fault.text, "\n");
        hd_fail(err, HD_ERR_VALUE, "%.*s in a kernel: %s\n  in block (%u, %u, %u), thread (%u, %u, %u)",
                (int)strcspn(fault.text, "#\n"), fault.text, message + !!*message, fault.block[0],
                fault.block[1], fault.block[2], fault.thread[0], fault.thread[1], fault.thread[2]);
        if (severity == HD_FAULT_ERROR)
            return err->status;
        (void)fprintf(stderr, "heddle: KernelWarning: %s\n", err->text);
    }
    return HD_OK;
}

typedef struct {
    const hd_xla_call *call;
    int ordinal;
    uintptr_t handle;
} placed_call;

static hd_status run_template(void *context, hd_error *err)
{
    const placed_call *placed = context;
    const hd_xla_call *call = placed->call;
    hd_template *template = find_template(&call->attributes, placed->ordinal);
    if (!template)
        return hd_fail(err, HD_ERR_VALUE, "this process has not traced the operator for this device");
    hd_buffer buffers[call->arguments.count + call->results.count + 1];
    const hd_buffer *end = read_buffers(&call->results, read_buffers(&call->arguments, buffers));
    hd_device *device = hd_template_device(template);
    hd_stream *stream;
    HD_TRY(hd_stream_borrow(device, placed->handle, &stream, err));
    hd_status status = hd_template_run(template, stream, buffers, (int)(end - buffers), err);
    hd_stream_free(stream);
    return status == HD_OK ? report_faults(device, err) : status;
}

static hd_xla_error *refuse(const hd_xla_call *call, const char *message)
{
    hd_xla_error_request request = {{sizeof request, NULL}, message, HD_XLA_UNKNOWN_ERROR};
    return call->api->make_error(&request);
}

/* XLA's threads flush subnormal numbers to zero. */
static hd_xla_error *run(const hd_xla_call *call, int ordinal, void *stream)
{
    hd_error err;
    placed_call placed = {call, ordinal, (uintptr_t)stream};
    return hd_shelter(HD_STACK_TO_LAUNCH, run_template, &placed, &err) == HD_OK ? NULL
                                                                                : refuse(call, err.text);
}

static hd_xla_error *run_on_gpu(const hd_xla_call *call)
{
    hd_xla_device_request device = {{sizeof device, NULL}, call->context, 0};
    hd_xla_stream_request stream = {{sizeof stream, NULL}, call->context, NULL};
    hd_xla_error *error = call->api->get_device(&device);
    error = error ? error : call->api->get_stream(&stream);
    return error ? error : run(call, device.ordinal, stream.stream);
}

/* XLA first calls a handler only to ask for its version and traits, and refuses a version that it lacks. */
static hd_xla_error *handle(const hd_xla_call *call, bool on_gpu, uint32_t traits)
{
    const hd_xla_extension *extension = call->head.extension;
    if (extension && extension->type == HD_XLA_METADATA_EXTENSION) {
        extension->metadata->version =
            (hd_xla_version){{sizeof(hd_xla_version), NULL}, HD_XLA_MAJOR, HD_XLA_MINOR};
        extension->metadata->traits = traits;
        return NULL;
    }
    const hd_xla_api *api = call->api;
    if (api->version.major != HD_XLA_MAJOR || api->head.size < sizeof *api || call->head.size < sizeof *call)
        return refuse(call, "heddle does not know this version of XLA's foreign function interface");
    return on_gpu ? run_on_gpu(call) : run(call, HD_HOST_ORDINAL, NULL);
}

static hd_xla_error *handle_on_cpu(hd_xla_call *call)
{
    return handle(call, false, 0);
}

static hd_xla_error *handle_on_gpu(hd_xla_call *call)
{
    return handle(call, true, 0);
}

static hd_xla_error *handle_in_graph(hd_xla_call *call)
{
    return handle(call, true, HD_XLA_CAPTURABLE);
}

static PyObject *capsule_of(hd_xla_handler *handler)
{
    void *address;
    memcpy((void *)&address, (void *)&handler, sizeof address);
    return PyCapsule_New(address, NULL, NULL);
}

static PyObject *xla_handlers(PyObject *module, PyObject *unused)
{
    return Py_BuildValue("NNN", capsule_of(handle_on_cpu), capsule_of(handle_on_gpu),
                         capsule_of(handle_in_graph));
}

static hd_template *make_template(hd_graph *graph, PyObject *spans, int input_count)
{
    int count = (int)PyTuple_GET_SIZE(spans);
    hd_buffer buffers[count + 1];
    for (int i = 0; i < count; i++)
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(spans, i), "O&O&", hd_py_read_size, &buffers[i].start,
                              hd_py_read_size, &buffers[i].size))
            return NULL;
    hd_template *template;
    hd_error err;
    if (hd_template_new(graph, buffers, input_count, count - input_count, &template, &err) == HD_OK)
        return template;
    hd_py_raise(&err);
    return NULL;
}

static PyObject *give_to_xla(PyObject *module, PyObject *args)
{
    long long key;
    int ordinal, input_count;
    const hd_py_graph *graph;
    PyObject *spans;
    if (!PyArg_ParseTuple(args, "LiO!O!i", &key, &ordinal, &hd_py_graph_type, &graph, &PyTuple_Type, &spans,
                          &input_count))
        return NULL;
    hd_template *template = make_template(graph->graph, spans, input_count);
    entry *added = template ? malloc(sizeof *added) : NULL;
    if (!added)
        return template ? PyErr_NoMemory() : NULL;
    *added = (entry){key, ordinal, template};
    pthread_rwlock_wrlock(&entries_lock);
    bool has_room = tsearch(added, &entries, compare_entries);
    pthread_rwlock_unlock(&entries_lock);
    return has_room ? Py_BuildValue("nN", (Py_ssize_t)hd_template_scratch_bytes(template),
                                    PyBool_FromLong(hd_template_is_capturable(template)))
                    : PyErr_NoMemory();
}

static PyObject *shares_temporaries(PyObject *module, PyObject *args)
{
    const hd_py_graph *graph;
    return PyArg_ParseTuple(args, "O!", &hd_py_graph_type, &graph)
               ? PyBool_FromLong(hd_graph_shares_temporaries(graph->graph))
               : NULL;
}

int hd_py_add_xla(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"xla_handlers", xla_handlers, METH_NOARGS,
         "XLA's handlers: for the CPU, for a GPU, and for work on a GPU that XLA may capture."},
        {"give_to_xla", give_to_xla, METH_VARARGS,
         "give_to_xla(key, device, graph, buffers, input_count, /)\n--\n\n"
         "Makes a template for the handlers. Returns its bytes of scratch, and whether it may be captured."},
        {"shares_temporaries", shares_temporaries, METH_VARARGS,
         "Whether the program still has an array that it allocated while it recorded this graph."},
        {0}};
    return PyModule_AddFunctions(module, functions);
}
