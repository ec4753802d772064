#include "compiler/lower/printer.h"

/* What one call of a GPU's printf takes. A longer text is printed in several. */
enum { MOST_VALUES = 32 };

hd_printer hd_printer_start(hd_lowering *l)
{
    return (hd_printer){l, {.arena = l->arena}, {0}};
}

void hd_printer_add_text(hd_printer *out, const char *text)
{
    for (; *text; text++)
        hd_text_add_bytes(&out->format, *text == '%' ? "%%" : text, *text == '%' ? 2 : 1);
}

void hd_printer_add_field(hd_printer *out, const char *format, hd_inst *number, hd_scalar type)
{
    if (out->values.count == MOST_VALUES)
        hd_printer_flush(out);
    hd_text_add(&out->format, format);
    HD_PUSH(out->l->arena, out->values, hd_convert(out->l->f, number, type));
}

hd_value hd_printer_flush(hd_printer *out)
{
    hd_add(out->l->f, (hd_inst){.op = HD_OP_PRINT,
                                .type = HD_VOID,
                                .count = out->values.count,
                                .args = out->values.at,
                                .text = hd_text_string(&out->format)});
    *out = hd_printer_start(out->l);
    return (hd_value){.type = &hd_none_type};
}
