/* Chooses how the threads of a large launch are laid onto a GPU. coarsen.c then carries the choice out.
 *
 * Threads that never meet are just points of a grid, whatever blocks the user cut it into. So we are free to
 * choose which axis runs along a warp, the real block's shape, and how many points one real thread takes.
 *
 *     x, y = cuda.grid(2)        ->      The user's y runs along a warp, since it follows memory.
 *     b[x, y] = a[x, y]                  A real block is 32 by 8, and each thread takes 8 points along x.
 */
#include "compiler/analysis/variation.h"
#include "compiler/passes/gpu/layout.h"

enum { LOOP_WEIGHT = 16, MOST_PARTS = 3 };

/* The accesses at which a warp along some axis touches a cache line for each thread. */
typedef struct {
    int64_t weight;
    bool fills_rows; /* some write in a loop does, at a regular distance */
} scattering;

static scattering find_scattering(const hd_function *f, const hd_variation *along)
{
    scattering found = {0};
    HD_EACH_INST (inst, f) {
        hd_distance apart =
            hd_ops[inst->op].rule == HD_ACCESS ? along[hd_offset(inst)->id].distance : HD_STILL;
        bool in_loop = inst->block->loop;
        if (apart >= HD_FAR)
            found.weight += (int64_t)(in_loop ? LOOP_WEIGHT : 1) * (hd_has(inst, HD_WRITES) ? 2 : 1);
        found.fills_rows |= in_loop && apart == HD_FAR && inst->op == HD_OP_STORE;
    }
    return found;
}

/* Puts first the axis that follows memory most closely. False if a GPU's grid cannot hold that. */
static bool choose_order(const hd_function *f, const hd_grid_variation *variation,
                         const hd_assumptions *assumed, uint8_t order[3], scattering *least)
{
    int best = -1;
    for (int axis = 0; axis < 3; axis++) {
        order[axis] = (uint8_t)axis;
        if (assumed->extents[axis] < HD_LONG_AXIS)
            continue;
        scattering found = find_scattering(f, variation->along[axis]);
        if (best < 0 || found.weight < least->weight) {
            best = axis;
            *least = found;
        }
    }
    if (best < 0)
        return false;
    order[best] = 0;
    order[0] = (uint8_t)best;
    return assumed->extents[order[1]] != HD_HUGE_AXIS && assumed->extents[order[2]] != HD_HUGE_AXIS;
}

/* What one thread's work is like. */
typedef struct {
    int cost, loads, carried; /* `carried` counts what loops keep from turn to turn */
    bool loops;
    int uneven;      /* a mask of the axes along which threads may go round a loop differently */
    int shared;      /* a mask of the axes along which threads load the same thing in a loop */
    int loads_on[3]; /* by axis: the loads that vary along that one alone */
    int parts;       /* how many branches may send threads different ways, by their data or after a write */
} profile;

static profile measure(const hd_function *f, const hd_grid_variation *variation)
{
    profile p = {.loops = f->loops.count > 0};
    bool written = false;
    HD_EACH_INST (inst, f) {
        int axes = hd_varying_axes(variation, inst);
        p.cost += hd_cost_of(inst);
        p.loads += hd_has(inst, HD_READS);
        for (int axis = 0; axis < 3; axis++)
            p.loads_on[axis] += inst->op == HD_OP_LOAD && axes == 1 << axis;
        p.carried += inst->op == HD_OP_PHI && inst->block->is_header && axes;
        written |= hd_has(inst, HD_WRITES);
        if (inst->op == HD_OP_BRANCH && axes)
            p.parts += written || variation->along[0][hd_condition(inst)->id].on_data;
        if (!inst->block->loop)
            continue;
        if (p.parts) /* points that have parted never come together again */
            p.uneven = HD_ALL_AXES;
        else if (inst->op == HD_OP_BRANCH)
            p.uneven |= axes;
        p.shared |= inst->op == HD_OP_LOAD ? ~axes : 0;
    }
    return p;
}

/* A mapping as it is being chosen. */
typedef struct {
    hd_kernel_plan *plan;
    const hd_function *f; /* what the points in lockstep would run */
    const hd_assumptions *assumed;
    hd_grid_variation variation;
    hd_mapping mapping;
    scattering scattered;
    profile work;
} choice;

enum { MOST_LIGHT_COST = 800 };

static bool is_wide(const choice *c)
{
    return c->assumed->extents[c->mapping.order[1]] >= HD_LONG_AXIS;
}

/* Whether an atomic has one element for each row, so that points which lie along a row can share one. */
static bool reduces_rows(const choice *c)
{
    HD_EACH_INST (inst, c->f)
        if (hd_is_atomic(inst) && hd_varying_axes(&c->variation, hd_offset(inst)) &&
            !c->variation.along[c->mapping.order[0]][hd_offset(inst)->id].varies)
            return true;
    return false;
}

