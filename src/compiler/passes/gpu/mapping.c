/* How the threads of a large launch are best laid onto a GPU.
 *
 * Threads that never meet are just points of a grid, whatever blocks the user cut it into. So we are free to
 * choose which axis runs along a warp, the real block's shape, and how many points one real thread takes.
 */
#include "compiler/passes/gpu/mapping.h"

enum { WARP = 32, LOOP_WEIGHT = 16, FUNCTION_COST = 16, MOST_PARTS = 3 };

static bool is_position(const hd_inst *inst)
{
    return inst->op == HD_OP_THREAD_INDEX || inst->op == HD_OP_BLOCK_INDEX;
}

/* Atomics do not count as meeting, and a kernel that waits on one has a POLL. */
static bool threads_are_alone(const hd_function *f, bool *plain)
{
    bool returns = false;
    *plain = true;
    HD_EACH_INST (inst, f) {
        returns |= inst->op == HD_OP_RETURN;
        bool is_atomic = hd_has(inst, HD_READS) && hd_has(inst, HD_WRITES);
        if (hd_has(inst, HD_ACTS | HD_SYNCS) && !is_atomic && inst->op != HD_OP_STORE &&
            inst->op != HD_OP_JUMP && inst->op != HD_OP_BRANCH && inst->op != HD_OP_RETURN)
            return false;
        for (int i = 0; i < inst->count; i++) {
            const hd_inst *arg = inst->args[i];
            if (arg->op == HD_OP_LANE || arg->op == HD_OP_DYNAMIC_SHARED ||
                (arg->op == HD_OP_STORAGE && ((const hd_storage *)arg->data)->shared))
                return false;
            *plain &= arg->op != HD_OP_STORAGE;
        }
    }
    return returns;
}

static int *loop_depths(hd_arena *arena, const hd_function *f)
{
    int *depths = HD_NEW(arena, int, f->blocks.count + 1);
    HD_EACH (block, f->blocks)
        if (block->loop_end >= 0) {
            depths[block->id]++;
            depths[block->loop_end + 1]--;
        }
    for (int id = 1; id < f->blocks.count; id++)
        depths[id] += depths[id - 1];
    return depths;
}

/* How far a value moves from one thread to the next along an axis. */
typedef enum { STILL, NEAR, FAR, ANYWHERE } movement;

typedef struct {
    const hd_assumptions *assumed;
    int axis;
    uint8_t *moves; /* by id */
} stepping;

static movement movement_of(const stepping *s, const hd_inst *inst)
{
    if (!is_position(inst))
        return s->moves[inst->id];
    bool counts_threads = inst->op == HD_OP_THREAD_INDEX || s->assumed->block[s->axis] == 1;
    return inst->number == s->axis && counts_threads ? NEAR : STILL;
}

static movement product_movement(const stepping *s, const hd_inst *a, const hd_inst *b)
{
    enum { MOST_NEAR_FACTOR = 4 };
    if (hd_is_const(a))
        return hd_is_const(b) ? STILL : product_movement(s, b, a);
    if (hd_is_const(b) && b->number >= -MOST_NEAR_FACTOR && b->number <= MOST_NEAR_FACTOR)
        return movement_of(s, a);
    movement most = movement_of(s, a) > movement_of(s, b) ? movement_of(s, a) : movement_of(s, b);
    return most == NEAR ? FAR : most;
}

static movement find_movement(const stepping *s, const hd_inst *inst)
{
    movement most = STILL;
    bool multiplies = inst->op == HD_OP_MULTIPLY || inst->op == HD_OP_OFFSET;
    int summed = multiplies ? inst->count - 2 : inst->count;
    if (multiplies)
        most = product_movement(s, inst->args[summed], inst->args[summed + 1]);
    for (int i = 0; i < summed; i++)
        most = movement_of(s, inst->args[i]) > most ? movement_of(s, inst->args[i]) : most;
    return most && hd_has(inst, HD_READS)                 ? ANYWHERE
           : most == NEAR && inst->op == HD_OP_SHIFT_LEFT ? FAR
                                                          : most;
}

/* The accesses at which a warp along some axis touches a cache line for each thread. */
typedef struct {
    int64_t weight;
    bool fills_rows; /* some write in a loop does, at a regular distance */
} scattering;

static scattering find_scattering(hd_arena *arena, const hd_function *f, const hd_assumptions *assumed,
                                  int axis)
{
    stepping s = {assumed, axis, HD_NEW(arena, uint8_t, f->inst_count)};
    const int *depths = loop_depths(arena, f);
    for (bool changed = true; changed;) {
        changed = false;
        HD_EACH_INST (inst, f) {
            movement found = find_movement(&s, inst);
            changed |= found != s.moves[inst->id];
            s.moves[inst->id] = (uint8_t)found;
        }
    }
    scattering found = {0};
    HD_EACH_INST (inst, f) {
        movement moves = hd_ops[inst->op].rule == HD_ACCESS ? movement_of(&s, inst->args[1]) : STILL;
        bool in_loop = depths[inst->block->id] > 0;
        found.weight +=
            (int64_t)(moves >= FAR) * (in_loop ? LOOP_WEIGHT : 1) * (hd_has(inst, HD_WRITES) ? 2 : 1);
        found.fills_rows |= in_loop && moves == FAR && inst->op == HD_OP_STORE;
    }
    return found;
}

