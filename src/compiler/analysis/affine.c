#include "compiler/analysis/affine.h"

/* Factors stay this small, so that their products and sums cannot overflow. */
enum { DEEPEST_SUM = 12, MOST_COEFFICIENT = 1 << 24, LARGEST_FACTOR = 16 };

static bool add_term(hd_affine *sum, hd_term term)
{
    for (int i = 0; i < sum->count; i++)
        if (sum->terms[i].value == term.value && sum->terms[i].times == term.times) {
            sum->terms[i].coefficient += term.coefficient;
            return true;
        }
    if (sum->count == HD_MOST_TERMS)
        return false;
    sum->terms[sum->count++] = term;
    return true;
}

static bool is_modest(const hd_inst *value, int64_t scale)
{
    hd_wide scaled = hd_is_const(value) ? hd_bits_to_integer(value->type, value->bits) * scale : HD_SMALL;
    return scaled >= -MOST_COEFFICIENT && scaled <= MOST_COEFFICIENT;
}

/* Adds `scale` times `value` to the sum. False if that takes too many terms. */
static bool add_scaled(hd_affine *sum, const hd_inst *value, int64_t scale, const int *block, int depth)
{
    hd_inst *const *args = value->args;
    if (is_modest(value, scale)) {
        sum->constant += value->number * scale;
        return true;
    }
    /* An int64 may wrap, since an offset counts only modulo 2^64 too. */
    bool exact = value->type == HD_I64 || (value->type == HD_I32 && value->proved);
    switch (depth-- && exact && (value->op == HD_OP_CONVERT || hd_position_axis(value, block) < 0)
                ? value->op
                : HD_OP_COUNT) {
    case HD_OP_CONVERT:
        if (args[0]->type == HD_I32)
            return add_scaled(sum, args[0], scale, block, depth);
        break;
    case HD_OP_ADD:
    case HD_OP_SUBTRACT:
        return add_scaled(sum, args[0], scale, block, depth) &&
               add_scaled(sum, args[1], value->op == HD_OP_ADD ? scale : -scale, block, depth);
    case HD_OP_MULTIPLY:
        for (int side = 0; side < 2; side++)
            if (is_modest(args[side], scale))
                return add_scaled(sum, args[!side], scale * args[side]->number, block, depth);
        break;
    case HD_OP_OFFSET: {
        const hd_inst *index = args[HD_OFFSET_INDEX], *stride = args[HD_OFFSET_STRIDE];
        return add_scaled(sum, args[HD_OFFSET_START], scale, block, depth) &&
               (is_modest(stride, scale) ? add_scaled(sum, index, scale * stride->number, block, depth)
                                         : add_term(sum, (hd_term){index, stride, scale}));
    }
    default: break;
    }
    return add_term(sum, (hd_term){value, NULL, scale});
}

hd_affine hd_find_affine(const hd_inst *value, const int *block)
{
    hd_affine sum = {0};
    return add_scaled(&sum, value, 1, block, DEEPEST_SUM) ? sum : (hd_affine){{{value, NULL, 1}}, .count = 1};
}

bool hd_have_same_terms(const hd_affine *a, const hd_affine *b)
{
    int matched = 0;
    for (const hd_term *x = a->terms; x < a->terms + a->count; x++)
        for (const hd_term *y = b->terms; y < b->terms + b->count; y++)
            matched += x->value == y->value && x->times == y->times && x->coefficient == y->coefficient;
    return matched == a->count && matched == b->count;
}

static int factor_of(uint64_t bits)
{
    return (int)((bits | LARGEST_FACTOR) & -(bits | LARGEST_FACTOR));
}

static int known_factor(const hd_assumptions *assumed, const hd_inst *value, int depth)
{
    if (hd_is_const(value))
        return factor_of(value->bits);
    if (value->op == HD_OP_PARAM)
        return assumed->factors[value->number] ? assumed->factors[value->number] : 1;
    int factors[HD_RANGED_OPERANDS] = {1, 1, 1}, found = 1;
    for (int i = 0; depth && value->op != HD_OP_PHI && i < value->count && i < HD_RANGED_OPERANDS; i++)
        factors[i] =
            hd_is_integer(value->args[i]->type) ? known_factor(assumed, value->args[i], depth - 1) : 1;
    switch (value->op) {
    case HD_OP_CONVERT: found = factors[0]; break;
    case HD_OP_MULTIPLY: found = factors[0] * factors[1]; break;
    case HD_OP_OFFSET: factors[1] *= factors[HD_OFFSET_STRIDE]; /* fall through */
    case HD_OP_ADD:
    case HD_OP_SUBTRACT:
    case HD_OP_MIN:
    case HD_OP_MAX: found = factors[0] < factors[1] ? factors[0] : factors[1]; break;
    default: break;
    }
    return found < LARGEST_FACTOR ? found : LARGEST_FACTOR;
}

int hd_known_factor(const hd_assumptions *assumed, const hd_inst *value)
{
    enum { DEEPEST_FACTOR = 10 };
    return known_factor(assumed, value, DEEPEST_FACTOR);
}

int hd_known_factor_of_term(const hd_assumptions *assumed, hd_term term)
{
    int times = term.times ? hd_known_factor(assumed, term.times) : 1;
    return factor_of((uint64_t)term.coefficient * (uint64_t)(times * hd_known_factor(assumed, term.value)));
}
