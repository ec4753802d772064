/* Prepares a checked kernel for its target.
 *
 * On the CPU it tells the backend of its arrays, accesses and barriers (base/watch_abi.h). On both, a
 * thread that waits gives up once any has failed, since it may be waiting for that one.
 */
#include "compiler/passes/passes.h"

#include "base/watch_abi.h"

#include <string.h>

enum { LONGEST_FILE = 200, LINE_BUCKETS = 4096 };

typedef struct {
    bool gpu, raises, watched;
    bool barriers, yields, acquirers;
    int smallest_access;
    int *position; /* by id, as are the next two */
    bool *used, *synchronises;
    int *loop_end; /* by block */
} survey;

static bool is_access(const hd_inst *inst)
{
    return hd_ops[inst->op].rule == HD_ACCESS && inst->op != HD_OP_ADDRESS;
}

static bool is_barrier(const hd_inst *inst)
{
    return inst->op == HD_OP_BARRIER || inst->op == HD_OP_BARRIER_COUNT || inst->op == HD_OP_GRID_BARRIER;
}

static bool is_fence(const hd_inst *inst)
{
    return inst->op >= HD_OP_FENCE_BLOCK && inst->op <= HD_OP_FENCE_SYSTEM;
}

/* Whether it may be in a shared or a local array. */
static bool may_be_declared(const hd_inst *access)
{
    const hd_inst *base = access->args[0];
    while (base->op == HD_OP_ADDRESS)
        base = base->args[0];
    return base->op != HD_OP_PARAM && base->op != HD_OP_CONSTANTS;
}

static int size_of(const hd_inst *access)
{
    return hd_scalars[access->type == HD_VOID ? access->args[3]->type : access->type].size;
}

/* By line, since CPython also copies a loop's test to before the loop. */
static void mark_polling_lines(const hd_function *f, const hd_block *header, bool *lines)
{
    for (int id = header->id; id <= header->loop_end; id++)
        HD_EACH (inst, f->blocks.at[id]->insts)
            if (hd_has(inst, HD_YIELDS) && inst->op != HD_OP_POLL)
                return;
    for (int id = header->id; id <= header->loop_end; id++)
        HD_EACH (inst, f->blocks.at[id]->insts)
            lines[(unsigned)inst->place->line % LINE_BUCKETS] |= hd_has(inst, HD_READS);
}

/* Besides atomics and volatile accesses, programs signal with a plain store after a fence, and wait with a
 * plain load in a loop that has one. */
static void find_signals(hd_arena *arena, const hd_function *f, survey *s)
{
    bool *polling = HD_NEW(arena, bool, LINE_BUCKETS), fenced = false;
    HD_EACH_INST (inst, f)
        if (inst->op == HD_OP_POLL)
            mark_polling_lines(f, inst->block, polling);
    HD_EACH_INST (inst, f) {
        if (is_access(inst)) {
            bool plain_signal =
                hd_has(inst, HD_WRITES) ? fenced : polling[(unsigned)inst->place->line % LINE_BUCKETS];
            s->synchronises[inst->id] = plain_signal || hd_has(inst, HD_SYNCS);
            s->acquirers |= s->synchronises[inst->id] && s->used[inst->id];
        }
        fenced = is_fence(inst) || (fenced && !hd_has(inst, HD_WRITES | HD_YIELDS));
    }
}

