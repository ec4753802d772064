/* Pageable memory to a GPU, through a ring of pinned buffers.
 *
 * The host's memory, not the bus, is the limit. So all threads fill one buffer together, each in its own
 * lane: the ring is then small enough to stay in their caches, where the bus reads it, while the driver is
 * still called only once for each large chunk. Whoever fills a chunk's last lane sends it.
 */
#include "loops/transfer.h"

#include "base/thread_pool.h"
#include "runtime/device.h"

#include <sched.h>

enum { RING = 8, MOST_LANES = 16, BYTES_FOR_A_THREAD = 256 << 10, CACHE_LINE = 64 };

typedef struct {
    hd_stage *stage;
    _Atomic size_t open;    /* the chunk that it may be filled with */
    _Atomic int lanes_done; /* of that chunk */
    atomic_bool sent;
} slot;

typedef struct {
    hd_stream *stream;
    const hd_view *host;
    char *device_bytes;
    size_t size, chunks, slot_count;
    int lanes;
    slot slots[RING];
    _Atomic size_t unclaimed[MOST_LANES]; /* each lane's next chunk */
    atomic_int failures;
    hd_error *err; /* the first failure's */
} upload;

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static void fail(upload *u, const hd_error *err)
{
    if (u->failures++ == 0)
        *u->err = *err;
}

static hd_status send_chunk(const upload *u, hd_stage *stage, size_t first, size_t size, hd_error *err)
{
    const hd_backend *backend = u->stream->device->backend;
    HD_TRY(backend->copy(u->stream, HD_HOST_TO_DEVICE, u->device_bytes + first, stage->bytes, size, err));
    return backend->event_record(u->stream, stage->event, err);
}

/* False if another thread has claimed it. The chunk's slot has been opened for it. */
static bool fill_lane(upload *u, size_t chunk, int lane)
{
    size_t expected = chunk;
    if (u->unclaimed[lane] != chunk ||
        !atomic_compare_exchange_strong(&u->unclaimed[lane], &expected, chunk + 1))
        return false;
    slot *s = &u->slots[chunk % u->slot_count];
    size_t first = chunk * HD_STAGE_BYTES, size = smaller(HD_STAGE_BYTES, u->size - first);
    size_t width = (size / (size_t)u->lanes / CACHE_LINE + 1) * CACHE_LINE, start = (size_t)lane * width;
    hd_view packed = *u->host;
    hd_view_pack(&packed, HD_ORDER_C);
    packed.data = s->stage->bytes - first;
    hd_host_copy_part(&packed, u->host, first + start, first + smaller(start + width, size));
    if (++s->lanes_done < u->lanes)
        return true;
    hd_error err;
    s->lanes_done = 0;
    if (send_chunk(u, s->stage, first, size, &err) == HD_OK)
        s->sent = true;
    else
        fail(u, &err);
    return true;
}

/* A lane's own thread may be late, or may never start. */
static bool fill_any_lane(upload *u, size_t chunk)
{
    for (int lane = 0; lane < u->lanes; lane++)
        if (fill_lane(u, chunk, lane))
            return true;
    return false;
}

static void await_slot(upload *u, size_t chunk)
{
    slot *s = &u->slots[chunk % u->slot_count];
    while (s->open < chunk && !u->failures) {
        hd_device *device = u->stream->device;
        hd_error err;
        if (!s->sent || !atomic_exchange(&s->sent, false)) {
            if (!fill_any_lane(u, chunk - u->slot_count))
                sched_yield();
        } else if (device->backend->event_wait(device, s->stage->event, &err) == HD_OK) {
            s->open += u->slot_count;
        } else {
            fail(u, &err);
        }
    }
}

static void work_in_lane(const void *context, uint64_t lane, uint64_t unused_end, char *scratch)
{
    upload *u = *(upload *const *)context;
    for (size_t chunk = 0; chunk < u->chunks; chunk++) {
        await_slot(u, chunk);
        if (u->failures)
            return;
        fill_lane(u, chunk, (int)lane);
    }
    for (size_t chunk = u->chunks - u->slot_count; chunk < u->chunks; chunk++)
        while (fill_any_lane(u, chunk)) {
        }
}

/* Only the first is worth waiting for: two uploads that each held some and waited for more would never end.
 */
static hd_status take_stages(upload *u)
{
    size_t wanted = smaller(RING, u->chunks);
    for (; u->slot_count < wanted; u->slot_count++) {
        slot *s = &u->slots[u->slot_count];
        HD_TRY(hd_stage_take(u->stream->device, 2 * (int)wanted, u->slot_count == 0, &s->stage, u->err));
        if (!s->stage)
            break;
        s->open = u->slot_count;
    }
    return HD_OK;
}

hd_status hd_upload_by_stages(hd_stream *stream, const hd_view *host, char *device_bytes, hd_error *err)
{
    size_t size = (size_t)(hd_view_count(host) * host->item_size);
    upload u = {stream, host, device_bytes, size, (size + HD_STAGE_BYTES - 1) / HD_STAGE_BYTES, .err = err},
           *context = &u;
    size_t threads = hd_stream_is_shareable(stream) ? (size_t)stream->device->settings->threads : 1;
    u.lanes = (int)smaller(smaller(threads, MOST_LANES), 1 + size / BYTES_FOR_A_THREAD);
    /* The threads spin while they wait for a slot, so that should not be behind a long kernel. */
    if (u.chunks > RING)
        HD_TRY(hd_stream_await(stream, err));
    hd_status status = take_stages(&u);
    if (status == HD_OK)
        status = hd_job_run(&(hd_job){work_in_lane, &context, (uint64_t)u.lanes, .threads = u.lanes}, err);
    for (size_t i = 0; i < u.slot_count; i++)
        hd_stage_return(stream->device, u.slots[(u.chunks + i) % u.slot_count].stage);
    return u.failures ? err->status : status;
}
