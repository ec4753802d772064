/* Chooses a plan. A loop is bound by memory, so the aim is whole cache lines, and enough of them in flight.
 */
#include "loops/plan.h"

#include <stdlib.h>
#include <string.h>

enum {
    WORD = 4,
    WIDEST_LOAD = 16,
    MOST_ROUNDS = 8,
    SHORTEST_TILED_ROW = 12, /* the cache serves shorter rows, since the next ones use the same lines */
    TILE_BITS = 12,          /* a tile has at most 2 to this many items, or words of them */
    LEAST_TILE_BITS = 9,
    TILE_ROOM = 36 << 10,
    SECTOR = 32, /* a GPU pays dearly when two blocks each write a part of one */
    SHORTEST_RAGGED_ROW = 256,
    SHORTEST_RUN_READ_AHEAD = 1024,   /* in bytes */
    LONGEST_ROW_READ_AHEAD = 1 << 15, /* what was fetched must stay cached for a whole row of tiles */
    MOST_TILED_BYTES = 48,            /* for one item of every tiled input */
    MOST_CHANNEL_ITEMS = 64,          /* that one thread computes */
    MOST_CHANNEL_BYTES = 160,         /* that it holds */
    CPU_SHARE = 4096,                 /* elements, which are worth waking a thread for */
    HEAVY_CPU_SHARE = 128,
};

static ptrdiff_t *stride(hd_plan *plan, int operand, int axis)
{
    return &plan->operands[operand].strides[axis];
}

static void swap_axes(hd_plan *plan, int a, int b)
{
    ptrdiff_t kept = plan->shape[a];
    plan->shape[a] = plan->shape[b];
    plan->shape[b] = kept;
    for (int k = 0; k < plan->count; k++) {
        kept = *stride(plan, k, a);
        *stride(plan, k, a) = *stride(plan, k, b);
        *stride(plan, k, b) = kept;
    }
}

/* Takes the axes longer than 1, turned and sorted so that the first output runs forwards through its memory.
 */
static int sort_axes(hd_plan *plan, const hd_view *operands, int axes)
{
    int ndim = 0;
    for (int axis = 0; axis < axes; axis++) {
        ptrdiff_t length = operands[0].shape[axis];
        if (length == 1)
            continue;
        bool backwards = operands[0].strides[axis] < 0;
        plan->shape[ndim] = length;
        for (int k = 0; k < plan->count; k++) {
            ptrdiff_t step = operands[k].strides[axis];
            plan->operands[k].data += backwards ? step * (length - 1) : 0;
            *stride(plan, k, ndim) = backwards ? -step : step;
        }
        for (int at = ndim++; at > 0 && *stride(plan, 0, at - 1) < *stride(plan, 0, at); at--)
            swap_axes(plan, at - 1, at);
    }
    return ndim;
}

static int merge_axes(hd_plan *plan, int ndim)
{
    int last = 0;
    for (int axis = 1; axis < ndim; axis++) {
        bool continues = true;
        for (int k = 0; k < plan->count; k++)
            continues &=
                (size_t)*stride(plan, k, last) == (size_t)*stride(plan, k, axis) * (size_t)plan->shape[axis];
        ptrdiff_t length = plan->shape[axis] * (continues ? plan->shape[last] : 1);
        last += !continues;
        plan->shape[last] = length;
        for (int k = 0; k < plan->count; k++)
            *stride(plan, k, last) = *stride(plan, k, axis);
    }
    return last + 1;
}

static int fastest_axis(hd_plan *plan, int operand)
{
    int best = plan->kind.ndim - 1;
    for (int axis = best - 1; axis >= 0; axis--)
        if (*stride(plan, operand, axis) &&
            labs(*stride(plan, operand, axis)) < labs(*stride(plan, operand, best)))
            best = axis;
    return best;
}

/* Whether the operand's runs along `axis` all start at a multiple of `bytes`. */
static bool is_aligned(hd_plan *plan, int operand, int axis, size_t bytes)
{
    size_t bits = (uintptr_t)plan->operands[operand].data;
    for (int other = 0; other < plan->kind.ndim; other++)
        bits |= other == axis ? 0 : (size_t)*stride(plan, operand, other);
    return bits % bytes == 0;
}

