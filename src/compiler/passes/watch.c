/* Prepares a checked kernel for its target.
 *
 * On the CPU the kernel tells the watcher (base/watch_abi.h) about its arrays, accesses and barriers:
 *
 *     before                     after
 *     declare tile               watch(SHARED, &tile, its size)
 *     x = a[i]                   if a overlaps a written array: watch(ACCESS, &a[i]);  x = a[i]
 *     tile[j] = x                watch(ACCESS, &tile[j], x);  tile[j] = x
 *     barrier                    watch(ARRIVE);  barrier;  watch(DEPART)
 *
 * On both targets a thread that waits gives up once any thread has failed, since it may be waiting for that
 * one.
 */
#include "compiler/passes/passes.h"

#include "base/watch_abi.h"
#include "compiler/passes/global_arrays.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_FILE = 200, LINE_BUCKETS = 4096 };

/* What the pass finds out about the whole kernel before it changes anything. */
typedef struct {
    bool gpu, watched;
    bool raises, yields, polls;
    bool has_barriers, has_shared_arrays, has_fences, has_grid_fences;
    bool has_acquirers; /* it uses the result of some atomic */
    hd_insts globals;   /* the declarations of the arrays in global memory */
    bool *used;         /* by id */
    bool *synchronises; /* by id: it is an atomic, or an access that serves as one */
} survey;

/* What changes as the pass goes. */
typedef struct {
    int site_count;
    hd_inst *written_arrays;
} progress;

typedef struct {
    survey survey;
    progress *progress;
} watching;

static bool is_barrier(const hd_inst *inst)
{
    return inst->op == HD_OP_BARRIER || inst->op == HD_OP_BARRIER_COUNT || inst->op == HD_OP_GRID_BARRIER;
}

static bool is_fence(const hd_inst *inst)
{
    return inst->op >= HD_OP_FENCE_BLOCK && inst->op <= HD_OP_FENCE_SYSTEM;
}

/* Marks the lines on which a waiting loop reads memory. It goes by lines, because CPython also copies a
 * loop's test to before the loop. A loop with a barrier in it is doing work, not just waiting. */
static void mark_polling_lines(const hd_function *f, const hd_ir_loop *loop, bool *lines)
{
    HD_EACH_IN_LOOP (inst, f, loop)
        if (hd_has(inst, HD_YIELDS) && inst->op != HD_OP_POLL)
            return;
    HD_EACH_IN_LOOP (inst, f, loop)
        lines[(unsigned)inst->place->line % LINE_BUCKETS] |= hd_has(inst, HD_READS);
}

static int by_source_order(const void *a, const void *b)
{
    return (*(hd_inst *const *)a)->source_order - (*(hd_inst *const *)b)->source_order;
}

/* The accesses, fences and waits, as the source has them. In the order of the blocks, the code before a
 * `break` would come after the rest of its loop, and so be parted from a fence just before it. */
static hd_insts events_in_source_order(hd_arena *arena, const hd_function *f)
{
    hd_insts events = {0};
    HD_EACH_INST (inst, f)
        if (hd_is_access(inst) || is_fence(inst) || hd_has(inst, HD_YIELDS))
            HD_PUSH(arena, events, inst);
    if (events.count)
        qsort(events.at, (size_t)events.count, sizeof(hd_inst *), by_source_order);
    return events;
}

/* Besides atomics and volatile accesses, programs signal with a plain store after a fence, and wait with a
 * plain load in a loop. Where a kernel has such a loop, a barrier may stand between the fence and the store,
 * as it does when one thread signals for its whole block. */
