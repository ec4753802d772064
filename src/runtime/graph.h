/* graph.h: launches that are recorded once, and then run many times by one call.
 *
 * On a GPU they become a CUDA graph. A graph keeps its kernels alive; the caller must keep their memory
 * alive.
 */
#ifndef HD_RUNTIME_GRAPH_H
#define HD_RUNTIME_GRAPH_H

#include "runtime/profile.h"

typedef struct hd_graph_node {
    struct hd_graph_node *next;
    hd_kernel *kernel;
    hd_launch_shape shape;
    hd_charge charge;
    int parameter_count;
    void *parameters[]; /* their values follow */
} hd_graph_node;

/* A list of launches, each of which comes after the one before. Set `device`, and zero the rest. */
typedef struct {
    hd_device *device;
    hd_graph_node *first, *last;
    void *handle; /* the backend's, once it is finished */
} hd_graph;

/* Adds a launch, and copies 8 bytes for each of its parameters. */
hd_status hd_graph_add(hd_graph *graph, hd_kernel *kernel, const hd_launch_shape *shape,
                       void *const *parameters, int count, hd_charge charge, hd_error *err);
/* Readies the graph for launching. After this, nothing may be added. */
hd_status hd_graph_finish(hd_graph *graph, hd_error *err);
/* Runs the launches on a stream of the graph's device. As with hd_kernel_launch, release the GIL on the
 * CPU. While a profile runs they are launched one by one, so that each has a time. */
hd_status hd_graph_launch(const hd_graph *graph, hd_stream *stream, hd_error *err);
/* Frees the launches, and leaves an empty graph. Work that is pending goes on. */
void hd_graph_clear(hd_graph *graph);

#endif
