#include "runtime/device.h"

#include <stdlib.h>
#include <string.h>

hd_status hd_graph_add(hd_graph *graph, hd_kernel *kernel, const hd_launch_shape *shape,
                       void *const *parameters, int count, hd_charge charge, hd_error *err)
{
    HD_TRY(hd_launch_check(kernel, &graph->device->default_stream, shape, err));
    if (kernel->module.cooperative)
        return hd_fail(err, HD_ERR_VALUE, "a graph cannot hold a kernel that uses the grid group");
    hd_graph_node *node = malloc(sizeof *node + (size_t)count * (sizeof(void *) + sizeof(uint64_t)));
    if (!node)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    *node = (hd_graph_node){NULL, kernel, *shape, charge, count};
    uint64_t *values = (uint64_t *)(node->parameters + count);
    for (int i = 0; i < count; i++)
        node->parameters[i] = memcpy(&values[i], parameters[i], sizeof *values);
    *(graph->last ? &graph->last->next : &graph->first) = node;
    graph->last = node;
    hd_kernel_retain(kernel);
    hd_label_retain(charge.label);
    return HD_OK;
}

hd_status hd_graph_finish(hd_graph *graph, hd_error *err)
{
    const hd_backend *backend = graph->device->backend;
    return backend->graph_build && graph->first ? backend->graph_build(graph, err) : HD_OK;
}

hd_status hd_graph_launch(const hd_graph *graph, hd_stream *stream, hd_error *err)
{
    bool profiled = hd_is_profiling();
    if (graph->handle && !profiled)
        return graph->device->backend->graph_launch(graph, stream, err);
    for (hd_graph_node *node = graph->first; node; node = node->next)
        HD_TRY(profiled ? hd_profile_launch(node->kernel, stream, &node->shape, node->parameters,
                                            node->charge, err)
                        : hd_kernel_launch(node->kernel, stream, &node->shape, node->parameters, err));
    return HD_OK;
}

void hd_graph_clear(hd_graph *graph)
{
    if (graph->handle)
        graph->device->backend->graph_free(graph);
    while (graph->first) {
        hd_graph_node *node = graph->first;
        graph->first = node->next;
        hd_kernel_release(node->kernel);
        hd_label_release(node->charge.label);
        free(node);
    }
    *graph = (hd_graph){.device = graph->device};
}