/* Without loops, a thread waits for memory: several points at once keep more loads in flight. */
static void coarsen_light_work(const choice *c)
{
    enum { MOST_LOADS = 32, MOST_IN_ROW = 4 };
    bool wide = is_wide(c);
    hd_launch_size size = c->assumed->size;
    int points = size == HD_VAST_LAUNCH ? (wide ? 8 : 4) : size == HD_LARGE_LAUNCH ? 2 : 1;
    while (points > 1 && (points * c->work.cost > MOST_LIGHT_COST || points * c->work.loads > MOST_LOADS))
        points /= 2;
    c->plan->points[wide] = (uint8_t)points;
    if (wide && reduces_rows(c)) {
        c->plan->points[0] = (uint8_t)(points < MOST_IN_ROW ? points : MOST_IN_ROW);
        c->plan->points[1] = (uint8_t)(points / c->plan->points[0]);
    }
}

/* The longest run of points for which `access` could be widened, or 1 if a run would only scatter it. Sets
 * `gains` if it moves less than a word, or skips items, as it is. */
static int longest_run_for(const choice *c, const hd_inst *access, bool *gains)
{
    enum { ANY_RUN = HD_WIDEST_ACCESS, MOST_INTERLEAVED = 4, WORD = 4 };
    int axis = c->mapping.order[0], size = hd_scalars[hd_accessed_type(access)].size, position = -1;
    hd_variation v = c->variation.along[axis][hd_offset(access)->id];
    if (!v.varies || v.distance == HD_ANYWHERE)
        return ANY_RUN;
    hd_affine offset = hd_find_affine(hd_offset(access), c->assumed->block);
    for (int i = 0; i < offset.count; i++)
        if (hd_position_axis(offset.terms[i].value, c->assumed->block) == axis && !offset.terms[i].times)
            position = i;
    if (position < 0 || !hd_has_stride(v, offset.terms[position].coefficient) || v.stride < 1 ||
        v.stride > MOST_INTERLEAVED ||
        hd_alignment_of(c->assumed, access, &offset, position) < HD_WIDEST_ACCESS)
        return 1;
    int bytes = size * (int)v.stride;
    *gains |= bytes < WORD || (v.stride > 1 && size < WORD) || v.stride == 3;
    /* A lane may load twice the widest access and still leave a warp's loads dense enough for the cache. */
    int most = HD_WIDEST_ACCESS * (int)v.stride * (hd_has(access, HD_WRITES) || v.stride > 1 ? 1 : 2) / bytes;
    return most < ANY_RUN ? most : ANY_RUN;
}

/* Small or interleaved items move in wide words if each thread takes a run of neighbouring points. */
static bool coarsen_in_runs(const choice *c)
{
    int run = c->assumed->size == HD_VAST_LAUNCH    ? HD_WIDEST_ACCESS
              : c->assumed->size == HD_LARGE_LAUNCH ? 4
                                                    : 1;
    bool gains = false;
    HD_EACH_INST (inst, c->f) {
        int most = hd_is_access(inst) ? longest_run_for(c, inst, &gains) : run;
        run = most < run ? most : run;
    }
    while (run * c->work.cost > 2 * MOST_LIGHT_COST)
        run /= 2;
    c->plan->in_runs = gains && run >= 4 && !c->work.parts;
    c->plan->points[0] = (uint8_t)(c->plan->in_runs ? run : 1);
    return c->plan->in_runs;
}

/* Neighbouring points of a stencil load mostly the same elements. */
static void coarsen_windows(const choice *c)
{
    enum { MOST_COST = 2400, MOST_COST_IN_RUNS = 3400 };
    bool across_rows = is_wide(c) && c->plan->interior.sliding != 1 << c->mapping.order[0];
    int points = c->assumed->size == HD_VAST_LAUNCH && across_rows ? 8 : 4;
    while (points > 1 && points * c->work.cost > (across_rows ? MOST_COST : MOST_COST_IN_RUNS))
        points /= 2;
    c->plan->points[across_rows] = (uint8_t)points;
    c->plan->in_runs = !across_rows;
}

/* Points that go the same way load once what they have in common. `axes` is a mask of where that is so. */
static void coarsen_for_sharing(const choice *c, int axes)
{
    enum { MOST_COST = 1200, MOST_CARRIED = 32 };
    hd_launch_size size = c->assumed->size;
    int points = 1, doublings = size == HD_VAST_LAUNCH ? 5 : size == HD_LARGE_LAUNCH ? 2 : 0;
    for (int turn = 0; turn < doublings; turn++) {
        int along = turn % 2 == 0, axis = c->mapping.order[along];
        if (c->assumed->extents[axis] >= HD_LONG_AXIS && axes >> axis & 1 &&
            2 * points * c->work.cost <= MOST_COST && 2 * points * c->work.carried <= MOST_CARRIED) {
            c->plan->points[along] *= 2;
            points *= 2;
        }
    }
}

