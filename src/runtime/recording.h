/* recording.h: the inside of graphs, for the runtime's own files and the backends. */
#ifndef HD_RUNTIME_RECORDING_H
#define HD_RUNTIME_RECORDING_H

#include "runtime/device.h"
#include "runtime/graph_editing.h"

typedef enum {
    HD_NODE_JOIN, /* it does nothing but wait */
    HD_NODE_LAUNCH,
    HD_NODE_COPY,
    HD_NODE_WORK,
    HD_NODE_CALL,
    HD_NODE_CHILD, /* bodies[0], which is NULL in a slot that has yet to be filled */
    HD_NODE_BRANCH,
    HD_NODE_LOOP,
    HD_NODE_NATIVE /* other libraries' work, as the driver captured it */
} hd_node_kind;

typedef struct hd_node {
    struct hd_node *next;           /* in the order of recording, in which a graph may always run */
    const struct hd_node *after[2]; /* those that it waits for, or NULL */
    int number;
    size_t size; /* in bytes, with its data */
    hd_node_kind kind;
    hd_graph *bodies[2]; /* it has references to them */
    union {
        hd_launch launch;
        struct {
            char *to;
            const char *from;
            size_t size;
        } copy;
        hd_status (*work)(const void *context, hd_error *err);
        hd_callback *call;
        hd_condition_cell condition;
        void *native;
    };
    _Alignas(16) char data[]; /* a launch's parameters, or the work's context */
} hd_node;

/* One thing that a graph keeps alive. */
typedef struct hd_kept {
    void *context;
    hd_release *release;
    hd_memory *memory;      /* the context, if that is memory */
    const hd_stream *alone; /* the one stream that has used it, or NULL */
    size_t most_bytes;      /* of a temporary, the most that any of its owners asked for */
    struct hd_kept *next, *next_temporary;
} hd_kept;

/* keeper.c. All that one graph keeps alive. Hold the device's lock, except to clear it. */
typedef struct {
    void *index; /* a tree of tsearch */
    hd_kept *all;
    hd_kept *temporaries; /* the memory that was allocated for the graph's work */
    bool never_reuses;
} hd_keeper;

/* Returns true if the caller must give the keeper a reference to `context`. */
bool hd_keep(hd_keeper *keeper, hd_release *release, void *context);
void hd_keep_memory(hd_keeper *keeper, hd_memory *memory, const hd_stream *stream, bool is_temporary);
/* Gives a reference to a temporary that only the keeper still has, and that only `stream` used; or NULL. */
hd_memory *hd_keeper_reuse(hd_keeper *keeper, const hd_stream *stream, size_t size);
/* Gives the entry for `context`, or NULL. */
const hd_kept *hd_keeper_find(const hd_keeper *keeper, void *context);
/* Releases one thing ahead of the rest. */
void hd_keeper_let_go(hd_kept *kept);
void hd_keeper_clear(hd_keeper *keeper);

/* A stream that takes part in a recording. */
typedef struct hd_member {
    struct hd_member *next;
    hd_stream *stream;
    hd_graph *outer;     /* what it records into once this recording has ended */
    const hd_node *last; /* what its next work waits for */
    const hd_node *seen; /* the default stream's last node when it last waited for that, or that for it */
    bool spoke_since;    /* it has had work since the default stream last waited for it */
    bool began_listening;
} hd_member;

struct hd_graph {
    hd_device *device;
    atomic_int references;
    enum { HD_GRAPH_OPEN, HD_GRAPH_ENDED, HD_GRAPH_SPOILT } state;
    hd_node *first, *last;
    int node_count, depth;
    bool has_native, has_calls, bypassed;
    hd_graph_variable *variables;
    uint64_t chosen_by; /* a token, if its nodes are the cases of a choice; else 0 */
    hd_choice_kind choice;
    hd_keeper keeper;
    void *_Atomic executable; /* the backend's, once it is prepared */

