/* Recording: which streams take part in a graph, and what each new node waits for.
 *
 * Our own work becomes nodes with no help from the driver, so it is the same on both backends, and the
 * default stream can record. But another library that has a stream's handle gives its work straight to the
 * driver. So we *listen* on such a stream: the driver captures it, and whatever arrives there becomes a node
 * too.
 */
#include "runtime/recording.h"

#include <stdlib.h>

enum { DEEPEST_NESTING = 64 }; /* launching and freeing a graph go down it by recursion */

hd_status hd_node_new(hd_node_kind kind, size_t data_size, hd_node **node, hd_error *err)
{
    *node = calloc(1, sizeof **node + data_size);
    if (!*node) {
        hd_fail(err, HD_ERR_MEMORY, "out of host memory");
        return HD_ERR_MEMORY;
    }
    (*node)->kind = kind;
    (*node)->size = sizeof **node + data_size;
    return HD_OK;
}

/* Whether the stream's work is ordered with the default stream's. */
static bool is_blocking(const hd_stream *stream)
{
    return stream->kind == HD_BLOCKING_STREAM || !hd_stream_is_shareable(stream);
}

/* Hold the lock, from here to hd_stream_recording. */

static hd_member *member_for(const hd_graph *graph, const hd_stream *stream)
{
    hd_member *member = graph->members;
    while (member->stream != stream)
        member = member->next;
    return member;
}

static void append(hd_graph *graph, hd_member *member, hd_node *node)
{
    node->after[0] = member->last;
    node->number = graph->node_count++;
    *(graph->last ? &graph->last->next : &graph->first) = node;
    member->last = graph->last = node;
    member->spoke_since = true;
}

static hd_status wait_for(hd_graph *graph, hd_member *member, const hd_node *awaited, hd_error *err)
{
    if (!awaited || awaited == member->last)
        return HD_OK;
    if (!member->last || awaited->after[0] == member->last) {
        member->last = awaited;
        member->spoke_since = true;
        return HD_OK;
    }
    hd_node *join;
    HD_TRY(hd_node_new(HD_NODE_JOIN, 0, &join, err));
    join->after[1] = awaited;
    append(graph, member, join);
    return HD_OK;
}

/* Adds the waits that CUDA implies between the default stream and the blocking ones. */
static hd_status order_implicitly(hd_graph *graph, hd_member *member, hd_error *err)
{
    for (hd_member *other = graph->members; other; other = other->next) {
        if (is_blocking(member->stream) && other->stream->kind == HD_DEFAULT_STREAM &&
            member->seen != other->last) {
            HD_TRY(wait_for(graph, member, other->last, err));
            member->seen = other->last;
        } else if (member->stream->kind == HD_DEFAULT_STREAM && is_blocking(other->stream) &&
                   other->spoke_since) {
            HD_TRY(wait_for(graph, member, other->last, err));
            other->spoke_since = false;
        }
    }
    return HD_OK;
}

static hd_status start_listening(hd_stream *stream, hd_error *err)
{
    HD_TRY(stream->device->backend->capture_begin(stream, err));
    stream->listening = true;
    stream->device->listeners++;
    stream->device->default_barriers += is_blocking(stream);
    return HD_OK;
}

/* Gives what the driver has captured, or NULL if that is nothing. */
static hd_status stop_listening(hd_stream *stream, void **native, hd_error *err)
{
    stream->listening = false;
    stream->device->listeners--;
    stream->device->default_barriers -= is_blocking(stream);
    return stream->device->backend->capture_end(stream, native, err);
}

static hd_status listen_if_exposed(hd_member *member, hd_error *err)
{
    hd_stream *stream = member->stream;
    bool exposed = stream->exposed || stream->kind == HD_BORROWED_STREAM;
    if (!exposed || !hd_can_be_captured(stream) || hd_stream_is_off_limits(stream))
        return HD_OK;
    HD_TRY(start_listening(stream, err));
    member->began_listening = true;
    return HD_OK;
}

static hd_status add_native(hd_graph *graph, hd_member *member, hd_error *err)
{
    hd_node *node;
    void *native = NULL;
    HD_TRY(stop_listening(member->stream, &native, err));
    if (!native)
        return HD_OK;
    if (order_implicitly(graph, member, err) != HD_OK ||
        hd_node_new(HD_NODE_NATIVE, 0, &node, err) != HD_OK) {
        graph->device->backend->native_free(graph->device, native);
        return err->status;
    }
    node->native = native;
    graph->has_native = true;
    append(graph, member, node);
    return HD_OK;
}

