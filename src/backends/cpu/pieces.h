/* pieces.h: divides a launch's blocks into the pieces that cores take.
 *
 * A kernel that streams along the grid's rows is fast only on long stretches of a row, since it tests each
 * stretch's ends and fills its vectors across blocks. So its pieces are whole rows, or long parts of one.
 */
#ifndef HD_BACKENDS_CPU_PIECES_H
#define HD_BACKENDS_CPU_PIECES_H

#include "base/kernel_abi.h"

typedef struct {
    uint64_t count;
    uint64_t row_blocks, row_pieces; /* what one row has of each */
} hd_pieces;

/* `row_axis` is the kernel's `kernel_row_axis`, or NULL if it has none. Each block is then a piece. */
hd_pieces hd_divide_grid(const hd_launch_shape *shape, const int *row_axis, int cores);

/* The number of the block with which `piece` starts. */
static inline uint64_t hd_first_block(const hd_pieces *pieces, uint64_t piece)
{
    return piece / pieces->row_pieces * pieces->row_blocks +
           piece % pieces->row_pieces * pieces->row_blocks / pieces->row_pieces;
}

#endif
