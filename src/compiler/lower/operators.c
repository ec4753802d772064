/* Python's operators, with numba's types and values. */
#include "compiler/lower/elements.h"
#include "compiler/lower/expressions.h"

#include <string.h>

#define AS_SYMBOL(id, symbol) [HD_PY_##id] = (symbol),
static const char *const symbols[] = {HD_OPERATORS(AS_SYMBOL)};

/* Past this, numba calls pow() in place of multiplying. */
enum { LARGEST_UNROLLED_POWER = 0x10000 };

hd_inst *hd_compute(hd_lowering *l, hd_op op, hd_scalar type, hd_inst *a, hd_inst *b)
{
    /* float32 has over twice a 16-bit float's precision, so rounding twice is as good as rounding once. */
    hd_scalar work = hd_is_half(type) ? HD_F32 : hd_scalars[type].size < 4 ? HD_I32 : type;
    a = hd_convert(l->f, a, work);
    hd_inst *result = b ? hd_op2(l->f, op, a, hd_convert(l->f, b, work)) : hd_op1(l->f, op, a);
    return result->type == HD_BOOL ? result : hd_convert(l->f, result, type);
}

static hd_inst *unrolled_power(hd_lowering *l, hd_inst *base, int64_t exponent)
{
    hd_inst *one = hd_integer(l->f, base->type, 1), *result = NULL;
    for (int64_t bits = exponent < 0 ? -exponent : exponent; bits; bits >>= 1) {
        if (bits & 1)
            result = result ? hd_op2(l->f, HD_OP_MULTIPLY, result, base) : base;
        if (bits > 1)
            base = hd_op2(l->f, HD_OP_MULTIPLY, base, base);
    }
    return !result ? one : exponent < 0 ? hd_op2(l->f, HD_OP_DIVIDE, one, result) : result;
}

hd_inst *hd_power(hd_lowering *l, hd_inst *base, hd_inst *exponent)
{
    hd_scalar type = hd_scalar_arithmetic(base->type, exponent->type);
    if (hd_is_float(exponent->type))
        return hd_compute(l, HD_OP_POWER, type, base, exponent);
    if (hd_is_float(base->type))
        type = hd_is_half(base->type) ? HD_F32 : base->type;
    base = hd_convert(l->f, base, type);
    exponent = hd_convert(l->f, exponent, HD_I64);
    int64_t least = hd_is_float(type) ? -LARGEST_UNROLLED_POWER : 0;
    if (hd_is_const(exponent) && exponent->number >= least && exponent->number <= LARGEST_UNROLLED_POWER)
        return unrolled_power(l, base, exponent->number);
    return hd_op2(l->f, HD_OP_INTEGER_POWER, base, exponent);
}

static hd_inst *divide(hd_lowering *l, hd_op op, hd_scalar type, hd_inst *a, hd_inst *b)
{
    bool approximate = l->frame->code->fastmath && op == HD_OP_DIVIDE && type == HD_F32;
    if (l->frame->debug && !l->frame->code->internal && !approximate)
        hd_raise_if(l, hd_op1(l->f, HD_OP_NOT, hd_convert(l->f, b, HD_BOOL)), "ZeroDivisionError",
                    op == HD_OP_MODULO ? "modulo by zero" : "division by zero");
    return hd_compute(l, op, type, a, b);
}

static hd_inst *bitwise(hd_lowering *l, hd_op op, hd_inst *a, hd_inst *b)
{
    if (hd_is_float(a->type) || hd_is_float(b->type))
        return NULL;
    if (op == HD_OP_SHIFT_LEFT || op == HD_OP_SHIFT_RIGHT)
        return hd_compute(l, op, hd_scalar_arithmetic(a->type, a->type), a, b);
    if (a->type == HD_BOOL && b->type == HD_BOOL)
        return hd_op2(l->f, op, a, b);
    return hd_compute(l, op, hd_scalar_arithmetic(a->type, b->type), a, b);
}

