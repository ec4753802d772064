/* Estimates the time that a grouping takes, so that groupings can be compared with each other and with the
 * launch as it was asked for.
 *
 * A multiprocessor is kept busy by issuing instructions, by passing data through its shared memory and cache,
 * and by fetching from further away. It also stands idle where too few teams are resident to hide each
 * other's waits. The latencies are those of recent GPUs, in cycles; only their proportions matter.
 */
#include "compiler/passes/gpu/merge/merge.h"

#include <math.h>

enum {
    GLOBAL_LATENCY = 700,
    SHARED_LATENCY = 30,
    BARRIER_LATENCY = 40,
    ISSUE_LATENCY = 2,
    BLOCK_START = 150
};
enum { SCHEDULERS = 4, SECTOR_BYTES = 32, LINE_BYTES = 128, FETCHED_BYTES_PER_CYCLE = 32 };
enum { REGISTER_FILE = 65536, MOST_REGISTERS = 168, SPARE_REGISTERS = 20, MOST_INDEX_COPIES = 8 };
/* NVRTC takes about a third of a millisecond for each instruction. */
enum { MOST_INSTRUCTIONS = 1500 };
/* NVRTC unrolls a counted loop so far, and then has as many of its loads in flight. */
enum { UNROLLING = 4 };
/* A turn takes longer if the instances may leave the loop at different times. */
static const double parted_slowing = 1.15;
enum { RESERVED_SHARED_BYTES = 1024 };
/* The largest launch that a variant serves has about this many times the blocks of the smallest. */
enum { SIZES_OF_A_VARIANT = 4 };
/* Larger real blocks must leave nearly every multiprocessor with one. */
static const double least_share_in_use = 0.9;

/* What one team does. */
typedef struct {
    double issued, passed, fetched_bytes;
    double latency; /* the time that it would take on an empty GPU */
    double size;    /* of its code */
    double wait;    /* for the slowest load since the last barrier or turn, since those loads overlap */
} work;

/* The warps that may run a step. */
typedef struct {
    double share;
    const int *sample; /* the user's threads in the first of them */
} activity;

static activity find_activity(const hd_merge_kernel *k, const hd_grouping *g, const hd_guard *guard)
{
    int threads = k->exact->threads, warps = 0, active = 0;
    const int *sample = g->threads;
    for (int first = 0; first + HD_WARP <= threads; first += HD_WARP, warps++) {
        bool any = false;
        for (int lane = 0; lane < HD_WARP && !any; lane++)
            any = hd_passes(guard, g->threads[first + lane]);
        sample = any && !active ? g->threads + first : sample;
        active += any;
    }
    return (activity){(double)active / warps, sample};
}

/* The share of an access's copies that forwarding leaves. */
static double share_left(const hd_merge_kernel *k, const hd_grouping *g, const hd_inst *access,
                         activity active)
{
    int gone = 0;
    for (int i = 0; g->forwarded && i < g->instances; i++)
        gone += g->forwarded[access->id * g->instances + i].value || g->unread[access->id * g->instances + i];
    double left = 1 - (double)gone / g->instances;
    return access->op == HD_OP_STORE ? fmin(left, active.share) : fmax(active.share + left - 1, 0);
}

/* Adds the traffic of `count` warps' accesses, and returns how many instructions they take. */
static double add_access(const hd_merge_kernel *k, const hd_grouping *g, const hd_inst *access,
                         const hd_guard *guard, activity active, double count, work *total)
{
    const hd_merged_array *array = hd_merged_array_of(k, access);
    const int32_t *table = hd_table_of(k->typical, hd_offset(access));
    int bytes = hd_scalars[hd_accessed_type(access)].size, width = array ? hd_interleaving(g, array) : 1;
    bool wide = hd_is_wide(k, g, access, guard);
    int32_t offsets[HD_WARP];
    for (int lane = 0; lane < HD_WARP; lane++) {
        int32_t offset = table[active.sample[lane]];
        bool takes_part = hd_passes(guard, active.sample[lane]) && offset != HD_UNKNOWN;
        offsets[lane] = takes_part ? offset % (HD_SMALL / HD_WIDEST_ACCESS) * (wide ? 1 : width) : HD_UNKNOWN;
    }
    count /= wide ? width : 1;
    if (array) {
        total->passed += count * hd_count_bank_cycles(offsets, wide ? bytes * width : bytes);
    } else {
        total->passed += count * hd_count_pieces(offsets, bytes, LINE_BYTES);
        total->fetched_bytes += count * SECTOR_BYTES * hd_count_pieces(offsets, bytes, SECTOR_BYTES);
    }
    return count;
}

