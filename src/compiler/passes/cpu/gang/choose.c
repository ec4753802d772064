/* Decides whether a kernel runs in gangs, and along which axis their lanes lie; gang.h shows what one is. */
#include "compiler/passes/cpu/gang/gang.h"

/* Whether `value` is the thread's or the block's index along `axis`, or the position where the block starts.
 */
static bool depends_on_blocks(const hd_inst *value, int axis)
{
    const hd_inst *plain = hd_unconverted(value);
    return hd_thread_index_axis(value) == axis || hd_block_start_axis(value, NULL) == axis ||
           (plain->op == HD_OP_BLOCK_INDEX && plain->number == axis);
}

/* Whether `inst` would notice a thread's index running on past its block. */
static bool tells_blocks_apart(const hd_inst *inst, int axis)
{
    if (hd_unconverted(inst) != inst || hd_block_start_axis(inst, NULL) == axis ||
        hd_position_axis(inst, NULL) == axis)
        return false;
    for (int i = 0; i < inst->count; i++)
        if (hd_is_shared(inst->args[i]) || depends_on_blocks(inst->args[i], axis))
            return true;
    return inst->op == HD_OP_BARRIER;
}

static int widest_of(const hd_inst *inst)
{
    int widest = hd_scalars[hd_divides_as_reals(inst) ? HD_F64 : inst->type].size;
    for (int i = hd_ops[inst->op].rule == HD_ACCESS ? HD_ACCESS_VALUE : 0; i < inst->count; i++)
        widest =
            hd_scalars[inst->args[i]->type].size > widest ? hd_scalars[inst->args[i]->type].size : widest;
    return widest;
}

static void describe(hd_gang *g)
{
    g->widest = 4;
    g->spans = g->streams = true;
    HD_EACH_INST (inst, g->f) {
        const hd_form *form = hd_form_of(g, inst);
        g->stops |= inst->op == HD_OP_BARRIER;
        bool on_vectors = form->varies && (form->held || hd_has(inst, HD_WRITES)) && !hd_is_even(form) &&
                          hd_has_vector_form(g, inst);
        int width = on_vectors ? widest_of(inst) : form->held ? hd_scalars[inst->type].size : 0;
        g->widest = width > g->widest ? width : g->widest;
        g->spans &= !tells_blocks_apart(inst, g->axis);
        g->streams &= !inst->block->loop && (hd_ops[inst->op].rule != HD_ACCESS ||
                                             hd_form_of(g, hd_offset(inst))->slope != HD_SLOPE_ANY);
    }
}

static bool uses_axis(const hd_function *f, int axis)
{
    HD_EACH_INST (inst, f)
        for (int i = 0; i < inst->count; i++)
            if (hd_thread_index_axis(inst->args[i]) == axis)
                return true;
    return false;
}

static hd_gang *plan_along(hd_arena *arena, const hd_function *f, int axis)
{
    hd_gang *g = HD_NEW(arena, hd_gang, 1);
    *g = (hd_gang){arena, hd_rewrite(arena, f, (hd_rewrite_rules){0}), .axis = axis};
    g->thread_index = hd_unpinned(g->f, HD_OP_THREAD_INDEX, HD_I32, (uint64_t)axis);
    g->has_rows = uses_axis(f, 0) + uses_axis(f, 1) + uses_axis(f, 2) > 1;
    hd_find_forms(g);
    describe(g);
    return g;
}

/* Returns the gang along the best axis. If there is none, it gives NULL, and may fill in `obstacle`. */
static hd_gang *choose_axis(hd_arena *arena, const hd_function *f, hd_obstacle *obstacle)
{
    hd_gang *chosen = NULL;
    double least = 0.9;
    for (int axis = 0; axis < 3; axis++) {
        if (!uses_axis(f, axis))
            continue;
        hd_gang *g = plan_along(arena, f, axis);
        hd_obstacle found = hd_obstacle_to_lanes(g);
        double cost = found.reason || g->schedule.idle[0] ? 1 : hd_relative_cost(g, &found);
        if (cost < least) {
            least = cost * 0.95; /* blocks are most often long in x, so a tie goes to that */
            chosen = g;
        } else if (!obstacle->reason) {
            *obstacle = found;
        }
    }
    return chosen;
}

