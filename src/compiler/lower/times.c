/* datetime64 and timedelta64, by NumPy's rules. NaT is the least int64. */
#include "compiler/lower/lower.h"

hd_inst *hd_is_nat(hd_lowering *l, hd_inst *count)
{
    return hd_op2(l->f, HD_OP_EQUAL, count, hd_index(l, INT64_MIN));
}

static hd_value time_unless(hd_lowering *l, const hd_type *type, hd_inst *missing, hd_inst *count)
{
    count = hd_select(l->f, missing, hd_index(l, INT64_MIN), count);
    return (hd_value){type, hd_number(l, count).parts};
}

/* How many of the unit `fine` make one `coarse`; 0 if int64 cannot hold that. */
static int64_t units_in(int coarse, int fine)
{
    static const int64_t per_previous[HD_NO_UNIT] = {1,  12,   1,    1,    7,    24,   60,
                                                     60, 1000, 1000, 1000, 1000, 1000, 1000};
    int64_t count = 1;
    for (int unit = coarse + 1; unit <= fine; unit++)
        if (__builtin_mul_overflow(count, per_previous[unit], &count))
            return 0;
    return count;
}

static hd_inst *rescaled(hd_lowering *l, hd_inst *count, int from, int to)
{
    int64_t factor = from < to ? units_in(from, to) : units_in(to, from);
    if (!factor)
        hd_type_error(l, "use units that are closer", "the time units %s and %s are too far apart",
                      hd_time_units[from], hd_time_units[to]);
    return hd_op2(l->f, from < to ? HD_OP_MULTIPLY : HD_OP_FLOOR_DIVIDE, count, hd_index(l, factor));
}

static hd_inst *by_calendar(hd_lowering *l, const char *function, hd_inst *count)
{
    hd_value argument = hd_number(l, count);
    return hd_call_library(l, function, 1, &argument).parts[0];
}

hd_value hd_time_cast(hd_lowering *l, hd_value value, const hd_type *type)
{
    int from = value.type->count, to = type->count;
    if (from == to || from == HD_NO_UNIT)
        return (hd_value){type, value.parts};
    bool crosses = (from <= HD_MONTHS) != (to <= HD_MONTHS);
    if (to == HD_NO_UNIT || (crosses && type->kind == HD_TIMEDELTA))
        hd_type_error(l, "years and months have no fixed length, and a time cannot lose its unit",
                      "cannot convert %s to %s", hd_name_of(l, value), hd_type_name(l->arena, type));
    hd_inst *count = value.parts[0];
    if (crosses) {
        bool finer = from < to;
        count = rescaled(l, count, from, finer ? HD_MONTHS : HD_DAYS);
        count = by_calendar(l, finer ? "time._first_day_of" : "time._month_of", count);
        from = finer ? HD_DAYS : HD_MONTHS;
    }
    count = rescaled(l, count, from, to);
    return time_unless(l, type, hd_is_nat(l, value.parts[0]), count);
}

/* A timedelta times, or divided by, a number. */
static hd_value scaled(hd_lowering *l, hd_operator op, hd_value delta, hd_inst *number)
{
    hd_function *f = l->f;
    hd_inst *count = delta.parts[0], *missing = hd_is_nat(l, count), *result;
    if (hd_is_float(number->type)) {
        result = hd_compute(l, op == HD_PY_MULTIPLY ? HD_OP_MULTIPLY : HD_OP_DIVIDE, HD_F64, count, number);
        missing = hd_op2(f, HD_OP_OR, missing, hd_op1(f, HD_OP_NOT, hd_op1(f, HD_OP_ISFINITE, result)));
        return time_unless(l, delta.type, missing, hd_convert(f, result, HD_I64));
    }
    number = hd_convert(f, number, HD_I64);
    if (op == HD_PY_MULTIPLY)
        return time_unless(l, delta.type, missing, hd_op2(f, HD_OP_MULTIPLY, count, number));
    /* `//` truncates too. */
    hd_inst *size = hd_op1(f, HD_OP_ABS, count), *zero = hd_index(l, 0);
    result =
        hd_convert(f, hd_compute(l, HD_OP_FLOOR_DIVIDE, HD_U64, size, hd_op1(f, HD_OP_ABS, number)), HD_I64);
    hd_inst *opposed = hd_op2(f, HD_OP_LESS, hd_op2(f, HD_OP_XOR, count, number), zero);
    result = hd_select(f, opposed, hd_op1(f, HD_OP_NEGATE, result), result);
    return time_unless(l, delta.type, hd_op2(f, HD_OP_OR, missing, hd_op2(f, HD_OP_EQUAL, number, zero)),
                       result);
}

