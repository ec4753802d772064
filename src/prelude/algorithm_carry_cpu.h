/* How a tile learns what the earlier ones add up to, on the CPU. The walk has defined `carry` and JOIN.
 *
 * Cores take tiles in order. Each does its own tile's work first, and then waits for its turn to add to the
 * one running carry. So the grouping is the same on any number of cores.
 */

#define TILES p.words[0]
#define STATUS ((status *)p.words[1]) /* NULL if there is only one tile */

enum { TILE = ROUNDS, SPINS_BEFORE_YIELD = 1 << 12 };

typedef struct {
    i64 tickets;
    __attribute__((aligned(64))) i64 turn;
    __attribute__((aligned(64))) carry running;
} status;

int sched_yield(void);

INLINE i64 take_tile(PLAN)
{
    return STATUS ? ATOMIC_ADD(&STATUS->tickets, 1) : 0;
}

/* Gives the carry of all earlier tiles, and passes on the tile's `own`. The first tile gets nothing. */
INLINE bool pass_carry(PLAN, i64 tile, carry own, carry *before)
{
    if (!STATUS)
        return 0;
    for (int spins = 0; __atomic_load_n(&STATUS->turn, __ATOMIC_ACQUIRE) != tile;
         spins += spins < SPINS_BEFORE_YIELD) {
        if (STOPPED)
            return 0;
        if (spins == SPINS_BEFORE_YIELD)
            sched_yield();
    }
    *before = STATUS->running;
    if (tile + 1 < TILES)
        STATUS->running = tile ? JOIN(*before, own) : own;
    __atomic_store_n(&STATUS->turn, tile + 1, __ATOMIC_RELEASE);
    return tile > 0;
}
