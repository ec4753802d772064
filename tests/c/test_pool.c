/* The pool's rules for reuse, on a make-believe GPU whose streams finish only when they are waited for. */
#include "check.h"
#include "runtime/device.h"

enum { CAPACITY = 1 << 20, MAX_STREAMS = 81 };

static struct {
    size_t allocated;
    int device_waits, fences, joins;
    bool busy[MAX_STREAMS];
    bool *events[MAX_STREAMS], events_pass;
    int streams, event_count;
} gpu;

static hd_status survey(const hd_settings *settings, hd_device_info *info, hd_error *error)
{
    info->memory_bytes = CAPACITY;
    return HD_OK;
}

static hd_status open_device(hd_device *device, hd_error *error)
{
    device->default_stream.handle = &gpu.busy[gpu.streams++];
    return HD_OK;
}

static hd_status wait_for_device(hd_device *device, hd_error *error)
{
    gpu.device_waits++;
    memset(gpu.busy, 0, sizeof gpu.busy);
    return HD_OK;
}

/* A block is only a note of its size. */
static hd_status allocate(hd_device *device, size_t size, char **address, hd_error *error)
{
    if (size > CAPACITY - gpu.allocated)
        return hd_fail(error, HD_ERR_MEMORY, "full");
    gpu.allocated += size;
    size_t *note = malloc(sizeof *note);
    CHECK(note);
    *note = size;
    *address = (char *)note;
    return HD_OK;
}

static void free_memory(hd_device *device, char *address)
{
    CHECK(!memchr(gpu.busy, true, sizeof gpu.busy));
    gpu.allocated -= *(size_t *)address;
    free(address);
}

static hd_status open_stream(hd_stream *stream, hd_error *error)
{
    stream->handle = &gpu.busy[gpu.streams++];
    return HD_OK;
}

static hd_status wait_for_stream(hd_stream *stream, hd_error *error)
{
    *(bool *)stream->handle = false;
    return HD_OK;
}

static hd_status query_stream(hd_stream *stream, bool *done, hd_error *error)
{
    CHECK(stream->kind != HD_BORROWED_STREAM); /* its owner may have destroyed it */
    *done = !*(bool *)stream->handle;
    return HD_OK;
}

/* An event points at the stream that it was last recorded on. */
static hd_status new_event(hd_device *device, bool timing, void **event, hd_error *error)
{
    *event = (void *)&gpu.events[gpu.event_count++];
    return HD_OK;
}

static hd_status record_event(hd_stream *stream, void *event, hd_error *error)
{
    gpu.fences += event == stream->device->fence;
    *(bool **)event = stream->handle;
    return HD_OK;
}

static hd_status query_event(hd_device *device, void *event, bool *done, hd_error *error)
{
    *done = !*(bool **)event || !**(bool **)event || gpu.events_pass;
    return HD_OK;
}

static hd_status precede(hd_stream *stream, void *event, hd_error *error)
{
    gpu.joins++;
    return HD_OK;
}

static const hd_backend backend = {
    .is_gpu = true,
    .survey = survey,
    .open = open_device,
    .wait = wait_for_device,
    .allocate = allocate,
    .free = free_memory,
    .stream_open = open_stream,
    .stream_wait = wait_for_stream,
    .stream_query = query_stream,
    .event_query = query_event,
    .event_new = new_event,
    .event_record = record_event,
    .event_precede = precede,
};

static hd_settings settings = {.pool = true};
static hd_device *device;

static hd_stream *new_stream(void)
{
    hd_stream *stream;
    CHECK_OK(hd_stream_new(device, &stream, &err));
    return stream;
}

static hd_memory *take(size_t size)
{
    hd_memory *memory;
    CHECK_OK(hd_memory_new(hd_device_default_stream(device), size, &memory, &err));
    return memory;
}

static hd_memory *use(hd_memory *memory, hd_stream *stream)
{
    CHECK_OK(hd_stream_before_work(stream, &err));
    *(bool *)stream->handle = true;
    CHECK_OK(hd_stream_after_work(stream, &err));
    hd_memory_used(memory, stream);
    return memory;
}

static void a_spare_block_serves_a_similar_size(void)
{
    hd_memory *first = take(10000);
    hd_memory_release(first);
    CHECK(take(20000) != first && take(10001) == first && gpu.device_waits == 0);
    CHECK(hd_memory_address(take(0)) == NULL);
}

static void rounding_wastes_at_most_a_sixteenth(void)
{
    for (size_t size = 513; size < CAPACITY / 64; size += size / 7) {
        size_t before = gpu.allocated;
        take(size);
        CHECK(gpu.allocated - before >= size && gpu.allocated - before <= size + size / 16);
    }
}

