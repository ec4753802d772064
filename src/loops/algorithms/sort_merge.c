/* The merge sort, of rows or of segments that are given by offsets. prelude/sort_merge.h describes the
 * method.
 *
 * The host never reads the offsets, so that a graph can hold the sort. It launches the passes that the
 * longest possible segment would need, and a pass that finds nothing to merge ends at once. */
#include "loops/algorithms/sort.h"

extern const char hd_prelude_sort[], hd_prelude_sort_merge[], hd_prelude_sort_merge_cpu[],
    hd_prelude_sort_list_gpu[], hd_prelude_sort_block_gpu[], hd_prelude_sort_tiles_gpu[],
    hd_prelude_sort_split_gpu[], hd_prelude_sort_pass_gpu[];

enum {
    MOST_CLASSES = 10,
    TILE_PLACE_BYTES = 24,
    MERGING_BYTES = 32,
    WARP = 32,
    STATIC_SHARED_BYTES = 48 << 10
};

/* A walk's words, as in prelude/sort_merge.h. */
typedef union {
    struct {
        hd_pairs from, to, spare;
        int64_t count, segments, row_length;
        hd_offsets offsets[2];
        int64_t whole_indices, pass, phase, share, mergings;
        int64_t tile_count, class_counts, most_tiles, class_starts[MOST_CLASSES + 1], tiles, listed, claimed;
    };
    int64_t words[HD_WALK_WORDS];
} merge_call;

typedef enum { SEGMENTS, TILES, SPLIT, MERGE } phase;

typedef struct {
    const hd_sort *sort;
    int threads, items; /* whose product is a tile */
    int64_t tile;
    merge_call call;
} merger;

/* The odd number of items that a GPU's thread holds. A segment takes at least one thread, so very many tiny
 * ones get fewer. */
static int count_items(const hd_sort *sort, int size)
{
    enum { MOST_ITEMS = 17, FEW_ITEMS = 5, THREAD_BYTES = 80, MANY_SEGMENTS = 1 << 16 };
    int items = sort->run->typed->heavy ? FEW_ITEMS : MOST_ITEMS;
    while (items > FEW_ITEMS && sort->segments >= MANY_SEGMENTS &&
           sort->count / sort->segments <= (items / 2 | 1))
        items = items / 2 | 1;
    while (items > 1 && items * size > THREAD_BYTES)
        items = items / 2 | 1;
    return items;
}

/* It has no threads if the keys are too large for a GPU's shared memory. */
static merger start_merger(const hd_sort *sort)
{
    enum { CPU_TILE = 1 << 14, CPU_TILE_BYTES = 1 << 19, THREADS = 256, THREAD_OVERHEAD = 16 };
    int size = sort->key.size > sort->value_size ? sort->key.size : sort->value_size;
    merger m = {sort, .threads = 1, (int)hd_count_pieces(CPU_TILE_BYTES, size, 16, CPU_TILE)};
    if (sort->run->gpu) {
        m.items = count_items(sort, size);
        int64_t thread_bytes = m.items * ((int64_t)size + 2) + THREAD_OVERHEAD;
        for (m.threads = THREADS; m.threads && (m.threads + 2) * thread_bytes > STATIC_SHARED_BYTES;)
            m.threads = m.threads > WARP ? m.threads / 2 : 0;
    }
    m.tile = (int64_t)m.threads * m.items;
    return m;
}

int64_t hd_merge_tile(const hd_sort *sort)
{
    return start_merger(sort).tile;
}

/* A GPU's block takes a short segment with a group of 2^class threads. Each class has room for as many
 * segments as there can be. It gives the blocks' worth of work that those are at most. */
static int64_t make_room_for_classes(merger *m)
{
    const hd_sort *sort = m->sort;
    int64_t *starts = m->call.class_starts, threads = 0;
    for (int size_class = 0; size_class < MOST_CLASSES; size_class++) {
        int64_t longest = (int64_t)m->items << size_class, shortest = size_class ? longest / 2 + 1 : 1;
        int64_t room = sort->count / shortest < sort->segments ? sort->count / shortest : sort->segments;
        if (longest > m->tile ||
            (sort->row_length && (sort->row_length < shortest || sort->row_length > longest)))
            room = 0;
        starts[size_class + 1] = starts[size_class] + room;
        threads += room ? (room << size_class) + m->threads - 1 : 0;
    }
    return threads / m->threads;
}

/* A merge waits for shared memory at each step, so it gains by as many blocks as the registers allow. */
static int count_resident_blocks(const merger *m)
{
    if (m->items == 1 || m->sort->run->typed->heavy)
        return 0;
    return m->sort->value_size || m->sort->key.size > 4 ? 4 : 6;
}

static hd_walk_kind kind_for_gpu(const merger *m, phase which)
{
    enum { SPLIT_THREADS = 32 };
    static const hd_walk_kind kinds[] = {
        [SEGMENTS] = {"merge_sort_list",
                      .texts = {hd_prelude_sort, hd_prelude_sort_merge, hd_prelude_sort_list_gpu}},
        [TILES] = {"merge_sort_tiles", .texts = {hd_prelude_sort, hd_prelude_sort_merge,
                                                 hd_prelude_sort_block_gpu, hd_prelude_sort_tiles_gpu}},
        [SPLIT] = {"merge_sort_split",
                   .texts = {hd_prelude_sort, hd_prelude_sort_merge, hd_prelude_sort_split_gpu}},
        [MERGE] = {"merge_sort_pass", .texts = {hd_prelude_sort, hd_prelude_sort_merge,
                                                hd_prelude_sort_block_gpu, hd_prelude_sort_pass_gpu}},
    };
    hd_walk_kind kind = kinds[which];
    kind.threads = which == SPLIT ? SPLIT_THREADS : m->threads;
    kind.lanes = m->threads;
    kind.rounds = m->items;
    kind.blocks = count_resident_blocks(m);
    kind.variant = hd_sort_variant(m->sort);
    return kind;
}

