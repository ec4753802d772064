/* Warnings that integers are rounded. No integer type holds both a uint64 and a signed integer, so numba
 * makes float64 of them, which has only 53 bits. We keep numba's result, and say where that happens. */
#include "compiler/lower/lower.h"

#include <string.h>

enum {
    EXACT_BITS = 53,
    ALL_BITS = 64,
    /* Lengths, thread indices and loop counters number things that exist, so their sums and products are
     * exact too. This allowance only lets a huge factor tip the balance. */
    COUNT_BITS = 16,
    /* A chosen number stays float64 in what follows, so it must be small enough to be multiplied. */
    SMALL_BITS = EXACT_BITS / 2,
    MOST_VISITS = 200,
};

struct hd_rounding {
    const hd_place *place;
    const char *subject;   /* NULL for a comparison */
    hd_inst *compared[2];  /* NULL where it may be any number */
    const hd_block *block; /* of a comparison */
    hd_scalar signed_type;
    hd_insts choices; /* of a join */
};

/* The signed one of the two, if the other is uint64; otherwise HD_VOID. */
static hd_scalar signed_partner(hd_scalar a, hd_scalar b)
{
    return a == HD_U64 && hd_is_signed(b) ? b : b == HD_U64 && hd_is_signed(a) ? a : HD_VOID;
}

static const hd_type *unwrapped(const hd_type *type)
{
    type = type->kind == HD_OPTIONAL ? type->items[1] : type;
    return type->kind == HD_INT_ENUM ? type->items[0] : type;
}

/* The same for two types, or for any two of their items that a join pairs. */
static hd_scalar find_partner(const hd_type *a, const hd_type *b)
{
    a = unwrapped(a);
    b = unwrapped(b);
    if (a->kind == HD_NUMBER && b->kind == HD_NUMBER)
        return signed_partner(a->scalar, b->scalar);
    hd_scalar found = HD_VOID;
    bool paired = a != b && hd_is_compound(a) && a->kind == b->kind && a->count == b->count;
    for (int i = 0; paired && i < a->count && found == HD_VOID; i++)
        found = find_partner(a->items[i], b->items[i]);
    return found;
}

bool hd_join_rounds(const hd_type *a, const hd_type *b)
{
    return find_partner(a, b) != HD_VOID;
}

static void note(hd_lowering *l, hd_rounding rounding)
{
    if (rounding.signed_type != HD_VOID && !l->frame->code->internal)
        HD_PUSH(l->arena, l->lessons->roundings, hd_copy(l->arena, &rounding, sizeof rounding));
}

void hd_note_join(hd_lowering *l, const hd_place *place, const char *subject, const hd_type *a,
                  const hd_type *b, hd_insts choices)
{
    note(l, (hd_rounding){place, subject, .signed_type = find_partner(a, b), .choices = choices});
}

static bool keeps_integers(const char *name)
{
    static const char *const functions[] = {
        "numpy.add",  "numpy.subtract", "numpy.multiply", "numpy.floor_divide", "numpy.remainder",
        "numpy.fmod", "numpy.power",    "numpy.maximum",  "numpy.minimum",      "numpy.fmax",
        "numpy.fmin", "numpy.clip",     "numpy.where"};
    for (int i = 0; i < HD_COUNT(functions); i++)
        if (strcmp(name, functions[i]) == 0)
            return true;
    return false;
}

void hd_note_call(hd_lowering *l, const char *name, int count, const hd_value *args, const hd_type *result)
{
    if (result->kind != HD_NUMBER || result->scalar != HD_F64 || !keeps_integers(name))
        return;
    hd_insts choices = {0};
    for (int i = 0; i < count; i++) {
        if (args[i].type->kind != HD_NUMBER || hd_is_float(args[i].type->scalar))
            return;
        HD_PUSH(l->arena, choices, args[i].parts[0]);
    }
    for (int i = 1; i < count; i++)
        hd_note_join(l, l->f->place, hd_format(l->arena, "%s()", name), args[i - 1].type, args[i].type,
                     choices);
}

void hd_note_comparison(hd_lowering *l, hd_inst *number, hd_scalar other_type, hd_inst *other)
{
    if (hd_scalars[other_type].size == 8)
        note(l, (hd_rounding){l->f->place,
                              NULL,
                              {number, other},
                              l->f->block,
                              .signed_type = signed_partner(number->type, other_type)});
}

/* An estimate of how large a number can be. */
typedef struct {
    const hd_type *arguments;
    bool wraps; /* whether to allow for an unsigned difference that is below zero */
    int visits;
} estimate;

/* Whether that part of a value is a length, or anything else that describes an array. */
static bool is_of_array(const hd_type *type, int64_t part)
{
    for (int i = 0; hd_is_compound(type) && i < type->count; part -= type->items[i++]->part_count)
        if (part < type->items[i]->part_count)
            return is_of_array(type->items[i], part);
    return type->kind == HD_ARRAY || hd_is_compound(type); /* captured arrays follow the arguments */
}

