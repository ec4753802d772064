/* The text of a kernel that has phases; see passes/cpu/gang/phases.c. Each phase is written as:
 *
 *     phase3: its common values, once for the block
 *     for each row of the block
 *         for each gang that has a thread inside the gate
 *             the imports, the stations, and the stores to the frame
 *     the jump to the next phase
 *
 * In a phase that pauses, the loops go round again until each gang has come to its end.
 */
#include "compiler/emit/gang/gang_text.h"

static const char each_round[] = "    for (bool fresh = 1, unfinished = 1; unfinished; fresh = 0) {\n"
                                 "    unfinished = 0;\n";

static const char each_gang[] = "    struct frame *frame = frames + (threadIdx.$2 * blockDim.$1 + "
                                "threadIdx.$1) * gangs + span.from / LANES;\n"
                                "    for (threadIdx.$0 = span.from / LANES * LANES; threadIdx.$0 < span.to; "
                                "threadIdx.$0 += LANES, frame++) {\n";

static bool some_phase_thins(const hd_gang *g)
{
    HD_EACH (phase, g->phases)
        if (phase.thins)
            return true;
    return false;
}

static bool is_local_phi(const hd_phase *phase, const hd_inst *inst)
{
    return inst->op == HD_OP_PHI && inst->block != phase->insts.at[0]->block;
}

static void emit_import(hd_emitter *e, const hd_inst *value)
{
    if (hd_form_of(e->gang, value)->home == HD_REMADE)
        hd_emit_gang_inst(e, value);
    else
        hd_for_variables(e, &e->body, value, " $0 = frame->$0;");
}

/* The phis that the exit leads to, which are none unless it is a jump. */
static hd_insts exit_phis(const hd_phase *phase)
{
    if (!phase->exit || phase->exit->op != HD_OP_JUMP)
        return (hd_insts){0};
    hd_insts phis = phase->exit->block->next[0]->insts;
    phis.count = hd_phi_count(phase->exit->block->next[0]);
    return phis;
}

static const hd_inst *passed_to(const hd_inst *phi, const hd_phase *phase)
{
    return phi->args[phase->exit->block->next_slot[0]];
}

/* The side of a branch that leaves the phase, if the other ends its threads; else -1. */
static int only_way_on(const hd_gang *g, const hd_inst *exit)
{
    bool first = hd_leaves_phase(g, exit->block, 0), second = hd_leaves_phase(g, exit->block, 1);
    return exit->op == HD_OP_BRANCH && first != second ? second : -1;
}

static void emit_gang_exit(hd_emitter *e, const hd_phase *phase)
{
    const hd_gang *g = e->gang;
    int side = only_way_on(g, phase->exit);
    if (side >= 0)
        hd_text_format(&e->body, " on &= %s%s;", side ? "~" : "",
                       hd_vector_text(e, hd_condition(phase->exit)));
    HD_EACH (inst, phase->insts)
        if (hd_form_of(g, inst)->home == HD_FRAMED && (inst->op != HD_OP_PHI || is_local_phi(phase, inst)))
            hd_for_variables(e, &e->body, inst, " frame->$0 = $0;");
    const hd_insts phis = exit_phis(phase);
    HD_EACH (phi, phis) {
        if (hd_form_of(g, phi)->home != HD_FRAMED)
            continue;
        hd_text_add(&e->body, " {");
        hd_for_next_variables(e, &e->body, phi, " $1 $0;");
        hd_emit_phi_move(e, phi, passed_to(phi, phase), false);
        hd_for_variables(e, &e->body, phi, " frame->$0 = $0_next;");
        hd_text_add(&e->body, " }");
    }
    hd_text_add(&e->body, phase->thins ? " alive |= living = on;" : "");
}

static void emit_resumption(hd_emitter *e, const hd_phase *phase)
{
    hd_text_add(&e->body, " switch (fresh ? 0 : frame->resume) { case 0: break;");
    HD_EACH (inst, phase->insts)
        if (inst->op == HD_OP_POLL)
            hd_text_format(&e->body, " case %d: goto r%d;", inst->id + 1, inst->id + 1);
    hd_text_add(&e->body, " default: continue; }");
}

