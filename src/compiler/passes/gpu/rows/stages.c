/* Sorts the nodes of an hd_turn into stages; see turn.h.
 *
 * An array that the loop writes keeps its accesses in order, and so with the owner, unless one of these
 * holds:
 *
 *     out[k] = 2 * out[k]              Each turn has an element of its own.
 *     out[k] = out[k - 1] + a[k]       The same, once the load has become a state.
 *     cuda.atomic.add(out, j, x)       All are atomics of one kind, whose results are unused.
 */
#include "compiler/passes/gpu/rows/turn.h"

/* Those that each turn makes to the same array. */
static hd_insts accesses_like(hd_turn *t, const hd_inst *access)
{
    hd_insts found = {0};
    HD_EACH_INST (node, t->f)
        if (hd_is_access(node) && hd_node_of(t, node)->on_turn &&
            hd_origin(hd_base(node)) == hd_origin(hd_base(access)))
            HD_PUSH(t->f->arena, found, node);
    return found;
}

static bool is_unguarded(hd_turn *t, const hd_inst *access)
{
    return hd_is_constant(hd_node_of(t, access)->guard, true);
}

static bool are_alike(const hd_inst *a, const hd_inst *b)
{
    return hd_base(a) == hd_base(b) && hd_accessed_type(a) == hd_accessed_type(b) && !hd_counts_bytes(a) &&
           !hd_counts_bytes(b);
}

/* Whether `load` reads what `store` wrote in the turn before. */
static bool reads_previous(hd_turn *t, const hd_inst *load, const hd_inst *store)
{
    hd_inst *stride = hd_stride_of(t, hd_offset(load), false);
    return load->op == HD_OP_LOAD && store->op == HD_OP_STORE && are_alike(load, store) && stride &&
           stride == hd_stride_of(t, hd_offset(store), false) && is_unguarded(t, load) &&
           is_unguarded(t, store) && !hd_base(load)->block &&
           hd_in_turn(t, hd_offset(load), 1) == hd_in_turn(t, hd_offset(store), 0);
}

static void turn_into_state(hd_turn *t, hd_inst *load, const hd_inst *store)
{
    hd_node *info = hd_node_of(t, load);
    hd_inst *start = hd_load_item(t->f, hd_memory_of(load), hd_in_turn(t, hd_offset(load), 0));
    *hd_node_of(t, start) = (hd_node){info->old, info->guard, .on_row = true, .on_load = true};
    load->op = HD_OP_PHI;
    load->count = 0;
    info->old = info->guard = NULL;
    HD_PUSH(t->f->arena, t->states, ((hd_state){.value = load, .start = start, .next = hd_stored(store)}));
}

/* This needs `store` to be the last access to its array, and the only one that writes. */
static void carry_previous(hd_turn *t, const hd_inst *store)
{
    hd_insts accesses = accesses_like(t, store);
    HD_EACH (access, accesses)
        if (access_at < accesses.count - 1 ? access->op != HD_OP_LOAD : access != store)
            return;
    HD_EACH (access, accesses)
        if (reads_previous(t, access, store))
            turn_into_state(t, access, store);
}

/* Whether all reach one element, which no other turn reaches, and the loads come first. */
static bool have_own_element(hd_turn *t, hd_insts accesses)
{
    const hd_inst *first = accesses.at[0];
    hd_inst *stride = hd_stride_of(t, hd_offset(first), false);
    if (!stride || hd_is_constant(stride, 0) || hd_base(first)->block)
        return false;
    /* Under a guard, an offset with a long stride might overflow and come round to an element again. */
    bool stored = false, is_short = hd_is_short_stride(stride);
    HD_EACH (access, accesses) {
        stored |= access->op == HD_OP_STORE;
        if (access->op != (stored ? HD_OP_STORE : HD_OP_LOAD) || !are_alike(access, first) ||
            hd_offset(access) != hd_offset(first) || !(is_short || is_unguarded(t, access)))
            return false;
    }
    if (hd_node_of(t, stride)->on_load)
        return false;
    hd_rely_on(t, hd_op2(t->f, HD_OP_NOT_EQUAL, stride, hd_integer(t->f, stride->type, 0)));
    return true;
}

