/* What a reduction does with each segment, on either device. A whole reduction has one segment. */

#define SEGMENTS p.words[0]
#define PER_BLOCK p.words[1] /* the segments that a block takes */
#define PARTS p.words[2]     /* that each segment is cut into */
#define PART_TOTALS ((total *)p.words[3])
#define JOINS_PARTS p.words[4] /* this is the second launch, with a block for each segment */

/* An operator need have no identity, so the total of no items is marked as such. */
typedef struct {
    item value;
    bool exists;
} total;

typedef struct {
    i64 first, end;
} span;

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

/* Each part but the last has a multiple of `unit` items. */
INLINE span find_part(span whole, i64 part, i64 parts, i64 unit)
{
    const u64 length = whole.end - whole.first,
              each = ((length + parts - 1) / parts + unit - 1) / unit * unit;
    const span found = {(i64)(whole.first + LEAST(length, part * each)),
                        (i64)(whole.first + LEAST(length, (part + 1) * each))};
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