static void find_signals(hd_arena *arena, const hd_function *f, survey *s)
{
    bool *polling = HD_NEW(arena, bool, LINE_BUCKETS), fenced = false;
    HD_EACH_INST (inst, f)
        if (inst->op == HD_OP_POLL && inst->block->loop)
            mark_polling_lines(f, inst->block->loop, polling);
    hd_insts events = events_in_source_order(arena, f);
    HD_EACH (inst, events) {
        if (hd_is_access(inst)) {
            bool plain_signal =
                hd_has(inst, HD_WRITES) ? fenced : polling[(unsigned)inst->place->line % LINE_BUCKETS];
            s->synchronises[inst->id] = plain_signal || hd_has(inst, HD_SYNCS);
            s->has_acquirers |= s->synchronises[inst->id] && s->used[inst->id];
        }
        bool spends_fence = hd_has(inst, HD_WRITES | HD_YIELDS) && !(s->polls && is_barrier(inst));
        fenced = is_fence(inst) || (fenced && !spends_fence);
    }
}

static survey take_survey(hd_arena *arena, const hd_function *f, bool gpu)
{
    survey s = {.gpu = gpu,
                .used = HD_NEW(arena, bool, f->inst_count),
                .synchronises = HD_NEW(arena, bool, f->inst_count)};
    HD_EACH_INST (inst, f) {
        for (int i = 0; i < inst->count; i++)
            s.used[inst->args[i]->id] = true;
        s.raises |= inst->op == HD_OP_RAISE;
        s.yields |= hd_has(inst, HD_YIELDS);
        s.polls |= inst->op == HD_OP_POLL;
        s.has_barriers |= is_barrier(inst);
        s.has_shared_arrays |= inst->op == HD_OP_DECLARE && !hd_is_local(inst->args[0]);
        s.has_fences |= is_fence(inst);
        s.has_grid_fences |= is_fence(inst) && inst->op != HD_OP_FENCE_BLOCK;
        s.watched |=
            !gpu && (is_barrier(inst) || inst->op == HD_OP_DECLARE || inst->op == HD_OP_DECLARE_GLOBAL);
        if (inst->op == HD_OP_DECLARE_GLOBAL)
            HD_PUSH(arena, s.globals, inst);
    }
    find_signals(arena, f, &s);
    return s;
}

static const survey *survey_of(const hd_rewriter *r)
{
    return &((const watching *)r->rules.context)->survey;
}

static progress *progress_of(const hd_rewriter *r)
{
    return ((const watching *)r->rules.context)->progress;
}

static hd_inst *thread_number(hd_function *f)
{
    hd_inst *number = hd_unpinned(f, HD_OP_THREAD_INDEX, HD_I32, 2);
    for (int axis = 1; axis >= 0; axis--)
        number = hd_op2(
            f, HD_OP_ADD, hd_unpinned(f, HD_OP_THREAD_INDEX, HD_I32, (uint64_t)axis),
            hd_op2(f, HD_OP_MULTIPLY, number, hd_unpinned(f, HD_OP_BLOCK_DIM, HD_I32, (uint64_t)axis)));
    return number;
}

static const char *place_text(hd_arena *arena, const hd_place *place)
{
    size_t length = strlen(place->file), cut = length > LONGEST_FILE ? length - LONGEST_FILE : 0;
    return hd_format(arena, "File \"%s%s\", line %d, in %.80s", cut ? "..." : "", place->file + cut,
                     place->line, place->function);
}

/* One call of the watcher. Only `site` is required. */
typedef struct {
    const hd_watch_site *site;
    const uint32_t *shape;
    const char *name; /* of an array; any other site gets its place in the source */
    hd_inst *address, *value;
    hd_inst *condition;
} message;

