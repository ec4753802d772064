/* Waiting on the CPU. A thread that must wait leaves the function, and comes back in by a label.
 *
 * A value that may be needed after such a stop is stored in the thread's frame where it is made, and loaded
 * where the thread resumes. So the loops between barriers work on plain variables.
 */
#include "compiler/emit/emit.h"

/* A value that a later loop uses is needed on every turn, and so up to that loop's end. */
static void use(hd_emitter *e, const hd_inst *value, const hd_inst *user)
{
    if (!value->block)
        return;
    for (const hd_ir_loop *loop = user->block->loop; loop && !hd_in_loop(loop, value->block);
         loop = loop->parent)
        user = hd_terminator(loop->latch);
    int until = e->position[user->id] + hd_has(user, HD_YIELDS); /* its result is worked out after the stop */
    if (e->needed_until[value->id] < until)
        e->needed_until[value->id] = until;
}

bool hd_outlives(const hd_emitter *e, const hd_inst *value, const hd_inst *inst)
{
    return e->position[value->id] < e->position[inst->id] &&
           e->position[inst->id] < e->needed_until[value->id];
}

void hd_find_lifetimes(hd_emitter *e)
{
    const hd_function *f = e->f;
    if (e->position)
        return;
    e->position = HD_NEW(e->arena, int, f->inst_count);
    e->needed_until = HD_NEW(e->arena, int, f->inst_count);
    int count = 0;
    HD_EACH_INST (inst, f)
        e->position[inst->id] = count++;
    HD_EACH_INST (inst, f)
        for (int i = 0; i < inst->count; i++)
            use(e, inst->args[i], inst->op == HD_OP_PHI ? hd_terminator(inst->block->preds.at[i]) : inst);
}

void hd_plan_frames(hd_emitter *e)
{
    HD_EACH_INST (inst, e->f)
        if (hd_has(inst, HD_YIELDS))
            HD_PUSH(e->arena, e->yields, inst);
    if (!e->yields.count)
        return;
    hd_find_lifetimes(e);
    e->kept = HD_NEW(e->arena, bool, e->f->inst_count);
    e->reloaded = HD_NEW(e->arena, hd_insts, e->f->inst_count);
    hd_insts candidates = {0};
    HD_EACH_INST (inst, e->f) {
        if (hd_has(inst, HD_YIELDS)) {
            hd_insts *reloaded = &e->reloaded[inst->id];
            HD_EACH (value, candidates)
                if (hd_outlives(e, value, inst))
                    HD_PUSH(e->arena, *reloaded, value);
            candidates.count = 0;
            HD_EACH (value, *reloaded) {
                e->kept[value->id] = true;
                HD_PUSH(e->arena, candidates, value);
            }
        }
        if (inst->type != HD_VOID)
            HD_PUSH(e->arena, candidates, inst);
    }
}

void hd_emit_yield(hd_emitter *e, const hd_inst *yield)
{
    hd_text_format(&e->body, " frame->resume = %d; ", yield->id + 1);
    hd_emit_template(e, &e->body, hd_stop_text(e, yield), (hd_filling){.inst = yield});
    hd_text_format(&e->body, " goto done; r%d:;", yield->id + 1);
    HD_EACH (inst, e->reloaded[yield->id])
        hd_text_format(&e->body, " %s = frame->%s;", hd_operand(e, inst), hd_operand(e, inst));
}
