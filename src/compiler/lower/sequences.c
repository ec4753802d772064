/* Ranges, and what every sequence can do: be measured, looped over and unpacked. */
#include "compiler/lower/lower.h"

/* NULL unless `sequence` is a tuple or an array with an axis. */
static hd_inst *indexed_length(hd_lowering *l, hd_value sequence)
{
    if (sequence.type->kind == HD_TUPLE)
        return hd_integer(l->f, HD_I64, sequence.type->count);
    return sequence.type->kind == HD_ARRAY && sequence.type->count ? sequence.parts[HD_ARRAY_SHAPE] : NULL;
}

/* A range counts in 64 bits whatever its type; the range pass narrows that where it can. */
enum { START, STOP, STEP };
static hd_inst *range_bound(hd_lowering *l, hd_value range, int which)
{
    hd_inst *bound = range.parts[which];
    return bound->type == HD_I32 ? hd_convert(l->f, bound, HD_I64) : bound;
}

hd_value hd_iterate(hd_lowering *l, hd_value sequence)
{
    if (sequence.type->kind == HD_LIST) /* CPython 3.14 loops over `(*a, *b)` without making it a tuple */
        sequence = hd_compound(l, HD_TUPLE, sequence.type->count, hd_items(l, sequence));
    if (sequence.type->kind != HD_RANGE && !indexed_length(l, sequence))
        hd_type_error(l, "loop over a range, a tuple or an array", "cannot loop over %s",
                      hd_name_of(l, sequence));
    hd_inst *first =
        sequence.type->kind == HD_RANGE ? range_bound(l, sequence, START) : hd_integer(l->f, HD_I64, 0);
    return hd_compound(l, HD_ITERATOR, 2, (hd_value[]){sequence, hd_number(l, first)});
}

hd_inst *hd_has_next(hd_lowering *l, hd_value iterator)
{
    hd_value sequence = hd_item(iterator, 0);
    hd_inst *position = hd_item(iterator, 1).parts[0];
    if (sequence.type->kind != HD_RANGE)
        return hd_op2(l->f, HD_OP_LESS, position, indexed_length(l, sequence));
    hd_inst *stop = range_bound(l, sequence, STOP), *step = range_bound(l, sequence, STEP);
    hd_inst *backwards = hd_op2(l->f, HD_OP_LESS, step, hd_integer(l->f, step->type, 0));
    hd_inst *above = hd_op2(l->f, HD_OP_LESS, stop, position);
    return hd_select(l->f, backwards, above, hd_op2(l->f, HD_OP_LESS, position, stop));
}

hd_value hd_next(hd_lowering *l, hd_value iterator)
{
    hd_value sequence = hd_item(iterator, 0), position = hd_item(iterator, 1), item;
    hd_inst *step = hd_integer(l->f, HD_I64, 1);
    if (sequence.type->kind == HD_RANGE) {
        item = hd_cast(l, position, sequence.type->items[START]);
        step = range_bound(l, sequence, STEP);
    } else if (sequence.type->kind == HD_TUPLE) {
        item = hd_tuple_pick(l, sequence, position.parts[0]);
    } else {
        item = hd_array_get(l, sequence, position);
    }
    hd_value advanced[] = {sequence, hd_number(l, hd_op2(l->f, HD_OP_ADVANCE, position.parts[0], step))};
    return hd_compound(l, HD_TUPLE, 2, (hd_value[]){item, hd_compound(l, HD_ITERATOR, 2, advanced)});
}

hd_value hd_unpack(hd_lowering *l, hd_value sequence, int count)
{
    bool has_items = sequence.type->kind == HD_TUPLE || sequence.type->kind == HD_LIST;
    if (has_items && sequence.type->count == count)
        return sequence;
    hd_inst *length = has_items ? NULL : indexed_length(l, sequence);
    if (!length)
        hd_type_error(l, "give one name for each item", "cannot unpack %s into %d value%s",
                      hd_name_of(l, sequence), count, count == 1 ? "" : "s");
    hd_raise_if(l, hd_op2(l->f, HD_OP_NOT_EQUAL, length, hd_integer(l->f, HD_I64, count)), "ValueError",
                hd_format(l->arena, "expected %d values to unpack", count));
    hd_value *items = HD_NEW(l->arena, hd_value, count);
    for (int i = 0; i < count; i++)
        items[i] = hd_array_get(l, sequence, hd_number(l, hd_integer(l->f, HD_I64, i)));
    return hd_compound(l, HD_TUPLE, count, items);
}

static hd_value lower_range(hd_lowering *l, hd_builtin_call call)
{
    hd_inst *given[3];
    bool all_unsigned = true, all_narrow = true;
    for (int i = 0; i < call.count; i++) {
        given[i] = hd_need_number(l, call.args[i], "an argument of range()"); /* numba truncates floats */
        all_unsigned &= hd_is_unsigned(given[i]->type);
        all_narrow &= hd_scalar_join(given[i]->type, HD_I32) == HD_I32;
    }
    hd_scalar type = all_unsigned ? HD_U64 : all_narrow ? HD_I32 : HD_I64;
    hd_inst *bounds[] = {hd_integer(l->f, type, 0), NULL, hd_integer(l->f, type, 1)};
    hd_value items[3];
    for (int i = 0; i < call.count; i++)
        bounds[call.count == 1 ? STOP : i] = hd_convert(l->f, given[i], type);
    for (int i = 0; i < 3; i++)
        items[i] = hd_number(l, bounds[i]);
    hd_raise_if(l, hd_op2(l->f, HD_OP_EQUAL, bounds[STEP], hd_integer(l->f, type, 0)), "ValueError",
                "range() arg 3 must not be zero");
    return hd_compound(l, HD_RANGE, 3, items);
}

static hd_value lower_len(hd_lowering *l, hd_builtin_call call)
{
    hd_value sequence = hd_present(l, call.args[0]);
    hd_inst *length = indexed_length(l, sequence);
    if (sequence.type->kind == HD_RANGE) {
        hd_inst *start = range_bound(l, sequence, START), *stop = range_bound(l, sequence, STOP);
        length = hd_count_steps(l, start, stop, range_bound(l, sequence, STEP));
    }
    if (!length)
        hd_type_error(l, "len() needs a tuple, a range, or an array with at least one axis",
                      "%s has no len()", hd_name_of(l, sequence));
    return hd_number(l, length);
}

static hd_value lower_slice(hd_lowering *l, hd_builtin_call call)
{
    hd_value bounds[] = {{.type = &hd_none_type}, {.type = &hd_none_type}, {.type = &hd_none_type}};
    for (int i = 0; i < call.count; i++)
        bounds[call.count == 1 ? STOP : i] = call.args[i];
    return hd_compound(l, HD_SLICE, 3, bounds);
}

const hd_builtin hd_sequence_builtins[] = {
    {"len", 1, 1, .lower = lower_len},
    {"range", 1, 3, .lower = lower_range},
    {"slice", 1, 3, .lower = lower_slice},
    {0},
};