/* Puts first the axis that follows memory most closely. False if a GPU's grid cannot hold that. */
static bool choose_order(hd_arena *arena, const hd_function *f, const hd_assumptions *assumed,
                         uint8_t order[3], scattering *least)
{
    int best = -1;
    for (int axis = 0; axis < 3; axis++) {
        order[axis] = (uint8_t)axis;
        if (assumed->extents[axis] < HD_LONG_AXIS)
            continue;
        scattering found = find_scattering(arena, f, assumed, axis);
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

uint8_t *hd_find_dependence(hd_arena *arena, const hd_function *f)
{
    uint8_t *masks = HD_NEW(arena, uint8_t, f->inst_count);
    for (bool changed = true; changed;) {
        changed = false;
        HD_EACH_INST (inst, f) {
            int mask = hd_has(inst, HD_WRITES)                             ? HD_ON_EVERYTHING
                       : hd_has(inst, HD_READS) || hd_is_float(inst->type) ? HD_ON_DATA
                                                                           : 0;
            for (int i = 0; i < inst->count; i++) {
                const hd_inst *arg = inst->args[i];
                mask |= masks[arg->id] |= is_position(arg) ? 1 << arg->number : 0;
            }
            changed |= mask != masks[inst->id];
            masks[inst->id] = (uint8_t)mask;
        }
    }
    return masks;
}

/* What one thread's work is like. */
typedef struct {
    int cost, loads, carried; /* `carried` counts what loops keep from turn to turn */
    bool loops;
    int uneven; /* a mask of the axes along which threads may go round a loop differently */
    int shared; /* a mask of the axes along which threads load the same thing in a loop */
    int parts;  /* how many branches may send threads different ways, by their data or after a write */
} profile;

static profile measure(hd_arena *arena, const hd_function *f)
{
    const uint8_t *masks = hd_find_dependence(arena, f);
    const int *depths = loop_depths(arena, f);
    profile p = {0};
    bool written = false;
    HD_EACH_INST (inst, f) {
        int mask = masks[inst->id];
        bool in_loop = depths[inst->block->id] > 0;
        bool calls = hd_ops[inst->op].python_name || inst->op == HD_OP_LOG || inst->op == HD_OP_POWER ||
                     inst->op == HD_OP_DIVIDE || inst->op == HD_OP_FLOOR_DIVIDE || inst->op == HD_OP_MODULO ||
                     inst->op == HD_OP_LIBDEVICE;
        p.cost += calls && inst->op != HD_OP_FMA && inst->op != HD_OP_FABS
                      ? FUNCTION_COST
                      : inst->op != HD_OP_CONVERT && inst->op != HD_OP_JUMP;
        p.loads += hd_has(inst, HD_READS);
        p.carried += inst->op == HD_OP_PHI && inst->block->loop_end >= 0 && (mask & HD_ON_POSITION);
        p.loops |= in_loop;
        written |= hd_has(inst, HD_WRITES);
        if (inst->op == HD_OP_BRANCH && (mask & HD_ON_POSITION))
            p.parts += written || (mask & HD_ON_DATA);
        p.uneven |= in_loop && (inst->op == HD_OP_BRANCH || p.parts) ? (p.parts ? HD_ON_POSITION : mask) : 0;
        p.shared |= in_loop && inst->op == HD_OP_LOAD ? ~mask : 0;
    }
    return p;
}

static bool is_wide(const hd_mapping *mapping, const hd_assumptions *assumed)
{
    return assumed->extents[mapping->order[1]] >= HD_LONG_AXIS;
}

/* Without loops, a thread waits for memory: several points at once keep more loads in flight. */
static void merge_light_work(hd_mapping *mapping, const hd_assumptions *assumed, profile p)
{
    enum { MOST_COST = 800, MOST_LOADS = 32 };
    bool wide = is_wide(mapping, assumed);
    int points = assumed->size == HD_VAST_LAUNCH ? (wide ? 8 : 4) : assumed->size == HD_LARGE_LAUNCH ? 2 : 1;
    while (points > 1 && (points * p.cost > MOST_COST || points * p.loads > MOST_LOADS))
        points /= 2;
    mapping->merged[wide] = (uint8_t)points;
}

/* Points that go round a loop together load once what they have in common. */
static void merge_loops(hd_mapping *mapping, const hd_assumptions *assumed, profile p)
{
    enum { MOST_COST = 1200, MOST_CARRIED = 32 };
    int points = 1, doublings = assumed->size == HD_VAST_LAUNCH    ? 5
                                : assumed->size == HD_LARGE_LAUNCH ? 2
                                                                   : 0;
    for (int turn = 0; turn < doublings; turn++) {
        int along = turn % 2 == 0, axis = mapping->order[along];
        if (assumed->extents[axis] >= HD_LONG_AXIS && (p.shared & ~p.uneven) >> axis & 1 &&
            2 * points * p.cost <= MOST_COST && 2 * points * p.carried <= MOST_CARRIED) {
            mapping->merged[along] *= 2;
            points *= 2;
        }
    }
}

/* All zeros if the launch is best left as it is. */
static hd_mapping best_mapping(hd_arena *arena, const hd_function *f, const hd_assumptions *assumed)
{
    hd_mapping mapping = {.block = {256, 1, 1}, .merged = {1, 1, 1}};
    scattering scattered = {0};
    bool plain;
    if (!assumed->size || assumed->most_threads > HD_SMALL || !threads_are_alone(f, &plain) ||
        !choose_order(arena, f, assumed, mapping.order, &scattered))
        return (hd_mapping){0};
    profile p = measure(arena, f);
    if (plain && p.parts <= MOST_PARTS && (is_wide(&mapping, assumed) || scattered.weight < LOOP_WEIGHT))
        (p.loops ? merge_loops : merge_light_work)(&mapping, assumed, p);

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
    return sound && mapping.merged[0] * mapping.merged[1] == 1 ? (hd_mapping){0} : mapping;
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