/* As near a square as the axes' lengths allow, and as large as shared memory allows. A flat tile has fewer
 * ends of rows, which are what a ragged output pays for. */
static void choose_sides(hd_plan *plan, int bytes, bool flat)
{
    const ptrdiff_t *lengths = plan->shape + plan->kind.ndim - 2;
    uint8_t *bits = plan->kind.tile_bits;
    int lane_bits =
        __builtin_ctz(plan->kind.lanes > plan->kind.rounds ? plan->kind.lanes : plan->kind.rounds);
    bits[0] = bits[1] = (uint8_t)(lane_bits ? lane_bits : 1);
    while (bits[0] + bits[1] < TILE_BITS + lane_bits) {
        bool covered[] = {(1 << bits[0]) >= lengths[0], (1 << bits[1]) >= lengths[1]};
        int side = covered[0] != covered[1] ? covered[0] : bits[1] <= bits[0] + flat;
        int room = bytes * ((1 << (bits[0] + !side)) + 1) << (bits[1] + side);
        if (bits[0] + bits[1] >= LEAST_TILE_BITS + lane_bits &&
            (room > TILE_ROOM >> flat || (covered[0] && covered[1])))
            break;
        bits[side]++;
    }
}

/* Items under four bytes pass through a tile in words, if every run of them is whole words. */
static void choose_tile_lanes(hd_plan *plan, int size, int bytes)
{
    hd_plan_kind *kind = &plan->kind;
    int last = kind->ndim - 1, lanes = size > 2 || bytes > 2 * WORD ? 1 : size == 2 ? WORD / 2 : WORD;
    bool on_way_out = plan->shape[last] % lanes == 0, on_way_in = plan->shape[last - 1] % lanes == 0;
    for (int k = 0; k < plan->count; k++) {
        size_t load = (size_t)lanes * kind->sizes[k];
        if (kind->movements[k] == HD_MOVES_DENSE)
            on_way_out &= load <= WIDEST_LOAD && is_aligned(plan, k, last, load);
        if (kind->movements[k] == HD_MOVES_ACROSS)
            on_way_in &=
                load == WORD && *stride(plan, k, last - 1) == size && is_aligned(plan, k, last - 1, WORD);
    }
    kind->lanes = (uint8_t)(on_way_out ? lanes : 1);
    kind->rounds = (uint8_t)(on_way_in ? lanes : 1);
}

/* The first input that disagrees with the output about the fast axis brings its own next to last. */
static void choose_tiles(hd_plan *plan, int output_count, bool gpu)
{
    hd_plan_kind *kind = &plan->kind;
    int last = kind->ndim - 1, bytes = 0, largest = 0;
    bool long_runs = true;
    for (int k = output_count; k < plan->count && plan->shape[last] >= SHORTEST_TILED_ROW; k++) {
        int axis = fastest_axis(plan, k);
        if (axis == last || (bytes && axis != last - 1) || bytes + kind->sizes[k] > MOST_TILED_BYTES)
            continue;
        swap_axes(plan, axis, last - 1);
        kind->movements[k] = HD_MOVES_ACROSS;
        bytes += kind->sizes[k];
        largest = kind->sizes[k] > largest ? kind->sizes[k] : largest;
        long_runs &= *stride(plan, k, last - 1) == kind->sizes[k] &&
                     plan->shape[last - 1] * kind->sizes[k] >= SHORTEST_RUN_READ_AHEAD;
    }
    if (!bytes)
        return;
    bool ragged = gpu && kind->movements[0] == HD_MOVES_DENSE && plan->shape[last] >= SHORTEST_RAGGED_ROW &&
                  !is_aligned(plan, 0, last, SECTOR);
    if (gpu)
        choose_tile_lanes(plan, largest, bytes);
    bool flat = ragged && plan->shape[last - 1] >= SHORTEST_RAGGED_ROW;
    choose_sides(plan, bytes, flat);
    /* Small items that come in one by one are bound by instructions, which a skew adds to. */
    bool skews = kind->sizes[0] >= WORD || (flat && kind->rounds > 1);
    kind->skew = ragged && skews && kind->lanes == 1 ? SECTOR / kind->sizes[0] : 0;
    kind->reads_ahead = gpu && long_runs && plan->shape[last] <= LONGEST_ROW_READ_AHEAD;
}

