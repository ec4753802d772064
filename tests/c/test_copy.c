/* Copies and casts between random layouts, on the backend that is present, against the same element by
 * element. */
#include "bytes.h"
#include "loops/plan.h"
#include "loops/transfer.h"

enum { MAX_AXES = 3, MARGIN = 32 };

/* Memory on the host or the device, and what its first `size` bytes ought to be. */
typedef struct {
    hd_memory *memory;
    char *start, *expected;
} region;

/* How large a round's views are, and so how many rounds there is time for. */
typedef struct {
    int rounds, most_elements;
    bool casts;
} series;

static hd_stream *stream;
static ptrdiff_t size;
static char *spare;

static void fill(region *area)
{
    for (ptrdiff_t i = 0, value = draw(251); i < size; i++, value = value == 250 ? 0 : value + 1)
        area->expected[i] = (char)value;
    if (area->memory)
        CHECK_OK(upload(stream, area->memory, area->expected, size));
    else
        memcpy(area->start, area->expected, size);
}

static void check_contents(const region *area)
{
    if (area->memory)
        CHECK_OK(download(stream, spare, area->memory, size));
    CHECK(memcmp(area->memory ? spare : area->start, area->expected, size) == 0);
}

/* Gives `view` axes in any order and direction, with gaps or without, aligned or not. */
static void scatter(hd_view *view, const region *area, bool may_repeat)
{
    int axes[MAX_AXES] = {0};
    for (int axis = 0; axis < view->ndim; axis++) {
        int other = draw(axis + 1);
        axes[axis] = axes[other];
        axes[other] = axis;
    }
    ptrdiff_t stride = view->item_size, grain = draw(5) ? view->item_size : 1;
    for (int n = 0; n < view->ndim; n++) {
        stride += draw(3) ? 0 : grain * (1 + draw((int)(stride / grain < 8 ? stride / grain : 8)));
        view->strides[axes[n]] = may_repeat && !draw(6) ? 0 : draw(5) ? stride : -stride;
        stride *= view->shape[axes[n]] ? view->shape[axes[n]] : 1;
    }
    CHECK_OK(hd_view_check(view, &err));
    view->memory = area->memory;
    view->data = area->start + (draw(2) ? 0 : draw(MARGIN) / grain * grain) - hd_view_span(view).start;
}

static ptrdiff_t offset_of(const hd_view *view, const region *area, ptrdiff_t element)
{
    ptrdiff_t offset = view->data - area->start;
    for (int axis = 0; axis < view->ndim; element /= view->shape[axis++])
        offset += element % view->shape[axis] * view->strides[axis];
    return offset;
}

static hd_view random_shape(int most_elements)
{
    hd_view view = {.ndim = draw(MAX_AXES + 1)};
    int side = 1;
    while (view.ndim && (view.ndim == 1   ? side
                         : view.ndim == 2 ? side * side
                                          : side * side * side) < most_elements / 2)
        side += 1 + side / 8;
    for (int axis = 0; axis < view.ndim; axis++)
        view.shape[axis] = !draw(30) ? 0 : draw(6) ? side - draw(1 + side / 2) : 1 + draw(4);
    return view;
}

static ptrdiff_t reach(const hd_view *view, const region *area)
{
    return view->data - area->start + hd_view_span(view).start + hd_view_span(view).size + MARGIN;
}

static void copy_once(series kind, region *to_area, region *from_area)
{
    static const int item_sizes[] = {1, 2, 3, 4, 4, 8, 12, 16};
    hd_view to = random_shape(kind.most_elements), from = to;
    from.item_size = kind.casts ? (int)sizeof(int16_t) : item_sizes[draw(HD_COUNT(item_sizes))];
    to.item_size = kind.casts ? (int)sizeof(float) : from.item_size;
    scatter(&to, to_area, false);
    scatter(&from, from_area, true);
    size = reach(&to, to_area) > reach(&from, from_area) ? reach(&to, to_area) : reach(&from, from_area);
    fill(to_area);
    fill(from_area);

    memcpy(spare, from_area->expected, size);
    for (ptrdiff_t element = 0, count = hd_view_count(&to); element < count; element++) {
        union {
            char bytes[HD_MAX_ITEM_BYTES];
            int16_t before;
            float after;
        } item;
        memcpy(&item, spare + offset_of(&from, from_area, element), from.item_size);
        if (kind.casts)
            item.after = item.before;
        memcpy(to_area->expected + offset_of(&to, to_area, element), &item, to.item_size);
    }
    if (kind.casts)
        CHECK_OK(hd_view_cast(stream, &to, (hd_element){'f', 4}, &from, (hd_element){'i', 2}, &err));
    else
        CHECK_OK(hd_view_copy(stream, &to, &from, &err));
    check_contents(to_area);
    check_contents(from_area);
}

static void run_series(series kind)
{
    size_t room = (size_t)kind.most_elements * HD_MAX_ITEM_BYTES * 4 + (1 << 16);
    region areas[4] = {0};
    CHECK((spare = malloc(room)));
    for (int i = 0; i < 4; i++) {
        if (i >= 2)
            CHECK_OK(hd_memory_new(stream, room, &areas[i].memory, &err));
        areas[i].start = i >= 2 ? hd_memory_address(areas[i].memory) : malloc(room);
        areas[i].expected = malloc(room);
        CHECK(areas[i].start && areas[i].expected);
    }
    for (int round = 0; round < kind.rounds; round++) /* within one region, the two sides overlap */
        copy_once(kind, &areas[round % 4], &areas[round / 4 % 4]);
    for (int i = 0; i < 4; i++) {
        hd_memory_release(areas[i].memory);
        free(i >= 2 ? NULL : areas[i].start);
        free(areas[i].expected);
    }
    free(spare);
}

static void absurd_views_are_refused(void)
{
    CHECK_FAILS(hd_view_check(&(hd_view){.item_size = 1, .ndim = 1, .shape = {-1}}, &err), HD_ERR_VALUE,
                "negative");
    hd_view many = {.item_size = 8, .ndim = 2, .shape = {1L << 31, 1L << 31}};
    CHECK_FAILS(hd_view_check(&many, &err), HD_ERR_VALUE, "too big");
    hd_view wide = {.item_size = 8, .ndim = 1, .shape = {3}, .strides = {-(1L << 62)}};
    CHECK_FAILS(hd_view_check(&wide, &err), HD_ERR_VALUE, "too big");
}

static void uncached_copies_keep_to_their_bytes(void)
{
    static _Alignas(64) char from[50000], to[50000], expected[50000];
    const size_t sizes[] = {0, 1, 63, 16383, 16384, 16447, 49001};
    for (size_t i = 0; i < sizeof from; i++)
        from[i] = (char)(1 + i % 251);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        for (size_t start = 0; start < 70; start += 7) {
            memset(to, 0, sizeof to);
            memset(expected, 0, sizeof expected);
            memcpy(expected + start, from + 3, sizes[i]);
            hd_host_copy_uncached(to + start, from + 3, sizes[i]);
            CHECK(memcmp(to, expected, sizeof to) == 0);
        }
    }
}

int main(void)
{
    absurd_views_are_refused();
    uncached_copies_keep_to_their_bytes();

    hd_device *device;
    CHECK_OK(hd_device_get(0, &device, &err));
    CHECK_OK(hd_stream_new(device, &stream, &err));
    run_series((series){3000, 500, false});
    run_series((series){400, 500, true});
    run_series((series){400, 50000, false}); /* with tiles */
    run_series((series){100, 50000, true});
    run_series((series){48, 2000000, false}); /* in chunks, on several threads */
    return 0;
}