/* NULL if these numbers do not have the operator. */
static hd_inst *on_numbers(hd_lowering *l, hd_operator op, hd_inst *a, hd_inst *b)
{
    hd_scalar type = hd_scalar_arithmetic(a->type, b->type), compared = hd_scalar_join(a->type, b->type);
    if (op >= HD_PY_LESS && op <= HD_PY_GREATER_EQUAL)
        hd_note_comparison(l, a, b->type, b);
    switch (op) {
    case HD_PY_ADD: return hd_compute(l, HD_OP_ADD, type, a, b);
    case HD_PY_SUBTRACT: return hd_compute(l, HD_OP_SUBTRACT, type, a, b);
    case HD_PY_MULTIPLY: return hd_compute(l, HD_OP_MULTIPLY, type, a, b);
    case HD_PY_DIVIDE: return divide(l, HD_OP_DIVIDE, hd_is_float(type) ? type : HD_F64, a, b);
    case HD_PY_FLOOR_DIVIDE: return divide(l, HD_OP_FLOOR_DIVIDE, type, a, b);
    case HD_PY_MODULO: return divide(l, HD_OP_MODULO, type, a, b);
    case HD_PY_POWER: return hd_power(l, a, b);
    case HD_PY_AND: return bitwise(l, HD_OP_AND, a, b);
    case HD_PY_OR: return bitwise(l, HD_OP_OR, a, b);
    case HD_PY_XOR: return bitwise(l, HD_OP_XOR, a, b);
    case HD_PY_SHIFT_LEFT: return bitwise(l, HD_OP_SHIFT_LEFT, a, b);
    case HD_PY_SHIFT_RIGHT: return bitwise(l, HD_OP_SHIFT_RIGHT, a, b);
    case HD_PY_LESS: return hd_compute(l, HD_OP_LESS, compared, a, b);
    case HD_PY_LESS_EQUAL: return hd_compute(l, HD_OP_LESS_EQUAL, compared, a, b);
    case HD_PY_GREATER: return hd_compute(l, HD_OP_LESS, compared, b, a);
    case HD_PY_GREATER_EQUAL: return hd_compute(l, HD_OP_LESS_EQUAL, compared, b, a);
    case HD_PY_EQUAL: return hd_compute(l, HD_OP_EQUAL, compared, a, b);
    case HD_PY_NOT_EQUAL: return hd_compute(l, HD_OP_NOT_EQUAL, compared, a, b);
    default: return NULL;
    }
}

static hd_inst *is_none(hd_lowering *l, hd_value value)
{
    if (value.type->kind == HD_OPTIONAL)
        return hd_op1(l->f, HD_OP_NOT, value.parts[0]);
    return hd_integer(l->f, HD_BOOL, value.type->kind == HD_NONE);
}

static bool is_named(const hd_type *type)
{
    return type->kind >= HD_ELLIPSIS && type->kind <= HD_FUNCTION;
}

/* A class's own comparison may give any value. */
static hd_inst *holds(hd_lowering *l, hd_operator op, hd_value a, hd_value b)
{
    return hd_truth(l, hd_binary(l, op, a, b));
}

static hd_inst *items_equal(hd_lowering *l, hd_value a, hd_value b)
{
    hd_inst *all = hd_integer(l->f, HD_BOOL, a.type->count == b.type->count);
    for (int i = 0; a.type->count == b.type->count && i < a.type->count; i++)
        all = hd_op2(l->f, HD_OP_AND, all, holds(l, HD_PY_EQUAL, hd_item(a, i), hd_item(b, i)));
    return all;
}

static bool is_member(const hd_type *type)
{
    return type->kind == HD_ENUM || type->kind == HD_INT_ENUM;
}

/* numba compares numbers of one type, and finds any others distinct. Python may not: 0 is an int32's 0. */
static hd_inst *numbers_identical(hd_lowering *l, hd_inst *a, hd_inst *b)
{
    if (a->type == b->type && !hd_is_float(a->type))
        return on_numbers(l, HD_PY_EQUAL, a, b);
    return a->type == HD_BOOL || b->type == HD_BOOL ? hd_integer(l->f, HD_BOOL, false) : NULL;
}

static hd_inst *identical(hd_lowering *l, hd_value a, hd_value b)
{
    if (a.type->kind == HD_NONE || b.type->kind == HD_NONE)
        return is_none(l, a.type->kind == HD_NONE ? b : a);
    if (is_member(a.type) || is_member(b.type))
        return a.type->handle == b.type->handle ? items_equal(l, a, b) : hd_integer(l->f, HD_BOOL, false);
    if (is_named(a.type) && a.type->kind == b.type->kind)
        return hd_integer(l->f, HD_BOOL, hd_type_equal(a.type, b.type));
    return NULL;
}

/* An array has no identity in a kernel, so as in numba, equal views are one array. */
static hd_inst *same_view(hd_lowering *l, hd_value a, hd_value b)
{
    if (a.type->count != b.type->count || !hd_type_equal(a.type->element, b.type->element))
        return hd_integer(l->f, HD_BOOL, false);
    return hd_call_library(l, "array._is_same_view", 2, (hd_value[]){a, b}).parts[0];
}

