/* The interior of a row: the gangs that pass every test of their position, such as `i < n` and the guards.
 *
 * Each such test holds on one stretch of the row. So if two gangs pass them all, those between do too, and
 * they run a copy of the body in which `interior` is true, and cc has dropped the tests.
 */
#include "compiler/passes/cpu/gang/gang.h"

/* Whether all of a row shares `inst`, or it grows evenly along the row wherever its checks pass. */
static bool is_positional(const hd_gang *g, const hd_inst *inst)
{
    return !inst->block || hd_form_of(g, inst)->positional;
}

static void find_positional(hd_gang *g)
{
    HD_EACH_INST (inst, g->f) {
        hd_form *form = &g->forms[inst->id];
        bool repeats = inst->op == HD_OP_MODULO || inst->op == HD_OP_FLOOR_DIVIDE;
        form->positional = hd_ops[inst->op].effects == HD_PURE && inst->op != HD_OP_PHI &&
                           (!form->varies || (form->slope != HD_UNEVEN && !repeats));
        for (int i = 0; i < inst->count; i++)
            form->positional &= is_positional(g, inst->args[i]);
    }
}

/* Whether the threads of a row for which `condition` has this truth are all next to each other. */
static bool is_stretch(const hd_gang *g, const hd_inst *condition, bool truth)
{
    hd_inst *const *args = condition->args;
    if (!hd_form_of(g, condition)->varies)
        return is_positional(g, condition);
    if (condition->op == HD_OP_NOT)
        return is_stretch(g, args[0], !truth);
    bool plain = condition->op == HD_OP_LESS || condition->op == HD_OP_LESS_EQUAL;
    for (int i = 0; plain && i < 2; i++)
        plain = hd_is_integer(args[i]->type) && is_positional(g, args[i]) &&
                hd_form_of(g, args[i])->slope <= HD_SLOPE_ONE;
    return plain;
}

static int accesses_behind(const hd_gang *g, const hd_block *side)
{
    int count = !g->schedule.idle[side->id];
    for (int i = side->enter; i < side->leave; i++)
        HD_EACH (inst, g->f->preorder[i]->insts)
            count += hd_ops[inst->op].rule == HD_ACCESS;
    return count;
}

/* Guesses which side of a branch the interior takes: the one with more accesses. That says little about a
 * condition that all lanes share, which may just be an option of the kernel. */
static void decide(hd_gang *g, const hd_block *block)
{
    const hd_inst *branch = hd_terminator(block);
    hd_form *form = &g->forms[branch->id];
    bool ends = g->schedule.idle[block->next[0]->id] || g->schedule.idle[block->next[1]->id];
    form->truth = accesses_behind(g, block->next[0]) >= accesses_behind(g, block->next[1]);
    form->settled = (form->varies || ends) && is_stretch(g, hd_condition(branch), form->truth);
}

void hd_find_interior(hd_gang *g)
{
    bool *reached = HD_NEW(g->arena, bool, g->f->blocks.count);
    reached[0] = true;
    find_positional(g);
    HD_EACH (block, g->f->blocks) {
        if (!reached[block->id] || g->schedule.idle[block->id])
            continue;
        HD_EACH (inst, block->insts) {
            if (hd_ops[inst->op].rule != HD_ACCESS || !hd_form_of(g, inst)->varies ||
                !hd_has_vector_form(g, inst))
                continue;
            g->forms[inst->id].settled =
                is_positional(g, hd_offset(inst)) && is_positional(g, hd_extent(inst));
            g->has_interior |= g->forms[inst->id].settled;
        }
        if (block->next_count == 2)
            decide(g, block);
        const hd_form *last = hd_form_of(g, hd_terminator(block));
        for (int side = 0; side < block->next_count; side++)
            reached[block->next[side]->id] |= !last->settled || side != last->truth;
    }
}
