/* One instruction for a whole gang: on vectors where it has such a form, and else in a loop over lanes. */
#include "compiler/gang/gang.h"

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

/* NULL if there is none. */
static const char *template_of(hd_arena *arena, const hd_inst *inst)
{
    hd_scalar type = inst->args[0]->type;
    if (inst->op == HD_OP_SELECT)
        return inst->type == HD_BOOL ? "($0 & $1) | (~$0 & $2)" : "hd_blend_$R($0, $1, $2)";
    if (hd_is_keepsake(inst))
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
        return inst->count && template_of(g->arena, inst);
    hd_slope slope = hd_form_of(g, inst->args[1])->slope;
    if (inst->op ==
        HD_OP_ATOMIC_ADD) /* a sum that all add to, and that none looks at, takes one lock for all */
        return hd_is_float(inst->type) && !hd_is_half(inst->type) && inst->args[0]->op == HD_OP_PARAM &&
               !hd_form_of(g, inst)->held && !hd_form_of(g, inst->args[1])->varies &&
               !hd_form_of(g, inst->args[2])->varies;
    return (inst->op == HD_OP_LOAD || (inst->op == HD_OP_STORE && slope != HD_SLOPE_ZERO)) && !inst->number &&
           slope != HD_UNEVEN && !hd_form_of(g, inst->args[0])->varies &&
           !hd_form_of(g, inst->args[2])->varies;
}

static const char *filled(hd_emitter *e, const char *template, hd_scalar type, const char *const *operands)
{
    hd_text out = {.arena = e->arena};
    hd_emit_template(e, &out, template, (hd_filling){.type = type, .operands = operands});
    return hd_text_string(&out);
}

const char *hd_vector_type_text(hd_emitter *e, hd_scalar type)
{
    return type == HD_BOOL ? "u32" : filled(e, "hd_gang_$T", type, NULL);
}

const char *hd_vector_text(hd_emitter *e, const hd_inst *inst)
{
    const char *name = hd_operand(e, inst);
    const hd_form *form = hd_form_of(e->gang, inst);
    if (form->varies && hd_is_even(form))
        return filled(e, "hd_ramp_$T($0, $1)", inst->type,
                      (const char *[]){hd_first_text(e, inst), hd_slope_text(e, inst)});
    if (form->varies)
        return hd_format(e->arena, "%s_all", name);
    return filled(e, inst->type == HD_BOOL ? "(-(u32)$0)" : "hd_splat_$T($0)", inst->type, &name);
}

void hd_emit_blend(hd_emitter *e, const char *to, const hd_inst *from)
{
    const char *template =
        from->type == HD_BOOL ? " $0 = ($1 & on) | ($0 & ~on);" : " $0 = hd_blend_$T(on, $1, $0);";
    hd_text_add(&e->body, filled(e, template, from->type, (const char *[]){to, hd_vector_text(e, from)}));
}

/* Lists the values that one lane needs for `inst`, each after those that it needs itself. */
static void list_needs(hd_emitter *e, const hd_inst *inst, hd_insts *needs)
{
    for (int i = 0; i < inst->count; i++) {
        hd_inst *arg = inst->args[i];
        const hd_form *form = hd_form_of(e->gang, arg);
        bool listed = !form->varies;
        HD_EACH (need, *needs)
            listed |= need == arg;
        if (listed)
            continue;
        if (!form->held && !hd_is_even(form))
            list_needs(e, arg, needs);
        HD_PUSH(e->arena, *needs, arg);
    }
}

static void emit_need(hd_emitter *e, const hd_inst *need)
{
    const hd_form *form = hd_form_of(e->gang, need);
    const char *name = hd_operand(e, need);
    if (hd_is_even(form))
        hd_text_format(&e->body, " %s = %s + lane * %s;", name, hd_first_text(e, need),
                       hd_slope_text(e, need));
    else if (form->held)
        hd_text_format(&e->body, need->type == HD_BOOL ? " %s = %s_all >> lane & 1;" : " %s = %s_copy[lane];",
                       name, name);
    else
        hd_emit_inst(e, need);
}

