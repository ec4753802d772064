/* The table of derivatives. Complex numbers, vectors and the library's functions are all made of these.
 *
 * At a kink the derivative is the mean of the two sides', so max(x, y) gives each half of a tie. And a
 * gradient of 0 stays 0 where the derivative is infinite, so a value that a thread computes but does not use,
 * such as `1 / r` before `if r > 0`, gives no NaN.
 */
#include "compiler/grad/reverse.h"
#include "compiler/ir/libdevice.h"

#include <ctype.h>
#include <string.h>

/* `names` are those of the IR's operations and of libdevice's functions. `partials` has the derivative by
 * each operand, with semicolons between them. The operands are x, y and z, and the result is r. */
typedef struct {
    const char *names, *partials;
} derivative;

#define PI "3.141592653589793"
#define LN2 "0.6931471805599453"
#define LN10 "2.302585092994046"
#define HALF_ROOT_PI "0.886226925452758"
#define ROOT_TWO_PI "2.506628274631000"

/* clang-format off */
static const derivative table[] = {
    {"convert from_half to_half from_bfloat to_bfloat double2float fraction", "1"},
    {"floor ceil trunc round rint nearbyint logb", "0"},
    {"floor_divide quotient round_digits", "0; 0"},
    {"nextafter",     "1; 0"},
    {"negate",        "-1"},
    {"add",           "1; 1"},
    {"subtract sub",  "1; -1"},
    {"multiply mul",  "y; x"},
    {"fma",           "y; x; 1"},
    {"divide div fdivide", "1 / y; -r * (1 / y)"},
    {"rcp",           "-r * r"},
    {"modulo rest fmod remainder", "1; -round((x - r) / y)"},
    {"abs fabs",      "select(0 < x, 1, select(x < 0, -1, 0))"},
    {"copysign",      "select(x == 0, 0, copysign(1, x) * copysign(1, y)); 0"},
    {"min max fmin fmax", "select(r == x, select(r == y, 0.5, 1), 0); select(r == y, select(r == x, 0.5, 1), 0)"},
    {"fdim",          "select(y < x, 1, select(x == y, 0.5, 0)); -select(y < x, 1, select(x == y, 0.5, 0))"},
    {"saturate",      "select(r == x, select(r * (1 - r) == 0, 0.5, 1), 0)"},
    {"ldexp scalbn",  "ldexp(1, y)"},
    {"mantissa",      "select(x == 0, 1, r / x)"},
    {"degrees",       "180 / " PI},
    {"radians",       PI " / 180"},

    {"sqrt",          "0.5 / r"},
    {"norm",          "select(r == 0, 0, 0.5 / r)"}, /* the root of a sum of squares */
    {"rsqrt",         "-0.5 * r / x"},
    {"cbrt",          "1 / (3 * r * r)"},
    {"rcbrt",         "-r / (3 * x)"},
    {"hypot",         "select(r == 0, 0, x / r); select(r == 0, 0, y / r)"},
    {"power pow",     "select(y == 0, 0, y * power(x, y - 1)); select(r == 0, 0, r * log(x))"},
    {"integer_power powi", "select(y == 0, 0, y * integer_power(x, y - 1))"},
    {"exp",           "r"},
    {"exp2",          LN2 " * r"},
    {"exp10",         LN10 " * r"},
    {"expm1",         "exp(x)"},
    {"log",           "1 / x"},
    {"log2",          "1 / (" LN2 " * x)"},
    {"log10",         "1 / (" LN10 " * x)"},
    {"log1p",         "1 / (1 + x)"},

    {"sin",           "cos(x)"},
    {"cos",           "-sin(x)"},
    {"tan",           "1 + r * r"},
    {"sinpi",         PI " * cospi(x)"},
    {"cospi",         "-" PI " * sinpi(x)"},
    {"asin",          "1 / sqrt((1 - x) * (1 + x))"},
    {"acos",          "-1 / sqrt((1 - x) * (1 + x))"},
    {"atan",          "1 / (1 + x * x)"},
    {"atan2",         "select(y == 0, 0, y / hypot(x, y) / hypot(x, y));"
                      "select(x == 0, 0, -x / hypot(x, y) / hypot(x, y))"},
    {"sinh",          "cosh(x)"},
    {"cosh",          "sinh(x)"},
    {"tanh",          "1 - r * r"},
    {"asinh",         "1 / hypot(x, 1)"},
    {"acosh",         "1 / (sqrt(x - 1) * sqrt(x + 1))"},
    {"atanh",         "1 / ((1 - x) * (1 + x))"},

    {"erf",           "exp(-x * x) / " HALF_ROOT_PI},
    {"erfc",          "-exp(-x * x) / " HALF_ROOT_PI},
    {"erfcx",         "2 * x * r - 1 / " HALF_ROOT_PI},
    {"erfinv",        HALF_ROOT_PI " * exp(r * r)"},
    {"erfcinv",       "-" HALF_ROOT_PI " * exp(r * r)"},
    {"normcdf",       "exp(-0.5 * x * x) / " ROOT_TWO_PI},
    {"normcdfinv",    ROOT_TWO_PI " * exp(0.5 * r * r)"},
    {"gamma tgamma",  "r * digamma(x)"},
    {"lgamma",        "digamma(x)"},
    {"j0",            "-j1(x)"},
    {"y0",            "-y1(x)"},
    {"j1",            "0.5 * (j0(x) - jn(2, x))"},
    {"y1",            "0.5 * (y0(x) - yn(2, x))"},
    {"jn",            "0; select(x == 0, -j1(y), 0.5 * (jn(x - 1, y) - jn(x + 1, y)))"},
    {"yn",            "0; select(x == 0, -y1(y), 0.5 * (yn(x - 1, y) - yn(x + 1, y)))"},
};
/* clang-format on */

