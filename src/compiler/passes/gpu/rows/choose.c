/* Measures one loop, and chooses whether and how a team shares it.
 *
 *     total += a[row, k]        A row: scattered as written, but not along the turns.
 *     total += a[k, col]        A column: shared only if there are too few threads to keep the memory busy.
 */
#include "compiler/passes/gpu/rows/rows.h"

enum {
    /* In a shorter row, what one turn brings into the cache serves the others before it is evicted. Stores
     * have no such help. */
    SHORTEST_ROW = 24,
    SHORTEST_HEAVY_ROW = 28,
    SHORTEST_STORED_ROW = 8,
    SHORTEST_PADDED_ROW = 64,
    SHORTEST_JOINED_ROW = 256, /* in a shorter one, joining the parts takes longer than the turns would */
    MOST_GUARDED_COST = 32,    /* more, under a rare condition, would cost more than scattered loads do */
    /* NVRTC keeps a row this short in registers, if an outer loop goes over it again and again. */
    LONGEST_HELD_ROW = 32,
    /* Up to this many turns, too many lanes would idle if uneven rows were padded to one length. Longer rows
     * would leave too few owners with turns in each piece. */
    LONGEST_END_TO_END = 64,
    /* End to end, only a few owners have turns in each piece. So they must be quick, and there must be enough
     * rows for a warp to take 32. */
    MOST_END_TO_END_LATENCY = 40,
    MOST_LIGHT_END_TO_END_LATENCY = 16,
    FEWEST_END_TO_END_ROWS = 32,
    /* With no more threads than this on a multiprocessor, even coalesced loads leave the bus idle. */
    STARVING_ROWS = 256,
    SHORTEST_STARVING_ROW = 128,
    IDLING_ROWS = 64 /* and with these, its arithmetic units */
};

/* The offset that picks the element. That of a record's or a complex number's part is a constant within it.
 */
static hd_inst *offset_of_element(const hd_inst *access)
{
    while (hd_is_const(hd_offset(access)) && hd_base(access)->op == HD_OP_ADDRESS)
        access = hd_base(access);
    return hd_offset(access);
}

/* The least distance between the elements that a warp's lanes would reach. */
static hd_distance distance_across(const hd_row_finder *m, const hd_inst *access)
{
    hd_distance least = HD_ANYWHERE;
    for (int axis = 0; axis < 3; axis++) {
        hd_distance distance = m->variation.along[axis][offset_of_element(access)->id].distance;
        least = m->axes >> axis & 1 && distance < least ? distance : least;
    }
    return least;
}

static bool is_near_in_turns(hd_turn *t, const hd_inst *node)
{
    return hd_is_short_stride(hd_stride_of(t, offset_of_element(node), true));
}

/* How far apart neighbouring threads load what `value` depends on. It is STILL if they load nothing for it.
 */
static hd_distance distance_of_source(const hd_row_finder *m, const hd_inst *value, int depth)
{
    if (value->op == HD_OP_LOAD)
        return distance_across(m, value);
    hd_distance most = HD_STILL;
    for (int i = 0; depth && i < value->count; i++) {
        hd_distance distance = distance_of_source(m, value->args[i], depth - 1);
        most = distance > most ? distance : most;
    }
    return most;
}

/* Threads that look their rows up, as a particle does those of the cells around it, may well share them.
 * Their loads are then cheap as they are, and the size of the arrays says little about the trips. */
static void guess_uneven_trips(const hd_row_finder *m, const hd_turn *t, hd_loop_profile *p)
{
    enum { DEEPEST_SOURCE = 5, SHORTEST_LOOKED_UP_ROW = 32 };
    bool looked_up = false;
    HD_EACH_IN_LOOP (inst, m->plan->f, t->loop) {
        if (inst->op != HD_OP_BRANCH || !hd_is_exit(t->loop, inst->block))
            continue;
        for (int axis = 0; axis < 3; axis++) {
            hd_variation test = m->variation.along[axis][hd_condition(inst)->id];
            p->uneven |= test.varies && test.on_data;
        }
        looked_up |= distance_of_source(m, hd_condition(inst), DEEPEST_SOURCE) == HD_ANYWHERE;
    }
    int64_t about = m->plan->assumed->about_row;
    if (!p->trips && !(looked_up && (t->loop->parent || about < SHORTEST_LOOKED_UP_ROW)))
        p->trips = about;
}