/* It indexes copies, since a vector that is indexed anywhere lives in memory everywhere. */
static void emit_each_lane(hd_emitter *e, const hd_inst *inst)
{
    hd_insts needs = {0};
    list_needs(e, inst, &needs);
    const char *result = hd_form_of(e->gang, inst)->held ? hd_operand(e, inst) : NULL;
    hd_text_add(&e->body, " {");
    HD_EACH (need, needs)
        if (hd_form_of(e->gang, need)->held && !hd_is_even(hd_form_of(e->gang, need)))
            hd_text_format(&e->body, " %s %s_copy = %s;", hd_vector_type_text(e, need->type),
                           hd_operand(e, need), hd_vector_text(e, need));
    if (result)
        hd_text_format(&e->body, " %s result = {0};", hd_vector_type_text(e, inst->type));
    hd_text_add(&e->body, " u32 left = on; do { lane = __builtin_ctz(left);");
    HD_EACH (need, needs)
        emit_need(e, need);
    hd_emit_inst(e, inst);
    if (result)
        hd_text_format(&e->body,
                       inst->type == HD_BOOL ? " result |= (u32)%s << lane;" : " result[lane] = %s;", result);
    hd_text_add(&e->body, " } while (left &= left - 1);");
    if (result)
        hd_text_format(&e->body, " %s_all = result;", result);
    hd_text_add(&e->body, " }");
}

const char *hd_guard_text(hd_emitter *e, const hd_inst *access)
{
    const hd_inst *offset = access->args[1];
    return filled(e, "($0 && hd_all_below($1, $2, $3))", HD_VOID,
                  (const char *[]){hd_even_text(e, offset), hd_first_text(e, offset),
                                   hd_slope_text(e, offset), hd_operand(e, access->args[2])});
}

/* A load may read for lanes that are off, since their elements are within the array's memory too. */
static void emit_access(hd_emitter *e, const hd_inst *inst)
{
    static const char *const loads[] = {"$3 = hd_splat_$T((($T *)$0)[$1])",
                                        "$3 = hd_gang_load_$T(($T *)$0 + $1)",
                                        "$3 = hd_gather_$T(($T *)$0 + $1, $2)"};
    static const char *const stores[] = {"hd_gang_atomic_add_$T(($T *)$0 + $1, $3, on)",
                                         "hd_gang_store_$T(($T *)$0 + $1, $3, on)",
                                         "hd_scatter_$T(($T *)$0 + $1, $2, $3, on)"};
    const hd_inst *offset = inst->args[1], *value = inst->op == HD_OP_LOAD ? inst : inst->args[3];
    const char *operands[] = {hd_operand(e, inst->args[0]), hd_first_text(e, offset),
                              hd_slope_text(e, offset), hd_vector_text(e, value)};
    const char *template = (inst->op == HD_OP_LOAD ? loads : stores)[hd_form_of(e->gang, offset)->slope];
    /* Rows are often too short for the processor to learn what comes next. */
    if (hd_form_of(e->gang, inst)->settled && hd_form_of(e->gang, offset)->slope == HD_SLOPE_ONE &&
        e->gang->has_rows)
        hd_text_add(&e->body, filled(e, " if (interior) __builtin_prefetch((ptr)(($T *)$0 + $1) + 1280);",
                                     value->type, operands));
    hd_text_format(&e->body, " if (%s__builtin_expect(%s, 1)) %s; else",
                   hd_form_of(e->gang, inst)->settled ? "interior || " : "", hd_guard_text(e, inst),
                   filled(e, template, value->type, operands));
    emit_each_lane(e, inst);
}

static void emit_vector(hd_emitter *e, const hd_inst *inst)
{
    const char *operands[3];
    for (int i = 0; i < inst->count; i++)
        operands[i] = hd_vector_text(e, inst->args[i]);
    hd_text_format(&e->body, " %s = ", hd_vector_text(e, inst));
    hd_emit_template(e, &e->body, template_of(e->arena, inst),
                     (hd_filling){inst->args[0]->type, inst->type, .operands = operands});
    hd_text_add(&e->body, ";");
}

void hd_emit_gang_inst(hd_emitter *e, const hd_inst *inst)
{
    const hd_form *form = hd_form_of(e->gang, inst);
    bool accesses = hd_ops[inst->op].rule == HD_ACCESS && inst->op != HD_OP_ADDRESS;
    if (!form->varies) {
        hd_text_add(&e->body, accesses && !inst->proved ? " lane = __builtin_ctz(on);" : "");
        hd_emit_inst(e, inst);
        return;
    }
    if (form->slope != HD_UNEVEN)
        hd_emit_slope(e, inst);
    if (hd_is_even(form) || (!form->held && !hd_has(inst, HD_ACTS)))
        return;
    if (hd_is_keepsake(inst))
        hd_emit_blend(e, hd_vector_text(e, inst), inst->args[0]);
    else if (!hd_has_vector_form(e->gang, inst))
        emit_each_lane(e, inst);
    else
        (accesses ? emit_access : emit_vector)(e, inst);
}
