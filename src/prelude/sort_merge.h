
/* What the merge sort's kernels share, on either device.
 *
 * It sorts segments, which are rows of one length or are given by offsets; a whole array is one row. A
 * segment of up to TILE pairs is sorted at once. A longer one is cut into tiles, and each pass then merges
 * runs of twice the length, a tile of the output at a time. See Green, McColl and Bader, "GPU merge path"
 * (2012). */

/* LANES is the number of threads that share a tile. */
enum { TILE = LANES * ITEMS, CLASSES = 10 };

typedef struct {
    i64 start, length; /* of the segment */
    i64 number;        /* of the tile, within the segment */
} tile_place;

/* How a pass makes one tile of a merged run. */
typedef struct {
    i64 firsts[2];    /* where its keys start in the earlier run, and in the later */
    i64 start;        /* where they go */
    i16 rest, length; /* `rest` is what is left of the earlier run, or -1 if another tile follows */
    i32 passes;       /* that its segment still needs, this one included */
} merging;

/* A walk's words, as in loops/algorithms/sort_merge.c. */
typedef struct {
    pairs from, to, spare;
    i64 count, segments, row_length;
    struct {
        const char *data;
        i64 size, is_signed;
    } offsets[2];
    i64 whole_indices; /* indices count all pairs from 1, and not each segment's from 0 */
    i64 pass, phase, share;
    merging *mergings;

    /* The rest is for segments that are given by offsets. On a GPU a short one is listed under its class,
     * which is the base-2 logarithm of the number of threads that it needs. */
    u64 *tile_count, *class_counts;
    i64 most_tiles, class_starts[CLASSES + 1];
    tile_place *tiles;
    u64 *listed;  /* a start, above 16 bits of length */
    u32 *claimed; /* a bit for each pair that a segment has taken; null if they cannot overlap */
} merge_call;

#define CALL (*(const merge_call *)p.words)

/* Keys that are compared by a functor are also first read, and last written, by functors. */
#if NUMERIC
#define KEY(i) KEYS(CALL.from)[i]
#define KEY_OUT(i, sorted) (KEYS(CALL.to)[i] = (sorted))
#elif !HAS_KEY_OUT
#define KEY_OUT(i, sorted) (void)0
#endif

#if NUMERIC

INLINE bool precedes(PLAN, key a, key b)
{
#if KIND == 'f' && KEY_BYTES >= 4
#if KEY_BYTES == 4
    const f32 x = hd_from_bits_f32(a), y = hd_from_bits_f32(b);
#else
    const f64 x = hd_from_bits_f64(a), y = hd_from_bits_f64(b);
#endif
    return !(DESCENDING ? x <= y : x >= y) && (DESCENDING && !NAN_LAST ? y == y : x == x);
#else
    return rank_of(a) < rank_of(b);
#endif
}

#else

INLINE bool precedes(PLAN, key a, key b)
{
    return LESS(a, b);
}

#endif

#if GPU
#define FETCH_OR(word, bits) atomicOr(word, bits)
#define LEADING_ZEROS __clz
#else
#define FETCH_OR(word, bits) __atomic_fetch_or(word, bits, __ATOMIC_RELAXED)
#define LEADING_ZEROS __builtin_clz
#endif

INLINE i64 least(i64 a, i64 b)
{
    return a < b ? a : b;
}

INLINE void report_disorder(PLAN)
{
    if (!NUMERIC)
        FAIL("ValueError\ncannot sort: the comparison is not a strict weak order\n"
             "  hint: it must be false for equal keys, as < is and <= is not, and must give NaN a place",
             0);
}

INLINE void report_overlap(PLAN)
{
    FAIL("ValueError\ncannot sort segments that overlap", 0);
}

/* Whether a sorted key, and the two after it of the `left` that there are, show that the order is not strict.
 * The second of them catches a key like NaN, which compares equal to both its neighbours. */
INLINE bool is_disordered(PLAN, const key *first, int step, int left)
{
    bool found = 0;
    for (int i = 0; i < 3 && i < left; i++)
        found |= precedes(p, *(const key *)((const char *)first + i * step), *first);
    return found;
}

INLINE i64 offset_at(PLAN, int side, i64 segment)
{
    const char *at = CALL.offsets[side].data + segment * CALL.offsets[side].size;
    const i64 size = CALL.offsets[side].size, unused = 64 - 8 * size;
    const u64 bits = size == 8 ? *(u64 *)at : size == 4 ? *(u32 *)at : size == 2 ? *(u16 *)at : *(u8 *)at;
    return CALL.offsets[side].is_signed ? (i64)(bits << unused) >> unused : bits;
}

