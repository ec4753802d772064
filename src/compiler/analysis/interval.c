/* Interval arithmetic for the integer operations. Operands are within 64 bits, so 128 hold every step. */
#include "compiler/analysis/analysis.h"

static const hd_range either = {0, 1};

static hd_wide least(hd_wide a, hd_wide b)
{
    return a < b ? a : b;
}

static hd_wide greatest(hd_wide a, hd_wide b)
{
    return a > b ? a : b;
}

static hd_wide magnitude(hd_range a)
{
    return greatest(-a.low, a.high);
}

hd_range hd_type_range(hd_scalar type)
{
    return hd_is_integer(type) ? (hd_range){hd_scalar_min(type), hd_scalar_max(type)} : either;
}

static hd_range sum(hd_range a, hd_range b)
{
    return (hd_range){a.low + b.low, a.high + b.high};
}

/* A product that cannot overflow 128 bits. Only that of two large unsigned numbers could, and for it any
 * number past 64 bits serves as well. */
static hd_wide capped_product(hd_wide a, hd_wide b)
{
    return a > INT64_MAX && b > INT64_MAX ? a * 4 : a * b;
}

static hd_wide floor_quotient(hd_wide a, hd_wide b)
{
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the divisor's range leaves out 0
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static hd_wide shifted_right(hd_wide a, hd_wide count)
{
    return a >> (int)count;
}

/* For an operation that is monotonic in each operand. */
static hd_range corners(hd_wide (*op)(hd_wide, hd_wide), hd_range a, hd_range b)
{
    hd_wide w = op(a.low, b.low), x = op(a.low, b.high), y = op(a.high, b.low), z = op(a.high, b.high);
    return (hd_range){least(least(w, x), least(y, z)), greatest(greatest(w, x), greatest(y, z))};
}

static hd_range truth(bool always, bool never)
{
    return (hd_range){always, !never};
}

static hd_range comparison(hd_op op, hd_range a, hd_range b)
{
    bool same = a.low == b.high && a.high == b.low, apart = a.high < b.low || b.high < a.low;
    switch (op) {
    case HD_OP_LESS: return truth(a.high < b.low, a.low >= b.high);
    case HD_OP_LESS_EQUAL: return truth(a.high <= b.low, a.low > b.high);
    case HD_OP_EQUAL: return truth(same, apart);
    default: return truth(apart, same);
    }
}

/* A division by zero gives 0. */
static hd_range quotient(hd_range a, hd_range b)
{
    if (b.low > 0 || b.high < 0)
        return corners(floor_quotient, a, b);
    return b.low == 0 ? (hd_range){least(a.low, 0), greatest(a.high, 0)}
                      : (hd_range){-magnitude(a), magnitude(a)};
}

static hd_range remainder_of(hd_range a, hd_range b)
{
    hd_range rest = {least(b.low + 1, 0), greatest(b.high - 1, 0)};
    return (hd_range){rest.low, a.low >= 0 ? least(rest.high, a.high) : rest.high};
}

static hd_range bitwise(hd_op op, hd_range a, hd_range b)
{
    if (op == HD_OP_AND && (a.low >= 0 || b.low >= 0)) {
        bool ones = a.low == 1 && a.high == 1 && b.low == 1 && b.high == 1;
        return (hd_range){ones, a.low < 0 ? b.high : b.low < 0 ? a.high : least(a.high, b.high)};
    }
    hd_wide lowest = least(a.low, b.low), power = 1;
    while (power <= greatest(greatest(a.high, b.high), -lowest - 1))
        power *= 2;
    return (hd_range){lowest < 0 ? -power : op == HD_OP_OR ? greatest(a.low, b.low) : 0, power - 1};
}

static hd_range wrapped_index(hd_range index, hd_range length)
{
    if (index.low >= 0)
        return index;
    hd_range wrapped = sum((hd_range){index.low, least(index.high, -1)}, length);
    return index.high < 0 ? wrapped : (hd_range){least(wrapped.low, 0), greatest(wrapped.high, index.high)};
}

static hd_range selection(hd_range condition, hd_range yes, hd_range no)
{
    if (condition.low == condition.high)
        return condition.low ? yes : no;
    return (hd_range){least(yes.low, no.low), greatest(yes.high, no.high)};
}

hd_range hd_range_of_op(const hd_inst *inst, const hd_range *operands, bool *has_rule)
{
    hd_range a = operands[0], b = operands[1];
    bool plain_shift = b.low >= 0 && b.high < 8 * hd_scalars[inst->type].size;
    *has_rule = true;
    switch (inst->count && hd_is_whole(inst->args[0]->type) ? inst->op : HD_OP_COUNT) {
    case HD_OP_CONVERT: return a;
    case HD_OP_SELECT: return selection(a, b, operands[2]);
    case HD_OP_LESS:
    case HD_OP_LESS_EQUAL:
    case HD_OP_EQUAL:
    case HD_OP_NOT_EQUAL: return comparison(inst->op, a, b);
    case HD_OP_NOT: return comparison(HD_OP_EQUAL, a, (hd_range){0, 0});
    case HD_OP_NEGATE: return (hd_range){-a.high, -a.low};
    case HD_OP_ABS: return (hd_range){greatest(0, greatest(a.low, -a.high)), magnitude(a)};
    case HD_OP_ADD:
    case HD_OP_ADVANCE: return sum(a, b);
    case HD_OP_SUBTRACT: return (hd_range){a.low - b.high, a.high - b.low};
    case HD_OP_MULTIPLY: return corners(capped_product, a, b);
    case HD_OP_FLOOR_DIVIDE: return quotient(a, b);
    case HD_OP_MODULO: return remainder_of(a, b);
    case HD_OP_QUOTIENT:
    case HD_OP_REST:
        if (a.low >= 0 && b.low >= 0) /* then truncating is flooring */
            return inst->op == HD_OP_REST ? remainder_of(a, b) : quotient(a, b);
        break;
    case HD_OP_MIN: return corners(least, a, b);
    case HD_OP_MAX: return corners(greatest, a, b);
    case HD_OP_AND:
    case HD_OP_OR:
    case HD_OP_XOR: return bitwise(inst->op, a, b);
    case HD_OP_WRAP_INDEX: return wrapped_index(a, b);
    case HD_OP_OFFSET: { /* its product must not overflow either */
        hd_range product = corners(capped_product, b, operands[2]);
        return hd_range_within(product, hd_type_range(inst->type)) ? sum(a, product) : product;
    }
    case HD_OP_SHIFT_LEFT:
        if (plain_shift)
            return corners(capped_product, a,
                           (hd_range){(hd_wide)1 << (int)b.low, (hd_wide)1 << (int)b.high});
        break;
    case HD_OP_SHIFT_RIGHT:
        return plain_shift ? corners(shifted_right, a, b)
                           : (hd_range){least(a.low, 0), greatest(a.high, -(a.high < 0))};
    case HD_OP_COUNT_ONES:
    case HD_OP_LEADING_ZEROS:
    case HD_OP_FIRST_ONE:
        /* These depend on their operand's width. Claiming no rule keeps them from being narrowed. */
        *has_rule = false;
        return (hd_range){0, 64};
    default: break;
    }
    *has_rule = false;
    return hd_type_range(inst->type);
}
