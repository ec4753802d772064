/* A reduction on the CPU. */

enum { BATCH = 256, FEWEST_IN_TREE = 32 };
#define SCRATCH_BYTES (BATCH * sizeof(item))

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

INLINE total fold(PLAN, span items, item *scratch)
{
    total sum = {0}, rest = {0};
    i64 i = items.first;
    for (int count = BATCH; items.end - i >= FEWEST_IN_TREE && !STOPPED; i += count) {
        while (count > items.end - i)
            count /= 2;
        append(p, &sum, fold_tree(p, i, count, scratch));
    }
    for (; i < items.end && !STOPPED; i++)
        append(p, &rest, INPUT(i));
    if (rest.exists)
        append(p, &sum, rest.value);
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
