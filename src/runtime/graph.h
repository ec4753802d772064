/* graph.h: launches that are recorded once, and then run many times by one call.
 *
 * On a GPU they become a CUDA graph. It keeps its kernels alive, and the caller the memory.
 */
#ifndef HD_RUNTIME_GRAPH_H
#define HD_RUNTIME_GRAPH_H

#include "runtime/runtime.h"

typedef struct hd_graph_node {
    struct hd_graph_node *next;
    hd_kernel *kernel;
    hd_launch_shape shape;
    int parameter_count;
    void *parameters[]; /* their values follow */
} hd_graph_node;

/* It starts as all zeros but for `device`. Each launch comes after the one before. */
typedef struct {
    hd_device *device;
    hd_graph_node *first, *last;
    void *handle; /* the backend's, once it is finished */
} hd_graph;

/* Copies 8 bytes for each parameter. */
hd_status hd_graph_add(hd_graph *graph, hd_kernel *kernel, const hd_launch_shape *shape,
                       void *const *parameters, int count, hd_error *err);
/* After this, nothing may be added. */
hd_status hd_graph_finish(hd_graph *graph, hd_error *err);
/* As hd_kernel_launch, on a stream of the graph's device. */
hd_status hd_graph_launch(const hd_graph *graph, hd_stream *stream, hd_error *err);
/* Work that is pending goes on. */
void hd_graph_clear(hd_graph *graph);

#endif
