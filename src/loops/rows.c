/* The plan for a function of rows, or of any core axes. A GPU thread does one row.
 *
 * Where rows lie one after another, neighbouring threads would load from different cache lines. So a block
 * first copies its rows to shared memory, with all its threads loading side by side.
 */
#include "loops/plan.h"

#include <stdlib.h>
#include <string.h>

enum {
    WIDEST_LOAD = 16,
    WARP = 32,
    /* A kernel for one shape costs a compilation, which only a large call repays. */
    FEWEST_SHAPED_ITEMS = 1 << 16,
    LONGEST_SHAPED = 1 << 16,
    LONGEST_UNROLLED = 64,
    STAGE_BYTES = (48 << 10) - HD_MAX_OPERANDS * WIDEST_LOAD, /* less the gaps between operands */
    MOST_BYTES_WITHOUT_LOOP = 512, /* a function with no loop reads little of a longer row */
    MULTIPROCESSOR_BYTES = 200 << 10,
    LOAD_SAVING = 1, /* the quarters of a cycle that staging saves a multiprocessor, for each item */
    STORE_SAVING = 16,
    COMFORTABLE_STAGE_BYTES = 36 << 10, /* leaves room for several blocks on a multiprocessor */
    CPU_ITEMS = 4096,
    SMALL = 1 << 30,
};

hd_view hd_core_of(const hd_view *view, int axes)
{
    hd_view core;
    core.item_size = view->item_size;
    core.ndim = axes;
    memcpy(core.shape, view->shape + view->ndim - axes, (size_t)axes * sizeof *core.shape);
    memcpy(core.strides, view->strides + view->ndim - axes, (size_t)axes * sizeof *core.strides);
    return core;
}

ptrdiff_t hd_fill_array_slots(const hd_view *view, ptrdiff_t unit, int64_t *slots)
{
    hd_span span = hd_view_span(view);
    slots[HD_ARRAY_EXTENT] = span.size ? (span.size - view->item_size) / unit + 1 : 0;
    slots[HD_ARRAY_OFFSET] = -span.start / unit;
    for (int axis = 0; axis < view->ndim; axis++) {
        slots[HD_ARRAY_SHAPE + axis] = view->shape[axis];
        slots[HD_ARRAY_SHAPE + view->ndim + axis] = view->strides[axis] / unit;
    }
    return span.start;
}

/* The slots of one row. The plan's operand then starts at the row's base. */
static void fill_slots(hd_plan *plan, int k, const hd_array_use *array, const hd_view *core)
{
    ptrdiff_t unit = array->type->unaligned || !core->item_size ? 1 : core->item_size;
    plan->extras[array->slot + HD_ARRAY_BASE] = 0;
    plan->operands[k].data += hd_fill_array_slots(core, unit, plan->extras + array->slot);
}

/* Returns whether all is known, which is so for a short row without gaps. */
static bool fix_constants(hd_plan *plan, const hd_array_use *array, const hd_view *core, ptrdiff_t longest)
{
    hd_rows_kind *rows = &plan->kind.rows;
    const int64_t *slots = plan->extras + array->slot;
    int32_t *known = rows->known + array->slot;
    ptrdiff_t bytes = hd_view_count(core) * core->item_size;
    bool all = hd_view_span(core).size == bytes && bytes <= SMALL && slots[HD_ARRAY_OFFSET] == 0;
    for (int axis = 0; axis < core->ndim; axis++) {
        int stride_at = HD_ARRAY_SHAPE + core->ndim + axis;
        bool fixed = core->shape[axis] <= longest;
        known[HD_ARRAY_SHAPE + axis] = fixed ? (int32_t)core->shape[axis] : HD_NOT_KNOWN;
        known[stride_at] = slots[stride_at] == 1 ? 1 : HD_NOT_KNOWN;
        rows->shaped |= fixed;
        all &= fixed && labs(slots[stride_at]) <= SMALL;
    }
    known[HD_ARRAY_EXTENT] = HD_NOT_KNOWN;
    known[HD_ARRAY_OFFSET] = slots[HD_ARRAY_OFFSET] ? HD_NOT_KNOWN : 0;
    for (int part = HD_ARRAY_EXTENT; all && part < array->type->part_count; part++)
        known[part] = (int32_t)slots[part];
    return all;
}

static size_t row_alignment(const hd_plan *plan, int k)
{
    size_t bits = (uintptr_t)plan->operands[k].data | WIDEST_LOAD;
    for (int axis = 0; axis < plan->kind.ndim; axis++)
        bits |= (size_t)plan->operands[k].strides[axis];
    return bits & -bits;
}

/* Rows that overlap are loaded well as they are, and must not be written back. */
static bool has_rows_apart(const hd_plan *plan, int k, bool written, size_t row_bytes)
{
    for (int axis = written ? 0 : plan->kind.ndim - 1; axis < plan->kind.ndim; axis++)
        if ((size_t)labs(plan->operands[k].strides[axis]) < row_bytes)
            return false;
    return true;
}