/* Returns what one gang does in the phase. */
static const char *gang_text(hd_emitter *e, const hd_phase *phase)
{
    const hd_gang *g = e->gang;
    e->body = (hd_text){.arena = e->arena};
    e->place = NULL;
    HD_EACH (value, phase->imports)
        emit_import(e, value);
    if (phase->pauses)
        emit_resumption(e, phase);
    HD_EACH (inst, phase->insts) {
        if (inst_at && inst == inst->block->insts.at[0])
            hd_emit_arrival(e, g->schedule.station_of[inst->block->id]);
        bool is_for_the_block = hd_is_hoisted(g, inst) || inst->op == HD_OP_BARRIER ||
                                (inst == phase->exit && hd_has(inst, HD_ENDS));
        if (inst->op == HD_OP_PHI ? is_local_phi(phase, inst) : !is_for_the_block)
            hd_emit_step(e, inst);
    }
    if (phase->exit)
        emit_gang_exit(e, phase);
    hd_leave_python_lines(e);
    hd_text_add(&e->body, phase->thins ? "\ndone: frame->living = living;\n" : "\ndone:;\n");
    hd_text_add(&e->body, phase->pauses ? "    frame->resume = -1;\nstopped:;\n" : "");
    if (phase->loops)
        hd_emit_thread_interrupt(e);
    return hd_text_string(&e->body);
}

static void emit_remade(hd_emitter *e, const hd_inst *value)
{
    if (!value->block || hd_form_of(e->gang, value)->home != HD_REMADE)
        return;
    for (int i = 0; i < value->count; i++)
        emit_remade(e, value->args[i]);
    hd_emit_gang_inst(e, value);
}

/* Narrows the span to the threads for which `lesser` is at least `gap` under `greater`. */
static void emit_bound(hd_emitter *e, const hd_inst *lesser, const hd_inst *greater, int gap)
{
    hd_emit_text(e, &e->body,
                 hd_format(e->arena, " span = hd_span_below(span, %s + %d, %s, %s, %s);",
                           hd_first_text(e, lesser), gap, hd_slope_text(e, lesser), hd_first_text(e, greater),
                           hd_slope_text(e, greater)));
}

static void emit_gate(hd_emitter *e, const hd_phase *phase)
{
    hd_inst *const *args = phase->gate->args;
    hd_emit_along_axes(e, &e->body, "    {\n    threadIdx.$0 = 0;\n");
    hd_emit_gang_variables(e, &e->body, phase);
    emit_remade(e, args[0]);
    emit_remade(e, args[1]);
    if (phase->gate->op == HD_OP_LESS || phase->gate->op == HD_OP_LESS_EQUAL) {
        emit_bound(e, args[!phase->truth], args[phase->truth],
                   (phase->gate->op == HD_OP_LESS) == phase->truth);
    } else {
        emit_bound(e, args[0], args[1], 0);
        emit_bound(e, args[1], args[0], 0);
    }
    hd_text_add(&e->body, "\n    }\n");
}

/* Opens the loops over the gangs, of which the phase's gate may spare some. `phase` may be NULL. */
static void emit_each_gang(hd_emitter *e, const hd_phase *phase)
{
    hd_emit_each_row(e, &e->body);
    hd_emit_text(e, &e->body, "    hd_span span = {0, length};\n");
    if (phase && phase->gate)
        emit_gate(e, phase);
    hd_emit_along_axes(e, &e->body, each_gang);
}