static bool is_index(const hd_inst *value, int depth)
{
    bool index = hd_is_whole(value->type) && !hd_has(value, HD_READS | HD_ACTS);
    for (int i = 0; index && depth && i < (value->op == HD_OP_PHI ? 1 : value->count); i++)
        index = is_index(value->args[i], depth - 1);
    return index;
}

/* The instances' indices mostly differ by constants, which an access adds at no cost. */
static int count_distinct(const hd_merge_kernel *k, const hd_grouping *g, const hd_inst *value)
{
    enum { DEEPEST_INDEX = 3 };
    bool linear = value->op == HD_OP_ADD || value->op == HD_OP_SUBTRACT || value->op == HD_OP_MULTIPLY ||
                  value->op == HD_OP_OFFSET;
    return hd_count_copies(g, k->axes[value->id] &
                                  (linear && is_index(value, DEEPEST_INDEX) ? HD_BLOCK_AXES : ~0));
}

/* In turns of a scheduler. The units for float64 are fewer, and those that convert to it fewer still. */
static int cost_of(const hd_inst *inst)
{
    enum { FLOAT64_FACTOR = 2, FLOAT64_CONVERSION = 8, DIVISION_BY_CONSTANT = 2 };
    if (inst->op == HD_OP_CONVERT && (inst->type == HD_F64 || inst->args[0]->type == HD_F64))
        return FLOAT64_CONVERSION;
    if ((inst->op == HD_OP_FLOOR_DIVIDE || inst->op == HD_OP_MODULO) && hd_is_const(inst->args[1]))
        return DIVISION_BY_CONSTANT;
    return hd_cost_of(inst) * (inst->type == HD_F64 && !hd_is_access(inst) ? FLOAT64_FACTOR : 1);
}

static void finish_waiting(work *total)
{
    total->latency += total->wait;
    total->wait = 0;
}

static void add_step(const hd_merge_kernel *k, const hd_grouping *g, const hd_merge_step *step,
                     double wait_share, work *total)
{
    activity active = find_activity(k, g, step->guard);
    int warps = (g->team + HD_WARP - 1) / HD_WARP;
    HD_EACH (inst, step->code->insts) {
        int copies = count_distinct(k, g, inst),
            threads = hd_count_copies(g, k->axes[inst->id] & HD_THREAD_AXES);
        double share = hd_is_access(inst) ? share_left(k, g, inst, active) : active.share;
        double count = share ? fmax(share * warps * copies, (double)copies / threads) : 0;
        if (hd_is_access(inst))
            count = add_access(k, g, inst, step->guard, active, count * step->runs, total) / step->runs;
        int cost = inst->op == HD_OP_BARRIER && g->team == HD_WARP ? 0 : cost_of(inst);
        total->issued += step->runs * count * cost;
        total->size += fmax(count / warps, 1) * (hd_cost_of(inst) > 1 ? cost : cost > 0);
        total->latency += step->runs * fmax(count / warps, count > 0) * cost * ISSUE_LATENCY;
        if (inst->op == HD_OP_BARRIER && g->team > HD_WARP)
            total->latency += step->runs * BARRIER_LATENCY;
        int latency = !count || !hd_has(inst, HD_READS) ? 0
                      : hd_merged_array_of(k, inst)     ? SHARED_LATENCY
                                                        : GLOBAL_LATENCY;
        if (inst->op == HD_OP_BARRIER)
            finish_waiting(total);
        total->wait = fmax(total->wait, step->runs * latency * wait_share);
    }
}

static bool is_unrolled(const hd_merge_kernel *k, const hd_grouping *g, int head)
{
    for (int i = head + 1; i < k->steps.at[head].other_end; i++)
        HD_EACH (inst, k->steps.at[i].code->insts)
            if (inst->op == HD_OP_PHI || hd_has(inst, HD_SYNCS))
                return false;
    return !(k->axes[k->steps.at[head].code->insts.at[0]->id] & g->merged_axes);
}

