/* The algorithms that treat each item by itself: transforms, searches and histograms. */
#include "loops/algorithms/algorithm.h"

extern const char hd_prelude_algorithm_transform[], hd_prelude_algorithm_search[],
    hd_prelude_algorithm_histogram[];

enum { THREADS = 256, CPU_TILE = 1 << 14, SEARCHES_AT_ONCE = 16 };

static int64_t count_tiles(const hd_walk_kind *kind, int64_t items)
{
    return hd_count_pieces(items, (int64_t)kind->threads * kind->lanes * kind->rounds, 0, INT64_MAX);
}

/* A GPU's thread takes up to `most` items, whose values have that size. */
static hd_walk_kind kind_of(const hd_run *run, const char *walk, int64_t size, int most)
{
    hd_walk_kind kind = {run->typed->algorithm->name, {walk}, .threads = 1, .lanes = 1, .rounds = CPU_TILE};
    if (run->gpu) {
        int items = hd_run_items_per_thread(run, size, most);
        kind.threads = THREADS;
        kind.lanes = hd_run_lanes(run, items);
        kind.rounds = items / kind.lanes;
    }
    return kind;
}

static hd_status transform(hd_run *run, hd_error *err)
{
    int64_t size = hd_run_size(run, HD_ITEM) + hd_run_size(run, HD_OTHER) + hd_run_size(run, HD_RESULT);
    hd_walk_kind kind = kind_of(run, hd_prelude_algorithm_transform, size, 2 * hd_run_lanes(run, 8));
    if (!hd_run_writes_wide(run)) {
        kind.rounds *= kind.lanes;
        kind.lanes = 1;
    }
    return hd_run_launch(run, &kind, count_tiles(&kind, run->count), (int64_t[HD_WALK_WORDS]){0}, err);
}

static hd_status search(hd_run *run, hd_error *err)
{
    hd_walk_kind kind = kind_of(run, hd_prelude_algorithm_search, 0, 1);
    if (!run->gpu) {
        kind.lanes = SEARCHES_AT_ONCE;
        kind.rounds = SEARCHES_AT_ONCE * 4;
    }
    kind.variant = run->typed->algorithm == &hd_upper_bound;
    return hd_run_launch(run, &kind, count_tiles(&kind, run->other_count), (int64_t[HD_WALK_WORDS]){0}, err);
}

/* How many counters of its own a block has: one of few numbers, so that there are few kernels, or 0. */
static int64_t count_own_bins(const hd_run *run)
{
    enum { FEW = 2048, MOST_ON_GPU = 12288, MOST_ON_CPU = 1 << 24 };
    int64_t bins = run->other_count, most = run->gpu ? MOST_ON_GPU : MOST_ON_CPU;
    return bins <= FEW ? FEW : bins <= most ? most : 0;
}

static hd_status histogram(hd_run *run, hd_error *err)
{
    enum { BLOCKS = 1024, ITEMS_PER_BIN = 4, MOST_FOR_ONE_BLOCK = 1 << 30 /* its counters have 32 bits */ };
    int64_t bins = run->other_count, totals;
    if (!bins)
        return HD_OK;
    if (bins > INT64_MAX / 16)
        return hd_fail(err, HD_ERR_MEMORY, "%lld bins are too many", (long long)bins);
    hd_walk_kind kind = kind_of(run, hd_prelude_algorithm_histogram, hd_run_size(run, HD_ITEM), 16);
    kind.variant = (uint64_t)count_own_bins(run);
    /* A block must count enough items to pay for adding its counters to the totals. */
    int64_t tiles_per_block = kind.variant ? count_tiles(&kind, ITEMS_PER_BIN * bins) : 1;
    int64_t blocks = hd_count_pieces(count_tiles(&kind, run->count), tiles_per_block, 0,
                                     BLOCKS + run->count / MOST_FOR_ONE_BLOCK);
    HD_TRY(hd_run_scratch(run, 8 * bins, true, &totals, err));
    HD_TRY(hd_run_launch(run, &kind, blocks, (int64_t[HD_WALK_WORDS]){totals, blocks}, err));
    return hd_run_launch(run, &kind, count_tiles(&kind, bins), (int64_t[HD_WALK_WORDS]){totals}, err);
}

static const hd_role transform_roles[] = {
    {"the input", "INPUT", HD_READER, .gives = HD_ITEM, HD_COUNT_ITEMS, .wide = true},
    {"the second input", "SECOND", HD_READER, .gives = HD_OTHER, HD_COUNT_ITEMS, .optional = true,
     .wide = true},
    {"the operator", "APPLY", HD_OPERATOR, {HD_ITEM, HD_OTHER}, .gives = HD_RESULT},
    {"the output", "OUTPUT", HD_WRITER, {HD_RESULT}, .covers = HD_COUNT_ITEMS, .wide = true},
};

#define SEARCH_ROLES(left, right)                                                            \
    {                                                                                        \
        {"the sorted input", "INPUT", HD_READER, .gives = HD_ITEM, HD_COUNT_ITEMS},          \
            {"the input of values", "NEEDLE", HD_READER, .gives = HD_OTHER, HD_COUNT_OTHER}, \
            {"the comparison", "LESS", HD_OPERATOR, {left, right}, .gives = HD_TRUTH},       \
            {"the output", "OUTPUT", HD_WRITER, {HD_INDEX}, .covers = HD_COUNT_OTHER},       \
    }

static const hd_role lower_roles[] = SEARCH_ROLES(HD_ITEM, HD_OTHER),
                     upper_roles[] = SEARCH_ROLES(HD_OTHER, HD_ITEM);

static const hd_role histogram_roles[] = {
    {"the input", "INPUT", HD_READER, .gives = HD_ITEM, HD_COUNT_ITEMS, .wide = true},
    {"the choice of a bin", "BIN", HD_OPERATOR, {HD_ITEM}, .gives = HD_INDEX},
    {"the histogram", "OUTPUT", HD_WRITER, {HD_INDEX}, .covers = HD_COUNT_OTHER},
};

const hd_algorithm hd_transform = {"transform", transform_roles, HD_COUNT(transform_roles), transform,
                                   .in_place = true};
const hd_algorithm hd_lower_bound = {"lower_bound", lower_roles, HD_COUNT(lower_roles), .drive = search};
const hd_algorithm hd_upper_bound = {"upper_bound", upper_roles, HD_COUNT(upper_roles), .drive = search};
const hd_algorithm hd_histogram = {"histogram", histogram_roles, HD_COUNT(histogram_roles),
                                   .drive = histogram};