static survey take_survey(hd_arena *arena, const hd_function *f, bool gpu)
{
    survey s = {gpu,
                .smallest_access = sizeof(uint64_t),
                .position = HD_NEW(arena, int, f->inst_count),
                .used = HD_NEW(arena, bool, f->inst_count),
                .synchronises = HD_NEW(arena, bool, f->inst_count),
                .loop_end = HD_NEW(arena, int, f->blocks.count)};
    int count = 0, last_block = -1;
    HD_EACH_INST (inst, f) {
        s.position[inst->id] = count++;
        for (int i = 0; i < inst->count; i++)
            s.used[inst->args[i]->id] = true;
        s.raises |= inst->op == HD_OP_RAISE;
        s.barriers |= is_barrier(inst);
        s.yields |= hd_has(inst, HD_YIELDS);
        s.watched |= !gpu && (is_barrier(inst) || inst->op == HD_OP_DECLARE);
        if (is_access(inst) && may_be_declared(inst) && (inst->number || size_of(inst) < s.smallest_access))
            s.smallest_access = inst->number ? 1 : size_of(inst);
    }
    HD_EACH (block, f->blocks) {
        last_block = block->loop_end > last_block ? block->loop_end : last_block;
        s.loop_end[block->id] =
            last_block < block->id ? -1 : s.position[hd_terminator(f->blocks.at[last_block])->id];
    }
    find_signals(arena, f, &s);
    return s;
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

/* `address` and `value` may be NULL. */
static void tell(hd_rewriter *r, const hd_inst *old, const hd_watch_site *model, hd_inst *address,
                 hd_inst *value)
{
    const survey *s = r->pass.context;
    hd_function *f = r->to;
    const hd_declaration *declared = old->op == HD_OP_DECLARE ? old->data : NULL;
    const char *text =
        declared ? hd_format(f->arena, "%.100s", declared->name) : place_text(f->arena, old->place);
    size_t shape_bytes = model->axes * sizeof(uint32_t),
           size = sizeof *model + shape_bytes + strlen(text) + 1;
    hd_watch_site *site = hd_alloc(f->arena, size);
    *site = *model;
    site->position = s->position[old->id];
    site->enter = old->block->enter;
    site->leave = old->block->leave;
    site->loop_end = s->loop_end[old->block->id];
    if (declared)
        memcpy(site->shape, declared->shape, shape_bytes);
    memcpy(site->shape + site->axes, text, strlen(text) + 1);

    hd_constants bytes = {(const uint8_t *)site, .size = (int64_t)size};
    hd_inst *pointer = hd_add(
        f, (hd_inst){.op = HD_OP_CONSTANTS, .type = HD_PTR, .data = hd_copy(f->arena, &bytes, sizeof bytes)});
    hd_inst *args[] = {pointer, address ? address : pointer,
                       value ? hd_convert(f, value, HD_U64) : hd_integer(f, HD_U64, 0), thread_number(f)};
    hd_add(f, (hd_inst){.op = HD_OP_WATCH, .type = HD_VOID, .count = HD_COUNT(args), .args = args});
}

static void tell_of_array(hd_rewriter *r, const hd_inst *old)
{
    const survey *s = r->pass.context;
    const hd_declaration *declared = old->data;
    const hd_storage *storage = old->args[0]->op == HD_OP_STORAGE ? old->args[0]->data : NULL;
    hd_watch_site site = {storage && !storage->shared ? HD_WATCH_LOCAL : HD_WATCH_SHARED,
                          .threads_overlap = s->yields, .size = (uint8_t)s->smallest_access,
                          .item_size = storage ? (uint32_t)declared->item_size : 0,
                          .axes = storage ? (uint32_t)declared->axes : 0};
    hd_inst *bytes = storage ? hd_integer(r->to, HD_I64, storage->count * hd_scalars[storage->element].size)
                             : hd_unpinned(r->to, HD_OP_DYNAMIC_BYTES, HD_I32, 0);
    tell(r, old, &site, hd_mapped(r, old->args[0]), bytes);
}

static void tell_of_access(hd_rewriter *r, const hd_inst *old)
{
    const survey *s = r->pass.context;
    bool atomic = s->synchronises[old->id], writes = hd_has(old, HD_WRITES);
    hd_watch_site site = {HD_WATCH_ACCESS,
                          .reads = hd_has(old, HD_READS),
                          .writes = writes,
                          .atomic = atomic,
                          .acquires = atomic && s->used[old->id],
                          .releases = atomic && writes && s->acquirers,
                          .size = (uint8_t)size_of(old)};
    if (!may_be_declared(old) && !site.acquires && !site.releases && !(writes && s->barriers))
        return;
    hd_inst **args = hd_mapped_model(r, old).args;
    hd_inst *parts[] = {args[0], args[1], args[2], hd_integer(r->to, HD_I64, old->number ? 1 : site.size)};
    hd_inst *address =
        hd_add(r->to, (hd_inst){.op = HD_OP_ADDRESS, .type = HD_PTR, .count = 4, .args = parts});
    tell(r, old, &site, address,
         old->op == HD_OP_STORE ? hd_reinterpret(r->to, args[3], hd_scalar_of('u', site.size)) : NULL);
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
    const survey *s = r->pass.context;
    bool of_warp = hd_has(old, HD_MEETS) && old->op != HD_OP_ACTIVE_LANES;
    bool told = s->watched && (of_warp || is_barrier(old));
    bool gives_up = s->raises && (old->op == HD_OP_POLL || old->op == HD_OP_GRID_BARRIER);
    hd_inst model = hd_mapped_model(r, old);
    if (gives_up && s->gpu && old->op == HD_OP_GRID_BARRIER)
        model.op = HD_OP_GRID_BARRIER_OR_FAULT;
    if (told)
        tell(r, old, &(hd_watch_site){.event = of_warp ? HD_WATCH_WARP_ARRIVE : HD_WATCH_ARRIVE}, NULL, NULL);
    hd_inst *wait = hd_add(r->to, model);
    if (told)
        tell(r, old, &(hd_watch_site){.event = of_warp ? HD_WATCH_WARP_DEPART : HD_WATCH_DEPART}, NULL,
             of_warp ? model.args[0] : NULL);
    if (gives_up)
        give_up_after_fault(r->to);
    return wait;
}

static hd_inst *instrument(hd_rewriter *r, const hd_inst *old)
{
    const survey *s = r->pass.context;
    if (hd_has(old, HD_YIELDS))
        return rebuild_wait(r, old);
    if (s->watched && old->op == HD_OP_DECLARE)
        tell_of_array(r, old);
    else if (s->watched && old->op == HD_OP_EXPOSE)
        tell(r, old, &(hd_watch_site){.event = HD_WATCH_EXPOSE}, hd_mapped(r, old->args[0]), NULL);
    else if (s->watched && is_access(old))
        tell_of_access(r, old);
    return old->op == HD_OP_DECLARE ? hd_integer(r->to, HD_BOOL, false) : NULL;
}

hd_function *hd_add_watches(hd_arena *arena, const hd_function *f, bool gpu)
{
    survey s = take_survey(arena, f, gpu);
    return hd_rewrite(arena, f, (hd_pass){"adding watches", instrument, .context = &s});
}
