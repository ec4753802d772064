/* control.h: which branches decide whether a block runs. This is what other compilers call control
 * dependence.
 *
 *     if a:           x depends on the branch on b, and that branch on the one on a.
 *         if b:       y depends on neither, since it runs whichever way they go.
 *             x
 *     y
 */
#ifndef HD_COMPILER_CONTROL_H
#define HD_COMPILER_CONTROL_H

#include "compiler/ir/ir.h"

/* What is known of one block. */
typedef struct {
    hd_insts deciders; /* the branches that it depends on directly; a loop's header depends on its exits */
    int shortest_side; /* the side by which its own branch leads soonest to the function's end */
} hd_control;

/* Returns an array by block id. */
const hd_control *hd_find_control(hd_arena *arena, const hd_function *f);
/* Marks, by id, the basic blocks that some of a block's threads may run more often than others. */
const bool *hd_find_divergent_blocks(hd_arena *arena, const hd_function *f);
/* Marks, by id, the values that may differ among a block's threads. `divergent` has those blocks. */
const bool *hd_find_divergent_values(hd_arena *arena, const hd_function *f, const bool *divergent);

#endif