/* Makes a node of what other libraries have given the stream since the last one. */
static hd_status take_others_work(hd_graph *graph, hd_member *member, hd_error *err)
{
    hd_stream *stream = member->stream;
    if (!stream->listening)
        return HD_OK;
    hd_capture_state state = graph->device->backend->capture_state(stream, true);
    if (state.status == HD_CAPTURED && !state.nodes)
        return HD_OK;
    hd_status status = add_native(graph, member, err);
    graph->state = status == HD_OK ? graph->state : HD_GRAPH_SPOILT;
    return status == HD_OK ? start_listening(stream, err) : status;
}

/* Brings the member up to date, ahead of a node or a mark. */
static hd_status catch_up(hd_graph *graph, hd_member *member, hd_error *err)
{
    for (hd_member *each = graph->members; graph->device->listeners && each; each = each->next)
        if (each->stream->recording == graph && (each == member || is_blocking(each->stream)))
            HD_TRY(take_others_work(graph, each, err));
    return order_implicitly(graph, member, err);
}

static hd_status enlist(hd_graph *graph, hd_stream *stream, hd_error *err)
{
    hd_graph *outer = stream->recording;
    if (outer)
        HD_TRY(take_others_work(outer, member_for(outer, stream), err));
    hd_member *member = malloc(sizeof *member);
    if (!member)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    *member = (hd_member){graph->members, stream, .outer = outer};
    if (listen_if_exposed(member, err) != HD_OK) {
        free(member);
        return err->status;
    }
    graph->members = member;
    stream->recording = graph;
    stream->references++;
    return HD_OK;
}

static hd_graph *find_open(const hd_device *device, uint64_t identity)
{
    hd_graph *graph = device->recordings;
    while (graph && graph->identity != identity)
        graph = graph->next_open;
    return graph;
}

/* Whether `inner` is a body that was begun, however indirectly, on a stream of `outer`. */
static bool is_within(const hd_graph *inner, const hd_graph *outer)
{
    for (const hd_member *member = inner->members; member; member = member->next)
        if (member->outer && (member->outer == outer || is_within(member->outer, outer)))
            return true;
    return false;
}

static bool may_join(const hd_stream *stream, const hd_graph *graph)
{
    return stream->device == graph->device && (!stream->recording || is_within(graph, stream->recording));
}

hd_graph *hd_stream_recording(hd_stream *stream)
{
    hd_device *device = stream->device;
    if (!device->default_stream.recording || !is_blocking(stream))
        return stream->recording;
    hd_device_lock(device);
    hd_graph *graph = device->default_stream.recording;
    hd_error ignored;
    if (graph && graph->spreads && graph->thread == hd_thread_number() && may_join(stream, graph) &&
        enlist(graph, stream, &ignored) != HD_OK)
        graph->state = HD_GRAPH_SPOILT;
    hd_device_unlock(device);
    return stream->recording;
}

static hd_status fail_as_ended(hd_error *err)
{
    return hd_fail(err, HD_ERR_CAPTURE, "another thread has ended the stream's capture");
}

hd_status hd_graph_note_body(hd_graph *graph, const hd_graph *body, hd_error *err)
{
    if (body->depth >= DEEPEST_NESTING)
        return hd_fail(err, HD_ERR_CAPTURE, "graphs may be captured inside graphs only %d deep",
                       DEEPEST_NESTING);
    graph->depth = body->depth >= graph->depth ? body->depth + 1 : graph->depth;
    graph->has_native |= body->has_native;
    graph->has_calls |= body->has_calls;
    return HD_OK;
}

/* Refuses work that would surely land in a graph for which it was not meant. */
static hd_status check_destination(const hd_graph *graph, const hd_stream *stream, hd_error *err)
{
    if (graph->spreads && stream->kind == HD_DEFAULT_STREAM && graph->thread != hd_thread_number())
        return hd_fail(err, HD_ERR_CAPTURE,
                       "another thread is capturing the default stream\n"
                       "  hint: give one of the two threads a stream of its own, from cuda.stream()");
    for (const hd_graph *open = graph->device->recordings; open; open = open->next_open)
        if (open->kind == HD_RECORD_BODY && open->thread == hd_thread_number() && is_within(open, graph))
            return hd_fail(err, HD_ERR_CAPTURE,
                           "the body of a branch or a loop gave work to a stream that is outside it\n"
                           "  hint: use the stream that the branch or the loop is on");
    return HD_OK;
}

