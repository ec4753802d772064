/* Coarsening across barriers: one real thread runs several of the user's threads, its *instances*, in
 * lockstep.
 *
 *     block of 256 threads, t = threadIdx.x              one warp, in which t = lane, lane + 32, ... lane +
 * 224 sh[t] = x[i]                               ->      eight loads are in flight in each thread
 *     cuda.syncthreads()                                 only the warp waits
 *
 * The instances may also be the same thread of neighbouring blocks. In a tiled product of matrices, the
 * blocks of one row load the same left tile, so one copy of it serves them all, and each item that a thread
 * reads from it goes into several sums.
 *
 * Lockstep is one of the orders in which a GPU may run the threads anyway, so no result changes. This file
 * lists the groupings, and takes the one that costs.c expects to be fastest.
 */
#include "compiler/passes/gpu/merge/merge.h"

#include <math.h>

/* A GPU starts only so many blocks a second, so teams of one warp share a real block. */
enum { MOST_TEAMS = 16 };
enum { MOST_MERGED_THREADS = 16, MOST_MERGED_BLOCKS = 8, LARGEST_KERNEL = 4000, DEEPEST_NEST = 4 };
/* Among groupings, a little speed is given up for shorter code, which compiles sooner. */
enum { SIZE_WORTH_HALF_THE_TIME = 3000 };
/* The cost model is rough, so a grouping must be expected to save this much, and to lose no more than this in
 * the smallest launch. */
static const double least_gain = 1.15, most_loss = 1.05;

static bool is_supported(const hd_inst *inst)
{
    for (int i = 0; i < inst->count; i++)
        if (hd_is_local(inst->args[i]))
            return false;
    if (inst->type == HD_PTR)
        return inst->op == HD_OP_ADDRESS;
    return hd_ops[inst->op].effects == HD_PURE
               ? inst->op != HD_OP_ADDRESS_BITS && inst->op != HD_OP_MAY_OVERLAP
           : hd_has(inst, HD_MEETS)
               ? inst->op != HD_OP_ACTIVE_LANES
               : hd_is_atomic(inst) || inst->op == HD_OP_LOAD || inst->op == HD_OP_STORE ||
                     inst->op == HD_OP_BARRIER || (hd_has(inst, HD_ENDS) && inst->op != HD_OP_RAISE);
}

static int depth_of(const hd_ir_loop *loop)
{
    return loop ? 1 + depth_of(loop->parent) : 0;
}

/* The kernel's first barrier, or NULL if it has none or has something that lockstep cannot do. */
static const hd_inst *find_first_barrier(const hd_function *f)
{
    const hd_inst *barrier = NULL;
    HD_EACH_INST (inst, f) {
        if (!is_supported(inst) || depth_of(inst->block->loop) > DEEPEST_NEST)
            return NULL;
        barrier = !barrier && inst->op == HD_OP_BARRIER ? inst : barrier;
    }
    return barrier;
}

static const int *number_threads(const hd_merge_kernel *k, const hd_grouping *g)
{
    int *threads = HD_NEW(k->f->arena, int, k->exact->threads);
    for (int i = 0; i < k->exact->threads; i++) {
        int at[3], rest = i % g->team;
        for (int along = 0; along < 3; along++) {
            int axis = along < 2 && g->swapped ? !along : along;
            at[axis] = rest % g->part[axis] + hd_digit_of(g, i / g->team, axis) * g->part[axis];
            rest /= g->part[axis];
        }
        threads[i] = at[0] + k->block[0] * (at[1] + k->block[1] * at[2]);
    }
    return threads;
}

/* The first axis along which the grid has blocks enough for many teams, or else the longest. */
static int choose_teams_axis(const hd_merge_kernel *k)
{
    const int64_t *threads = k->plan->assumed->about_threads;
    int chosen = 0;
    for (int axis = 1; axis < 3; axis++) {
        int64_t blocks = threads[chosen] / k->block[chosen];
        chosen = blocks < 2 * (int64_t)MOST_TEAMS && threads[axis] / k->block[axis] > blocks ? axis : chosen;
    }
    return chosen;
}

