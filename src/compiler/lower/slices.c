/* Which positions an index or a slice means, by Python's rules. Arrays and tuples share them. */
#include "compiler/lower/lower.h"

hd_inst *hd_resolve_index(hd_lowering *l, hd_inst *index, hd_inst *length)
{
    hd_inst *wide = hd_convert(l->f, index, HD_I64);
    return hd_is_signed(index->type) ? hd_op2(l->f, HD_OP_WRAP_INDEX, wide, length) : wide;
}

/* A bound's number; any number if it is None. */
static hd_inst *given_number(hd_lowering *l, hd_value bound)
{
    if (bound.type->kind == HD_NONE)
        return hd_integer(l->f, HD_I64, 0);
    hd_inst *x =
        hd_truncated(l, bound.type->kind == HD_OPTIONAL ? hd_item(bound, 1) : bound, "a slice's bound");
    return x->type == HD_U64 ? hd_op2(l->f, HD_OP_MIN, x, hd_integer(l->f, HD_U64, INT64_MAX)) : x;
}

static hd_inst *or_default(hd_lowering *l, hd_value bound, hd_inst *given, hd_inst *absent)
{
    if (bound.type->kind == HD_OPTIONAL)
        return hd_select(l->f, bound.parts[0], given, absent);
    return bound.type->kind == HD_NONE ? absent : given;
}

hd_slice hd_resolve_slice(hd_lowering *l, hd_value slice, hd_inst *length)
{
    hd_function *f = l->f;
    const hd_value *bounds = hd_items(l, slice);
    hd_inst *zero = hd_integer(f, HD_I64, 0), *one = hd_integer(f, HD_I64, 1);
    hd_inst *step = or_default(l, bounds[2], hd_convert(f, given_number(l, bounds[2]), HD_I64), one);
    hd_raise_if(l, hd_op2(f, HD_OP_EQUAL, step, zero), "ValueError", "slice step cannot be zero");

    /* Backwards, the ends are length - 1 and -1. */
    hd_inst *backwards = hd_op2(f, HD_OP_LESS, step, zero), *shift = hd_convert(f, backwards, HD_I64);
    hd_inst *lowest = hd_op1(f, HD_OP_NEGATE, shift), *highest = hd_op2(f, HD_OP_SUBTRACT, length, shift);
    hd_inst *ends[2];
    for (int i = 0; i < 2; i++) {
        hd_inst *at = hd_resolve_index(l, given_number(l, bounds[i]), length);
        at = hd_op2(f, HD_OP_MIN, hd_op2(f, HD_OP_MAX, at, lowest), highest);
        ends[i] =
            or_default(l, bounds[i], at, hd_select(f, backwards, i ? lowest : highest, i ? highest : lowest));
    }
    return (hd_slice){ends[0], step, hd_count_steps(l, ends[0], ends[1], step)};
}

hd_inst *hd_count_steps(hd_lowering *l, hd_inst *start, hd_inst *stop, hd_inst *step)
{
    hd_function *f = l->f;
    hd_inst *backwards = hd_op2(f, HD_OP_LESS, step, hd_integer(f, step->type, 0));
    hd_inst *low = hd_select(f, backwards, stop, start), *high = hd_select(f, backwards, start, stop);
    hd_inst *distance = hd_op2(f, HD_OP_SUBTRACT, hd_op2(f, HD_OP_MAX, high, low), low);
    hd_inst *stride = hd_convert(f, hd_select(f, backwards, hd_op1(f, HD_OP_NEGATE, step), step), HD_U64);
    if (hd_is_const(stride) && stride->bits == 1)
        return hd_convert(f, distance, HD_I64);
    /* Unsigned, since the distance and the stride may both pass 2**63. */
    hd_inst *one = hd_integer(f, HD_U64, 1);
    hd_inst *before_last =
        hd_op2(f, HD_OP_SUBTRACT, hd_op2(f, HD_OP_MAX, hd_convert(f, distance, HD_U64), one), one);
    hd_inst *whole = hd_convert(f, hd_op2(f, HD_OP_FLOOR_DIVIDE, before_last, stride), HD_I64);
    return hd_op2(f, HD_OP_ADD, whole, hd_convert(f, hd_op2(f, HD_OP_LESS, low, high), HD_I64));
}
