/* A rough guess at the time that each thread takes, in units of a plain operation.
 *
 * Calls such as `exp` are left out, since they take as long either way.
 */
#include "compiler/passes/cpu/gang/gang.h"

enum {
    TURNS = 8,        /* of any loop */
    LANES_ON = 6,     /* on average */
    RAGGED_LANES = 2, /* in a loop that lanes leave as their data says */
    LANE_LOOP = 24,   /* to start one, and to put its results back in a vector */
    SPACED_LOAD = 3,
    SPACED_STORE = 9,
    BARRIER = 12,
};

static double cost_alone(const hd_gang *g, const hd_inst *inst)
{
    if (inst->op == HD_OP_BARRIER)
        return BARRIER;
    if (hd_has(inst, HD_ENDS))
        return inst->op == HD_OP_BRANCH ? 2 : 0;
    if (hd_is_integer(inst->type) && hd_is_even(hd_form_of(g, inst)) && !hd_has(inst, HD_READS))
        return 0.25; /* cc moves most of an index's arithmetic out of the loops */
    return hd_ops[inst->op].rule == HD_ACCESS || hd_is_float(inst->type) ? 2 : 1;
}

static double cost_in_gang(const hd_gang *g, const hd_inst *inst, int lanes)
{
    const hd_form *form = hd_form_of(g, inst);
    const double shared = cost_alone(g, inst) / lanes;
    if (!form->varies || hd_is_even(form) || inst->op == HD_OP_PHI || hd_has(inst, HD_ENDS))
        return shared;
    if (!form->held && !hd_has(inst, HD_ACTS))
        return form->slope == HD_UNEVEN ? 0 : shared;
    if (!hd_has_vector_form(g, inst))
        return cost_alone(g, inst) + form->work + (form->held ? (double)LANE_LOOP / lanes : 0);
    if (hd_ops[inst->op].rule == HD_ACCESS && hd_form_of(g, hd_offset(inst))->slope == HD_SLOPE_ANY)
        return inst->op == HD_OP_STORE ? SPACED_STORE : SPACED_LOAD;
    return hd_is_atomic(inst) ? 0 : shared;
}

static bool ends_threads(const hd_gang *g, const hd_block *block)
{
    return hd_edge_station(&g->schedule, block, 0) < 0 || hd_edge_station(&g->schedule, block, 1) < 0;
}

static bool is_ragged(const hd_gang *g, const hd_block *header)
{
    const hd_schedule *s = &g->schedule;
    const hd_station *end = &s->stations.at[s->end_of[header->id]];
    for (const hd_station *at = &s->stations.at[s->station_of[header->id]]; at < end; at++) {
        const hd_inst *last = hd_terminator(at->block);
        for (int i = 0; last->op == HD_OP_BRANCH && i < hd_condition(last)->count; i++)
            if (!hd_is_even(hd_form_of(g, hd_condition(last)->args[i])) &&
                (end->leaks || ends_threads(g, at->block)))
                return true;
    }
    return false;
}

static const char *why_costly(const hd_gang *g, const hd_inst *inst, bool ragged)
{
    if (hd_is_atomic(inst))
        return "this atomic takes one thread at a time anyway";
    if (hd_is_access(inst) && hd_form_of(g, hd_offset(inst))->slope != HD_SLOPE_ONE)
        return "neighbouring threads do not reach neighbouring items here";
    return ragged ? "neighbouring threads leave this loop after different numbers of turns"
                  : "an operation here has no vector form";
}

double hd_relative_cost(const hd_gang *g, hd_obstacle *worst)
{
    double alone = 0, together = 0, weight = 1, most = 0;
    int ragged = 0;
    for (int i = 0; i < g->schedule.stations.count; i++) {
        const hd_station *at = &g->schedule.stations.at[i];
        if (at->block->is_header) {
            weight = at->ends_loop ? weight / TURNS : weight * TURNS;
            ragged += !is_ragged(g, at->block) ? 0 : at->ends_loop ? -1 : 1;
        }
        for (int j = 0; !at->ends_loop && j < at->block->insts.count; j++) {
            const hd_inst *inst = at->block->insts.at[j];
            alone += weight * cost_alone(g, inst);
            double cost = weight * cost_in_gang(g, inst, ragged ? RAGGED_LANES : LANES_ON);
            together += cost;
            if (cost > most && inst->op != HD_OP_BARRIER) {
                most = cost;
                *worst = (hd_obstacle){why_costly(g, inst, ragged), inst->place};
            }
        }
    }
    return together / alone;
}
