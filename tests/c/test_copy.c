/* Copies between random layouts, on the backend that is present, against a copy made element by element. */
#include "check.h"
#include "runtime/view.h"

enum { SIZE = 1 << 16, MAX_AXES = 3, ROUNDS = 3000 };

/* SIZE bytes on the host or the device, and what they ought to be. */
typedef struct {
    hd_memory *memory;
    char *start;
    char expected[SIZE];
} region;

static hd_stream *stream;

static void fill(region *area)
{
    int seed = draw(251);
    for (int i = 0; i < SIZE; i++)
        area->expected[i] = (char)((i + seed) % 251);
    if (area->memory)
        CHECK_OK(hd_copy_to_device(stream, area->memory, 0, area->expected, SIZE, &err));
    else
        memcpy(area->start, area->expected, SIZE);
}

static void check_contents(const region *area)
{
    static char found[SIZE];
    if (area->memory)
        CHECK_OK(hd_copy_to_host(stream, found, area->memory, 0, SIZE, &err));
    CHECK(memcmp(area->memory ? found : area->start, area->expected, SIZE) == 0);
}

/* Gives `view` axes in any order and direction, with gaps or without. */
static void scatter(hd_view *view, const region *area, bool may_repeat)
{
    int axes[MAX_AXES] = {0};
    for (int axis = 0; axis < view->ndim; axis++) {
        int other = draw(axis + 1);
        axes[axis] = axes[other];
        axes[other] = axis;
    }
    ptrdiff_t stride = view->item_size;
    for (int n = 0; n < view->ndim; n++) {
        stride += draw(3) ? 0 : 1 + draw((int)stride);
        view->strides[axes[n]] = may_repeat && !draw(6) ? 0 : draw(4) ? stride : -stride;
        stride *= view->shape[axes[n]] ? view->shape[axes[n]] : 1;
    }
    CHECK_OK(hd_view_check(view, &err));
    view->memory = area->memory;
    view->data = area->start + draw(32) - hd_view_span(view).start;
}

static ptrdiff_t offset_of(const hd_view *view, const region *area, ptrdiff_t element)
{
    ptrdiff_t offset = view->data - area->start;
    for (int axis = 0; axis < view->ndim; element /= view->shape[axis++])
        offset += element % view->shape[axis] * view->strides[axis];
    return offset;
}

static void copy_once(region *to_area, region *from_area)
{
    hd_view to = {.item_size = 1 + draw(8), .ndim = draw(MAX_AXES + 1)};
    for (int axis = 0; axis < to.ndim; axis++)
        to.shape[axis] = draw(20) ? 1 + draw(9) : 0;
    hd_view from = to;
    scatter(&to, to_area, false);
    scatter(&from, from_area, true);
    fill(to_area);
    fill(from_area);

    static char before[SIZE];
    memcpy(before, from_area->expected, SIZE);
    for (ptrdiff_t element = 0; element < hd_view_count(&to); element++)
        memcpy(to_area->expected + offset_of(&to, to_area, element),
               before + offset_of(&from, from_area, element), (size_t)to.item_size);
    CHECK_OK(hd_view_copy(stream, &to, &from, &err));
    check_contents(to_area);
    check_contents(from_area);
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

int main(void)
{
    absurd_views_are_refused();

    hd_device *device;
    CHECK_OK(hd_device_get(0, &device, &err));
    CHECK_OK(hd_stream_new(device, &stream, &err));
    static char host[2][SIZE];
    static region areas[4] = {{.start = host[0]}, {.start = host[1]}};
    for (int i = 2; i < 4; i++) {
        CHECK_OK(hd_memory_new(stream, SIZE, &areas[i].memory, &err));
        areas[i].start = hd_memory_address(areas[i].memory);
    }
    for (int round = 0; round < ROUNDS; round++)
        copy_once(&areas[round % 4], &areas[round / 4 % 4]); /* within one region, the two sides overlap */
    return 0;
}
