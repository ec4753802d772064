/* `print`, in numba's formats. */
#include "compiler/lower/printer.h"

static void add_number(hd_printer *out, hd_inst *number)
{
    if (number->type == HD_BOOL)
        hd_printer_add_field(out, "%s", number, HD_BOOL);
    else if (hd_is_float(number->type))
        hd_printer_add_field(out, "%f", number, HD_F64);
    else if (hd_is_signed(number->type))
        hd_printer_add_field(out, "%lld", number, HD_I64);
    else
        hd_printer_add_field(out, "%llu", number, HD_U64);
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

static void add_value(hd_printer *out, hd_value value);

static void add_values(hd_printer *out, int count, const hd_value *values, const char *separator)
{
    for (int i = 0; i < count; i++) {
        hd_printer_add_text(out, i ? separator : "");
        add_value(out, values[i]);
    }
}

static void add_value(hd_printer *out, hd_value value)
{
    value = spelled_out(out->l, hd_present(out->l, value));
    switch (value.type->kind) {
    case HD_NUMBER: add_number(out, value.parts[0]); break;
    case HD_COMPLEX:
        hd_printer_add_field(out, "(%f", value.parts[0], HD_F64);
        hd_printer_add_field(out, "%+fj)", value.parts[1], HD_F64);
        break;
    case HD_STRING: hd_printer_add_text(out, value.type->text); break;
    case HD_NONE: hd_printer_add_text(out, "None"); break;
    case HD_LIST:
        hd_printer_add_text(out, "[");
        add_values(out, value.type->count, hd_items(out->l, value), ", ");
        hd_printer_add_text(out, "]");
        break;
    case HD_TUPLE:
    case HD_VECTOR:
        hd_printer_add_text(out, "(");
        add_values(out, value.type->count, hd_items(out->l, value), ", ");
        hd_printer_add_text(out, value.type->count == 1 ? ",)" : ")");
        break;
    default:
        hd_type_error(out->l,
                      "kernels print numbers, constant strings and tuples: pick elements out of the rest",
                      "cannot print %s", hd_name_of(out->l, value));
    }
}

static hd_value lower_print(hd_lowering *l, hd_builtin_call call)
{
    hd_printer out = hd_printer_start(l);
    add_values(&out, call.count, call.args, " ");
    hd_printer_add_text(&out, "\n");
    return hd_printer_flush(&out);
}

const hd_builtin hd_print_builtins[] = {{"print", 0, HD_ANY_NUMBER, .lower = lower_print}, {0}};
