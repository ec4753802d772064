/* Integers that grow evenly from lane to lane. One test then guards a whole gang's access, which is one move.
 *
 * The first value and the slope are 64-bit and wrap. So sums and products of that width are always right.
 * Where an operation may wrap sooner, or bend as a negative index or `i % n` does, the lanes are checked to
 * be all on its straight part.
 */
#include "compiler/passes/cpu/gang/gang.h"

enum { SHORTEST_ROW = 16 }; /* most gangs would cross the end of a shorter one */

static hd_slope sum(hd_slope a, hd_slope b)
{
    return a == HD_SLOPE_ZERO ? b : b == HD_SLOPE_ZERO ? a : HD_SLOPE_ANY;
}

static hd_slope product(hd_slope slope, const hd_inst *factor)
{
    return slope == HD_SLOPE_ZERO || (hd_is_const(factor) && factor->bits == 1) ? slope : HD_SLOPE_ANY;
}

static hd_slope kind_of(const hd_gang *g, const hd_inst *inst)
{
    hd_inst *const *args = inst->args;
    hd_slope a = hd_form_of(g, args[0])->slope, b = hd_form_of(g, args[inst->count > 1])->slope;
    switch (inst->op) {
    case HD_OP_CONVERT: return hd_is_keepsake(inst) ? HD_UNEVEN : a;
    case HD_OP_ABS:
    case HD_OP_WRAP_INDEX: return a;
    case HD_OP_ADD:
    case HD_OP_ADVANCE: return sum(a, b);
    case HD_OP_SUBTRACT: return b == HD_SLOPE_ZERO ? a : HD_SLOPE_ANY;
    case HD_OP_OFFSET: return hd_form_of(g, args[2])->varies ? HD_UNEVEN : sum(a, product(b, args[2]));
    case HD_OP_MULTIPLY:
        return a == HD_SLOPE_ZERO   ? product(b, args[0])
               : b == HD_SLOPE_ZERO ? product(a, args[1])
                                    : HD_UNEVEN;
    case HD_OP_MIN:
    case HD_OP_MAX: return a == HD_SLOPE_ZERO || b == HD_SLOPE_ZERO ? sum(a, b) : HD_UNEVEN;
    case HD_OP_MODULO:
    case HD_OP_FLOOR_DIVIDE:
        if (b != HD_SLOPE_ZERO || a == HD_SLOPE_ANY ||
            (hd_is_const(args[1]) && args[1]->number < SHORTEST_ROW))
            return HD_UNEVEN;
        return inst->op == HD_OP_MODULO ? a : HD_SLOPE_ZERO;
    default: return HD_UNEVEN;
    }
}

bool hd_may_bend(const hd_inst *inst)
{
    hd_scalar from = inst->args[0]->type, to = inst->type;
    bool wide = hd_scalars[to].size == 8;
    switch (inst->op) {
    case HD_OP_CONVERT:
        return !wide && (hd_scalar_min(from) < hd_scalar_min(to) || hd_scalar_max(from) > hd_scalar_max(to));
    case HD_OP_ADD:
    case HD_OP_SUBTRACT:
    case HD_OP_MULTIPLY:
    case HD_OP_OFFSET: return !wide && !inst->proved;
    default: return true;
    }
}

hd_form hd_slope_of(const hd_gang *g, const hd_inst *inst)
{
    const hd_form uneven = {.slope = HD_UNEVEN};
    bool likely = false;
    for (int i = 0; i < inst->count; i++) {
        const hd_form *arg = hd_form_of(g, inst->args[i]);
        if (!hd_is_integer(inst->args[i]->type) || arg->slope == HD_UNEVEN)
            return uneven;
        likely |= arg->likely;
    }
    hd_slope slope = hd_is_integer(inst->type) ? kind_of(g, inst) : HD_UNEVEN;
    return slope == HD_UNEVEN ? uneven : (hd_form){.slope = slope, .likely = likely || hd_may_bend(inst)};
}
