/* Runs a gufunc over long rows as an ordinary kernel, whose teams of threads load the rows together.
 *
 * rows.c stages whole rows, so the longer they are, the fewer threads it has room for. The compiler's passes
 * stage a piece of each row at a time. Where they find nothing to share, rows.c takes the call after all.
 */
#include "dispatch/describe.h"
#include "dispatch/variants.h"
#include "loops/plan.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_ITEMS = 1 << 18, BLOCK_THREADS = 32 };
enum { MOST_SLOTS = HD_MOST_SLOTS + 2 * HD_MOST_LIFTED_AXES * HD_MAX_OPERANDS + HD_EXTRA_SLOTS };

/* The routine as a kernel, for one form of call. */
struct hd_lifted_loop {
    const hd_loop *loop;
    int axes;
    uint32_t by_value;
    hd_arena arena;
    hd_variants variants; /* their program is NULL if there can be no such kernel */
    struct hd_lifted_loop *next;
};

static void free_lifted(struct hd_lifted_loop *lifted)
{
    hd_variants_free(&lifted->variants);
    hd_arena_free(&lifted->arena);
    free(lifted);
}

void hd_loop_free_lifted(hd_loop *loop)
{
    while (loop->lifted) {
        struct hd_lifted_loop *first = loop->lifted;
        loop->lifted = first->next;
        free_lifted(first);
    }
}

static bool suits_teams(const hd_program *program)
{
    HD_EACH (array, program->arrays)
        if (hd_is_reference(array.type->element))
            return false;
    return !program->syncs && !program->links;
}

static void lift(void *context)
{
    struct hd_lifted_loop *lifted = context;
    const hd_loop *loop = lifted->loop;
    if (suits_teams(loop->routine->program))
        lifted->variants.program =
            hd_lift_routine(&lifted->arena, loop->routine, lifted->axes, lifted->by_value);
    lifted->variants.options = (hd_build_options){.optimize = !loop->unoptimized,
                                                  .fastmath = loop->fastmath,
                                                  .lineinfo = loop->lineinfo,
                                                  .specialize = true,
                                                  .checks_cuda = loop->checks_cuda,
                                                  .lifted = true,
                                                  .carveout = -1};
}

/* The list only grows, as that of the loop's own kernels does. Returns NULL if it fails. */
static hd_variants *variants_for(hd_loop *loop, int axes, uint32_t by_value, hd_error *err)
{
    struct hd_lifted_loop *lifted = loop->lifted;
    while (lifted && (lifted->axes != axes || lifted->by_value != by_value))
        lifted = lifted->next;
    if (lifted)
        return &lifted->variants;
    lifted = malloc(sizeof *lifted);
    if (!lifted) {
        hd_fail(err, HD_ERR_MEMORY, "out of host memory");
        return NULL;
    }
    *lifted = (struct hd_lifted_loop){loop, axes, .by_value = by_value};
    if (hd_arena_run(&lifted->arena, lift, lifted, err) != HD_OK) {
        free_lifted(lifted);
        return NULL;
    }
    while (!atomic_compare_exchange_weak(&loop->lifted, &lifted->next, lifted)) {
    }
    return &lifted->variants;
}

/* Teams cannot move rows of a ragged length in wide words. Staging short ones whole is then faster, unless
 * the function only streams from one row into another. */
static bool is_long(const hd_loop *loop, ptrdiff_t length)
{
    enum { SHORTEST = 64, SHORTEST_RAGGED = 128, WIDE_ITEMS = 4 };
    enum { SHORTEST_NESTED = 512 }; /* nested loops go over a row many times, so they want all of it staged */
    bool streams = loop->core_axes[0] && loop->routine->program->body->loops.count == 1;
    if (loop->routine->loop_cost == INT_MAX)
        return length >= SHORTEST_NESTED;
    return length >= (length % WIDE_ITEMS && !streams ? SHORTEST_RAGGED : SHORTEST);
}

static bool has_long_rows(const hd_loop *loop, const hd_view *operands, int magnification)
{
    for (int k = 0; k < loop->count; k++)
        for (int axis = operands[k].ndim - loop->core_axes[k]; axis < operands[k].ndim; axis++)
            if (is_long(loop, operands[k].shape[axis]) &&
                hd_view_count(&operands[k]) >= FEWEST_ITEMS / magnification)
                return true;
    return false;
}

