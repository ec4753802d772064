/* Inner functions.
 *
 * One reads a variable of the function that defined it as that is when it is called. So the definer publishes
 * its cells before each call, and a closure holds only which they are. One that is returned takes their
 * values along.
 *
 * One that assigns a `nonlocal` works on a copy, publishes that in turn, and the definer reloads it after the
 * call. Nothing merges it in a function between the two, so there may be none.
 */
#include "compiler/lower/lower.h"

static hd_value *find_cell(const hd_frame *frame, const hd_type *cell)
{
    while (frame && (frame->depth != cell->size || frame->code->handle != cell->handle))
        frame = frame->caller;
    return frame ? &frame->cells[cell->count] : NULL;
}

hd_value hd_attach(hd_lowering *l, hd_value function, int what, hd_value value)
{
    hd_value empty = hd_compound(l, HD_TUPLE, 0, NULL);
    hd_value bare[] = {[HD_CLOSURE_FUNCTION] = function, empty, empty, empty};
    hd_value *items = function.type->kind == HD_CLOSURE ? hd_items(l, function) : bare;
    if (what != HD_CLOSURE_FUNCTION)
        items[what] = value;
    return hd_compound(l, HD_CLOSURE, HD_COUNT(bare), items);
}

hd_value hd_local_cell(hd_lowering *l, const hd_step *step)
{
    hd_type cell = {HD_CELL, .count = step->arg, .size = l->frame->depth, .text = step->name,
                    .handle = l->frame->code->handle};
    return (hd_value){.type = hd_copy(l->arena, &cell, sizeof cell)};
}

hd_value hd_read_cell(hd_lowering *l, hd_value cell)
{
    if (cell.type->kind != HD_CELL)
        return cell;
    const hd_value *value = find_cell(l->frame, cell.type);
    if (!value || !value->type || value->type->kind == HD_UNDEFINED)
        hd_type_error(l, "assign it before the inner function is called",
                      "the variable '%s' is used before it has a value", cell.type->text);
    if (value->type->kind == HD_CONFLICT)
        hd_type_error(l, "give it one type on every path, or use two variables", "%s", value->type->text);
    return *value;
}

hd_value *hd_published(hd_lowering *l, int local)
{
    const hd_frame *frame = l->frame;
    if (local < frame->code->first_free)
        return &frame->cells[local];
    const hd_type *cell =
        frame->closure.type
            ? frame->closure.type->items[HD_CLOSURE_CELLS]->items[local - frame->code->first_free]
            : NULL;
    if (!cell || cell->kind != HD_CELL || cell->size != frame->caller->depth || frame->region)
        hd_unsupported(
            l, "return the new value, or store it in an array",
            "the nonlocal variable '%s' can be changed only in a direct call by the kernel or device "
            "function that owns it",
            frame->code->locals.at[local]);
    return &frame->caller->cells[cell->count];
}

static hd_value settled(hd_lowering *l, hd_value value, int depth)
{
    const hd_type *type = value.type;
    if (depth > HD_MAX_NESTING)
        hd_unsupported(l, "define it outside the kernel",
                       "kernels cannot return an inner function that refers to itself");
    if (type->kind == HD_CELL && type->size == l->frame->depth)
        return settled(l, hd_read_cell(l, value), depth + 1);
    if (!hd_is_compound(type))
        return value;
    hd_value *items = hd_items(l, value);
    for (int i = 0; i < type->count; i++)
        items[i] = settled(l, items[i], depth + 1);
    return hd_compound_as(l, type, items);
}

hd_value hd_settle_cells(hd_lowering *l, hd_value returned)
{
    return l->frame->code->has_cells ? settled(l, returned, 0) : returned;
}