static void a_block_waits_for_every_stream_that_used_it(void)
{
    hd_stream *a = new_stream(), *b = new_stream();
    hd_memory *block = use(use(take(100), a), b);
    hd_memory_release(block);
    CHECK(take(100) != block);
    CHECK_OK(hd_stream_wait(a, &err));
    CHECK(take(100) != block);
    CHECK_OK(hd_stream_wait(b, &err));
    use(take(5000), b); /* later work does not hold it back */
    CHECK(take(100) == block && gpu.fences == 0);
}

static void an_earlier_wait_settles_nothing(void)
{
    hd_stream *a = new_stream();
    new_stream();
    hd_memory *block = use(take(100), a);
    CHECK_OK(hd_stream_wait(a, &err));
    CHECK_OK(hd_device_wait(device, &err));
    hd_memory_release(use(block, a));
    CHECK(take(100) != block);
}

static void streams_past_the_sixty_fourth_are_tracked(void)
{
    hd_stream *last = NULL;
    for (int i = 1; i < MAX_STREAMS; i++)
        last = new_stream();
    hd_memory *block = use(take(100), last);
    hd_memory_release(block);
    CHECK(take(100) != block);
}

static void a_lone_stream_reuses_at_once_and_the_next_one_is_fenced(void)
{
    hd_memory *block = use(take(100), new_stream());
    hd_memory_release(block);
    CHECK(take(100) == block && gpu.fences == 0);
    new_stream();
    CHECK(gpu.fences == 1);
}

static void a_freed_stream_still_holds_its_blocks(void)
{
    hd_stream *freed = new_stream();
    hd_memory_release(use(take(100), freed));
    hd_stream_free(freed);
    CHECK(new_stream() != freed && !hd_memory_reuse(hd_device_default_stream(device), 100));
    CHECK_OK(hd_device_wait(device, &err));
    CHECK(new_stream() == freed);
}

static void unsettled_blocks_do_not_pile_up(void)
{
    hd_stream *a = new_stream();
    new_stream();
    for (int i = 0; i < 1000; i++)
        hd_memory_release(use(take(512), a));
    CHECK(gpu.allocated <= (size_t)32 * 512 && gpu.fences > 0 && gpu.device_waits == 0);
}

static void an_exported_block_waits_for_the_device(void)
{
    hd_stream *stream = hd_device_default_stream(device);
    hd_memory *block = take(100);
    bool pending;
    CHECK_OK(hd_memory_export(block, stream, &pending, &err));
    hd_memory_release(block);
    CHECK(!pending && take(100) != block && gpu.device_waits == 0);
    CHECK_OK(hd_device_wait(device, &err));
    CHECK(take(100) == block);
    hd_memory_release(block);
    CHECK(take(100) == block && gpu.device_waits == 1);
}

static void exported_blocks_do_not_pile_up(void)
{
    for (int i = 0; i < 160; i++) {
        hd_memory *block = take(512);
        CHECK_OK(hd_memory_export(block, hd_device_default_stream(device), &(bool){false}, &err));
        hd_memory_release(block);
    }
    CHECK(gpu.allocated <= (size_t)32 * 512 && gpu.device_waits > 0 && gpu.device_waits <= 10);
}

static hd_stream *nonblocking_stream(void)
{
    hd_stream *stream;
    CHECK_OK(hd_stream_new_with(device, false, 0, &stream, &err));
    return stream;
}

static hd_stream *borrowed_stream(void)
{
    hd_stream *stream;
    CHECK_OK(hd_stream_borrow(device, (uintptr_t)&gpu.busy[gpu.streams++], &stream, &err));
    return stream;
}

static void a_loose_stream_holds_its_blocks_until_it_is_done(void)
{
    hd_stream *streams[] = {nonblocking_stream(), borrowed_stream()};
    for (int i = 0; i < HD_COUNT(streams); i++) {
        hd_memory *block = use(take(100), streams[i]);
        hd_memory_release(block);
        hd_stream_free(streams[i]);
        CHECK(take(100) != block);
        *(bool *)streams[i]->handle = false;
        CHECK(take(100) == block && gpu.joins == 0);
    }
}

static void a_loose_stream_waits_for_the_last_owner_of_a_block(void)
{
    hd_stream *streams[] = {nonblocking_stream(), borrowed_stream()};
    hd_memory *block = use(take(100), hd_device_default_stream(device));
    use(take(5000), streams[0]);
    CHECK(gpu.joins == 0);
    hd_memory_release(block);
    CHECK(take(100) == block);
    for (int i = 0; i < HD_COUNT(streams); i++) {
        use(use(block, streams[i]), streams[i]);
        CHECK(gpu.joins == i + 1);
    }
}

static void blocks_of_a_loose_stream_do_not_pile_up(void)
{
    hd_stream *stream = borrowed_stream();
    for (int i = 0; i < 1000; i++)
        hd_memory_release(use(take(512), stream));
    CHECK(gpu.allocated <= (size_t)32 * 512 && gpu.joins > 0 && gpu.joins < 250 && gpu.device_waits == 0);
}

