/* Warp's arithmetic: that of C, on 32-bit literals, in the operands' own type. Only `//` rounds down.
 *
 * Warp refuses operands of two types. Here a literal takes the other's type, and otherwise the wider one
 * wins.
 */
#include "compiler/lower/warp/warp.h"

#include <string.h>

enum { WARPS_AXES = 4 };
static const hd_value nothing = {0};

static hd_inst *narrowed_literal(hd_lowering *l, hd_inst *exact)
{
    hd_inst *literal = hd_convert(l->f, exact, hd_is_float(exact->type) ? HD_F32 : HD_I32);
    literal = hd_copy(l->arena, literal, sizeof *literal); /* equal constants are otherwise one instruction */
    literal->exact = exact;
    return literal;
}

static hd_value renamed_builtin(hd_lowering *l, hd_value builtin)
{
    static const char *const replaced[] = {"abs", "len", "max", "min", "pow", "print", "round"};
    const char *name = builtin.type->text;
    if (strcmp(name, "int") == 0 || strcmp(name, "float") == 0)
        return (hd_value){.type = hd_dtype_type(l->arena, hd_number_type(name[0] == 'i' ? HD_I32 : HD_F32))};
    for (int i = 0; i < HD_COUNT(replaced); i++)
        if (strcmp(name, replaced[i]) == 0)
            builtin.type = hd_static_type(l->arena, HD_BUILTIN, hd_format(l->arena, "warp.%s", name), NULL);
    return builtin;
}

hd_value hd_warp_literal(hd_lowering *l, hd_value value)
{
    const hd_type *type = value.type;
    if (type->kind == HD_NUMBER && hd_is_python_number(type))
        return hd_number(l, narrowed_literal(l, value.parts[0]));
    if (type->kind == HD_BUILTIN)
        return renamed_builtin(l, value);
    if (!hd_is_compound(type) || hd_is_warp_value(type))
        return value;
    hd_value *items = hd_items(l, value);
    for (int i = 0; i < type->count; i++)
        items[i] = hd_warp_literal(l, items[i]);
    return hd_compound_as(l, type, items);
}

/* As in C, but that narrow integers stay narrow. */
static hd_scalar wider(hd_scalar a, hd_scalar b)
{
    if (hd_is_float(a) != hd_is_float(b))
        return hd_is_float(a) ? a : b;
    if (hd_is_float(a) || hd_scalars[a].size == hd_scalars[b].size)
        return hd_is_float(a) ? hd_scalar_join(a, b) : a > b ? a : b;
    return hd_scalars[a].size > hd_scalars[b].size ? a : b;
}

static bool gives_way(const hd_inst *literal, const hd_inst *other)
{
    return literal->exact && other->type != HD_BOOL &&
           (hd_is_float(other->type) || !hd_is_float(literal->type));
}

hd_scalar hd_warp_common_type(const hd_inst *a, const hd_inst *b)
{
    return gives_way(a, b) ? b->type : gives_way(b, a) ? a->type : wider(a->type, b->type);
}

hd_inst *hd_warp_compute(hd_lowering *l, hd_op op, hd_inst *a, hd_inst *b)
{
    hd_scalar type = hd_warp_common_type(a, b);
    if (type == HD_BOOL && op != HD_OP_AND && op != HD_OP_OR && op != HD_OP_XOR)
        type = HD_I32;
    if (hd_is_unsigned(type) && (op == HD_OP_QUOTIENT || op == HD_OP_REST))
        op = op == HD_OP_QUOTIENT ? HD_OP_FLOOR_DIVIDE : HD_OP_MODULO;
    return hd_compute(l, op, type, hd_convert(l->f, hd_exact(a), type), hd_convert(l->f, hd_exact(b), type));
}

/* Warp does compare two types, and leaves that to C. */
static hd_inst *compare(hd_lowering *l, hd_op op, hd_inst *a, hd_inst *b)
{
    hd_scalar type = wider(a->type, b->type);
    return hd_compute(l, op, hd_is_half(type) ? HD_F32 : wider(type, HD_I32), a, b);
}