/* Gives each real thread `instances` of one block's threads. A team takes the first threads in the lanes'
 * order, so that warps stay whole. False if the block cannot be cut so. */
static bool group_threads(const hd_merge_kernel *k, int instances, bool swapped, hd_grouping *g)
{
    *g = (hd_grouping){{1, 1, 1, 1, 1, 1},
                       swapped,
                       .teams = 1,
                       .instances = instances,
                       .team = k->exact->threads / instances};
    bool splits_warps = instances > 1 && g->team % HD_WARP;
    if (k->exact->threads % instances || g->team < HD_WARP || (splits_warps && k->keeps_warps))
        return false;
    for (int along = 0, left = g->team; along < 3; along++) {
        int axis = along < 2 && swapped ? !along : along;
        g->part[axis] = left < k->block[axis] ? left : k->block[axis];
        if (left % g->part[axis] || k->block[axis] % g->part[axis])
            return false;
        left /= g->part[axis];
        g->counts[axis] = k->block[axis] / g->part[axis];
        g->merged_axes |= (g->counts[axis] > 1) << axis;
    }
    g->threads = number_threads(k, g);
    return true;
}

/* Merging blocks pays only if they can share an array. */
static int find_sharing_axes(const hd_merge_kernel *k)
{
    int axes = 0;
    HD_EACH (array, k->arrays)
        axes |= ~array.axes & HD_BLOCK_AXES;
    for (int axis = 0; axis < 3; axis++)
        if (k->plan->assumed->about_threads[axis] < 2 * (int64_t)k->block[axis])
            axes &= ~(1 << (HD_FIRST_BLOCK_AXIS + axis));
    return axes & k->mergeable_axes;
}

typedef struct {
    hd_grouping grouping;
    double time, score;
    hd_merged_cost asked; /* of the launch as it is */
} choice;

static void consider(const hd_merge_kernel *k, hd_grouping g, choice *best)
{
    hd_merged_cost cost = hd_estimate_merged(k, &g);
    double score = cost.time * (1 + cost.size / SIZE_WORTH_HALF_THE_TIME);
    bool never_slower = cost.time_if_small <= best->asked.time_if_small * most_loss;
    if (never_slower && score < best->score)
        *best = (choice){g, cost.time, score, best->asked};
}

static void consider_merged_blocks(const hd_merge_kernel *k, hd_grouping threads, choice *best)
{
    int axes = find_sharing_axes(k) >> HD_FIRST_BLOCK_AXIS;
    for (int x = 1; x <= (axes & 1 ? MOST_MERGED_BLOCKS : 1); x *= 2)
        for (int y = 1; y <= (axes & 2 ? MOST_MERGED_BLOCKS : 1); y *= 2) {
            hd_grouping g = threads;
            g.counts[HD_FIRST_BLOCK_AXIS] = x;
            g.counts[HD_FIRST_BLOCK_AXIS + 1] = y;
            g.merged_axes |= ((x > 1) | (y > 1) << 1) << HD_FIRST_BLOCK_AXIS;
            g.instances *= x * y;
            if (x * y > 1 && g.instances <= HD_MOST_INSTANCES)
                consider(k, g, best);
        }
}

/* Each team needs its own shared memory, whose size must therefore be known. */
static void consider_teams(const hd_merge_kernel *k, hd_grouping g, choice *best)
{
    bool possible = g.team == HD_WARP;
    HD_EACH (array, k->arrays)
        possible &= array.count > 0;
    g.teams_axis = choose_teams_axis(k);
    for (g.teams = 4; possible && g.teams <= MOST_TEAMS; g.teams *= 2)
        consider(k, g, best);
}

