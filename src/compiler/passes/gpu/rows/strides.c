/* The integers of an hd_turn that are linear in the turn's number, and the trips that follow from them.
 *
 *     k = first + 3 * turn            k has the stride 3, and is `first` in turn 0
 *     if k >= n: break        ->      (n - first + 2) // 3 turns go all the way round
 *
 * variation.h knows a stride only as a constant, and for one counter. These are nodes, so the code can test
 * and divide by them.
 */
#include "compiler/passes/gpu/rows/turn.h"

/* Whether the value is what it would be if integers never overflowed, given that fixed values are. */
static bool never_wraps(hd_turn *t, const hd_inst *node)
{
    if (node == t->number || !hd_node_of(t, node)->on_turn)
        return true;
    bool exact = node->op == HD_OP_CONVERT
                     ? hd_range_within(hd_type_range(node->args[0]->type), hd_type_range(node->type))
                     : node->proved;
    for (int i = 0; exact && i < node->count; i++)
        exact = never_wraps(t, node->args[i]);
    return exact;
}

static hd_inst *stride_of_product(hd_turn *t, hd_inst *const factors[2], bool roughly)
{
    int moving = hd_node_of(t, factors[1])->on_turn;
    hd_inst *stride =
        hd_node_of(t, factors[!moving])->on_turn ? NULL : hd_stride_of(t, factors[moving], roughly);
    return stride ? hd_op2(t->f, HD_OP_MULTIPLY, stride, factors[!moving]) : NULL;
}

static hd_inst *combined(hd_turn *t, hd_op op, hd_inst *a, hd_inst *b)
{
    return a && b ? hd_op2(t->f, op, a, b) : NULL;
}

hd_inst *hd_stride_of(hd_turn *t, hd_inst *node, bool roughly)
{
    if (!hd_is_integer(node->type) || hd_scalars[node->type].size < 4)
        return NULL;
    if (node == t->number || !hd_node_of(t, node)->on_turn)
        return hd_integer(t->f, node->type, node == t->number);
    hd_inst *first = node->count ? hd_stride_of(t, node->args[0], roughly) : NULL;
    if (!first)
        return NULL;
    switch (node->op) {
    case HD_OP_CONVERT:
        if (hd_scalars[node->type].size > hd_scalars[first->type].size && !roughly &&
            !(hd_is_const(first) && never_wraps(t, node->args[0])))
            return NULL;
        return hd_convert(t->f, first, node->type);
    case HD_OP_NEGATE: return hd_op1(t->f, HD_OP_NEGATE, first);
    case HD_OP_ADD:
    case HD_OP_SUBTRACT: return combined(t, node->op, first, hd_stride_of(t, node->args[1], roughly));
    case HD_OP_MULTIPLY: return stride_of_product(t, node->args, roughly);
    case HD_OP_OFFSET: return combined(t, HD_OP_ADD, first, stride_of_product(t, node->args + 1, roughly));
    case HD_OP_MIN:
    case HD_OP_MAX:
        return roughly ? combined(t, HD_OP_ADD, first, hd_stride_of(t, node->args[1], true)) : NULL;
    case HD_OP_MODULO:
    case HD_OP_WRAP_INDEX: return roughly ? first : NULL;
    default: return NULL;
    }
}

hd_inst *hd_in_turn(hd_turn *t, hd_inst *node, int number)
{
    if (node == t->number)
        return hd_i32(t->f, number);
    if (!hd_node_of(t, node)->on_turn)
        return node;
    hd_inst model = *node;
    model.args = HD_NEW(t->f->arena, hd_inst *, node->count);
    model.proved = false; /* there may be no such turn */
    for (int i = 0; i < node->count; i++)
        model.args[i] = hd_in_turn(t, node->args[i], number);
    return hd_add(t->f, model);
}

/* How many of `low`, `low + step` and so on lie below `high`, or at it if `inclusive`. The step is positive.
 */
static hd_inst *count_steps(hd_turn *t, hd_inst *low, hd_inst *high, hd_inst *step, bool inclusive)
{
    hd_function *f = t->f;
    hd_scalar type = hd_scalar_of('u', hd_scalars[low->type].size);
    hd_inst *any = hd_op2(f, inclusive ? HD_OP_LESS_EQUAL : HD_OP_LESS, low, high);
    hd_inst *span = hd_op2(f, HD_OP_SUBTRACT, hd_convert(f, high, type), hd_convert(f, low, type));
    span = hd_op2(f, HD_OP_SUBTRACT, span, hd_integer(f, type, !inclusive));
    hd_inst *more = hd_op2(f, HD_OP_FLOOR_DIVIDE, span, hd_convert(f, step, type));
    /* Any turns past these are left to the kernel's own loop. */
    more = hd_convert(f, hd_op2(f, HD_OP_MIN, more, hd_integer(f, type, HD_SMALL - 1)), HD_I32);
    return hd_select(f, any, hd_exact(f, HD_OP_ADD, more, hd_i32(f, 1)), hd_i32(f, 0));
}

/* The limit `min(start + chunk, n)` counts as two. One that seems to allow no turn is a wrong estimate. */
static void estimate_trips(const hd_assumptions *assumed, hd_turn *t, const hd_inst *low, const hd_inst *high,
                           const hd_inst *step)
{
    const hd_inst *limit = hd_unconverted(high);
    limit = limit->op == HD_OP_PHI && !limit->count ? hd_unconverted(limit->args[0]) : limit;
    for (int side = 0; limit->op == HD_OP_MIN && side < 2; side++)
        estimate_trips(assumed, t, low, limit->args[side], step);
    int64_t from = hd_is_const(low) && low->number < 0 ? 0 : hd_estimate(assumed, low);
    int64_t to = hd_estimate(assumed, high), by = hd_estimate(assumed, step);
    int64_t trips = from >= 0 && to > from && by > 0 ? (to - from - 1) / by + 1 : 0;
    trips = trips < HD_SMALL ? trips : HD_SMALL;
    if (trips && (!t->about_trips || trips < t->about_trips))
        t->about_trips = trips;
}

bool hd_limit_trips(const hd_assumptions *assumed, hd_turn *t, hd_inst *test, bool stays)
{
    hd_function *f = t->f;
    if (test->op == HD_OP_NOT)
        return hd_limit_trips(assumed, t, test->args[0], !stays);
    if (test->op == (stays ? HD_OP_AND : HD_OP_OR))
        return hd_limit_trips(assumed, t, test->args[0], stays) &&
               hd_limit_trips(assumed, t, test->args[1], stays);
    if (test->op != HD_OP_LESS && test->op != HD_OP_LESS_EQUAL)
        return false;
    hd_inst *low = test->args[!stays], *high = test->args[stays];
    bool rises = hd_node_of(t, low)->on_turn;
    hd_inst *moving = rises ? low : high, *step = hd_stride_of(t, moving, false);
    if (!step || rises == hd_node_of(t, high)->on_turn)
        return false;
    step = rises ? step : hd_op1(f, HD_OP_NEGATE, step);
    hd_rely_on(t, hd_op2(f, HD_OP_LESS, hd_integer(f, step->type, 0), step));
    low = hd_in_turn(t, low, 0);
    high = hd_in_turn(t, high, 0);
    estimate_trips(assumed, t, low, high, step);
    hd_inst *trips = count_steps(t, low, high, step, (test->op == HD_OP_LESS_EQUAL) == stays);
    t->trips = t->trips ? hd_op2(f, HD_OP_MIN, t->trips, trips) : trips;
    return !hd_is_constant(t->valid, false);
}
