/* Reductions, level by level: each folds pieces of the reduced axis, until one piece is left. No atomics are
 * used, and the pieces do not depend on the number of threads, so every run gives the same bits. */
#include "base/interrupt.h"
#include "loops/copy.h"
#include "loops/plan.h"

#include <stdlib.h>
#include <string.h>

enum {
    WIDEST_LOAD = 16,
    WARP = 32,
    NEAR_BYTES = 32,          /* items this close share their loads */
    FEWEST_BESIDE = 8,        /* outputs, for their threads to load side by side */
    MOST_GPU_STEPS = 1 << 18, /* enough to fill a GPU; this also bounds the scratch memory */
    SHORTEST_PIECE = 32,
    CPU_PIECE = 1 << 14,
    CPU_PIECE_ACROSS = 1 << 10,
    CPU_WIDTH_BITS = 10,
    LARGEST_SLAB = 64 << 20, /* of an input that has to be copied first */
};

typedef struct {
    hd_loop *loop;
    hd_stream *stream;
    hd_reduction how;
    hd_error *err;
} reducer;

static bool is_reduced(const hd_view *out, const hd_view *in, int axis)
{
    return out->shape[axis] != in->shape[axis];
}

static ptrdiff_t larger(ptrdiff_t a, ptrdiff_t b)
{
    return a > b ? a : b;
}

/* Whether neighbouring threads should take neighbours along the reduced axis, rather than along another. */
static bool runs_along(const hd_view *in, int reduced)
{
    ptrdiff_t stride = labs(in->strides[reduced]), beside = 1;
    for (int axis = 0; axis < in->ndim; axis++)
        if (axis != reduced && labs(in->strides[axis]) < stride)
            beside *= in->shape[axis];
    return beside < FEWEST_BESIDE || stride <= NEAR_BYTES / 2;
}

typedef struct {
    int group, lanes, rounds;
    bool along;
    ptrdiff_t piece;
} level;

static level choose_level(const reducer *r, const hd_view *in, int axis, bool gpu)
{
    ptrdiff_t length = in->shape[axis], items = hd_view_count(in);
    level chosen = {1, 1, 8, runs_along(in, axis), length};
    if (!r->how.regroup)
        return chosen;
    if (!gpu) {
        chosen.group = chosen.along ? 2 : 1;
        chosen.piece = chosen.along ? CPU_PIECE : CPU_PIECE_ACROSS;
        return chosen;
    }
    if (chosen.along) {
        chosen.lanes = in->strides[axis] == in->item_size ? (int)(WIDEST_LOAD / in->item_size) : 1;
        chosen.rounds = 4;
        while (chosen.group < WARP && (ptrdiff_t)chosen.group * chosen.lanes * chosen.rounds < length)
            chosen.group *= 2;
    }
    ptrdiff_t trip = (ptrdiff_t)chosen.group * chosen.lanes * chosen.rounds;
    ptrdiff_t wanted = larger(larger(SHORTEST_PIECE, 2 * trip), items / MOST_GPU_STEPS);
    chosen.piece = (ptrdiff_t)hd_ceil_div((uint64_t)wanted, (uint64_t)trip) * trip;
    return chosen;
}

/* The pieces are one more axis of the plan: the last if they are nearer in memory than the outputs are. */
static void add_piece_axis(hd_plan *plan, ptrdiff_t count, ptrdiff_t out_stride, ptrdiff_t in_stride,
                           bool last)
{
    int at = last ? plan->kind.ndim : 0;
    size_t moved = (size_t)(plan->kind.ndim++ - at) * sizeof(ptrdiff_t);
    ptrdiff_t *columns[] = {plan->shape, plan->operands[0].strides, plan->operands[1].strides};
    for (int i = 0; i < HD_COUNT(columns); i++) {
        memmove(columns[i] + at + 1, columns[i] + at, moved);
        columns[i][at] = (ptrdiff_t[]){count, in_stride, out_stride}[i];
    }
    plan->extras[HD_PIECE_AXIS] = at;
}

static void swap_operands(hd_plan *plan)
{
    __typeof__(plan->operands[0]) first = plan->operands[0];
    plan->operands[0] = plan->operands[1];
    plan->operands[1] = first;
}

