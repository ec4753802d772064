/* print.h: the IR as text, for people and for tests. docs/architecture.md explains a listing. */
#ifndef HD_COMPILER_PRINT_H
#define HD_COMPILER_PRINT_H

#include "base/text.h"
#include "compiler/ir/ir.h"

/* Fill in all but `numbers`. Values are numbered in the order that they appear, so a listing does not depend
 * on their ids. */
typedef struct hd_printer {
    hd_text out;
    const hd_function *f;
    const char *const *slot_names; /* what to call each parameter */
    /* If set, these give a comment for a block or an instruction, or NULL for none. */
    const char *(*block_note)(struct hd_printer *p, const hd_block *block);
    const char *(*note)(struct hd_printer *p, const hd_inst *inst);
    const void *context; /* for `block_note` and `note` */
    int *numbers;        /* by id */
} hd_printer;

void hd_print_function(hd_printer *p);
/* What the listing calls a value. */
const char *hd_printed_name(hd_printer *p, const hd_inst *value);

#endif
