
/* The merge sort on the CPU. One kernel has all the phases, since the C compiler is slow to start. */

enum { SEGMENTS, TILES, SPLIT, MERGE };

typedef struct {
    key key;
    value value[PAIRS];
} entry;

enum { INSERTED_RUN = 8 };

INLINE void insert_entries(PLAN, entry *entries, int count)
{
    for (int i = 1; i < count; i++) {
        const entry moved = entries[i];
        int at = i;
        for (; at > 0 && precedes(p, moved.key, entries[at - 1].key); at--)
            entries[at] = entries[at - 1];
        entries[at] = moved;
    }
}

/* Which run is next is as good as random, so it is chosen by arithmetic and not by a branch. Each step then
 * waits for the one before, so the merge works from both ends at once, for as long as no run can give out. */
INLINE void merge_entries(PLAN, const entry *from, int middle, int end, entry *to)
{
    i64 a = 0, b = middle, last_a = middle - 1, last_b = end - 1;
    const int steps = least(middle, end - middle);
    for (int i = 0; i < steps; i++) {
        const i64 later = precedes(p, from[b].key, from[a].key);
        const i64 earlier = precedes(p, from[last_b].key, from[last_a].key);
        to[i] = from[a + ((b - a) & -later)];
        to[end - 1 - i] = from[last_b + ((last_a - last_b) & -earlier)];
        a += 1 - later, b += later, last_a -= earlier, last_b -= 1 - earlier;
    }
    if (a > last_a + 1 || b > last_b + 1) {
        report_disorder(p);
        a = 0, last_a = end - 2 * steps - 1, last_b = b - 1; /* any keys will do for the rest */
    }
    for (to += steps; a <= last_a && b <= last_b; to++) {
        const i64 later = precedes(p, from[b].key, from[a].key);
        *to = from[a + ((b - a) & -later)];
        a += 1 - later, b += later;
    }
    while (a <= last_a)
        *to++ = from[a++];
    while (b <= last_b)
        *to++ = from[b++];
}

/* This and the next function return whichever of the two buffers the sorted entries end up in. */
INLINE entry *sort_by_merging(PLAN, entry *entries, entry *spare, int count)
{
    for (int first = 0; first < count; first += INSERTED_RUN)
        insert_entries(p, entries + first, least(INSERTED_RUN, count - first));
    for (int width = INSERTED_RUN; width < count; width *= 2) {
        for (int first = 0; first < count; first += 2 * width)
            merge_entries(p, entries + first, least(width, count - first), least(2 * width, count - first),
                          spare + first);
        entry *const merged = spare;
        spare = entries, entries = merged;
    }
    for (int i = 0; !NUMERIC && i < count; i++)
        if (is_disordered(p, &entries[i].key, sizeof(entry), count - i))
            report_disorder(p);
    return entries;
}

#if NUMERIC
static entry *sort_by_digits(entry *entries, entry *spare, int count)
{
    for (int shift = 0; shift < KEY_BITS; shift += 8) {
        u32 places[256] = {0};
        for (int i = 0; i < count; i++)
            places[(u8)(rank_of(entries[i].key) >> shift)]++;
        if (places[(u8)(rank_of(entries[0].key) >> shift)] == count)
            continue;
        for (u32 digit = 0, end = 0; digit < 256; digit++)
            end += places[digit], places[digit] = end - places[digit];
        for (int i = 0; i < count; i++)
            spare[places[(u8)(rank_of(entries[i].key) >> shift)]++] = entries[i];
        entry *const moved = spare;
        spare = entries, entries = moved;
    }
    return entries;
}
#endif

INLINE void load_entries(entry *entries, pairs from, i64 first, int count)
{
    for (int i = 0; i < count; i++) {
        entries[i].key = KEYS(from)[first + i];
        if (PAIRS)
            entries[i].value[0] = VALUES(from)[first + i];
    }
}

/* Stores entries whose segment needs so many more passes. */
INLINE void store_entries(PLAN, const entry *entries, int passes, i64 first, int count)
{
    const pairs to = side_before(p, passes);
    for (int i = 0; i < count; i++) {
        if (NUMERIC || passes)
            KEYS(to)[first + i] = entries[i].key;
        else
            KEY_OUT(first + i, entries[i].key);
        if (PAIRS)
            VALUES(to)[first + i] = entries[i].value[0];
    }
}

INLINE void sort_tile(PLAN, tile_place place, entry *entries)
{
    const i64 skipped = place.number * TILE, first = place.start + skipped;
    const i64 first_index = CALL.whole_indices ? first + 1 : skipped;
    const int count = least(TILE, place.length - skipped);
    claim(p, first, count);
    for (int i = 0; i < count; i++) {
        entries[i].key = KEY(first + i);
        if (PAIRS)
            entries[i].value[0] =
                CALL.from.values ? VALUES(CALL.from)[first + i] : index_as_value(first_index + i);
    }
#if NUMERIC
    if (count >= 32 * KEY_BYTES)
        entries = sort_by_digits(entries, entries + TILE, count);
    else
#endif
        entries = sort_by_merging(p, entries, entries + TILE, count);
    store_entries(p, entries, passes_for(place.length), first, count);
}

INLINE void merge_tile(PLAN, const merging *m, entry *entries)
{
    if (m->passes <= 0)
        return;
    const int earlier_count = count_earlier(p, m);
    load_entries(entries, side_before(p, m->passes), m->firsts[0], earlier_count);
    load_entries(entries + earlier_count, side_before(p, m->passes), m->firsts[1], m->length - earlier_count);
    merge_entries(p, entries, earlier_count, m->length, entries + TILE);
    store_entries(p, entries + TILE, m->passes - 1, m->start, m->length);
}

/* A short segment is sorted as soon as it is seen, and a long one's tiles are listed for the next phase. */
INLINE void take_job(PLAN, i64 job, entry *entries)
{
    const tile_place place = CALL.phase == SEGMENTS ? segment_at(p, job) : tile_at(p, job);
    if (CALL.phase == SEGMENTS && place.length > TILE)
        list_tiles(p, place, __atomic_fetch_add(CALL.tile_count, tiles_in(place.length), __ATOMIC_RELAXED),
                   1);
    else if (place.length)
        sort_tile(p, place, entries);
}

#define SCRATCH_BYTES (2 * TILE * sizeof(entry))

KERNEL
{
    const i64 end = least((block + 1) * CALL.share, CALL.phase == SEGMENTS ? CALL.segments : count_tiles(p));
    for (i64 job = block * CALL.share; job < end && !STOPPED; job++)
        if (CALL.phase == SPLIT)
            split(p, job);
        else if (CALL.phase == MERGE)
            merge_tile(p, &CALL.mergings[job], (entry *)scratch);
        else
            take_job(p, job, (entry *)scratch);
}
