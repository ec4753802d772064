/* weak_floats: where weak numbers (types/weak.c) come from, and what operations make of them.
 *
 *     x[i] * 0.5     float32: the literal takes the type of the float that it meets
 *     n * 0.5        weak_float64, if `n` is a Python int: it has met nothing yet
 *
 * Each operation first lets its operands meet, and is then lowered as always. So a weak number is computed
 * with all its 64 bits, and is rounded once. A function without the option holds no weak number.
 */
#include "compiler/lower/expressions.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

/* Up to here, multiplying loses about as little as pow() does. */
enum { LARGEST_WHOLE_EXPONENT = 4 };

bool hd_has_weak_floats(const hd_frame *caller, const hd_code *code, const char *callee)
{
    if (code->warp)
        return false;
    if (code->internal) /* the library is written for numba's types, but sum() is only Python's `+` */
        return caller && caller->weak && strcmp(callee, "sum") == 0;
    return caller && !code->chooses_floats ? caller->weak : code->weak_floats;
}

static const hd_type *weak_literal(const hd_type *type)
{
    return hd_is_python_number(type) ? hd_weak_type(type) : type;
}

hd_value hd_weak_literal(hd_lowering *l, hd_value value)
{
    return (hd_value){hd_map_numbers(l->arena, value.type, weak_literal), value.parts};
}

hd_value hd_weakened(hd_lowering *l, hd_value value)
{
    if (l->frame->weak && value.type)
        value.type = hd_map_numbers(l->arena, value.type, hd_weak_type);
    return value;
}

hd_value hd_strengthened(hd_lowering *l, hd_value value)
{
    return (hd_value){hd_strong_type(l->arena, value.type), value.parts};
}

static const hd_type *number_type_of(hd_value value)
{
    const hd_type *type = value.type->kind == HD_OPTIONAL ? value.type->items[1] : value.type;
    return hd_is_array_like(type) ? type->element : type;
}

/* The widest of the floats that are not weak, or NULL. */
static const hd_type *strongest(int count, const hd_value *values)
{
    hd_scalar widest = HD_BOOL;
    for (int i = 0; i < count; i++) {
        const hd_type *type = number_type_of(values[i]);
        if (hd_is_numeric(type) && !type->weak && hd_is_float(type->scalar))
            widest = hd_scalar_join(widest, type->scalar);
    }
    return widest == HD_BOOL ? NULL : hd_number_type(widest);
}

static void meet(hd_lowering *l, int count, hd_value *values, bool integers_too)
{
    const hd_type *other = strongest(count, values);
    for (int i = 0; other && i < count; i++) {
        const hd_type *type = values[i].type->kind == HD_OPTIONAL ? values[i].type->items[1] : values[i].type;
        if (type->weak && (integers_too || hd_is_float(type->scalar)))
            values[i] = hd_cast(l, values[i], hd_type_beside(type, other));
    }
}

void hd_meet(hd_lowering *l, int count, hd_value *values)
{
    if (l->frame->weak)
        meet(l, count, values, true);
}

hd_value hd_weak_if_all(hd_lowering *l, hd_value result, int count, const hd_value *operands)
{
    for (int i = 0; l->frame->weak && i < count; i++)
        if (!hd_gives_way(number_type_of(operands[i])))
            return result;
    return hd_weakened(l, result);
}

/* `x ** 2.0` must not become a float32's pow(), which fastmath gets wrong for a negative base. */
static hd_value whole_if_possible(hd_lowering *l, hd_value exponent)
{
    if (!exponent.type->weak || exponent.type->scalar != HD_F64 || !hd_is_const(exponent.parts[0]))
        return exponent;
    double value = hd_bits_to_real(HD_F64, exponent.parts[0]->bits);
    bool is_whole = fabs(value) <= LARGEST_WHOLE_EXPONENT && value == trunc(value);
    return is_whole ? hd_weakened(l, hd_number(l, hd_index(l, (int64_t)value))) : exponent;
}

