/* Streams host operands through a GPU. A few threads, each with its own stream, take chunks in turn, so that
 * one uploads while another computes and a third downloads. */
#include "base/thread_pool.h"
#include "loops/plan.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    LANES = 3,
    CHUNK_BYTES = 256 << 20,  /* of all operands; each transfer must be long enough to keep many cores busy */
    ENOUGH_THREADS = 1 << 18, /* fewer would leave part of a GPU idle, so long rows make larger chunks */
    LARGEST_SHARE = 16,       /* of the GPU's memory, for one chunk */
};

typedef struct {
    hd_loop *loop;
    const hd_view *operands;
    uint32_t blank;
    int ndim, axes[HD_MAX_DIMS];  /* slowest first */
    ptrdiff_t sides[HD_MAX_DIMS]; /* of a chunk */
    uint64_t count;
    hd_stream *streams[LANES];
    _Atomic uint64_t next;
    atomic_int failures;
    hd_error *err; /* the first failure's */
} chunking;

static size_t bytes_in_chunk(const chunking *c, int k)
{
    const hd_view *view = &c->operands[k];
    size_t bytes = view->memory ? 0 : (size_t)view->item_size;
    for (int axis = 0; axis < view->ndim; axis++)
        if (view->strides[axis])
            bytes *= (size_t)(axis < c->ndim ? c->sides[axis] : view->shape[axis]);
    return bytes;
}

static bool is_too_large(const chunking *c, size_t device_bytes)
{
    size_t bytes = 0, threads = 1;
    for (int k = 0; k < c->loop->count; k++)
        bytes += bytes_in_chunk(c, k);
    for (int axis = 0; axis < c->ndim; axis++)
        threads *= (size_t)c->sides[axis];
    return bytes > device_bytes / LARGEST_SHARE || (bytes > CHUNK_BYTES && threads > ENOUGH_THREADS);
}

/* Cuts the largest operand's slowest axes, by powers of two, so that every chunk is aligned alike. */
static void choose_sides(chunking *c, size_t device_bytes)
{
    int largest = 0;
    for (int axis = 0; axis < c->ndim; axis++)
        c->sides[axis] = c->operands[0].shape[axis];
    for (int k = 1; k < c->loop->count; k++)
        largest = bytes_in_chunk(c, k) > bytes_in_chunk(c, largest) ? k : largest;
    const ptrdiff_t *strides = c->operands[largest].strides;
    for (int axis = 0; axis < c->ndim; axis++) {
        int at = axis;
        for (; at > 0 && labs(strides[c->axes[at - 1]]) < labs(strides[axis]); at--)
            c->axes[at] = c->axes[at - 1];
        c->axes[at] = axis;
    }
    c->count = 1;
    for (int n = 0; n < c->ndim; n++) {
        ptrdiff_t *side = &c->sides[c->axes[n]];
        while (*side > 1 && is_too_large(c, device_bytes))
            *side = (ptrdiff_t)1 << (63 - __builtin_clzl((size_t)*side - 1));
        c->count *= hd_ceil_div((uint64_t)c->operands[0].shape[c->axes[n]], (uint64_t)*side);
    }
}

static hd_status run_chunk(const chunking *c, hd_stream *stream, uint64_t number, hd_error *err)
{
    hd_view parts[HD_MAX_OPERANDS];
    for (int k = 0; k < c->loop->count; k++)
        parts[k] = c->operands[k];
    for (int n = c->ndim - 1; n >= 0; n--) {
        int axis = c->axes[n];
        ptrdiff_t length = c->operands[0].shape[axis], side = c->sides[axis];
        uint64_t steps = hd_ceil_div((uint64_t)length, (uint64_t)side);
        ptrdiff_t first = (ptrdiff_t)(number % steps) * side;
        number /= steps;
        for (int k = 0; k < c->loop->count; k++) {
            parts[k].data += first * parts[k].strides[axis];
            parts[k].shape[axis] = side < length - first ? side : length - first;
        }
    }
    HD_TRY(hd_loop_apply_whole(c->loop, stream, parts, c->blank, err));
    return hd_stream_wait(stream, err); /* which frees the chunk's memory for the next */
}

static void run_lanes(const void *context, uint64_t first, uint64_t end, char *scratch)
{
    chunking *c = *(chunking *const *)context;
    hd_error err;
    for (uint64_t number = c->next++; number < c->count && !c->failures; number = c->next++)
        if (run_chunk(c, c->streams[first], number, &err) != HD_OK && c->failures++ == 0)
            *c->err = err;
}

hd_status hd_loop_apply_by_chunks(hd_loop *loop, hd_stream *stream, const hd_view *operands, uint32_t blank,
                                  hd_error *err)
{
    hd_device *device = hd_stream_device(stream);
    chunking c = {loop, operands, blank, operands[0].ndim - loop->core_axes[0], .err = err};
    choose_sides(&c, hd_device_describe(device)->memory_bytes);
    if (c.count == 1)
        return hd_loop_apply_whole(loop, stream, operands, blank, err);

    hd_status status = hd_stream_wait(stream, err);
    int lanes = 0;
    while (status == HD_OK && lanes < LANES && (uint64_t)lanes < c.count) {
        status = hd_stream_new(device, &c.streams[lanes], err);
        lanes += status == HD_OK;
    }
    if (status == HD_OK)
        status = hd_job_run(&(hd_job){run_lanes, &(chunking *){&c}, (uint64_t)lanes, .threads = lanes}, err);
    while (lanes > 0)
        hd_stream_free(c.streams[--lanes]);
    return c.failures ? err->status : status;
}