/* `out` has one element along `axis` for each piece. */
static void make_plan(hd_plan *plan, hd_reduction how, const hd_view *out, const hd_view *in, int axis,
                      level chosen, bool gpu)
{
    hd_plan_kind *kind = &plan->kind;
    ptrdiff_t length = in->shape[axis], stride = in->strides[axis], size = in->item_size;
    hd_view outer[] = {*in, *out}; /* the input leads, since it is the larger */
    outer[0].shape[axis] = outer[1].shape[axis] = 1;
    hd_plan_start(plan, outer, 2, in->ndim, gpu);
    bool beside = plan->operands[0].strides[kind->ndim - 1] == size;
    bool last = chosen.along && labs(plan->operands[0].strides[kind->ndim - 1]) > labs(stride);
    add_piece_axis(plan, out->shape[axis], out->strides[axis], stride * chosen.piece, last);
    swap_operands(plan);
    kind->walk = HD_WALKS_REDUCTION;
    kind->sizes[0] = (uint8_t)out->item_size;
    kind->sizes[1] = (uint8_t)size;
    kind->cast[0] = how.to.kind;
    kind->cast[1] = how.from.kind;
    kind->wide |= hd_view_count(out) > INT32_MAX / 2;
    kind->group = (uint8_t)chosen.group;
    kind->lanes = (uint8_t)(gpu ? chosen.lanes : 1);
    kind->rounds = (uint8_t)(gpu ? chosen.rounds : 1);
    kind->tile_bits[1] = gpu || chosen.along ? 0 : CPU_WIDTH_BITS;
    ptrdiff_t load = gpu ? chosen.lanes * size : 1;
    if (stride == size && hd_view_alignment(&outer[0], load) == load)
        kind->movements[1] = HD_MOVES_DENSE;
    else if (beside && kind->tile_bits[1])
        kind->movements[1] = HD_MOVES_ACROSS;
    plan->extra_count = HD_REDUCTION_EXTRAS;
    plan->extras[HD_REDUCED_LENGTH] = length;
    plan->extras[HD_REDUCED_STRIDE] = stride;
    plan->extras[HD_PIECE_LENGTH] = chosen.piece;
    ptrdiff_t step_items = (chosen.piece < length ? chosen.piece : length) << kind->tile_bits[1];
    plan->share = gpu ? HD_LOOP_THREADS / chosen.group : 1 + CPU_PIECE / (1 + step_items);
}

static hd_status run_level(const reducer *r, const hd_view *out, const hd_view *in, int axis, level chosen,
                           hd_start start)
{
    hd_device *device = hd_stream_device(r->stream);
    bool gpu = hd_device_is_gpu(device);
    hd_plan plan;
    if (r->loop->checks_cuda && !gpu) {
        make_plan(&plan, r->how, out, in, axis, choose_level(r, in, axis, true), true);
        HD_TRY(hd_plan_check(&plan, r->loop, device, r->err));
    }
    make_plan(&plan, r->how, out, in, axis, chosen, gpu);
    plan.extras[HD_START] = start;
    plan.extras[HD_INITIAL] = plan.extras[HD_INITIAL + 1] = 0;
    if (start == HD_FROM_INITIAL)
        memcpy(&plan.extras[HD_INITIAL], r->how.initial, (size_t)out->item_size);
    HD_TRY(hd_plan_launch(&plan, r->loop, r->stream, (hd_view[]){*out, *in}, r->err));
    if (out->memory)
        hd_memory_used(out->memory, r->stream);
    if (in->memory)
        hd_memory_used(in->memory, r->stream);
    return HD_OK;
}

/* Joins reduced axes that continue one another, and returns the longest. */
static int merge_reduced(const hd_view *out, hd_view *in)
{
    for (bool merged = true; merged;) {
        merged = false;
        for (int slow = 0; slow < in->ndim; slow++)
            for (int fast = 0; fast < in->ndim; fast++)
                if (slow != fast && is_reduced(out, in, slow) && is_reduced(out, in, fast) &&
                    (size_t)in->strides[slow] == (size_t)in->strides[fast] * (size_t)in->shape[fast]) {
                    in->shape[fast] *= in->shape[slow];
                    in->shape[slow] = 1;
                    merged = true;
                }
    }
    int longest = -1;
    for (int axis = 0; axis < in->ndim; axis++)
        if (out->shape[axis] == 1 && (longest < 0 || in->shape[axis] > in->shape[longest]))
            longest = axis;
    return longest;
}

/* The same in C order: joins the last reduced axis with those before it that it continues, and returns it. */
static int merge_in_order(const hd_view *out, hd_view *in)
{
    int last = in->ndim - 1;
    while (last >= 0 && !is_reduced(out, in, last))
        last--;
    if (last < 0)
        return merge_reduced(out, in);
    for (int axis = last - 1; axis >= 0; axis--) {
        if (!is_reduced(out, in, axis))
            continue;
        if ((size_t)in->strides[axis] != (size_t)in->strides[last] * (size_t)in->shape[last])
            break;
        in->shape[last] *= in->shape[axis];
        in->shape[axis] = 1;
    }
    return last;
}

/* -1 if there is none. */
static int first_reduced(const hd_view *out, const hd_view *in)
{
    for (int axis = 0; axis < in->ndim; axis++)
        if (is_reduced(out, in, axis))
            return axis;
    return -1;
}

typedef hd_status reducing(const reducer *r, const hd_view *out, hd_view in, hd_start start);

