/* A loop that keeps dividing by one number works out its reciprocal once. The quotients keep all their bits.
 *
 *     for k in range(n):                   r = 1 / d
 *         y = x[k] / d           ->        for k in range(n):
 *                                              q = x[k] * r
 *                                              y = fma(fma(-d, q, x[k]), r, q)
 *
 * To see that y is x / d rounded, take x and d in [1, 2), with p bits, and let u be the quotient's last
 * place. Before it is rounded, y is off by |x / d - q| |1 - d r|, and the second factor is at most
 * d / 2^(p + 1). But x / d is at least u / (d 2^p) from any point at which the rounding changes, so y crosses
 * neither of the two such points next to q. The error of q comes near 1.5 u, and so near a third point, only
 * if x and d are both among the three floats below 2. The tests try those.
 *
 * That needs no step to underflow. So r is NaN unless d is of a moderate size, and hd_divide_again in the
 * prelude divides after all unless y is large enough.
 */
#include "compiler/passes/gpu/layout.h"

#include <math.h>

enum { FEWEST_TRIPS = 8 };

static hd_inst *reciprocal_of(hd_function *f, hd_inst *divisor)
{
    hd_scalar type = divisor->type;
    double most = type == HD_F32 ? 0x1p40 : 0x1p200;
    hd_inst *size = hd_op1(f, HD_OP_FABS, divisor);
    hd_inst *large_enough = hd_op2(f, HD_OP_LESS, hd_real(f, type, 1 / most), size);
    hd_inst *moderate =
        hd_op2(f, HD_OP_AND, large_enough, hd_op2(f, HD_OP_LESS, size, hd_real(f, type, most)));
    return hd_select(f, moderate, hd_op2(f, HD_OP_DIVIDE, hd_real(f, type, 1), divisor),
                     hd_real(f, type, NAN));
}

/* NVRTC multiplies in place of dividing by one of these. */
static bool is_power_of_two(const hd_inst *value)
{
    int exponent;
    return hd_is_const(value) && fabs(frexp(hd_bits_to_real(value->type, value->bits), &exponent)) == 0.5;
}

/* Under fastmath, a division in float32 is a multiplication already. */
static bool gains(const hd_kernel_plan *plan, const hd_inst *inst)
{
    const hd_ir_loop *loop = inst->block->loop;
    return inst->op == HD_OP_DIVIDE && loop && (inst->type == HD_F64 || !plan->fastmath) &&
           hd_is_invariant(loop, inst->args[1]) && !hd_is_invariant(loop, inst) &&
           !is_power_of_two(inst->args[1]) && hd_estimate_trips(plan->assumed, loop) >= FEWEST_TRIPS;
}

static hd_insts find_divisions(const hd_kernel_plan *plan, const hd_function *f)
{
    hd_insts found = {0};
    HD_EACH_INST (inst, f)
        if (gains(plan, inst))
            HD_PUSH(plan->arena, found, inst);
    return found;
}

hd_function *hd_keep_reciprocals(hd_kernel_plan *plan)
{
    if (!find_divisions(plan, plan->f).count)
        return NULL;
    hd_function *f = hd_editable(plan);
    hd_insts divisions = find_divisions(plan, f);
    HD_EACH (division, divisions) {
        const hd_ir_loop *loop = division->block->loop;
        hd_inst *args[] = {division->args[0], hd_hoist(f, loop, division->args[1]), NULL};
        hd_insert_before(f, hd_terminator(loop->header->preds.at[HD_ENTERING]));
        f->place = division->place;
        args[2] = reciprocal_of(f, args[1]);
        division->op = HD_OP_DIVIDE_AGAIN;
        division->count = HD_COUNT(args);
        division->args = hd_copy(f->arena, args, sizeof args);
        hd_remark_done(plan, division->place, "the divisor's reciprocal is worked out once, before the loop");
    }
    plan->f = f;
    return hd_tidy(plan);
}