/* Those that stay on one element are better left to the owner, since a warp's lanes would queue for it. */
static bool commute(hd_turn *t, hd_insts accesses, const int *uses)
{
    hd_op op = accesses.at[0]->op;
    bool commutes = op >= HD_OP_ATOMIC_ADD && op <= HD_OP_ATOMIC_NANMAX;
    HD_EACH (access, accesses)
        commutes &= access->op == op && are_alike(access, accesses.at[0]) &&
                    hd_node_of(t, hd_offset(access))->on_turn && !uses[hd_node_of(t, access)->old->id];
    return commutes;
}

static void release_accesses(const hd_kernel_plan *plan, hd_turn *t)
{
    const int *uses = hd_count_uses(plan->arena, plan->f);
    HD_EACH (effect, t->effects) {
        const hd_inst *old = hd_node_of(t, effect)->old;
        if (!hd_node_of(t, effect)->ordered || !hd_is_unaliased(plan, old) ||
            hd_is_local(hd_origin(hd_base(old))))
            continue;
        carry_previous(t, effect);
        hd_insts accesses = accesses_like(t, effect);
        if (accesses.count && (have_own_element(t, accesses) || commute(t, accesses, uses)))
            HD_EACH (access, accesses)
                hd_node_of(t, access)->ordered = false;
    }
}

static void mark_used(hd_turn *t, const hd_inst *node)
{
    if (hd_node_of(t, node)->used)
        return;
    hd_node_of(t, node)->used = true;
    for (int i = 0; i < hd_need_count(t, node); i++)
        mark_used(t, hd_need(t, node, i));
}

static void mark_serial(hd_turn *t, const hd_inst *node)
{
    if (hd_stage_of(t, node) != HD_LATE)
        return;
    hd_node_of(t, node)->stage = HD_SERIAL;
    for (int i = 0; i < hd_need_count(t, node); i++)
        mark_serial(t, hd_need(t, node, i));
}

static hd_stage earliest_stage(hd_turn *t, const hd_inst *node)
{
    bool waits = hd_node_of(t, node)->ordered;
    for (int i = 0; i < hd_need_count(t, node); i++)
        waits |= hd_stage_of(t, hd_need(t, node, i)) >= HD_SERIAL;
    return waits ? HD_LATE : hd_node_of(t, node)->on_turn ? HD_EARLY : HD_FIXED;
}

/* The late stage loads again what it needs, so no store may come before it. */
static void delay_effects(hd_turn *t)
{
    bool late = false;
    HD_EACH (effect, t->effects)
        late |= hd_stage_of(t, effect) == HD_LATE;
    HD_EACH (effect, t->effects)
        if (late && hd_stage_of(t, effect) == HD_EARLY)
            hd_node_of(t, effect)->stage = HD_LATE;
}

/* Whether the owner would load an element that another thread has overwritten by then. */
static bool loads_too_late(hd_turn *t)
{
    HD_EACH (effect, t->effects)
        HD_EACH (access, accesses_like(t, effect))
            if (hd_stage_of(t, effect) == HD_EARLY && hd_stage_of(t, access) >= HD_SERIAL)
                return true;
    return false;
}

bool hd_sort_into_stages(const hd_kernel_plan *plan, hd_turn *t)
{
    release_accesses(plan, t);
    HD_EACH_INST (node, t->f)
        hd_node_of(t, node)->stage = earliest_stage(t, node);
    HD_EACH (state, t->states) {
        mark_used(t, state.next);
        mark_used(t, state.start);
        mark_serial(t, state.next);
    }
    HD_EACH (effect, t->effects)
        mark_used(t, effect);
    HD_EACH_INST (node, t->f)
        if (hd_node_of(t, node)->ordered) {
            mark_used(t, node);
            mark_serial(t, node);
        }
    delay_effects(t);
    return !loads_too_late(t);
}
