/* What every algorithm needs around its launches: lengths, overlaps, scratch memory and sizes. */
#include "loops/algorithms/algorithm.h"

enum { WIDEST_ACCESS = 16, REGISTER_BYTES = 4, MOST_HELD_BYTES = 128, MOST_UNROLLED_BULK = 512 };

static const hd_role *role_of(const hd_run *run, int array)
{
    return &run->typed->algorithm->roles[run->typed->arrays.at[array].role];
}

/* Whether the array is itself an operand, and not part of a function's state. */
static bool is_operand(const hd_run *run, int array)
{
    return run->typed->roles[run->typed->arrays.at[array].role].functor->form == HD_FORM_ARRAY;
}

/* The items that the role must have, or -1 if that is not known. */
static int64_t count_covered(const hd_run *run, const hd_role *role)
{
    const int64_t counts[] = {
        [HD_COUNT_ANY] = -1, [HD_COUNT_NONE] = 0,           [HD_COUNT_ONE] = 1,
        [HD_COUNT_TWO] = 2,  [HD_COUNT_ITEMS] = run->count, [HD_COUNT_OTHER] = run->other_count};
    return counts[role->covers];
}

static hd_status measure(hd_run *run, hd_error *err)
{
    const hd_typed_algorithm *typed = run->typed;
    for (int at = 0; at < HD_MOST_ROLES; at++) {
        const struct hd_typed_role *role = &typed->roles[at];
        run->lengths[at] =
            role->functor && role->functor->has_length ? (int64_t)run->slots[role->first_slot] : INT64_MAX;
    }
    for (int k = 0; k < typed->arrays.count; k++)
        if (is_operand(run, k))
            run->lengths[typed->arrays.at[k].role] = hd_view_count(&run->arrays[k]);
    for (int at = 0; at < typed->algorithm->role_count; at++) {
        const hd_role *role = &typed->algorithm->roles[at];
        int64_t needed = count_covered(run, role), length = run->lengths[at] < 0 ? 0 : run->lengths[at];
        if (length < needed)
            return hd_fail(err, HD_ERR_VALUE, "%s has %lld item%s, but needs %lld", role->name,
                           (long long)length, length == 1 ? "" : "s", (long long)needed);
        run->lengths[at] = length;
    }
    return HD_OK;
}

static hd_status allocate(hd_run *run, int64_t bytes, hd_view *view, hd_error *err)
{
    if (run->scratch_count == HD_COUNT(run->scratch))
        return hd_fail(err, HD_ERR_INTERNAL, "an algorithm took too many pieces of scratch memory");
    hd_memory *memory;
    HD_TRY(hd_memory_new(run->stream, (size_t)bytes, &memory, err));
    run->scratch[run->scratch_count++] = memory;
    *view = (hd_view){memory, hd_memory_address(memory), .item_size = 1, 1, {bytes}, {1}};
    return HD_OK;
}

hd_status hd_run_scratch(hd_run *run, int64_t bytes, bool zeroed, int64_t *address, hd_error *err)
{
    *address = 0;
    if (run->only_compiles || !bytes)
        return HD_OK;
    uint64_t zero[2] = {0};
    ptrdiff_t count = hd_count_pieces(bytes, sizeof zero, 2, INT64_MAX); /* one item would be an upload */
    hd_view scratch = {0};
    HD_TRY(allocate(run, count * (ptrdiff_t)sizeof zero, &scratch, err));
    *address = (int64_t)(uintptr_t)scratch.data;
    if (!zeroed)
        return HD_OK;
    scratch.item_size = scratch.strides[0] = sizeof zero;
    scratch.shape[0] = count;
    return hd_view_copy(run->stream, &scratch, &(hd_view){NULL, (char *)zero, sizeof zero, 1, {count}, {0}},
                        err);
}

/* The part of the array that the run may touch. */
static hd_view touched(const hd_run *run, int array)
{
    hd_view view = run->arrays[array];
    int64_t covered = count_covered(run, role_of(run, array));
    if (covered == 0)
        return (hd_view){.item_size = view.item_size, .ndim = 1};
    if (!is_operand(run, array))
        return view;
    if (hd_view_is_contiguous(&view, HD_ORDER_C)) {
        view.shape[0] = hd_view_count(&view);
        view.strides[0] = view.item_size;
        view.ndim = 1;
    }
    if (view.ndim == 1 && covered > 0)
        view.shape[0] = covered;
    return view;
}

static bool may_clobber(const hd_run *run, int written, int read)
{
    if (!hd_views_overlap(&run->arrays[written], &run->arrays[read]))
        return false;
    hd_view to = touched(run, written), from = touched(run, read);
    bool in_place = run->typed->algorithm->in_place && is_operand(run, written) && is_operand(run, read) &&
                    role_of(run, read)->covers == HD_COUNT_ITEMS && to.ndim == 1 && from.ndim == 1 &&
                    to.item_size == from.item_size && hd_views_coincide(&to, &from);
    return !in_place && hd_view_count(&to) && hd_view_count(&from) && hd_views_share_elements(&to, &from);
}