static hd_value as_time(hd_lowering *l, hd_value value)
{
    if (value.type->kind != HD_NUMBER || hd_is_float(value.type->scalar))
        return value;
    return (hd_value){hd_time_type(l->arena, HD_TIMEDELTA, HD_NO_UNIT),
                      hd_cast(l, value, hd_number_type(HD_I64)).parts};
}

static hd_value of_two_deltas(hd_lowering *l, hd_operator op, hd_value a, hd_value b, hd_inst *missing)
{
    hd_function *f = l->f;
    hd_inst *x = a.parts[0], *y = b.parts[0], *zero = hd_index(l, 0);
    switch (op) {
    case HD_PY_DIVIDE: {
        hd_inst *nan = hd_real(f, HD_F64, __builtin_nan(""));
        return hd_number(l, hd_select(f, missing, nan, hd_compute(l, HD_OP_DIVIDE, HD_F64, x, y)));
    }
    case HD_PY_FLOOR_DIVIDE:
        return hd_number(l, hd_select(f, missing, zero, hd_op2(f, HD_OP_FLOOR_DIVIDE, x, y)));
    case HD_PY_MODULO:
        missing = hd_op2(f, HD_OP_OR, missing, hd_op2(f, HD_OP_EQUAL, y, zero));
        return time_unless(l, a.type, missing, hd_op2(f, HD_OP_MODULO, x, y));
    default: return (hd_value){0};
    }
}

hd_value hd_time_binary(hd_lowering *l, hd_operator op, hd_value a, hd_value b)
{
    const hd_value nothing = {0};
    if (op == HD_PY_MULTIPLY && a.type->kind == HD_NUMBER)
        return hd_time_binary(l, op, b, a);
    if (a.type->kind == HD_TIMEDELTA && b.type->kind == HD_NUMBER && op >= HD_PY_MULTIPLY &&
        op <= HD_PY_FLOOR_DIVIDE)
        return scaled(l, op, a, b.parts[0]);
    a = as_time(l, a);
    b = as_time(l, b);
    int unit = hd_is_time(a.type) && hd_is_time(b.type) ? hd_common_unit(a.type, b.type) : -1;
    if (unit < 0)
        return nothing;
    a = hd_time_cast(l, a, hd_time_type(l->arena, a.type->kind, (hd_time_unit)unit));
    b = hd_time_cast(l, b, hd_time_type(l->arena, b.type->kind, (hd_time_unit)unit));
    hd_function *f = l->f;
    hd_inst *x = a.parts[0], *y = b.parts[0], *missing = hd_is_nat(l, x);
    missing = hd_op2(f, HD_OP_OR, missing, hd_is_nat(l, y));
    bool first_is_date = a.type->kind == HD_DATETIME, second_is_date = b.type->kind == HD_DATETIME;

    if (op >= HD_PY_LESS && op <= HD_PY_GREATER_EQUAL && first_is_date == second_is_date) {
        hd_inst *plain = hd_binary(l, op, hd_number(l, x), hd_number(l, y)).parts[0];
        return hd_number(l, hd_select(f, missing, hd_integer(f, HD_BOOL, op == HD_PY_NOT_EQUAL), plain));
    }
    if (op == HD_PY_ADD && !(first_is_date && second_is_date))
        return time_unless(l, first_is_date ? a.type : b.type, missing, hd_op2(f, HD_OP_ADD, x, y));
    if (op == HD_PY_SUBTRACT && (first_is_date || !second_is_date)) {
        const hd_type *type =
            second_is_date ? hd_time_type(l->arena, HD_TIMEDELTA, (hd_time_unit)unit) : a.type;
        return time_unless(l, type, missing, hd_op2(f, HD_OP_SUBTRACT, x, y));
    }
    return first_is_date || second_is_date ? nothing : of_two_deltas(l, op, a, b, missing);
}

hd_value hd_time_extreme(hd_lowering *l, hd_op op, hd_value a, hd_value b)
{
    const hd_type *type = hd_type_join(l->arena, a.type, b.type);
    if (!type || !hd_is_time(type))
        hd_type_error(l, "give times of one kind", "cannot compare %s with %s", hd_name_of(l, a),
                      hd_name_of(l, b));
    hd_inst *x = hd_cast(l, a, type).parts[0], *y = hd_cast(l, b, type).parts[0];
    hd_inst *missing = hd_is_nat(l, hd_op2(l->f, HD_OP_MIN, x, y));
    return time_unless(l, type, missing, hd_op2(l->f, op, x, y));
}
