/* The operations that work on whole vectors, each with its C. */
#include "compiler/passes/cpu/gang/gang.h"

#define UNSIGNED(text) "(hd_gang_$T)(" text ")"
#define U0 "(hd_gang_$U)$0"
#define U1 "(hd_gang_$U)$1"
#define TEST(text) "hd_gang_bits_$U((hd_gang_$U)(" text "))"

/* By the first operand's type. Integers and floats have at least 32 bits here. */
static const struct {
    const char *integers, *floats, *bools;
} templates[HD_OP_COUNT] = {
    [HD_OP_LESS] = {.integers = TEST("$0 < $1"), .floats = TEST("$0 < $1")},
    [HD_OP_LESS_EQUAL] = {.integers = TEST("$0 <= $1"), .floats = TEST("$0 <= $1")},
    [HD_OP_EQUAL] = {.integers = TEST("$0 == $1"), .floats = TEST("$0 == $1"), .bools = "~($0 ^ $1)"},
    [HD_OP_NOT_EQUAL] = {.integers = TEST("$0 != $1"), .floats = TEST("$0 != $1"), .bools = "$0 ^ $1"},
    [HD_OP_ISNAN] = {.floats = TEST("$0 != $0")},
    [HD_OP_ISFINITE] = {.floats = TEST("$0 - $0 == 0")},
    [HD_OP_ISINF] = {.floats = TEST("hd_gang_abs_$T($0) == ($T)__builtin_inf()")},
    [HD_OP_NOT] = {.bools = "~$0"},
    [HD_OP_AND] = {.integers = "$0 & $1", .bools = "$0 & $1"},
    [HD_OP_OR] = {.integers = "$0 | $1", .bools = "$0 | $1"},
    [HD_OP_XOR] = {.integers = "$0 ^ $1", .bools = "$0 ^ $1"},
    [HD_OP_NEGATE] = {.integers = UNSIGNED("-" U0), .floats = "-$0"},
    [HD_OP_ADD] = {.integers = UNSIGNED(U0 " + " U1), .floats = "$0 + $1"},
    [HD_OP_SUBTRACT] = {.integers = UNSIGNED(U0 " - " U1), .floats = "$0 - $1"},
    [HD_OP_MULTIPLY] = {.integers = UNSIGNED(U0 " * " U1), .floats = "$0 * $1"},
    [HD_OP_OFFSET] = {.integers = UNSIGNED(U0 " + " U1 " * (hd_gang_$U)$2")},
    [HD_OP_DIVIDE] = {.floats = "$0 / $1"},
    [HD_OP_MIN] = {.integers = "hd_gang_pick_$T($0 < $1, $0, $1)", .floats = "hd_gang_min_$T($0, $1)"},
    [HD_OP_MAX] = {.integers = "hd_gang_pick_$T($0 > $1, $0, $1)", .floats = "hd_gang_max_$T($0, $1)"},
    [HD_OP_ABS] = {.integers = "hd_gang_pick_$T($0 < 0, -" U0 ", $0)"},
    [HD_OP_WRAP_INDEX] = {.integers = "hd_gang_pick_$T($0 < 0, " U0 " + " U1 ", $0)"},
    [HD_OP_ADVANCE] = {.integers = "hd_gang_advance_$T($0, $1)"},
    [HD_OP_SHIFT_LEFT] = {.integers = "hd_gang_shift_left_$T($0, " U1 ")"},
    [HD_OP_SHIFT_RIGHT] = {.integers = "hd_gang_shift_right_$T($0, " U1 ")"},
    [HD_OP_REINTERPRET] = {.integers = "(hd_gang_$R)$0", .floats = "(hd_gang_$R)$0"},
    [HD_OP_FABS] = {.floats = "hd_gang_abs_$T($0)"},
    [HD_OP_COPYSIGN] = {.floats = "hd_gang_pick_$T(hd_splat_$T(-0.0), $1, $0)"},
    [HD_OP_FMA] = {.floats = "hd_gang_fma_$T($0, $1, $2)"},
    [HD_OP_SQRT] = {.floats = "hd_gang_sqrt_$T($0)"},
    [HD_OP_ROUND] = {.floats = "hd_gang_round_$T($0, 8, @rint)"},
    [HD_OP_FLOOR] = {.floats = "hd_gang_round_$T($0, 9, @floor)"},
    [HD_OP_CEIL] = {.floats = "hd_gang_round_$T($0, 10, @ceil)"},
    [HD_OP_TRUNC] = {.floats = "hd_gang_round_$T($0, 11, @trunc)"},
};

