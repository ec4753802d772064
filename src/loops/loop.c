/* Launches a plan: finds its kernel, and writes its parameter. */
#include "loops/plan.h"

#include "runtime/cuda_source.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Past this many, new shapes share the kernels that take any. */
enum { MOST_SHAPED_KERNELS = 12 };

_Static_assert(+HD_MOST_ROUTINE_OPERANDS <= +HD_MAX_OPERANDS && +HD_MOST_ROUTINE_AXES <= +HD_MAX_CORE_AXES,
               "a plan must have room for any routine");

struct hd_loop_kernel {
    hd_device *device;
    bool gpu; /* on the CPU, an entry for a GPU only records that its text compiled */
    hd_kernel *kernel;
    hd_label *label;
    void *faults;
    struct hd_loop_kernel *next;
    hd_plan_kind kind;
};

void hd_loop_adopt(hd_loop *loop, const hd_routine *routine, int output_count)
{
    const hd_program *program = routine->program;
    loop->routine = routine;
    loop->count = program->arguments->count;
    loop->output_count = output_count;
    for (int k = 0; k < loop->count; k++) {
        loop->core_axes[k] = (uint8_t)program->arguments->items[k]->count;
        loop->by_rows |= hd_is_reference(program->arguments->items[k]->element) || loop->core_axes[k] ||
                         (k < output_count) != hd_loop_writes(loop, k);
    }
    snprintf(loop->name, sizeof loop->name, "ufunc_%.40s", program->place->function);
    for (char *at = loop->name; *at; at++)
        if (!(*at >= 'a' && *at <= 'z') && !(*at >= 'A' && *at <= 'Z') && !(*at >= '0' && *at <= '9'))
            *at = '_';
}

void hd_loop_free_kernels(hd_loop *loop)
{
    while (loop->kernels) {
        struct hd_loop_kernel *entry = loop->kernels;
        loop->kernels = entry->next;
        hd_kernel_release(entry->kernel);
        hd_label_release(entry->label);
        free(entry);
    }
    hd_loop_free_lifted(loop);
}

static hd_source source_of(const hd_loop *loop, const char *text)
{
    return (hd_source){text,
                       loop->name,
                       .optimize = !loop->unoptimized,
                       .fastmath = loop->fastmath,
                       .lineinfo = loop->lineinfo,
                       .relocatable = loop->routine && loop->routine->program->links,
                       .links = loop->links,
                       .link_count = loop->link_count};
}

static hd_status compile(const hd_loop *loop, struct hd_loop_kernel *made, hd_error *err)
{
    char *text;
    bool needs_faults;
    HD_TRY(hd_loop_source(loop, &made->kind, made->gpu, &text, &needs_faults, &made->label, err));
    hd_source source = source_of(loop, text);
    hd_status status = needs_faults ? hd_device_faults(made->device, &made->faults, err) : HD_OK;
    if (status == HD_OK)
        status = made->gpu == hd_device_is_gpu(made->device)
                     ? hd_kernel_get(made->device, &source, &made->kernel, err)
                     : hd_source_check_for_gpu(made->device, &source, err);
    free(text);
    return status;
}

static size_t size_of(const hd_plan_kind *kind)
{
    return kind->walk == HD_WALKS_ROWS ? sizeof *kind : offsetof(hd_plan_kind, rows);
}

/* The list only grows, so it is read without a lock. Threads that miss together each add an entry. */
static struct hd_loop_kernel *look_up(const hd_loop *loop, const hd_device *device, bool gpu,
                                      const hd_plan_kind *kind)
{
    struct hd_loop_kernel *entry = loop->kernels;
    while (entry &&
           (entry->device != device || entry->gpu != gpu || memcmp(&entry->kind, kind, size_of(kind)) != 0))
        entry = entry->next;
    return entry;
}

/* NULL if it fails. */
static const struct hd_loop_kernel *find_kernel(hd_loop *loop, hd_device *device, bool gpu,
                                                const hd_plan_kind *kind, hd_error *err)
{
    struct hd_loop_kernel *entry = look_up(loop, device, gpu, kind);
    if (entry)
        return entry;
    entry = calloc(1, sizeof *entry);
    if (!entry) {
        hd_fail(err, HD_ERR_MEMORY, "out of host memory");
        return NULL;
    }
    entry->device = device;
    entry->gpu = gpu;
    memcpy(&entry->kind, kind, size_of(kind));
    if (compile(loop, entry, err) != HD_OK) {
        hd_label_release(entry->label);
        free(entry);
        return NULL;
    }
    while (!atomic_compare_exchange_weak(&loop->kernels, &entry->next, entry)) {
    }
    return entry;
}

hd_status hd_plan_check(const hd_plan *plan, hd_loop *loop, hd_device *device, hd_error *err)
{
    return find_kernel(loop, device, true, &plan->kind, err) ? HD_OK : err->status;
}

enum { MOST_WORDS = 4 + 3 * HD_MAX_DIMS + HD_MAX_OPERANDS * (2 + HD_MAX_DIMS) + HD_MOST_SLOTS };

