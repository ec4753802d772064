/* Keeps in float32 what a literal has made float64, where that gives the same bits. A vector then holds twice
 * as many lanes. C compilers do this for scalars only.
 *
 *     v2: f64 = convert v1
 *     v3: f64 = divide v2, 6           ->      v4: f32 = divide v1, 6
 *     v4: f32 = convert v3
 *
 * A float64 has more than twice the digits of a float32. So for one +, -, *, / or square root, rounding first
 * to float64 and then to float32 is the same as rounding once (Figueroa, 1995).
 */
#include "compiler/passes/cpu/gang/gang.h"

#include <math.h>

static bool is_exact(const bool *exact, const hd_inst *value)
{
    if (!hd_is_const(value))
        return exact[value->id];
    double real = value->type == HD_F64 ? hd_bits_to_real(HD_F64, value->bits) : NAN;
    return (double)(float)real == real;
}

static bool has_exact_operands(const bool *exact, const hd_inst *inst)
{
    bool all = true;
    for (int i = inst->op == HD_OP_SELECT; i < inst->count; i++)
        all &= is_exact(exact, inst->args[i]);
    return all;
}

static bool only_picks(const hd_inst *inst)
{
    return inst->op == HD_OP_PHI || inst->op == HD_OP_SELECT || inst->op == HD_OP_MIN ||
           inst->op == HD_OP_MAX || inst->op == HD_OP_NEGATE || inst->op == HD_OP_FABS;
}

static bool rounds_once(const hd_inst *inst)
{
    return inst->op == HD_OP_ADD || inst->op == HD_OP_SUBTRACT || inst->op == HD_OP_MULTIPLY ||
           inst->op == HD_OP_DIVIDE || inst->op == HD_OP_SQRT;
}

/* It starts from the hope that all are exact, since a loop's phi depends on itself. */
static const bool *find_exact(hd_arena *arena, const hd_function *f)
{
    bool *exact = HD_NEW(arena, bool, f->inst_count);
    HD_EACH_INST (inst, f)
        exact[inst->id] = inst->type == HD_F64 &&
                          (only_picks(inst) || (inst->op == HD_OP_CONVERT && inst->args[0]->type == HD_F32));
    for (bool again = true; again;) {
        again = false;
        HD_EACH_INST (inst, f)
            if (exact[inst->id] && only_picks(inst) && !has_exact_operands(exact, inst)) {
                exact[inst->id] = false;
                again = true;
            }
    }
    return exact;
}

/* Copies `old` with each of its float64 operands as a `real`, and likewise its result. */
static hd_inst *copy_in(hd_rewriter *r, const hd_inst *old, hd_scalar real)
{
    hd_inst model = hd_mapped_model(r, old);
    for (int i = 0; i < old->count; i++)
        if (old->args[i]->type == HD_F64)
            model.args[i] = hd_convert(r->to, model.args[i], real);
    model.type = old->type == HD_F64 ? real : old->type;
    return hd_add(r->to, model);
}

/* Such a product is exact in float32 too, unless it is too small or too large to matter for an int64. */
static bool scales_by_power_of_two(const bool *exact, const hd_inst *inst)
{
    bool found = false;
    int exponent;
    for (int i = 0; inst->op == HD_OP_MULTIPLY && inst->type == HD_F64 && i < 2; i++)
        found |= hd_is_const(inst->args[i]) &&
                 frexp(hd_bits_to_real(HD_F64, inst->args[i]->bits), &exponent) == 0.5;
    return found && has_exact_operands(exact, inst);
}

/* Each exact value becomes a float32, and is widened again for the users that need that. */
static hd_inst *replace(hd_rewriter *r, const hd_inst *old)
{
    const bool *exact = r->rules.context;
    if (old->op == HD_OP_PHI)
        return hd_mapped(r, old);
    if (!old->count)
        return NULL;
    const hd_inst *from = old->args[0];
    if (old->op == HD_OP_CONVERT && (exact[old->id] || (old->type == HD_F32 && exact[from->id])))
        return hd_mapped(r, from);
    if (old->op == HD_OP_CONVERT && old->type == HD_F32 && rounds_once(from) &&
        has_exact_operands(exact, from))
        return copy_in(r, from, HD_F32);
    if (old->op == HD_OP_TRUNCATE && old->type == HD_I64 && scales_by_power_of_two(exact, from))
        return hd_convert(r->to, copy_in(r, from, HD_F32), HD_I64);
    bool compares = hd_ops[old->op].rule == HD_TEST && has_exact_operands(exact, old);
    return copy_in(r, old, exact[old->id] || compares ? HD_F32 : HD_F64);
}

static hd_scalar phi_type(hd_rewriter *r, const hd_inst *old)
{
    const bool *exact = r->rules.context;
    return exact[old->id] ? HD_F32 : old->type;
}

hd_function *hd_keep_singles(hd_arena *arena, const hd_function *f)
{
    f = hd_rewrite(arena, f, (hd_rewrite_rules){replace, phi_type, .context = find_exact(arena, f)});
    return hd_rewrite(arena, f, (hd_rewrite_rules){0}); /* the float64 twins are now dead */
}
