/* What a reduction does with each segment, on either device. A whole reduction has one segment. The stages
 * and the words are those of loops/algorithms/reduce.c. */

enum { FOLDS_SEGMENTS, FOLDS_PARTS, JOINS_PARTS };

#define STAGE p.words[0]
#define SEGMENTS p.words[1]
#define PER_BLOCK p.words[2]  /* the segments that a block takes */
#define PART_ITEMS p.words[3] /* a segment of more than twice so many is cut into parts */
#define MOST_PARTS p.words[4] /* of one segment */
#define ROOM p.words[5]       /* for the parts of all */
#define PART_TOTALS ((total *)p.words[6])
#define PARTS ((part *)p.words[7])
#define PART_COUNT ((u64 *)p.words[8]) /* it goes on counting past the room */

/* An operator need have no identity, so the total of no items is marked as such. */
typedef struct {
    item value;
    bool exists;
} total;

typedef struct {
    i64 first, end;
} span;

typedef struct {
    i64 segment;
    int number, count; /* among the segment's parts; a count of 0 stands for no part */
} part;

INLINE void append(PLAN, total *sum, item later)
{
    sum->value = sum->exists ? COMBINE(sum->value, later) : later;
    sum->exists = 1;
}

INLINE span find_segment(PLAN, i64 segment)
{
    span found = {0, p.count};
#if HAS_START
    const i64 first = START(segment), end = END(segment);
    found.first = first, found.end = end;
    if (first > end)
        FAIL("ValueError\nthe offsets of segment \1 run backwards, from \1 to \1", segment, first, end);
    else if (first < 0)
        FAIL("ValueError\nsegment \1 starts at \1, before the input does", segment, first);
    else if (end > INPUT_LENGTH)
        FAIL("ValueError\nsegment \1 ends at \1, but the input has \1 items", segment, end, INPUT_LENGTH);
    if (first > end || first < 0 || end > INPUT_LENGTH)
        found.first = found.end = 0;
#endif
    return found;
}

/* Each piece but the last has a multiple of `unit` items. */
INLINE span cut(span whole, int number, int count, int unit)
{
    const u64 length = whole.end - whole.first,
              each = ((length + count - 1) / count + unit - 1) / unit * unit;
    const span piece = {(i64)(whole.first + LEAST(length, number * each)),
                        (i64)(whole.first + LEAST(length, (number + 1) * each))};
    return piece;
}

/* Lists the parts of a long segment for the next stage, and returns whether it did. */
INLINE bool put_off(PLAN, i64 segment, span items)
{
#if HAS_START
    if (!ROOM || items.end - items.first <= 2 * PART_ITEMS)
        return 0;
    const int count = (int)LEAST((items.end - items.first - 1) / PART_ITEMS + 1, MOST_PARTS);
    const i64 first = ATOMIC_ADD(PART_COUNT, (u64)count);
#pragma unroll 1
    for (part each = {segment, 0, count}; each.number < count && first + each.number < ROOM; each.number++)
        PARTS[first + each.number] = each;
    return first < ROOM;
#else
    return 0;
#endif
}

/* If segments overlap, the list may run out of room, and timing then decides which are on it. So those are
 * folded whole too, which gives the bits that they would have had off the list. */
INLINE part find_part(PLAN, i64 block)
{
    part found = {0, (int)block, (int)ROOM};
#if HAS_START
    const i64 listed = *PART_COUNT;
    found.count = 0;
    if (block < listed)
        found = PARTS[block];
    if (listed > ROOM)
        found.count = found.number == 0;
#endif
    if (STAGE == JOINS_PARTS && found.number)
        found.count = 0;
    return found;
}

INLINE void write_total(PLAN, i64 segment, total sum)
{
#if HAS_INITIAL
    const item initial = INITIAL(0);
    OUTPUT(segment, sum.exists ? COMBINE(initial, sum.value) : initial);
#else
    if (sum.exists)
        OUTPUT(segment, sum.value);
    else
        FAIL("ValueError\nsegment \1 is empty, and there is no initial value", segment);
#endif
}
