#include "runtime/graph_editing.h"

#include "runtime/recording.h"

#include <stdlib.h>

typedef struct {
    hd_callback base;
    void (*run)(void *context);
    void *context;
} host_call;

static void run_call(hd_callback *base, int status)
{
    const host_call *call = (host_call *)base;
    if (status == 0)
        call->run(call->context);
}

static hd_status new_node_for(hd_stream *stream, hd_node_kind kind, size_t data_size, hd_node **node,
                              hd_error *err)
{
    if (hd_stream_recording(stream))
        return hd_node_new(kind, data_size, node, err);
    hd_fail(err, HD_ERR_CAPTURE, "the stream is not building a graph");
    return HD_ERR_CAPTURE;
}

hd_status hd_stream_add_call(hd_stream *stream, void (*run)(void *context), void *context, hd_error *err)
{
    hd_node *node;
    HD_TRY(new_node_for(stream, HD_NODE_CALL, sizeof(host_call), &node, err));
    host_call *call = (host_call *)node->data;
    *call = (host_call){{run_call}, run, context};
    node->call = &call->base;
    return hd_stream_record(stream, node, err);
}

hd_status hd_stream_add_slot(hd_stream *stream, int *slot, hd_error *err)
{
    hd_node *node;
    HD_TRY(new_node_for(stream, HD_NODE_CHILD, 0, &node, err));
    HD_TRY(hd_stream_record(stream, node, err));
    *slot = node->number;
    return HD_OK;
}

static hd_status check_ended(const hd_graph *graph, hd_error *err)
{
    return graph->state == HD_GRAPH_ENDED
               ? HD_OK
               : hd_fail(err, HD_ERR_CAPTURE, "the graph's capture has not ended well");
}

hd_status hd_graph_fill(hd_graph *graph, int slot, hd_graph *child, hd_error *err)
{
    HD_TRY(check_ended(graph, err));
    HD_TRY(check_ended(child, err));
    hd_node *node = graph->first;
    while (node && node->number != slot)
        node = node->next;
    if (!node || node->kind != HD_NODE_CHILD || node->bodies[0] || child == graph ||
        child->device != graph->device)
        return hd_fail(err, HD_ERR_VALUE, "the graph has no empty slot %d for that child", slot);
    HD_TRY(hd_graph_note_body(graph, child, err));
    hd_graph_retain(child);
    node->bodies[0] = child;
    hd_device_lock(graph->device);
    for (const hd_kept *kept = child->keeper.all; kept; kept = kept->next)
        if (kept->memory)
            hd_keep_memory(&graph->keeper, kept->memory, NULL, false);
    hd_device_unlock(graph->device);
    return HD_OK;
}

hd_status hd_graph_declare(hd_graph *graph, hd_graph_variable variable, hd_error *err)
{
    HD_TRY(check_ended(graph, err));
    hd_graph_variable *kept = malloc(sizeof *kept);
    if (!kept)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    *kept = variable;
    kept->next = graph->variables;
    graph->variables = kept;
    hd_keep(&graph->keeper, free, kept);
    return HD_OK;
}

hd_status hd_graph_choose_by(hd_graph *graph, uint64_t token, hd_choice_kind kind, hd_error *err)
{
    HD_TRY(check_ended(graph, err));
    HD_TRY(hd_cuda_check_device(graph->device, err));
    for (const hd_node *node = graph->first; node; node = node->next)
        if (node->kind != HD_NODE_CHILD || !node->bodies[0])
            return hd_fail(err, HD_ERR_VALUE, "each case of a choice must be a graph");
    graph->chosen_by = token;
    graph->choice = kind;
    graph->has_native = true; /* only the driver can run it */
    return HD_OK;
}
