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

/* What a rewrite changes. Either callback may be NULL. */
typedef struct {
    /* Builds, in `r->to`, what takes the place of `old`, or returns NULL to have it copied. It is not called
     * for terminators. */
    hd_inst *(*replace)(hd_rewriter *r, const hd_inst *old);
    /* Gives the type for the copy of the phi `old`: an integer type that holds all its values. */
    hd_scalar (*phi_type)(hd_rewriter *r, const hd_inst *old);
    const void *context;
    /* A block with one way in joins the block that jumps to it, even if that takes it out of the source's
     * order. */
    bool joins_blocks;
} hd_rewrite_rules;

struct hd_rewriter {
    hd_rewrite_rules rules;
    hd_function *to;
    hd_inst **map;         /* by old id: the new value */
    const hd_inst **alias; /* by old id: the one value that a needless phi merges */
};

/* Returns the new function, on which hd_function_analyze has been run. */
hd_function *hd_rewrite(hd_arena *arena, const hd_function *from, hd_rewrite_rules rules);
/* Gives the new value for an old instruction that the one being replaced depends on. */
hd_inst *hd_mapped(hd_rewriter *r, const hd_inst *old);
/* Gives `old` with its operands mapped, ready for hd_add. */
hd_inst hd_mapped_model(hd_rewriter *r, const hd_inst *old);
/* Marks, by id, the instructions that an effect depends on. */
bool *hd_find_live(hd_arena *arena, const hd_function *f);

#endif
