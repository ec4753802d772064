/* Follows a ufunc's weak operands through its routine.
 *
 * A Python number is first typed like the arrays beside it. That is NumPy's own rule where the number meets
 * an element directly, as in `x * k`. It is not so where the function works on the number alone, as in `x +
 * (a - b)` or `range(n)`. This analysis tells the two apart.
 */
#include "compiler/routine.h"

typedef struct {
    uint32_t sources; /* a bit for each weak operand that the value is computed from */
    bool strong;      /* it is also computed from other memory */
    uint32_t copy_of; /* the bit of the weak operand that it equals, but perhaps for its sign */
    bool half;        /* that operand is a 16-bit float */
} lineage;

static uint32_t operand_loaded_by(const hd_program *program, const hd_inst *inst)
{
    for (int k = 0; inst->op == HD_OP_LOAD && k < program->arguments->count; k++)
        if (hd_base(inst)->op == HD_OP_PARAM && hd_base(inst)->number == program->arrays.at[k].slot)
            return 1U << k;
    return 0;
}

static bool widens_half(const hd_inst *inst)
{
    return inst->op == HD_OP_FROM_HALF || inst->op == HD_OP_FROM_BFLOAT;
}

/* Whether it makes no difference if the float that it takes is rounded before it or after it. */
static bool keeps_magnitude(const hd_inst *inst, lineage operand)
{
    bool narrows_again = operand.half && (inst->op == HD_OP_TO_HALF || inst->op == HD_OP_TO_BFLOAT);
    return hd_is_float(inst->type) &&
           (inst->op == HD_OP_NEGATE || inst->op == HD_OP_FABS || widens_half(inst) || narrows_again);
}

static lineage derive(const hd_program *program, uint32_t weak, const lineage *known, const hd_inst *inst)
{
    uint32_t loaded = operand_loaded_by(program, inst) & weak;
    if (loaded)
        return (lineage){loaded, false, loaded, hd_is_half(inst->type)};
    if (hd_has(inst, HD_READS))
        return (lineage){.strong = true};
    if (inst->count == 1 && keeps_magnitude(inst, known[inst->args[0]->id]))
        return known[inst->args[0]->id];
    lineage found = {0};
    for (int i = 0; i < inst->count; i++) {
        found.sources |= known[inst->args[i]->id].sources;
        found.strong |= known[inst->args[i]->id].strong;
    }
    return found;
}

static const lineage *trace(hd_arena *arena, const hd_program *program, uint32_t weak)
{
    lineage *known = HD_NEW(arena, lineage, program->body->inst_count);
    for (bool grew = true; grew;) {
        grew = false;
        HD_EACH_INST (inst, program->body) {
            lineage found = derive(program, weak, known, inst), *old = &known[inst->id];
            grew |= found.sources != old->sources || found.strong != old->strong;
            *old = found;
        }
    }
    return known;
}

/* Whether the weak float that is argument `at` is combined there with a strong one of its own precision. */
static bool meets_element(const lineage *known, const hd_inst *inst, int at)
{
    if (hd_has(inst, HD_ACTS)) /* a recursive call or a print only passes its arguments on */
        return false;
    int count = inst->op == HD_OP_FMA ? 2 : inst->count; /* the product is made before the sum */
    for (int i = 0; i < count; i++) {
        const hd_inst *other = inst->args[i];
        bool as_narrow = !known[inst->args[at]->id].half || hd_is_half(other->type) || widens_half(other);
        if (known[other->id].strong && other->type == inst->args[at]->type && as_narrow)
            return true;
    }
    return false;
}

/* A difference of weak numbers may be negative, which an unsigned type gets right only in a further sum. */
static bool misreads_sign(const lineage *known, const hd_inst *inst, const hd_inst *value)
{
    bool may_be_negative = value->type == HD_U64 && !known[value->id].strong &&
                           (value->op == HD_OP_SUBTRACT || value->op == HD_OP_NEGATE);
    return may_be_negative &&
           !(known[inst->id].strong && (inst->op == HD_OP_ADD || inst->op == HD_OP_SUBTRACT));
}

static uint32_t find_distorted(const lineage *known, const hd_inst *inst)
{
    uint32_t distorted = 0;
    for (int i = 0; i < inst->count; i++) {
        const hd_inst *value = inst->args[i];
        lineage used = known[value->id];
        if (misreads_sign(known, inst, value))
            distorted |= used.sources;
        else if (used.copy_of && hd_is_float(value->type) && !keeps_magnitude(inst, used) &&
                 !meets_element(known, inst, i))
            distorted |= used.copy_of;
    }
    return distorted;
}

hd_weak_uses hd_find_weak_uses(hd_arena *arena, const hd_routine *routine, uint32_t weak)
{
    const lineage *known = trace(arena, routine->program, weak);
    uint32_t distorted = 0, powers = 0, products = 0, differences = 0, digits = 0;
    HD_EACH_INST (inst, routine->program->body) {
        distorted |= find_distorted(known, inst);
        if (hd_is_integer(inst->type) && inst->op == HD_OP_INTEGER_POWER)
            powers |= known[inst->id].sources;
        bool of_weak_integers = hd_is_integer(inst->type) && !known[inst->id].strong;
        if (of_weak_integers && inst->op == HD_OP_MULTIPLY)
            products |= known[inst->id].sources;
        /* A difference may cancel all but the last digits, and is right even if its terms have wrapped. */
        if (of_weak_integers && inst->op == HD_OP_SUBTRACT && known[inst->args[0]->id].sources &&
            known[inst->args[1]->id].sources)
            differences |= known[inst->id].sources;
        if (hd_is_integer(inst->type) && (inst->op == HD_OP_MODULO || inst->op == HD_OP_FLOOR_DIVIDE))
            digits |= known[inst->id].sources;
    }
    return (hd_weak_uses){distorted, powers & ~digits, products & ~differences & ~digits};
}
