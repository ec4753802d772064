/* The test of whether a gang is in the interior of its row; see passes/cpu/gang/interior.c. */
#include "compiler/emit/gang/gang_text.h"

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
            emit_condition(e, hd_condition(inst), form->truth, done);
        } else if (form->settled) {
            emit_value(e, hd_offset(inst), done);
            emit_value(e, hd_extent(inst), done);
            hd_text_format(&e->body, " passes &= %s;", hd_guard_text(e, inst));
        }
    }
    const char *test = hd_text_string(&e->body);
    e->body = body;
    return test;
}
