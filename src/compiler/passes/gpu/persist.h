/* persist.h: the loop of hd_make_persistent, for a pass that has code of its own to put around it. */
#ifndef HD_COMPILER_PERSIST_H
#define HD_COMPILER_PERSIST_H

#include "compiler/passes/gpu/layout.h"

typedef struct hd_block_loop hd_block_loop;

/* Opens, in `f`, the loop in which each of `blocks` real blocks runs many of the present ones in turn. The
 * caller copies `plan->f` into it. A real block has `threads` threads. If that is more than a present block
 * has, it holds as many teams as fit, each of which runs blocks of its own; threads must then never meet. */
hd_block_loop *hd_begin_block_loop(const hd_kernel_plan *plan, hd_function *f, int blocks, int threads);
/* For that copy's `replace`: gives what `old` is in this turn, or NULL if it is what it was. */
hd_inst *hd_in_block_loop(const hd_block_loop *loop, const hd_inst *old);
/* Closes the loop, adopts the new mapping, and opens a block that every real thread reaches. */
void hd_end_block_loop(hd_kernel_plan *plan, const hd_block_loop *loop);

static inline int hd_block_threads(const hd_assumptions *assumed)
{
    return assumed->block[0] * assumed->block[1] * assumed->block[2];
}

#endif
