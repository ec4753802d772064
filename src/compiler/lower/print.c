/* `print`, in numba's formats. */
#include "compiler/lower/lower.h"

#include "base/text.h"

#include <string.h>

/* What one call of a GPU's printf takes. A longer line is printed in several. */
enum { MOST_VALUES = 32 };

typedef struct {
    hd_lowering *l;
    hd_text format;
    hd_insts values;
} line;

static void flush(line *out)
{
    hd_add(out->l->f, (hd_inst){.op = HD_OP_PRINT,
                                .type = HD_VOID,
                                .count = out->values.count,
                                .args = out->values.at,
                                .text = hd_text_string(&out->format)});
    *out = (line){out->l, {.arena = out->l->arena}, {0}};
}

static void add_text(line *out, const char *text)
{
    for (; *text; text++)
        hd_text_add_bytes(&out->format, *text == '%' ? "%%" : text, *text == '%' ? 2 : 1);
}

static void add_field(line *out, const char *format, hd_inst *number, hd_scalar type)
{
    if (out->values.count == MOST_VALUES)
        flush(out);
    hd_text_add(&out->format, format);
    HD_PUSH(out->l->arena, out->values, hd_convert(out->l->f, number, type));
}

static void add_number(line *out, hd_inst *number)
{
    if (number->type == HD_BOOL)
        add_field(out, "%s", number, HD_BOOL);
    else if (hd_is_float(number->type))
        add_field(out, "%f", number, HD_F64);
    else if (hd_is_signed(number->type))
        add_field(out, "%lld", number, HD_I64);
    else
        add_field(out, "%llu", number, HD_U64);
}

/* The x, y and z of threadIdx and its kin. Any other value is returned as it is. */
static hd_value spelled_out(hd_lowering *l, hd_value value)
{
    hd_value axes[3];
    for (int axis = 0; axis < HD_COUNT(axes); axis++) {
        const hd_builtin *builtin =
            value.type->kind == HD_OBJECT
                ? hd_builtin_named(hd_format(l->arena, "%s.%c", value.type->text, "xyz"[axis]))
                : NULL;
        if (!builtin)
            return value;
        axes[axis] = builtin->lower(l, (hd_builtin_call){.builtin = builtin});
    }
    return hd_compound(l, HD_TUPLE, HD_COUNT(axes), axes);
}

static void add_value(line *out, hd_value value);

static void add_values(line *out, int count, const hd_value *values, const char *separator)
{
    for (int i = 0; i < count; i++) {
        add_text(out, i ? separator : "");
        add_value(out, values[i]);
    }
}

static void add_value(line *out, hd_value value)
{
    value = spelled_out(out->l, hd_present(out->l, value));
    switch (value.type->kind) {
    case HD_NUMBER: add_number(out, value.parts[0]); break;
    case HD_COMPLEX:
        add_field(out, "(%f", value.parts[0], HD_F64);
        add_field(out, "%+fj)", value.parts[1], HD_F64);
        break;
    case HD_STRING: add_text(out, value.type->text); break;
    case HD_NONE: add_text(out, "None"); break;
    case HD_LIST:
        add_text(out, "[");
        add_values(out, value.type->count, hd_items(out->l, value), ", ");
        add_text(out, "]");
        break;
    case HD_TUPLE:
    case HD_VECTOR:
        add_text(out, "(");
        add_values(out, value.type->count, hd_items(out->l, value), ", ");
        add_text(out, value.type->count == 1 ? ",)" : ")");
        break;
    default:
        hd_type_error(out->l,
                      "kernels print numbers, constant strings and tuples: pick elements out of the rest",
                      "cannot print %s", hd_name_of(out->l, value));
    }
}

static hd_value lower_print(hd_lowering *l, hd_builtin_call call)
{
    line out = {l, {.arena = l->arena}, {0}};
    add_values(&out, call.count, call.args, " ");
    add_text(&out, "\n");
    flush(&out);
    return (hd_value){.type = &hd_none_type};
}

const hd_builtin hd_print_builtins[] = {{"print", 0, HD_ANY_NUMBER, .lower = lower_print}, {0}};
