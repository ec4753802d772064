/* Gives a stand-in to each operand that a kernel cannot use where it is. */
#include "loops/copy.h"
#include "loops/peer.h"
#include "loops/plan.h"

#include "base/shelter.h"

#include <string.h>

enum { WHOLE_SHARE = 8 }; /* of a GPU's memory, for an operand that every chunk would need again */

static bool pairs_up(const hd_view *a, const hd_view *b)
{
    return hd_views_coincide(a, b) && a->item_size == b->item_size && !hd_view_repeats_elements(a);
}

/* An output, and an input that is written too. Both get stand-ins, so that the output can be stored last. */
static bool are_rivals(const hd_loop *loop, int a, int b)
{
    return (a < loop->output_count) != (b < loop->output_count);
}

static bool is_clobbered(const hd_loop *loop, const hd_view *operands, uint32_t blank, int k)
{
    const hd_view *view = &operands[k];
    bool written = hd_loop_writes(loop, k);
    for (int other = 0; other < loop->count && !(blank >> k & 1); other++)
        if (hd_loop_writes(loop, other) && !(blank >> other & 1) &&
            (!written || are_rivals(loop, k, other)) && hd_views_overlap(view, &operands[other]) &&
            (loop->by_rows || !pairs_up(view, &operands[other])) &&
            hd_views_share_elements(view, &operands[other]))
            return true;
    return false;
}

static bool is_misaligned(const hd_view *view, int core_axes)
{
    for (int axis = view->ndim - core_axes; axis < view->ndim; axis++)
        if (view->shape[axis] > 1 && view->item_size && view->strides[axis] % view->item_size)
            return true;
    ptrdiff_t natural = (view->item_size | 8) & -(view->item_size | 8);
    return hd_view_alignment(view, natural) < natural;
}

static bool is_broadcast(const hd_view *view, int core_axes)
{
    for (int axis = 0; axis < view->ndim - core_axes; axis++)
        if (view->shape[axis] > 1 && view->strides[axis] == 0)
            return true;
    return false;
}

static bool is_worth_sending_whole(hd_device *device, const hd_view *view, int core_axes)
{
    hd_view distinct = hd_view_distinct(view);
    size_t bytes = (size_t)(hd_view_count(&distinct) * view->item_size);
    return is_broadcast(view, core_axes) && bytes <= hd_device_describe(device)->memory_bytes / WHOLE_SHARE;
}

typedef struct {
    uint32_t replaced; /* a bit for each operand */
    bool chunked;
} arrangement;

static arrangement arrange(const hd_loop *loop, hd_stream *stream, const hd_view *operands, uint32_t blank,
                           bool may_chunk)
{
    hd_device *device = hd_stream_device(stream);
    arrangement found = {0};
    for (int k = 0; k < loop->count; k++) {
        const hd_view *view = &operands[k];
        bool apart = !view->memory && hd_device_is_gpu(device), replaced;
        if (hd_loop_passes(loop, k, view)) /* a later chunk would find it changed */
            replaced = is_clobbered(loop, operands, blank, k);
        else if (apart)
            replaced = !may_chunk || is_clobbered(loop, operands, blank, k) ||
                       is_worth_sending_whole(device, view, loop->core_axes[k]);
        else
            replaced = is_clobbered(loop, operands, blank, k) || is_misaligned(view, loop->core_axes[k]) ||
                       hd_view_is_on_peer(view, stream);
        found.replaced |= (uint32_t)replaced << k;
        found.chunked |= apart && !replaced && !hd_loop_passes(loop, k, view);
    }
    return found;
}

static hd_status copy_distinct(hd_stream *stream, const hd_view *to, const hd_view *from, hd_error *err)
{
    hd_view to_part = hd_view_distinct(to), from_part = hd_view_distinct(from);
    return hd_view_copy(stream, &to_part, &from_part, err);
}

static hd_status run_on_stand_ins(hd_loop *loop, hd_stream *stream, const hd_view *operands, hd_view *used,
                                  arrangement arranged, uint32_t blank, hd_error *err)
{
    for (int k = 0; k < loop->count; k++) {
        if (!(arranged.replaced >> k & 1))
            continue;
        HD_TRY(hd_view_allocate_like(stream, &operands[k], true, &used[k], err));
        if (!hd_loop_writes(loop, k) || hd_loop_kept(loop, blank) >> k & 1)
            HD_TRY(copy_distinct(stream, &used[k], &operands[k], err));
    }
    HD_TRY((arranged.chunked ? hd_loop_apply_by_chunks : hd_loop_launch)(loop, stream, used, blank, err));
    for (int n = 0; n < loop->count; n++) {
        int k = (loop->output_count + n) % loop->count; /* the outputs come last */
        if (arranged.replaced >> k & 1 && hd_loop_writes(loop, k))
            HD_TRY(copy_distinct(stream, &operands[k], &used[k], err));
    }
    return HD_OK;
}

static hd_status apply(hd_loop *loop, hd_stream *stream, const hd_view *operands, uint32_t blank,
                       bool may_chunk, hd_error *err)
{
    for (int axis = 0; axis < operands[0].ndim - loop->core_axes[0]; axis++)
        if (operands[0].shape[axis] == 0)
            return HD_OK;
    arrangement arranged = arrange(loop, stream, operands, blank, may_chunk);
    if (!arranged.replaced && !arranged.chunked)
        return hd_loop_launch(loop, stream, operands, blank, err);
    hd_view used[HD_MAX_OPERANDS];
    memcpy(used, operands, (size_t)loop->count * sizeof *used);
    hd_status status = run_on_stand_ins(loop, stream, operands, used, arranged, blank, err);
    for (int k = 0; k < loop->count; k++)
        if (used[k].memory != operands[k].memory)
            hd_memory_release(used[k].memory);
    return status;
}

hd_status hd_loop_apply(hd_loop *loop, hd_stream *stream, const hd_view *operands, uint32_t blank,
                        hd_error *err)
{
    return apply(loop, stream, operands, blank, true, err);
}

hd_status hd_loop_apply_whole(hd_loop *loop, hd_stream *stream, const hd_view *operands, uint32_t blank,
                              hd_error *err)
{
    return apply(loop, stream, operands, blank, false, err);
}

typedef struct {
    hd_loop *loop;
    hd_stream *stream;
    const hd_view *operands;
} request;

static hd_status run_requested(void *context, hd_error *err)
{
    const request *r = context;
    return apply(r->loop, r->stream, r->operands, 0, true, err);
}

static hd_status launch_requested(void *context, hd_error *err)
{
    const request *r = context;
    return hd_view_count(&r->operands[0]) ? hd_loop_launch(r->loop, r->stream, r->operands, 0, err) : HD_OK;
}

/* A plan is too large for a small stack. A ufunc's call is sheltered already, but a copy's or a cast's is
 * not. */
hd_status hd_loop_run(hd_loop *loop, hd_stream *stream, const hd_view *operands, hd_error *err)
{
    return hd_shelter(HD_STACK_TO_LAUNCH, run_requested, &(request){loop, stream, operands}, err);
}

hd_status hd_loop_run_directly(hd_loop *loop, hd_stream *stream, const hd_view *operands, hd_error *err)
{
    return hd_shelter(HD_STACK_TO_LAUNCH, launch_requested, &(request){loop, stream, operands}, err);
}