static bool choose_grouping(const hd_merge_kernel *k, hd_grouping *chosen)
{
    hd_grouping g;
    if (!group_threads(k, 1, false, &g))
        return false;
    choice best = {g, INFINITY, INFINITY, hd_estimate_merged(k, &g)};
    bool may_swap = !k->keeps_warps && k->block[0] > 1 && k->block[1] > 1;
    for (int instances = 1; instances <= MOST_MERGED_THREADS; instances++)
        for (int swapped = 0; swapped <= may_swap; swapped++) {
            if (!group_threads(k, instances, swapped, &g) || g.merged_axes & ~k->mergeable_axes)
                continue;
            consider_merged_blocks(k, g, &best);
            hd_forward_shared(k, &g);
            consider(k, g, &best);
            consider_teams(k, g, &best);
        }
    *chosen = best.grouping;
    bool differs = chosen->instances > 1 || chosen->swapped || chosen->teams > 1;
    return differs && best.time * least_gain < best.asked.time;
}

static void remark_on(hd_kernel_plan *plan, const hd_grouping *g, const hd_place *place)
{
    int threads = hd_count_copies(g, HD_THREAD_AXES), blocks = hd_count_copies(g, HD_BLOCK_AXES);
    if (threads > 1)
        hd_remark_done(plan, place, "each real thread runs %d of a block's threads across the barriers",
                       threads);
    if (g->team == HD_WARP)
        hd_remark_done(plan, place, "one warp runs a whole block, so its barriers cost next to nothing");
    if (blocks > 1)
        hd_remark_done(plan, place,
                       "%d x %d neighbouring blocks run as one, and load once the shared arrays that they "
                       "have in common",
                       g->counts[HD_FIRST_BLOCK_AXIS], g->counts[HD_FIRST_BLOCK_AXIS + 1]);
    if (g->swapped)
        hd_remark_done(plan, place, "a warp runs along threadIdx.y, where its accesses lie closer together");
}

static hd_mapping mapping_of(const hd_merge_kernel *k, const hd_grouping *g)
{
    hd_mapping mapping = {{(uint16_t)g->team, (uint16_t)g->teams, 1}, .order = {0, 1, 2}};
    for (int axis = 0; axis < 3; axis++)
        mapping.span[axis] = (uint32_t)(k->block[axis] * g->counts[HD_FIRST_BLOCK_AXIS + axis] *
                                        (axis == g->teams_axis ? g->teams : 1));
    return mapping;
}

hd_function *hd_merge_threads(hd_kernel_plan *plan)
{
    const hd_inst *barrier = find_first_barrier(plan->f);
    hd_merge_kernel k = {.plan = plan, .block = plan->assumed->block};
    if (!barrier || !hd_may_remap(plan) || plan->strided || plan->f->inst_count > LARGEST_KERNEL ||
        !hd_predicate(&k))
        return NULL;
    k.exact = hd_tables_new(plan->arena, plan->assumed, false);
    k.typical = hd_tables_new(plan->arena, plan->assumed, true);
    hd_join_stores(&k);
    hd_find_merge_axes(&k);
    const hd_inst *hazard = hd_find_merge_hazard(&k);
    if (hazard && !hd_has(hazard, HD_MEETS))
        hd_remark_missed(
            plan, hazard->place, "threads are not merged across barriers, since %s",
            hazard->op == HD_OP_BARRIER
                ? "only some of a block's threads may reach this one"
                : "this races with another thread's access: put a syncthreads() between the two");
    hd_grouping g;
    if (hazard || !choose_grouping(&k, &g))
        return NULL;
    remark_on(plan, &g, barrier->place);
    plan->f = hd_build_lockstep(&k, &g);
    hd_adopt_mapping(plan, mapping_of(&k, &g));
    plan->limits.fewest_blocks = hd_count_needed_blocks(&k, &g);
    plan->f = hd_tidy(plan);
    return hd_narrow(plan);
}
