/* Strided copies in host memory. They need no compiler, since a machine with a GPU may have none for its CPU.
 */
#include "loops/transfer.h"

#include "base/interrupt.h"
#include "base/thread_pool.h"
#include "loops/loop.h"

#include <stdlib.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { PIECE_BYTES = 256 << 10, STRIP_ITEMS = 32, CACHE_LINE = 64, PAGE = 4096, PAGES_AT_ONCE = 4 };

typedef struct {
    char *to;
    const char *from;
    ptrdiff_t to_stride, from_stride;
} row;

static inline void copy_items_of(row r, ptrdiff_t count, size_t size)
{
    for (ptrdiff_t i = 0; i < count; i++)
        memcpy(r.to + i * r.to_stride, r.from + i * r.from_stride, size);
}

static void copy_items(row r, ptrdiff_t count, size_t size)
{
    bool fills_bytes =
        !r.from_stride && r.to_stride == (ptrdiff_t)size && size && memcmp(r.from, r.from + 1, size - 1) == 0;
    if (fills_bytes) {
        memset(r.to, *r.from, (size_t)count * size);
        return;
    }
    switch (size) { /* a constant size makes each memcpy one move */
    case 1: copy_items_of(r, count, 1); break;
    case 2: copy_items_of(r, count, 2); break;
    case 4: copy_items_of(r, count, 4); break;
    case 8: copy_items_of(r, count, 8); break;
    case 16: copy_items_of(r, count, 16); break;
    default: copy_items_of(r, count, size);
    }
}

/* Fills `index` for the item `number`, and points at it. */
static row locate(const hd_view *to, const hd_view *from, size_t number, ptrdiff_t *index)
{
    row r = {.to = to->data, .from = from->data};
    for (int axis = to->ndim - 1; axis >= 0; axis--) {
        index[axis] = (ptrdiff_t)(number % (size_t)to->shape[axis]);
        number /= (size_t)to->shape[axis];
        r.to += index[axis] * to->strides[axis];
        r.from += index[axis] * from->strides[axis];
    }
    return r;
}

static void copy_whole_items(const hd_view *to, const hd_view *from, size_t first, size_t end)
{
    int last = to->ndim - 1;
    ptrdiff_t index[HD_MAX_DIMS], left = (ptrdiff_t)(end - first);
    row r = locate(to, from, first, index);
    r.to_stride = to->strides[last];
    r.from_stride = from->strides[last];
    for (;;) {
        ptrdiff_t count = to->shape[last] - index[last] < left ? to->shape[last] - index[last] : left;
        copy_items(r, count, (size_t)to->item_size);
        left -= count;
        if (!left)
            return;
        for (int axis = last; axis >= 0; axis--) {
            ptrdiff_t move = axis < last && index[axis] + 1 < to->shape[axis] ? 1 : -index[axis];
            index[axis] += move;
            r.to += move * to->strides[axis];
            r.from += move * from->strides[axis];
            if (move == 1)
                break;
        }
    }
}

void hd_host_copy_part(const hd_view *to, const hd_view *from, size_t first, size_t end)
{
    size_t size = (size_t)to->item_size;
    while (first < end) {
        size_t skipped = first % size, count = size - skipped < end - first ? size - skipped : end - first;
        if (count == size && to->ndim) {
            copy_whole_items(to, from, first / size, end / size);
            first = end - end % size;
        } else {
            ptrdiff_t index[HD_MAX_DIMS];
            row r = locate(to, from, first / size, index);
            memcpy(r.to + skipped, r.from + skipped, count);
            first += count;
        }
    }
}

typedef struct {
    hd_view to, from;
    size_t first, end; /* the bytes of one job */
} copying;

static void copy_pieces(const void *context, uint64_t first, uint64_t end, char *scratch)
{
    const copying *c = context;
    size_t last = c->first + end * PIECE_BYTES;
    hd_host_copy_part(&c->to, &c->from, c->first + first * PIECE_BYTES, last < c->end ? last : c->end);
}