static void choose_points(const choice *c)
{
    const profile *work = &c->work;
    const uint8_t *order = c->mapping.order;
    bool scatters = !is_wide(c) && c->scattered.weight >= LOOP_WEIGHT;
    if (hd_uses_local_arrays(c->f) || work->parts > MOST_PARTS || scatters)
        return;
    if (work->loops && c->plan->interior.has_rows && !work->uneven)
        coarsen_windows(c);
    else if (work->loops)
        coarsen_for_sharing(c, work->shared & ~work->uneven);
    else if (work->loads_on[order[0]] > 1 && work->loads_on[order[1]] > 1 &&
             !work->parts) /* an unrolled contraction */
        coarsen_for_sharing(c, HD_ALL_AXES);
    else if (!coarsen_in_runs(c))
        (c->plan->interior.f ? coarsen_windows : coarsen_light_work)(c);
}

/* Returns false if the user's blocks are as good. */
static bool choose_block(choice *c)
{
    const int *asked = c->assumed->block;
    uint16_t *block = c->mapping.block;
    int threads = asked[0] * asked[1] * asked[2];
    bool sound = c->mapping.order[0] == 0 && asked[0] >= HD_WARP / 2 && threads >= 4 * HD_WARP &&
                 threads % HD_WARP == 0;
    if (is_wide(c)) {
        /* Where both axes scatter, as in a transpose, a narrower warp touches fewer lines. With runs, it
         * idles less at the end of a row. */
        block[0] = c->scattered.weight || c->plan->in_runs ? HD_WARP / 2 : HD_WARP;
        block[1] = (c->work.loops ? 128 : 256) / block[0];
    } else if (c->scattered.fills_rows) {
        /* A multiprocessor holds few blocks, so small ones leave room in its cache for a line a row. */
        block[0] = HD_WARP;
        sound = false;
    }
    return !sound || c->plan->points[0] * c->plan->points[1] > 1;
}

static void remark_on(const choice *c)
{
    hd_kernel_plan *plan = c->plan;
    int points = plan->points[0] * plan->points[1];
    if (c->mapping.order[0])
        hd_remark_done(plan, NULL, "a warp runs along the grid's %c axis, which follows memory",
                       "xyz"[c->mapping.order[0]]);
    if (points > 1)
        hd_remark_done(plan, NULL, "each real thread does the work of %d of the kernel's threads", points);
    if (plan->interior.f)
        hd_remark_done(plan, NULL, "away from the edges, the tests of the edges are left out");
}

/* A warp reads a cache line for each thread, and no layout could help. */
static void remark_on_scattering(const choice *c)
{
    HD_EACH_INST (inst, c->f)
        if (hd_is_access(inst) && !hd_is_local(hd_base(inst)) &&
            c->variation.along[c->mapping.order[0]][hd_offset(inst)->id].distance == HD_FAR)
            hd_remark_missed(c->plan, inst->place,
                             "neighbouring threads reach items of %s that lie far apart, which wastes most "
                             "of each memory transfer",
                             hd_array_name(c->plan, hd_base(inst)));
}

hd_function *hd_choose_mapping(hd_kernel_plan *plan)
{
    const hd_assumptions *assumed = plan->assumed;
    choice c = {plan, plan->interior.f ? plan->interior.f : plan->f, assumed,
                .mapping = {.block = {256, 1, 1}}};
    if (plan->limits.most_threads || plan->limits.most_registers)
        hd_remark_missed(
            plan, NULL,
            "the launch runs exactly as written, since the kernel sets launch_bounds or max_registers");
    const hd_inst *meeting = hd_find_meeting(plan->f);
    if (meeting && (meeting->op == HD_OP_PRINT || meeting->op == HD_OP_RAISE))
        hd_remark_missed(plan, meeting->place,
                         "the launch runs exactly as written, since the kernel can %s here",
                         meeting->op == HD_OP_PRINT ? "print" : "raise");
    if (!hd_may_remap(plan) || assumed->size == HD_NARROW_LAUNCH || meeting)
        return NULL;
    c.variation = hd_vary_on_all_axes(plan->arena, c.f, assumed->block);
    if (!choose_order(c.f, &c.variation, assumed, c.mapping.order, &c.scattered))
        return NULL;
    remark_on_scattering(&c);
    c.work = measure(c.f, &c.variation);
    plan->points[0] = plan->points[1] = plan->points[2] = 1;
    choose_points(&c);
    if (plan->points[0] * plan->points[1] == 1)
        plan->interior = (hd_interior){0};
    if (!choose_block(&c)) {
        plan->points[0] = 0;
        return NULL;
    }
    for (int along = 0; along < 3; along++)
        c.mapping.span[along] = (uint32_t)c.mapping.block[along] * plan->points[along];
    remark_on(&c);
    hd_adopt_mapping(plan, c.mapping);
    return NULL;
}
