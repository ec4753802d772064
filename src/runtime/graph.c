/* Graphs: the making of each kind of node, and the running of them. */
#include "runtime/recording.h"

#include "base/interrupt.h"

#include <stdlib.h>
#include <string.h>

void hd_node_free(hd_device *device, hd_node *node)
{
    if (node->kind == HD_NODE_LAUNCH)
        hd_label_release(node->launch.charge.label);
    if (node->kind == HD_NODE_NATIVE)
        device->backend->native_free(device, node->native);
    for (int i = 0; i < HD_COUNT(node->bodies); i++)
        hd_graph_release(node->bodies[i]);
    free(node);
}

void hd_graph_retain(hd_graph *graph)
{
    graph->references++;
}

void hd_graph_release(hd_graph *graph)
{
    if (!graph || --graph->references > 0)
        return;
    if (graph->executable)
        graph->device->backend->graph_free(graph);
    while (graph->first) {
        hd_node *node = graph->first;
        graph->first = node->next;
        hd_node_free(graph->device, node);
    }
    hd_keeper_clear(&graph->keeper);
    free(graph);
}

hd_device *hd_graph_device(const hd_graph *graph)
{
    return graph->device;
}

bool hd_graph_is_empty(const hd_graph *graph)
{
    return !graph->node_count;
}

bool hd_graph_was_bypassed(const hd_graph *graph)
{
    return graph->bypassed;
}

