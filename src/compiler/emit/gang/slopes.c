/* Integers that grow evenly from lane to lane. One test then guards a whole gang's access, which is one move.
 *
 * The first value and the slope are 64-bit and wrap. So sums and products of that width are always right.
 * Where an operation may wrap sooner, or bend as a negative index or `i % n` does, the lanes are checked to
 * be all on its straight part.
 */
#include "compiler/emit/gang/gang_text.h"

const char *hd_first_text(hd_emitter *e, const hd_inst *inst)
{
    return hd_format(e->arena, hd_form_of(e->gang, inst)->varies ? "%s_first" : "(u64)%s",
                     hd_operand(e, inst));
}

const char *hd_slope_text(hd_emitter *e, const hd_inst *inst)
{
    hd_slope slope = hd_form_of(e->gang, inst)->slope;
    return slope == HD_SLOPE_ANY ? hd_format(e->arena, "%s_slope", hd_operand(e, inst)) : slope ? "1" : "0";
}

const char *hd_even_text(hd_emitter *e, const hd_inst *inst)
{
    return hd_form_of(e->gang, inst)->likely ? hd_format(e->arena, "%s_even", hd_operand(e, inst)) : "1";
}

/* Which operand of a commutative operation changes from lane to lane: 0 or 1. */
static int sloping_side(const hd_gang *g, const hd_inst *inst)
{
    return hd_form_of(g, inst->args[0])->slope == HD_SLOPE_ZERO && hd_form_of(g, inst->args[1])->varies;
}

/* `$0` and `$1` are the first values of two operands, `$2` and `$3` their slopes, and `$4` a stride. */
typedef struct {
    const char *first, *slope, *check;
} rule;

static rule rule_for(const hd_inst *inst)
{
    switch (inst->op) {
    case HD_OP_ADD: return (rule){"$0 + $1", "$2 + $3", "1"};
    case HD_OP_SUBTRACT: return (rule){"$0 - $1", "$2 - $3", "1"};
    case HD_OP_MULTIPLY: return (rule){"$0 * $1", "$2 * $1", "1"};
    case HD_OP_OFFSET: return (rule){"$0 + $1 * $4", "$2 + $3 * $4", "1"};
    case HD_OP_ADVANCE: return (rule){"$0 + $1", "$2 + $3", "hd_all_plain($0, $2) && hd_all_plain($1, $3)"};
    case HD_OP_MIN: return (rule){"$0", "$2", "(i64)$1 >= 0 && hd_all_below($0, $2, $1)"};
    case HD_OP_MAX: return (rule){"$0", "$2", "$0 >= $1 && (i64)$2 >= 0"};
    case HD_OP_MODULO:
    case HD_OP_FLOOR_DIVIDE:
        return (rule){inst->op == HD_OP_MODULO ? "hd_modulo_u64($0, $1)" : "hd_floor_divide_u64($0, $1)",
                      NULL, "hd_all_plain($0, $2) && (i64)$1 > 0 && hd_all_below($0 % $1, $2, $1)"};
    default: return (rule){"$0", "$2", "1"};
    }
}

void hd_emit_slope(hd_emitter *e, const hd_inst *inst)
{
    const hd_form *form = hd_form_of(e->gang, inst);
    bool commutes = inst->op == HD_OP_MULTIPLY || inst->op == HD_OP_MIN || inst->op == HD_OP_MAX;
    int side = commutes && sloping_side(e->gang, inst);
    const hd_inst *a = inst->args[side], *b = inst->args[inst->count > 1 && !side];
    const char *operands[] = {hd_first_text(e, a), hd_first_text(e, b), hd_slope_text(e, a),
                              hd_slope_text(e, b), hd_first_text(e, inst->args[inst->count - 1])};
    hd_filling filling = {.type = inst->type, .operands = operands};
    const char *name = hd_operand(e, inst);
    rule found = rule_for(inst);
    hd_emit_template(e, &e->body, hd_format(e->arena, " %s_first = %s;", name, found.first), filling);
    if (form->slope == HD_SLOPE_ANY)
        hd_emit_template(e, &e->body, hd_format(e->arena, " %s_slope = %s;", name, found.slope), filling);
    if (!form->likely)
        return;
    hd_text_format(&e->body, " %s_even = %s && %s", name, hd_even_text(e, a), hd_even_text(e, b));
    if (hd_may_break_stride(inst)) {
        hd_wide most = hd_scalars[inst->type].size == 8 ? INT64_MAX : hd_scalar_max(inst->type);
        hd_emit_template(e, &e->body,
                         hd_format(e->arena, " && %s && hd_all_below(%s_first, %s, %lldLL)", found.check,
                                   name, hd_slope_text(e, inst), (long long)most),
                         filling);
    }
    hd_text_add(&e->body, ";");
}