/* The axes of an image, or of anything laid out as one. */
typedef struct {
    int pixels, channels;
} image_axes;

/* How the operand moves if a thread takes `lanes` pixels in words; STRIDED if it cannot. */
static hd_movement channel_movement(hd_plan *plan, int k, image_axes axes, int lanes)
{
    ptrdiff_t size = plan->kind.sizes[k], step = *stride(plan, k, axes.pixels);
    if (step == 0)
        return plan->kind.movements[k] == HD_MOVES_CONSTANT ? HD_MOVES_CONSTANT : HD_MOVES_SAME;
    bool packed = *stride(plan, k, axes.channels) == size && step == size * plan->shape[axes.channels];
    size_t bits = (uintptr_t)plan->operands[k].data;
    for (int axis = 0; axis < plan->kind.ndim; axis++)
        if (axis != axes.pixels && !(packed && axis == axes.channels))
            bits |= (size_t)*stride(plan, k, axis);
    if (size * lanes > WIDEST_LOAD || bits % (size_t)(size * lanes))
        return HD_MOVES_STRIDED;
    return packed ? HD_MOVES_ACROSS : step == size ? HD_MOVES_DENSE : HD_MOVES_STRIDED;
}

static bool try_channels(hd_plan *plan, int output_count, image_axes axes, int lanes)
{
    hd_plan_kind *kind = &plan->kind;
    ptrdiff_t pixels = plan->shape[axes.pixels], channels = plan->shape[axes.channels], bytes = 0;
    if (pixels % lanes || pixels < (ptrdiff_t)lanes * HD_LOOP_THREADS ||
        channels * lanes > MOST_CHANNEL_ITEMS)
        return false;
    uint8_t movements[HD_MAX_OPERANDS];
    bool any_packed = false;
    for (int k = 0; k < plan->count; k++) {
        movements[k] = (uint8_t)channel_movement(plan, k, axes, lanes);
        if (movements[k] == HD_MOVES_STRIDED || (k < output_count && movements[k] < HD_MOVES_DENSE))
            return false;
        any_packed |= movements[k] == HD_MOVES_ACROSS;
        bytes += channels * kind->sizes[k] * (movements[k] < HD_MOVES_DENSE ? 1 : lanes);
    }
    if (!any_packed || bytes > MOST_CHANNEL_BYTES)
        return false;
    memcpy(kind->movements, movements, (size_t)plan->count);
    swap_axes(plan, axes.pixels, kind->ndim - 1);
    if (axes.channels != kind->ndim - 1)
        swap_axes(plan, axes.channels, kind->ndim - 2);
    kind->walk = HD_WALKS_CHANNELS;
    kind->lanes = (uint8_t)lanes;
    kind->rounds = (uint8_t)channels;
    kind->tile_bits[0] = (uint8_t)(32 - __builtin_clz((unsigned)channels - 1));
    kind->tile_bits[1] = (uint8_t)__builtin_ctz((unsigned)lanes * HD_LOOP_THREADS);
    return true;
}

/* The channels are the first output's fastest axis if that is short, and otherwise some other operand's. */
static bool choose_channels(hd_plan *plan, int output_count)
{
    int last = plan->kind.ndim - 1;
    if (last == 0)
        return false;
    image_axes axes = {last - 1, last};
    if (plan->shape[last] >= SHORTEST_TILED_ROW) {
        axes.pixels = last;
        for (int k = 1; k < plan->count && axes.channels == last; k++)
            axes.channels = fastest_axis(plan, k);
    }
    if (plan->shape[axes.channels] >= SHORTEST_TILED_ROW)
        return false;
    for (int lanes = WIDEST_LOAD; lanes > 1; lanes /= 2)
        if (try_channels(plan, output_count, axes, lanes))
            return true;
    return false;
}

