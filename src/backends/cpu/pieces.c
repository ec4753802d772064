#include "backends/cpu/pieces.h"

enum {
    LONG_STRETCH = 512,    /* threads */
    PIECES_FOR_A_CORE = 16 /* at least, so that the cores end at about the same time */
};

hd_pieces hd_divide_grid(const hd_launch_shape *shape, const int *row_axis, int cores)
{
    uint64_t blocks = (uint64_t)shape->grid[0] * shape->grid[1] * shape->grid[2];
    if (!row_axis || !blocks)
        return (hd_pieces){blocks, 1, 1};
    uint64_t row_blocks = shape->grid[*row_axis], rows = blocks / row_blocks;
    uint64_t long_ones = row_blocks * shape->block[*row_axis] / LONG_STRETCH;
    uint64_t enough = ((uint64_t)cores * PIECES_FOR_A_CORE + rows - 1) / rows;
    uint64_t wanted = long_ones > enough ? long_ones : enough;
    uint64_t row_pieces = wanted < row_blocks ? wanted : row_blocks;
    return (hd_pieces){rows * row_pieces, row_blocks, row_pieces};
}
