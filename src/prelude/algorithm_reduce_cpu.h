/* A reduction on the CPU. */

enum { BATCH = 256, FEWEST_IN_TREE = 32, MOST_PENDING = 64 };
#define SCRATCH_BYTES ((BATCH + MOST_PENDING) * sizeof(item))

/* Folds `count` items, a power of two. Pairs of neighbours vectorise, where one running total would wait for
 * each result, and would lose small floats. */
INLINE item fold_tree(PLAN, i64 first, const int count, item *__restrict__ level)
{
    for (int i = 0; i < count / 2; i++) {
        const item earlier = INPUT(first + 2 * i);
        level[i] = COMBINE(earlier, INPUT(first + 2 * i + 1));
    }
    for (int pairs = count / 4; pairs; level += 2 * pairs, pairs /= 2)
#pragma GCC ivdep
        for (int i = 0; i < pairs; i++)
            level[2 * pairs + i] = COMBINE(level[2 * i], level[2 * i + 1]);
    return *level;
}

/* The batches are joined in pairs too: each bit of their count stands for a total that waits for its partner.
 */
INLINE total fold(PLAN, span items, item *scratch)
{
    item *const pending = scratch + BATCH;
    int waiting = 0;
    i64 i = items.first, batches = 0;
    for (int count = BATCH; items.end - i >= FEWEST_IN_TREE && !STOPPED; i += count, batches++) {
        while (count > items.end - i)
            count /= 2;
        item later = fold_tree(p, i, count, scratch);
        for (i64 bits = batches; bits & 1; bits /= 2)
            later = COMBINE(pending[--waiting], later);
        pending[waiting++] = later;
    }
    total sum = {0};
    for (; i < items.end && !STOPPED; i++)
        append(p, &sum, INPUT(i));
    for (; waiting--; sum.exists = 1)
        sum.value = sum.exists ? COMBINE(pending[waiting], sum.value) : pending[waiting];
    return sum;
}

/* The parts are joined in pairs too. */
INLINE total join_parts(PLAN, total *parts, int count)
{
    for (i64 distance = 1; distance < count; distance *= 2)
        for (i64 i = 0; i + distance < count; i += 2 * distance)
            if (parts[i + distance].exists)
                append(p, &parts[i], parts[i + distance].value);
    return parts[0];
}

KERNEL
{
    part mine = {block * PER_BLOCK, 0, 1};
    if (STAGE != FOLDS_SEGMENTS)
        mine = find_part(p, block);
    const i64 end = STAGE == FOLDS_SEGMENTS ? LEAST(mine.segment + PER_BLOCK, SEGMENTS) : mine.segment + 1;
    for (i64 segment = mine.segment; mine.count && segment < end && !STOPPED; segment++) {
        span items = find_segment(p, segment);
        if (STAGE == FOLDS_SEGMENTS && put_off(p, segment, items))
            continue;
        if (STAGE == FOLDS_PARTS)
            items = cut(items, mine.number, mine.count, BATCH);
        const total sum = STAGE == JOINS_PARTS ? join_parts(p, PART_TOTALS + block, mine.count)
                                               : fold(p, items, (item *)scratch);
        if (STAGE == FOLDS_PARTS)
            PART_TOTALS[block] = sum;
        else if (!STOPPED)
            write_total(p, segment, sum);
    }
}
