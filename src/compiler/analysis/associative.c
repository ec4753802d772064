/* Recognises functions of two values that a reduction may regroup: one sum, product or bitwise operation, or
 * a choice between the two by comparing them. The body is a routine's, so it loads both and stores the
 * result.
 */
#include "compiler/passes/passes.h"

/* Whether it changes the type of a value without losing part of the element. */
static bool passes_on(const hd_inst *inst, hd_scalar part)
{
    bool roomy = hd_scalars[inst->type].size >= hd_scalars[part].size;
    switch (inst->op) {
    case HD_OP_CONVERT: return roomy && hd_is_float(inst->type) == hd_is_float(inst->args[0]->type);
    case HD_OP_FROM_HALF:
    case HD_OP_TO_HALF: return roomy;
    case HD_OP_NOT_EQUAL: return part == HD_BOOL && hd_is_const(inst->args[1]) && !inst->args[1]->bits;
    default: return false;
    }
}

static const hd_inst *origin(const hd_inst *value, hd_scalar part)
{
    while (passes_on(value, part))
        value = value->args[0];
    return value;
}

static bool is_input(const hd_inst *value)
{
    return value->op == HD_OP_LOAD && value->args[0]->op == HD_OP_PARAM;
}

static bool is_operation(const hd_inst *inst, const hd_type *element)
{
    static const hd_op associative[] = {HD_OP_ADD, HD_OP_MULTIPLY, HD_OP_AND, HD_OP_OR,
                                        HD_OP_XOR, HD_OP_MIN,      HD_OP_MAX};
    for (int i = 0; i < (element->kind == HD_COMPLEX ? 1 : HD_COUNT(associative)); i++) {
        if (inst->op != associative[i])
            continue;
        const hd_inst *a = origin(inst->args[0], element->parts[0]),
                      *b = origin(inst->args[1], element->parts[0]);
        return is_input(a) && is_input(b) && a->args[0] != b->args[0] && a->args[1] == b->args[1];
    }
    return false;
}

static bool all_are(const hd_inst *inst, int first, hd_scalar part, bool (*test)(const hd_inst *))
{
    for (int i = first; i < inst->count; i++)
        if (!test(origin(inst->args[i], part)))
            return false;
    return true;
}

static bool is_chosen(const hd_inst *value)
{
    return is_input(value) || value->op == HD_OP_PHI || value->op == HD_OP_SELECT;
}

static bool is_condition(const hd_inst *value)
{
    return value->type == HD_BOOL;
}

static bool helps_to_choose(const hd_inst *inst, hd_scalar part)
{
    if (hd_ops[inst->op].rule == HD_TEST || hd_ops[inst->op].rule == HD_REAL_TEST)
        return part != HD_BOOL && all_are(inst, 0, part, is_input);
    if (inst->type == HD_BOOL && part != HD_BOOL)
        return hd_ops[inst->op].effects == HD_PURE && inst->op != HD_OP_CONVERT &&
               all_are(inst, 0, part, is_condition);
    return (inst->op == HD_OP_PHI || inst->op == HD_OP_SELECT) &&
           all_are(inst, inst->op == HD_OP_SELECT, part, is_chosen);
}

bool hd_is_associative(const hd_function *f, const hd_type *element)
{
    if (hd_is_reference(element))
        return false;
    hd_scalar part = element->parts[0];
    int stores = 0, operations = 0, choices = 0;
    HD_EACH_INST (inst, f) {
        const hd_inst *stored = inst->op == HD_OP_STORE ? origin(inst->args[3], part) : NULL;
        if (stored) { /* a routine starts by storing zeros */
            bool is_result = stores++ >= element->part_count;
            if (is_result && !is_operation(stored, element) &&
                (element->part_count > 1 || !is_chosen(stored)))
                return false;
        } else if (is_operation(inst, element)) {
            operations++;
        } else if (helps_to_choose(inst, part)) {
            choices++;
        } else if (!is_input(inst) && !passes_on(inst, part) &&
                   (!hd_has(inst, HD_ENDS) || inst->op == HD_OP_RAISE)) {
            return false;
        }
        if (inst->block->loop_end >= 0)
            return false;
    }
    return stores == 2 * element->part_count &&
           (operations ? operations == element->part_count && !choices : true);
}