static hd_inst *power(hd_lowering *l, hd_inst *base, hd_inst *exponent)
{
    bool whole = !hd_is_float(exponent->type);
    if (!whole && hd_is_const(exponent) && hd_bits_to_real(exponent->type, exponent->bits) == 2)
        return hd_compute(l, HD_OP_MULTIPLY, hd_warp_common_type(base, exponent), base, base);
    return whole ? hd_convert(l->f, hd_power(l, base, exponent), hd_warp_common_type(base, exponent))
                 : hd_warp_compute(l, HD_OP_POWER, base, exponent);
}

/* NULL leaves the error to numba's dialect. */
static hd_inst *on_numbers(hd_lowering *l, hd_operator op, hd_inst *a, hd_inst *b)
{
    bool real = hd_is_float(a->type) || hd_is_float(b->type);
    switch (op) {
    case HD_PY_ADD: return hd_warp_compute(l, HD_OP_ADD, a, b);
    case HD_PY_SUBTRACT: return hd_warp_compute(l, HD_OP_SUBTRACT, a, b);
    case HD_PY_MULTIPLY: return hd_warp_compute(l, HD_OP_MULTIPLY, a, b);
    case HD_PY_DIVIDE: return hd_warp_compute(l, real ? HD_OP_DIVIDE : HD_OP_QUOTIENT, a, b);
    case HD_PY_FLOOR_DIVIDE: {
        hd_inst *quotient = hd_warp_compute(l, real ? HD_OP_DIVIDE : HD_OP_FLOOR_DIVIDE, a, b);
        return real ? hd_compute(l, HD_OP_FLOOR, quotient->type, quotient, NULL) : quotient;
    }
    case HD_PY_MODULO: return hd_warp_compute(l, real ? HD_OP_FMOD : HD_OP_REST, a, b);
    case HD_PY_POWER: return power(l, a, b);
    case HD_PY_AND: return real ? NULL : hd_warp_compute(l, HD_OP_AND, a, b);
    case HD_PY_OR: return real ? NULL : hd_warp_compute(l, HD_OP_OR, a, b);
    case HD_PY_XOR: return real ? NULL : hd_warp_compute(l, HD_OP_XOR, a, b);
    case HD_PY_SHIFT_LEFT: return real ? NULL : hd_warp_compute(l, HD_OP_SHIFT_LEFT, a, b);
    case HD_PY_SHIFT_RIGHT: return real ? NULL : hd_warp_compute(l, HD_OP_SHIFT_RIGHT, a, b);
    case HD_PY_LESS: return compare(l, HD_OP_LESS, a, b);
    case HD_PY_LESS_EQUAL: return compare(l, HD_OP_LESS_EQUAL, a, b);
    case HD_PY_GREATER: return compare(l, HD_OP_LESS, b, a);
    case HD_PY_GREATER_EQUAL: return compare(l, HD_OP_LESS_EQUAL, b, a);
    case HD_PY_EQUAL: return compare(l, HD_OP_EQUAL, a, b);
    case HD_PY_NOT_EQUAL: return compare(l, HD_OP_NOT_EQUAL, a, b);
    default: return NULL;
    }
}

static hd_inst *on_number(hd_lowering *l, hd_operator op, hd_inst *a)
{
    if (op == HD_PY_MINUS && a->exact)
        return narrowed_literal(l, hd_op1(l->f, HD_OP_NEGATE, a->exact));
    if (op == HD_PY_MINUS)
        return hd_compute(l, HD_OP_NEGATE, a->type == HD_BOOL ? HD_I32 : a->type, a, NULL);
    if (op == HD_PY_INVERT && hd_is_integer(a->type))
        return hd_compute(l, HD_OP_XOR, a->type, a, hd_integer(l->f, a->type, -1));
    return op == HD_PY_PLUS ? a : NULL;
}