/* NVRTC unrolls only short bodies. In a longer one, too, the next turn's loads should start early. */
int hd_choose_unrolling(const hd_merge_kernel *k, const hd_grouping *g, int head)
{
    enum { LEAST_SIZE = 32, MOST_SIZE = 320 };
    const hd_merge_step *loop = &k->steps.at[head];
    if (!loop->trips || !is_unrolled(k, g, head))
        return 1;
    work body = {0};
    for (int i = head + 1; i < loop->other_end; i++)
        add_step(k, g, &k->steps.at[i], 1, &body);
    int turns = 1;
    while (body.size >= LEAST_SIZE && 2 * turns * body.size <= MOST_SIZE && loop->trips % (2 * turns) == 0)
        turns *= 2;
    return turns;
}

/* The selects and the tests that predication has added mostly fold, or stand for the user's branches. */
static work find_work(const hd_merge_kernel *k, const hd_grouping *g)
{
    work total = {0};
    bool parted = false;
    double wait_share = 1;
    HD_EACH (step, k->steps) {
        if (step.kind == HD_LOOP_HEAD) {
            parted = k->axes[step.code->insts.at[0]->id] & g->merged_axes;
            wait_share = parted ? parted_slowing : is_unrolled(k, g, step_at) ? 1.0 / UNROLLING : 1;
        } else if (step.kind == HD_LOOP_TAIL) {
            wait_share = 1;
        }
        bool keeps = step_at + 1 < k->steps.count && k->steps.at[step_at + 1].kind == HD_LOOP_TEST;
        if (step.kind == HD_PLAIN_STEP && (!keeps || parted))
            add_step(k, g, &step, wait_share, &total);
        /* No load starts before a branch is taken, but a guard on which the instances differ is no branch. */
        if (step.kind != HD_PLAIN_STEP ||
            (step.guard && !(hd_guard_axes(k, step.guard, NULL) & g->merged_axes)))
            finish_waiting(&total);
    }
    finish_waiting(&total);
    return total;
}

/* Finds, by id, the last step that needs each value. One that a loop uses is needed until the loop's end. */
static int *find_last_steps(const hd_merge_kernel *k, const int *made_in)
{
    int *last = HD_NEW(k->f->arena, int, k->f->inst_count);
    HD_EACH_MERGED (step, inst, k)
        for (int i = 0; i < inst->count; i++)
            if (step_at > last[inst->args[i]->id])
                last[inst->args[i]->id] = step_at;
    for (int tail = 0; tail < k->steps.count; tail++)
        for (int id = 0, head = k->steps.at[tail].other_end;
             k->steps.at[tail].kind == HD_LOOP_TAIL && id < k->f->inst_count; id++)
            if (made_in[id] < head && last[id] > head && last[id] < tail)
                last[id] = tail;
    return last;
}

static int count_registers(const hd_merge_kernel *k, const hd_grouping *g)
{
    int *made_in = HD_NEW(k->f->arena, int, k->f->inst_count),
        *change = HD_NEW(k->f->arena, int, k->steps.count + 1);
    HD_EACH_MERGED (step, inst, k)
        made_in[inst->id] = step_at;
    const int *last = find_last_steps(k, made_in);
    HD_EACH_MERGED (step, inst, k) {
        int end = last[inst->id] + (inst->op == HD_OP_LOAD), copies = count_distinct(k, g, inst);
        /* Only a loop that the instances leave at different times needs to keep values. */
        bool keeps = step.kind == HD_LOOP_HEAD && inst->args[HD_RETURNING]->op == HD_OP_SELECT &&
                     inst->args[HD_RETURNING]->args[0] == step.code->insts.at[0];
        if (end <= step_at || inst->type == HD_BOOL || keeps)
            continue;
        copies = is_index(inst, 1) && copies > MOST_INDEX_COPIES ? MOST_INDEX_COPIES : copies;
        copies *= hd_scalars[inst->type].size > 4 ? 2 : 1;
        change[step_at] += copies;
        change[inst->op == HD_OP_SELECT && k->steps.at[step_at + 1].kind == HD_LOOP_TEST ? step_at : end] -=
            copies;
    }
    int most = 0;
    for (int i = 0, live = 0; i < k->steps.count; i++) {
        live += change[i];
        most = live > most ? live : most;
    }
    return most + SPARE_REGISTERS;
}

/* Left alone, NVRTC may take a few registers more than this, and so halve the blocks that are resident. */
int hd_count_needed_blocks(const hd_merge_kernel *k, const hd_grouping *g)
{
    enum { AMPLE_REGISTERS = 128 };
    int registers = count_registers(k, g);
    bool near = registers > AMPLE_REGISTERS * 3 / 4 && registers <= AMPLE_REGISTERS;
    int blocks = REGISTER_FILE / (AMPLE_REGISTERS * g->team * g->teams);
    return near && blocks <= k->plan->model.resident_blocks ? blocks : 0;
}