/* A segment whose offsets are bad is reported, and taken to be empty. */
INLINE tile_place segment_at(PLAN, i64 segment)
{
    tile_place found = {segment * CALL.row_length, CALL.row_length, 0};
    if (CALL.row_length)
        return found;
    const i64 start = offset_at(p, 0, segment), end = offset_at(p, 1, segment);
    if (0 <= start && start <= end && end <= CALL.count)
        found.start = start, found.length = end - start;
    else
        FAIL("ValueError\ncannot sort segment \1, from \1 to \1: it must run forwards, within the \1 items",
             segment, start, end, CALL.count);
    return found;
}

INLINE u32 tiles_in(i64 length)
{
    return (u64)(length + TILE - 1) / TILE;
}

/* The number of tiles in all long segments. */
INLINE u32 count_tiles(PLAN)
{
    return CALL.row_length ? CALL.most_tiles : least(*CALL.tile_count, CALL.most_tiles);
}

INLINE tile_place tile_at(PLAN, u32 tile)
{
    if (!CALL.row_length)
        return CALL.tiles[tile];
    const u32 each = tiles_in(CALL.row_length), row = CALL.segments == 1 ? 0 : tile / each;
    const tile_place found = {row * CALL.row_length, CALL.row_length, tile - row * each};
    return found;
}

/* Lists every `step`th tile of a long segment. The table only runs out if segments overlap. */
INLINE void list_tiles(PLAN, tile_place segment, i64 first_tile, int step)
{
    const i64 end = first_tile + tiles_in(segment.length);
    if (end > CALL.most_tiles)
        report_overlap(p), segment.length = 0;
    for (; first_tile + segment.number < least(end, CALL.most_tiles); segment.number += step)
        CALL.tiles[first_tile + segment.number] = segment;
}

/* Marks some pairs as taken by a segment. */
INLINE void claim(PLAN, i64 first, int count)
{
    while (CALL.claimed && count > 0) {
        const int taken = least(count, 32 - first % 32);
        const u32 bits = ~0U >> (32 - taken) << first % 32;
        if (FETCH_OR(&CALL.claimed[first / 32], bits) & bits)
            report_overlap(p);
        first += taken, count -= taken;
    }
}

/* The passes that a segment needs after its tiles are sorted. */
INLINE int passes_for(i64 length)
{
    return length > TILE ? 32 - LEADING_ZEROS(tiles_in(length) - 1) : 0;
}

/* Where a segment is while it needs so many more passes. */
INLINE pairs side_before(PLAN, int passes)
{
    const pairs side = {passes & 1 ? CALL.spare.keys : CALL.to.keys,
                        passes & 1 ? CALL.spare.values : CALL.to.values};
    return side;
}

/* Finds how many of the first `count` keys of a merge come from the earlier of its runs. */
INLINE i64 find_split(PLAN, const key *earlier, i64 earlier_count, i64 later_count, i64 count)
{
    const key *last_later = earlier + earlier_count + count - 1;
    i64 low = count - least(count, later_count), high = least(count, earlier_count);
    while (low < high) {
        const i64 middle = (low + high) >> 1;
        if (precedes(p, last_later[-middle], earlier[middle]))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

INLINE void split(PLAN, u32 tile)
{
    const tile_place place = tile_at(p, tile);
    const int pass = CALL.pass, left = passes_for(place.length) - pass;
    const i64 width = (i64)TILE << pass, skipped = (place.number >> (pass + 1) << (pass + 1)) * TILE;
    const i64 both = least(2 * width, place.length - skipped), earlier = least(width, both);
    const i64 start = place.start + skipped, before = place.number * TILE - skipped;
    const i64 taken =
        left > 0 ? find_split(p, KEYS(side_before(p, left)) + start, earlier, both - earlier, before) : 0;
    const merging found = {{start + taken, start + earlier + before - taken},
                           start + before,
                           both - before <= TILE ? (i16)(earlier - taken) : (i16)-1,
                           (i16)least(TILE, both - before),
                           left};
    CALL.mergings[tile] = found;
}

/* How many of a tile's keys come from the earlier run. The splits contradict each other only if the order is
 * not strict. The tile is then still filled with keys, so that the comparison never sees memory that held
 * none. */
INLINE int count_earlier(PLAN, const merging *m)
{
    const i64 wanted = m->rest >= 0 ? m->rest : m[1].firsts[0] - m->firsts[0];
    if ((u64)wanted <= m->length)
        return wanted;
    report_disorder(p);
    return wanted < 0 ? 0 : m->length;
}