static const bool *find_all_loops(const hd_kernel_plan *plan)
{
    bool *wanted = HD_NEW(plan->arena, bool, plan->f->blocks.count);
    HD_EACH (loop, plan->f->loops)
        wanted[loop->header->id] = true;
    return wanted;
}

/* Each access adds to cc's time, so unrolling pays only for a few, and only if the interior guards none. */
static bool has_plain_interior(const hd_gang *g)
{
    enum { MOST_ACCESSES = 32 };
    int accesses = 0;
    bool plain = g->has_interior;
    HD_EACH_INST (inst, g->f) {
        accesses += hd_is_access(inst);
        plain &= !hd_is_access(inst) || !hd_form_of(g, inst)->varies || hd_form_of(g, inst)->settled;
    }
    return plain && accesses <= MOST_ACCESSES;
}

/* Only a kernel with no loop has an interior, and a stencil often has loops over its neighbours. Returns the
 * gang of the kernel with its loops unrolled, if that pays, and else `rolled`. */
static hd_gang *try_unrolling(hd_kernel_plan *plan, hd_gang *rolled)
{
    static const hd_unroll_goal goal = {find_all_loops, 10, 3000,
                                        .reason = "so that a row is tested only at its ends"};
    if (plan->grid_limit || plan->assumed->size) /* the facts may no longer bound the grid */
        return rolled;
    hd_kernel_plan trial = *plan;
    trial.f = hd_unroll_for(&trial, goal);
    if (!trial.f || trial.f->loops.count)
        return rolled;
    const hd_function *f = hd_keep_singles(plan->arena, hd_narrow(&trial));
    if (hd_obstacle_to_gangs(f).reason)
        return rolled;
    hd_gang *g = plan_along(plan->arena, f, rolled->axis);
    if (g->streams)
        hd_find_interior(g);
    if (!has_plain_interior(g))
        return rolled;
    plan->remarks = trial.remarks;
    return g;
}

/* Returns the gang in the form that suits the kernel's loops and barriers. */
static hd_gang *arrange(hd_kernel_plan *plan, hd_gang *g)
{
    bool has_barriers = g->stops;
    hd_add_pauses(g);
    if (has_barriers)
        hd_find_phases(g);
    if (g->streams && !g->stops)
        hd_find_interior(g);
    return g->f->loops.count && !g->stops ? try_unrolling(plan, g) : g;
}

/* What hd_vector_bytes of gang_cpu.h comes to on this processor, unless the user's CC sets another. */
static int vector_bytes(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl"))
        return 64;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return 32;
#endif
    return 16;
}

hd_function *hd_choose_gang(hd_kernel_plan *plan)
{
    hd_obstacle obstacle = hd_obstacle_to_gangs(plan->f);
    hd_gang *g =
        obstacle.reason ? NULL : choose_axis(plan->arena, hd_keep_singles(plan->arena, plan->f), &obstacle);
    if (!g) {
        if (obstacle.reason)
            hd_remark_missed(plan, obstacle.place, "threads run one at a time, and not in vectors, since %s",
                             obstacle.reason);
        return NULL;
    }
    plan->gang = g = arrange(plan, g);
    hd_remark_done(plan, NULL, "threads run in vectors of %d lanes, along the grid's %c axis",
                   vector_bytes() / g->widest, "xyz"[g->axis]);
    if (plan->grid_limit)
        plan->grid_limit =
            hd_unpinned(g->f, plan->grid_limit->op, plan->grid_limit->type, plan->grid_limit->bits);
    return g->f;
}
