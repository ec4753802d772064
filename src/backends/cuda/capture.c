/* The driver's capture of streams. runtime/backend.h describes these functions. */
#include "backends/cuda/context.h"

hd_capture_state hd_cuda_capture_state(hd_stream *stream, bool counts_nodes)
{
    hd_error ignored; /* the call that follows reports it */
    hd_cu_context theirs;
    hd_capture_state state = {.status = HD_LIVE};
    if (enter(stream->device, &theirs, &ignored) != HD_OK)
        return state;
    int status = 0;
    hd_cu_graph graph = NULL;
    hd_cu_result result =
        hd_driver.cuStreamGetCaptureInfo(stream->handle, &status, &state.identity, &graph, NULL, NULL);
    if (result == HD_CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || (!result && status))
        state.status = !result && status == HD_CU_STREAM_CAPTURE_STATUS_ACTIVE ? HD_CAPTURED : HD_BARRED;
    if (state.status == HD_CAPTURED && counts_nodes)
        hd_driver.cuGraphGetNodes(graph, NULL, &state.nodes);
    leave(theirs, 0, NULL, &ignored);
    return state;
}

/* The relaxed mode forbids no call that leaves this stream alone, on any thread. */
hd_status hd_cuda_capture_begin(hd_stream *stream, hd_error *err)
{
    TRY_ON(stream->device, cuStreamBeginCapture, stream->handle, HD_CU_STREAM_CAPTURE_MODE_RELAXED);
    return HD_OK;
}

static hd_status end_capture(hd_stream *stream, hd_cu_graph *graph, hd_error *err)
{
    TRY_ON(stream->device, cuStreamEndCapture, stream->handle, graph);
    return HD_OK;
}

hd_status hd_cuda_capture_end(hd_stream *stream, void **native, hd_error *err)
{
    hd_error cause;
    hd_cu_graph graph = NULL;
    if (end_capture(stream, &graph, &cause) != HD_OK)
        return hd_fail(err, HD_ERR_CAPTURE, "another library's work on the stream could not be captured: %s",
                       cause.text);
    size_t nodes = 0;
    hd_driver.cuGraphGetNodes(graph, NULL, &nodes);
    *native = nodes ? graph : NULL;
    if (!nodes)
        hd_cuda_native_free(stream->device, graph);
    return HD_OK;
}

void hd_cuda_native_free(hd_device *device, void *native)
{
    DISPOSE(device, cuGraphDestroy, native);
}

hd_status hd_cuda_capture_attach(hd_stream *stream, hd_release *expire, void *context, hd_error *err)
{
    hd_cu_graph graph = NULL;
    hd_cu_user_object object = NULL;
    TRY_ON(stream->device, cuStreamGetCaptureInfo, stream->handle, &(int){0}, NULL, &graph, NULL, NULL);
    TRY_ON(stream->device, cuUserObjectCreate, &object, context, expire, 1,
           HD_CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    TRY_ON(stream->device, cuGraphRetainUserObject, graph, object, 1, HD_CU_GRAPH_USER_OBJECT_MOVE);
    return HD_OK;
}