/* An operator on Warp's values is a function: the library's, or for a struct the program's own. */
static hd_value on_values(hd_lowering *l, hd_operator op, int count, const hd_value *args)
{
    /* clang-format off */
    static const char *const names[HD_PY_NOT + 1] = {
        [HD_PY_ADD] = "add", [HD_PY_SUBTRACT] = "sub", [HD_PY_MULTIPLY] = "mul", [HD_PY_MATMUL] = "mul",
        [HD_PY_DIVIDE] = "div", [HD_PY_MODULO] = "mod", [HD_PY_AND] = "bit_and", [HD_PY_OR] = "bit_or",
        [HD_PY_XOR] = "bit_xor", [HD_PY_SHIFT_LEFT] = "lshift", [HD_PY_SHIFT_RIGHT] = "rshift",
        [HD_PY_EQUAL] = "equal", [HD_PY_NOT_EQUAL] = "unequal", [HD_PY_PLUS] = "pos", [HD_PY_MINUS] = "neg",
        [HD_PY_INVERT] = "invert"};
    /* clang-format on */
    if (!names[op])
        return nothing;
    if (args[0].type->kind != HD_STRUCT && args[count - 1].type->kind != HD_STRUCT)
        return hd_call_library(l, hd_format(l->arena, "warp.%s", names[op]), count, args);
    hd_literal own = l->host->name(l->host, l->frame->code, &(hd_step){HD_STEP_GLOBAL, .name = names[op]});
    return own.type ? hd_call(l, hd_from_literal(l, own), count, args, NULL) : nothing;
}

static hd_value apply_operator(hd_lowering *l, hd_operator op, int count, const hd_value *args)
{
    if (hd_is_warp_value(args[0].type) || hd_is_warp_value(args[count - 1].type))
        return on_values(l, op, count, args);
    if (!l->frame->code->warp)
        return nothing;
    hd_value a = args[0], b = args[count - 1];
    a = a.type->kind == HD_INT_ENUM && op != HD_PY_IS ? hd_item(a, 0) : a;
    b = b.type->kind == HD_INT_ENUM && op != HD_PY_IS ? hd_item(b, 0) : b;
    if (a.type->kind != HD_NUMBER || b.type->kind != HD_NUMBER)
        return nothing;
    hd_inst *result = count == 1 ? on_number(l, op, a.parts[0]) : on_numbers(l, op, a.parts[0], b.parts[0]);
    return result ? hd_number(l, result) : nothing;
}

/* An array's lengths are int32. Warp's shapes have four, and end in zeros, which only an index can tell. */
static hd_value array_attribute(hd_lowering *l, hd_value array, const char *name)
{
    hd_value found = hd_get_attribute(l, array, name);
    if (found.type->kind == HD_NUMBER)
        return hd_cast(l, found, hd_number_type(HD_I32));
    if (found.type->kind != HD_TUPLE)
        return found;
    const hd_step *next = l->step + 1;
    bool padded = found.type->count < WARPS_AXES && next->kind == HD_STEP_CONSTANT &&
                  next->literal.type->scalar == HD_I64 && next->literal.bits[0] < WARPS_AXES &&
                  next[1].kind == HD_STEP_GET_ITEM;
    int count = padded ? WARPS_AXES : found.type->count;
    hd_value *items = HD_NEW(l->arena, hd_value, count);
    for (int i = 0; i < count; i++)
        items[i] =
            i < found.type->count ? hd_cast(l, hd_item(found, i), hd_number_type(HD_I32)) : hd_int32(l, 0);
    return hd_compound(l, HD_TUPLE, count, items);
}

static hd_value value_member(hd_lowering *l, hd_value value, hd_value key)
{
    const hd_type *type = value.type;
    const char *name = type->kind == HD_SHAPED && key.type->kind == HD_STRING ? key.type->text : "";
    if (strcmp(name, "dtype") == 0)
        return (hd_value){.type = hd_dtype_type(l->arena, type->element)};
    if (strcmp(name, "length") == 0)
        return hd_int32(l, type->count);
    if (strcmp(name, "shape") == 0)
        return hd_compound(l, HD_TUPLE, 1 + hd_is_matrix(type),
                           (hd_value[]){hd_int32(l, hd_rows_of(type)), hd_int32(l, type->size)});
    hd_pick pick = hd_pick_within(l, hd_pick_all(l, type), key);
    return pick.type ? hd_picked(l, value, pick) : nothing;
}