static int latency_of(const hd_inst *node)
{
    enum { USUAL = 4, FLOAT64 = 12, MEMORY = 400 };
    return hd_has(node, HD_READS) ? MEMORY : hd_cost_of(node) * (node->type == HD_F64 ? FLOAT64 : USUAL);
}

static hd_loop_profile measure(const hd_row_finder *m, hd_turn *t)
{
    hd_loop_profile p = {.trips = t->about_trips};
    HD_EACH_INST (node, t->f) {
        const hd_node *info = hd_node_of(t, node);
        if (!info->used || info->stage == HD_FIXED || node->op == HD_OP_PHI)
            continue;
        *(info->stage == HD_SERIAL ? &p.serial_cost : &p.parallel_cost) += hd_cost_of(node);
        p.latency += info->stage == HD_SERIAL ? latency_of(node) : 0;
        p.stores |= node->op == HD_OP_STORE && info->stage != HD_SERIAL;
        if (node->op == HD_OP_LOAD && info->stage == HD_EARLY && info->on_row)
            p.loaded_bytes += hd_scalars[node->type].size;
    }
    guess_uneven_trips(m, t, &p);
    return p;
}

/* What the team would gain on one access, in halves of a scattered one. */
static int gain_on(const hd_row_finder *m, hd_turn *t, const hd_inst *node)
{
    hd_distance across = distance_across(m, hd_node_of(t, node)->old);
    if (!hd_is_shared_access(t, node)) /* it stays as it is, with fewer threads to hide it */
        return -(across >= HD_FAR);
    const hd_inst *guard = hd_node_of(t, node)->guard;
    if (guard && guard->op == HD_OP_EQUAL && hd_node_of(t, guard)->on_turn) /* it seldom happens */
        return 0;
    if (is_near_in_turns(t, node))
        return 2 * (across >= HD_FAR);
    /* What all threads have in common, a thread of the team still loads once for several rows. */
    return across == HD_NEAR ? -2 : -(across == HD_STILL);
}

/* Finds an access that is scattered as written but not along the turns, if the loop gains on the whole. */
static const hd_inst *find_row(const hd_row_finder *m, hd_turn *t)
{
    const hd_inst *row = NULL;
    int total = 0;
    HD_EACH_INST (node, t->f) {
        bool counts = hd_is_access(node) && hd_node_of(t, node)->used && hd_stage_of(t, node) != HD_FIXED;
        int gain = counts ? gain_on(m, t, node) : 0;
        row = !row && gain > 0 ? hd_node_of(t, node)->old : row;
        total += gain;
    }
    return total > 0 ? row : NULL;
}

/* Whether `value` goes through the same values each time that the loop around `loop` enters it. */
static bool repeats(const hd_ir_loop *loop, const hd_inst *value)
{
    if (!hd_in_loop(loop, value->block))
        return hd_is_invariant(loop->parent, value);
    if (value->op == HD_OP_PHI)
        return value->block == loop->header && repeats(loop, value->args[HD_ENTERING]);
    bool same = true;
    for (int i = 0; same && i < value->count; i++)
        same = repeats(loop, value->args[i]);
    return same;
}

static bool is_held(const hd_ir_loop *loop, const hd_inst *access)
{
    hd_counted_loop counted;
    return loop->parent && hd_find_counted_loop(loop, &counted) && counted.trips >= 0 &&
           counted.trips <= LONGEST_HELD_ROW && repeats(loop, access);
}

/* Finds a load that is coalesced as written. One that all threads have in common will do, if they are very
 * few and most of their work need not wait for earlier turns. */
