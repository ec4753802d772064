/* Simplifies integer arithmetic by the ranges that its values can take. Python's integers are 64 bits wide
 * and may count from an array's end, while a GPU works in 32 bits: so this is what lets a plain kernel match
 * CUDA C. No result changes. Where `i` is known to be from 0 to the array's length:
 *
 *     v1: i64 = add i, 1                        v1: i32 = add! i, 1
 *     v2: i64 = wrap_index i, a.shape0    ->    store! a.base[i of a.shape0], v1
 *     store a.base[v2 of a.shape0], v1
 *
 * The `!` marks what is proved: the sum does not overflow, and the store is inside its array.
 */
#include "compiler/passes/passes.h"

enum { DEEPEST_SUM = 6 };

typedef struct {
    const hd_inst_ranges *ranges;
    bool short_offsets; /* every offset of an element fits in 32 bits, and nothing checks the others */
} narrowing;

static const hd_inst_ranges *ranges_of(const hd_rewriter *r, const hd_inst *old)
{
    const hd_inst_ranges *ranges = &((const narrowing *)r->rules.context)->ranges[old->id];
    return ranges->reached ? ranges : NULL;
}

static bool is_wide(hd_scalar type)
{
    return type == HD_I64 || type == HD_U64;
}

static bool fits(hd_range range, hd_scalar type)
{
    return hd_range_within(range, hd_type_range(type));
}

static hd_scalar phi_type(hd_rewriter *r, const hd_inst *old)
{
    const hd_inst_ranges *ranges = ranges_of(r, old);
    return ranges && is_wide(old->type) && fits(ranges->result, HD_I32) ? HD_I32 : old->type;
}

static hd_inst *proved_op(hd_rewriter *r, hd_op op, int count, hd_inst **args)
{
    return hd_add(r->to,
                  (hd_inst){.op = op, .type = args[0]->type, .count = count, .args = args, .proved = true});
}

/* Computes `old`, the offset of an element in a small array or a part of that offset, in 32 bits. The whole
 * fits, so each part fits too unless another can cancel it: that holds for the steps of an OFFSET, and for
 * sums and products of numbers that are not negative. Marking them as proved lets NVRTC step a pointer
 * through a loop. */
static hd_inst *short_offset(hd_rewriter *r, const hd_inst *old, int depth)
{
    const hd_inst_ranges *ranges = ranges_of(r, old);
    bool known = ranges && ranges->exact && fits(ranges->result, HD_I32);
    bool natural = ranges && ranges->exact && ranges->operands[0].low >= 0 && ranges->operands[1].low >= 0;
    int deeper[HD_RANGED_OPERANDS] = {DEEPEST_SUM, DEEPEST_SUM, DEEPEST_SUM};
    if (!ranges || known || depth >= DEEPEST_SUM)
        return hd_convert(r->to, hd_mapped(r, old), HD_I32);
    if (old->op == HD_OP_WRAP_INDEX && ranges->operands[0].low >= 0)
        return short_offset(r, old->args[0], depth);
    if (old->op == HD_OP_OFFSET || (old->op == HD_OP_ADD && natural))
        deeper[0] = deeper[1] = depth + 1;
    else if (old->op != HD_OP_WRAP_INDEX && !(old->op == HD_OP_MULTIPLY && natural))
        return hd_convert(r->to, hd_mapped(r, old), HD_I32);
    hd_inst *args[HD_RANGED_OPERANDS] = {short_offset(r, old->args[0], deeper[0])};
    for (int i = 1; i < old->count && i < HD_RANGED_OPERANDS; i++)
        args[i] = short_offset(r, old->args[i], deeper[i]);
    return proved_op(r, old->op, old->count, args);
}

static hd_inst *narrow_access(hd_rewriter *r, const hd_inst *old, const hd_inst_ranges *ranges)
{
    hd_inst model = hd_mapped_model(r, old);
    model.proved = ranges->exact;
    if (((const narrowing *)r->rules.context)->short_offsets)
        model.args[HD_ACCESS_OFFSET] = short_offset(r, hd_offset(old), 0);
    return hd_add(r->to, model);
}

