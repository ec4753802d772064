/* Chooses the gathers that pay, and puts the stages in order. */
#include "compiler/grad/stages/code.h"

enum { MOST_GATHERS = 8 };

static void adopt(hd_staging *staging, const hd_gather *g, hd_fetches fetches)
{
    HD_EACH (visit, g->visits)
        HD_EACH (summand, visit->summands)
            staging->moved[summand.update->inst->id] = summand.update;
    HD_EACH (fetch, fetches) {
        bool is_new = staging->updates->is_fleeting[fetch.inst->id];
        HD_EACH (saved, staging->saved)
            is_new &= saved != fetch.inst;
        if (is_new)
            HD_PUSH(staging->updates->nest->arena, staging->saved, (hd_inst *)fetch.inst);
    }
}

static hd_gathers choose_gathers(hd_staging *staging)
{
    const hd_updates *u = staging->updates;
    hd_gathers all = hd_group_updates(u), chosen = {0};
    HD_EACH (g, all) {
        hd_fetches fetches = hd_find_fetches(u, g);
        if (chosen.count < MOST_GATHERS && hd_lay_out_gather(u, g, fetches) &&
            hd_gather_pays(u, g, fetches)) {
            adopt(staging, g, fetches);
            HD_PUSH(u->nest->arena, chosen, g);
        }
    }
    return chosen;
}

/* The launch's numbers show that `out[i * n + j]` is the thread's own, where the program alone does not. */
static hd_insts unlock_own_elements(hd_staging *staging)
{
    const hd_updates *u = staging->updates;
    hd_insts unlocked = {0};
    HD_EACH (inst, u->accesses) {
        bool is_slow =
            inst->op == HD_OP_ATOMIC_EXCH || (inst->op == HD_OP_ATOMIC_ADD && !u->nest->request->gpu);
        if (is_slow && hd_is_float(inst->type) && !staging->moved[inst->id] && hd_is_own_element(u, inst)) {
            staging->unlocked[inst->id] = true;
            HD_PUSH(u->nest->arena, unlocked, inst);
        }
    }
    return unlocked;
}

/* This spares the analysis where nothing could pay. */
static bool is_tiny(const hd_stage_request *request)
{
    double threads = 1;
    for (int axis = 0; axis < 3; axis++)
        threads *= (double)request->grid[axis] * request->block[axis];
    bool has_little_work =
        !request->program->body->loops.count && threads < (request->gpu ? 1 << 15 : 1 << 10);
    return !threads || (has_little_work && !request->is_trial);
}

static void add_stage(hd_arena *arena, hd_schedule *schedule, hd_stage stage)
{
    if (stage.program)
        HD_PUSH(arena, schedule->stages, stage);
}

hd_schedule hd_schedule_stages(hd_arena *arena, const hd_stage_request *request)
{
    hd_schedule schedule = {0};
    hd_nest nest;
    if (is_tiny(request) || !hd_find_nest(arena, request, &nest))
        return schedule;
    hd_updates u = hd_find_updates(&nest);
    hd_staging staging = {&u, .moved = HD_NEW(arena, const hd_update *, nest.f->inst_count),
                          .unlocked = HD_NEW(arena, bool, nest.f->inst_count)};
    hd_gathers gathers = choose_gathers(&staging);
    if (!hd_unlocking_pays(&nest, unlock_own_elements(&staging)) && !gathers.count)
        return schedule;
    HD_EACH (value, staging.saved)
        HD_PUSH(arena, schedule.scratch,
                ((hd_scratch){hd_scratch_type(value), hd_lay_out_scratch(&u, value).count}));
    if (u.remainder_saves || staging.saved.count)
        add_stage(arena, &schedule, (u.remainder_saves ? hd_write_remainder : hd_write_saver)(&staging));
    HD_EACH (g, gathers)
        add_stage(arena, &schedule, hd_write_gather(&staging, g));
    if (!u.remainder_saves)
        add_stage(arena, &schedule, hd_write_remainder(&staging));
    return schedule;
}