    /* The rest matters only while it is open. */
    hd_recording_kind kind;
    uint64_t identity, thread;
    bool spreads; /* its thread's blocking streams take part as soon as they are used */
    hd_member *members;
    hd_stream *guard;      /* a blocking stream whose capture bars others from the default stream */
    size_t captured_nodes; /* for a body in another library's capture: how many that had at the start */
    hd_graph *next_open;
};

/* recording.c. Call these without the device's lock. */

/* Makes a node with `data_size` bytes of data, all zeros. */
hd_status hd_node_new(hd_node_kind kind, size_t data_size, hd_node **node, hd_error *err);
/* Takes the node over, even if it fails, and puts it after the work so far of a recording stream. */
hd_status hd_stream_record(hd_stream *stream, hd_node *node, hd_error *err);
/* Notes what a graph inherits from one that is put into it. */
hd_status hd_graph_note_body(hd_graph *graph, const hd_graph *body, hd_error *err);
void hd_node_free(hd_device *device, hd_node *node);

/* The memory that one run of a template puts in place of its recording's. */
typedef struct hd_relocation hd_relocation;

/* Gives the stream the graph's nodes one by one. The graph may be NULL, and so may the relocation. */
hd_status hd_graph_replay(const hd_graph *graph, hd_stream *stream, const hd_relocation *relocation,
                          hd_error *err);
/* Makes the node anew in `copy`, which has room for its size, with its addresses moved. */
const hd_node *hd_node_relocate(const hd_node *node, const hd_relocation *relocation, char *copy);

/* A point in a recording. */
typedef struct {
    uint64_t graph; /* its identity; 0 for none */
    const hd_node *node;
} hd_mark;

hd_status hd_recording_mark(hd_stream *stream, hd_mark *mark, hd_error *err);
/* Makes `stream` take part in the recording, and wait for the mark. It does nothing once that has ended. */
hd_status hd_recording_follow(hd_device *device, hd_mark mark, hd_stream *stream, hd_error *err);
bool hd_recording_is_open(hd_device *device, uint64_t identity);
/* Notes that the stream's latest work uses the memory, so that this thread's recording learns if both live
 * and recorded work did. Unlike the rest, it needs the device's lock. */
void hd_recording_note_use(hd_memory *memory, const hd_stream *stream);

/* capture.c: the driver's captures. */

/* Another library's graph, as far as it has our work. */
struct hd_capture {
    hd_device *device;
    hd_stream *stream; /* NULL once the capture is known to have ended */
    uint64_t identity; /* the driver's */
    /* The thread whose current stream it is in a library that we can ask, or 0. Only that thread can tell
     * when the capture has ended. */
    uint64_t announced_on;
    atomic_bool expired; /* the driver has no more use for the graph */
    hd_keeper keeper;
    hd_capture *next;
};

/* Whether the driver would refuse to query the stream, or to order it with live work. It takes no lock. */
bool hd_stream_is_off_limits(hd_stream *stream);
/* Fails with HD_ERR_CAPTURE, and says that `action` cannot be done while a graph is being captured. */
hd_status hd_fail_in_capture(const char *action, hd_error *err);
/* Fails unless the stream could join another library's capture, by waiting for work in it. */
hd_status hd_stream_check_joinable(hd_stream *stream, hd_error *err);
/* Fails if a wait for the device would surely spoil a capture. */
hd_status hd_device_check_waitable(hd_device *device, hd_error *err);
/* Notes that no stream is being captured, as a wait for the device has shown. */
void hd_device_forget_captures(hd_device *device);
/* Lets go of what the expired captures kept. */
void hd_device_sweep_captures(hd_device *device);

/* The keeper of the graph that the stream's latest work went to, or NULL if that work was live. Hold the
 * lock.
 */
static inline hd_keeper *hd_stream_keeper(hd_stream *stream)
{
    hd_graph *graph = stream->recording;
    hd_capture *capture = stream->capture;
    return graph ? &graph->keeper : capture ? &capture->keeper : NULL;
}

/* Has the graph that the stream's latest work went to, if any, keep the kernel loaded. */
void hd_stream_keep_kernel(hd_stream *stream, hd_kernel *kernel);

#endif