/* Reduces `step` positions of the axis at a time. */
static hd_status reduce_by_parts(const reducer *r, const hd_view *out, const hd_view *in, hd_start start,
                                 int axis, ptrdiff_t step, reducing *reduce_part)
{
    bool reduced = is_reduced(out, in, axis);
    for (ptrdiff_t first = 0, length = in->shape[axis]; first < length; first += step) {
        hd_view out_part = *out, in_part = *in;
        in_part.data += first * in->strides[axis];
        in_part.shape[axis] = step < length - first ? step : length - first;
        out_part.data += reduced ? 0 : first * out->strides[axis];
        out_part.shape[axis] = reduced ? 1 : in_part.shape[axis];
        HD_TRY(hd_check_interrupts_if_due(r->err));
        HD_TRY(reduce_part(r, &out_part, in_part, reduced && first > 0 ? HD_FROM_OUTPUT : start));
    }
    return HD_OK;
}

static hd_status reduce_in_place(const reducer *r, const hd_view *out, hd_view in, hd_start start)
{
    int axis = (r->how.ordered ? merge_in_order : merge_reduced)(out, &in), slowest = first_reduced(out, &in);
    if (axis < 0) /* nothing is reduced, and no axis has the length 1 that a level needs */
        return reduce_by_parts(r, out, &in, start, 0, 1, reduce_in_place);
    if (!r->how.regroup && slowest >= 0 && slowest != axis)
        return reduce_by_parts(r, out, &in, start, slowest, 1, reduce_in_place);
    level chosen = choose_level(r, &in, axis, hd_device_is_gpu(hd_stream_device(r->stream)));
    hd_view partial = in;
    partial.shape[axis] = (ptrdiff_t)hd_ceil_div((uint64_t)in.shape[axis], (uint64_t)chosen.piece);
    if (hd_view_count(&partial) == hd_view_count(out))
        return run_level(r, out, &in, axis, chosen, start);
    partial.item_size = out->item_size;
    HD_TRY(hd_view_allocate_like(r->stream, &partial, false, &partial, r->err));
    hd_status status = run_level(r, &partial, &in, axis, chosen, HD_FROM_FIRST_ITEM);
    reducer uncast = {
        r->loop, r->stream, {r->how.initial, .regroup = r->how.regroup, .ordered = r->how.ordered}, r->err};
    if (status == HD_OK)
        status = reduce_in_place(&uncast, out, partial, start);
    hd_memory_release(partial.memory);
    return status;
}

static hd_status reduce_copy(const reducer *r, const hd_view *out, const hd_view *in, hd_start start)
{
    hd_view copy;
    HD_TRY(hd_view_allocate_like(r->stream, in, false, &copy, r->err));
    hd_status status = hd_view_copy(r->stream, &copy, in, r->err);
    if (status == HD_OK)
        status = reduce_in_place(r, out, copy, start);
    hd_memory_release(copy.memory);
    return status;
}

static hd_status reduce_by_slabs(const reducer *r, const hd_view *out, hd_view in, hd_start start)
{
    ptrdiff_t bytes = hd_view_count(&in) * in.item_size;
    if (bytes <= LARGEST_SLAB)
        return reduce_copy(r, out, &in, start);
    int slowest = -1;
    for (int axis = 0; axis < in.ndim; axis++)
        if (in.shape[axis] > 1 && (slowest < 0 || labs(in.strides[axis]) > labs(in.strides[slowest])))
            slowest = axis;
    if (r->how.ordered && is_reduced(out, &in, slowest))
        slowest = first_reduced(out, &in);
    ptrdiff_t step = larger(1, LARGEST_SLAB / (bytes / in.shape[slowest]));
    return reduce_by_parts(r, out, &in, start, slowest, step, reduce_by_slabs);
}

hd_status hd_loop_reduce(hd_loop *loop, hd_stream *stream, const hd_view *out, const hd_view *in,
                         hd_reduction how, hd_error *err)
{
    /* One more axis of length 1 means that there is always something to reduce. */
    hd_view views[] = {*out, *in};
    for (int k = 0; k < HD_COUNT(views) && in->ndim < HD_MAX_DIMS; k++) {
        views[k].shape[in->ndim] = 1;
        views[k].strides[views[k].ndim++] = 0;
    }
    hd_start start = how.initial ? HD_FROM_INITIAL : HD_FROM_FIRST_ITEM;
    how.ordered |= !how.regroup;
    reducer r = {loop, stream, how, err};
    ptrdiff_t natural = in->item_size < 8 ? in->item_size : 8;
    bool reachable = in->memory || !hd_device_is_gpu(hd_stream_device(stream));
    if (reachable && hd_view_alignment(in, natural) == natural)
        return reduce_in_place(&r, &views[0], views[1], start);
    return reduce_by_slabs(&r, &views[0], views[1], start);
}
