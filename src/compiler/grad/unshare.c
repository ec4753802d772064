/* Takes out the shared arrays that only cache what each thread could compute itself.
 *
 *     tile[ty, tx] = a[row, start + tx]
 *     cuda.syncthreads()                       ->      for k in range(16):
 *     for k in range(16):                                  total += a[row, start + k] * ...
 *         total += tile[ty, k] * ...
 *
 * The gradient of such a tile would take an atomic for each load. Without it the threads are just points of a
 * grid, whose backward pass can run in stages. A load becomes the code that leads to the store, as run by the
 * thread whose index is the load's.
 */
#include "compiler/analysis/affine.h"
#include "compiler/analysis/control.h"
#include "compiler/grad/survey.h"
#include "compiler/passes/gpu/layout.h"

#include <stdlib.h>

/* Where the value of one load comes from. */
typedef struct {
    hd_insts stores;
    const hd_block *first; /* every thread passes from here to the barrier, and stores on its way */
    const hd_inst *barrier;
    const hd_inst *indices[3]; /* of the thread that stores; NULL where it may be the loading one's */
} source;

typedef struct {
    hd_kernel_plan *plan;
    const bool *divergent;
    const bool *varies; /* by id: among a block's threads */
    source *sources;
    hd_region_copy whole;
    /* For the load that is being replaced. */
    const source *source;
    hd_variable value;
} unsharer;

static bool is_shared_access(const hd_inst *inst)
{
    return hd_is_access(inst) && hd_is_shared(hd_origin(hd_base(inst)));
}

static bool is_repeatable(const unsharer *u, const hd_inst *inst)
{
    return (!hd_has(inst, ~HD_UNPINNED) && inst->op != HD_OP_LANE) ||
           (inst->op == HD_OP_LOAD && hd_is_read_only(u->plan, inst));
}

static bool lies_on_way(const source *s, const hd_block *block)
{
    return block && s->first->id <= block->id && block->id <= s->barrier->block->id;
}

/* Whether one thread can compute what `value` is in another. */
static bool is_portable(const unsharer *u, const source *s, const hd_inst *value, bool *seen)
{
    if (seen[value->id] || !u->varies[value->id])
        return true;
    seen[value->id] = true;
    bool portable = is_repeatable(u, value) &&
                    (value->op != HD_OP_PHI || (lies_on_way(s, value->block) && value->block != s->first));
    for (int i = 0; portable && i < value->count; i++)
        portable = is_portable(u, s, value->args[i], seen);
    return portable;
}

static int thread_axis_of(const hd_inst *index)
{
    return hd_thread_index_axis(index->op == HD_OP_WRAP_INDEX ? index->args[0] : index);
}

/* Returns false unless each of the store's indices is the thread's, and the load has one to match. */
static bool match_indices(source *s, const hd_affine *stored, const hd_affine *loaded)
{
    int matched = 0;
    for (const hd_term *own = stored->terms; own < stored->terms + stored->count; own++)
        for (const hd_term *other = loaded->terms; other < loaded->terms + loaded->count; other++) {
            int axis = thread_axis_of(own->value);
            if (axis < 0 || own->times || other->times || own->coefficient != other->coefficient ||
                other->value->op != HD_OP_WRAP_INDEX || matched >> axis & 1)
                continue;
            s->indices[axis] = thread_axis_of(other->value) == axis ? NULL : other->value;
            matched |= 1 << axis;
        }
    return __builtin_popcount((unsigned)matched) == stored->count && stored->count == loaded->count;
}

/* A store with another constant fills another part of each thread's item. */
static bool find_stores(const unsharer *u, const hd_inst *load, source *s)
{
    hd_affine loaded = hd_find_affine(hd_offset(load), NULL), first = {0};
    HD_EACH_INST (inst, u->plan->f) {
        if (inst->op != HD_OP_STORE || hd_base(inst) != hd_base(load))
            continue;
        hd_affine stored = hd_find_affine(hd_offset(inst), NULL);
        first = first.count ? first : stored;
        bool fits = stored.count && hd_have_same_terms(&stored, &first) && match_indices(s, &stored, &loaded);
        for (int i = 0; i < stored.count; i++)
            fits &= llabs(stored.constant - loaded.constant) < stored.terms[i].coefficient;
        if (!fits || hd_accessed_type(inst) != load->type)
            return false;
        if (stored.constant == loaded.constant)
            HD_PUSH(u->plan->arena, s->stores, inst);
    }
    return s->stores.count;
}

