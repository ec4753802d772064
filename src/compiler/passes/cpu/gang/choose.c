/* Decides whether a kernel runs in gangs, and along which axis their lanes lie; gang.h shows what one is. */
#include "compiler/passes/cpu/gang/gang.h"

#include "compiler/ir/edit.h"

/* Larger kernels run as lone threads. A gang's text has each access twice, for a whole vector and lane by
 * lane, and cc's time grows faster than the text does. */
enum { MOST_ACCESSES = 96, MOST_BLOCKS = 256, MOST_INSTS = 3000 };

static bool suits(const hd_inst *inst)
{
    if (inst->type == HD_QUAD)
        return false;
    if (inst->op == HD_OP_STORAGE)
        return hd_is_shared(inst);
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

/* Whether `inst` may be an attempt to take a lock, in a `for` loop, which has no POLL. In a gang, the other
 * lanes would use up all their attempts before the lane that holds the lock could go on. */
static bool may_wait_for_a_lane(const hd_gang *g, const hd_inst *inst)
{
    bool is_looked_at = !hd_has(inst, HD_WRITES) || hd_form_of(g, inst)->held;
    return inst->block->loop && hd_has(inst, HD_SYNCS) && hd_has(inst, HD_READS) && is_looked_at;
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
        g->streams &= !inst->block->loop && (hd_ops[inst->op].rule != HD_ACCESS ||
                                             hd_form_of(g, hd_offset(inst))->slope != HD_SLOPE_ANY);
    }
    return possible;
}

/* Whether `value` is a sum or a product with a number of blocks in it. */
static bool counts_blocks(const hd_inst *value, int depth)
{
    value = hd_unconverted(value);
    if (value->op == HD_OP_MULTIPLY || value->op == HD_OP_ADD)
        return depth &&
               (counts_blocks(value->args[0], depth - 1) || counts_blocks(value->args[1], depth - 1));
    return value->op == HD_OP_GRID_DIM;
}

static bool strides_by_grid(const hd_gang *g, const hd_ir_loop *loop)
{
    hd_induction induction;
    HD_EACH (phi, loop->header->insts)
        if (hd_find_induction(phi, &induction) && hd_form_of(g, phi)->slope == HD_SLOPE_ONE &&
            counts_blocks(induction.step, 2))
            return true;
    return false;
}

/* In a loop that strides by the grid, a gang would touch a new page on each turn. So all of a block's gangs
 * take one turn before any takes the next. */
static void add_pauses(hd_gang *g)
{
    HD_EACH (loop, g->f->loops)
        if (!loop->parent && strides_by_grid(g, loop)) {
            hd_insert_after(g->f, loop->header->insts.at[0]);
            hd_add(g->f, (hd_inst){.op = HD_OP_POLL, .type = HD_VOID});
            g->pauses = g->stops = true;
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

/* The plan's tallies must be atomics of the function that is emitted. */
static void find_tallies_again(hd_kernel_plan *plan, const hd_function *f)
{
    HD_EACH (tally, plan->tallies)
        HD_EACH_INST (inst, f)
            if (inst->op == tally->op && hd_base(inst)->op == HD_OP_PARAM &&
                hd_base(inst)->number == hd_base(tally)->number)
                plan->tallies.at[tally_at] = inst;
}

hd_function *hd_choose_gang(hd_kernel_plan *plan)
{
    if (!can_run_in_gangs(plan->f))
        return NULL;
    const hd_function *f = hd_keep_singles(plan->arena, plan->f);
    hd_gang *chosen = NULL;
    double least = 0.9;
    for (int axis = 0; axis < 3; axis++) {
        if (!uses_axis(f, axis))
            continue;
        hd_gang *g = HD_NEW(plan->arena, hd_gang, 1);
        *g = (hd_gang){plan->arena, hd_rewrite(plan->arena, f, (hd_rewrite_rules){0}), .axis = axis};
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
    if (chosen->stops && !chosen->pauses && hd_find_phases(chosen))
        hd_describe_phases(chosen);
    chosen->has_rows = uses_axis(f, 0) + uses_axis(f, 1) + uses_axis(f, 2) > 1;
    if (chosen->streams && !chosen->stops)
        hd_find_interior(chosen);
    plan->gang = chosen;
    find_tallies_again(plan, chosen->f);
    if (plan->grid_limit)
        plan->grid_limit =
            hd_unpinned(chosen->f, plan->grid_limit->op, plan->grid_limit->type, plan->grid_limit->bits);
    return chosen->f;
}
