#include "dispatch/variants.h"

#include "base/interrupt.h"
#include "dispatch/describe.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The caps on one device's variants, by their level of detail. Past a level's cap, a new launch gets the next
 * level: it loses its exact lengths, then takes the variant whose estimates are nearest, then loses its
 * shape, and at last gets the generic variant. */
typedef enum { WITH_LENGTHS, WITH_SHAPE, PLAIN } detail;
static const int most_variants[] = {[WITH_LENGTHS] = 6, [WITH_SHAPE] = 8, [PLAIN] = 8};

/* The oldest that fits, since that may use the most registers. */
static const hd_loaded_variant *find(const hd_variants *set, const hd_device *device, const uint8_t *facts,
                                     uint32_t threads)
{
    const hd_loaded_variant *variant = set->oldest;
    size_t size = (size_t)set->program->fact_bytes;
    while (variant && (variant->device != device || memcmp(variant->facts, facts, size) != 0 ||
                       threads > variant->most_threads))
        variant = variant->next;
    return variant;
}

static detail detail_of(const hd_program *program, const uint8_t *facts)
{
    return !hd_facts_have_shape(program, facts)    ? PLAIN
           : hd_facts_have_lengths(program, facts) ? WITH_LENGTHS
                                                   : WITH_SHAPE;
}

/* Whether `facts` are of this level, and it has no room for another variant. */
static bool is_full(const hd_variants *set, const hd_device *device, const uint8_t *facts, detail level)
{
    int count = 0;
    for (const hd_loaded_variant *variant = set->oldest; variant; variant = variant->next)
        count += variant->device == device && detail_of(set->program, variant->facts) == level;
    return detail_of(set->program, facts) == level && count >= most_variants[level];
}

static const hd_loaded_variant *find_nearest(const hd_variants *set, const hd_device *device,
                                             const uint8_t *facts, uint32_t threads)
{
    const hd_loaded_variant *nearest = NULL;
    int least = INT_MAX;
    for (const hd_loaded_variant *variant = set->oldest; variant; variant = variant->next) {
        int distance = hd_facts_distance(set->program, variant->facts, facts);
        if (variant->device == device && threads <= variant->most_threads && distance >= 0 &&
            distance < least) {
            nearest = variant;
            least = distance;
        }
    }
    return nearest;
}

/* For facts that no variant has. It leaves out of them what the caps allow no variant for. */
static const hd_loaded_variant *find_within_caps(const hd_variants *set, const hd_device *device,
                                                 uint8_t *facts, uint32_t threads)
{
    const hd_program *program = set->program;
    const hd_loaded_variant *variant = NULL;
    if (is_full(set, device, facts, WITH_LENGTHS)) {
        hd_facts_drop_lengths(program, facts);
        variant = find(set, device, facts, threads);
    }
    if (!variant && is_full(set, device, facts, WITH_SHAPE)) {
        variant = find_nearest(set, device, facts, threads);
        if (variant) {
            memcpy(facts, variant->facts, (size_t)program->fact_bytes);
            return variant;
        }
        hd_facts_drop_shape(program, facts);
        variant = find(set, device, facts, threads);
    }
    if (!variant && is_full(set, device, facts, PLAIN)) {
        memset(facts, 0, (size_t)program->fact_bytes);
        variant = find(set, device, facts, threads);
    }
    return variant;
}

const hd_loaded_variant *hd_variants_find(const hd_variants *set, const hd_device *device,
                                          const hd_launch_shape *shape, const uint64_t *slots, uint8_t *facts)
{
    const hd_program *program = set->program;
    uint32_t threads = hd_block_threads(shape);
    if (set->options.specialize)
        hd_facts_find(program, slots, shape->grid, shape->block, facts);
    else
        memset(facts, 0, (size_t)program->fact_bytes);
    if (set->options.specialize && (hd_device_is_gpu(device) || hd_trial.magnification))
        hd_facts_find_shape(program, slots, shape->grid, shape->block,
                            hd_trial.magnification ? hd_trial.magnification : 1, facts);
    const hd_loaded_variant *variant = find(set, device, facts, threads);
    return variant ? variant : find_within_caps(set, device, facts, threads);
}

/* UINT32_MAX where another variant would be of no use, or would override the user's own limits. The launch is
 * then refused if its block is too large. */
