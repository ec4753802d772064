/* Has other threads load the long row that a thread walks, while that thread still adds in order.
 *
 *     row = cuda.grid(1)                       128 threads take 32 rows, and 64 columns at a time:
 *     for k in range(n):                ->         all: tile[r, c] = a[r, c] * x[c], with c along a warp
 *         total += a[row, k] * x[k]                one thread for each row: total += tile[r, c], in order
 *
 * As written, each lane of a warp touches a different cache line, and few loads are in flight. This file
 * chooses the loops for which sharing pays. turn.h splits one into stages, shape.c sizes the team, and team.c
 * writes it.
 */
#include "compiler/passes/gpu/rows/rows.h"

#include "compiler/analysis/variation.h"

enum {
    /* In a shorter row, what one turn brings into the cache serves the others before it is evicted. */
    SHORTEST_ROW = 16,
    SHORTEST_UNEVEN_ROW = 8,
    /* With no more threads than this on a multiprocessor, even coalesced loads leave the bus idle. */
    STARVING_ROWS = 256,
    IDLING_ROWS = 64,
    SHORTEST_STARVING_ROW = 128,
    UNKNOWN_TRIPS = 8
};

typedef struct {
    hd_kernel_plan *plan;
    hd_grid_variation variation;
    int axes; /* a mask of those that could run along a warp if no loop were shared */
} choosing;

/* The offset that picks the element. That of a record's or a complex number's part is a constant within it. */
static hd_inst *offset_of_element(const hd_inst *access)
{
    while (hd_is_const(hd_offset(access)) && hd_base(access)->op == HD_OP_ADDRESS)
        access = hd_base(access);
    return hd_offset(access);
}

/* The least distance between the elements that a warp's lanes would reach. */
static hd_distance distance_across(const choosing *m, const hd_inst *access)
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
static hd_distance distance_of_source(const choosing *m, const hd_inst *value, int depth)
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
static void guess_uneven_trips(const choosing *m, const hd_turn *t, hd_loop_profile *p)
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

static hd_loop_profile measure(const choosing *m, hd_turn *t)
{
    hd_loop_profile p = {.trips = t->about_trips};
    HD_EACH_INST (node, t->f) {
        const hd_node *info = hd_node_of(t, node);
        if (!info->used || info->stage == HD_FIXED || node->op == HD_OP_PHI)
            continue;
        *(info->stage == HD_SERIAL ? &p.serial_cost : &p.parallel_cost) += hd_cost_of(node);
        p.waits |= info->stage == HD_SERIAL && hd_has(node, HD_READS);
        if (node->op == HD_OP_LOAD && info->stage == HD_EARLY && info->on_row)
            p.loaded_bytes += hd_scalars[node->type].size;
    }
    guess_uneven_trips(m, t, &p);
    return p;
}

/* Finds an access that is scattered as written, but not along the turns. The accesses that would be the other
 * way round must be fewer. */
static const hd_inst *find_row(const choosing *m, hd_turn *t)
{
    const hd_inst *row = NULL;
    int gain = 0;
    HD_EACH_INST (node, t->f) {
        if (!hd_is_shared_access(t, node))
            continue;
        const hd_inst *old = hd_node_of(t, node)->old;
        hd_distance across = distance_across(m, old);
        bool scattered = across >= HD_FAR, near = is_near_in_turns(t, node);
        /* What all threads have in common, a thread of the team still loads once for several rows. */
        gain += near ? 2 * scattered : across == HD_NEAR ? -2 : -(across == HD_STILL);
        row = !row && scattered && near ? old : row;
    }
    return gain > 0 ? row : NULL;
}

/* Finds a load that is coalesced as written. One that all threads have in common will do, if they are very
 * few and most of their work need not wait for earlier turns. */
static const hd_inst *find_column(const choosing *m, hd_turn *t, const hd_loop_profile *p)
{
    bool idles = hd_rows_at_once(m->plan) <= IDLING_ROWS && p->parallel_cost >= 4 * p->serial_cost;
    HD_EACH_INST (node, t->f) {
        if (!hd_is_shared_access(t, node) || node->op != HD_OP_LOAD)
            continue;
        const hd_inst *old = hd_node_of(t, node)->old;
        if (idles || (!is_near_in_turns(t, node) && distance_across(m, old) == HD_NEAR))
            return old;
    }
    return NULL;
}

static bool choose_sharing(const choosing *m, const hd_ir_loop *old, hd_shared_loop *loop)
{
    hd_turn *t = loop->turn = hd_flatten_turn(m->plan, old);
    if (!t || !hd_sort_into_stages(m->plan, t))
        return false;
    hd_loop_profile *p = &loop->profile;
    *p = measure(m, t);
    if (p->trips >= (p->uneven ? SHORTEST_UNEVEN_ROW : SHORTEST_ROW))
        p->reason = find_row(m, t);
    if (!p->reason && p->trips >= SHORTEST_STARVING_ROW && hd_rows_at_once(m->plan) <= STARVING_ROWS)
        loop->by_columns = (p->reason = find_column(m, t, p)) != NULL;
    bool by_index = p->uneven && p->trips <= 128 && t->states.count;
    loop->sharing = p->reason && !by_index && hd_find_joins(t, m->plan->fastmath) ? HD_SPREAD : HD_IN_PIECES;
    return p->reason;
}

