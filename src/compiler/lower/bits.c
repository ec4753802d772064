/* The intrinsics on plain numbers: counting and reversing bits, and selection without a branch. */
#include "compiler/lower/lower.h"

static hd_inst *integer(hd_lowering *l, hd_builtin_call call)
{
    return hd_need_integer(l, call.args[0], hd_format(l->arena, "the argument of %s()", call.builtin->name));
}

/* With zeros above, whatever the sign. */
static hd_inst *widened(hd_lowering *l, hd_inst *x)
{
    int size = hd_scalars[x->type].size;
    return hd_convert(l->f, hd_convert(l->f, x, hd_scalar_of('u', size)), size == 8 ? HD_U64 : HD_U32);
}

static hd_value lower_count(hd_lowering *l, hd_builtin_call call)
{
    hd_op op = call.builtin->op;
    hd_inst *x = integer(l, call), *bits = widened(l, x);
    hd_inst *count = hd_add(l->f, (hd_inst){.op = op, .type = HD_I32, .count = 1, .args = &bits});
    int added_bits = 8 * (hd_scalars[bits->type].size - hd_scalars[x->type].size);
    if (op == HD_OP_LEADING_ZEROS)
        count = hd_op2(l->f, HD_OP_SUBTRACT, count, hd_integer(l->f, HD_I32, added_bits));
    return hd_number(l, hd_convert(l->f, count, op == HD_OP_FIRST_ONE ? HD_U32 : x->type));
}

static hd_value lower_reverse(hd_lowering *l, hd_builtin_call call)
{
    hd_inst *x = integer(l, call);
    x = hd_convert(l->f, x, x->type == HD_U64 ? HD_U64 : HD_U32); /* numba cuts an int64 short too */
    return hd_number(l, hd_op1(l->f, HD_OP_REVERSE_BITS, x));
}

static hd_value lower_real(hd_lowering *l, hd_builtin_call call)
{
    return hd_call_op(l, call.builtin->op, call.builtin->name, call.args);
}

static hd_value lower_select(hd_lowering *l, hd_builtin_call call)
{
    hd_inst *test = hd_truth(l, call.args[0]);
    hd_inst *yes = hd_need_number(l, call.args[1], "a choice of cuda.selp()");
    hd_inst *no = hd_need_number(l, call.args[2], "a choice of cuda.selp()");
    hd_insts choices = {0};
    HD_PUSH(l->arena, choices, yes);
    HD_PUSH(l->arena, choices, no);
    hd_note_join(l, l->f->place, "cuda.selp()", hd_number_type(yes->type), hd_number_type(no->type), choices);
    hd_scalar type = hd_scalar_join(yes->type, no->type);
    return hd_number(l, hd_select(l->f, test, hd_convert(l->f, yes, type), hd_convert(l->f, no, type)));
}

const hd_builtin hd_bit_builtins[] = {
    {"cuda.popc", 1, 1, .lower = lower_count, .op = HD_OP_COUNT_ONES},
    {"number.bit_count", 1, 1, .lower = lower_count, .op = HD_OP_COUNT_ONES},
    {"cuda.clz", 1, 1, .lower = lower_count, .op = HD_OP_LEADING_ZEROS},
    {"cuda.ffs", 1, 1, .lower = lower_count, .op = HD_OP_FIRST_ONE},
    {"cuda.brev", 1, 1, .lower = lower_reverse},
    {"cuda.cbrt", 1, 1, .lower = lower_real, .op = HD_OP_CBRT},
    {"cuda.fma", 3, 3, .lower = lower_real, .op = HD_OP_FMA},
    {"cuda.selp", 3, 3, .lower = lower_select},
    {0},
};
