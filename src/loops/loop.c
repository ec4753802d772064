/* Runs a loop: finds the kernel for its plan, and launches it. */
#include "loops/copy.h"
#include "loops/peer.h"
#include "loops/plan.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct hd_loop_kernel {
    hd_device *device;
    hd_plan_kind kind;
    hd_kernel *kernel;
    struct hd_loop_kernel *next;
};

static hd_status compile(const hd_loop *loop, struct hd_loop_kernel *made, hd_error *err)
{
    char *text;
    HD_TRY(hd_loop_source(loop, &made->kind, hd_device_is_gpu(made->device), &text, err));
    hd_status status =
        hd_kernel_get(made->device, &(hd_source){text, loop->name, .optimize = true}, &made->kernel, err);
    free(text);
    return status;
}

/* The list only grows, so it is read without a lock. Threads that miss together each add an entry. */
static hd_status find_kernel(hd_loop *loop, hd_device *device, const hd_plan_kind *kind, hd_kernel **kernel,
                             hd_error *err)
{
    struct hd_loop_kernel *entry = loop->kernels;
    while (entry && (entry->device != device || memcmp(&entry->kind, kind, sizeof *kind) != 0))
        entry = entry->next;
    if (!entry) {
        struct hd_loop_kernel made = {device, *kind, .next = loop->kernels};
        HD_TRY(compile(loop, &made, err));
        entry = malloc(sizeof *entry);
        if (!entry) {
            hd_kernel_release(made.kernel);
            return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
        }
        *entry = made;
        while (!atomic_compare_exchange_weak(&loop->kernels, &entry->next, entry)) {
        }
    }
    *kernel = entry->kernel;
    return HD_OK;
}

static uint64_t parts_of(uint64_t whole, uint64_t part)
{
    return (whole + part - 1) / part;
}

enum { MOST_WORDS = 1 + 3 * HD_MAX_DIMS + HD_MAX_OPERANDS * (2 + HD_MAX_DIMS) };

/* As the `plan` of src/prelude/loop.h. */
static void write_parameter(const hd_plan *plan, uint64_t *words)
{
    const hd_plan_kind *kind = &plan->kind;
    uint64_t *all_steps = words++;
    *all_steps = 1;
    for (int axis = 0; axis < kind->ndim; axis++) {
        uint64_t length = (uint64_t)plan->shape[axis];
        int side = axis - (kind->ndim - 2);
        uint64_t steps =
            parts_of(length, side < 0 ? 1 : (side ? kind->lanes : 1ULL) << kind->tile_bits[side]);
        *all_steps *= steps;
        *words++ = length;
        *words++ = steps;
        *words++ = axis ? parts_of(1ULL << 63, steps) : 0;
    }
    for (int k = 0; k < plan->count; k++) {
        words[0] = (uintptr_t)plan->operands[k].data;
        words[1] = 0;
        if (kind->movements[k] == HD_MOVES_CONSTANT)
            memcpy(words, plan->operands[k].data, kind->sizes[k]);
        memcpy(words + 2, plan->operands[k].strides, kind->ndim * sizeof *words);
        words += 2 + kind->ndim;
    }
}

static uint64_t steps_per_block(const hd_plan_kind *kind, bool gpu)
{
    if (hd_is_tiled(kind))
        return gpu ? 1 : HD_LOOP_CPU_ITEMS >> (kind->tile_bits[0] + kind->tile_bits[1]);
    return gpu ? (uint64_t)HD_LOOP_THREADS * kind->rounds : HD_LOOP_CPU_ITEMS;
}

hd_status hd_loop_run_directly(hd_loop *loop, hd_stream *stream, const hd_view *operands, hd_error *err)
{
    if (hd_view_count(&operands[0]) == 0)
        return HD_OK;
    hd_device *device = hd_stream_device(stream);
    bool gpu = hd_device_is_gpu(device);
    hd_plan plan;
    hd_plan_make(&plan, operands, loop->count, loop->output_count, gpu);
    hd_kernel *kernel = NULL;
    HD_TRY(find_kernel(loop, device, &plan.kind, &kernel, err));
    uint64_t words[MOST_WORDS];
    write_parameter(&plan, words);
    uint64_t blocks = parts_of(words[0], steps_per_block(&plan.kind, gpu));
    if (blocks > INT32_MAX)
        return hd_fail(err, HD_ERR_VALUE, "%td elements are too many for one operation",
                       hd_view_count(&operands[0]));
    hd_launch_shape shape = {{(uint32_t)blocks, 1, 1}, {gpu ? HD_LOOP_THREADS : 1, 1, 1}, 0};
    HD_TRY(hd_kernel_launch(kernel, stream, &shape, (void *[]){words}, err));
    for (int k = 0; k < loop->count; k++)
        if (operands[k].memory)
            hd_memory_used(operands[k].memory, stream);
    return HD_OK;
}

static bool pairs_up(const hd_view *a, const hd_view *b)
{
    for (int axis = 0; axis < a->ndim; axis++)
        if (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis])
            return false;
    return a->data == b->data && a->item_size == b->item_size;
}

static bool needs_stand_in(const hd_loop *loop, const hd_stream *stream, const hd_view *operands, int k)
{
    const hd_view *view = &operands[k];
    if (!view->memory)
        return false;
    if (hd_view_is_far(view, stream))
        return true;
    for (int output = 0; output < loop->output_count && k >= loop->output_count; output++)
        if (hd_views_overlap(view, &operands[output]) && !pairs_up(view, &operands[output]))
            return true;
    ptrdiff_t natural = view->item_size < 8 ? view->item_size : 8;
    return hd_view_alignment(view, natural) < natural;
}

static hd_status run_with_stand_ins(hd_loop *loop, hd_stream *stream, const hd_view *operands, hd_view *used,
                                    hd_error *err)
{
    for (int k = 0; k < loop->count; k++) {
        if (!needs_stand_in(loop, stream, operands, k))
            continue;
        HD_TRY(hd_view_allocate_like(stream, &operands[k], k >= loop->output_count, &used[k], err));
        hd_view to = hd_view_distinct(&used[k]), from = hd_view_distinct(&operands[k]);
        if (k >= loop->output_count)
            HD_TRY(hd_view_copy(stream, &to, &from, err));
    }
    HD_TRY(hd_loop_run_directly(loop, stream, used, err));
    for (int k = 0; k < loop->output_count; k++)
        if (used[k].memory != operands[k].memory)
            HD_TRY(hd_view_copy(stream, &operands[k], &used[k], err));
    return HD_OK;
}

hd_status hd_loop_run(hd_loop *loop, hd_stream *stream, const hd_view *operands, hd_error *err)
{
    bool direct = true;
    for (int k = 0; k < loop->count; k++)
        direct &= !needs_stand_in(loop, stream, operands, k);
    if (direct || hd_view_count(&operands[0]) == 0)
        return hd_loop_run_directly(loop, stream, operands, err);
    hd_view used[HD_MAX_OPERANDS];
    memcpy(used, operands, (size_t)loop->count * sizeof *used);
    hd_status status = run_with_stand_ins(loop, stream, operands, used, err);
    for (int k = 0; k < loop->count; k++)
        if (used[k].memory != operands[k].memory)
            hd_memory_release(used[k].memory);
    return status;
}
