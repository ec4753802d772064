/* Complex numbers, with numba's types. What needs branches is in the library. */
#include "compiler/lower/lower.h"

hd_value hd_complex(hd_lowering *l, const hd_type *type, hd_inst *real, hd_inst *imaginary)
{
    hd_inst *parts[] = {hd_convert(l->f, real, type->scalar), hd_convert(l->f, imaginary, type->scalar)};
    return (hd_value){type, hd_copy(l->arena, parts, sizeof parts)};
}

static hd_inst *product(hd_lowering *l, hd_inst *a, hd_inst *b)
{
    return hd_op2(l->f, HD_OP_MULTIPLY, a, b);
}

hd_value hd_complex_binary(hd_lowering *l, hd_operator op, hd_value a, hd_value b)
{
    hd_function *f = l->f;
    const hd_type *type =
        hd_complex_holding(hd_number_type(hd_scalar_arithmetic(a.type->scalar, b.type->scalar)));
    hd_value pair[] = {hd_cast(l, a, type), hd_cast(l, b, type)};
    hd_inst **x = pair[0].parts, **y = pair[1].parts;
    switch (op) {
    case HD_PY_ADD:
    case HD_PY_SUBTRACT: {
        hd_op each = op == HD_PY_ADD ? HD_OP_ADD : HD_OP_SUBTRACT;
        hd_inst *real = hd_op2(f, each, x[0], y[0]);
        return hd_complex(l, type, real, hd_op2(f, each, x[1], y[1]));
    }
    case HD_PY_MULTIPLY: {
        hd_inst *terms[4];
        for (int i = 0; i < HD_COUNT(terms); i++)
            terms[i] = product(l, x[i / 2], y[i % 2]);
        hd_inst *real = hd_op2(f, HD_OP_SUBTRACT, terms[0], terms[3]);
        return hd_complex(l, type, real, hd_op2(f, HD_OP_ADD, terms[1], terms[2]));
    }
    case HD_PY_DIVIDE:
        if (l->frame->debug && !l->frame->code->internal)
            hd_raise_if(l, hd_op1(f, HD_OP_NOT, hd_truth(l, pair[1])), "ZeroDivisionError",
                        "complex division by zero");
        return hd_call_library(l, "cmath._divide", 2, pair);
    case HD_PY_POWER: return hd_call_library(l, "cmath._power", 2, pair);
    case HD_PY_EQUAL:
    case HD_PY_NOT_EQUAL: {
        hd_inst *same = hd_op2(f, HD_OP_EQUAL, x[0], y[0]);
        same = hd_op2(f, HD_OP_AND, same, hd_op2(f, HD_OP_EQUAL, x[1], y[1]));
        return hd_number(l, op == HD_PY_EQUAL ? same : hd_op1(f, HD_OP_NOT, same));
    }
    default: return (hd_value){0};
    }
}

static hd_value lower_complex(hd_lowering *l, hd_builtin_call call)
{
    hd_value first = call.count ? hd_present(l, call.args[0]) : hd_number(l, hd_index(l, 0));
    if (call.count == 1 && first.type->kind == HD_COMPLEX)
        return hd_cast(l, first, hd_complex_type(HD_F64));
    hd_inst *real = hd_need_number(l, first, "a complex number's real part");
    hd_inst *imaginary = call.count == 2
                             ? hd_need_number(l, call.args[1], "a complex number's imaginary part")
                             : hd_integer(l->f, real->type, 0);
    bool single = real->type == HD_F32 && imaginary->type == HD_F32;
    return hd_complex(l, hd_complex_type(single ? HD_F32 : HD_F64), real, imaginary);
}

static hd_value lower_conjugate(hd_lowering *l, hd_builtin_call call)
{
    hd_value z = call.args[0];
    if (z.type->kind != HD_COMPLEX)
        return z;
    return hd_complex(l, z.type, z.parts[0], hd_op1(l->f, HD_OP_NEGATE, z.parts[1]));
}

const hd_builtin hd_complex_builtins[] = {
    {"complex", 0, 2, .lower = lower_complex, .keywords = {"real", "imag"}},
    {"number.conj", 1, 1, .lower = lower_conjugate},
    {"number.conjugate", 1, 1, .lower = lower_conjugate},
    {0},
};
