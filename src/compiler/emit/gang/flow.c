/* The way of a gang through the stations of its schedule.
 *
 * At a pause, and at a barrier in a kernel that has no phases, a gang stops as a lone thread does
 * (emit/cpu/frames.c), and the block's other gangs take their turns.
 */
#include "compiler/emit/gang/gang_text.h"

/* Whether a gang needs `inst` from its frame when it resumes at `stop`. A phase takes what other phases made
 * as its imports. Lanes that left a loop need their exit copies after its later pauses too. */
static bool survives(const hd_emitter *e, const hd_inst *inst, const hd_inst *stop)
{
    const hd_form *form = hd_form_of(e->gang, inst);
    if (form->phase != hd_form_of(e->gang, stop)->phase || form->home == HD_COMMON)
        return false;
    return hd_outlives(e, inst, stop) || (stop->op == HD_OP_POLL && inst->op == HD_OP_EXIT_COPY);
}

/* Whether a gang leaves the text at `inst`, to come back in by a label. */
static bool is_stop(const hd_gang *g, const hd_inst *inst)
{
    return inst->op == HD_OP_POLL || (inst->op == HD_OP_BARRIER && !g->phases.count);
}

static bool is_kept(const hd_emitter *e, const hd_inst *inst)
{
    HD_EACH (stop, e->yields)
        if (is_stop(e->gang, stop) && survives(e, inst, stop))
            return true;
    return false;
}

/* Fills in `template` for each variable of the lanes that wait at a station: their mask, and its phis'
 * values. */
static void for_station(hd_emitter *e, hd_text *out, int index, const char *template)
{
    const hd_block *block = e->gang->schedule.stations.at[index].block;
    const char *mask[] = {hd_format(e->arena, "at%d", index), "u32"};
    hd_emit_template(e, out, template, (hd_filling){.operands = mask});
    for (int i = 0; i < hd_phi_count(block); i++)
        hd_for_next_variables(e, out, block->insts.at[i], template);
}

static bool waits_during(const hd_emitter *e, int station, const hd_inst *stop)
{
    const hd_schedule *s = &e->gang->schedule;
    return s->stations.at[s->station_of[stop->block->id]].waiting[station];
}

/* A value that each loop over lanes works out again needs its operands for as long as it is needed itself. */
static void find_lifetimes(hd_emitter *e)
{
    hd_find_lifetimes(e);
    for (int id = e->f->blocks.count - 1; id >= 0; id--)
        for (int at = e->f->blocks.at[id]->insts.count - 1; at >= 0; at--) {
            const hd_inst *inst = e->f->blocks.at[id]->insts.at[at];
            const hd_form *form = hd_form_of(e->gang, inst);
            for (int i = 0; i < inst->count && !form->held && !hd_is_even(form); i++)
                if (e->needed_until[inst->args[i]->id] < e->needed_until[inst->id])
                    e->needed_until[inst->args[i]->id] = e->needed_until[inst->id];
        }
}

static void emit_stop(hd_emitter *e, const hd_inst *stop)
{
    int stations = e->gang->schedule.stations.count;
    hd_move_to(e, stop->place);
    hd_text_add(&e->body, stop->op == HD_OP_POLL ? " if (far_apart) {" : " {");
    hd_text_add(&e->body, stop->op == HD_OP_POLL && !e->gang->phases.count ? " busy = 1;" : "");
    for (int i = 0; i < stations; i++)
        if (waits_during(e, i, stop))
            for_station(e, &e->body, i, " frame->$0 = $0;");
    hd_text_format(&e->body, " frame->resume = %d; frame->on = on; unfinished = 1; goto stopped;",
                   stop->id + 1);
    hd_text_format(&e->body, " r%d: on = frame->on;", stop->id + 1);
    for (int i = 0; i < stations; i++)
        if (waits_during(e, i, stop))
            for_station(e, &e->body, i, " $0 = frame->$0;");
    HD_EACH_INST (inst, e->f)
        if (survives(e, inst, stop))
            hd_for_variables(e, &e->body, inst, " $0 = frame->$0;");
    hd_text_add(&e->body, " }");
}

