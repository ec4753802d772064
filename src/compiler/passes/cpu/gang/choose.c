/* Whether a kernel runs in gangs, and along which axis. */
#include "compiler/passes/cpu/gang/gang.h"

/* An access has two forms in a gang's text, and cc's time grows faster than the text does. */
enum { MOST_ACCESSES = 96, MOST_BLOCKS = 256, MOST_INSTS = 3000 };

static bool suits(const hd_inst *inst)
{
    if (inst->op == HD_OP_STORAGE)
        return ((const hd_storage *)inst->data)->shared;
    if (hd_has(inst, HD_ENDS))
        return inst->op == HD_OP_BRANCH || !inst->count;
    if (inst->op == HD_OP_BARRIER || hd_ops[inst->op].rule == HD_ACCESS)
        return true;
    return inst->op != HD_OP_LANE && !hd_has(inst, HD_ACTS);
}

static bool can_run_in_gangs(const hd_function *f)
{
    int accesses = 0;
    bool suited = f->blocks.count <= MOST_BLOCKS && f->inst_count <= MOST_INSTS;
    HD_EACH_INST (inst, f) {
        accesses += hd_ops[inst->op].rule == HD_ACCESS;
        suited &= suits(inst);
        for (int i = 0; i < inst->count; i++)
            suited &= suits(inst->args[i]);
    }
    return suited && accesses <= MOST_ACCESSES;
}

static const hd_inst *unconverted(const hd_inst *inst)
{
    while (inst->op == HD_OP_CONVERT && (inst->type == HD_I32 || inst->type == HD_I64))
        inst = inst->args[0];
    return inst;
}

static bool is_along(const hd_inst *inst, hd_op op, int axis)
{
    return unconverted(inst)->op == op && unconverted(inst)->number == axis;
}

static bool is_block_start(const hd_inst *inst, int axis)
{
    inst = unconverted(inst);
    for (int side = 0; side < 2 && inst->op == HD_OP_MULTIPLY; side++)
        if (is_along(inst->args[side], HD_OP_BLOCK_INDEX, axis) &&
            is_along(inst->args[!side], HD_OP_BLOCK_DIM, axis))
            return true;
    return false;
}

static bool is_position(const hd_inst *inst, int axis)
{
    for (int side = 0; side < 2 && inst->op == HD_OP_ADD; side++)
        if (is_block_start(inst->args[side], axis) && is_along(inst->args[!side], HD_OP_THREAD_INDEX, axis))
            return true;
    return false;
}

/* Whether `inst` would notice a thread's index running on past its block. */
static bool tells_blocks_apart(const hd_inst *inst, int axis)
{
    if (unconverted(inst) != inst || is_block_start(inst, axis) || is_position(inst, axis))
        return false;
    for (int i = 0; i < inst->count; i++) {
        const hd_inst *arg = inst->args[i];
        if (arg->op == HD_OP_STORAGE || arg->op == HD_OP_DYNAMIC_SHARED || is_block_start(arg, axis) ||
            is_along(arg, HD_OP_THREAD_INDEX, axis) || is_along(arg, HD_OP_BLOCK_INDEX, axis))
            return true;
    }
    return inst->op == HD_OP_BARRIER;
}

static int widest_of(const hd_inst *inst)
{
    int widest = hd_scalars[hd_divides_as_reals(inst) ? HD_F64 : inst->type].size;
    for (int i = hd_ops[inst->op].rule == HD_ACCESS ? 3 : 0; i < inst->count; i++)
        widest =
            hd_scalars[inst->args[i]->type].size > widest ? hd_scalars[inst->args[i]->type].size : widest;
    return widest;
}

/* A `for` loop that tries for a lock has no POLL, and would use up its tries while the holder waits. */
static bool may_wait_for_a_lane(const hd_gang *g, const hd_inst *inst)
{
    if (!hd_has(inst, HD_SYNCS) || !hd_has(inst, HD_READS) ||
        (hd_has(inst, HD_WRITES) && !hd_form_of(g, inst)->held))
        return false;
    for (int id = 0; id <= inst->block->id; id++)
        if (g->f->blocks.at[id]->loop_end >= inst->block->id)
            return true;
    return false;
}