/* C compilers change a vector's width well only by a factor of two. */
static const char *conversion(hd_arena *arena, const char *value, hd_scalar from, hd_scalar to)
{
    int size = hd_scalars[from].size, wanted = hd_scalars[to].size;
    hd_scalar next = to;
    if (hd_is_integer(from) && (wanted > 2 * size || (hd_is_float(to) && size < 4)))
        next = hd_scalar_of('i', 2 * size);
    else if (hd_is_integer(from) && size > 2 * wanted)
        next = hd_scalar_of('i', size / 2);
    const char *widening = from == HD_F32 ? "vcvtps2pd" : next == HD_F64 ? "vcvtdq2pd" : "vpmovsxdq";
    if ((from == HD_F32 || from == HD_I32) && hd_scalars[next].size == 8)
        value = hd_format(arena, "hd_widen_%s(%s, \"%s\")", hd_c_type(next), value, widening);
    else
        value = hd_format(arena, "__builtin_convertvector(%s, hd_gang_%s)", value, hd_c_type(next));
    return next == to ? value : conversion(arena, value, next, to);
}

bool hd_divides_as_reals(const hd_inst *inst)
{
    return (inst->op == HD_OP_FLOOR_DIVIDE || inst->op == HD_OP_MODULO) && inst->type == HD_U32 &&
           !hd_is_const(inst->args[1]);
}

static const char *division(hd_arena *arena, const hd_inst *inst)
{
    bool rest = inst->op == HD_OP_MODULO;
    if (hd_divides_as_reals(inst))
        return rest ? "hd_gang_modulo_$T($0, $1)" : "hd_gang_divide_$T($0, $1)";
    int64_t divisor = hd_is_const(inst->args[1]) ? inst->args[1]->number : 0;
    if (divisor > 0 && !(divisor & (divisor - 1)))
        return rest ? "$0 & ($1 - 1)" : hd_format(arena, "$0 >> %d", __builtin_ctzll((uint64_t)divisor));
    if (divisor > 0 && inst->type == HD_U32)
        return hd_format(arena, "$0 %c %uU", rest ? '%' : '/', (unsigned)divisor);
    return NULL;
}

const char *hd_vector_template(hd_arena *arena, const hd_inst *inst)
{
    hd_scalar type = inst->args[0]->type;
    if (inst->op == HD_OP_SELECT)
        return inst->type == HD_BOOL ? "($0 & $1) | (~$0 & $2)" : "hd_blend_$R($0, $1, $2)";
    if (inst->op == HD_OP_EXIT_COPY)
        return "$0";
    if (inst->op == HD_OP_CONVERT)
        return type == HD_BOOL ? "hd_blend_$R($0, hd_splat_$R(1), hd_splat_$R(0))"
                               : conversion(arena, "$0", type, inst->type);
    if (inst->op == HD_OP_TRUNCATE && hd_is_signed(inst->type))
        return "hd_gang_truncate_$R($0, $T)";
    if (inst->op == HD_OP_FLOOR_DIVIDE || inst->op == HD_OP_MODULO)
        return hd_is_integer(type) ? division(arena, inst) : NULL;
    if (type == HD_BOOL)
        return templates[inst->op].bools;
    if (hd_scalars[type].size >= 4 && type != HD_PTR)
        return hd_is_float(type) ? templates[inst->op].floats : templates[inst->op].integers;
    if (hd_is_integer(type) && hd_ops[inst->op].rule == HD_TEST)
        return hd_format(arena, "hd_gang_bits_u32((hd_gang_u32)%s)",
                         conversion(arena, hd_format(arena, "(%s)", hd_ops[inst->op].text),
                                    hd_scalar_of('i', hd_scalars[type].size), HD_I32));
    return NULL;
}

bool hd_has_vector_form(const hd_gang *g, const hd_inst *inst)
{
    if (hd_ops[inst->op].rule != HD_ACCESS)
        return inst->count && hd_vector_template(g->arena, inst);
    hd_slope slope = hd_form_of(g, hd_offset(inst))->slope;
    /* If all lanes update one element, and none uses the result, one atomic may serve them all. */
    if (inst->op == HD_OP_ATOMIC_ADD || inst->op == HD_OP_ATOMIC_MIN || inst->op == HD_OP_ATOMIC_MAX)
        return hd_scalars[inst->type].size >= 4 && hd_base(inst)->op == HD_OP_PARAM &&
               !hd_form_of(g, inst)->held && !hd_form_of(g, hd_offset(inst))->varies &&
               !hd_form_of(g, hd_extent(inst))->varies;
    return (inst->op == HD_OP_LOAD || (inst->op == HD_OP_STORE && slope != HD_SLOPE_ZERO)) &&
           hd_accessed_type(inst) != HD_BOOL && !hd_counts_bytes(inst) && slope != HD_UNEVEN &&
           !hd_form_of(g, hd_base(inst))->varies && !hd_form_of(g, hd_extent(inst))->varies;
}