static const derivative *find_row(hd_arena *arena, const char *name, size_t length)
{
    char *word = hd_format(arena, " %.*s ", (int)length, name);
    for (char *at = word; *at; at++)
        *at = (char)tolower(*at);
    for (const derivative *row = table; row < table + HD_COUNT(table); row++)
        if (strstr(hd_format(arena, " %s ", row->names), word))
            return row;
    return NULL;
}

/* libdevice's names say more than the function: fast_sinf, dmul_rz. */
static const derivative *find_in_libdevice(hd_arena *arena, const char *name)
{
    name += strncmp(name, "fast_", strlen("fast_")) == 0 ? strlen("fast_") : 0;
    size_t length = strcspn(name, "_");
    const derivative *row = find_row(arena, name, length);
    row = row || name[length - 1] != 'f' ? row : find_row(arena, name, length - 1);
    return row || !name[length] ? row : find_row(arena, name + 1, length - 1);
}

bool hd_is_bit_cast(const hd_inst *inst)
{
    const char *name = inst->op == HD_OP_LIBDEVICE ? ((const hd_libdevice_function *)inst->data)->name : "";
    return inst->op == HD_OP_REINTERPRET || strstr(name, "_as_") || strstr(name, "half") ||
           strstr(name, "hiint") || strstr(name, "loint");
}

static bool are_same(const hd_inst *a, const hd_inst *b)
{
    return a == b || (a->op == HD_OP_LOAD && b->op == HD_OP_LOAD && hd_base(a) == hd_base(b) &&
                      hd_offset(a) == hd_offset(b));
}

/* `around` is the phi that the search has come through, or NULL. */
static bool is_sum_of_squares(const hd_inst *value, const hd_inst *around, int depth)
{
    hd_inst *const *args = value->args;
    bool all = depth > 0;
    switch (value->op) {
    case HD_OP_CONST: return hd_bits_to_real(value->type, value->bits) == 0;
    case HD_OP_MULTIPLY: return are_same(args[0], args[1]);
    case HD_OP_FMA: return all && are_same(args[0], args[1]) && is_sum_of_squares(args[2], around, depth - 1);
    case HD_OP_POWER:
    case HD_OP_INTEGER_POWER:
        return hd_is_const(args[1]) &&
               hd_bits_convert(args[1]->type, HD_F64, args[1]->bits) == hd_bits_of_real(HD_F64, 2);
    case HD_OP_PHI:
    case HD_OP_ADD:
    case HD_OP_CONVERT:
        for (int i = 0; all && value != around && i < value->count; i++)
            all = hd_is_float(args[i]->type) &&
                  (value->op == HD_OP_PHI
                       ? is_sum_of_squares(args[i], value->block->is_header ? value : around, depth / 2)
                       : is_sum_of_squares(args[i], around, depth - 1));
        return all || value == around;
    default: return false;
    }
}