/* A phi's next value has variables of its own, since the lanes that are still on their way need the last. */
void hd_emit_phi_move(hd_emitter *e, const hd_inst *phi, const hd_inst *value, bool among_others)
{
    const hd_form *form = hd_form_of(e->gang, phi);
    const char *name = hd_operand(e, phi);
    if (!form->varies)
        hd_text_format(&e->body, " %s_next = %s;", name, hd_operand(e, value));
    else if (form->slope != HD_UNEVEN)
        hd_text_format(&e->body, " %s_first_next = %s;", name, hd_first_text(e, value));
    else if (among_others)
        hd_emit_blend(e, hd_format(e->arena, "%s_all_next", name), value);
    else
        hd_text_format(&e->body, " %s_all_next = %s;", name, hd_vector_text(e, value));
    if (form->slope == HD_SLOPE_ANY)
        hd_text_format(&e->body, " %s_slope_next = %s;", name, hd_slope_text(e, value));
}

static void go_to(hd_emitter *e, int station)
{
    if (station < e->gang->schedule.stations.count)
        hd_text_format(&e->body, " goto b%d;", station);
    else
        hd_text_add(&e->body, " goto done;");
}

/* Sends the `lanes` along an edge. Returns the sooner of their station and `next`. */
static int send(hd_emitter *e, const hd_station *at, int side, const char *lanes, int next)
{
    const hd_schedule *s = &e->gang->schedule;
    const hd_block *to = at->block->next[side];
    int target = hd_edge_station(s, at->block, side);
    if (target < 0)
        return next;
    for (int i = 0; i < hd_phi_count(to); i++)
        hd_emit_phi_move(e, to->insts.at[i], to->insts.at[i]->args[at->block->next_slot[side]],
                         at->waiting[target]);
    if (s->stations.at[target].awaited)
        hd_text_format(&e->body, " at%d |= %s;", target, lanes);
    return target < next ? target : next;
}

static const char *condition_text(hd_emitter *e, const hd_inst *branch)
{
    const hd_form *form = hd_form_of(e->gang, branch);
    const char *text = (form->varies ? hd_vector_text : hd_operand)(e, hd_condition(branch));
    return form->settled ? hd_format(e->arena, "(interior ? %s : %s)", form->truth ? "~0U" : "0", text)
                         : text;
}

static void emit_terminator(hd_emitter *e, const hd_station *at, const hd_inst *inst)
{
    int next = hd_first_waiting(&e->gang->schedule, at);
    if (inst->op == HD_OP_BRANCH && hd_form_of(e->gang, inst)->varies) {
        const char *condition = condition_text(e, inst);
        next = send(e, at, 0, hd_format(e->arena, "on & %s", condition), next);
        next = send(e, at, 1, hd_format(e->arena, "on & ~%s", condition), next);
    } else if (inst->op == HD_OP_BRANCH) {
        hd_text_format(&e->body, " if (%s) {", condition_text(e, inst));
        go_to(e, send(e, at, 0, "on", next));
        hd_text_add(&e->body, " }");
        next = send(e, at, 1, "on", next);
    } else if (inst->op == HD_OP_JUMP) {
        next = send(e, at, 0, "on", next);
    } else if (inst->op == HD_OP_RAISE) {
        hd_text_add(&e->body, " lane = __builtin_ctz(on);");
        hd_note_fault(e, inst, *(const hd_raise *)inst->data);
    }
    go_to(e, next);
}

/* Whether a station may run even if no lane is there. A little wasted arithmetic costs less than a test that
 * is often mispredicted. */
static bool may_run_empty(const hd_gang *g, const hd_station *at)
{
    enum { MOST_INSTS = 6 };
    const hd_block *block = at->block;
    if (at->ends_loop || block->next_count != 1 || block->insts.count > MOST_INSTS)
        return false;
    int target = hd_edge_station(&g->schedule, block, 0);
    bool cheap = target >= hd_first_waiting(&g->schedule, at) && g->schedule.stations.at[target].awaited;
    HD_EACH (inst, block->insts)
        cheap &=
            inst->op == HD_OP_JUMP || (hd_ops[inst->op].effects == HD_PURE && hd_has_vector_form(g, inst));
    for (int i = 0; i < hd_phi_count(block->next[0]); i++) /* the others have one value for all lanes */
        cheap &= hd_form_of(g, block->next[0]->insts.at[i])->slope == HD_UNEVEN;
    return cheap;
}

