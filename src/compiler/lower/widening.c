/* Finds the place where float32 data first becomes float64, and why, for `heddle profile`.
 *
 *     y = x[i] * 0.5      a Python number: the remedy is weak_floats
 *     y = x[i] * w[i]     an item of a float64 array: the remedy is another dtype
 */
#include "compiler/lower/lower.h"

#include "compiler/ir/rewrite.h"

/* The search for a number's origin is only for the sake of a message, so it may give up. */
enum { MOST_VISITS = 64 };

/* Of several, the last in this order gets the blame, since removing the others would not help. */
typedef enum {
    CONVERSION,
    CALLEE,
    NUMBER,
    STRONG_NUMBER,
    INTEGER_ITEM,
    WIDE_ITEM,
    VARIABLE,
    STRONG_VARIABLE
} cause;

static const struct {
    const char *text, *remedy;
} messages[] = {
    [CONVERSION] = {"it is converted", "if that precision is not needed, convert to float32"},
    [CALLEE] = {"the function that is called gives a float64",
                "if it has a signature, add one for float32; or convert its result with float32()"},
    [NUMBER] = {"it meets a Python number or a float64 scalar",
                "convert it with float32(); for a Python number, weak_floats=True in the decorator will do"},
    [STRONG_NUMBER] = {"it meets a number that has a type of its own, as np.sqrt(2), a NumPy scalar and a "
                       "declared argument do",
                       "use math's functions and Python's numbers, or convert the number with float32()"},
    [INTEGER_ITEM] = {"it meets a number that comes from an array of integers",
                      "convert the integer with float32()"},
    [WIDE_ITEM] = {"it meets an item of a float64 array", "give that array the dtype float32"},
    [VARIABLE] = {"on another path, its variable holds a float64 or an integer",
                  "pass weak_floats=True to the decorator, or convert the other value with float32()"},
    [STRONG_VARIABLE] = {"on another path, its variable holds a float64 or an integer",
                         "convert the other value with float32()"},
};

struct hd_widened {
    const hd_place *place;
    const hd_inst *result;
    cause why;
};

static cause graver(cause a, cause b)
{
    return a > b ? a : b;
}

/* A loop's counter and the result of int() are Python's ints, wherever they started. */
static cause origin_of(const hd_inst *inst, int *visits)
{
    if (hd_is_access(inst))
        return inst->type == HD_F64 ? WIDE_ITEM : hd_is_integer(inst->type) ? INTEGER_ITEM : NUMBER;
    cause found = NUMBER;
    if (inst->type == HD_BOOL || inst->op == HD_OP_TRUNCATE ||
        (inst->op == HD_OP_PHI && !hd_is_float(inst->type)))
        return found;
    for (int i = 0; i < inst->count && ++*visits <= MOST_VISITS; i++)
        found = graver(found, origin_of(inst->args[i], visits));
    return found;
}

static void note(hd_lowering *l, hd_widened widened)
{
    if (!l->frame->code->internal && !l->frame->code->warp)
        HD_PUSH(l->arena, l->widenings, hd_copy(l->arena, &widened, sizeof widened));
}

static bool is_narrow(const hd_type *type)
{
    return hd_is_numeric(type) && type->scalar == HD_F32;
}

static cause blame(const hd_lowering *l, hd_value operand)
{
    const hd_type *type = operand.type;
    if (!hd_is_numeric(type) || hd_scalar_arithmetic(type->scalar, HD_F32) != HD_F64 || type->weak)
        return CONVERSION;
    cause origin = origin_of(operand.parts[0], &(int){0});
    return origin == NUMBER && l->frame->weak ? STRONG_NUMBER : origin;
}

void hd_note_widening(hd_lowering *l, int count, const hd_value *args, hd_value result)
{
    if (!hd_is_numeric(result.type) || result.type->scalar != HD_F64 || !l->f->block)
        return;
    bool has_narrow = false;
    for (int i = 0; i < count; i++)
        has_narrow |= is_narrow(args[i].type);
    if (!has_narrow)
        return;
    cause why = CONVERSION;
    for (int i = 0; i < count; i++) {
        hd_kind kind = args[i].type->kind;
        why = graver(why, kind == HD_BUILTIN ? CALLEE : blame(l, args[i]));
        if (kind == HD_FUNCTION || kind == HD_CLOSURE) { /* what its own lines did has been noted before */
            why = CALLEE;
            break;
        }
    }
    note(l, (hd_widened){l->f->place, result.parts[0], why});
}

void hd_note_widening_join(hd_lowering *l, hd_value value, hd_value joined)
{
    for (int i = 0; value.type->part_count == joined.type->part_count && i < value.type->part_count; i++) {
        const hd_inst *part = value.parts[i];
        if (part->type == HD_F32 && joined.parts[i]->type == HD_F64)
            note(l, (hd_widened){part->block ? part->place : l->f->place, joined.parts[i],
                                 l->frame->weak ? STRONG_VARIABLE : VARIABLE});
    }
}

/* A conversion is deliberate, so any other cause comes before it. */
hd_widening hd_first_widening(hd_lowering *l)
{
    const bool *live = l->widenings.count ? hd_find_live(l->arena, l->f) : NULL;
    const hd_widened *first = NULL;
    HD_EACH (each, l->widenings)
        if (live[each->result->id] && !hd_is_const(each->result) &&
            (!first || (first->why == CONVERSION && each->why != CONVERSION)))
            first = each;
    return first ? (hd_widening){first->place, messages[first->why].text, messages[first->why].remedy}
                 : (hd_widening){0};
}
