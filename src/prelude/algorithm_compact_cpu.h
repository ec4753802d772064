/* A compaction on the CPU. A core gathers its tile's items in the cache, and copies them out once it has the
 * carry. It stores every item, and counts only some, since a branch would often be mispredicted. */

typedef struct {
    item kept[TILE];
#if HAS_SECOND
    item second[TILE], third[TILE];
#elif HAS_EQUAL
    int heads[TILE]; /* where the kept items are in the tile */
#endif
} gathering;

#define SCRATCH_BYTES sizeof(gathering)

INLINE carry gather(PLAN, i64 first, i64 count, gathering *__restrict__ found)
{
    carry own = {0};
    item previous = {0};
#if HAS_EQUAL
    if (first)
        previous = INPUT(first - 1);
#endif
    for (i64 i = 0; i < count; i++) {
        const item value = INPUT(first + i);
        const int way = choose_way(p, first + i, previous, value);
        found->kept[own.kept] = previous = value;
#if HAS_SECOND
        found->second[own.second] = found->third[i - own.kept - own.second] = value;
        own.second += way == SECOND_WAY;
#elif HAS_EQUAL
        found->heads[own.kept] = i;
#endif
        own.kept += way == KEPT;
    }
#if HAS_RUN
    own.last_head = own.kept ? first + found->heads[own.kept - 1] : 0;
#endif
    return own;
}

#define COPY_OUT(TO, at, count, value)                                            \
    for (i64 k = 0, fitting = LEAST(count, TO##_LENGTH - (at)); k < fitting; k++) \
    TO((at) + k, value)

KERNEL
{
    const i64 tile = take_tile(p), first = tile * TILE, count = LEAST(TILE, p.count - first);
    gathering *const found = (gathering *)scratch;
    carry own = gather(p, first, count, found), before = {0};
    pass_carry(p, tile, own, &before);
    if (STOPPED)
        return;
    COPY_OUT(OUTPUT, before.kept, own.kept, found->kept[k]);
#if HAS_SECOND
    COPY_OUT(SECOND, before.second, own.second, found->second[k]);
    COPY_OUT(THIRD, first - before.kept - before.second, count - own.kept - own.second, found->third[k]);
#elif HAS_VALUE_OUTPUT
    COPY_OUT(VALUE_OUTPUT, before.kept, own.kept, VALUE(first + found->heads[k]));
#elif HAS_RUN
    for (i64 k = tile == 0; k < own.kept; k++) /* each head ends the run before it */
        WRITE(RUN, before.kept + k - 1,
              first + found->heads[k] - (k ? first + found->heads[k - 1] : before.last_head));
#endif
    if (tile + 1 == TILES)
        finish(p, JOIN(before, own));
}