void hd_emit_arrival(hd_emitter *e, int station)
{
    const hd_station *at = &e->gang->schedule.stations.at[station];
    hd_text_format(&e->body, " b%d:;", station);
    if (at->awaited)
        hd_text_format(&e->body, " on = at%d; at%d = 0;", station, station);
    if (at->awaited && !may_run_empty(e->gang, at)) {
        hd_text_add(&e->body, " if (!on)");
        go_to(e, hd_first_waiting(&e->gang->schedule, at));
    }
    if (at->ends_loop)
        hd_emit_loop_interrupt(e, at->block);
    if (at->block->is_header)
        hd_text_format(&e->body, at->ends_loop ? " goto turn%d;" : " turn%d:;", at->block->id);
}

static void emit_step(hd_emitter *e, const hd_inst *inst)
{
    const hd_schedule *s = &e->gang->schedule;
    const hd_block *block = inst->block;
    if (inst->op == HD_OP_PHI) {
        hd_for_variables(e, &e->body, inst, " $0 = $0_next;");
        return;
    }
    hd_move_to(e, inst->place);
    if (!hd_has(inst, HD_ENDS)) {
        hd_emit_gang_inst(e, inst);
        return;
    }
    emit_terminator(e, &s->stations.at[s->station_of[block->id]], inst);
    if (block->loop && block->loop->latch == block)
        hd_emit_arrival(e, s->end_of[block->loop->header->id]);
}

void hd_emit_step(hd_emitter *e, const hd_inst *inst)
{
    (is_stop(e->gang, inst) ? emit_stop : emit_step)(e, inst);
    if (is_kept(e, inst))
        hd_for_variables(e, &e->body, inst, " frame->$0 = $0;");
}

static void emit_stations(hd_emitter *e)
{
    const hd_gang *g = e->gang;
    HD_EACH (station, g->schedule.stations) {
        if (station.ends_loop || g->schedule.idle[station.block->id])
            continue;
        hd_emit_arrival(e, station_at);
        HD_EACH (inst, station.block->insts)
            hd_emit_step(e, inst);
    }
    hd_leave_python_lines(e);
    hd_text_add(&e->body, g->stops ? "\ndone: frame->resume = -1;\nstopped:;\n" : "\ndone:;\n");
    hd_emit_thread_interrupt(e);
}

void hd_emit_gang_body(hd_emitter *e)
{
    const hd_gang *g = e->gang;
    hd_text lanes = {.arena = e->arena};
    hd_emit_text(e, &lanes, hd_format(e->arena, "enum { LANES = hd_vector_bytes / %d };\n\n", g->widest));
    hd_text_add(&e->prelude, hd_text_string(&lanes));
    e->names[g->thread_index->id] = "thread";
    HD_EACH_INST (inst, e->f)
        if (hd_has(inst, HD_YIELDS))
            HD_PUSH(e->arena, e->yields, inst);
    if (g->stops)
        find_lifetimes(e);
    (g->phases.count ? hd_emit_phases : emit_stations)(e);
}

void hd_emit_gang_frame_type(hd_emitter *e, hd_text *out)
{
    hd_text_add(out, "struct frame {\n    i32 resume;\n    u32 on, living;\n");
    HD_EACH_INST (inst, e->f)
        if (is_kept(e, inst) || hd_form_of(e->gang, inst)->home == HD_FRAMED)
            hd_for_variables(e, out, inst, "    $1 $0;\n");
    for (int i = 0; i < e->gang->schedule.stations.count; i++) {
        bool waits = false;
        HD_EACH (stop, e->yields)
            waits |= waits_during(e, i, stop);
        if (waits)
            for_station(e, out, i, "    $1 $0;\n");
    }
    hd_text_add(out, "};\nenum { FRAME_BYTES = sizeof(struct frame) };\n\n");
}
