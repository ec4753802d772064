/* The algorithms that carry something from each tile of items to the next, in a single pass: the scans, which
 * carry a total, and the compactions, which carry how many items have been written. */
#include "loops/algorithms/algorithm.h"

extern const char hd_prelude_algorithm_carry_cpu[], hd_prelude_algorithm_carry_gpu[],
    hd_prelude_algorithm_scan[], hd_prelude_algorithm_scan_cpu[], hd_prelude_algorithm_scan_gpu[],
    hd_prelude_algorithm_compact[], hd_prelude_algorithm_compact_cpu[], hd_prelude_algorithm_compact_gpu[];

enum { THREADS = 256, MOST_ITEMS = 32, CPU_TILE_BYTES = 64 << 10, COUNTS_BYTES = 16 };
/* These are as in prelude/algorithm_carry_*.h. */
enum { HEADER_BYTES = 128, RADIX = 32, UPPER_LEVELS = 6 };

/* On a GPU each word of a carry takes 8 bytes, with its flag. The CPU has one carry in all. */
static int64_t count_status_bytes(const hd_run *run, int64_t tiles, int64_t carry_bytes)
{
    int64_t entries = tiles + UPPER_LEVELS * (tiles / RADIX + 1);
    return HEADER_BYTES +
           (run->gpu ? entries * 8 * hd_count_pieces(carry_bytes, 4, 1, INT64_MAX) : carry_bytes);
}

static hd_status launch_tiles(hd_run *run, const hd_walk_kind *kind, int64_t fewest_tiles,
                              int64_t carry_bytes, hd_error *err)
{
    int64_t tile = (int64_t)kind->threads * kind->lanes * kind->rounds, status;
    int64_t tiles = hd_count_pieces(run->count, tile, fewest_tiles, INT64_MAX);
    int64_t bytes = tiles > 1 && tiles <= INT32_MAX ? count_status_bytes(run, tiles, carry_bytes) : 0;
    HD_TRY(hd_run_scratch(run, bytes, true, &status, err));
    return hd_run_launch(run, kind, tiles, (int64_t[HD_WALK_WORDS]){tiles, status}, err);
}

static hd_walk_kind cpu_kind(const hd_run *run, const char *common, const char *walk)
{
    int64_t items = hd_count_pieces(CPU_TILE_BYTES, hd_run_size(run, HD_ITEM), 1, CPU_TILE_BYTES / 4);
    return (hd_walk_kind){run->typed->algorithm->name,
                          {common, hd_prelude_algorithm_carry_cpu, walk},
                          .threads = 1,
                          .lanes = 1,
                          .rounds = (int)items};
}

/* A block loads nothing while it waits for its carry, so more blocks pay for a few spilled registers. A
 * selection needs few registers, and would take more if it were told of a limit. */
static hd_walk_kind gpu_kind(const hd_run *run, const char *common, const char *walk, int most_lanes)
{
    enum { LARGEST_SMALL_ITEM = 8, BLOCKS = 4 };
    int64_t size = hd_run_size(run, HD_ITEM);
    bool bounded =
        size <= LARGEST_SMALL_ITEM && !run->typed->heavy && run->typed->algorithm != &hd_select_items;
    int items = hd_run_items_per_thread(run, size, MOST_ITEMS);
    int lanes = hd_run_lanes(run, items < most_lanes ? items : most_lanes);
    return (hd_walk_kind){run->typed->algorithm->name,
                          {common, hd_prelude_algorithm_carry_gpu, walk},
                          .threads = THREADS,
                          .blocks = bounded ? BLOCKS : 0,
                          .lanes = lanes,
                          .rounds = items / lanes};
}

static hd_status scan(hd_run *run, hd_error *err)
{
    enum { EXCLUSIVE = 1, TRANSPOSES = 2 }; /* as in prelude/algorithm_scan.h */
    hd_walk_kind kind = run->gpu ? gpu_kind(run, hd_prelude_algorithm_scan, hd_prelude_algorithm_scan_gpu, 16)
                                 : cpu_kind(run, hd_prelude_algorithm_scan, hd_prelude_algorithm_scan_cpu);
    kind.variant = (run->typed->algorithm == &hd_exclusive_scan ? EXCLUSIVE : 0) |
                   (kind.lanes > 1 && !hd_run_writes_wide(run) ? TRANSPOSES : 0);
    return launch_tiles(run, &kind, 0, hd_run_size(run, HD_ITEM), err);
}

/* Even with no items, one tile writes the count. */
static hd_status compact(hd_run *run, hd_error *err)
{
    enum { LARGEST_GATHERED = 128 };
    hd_walk_kind kind = run->gpu
                            ? gpu_kind(run, hd_prelude_algorithm_compact, hd_prelude_algorithm_compact_gpu, 1)
                            : cpu_kind(run, hd_prelude_algorithm_compact, hd_prelude_algorithm_compact_cpu);
    kind.variant = hd_run_size(run, HD_ITEM) > LARGEST_GATHERED;
    return launch_tiles(run, &kind, 1, COUNTS_BYTES, err);
}