static void our_own_handle_gives_our_own_stream(void)
{
    hd_stream *own = new_stream(), *found;
    CHECK_OK(hd_stream_borrow(device, hd_stream_handle(own), &found, &err));
    hd_stream_free(own);
    CHECK(found == own && new_stream() != own);
    CHECK_OK(hd_stream_borrow(device, HD_STREAM_LEGACY, &found, &err));
    CHECK(found == hd_device_default_stream(device));
}

static void count_release(void *count)
{
    ++*(int *)count;
}

static void wrapped_memory_is_released_once_after_its_work(void)
{
    int releases = 0;
    hd_stream *stream = hd_device_default_stream(device);
    hd_memory *memory;
    CHECK_OK(hd_memory_wrap(device, HD_MEMORY_DEVICE, "", 7, count_release, &releases, &memory, &err));
    hd_memory_release(use(memory, stream));
    CHECK(hd_device_collect(device) == 7 && releases == 0);
    CHECK_OK(hd_stream_wait(stream, &err));
    CHECK(hd_device_collect(device) == 0 && releases == 1);
    CHECK_OK(hd_memory_wrap(device, HD_MEMORY_DEVICE, "", 7, count_release, &releases, &memory, &err));
    hd_memory_release(memory);
    CHECK(releases == 2);
}

static bool hold(hd_stream *stream, int *releases)
{
    bool look, taken = hd_stream_hold(stream, count_release, releases, 1, &look);
    if (look)
        hd_device_collect(device);
    return taken;
}

static void a_stream_that_never_rests_still_lets_go(void)
{
    static int releases[1000];
    hd_stream *stream = new_stream();
    use(take(100), stream);
    CHECK(hold(stream, releases) && !hold(stream, releases));
    for (int i = 1; i < HD_COUNT(releases); i++) {
        gpu.events_pass = i > 500;
        CHECK(hold(stream, &releases[i]) && (i > 500 || releases[0] == 0));
    }
    CHECK(releases[0] == 1 && releases[900] == 1 && releases[999] == 0);
}

static void an_export_joins_the_other_streams(void)
{
    hd_stream *a = new_stream(), *b = new_stream();
    hd_memory *block = use(take(100), a);
    bool pending;
    CHECK_OK(hd_memory_export(block, a, &pending, &err));
    CHECK(pending && gpu.joins == 0);
    CHECK_OK(hd_memory_export(use(block, b), a, &pending, &err));
    CHECK(pending && gpu.fences == 1 && gpu.joins == 1);
}

static void spare_blocks_make_room_when_memory_runs_out(void)
{
    hd_memory_release(take(CAPACITY / 8));
    take(100);
    hd_memory *rest = take(CAPACITY - 512); /* fits only unrounded, and with the pool empty */
    hd_memory *none;
    CHECK_FAILS(hd_memory_new(hd_device_default_stream(device), SIZE_MAX, &none, &err), HD_ERR_MEMORY,
                "out of device memory");
    hd_memory_release(rest);
    CHECK(gpu.allocated == 512);
}

static void the_pool_leaves_room_for_other_libraries(void)
{
    hd_memory_release(take(CAPACITY / 2));
    CHECK(gpu.allocated == 0);
}

static void without_the_pool_sizes_are_exact(void)
{
    settings.pool = false;
    hd_memory *block = use(take(3), new_stream());
    CHECK(gpu.allocated == 3);
    hd_memory_release(block);
    CHECK(gpu.allocated == 0);
}

int main(void)
{
    CHECK_OK(hd_device_open(&backend, &settings, 0, 0, &device, &err));
    check_in_child(a_spare_block_serves_a_similar_size);
    check_in_child(rounding_wastes_at_most_a_sixteenth);
    check_in_child(a_block_waits_for_every_stream_that_used_it);
    check_in_child(an_earlier_wait_settles_nothing);
    check_in_child(streams_past_the_sixty_fourth_are_tracked);
    check_in_child(a_lone_stream_reuses_at_once_and_the_next_one_is_fenced);
    check_in_child(a_freed_stream_still_holds_its_blocks);
    check_in_child(unsettled_blocks_do_not_pile_up);
    check_in_child(an_exported_block_waits_for_the_device);
    check_in_child(exported_blocks_do_not_pile_up);
    check_in_child(a_loose_stream_holds_its_blocks_until_it_is_done);
    check_in_child(a_loose_stream_waits_for_the_last_owner_of_a_block);
    check_in_child(blocks_of_a_loose_stream_do_not_pile_up);
    check_in_child(our_own_handle_gives_our_own_stream);
    check_in_child(wrapped_memory_is_released_once_after_its_work);
    check_in_child(a_stream_that_never_rests_still_lets_go);
    check_in_child(an_export_joins_the_other_streams);
    check_in_child(spare_blocks_make_room_when_memory_runs_out);
    check_in_child(the_pool_leaves_room_for_other_libraries);
    check_in_child(without_the_pool_sizes_are_exact);
    return 0;
}
