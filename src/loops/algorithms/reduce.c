/* Reductions, of one run of items or of many segments.
 *
 * A block takes several segments. A long one would keep it busy while the rest of the device is idle, so that
 * is cut into parts. In a second stage a block takes each part, and a third joins them. The cuts depend only
 * on the sizes, so every run gives the same bits.
 */
#include "loops/algorithms/algorithm.h"

extern const char hd_prelude_algorithm_reduce[], hd_prelude_algorithm_reduce_cpu[],
    hd_prelude_algorithm_reduce_gpu[];

enum { LIKE, INPUT, INITIAL, COMBINE, OUTPUT, STARTS, ENDS };

#define REDUCTION_ROLES(input_covers, output_covers)                                                   \
    [LIKE] = {"the model", "LIKE", HD_READER, .gives = HD_ITEM, HD_COUNT_NONE, .optional = true},      \
    [INPUT] = {"the input", "INPUT", HD_READER, .gives = HD_ITEM, input_covers, .wide = true},         \
    [INITIAL] =                                                                                        \
        {"the initial value", "INITIAL", HD_READER, .gives = HD_ITEM, HD_COUNT_ONE, .optional = true}, \
    [COMBINE] = {"the operator", "COMBINE", HD_OPERATOR, {HD_ITEM, HD_ITEM}, .gives = HD_ITEM},        \
    [OUTPUT] = {"the output", "OUTPUT", HD_WRITER, {HD_ITEM}, .covers = (output_covers)}

static const hd_role whole_roles[] = {REDUCTION_ROLES(HD_COUNT_ITEMS, HD_COUNT_ONE)};
static const hd_role segment_roles[] = {
    REDUCTION_ROLES(HD_COUNT_ANY, HD_COUNT_ITEMS),
    [STARTS] = {"the array of start offsets", "START", HD_READER, .gives = HD_INDEX, HD_COUNT_ITEMS},
    [ENDS] = {"the array of end offsets", "END", HD_READER, .gives = HD_INDEX, HD_COUNT_ITEMS},
};

/* The stages and the words that prelude/algorithm_reduce.h describes. */
enum { FOLDS_SEGMENTS, FOLDS_PARTS, JOINS_PARTS };
enum { STAGE, SEGMENTS, PER_BLOCK, PART_ITEMS, MOST_PARTS, ROOM, PART_TOTALS, PARTS, PART_COUNT };

enum {
    THREADS = 256,
    GROUPS = 32,        /* of a GPU's block, each of which folds one segment at a time */
    FULL_DEVICE = 1024, /* about the blocks that a GPU holds, and enough to balance many cores */
    GPU_BLOCKS = 4096,  /* several times that, so that the last wave is short */
    SMALLEST_GPU_PART = 8192,
    SMALLEST_PART = 1 << 16, /* on the CPU, and of a segment, where more launches must pay for themselves */
    PART_BYTES = 16,
};

static hd_status launch_stage(hd_run *run, int stage, int64_t blocks, int64_t *words, hd_error *err)
{
    hd_walk_kind kind = {run->typed->algorithm->name,
                         {hd_prelude_algorithm_reduce,
                          run->gpu ? hd_prelude_algorithm_reduce_gpu : hd_prelude_algorithm_reduce_cpu},
                         .threads = THREADS};
    if (run->gpu) {
        int items = hd_run_items_per_thread(run, hd_run_size(run, HD_ITEM), 16);
        kind.lanes = hd_run_lanes(run, items);
        kind.rounds = items / kind.lanes;
    }
    words[STAGE] = stage;
    return hd_run_launch(run, &kind, blocks, words, err);
}

static hd_status reduce_parts(hd_run *run, int64_t joining_blocks, int64_t *words, hd_error *err)
{
    int64_t total_bytes = hd_run_size(run, HD_ITEM) + 8; /* a flag follows the value */
    HD_TRY(hd_run_scratch(run, words[ROOM] * total_bytes, false, &words[PART_TOTALS], err));
    HD_TRY(launch_stage(run, FOLDS_PARTS, words[ROOM], words, err));
    return launch_stage(run, JOINS_PARTS, joining_blocks, words, err);
}

static hd_status reduce_whole(hd_run *run, hd_error *err)
{
    if (!run->count && !hd_run_has(run, INITIAL))
        return hd_fail(err, HD_ERR_VALUE, "cannot reduce no items without an initial value");
    int64_t parts = run->gpu ? hd_count_pieces(run->count, SMALLEST_GPU_PART, 1, GPU_BLOCKS)
                             : hd_count_pieces(run->count, SMALLEST_PART, 1, FULL_DEVICE);
    int64_t words[HD_WALK_WORDS] = {[SEGMENTS] = 1, [PER_BLOCK] = 1, [ROOM] = parts};
    return parts > 1 ? reduce_parts(run, 1, words, err) : launch_stage(run, FOLDS_SEGMENTS, 1, words, err);
}

/* Only the device knows the segments' lengths. But unless they overlap, they add up to no more than the
 * input's. A long one has more than two whole parts, so rounding up adds at most a half. */
static void plan_parts(const hd_run *run, int64_t *words)
{
    enum { FEWEST_ALLOWED = 32 };
    int64_t length = run->lengths[INPUT];
    if (length == INT64_MAX) {
        words[PART_ITEMS] = SMALLEST_PART;
        words[MOST_PARTS] = hd_count_pieces(FULL_DEVICE, run->count, FEWEST_ALLOWED, FULL_DEVICE);
        words[ROOM] = (int64_t)2 * FULL_DEVICE;
    } else if (length > (int64_t)2 * SMALLEST_PART) {
        words[PART_ITEMS] = hd_count_pieces(length, FULL_DEVICE, SMALLEST_PART, INT64_MAX);
        words[MOST_PARTS] = words[ROOM] = 3 * hd_count_pieces(length, words[PART_ITEMS], 1, INT64_MAX) / 2;
    }
}

static int64_t count_segments_per_block(const hd_run *run)
{
    if (!run->gpu)
        return hd_count_pieces(run->count, FULL_DEVICE, 1, INT64_MAX);
    return hd_count_pieces(run->count, GPU_BLOCKS, hd_count_pieces(run->count, FULL_DEVICE, 1, GROUPS),
                           THREADS);
}

static hd_status reduce_segments(hd_run *run, hd_error *err)
{
    if (!run->count)
        return HD_OK;
    int64_t words[HD_WALK_WORDS] = {[SEGMENTS] = run->count, [PER_BLOCK] = count_segments_per_block(run)};
    plan_parts(run, words);
    HD_TRY(hd_run_scratch(run, words[ROOM] * PART_BYTES, false, &words[PARTS], err));
    HD_TRY(hd_run_scratch(run, words[ROOM] ? 8 : 0, true, &words[PART_COUNT], err));
    int64_t blocks = hd_count_pieces(run->count, words[PER_BLOCK], 1, INT64_MAX);
    HD_TRY(launch_stage(run, FOLDS_SEGMENTS, blocks, words, err));
    return reduce_parts(run, words[ROOM], words, err);
}

const hd_algorithm hd_reduce = {"reduce", whole_roles, HD_COUNT(whole_roles), .drive = reduce_whole};
const hd_algorithm hd_segmented_reduce = {"segmented_reduce", segment_roles, HD_COUNT(segment_roles),
                                          .drive = reduce_segments};