/* Dynamic memory usually has a number or two for each thread, or as many as a loop writes. */
static double guess_count(const hd_merge_kernel *k, const hd_merged_array *array)
{
    double each = 2;
    HD_EACH_MERGED (step, inst, k)
        if (hd_has(inst, HD_WRITES) && hd_merged_array_of(k, inst) == array &&
            hd_table_of(k->exact, hd_offset(inst))[0] == HD_UNKNOWN)
            each = fmax(each, 2 * step.runs);
    return fmin(each * k->exact->threads, (double)k->plan->model.block_shared_bytes / array->item_bytes);
}

static double count_shared_bytes(const hd_merge_kernel *k, const hd_grouping *g)
{
    double bytes = 0;
    HD_EACH (array, k->arrays) {
        double count = array.count ? array.count : guess_count(k, &k->arrays.at[array_at]);
        int copies = g->teams * hd_count_copies(g, array.axes);
        bytes += copies * count * array.item_bytes + g->teams * array.alignment;
        if (copies > 1 && array.base->op == HD_OP_DYNAMIC_SHARED) /* the launch still sets it aside */
            bytes += count * array.item_bytes;
    }
    return bytes;
}

/* The fewest that the launch may have, since each axis's estimate may be twice too high. */
static double count_real_blocks(const hd_merge_kernel *k, const hd_grouping *g)
{
    const hd_assumptions *assumed = k->plan->assumed;
    double blocks = 1, threads = k->exact->threads;
    for (int axis = 0; axis < 3; axis++) {
        double asked = ceil((double)assumed->about_threads[axis] / k->block[axis] / 2);
        blocks *=
            ceil(asked / g->counts[HD_FIRST_BLOCK_AXIS + axis] / (axis == g->teams_axis ? g->teams : 1));
        threads *= asked;
    }
    return blocks * fmax((double)hd_fewest_threads(assumed) / threads, 1);
}

/* `busy` and `latency` are those of one of a multiprocessor's `blocks`. */
static double time_for(double blocks, double resident, double busy, double latency)
{
    return hypot(ceil(blocks) * busy, fmax(ceil(blocks) / fmax(resident, 1), 1) * latency);
}

hd_merged_cost hd_estimate_merged(const hd_merge_kernel *k, const hd_grouping *g)
{
    const hd_gpu_model *model = &k->plan->model;
    int threads = g->team * g->teams, registers = count_registers(k, g);
    double shared = count_shared_bytes(k, g);
    bool grows = g->teams > 1 || g->merged_axes & HD_BLOCK_AXES;
    if (grows && shared > fmin(HD_MOST_SHARED_BYTES, model->block_shared_bytes))
        return (hd_merged_cost){INFINITY, INFINITY, 0};
    double blocks = count_real_blocks(k, g) / model->multiprocessors;
    if (grows && blocks < least_share_in_use)
        return (hd_merged_cost){INFINITY, INFINITY, 0};
    work team = find_work(k, g);
    if (g->instances > 1 &&
        (registers > MOST_REGISTERS || registers * threads > REGISTER_FILE || team.size > MOST_INSTRUCTIONS))
        return (hd_merged_cost){INFINITY, INFINITY, 0};
    double resident = fmin(fmin(model->resident_blocks, floor((double)model->resident_threads / threads)),
                           floor(fmin((double)REGISTER_FILE / (registers * threads),
                                      model->shared_bytes / (shared + RESERVED_SHARED_BYTES))));
    double issuing = team.issued / SCHEDULERS, fetching = team.fetched_bytes / FETCHED_BYTES_PER_CYCLE;
    double slowest = fmax(fmax(issuing, team.passed), fetching);
    /* The three overlap, but not perfectly. */
    double busy = fmax(g->teams * (slowest + (issuing + team.passed + fetching - slowest) / 4), BLOCK_START);
    double small = time_for(blocks, resident, busy, team.latency);
    double large = time_for(SIZES_OF_A_VARIANT * blocks, resident, busy, team.latency);
    /* Nothing else works while a multiprocessor's only block waits. */
    return (hd_merged_cost){sqrt(small * large), blocks <= 1 ? busy + team.latency : small, team.size};
}
