/* Guesses of sizes and costs, from the estimates among a launch's facts. */
#include "compiler/analysis/analysis.h"

enum { DEEPEST_ESTIMATE = 8, FUNCTION_COST = 16 };

static bool estimate_unpinned(const hd_assumptions *assumed, const hd_inst *value, hd_wide *found)
{
    int64_t n = value->number;
    bool on_axis = value->op >= HD_OP_THREAD_INDEX && value->op <= HD_OP_GRID_DIM && assumed->size;
    int64_t block = on_axis ? assumed->block[n] : 0, blocks = block ? assumed->about_threads[n] / block : 0;
    switch (value->op) {
    case HD_OP_CONST: *found = hd_bits_to_integer(value->type, value->bits); return true;
    case HD_OP_PARAM: return (*found = assumed->about[n]) > 0;
    case HD_OP_THREAD_INDEX: *found = block / 2; break;
    case HD_OP_BLOCK_INDEX: *found = blocks / 2; break;
    case HD_OP_BLOCK_DIM: *found = block; break;
    case HD_OP_GRID_DIM: *found = blocks ? blocks : 1; break;
    default: break;
    }
    return on_axis;
}

/* A phi is taken to keep the value that it starts with. */
static bool estimate(const hd_assumptions *assumed, const hd_inst *value, int depth, hd_wide *found)
{
    if (!hd_is_whole(value->type))
        return false;
    if (!value->block)
        return estimate_unpinned(assumed, value, found);
    if (!depth || hd_ops[value->op].effects != HD_PURE)
        return false;
    if (value->op == HD_OP_PHI)
        return estimate(assumed, value->args[0], depth - 1, found);
    hd_range operands[HD_RANGED_OPERANDS] = {0};
    for (int i = 0; i < value->count && i < HD_RANGED_OPERANDS; i++) {
        if (!estimate(assumed, value->args[i], depth - 1, &operands[i].low))
            return false;
        operands[i].high = operands[i].low;
    }
    bool has_rule;
    *found = hd_range_of_op(value, operands, &has_rule).high;
    return has_rule && hd_range_within((hd_range){*found, *found}, hd_type_range(HD_I64));
}

int64_t hd_estimate(const hd_assumptions *assumed, const hd_inst *value)
{
    hd_wide found;
    return estimate(assumed, value, DEEPEST_ESTIMATE, &found) && found >= 0 ? (int64_t)found : -1;
}

int64_t hd_estimate_trips(const hd_assumptions *assumed, const hd_ir_loop *loop)
{
    hd_counted_loop counted;
    hd_wide start, limit, step;
    if (!hd_find_counted_loop(loop, &counted))
        return -1;
    if (counted.trips >= 0)
        return counted.trips;
    if (!estimate(assumed, counted.counter.step, DEEPEST_ESTIMATE, &step) || !step)
        return -1;
    if (!estimate(assumed, counted.counter.start, DEEPEST_ESTIMATE, &start) ||
        !estimate(assumed, counted.limit, DEEPEST_ESTIMATE, &limit))
        return assumed->about_row ? assumed->about_row : -1;
    hd_wide distance = (counted.below ? limit - start : start - limit) + counted.inclusive;
    step = step < 0 ? -step : step;
    hd_wide trips = distance > 0 ? (distance + step - 1) / step : 0;
    return trips < HD_SMALL ? (int64_t)trips : HD_SMALL;
}

int hd_cost_of(const hd_inst *inst)
{
    bool calls = hd_ops[inst->op].python_name || inst->op == HD_OP_LOG || inst->op == HD_OP_POWER ||
                 inst->op == HD_OP_DIVIDE || inst->op == HD_OP_FLOOR_DIVIDE || inst->op == HD_OP_MODULO ||
                 inst->op == HD_OP_DIVIDE_AGAIN || inst->op == HD_OP_LIBDEVICE;
    if (calls && inst->op != HD_OP_FMA && inst->op != HD_OP_FABS)
        return FUNCTION_COST;
    return inst->op != HD_OP_CONVERT && inst->op != HD_OP_JUMP;
}