static const hd_inst *barrier_after(const hd_function *f, const hd_inst *store)
{
    bool has_passed = false;
    HD_EACH_INST (inst, f) {
        if (has_passed && inst->op == HD_OP_BARRIER)
            return inst;
        has_passed |= inst == store;
    }
    return NULL;
}

static bool always_stores(const unsharer *u, const source *s)
{
    const hd_function *f = u->plan->f;
    bool *has_stored = HD_NEW(u->plan->arena, bool, f->blocks.count);
    HD_EACH (store, s->stores)
        has_stored[store->block->id] = true;
    for (int id = s->first->id + 1; id <= s->barrier->block->id; id++) {
        bool on_entry = true;
        HD_EACH (pred, f->blocks.at[id]->preds)
            on_entry &= has_stored[pred->id];
        has_stored[id] |= on_entry;
    }
    return has_stored[s->barrier->block->id];
}

static bool is_plain_way(const unsharer *u, const source *s)
{
    bool *seen = HD_NEW(u->plan->arena, bool, u->plan->f->inst_count), plain = !s->first->is_header;
    for (int id = s->first->id; id < s->barrier->block->id; id++) {
        const hd_block *block = u->plan->f->blocks.at[id];
        plain &= block->next_count && hd_dominates(s->first, block);
        for (int side = 0; side < block->next_count; side++)
            plain &= lies_on_way(s, block->next[side]) && !block->next[side]->is_header;
        plain =
            plain && (block->next_count == 1 || is_portable(u, s, hd_condition(hd_terminator(block)), seen));
    }
    HD_EACH (store, s->stores)
        plain = plain && is_portable(u, s, hd_stored(store), seen);
    return plain && always_stores(u, s);
}

/* A tile that is read only once, as in a transposition, is as cheap backwards as forwards. */
static bool find_source(const unsharer *u, const hd_inst *load, source *s)
{
    if (load->op != HD_OP_LOAD || !find_stores(u, load, s))
        return false;
    s->barrier = barrier_after(u->plan->f, s->stores.at[s->stores.count - 1]);
    const hd_block *met = s->barrier ? s->barrier->block : NULL;
    if (!met || !hd_dominates(met, load->block) || load->block->loop == met->loop ||
        (met->loop && !hd_in_loop(met->loop, load->block)))
        return false;
    for (s->first = met; s->first && s->first->loop == met->loop; s->first = s->first->dominator) {
        if (hd_dominates(s->first, s->stores.at[0]->block) && is_plain_way(u, s))
            return true;
        if (!s->first->preds.count)
            break;
    }
    return false;
}

/* The last block in which a thread may still come to a barrier; or NULL if some threads may miss one, or if
 * they meet in other ways. */
static const hd_block *find_last_meeting(const unsharer *u)
{
    const hd_block *last = NULL;
    HD_EACH_INST (inst, u->plan->f) {
        if (inst->op != HD_OP_BARRIER) {
            if (inst->op == HD_OP_RAISE ||
                (hd_has(inst, HD_ACTS) && !hd_has(inst, HD_ENDS) && !hd_is_access(inst)))
                return NULL;
            continue;
        }
        if (u->divergent[inst->block->id])
            return NULL;
        last = inst->block;
        for (const hd_ir_loop *loop = last->loop; loop; loop = loop->parent)
            last = loop->latch;
    }
    return last;
}

/* Whether the barriers order nothing but the shared arrays, and every load of those has a source. */
static bool find_sources(unsharer *u)
{
    const hd_block *last = find_last_meeting(u);
    bool found = last;
    HD_EACH_INST (inst, u->plan->f)
        if (found && is_shared_access(inst))
            found = hd_base(inst)->op == HD_OP_STORAGE && !hd_counts_bytes(inst) &&
                    (inst->op == HD_OP_STORE || find_source(u, inst, &u->sources[inst->id]));
        else if (found && hd_is_access(inst) && inst->block->id <= last->id)
            found = is_repeatable(u, inst) || hd_is_local(hd_base(inst));
    return found;
}

