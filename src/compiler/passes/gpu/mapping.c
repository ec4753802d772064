/* Chooses how the threads of a large launch are laid onto a GPU. coarsen.c then carries the choice out.
 *
 * Threads that never meet are just points of a grid, whatever blocks the user cut it into. So we are free to
 * choose which axis runs along a warp, the real block's shape, and how many points one real thread takes.
 *
 *     x, y = cuda.grid(2)        ->      The user's y runs along a warp, since it follows memory.
 *     b[x, y] = a[x, y]                  A real block is 32 by 8, and each thread takes 8 points along x.
 */
#include "compiler/analysis/variation.h"
#include "compiler/passes/passes.h"

enum { WARP = 32, LOOP_WEIGHT = 16, FUNCTION_COST = 16, MOST_PARTS = 3 };

/* Whether no thread shares memory with its block or waits for another. Atomics are allowed, since a kernel
 * that waits on one has a POLL. Sets `plain` if there is no local array either, which each point would need a
 * copy of. */
static bool threads_are_alone(const hd_function *f, bool *plain)
{
    bool returns = false;
    *plain = true;
    HD_EACH_INST (inst, f) {
        returns |= inst->op == HD_OP_RETURN;
        if (hd_has(inst, HD_ACTS | HD_SYNCS) && !hd_is_atomic(inst) && inst->op != HD_OP_STORE &&
            inst->op != HD_OP_JUMP && inst->op != HD_OP_BRANCH && inst->op != HD_OP_RETURN)
            return false;
        for (int i = 0; i < inst->count; i++) {
            const hd_inst *arg = inst->args[i];
            if (arg->op == HD_OP_LANE || hd_is_shared(arg))
                return false;
            *plain &= !hd_is_local(arg);
        }
    }
    return returns;
}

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

static int cost_of(const hd_inst *inst)
{
    bool calls = hd_ops[inst->op].python_name || inst->op == HD_OP_LOG || inst->op == HD_OP_POWER ||
                 inst->op == HD_OP_DIVIDE || inst->op == HD_OP_FLOOR_DIVIDE || inst->op == HD_OP_MODULO ||
                 inst->op == HD_OP_LIBDEVICE;
    if (calls && inst->op != HD_OP_FMA && inst->op != HD_OP_FABS)
        return FUNCTION_COST;
    return inst->op != HD_OP_CONVERT && inst->op != HD_OP_JUMP;
}

static profile measure(const hd_function *f, const hd_grid_variation *variation)
{
    profile p = {.loops = f->loops.count > 0};
    bool written = false;
    HD_EACH_INST (inst, f) {
        int axes = hd_varying_axes(variation, inst);
        p.cost += cost_of(inst);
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
static void coarsen_light_work(hd_mapping *mapping, const hd_assumptions *assumed, profile p)
{
    enum { MOST_COST = 800, MOST_LOADS = 32 };
    bool wide = is_wide(mapping, assumed);
    int points = assumed->size == HD_VAST_LAUNCH ? (wide ? 8 : 4) : assumed->size == HD_LARGE_LAUNCH ? 2 : 1;
    while (points > 1 && (points * p.cost > MOST_COST || points * p.loads > MOST_LOADS))
        points /= 2;
    mapping->points[wide] = (uint8_t)points;
}

/* Points that go round a loop together load once what they have in common. */
static void coarsen_loops(hd_mapping *mapping, const hd_assumptions *assumed, profile p)
{
    enum { MOST_COST = 1200, MOST_CARRIED = 32 };
    int points = 1, doublings = assumed->size == HD_VAST_LAUNCH    ? 5
                                : assumed->size == HD_LARGE_LAUNCH ? 2
                                                                   : 0;
    for (int turn = 0; turn < doublings; turn++) {
        int along = turn % 2 == 0, axis = mapping->order[along];
        if (assumed->extents[axis] >= HD_LONG_AXIS && (p.shared & ~p.uneven) >> axis & 1 &&
            2 * points * p.cost <= MOST_COST && 2 * points * p.carried <= MOST_CARRIED) {
            mapping->points[along] *= 2;
            points *= 2;
        }
    }
}

/* All zeros if the launch is best left as it is. */
static hd_mapping best_mapping(hd_arena *arena, const hd_function *f, const hd_assumptions *assumed)
{
    hd_mapping mapping = {.block = {256, 1, 1}, .points = {1, 1, 1}};
    scattering scattered = {0};
    bool plain;
    if (assumed->most_threads > HD_SMALL || !threads_are_alone(f, &plain))
        return (hd_mapping){0};
    hd_grid_variation variation = hd_vary_on_all_axes(arena, f, assumed->block);
    if (!choose_order(f, &variation, assumed, mapping.order, &scattered))
        return (hd_mapping){0};
    profile p = measure(f, &variation);
    if (plain && p.parts <= MOST_PARTS && (is_wide(&mapping, assumed) || scattered.weight < LOOP_WEIGHT))
        (p.loops ? coarsen_loops : coarsen_light_work)(&mapping, assumed, p);

    const int *block = assumed->block;
    int threads = block[0] * block[1] * block[2];
    bool sound = mapping.order[0] == 0 && block[0] >= WARP / 2 && threads >= 4 * WARP && threads % WARP == 0;
    if (is_wide(&mapping, assumed)) {
        /* Where both axes scatter, as in a transpose, a narrower warp touches fewer lines. */
        mapping.block[0] = scattered.weight ? WARP / 2 : WARP;
        mapping.block[1] = (p.loops ? 128 : 256) / mapping.block[0];
    } else if (scattered.fills_rows) {
        /* A multiprocessor holds few blocks, so small ones leave room in its cache for a line a row. */
        mapping.block[0] = WARP;
        sound = false;
    }
    return sound && mapping.points[0] * mapping.points[1] == 1 ? (hd_mapping){0} : mapping;
}

hd_function *hd_choose_mapping(hd_kernel_plan *plan)
{
    if (plan->limits.most_threads || plan->limits.most_registers) /* the user has tuned it for their blocks */
        return NULL;
    plan->mapping = best_mapping(plan->arena, plan->f, plan->assumed);
    plan->limits.most_threads = 1;
    for (int axis = 0; axis < 3; axis++)
        plan->limits.most_threads *=
            plan->mapping.block[0] ? plan->mapping.block[axis] : plan->assumed->block[axis];
    return NULL;
}