static uint32_t most_threads_of(const hd_variants *set, const hd_build *b, const hd_kernel *binary)
{
    hd_limits asked = set->options.limits;
    uint32_t most = hd_kernel_most_threads(binary);
    bool is_final = asked.most_threads || asked.most_registers || b->emitted.mapping.block[0] ||
                    most >= HD_MAX_BLOCK_THREADS || (int)most < b->options.limits.most_threads;
    return is_final ? UINT32_MAX : most;
}

/* Why passes that a profile's reader may expect did not run at all, or NULL. */
static const char *restraint_of(const hd_build *b)
{
    if (!b->options.specialize)
        return HD_UNOPTIMISED;
    if (!hd_device_is_gpu(b->device) || hd_facts_have_shape(b->program, b->facts))
        return NULL;
    return b->program->cooperative
               ? "the launch keeps its own blocks and threads, since it uses the grid group"
               : "the launch keeps its own blocks and threads, since it is small";
}

static void free_variant(hd_loaded_variant *variant)
{
    hd_kernel_release(variant->binary);
    hd_label_release(variant->label);
    free(variant->recipe);
    free(variant);
}

/* Fills in the parts that may fail. */
static hd_status equip(hd_loaded_variant *variant, const hd_build *b, hd_error *err)
{
    if (b->emitted.needs_faults)
        HD_TRY(hd_device_faults(b->device, &variant->faults, err));
    if (b->emitted.recipe) {
        variant->recipe = malloc(sizeof *variant->recipe);
        if (!variant->recipe)
            return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
        *variant->recipe = *b->emitted.recipe;
    }
    return hd_label_program(b->program, b->options.lifted ? HD_NOTE_UFUNC : HD_NOTE_KERNEL,
                            b->emitted.remarks, restraint_of(b), &variant->label, err);
}

static hd_status load_and_keep(hd_variants *set, hd_build *b, hd_error *err)
{
    hd_kernel *binary;
    HD_TRY(hd_build_load(b, &binary, err));
    size_t fact_bytes = (size_t)b->program->fact_bytes,
           slot_bytes = (size_t)b->emitted.slots.count * sizeof(int);
    hd_loaded_variant *variant = malloc(sizeof *variant + slot_bytes + fact_bytes);
    if (!variant) {
        hd_kernel_release(binary);
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    }
    *variant = (hd_loaded_variant){.device = b->device, .binary = binary};
    if (equip(variant, b, err) != HD_OK) {
        free_variant(variant);
        return err->status;
    }
    variant->most_threads = binary ? most_threads_of(set, b, binary) : UINT32_MAX;
    variant->mapping = b->emitted.mapping;
    variant->parameter_count = b->emitted.slots.count;
    variant->facts = memcpy((char *)variant->slots + slot_bytes, b->facts, fact_bytes);
    HD_EACH (slot, b->emitted.slots)
        variant->slots[slot_at] = slot;
    hd_loaded_variant *_Atomic *end = &set->oldest;
    while (*end)
        end = &(*end)->next;
    *end = variant;
    return HD_OK;
}

/* Not a lock, which a fork would leave held for ever, and which Ctrl-C could not interrupt. */
static hd_status become_builder(hd_variants *set, hd_error *err)
{
    while (atomic_exchange(&set->builder, getpid()) == getpid()) {
        usleep(1000);
        HD_TRY(hd_check_interrupts_if_due(err));
    }
    return HD_OK;
}

/* NVRTC is first left to take the registers that it likes. If the block then does not fit, it is told the
 * block's size, rounded up so that few variants come of it. */
hd_status hd_variants_add(hd_variants *set, hd_device *device, const uint8_t *facts, uint32_t threads,
                          const hd_link_input *links, int link_count, const hd_loaded_variant **variant,
                          hd_error *err)
{
    enum { BOUND_STEP = 128 };
    HD_TRY(become_builder(set, err));
    hd_status status = HD_OK;
    while (status == HD_OK && !(*variant = find(set, device, facts, threads))) {
        hd_build b = {set->program, set->options, facts, device, links, .link_count = link_count};
        if (find(set, device, facts, 0))
            b.options.limits.most_threads = (int)(threads + BOUND_STEP - 1) / BOUND_STEP * BOUND_STEP;
        status = load_and_keep(set, &b, err);
        hd_arena_free(&b.arena);
    }
    set->builder = 0;
    return status;
}

void hd_variants_free(hd_variants *set)
{
    while (set->oldest) {
        hd_loaded_variant *variant = set->oldest;
        set->oldest = variant->next;
        free_variant(variant);
    }
}
