/* Speeds up a float64 sum of float32 terms, which is what `total = 0.0` gives.
 *
 * A GPU converts to float64 at an eighth of its usual rate, so the conversion is all that such a loop waits
 * for. But the bits of a finite float32, moved into a float64's fields with the exponent's bias left as it
 * is, are exactly that number over 2^896, even if it is zero or subnormal. So every second point adds by
 *
 *     total = fma(moved_bits, 2^896, total)
 *
 * which has the same one rounding, and keeps other units busy. The term is finite if it is a small polynomial
 * of staged values, and those are all tame. A tile that has any other value converts in the usual way.
 */
#include "compiler/passes/gpu/tiles/tiles.h"

#include <math.h>

/* Logarithms: of the bound on a tame value, and of one on a term that cannot have overflowed. */
enum { TAME = 28, FINITE = 126 };
enum { DEEPEST_TERM = 6 };

static int greater(int a, int b)
{
    return a > b ? a : b;
}

/* The logarithm of a bound on `value`, or more than FINITE. */
static int bound_of(const hd_contraction *c, const hd_inst *value, int depth)
{
    if (c->roles[value->id].staged)
        return TAME;
    if (hd_is_const(value))
        return fabs(hd_bits_to_real(value->type, value->bits)) <= 1 << TAME ? TAME : FINITE + 1;
    int of[3] = {0};
    for (int i = 0; i < value->count && i < HD_COUNT(of); i++)
        of[i] = depth && value->args[i]->type == HD_F32 ? bound_of(c, value->args[i], depth - 1) : FINITE + 1;
    switch (value->op) {
    case HD_OP_NEGATE:
    case HD_OP_FABS: return of[0];
    case HD_OP_MIN:
    case HD_OP_MAX:
    case HD_OP_ADD:
    case HD_OP_SUBTRACT: return greater(of[0], of[1]) + 1;
    case HD_OP_MULTIPLY: return of[0] + of[1];
    case HD_OP_FMA: return greater(of[0] + of[1], of[2]) + 1;
    default: return FINITE + 1;
    }
}

static void mark_tested(hd_contraction *c, const hd_inst *value)
{
    hd_tile_role *role = &c->roles[value->id];
    role->tested = role->staged;
    for (int i = 0; !role->staged && i < value->count; i++)
        mark_tested(c, value->args[i]);
}

bool hd_mark_widenings(hd_contraction *c, const hd_ir_loop *loop)
{
    const int *uses = hd_count_uses(c->plan->arena, c->split->sums);
    bool any = false;
    HD_EACH_IN_LOOP (sum, c->split->sums, loop) {
        const hd_inst *term = sum->op == HD_OP_ADD || sum->op == HD_OP_SUBTRACT ? sum->args[1] : NULL;
        if (!term || sum->type != HD_F64 || term->op != HD_OP_CONVERT || term->args[0]->type != HD_F32 ||
            uses[term->id] > 1)
            continue;
        hd_tile_role *role = &c->roles[term->id];
        if (role->computed && role->turns && role->axes == HD_BY_BOTH &&
            bound_of(c, term->args[0], DEEPEST_TERM) <= FINITE) {
            any = role->moves_bits = true;
            mark_tested(c, term->args[0]);
        }
    }
    return any;
}

hd_inst *hd_is_wild(hd_function *f, hd_inst *value)
{
    return hd_op1(f, HD_OP_NOT,
                  hd_op2(f, HD_OP_LESS, hd_op1(f, HD_OP_FABS, value), hd_real(f, HD_F32, 1 << TAME)));
}

/* One wide multiplication moves the bits. Its factor is hidden, or NVRTC would make two shifts of it. */
static hd_inst *move_bits(const hd_tiler *t, const hd_inst *term, int point)
{
    enum { EXTRA_DIGITS = 29 };
    const int64_t below_extra_exponent = ((int64_t)1 << 60) - 1;
    hd_function *f = t->f;
    bool is_size = term->op == HD_OP_FABS,
         is_square = term->op == HD_OP_MULTIPLY && term->args[0] == term->args[1];
    hd_inst *bits =
        hd_reinterpret(f, hd_copy_slice(&t->points, is_size ? term->args[0] : term, point), HD_I32);
    hd_inst *factor = hd_op1(f, HD_OP_HIDE_LIMIT, hd_i32(f, 1 << EXTRA_DIGITS));
    bits = hd_op2(f, HD_OP_MULTIPLY, hd_convert(f, bits, HD_I64), hd_convert(f, factor, HD_I64));
    if (!is_square)
        bits = hd_op2(f, HD_OP_AND, bits,
                      hd_integer(f, HD_I64, below_extra_exponent | (is_size ? 0 : INT64_MIN)));
    return hd_reinterpret(f, bits, HD_F64);
}

hd_inst *hd_add_by_bits(const hd_tiler *t, const hd_inst *sum, int point)
{
    if ((sum->op != HD_OP_ADD && sum->op != HD_OP_SUBTRACT) ||
        !t->contraction->roles[sum->args[1]->id].moves_bits || point % 2 == 0)
        return NULL;
    hd_function *f = t->f;
    hd_inst *total = hd_copy_slice(&t->points, sum->args[0], point),
            *term = move_bits(t, sum->args[1]->args[0], point);
    f->place = sum->place;
    return hd_op3(f, HD_OP_FMA, term, hd_real(f, HD_F64, sum->op == HD_OP_ADD ? 0x1p896 : -0x1p896), total);
}
