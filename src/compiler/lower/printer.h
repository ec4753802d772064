/* printer.h: gathers text and numbers into PRINT instructions, for the print functions of both dialects. */
#ifndef HD_COMPILER_LOWER_PRINTER_H
#define HD_COMPILER_LOWER_PRINTER_H

#include "compiler/lower/lower.h"

#include "base/text.h"

typedef struct {
    hd_lowering *l;
    hd_text format;
    hd_insts values;
} hd_printer;

hd_printer hd_printer_start(hd_lowering *l);
/* Adds `text` as it stands: a % in it is no field. */
void hd_printer_add_text(hd_printer *out, const char *text);
/* Adds `format`, which has one printf field, and `number` for that field, converted to `type`. */
void hd_printer_add_field(hd_printer *out, const char *format, hd_inst *number, hd_scalar type);
/* Prints what has been gathered, and starts afresh. Returns None, the result of a print function. */
hd_value hd_printer_flush(hd_printer *out);

#endif
