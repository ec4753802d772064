/* The formulas in the table of derivatives. They have numbers, `+ - * /`, `<` and `==`, brackets, and calls
 * of any operation of the IR or function of libdevice. Integer operands are taken as floats. */
#include "compiler/grad/reverse.h"
#include "compiler/ir/libdevice.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { MOST_OPERANDS = 3 };

typedef struct {
    const hd_reverser *r;
    const hd_inst *old;
    hd_scalar type;
    const char *at;
} parser;

static hd_inst *parse_comparison(parser *p);

static bool take(parser *p, const char *token)
{
    p->at += strspn(p->at, " ");
    bool found = strncmp(p->at, token, strlen(token)) == 0;
    p->at += found ? strlen(token) : 0;
    return found;
}

/* strtod would go by the process's locale. */
static hd_inst *parse_number(parser *p)
{
    double digits = 0, scale = 1;
    for (bool is_fraction = false; isdigit(*p->at) || *p->at == '.'; p->at++) {
        scale *= is_fraction ? 10 : 1;
        is_fraction |= *p->at == '.';
        digits = *p->at == '.' ? digits : 10 * digits + (*p->at - '0');
    }
    return hd_real(p->r->f, p->type, digits / scale);
}

static hd_inst *call(const parser *p, const char *name, int count, hd_inst **args)
{
    hd_function *f = p->r->f;
    hd_inst model = {.type = p->type, .count = count, .args = args};
    while (model.op < HD_OP_COUNT && strcasecmp(hd_ops[model.op].name, name) != 0)
        model.op++;
    if (model.op == HD_OP_LDEXP || model.op == HD_OP_INTEGER_POWER)
        args[1] = hd_convert(f, args[1], p->old->args[1]->type);
    if (model.op < HD_OP_COUNT)
        return hd_add(f, model);
    const hd_libdevice_function *function = hd_libdevice;
    while (strcmp(function->name, p->type == HD_F32 ? hd_format(f->arena, "%sf", name) : name) != 0)
        function++;
    for (int i = 0; i < count; i++)
        args[i] = hd_convert(f, args[i], hd_signature_scalar(function->signature[1 + i]));
    model.op = HD_OP_LIBDEVICE;
    model.data = function;
    return hd_add(f, model);
}

static hd_inst *parse_factor(parser *p)
{
    hd_function *f = p->r->f;
    if (take(p, "-"))
        return hd_op1(f, HD_OP_NEGATE, parse_factor(p));
    if (isdigit(*p->at))
        return parse_number(p);
    int length = (int)strcspn(p->at, " +-*/<=(),;"), count = 0;
    const char *name = hd_format(f->arena, "%.*s", length, p->at);
    p->at += length;
    if (length == 1)
        return hd_convert(f, hd_forward(p->r, *name == 'r' ? p->old : p->old->args[*name - 'x']), p->type);
    hd_inst *args[MOST_OPERANDS] = {0};
    take(p, "(");
    do
        args[count++] = parse_comparison(p);
    while (count < MOST_OPERANDS && take(p, ","));
    take(p, ")");
    return length ? call(p, name, count, args) : args[0];
}

static hd_inst *parse_product(parser *p)
{
    hd_inst *value = parse_factor(p);
    for (bool divides; (divides = take(p, "/")) || take(p, "*");)
        value = hd_op2(p->r->f, divides ? HD_OP_DIVIDE : HD_OP_MULTIPLY, value, parse_factor(p));
    return value;
}

static hd_inst *parse_sum(parser *p)
{
    hd_inst *value = parse_product(p);
    for (bool subtracts; (subtracts = take(p, "-")) || take(p, "+");)
        value = hd_op2(p->r->f, subtracts ? HD_OP_SUBTRACT : HD_OP_ADD, value, parse_product(p));
    return value;
}

static hd_inst *parse_comparison(parser *p)
{
    hd_inst *value = parse_sum(p);
    bool less = take(p, "<");
    return less || take(p, "==") ? hd_op2(p->r->f, less ? HD_OP_LESS : HD_OP_EQUAL, value, parse_sum(p))
                                 : value;
}

hd_inst *hd_evaluate_formula(const hd_reverser *r, const hd_inst *old, const char *text)
{
    return parse_comparison(&(parser){r, old, hd_adjoint_type(old->type), text});
}
