/* Constant folding and identities. NVRTC and cc would do most of this too; it is here because shapes, tuple
 * indices and pruned branches need their values while the kernel is typed. */
#include "compiler/ir/ir.h"

static hd_inst *fold_test(hd_function *f, hd_op op, bool less, bool equal)
{
    bool result = op == HD_OP_LESS         ? less
                  : op == HD_OP_LESS_EQUAL ? less || equal
                                           : equal == (op == HD_OP_EQUAL);
    return hd_integer(f, HD_BOOL, result);
}

static hd_inst *fold_reals(hd_function *f, const hd_inst *inst)
{
    /* These operations may be done in float64 for a float32 too: rounding twice gives the same bits. */
    hd_scalar type = inst->args[0]->type;
    double a = hd_bits_to_real(type, inst->args[0]->bits);
    double b = hd_bits_to_real(type, inst->args[inst->count - 1]->bits);
    if (hd_ops[inst->op].rule == HD_TEST)
        return fold_test(f, inst->op, a < b, a == b);
    switch (inst->op) {
    case HD_OP_NEGATE: return hd_real(f, type, -a);
    case HD_OP_ADD: return hd_real(f, type, a + b);
    case HD_OP_SUBTRACT: return hd_real(f, type, a - b);
    case HD_OP_MULTIPLY: return hd_real(f, type, a * b);
    case HD_OP_DIVIDE: return hd_real(f, type, a / b);
    default: return NULL;
    }
}

static hd_inst *fold_integers(hd_function *f, const hd_inst *inst)
{
    hd_scalar type = inst->args[0]->type;
    uint64_t x = inst->args[0]->bits, y = inst->args[inst->count > 1]->bits;
    hd_wide a = hd_bits_to_integer(type, x), b = hd_bits_to_integer(type, y), result;
    hd_wide quotient = b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : 0;
    int width = 8 * hd_scalars[type].size;
    if (hd_ops[inst->op].rule == HD_TEST)
        return fold_test(f, inst->op, a < b, a == b);
    switch (inst->op) {
    case HD_OP_NOT: result = !a; break;
    case HD_OP_NEGATE: result = -a; break;
    case HD_OP_ABS: result = a < 0 ? -a : a; break;
    case HD_OP_ADD: result = a + b; break;
    case HD_OP_ADVANCE:
        if (a + b < hd_scalar_min(type) || a + b > hd_scalar_max(type))
            return NULL;
        result = a + b;
        break;
    case HD_OP_SUBTRACT: result = a - b; break;
    case HD_OP_MULTIPLY: result = (uint64_t)(x * y); break;
    case HD_OP_FLOOR_DIVIDE: result = quotient > hd_scalar_max(type) ? 0 : quotient; break;
    case HD_OP_MODULO: result = b ? a - quotient * b : 0; break;
    case HD_OP_QUOTIENT: result = b ? a / b : 0; break;
    case HD_OP_REST: result = b ? a % b : 0; break;
    case HD_OP_MIN: result = a < b ? a : b; break;
    case HD_OP_MAX: result = a > b ? a : b; break;
    case HD_OP_AND: result = x & y; break;
    case HD_OP_OR: result = x | y; break;
    case HD_OP_XOR: result = x ^ y; break;
    case HD_OP_SHIFT_LEFT: result = y < (uint64_t)width ? x << y : 0; break;
    case HD_OP_SHIFT_RIGHT: result = a >> (y < (uint64_t)width ? (int)y : width); break;
    case HD_OP_WRAP_INDEX: result = a < 0 ? a + b : a; break;
    case HD_OP_OFFSET: result = x + y * inst->args[HD_OFFSET_STRIDE]->bits; break;
    default: return NULL;
    }
    return hd_integer(f, type, (int64_t)result);
}

static bool is(const hd_inst *inst, uint64_t value)
{
    return hd_is_const(inst) && inst->bits == value;
}

static bool holds(hd_scalar holder, hd_scalar held)
{
    return hd_scalar_min(holder) <= hd_scalar_min(held) && hd_scalar_max(held) <= hd_scalar_max(holder);
}

