/* What the compactions share, on either device. Each sorts its items into ways, and writes those of one way
 * next to each other, in their order. `select` keeps some items; `partition` has two more ways for the
 * others; and `unique_by_key` and `run_lengths` keep the head of each run of equal items. */

enum { KEPT, SECOND_WAY, OTHER_WAY };

typedef struct {
    i64 kept;
#if HAS_SECOND
    i64 second;
#elif HAS_RUN
    i64 last_head; /* 0 if there is none, which does no harm, since the first item is a head */
#endif
} carry;

INLINE carry add_carries(carry earlier, carry later)
{
    later.kept += earlier.kept;
#if HAS_SECOND
    later.second += earlier.second;
#elif HAS_RUN
    later.last_head = MOST(earlier.last_head, later.last_head);
#endif
    return later;
}
#define JOIN add_carries

/* `previous` matters only to a test of equality. */
INLINE int choose_way(PLAN, i64 i, item previous, item value)
{
#if HAS_EQUAL
    return i == 0 || !EQUAL(previous, value) ? KEPT : OTHER_WAY;
#elif HAS_SECOND
    return KEEPS(value) ? KEPT : IS_SECOND(value) ? SECOND_WAY : OTHER_WAY;
#elif HAS_KEEPS
    return KEEPS(value) ? KEPT : OTHER_WAY;
#else
    return FLAG(i) ? KEPT : OTHER_WAY;
#endif
}

/* An output may be shorter than the input, so what does not fit is dropped, and `finish` reports that. */
#define WRITE(TO, at, value)    \
    do {                        \
        if ((at) < TO##_LENGTH) \
            TO(at, value);      \
    } while (0)
#define CHECK_ROOM(TO, name, needed) \
    if ((needed) > TO##_LENGTH)      \
    FAIL("ValueError\n" name " has room for \1 items, but there are \1 to write", TO##_LENGTH, needed)

INLINE void finish(PLAN, carry all)
{
    WRITE_COUNT(COUNT, 0, all.kept);
#if HAS_SECOND
    WRITE_COUNT(COUNT, 1, all.second);
    CHECK_ROOM(OUTPUT, "the first output", all.kept);
    CHECK_ROOM(SECOND, "the second output", all.second);
    CHECK_ROOM(THIRD, "the third output", p.count - all.kept - all.second);
#else
    CHECK_ROOM(OUTPUT, "the output", all.kept);
#endif
#if HAS_VALUE_OUTPUT
    CHECK_ROOM(VALUE_OUTPUT, "the output of values", all.kept);
#elif HAS_RUN
    CHECK_ROOM(RUN, "the output of lengths", all.kept);
    if (all.kept)
        WRITE(RUN, all.kept - 1, p.count - all.last_head);
#endif
}