/* Lanes pay only if the output has them. An input that cannot follow is loaded item by item. */
static void choose_lanes(hd_plan *plan)
{
    hd_plan_kind *kind = &plan->kind;
    int largest = 1;
    for (int k = 0; k < plan->count; k++)
        if (kind->movements[k] >= HD_MOVES_DENSE && kind->sizes[k] > largest)
            largest = kind->sizes[k];
    size_t lanes = kind->movements[0] == HD_MOVES_DENSE ? WIDEST_LOAD / (size_t)largest : 1;
    while (lanes > 1 && (!is_aligned(plan, 0, kind->ndim - 1, lanes * kind->sizes[0]) ||
                         (kind->ndim > 1 && (size_t)plan->shape[kind->ndim - 1] < lanes)))
        lanes /= 2;
    for (int k = 1; k < plan->count && lanes > 1; k++)
        if (kind->movements[k] == HD_MOVES_DENSE &&
            !is_aligned(plan, k, kind->ndim - 1, lanes * kind->sizes[k]))
            kind->movements[k] = HD_MOVES_STRIDED;
    size_t rounds = WIDEST_LOAD / (lanes * (size_t)largest);
    kind->lanes = (uint8_t)lanes;
    kind->rounds = (uint8_t)(rounds < MOST_ROUNDS ? rounds : MOST_ROUNDS);
}

void hd_plan_start(hd_plan *plan, const hd_view *operands, int count, int ndim, bool gpu)
{
    hd_plan_kind *kind = &plan->kind;
    memset(kind, 0, offsetof(hd_plan_kind, rows));
    kind->lanes = kind->rounds = kind->group = 1;
    plan->count = count;
    plan->extra_count = 0;
    plan->shape[0] = 1;
    for (int k = 0; k < count; k++) {
        plan->operands[k].data = operands[k].data;
        *stride(plan, k, 0) = operands[k].item_size;
    }
    kind->ndim = (uint8_t)merge_axes(plan, sort_axes(plan, operands, ndim));
    ptrdiff_t elements = 1;
    for (int axis = 0; axis < kind->ndim; axis++)
        elements *= plan->shape[axis];
    kind->wide = !gpu || elements > INT32_MAX / 2; /* half of the range is left for threads past the end */
    for (int k = 0; k < count; k++) {
        kind->wide |= hd_view_span(&operands[k]).size > INT32_MAX;
        kind->sizes[k] = operands[k].item_size <= HD_MAX_ITEM_BYTES ? (uint8_t)operands[k].item_size : 0;
        kind->movements[k] = HD_MOVES_STRIDED;
    }
}

void hd_plan_elements(hd_plan *plan, const hd_loop *loop, const hd_view *operands, uint32_t blank, bool gpu)
{
    hd_plan_kind *kind = &plan->kind;
    hd_plan_start(plan, operands, loop->count, operands[0].ndim, gpu);
    kind->kept = hd_loop_kept(loop, blank);
    for (int k = 0; k < loop->count; k++) {
        ptrdiff_t step = *stride(plan, k, kind->ndim - 1);
        kind->movements[k] = hd_loop_passes(loop, k, &operands[k])  ? HD_MOVES_CONSTANT
                             : step == operands[k].item_size        ? HD_MOVES_DENSE
                             : step == 0 && k >= loop->output_count ? HD_MOVES_SAME
                                                                    : HD_MOVES_STRIDED;
    }
    /* A heavy function is not bound by memory, and gains more from a thread for each element. */
    bool heavy = loop->routine && loop->routine->heavy;
    if (!heavy && !(gpu && choose_channels(plan, loop->output_count)))
        choose_tiles(plan, loop->output_count, gpu);
    if (gpu && !heavy && !hd_is_tiled(kind))
        choose_lanes(plan);
    if (hd_is_tiled(kind))
        plan->share = gpu ? 1 : HD_LOOP_CPU_ITEMS >> (kind->tile_bits[0] + kind->tile_bits[1]);
    else
        plan->share = gpu ? HD_LOOP_THREADS * kind->rounds : heavy ? HEAVY_CPU_SHARE : CPU_SHARE;
}