/* The last axis runs along x. Returns false if a grid cannot have that shape. */
static bool find_shape(const hd_plan *plan, hd_launch_shape *shape)
{
    *shape = (hd_launch_shape){{1, 1, 1}, {BLOCK_THREADS, 1, 1}, 0};
    for (int along = 0; along < plan->kind.ndim; along++) {
        uint64_t length = (uint64_t)plan->shape[plan->kind.ndim - 1 - along];
        if (along == HD_MOST_LIFTED_AXES || length > (along ? UINT16_MAX : INT32_MAX))
            return false;
        shape->grid[along] = (uint32_t)hd_ceil_div(length, shape->block[along]);
    }
    return true;
}

/* The operand with the plan's axes in place of its own loop axes. Returns false if it has no array's strides.
 */
static bool pass_array(const hd_plan *plan, int k, hd_view view, uint64_t *slots)
{
    size_t axes = plan->kind.ndim, core_bytes = (size_t)view.ndim * sizeof *view.shape;
    if (view.ndim + (int)axes > HD_MAX_DIMS)
        return false;
    memmove(view.shape + axes, view.shape, core_bytes);
    memmove(view.strides + axes, view.strides, core_bytes);
    memcpy(view.shape, plan->shape, axes * sizeof *view.shape);
    memcpy(view.strides, plan->operands[k].strides, axes * sizeof *view.strides);
    view.ndim += (int)axes;
    for (int axis = 0; axis < view.ndim; axis++)
        if (view.strides[axis] % view.item_size)
            return false;
    char *base = plan->operands[k].data + hd_fill_array_slots(&view, view.item_size, (int64_t *)slots);
    slots[HD_ARRAY_BASE] = (uintptr_t)base;
    return true;
}

static bool pass_operands(const hd_plan *plan, const hd_loop *loop, const hd_view *operands,
                          const hd_program *program, uint64_t *slots)
{
    for (int k = 0; k < loop->count; slots += program->arguments->items[k++]->part_count) {
        const hd_type *type = program->arguments->items[k];
        if (type->kind != HD_ARRAY) {
            *slots = 0;
            memcpy(slots, plan->operands[k].data, (size_t)operands[k].item_size);
            *slots = hd_is_integer(type->scalar) ? hd_bits_of_integer(type->scalar, *slots) : *slots;
        } else if (!pass_array(plan, k, hd_core_of(&operands[k], loop->core_axes[k]), slots)) {
            return false;
        }
    }
    return true;
}

static hd_status launch_variant(hd_variants *set, hd_stream *stream, const hd_launch_shape *asked,
                                uint64_t *slots, bool *launched, hd_error *err)
{
    hd_device *device = hd_stream_device(stream);
    uint8_t facts[set->program->fact_bytes];
    const hd_loaded_variant *variant = hd_variants_find(set, device, asked, slots, facts);
    if (!variant)
        HD_TRY(hd_variants_add(set, device, facts, BLOCK_THREADS, NULL, 0, &variant, err));
    *launched = variant->binary;
    if (!*launched)
        return HD_OK;
    void *parameters[variant->parameter_count + 1];
    hd_launch_shape shape;
    hd_variant_bind(variant, asked, slots, set->program->parameters->part_count, &shape, parameters);
    hd_launch launch = {variant->binary, shape, parameters, variant->parameter_count,
                        .charge = {variant->label, .bytes = hd_estimate_traffic(set->program, asked, slots)}};
    return hd_stream_launch(stream, &launch, err);
}

hd_status hd_loop_launch_teams(hd_loop *loop, hd_stream *stream, const hd_view *operands, bool *launched,
                               hd_error *err)
{
    int magnification =
        hd_trial.magnification ? hd_trial.magnification : hd_device_is_gpu(hd_stream_device(stream));
    *launched = false;
    if (!magnification || !loop->by_rows || loop->generic || !loop->routine->loop_cost ||
        !has_long_rows(loop, operands, magnification))
        return HD_OK;
    hd_plan plan;
    hd_launch_shape shape;
    hd_plan_start(&plan, operands, loop->count, operands[0].ndim - loop->core_axes[0], true);
    if (!find_shape(&plan, &shape))
        return HD_OK;
    uint32_t by_value = 0;
    for (int k = 0; k < loop->count; k++)
        by_value |= (uint32_t)hd_loop_passes(loop, k, &operands[k]) << k;
    hd_variants *set = variants_for(loop, plan.kind.ndim, by_value, err);
    if (!set)
        return err->status;
    uint64_t slots[MOST_SLOTS];
    if (!set->program || !pass_operands(&plan, loop, operands, set->program, slots))
        return HD_OK;
    return launch_variant(set, stream, &shape, slots, launched, err);
}
