/* What keeps a kernel from running in gangs, in words for its author. */
#include "compiler/passes/cpu/gang/gang.h"

/* Larger kernels run as lone threads. A gang's text has each access twice, for a whole vector and lane by
 * lane, and cc's time grows faster than the text does. */
enum { MOST_ACCESSES = 96, MOST_BLOCKS = 256, MOST_INSTS = 3000 };

static const char *objection_to_effect(const hd_inst *inst)
{
    if (hd_hands_over(inst))
        return "this function calls itself";
    switch (inst->op) {
    case HD_OP_PRINT: return "this line prints";
    case HD_OP_POLL: return "this loop may be waiting for another thread";
    case HD_OP_RAISE: return "this exception's message has numbers in it";
    default:
        return hd_has(inst, HD_MEETS)   ? "a warp's threads meet here"
               : hd_has(inst, HD_SYNCS) ? "this kind of barrier or fence has no vector form"
                                        : "this operation has no vector form";
    }
}

/* Gives NULL if there is none. */
static const char *objection_to(const hd_inst *inst)
{
    if (inst->type == HD_QUAD)
        return "this line moves 128 bits at once";
    if (inst->op == HD_OP_STORAGE)
        return hd_is_shared(inst) ? NULL : "this line uses a local array that stays in memory";
    if (inst->op == HD_OP_LANE)
        return "this line uses a thread's place in its warp";
    bool is_plain = hd_has(inst, HD_ENDS) ? inst->op == HD_OP_BRANCH || !inst->count
                                          : inst->op == HD_OP_BARRIER || hd_ops[inst->op].rule == HD_ACCESS ||
                                                !hd_has(inst, HD_ACTS);
    return is_plain ? NULL : objection_to_effect(inst);
}

hd_obstacle hd_obstacle_to_gangs(const hd_function *f)
{
    int accesses = 0;
    HD_EACH_INST (inst, f) {
        accesses += hd_ops[inst->op].rule == HD_ACCESS;
        const char *reason = objection_to(inst);
        for (int i = 0; i < inst->count && !reason; i++)
            reason = inst->args[i]->block ? NULL : objection_to(inst->args[i]);
        if (reason)
            return (hd_obstacle){reason, inst->place};
    }
    bool is_long = accesses > MOST_ACCESSES || f->blocks.count > MOST_BLOCKS || f->inst_count > MOST_INSTS;
    return (hd_obstacle){.reason = is_long ? "so long a kernel would be slow to compile" : NULL};
}

/* Whether `inst` may be an attempt to take a lock, in a `for` loop, which has no POLL. In a gang, the other
 * lanes would use up all their attempts before the lane that holds the lock could go on. */
static bool may_wait_for_a_lane(const hd_gang *g, const hd_inst *inst)
{
    bool is_looked_at = !hd_has(inst, HD_WRITES) || hd_form_of(g, inst)->held;
    return inst->block->loop && hd_has(inst, HD_SYNCS) && hd_has(inst, HD_READS) && is_looked_at;
}

hd_obstacle hd_obstacle_to_lanes(const hd_gang *g)
{
    HD_EACH_INST (inst, g->f) {
        if (inst->op == HD_OP_BARRIER && hd_leaves_lanes_behind(&g->schedule, inst->block))
            return (hd_obstacle){"only some threads may reach this barrier", inst->place};
        if (inst->type == HD_PTR && hd_form_of(g, inst)->held)
            return (hd_obstacle){"neighbouring threads may pick different arrays here", inst->place};
        if (may_wait_for_a_lane(g, inst))
            return (hd_obstacle){"this loop may be waiting for another thread", inst->place};
    }
    return (hd_obstacle){0};
}