static hd_inst *nothing(hd_function *f, const hd_inst *old)
{
    return hd_integer(f, old->type == HD_VOID ? HD_BOOL : old->type, 0);
}

/* What is made before the way is made again if it differs between threads. */
static hd_inst *run_as_other_thread(const hd_region_copy *c, const hd_inst *old, int instance)
{
    const unsharer *u = c->context;
    const hd_inst *index = old->op == HD_OP_THREAD_INDEX ? u->source->indices[old->number] : NULL;
    if (index)
        return hd_convert(c->to, hd_copied(&u->whole, index, 0), HD_I32);
    HD_EACH (store, u->source->stores)
        if (store == old)
            hd_set(c->to, u->value, hd_copied(c, hd_stored(old), 0));
    bool is_on_way = lies_on_way(u->source, old->block) && old->op != HD_OP_PHI;
    if (!is_on_way && !u->varies[old->id])
        return hd_copied(&u->whole, old, 0);
    return is_repeatable(u, old) && old->op != HD_OP_PHI ? NULL : nothing(c->to, old);
}

static bool stop_at_barrier(const hd_region_copy *c, const hd_block *old)
{
    const unsharer *u = c->context;
    if (old == u->source->barrier->block)
        hd_jump(c->to, c->end);
    return old != u->source->barrier->block;
}

static hd_block *end_after_barrier(const hd_region_copy *c, const hd_block *old, int side)
{
    const unsharer *u = c->context;
    return old == u->source->barrier->block ? c->end : NULL;
}

/* An item that no thread of the block has stored counts as 0. */
static hd_inst *compute_load(unsharer *u, const hd_inst *load)
{
    static const hd_copy_rules rules = {
        .replace = run_as_other_thread, .before_branch = stop_at_barrier, .divert = end_after_barrier};
    hd_function *f = u->whole.to;
    u->source = &u->sources[load->id];
    u->value = hd_variable_new(f, nothing(f, load));
    hd_region_copy c = {f, u->plan->f, 1, hd_block_new(f), &rules, .context = u};
    hd_start_copy(&c);
    for (int axis = 0; axis < 3; axis++)
        if (u->source->indices[axis]) {
            hd_inst *index = hd_copied(&u->whole, u->source->indices[axis], 0);
            hd_inst *threads = hd_unpinned(f, HD_OP_BLOCK_DIM, HD_I32, (uint64_t)axis);
            hd_require(f, hd_op2(f, HD_OP_LESS, index, hd_convert(f, threads, index->type)), c.end);
        }
    hd_copy_from(&c, u->source->first);
    hd_block_start(f, c.end);
    return hd_get(f, u->value);
}

static hd_inst *replace(const hd_region_copy *c, const hd_inst *old, int instance)
{
    if (is_shared_access(old) && old->op == HD_OP_LOAD)
        return compute_load(c->context, old);
    return is_shared_access(old) || old->op == HD_OP_BARRIER ? nothing(c->to, old) : NULL;
}

static bool has_tiles(const hd_function *f)
{
    HD_EACH_INST (inst, f)
        if (is_shared_access(inst) && inst->block->loop)
            return true;
    return false;
}

hd_function *hd_unshare(hd_kernel_plan *plan)
{
    static const hd_copy_rules rules = {.replace = replace};
    const hd_function *old = plan->f;
    if (!has_tiles(old) || plan->program->marked)
        return NULL;
    const bool *divergent = hd_find_divergent_blocks(plan->arena, old);
    unsharer u = {plan, divergent, hd_find_divergent_values(plan->arena, old, divergent),
                  .sources = HD_NEW(plan->arena, source, old->inst_count)};
    if (!find_sources(&u))
        return NULL;
    hd_function *f = hd_begin_function(plan->arena, old);
    u.whole = (hd_region_copy){f, old, 1, hd_block_new(f), &rules, .context = &u};
    hd_start_copy(&u.whole);
    hd_copy_whole(&u.whole);
    hd_block_start(f, u.whole.end);
    plan->f = plan->own = hd_end_function(f);
    plan->f = plan->own = hd_prune(plan);
    hd_function *promoted = hd_promote_variables(plan);
    plan->f = plan->own = promoted ? promoted : plan->own;
    return hd_tidy(plan);
}
