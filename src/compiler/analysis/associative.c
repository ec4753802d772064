/* Recognises functions of two values that a reduction may regroup: one sum, product or bitwise operation, or
 * a choice between the two by comparing them. The body is a routine's, so it loads both and stores the
 * result. Whether a choice between floats really is associative is for choice.c to say.
 */
#include "compiler/routine.h"

/* Whether it changes the type of a value without losing part of the element. */
static bool passes_on(const hd_inst *inst, hd_scalar part)
{
    bool roomy = hd_scalars[inst->type].size >= hd_scalars[part].size;
    switch (inst->op) {
    case HD_OP_CONVERT: return roomy && hd_is_float(inst->type) == hd_is_float(inst->args[0]->type);
    case HD_OP_FROM_HALF:
    case HD_OP_TO_HALF: return part == HD_F16;
    case HD_OP_FROM_BFLOAT:
    case HD_OP_TO_BFLOAT: return part == HD_BF16;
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
    return value->op == HD_OP_LOAD && hd_base(value)->op == HD_OP_PARAM;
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
        return is_input(a) && is_input(b) && hd_base(a) != hd_base(b) && hd_offset(a) == hd_offset(b);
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

static bool is_test(const hd_inst *inst)
{
    return hd_ops[inst->op].rule == HD_TEST || hd_ops[inst->op].rule == HD_REAL_TEST;
}

static bool helps_to_choose(const hd_inst *inst, hd_scalar part)
{
    if (is_test(inst))
        return part != HD_BOOL && all_are(inst, 0, part, is_input);
    if (inst->type == HD_BOOL && part != HD_BOOL)
        return hd_ops[inst->op].effects == HD_PURE && inst->op != HD_OP_CONVERT &&
               all_are(inst, 0, part, is_condition);
    return (inst->op == HD_OP_PHI || inst->op == HD_OP_SELECT) &&
           all_are(inst, inst->op == HD_OP_SELECT, part, is_chosen);
}

/* Whether it orders integers after a conversion that changes some of them, as from signed to unsigned. */
static bool orders_changed_values(const hd_inst *inst, hd_scalar part)
{
    bool orders = is_test(inst) || inst->op == HD_OP_MIN || inst->op == HD_OP_MAX;
    for (int i = 0; orders && hd_is_integer(part) && i < inst->count; i++)
        for (const hd_inst *value = inst->args[i]; passes_on(value, part); value = value->args[0])
            if (hd_scalar_min(value->type) > hd_scalar_min(part) ||
                hd_scalar_max(value->type) < hd_scalar_max(part))
                return true;
    return false;
}

/* Each part of a complex sum must go where its terms came from. */
static bool stores_result(const hd_inst *store, const hd_type *element)
{
    const hd_inst *stored = origin(hd_stored(store), element->parts[0]);
    if (!is_operation(stored, element))
        return element->part_count == 1 && is_chosen(stored);
    return hd_offset(origin(stored->args[0], element->parts[0])) == hd_offset(store);
}

hd_grouping hd_find_grouping(hd_arena *arena, const hd_program *program)
{
    const hd_type *element = program->arguments->items[0]->element;
    const hd_grouping unknown = {.kind = HD_FROM_THE_LEFT};
    if (hd_is_reference(element))
        return unknown;
    hd_scalar part = element->parts[0];
    int stores = 0, operations = 0, choices = 0;
    bool misordered = false;
    hd_grouping found = {.kind = HD_ASSOCIATIVE};
    HD_EACH_INST (inst, program->body) {
        misordered |= orders_changed_values(inst, part);
        if (inst->op == HD_OP_STORE) { /* a routine starts by storing zeros */
            if (stores++ >= element->part_count && !stores_result(inst, element))
                return unknown;
        } else if (is_operation(inst, element)) {
            operations++;
            found.role = inst->op == HD_OP_ADD                            ? HD_ADDS
                         : inst->op == HD_OP_MIN || inst->op == HD_OP_MAX ? HD_FINDS_EXTREMUM
                                                                          : HD_COMBINES;
        } else if (helps_to_choose(inst, part)) {
            choices++;
        } else if (!is_input(inst) && !passes_on(inst, part) &&
                   (!hd_has(inst, HD_ENDS) || inst->op == HD_OP_RAISE)) {
            return unknown;
        }
        if (inst->block->loop)
            return unknown;
    }
    if (stores != 2 * element->part_count || (operations && (operations != element->part_count || choices)))
        return unknown;
    if (misordered)
        return (hd_grouping){HD_FROM_THE_LEFT, .chooses = true};
    return operations || !hd_is_float(part) ? found : hd_judge_choice(arena, program);
}
