
/* The radix sort on the CPU. In each pass, every block counts the digits in its share of the keys, one block
 * turns the counts into places, and then every block moves its pairs. */

enum { COUNT, PLACE, MOVE };

INLINE void count_digits(const key *keys, i64 length, digit_place place, u64 *totals)
{
    enum { WAYS = 4 }; /* With one set of counters, equal digits would each wait for the one before. */
    u32 counts[WAYS][DIGITS] = {{0}};
    i64 i = 0;
    for (; i + WAYS <= length; i += WAYS)
        for (int way = 0; way < WAYS; way++)
            counts[way][digit_of(keys[i + way], place)]++;
    for (; i < length; i++)
        counts[0][digit_of(keys[i], place)]++;
    for (int digit = 0; digit < DIGITS; digit++)
        totals[digit] = counts[0][digit] + counts[1][digit] + counts[2][digit] + counts[3][digit];
}

INLINE void place_runs(u64 *totals, i64 blocks)
{
    u64 next[DIGITS] = {0}, start = 0;
    for (i64 block = 0; block < blocks; block++)
        for (int digit = 0; digit < DIGITS; digit++)
            next[digit] += totals[block * DIGITS + digit];
    for (int digit = 0; digit < DIGITS; digit++) {
        start += next[digit];
        next[digit] = start - next[digit];
    }
    for (i64 block = 0; block < blocks; block++)
        for (int digit = 0; digit < DIGITS; digit++) {
            const u64 count = totals[block * DIGITS + digit];
            totals[block * DIGITS + digit] = next[digit];
            next[digit] += count;
        }
}

/* Pairs leave in batches, since so many scattered streams of single stores would thrash the caches. */
enum { BATCH = 16 };
typedef struct {
    key keys[BATCH];
    value values[PAIRS ? BATCH : 0];
} batch;

INLINE void send(pairs to, u64 at, const batch *full, u32 count)
{
    __builtin_memcpy(KEYS(to) + at, full->keys, count * sizeof(key));
    if (PAIRS)
        __builtin_memcpy(VALUES(to) + at, full->values, count * sizeof(value));
}

/* The processor follows far fewer streams by itself. */
INLINE void prefetch_batch(pairs to, u64 at)
{
    enum { LINE_BYTES = 64 };
    for (int back = 1; back <= BATCH * sizeof(key); back += LINE_BYTES)
        __builtin_prefetch((char *)(KEYS(to) + at + BATCH) - back, 1);
    for (int back = 1; back <= BATCH * VALUE_BYTES; back += LINE_BYTES)
        __builtin_prefetch((char *)(VALUES(to) + at + BATCH) - back, 1);
}

INLINE void move_pairs(PLAN, i64 first, i64 end, digit_place place, u64 *next, batch *batches)
{
    const pairs from = CALL.from, to = CALL.to;
    u32 filled[DIGITS] = {0};
    for (i64 i = first; i < end; i++) {
        const key moved = KEYS(from)[i];
        const u32 digit = digit_of(moved, place), slot = filled[digit];
        batches[digit].keys[slot] = moved;
        if (PAIRS)
            batches[digit].values[slot] =
                from.values ? VALUES(from)[i] : index_as_value(CALL.first_index + i);
        filled[digit] = (slot + 1) % BATCH;
        if (slot == BATCH - 1) {
            send(to, next[digit], &batches[digit], BATCH);
            next[digit] += BATCH;
            prefetch_batch(to, next[digit]);
        }
    }
    for (int digit = 0; digit < DIGITS; digit++)
        send(to, next[digit], &batches[digit], filled[digit]);
}

#define SCRATCH_BYTES (DIGITS * sizeof(batch))

KERNEL
{
    const digit_place place = place_of_digit(CALL.first_bit, CALL.end_bit, CALL.pass);
    const i64 first = block * CALL.share, end = LEAST(first + CALL.share, CALL.count);
    if (CALL.phase == COUNT)
        count_digits(KEYS(CALL.from) + first, end - first, place, CALL.totals + block * DIGITS);
    else if (CALL.phase == PLACE)
        place_runs(CALL.totals, (CALL.count + CALL.share - 1) / CALL.share);
    else
        move_pairs(p, first, end, place, CALL.totals + block * DIGITS, (batch *)scratch);
}