static size_t room_for(const hd_launch *launch, int parameter)
{
    enum { ALIGNMENT = 16 };
    return launch->sizes ? (launch->sizes[parameter] + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT
                         : sizeof(uint64_t);
}

/* The node's data holds the values, then the pointers to them, then the options. */
static hd_status record_launch(hd_stream *stream, const hd_launch *launch, hd_error *err)
{
    HD_TRY(hd_launch_check(launch->kernel, stream, &launch->shape, err));
    size_t values = 0, pointers = (size_t)launch->parameter_count * sizeof(void *);
    for (int i = 0; i < launch->parameter_count; i++)
        values += room_for(launch, i);
    hd_node *node;
    HD_TRY(hd_node_new(HD_NODE_LAUNCH, values + pointers + (launch->options ? sizeof *launch->options : 0),
                       &node, err));
    node->launch = *launch;
    node->launch.sizes = NULL;
    node->launch.parameters = (void **)(node->data + values);
    char *value = node->data;
    for (int i = 0; i < launch->parameter_count; value += room_for(launch, i++))
        node->launch.parameters[i] =
            memcpy(value, launch->parameters[i], launch->sizes ? launch->sizes[i] : sizeof(uint64_t));
    if (launch->options)
        node->launch.options =
            memcpy(node->data + values + pointers, launch->options, sizeof *launch->options);
    hd_label_retain(launch->charge.label);
    hd_stream_keep_kernel(stream, launch->kernel);
    return hd_stream_record(stream, node, err);
}

bool hd_stream_is_observed(hd_stream *stream)
{
    return hd_is_profiling() || hd_stream_recording(stream);
}

typedef struct {
    hd_stream *stream;
    const hd_launch *launch;
} live_launch;

static hd_status launch_live(void *context, hd_error *err)
{
    hd_stream *stream = ((const live_launch *)context)->stream;
    const hd_launch *l = ((const live_launch *)context)->launch;
    return l->options ? hd_kernel_launch_with(l->kernel, stream, &l->shape, l->options, l->parameters, err)
                      : hd_kernel_launch(l->kernel, stream, &l->shape, l->parameters, err);
}

hd_status hd_stream_launch(hd_stream *stream, const hd_launch *launch, hd_error *err)
{
    if (hd_stream_recording(stream))
        return record_launch(stream, launch, err);
    live_launch live = {stream, launch};
    return hd_is_profiling() ? hd_profile_run(stream, launch->charge, launch_live, &live, err)
                             : launch_live(&live, err);
}

hd_status hd_stream_copy(hd_stream *stream, char *to, const char *from, size_t size, hd_error *err)
{
    if (!hd_stream_recording(stream))
        return stream->device->backend->copy(stream, HD_DEVICE_TO_DEVICE, to, from, size, err);
    hd_node *node;
    HD_TRY(hd_node_new(HD_NODE_COPY, 0, &node, err));
    node->copy.to = to;
    node->copy.from = from;
    node->copy.size = size;
    return hd_stream_record(stream, node, err);
}

hd_status hd_stream_record_work(hd_stream *stream, hd_status (*run)(const void *context, hd_error *err),
                                const void *context, size_t size, hd_error *err)
{
    hd_node *node;
    HD_TRY(hd_node_new(HD_NODE_WORK, size, &node, err));
    node->work = run;
    memcpy(node->data, context, size);
    return hd_stream_record(stream, node, err);
}

static hd_status check_ready(const hd_graph *graph, const hd_stream *stream, hd_error *err)
{
    if (graph->state != HD_GRAPH_ENDED)
        return hd_fail(err, HD_ERR_CAPTURE, "the graph's capture %s",
                       graph->state == HD_GRAPH_OPEN ? "has not ended" : "failed");
    if (graph->device != stream->device)
        return hd_fail(err, HD_ERR_CAPTURE,
                       "the graph was captured on device %d, but the stream is on device %d",
                       graph->device->info.ordinal, stream->device->info.ordinal);
    return HD_OK;
}

static void note_uses(const hd_graph *graph, hd_stream *stream)
{
    for (const hd_kept *kept = graph->keeper.all; kept; kept = kept->next)
        if (kept->memory)
            hd_memory_used(kept->memory, stream);
}

static void release_graph(void *graph)
{
    hd_graph_release(graph);
}

/* Puts the node's work into another library's graph, which then keeps the node's bodies. */
static hd_status splice(hd_stream *stream, hd_node *node, hd_error *err)
{
    hd_status status = hd_stream_before_work(stream, err);
    status = status == HD_OK ? stream->device->backend->capture_add(stream, node, err) : status;
    for (int i = 0; status == HD_OK && i < HD_COUNT(node->bodies); i++)
        if (node->bodies[i] && hd_stream_hold(stream, release_graph, node->bodies[i], 0, &(bool){false}))
            hd_graph_retain(node->bodies[i]);
    hd_node_free(stream->device, node);
    return status;
}

static hd_status add_with_bodies(hd_stream *stream, hd_node_kind kind, hd_condition_cell condition,
                                 hd_graph *const bodies[2], hd_error *err)
{
    if (!hd_stream_is_deferred(stream))
        return hd_fail(err, HD_ERR_CAPTURE, "the stream is in no capture");
    for (int i = 0; i < 2; i++)
        HD_TRY(bodies[i] ? check_ready(bodies[i], stream, err) : HD_OK);
    hd_node *node;
    HD_TRY(hd_node_new(kind, 0, &node, err));
    node->condition = condition;
    for (int i = 0; i < 2; i++)
        if ((node->bodies[i] = bodies[i]))
            hd_graph_retain(bodies[i]);
    HD_TRY((hd_stream_recording(stream) ? hd_stream_record : splice)(stream, node, err));
    for (int i = 0; i < 2; i++)
        if (bodies[i])
            note_uses(bodies[i], stream);
    if (condition.memory)
        hd_memory_used(condition.memory, stream);
    return HD_OK;
}

hd_status hd_stream_add_branch(hd_stream *stream, hd_condition_cell condition, hd_graph *yes, hd_graph *no,
                               hd_error *err)
{
    return add_with_bodies(stream, HD_NODE_BRANCH, condition, (hd_graph *[]){yes, no}, err);
}

hd_status hd_stream_add_loop(hd_stream *stream, hd_condition_cell condition, hd_graph *body, hd_error *err)
{
    return add_with_bodies(stream, HD_NODE_LOOP, condition, (hd_graph *[]){body, NULL}, err);
}

static hd_status test(hd_condition_cell condition, hd_stream *stream, bool *holds, hd_error *err)
{
    uint64_t value = 0;
    HD_TRY(hd_check_interrupts_if_due(err));
    HD_TRY(stream->device->backend->copy(stream, HD_DEVICE_TO_HOST, (char *)&value, condition.address,
                                         (size_t)condition.size, err));
    HD_TRY(hd_stream_wait(stream, err));
    *holds = value != 0;
    return HD_OK;
}

static hd_status replay_node(const hd_node *node, hd_stream *stream, const hd_relocation *relocation,
                             hd_error *err)
{
    bool holds = false;
    switch (node->kind) {
    case HD_NODE_LAUNCH: return hd_stream_launch(stream, &node->launch, err);
    case HD_NODE_COPY: return hd_stream_copy(stream, node->copy.to, node->copy.from, node->copy.size, err);
    case HD_NODE_WORK: return node->work(node->data, err);
    case HD_NODE_CALL: return hd_stream_call(stream, node->call, err);
    case HD_NODE_CHILD: return hd_graph_replay(node->bodies[0], stream, relocation, err);
    case HD_NODE_BRANCH:
        HD_TRY(test(node->condition, stream, &holds, err));
        return hd_graph_replay(node->bodies[!holds], stream, relocation, err);
    case HD_NODE_LOOP:
        do {
            HD_TRY(test(node->condition, stream, &holds, err));
            HD_TRY(hd_graph_replay(holds ? node->bodies[0] : NULL, stream, relocation, err));
        } while (holds);
        return HD_OK;
    default: return HD_OK;
    }
}

hd_status hd_graph_replay(const hd_graph *graph, hd_stream *stream, const hd_relocation *relocation,
                          hd_error *err)
{
    for (const hd_node *node = graph ? graph->first : NULL; node; node = node->next) {
        _Alignas(hd_node) char copy[relocation ? node->size : 1];
        HD_TRY(replay_node(relocation ? hd_node_relocate(node, relocation, copy) : node, stream, relocation,
                           err));
    }
    return HD_OK;
}

hd_status hd_graph_prepare(hd_graph *graph, hd_error *err)
{
    const hd_backend *backend = graph->device->backend;
    HD_TRY(check_ready(graph, &graph->device->default_stream, err));
    return backend->graph_build && graph->first && !graph->executable ? backend->graph_build(graph, err)
                                                                      : HD_OK;
}

static void do_nothing(hd_callback *callback, int status) {}

/* The graph's calls need the graph, and the interpreter. A callback behind them is pending for as long as
 * they are, so that until then no thread keeps the interpreter while it waits. */
static hd_status guard_calls(hd_graph *graph, hd_stream *stream, hd_error *err)
{
    static hd_callback last = {do_nothing};
    hd_status status = hd_stream_call(stream, &last, err);
    bool look;
    hd_graph_retain(graph); /* first, since another thread may end the hold at once */
    if (!hd_stream_hold(stream, release_graph, graph, 0, &look))
        hd_graph_release(graph);
    if (look)
        hd_device_collect(stream->device);
    return status;
}

hd_status hd_graph_launch(hd_graph *graph, hd_stream *stream, hd_error *err)
{
    HD_TRY(check_ready(graph, stream, err));
    if (hd_stream_is_deferred(stream))
        return add_with_bodies(stream, HD_NODE_CHILD, (hd_condition_cell){0}, (hd_graph *[]){graph, NULL},
                               err);
    HD_TRY(hd_graph_prepare(graph, err));
    bool whole = graph->executable && (!hd_is_profiling() || graph->has_native);
    hd_status status = whole ? graph->device->backend->graph_launch(graph, stream, err)
                             : hd_graph_replay(graph, stream, NULL, err);
    note_uses(graph, stream);
    return status == HD_OK && graph->has_calls ? guard_calls(graph, stream, err) : status;
}
