/* `wp.printf`, and `print` in Warp's formats. */
#include "compiler/lower/warp/warp.h"

#include "compiler/lower/printer.h"

#include <string.h>

/* The number's own type gives the size, whatever the format says, so no mistake there can read astray. */
static void add_field(hd_printer *out, const char *flags, char conversion, hd_inst *number)
{
    hd_function *f = out->l->f;
    bool is_signed = strchr("di", conversion), whole = strchr("diuoxX", conversion);
    if (whole && hd_scalars[number->type].size <= 4)
        number = hd_convert(f, hd_convert(f, number, HD_I32), is_signed ? HD_I32 : HD_U32);
    hd_scalar type = whole ? HD_I64 : conversion == 'c' ? HD_I32 : conversion == 's' ? HD_BOOL : HD_F64;
    const char *format = hd_format(out->l->arena, "%%%s%s%c", flags, whole ? "ll" : "", conversion);
    hd_printer_add_field(out, format, number, type);
}

static void add_formatted(hd_printer *out, const char *flags, char conversion, hd_value value)
{
    hd_lowering *l = out->l;
    value = hd_present(l, value);
    if (conversion == 's' && value.type->kind == HD_STRING) {
        hd_printer_add_text(out, hd_format(l->arena, hd_format(l->arena, "%%%ss", flags), value.type->text));
        return;
    }
    const char *fitting = value.type->kind != HD_NUMBER     ? ""
                          : hd_is_float(value.type->scalar) ? "fFeEgGaA"
                                                            : "diuoxXcfFeEgGaA";
    if (!conversion || !strchr(fitting, conversion))
        hd_type_error(l,
                      "%d is for integers, %f for floats and %s for constant strings; print() takes the rest",
                      "printf() cannot show %s with %%%.1s", hd_name_of(l, value), &conversion);
    add_field(out, flags, conversion, value.parts[0]);
}

hd_value hd_lower_printf(hd_lowering *l, hd_builtin_call call)
{
    if (call.args[0].type->kind != HD_STRING)
        hd_type_error(l, "start with a constant string", "the format of printf() cannot be %s",
                      hd_name_of(l, call.args[0]));
    hd_printer out = hd_printer_start(l);
    int used = 1;
    for (const char *at = call.args[0].type->text; *at; at++) {
        if (*at != '%' || *++at == '%') {
            hd_printer_add_text(&out, (char[]){*at, 0});
            continue;
        }
        int length = (int)strspn(at, "-+ #0");
        length += (int)strspn(at + length, "0123456789");
        length += at[length] == '.' ? 1 + (int)strspn(at + length + 1, "0123456789") : 0;
        const char *flags = hd_format(l->arena, "%.*s", length, at);
        at += length + strspn(at + length, "hlzjtL");
        if (used == call.count)
            hd_type_error(l, "give one for each %", "printf() has too few values for its format");
        add_formatted(&out, flags, *at, call.args[used++]);
    }
    return hd_printer_flush(&out);
}

static void add_number(hd_printer *out, hd_inst *number)
{
    hd_scalar type = number->type;
    add_field(out, "",
              (char)(type == HD_BOOL      ? 's'
                     : hd_is_float(type)  ? 'g'
                     : hd_is_signed(type) ? 'd'
                                          : 'u'),
              number);
}

static const char *text_after(const hd_type *shaped, int index)
{
    bool last = index + 1 == shaped->count;
    switch (shaped->layout) {
    case HD_FORM_TRANSFORM: return last ? ")" : index == 2 ? ") (" : " ";
    case HD_FORM_QUATERNION: return last ? "" : " ";
    case HD_FORM_MATRIX: return !last && (index + 1) % shaped->size == 0 ? " \n" : " ";
    default: return " ";
    }
}

static void add_value(hd_printer *out, hd_value value)
{
    value = hd_present(out->l, value);
    const hd_type *type = value.type;
    switch (type->kind) {
    case HD_NUMBER: add_number(out, value.parts[0]); break;
    case HD_STRING: hd_printer_add_text(out, type->text); break;
    case HD_SHAPED:
        hd_printer_add_text(out, type->layout == HD_FORM_TRANSFORM ? "(" : "");
        for (int i = 0; i < type->count; i++) {
            add_number(out, value.parts[i]);
            hd_printer_add_text(out, text_after(type, i));
        }
        break;
    case HD_TUPLE:
    case HD_STRUCT:
        hd_printer_add_text(out, type->kind == HD_STRUCT ? hd_format(out->l->arena, "%s(", type->text) : "(");
        for (int i = 0; i < type->count; i++) {
            hd_printer_add_text(out, i ? ", " : "");
            add_value(out, hd_item(value, i));
        }
        hd_printer_add_text(out, ")");
        break;
    default: hd_printer_add_text(out, hd_format(out->l->arena, "<%s>", hd_name_of(out->l, value)));
    }
}

hd_value hd_lower_warp_print(hd_lowering *l, hd_builtin_call call)
{
    hd_printer out = hd_printer_start(l);
    for (int i = 0; i < call.count; i++) {
        add_value(&out, call.args[i]);
        hd_printer_add_text(&out, i + 1 < call.count ? " " : "\n");
    }
    return hd_printer_flush(&out);
}
