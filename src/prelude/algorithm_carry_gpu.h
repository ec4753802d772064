/* How a tile learns what the earlier ones add up to, on a GPU. The walk has defined `carry` and JOIN.
 *
 * In the usual decoupled look-back (Merrill and Garland, 2016), a tile joins whatever its predecessors have
 * published so far, so floats round differently from run to run. Here the tiles publish a fixed tree, with 32
 * entries under each node. Tile 1,091, or (1, 2, 3) in base 32, joins 1 entry of level 2, 2 of level 1 and 3
 * of level 0, with a warp for each level. The last tile under a node publishes that node. So no tile waits at
 * the end of a long chain, and a sum's rounding error grows only with the tree's height.
 */

#define TILES p.words[0]
#define STATUS ((u64 *)p.words[1]) /* NULL if there is only one tile */

enum { WARPS = THREADS / 32, HEADER_WORDS = 16, CARRY_WORDS = (sizeof(carry) + 3) / 4, LEVELS = 7 };

/* An operator need have no identity, so the first warp's carry is marked as absent. */
struct prefix {
    carry value;
    bool exists;
};

INLINE prefix extended(PLAN, prefix earlier, carry later)
{
    return {earlier.exists ? JOIN(earlier.value, later) : later, true};
}

/* A tile waits for earlier ones, so they must have started. Blocks need not start in their order. */
INLINE u32 take_tile(PLAN)
{
    __shared__ u32 tile;
    if (!STATUS)
        return blockIdx.x;
    if (threadIdx.x == 0)
        tile = atomicAdd((u32 *)STATUS, 1);
    __syncthreads();
    return tile;
}

INLINE volatile u64 *find_entry(PLAN, int level, u32 number)
{
    const i64 first = level ? TILES + (level - 1) * (TILES / 32 + 1) : 0;
    return STATUS + HEADER_WORDS + (first + number) * CARRY_WORDS;
}

/* Each word is written at once with a flag of its own, so that no fence is needed. */
INLINE void publish(PLAN, int level, u32 number, carry value)
{
    as_words<carry> x = {};
    x.value = value;
    EACH_BELOW (i, CARRY_WORDS)
        find_entry(p, level, number)[i] = 1ULL << 32 | x.words[i];
}

INLINE carry await(PLAN, int level, u32 number)
{
    const volatile u64 *const entry = find_entry(p, level, number);
    for (;;) {
        as_words<carry> x;
        u32 ready = 1;
        EACH_BELOW (i, CARRY_WORDS) {
            const u64 word = entry[i];
            x.words[i] = (u32)word;
            ready &= word >> 32;
        }
        if (ready)
            return x.value;
    }
}

/* Joins the values of the first `count` lanes, in the first lane. */
INLINE carry join_lanes(PLAN, carry value, int count)
{
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        const carry later = from_later_lane(value, distance);
        if (LANE % (2 * distance) == 0 && LANE + distance < count)
            value = JOIN(value, later);
    }
    return value;
}

/* Joins the entries that come before the one numbered `number`, under the same node. */
INLINE carry join_elder_siblings(PLAN, int level, u32 number)
{
    carry value = {};
    if (LANE < number % 32)
        value = await(p, level, number / 32 * 32 + LANE);
    return join_lanes(p, value, number % 32);
}

/* The first warp publishes the tile, and then each node that the tile completes. The others look at one level
 * each meanwhile, and never hold up the first. */
INLINE void look_back(PLAN, u32 tile, const carry *of_warps, carry *of_levels)
{
    carry own = {};
    if (WARP == 0 && tile + 1 < TILES) {
        own = join_lanes(p, of_warps[LANE % WARPS], WARPS);
        if (LANE == 0)
            publish(p, 0, tile, own);
    }
#pragma unroll 1
    for (int level = WARP; level < LEVELS && tile >> 5 * level; level += WARP ? WARPS - 1 : 1) {
        const u32 number = tile >> 5 * level;
        const carry elders = join_elder_siblings(p, level, number);
        if (LANE == 0 && (WARP || !level))
            of_levels[level] = elders;
        if (WARP == 0 && (number % 32 < 31 || tile + 1 == TILES))
            break;
        if (threadIdx.x == 0)
            publish(p, level + 1, number / 32, own = JOIN(elders, own));
    }
}

/* Gives the carry of all that comes before this warp, from each warp's `own`, which its last lane has. In the
 * last tile only the first `warps` have one. */
INLINE prefix find_prefix(PLAN, u32 tile, carry own, int warps)
{
    __shared__ carry of_warps[WARPS], of_levels[LEVELS];
    if (LANE == 31)
        of_warps[WARP] = own;
    __syncthreads();
    if (STATUS)
        look_back(p, tile, of_warps, of_levels);
    prefix in_tile = {}, before = {};
#pragma unroll 1
    for (int warp = 0; warp < WARP && WARP < warps; warp++)
        in_tile = extended(p, in_tile, of_warps[warp]);
    __syncthreads();
#pragma unroll 1
    for (int level = (31 - __clz(tile)) / 5; level >= 0; level--)
        if ((tile >> 5 * level) % 32)
            before = extended(p, before, of_levels[level]);
    return in_tile.exists ? extended(p, before, in_tile.value) : before;
}
