/* Reductions, of one run of items or of many segments.
 *
 * A block takes several segments. If there are too few to fill the device, each is cut into parts, a block
 * takes one of those, and a second launch joins them. The cuts depend only on the sizes, so every run gives
 * the same bits.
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

enum {
    THREADS = 256,
    GROUPS = 32,          /* of a GPU's block, each of which folds one segment at a time */
    GPU_BLOCKS = 4096,    /* several times what a GPU holds, so that its last wave is short */
    FULL_GPU = 1024,      /* about the blocks that it holds */
    CPU_BLOCKS = 1024,    /* enough to balance many cores */
    SMALLEST_PART = 8192, /* on a GPU; the CPU's is larger, since a second launch costs it more items */
    SMALLEST_CPU_PART = 1 << 16,
};

static hd_status fold(hd_run *run, int64_t segments, int64_t per_block, int64_t parts, hd_error *err)
{
    bool segmented = hd_run_has(run, STARTS);
    hd_walk_kind kind = {segmented ? "segmented_reduce" : "reduce",
                         {hd_prelude_algorithm_reduce,
                          run->gpu ? hd_prelude_algorithm_reduce_gpu : hd_prelude_algorithm_reduce_cpu},
                         .threads = THREADS};
    int64_t size = hd_run_size(run, HD_ITEM), totals;
    if (run->gpu) {
        int items = hd_run_items_per_thread(run, size, segmented ? 16 : 32);
        kind.lanes = hd_run_lanes(run, items < 16 ? items : 16);
        kind.rounds = items / kind.lanes;
    }
    /* A part's total has a flag after it, which takes at most 8 bytes. */
    HD_TRY(hd_run_scratch(run, parts > 1 ? segments * parts * (size + 8) : 0, false, &totals, err));
    int64_t blocks = hd_count_pieces(segments, per_block, 0, INT64_MAX) * parts;
    HD_TRY(
        hd_run_launch(run, &kind, blocks, (int64_t[HD_WALK_WORDS]){segments, per_block, parts, totals}, err));
    return hd_run_launch(run, &kind, parts > 1 ? segments : 0,
                         (int64_t[HD_WALK_WORDS]){segments, per_block, parts, totals, true}, err);
}

static int64_t count_parts(const hd_run *run, int64_t items, int64_t most)
{
    return hd_count_pieces(items, run->gpu ? SMALLEST_PART : SMALLEST_CPU_PART, 1, most);
}

static hd_status reduce_whole(hd_run *run, hd_error *err)
{
    if (!run->count && !hd_run_has(run, INITIAL))
        return hd_fail(err, HD_ERR_VALUE, "cannot reduce no items without an initial value");
    return fold(run, 1, 1, count_parts(run, run->count, run->gpu ? GPU_BLOCKS : CPU_BLOCKS), err);
}

/* Only the device knows the segments' lengths. But none is longer than the input. */
static hd_status reduce_segments(hd_run *run, hd_error *err)
{
    int64_t segments = run->count, blocks = run->gpu ? GPU_BLOCKS : CPU_BLOCKS;
    if (!segments)
        return HD_OK;
    if (segments < (run->gpu ? FULL_GPU : CPU_BLOCKS / 4))
        return fold(run, segments, 1, count_parts(run, run->lengths[INPUT], blocks / segments), err);
    int64_t per_block =
        run->gpu ? hd_count_pieces(segments, blocks, hd_count_pieces(segments, FULL_GPU, 1, GROUPS), THREADS)
                 : hd_count_pieces(segments, blocks, 1, INT64_MAX);
    return fold(run, segments, per_block, 1, err);
}

const hd_algorithm hd_reduce = {"reduce", whole_roles, HD_COUNT(whole_roles), .drive = reduce_whole};
const hd_algorithm hd_segmented_reduce = {"segmented_reduce", segment_roles, HD_COUNT(segment_roles),
                                          .drive = reduce_segments};