/* Completes the site, and makes it a constant of the kernel. */
static hd_inst *site_constant(hd_rewriter *r, const hd_inst *old, message m)
{
    hd_arena *arena = r->to->arena;
    const char *text = m.name ? hd_format(arena, "%.100s", m.name) : place_text(arena, old->place);
    size_t shape_bytes = m.site->axes * sizeof(uint32_t),
           size = sizeof *m.site + shape_bytes + strlen(text) + 1;
    hd_watch_site *site = hd_alloc(arena, size);
    *site = *m.site;
    site->number = progress_of(r)->site_count++;
    site->position = old->source_order;
    site->enter = old->block->enter;
    site->leave = old->block->leave;
    site->latch = -1;
    for (const hd_ir_loop *loop = old->block->loop; loop; loop = loop->parent)
        site->latch = hd_terminator(loop->latch)->source_order;
    if (m.shape)
        memcpy(site->shape, m.shape, shape_bytes);
    memcpy(site->shape + site->axes, text, strlen(text) + 1);
    hd_constants bytes = {(const uint8_t *)site, .size = (int64_t)size};
    return hd_add(
        r->to,
        (hd_inst){.op = HD_OP_CONSTANTS, .type = HD_PTR, .data = hd_copy(arena, &bytes, sizeof bytes)});
}

static void tell(hd_rewriter *r, const hd_inst *old, message m)
{
    hd_function *f = r->to;
    hd_inst *site = site_constant(r, old, m);
    hd_inst *args[] = {m.condition ? m.condition : hd_integer(f, HD_BOOL, true), site,
                       m.address ? m.address : site,
                       m.value ? hd_convert(f, m.value, HD_U64) : hd_integer(f, HD_U64, 0), thread_number(f)};
    hd_add(f, (hd_inst){.op = HD_OP_WATCH, .type = HD_VOID, .count = HD_COUNT(args), .args = args});
}

/* A shared or a local array. Dynamic shared memory has no storage of its own, and no shape. */
static void tell_of_array(hd_rewriter *r, const hd_inst *old)
{
    const hd_declaration *declared = old->data;
    const hd_storage *storage = old->args[0]->op == HD_OP_STORAGE ? old->args[0]->data : NULL;
    hd_watch_site site = {.event = hd_is_local(old->args[0]) ? HD_WATCH_LOCAL : HD_WATCH_SHARED,
                          .threads_overlap = survey_of(r)->yields,
                          .item_size = storage ? (uint32_t)declared->item_size : 0,
                          .axes = storage ? (uint32_t)declared->axes : 0};
    hd_inst *bytes = storage ? hd_integer(r->to, HD_I64, storage->count * hd_scalars[storage->element].size)
                             : hd_unpinned(r->to, HD_OP_DYNAMIC_BYTES, HD_I32, 0);
    tell(r, old,
         (message){.site = &site, declared->shape, declared->name, hd_mapped(r, old->args[0]), bytes});
}

static hd_inst *is_first_of_launch(hd_function *f)
{
    hd_inst *indices = thread_number(f);
    for (uint64_t axis = 0; axis < 3; axis++)
        indices = hd_op2(f, HD_OP_OR, indices, hd_unpinned(f, HD_OP_BLOCK_INDEX, HD_I32, axis));
    return hd_op2(f, HD_OP_EQUAL, indices, hd_integer(f, HD_I32, 0));
}

static hd_inst *array_part(hd_function *f, const hd_array_use *use, int part)
{
    return hd_unpinned(f, HD_OP_PARAM, use->type->parts[part], (uint64_t)use->slot + (uint64_t)part);
}

static hd_inst *array_part_in_bytes(hd_function *f, const hd_array_use *use, int part)
{
    return hd_op2(f, HD_OP_MULTIPLY, array_part(f, use, part),
                  hd_integer(f, HD_I64, use->type->unaligned ? 1 : use->item_size));
}

