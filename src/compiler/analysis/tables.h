/* tables.h: the value that an integer or a bool has in each thread of a block.
 *
 * In a large launch the block's shape is a constant, and most indices into shared memory depend on nothing
 * else. So they can simply be computed for all threads. In a block of 4:
 *
 *     t ^ 1                 1  0  3  2
 *     t < 2 and i < n       ?  ?  0  0
 *
 * Threads are numbered as a GPU fills its warps: along x first, then y, then z.
 */
#ifndef HD_COMPILER_TABLES_H
#define HD_COMPILER_TABLES_H

#include "compiler/analysis/analysis.h"

enum { HD_UNKNOWN = INT32_MIN };

typedef struct {
    hd_arena *arena;
    const hd_assumptions *assumed;
    int threads;
    bool typical;
    HD_LIST(const int32_t *) found; /* by id */
    const int32_t *unknown;
} hd_tables;

/* If `typical` is set, whatever is unknown gets a likely value. Such tables are only for cost models. */
hd_tables *hd_tables_new(hd_arena *arena, const hd_assumptions *assumed, bool typical);
/* Gives an array by thread. It holds HD_UNKNOWN where the value depends on more, or needs more than 32 bits.
 */
const int32_t *hd_table_of(hd_tables *tables, const hd_inst *value);

/* The cycles for which a warp's access keeps shared memory busy. Each of the 32 lanes reaches the item of
 * `bytes` at its offset, unless that is HD_UNKNOWN. */
int hd_count_bank_cycles(const int32_t *offsets, int bytes);
/* How many aligned pieces of memory, of `piece_bytes` each, such an access touches. */
int hd_count_pieces(const int32_t *offsets, int bytes, int piece_bytes);

#endif
