/* Recursion, without a C function: so a stack cannot overflow, and barriers and faults work as anywhere else.
 *
 * A call stores the values that it needs later in its row of a local array, and jumps to the ENTER. The LEAVE
 * jumps back by the call's number. Arguments and results travel in `passed`.
 */
#include "compiler/emit/emit.h"

static const hd_inst *entry_of(const hd_emitter *e, const hd_inst *inst)
{
    return e->recursions.at[inst->number].entry;
}

/* What `call` would lose: the values that are made after its ENTER, and needed after it. */
static hd_insts saved_by(hd_emitter *e, const hd_inst *call)
{
    hd_insts saved = {0};
    const hd_inst *entry = entry_of(e, call);
    for (int id = entry->block->id; id <= call->block->id; id++)
        HD_EACH (value, e->f->blocks.at[id]->insts)
            if (value->type != HD_VOID && e->position[value->id] > e->position[entry->id] &&
                hd_outlives(e, value, call))
                HD_PUSH(e->arena, saved, value);
    return saved;
}

void hd_plan_stack(hd_emitter *e)
{
    HD_EACH_INST (inst, e->f) {
        if (hd_hands_over(inst))
            e->passed_count = inst->count > e->passed_count ? inst->count : e->passed_count;
        if (inst->op == HD_OP_RECEIVE && inst->number >= e->passed_count)
            e->passed_count = (int)inst->number + 1;
        while (inst->op == HD_OP_ENTER && e->recursions.count <= inst->number)
            HD_PUSH(e->arena, e->recursions, (hd_recursive_function){0});
        if (inst->op == HD_OP_ENTER)
            e->recursions.at[inst->number].entry = inst;
        if (inst->op != HD_OP_RECURSE)
            continue;
        HD_PUSH(e->arena, e->recursions.at[inst->number].calls, inst);
        hd_find_lifetimes(e);
        int count = saved_by(e, inst).count;
        e->row_length = count > e->row_length ? count : e->row_length;
    }
    if (!e->row_length)
        return;
    hd_storage stack = {false, HD_U64, (int64_t)e->row_length * HD_DEEPEST_RECURSION, sizeof(uint64_t)};
    hd_inst model = {.op = HD_OP_STORAGE, .type = HD_PTR, .data = hd_copy(e->arena, &stack, sizeof stack)};
    e->stack = e->storages.count;
    HD_PUSH(e->arena, e->storages, hd_copy(e->arena, &model, sizeof model));
}

static const char *passed(hd_emitter *e, int position, hd_scalar type)
{
    return hd_format(e->arena, "passed[%d].as_%s", position, hd_c_type(type));
}

static void pass_operands(hd_emitter *e, const hd_inst *inst)
{
    for (int i = 0; i < inst->count; i++)
        hd_text_format(&e->body, " %s = %s;", passed(e, i, inst->args[i]->type),
                       hd_operand(e, inst->args[i]));
}

/* Where a call saves its value number `index`. The row is chosen by the depth in `passed`, which is the
 * callee's both at the call and at the return. */
static const char *slot_of(hd_emitter *e, const hd_inst *value, int index)
{
    return hd_format(e->arena, "((hd_word *)s%d)[(%s - 1) * %d + %d].as_%s", e->stack,
                     passed(e, HD_CALL_DEPTH, HD_I32), e->row_length, index, hd_c_type(value->type));
}

static void emit_call(hd_emitter *e, const hd_inst *call)
{
    hd_insts saved = saved_by(e, call);
    if (!e->gpu)
        hd_emit_interrupt(e);
    pass_operands(e, call);
    HD_EACH (value, saved)
        hd_text_format(&e->body, " %s = %s;", slot_of(e, value, value_at), hd_operand(e, value));
    hd_text_format(&e->body, " goto call%d; call%d:;", (int)call->number,
                   (int)call->args[HD_CALL_SITE]->number);
    HD_EACH (value, saved) {
        const char *name = hd_operand(e, value);
        if (e->kept && e->kept[value->id])
            hd_text_format(&e->body, " frame->%s =", name);
        hd_text_format(&e->body, " %s = %s;", name, slot_of(e, value, value_at));
    }
}

static void emit_return(hd_emitter *e, const hd_inst *leave)
{
    pass_operands(e, leave);
    hd_text_format(&e->body, " switch (%s) {", hd_operand(e, leave->args[HD_CALL_SITE]));
    HD_EACH (call, e->recursions.at[leave->number].calls) {
        int site = (int)call->args[HD_CALL_SITE]->number;
        hd_text_format(&e->body, " case %d: goto call%d;", site, site);
    }
    hd_text_add(&e->body, " }");
}

void hd_emit_recursion(hd_emitter *e, const hd_inst *inst)
{
    if (inst->op == HD_OP_RECEIVE) {
        hd_text_format(&e->body, " %s = %s;", hd_operand(e, inst), passed(e, (int)inst->number, inst->type));
    } else if (inst->op == HD_OP_ENTER) {
        pass_operands(e, inst);
        hd_text_format(&e->body, " call%d:;", (int)inst->number);
    } else {
        (inst->op == HD_OP_RECURSE ? emit_call : emit_return)(e, inst);
    }
}
