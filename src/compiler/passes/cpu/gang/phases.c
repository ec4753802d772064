/* Divides a kernel with barriers into phases, each of which is a plain loop over the block's gangs. What all
 * the threads have in common, such as the loop around a barrier, is done once for the block.
 *
 *     while half > 0:                           while half > 0:
 *         if t < half:                              for each gang:
 *             s[t] += s[t + half]       ->              if t < half:
 *         cuda.syncthreads()                                s[t] += s[t + half]
 *         half //= 2                                half //= 2
 *
 * The code is cut after each barrier. An edge that crosses a cut must be taken by all threads at once.
 * So both its ends are cut too, and if it leaves a branch, the condition must be common to the block.
 */
#include "compiler/passes/cpu/gang/gang.h"

typedef struct {
    hd_gang *g;
    hd_insts order; /* the instructions that are not idle */
    int *position;  /* by id: in that order */
    bool *cut;      /* by position: a phase starts there */
    bool *steers;   /* by id: the block's way from phase to phase depends on the value */
    bool changed, failed;
} cutter;

static void cut_at(cutter *c, int position)
{
    c->changed |= !c->cut[position];
    c->cut[position] = true;
}

/* Lanes that wait elsewhere would be lost if the gang left its phase at `inst`. */
static void exit_at(cutter *c, const hd_inst *inst)
{
    c->failed |= hd_leaves_lanes_behind(&c->g->schedule, inst->block);
    cut_at(c, c->position[inst->id] + 1);
}

static bool differs_in_block(const hd_inst *unpinned)
{
    return unpinned->op == HD_OP_THREAD_INDEX;
}

/* Makes `value` common. A phi is so only at the start of a phase. A load is so at the end of one, since
 * without a race all threads read the same there. */
static void steer_by(cutter *c, const hd_inst *value)
{
    if (c->steers[value->id])
        return;
    c->steers[value->id] = true;
    c->failed |= hd_form_of(c->g, value)->varies || differs_in_block(value);
    if (value->op == HD_OP_PHI)
        cut_at(c, c->position[value->block->insts.at[0]->id]);
    else if (value->op == HD_OP_LOAD)
        exit_at(c, value);
    for (int i = 0; i < value->count; i++)
        steer_by(c, value->args[i]);
}

static bool has_edge(const hd_gang *g, const hd_block *from, int side)
{
    return side < from->next_count && hd_edge_station(&g->schedule, from, side) >= 0;
}

static void cut_around(cutter *c, const hd_inst *last, int side)
{
    const hd_block *block = last->block;
    int from = c->position[last->id], to = c->position[block->next[side]->insts.at[0]->id];
    bool crosses = c->cut[to];
    for (int at = (from < to ? from : to) + 1; at <= (from < to ? to : from); at++)
        crosses |= c->cut[at];
    if (!crosses)
        return;
    exit_at(c, last);
    cut_at(c, to);
    if (has_edge(c->g, block, !side))
        steer_by(c, hd_condition(last));
}

static void find_cuts(cutter *c)
{
    c->cut[0] = true;
    HD_EACH (inst, c->order)
        if (inst->op == HD_OP_BARRIER)
            c->cut[inst_at + 1] = true;
    do {
        c->changed = false;
        HD_EACH (inst, c->order)
            for (int side = 0; side < 2 && hd_has(inst, HD_ENDS); side++)
                if (has_edge(c->g, inst->block, side))
                    cut_around(c, inst, side);
    } while (c->changed && !c->failed);
}

static bool may_be_common(const cutter *c, const hd_inst *inst)
{
    if (inst->op == HD_OP_PHI && !c->cut[c->position[inst->block->insts.at[0]->id]])
        return false;
    return !hd_form_of(c->g, inst)->varies && (hd_ops[inst->op].effects == HD_PURE || c->steers[inst->id]);
}

/* It starts from the hope that all are common, since a loop's phi depends on itself. */
static void find_common(const cutter *c)
{
    hd_form *forms = c->g->forms;
    HD_EACH (inst, c->order)
        forms[inst->id].home = may_be_common(c, inst) ? HD_COMMON : HD_WITHIN_PHASE;
    for (bool again = true; again;) {
        again = false;
        HD_EACH (inst, c->order)
            for (int i = 0; i < inst->count && forms[inst->id].home == HD_COMMON; i++) {
                const hd_inst *arg = inst->args[i];
                if (arg->block ? forms[arg->id].home != HD_COMMON : differs_in_block(arg)) {
                    forms[inst->id].home = HD_WITHIN_PHASE;
                    again = true;
                }
            }
    }
}

static void append(cutter *c, const hd_block *block)
{
    if (c->g->schedule.idle[block->id])
        return;
    HD_EACH (inst, block->insts) {
        c->position[inst->id] = c->order.count;
        HD_PUSH(c->g->arena, c->order, inst);
    }
}

/* The order of the stations keeps each loop in one piece, and that of the dominator tree keeps each side of a
 * branch so. Either may be needed to keep a cut out of code in which the lanes part. */
static cutter cut_in_order(hd_gang *g, bool by_dominators)
{
    int count = g->f->inst_count;
    cutter c = {g, .position = HD_NEW(g->arena, int, count), .cut = HD_NEW(g->arena, bool, count + 1),
                .steers = HD_NEW(g->arena, bool, count)};
    for (int i = 0; by_dominators && i < g->f->blocks.count; i++)
        append(&c, g->f->preorder[i]);
    HD_EACH (station, g->schedule.stations)
        if (!by_dominators && !station.ends_loop)
            append(&c, station.block);
    find_cuts(&c);
    return c;
}

void hd_find_phases(hd_gang *g)
{
    cutter c = cut_in_order(g, false);
    if (c.failed)
        c = cut_in_order(g, true);
    if (c.failed)
        return;
    HD_EACH (inst, c.order) {
        if (c.cut[inst_at])
            HD_PUSH(g->arena, g->phases, (hd_phase){0});
        g->forms[inst->id].phase = g->phases.count - 1;
        HD_PUSH(g->arena, g->phases.at[g->phases.count - 1].insts, inst);
    }
    find_common(&c);
    hd_describe_phases(g);
}

bool hd_leaves_phase(const hd_gang *g, const hd_block *from, int side)
{
    if (!g->phases.count || !has_edge(g, from, side))
        return false;
    const hd_inst *first = from->next[side]->insts.at[0];
    return g->phases.at[hd_form_of(g, first)->phase].insts.at[0] == first;
}
