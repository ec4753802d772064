/* Finds the accesses to a shared array whose elements no other thread reaches until the next barrier. Their
 * gradients need no atomics.
 *
 *     if t < half:                   Each thread has its own s[t] and its own s[t + half]. Nor can the second
 * be s[t] += s[t + half]        another thread's first, since that is stored, which would be a race.
 *     cuda.syncthreads()
 */
#include "compiler/analysis/affine.h"
#include "compiler/analysis/control.h"
#include "compiler/grad/survey.h"

enum { MOST_ACCESSES = 100 };

typedef struct {
    const hd_survey *s;
    const bool *varies;
    bool *after, *before; /* by id: reached from the access without passing a barrier, either way */
} search;

/* The axis for which `index` is the thread's index plus something that the block has in common, or -1. Two
 * threads must not reach one element, one of them counting from the end. */
static int axis_followed(const search *q, const hd_inst *index)
{
    if (index->op != HD_OP_WRAP_INDEX || !hd_is_const(index->args[1]))
        return -1;
    hd_affine sum = hd_find_affine(index->args[0], NULL);
    int axis = -1;
    for (const hd_term *term = sum.terms; term < sum.terms + sum.count; term++) {
        if (!q->varies[term->value->id] && !term->times)
            continue;
        if (axis >= 0 || term->times || term->coefficient != 1 || hd_thread_index_axis(term->value) < 0)
            return -1;
        axis = hd_thread_index_axis(term->value);
    }
    bool is_natural = sum.count == 1 && sum.constant >= 0;
    return is_natural || q->s->launch.block_threads <= index->args[1]->number ? axis : -1;
}

static bool differs_between_threads(const search *q, const hd_inst *access)
{
    hd_affine offset = hd_find_affine(hd_offset(access), NULL);
    int axes = 0;
    for (const hd_term *term = offset.terms; term < offset.terms + offset.count; term++) {
        int axis = term->times || !term->coefficient ? -1 : axis_followed(q, term->value);
        if (axis < 0 && (term->times || q->varies[term->value->id]))
            return false;
        axes |= axis < 0 ? 0 : 1 << axis;
    }
    return !(q->s->launch.axes & ~axes);
}

static int place_in_block(const hd_inst *inst)
{
    int at = 0;
    while (inst->block->insts.at[at] != inst)
        at++;
    return at;
}

static void go_forward(search *q, const hd_block *block, int at)
{
    for (; at < block->insts.count; at++) {
        const hd_inst *inst = block->insts.at[at];
        if (q->after[inst->id] || hd_is_block_barrier(inst))
            return;
        q->after[inst->id] = true;
    }
    for (int side = 0; side < block->next_count; side++)
        go_forward(q, block->next[side], 0);
}

/* Where threads part, those on the other side run at the same time. */
static void go_back(search *q, const hd_block *block, int at)
{
    for (; at >= 0; at--) {
        const hd_inst *inst = block->insts.at[at];
        if (q->before[inst->id] || hd_is_block_barrier(inst))
            return;
        q->before[inst->id] = true;
        if (inst->op == HD_OP_BRANCH && q->varies[hd_condition(inst)->id])
            go_forward(q, block, at);
    }
    HD_EACH (pred, block->preds)
        go_back(q, pred, pred->insts.count - 1);
}

/* Whether a thread does both at one go, and to the same element. */
static bool go_together(const hd_inst *a, const hd_inst *b)
{
    if (hd_offset(a) != hd_offset(b) || a->block != b->block)
        return false;
    int first = place_in_block(a), second = place_in_block(b);
    for (int at = first < second ? first : second; at < first || at < second; at++)
        if (hd_has(a->block->insts.at[at], HD_YIELDS))
            return false;
    return true;
}

static bool is_stored_too(const hd_region *region, const hd_inst *load)
{
    HD_EACH (other, region->accesses)
        if (other->op == HD_OP_STORE && go_together(load, other))
            return true;
    return false;
}

static bool never_moves(const hd_inst *access)
{
    bool steady = true;
    for (const hd_ir_loop *loop = access->block->loop; loop; loop = loop->parent)
        steady &= hd_is_invariant(loop, hd_offset(access));
    return steady;
}

/* Several threads may load an element, or store one value in it. But a load and a store would be a race. */
static bool may_share_element(const hd_region *region, const hd_inst *access, const hd_inst *other)
{
    if (hd_offset(other) == hd_offset(access) &&
        (never_moves(access) || (other != access && go_together(access, other))))
        return false;
    bool writes = access->op == HD_OP_STORE || is_stored_too(region, access);
    return writes ? other->op == HD_OP_STORE : other->op == HD_OP_LOAD && !is_stored_too(region, other);
}

static bool is_alone(search *q, hd_arena *arena, const hd_region *region, const hd_inst *access)
{
    if (!differs_between_threads(q, access))
        return false;
    q->after = HD_NEW(arena, bool, q->s->f->inst_count);
    q->before = HD_NEW(arena, bool, q->s->f->inst_count);
    go_forward(q, access->block, place_in_block(access) + 1);
    bool repeats = q->after[access->id];
    go_back(q, access->block, place_in_block(access) - 1);
    HD_EACH (other, region->accesses) {
        bool is_concurrent = other == access ? repeats : q->after[other->id] || q->before[other->id];
        if (is_concurrent && may_share_element(region, access, other))
            return false;
    }
    return true;
}

static bool is_plain_shared_array(const hd_region *region)
{
    bool plain = region->base->op == HD_OP_STORAGE && hd_is_shared(region->base) && region->has_floats &&
                 !region->exposed && region->accesses.count <= MOST_ACCESSES;
    HD_EACH (access, region->accesses)
        plain = plain && (access->op == HD_OP_LOAD || access->op == HD_OP_STORE) &&
                hd_base(access) == region->base && !hd_counts_bytes(access) &&
                hd_accessed_type(access) == hd_accessed_type(region->accesses.at[0]);
    return plain;
}

const bool *hd_find_lone_accesses(hd_arena *arena, const hd_survey *s)
{
    bool *alone = HD_NEW(arena, bool, s->f->inst_count), has_phases = s->divergent && !s->has_ragged_barriers;
    HD_EACH_INST (inst, s->f)
        has_phases &= inst->op != HD_OP_TWIN && inst->op != HD_OP_WARP_BARRIER;
    if (!has_phases || s->signal)
        return alone;
    search q = {s, .varies = hd_find_divergent_values(arena, s->f, s->divergent)};
    HD_EACH (region, s->regions)
        if (is_plain_shared_array(region))
            HD_EACH (access, region->accesses)
                alone[access->id] = is_alone(&q, arena, region, access);
    return alone;
}
