/* The interior of a row: the gangs that pass every test of their position, such as `i < n` and the guards.
 *
 * Each such test holds on one stretch of the row. So if two gangs pass them all, those between do too, and
 * they run a copy of the body in which `interior` is true, and cc has dropped the tests.
 */
#include "compiler/gang/gang.h"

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

/* Whether `condition` has this truth on one stretch only. */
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

/* The side with more work is taken for the usual one. A condition that all share may be an option, though. */
static void decide(hd_gang *g, const hd_block *block)
{
    const hd_inst *branch = hd_terminator(block);
    hd_form *form = &g->forms[branch->id];
    bool ends = g->schedule.idle[block->next[0]->id] || g->schedule.idle[block->next[1]->id];
    form->truth = accesses_behind(g, block->next[0]) >= accesses_behind(g, block->next[1]);
    form->settled = (form->varies || ends) && is_stretch(g, branch->args[0], form->truth);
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
            g->forms[inst->id].settled = is_positional(g, inst->args[1]) && is_positional(g, inst->args[2]);
            g->has_interior |= g->forms[inst->id].settled;
        }
        if (block->next_count == 2)
            decide(g, block);
        const hd_form *last = hd_form_of(g, hd_terminator(block));
        for (int side = 0; side < block->next_count; side++)
            reached[block->next[side]->id] |= !last->settled || side != last->truth;
    }
}

static void emit_value(hd_emitter *e, const hd_inst *inst, bool *done)
{
    if (!inst->block || done[inst->id])
        return;
    done[inst->id] = true;
    for (int i = 0; i < inst->count; i++)
        emit_value(e, inst->args[i], done);
    hd_inst anywhere = *inst;
    anywhere.proved = false; /* the proof may rest on a branch */
    if (hd_form_of(e->gang, inst)->varies)
        hd_emit_slope(e, inst);
    else
        hd_emit_inst(e, &anywhere);
}

static void emit_condition(hd_emitter *e, const hd_inst *condition, bool truth, bool *done)
{
    if (!hd_form_of(e->gang, condition)->varies) {
        emit_value(e, condition, done);
        hd_text_format(&e->body, " passes &= %s == %d;", hd_operand(e, condition), truth);
        return;
    }
    if (condition->op == HD_OP_NOT) {
        emit_condition(e, condition->args[0], !truth, done);
        return;
    }
    const char *operands[6];
    for (int i = 0; i < 2; i++) {
        const hd_inst *arg = condition->args[i];
        emit_value(e, arg, done);
        operands[i] = hd_first_text(e, arg);
        operands[2 + i] = hd_slope_text(e, arg);
        operands[4 + i] = hd_even_text(e, arg);
    }
    bool strict = condition->op == HD_OP_LESS, wide = hd_scalars[condition->args[0]->type].size == 8;
    const char *order = truth ? (strict ? "<" : "<=") : (strict ? ">=" : ">");
    const char *template =
        hd_format(e->arena,
                  " passes &= $4 && $5 && %s(i64)$0 %s (i64)$1 &&"
                  " (i64)($0 + $2 * (LANES - 1)) %s (i64)($1 + $3 * (LANES - 1));",
                  wide ? "hd_all_plain($0, $2) && hd_all_plain($1, $3) && " : "", order, order);
    hd_emit_template(e, &e->body, template, (hd_filling){.operands = operands});
}

const char *hd_interior_test(hd_emitter *e)
{
    bool *done = HD_NEW(e->arena, bool, e->f->inst_count);
    hd_text body = e->body;
    e->body = (hd_text){.arena = e->arena};
    HD_EACH_INST (inst, e->f) {
        const hd_form *form = hd_form_of(e->gang, inst);
        if (form->settled && inst->op == HD_OP_BRANCH) {
            emit_condition(e, inst->args[0], form->truth, done);
        } else if (form->settled) {
            emit_value(e, inst->args[1], done);
            emit_value(e, inst->args[2], done);
            hd_text_format(&e->body, " passes &= %s;", hd_guard_text(e, inst));
        }
    }
    const char *test = hd_text_string(&e->body);
    e->body = body;
    return test;
}