static const derivative *find_derivative(hd_arena *arena, const hd_inst *old)
{
    enum { DEEPEST_SUM = 20 };
    if (old->op == HD_OP_LIBDEVICE)
        return find_in_libdevice(arena, ((const hd_libdevice_function *)old->data)->name);
    const char *name = old->op == HD_OP_SQRT && is_sum_of_squares(old->args[0], NULL, DEEPEST_SUM)
                           ? "norm"
                           : hd_ops[old->op].name;
    return find_row(arena, name, strlen(name));
}

/* What comes straight from the user's data is taken to be finite, as long as the thread does use it. That
 * leaves the products in a matrix's loop as they are. */
static bool may_spoil_zero(const hd_reverser *r, const hd_inst *old, const hd_inst *partial)
{
    while (partial->op == HD_OP_CONVERT || partial->op == HD_OP_NEGATE || partial->op == HD_OP_FROM_HALF)
        partial = partial->args[0];
    if (hd_is_const(partial)) {
        double value = hd_bits_to_real(partial->type, partial->bits);
        return hd_is_float(partial->type) && value - value != 0;
    }
    bool is_given = partial->op == HD_OP_PARAM || partial->op == HD_OP_LOAD;
    return hd_is_float(partial->type) && (!is_given || r->may_be_unused[old->id]);
}

static void pass_to_operand(hd_reverser *r, const hd_inst *old, int operand, hd_inst *adjoint,
                            const char *formula)
{
    hd_function *f = r->f;
    hd_inst *partial = hd_evaluate_formula(r, old, formula), *zero = hd_real(f, adjoint->type, 0);
    r->may_be_unused[old->args[operand]->id] |= r->may_be_unused[old->id] || partial->op == HD_OP_SELECT;
    if (may_spoil_zero(r, old, partial)) {
        hd_inst *is_moot = hd_op2(f, HD_OP_EQUAL, adjoint, zero);
        if (r->survey->launch.is_inlined) /* an adjoint of 0 may have a derivative that is not */
            is_moot = hd_op2(f, HD_OP_AND, is_moot, hd_op1(f, HD_OP_NOT, hd_op1(f, HD_OP_ISFINITE, partial)));
        partial = hd_select(f, is_moot, zero, partial);
    }
    if (partial == hd_real(f, adjoint->type, -1))
        hd_add_to_adjoint(r, old->args[operand], hd_op1(f, HD_OP_NEGATE, adjoint), NULL);
    else if (partial != zero)
        hd_add_to_adjoint(r, old->args[operand], adjoint,
                          partial == hd_real(f, adjoint->type, 1) ? NULL : partial);
}

static void reverse_select(hd_reverser *r, const hd_inst *old, hd_inst *adjoint)
{
    hd_inst *condition = hd_forward(r, old->args[0]), *zero = hd_real(r->f, adjoint->type, 0);
    r->may_be_unused[old->args[1]->id] = r->may_be_unused[old->args[2]->id] = true;
    hd_add_to_adjoint(r, old->args[1], hd_select(r->f, condition, adjoint, zero), NULL);
    hd_add_to_adjoint(r, old->args[2], hd_select(r->f, condition, zero, adjoint), NULL);
}

void hd_reverse_arithmetic(hd_reverser *r, const hd_inst *old, hd_inst *adjoint)
{
    if (old->op == HD_OP_SELECT) {
        reverse_select(r, old, adjoint);
        return;
    }
    if (hd_reverse_shuffled(r, old, adjoint))
        return;
    const derivative *row = find_derivative(r->arena, old);
    const char *formula = row ? row->partials : NULL;
    for (int i = 0; i < old->count; i++) {
        if (r->active[old->args[i]->id] && !hd_is_float(old->args[i]->type))
            hd_add_to_adjoint(r, old->args[i], adjoint, NULL);
        else if (r->active[old->args[i]->id] && formula)
            pass_to_operand(r, old, i, adjoint, formula);
        else if (r->active[old->args[i]->id])
            hd_refuse_gradient(r, old, "this operation", "give its function heddle.custom_gradient");
        formula = formula && strchr(formula, ';') ? strchr(formula, ';') + 1 : NULL;
    }
}
