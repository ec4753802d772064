/* Which values differ between the lanes of a gang, and how each of those is kept.
 *
 * Lanes may leave a loop in different turns. So a value that is made in such a loop and used after it gets an
 * EXIT_COPY, in which each lane keeps the value that it saw last. This is loop-closed SSA, with the copy at
 * the definition.
 */
#include "compiler/passes/cpu/gang/gang.h"

#include "compiler/ir/edit.h"

/* An index stays out of the vectors, where its 64 bits would halve the lanes, up to this much work. */
enum { MOST_WORK_REPEATED = 12 };

/* Whether some lanes may have left a loop around `value` turns before they come to `station`. */
static bool leaks_to(const hd_gang *g, const hd_inst *value, int station)
{
    const hd_schedule *s = &g->schedule;
    if (!value->block || value->op == HD_OP_EXIT_COPY)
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
    int station = s->station_of[block->id];
    if (block->is_header)
        return leaks_to(g, phi->args[HD_ENTERING], station) ||
               leaks_to(g, phi->args[HD_RETURNING], s->end_of[block->id]);
    for (int i = 0; i < phi->count; i++)
        if (leaks_to(g, phi->args[i], station) ||
            (phi->args[i] != phi->args[0] && s->stations.at[station].joins))
            return true;
    return false;
}

static hd_inst *add_exit_copy(hd_gang *g, hd_inst *value)
{
    hd_insert_after(g->f, value);
    return hd_add(g->f, (hd_inst){HD_OP_EXIT_COPY, value->type, .count = 1, .args = &value});
}

/* Adds the values that vary because of the paths that the schedule allows. True if the function or the list
 * has changed. `exit_copies` is by the id of the value that is copied. */
static bool find_divergent(hd_gang *g, hd_insts *divergent, hd_inst **exit_copies)
{
    bool changed = false;
    HD_EACH_INST (inst, g->f) {
        if (inst->op == HD_OP_PHI && hd_form_of(g, inst)->slope != HD_UNEVEN && mixes_paths(g, inst)) {
            HD_PUSH(g->arena, *divergent, inst);
            changed = true;
        }
        for (int i = 0; i < inst->count; i++) {
            hd_inst *arg = inst->args[i];
            const hd_block *user = inst->op == HD_OP_PHI ? inst->block->preds.at[i] : inst->block;
            if (!leaks_to(g, arg, g->schedule.station_of[user->id]))
                continue;
            if (!exit_copies[arg->id]) {
                exit_copies[arg->id] = add_exit_copy(g, arg);
                HD_PUSH(g->arena, *divergent, exit_copies[arg->id]);
            }
            inst->args[i] = exit_copies[arg->id];
            changed = true;
        }
    }
    return changed;
}

static hd_slope slope_of(hd_variation v)
{
    if (v.kind == HD_NO_STRIDE)
        return HD_UNEVEN;
    return hd_has_stride(v, 0) ? HD_SLOPE_ZERO : hd_has_stride(v, 1) ? HD_SLOPE_ONE : HD_SLOPE_ANY;
}

static void find_slopes(hd_gang *g, hd_insts divergent)
{
    const hd_variation *found = hd_vary_in_block(g->arena, g->f, g->axis, divergent);
    /* Each loop may get a POLL later. */
    g->forms = HD_NEW(g->arena, hd_form, g->f->inst_count + g->f->loops.count);
    for (int id = 0; id < g->f->inst_count; id++)
        g->forms[id] = (hd_form){found[id].varies, slope_of(found[id]), .likely = found[id].piecewise};
    g->forms[g->thread_index->id] = (hd_form){.varies = true, .slope = HD_SLOPE_ONE, .work = 1};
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
    return hd_ops[inst->op].effects == HD_PURE && inst->op != HD_OP_PHI && inst->op != HD_OP_EXIT_COPY &&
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
            hold(g, inst->op == HD_OP_BRANCH ? hd_condition(inst) : hd_stored(inst));
    HD_EACH_INST (inst, g->f) {
        count_work(g, inst);
        if (can_be_repeated(inst) && hd_form_of(g, inst)->work > MOST_WORK_REPEATED) {
            hold(g, inst);
            count_work(g, inst);
        }
    }
}

/* Branches that vary part the lanes, and that makes more values vary, so the two are found in turns. */
void hd_find_forms(hd_gang *g)
{
    hd_inst **exit_copies = HD_NEW(g->arena, hd_inst *, g->f->inst_count);
    hd_insts divergent = {0};
    do {
        find_slopes(g, divergent);
        hd_schedule_gang(g);
    } while (find_divergent(g, &divergent, exit_copies));
    find_vectors(g);
}
