/* graph.h: work that is recorded once, and then run many times by one call.
 *
 * A stream's work goes into a graph, and does not run, in two cases. Between hd_recording_begin and
 * hd_recording_end the stream is *recording*, into one of our graphs. And on a GPU another library may have
 * asked the driver to *capture* it. In both the stream is *deferred*: whatever needs its work to have run
 * fails with HD_ERR_CAPTURE and changes nothing, and the graph keeps alive all that its work uses.
 */
#ifndef HD_RUNTIME_GRAPH_H
#define HD_RUNTIME_GRAPH_H

#include "runtime/cuda_source.h"
#include "runtime/profile.h"

typedef struct hd_graph hd_graph; /* it is reference-counted */

typedef enum {
    /* Other streams take part only by waiting for one that does. Each allocation has memory of its own. */
    HD_RECORD_STREAM,
    /* On the default stream, this thread's work on blocking streams is recorded too, since it comes after the
     * default stream's. Other libraries' work on the default stream fails, rather than be left out. An
     * allocation may get the memory of an earlier one that the program has dropped. */
    HD_RECORD_ALL_IN_ORDER,
    /* The body of a branch or a loop, on a stream that is deferred already. */
    HD_RECORD_BODY
} hd_recording_kind;

/* These two may wait: release the GIL. The recording ends even if that fails, but cannot then be launched. */
hd_status hd_recording_begin(hd_stream *stream, hd_recording_kind kind, hd_graph **graph, hd_error *err);
hd_status hd_recording_end(hd_graph *graph, hd_error *err);
/* The graph that the stream's next work would be recorded into, or NULL. */
hd_graph *hd_stream_recording(hd_stream *stream);
bool hd_stream_is_deferred(hd_stream *stream);
/* Fails if the stream is deferred. `action` completes "cannot ...". */
hd_status hd_stream_require_live(hd_stream *stream, const char *action, hd_error *err);
/* Fails if the calling thread has begun a recording on the device that has not ended. */
hd_status hd_device_require_live(hd_device *device, const char *action, hd_error *err);
/* Whether a wait for the whole device might spoil a capture, so that housekeeping must do without one. */
bool hd_device_may_be_captured(hd_device *device);
/* Whether the driver is capturing the stream that has this handle. */
bool hd_handle_is_captured(hd_device *device, uintptr_t handle);
/* Notes that another library has the stream's handle, so that a recording must take its work too. */
hd_status hd_stream_expose(hd_stream *stream, hd_error *err);

void hd_graph_retain(hd_graph *graph);
/* Drops a reference, and runs releases. Work that is pending goes on. A recording must have ended. */
void hd_graph_release(hd_graph *graph);
hd_device *hd_graph_device(const hd_graph *graph);
bool hd_graph_is_empty(const hd_graph *graph);
/* Whether, during the recording, its thread gave some memory both to live work and to recorded work. */
bool hd_graph_was_bypassed(const hd_graph *graph);
/* Does the slow part of a first launch: release the GIL. */
hd_status hd_graph_prepare(hd_graph *graph, hd_error *err);
/* Runs the graph on a stream of its device, or adds it to the graph that the stream is deferred to. Release
 * the GIL on the CPU. While a profile runs, kernels are launched one by one, so that each has a time. */
hd_status hd_graph_launch(hd_graph *graph, hd_stream *stream, hd_error *err);

/* An integer or a bool in a device's memory, which holds unless it is 0. */
typedef struct {
    hd_memory *memory; /* NULL if the caller keeps it alive */
    const char *address;
    int size;
} hd_condition_cell;

/* These add to the graph of a deferred stream. Either side of a branch may be NULL. Release the GIL. */
hd_status hd_stream_add_branch(hd_stream *stream, hd_condition_cell condition, hd_graph *yes, hd_graph *no,
                               hd_error *err);
hd_status hd_stream_add_loop(hd_stream *stream, hd_condition_cell condition, hd_graph *body, hd_error *err);

/* All that a graph or a profile must know of a launch. */
typedef struct {
    hd_kernel *kernel;
    hd_launch_shape shape;
    void **parameters;
    int parameter_count;
    const uint32_t *sizes;            /* of the parameters; NULL if each has 8 bytes */
    const hd_launch_options *options; /* for CUDA C; else NULL */
    hd_charge charge;
} hd_launch;

/* Whether a launch on the stream must go through hd_stream_launch, and not straight to hd_kernel_launch. */
bool hd_stream_is_observed(hd_stream *stream);
/* Records the launch, or profiles it, or just makes it. */
hd_status hd_stream_launch(hd_stream *stream, const hd_launch *launch, hd_error *err);
/* Copies bytes between addresses that a GPU's kernels can reach, or records that. */
hd_status hd_stream_copy(hd_stream *stream, char *to, const char *from, size_t size, hd_error *err);
/* Records work that an emulated device does without a kernel. Each replay calls `run` with a copy of the
 * `size` bytes at `context`. */
hd_status hd_stream_record_work(hd_stream *stream, hd_status (*run)(const void *context, hd_error *err),
                                const void *context, size_t size, hd_error *err);

#endif