static hd_inst *fold_conversion(hd_function *f, hd_inst *value, hd_scalar to)
{
    if (hd_is_const(value))
        return hd_unpinned(f, HD_OP_CONST, to, hd_bits_convert(value->type, to, value->bits));
    if (value->op != HD_OP_CONVERT || !hd_is_integer(value->type))
        return NULL;
    /* Of two conversions in a row, the first may go if it loses no bits that the second would keep. */
    bool narrows = hd_is_integer(to) && hd_scalars[to].size <= hd_scalars[value->type].size;
    return narrows || holds(value->type, value->args[0]->type) ? hd_convert(f, value->args[0], to) : NULL;
}

static hd_inst *fold_integer_identity(hd_function *f, const hd_inst *inst)
{
    hd_inst *a = inst->args[0], *b = inst->args[inst->count > 1];
    switch (inst->op) {
    case HD_OP_ADD: return is(a, 0) ? b : is(b, 0) ? a : NULL;
    case HD_OP_SUBTRACT: return is(b, 0) ? a : NULL;
    case HD_OP_EQUAL: return a == b ? hd_integer(f, HD_BOOL, true) : NULL;
    case HD_OP_MULTIPLY: return is(a, 1) || is(b, 0) ? b : is(b, 1) || is(a, 0) ? a : NULL;
    case HD_OP_FLOOR_DIVIDE: return is(b, 1) ? a : NULL;
    case HD_OP_AND:
    case HD_OP_OR: {
        uint64_t neutral = inst->op == HD_OP_AND;
        if (inst->type != HD_BOOL || (!hd_is_const(a) && !hd_is_const(b)))
            return NULL;
        return is(a, neutral) || is(b, !neutral) ? b : a;
    }
    case HD_OP_NOT: return a->op == HD_OP_NOT ? a->args[0] : NULL;
    case HD_OP_WRAP_INDEX: return !hd_is_const(a) ? NULL : a->number >= 0 ? a : hd_op2(f, HD_OP_ADD, a, b);
    case HD_OP_OFFSET:
        return is(b, 0) || is(inst->args[HD_OFFSET_STRIDE], 0)   ? a
               : is(a, 0) && is(inst->args[HD_OFFSET_STRIDE], 1) ? b
                                                                 : NULL;
    default: return NULL;
    }
}

static bool is_own_memory(const hd_inst *base)
{
    return base->op == HD_OP_STORAGE || base->op == HD_OP_CONSTANTS;
}

/* Whether two origins surely do not overlap. For two parameters, only the launch can tell. */
static bool are_apart(const hd_inst *a, const hd_inst *b)
{
    return !a->block && !b->block && (is_own_memory(a) || is_own_memory(b)) &&
           (a->op != b->op || a->data != b->data);
}

hd_inst *hd_fold(hd_function *f, const hd_inst *inst)
{
    hd_inst **args = inst->args;
    switch (inst->op) {
    case HD_OP_PY_ITEM:
    case HD_OP_ADDRESS_BITS: return NULL;
    case HD_OP_MAY_OVERLAP:
        return are_apart(hd_origin(args[0]), hd_origin(args[1])) ? hd_integer(f, HD_BOOL, false) : NULL;
    case HD_OP_ADDRESS: return is(hd_offset(inst), 0) ? hd_base(inst) : NULL;
    case HD_OP_CONVERT:
    case HD_OP_TRUNCATE:
    case HD_OP_FROM_BFLOAT:
    case HD_OP_TO_BFLOAT:
    case HD_OP_FROM_HALF:
    case HD_OP_TO_HALF: return fold_conversion(f, args[0], inst->type);
    case HD_OP_SELECT:
        return is(args[0], 0) ? args[2] : is(args[0], 1) || args[1] == args[2] ? args[1] : NULL;
    default: break;
    }
    bool constant = true;
    for (int i = 0; i < inst->count; i++)
        constant &= hd_is_const(args[i]);
    if (hd_is_float(args[0]->type))
        return constant ? fold_reals(f, inst) : NULL;
    return constant ? fold_integers(f, inst) : fold_integer_identity(f, inst);
}