static void tell_of_global_array(hd_rewriter *r, const hd_inst *old)
{
    hd_function *f = r->to;
    const hd_global_array *array = old->data;
    const hd_array_use *use = &array->use;
    bool has_shape = use->type->layout != HD_POINTER;
    hd_inst *first = is_first_of_launch(f), *bytes = array_part_in_bytes(f, use, HD_ARRAY_EXTENT);
    if (use->type->unaligned) /* its extent reaches only to the first byte of the last element */
        bytes = hd_select(f, hd_op2(f, HD_OP_EQUAL, bytes, hd_integer(f, HD_I64, 0)), bytes,
                          hd_op2(f, HD_OP_ADD, bytes, hd_integer(f, HD_I64, use->item_size - 1)));
    hd_watch_site site = {.event = HD_WATCH_GLOBAL,
                          .writes = use->written != NULL,
                          .item_size = has_shape ? (uint32_t)use->item_size : 0};
    tell(r, old,
         (message){.site = &site, NULL, array->name, array_part(f, use, HD_ARRAY_BASE), bytes, first});
    for (int axis = 0, axes = use->type->count; has_shape && axis < axes; axis++) {
        tell(r, old,
             (message){.site = &(hd_watch_site){.event = HD_WATCH_LENGTH},
                       .name = "",
                       .value = array_part(f, use, HD_ARRAY_SHAPE + axis),
                       .condition = first});
        tell(r, old,
             (message){.site = &(hd_watch_site){.event = HD_WATCH_STRIDE},
                       .name = "",
                       .value = array_part_in_bytes(f, use, HD_ARRAY_SHAPE + axes + axis),
                       .condition = first});
    }
    const hd_insts *globals = &survey_of(r)->globals;
    if (old == globals->at[globals->count - 1])
        progress_of(r)->written_arrays = hd_add(f, (hd_inst){.op = HD_OP_WRITTEN_ARRAYS, .type = HD_U64});
}

/* Which of the declared global arrays starts at `origin`, or -1. */
static int find_global(const survey *s, const hd_inst *origin)
{
    HD_EACH (declaration, s->globals)
        if (declaration->args[0] == origin)
            return declaration_at;
    return -1;
}

/* Only a launch knows whether an array that the kernel just reads is also passed as one that it writes. */
static hd_inst *overlaps_written_array(hd_rewriter *r, int array)
{
    hd_inst *bit = hd_integer(r->to, HD_U64, (int64_t)hd_watch_array_bit(array));
    return hd_op2(r->to, HD_OP_NOT_EQUAL, hd_op2(r->to, HD_OP_AND, progress_of(r)->written_arrays, bit),
                  hd_integer(r->to, HD_U64, 0));
}

/* A kernel with no fence and no waiting loop uses its atomics as mere counters, and they must not hide its
 * races. Only threads that share a block's memory are let off without a fence. */
static void describe_access(const survey *s, const hd_inst *access, hd_watch_site *site)
{
    bool atomic = s->synchronises[access->id], writes = hd_has(access, HD_WRITES);
    bool signals = atomic && s->has_acquirers && (s->has_fences || s->polls || s->has_shared_arrays);
    *site = (hd_watch_site){.event = HD_WATCH_ACCESS,
                            .reads = hd_has(access, HD_READS),
                            .writes = writes,
                            .atomic = atomic,
                            .acquires = signals && s->used[access->id],
                            .releases = signals && writes,
                            .releases_widely = s->has_grid_fences || s->polls,
                            .uses_result = s->used[access->id],
                            .size = (uint8_t)hd_scalars[hd_accessed_type(access)].size,
                            .array = find_global(s, hd_origin(hd_base(access)))};
}

static void tell_of_access(hd_rewriter *r, const hd_inst *old)
{
    const survey *s = survey_of(r);
    hd_watch_site site;
    describe_access(s, old, &site);
    hd_op origin = hd_origin(hd_base(old))->op;
    bool may_race = site.array >= 0 || (origin != HD_OP_PARAM && origin != HD_OP_CONSTANTS);
    if (!may_race && !site.acquires && !site.releases && !(site.writes && s->has_barriers))
        return;
    hd_inst **args = hd_mapped_model(r, old).args;
    hd_inst *parts[] = {args[HD_ACCESS_BASE], args[HD_ACCESS_OFFSET], args[HD_ACCESS_EXTENT],
                        hd_integer(r->to, HD_I64, hd_counts_bytes(old) ? 1 : site.size)};
    message m = {.site = &site};
    m.address = hd_add(r->to, (hd_inst){.op = HD_OP_ADDRESS, .type = HD_PTR, .count = 4, .args = parts});
    if (old->op == HD_OP_STORE)
        m.value = hd_reinterpret(r->to, args[HD_ACCESS_VALUE], hd_scalar_of('u', site.size));
    if (site.array >= 0 && !((const hd_global_array *)s->globals.at[site.array]->data)->use.written)
        m.condition = overlaps_written_array(r, site.array);
    tell(r, old, m);
}

