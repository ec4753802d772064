/* The way of a gang through the stations of its schedule, and the variables that it needs.
 *
 * At a barrier or a pause a gang stops, as a lone thread does (emit/cpu/frames.c), and the block's other
 * gangs take their turns.
 */
#include "compiler/emit/gang/gang_text.h"

typedef struct {
    const char *type, *name;
} variable;

enum { MOST_VARIABLES = 4 };

/* Lists the C variables that hold the value of `inst`, and returns their number. */
static int variables_of(hd_emitter *e, const hd_inst *inst, variable found[MOST_VARIABLES])
{
    const hd_form *form = hd_form_of(e->gang, inst);
    int count = 0;
    if (!form->varies && inst->type != HD_VOID)
        found[count++] = (variable){hd_c_type(inst->type), hd_operand(e, inst)};
    if (form->varies && form->slope != HD_UNEVEN)
        found[count++] = (variable){"u64", hd_first_text(e, inst)};
    if (form->slope == HD_SLOPE_ANY)
        found[count++] = (variable){"u64", hd_slope_text(e, inst)};
    if (form->likely)
        found[count++] = (variable){"bool", hd_even_text(e, inst)};
    if (form->held && !hd_is_even(form))
        found[count++] = (variable){hd_vector_type_text(e, inst->type), hd_vector_text(e, inst)};
    return count;
}

/* `template` has the name as $0, and the type as $1. */
static void for_named(hd_emitter *e, hd_text *out, const hd_inst *inst, const char *suffix,
                      const char *template)
{
    variable found[MOST_VARIABLES];
    for (int i = 0, count = variables_of(e, inst, found); i < count; i++) {
        const char *operands[] = {hd_format(e->arena, "%s%s", found[i].name, suffix), found[i].type};
        hd_emit_template(e, out, template, (hd_filling){.operands = operands});
    }
}

static void for_variables(hd_emitter *e, hd_text *out, const hd_inst *inst, const char *template)
{
    for_named(e, out, inst, "", template);
}

/* Lanes that left a loop need their exit copies after its later pauses too. */
static bool survives(const hd_emitter *e, const hd_inst *inst, const hd_inst *stop)
{
    return hd_outlives(e, inst, stop) || (stop->op == HD_OP_POLL && inst->op == HD_OP_EXIT_COPY);
}

static bool is_kept(const hd_emitter *e, const hd_inst *inst)
{
    HD_EACH (stop, e->yields)
        if (survives(e, inst, stop))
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
        for_named(e, out, block->insts.at[i], "_next", template);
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
    hd_text_add(&e->body, stop->op == HD_OP_POLL ? " if (far_apart) { busy = 1;" : " {");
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
            for_variables(e, &e->body, inst, " $0 = frame->$0;");
    hd_text_add(&e->body, " }");
}

/* A phi's next value has variables of its own, since the lanes that are still on their way need the last. */
static void pass_to_phi(hd_emitter *e, const hd_inst *phi, const hd_inst *value, bool among_others)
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
        pass_to_phi(e, to->insts.at[i], to->insts.at[i]->args[at->block->next_slot[side]],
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

static void emit_station(hd_emitter *e, const hd_station *at, int index)
{
    const hd_block *block = at->block;
    hd_text_format(&e->body, " b%d:;", index);
    if (at->awaited)
        hd_text_format(&e->body, " on = at%d; at%d = 0;", index, index);
    if (at->awaited && !may_run_empty(e->gang, at)) {
        hd_text_add(&e->body, " if (!on)");
        go_to(e, hd_first_waiting(&e->gang->schedule, at));
    }
    if (at->ends_loop)
        hd_emit_loop_interrupt(e, block);
    if (block->is_header)
        hd_text_format(&e->body, at->ends_loop ? " goto turn%d;" : " turn%d:;", block->id);
    for (int i = 0; !at->ends_loop && i < block->insts.count; i++) {
        const hd_inst *inst = block->insts.at[i];
        if (inst->op == HD_OP_PHI)
            for_variables(e, &e->body, inst, " $0 = $0_next;");
        else
            hd_move_to(e, inst->place);
        if (hd_has(inst, HD_ENDS))
            emit_terminator(e, at, inst);
        else if (hd_has(inst, HD_YIELDS))
            emit_stop(e, inst);
        else if (inst->op != HD_OP_PHI)
            hd_emit_gang_inst(e, inst);
        if (is_kept(e, inst))
            for_variables(e, &e->body, inst, " frame->$0 = $0;");
    }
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
    for (int i = 0; i < g->schedule.stations.count; i++)
        if (!g->schedule.idle[g->schedule.stations.at[i].block->id])
            emit_station(e, &g->schedule.stations.at[i], i);
    hd_leave_python_lines(e);
    hd_text_add(&e->body, g->stops ? "\ndone: frame->resume = -1;\nstopped:;\n" : "\ndone:;\n");
    hd_emit_thread_interrupt(e);
}

void hd_emit_gang_frame_type(hd_emitter *e, hd_text *out)
{
    hd_text_add(out, "struct frame {\n    i32 resume;\n    u32 on;\n");
    HD_EACH_INST (inst, e->f)
        if (is_kept(e, inst))
            for_variables(e, out, inst, "    $1 $0;\n");
    for (int i = 0; i < e->gang->schedule.stations.count; i++) {
        bool waits = false;
        HD_EACH (stop, e->yields)
            waits |= waits_during(e, i, stop);
        if (waits)
            for_station(e, out, i, "    $1 $0;\n");
    }
    hd_text_add(out, "};\nenum { FRAME_BYTES = sizeof(struct frame) };\n\n");
}

void hd_emit_gang_variables(hd_emitter *e, hd_text *out)
{
    const hd_gang *g = e->gang;
    hd_emit_variables(e, out);
    hd_text_add(out, "    u32 lane, faulty = 2 * LANES");
    HD_EACH (station, g->schedule.stations)
        if (station.awaited)
            hd_text_format(out, ", at%d = 0", station_at);
    hd_text_add(out, ";\n   ");
    HD_EACH_INST (inst, e->f) {
        if (hd_form_of(g, inst)->varies)
            for_variables(e, out, inst, inst->op == HD_OP_EXIT_COPY ? " $1 $0 = {0};" : " $1 $0;");
        if (inst->op == HD_OP_PHI)
            for_variables(e, out, inst, " $1 $0_next = {0};");
    }
    hd_text_format(out, "\n    i32 thread;\n    const u64 thread_first = threadIdx.%c;\n", "xyz"[g->axis]);
}