hd_value hd_weak_power(hd_lowering *l, hd_value base, hd_value exponent)
{
    if (base.type->kind != HD_NUMBER || exponent.type->kind != HD_NUMBER || !strongest(1, &base))
        return (hd_value){0};
    exponent = whole_if_possible(l, exponent);
    if (!exponent.type->weak || !hd_is_integer(exponent.type->scalar))
        return (hd_value){0};
    return hd_number(l, hd_convert(l->f, hd_power(l, base.parts[0], exponent.parts[0]), base.type->scalar));
}

typedef enum {
    PLAIN,    /* the result is not weak */
    COUNTING, /* it gives Python's ints, whatever it is given */
    REAL,     /* it gives Python's numbers, unless an operand is a float whose type it keeps */
    KEEPING,  /* the result is weak if its operands are */
    NUMPY,    /* only weak floats give way, since an integer may be an axis; the result is never weak */
} treatment;

/* The operands of a builtin are the `count` arguments from `first` on. */
typedef struct {
    const char *name;
    treatment how;
    int first, count;
} rule;

static rule rule_for(const char *name)
{
    /* A name that ends in a dot stands for the rest of its module. */
    static const rule rules[] = {
        {"int", COUNTING, 0, 0},
        {"len", COUNTING, 0, 0},
        {"ord", COUNTING, 0, 0},
        {"tuple.index", COUNTING, 0, 0},
        {"cuda.grid", COUNTING, 0, 0},
        {"cuda.gridsize", COUNTING, 0, 0},
        {"cuda.syncthreads_count", COUNTING, 0, 0},
        {"numpy.size", COUNTING, 0, 0},
        {"numpy.shape", COUNTING, 0, 0},
        {"numpy.ndim", COUNTING, 0, 0},
        {"round", REAL, 0, 1},
        {"float", REAL, 0, 1},
        {"number.item", REAL, 0, 1},
        {"math.ldexp", REAL, 0, 1},
        {"complex", REAL, 0, 2},
        {"cuda.cbrt", REAL, 0, 1},
        {"cuda.fma", REAL, 0, 3},
        {"math.", REAL, 0, HD_ANY_NUMBER},
        {"cmath.", REAL, 0, HD_ANY_NUMBER},
        {"abs", KEEPING, 0, 1},
        {"_operator.abs", KEEPING, 0, 1},
        {"number.conjugate", KEEPING, 0, 1},
        {"cuda.selp", KEEPING, 1, 2},
        {"cuda.shfl_sync", KEEPING, 1, 1},
        {"cuda.shfl_up_sync", KEEPING, 1, 1},
        {"cuda.shfl_down_sync", KEEPING, 1, 1},
        {"cuda.shfl_xor_sync", KEEPING, 1, 1},
        {"numpy.searchsorted", PLAIN, 0, 0},
        {"numpy.digitize", PLAIN, 0, 0},
        {"numpy.where", NUMPY, 1, 2},
        {"numpy.", NUMPY, 0, HD_ANY_NUMBER},
    };
    for (const rule *each = rules; each < rules + HD_COUNT(rules); each++)
        if (each->name[strlen(each->name) - 1] == '.' ? hd_starts_with(name, each->name)
                                                      : strcmp(name, each->name) == 0)
            return *each;
    return (rule){.how = PLAIN};
}

static int operand_count(rule found, int count)
{
    return count < found.first ? 0 : count - found.first < found.count ? count - found.first : found.count;
}

void hd_meet_arguments(hd_lowering *l, const char *builtin, int count, hd_value *args)
{
    rule found = rule_for(builtin);
    meet(l, operand_count(found, count), args + found.first, found.how != NUMPY);
}

hd_value hd_weak_result(hd_lowering *l, const char *builtin, int count, const hd_value *args, hd_value result)
{
    rule found = rule_for(builtin);
    const hd_value *operands = args + found.first;
    count = operand_count(found, count);
    bool is_integer = result.type->kind == HD_NUMBER && hd_is_integer(result.type->scalar);
    switch (found.how) {
    case COUNTING: return hd_weakened(l, result);
    case REAL: return is_integer || !strongest(count, operands) ? hd_weakened(l, result) : result;
    case KEEPING: return hd_weak_if_all(l, result, count, operands);
    default: return result;
    }
}