static void give_up_after_fault(hd_function *f)
{
    static const hd_raise giving_up = {"RuntimeError", "stopped waiting, since another thread had failed",
                                       true};
    hd_block *failed = hd_block_new(f), *passed = hd_block_new(f);
    hd_branch(f, hd_add(f, (hd_inst){.op = HD_OP_FAULTED, .type = HD_BOOL}), failed, passed);
    hd_block_start(f, failed);
    hd_add(f, (hd_inst){.op = HD_OP_RAISE, .type = HD_VOID, .data = &giving_up});
    hd_block_start(f, passed);
}

static hd_inst *rebuild_wait(hd_rewriter *r, const hd_inst *old)
{
    const survey *s = survey_of(r);
    bool of_warp = hd_has(old, HD_MEETS) && old->op != HD_OP_ACTIVE_LANES;
    bool told = s->watched && (of_warp || is_barrier(old));
    bool gives_up = s->raises && (old->op == HD_OP_POLL || old->op == HD_OP_GRID_BARRIER);
    hd_inst model = hd_mapped_model(r, old);
    if (gives_up && s->gpu && old->op == HD_OP_GRID_BARRIER)
        model.op = HD_OP_GRID_BARRIER_OR_FAULT;
    hd_watch_site arrival = {.event = of_warp ? HD_WATCH_WARP_ARRIVE : HD_WATCH_ARRIVE};
    hd_watch_site departure = {.event = of_warp                         ? HD_WATCH_WARP_DEPART
                                        : old->op == HD_OP_GRID_BARRIER ? HD_WATCH_GRID_DEPART
                                                                        : HD_WATCH_DEPART};
    if (told)
        tell(r, old, (message){.site = &arrival});
    hd_inst *wait = hd_add(r->to, model);
    if (told)
        tell(r, old, (message){.site = &departure, .value = of_warp ? model.args[0] : NULL});
    if (gives_up)
        give_up_after_fault(r->to);
    return wait;
}

static hd_inst *instrument(hd_rewriter *r, const hd_inst *old)
{
    bool watched = survey_of(r)->watched;
    if (hd_has(old, HD_YIELDS))
        return rebuild_wait(r, old);
    if (watched && old->op == HD_OP_DECLARE)
        tell_of_array(r, old);
    else if (watched && old->op == HD_OP_DECLARE_GLOBAL)
        tell_of_global_array(r, old);
    else if (watched && old->op == HD_OP_EXPOSE)
        tell(r, old,
             (message){.site = &(hd_watch_site){.event = HD_WATCH_EXPOSE},
                       .address = hd_mapped(r, old->args[0])});
    else if (watched && hd_is_access(old))
        tell_of_access(r, old);
    /* A declaration has no C text, so any constant takes its place. */
    bool declares = old->op == HD_OP_DECLARE || old->op == HD_OP_DECLARE_GLOBAL;
    return declares ? hd_integer(r->to, HD_BOOL, false) : NULL;
}

hd_function *hd_add_watches(hd_kernel_plan *plan)
{
    watching context = {take_survey(plan->arena, plan->f, plan->gpu), &(progress){0}};
    return hd_rewrite(plan->arena, plan->f, (hd_rewrite_rules){instrument, .context = &context});
}