static hd_inst *equal(hd_lowering *l, hd_value a, hd_value b)
{
    if (a.type->kind == HD_NUMBER && b.type->kind == HD_NUMBER)
        return on_numbers(l, HD_PY_EQUAL, a.parts[0], b.parts[0]);
    if ((a.type->kind == HD_STRING && hd_is_numeric(b.type)) ||
        (b.type->kind == HD_STRING && hd_is_numeric(a.type)))
        return hd_integer(l->f, HD_BOOL, false);
    return hd_has_items(a.type) && a.type->kind == b.type->kind ? items_equal(l, a, b) : identical(l, a, b);
}

/* The first items that differ decide, and otherwise the lengths. */
static hd_inst *items_ordered(hd_lowering *l, hd_operator op, hd_value a, hd_value b)
{
    hd_inst *result = on_numbers(l, op, hd_index(l, a.type->count), hd_index(l, b.type->count));
    for (int i = (a.type->count < b.type->count ? a.type : b.type)->count - 1; i >= 0; i--) {
        hd_inst *same = holds(l, HD_PY_EQUAL, hd_item(a, i), hd_item(b, i));
        result = hd_select(l->f, same, result, holds(l, op, hd_item(a, i), hd_item(b, i)));
    }
    return result;
}

static hd_inst *contains(hd_lowering *l, hd_value sequence, hd_value wanted)
{
    if (sequence.type->kind == HD_DICT && wanted.type->kind == HD_STRING)
        return hd_integer(l->f, HD_BOOL, hd_name_index(sequence.type, wanted.type->text) >= 0);
    if (sequence.type->kind == HD_STRING && wanted.type->kind == HD_STRING)
        return hd_integer(l->f, HD_BOOL, strstr(sequence.type->text, wanted.type->text) != NULL);
    if (sequence.type->kind == HD_RANGE && wanted.type->kind == HD_NUMBER)
        for (int bound = 0; bound < 2; bound++)
            hd_note_comparison(l, wanted.parts[0], sequence.parts[bound]->type, sequence.parts[bound]);
    if (sequence.type->kind == HD_ARRAY || sequence.type->kind == HD_RANGE)
        return hd_call_library(l, "builtins._contains", 2, (hd_value[]){sequence, wanted}).parts[0];
    if (!hd_has_items(sequence.type))
        return NULL;
    hd_inst *any = hd_integer(l->f, HD_BOOL, false);
    for (int i = 0; i < sequence.type->count; i++)
        any = hd_op2(l->f, HD_OP_OR, any, holds(l, HD_PY_EQUAL, wanted, hd_item(sequence, i)));
    return any;
}

static hd_inst *scalar_result(hd_lowering *l, hd_operator op, hd_value a, hd_value b)
{
    bool numbers = a.type->kind == HD_NUMBER && b.type->kind == HD_NUMBER;
    if (op == HD_PY_IS && numbers)
        return numbers_identical(l, a.parts[0], b.parts[0]);
    if (numbers)
        return on_numbers(l, op, a.parts[0], b.parts[0]);
    if (op == HD_PY_IS && a.type->kind == HD_ARRAY && b.type->kind == HD_ARRAY)
        return same_view(l, a, b);
    if (op == HD_PY_IS && a.type->kind == HD_OBJECT && b.type->kind == HD_OBJECT)
        return hd_integer(l->f, HD_BOOL, a.type->handle == b.type->handle);
    if (op == HD_PY_IS)
        return identical(l, a, b);
    if (op == HD_PY_IN)
        return contains(l, hd_as_sequence(l, b), a);
    bool orders = op >= HD_PY_LESS && op <= HD_PY_GREATER_EQUAL && op != HD_PY_EQUAL && op != HD_PY_NOT_EQUAL;
    if (orders && a.type->kind == HD_TUPLE && b.type->kind == HD_TUPLE)
        return items_ordered(l, op, a, b);
    if (orders && a.type->kind == HD_STRING && b.type->kind == HD_STRING) /* UTF-8 sorts by code point */
        return on_numbers(l, op, hd_index(l, strcmp(a.type->text, b.type->text)), hd_index(l, 0));
    hd_inst *same = op == HD_PY_EQUAL || op == HD_PY_NOT_EQUAL ? equal(l, a, b) : NULL;
    return same && op == HD_PY_NOT_EQUAL ? hd_op1(l->f, HD_OP_NOT, same) : same;
}