/* Fills in the rest of `g`. False if the kernel cannot run so. */
static bool describe(hd_gang *g)
{
    const hd_schedule *s = &g->schedule;
    bool possible = !s->idle[0];
    g->widest = 4;
    g->spans = g->streams = true;
    HD_EACH_INST (inst, g->f) {
        const hd_form *form = hd_form_of(g, inst);
        if (inst->op == HD_OP_BARRIER) { /* no lanes may be left behind there */
            g->stops = true;
            possible &=
                hd_first_waiting(s, &s->stations.at[s->station_of[inst->block->id]]) == s->stations.count;
        }
        possible &= !(form->held && inst->type == HD_PTR) && !may_wait_for_a_lane(g, inst);
        bool on_vectors = form->varies && (form->held || hd_has(inst, HD_WRITES)) && !hd_is_even(form) &&
                          hd_has_vector_form(g, inst);
        int width = on_vectors ? widest_of(inst) : form->held ? hd_scalars[inst->type].size : 0;
        g->widest = width > g->widest ? width : g->widest;
        g->spans &= !tells_blocks_apart(inst, g->axis);
        g->streams &= inst->block->loop_end < 0 && (hd_ops[inst->op].rule != HD_ACCESS ||
                                                    hd_form_of(g, inst->args[1])->slope != HD_SLOPE_ANY);
    }
    return possible;
}

static bool counts_blocks(const hd_inst *inst, int depth)
{
    inst = unconverted(inst);
    if (inst->op == HD_OP_MULTIPLY || inst->op == HD_OP_ADD)
        return depth && (counts_blocks(inst->args[0], depth - 1) || counts_blocks(inst->args[1], depth - 1));
    return inst->op == HD_OP_GRID_DIM;
}

/* In a loop that strides by the grid, a gang would touch a new page on each turn. So all take one turn at a
 * time. */
static void add_pauses(hd_gang *g)
{
    int depth = 0;
    HD_EACH (station, g->schedule.stations) {
        hd_block *block = g->f->blocks.at[station.block->id];
        if (block->loop_end < 0 || (station.ends_loop ? depth-- : depth++))
            continue;
        bool strides = false;
        for (int i = 0; i < hd_phi_count(block); i++) {
            const hd_inst *phi = block->insts.at[i];
            strides |=
                hd_form_of(g, phi)->slope == HD_SLOPE_ONE && counts_blocks(phi->args[phi->count - 1], 3);
        }
        if (strides)
            hd_insert_after(g, block->insts.at[0], (hd_inst){.op = HD_OP_POLL, .type = HD_VOID});
        g->pauses |= strides;
    }
    g->stops |= g->pauses;
}

static bool uses_axis(const hd_function *f, int axis)
{
    HD_EACH_INST (inst, f)
        for (int i = 0; i < inst->count; i++)
            if (is_along(inst->args[i], HD_OP_THREAD_INDEX, axis))
                return true;
    return false;
}

hd_function *hd_choose_gang(hd_kernel_plan *plan)
{
    const hd_function *f = plan->f;
    hd_gang *chosen = NULL;
    double least = 0.9;
    for (int axis = 0; axis < 3 && can_run_in_gangs(f); axis++) {
        if (!uses_axis(f, axis))
            continue;
        hd_gang *g = HD_NEW(plan->arena, hd_gang, 1);
        *g = (hd_gang){plan->arena, hd_rewrite(plan->arena, f, (hd_pass){.name = "copying"}), .axis = axis};
        g->thread_index = hd_unpinned(g->f, HD_OP_THREAD_INDEX, HD_I32, (uint64_t)axis);
        hd_find_forms(g);
        double cost = describe(g) ? hd_relative_cost(g) : 1;
        if (cost < least) {
            least = cost * 0.95; /* blocks are most often long in x, so a tie goes to that */
            chosen = g;
        }
    }
    if (!chosen)
        return NULL;
    add_pauses(chosen);
    chosen->has_rows = uses_axis(f, 0) + uses_axis(f, 1) + uses_axis(f, 2) > 1;
    if (chosen->streams && !chosen->stops)
        hd_find_interior(chosen);
    plan->gang = chosen;
    if (plan->grid_limit)
        plan->grid_limit =
            hd_unpinned(chosen->f, plan->grid_limit->op, plan->grid_limit->type, plan->grid_limit->bits);
    return chosen->f;
}