/* Returns the shared memory that it takes for each row. */
static size_t stage_operand(hd_plan *plan, const hd_loop *loop, int k, size_t bytes, size_t room)
{
    hd_rows_kind *rows = &plan->kind.rows;
    size_t bits = row_alignment(plan, k) | bytes, unit = bits & -bits;
    /* An odd number of words between rows puts neighbouring threads in different banks. */
    size_t word = unit < 4 ? 4 : unit, pitch = (hd_ceil_div(bytes, word) | 1) * word;
    bool staged = bytes > unit && pitch <= room && has_rows_apart(plan, k, hd_loop_writes(loop, k), bytes);
    rows->units[k] = (uint8_t)(staged ? unit : bytes ? row_alignment(plan, k) : rows->units[k]);
    rows->lengths[k] = (uint16_t)(staged ? bytes / unit : 0);
    return rows->pitches[k] = (uint16_t)(staged ? pitch : 0);
}

/* `row_bytes` is 0 for the operands that cannot be staged. Long rows leave room for few threads, and a
 * function that computes much would then lose more than its loads and stores gain. */
static void choose_staging(hd_plan *plan, const hd_loop *loop, const size_t *row_bytes)
{
    hd_rows_kind *rows = &plan->kind.rows;
    size_t taken = 0, saved_quarter_cycles = 0;
    size_t room = loop->routine->loop_cost ? STAGE_BYTES : MOST_BYTES_WITHOUT_LOOP;
    for (int k = 0; k < loop->count; k++) {
        taken += stage_operand(plan, loop, k, row_bytes[k], room - taken);
        saved_quarter_cycles += !rows->pitches[k] ? 0 : hd_loop_writes(loop, k) ? STORE_SAVING : LOAD_SAVING;
    }
    if (taken > STAGE_BYTES / WARP &&
        (size_t)loop->routine->loop_cost > MULTIPROCESSOR_BYTES / taken * saved_quarter_cycles / 4) {
        taken = 0;
        for (int k = 0; k < loop->count; k++)
            taken += stage_operand(plan, loop, k, row_bytes[k], STAGE_BYTES / WARP - taken);
    }
    size_t fewest = taken > STAGE_BYTES / WARP ? 1 : WARP;
    while (rows->per_block > fewest && rows->per_block * taken > COMFORTABLE_STAGE_BYTES)
        rows->per_block /= 2;
}

void hd_plan_rows(hd_plan *plan, const hd_loop *loop, const hd_view *operands, uint32_t blank, bool gpu,
                  bool may_shape)
{
    const hd_program *program = loop->routine->program;
    hd_rows_kind *rows = &plan->kind.rows;
    hd_plan_start(plan, operands, loop->count, operands[0].ndim - loop->core_axes[0], gpu);
    *rows = (hd_rows_kind){.per_block = HD_ROWS_THREADS, .small = true};
    plan->kind.walk = HD_WALKS_ROWS;
    plan->extra_count = program->arguments->part_count;

    ptrdiff_t most_items = 1, row_items = 1;
    bool has_matrix = false; /* the CPU checks each access to one, unless its shape proves it inside */
    for (int k = 0; k < loop->count; k++) {
        most_items = hd_view_count(&operands[k]) > most_items ? hd_view_count(&operands[k]) : most_items;
        has_matrix |= loop->core_axes[k] > 1;
    }
    bool shaped = most_items >= FEWEST_SHAPED_ITEMS && may_shape;
    ptrdiff_t longest = !shaped ? -1 : gpu || has_matrix ? LONGEST_SHAPED : LONGEST_UNROLLED;
    size_t row_bytes[HD_MAX_OPERANDS] = {0};
    for (int k = 0; k < loop->count; k++) {
        const hd_array_use *array = &program->arrays.at[k];
        hd_view core = hd_core_of(&operands[k], loop->core_axes[k]);
        fill_slots(plan, k, array, &core);
        if (fix_constants(plan, array, &core, longest) && core.ndim && array->used)
            row_bytes[k] = (size_t)hd_view_span(&core).size;
        if (hd_loop_passes(loop, k, &operands[k]))
            plan->kind.movements[k] = HD_MOVES_CONSTANT;
        rows->units[k] = gpu && shaped && core.ndim ? (uint8_t)row_alignment(plan, k) : 1;
        rows->small &= hd_view_span(&core).size <= SMALL;
        row_items += hd_view_count(&core);
    }
    for (int slot = 0; slot < plan->extra_count; slot++)
        rows->small &= labs(plan->extras[slot]) <= SMALL;
    if (gpu && !program->syncs)
        choose_staging(plan, loop, row_bytes);
    for (int k = 0; k < loop->count; k++)
        plan->kind.kept |= rows->pitches[k] ? hd_loop_kept(loop, blank) & 1U << k : 0;
    plan->share = gpu ? rows->per_block : 1 + CPU_ITEMS / row_items;
}
