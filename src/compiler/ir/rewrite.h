/* rewrite.h: builds a new function from an old one, replacing instructions as a pass's rules say.
 *
 * On the way it folds, shares repeated work, and drops dead instructions, needless phis and branches on
 * constants. The old function is only read, so threads may rewrite one at the same time. To change edges or
 * to copy blocks, see edit.h.
 */
#ifndef HD_COMPILER_REWRITE_H
#define HD_COMPILER_REWRITE_H

#include "compiler/ir/ir.h"

typedef struct hd_rewriter hd_rewriter;

typedef struct {
    /* Builds what takes the place of `old` in `to`, or returns NULL to have it copied. Not for terminators.
     */
    hd_inst *(*replace)(hd_rewriter *r, const hd_inst *old);
    /* An integer type that holds every value of the phi `old`. */
    hd_scalar (*phi_type)(hd_rewriter *r, const hd_inst *old);
    const void *context;
} hd_rewrite_rules;

struct hd_rewriter {
    hd_rewrite_rules rules;
    hd_function *to;
    hd_inst **map;
    const hd_inst **alias;
};

/* The result is analyzed. */
hd_function *hd_rewrite(hd_arena *arena, const hd_function *from, hd_rewrite_rules rules);
/* The new value for an instruction that the one in hand depends on. */
hd_inst *hd_mapped(hd_rewriter *r, const hd_inst *old);
/* `old` with its operands mapped, ready for hd_add. */
hd_inst hd_mapped_model(hd_rewriter *r, const hd_inst *old);
/* Marks, by id, the instructions that an effect depends on. */
bool *hd_find_live(hd_arena *arena, const hd_function *f);

#endif
