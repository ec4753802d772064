/* Which values differ between the lanes of a gang, and how each of those is kept. */
#include "compiler/passes/cpu/gang/gang.h"

#include <string.h>

/* An index stays out of the vectors, where its 64 bits would halve the lanes, up to this much work. */
enum { MOST_WORK_REPEATED = 12 };

bool hd_is_keepsake(const hd_inst *inst)
{
    return inst->op == HD_OP_CONVERT && inst->type == inst->args[0]->type;
}

/* Whether some lanes may have left a loop around `value` turns before they come to `station`. */
static bool leaks_to(const hd_gang *g, const hd_inst *value, int station)
{
    const hd_schedule *s = &g->schedule;
    if (!value->block || hd_is_keepsake(value))
        return false;
    int made = s->station_of[value->block->id];
    for (int i = made; i < station; i++)
        if (s->stations.at[i].leaks && s->station_of[s->stations.at[i].block->id] <= made)
            return true;
    return false;
}

/* Whether lanes that came by different edges, or in different turns, may bring `phi` different values. */
static bool mixes_paths(const hd_gang *g, const hd_inst *phi)
{
    const hd_schedule *s = &g->schedule;
    const hd_block *block = phi->block;
    const hd_inst *seen[2] = {NULL, NULL};
    for (int i = 0; i < phi->count; i++) {
        bool back = block->preds.at[i]->id >= block->id;
        int station = (back ? s->end_of : s->station_of)[block->id];
        if (leaks_to(g, phi->args[i], station) ||
            (seen[back] && seen[back] != phi->args[i] && s->stations.at[station].joins))
            return true;
        seen[back] = phi->args[i];
    }
    return false;
}

hd_inst *hd_insert_after(hd_gang *g, const hd_inst *before, hd_inst model)
{
    hd_insts *insts = &before->block->insts;
    int at = 0;
    while (insts->at[at++] != before) {
    }
    while (insts->at[at]->op == HD_OP_PHI)
        at++;
    model.id = g->f->inst_count++;
    model.block = before->block;
    model.place = before->place;
    HD_PUSH(g->arena, *insts, NULL);
    memmove(insts->at + at + 1, insts->at + at, (size_t)(insts->count - 1 - at) * sizeof(hd_inst *));
    return insts->at[at] = hd_copy(g->arena, &model, sizeof model);
}

static hd_inst *add_keepsake(hd_gang *g, hd_inst *value)
{
    hd_inst **args = hd_copy(g->arena, &value, sizeof(hd_inst *));
    hd_inst *keepsake =
        hd_insert_after(g, value, (hd_inst){HD_OP_CONVERT, value->type, .count = 1, .args = args});
    g->forms[keepsake->id].varies = true;
    return keepsake;
}

/* True if it found more. */
static bool spread(hd_gang *g, hd_inst **keepsakes)
{
    bool more = false;
    HD_EACH_INST (inst, g->f) {
        bool varies = hd_each_lane_does(inst) || (inst->op == HD_OP_PHI && mixes_paths(g, inst));
        for (int i = 0; i < inst->count; i++) {
            hd_inst *arg = inst->args[i];
            const hd_block *user = inst->op == HD_OP_PHI ? inst->block->preds.at[i] : inst->block;
            if (leaks_to(g, arg, g->schedule.station_of[user->id])) {
                keepsakes[arg->id] = keepsakes[arg->id] ? keepsakes[arg->id] : add_keepsake(g, arg);
                inst->args[i] = keepsakes[arg->id];
                more = true;
            }
            varies |= hd_form_of(g, inst->args[i])->varies;
        }
        more |= varies && !g->forms[inst->id].varies;
        g->forms[inst->id].varies |= varies;
    }
    return more;
}

/* A phi starts with the best slope, and gives way to its operands. */
static hd_slope slope_of_phi(const hd_gang *g, const hd_inst *phi, bool entering)
{
    hd_slope slope = entering ? HD_SLOPE_ONE : hd_form_of(g, phi)->slope;
    if (!hd_is_integer(phi->type) || mixes_paths(g, phi))
        return HD_UNEVEN;
    for (int i = 0; i < phi->count; i++) {
        const hd_form *form = hd_form_of(g, phi->args[i]);
        if (entering && phi->block->preds.at[i]->id >= phi->block->id)
            continue;
        if (!hd_is_even(form))
            return HD_UNEVEN;
        slope = slope == HD_SLOPE_ONE && form->slope != HD_SLOPE_ONE ? HD_SLOPE_ANY : slope;
    }
    return slope;
}

static void find_slopes(hd_gang *g)
{
    for (bool entering = true, changed = true; changed; entering = false) {
        changed = entering;
        HD_EACH_INST (inst, g->f) {
            hd_form *form = &g->forms[inst->id];
            if (!form->varies)
                continue;
            hd_form found = inst->op == HD_OP_PHI ? (hd_form){.slope = slope_of_phi(g, inst, entering)}
                                                  : hd_slope_of(g, inst);
            changed |= found.slope != form->slope || found.likely != form->likely;
            form->slope = found.slope;
            form->likely = found.likely;
        }
    }
}

static void hold(hd_gang *g, const hd_inst *inst)
{
    hd_form *form = &g->forms[inst->id];
    if (!form->varies || form->held)
        return;
    form->held = true;
    if (hd_is_even(form) || hd_ops[inst->op].rule == HD_ACCESS)
        return;
    if (inst->op == HD_OP_PHI || hd_has_vector_form(g, inst))
        for (int i = 0; i < inst->count; i++)
            hold(g, inst->args[i]);
}

static bool can_be_repeated(const hd_inst *inst)
{
    return hd_ops[inst->op].effects == HD_PURE && inst->op != HD_OP_PHI && !hd_is_keepsake(inst) &&
           !hd_is_float(inst->type);
}

static void count_work(hd_gang *g, const hd_inst *inst)
{
    hd_form *form = &g->forms[inst->id];
    form->work = 1;
    for (int i = 0; i < inst->count && !hd_is_even(form); i++) {
        const hd_form *arg = hd_form_of(g, inst->args[i]);
        form->work += !arg->varies ? 0 : arg->held ? 1 : arg->work;
    }
}

static void find_vectors(hd_gang *g)
{
    HD_EACH_INST (inst, g->f) {
        for (int i = 0; i < inst->count; i++)
            if (!can_be_repeated(inst->args[i]) && !hd_is_even(hd_form_of(g, inst->args[i])))
                hold(g, inst->args[i]);
    }
    HD_EACH_INST (inst, g->f)
        if (inst->op == HD_OP_BRANCH || (hd_has(inst, HD_WRITES) && hd_has_vector_form(g, inst)))
            hold(g, inst->args[inst->count - 1]);
    HD_EACH_INST (inst, g->f) {
        count_work(g, inst);
        if (can_be_repeated(inst) && hd_form_of(g, inst)->work > MOST_WORK_REPEATED) {
            hold(g, inst);
            count_work(g, inst);
        }
    }
}

void hd_find_forms(hd_gang *g)
{
    hd_inst **keepsakes = HD_NEW(g->arena, hd_inst *, g->f->inst_count);
    g->forms = HD_NEW(g->arena, hd_form, 2 * g->f->inst_count); /* with room for what is inserted */
    g->forms[g->thread_index->id] = (hd_form){.varies = true, .slope = HD_SLOPE_ONE, .work = 1};
    do
        hd_schedule_gang(g);
    while (spread(g, keepsakes));
    find_slopes(g);
    find_vectors(g);
}