static const char *operator_hint(hd_lowering *l, hd_operator op, const hd_type *a, const hd_type *b)
{
    if (op == HD_PY_IS)
        return "`is` tests for None; compare values with ==";
    if (a->kind == HD_VECTOR || b->kind == HD_VECTOR)
        return "a vector has arithmetic with a number, or with a vector of the same length";
    if (a->kind == HD_CHARACTERS || b->kind == HD_CHARACTERS)
        return "a string element can be compared with another, or with a constant, and searched with `in`";
    if (a->kind == HD_ARRAY || b->kind == HD_ARRAY)
        return "a kernel works on one element at a time: index the array";
    if (a->kind == HD_NUMBER && b->kind == HD_NUMBER && op != HD_PY_MATMUL && op != HD_PY_IN)
        return "bit operations need integers: convert with int()";
    if (hd_is_time(a) || hd_is_time(b))
        return "times combine as in NumPy, where months and years do not mix with days";
    if (a->kind == HD_COMPLEX || b->kind == HD_COMPLEX)
        return "take the .real, the .imag or the abs() of a complex number";
    if (a->kind == HD_LIST || b->kind == HD_LIST)
        return "join or repeat tuples instead; for items that change, make a cuda.local.array";
    return hd_value_hint(l, a, hd_value_hint(l, b, "operators work on bools, integers and floats"));
}

static hd_value repeated(hd_lowering *l, hd_value tuple, hd_value times)
{
    hd_value all = hd_compound(l, HD_TUPLE, 0, NULL);
    for (int64_t i = hd_need_constant(l, times, "the count of a tuple's repeats"); i > 0 && tuple.type->count;
         i--)
        all = hd_tuple_concatenate(l, HD_TUPLE, all, tuple);
    return all;
}

/* Without a type if these operands do not have the operator. */
static hd_value any_result(hd_lowering *l, hd_operator op, hd_value a, hd_value b)
{
    hd_kind first = a.type->kind, second = b.type->kind;
    hd_value special = hd_vector_binary(l, op, a, b);
    special = special.type ? special : hd_characters_binary(l, op, a, b);
    if (special.type)
        return special;
    if (op == HD_PY_ADD && first == HD_TUPLE && second == HD_TUPLE)
        return hd_tuple_concatenate(l, HD_TUPLE, a, b);
    if (op == HD_PY_MULTIPLY && (first == HD_TUPLE || second == HD_TUPLE))
        return first == HD_TUPLE ? repeated(l, a, b) : repeated(l, b, a);
    if (hd_is_numeric(a.type) && hd_is_numeric(b.type) && (first == HD_COMPLEX || second == HD_COMPLEX))
        return hd_complex_binary(l, op, a, b);
    if (hd_is_element(a.type) && hd_is_element(b.type) && (hd_is_time(a.type) || hd_is_time(b.type)))
        return hd_time_binary(l, op, a, b);
    hd_inst *result = scalar_result(l, op, a, b);
    return result ? hd_number(l, result) : (hd_value){0};
}

/* Does any_result under weak_floats. */
static hd_value weak_result(hd_lowering *l, hd_operator op, hd_value a, hd_value b)
{
    hd_value power = op == HD_PY_POWER ? hd_weak_power(l, a, b) : (hd_value){0}, pair[] = {a, b};
    if (power.type)
        return power;
    if (hd_is_numeric(a.type) && (hd_is_numeric(b.type) || op == HD_PY_IN))
        hd_meet(l, 2, pair);
    return hd_weak_if_all(l, any_result(l, op, pair[0], pair[1]), 2, pair);
}

hd_value hd_binary(hd_lowering *l, hd_operator op, hd_value a, hd_value b)
{
    bool by_identity = op == HD_PY_IS && (is_member(a.type) || is_member(b.type));
    bool needs_values = a.type->kind != HD_NONE && b.type->kind != HD_NONE && !by_identity;
    if (needs_values) {
        a = hd_unwrapped(l, a);
        b = hd_unwrapped(l, b);
    }
    hd_value own = hd_own_binary(l, op, a, b);
    if (own.type)
        return own;
    if (needs_values) {
        a = hd_as_base(l, hd_present(l, a));
        b = hd_as_base(l, hd_present(l, b));
    }
    hd_value result = hd_array_operator(l, op, 2, (hd_value[]){a, b});
    if (!result.type)
        result = l->frame->weak ? weak_result(l, op, a, b) : any_result(l, op, a, b);
    if (!result.type)
        hd_type_error(l, operator_hint(l, op, a.type, b.type), "cannot apply `%s` to %s and %s", symbols[op],
                      hd_name_of(l, a), hd_name_of(l, b));
    return result;
}

