/* What lowering adds to a checked kernel. passes/watch.c adds the rest. */
#include "compiler/lower/lower.h"

#include "base/kernel_abi.h"
#include "base/text.h"

_Static_assert(1 + HD_MAX_AXES <= (int)HD_FAULT_NUMBERS, "a fault must hold an index and a shape");

/* The array that the step in hand indexes, or gives first to an intrinsic. */
static const char *indexed_name(hd_lowering *l)
{
    const hd_step *step = l->step;
    const char *name = NULL;
    if (step && (step->kind == HD_STEP_GET_ITEM || step->kind == HD_STEP_SET_ITEM))
        name = hd_spell_operand(l->arena, l->frame->code, step, 1);
    else if (step && step->kind == HD_STEP_CALL && step->arg > 2 &&
             (!step->literal.type || step->literal.type->count < step->arg - 2))
        name = hd_spell_operand(l->arena, l->frame->code, step, step->arg - 3);
    return name ? name : "an array";
}

void hd_check_index(hd_lowering *l, int axes, hd_inst *const *shape, int axis, hd_inst *index,
                    hd_inst *position)
{
    if (!l->frame->check || !l->f->block)
        return;
    hd_function *f = l->f;
    hd_inst *outside = hd_compute(l, HD_OP_LESS_EQUAL, HD_U64, shape[axis], position);
    if (hd_is_const(outside) && !outside->bits)
        return;
    hd_inst *numbers[1 + HD_MAX_AXES] = {hd_convert(f, index, HD_I64)};
    hd_text message = {.arena = l->arena};
    hd_text_format(&message, "index %c is out of bounds for axis %d of %.200s, whose shape is (",
                   index->type == HD_U64 ? HD_FAULT_UNSIGNED : HD_FAULT_SIGNED, axis, indexed_name(l));
    for (int i = 0; i < axes; i++) {
        numbers[1 + i] = shape[i];
        hd_text_format(&message, "%c%s", HD_FAULT_SIGNED, i + 1 < axes ? ", " : i ? ")" : ",)");
    }
    hd_raise raise = {"IndexError", hd_text_string(&message), .fatal = true};

    hd_block *failed = hd_block_new(f), *passed = hd_block_new(f);
    hd_branch(f, outside, failed, passed);
    hd_block_start(f, failed);
    hd_add(f, (hd_inst){.op = HD_OP_RAISE,
                        .type = HD_VOID,
                        .count = 1 + axes,
                        .args = numbers,
                        .data = hd_copy(l->arena, &raise, sizeof raise)});
    hd_block_start(f, passed);
}

hd_value hd_declare(hd_lowering *l, hd_value array)
{
    const hd_frame *entry = l->frame;
    while (entry->caller)
        entry = entry->caller;
    if (!entry->check || l->adapter)
        return array;
    const char *name = hd_spell_target(l->frame->code, l->step);
    hd_declaration *declared = HD_NEW(l->arena, hd_declaration, 1);
    *declared = (hd_declaration){name ? name : "array", hd_element_size(array.type->element),
                                 .axes = array.type->count};
    for (int axis = 0; axis < declared->axes; axis++)
        declared->shape[axis] = (uint32_t)hd_shape_of(array)[axis]->number;
    hd_add(
        l->f,
        (hd_inst){.op = HD_OP_DECLARE, .type = HD_VOID, .count = 1, .args = array.parts, .data = declared});
    return array;
}
