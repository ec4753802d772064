/* Finds the coordinates of a thread on which each value depends. Instances that agree in those compute it
 * once.
 *
 *     left[ty, tx] = a[i, start + tx]        what `left` holds depends on blockIdx.y, but not on blockIdx.x
 *     left[ty, k]                            so this depends on threadIdx.y and blockIdx.y
 *
 * Predication has made every choice between paths a select, so only operands count. A load depends on no more
 * than its address and its array's contents, since instances in lockstep load at the same moment.
 */
#include "compiler/passes/gpu/merge/merge.h"

hd_merged_array *hd_merged_array_of(const hd_merge_kernel *k, const hd_inst *access)
{
    for (int i = 0; hd_is_access(access) && i < k->arrays.count; i++)
        if (k->arrays.at[i].base == hd_origin(hd_base(access)))
            return &k->arrays.at[i];
    return NULL;
}

int hd_guard_axes(const hd_merge_kernel *k, const hd_guard *guard, const hd_guard *known)
{
    int axes = 0;
    for (; guard && guard != known; guard = guard->outer)
        axes |= k->axes[guard->test->id];
    return axes;
}

int hd_erratic_axes(const hd_merge_kernel *k, const hd_guard *guard)
{
    return guard ? k->erratic[guard->test->id] | hd_erratic_axes(k, guard->outer) : 0;
}

static void tabulate_guard(const hd_merge_kernel *k, hd_guard *guard)
{
    const int32_t *test = hd_table_of(k->exact, guard->test);
    int32_t *passes = HD_NEW(k->f->arena, int32_t, k->exact->threads);
    for (int thread = 0; thread < k->exact->threads; thread++) {
        int32_t outer = hd_passes(guard->outer, thread);
        passes[thread] = !outer || !test[thread] ? 0 : outer == 1 ? test[thread] : HD_UNKNOWN;
    }
    guard->passes = passes;
}

static void note_array(hd_merge_kernel *k, const hd_inst *access)
{
    const hd_inst *base = hd_origin(hd_base(access));
    hd_scalar type = hd_accessed_type(access);
    if (!hd_merged_array_of(k, access)) {
        const hd_storage *storage = base->op == HD_OP_STORAGE ? base->data : NULL;
        hd_merged_array array = {base, storage ? storage->element : type, .plain = true};
        array.count = storage ? (int)storage->count : 0;
        array.item_bytes = hd_scalars[array.element].size;
        array.alignment =
            storage && storage->alignment > HD_WIDEST_ACCESS ? storage->alignment : HD_WIDEST_ACCESS;
        HD_PUSH(k->f->arena, k->arrays, array);
    }
    hd_merged_array *array = hd_merged_array_of(k, access);
    array->plain &=
        base == hd_base(access) && !hd_counts_bytes(access) && hd_scalars[type].size == array->item_bytes;
}

/* How many items of dynamic memory the kernel reaches, or 0 if that is unknown. */
static int count_reached(const hd_merge_kernel *k, const hd_merged_array *array)
{
    int count = 0;
    HD_EACH_MERGED (step, inst, k) {
        if (hd_merged_array_of(k, inst) != array)
            continue;
        const int32_t *offsets = hd_table_of(k->exact, hd_offset(inst));
        for (int thread = 0; thread < k->exact->threads; thread++) {
            if (!hd_passes(step.guard, thread))
                continue;
            if (offsets[thread] < 0 || offsets[thread] >= HD_MOST_SHARED_BYTES / array->item_bytes)
                return 0;
            count = offsets[thread] < count ? count : offsets[thread] + 1;
        }
    }
    return count;
}

/* Whether each item is only ever written by one thread. `owners` is by item, and counts threads from 1. */
static bool claim_items(const hd_merge_kernel *k, const hd_inst *store, int count, int *owners)
{
    const int32_t *offsets = hd_table_of(k->exact, hd_offset(store));
    for (int thread = 0; thread < k->exact->threads; thread++) {
        int32_t item = offsets[thread];
        if (item < 0 || item >= count || (owners[item] && owners[item] != thread + 1))
            return false;
        owners[item] = thread + 1;
    }
    return true;
}