static int bits_of_constant(const hd_inst *constant)
{
    uint64_t size = hd_is_signed(constant->type) && constant->number < 0 ? -constant->bits : constant->bits;
    return size ? ALL_BITS - __builtin_clzll(size) : 0;
}

static int larger(int a, int b)
{
    return a > b ? a : b;
}

/* `sum` is the loop's variable that `inst` is a term of, if any: steps that are added to it only count. */
static int bits_of(estimate *e, const hd_inst *inst, const hd_inst *sum)
{
    if (!inst || hd_is_float(inst->type) || ++e->visits > MOST_VISITS)
        return ALL_BITS;
    if (inst == sum)
        return COUNT_BITS;
    hd_inst *const *args = inst->args;
    int width = 8 * hd_scalars[inst->type].size, bits = 0;
    /* In a try that was thrown away, a loop's variable has only its first value, and may grow in any way. */
    if (inst->op == HD_OP_PHI && inst->count == 1 && e->visits > 1)
        return width;
    if (e->wraps && inst->op == HD_OP_SUBTRACT && !hd_is_signed(inst->type))
        return width;
    bool by_constant = inst->count == 2 && hd_is_const(args[1]);
    switch (inst->op) {
    case HD_OP_CONST: return bits_of_constant(inst);
    case HD_OP_PARAM: return is_of_array(e->arguments, inst->number) ? COUNT_BITS : width;
    case HD_OP_THREAD_INDEX:
    case HD_OP_BLOCK_INDEX:
    case HD_OP_BLOCK_DIM:
    case HD_OP_GRID_DIM: return COUNT_BITS;
    case HD_OP_CONVERT: bits = bits_of(e, args[0], sum); break;
    case HD_OP_ADD:
    case HD_OP_SUBTRACT:
    case HD_OP_ADVANCE:
    case HD_OP_MIN:
    case HD_OP_MAX:
    case HD_OP_OR:
    case HD_OP_XOR: bits = larger(bits_of(e, args[0], sum), bits_of(e, args[1], sum)); break;
    case HD_OP_SELECT: bits = larger(bits_of(e, args[1], sum), bits_of(e, args[2], sum)); break;
    case HD_OP_MULTIPLY: bits = bits_of(e, args[0], NULL) + bits_of(e, args[1], NULL); break;
    case HD_OP_FLOOR_DIVIDE: bits = bits_of(e, args[0], sum); break;
    case HD_OP_MODULO: bits = bits_of(e, args[1], NULL); break;
    case HD_OP_AND: bits = by_constant && args[1]->number >= 0 ? bits_of_constant(args[1]) : width; break;
    case HD_OP_SHIFT_RIGHT:
        bits = bits_of(e, args[0], sum) - (by_constant && args[1]->bits < ALL_BITS ? (int)args[1]->bits : 0);
        break;
    case HD_OP_PHI:
        for (int i = 0; i < inst->count; i++)
            bits = larger(bits, bits_of(e, args[i], inst->block->is_header ? inst : sum));
        break;
    default: return width;
    }
    return bits < width ? larger(bits, 0) : width;
}

/* Rounding keeps the order, so a comparison is right if either side is exact with a bit to spare. */
static bool may_be_wrong(const hd_lowering *l, const hd_rounding *comparison, const hd_type *arguments)
{
    const hd_block *block = comparison->block;
    if (!block || block->id >= l->f->blocks.count || l->f->blocks.at[block->id] != block)
        return false; /* its try was thrown away */
    for (int side = 0; side < 2; side++)
        if (bits_of(&(estimate){.arguments = arguments}, comparison->compared[side], NULL) <= EXACT_BITS)
            return false;
    return true;
}

static bool are_small(hd_insts choices, const hd_type *arguments)
{
    HD_EACH (choice, choices)
        if (bits_of(&(estimate){arguments, .wraps = true}, choice, NULL) > SMALL_BITS)
            return false;
    return choices.count;
}

void hd_report_roundings(hd_lowering *l, const hd_type *arguments)
{
    HD_EACH (each, l->lessons->roundings) {
        const char *other = hd_scalars[each->signed_type].name;
        const char *hint =
            "convert one side, so that both are np.uint64 or both np.int64; a literal is an int64, "
            "and so is a uint64 plus or minus a literal";
        if (each->subject && !are_small(each->choices, arguments))
            hd_warn(l, each->place, hint,
                    "%s mixes uint64 and %s, so as in numba it is float64, which rounds integers above 2**53",
                    each->subject, other);
        else if (!each->subject && may_be_wrong(l, each, arguments))
            hd_warn(l, each->place, hint,
                    "as in numba, uint64 and %s are compared as float64, which rounds integers above 2**53",
                    other);
    }
}
