/* template.h: a recording that runs on other memory than it was recorded with.
 *
 * A template has *buffers*, whose addresses each run gives anew: its inputs, its outputs, and one more for
 * its temporaries. The nodes are launched one by one, and any word in a node that points into a buffer is
 * moved with that buffer. So the work may pass such addresses as arguments, but not store them in memory.
 *
 * Any thread may run a template, with or without the GIL.
 */
#ifndef HD_RUNTIME_TEMPLATE_H
#define HD_RUNTIME_TEMPLATE_H

#include "runtime/graph.h"

typedef struct hd_template hd_template;

typedef struct {
    char *start;
    size_t size;
} hd_buffer;

/* Whether the memory was allocated during the graph's recording. */
bool hd_graph_has_temporary(const hd_graph *graph, hd_memory *memory);
/* Whether anything but the graph still has memory that was allocated during its recording. */
bool hd_graph_shares_temporaries(const hd_graph *graph);
/* Makes a template of a graph that has ended and shares no temporaries. It frees those, so the graph must
 * never be launched again. `buffers` has the inputs, each a whole temporary, and then the outputs, each in
 * any memory that the graph keeps. */
hd_status hd_template_new(hd_graph *graph, const hd_buffer *buffers, int input_count, int output_count,
                          hd_template **made, hd_error *err);
hd_device *hd_template_device(const hd_template *template);
/* The size of the last buffer, which holds the temporaries. */
size_t hd_template_scratch_bytes(const hd_template *template);
/* Whether a run may be captured. It may not if the host must test a condition, or be called. */
bool hd_template_is_capturable(const hd_template *template);
/* Gives the stream the work. It refuses buffers of other sizes than were recorded. */
hd_status hd_template_run(hd_template *template, hd_stream *stream, const hd_buffer *buffers, int count,
                          hd_error *err);

#endif