static void emit_gangs(hd_emitter *e, const hd_phase *phase, const char *text)
{
    hd_text_add(&e->body, phase->thins ? "    alive = 0;\n" : "");
    hd_text_add(&e->body, phase->pauses ? each_round : "");
    emit_each_gang(e, phase);
    hd_text_add(&e->body, phase->pauses ? "    __label__ done, stopped;\n" : "    __label__ done;\n");
    hd_text_add(&e->body, "    enum { interior = 0 };\n");
    hd_emit_along_axes(e, &e->body,
                       some_phase_thins(e->gang)
                           ? "    u32 on = frame->living, living = 0;\n    if (!on)\n        continue;\n"
                           : "    u32 on = hd_first_lanes(length - threadIdx.$0);\n");
    hd_emit_gang_variables(e, &e->body, phase);
    hd_text_add(&e->body, text);
    hd_emit_gang_report(e, &e->body);
    hd_text_add(&e->body, phase->pauses ? "    }\n    }\n    }\n" : "    }\n    }\n");
    hd_text_add(&e->body, phase->thins ? "    if (!alive)\n        continue;\n" : "");
}

static void emit_common_values(hd_emitter *e, const hd_phase *phase)
{
    HD_EACH (inst, phase->insts) {
        if (!hd_is_hoisted(e->gang, inst))
            continue;
        hd_inst anywhere = *inst;
        anywhere.proved = false; /* the proof may rest on a branch */
        if (inst->op == HD_OP_PHI)
            hd_for_variables(e, &e->body, inst, " $0 = $0_next;");
        else
            hd_emit_inst(e, &anywhere);
    }
    hd_text_add(&e->body, "\n");
}

static void go_on(hd_emitter *e, const hd_block *from, int side)
{
    const hd_block *to = from->next[side];
    if (to->id <= from->id)
        hd_emit_loop_interrupt(e, to);
    hd_text_format(&e->body, " goto phase%d;", hd_form_of(e->gang, to->insts.at[0])->phase);
}

static void emit_block_exit(hd_emitter *e, const hd_phase *phase)
{
    const hd_inst *exit = phase->exit;
    const hd_insts phis = exit_phis(phase);
    HD_EACH (phi, phis)
        if (hd_form_of(e->gang, phi)->home == HD_COMMON)
            hd_emit_phi_move(e, phi, passed_to(phi, phase), false);
    if (!exit) {
        hd_text_add(&e->body, " continue;");
    } else if (exit->op == HD_OP_BRANCH && only_way_on(e->gang, exit) < 0) {
        hd_text_format(&e->body, " if (%s)", hd_operand(e, hd_condition(exit)));
        go_on(e, exit->block, 0);
        go_on(e, exit->block, 1);
    } else if (hd_has(exit, HD_ENDS)) {
        go_on(e, exit->block, only_way_on(e->gang, exit) == 1);
    }
    hd_text_add(&e->body, "\n");
}

static void emit_block_start(hd_emitter *e)
{
    hd_emit_variables(e, &e->body);
    hd_text_add(&e->body, "    const i32 gangs = (length + LANES - 1) / LANES;\n    u32 alive;");
    HD_EACH_INST (inst, e->f)
        if (inst->op == HD_OP_PHI && hd_form_of(e->gang, inst)->home == HD_COMMON)
            hd_for_next_variables(e, &e->body, inst, " $1 $0;");
    hd_text_add(&e->body, "\n");
    if (!some_phase_thins(e->gang))
        return;
    emit_each_gang(e, NULL);
    hd_emit_along_axes(e, &e->body,
                       "    frame->living = hd_first_lanes(length - threadIdx.$0);\n    }\n    }\n");
}

void hd_emit_phases(hd_emitter *e)
{
    const hd_gang *g = e->gang;
    /* These come first, since the text around them depends on whether they can have faults. */
    const char **texts = HD_NEW(e->arena, const char *, g->phases.count);
    for (int i = 0; i < g->phases.count; i++)
        texts[i] = g->phases.at[i].works ? gang_text(e, &g->phases.at[i]) : NULL;
    e->body = (hd_text){.arena = e->arena};
    emit_block_start(e);
    for (int i = 0; i < g->phases.count; i++) {
        const hd_phase *phase = &g->phases.at[i];
        hd_text_format(&e->body, "phase%d:;", i);
        emit_common_values(e, phase);
        if (texts[i])
            emit_gangs(e, phase, texts[i]);
        emit_block_exit(e, phase);
    }
}