static const hd_guard *find_entry(const hd_merge_kernel *k, const hd_merged_array *array)
{
    int *owners = HD_NEW(k->f->arena, int, array->count + 1);
    const hd_guard *entry = NULL;
    bool first = true;
    HD_EACH_MERGED (step, inst, k) {
        if (!hd_has(inst, HD_WRITES) || hd_merged_array_of(k, inst) != array)
            continue;
        if (!array->plain || !claim_items(k, inst, array->count, owners))
            return NULL;
        entry = first ? step.guard : entry;
        first = false;
        while (entry && (entry->in_loop || !hd_guard_implies(step.guard, entry)))
            entry = entry->outer;
    }
    return entry;
}

static int axes_of_unpinned(const hd_inst *value)
{
    switch (value->op) {
    case HD_OP_THREAD_INDEX: return 1 << value->number;
    case HD_OP_BLOCK_INDEX: return 1 << (HD_FIRST_BLOCK_AXIS + value->number);
    case HD_OP_LANE: return HD_THREAD_AXES;
    default: return 0;
    }
}

/* Returns whether anything new was found. */
static bool propagate(hd_merge_kernel *k, const hd_inst *inst, const hd_guard *guard)
{
    int axes = hd_is_atomic(inst) || hd_has(inst, HD_MEETS) ? HD_THREAD_AXES | HD_BLOCK_AXES : 0, erratic = 0;
    for (int i = 0; i < inst->count; i++) {
        k->axes[inst->args[i]->id] |= (uint8_t)axes_of_unpinned(inst->args[i]);
        axes |= k->axes[inst->args[i]->id];
        erratic |= k->erratic[inst->args[i]->id];
    }
    hd_merged_array *array = hd_merged_array_of(k, inst);
    if (array && hd_has(inst, HD_WRITES))
        array->axes |= (axes | hd_guard_axes(k, guard, array->entry)) & HD_BLOCK_AXES;
    axes |= array ? array->axes : 0;
    erratic |= hd_has(inst, HD_READS | HD_ACTS) || !hd_is_whole(inst->type) ? axes : 0;
    bool grew = axes != k->axes[inst->id] || erratic != k->erratic[inst->id];
    k->erratic[inst->id] = (uint8_t)erratic;
    k->axes[inst->id] = (uint8_t)axes;
    return grew;
}

void hd_find_merge_axes(hd_merge_kernel *k)
{
    HD_EACH (guard, k->guards)
        tabulate_guard(k, guard);
    HD_EACH_MERGED (step, inst, k)
        if (hd_is_access(inst) && hd_is_shared(hd_origin(hd_base(inst))))
            note_array(k, inst);
    for (int i = 0; i < k->arrays.count; i++) {
        hd_merged_array *array = &k->arrays.at[i];
        if (array->plain && !array->count)
            array->count = count_reached(k, array);
        array->entry = find_entry(k, array);
    }
    k->axes = HD_NEW(k->f->arena, uint8_t, k->f->inst_count);
    k->erratic = HD_NEW(k->f->arena, uint8_t, k->f->inst_count);
    for (bool again = true; again;) {
        again = false;
        HD_EACH_MERGED (step, inst, k)
            again |= propagate(k, inst, step.guard);
    }
}

int hd_interleaving(const hd_grouping *g, const hd_merged_array *array)
{
    int copies = hd_count_copies(g, array->axes), most = HD_WIDEST_ACCESS / array->item_bytes;
    return copies < most ? copies : most;
}

bool hd_is_wide(const hd_merge_kernel *k, const hd_grouping *g, const hd_inst *access, const hd_guard *guard)
{
    const hd_merged_array *array = hd_merged_array_of(k, access);
    if (!array || hd_interleaving(g, array) == 1 || hd_accessed_type(access) == HD_BOOL)
        return false;
    int axes = k->axes[hd_offset(access)->id];
    axes |= access->op == HD_OP_STORE ? hd_guard_axes(k, guard, array->entry) : 0;
    return !(axes & g->merged_axes & HD_BLOCK_AXES);
}