static hd_status copy_in_order(const hd_view *to, const hd_view *from, int threads, hd_error *err)
{
    size_t bytes = (size_t)(hd_view_count(to) * to->item_size);
    for (copying c = {*to, *from, 0, 0}; c.first < bytes; c.first = c.end) {
        if (c.first)
            HD_TRY(hd_check_interrupts_if_due(err));
        c.end = bytes - c.first < HD_UNWATCHED_BYTES ? bytes : c.first + HD_UNWATCHED_BYTES;
        uint64_t pieces = (c.end - c.first + PIECE_BYTES - 1) / PIECE_BYTES;
        HD_TRY(hd_job_run(&(hd_job){copy_pieces, &c, pieces, .threads = threads}, err));
    }
    return HD_OK;
}

/* Cuts `count` strips from the last axis, starting at `first`, and puts the axis `across` next to last. */
static hd_view strips_of(const hd_view *view, int across, ptrdiff_t first, ptrdiff_t count, ptrdiff_t width)
{
    hd_view strips = *view;
    int last = view->ndim - 1;
    strips.data += first * view->strides[last];
    strips.ndim++;
    strips.shape[last + 1] = width;
    strips.strides[last + 1] = view->strides[last];
    strips.shape[last] = view->shape[across];
    strips.strides[last] = view->strides[across];
    strips.shape[across] = count;
    strips.strides[across] = width * view->strides[last];
    return strips;
}

/* Where the two disagree about the fast axis, narrow strips use each line of the source while it is cached.
 */
hd_status hd_host_copy(const hd_view *to, const hd_view *from, int threads, hd_error *err)
{
    int last = to->ndim - 1, across = last;
    for (int axis = 0; axis < last; axis++)
        if (from->strides[axis] && labs(from->strides[axis]) < labs(from->strides[across]))
            across = axis;
    if (across == last || to->ndim == HD_MAX_DIMS || to->item_size >= CACHE_LINE ||
        to->shape[last] < STRIP_ITEMS)
        return copy_in_order(to, from, threads, err);
    ptrdiff_t whole = to->shape[last] / STRIP_ITEMS, rest = to->shape[last] % STRIP_ITEMS;
    hd_view to_strips = strips_of(to, across, 0, whole, STRIP_ITEMS),
            from_strips = strips_of(from, across, 0, whole, STRIP_ITEMS);
    HD_TRY(copy_in_order(&to_strips, &from_strips, threads, err));
    if (!rest)
        return HD_OK;
    to_strips = strips_of(to, across, whole * STRIP_ITEMS, 1, rest);
    from_strips = strips_of(from, across, whole * STRIP_ITEMS, 1, rest);
    return copy_in_order(&to_strips, &from_strips, threads, err);
}

void hd_host_copy_uncached(char *to, const char *from, size_t size)
{
    size_t done = 0;
#ifdef __SSE2__
    const size_t head = -(uintptr_t)to % CACHE_LINE, group = (size_t)PAGES_AT_ONCE * PAGE;
    done = head < size ? head : size;
    memcpy(to, from, done);
    /* The hardware reads ahead within each page, so several pages side by side keep more reads in flight. */
    for (; size - done >= group; done += group) {
        for (size_t line = done; line < done + PAGE; line += CACHE_LINE) {
            for (size_t at = line; at < line + group; at += PAGE) {
                __builtin_prefetch(from + at + 4 * (size_t)CACHE_LINE);
#pragma GCC unroll 4
                for (size_t i = 0; i < CACHE_LINE; i += sizeof(__m128i))
                    _mm_stream_si128((__m128i *)(to + at + i),
                                     _mm_loadu_si128((const __m128i *)(from + at + i)));
            }
        }
    }
    _mm_sfence();
#endif
    memcpy(to + done, from + done, size - done);
}
