/* The pool's rules for reuse, on a make-believe GPU whose streams finish only when they are waited for. */
#include "check.h"
#include "runtime/device.h"

enum { CAPACITY = 1 << 20, MAX_STREAMS = 80 };

static struct {
    size_t allocated;
    int device_waits, fences, joins;
    bool busy[MAX_STREAMS];
    int streams;
} gpu;

static hd_status open_device(hd_device *device, hd_error *error)
{
    device->info.memory_bytes = CAPACITY;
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

static bool stream_is_idle(hd_stream *stream)
{
    return !stream->handle || !*(bool *)stream->handle;
}

static hd_status new_event(hd_device *device, bool timing, void **event, hd_error *error)
{
    *event = &gpu;
    return HD_OK;
}

static hd_status record_event(hd_stream *stream, void *event, hd_error *error)
{
    gpu.fences++;
    return HD_OK;
}

static hd_status precede(hd_stream *stream, void *event, hd_error *error)
{
    gpu.joins++;
    return HD_OK;
}

static const hd_backend backend = {
    .is_gpu = true,
    .open = open_device,
    .wait = wait_for_device,
    .allocate = allocate,
    .free = free_memory,
    .stream_open = open_stream,
    .stream_wait = wait_for_stream,
    .stream_is_idle = stream_is_idle,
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
    *(bool *)stream->handle = true;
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
    for (int i = 0; i < MAX_STREAMS; i++)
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
    CHECK(!pending && !hd_memory_reuse(stream, 100) && take(5000) != block && gpu.device_waits == 0);
    CHECK(take(100) == block && gpu.device_waits == 1);
    hd_memory_release(block);
    CHECK(take(100) == block && gpu.device_waits == 1);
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
    CHECK_OK(hd_device_open(&backend, &settings, 0, &device, &err));
    check_in_child(a_spare_block_serves_a_similar_size);
    check_in_child(rounding_wastes_at_most_a_sixteenth);
    check_in_child(a_block_waits_for_every_stream_that_used_it);
    check_in_child(an_earlier_wait_settles_nothing);
    check_in_child(streams_past_the_sixty_fourth_are_tracked);
    check_in_child(a_lone_stream_reuses_at_once_and_the_next_one_is_fenced);
    check_in_child(a_freed_stream_still_holds_its_blocks);
    check_in_child(unsettled_blocks_do_not_pile_up);
    check_in_child(an_exported_block_waits_for_the_device);
    check_in_child(an_export_joins_the_other_streams);
    check_in_child(spare_blocks_make_room_when_memory_runs_out);
    check_in_child(the_pool_leaves_room_for_other_libraries);
    check_in_child(without_the_pool_sizes_are_exact);
    return 0;
}