/* The copy keeps the array's strides and its alignment, which its type rests on. */
static hd_status read_from_copy(hd_run *run, int array, hd_error *err)
{
    hd_view view = touched(run, array), copy = {0};
    hd_span span = hd_view_span(&view);
    hd_view bytes = {view.memory, view.data + span.start, .item_size = 1, 1, {span.size}, {1}};
    HD_TRY(allocate(run, span.size + WIDEST_ACCESS, &copy, err));
    copy.data += (uintptr_t)bytes.data % WIDEST_ACCESS;
    copy.shape[0] = span.size;
    run->slots[run->typed->arrays.at[array].slot] += (uintptr_t)copy.data - (uintptr_t)bytes.data;
    return hd_view_copy(run->stream, &copy, &bytes, err);
}

/* An operator's writes to its own state are the program's affair, as a kernel's are. */
static hd_status separate(hd_run *run, hd_error *err)
{
    const hd_typed_algorithm *typed = run->typed;
    for (int read = 0; read < typed->arrays.count; read++) {
        bool clobbered = false, is_input = hd_use_of(typed, read)->used && !hd_use_of(typed, read)->written;
        for (int written = 0; is_input && written < typed->arrays.count; written++)
            clobbered |= role_of(run, written)->kind == HD_WRITER && hd_use_of(typed, written)->written &&
                         may_clobber(run, written, read);
        if (clobbered)
            HD_TRY(read_from_copy(run, read, err));
    }
    return HD_OK;
}

static double estimate_traffic(const hd_run *run)
{
    double bytes = 0;
    for (int k = 0; k < run->typed->arrays.count; k++) {
        hd_view view = touched(run, k);
        bytes += hd_use_of(run->typed, k)->used ? (double)(hd_view_count(&view) * view.item_size) : 0;
    }
    return bytes;
}

static hd_status drive(hd_run *run, hd_error *err)
{
    const hd_typed_algorithm *typed = run->typed;
    bool gpu = hd_device_is_gpu(hd_stream_device(run->stream));
    if (typed->checks_cuda && !gpu) {
        run->gpu = run->only_compiles = true;
        HD_TRY(typed->algorithm->drive(run, err));
    }
    run->gpu = gpu;
    run->only_compiles = false;
    run->traffic = hd_stream_is_observed(run->stream) ? estimate_traffic(run) : 0;
    HD_TRY(separate(run, err));
    return typed->algorithm->drive(run, err);
}

hd_status hd_run_algorithm(hd_run *run, hd_error *err)
{
    run->scratch_count = 0;
    HD_TRY(measure(run, err));
    hd_status status = drive(run, err);
    for (int k = 0; k < run->typed->arrays.count; k++)
        if (run->arrays[k].memory)
            hd_memory_used(run->arrays[k].memory, run->stream);
    for (int role = 0; role < HD_MOST_ROLES; role++)
        if (run->views[role] && run->views[role]->memory)
            hd_memory_used(run->views[role]->memory, run->stream);
    for (int k = 0; k < run->scratch_count; k++) {
        hd_memory_used(run->scratch[k], run->stream);
        hd_memory_release(run->scratch[k]);
    }
    return status;
}

int64_t hd_run_size(const hd_run *run, hd_value_kind kind)
{
    return run->typed->values[kind] ? hd_value_size(run->typed->values[kind]) : 0;
}

int hd_run_items_per_thread(const hd_run *run, int64_t size, int most)
{
    int items = most;
    while (items > 1 && items * (size < REGISTER_BYTES ? REGISTER_BYTES : size) > MOST_HELD_BYTES)
        items /= 2;
    while (items > 2 && items * run->typed->bulk > MOST_UNROLLED_BULK)
        items /= 2;
    return items;
}

/* A thread always takes two if it can, since each round of its items costs a warp's shuffles. */
int hd_run_lanes(const hd_run *run, int most)
{
    int64_t widest = 0;
    for (int k = 0; k < run->typed->arrays.count; k++)
        if (role_of(run, k)->wide && run->arrays[k].item_size > widest)
            widest = run->arrays[k].item_size;
    int lanes = most;
    while (lanes > 2 && lanes * (widest ? widest : REGISTER_BYTES) > WIDEST_ACCESS)
        lanes /= 2;
    return lanes;
}

bool hd_run_is_wide(const hd_run *run, int array)
{
    return role_of(run, array)->wide && hd_use_of(run->typed, array)->type->layout == 'C' &&
           run->slots[run->typed->arrays.at[array].slot] % WIDEST_ACCESS == 0;
}

bool hd_run_writes_wide(const hd_run *run)
{
    for (int k = 0; k < run->typed->arrays.count; k++)
        if (role_of(run, k)->kind == HD_WRITER && hd_use_of(run->typed, k)->written &&
            !hd_run_is_wide(run, k))
            return false;
    return true;
}
