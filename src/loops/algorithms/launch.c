/* Launches a walk: finds its kernel, and writes its parameter. */
#include "base/thread_pool.h"
#include "loops/algorithms/algorithm.h"
#include "runtime/cuda_source.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_ROOM = 64 };

struct hd_walk_kernel {
    hd_device *device;
    bool gpu; /* on the CPU, an entry for a GPU only records that its text compiled */
    hd_walk_kind kind;
    uint64_t aligned;
    hd_kernel *kernel;
    hd_label *label;
    void *faults;
    struct hd_walk_kernel *next;
};

/* The `plan` of src/prelude/algorithm.h. */
typedef struct {
    int64_t count, other_count, words[HD_WALK_WORDS], lengths[HD_MOST_ROLES];
    void *faults, *stop;
    uint64_t slots[HD_MOST_RUN_SLOTS];
} parameter;

static void free_entry(struct hd_walk_kernel *entry)
{
    if (entry->kernel)
        hd_kernel_release(entry->kernel);
    hd_label_release(entry->label);
    free(entry);
}

void hd_algorithm_free_kernels(hd_typed_algorithm *typed)
{
    while (typed->kernels) {
        struct hd_walk_kernel *entry = typed->kernels;
        typed->kernels = entry->next;
        free_entry(entry);
    }
}

/* Only wide accesses gain by alignment, so other walks keep to one kernel. */
static uint64_t find_aligned(const hd_run *run, const hd_walk_kind *kind)
{
    uint64_t aligned = 0;
    for (int k = 0; run->gpu && kind->lanes > 1 && k < run->typed->arrays.count && k < 64; k++)
        aligned |= (uint64_t)hd_run_is_wide(run, k) << k;
    return aligned;
}

static bool is_same_kind(const hd_walk_kind *a, const hd_walk_kind *b)
{
    return a->name == b->name && a->variant == b->variant && a->lanes == b->lanes && a->rounds == b->rounds &&
           a->threads == b->threads && a->blocks == b->blocks &&
           memcmp((const void *)a->texts, (const void *)b->texts, sizeof a->texts) == 0;
}

static hd_status compile(const hd_run *run, struct hd_walk_kernel *entry, hd_error *err)
{
    const hd_typed_algorithm *typed = run->typed;
    char *text, name[NAME_ROOM];
    snprintf(name, sizeof name, "heddle_%s", entry->kind.name);
    HD_TRY(hd_label_new(&(hd_note){HD_NOTE_KERNEL, entry->kind.name, .file = ""}, 1, &entry->label, err));
    HD_TRY(hd_device_faults(entry->device, &entry->faults, err));
    HD_TRY(hd_walk_source(typed, &entry->kind, entry->aligned, entry->gpu, &text, err));
    hd_source source = {text, name, .optimize = true, .links = typed->links, .link_count = typed->link_count};
    for (int role = 0; role < typed->algorithm->role_count; role++)
        source.relocatable |= typed->roles[role].functor && typed->roles[role].functor->program->links;
    hd_status status = run->only_compiles ? hd_source_check_for_gpu(entry->device, &source, err)
                                          : hd_kernel_get(entry->device, &source, &entry->kernel, err);
    free(text);
    return status;
}

/* The list only grows, so it is read without a lock. */
static const struct hd_walk_kernel *look_up(const hd_run *run, const hd_walk_kind *kind)
{
    const hd_device *device = hd_stream_device(run->stream);
    uint64_t aligned = find_aligned(run, kind);
    for (const struct hd_walk_kernel *entry = run->typed->kernels; entry; entry = entry->next)
        if (entry->device == device && entry->gpu == run->gpu && entry->aligned == aligned &&
            is_same_kind(&entry->kind, kind))
            return entry;
    return NULL;
}

/* Threads that miss together each add an entry. It returns NULL if it fails. */
static const struct hd_walk_kernel *find_kernel(const hd_run *run, const hd_walk_kind *kind, hd_error *err)
{
    const struct hd_walk_kernel *found = look_up(run, kind);
    if (found)
        return found;
    struct hd_walk_kernel *entry = malloc(sizeof *entry);
    if (!entry) {
        hd_fail(err, HD_ERR_MEMORY, "out of host memory");
        return NULL;
    }
    *entry = (struct hd_walk_kernel){hd_stream_device(run->stream), run->gpu, *kind,
                                     .aligned = find_aligned(run, kind)};
    if (compile(run, entry, err) != HD_OK) {
        free_entry(entry);
        return NULL;
    }
    while (!atomic_compare_exchange_weak(&run->typed->kernels, &entry->next, entry)) {
    }
    return entry;
}

typedef struct {
    const hd_run *run;
    const hd_walk_kind *kinds;
    hd_error *errors;
} compiling;

static void compile_kinds(const void *context, uint64_t first, uint64_t end, char *scratch)
{
    const compiling *c = context;
    for (uint64_t at = first; at < end; at++)
        if (find_kernel(c->run, &c->kinds[at], &c->errors[at]))
            c->errors[at].status = HD_OK;
}

hd_status hd_run_compile(const hd_run *run, const hd_walk_kind *kinds, int count, hd_error *err)
{
    int missing = 0;
    for (int at = 0; at < count; at++)
        missing += !look_up(run, &kinds[at]);
    /* Another thread could not tell that this one is capturing, and might spoil that by waiting for the
     * device. */
    hd_device *device = hd_stream_device(run->stream);
    if (missing < 2 || hd_device_may_be_captured(device))
        return HD_OK;
    hd_error errors[count];
    hd_job job = {compile_kinds, &(compiling){run, kinds, errors}, (uint64_t)count, .threads = missing};
    hd_status status = hd_job_run(&job, err);
    if (status != HD_OK)
        return status;
    for (int at = 0; at < count; at++)
        if (errors[at].status != HD_OK && status != HD_ERR_HOST) { /* whose exception is pending */
            *err = errors[at];
            status = err->status;
        }
    return status;
}

hd_status hd_run_launch(hd_run *run, const hd_walk_kind *kind, int64_t blocks,
                        const int64_t words[HD_WALK_WORDS], hd_error *err)
{
    if (!blocks)
        return HD_OK;
    if (blocks > INT32_MAX)
        return hd_fail(err, HD_ERR_VALUE, "%lld items are too many for one call", (long long)run->count);
    const struct hd_walk_kernel *entry = find_kernel(run, kind, err);
    if (!entry || run->only_compiles)
        return entry ? HD_OK : err->status;

    parameter plan;
    plan.count = run->count;
    plan.other_count = run->other_count;
    plan.faults = entry->faults;
    plan.stop = NULL;
    size_t slot_bytes = (size_t)run->typed->slot_count * sizeof *plan.slots;
    memcpy(plan.words, words, sizeof plan.words);
    memcpy(plan.lengths, run->lengths, sizeof plan.lengths);
    memcpy(plan.slots, run->slots, slot_bytes);
    hd_launch_shape shape = {
        {(uint32_t)blocks, 1, 1}, {run->gpu ? (uint32_t)kind->threads : 1, 1, 1}, kind->shared_bytes};
    if (!hd_stream_is_observed(run->stream))
        return hd_kernel_launch(entry->kernel, run->stream, &shape, (void *[]){&plan}, err);
    uint32_t size = (uint32_t)(offsetof(parameter, slots) + slot_bytes);
    hd_launch launch = {
        entry->kernel, shape, (void *[]){&plan}, 1, &size, .charge = {entry->label, .bytes = run->traffic}};
    run->traffic = 0;
    return hd_stream_launch(run->stream, &launch, err);
}