#define SCAN_ROLES(initial_is_optional)                                                             \
    {                                                                                               \
        {"the model", "LIKE", HD_READER, .gives = HD_ITEM, HD_COUNT_NONE, .optional = true},        \
            {"the input", "INPUT", HD_READER, .gives = HD_ITEM, HD_COUNT_ITEMS, .wide = true},      \
            {"the initial value", "INITIAL",    HD_READER,                                          \
             .gives = HD_ITEM,    HD_COUNT_ONE, .optional = (initial_is_optional)},                 \
            {"the operator", "COMBINE", HD_OPERATOR, {HD_ITEM, HD_ITEM}, .gives = HD_ITEM},         \
            {"the output", "OUTPUT", HD_WRITER, {HD_ITEM}, .covers = HD_COUNT_ITEMS, .wide = true}, \
    }

static const hd_role inclusive_roles[] = SCAN_ROLES(true), exclusive_roles[] = SCAN_ROLES(false);

static const hd_role select_roles[] = {
    {"the input", "INPUT", HD_READER, .gives = HD_ITEM, HD_COUNT_ITEMS},
    {"the condition", "KEEPS", HD_OPERATOR, {HD_ITEM}, HD_TRUTH, .optional = true},
    {"the array of flags", "FLAG", HD_READER, .gives = HD_TRUTH, HD_COUNT_ITEMS, .optional = true},
    {"the output", "OUTPUT", HD_WRITER, .takes = {HD_ITEM}},
    {"the output for the count", "COUNT", HD_WRITER, {HD_INDEX}, .covers = HD_COUNT_ONE},
};

static const hd_role partition_roles[] = {
    {"the input", "INPUT", HD_READER, .gives = HD_ITEM, HD_COUNT_ITEMS},
    {"the first condition", "KEEPS", HD_OPERATOR, {HD_ITEM}, .gives = HD_TRUTH},
    {"the second condition", "IS_SECOND", HD_OPERATOR, {HD_ITEM}, .gives = HD_TRUTH},
    {"the first output", "OUTPUT", HD_WRITER, .takes = {HD_ITEM}},
    {"the second output", "SECOND", HD_WRITER, .takes = {HD_ITEM}},
    {"the third output", "THIRD", HD_WRITER, .takes = {HD_ITEM}},
    {"the output for the counts", "COUNT", HD_WRITER, {HD_INDEX}, .covers = HD_COUNT_TWO},
};

static const hd_role unique_roles[] = {
    {"the input of keys", "INPUT", HD_READER, .gives = HD_ITEM, HD_COUNT_ITEMS},
    {"the input of values", "VALUE", HD_READER, .gives = HD_OTHER, HD_COUNT_ITEMS, .optional = true},
    {"the test of equality", "EQUAL", HD_OPERATOR, {HD_ITEM, HD_ITEM}, .gives = HD_TRUTH},
    {"the output of keys", "OUTPUT", HD_WRITER, .takes = {HD_ITEM}},
    {"the output of values", "VALUE_OUTPUT", HD_WRITER, {HD_OTHER}, .optional = true},
    {"the output for the count", "COUNT", HD_WRITER, {HD_INDEX}, .covers = HD_COUNT_ONE},
};

static const hd_role run_roles[] = {
    {"the input", "INPUT", HD_READER, .gives = HD_ITEM, HD_COUNT_ITEMS},
    {"the test of equality", "EQUAL", HD_OPERATOR, {HD_ITEM, HD_ITEM}, .gives = HD_TRUTH},
    {"the output of keys", "OUTPUT", HD_WRITER, .takes = {HD_ITEM}},
    {"the output of lengths", "RUN", HD_WRITER, .takes = {HD_INDEX}},
    {"the output for the count", "COUNT", HD_WRITER, {HD_INDEX}, .covers = HD_COUNT_ONE},
};

const hd_algorithm hd_inclusive_scan = {"inclusive_scan", inclusive_roles, HD_COUNT(inclusive_roles), scan,
                                        .in_place = true};
const hd_algorithm hd_exclusive_scan = {"exclusive_scan", exclusive_roles, HD_COUNT(exclusive_roles), scan,
                                        .in_place = true};
const hd_algorithm hd_select_items = {"select", select_roles, HD_COUNT(select_roles), .drive = compact};
const hd_algorithm hd_partition_items = {"partition", partition_roles, HD_COUNT(partition_roles),
                                         .drive = compact};
const hd_algorithm hd_unique_by_key = {"unique_by_key", unique_roles, HD_COUNT(unique_roles),
                                       .drive = compact};
const hd_algorithm hd_run_lengths = {"run_lengths", run_roles, HD_COUNT(run_roles), .drive = compact};
