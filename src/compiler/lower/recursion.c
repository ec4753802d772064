/* Functions that call themselves.
 *
 * Such a function is inlined once, between an ENTER and a LEAVE, and a call of it from within is a RECURSE.
 * To the passes that is the outermost call, with unknown arguments; emit/stack.c makes the others run.
 *
 * What must be known before the body is lowered only shows while it is: that it recurses, its result's type,
 * and which arguments change. So each discovery is noted, and the kernel is lowered again.
 */
#include "compiler/lower/lower.h"

enum { MOST_WIDENINGS = 8 };

static hd_recursion *find(hd_lowering *l, const hd_frame *frame)
{
    HD_EACH (known, l->lessons->recursions)
        if (known->function == frame->code->handle && hd_type_equal(known->arguments, frame->arguments))
            return known;
    return NULL;
}

/* The operands of all three start with a call site's number and a depth. */
static hd_inst *hand_over(hd_lowering *l, hd_op op, int region, hd_inst *site, hd_inst *depth, hd_value value,
                          const bool *chosen)
{
    hd_insts args = {0};
    HD_PUSH(l->arena, args, site);
    HD_PUSH(l->arena, args, depth);
    for (int part = 0; part < value.type->part_count; part++)
        if (!chosen || chosen[part])
            HD_PUSH(l->arena, args, value.parts[part]);
    return hd_add(
        l->f, (hd_inst){.op = op, .type = HD_VOID, .count = args.count, .args = args.at, .number = region});
}

static hd_inst *receive(hd_lowering *l, hd_inst *from, hd_scalar type, int position)
{
    return hd_add(
        l->f, (hd_inst){.op = HD_OP_RECEIVE, .type = type, .count = 1, .args = &from, .number = position});
}

static hd_inst *small(hd_lowering *l, int number)
{
    return hd_integer(l->f, HD_I32, number);
}

hd_value hd_enter_recursion(hd_lowering *l, hd_frame *frame, hd_value args)
{
    frame->stack_depth = frame->caller->stack_depth;
    const hd_recursion *known = find(l, frame);
    frame->given = args;
    if (!known)
        return args;
    frame->region = ++l->label_count;
    hd_inst *depth = frame->stack_depth ? frame->stack_depth : small(l, 0);
    hd_inst *entry = hand_over(l, HD_OP_ENTER, frame->region, small(l, 0), depth, args, known->varies);
    frame->return_site = receive(l, entry, HD_I32, HD_CALL_SITE);
    frame->stack_depth = receive(l, entry, HD_I32, HD_CALL_DEPTH);
    frame->given.parts = HD_NEW(l->arena, hd_inst *, args.type->part_count);
    for (int part = 0, position = HD_CALL_VALUES; part < args.type->part_count; part++)
        frame->given.parts[part] =
            known->varies[part] ? receive(l, entry, args.type->parts[part], position++) : args.parts[part];
    return frame->given;
}

hd_value hd_recurse(hd_lowering *l, const hd_frame *outer, hd_value args)
{
    hd_recursion *known = find(l, outer);
    if (!known) {
        known = HD_NEW(l->arena, hd_recursion, 1);
        *known = (hd_recursion){outer->code->handle, outer->arguments,
                                .varies = HD_NEW(l->arena, bool, args.type->part_count)};
        HD_PUSH(l->arena, l->lessons->recursions, known);
    }
    for (int part = 0; part < args.type->part_count; part++) {
        bool varies = args.parts[part] != outer->given.parts[part];
        l->again |= varies && !known->varies[part];
        known->varies[part] |= varies;
    }
    l->again |= !outer->region;
    if (!outer->region || !known->result)
        return hd_abandon(l);

    hd_inst *depth = hd_op2(l->f, HD_OP_ADD, l->frame->stack_depth, small(l, 1));
    hd_raise_if(l, hd_op2(l->f, HD_OP_LESS, small(l, HD_DEEPEST_RECURSION), depth), "RecursionError",
                hd_format(l->arena, "a kernel may recurse %d deep", HD_DEEPEST_RECURSION));
    hd_inst *call =
        hand_over(l, HD_OP_RECURSE, outer->region, small(l, ++l->label_count), depth, args, known->varies);
    hd_value result = {known->result, HD_NEW(l->arena, hd_inst *, known->result->part_count)};
    for (int part = 0; part < result.type->part_count; part++)
        result.parts[part] = receive(l, call, result.type->parts[part], HD_CALL_VALUES + part);
    return result;
}

hd_value hd_leave_recursion(hd_lowering *l, const hd_frame *frame, hd_value result)
{
    hd_recursion *known = find(l, frame);
    const char *name = frame->code->place.function;
    if (known && !l->f->block && !l->again && !known->result)
        hd_type_error(l, "give it a path that returns without calling itself",
                      "cannot type infer runaway recursion in %s", name);
    if (!known || !l->f->block)
        return result;
    const hd_type *type = known->result ? hd_type_join(l->arena, known->result, result.type) : result.type;
    bool widened = !type || !known->result || !hd_type_equal(type, known->result);
    if (!type || type->kind == HD_CONFLICT || (known->widenings += widened) > MOST_WIDENINGS)
        hd_type_error(l, "return the same type on every path",
                      "Return type of recursive function does not converge: %s", name);
    known->result = type;
    l->again |= widened;
    if (widened) /* what follows would be typed with a result that may not be the last */
        return hd_abandon(l);
    result = hd_cast(l, result, type);
    if (frame->region)
        hand_over(l, HD_OP_LEAVE, frame->region, frame->return_site, frame->stack_depth, result, NULL);
    return result;
}
