/* Staged transfers, on a bus that moves nothing until somebody waits: a buffer reused too soon loses data. */
#include "check.h"
#include "loops/transfer.h"
#include "runtime/device.h"

enum { SIZE = 11 * HD_STAGE_BYTES + 1234, MOST_MOVES = 4096, CALLERS = 5 };

static struct {
    pthread_mutex_t lock;
    struct {
        void *to;
        const void *from;
        size_t size;
    } moves[MOST_MOVES];
    size_t queued, done, refused;
} bus = {.lock = PTHREAD_MUTEX_INITIALIZER, .refused = SIZE_MAX};

static hd_status copy(hd_stream *stream, hd_direction direction, char *to, const char *from, size_t size,
                      hd_error *error)
{
    pthread_mutex_lock(&bus.lock);
    bool refuses = bus.queued == bus.refused;
    CHECK(bus.queued < MOST_MOVES);
    bus.moves[bus.queued].to = to;
    bus.moves[bus.queued].from = from;
    bus.moves[bus.queued].size = size;
    bus.queued += !refuses;
    pthread_mutex_unlock(&bus.lock);
    return refuses ? hd_fail(error, HD_ERR_VALUE, "the bus broke") : HD_OK;
}

static hd_status event_new(hd_device *device, bool timing, void **event, hd_error *error)
{
    static size_t positions[HD_MOST_STAGES];
    static atomic_int count;
    int number = count++;
    CHECK(number < HD_MOST_STAGES);
    *event = &positions[number];
    return HD_OK;
}

static hd_status event_record(hd_stream *stream, void *event, hd_error *error)
{
    pthread_mutex_lock(&bus.lock);
    *(size_t *)event = bus.queued;
    pthread_mutex_unlock(&bus.lock);
    return HD_OK;
}

static hd_status event_query(hd_device *device, void *event, bool *done, hd_error *error)
{
    pthread_mutex_lock(&bus.lock);
    *done = *(size_t *)event <= bus.done;
    pthread_mutex_unlock(&bus.lock);
    return HD_OK;
}

static hd_status event_wait(hd_device *device, void *event, hd_error *error)
{
    pthread_mutex_lock(&bus.lock);
    for (; bus.done < *(size_t *)event; bus.done++)
        memcpy(bus.moves[bus.done].to, bus.moves[bus.done].from, bus.moves[bus.done].size);
    pthread_mutex_unlock(&bus.lock);
    return HD_OK;
}

static hd_status allocate_shared(hd_device *device, hd_memory_kind kind, unsigned flags, size_t size,
                                 char **host, char **address, hd_error *error)
{
    static char buffers[HD_MOST_STAGES][HD_STAGE_BYTES];
    static atomic_int count;
    *host = *address = buffers[count++];
    return HD_OK;
}

static hd_stream *stream;
static char source[2 * SIZE];

static void round_trip(size_t size, ptrdiff_t step)
{
    char *on_device = calloc(1, size + 1), *back = calloc((size_t)step, size + 1);
    CHECK(on_device && back);
    hd_view host = {.data = source, .item_size = (ptrdiff_t)size};
    if (step > 1)
        host = (hd_view){NULL, source, 1, 1, {(ptrdiff_t)size}, {step}};
    hd_error error;
    CHECK(hd_upload_by_stages(stream, &host, on_device, &error) == HD_OK);
    host.data = back;
    CHECK(hd_download_by_stages(stream, &host, on_device, &error) == HD_OK);
    CHECK(on_device[size] == 0 && back[size * (size_t)step] == 0);
    CHECK(step > 1 || memcmp(back, source, size) == 0);
    for (size_t i = 0; step > 1 && i < size * (size_t)step; i++)
        CHECK(back[i] == (i % (size_t)step ? 0 : source[i]));
    free(on_device);
    free(back);
}

static void *large_round_trip(void *unused)
{
    round_trip(SIZE, 1);
    return unused;
}

static void a_failure_ends_every_thread(void)
{
    static char on_device[SIZE];
    hd_view host = {.data = source, .item_size = SIZE};
    for (size_t after = 0; after < 12; after += 5) {
        bus.refused = bus.queued + after;
        CHECK_FAILS(hd_upload_by_stages(stream, &host, on_device, &err), HD_ERR_VALUE, "the bus broke");
    }
    bus.refused = SIZE_MAX;
}

int main(void)
{
    setenv("HEDDLE_BACKEND", "cpu", true);
    setenv("HEDDLE_THREADS", "7", true);
    hd_device *device;
    CHECK_OK(hd_device_get(0, &device, &err));
    static hd_backend backend;
    backend = *device->backend;
    backend.copy = copy;
    backend.event_new = event_new;
    backend.event_record = event_record;
    backend.event_query = event_query;
    backend.event_wait = event_wait;
    backend.allocate_shared = allocate_shared;
    device->backend = &backend;
    stream = &device->default_stream;
    for (size_t i = 0; i < sizeof source; i++)
        source[i] = (char)(1 + i % 251);

    const size_t sizes[] = {1, 1000000, HD_STAGE_BYTES, HD_STAGE_BYTES + 1, 8 * (size_t)HD_STAGE_BYTES, SIZE};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        round_trip(sizes[i], 1);
    round_trip(HD_STAGE_BYTES + 77, 2);
    a_failure_ends_every_thread();

    pthread_t callers[CALLERS]; /* together they want more buffers than there are */
    for (int i = 0; i < CALLERS; i++)
        CHECK(pthread_create(&callers[i], NULL, large_round_trip, NULL) == 0);
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    return 0;
}