static hd_status add_node(hd_graph *graph, hd_stream *stream, hd_node *node, hd_error *err)
{
    HD_TRY(check_destination(graph, stream, err));
    for (int i = 0; i < HD_COUNT(node->bodies); i++)
        HD_TRY(node->bodies[i] ? hd_graph_note_body(graph, node->bodies[i], err) : HD_OK);
    graph->has_calls |= node->kind == HD_NODE_CALL;
    hd_member *member = member_for(graph, stream);
    HD_TRY(catch_up(graph, member, err));
    append(graph, member, node);
    return HD_OK;
}

hd_status hd_stream_record(hd_stream *stream, hd_node *node, hd_error *err)
{
    hd_device_lock(stream->device);
    hd_graph *graph = stream->recording;
    hd_status status = graph ? add_node(graph, stream, node, err) : fail_as_ended(err);
    hd_device_unlock(stream->device);
    if (status != HD_OK)
        hd_node_free(stream->device, node);
    return status;
}

hd_status hd_recording_mark(hd_stream *stream, hd_mark *mark, hd_error *err)
{
    hd_device_lock(stream->device);
    hd_graph *graph = stream->recording;
    hd_status status = graph ? catch_up(graph, member_for(graph, stream), err) : fail_as_ended(err);
    if (graph && status == HD_OK)
        *mark = (hd_mark){graph->identity, member_for(graph, stream)->last};
    hd_device_unlock(stream->device);
    return status;
}

static hd_status follow(hd_graph *graph, const hd_node *awaited, hd_stream *stream, hd_error *err)
{
    if (stream->recording != graph && !may_join(stream, graph))
        return hd_fail(
            err, HD_ERR_CAPTURE,
            "a capture can spread only to other streams of its device that are in none, and the body "
            "of a branch or a loop cannot wait for captured work outside it");
    if (stream->recording != graph)
        HD_TRY(enlist(graph, stream, err));
    hd_member *member = member_for(graph, stream);
    HD_TRY(catch_up(graph, member, err));
    return wait_for(graph, member, awaited, err);
}

hd_status hd_recording_follow(hd_device *device, hd_mark mark, hd_stream *stream, hd_error *err)
{
    hd_device_lock(device);
    hd_graph *graph = find_open(device, mark.graph);
    hd_status status = graph ? follow(graph, mark.node, stream, err) : HD_OK;
    hd_device_unlock(device);
    return status;
}

bool hd_recording_is_open(hd_device *device, uint64_t identity)
{
    hd_device_lock(device);
    bool open = find_open(device, identity);
    hd_device_unlock(device);
    return open;
}

void hd_recording_note_use(hd_memory *memory, const hd_stream *stream)
{
    hd_graph *graph = stream->recording, *outermost = NULL;
    for (hd_graph *open = stream->device->recordings; open && !outermost; open = open->next_open)
        if (open->thread == hd_thread_number() && open->kind != HD_RECORD_BODY &&
            (!graph || open == graph || is_within(graph, open)))
            outermost = open;
    if (!outermost)
        return;
    *(graph ? &memory->recorded_in : &memory->live_during) = outermost->identity;
    outermost->bypassed |= memory->recorded_in == memory->live_during;
}

hd_status hd_device_require_live(hd_device *device, const char *action, hd_error *err)
{
    hd_device_lock(device);
    const hd_graph *graph = device->recordings;
    while (graph && graph->thread != hd_thread_number())
        graph = graph->next_open;
    hd_device_unlock(device);
    return graph ? hd_fail_in_capture(action, err) : HD_OK;
}

hd_status hd_stream_expose(hd_stream *stream, hd_error *err)
{
    if (stream->exposed)
        return HD_OK;
    stream->exposed = true;
    hd_stream_recording(stream);
    hd_device_lock(stream->device);
    hd_member *outermost = NULL;
    for (hd_graph *graph = stream->recording; graph; graph = outermost->outer)
        outermost = member_for(graph, stream);
    hd_status status = outermost ? listen_if_exposed(outermost, err) : HD_OK;
    hd_device_unlock(stream->device);
    return status;
}

/* While the driver captures any blocking stream, it refuses all work on the default stream. The wait settles
 * the pool's blocks, which could otherwise need the default stream. */
static hd_status make_guard(hd_graph *graph, hd_error *err)
{
    hd_device *device = graph->device;
    if (!device->backend->capture_begin || hd_device_may_be_captured(device))
        return HD_OK;
    HD_TRY(hd_stream_new(device, &graph->guard, err));
    return hd_device_await(device, err);
}