static const hd_inst *find_column(const hd_row_finder *m, hd_turn *t, const hd_loop_profile *p)
{
    bool idles = hd_threads_at_once(m->plan) <= IDLING_ROWS && p->parallel_cost >= 4 * p->serial_cost;
    HD_EACH_INST (node, t->f) {
        if (!hd_is_shared_access(t, node) || node->op != HD_OP_LOAD)
            continue;
        const hd_inst *old = hd_node_of(t, node)->old;
        if (idles || (!is_near_in_turns(t, node) && distance_across(m, old) == HD_NEAR))
            return old;
    }
    return NULL;
}

/* Says why a thread is left to walk its row alone, if the kernel's author could do something about it. */
static void remark_on_obstacle(const hd_row_finder *m, const hd_ir_loop *loop)
{
    const hd_variation *turns = hd_vary_in_loop(m->plan->arena, m->plan->f, loop);
    const hd_inst *row = NULL, *search = NULL;
    HD_EACH_IN_LOOP (inst, m->plan->f, loop) {
        if (hd_is_access(inst) && distance_across(m, inst) >= HD_FAR &&
            turns[offset_of_element(inst)->id].distance == HD_NEAR)
            row = inst;
        hd_variation test = turns[(inst->op == HD_OP_BRANCH ? hd_condition(inst) : inst)->id];
        if (inst->op == HD_OP_BRANCH && hd_is_exit(loop, inst->block) && test.varies && test.on_data)
            search = inst;
    }
    if (row && (search || !hd_is_unaliased(m->plan, row)))
        hd_remark_missed(m->plan, (search ? search : row)->place,
                         "each thread loads its own row of %s, since %s",
                         hd_array_name(m->plan, hd_base(row)),
                         search ? "the loop may end at any item" : "that array may overlap another");
}

/* A length of 16 puts a warp's loads into few of the cache's banks. On short packed rows, each warp decides
 * for itself. */
static bool is_long_enough(const hd_loop_profile *p)
{
    enum { BANKED_ROW = 16 };
    if (p->stores || p->uneven)
        return p->trips >= (p->stores || p->packed ? SHORTEST_STORED_ROW : SHORTEST_PADDED_ROW);
    return p->trips >= (p->latency > HD_HEAVY_LATENCY ? SHORTEST_HEAVY_ROW : SHORTEST_ROW) ||
           p->trips == BANKED_ROW;
}

static bool choose_sharing(const hd_row_finder *m, const hd_ir_loop *old, hd_shared_loop *loop)
{
    hd_turn *t = loop->turn = hd_flatten_turn(m->plan, old);
    if (!t || t->guarded_cost > MOST_GUARDED_COST || !hd_sort_into_stages(m->plan, t))
        return false;
    hd_loop_profile *p = &loop->profile;
    int64_t at_once = hd_threads_at_once(m->plan);
    *p = measure(m, t);
    p->reason = find_row(m, t);
    p->packed = p->reason && p->uneven && distance_across(m, p->reason) == HD_ANYWHERE;
    p->reason = is_long_enough(p) ? p->reason : NULL;
    if (!p->reason && p->trips >= SHORTEST_STARVING_ROW && at_once <= STARVING_ROWS)
        loop->by_columns = (p->reason = find_column(m, t, p)) != NULL;
    if (!p->reason || is_held(old, p->reason))
        return false;
    if (p->packed && p->trips <= LONGEST_END_TO_END && !loop->by_columns &&
        at_once >= FEWEST_END_TO_END_ROWS) {
        loop->sharing = HD_END_TO_END;
        return p->latency <= (hd_is_light(p) ? MOST_LIGHT_END_TO_END_LATENCY : MOST_END_TO_END_LATENCY);
    }
    bool may_spread = !t->states.count || p->trips >= SHORTEST_JOINED_ROW;
    loop->sharing = may_spread && hd_find_joins(t, m->plan->fastmath) ? HD_SPREAD : HD_IN_PIECES;
    return true;
}

bool hd_choose_sharing(const hd_row_finder *m, const hd_ir_loop *old, hd_shared_loop *loop)
{
    bool shared = choose_sharing(m, old, loop);
    if (!shared && old->innermost && hd_estimate_trips(m->plan->assumed, old) >= SHORTEST_ROW)
        remark_on_obstacle(m, old);
    return shared;
}
