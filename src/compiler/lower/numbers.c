/* The functions of numbers, in `builtins` and `math`, that are more than a row of ops.h. */
#include "compiler/lower/expressions.h"

#include <stdlib.h>
#include <string.h>

static const char *argument_of(hd_lowering *l, const char *function)
{
    return hd_format(l->arena, "an argument of %s()", function);
}

static hd_inst *number(hd_lowering *l, hd_builtin_call call, int index)
{
    return hd_need_number(l, call.args[index], argument_of(l, call.builtin->name));
}

static hd_inst *integer(hd_lowering *l, hd_builtin_call call, int index)
{
    return hd_need_integer(l, call.args[index], argument_of(l, call.builtin->name));
}

static hd_inst *truncated(hd_lowering *l, hd_builtin_call call, int index)
{
    return hd_truncated(l, call.args[index], argument_of(l, call.builtin->name));
}

static hd_scalar real_type(hd_scalar type)
{
    return hd_is_half(type) || type == HD_F32 ? HD_F32 : HD_F64;
}

static hd_inst *real(hd_lowering *l, hd_builtin_call call, int index)
{
    hd_inst *x = number(l, call, index);
    return hd_convert(l->f, x, real_type(x->type));
}

static hd_value pair(hd_lowering *l, hd_inst *a, hd_inst *b)
{
    return hd_compound(l, HD_TUPLE, 2, (hd_value[]){hd_number(l, a), hd_number(l, b)});
}

hd_value hd_call_op(hd_lowering *l, hd_op op, const char *name, const hd_value *args)
{
    hd_inst *operands[3];
    int count = hd_ops[op].arity;
    hd_scalar type = HD_BOOL;
    for (int i = 0; i < count; i++) {
        operands[i] = hd_need_number(l, args[i], argument_of(l, name));
        type = i ? hd_scalar_arithmetic(type, operands[i]->type) : operands[i]->type;
    }
    for (int i = 0; i < count; i++)
        operands[i] = hd_convert(l->f, operands[i], real_type(type));
    hd_rule rule = hd_ops[op].rule;
    hd_inst model = {
        .op = op, .type = rule == HD_REAL_TEST ? HD_BOOL : real_type(type), .count = count, .args = operands};
    hd_inst *result = hd_add(l->f, model);
    return hd_number(l, rule == HD_REAL16 && hd_is_half(type) ? hd_convert(l->f, result, type) : result);
}

static hd_value lower_bool(hd_lowering *l, hd_builtin_call call)
{
    return hd_number(l, hd_truth(l, call.args[0]));
}

static hd_value lower_int(hd_lowering *l, hd_builtin_call call)
{
    return hd_number(l, truncated(l, call, 0));
}

static hd_value lower_float(hd_lowering *l, hd_builtin_call call)
{
    if (call.args[0].type->kind == HD_STRING) {
        const char *text = call.args[0].type->text;
        char *end;
        double value = strtod(text, &end);
        if (end != text && !*end &&
            !strpbrk(text, "xX(,")) /* C and its locales know more forms than Python */
            return hd_number(l, hd_real(l->f, HD_F64, value));
    }
    hd_inst *x = number(l, call, 0);
    return hd_number(l, hd_is_float(x->type) ? x : hd_convert(l->f, x, HD_F64));
}

static hd_value lower_item(hd_lowering *l, hd_builtin_call call)
{
    return call.args[0];
}

static hd_value lower_abs(hd_lowering *l, hd_builtin_call call)
{
    if (hd_is_array_like(call.args[0].type))
        return hd_call_library(l, "numpy.absolute", 1, call.args);
    hd_value given = hd_present(l, call.args[0]);
    if (given.type->kind == HD_COMPLEX)
        return hd_number(l, hd_op2(l->f, HD_OP_HYPOT, given.parts[0], given.parts[1]));
    if (given.type->kind == HD_TIMEDELTA)
        return (hd_value){given.type, hd_number(l, hd_op1(l->f, HD_OP_ABS, given.parts[0])).parts};
    hd_inst *x = number(l, call, 0);
    if (hd_is_float(x->type) || hd_is_signed(x->type))
        x = hd_compute(l, hd_is_float(x->type) ? HD_OP_FABS : HD_OP_ABS, x->type, x, NULL);
    return hd_number(l, x);
}

static hd_value lower_extreme(hd_lowering *l, hd_builtin_call call)
{
    if (call.count == 1) {
        hd_value tuple = hd_own_items(l, call.args[0]);
        if (hd_is_array_like(tuple.type) || tuple.type->kind == HD_FLAT || tuple.type->kind == HD_RANGE)
            return hd_call_library(l, hd_format(l->arena, "builtins._%s", call.builtin->name), 1, &tuple);
        if (!hd_has_items(tuple.type) || !tuple.type->count)
            hd_type_error(l, "give it several numbers, or a tuple of them", "cannot take the %s() of %s",
                          call.builtin->name, hd_name_of(l, tuple));
        call.count = tuple.type->count;
        call.args = hd_items(l, tuple);
    }
    for (int i = 0; i < call.count; i++)
        hd_check_ordering(l, call.builtin->op, call.args[i]);
    hd_value time = call.args[0];
    for (int i = 1; hd_is_time(time.type) && i < call.count; i++)
        time = hd_time_extreme(l, call.builtin->op, time, call.args[i]);
    if (hd_is_time(time.type))
        return time;
    hd_value *args = hd_copy(l->arena, call.args, (size_t)call.count * sizeof *args);
    hd_meet(l, call.count, args);
    call.args = args;
    hd_insts choices = {.at = HD_NEW(l->arena, hd_inst *, call.count), .count = call.count};
    for (int i = 0; i < call.count; i++)
        choices.at[i] = number(l, call, i);
    hd_inst *best = choices.at[0];
    for (int i = 1; i < call.count; i++) {
        hd_inst *next = choices.at[i];
        hd_note_join(l, l->f->place, call.builtin->op == HD_OP_MIN ? "min()" : "max()",
                     hd_number_type(best->type), hd_number_type(next->type), choices);
        best = hd_compute(l, call.builtin->op, hd_scalar_join(best->type, next->type), best, next);
    }
    return hd_weak_if_all(l, hd_number(l, best), call.count, args);
}