static hd_status compile_for_gpu(const merger *m, int passes, hd_error *err)
{
    hd_walk_kind kinds[MERGE + 1];
    int count = 0;
    for (phase which = m->sort->row_length ? TILES : SEGMENTS; which <= (passes ? MERGE : TILES); which++)
        kinds[count++] = kind_for_gpu(m, which);
    return hd_run_compile(m->sort->run, kinds, count, err);
}

static hd_status launch_on_gpu(merger *m, phase which, int64_t jobs, hd_error *err)
{
    enum { MOST_BLOCKS = 1 << 12 }; /* where the host cannot tell how many have work */
    hd_walk_kind kind = kind_for_gpu(m, which);
    int64_t blocks = which == SEGMENTS || which == SPLIT
                         ? hd_count_pieces(jobs, kind.threads, 0, INT64_MAX)
                         : hd_count_pieces(jobs, 1, 0, m->sort->row_length ? INT32_MAX : MOST_BLOCKS);
    return hd_run_launch(m->sort->run, &kind, blocks, m->call.words, err);
}

static hd_status launch_on_cpu(merger *m, phase which, int64_t jobs, hd_error *err)
{
    enum { SPLITS_FOR_A_BLOCK = 64 };
    const hd_sort *sort = m->sort;
    hd_walk_kind kind = {"merge_sort",
                         {hd_prelude_sort, hd_prelude_sort_merge, hd_prelude_sort_merge_cpu},
                         .lanes = 1,
                         .rounds = m->items,
                         .variant = hd_sort_variant(sort)};
    m->call.phase = which;
    m->call.share = which == SEGMENTS ? hd_count_pieces(m->tile, 1 + sort->count / sort->segments, 1, m->tile)
                    : which == SPLIT  ? SPLITS_FOR_A_BLOCK
                                      : 1;
    return hd_run_launch(sort->run, &kind, hd_count_pieces(jobs, m->call.share, 0, INT64_MAX), m->call.words,
                         err);
}

static hd_status launch(merger *m, phase which, int64_t jobs, hd_error *err)
{
    return (m->sort->run->gpu ? launch_on_gpu : launch_on_cpu)(m, which, jobs, err);
}

/* Segments whose ends are the next ones' starts cannot overlap, unless one is reported for running backwards.
 */
static hd_status allocate_lists(merger *m, hd_error *err)
{
    const hd_sort *sort = m->sort;
    merge_call *call = &m->call;
    const hd_offsets *starts = &sort->offsets[0], *ends = &sort->offsets[1];
    bool chained = ends->size == starts->size && ends->address == starts->address + starts->size;
    int64_t counters = (int64_t)8 * (1 + MOST_CLASSES), claims = chained ? 0 : 4 * (sort->count / 32 + 1);
    HD_TRY(hd_run_scratch(sort->run, counters + claims, true, &call->tile_count, err));
    call->class_counts = call->tile_count + 8;
    call->claimed = chained ? 0 : call->tile_count + counters;
    HD_TRY(hd_run_scratch(sort->run, 8 * call->class_starts[MOST_CLASSES], false, &call->listed, err));
    return hd_run_scratch(sort->run, TILE_PLACE_BYTES * call->most_tiles, false, &call->tiles, err);
}

static hd_status allocate_for_passes(merger *m, int passes, hd_error *err)
{
    if (passes > 0)
        HD_TRY(hd_sort_allocate(m->sort, &m->call.spare, err));
    if (passes > 1)
        HD_TRY(hd_sort_allocate(m->sort, &m->call.to, err));
    return hd_run_scratch(m->sort->run, MERGING_BYTES * m->call.most_tiles, false, &m->call.mergings, err);
}

hd_status hd_sort_by_merging(const hd_sort *sort, hd_error *err)
{
    merger m = start_merger(sort);
    if (!m.threads)
        return hd_fail(
            err, HD_ERR_VALUE,
            "cannot sort keys of %d bytes on a GPU\n  hint: sort their indices, or pass them as values",
            sort->key.size);
    m.call = (merge_call){.from = sort->from,
                          sort->to,
                          sort->spare,
                          sort->count,
                          sort->segments,
                          sort->row_length,
                          {sort->offsets[0], sort->offsets[1]},
                          .whole_indices = sort->whole_indices};
    int64_t tiles = hd_count_pieces(sort->row_length ? sort->row_length : sort->count, m.tile, 1, INT64_MAX);
    int passes = tiles > 1 ? 64 - __builtin_clzll((uint64_t)tiles - 1) : 0;
    /* Each long segment may end in a tile that is nearly empty. */
    if (passes)
        m.call.most_tiles = sort->row_length ? tiles * sort->segments
                                             : tiles + (tiles < sort->segments ? tiles : sort->segments);
    int64_t short_jobs = sort->run->gpu ? make_room_for_classes(&m) : 0;
    if (sort->run->gpu)
        HD_TRY(compile_for_gpu(&m, passes, err));
    HD_TRY(allocate_for_passes(&m, passes, err));
    if (!sort->row_length)
        HD_TRY(allocate_lists(&m, err));
    if (!sort->row_length || (!sort->run->gpu && !passes))
        HD_TRY(launch(&m, SEGMENTS, sort->segments, err));
    HD_TRY(launch(&m, TILES, m.call.most_tiles + short_jobs, err));
    for (; m.call.pass < passes; m.call.pass++) {
        HD_TRY(launch(&m, SPLIT, m.call.most_tiles, err));
        HD_TRY(launch(&m, MERGE, m.call.most_tiles, err));
    }
    return HD_OK;
}
