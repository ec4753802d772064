/* The interpreter of recipes. It runs at each launch. */
#include "compiler/ir/recipe.h"

#include <float.h>
#include <math.h>

bool hd_recipe_takes(const hd_inst *inst)
{
    bool wide = inst->type == HD_F64, whole = hd_is_integer(inst->type);
    switch (inst->op) {
    case HD_OP_CONST:
    case HD_OP_PARAM: return wide || whole || inst->type == HD_F32;
    case HD_OP_CONVERT: return wide || inst->type == HD_F32 || (whole && hd_is_integer(inst->args[0]->type));
    case HD_OP_TO_HALF:
    case HD_OP_TO_BFLOAT: return inst->args[0]->type == HD_F64;
    case HD_OP_ADD:
    case HD_OP_SUBTRACT:
    case HD_OP_MULTIPLY: return wide || whole;
    case HD_OP_NEGATE:
    case HD_OP_DIVIDE:
    case HD_OP_FMA:
    case HD_OP_SQRT:
    case HD_OP_FABS: return wide;
    default: return false;
    }
}

static double compute_real(hd_op op, double a, double b, double c)
{
    switch (op) {
    case HD_OP_ADD: return a + b;
    case HD_OP_SUBTRACT: return a - b;
    case HD_OP_MULTIPLY: return a * b;
    case HD_OP_NEGATE: return -a;
    case HD_OP_DIVIDE: return a / b;
    case HD_OP_FMA: return fma(a, b, c);
    case HD_OP_SQRT: return sqrt(a);
    default: return fabs(a);
    }
}

/* A GPU flushes what would still be subnormal after rounding to 24 bits. */
static uint64_t convert(const hd_recipe *recipe, hd_scalar from, hd_scalar to, uint64_t bits)
{
    if (recipe->flushes && hd_is_float(from) && (from == HD_F32 || to == HD_F32)) {
        double value = hd_bits_to_real(from, bits);
        if (fabs(value) < FLT_MIN * (1 - 0x1p-25))
            return hd_bits_of_real(to, copysign(0, value));
    }
    return hd_bits_convert(from, to, bits);
}

static uint64_t compute(const hd_recipe *recipe, const hd_recipe_step *step, const uint64_t *values,
                        const uint64_t *slots)
{
    hd_op op = step->op;
    hd_scalar type = step->type;
    if (op == HD_OP_CONST)
        return step->bits;
    if (op == HD_OP_PARAM)
        return hd_is_integer(type) ? hd_bits_of_integer(type, slots[step->bits]) : slots[step->bits];
    uint64_t a = values[step->args[0]], b = values[step->args[1]], c = values[step->args[2]];
    if (hd_ops[op].rule == HD_GIVEN)
        return convert(recipe, recipe->steps[step->args[0]].type, type, a);
    if (hd_is_integer(type))
        return hd_bits_of_integer(type, op == HD_OP_ADD ? a + b : op == HD_OP_SUBTRACT ? a - b : a * b);
    return hd_bits_of_real(
        type, compute_real(op, hd_bits_to_real(type, a), hd_bits_to_real(type, b), hd_bits_to_real(type, c)));
}

void hd_recipe_run(const hd_recipe *recipe, uint64_t *slots)
{
    uint64_t values[HD_MOST_RECIPE_STEPS];
    values[0] = 0; /* an operand that a step lacks is the first step */
    for (int i = 0; i < recipe->count; i++) {
        const hd_recipe_step *step = &recipe->steps[i];
        values[i] = compute(recipe, step, values, slots);
        if (step->result)
            slots[step->result] = values[i];
    }
}