static hd_status open_graph(hd_graph *graph, hd_stream *stream, hd_error *err)
{
    static _Atomic uint64_t identities;
    hd_device *device = graph->device;
    const hd_graph *outer = stream->recording;
    graph->identity = ++identities;
    graph->next_open = device->recordings;
    device->recordings = graph;
    if (outer && graph->kind != HD_RECORD_BODY)
        return hd_fail(err, HD_ERR_CAPTURE, "the stream is in a capture already");
    graph->spreads =
        stream->kind == HD_DEFAULT_STREAM && (outer ? outer->spreads : graph->kind == HD_RECORD_ALL_IN_ORDER);
    graph->keeper.never_reuses = outer ? outer->keeper.never_reuses : graph->kind == HD_RECORD_STREAM;
    if (!outer && stream->capture)
        graph->captured_nodes = device->backend->capture_state(stream, true).nodes;
    HD_TRY(enlist(graph, stream, err));
    return graph->guard ? start_listening(graph->guard, err) : HD_OK;
}

hd_status hd_recording_begin(hd_stream *stream, hd_recording_kind kind, hd_graph **graph, hd_error *err)
{
    hd_device *device = stream->device;
    hd_graph *made = calloc(1, sizeof *made);
    if (!made)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    *made = (hd_graph){device, .references = 1, .kind = kind, .thread = hd_thread_number()};
    bool guards =
        !hd_stream_is_deferred(stream) && kind == HD_RECORD_ALL_IN_ORDER && stream->kind == HD_DEFAULT_STREAM;
    hd_status status = guards ? make_guard(made, err) : HD_OK;
    hd_device_lock(device);
    status = status == HD_OK ? open_graph(made, stream, err) : status;
    hd_device_unlock(device);
    if (status == HD_OK) {
        *graph = made;
        return HD_OK;
    }
    hd_recording_end(made, &(hd_error){0});
    hd_graph_release(made);
    return status;
}

static hd_status dismiss(hd_graph *graph, hd_member *member, hd_error *err)
{
    hd_stream *stream = member->stream;
    hd_status status = member->began_listening && stream->listening ? add_native(graph, member, err)
                                                                    : take_others_work(graph, member, err);
    stream->recording = member->outer;
    if (status == HD_OK && !member->next && !member->outer && stream->capture &&
        graph->device->backend->capture_state(stream, true).nodes != graph->captured_nodes)
        return hd_fail(
            err, HD_ERR_CAPTURE,
            "inside another library's capture, only heddle's own work can be captured apart, or be the "
            "body of a branch or a loop");
    return status;
}

static hd_status close_graph(hd_graph *graph, hd_error *err)
{
    hd_device *device = graph->device;
    hd_status status = HD_OK;
    hd_error later;
    if (graph->guard && graph->guard->listening &&
        stop_listening(graph->guard, &(void *){NULL}, &later) != HD_OK)
        status =
            hd_fail(err, HD_ERR_CAPTURE,
                    "another library used the default stream during the capture, or waited for the device\n"
                    "  hint: to capture its work too, capture on a stream from cuda.stream(), and make that "
                    "its current one");
    for (hd_member *member = graph->members; member; member = member->next)
        if (dismiss(graph, member, status == HD_OK ? err : &later) != HD_OK)
            status = err->status;
    if (status == HD_OK && graph->state == HD_GRAPH_SPOILT)
        status = hd_fail(err, HD_ERR_CAPTURE, "some of the work could not be captured");
    graph->state = status == HD_OK ? HD_GRAPH_ENDED : HD_GRAPH_SPOILT;
    hd_graph *previous = NULL;
    for (hd_graph *open = device->recordings; open; previous = open, open = open->next_open)
        if (open == graph && previous)
            previous->next_open = graph->next_open;
        else if (open == graph)
            device->recordings = graph->next_open;
    return status;
}

/* Gives a body of the graph that is still open, or NULL. Hold the lock. */
static hd_graph *find_open_body(const hd_graph *graph)
{
    for (const hd_member *member = graph->members; member; member = member->next)
        if (member->stream->recording != graph)
            return member->stream->recording;
    return NULL;
}

hd_status hd_recording_end(hd_graph *graph, hd_error *err)
{
    hd_device *device = graph->device;
    hd_device_lock(device);
    for (hd_graph *body; (body = find_open_body(graph));) {
        graph->state = body->state = HD_GRAPH_SPOILT;
        hd_graph_retain(body);
        hd_device_unlock(device);
        hd_recording_end(body, err);
        hd_graph_release(body);
        hd_device_lock(device);
    }
    hd_status status = close_graph(graph, err);
    hd_member *members = graph->members;
    hd_stream *guard = graph->guard;
    graph->members = NULL;
    graph->guard = NULL;
    hd_device_unlock(device);
    while (members) {
        hd_member *member = members;
        members = member->next;
        hd_stream_free(member->stream);
        free(member);
    }
    if (guard)
        hd_stream_free(guard);
    return status;
}