static hd_value lower_round(hd_lowering *l, hd_builtin_call call)
{
    hd_inst *x = number(l, call, 0);
    if (call.count == 1)
        return hd_number(
            l, hd_convert(l->f, hd_is_float(x->type) ? hd_compute(l, HD_OP_ROUND, x->type, x, NULL) : x,
                          HD_I64));
    hd_inst *rounded = hd_compute(l, HD_OP_ROUND_DIGITS, HD_F64, x, truncated(l, call, 1));
    return hd_number(l, hd_convert(l->f, rounded, real_type(x->type)));
}

static hd_value lower_divmod(hd_lowering *l, hd_builtin_call call)
{
    hd_value results[2];
    for (int i = 0; i < 2; i++)
        results[i] = hd_binary(l, i ? HD_PY_MODULO : HD_PY_FLOOR_DIVIDE, call.args[0], call.args[1]);
    return hd_compound(l, HD_TUPLE, 2, results);
}

static hd_value lower_pow(hd_lowering *l, hd_builtin_call call)
{
    return hd_binary(l, HD_PY_POWER, call.args[0], call.args[1]);
}

static hd_value lower_math_pow(hd_lowering *l, hd_builtin_call call)
{
    hd_inst *base = real(l, call, 0), *exponent = number(l, call, 1);
    if (hd_scalar_join(exponent->type, HD_I32) == HD_I32)
        return hd_number(l, hd_power(l, base, exponent));
    return hd_call_op(l, HD_OP_POWER, call.builtin->name, call.args);
}

static hd_value lower_log(hd_lowering *l, hd_builtin_call call)
{
    hd_value log = hd_call_op(l, HD_OP_LOG, call.builtin->name, call.args);
    if (call.count == 1)
        return log;
    return hd_binary(l, HD_PY_DIVIDE, log, hd_call_op(l, HD_OP_LOG, call.builtin->name, call.args + 1));
}

static hd_value lower_ldexp(hd_lowering *l, hd_builtin_call call)
{
    /* Past these every result is zero or infinite, so clamping loses nothing. */
    hd_inst *x = real(l, call, 0), *exponent = hd_convert(l->f, truncated(l, call, 1), HD_F64);
    exponent = hd_op2(l->f, HD_OP_MAX, exponent, hd_real(l->f, HD_F64, INT16_MIN));
    exponent = hd_op2(l->f, HD_OP_MIN, exponent, hd_real(l->f, HD_F64, INT16_MAX));
    return hd_number(l, hd_op2(l->f, HD_OP_LDEXP, x, hd_convert(l->f, exponent, HD_I32)));
}

static hd_value lower_frexp(hd_lowering *l, hd_builtin_call call)
{
    hd_inst *x = real(l, call, 0), *mantissa = hd_op1(l->f, HD_OP_MANTISSA, x);
    return pair(l, mantissa,
                hd_add(l->f, (hd_inst){.op = HD_OP_EXPONENT, .type = HD_I32, .count = 1, .args = &x}));
}

static hd_value lower_modf(hd_lowering *l, hd_builtin_call call)
{
    hd_inst *x = real(l, call, 0), *fraction = hd_op1(l->f, HD_OP_FRACTION, x);
    return pair(l, fraction, hd_op1(l->f, HD_OP_TRUNC, x));
}

static hd_value lower_gcd(hd_lowering *l, hd_builtin_call call)
{
    hd_inst *a = integer(l, call, 0), *b = integer(l, call, 1);
    return hd_number(l,
                     hd_compute(l, HD_OP_GCD,
                                a->type == b->type ? a->type : hd_scalar_arithmetic(a->type, b->type), a, b));
}

const hd_builtin hd_number_builtins[] = {
    {"abs", 1, 1, .lower = lower_abs},
    {"_operator.abs", 1, 1, .lower = lower_abs},
    {"bool", 1, 1, .lower = lower_bool},
    {"divmod", 2, 2, .lower = lower_divmod},
    {"float", 1, 1, .lower = lower_float},
    {"int", 1, 1, .lower = lower_int},
    {"max", 1, HD_ANY_NUMBER, .lower = lower_extreme, .op = HD_OP_MAX},
    {"min", 1, HD_ANY_NUMBER, .lower = lower_extreme, .op = HD_OP_MIN},
    {"pow", 2, 2, .lower = lower_pow},
    {"round", 1, 2, .lower = lower_round, .keywords = {"number", "ndigits"}},
    {"number.item", 1, 1, .lower = lower_item},
    {"math.frexp", 1, 1, .lower = lower_frexp},
    {"math.gcd", 2, 2, .lower = lower_gcd},
    {"math.ldexp", 2, 2, .lower = lower_ldexp},
    {"math.log", 1, 2, .lower = lower_log},
    {"math.modf", 1, 1, .lower = lower_modf},
    {"math.pow", 2, 2, .lower = lower_math_pow},
    {0},
};