/* As the `plan` of src/prelude/loop.h. Returns its end. */
static uint64_t *write_parameter(const hd_plan *plan, void *faults, uint64_t *words)
{
    const hd_plan_kind *kind = &plan->kind;
    uint64_t *all_steps = words++,
             lanes = kind->walk == HD_WALKS_ELEMENTS && !hd_is_tiled(kind) ? kind->lanes : 1;
    *all_steps = 1;
    *words++ = (uint64_t)plan->share;
    for (int axis = 0; axis < kind->ndim; axis++) {
        uint64_t length = (uint64_t)plan->shape[axis];
        int side = axis - (kind->ndim - 2);
        uint64_t steps = hd_ceil_div(length + (side == 1 ? kind->skew : 0),
                                     side < 0 ? 1 : (side ? lanes : 1) << kind->tile_bits[side]);
        *all_steps *= steps;
        *words++ = length;
        *words++ = steps;
        *words++ = axis ? hd_ceil_div(1ULL << 63, steps) : 0;
    }
    for (int k = 0; k < plan->count; k++) {
        words[0] = (uintptr_t)plan->operands[k].data;
        words[1] = 0;
        if (kind->movements[k] == HD_MOVES_CONSTANT)
            memcpy(words, plan->operands[k].data, kind->sizes[k]);
        memcpy(words + 2, plan->operands[k].strides, kind->ndim * sizeof *words);
        words += 2 + kind->ndim;
    }
    *words++ = (uintptr_t)faults;
    memcpy(words, plan->extras, (size_t)plan->extra_count * sizeof *words);
    words[plan->extra_count] = 0;
    return words + plan->extra_count + 1;
}

/* Each operand is read once or written once, or both. */
static double estimate_traffic(const hd_plan *plan, const hd_loop *loop, const hd_view *operands)
{
    double bytes = 0;
    for (int k = 0; k < plan->count; k++) {
        bool reads =
            loop->routine ? loop->routine->program->arrays.at[k].loaded_bytes > 0 : k >= loop->output_count;
        hd_view distinct = hd_view_distinct(&operands[k]);
        bytes += (double)(hd_view_count(&distinct) * distinct.item_size) * (reads + hd_loop_writes(loop, k));
    }
    return bytes;
}

hd_status hd_plan_launch(const hd_plan *plan, hd_loop *loop, hd_stream *stream, const hd_view *operands,
                         hd_error *err)
{
    hd_device *device = hd_stream_device(stream);
    const struct hd_loop_kernel *entry =
        find_kernel(loop, device, hd_device_is_gpu(device), &plan->kind, err);
    if (!entry)
        return err->status;
    uint64_t words[MOST_WORDS];
    uint32_t size = (uint32_t)((char *)write_parameter(plan, entry->faults, words) - (char *)words);
    uint64_t blocks = hd_ceil_div(words[0], (uint64_t)plan->share);
    if (blocks > INT32_MAX)
        return hd_fail(err, HD_ERR_VALUE, "%llu elements are too many for one operation",
                       (unsigned long long)words[0]);
    uint32_t threads = plan->kind.walk == HD_WALKS_ROWS ? HD_ROWS_THREADS : HD_LOOP_THREADS;
    hd_launch_shape shape = {{(uint32_t)blocks, 1, 1}, {hd_device_is_gpu(device) ? threads : 1, 1, 1}, 0};
    if (!hd_stream_is_observed(stream))
        return hd_kernel_launch(entry->kernel, stream, &shape, (void *[]){words}, err);
    for (int k = 0; k < plan->count; k++)
        if (!operands[k].memory && plan->kind.movements[k] != HD_MOVES_CONSTANT &&
            hd_stream_recording(stream))
            return hd_fail(
                err, HD_ERR_CAPTURE,
                "a graph cannot reach this operand in the host's memory\n  hint: pass device arrays");
    hd_launch launch = {entry->kernel,
                        shape,
                        (void *[]){words},
                        1,
                        &size,
                        .charge = {entry->label, .bytes = estimate_traffic(plan, loop, operands)}};
    return hd_stream_launch(stream, &launch, err);
}

static bool is_full(const hd_loop *loop, const hd_device *device, bool gpu)
{
    int count = 0;
    for (const struct hd_loop_kernel *entry = loop->kernels; entry; entry = entry->next)
        count += entry->device == device && entry->gpu == gpu && entry->kind.rows.shaped;
    return count >= MOST_SHAPED_KERNELS;
}

static void make_plan(hd_plan *plan, const hd_loop *loop, const hd_device *device, const hd_view *operands,
                      uint32_t blank, bool gpu)
{
    if (!loop->by_rows) {
        hd_plan_elements(plan, loop, operands, blank, gpu);
        return;
    }
    hd_plan_rows(plan, loop, operands, blank, gpu, !loop->generic && !loop->any_length);
    if (plan->kind.rows.shaped && is_full(loop, device, gpu) && !look_up(loop, device, gpu, &plan->kind))
        hd_plan_rows(plan, loop, operands, blank, gpu, false);
}

static hd_status launch_walk(hd_loop *loop, hd_stream *stream, const hd_view *operands, uint32_t blank,
                             hd_error *err)
{
    hd_device *device = hd_stream_device(stream);
    bool gpu = hd_device_is_gpu(device);
    hd_plan plan;
    if (loop->checks_cuda && !gpu) {
        make_plan(&plan, loop, device, operands, blank, true);
        HD_TRY(hd_plan_check(&plan, loop, device, err));
    }
    make_plan(&plan, loop, device, operands, blank, gpu);
    return hd_plan_launch(&plan, loop, stream, operands, err);
}

hd_status hd_loop_launch(hd_loop *loop, hd_stream *stream, const hd_view *operands, uint32_t blank,
                         hd_error *err)
{
    bool launched;
    HD_TRY(hd_loop_launch_teams(loop, stream, operands, &launched, err));
    if (!launched)
        HD_TRY(launch_walk(loop, stream, operands, blank, err));
    for (int k = 0; k < loop->count; k++)
        if (operands[k].memory)
            hd_memory_used(operands[k].memory, stream);
    return HD_OK;
}