/* Negating wraps, and so keeps NaT. */
static hd_value negated(hd_lowering *l, hd_value a)
{
    hd_value result = {a.type, HD_NEW(l->arena, hd_inst *, a.type->part_count)};
    for (int i = 0; i < a.type->part_count; i++)
        result.parts[i] = hd_op1(l->f, HD_OP_NEGATE, a.parts[i]);
    return result;
}

hd_value hd_unary(hd_lowering *l, hd_operator op, hd_value a)
{
    if (op == HD_PY_NOT)
        return hd_number(l, hd_op1(l->f, HD_OP_NOT, hd_truth(l, a)));
    a = hd_unwrapped(l, a);
    hd_value own = hd_own_unary(l, op, a);
    if (own.type)
        return own;
    a = hd_as_base(l, hd_present(l, a));
    hd_value several =
        a.type->kind == HD_VECTOR ? hd_vector_unary(l, op, a) : hd_array_operator(l, op, 1, &a);
    if (several.type)
        return several;
    if ((a.type->kind == HD_COMPLEX || a.type->kind == HD_TIMEDELTA) && op != HD_PY_INVERT)
        return op == HD_PY_MINUS ? negated(l, a) : a;
    if (a.type->kind != HD_NUMBER || (op == HD_PY_INVERT && hd_is_float(a.type->scalar)))
        hd_type_error(l, operator_hint(l, op, a.type, a.type), "cannot apply `%s` to %s", symbols[op],
                      hd_name_of(l, a));

    hd_inst *x = a.parts[0];
    if (x->type == HD_BOOL && op == HD_PY_INVERT)
        return hd_number(l, hd_op1(l->f, HD_OP_NOT, x));
    if (x->type == HD_BOOL)
        x = hd_convert(l->f, x, HD_I64);
    /* numba computes at the operand's own width, and only then widens. */
    if (op == HD_PY_MINUS)
        x = hd_compute(l, HD_OP_NEGATE, x->type, x, NULL);
    if (op == HD_PY_INVERT)
        x = hd_compute(l, HD_OP_XOR, x->type, x, hd_integer(l->f, x->type, -1));
    return hd_weak_if_all(l, hd_number(l, hd_convert(l->f, x, hd_scalar_arithmetic(x->type, x->type))), 1,
                          &a);
}

static hd_value lower_operator(hd_lowering *l, hd_builtin_call call)
{
    hd_operator op = (hd_operator)call.builtin->axis;
    return call.count == 1 ? hd_unary(l, op, call.args[0]) : hd_binary(l, op, call.args[0], call.args[1]);
}

static hd_value lower_update(hd_lowering *l, hd_builtin_call call)
{
    return hd_own_update(l, (hd_operator)call.builtin->axis, call.args);
}

/* clang-format off */
#define UPDATE(name, op) {"_operator." #name, 2, 2, .lower = lower_update, .axis = HD_PY_##op}
#define FUNCTION(name, count, op) {"_operator." #name, count, count, .lower = lower_operator, .axis = HD_PY_##op}
#define ARITHMETIC(name, op) FUNCTION(name, 2, op), UPDATE(i##name, op)

const hd_builtin hd_operator_builtins[] = {
    ARITHMETIC(add, ADD), ARITHMETIC(sub, SUBTRACT), ARITHMETIC(mul, MULTIPLY), ARITHMETIC(truediv, DIVIDE),
    ARITHMETIC(floordiv, FLOOR_DIVIDE), ARITHMETIC(mod, MODULO), ARITHMETIC(pow, POWER), ARITHMETIC(xor, XOR),
    ARITHMETIC(lshift, SHIFT_LEFT), ARITHMETIC(rshift, SHIFT_RIGHT),
    FUNCTION(and_, 2, AND), UPDATE(iand, AND), FUNCTION(or_, 2, OR), UPDATE(ior, OR),
    FUNCTION(lt, 2, LESS), FUNCTION(le, 2, LESS_EQUAL), FUNCTION(gt, 2, GREATER), FUNCTION(ge, 2, GREATER_EQUAL),
    FUNCTION(eq, 2, EQUAL), FUNCTION(ne, 2, NOT_EQUAL), FUNCTION(is_, 2, IS),
    FUNCTION(neg, 1, MINUS), FUNCTION(pos, 1, PLUS), FUNCTION(invert, 1, INVERT), FUNCTION(not_, 1, NOT),
    {0},
};
/* clang-format on */