/* The operand that the result must equal, or -1. */
static int chosen_operand(const hd_inst *old, const hd_range *operands)
{
    hd_range a = operands[0], b = operands[1];
    switch (hd_is_whole(old->args[0]->type) ? old->op : HD_OP_COUNT) {
    case HD_OP_SELECT: return a.low != a.high ? -1 : a.low ? 1 : 2;
    case HD_OP_ABS:
    case HD_OP_WRAP_INDEX: return a.low >= 0 ? 0 : -1;
    case HD_OP_MIN: return a.high <= b.low ? 0 : b.high <= a.low ? 1 : -1;
    case HD_OP_MAX: return a.low >= b.high ? 0 : b.low >= a.high ? 1 : -1;
    case HD_OP_MODULO: return a.low >= 0 && a.high < b.low ? 0 : -1;
    default: return -1;
    }
}

/* The cheapest type in which an exact operation gives the same number. */
static hd_scalar working_type(const hd_inst *old, const hd_inst_ranges *ranges)
{
    bool natural = true, in_32 = fits(ranges->result, HD_I32), in_unsigned_32 = true;
    for (int i = 0; i < old->count; i++) {
        natural &= ranges->operands[i].low >= 0;
        in_32 &= fits(ranges->operands[i], HD_I32);
        in_unsigned_32 &= fits(ranges->operands[i], HD_U32);
    }
    if (natural && (old->op == HD_OP_FLOOR_DIVIDE || old->op == HD_OP_MODULO)) /* no rounding to correct */
        return in_unsigned_32 ? HD_U32 : HD_U64;
    if (old->op == HD_OP_SHIFT_LEFT || old->op == HD_OP_SHIFT_RIGHT)
        in_32 &= ranges->operands[1].low >= 0 && ranges->operands[1].high < 32;
    if (old->op == HD_OP_OFFSET) { /* its product must fit too */
        bool unused;
        hd_inst product = {
            .op = HD_OP_MULTIPLY, .type = old->type, .count = 2, .args = old->args + HD_OFFSET_INDEX};
        in_32 &= fits(hd_range_of_op(&product, ranges->operands + HD_OFFSET_INDEX, &unused), HD_I32);
    }
    hd_scalar type = old->args[old->count - 1]->type;
    return in_32 && is_wide(type) ? HD_I32 : type;
}

static hd_inst *narrow_exact(hd_rewriter *r, const hd_inst *old, const hd_inst_ranges *ranges)
{
    hd_inst model = hd_mapped_model(r, old);
    hd_scalar type = working_type(old, ranges);
    for (int i = old->op == HD_OP_SELECT; i < old->count; i++)
        model.args[i] = hd_convert(r->to, model.args[i], type);
    model.op = old->op == HD_OP_ADVANCE ? HD_OP_ADD : old->op;
    model.type = hd_ops[old->op].rule == HD_TEST ? HD_BOOL : type;
    model.proved = true;
    return hd_convert(r->to, hd_add(r->to, model), old->type);
}

static hd_inst *narrow(hd_rewriter *r, const hd_inst *old)
{
    const hd_inst_ranges *ranges = ranges_of(r, old);
    if (ranges && hd_ops[old->op].rule == HD_ACCESS)
        return narrow_access(r, old, ranges);
    if (!ranges || hd_ops[old->op].effects != HD_PURE)
        return NULL;
    if (hd_is_whole(old->type) && ranges->result.low == ranges->result.high)
        return hd_integer(r->to, old->type, (int64_t)ranges->result.low);
    if (old->op == HD_OP_PHI)
        return NULL;
    int chosen = chosen_operand(old, ranges->operands);
    if (chosen >= 0)
        return hd_mapped(r, old->args[chosen]);
    if (old->op != HD_OP_CONVERT)
        return ranges->exact ? narrow_exact(r, old, ranges) : NULL;
    if (hd_is_float(old->type) && is_wide(old->args[0]->type) && fits(ranges->operands[0], HD_I32))
        return hd_convert(r->to, hd_convert(r->to, hd_mapped(r, old->args[0]), HD_I32), old->type);
    return NULL;
}

hd_function *hd_narrow(hd_kernel_plan *plan)
{
    narrowing context = {hd_find_ranges(plan->arena, plan->f, plan->assumed),
                         plan->gpu && plan->assumed->small_arrays};
    return hd_rewrite(plan->arena, plan->f, (hd_rewrite_rules){narrow, phi_type, .context = &context});
}
