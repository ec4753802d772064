/* A graph is built node by node. Capturing a stream would forbid the default one, and waits and compiles. */
#include "backends/cuda/context.h"
#include "backends/cuda/module.h"

static hd_status instantiate(hd_graph *graph, hd_cu_graph built, hd_error *err)
{
    hd_cu_graph_node previous = NULL, added;
    for (hd_graph_node *node = graph->first; node; node = node->next, previous = added) {
        const uint32_t *grid = node->shape.grid, *block = node->shape.block;
        hd_cu_kernel_node launch = {.function = (hd_cu_function)node->kernel->module.entry,
                                    .grid = {grid[0], grid[1], grid[2]},
                                    .block = {block[0], block[1], block[2]},
                                    .shared_bytes = node->shape.shared_bytes,
                                    .parameters = node->parameters};
        HD_TRY(hd_cuda_allow_shared(graph->device, &node->kernel->module, launch.shared_bytes, err));
        TRY_ON(graph->device, cuGraphAddKernelNode, &added, built, previous ? &previous : NULL,
               previous != NULL, &launch);
    }
    TRY_ON(graph->device, cuGraphInstantiateWithFlags, &graph->handle, built, 0);
    return HD_OK;
}

hd_status hd_cuda_graph_build(hd_graph *graph, hd_error *err)
{
    hd_cu_graph built;
    TRY_ON(graph->device, cuGraphCreate, &built, 0);
    hd_status status = instantiate(graph, built, err);
    DISPOSE(graph->device, cuGraphDestroy, built);
    return status;
}

hd_status hd_cuda_graph_launch(const hd_graph *graph, hd_stream *stream, hd_error *err)
{
    HD_TRY(hd_stream_before_work(stream, err));
    ENQUEUE(graph->device, cuGraphLaunch, graph->handle, stream->handle);
    return hd_stream_after_work(stream, err);
}

void hd_cuda_graph_free(hd_graph *graph)
{
    DISPOSE(graph->device, cuGraphExecDestroy, graph->handle);
}