hd_value hd_matrix_rows(hd_lowering *l, hd_value value)
{
    if (!hd_is_matrix(value.type))
        return value;
    hd_value *rows = HD_NEW(l->arena, hd_value, hd_rows_of(value.type));
    for (int i = 0; i < hd_rows_of(value.type); i++)
        rows[i] = value_member(l, value, hd_int32(l, i));
    return hd_compound(l, HD_TUPLE, hd_rows_of(value.type), rows);
}

/* Whether the step uses what an optional holds. A program's own function may ask if it holds anything. */
static bool needs_values(hd_lowering *l, const hd_step *step, const hd_value *args)
{
    switch (step->kind) {
    case HD_STEP_UNARY:
    case HD_STEP_BINARY:
        return step->arg != HD_PY_IS && step->arg != HD_PY_NOT && args[0].type->kind != HD_NONE &&
               (step->kind == HD_STEP_UNARY || args[1].type->kind != HD_NONE);
    case HD_STEP_CALL: {
        const hd_type *callee = args[args[0].type->kind == HD_NO_SELF].type;
        return callee->kind == HD_FUNCTION ? hd_read_callee(l, callee->handle).code->internal
                                           : callee->kind == HD_DTYPE || callee->kind == HD_BUILTIN;
    }
    case HD_STEP_ATTRIBUTE:
    case HD_STEP_GET_ITEM:
    case HD_STEP_SET_ITEM:
    case HD_STEP_SET_FIELD:
    case HD_STEP_UNPACK: return true;
    default: return false;
    }
}

/* A function that may run off its end, as after `if` and `elif`, gives an optional. Warp has only the value.
 */
static hd_value on_present_values(hd_lowering *l, const hd_step *step, int count, const hd_value *args)
{
    hd_value *values = NULL;
    for (int i = 0; i < count; i++) {
        if (args[i].type->kind != HD_OPTIONAL ||
            !(l->frame->code->warp || hd_is_warp_value(hd_item(args[i], 1).type)) ||
            !needs_values(l, step, args))
            continue;
        values = values ? values : hd_copy(l->arena, args, (size_t)count * sizeof *args);
        values[i] = hd_present(l, args[i]);
    }
    l->is_reported = values != NULL;
    return values ? hd_lower_step(l, step, count, values) : nothing;
}

hd_value hd_warp_step(hd_lowering *l, const hd_step *step, int count, const hd_value *args)
{
    bool is_reported = l->is_reported;
    l->is_reported = false;
    if (!is_reported && l->frame->code->warp && !l->frame->code->internal &&
        (step->kind == HD_STEP_CALL || l->verifies_floats))
        return hd_lower_with_reports(l, step, count, args);
    hd_value result = on_present_values(l, step, count, args);
    if (result.type)
        return result;
    switch (step->kind) {
    case HD_STEP_UNARY:
    case HD_STEP_BINARY: return apply_operator(l, (hd_operator)step->arg, count, args);
    case HD_STEP_GET_ITEM:
        return args[0].type->kind == HD_SHAPED ? value_member(l, args[0], args[1]) : nothing;
    case HD_STEP_ATTRIBUTE:
        if (args[0].type->kind == HD_DTYPE && args[0].type->element->element &&
            strcmp(step->name, "dtype") == 0)
            return (hd_value){.type = hd_dtype_type(l->arena, args[0].type->element->element)};
        if (args[0].type->kind == HD_ARRAY && l->frame->code->warp)
            return array_attribute(l, args[0], step->name);
        return hd_is_warp_value(args[0].type) ? value_member(l, args[0], hd_string(l, step->name)) : nothing;
    case HD_STEP_SET_ITEM:
    case HD_STEP_SET_FIELD: return hd_warp_assign(l, args) ? (hd_value){.type = &hd_none_type} : nothing;
    case HD_STEP_UNPACK:
        return hd_is_matrix(args[0].type) ? hd_unpack(l, hd_matrix_rows(l, args[0]), step->arg) : nothing;
    case HD_STEP_REBIND: return hd_rebind(l, args[0]);
    default: return nothing;
    }
}
