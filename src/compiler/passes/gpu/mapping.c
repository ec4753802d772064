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
    int uneven; /* a mask of the axes along which threads may go round a loop differently */
    int shared; /* a mask of the axes along which threads load the same thing in a loop */
    int parts;  /* how many branches may send threads different ways, by their data or after a write */
} profile;

static profile measure(const hd_function *f, const hd_grid_variation *variation)
{
    profile p = {.loops = f->loops.count > 0};
    bool written = false;
    HD_EACH_INST (inst, f) {
        int axes = hd_varying_axes(variation, inst);
        p.cost += hd_cost_of(inst);
        p.loads += hd_has(inst, HD_READS);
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

static bool is_wide(const hd_mapping *mapping, const hd_assumptions *assumed)
{
    return assumed->extents[mapping->order[1]] >= HD_LONG_AXIS;
}

/* Without loops, a thread waits for memory: several points at once keep more loads in flight. */
static void coarsen_light_work(hd_kernel_plan *plan, const hd_mapping *mapping, const hd_assumptions *assumed,
                               profile p)
{
    enum { MOST_COST = 800, MOST_LOADS = 32 };
    bool wide = is_wide(mapping, assumed);
    int points = assumed->size == HD_VAST_LAUNCH ? (wide ? 8 : 4) : assumed->size == HD_LARGE_LAUNCH ? 2 : 1;
    while (points > 1 && (points * p.cost > MOST_COST || points * p.loads > MOST_LOADS))
        points /= 2;
    plan->points[wide] = (uint8_t)points;
}

/* Points that go round a loop together load once what they have in common. */
static void coarsen_loops(hd_kernel_plan *plan, const hd_mapping *mapping, const hd_assumptions *assumed,
                          profile p)
{
    enum { MOST_COST = 1200, MOST_CARRIED = 32 };
    int points = 1, doublings = assumed->size == HD_VAST_LAUNCH    ? 5
                                : assumed->size == HD_LARGE_LAUNCH ? 2
                                                                   : 0;
    for (int turn = 0; turn < doublings; turn++) {
        int along = turn % 2 == 0, axis = mapping->order[along];
        if (assumed->extents[axis] >= HD_LONG_AXIS && (p.shared & ~p.uneven) >> axis & 1 &&
            2 * points * p.cost <= MOST_COST && 2 * points * p.carried <= MOST_CARRIED) {
            plan->points[along] *= 2;
            points *= 2;
        }
    }
}

hd_function *hd_choose_mapping(hd_kernel_plan *plan)
{
    const hd_function *f = plan->f;
    const hd_assumptions *assumed = plan->assumed;
    hd_mapping mapping = {.block = {256, 1, 1}};
    scattering scattered = {0};
    if (!hd_may_remap(plan) || assumed->size == HD_NARROW_LAUNCH || hd_find_meeting(f))
        return NULL;
    hd_grid_variation variation = hd_vary_on_all_axes(plan->arena, f, assumed->block);
    if (!choose_order(f, &variation, assumed, mapping.order, &scattered))
        return NULL;
    profile p = measure(f, &variation);
    plan->points[0] = plan->points[1] = plan->points[2] = 1;
    if (!hd_uses_local_arrays(f) && p.parts <= MOST_PARTS &&
        (is_wide(&mapping, assumed) || scattered.weight < LOOP_WEIGHT))
        (p.loops ? coarsen_loops : coarsen_light_work)(plan, &mapping, assumed, p);

    const int *block = assumed->block;
    int threads = block[0] * block[1] * block[2];
    bool sound =
        mapping.order[0] == 0 && block[0] >= HD_WARP / 2 && threads >= 4 * HD_WARP && threads % HD_WARP == 0;
    if (is_wide(&mapping, assumed)) {
        /* Where both axes scatter, as in a transpose, a narrower warp touches fewer lines. */
        mapping.block[0] = scattered.weight ? HD_WARP / 2 : HD_WARP;
        mapping.block[1] = (p.loops ? 128 : 256) / mapping.block[0];
    } else if (scattered.fills_rows) {
        /* A multiprocessor holds few blocks, so small ones leave room in its cache for a line a row. */
        mapping.block[0] = HD_WARP;
        sound = false;
    }
    if (sound && plan->points[0] * plan->points[1] == 1) {
        plan->points[0] = 0;
        return NULL;
    }
    for (int along = 0; along < 3; along++)
        mapping.span[along] = (uint32_t)mapping.block[along] * plan->points[along];
    hd_adopt_mapping(plan, mapping);
    return NULL;
}