/* The instructions that a thread runs in the shared loops, and in the others. */
static void weigh_work(const hd_kernel_plan *plan, hd_shared_loops loops, double work[2])
{
    HD_EACH (block, plan->f->blocks) {
        double times = 1;
        bool shared = false;
        for (const hd_ir_loop *around = block->loop; around; around = around->parent) {
            int64_t trips = hd_estimate_trips(plan->assumed, around);
            HD_EACH (loop, loops)
                if (loop.turn->loop == around) {
                    shared = true;
                    trips = loop.profile.trips;
                }
            times *= (double)(trips < 0 ? UNKNOWN_TRIPS : trips);
        }
        HD_EACH (inst, block->insts)
            work[!shared] += times * hd_cost_of(inst);
    }
}

/* A real grid has room for only one huge axis. Otherwise the owners should write neighbouring results. */
static int choose_axis(const choosing *m)
{
    const hd_assumptions *assumed = m->plan->assumed;
    int best = 0, scores[3], huge = 0;
    for (int axis = 0; axis < 3; axis++) {
        huge += assumed->extents[axis] == HD_HUGE_AXIS;
        scores[axis] = 2 * (int)assumed->extents[axis];
        HD_EACH_INST (inst, m->plan->f)
            if (inst->op == HD_OP_STORE && m->variation.along[axis][hd_offset(inst)->id].distance == HD_NEAR)
                scores[axis] |= 1;
        best = scores[axis] > scores[best] ? axis : best;
    }
    return huge > 1 ? -1 : best;
}

static bool merges_pointers(const hd_function *f)
{
    HD_EACH_INST (inst, f)
        if (inst->type == HD_PTR && inst->op != HD_OP_ADDRESS)
            return true;
    return false;
}

static void remark_on(hd_kernel_plan *plan, const hd_shared_loop *loop, hd_team_shape shape)
{
    const hd_inst *reason = loop->profile.reason;
    const char *how = loop->sharing == HD_SPREAD && loop->turn->states.count
                          ? ", and join their partial results"
                      : loop->turn->states.count ? ", and each thread still takes its own items in order"
                                                 : "";
    const char *what = loop->by_columns ? "columns" : loop->sharing == HD_END_TO_END ? "uneven rows" : "rows";
    hd_remark_done(plan, reason->place, "%d threads go through %d %s of %s together%s", shape.threads,
                   shape.rows, what, hd_array_name(plan, hd_base(reason)), how);
}

static hd_function *adopt(hd_kernel_plan *plan, hd_team_shape shape, hd_shared_loops loops)
{
    hd_function *f = hd_build_teams(plan, shape, loops);
    hd_mapping mapping = {.block = {(uint16_t)(shape.threads * shape.per_block), 1, 1},
                          .order = {0, 1, 2},
                          .span = {(uint32_t)(shape.rows * shape.per_block), 1, 1}};
    mapping.order[shape.axis] = 0;
    mapping.order[0] = (uint8_t)shape.axis;
    HD_EACH (loop, loops)
        remark_on(plan, &loop, shape);
    hd_adopt_mapping(plan, mapping);
    /* One thread may now read what another wrote, across a barrier. */
    plan->f = f;
    if (plan->restricted)
        hd_choose_restricted(plan);
    return f;
}

hd_function *hd_share_rows(hd_kernel_plan *plan)
{
    const hd_function *f = plan->f;
    if (!f->loops.count || !hd_may_remap(plan) || hd_find_meeting(f) || merges_pointers(f))
        return NULL;
    choosing m = {plan, hd_vary_on_all_axes(plan->arena, f, plan->assumed->block), .axes = 0};
    for (int axis = 0; axis < 3; axis++)
        m.axes |= (plan->assumed->extents[axis] >= (axis ? HD_LONG_AXIS : HD_SHORT_AXIS)) << axis;
    hd_shared_loops loops = {0};
    HD_EACH (old, f->loops) {
        hd_shared_loop loop = {0};
        if (choose_sharing(&m, old, &loop))
            HD_PUSH(plan->arena, loops, loop);
    }
    double work[2] = {0};
    weigh_work(plan, loops, work);
    hd_team_shape shape = {.axis = choose_axis(&m)};
    /* Only the owners do the other work, so the GPU has fewer threads to hide its latencies with. */
    if (!loops.count || work[1] > 2 * work[0] || shape.axis < 0 || !hd_shape_team(plan, loops, &shape))
        return NULL;
    return adopt(plan, shape, loops);
}
