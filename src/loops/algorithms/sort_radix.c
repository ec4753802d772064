/* The radix sort: a pass for each digit of 8 bits, from the least significant up. */
#include "loops/algorithms/sort.h"

extern const char hd_prelude_sort[], hd_prelude_sort_radix[], hd_prelude_sort_radix_cpu[],
    hd_prelude_sort_count_gpu[], hd_prelude_sort_sweep_gpu[];

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, MOST_PASSES = 8, WARP = 32 };
enum { TOTALS_BYTES = 8 * MOST_PASSES * DIGITS, TICKETS_BYTES = 256 /* so that the states stay aligned */ };

/* A walk's words, as in prelude/sort_radix.h. */
typedef union {
    struct {
        hd_pairs from, to;
        int64_t count, first_index, first_bit, end_bit, pass, share, phase, totals, tickets, states;
    };
    int64_t words[HD_WALK_WORDS];
} radix_call;

typedef struct {
    const hd_sort *sort;
    int passes;
    hd_pairs spare;
    hd_walk_kind counting, moving;
    int64_t counting_blocks, moving_blocks;
    radix_call call;
} radix;

int hd_radix_passes(int bits)
{
    return (int)hd_count_pieces(bits, DIGIT_BITS, 1, MOST_PASSES);
}

static void plan_counting(radix *r)
{
    enum { THREADS = 512, BLOCKS = 1024, STEP = 8 * THREADS, MOST_SHARE = 1 << 30 };
    hd_sort keys = {.key = r->sort->key, r->sort->descending, r->sort->nan_last};
    r->counting = (hd_walk_kind){"radix_sort_count",
                                 {hd_prelude_sort, hd_prelude_sort_radix, hd_prelude_sort_count_gpu},
                                 .threads = THREADS,
                                 .variant = hd_sort_variant(&keys)};
    r->call.share = STEP * hd_count_pieces(r->sort->row_length, (int64_t)BLOCKS * STEP, 1, MOST_SHARE / STEP);
    r->counting_blocks = hd_count_pieces(r->sort->row_length, r->call.share, 1, INT64_MAX);
}

/* A larger tile writes longer runs of each digit. So a multiprocessor holds only two blocks, each with as
 * large a tile as its registers and its half of the shared memory allow. */
static hd_walk_kind kind_of_sweep(const hd_sort *sort)
{
    enum { BLOCKS = 2, RESERVED_BYTES = 1024, LEAST_ROOM = 48 << 10, AMPLE_ROOM = 96 << 10 };
    int room = (int)hd_device_describe(hd_stream_device(sort->run->stream))->max_shared_bytes / BLOCKS -
               RESERVED_BYTES;
    room = room < LEAST_ROOM ? LEAST_ROOM : room;
    int threads = room < AMPLE_ROOM ? 384 : 512, most_items = sort->key.size > 4 ? 14 : 20;
    /* Each digit has 4 bytes for each warp, and fewer than 9 besides. */
    int fixed = (threads / WARP * 4 + 9) * DIGITS, pair = sort->key.size + sort->value_size;
    int items =
        (room - fixed) / (threads * pair) < most_items ? (room - fixed) / (threads * pair) : most_items;
    return (hd_walk_kind){"radix_sort_sweep",
                          {hd_prelude_sort, hd_prelude_sort_radix, hd_prelude_sort_sweep_gpu},
                          .threads = threads,
                          .blocks = BLOCKS,
                          .rounds = items,
                          .shared_bytes = (uint32_t)(fixed + threads * items * pair),
                          .variant = hd_sort_variant(sort)};
}

/* Gives the bytes of scratch that a row needs. */
static int64_t plan_for_gpu(radix *r)
{
    enum { WIDE_VARIANT_BIT = 48 };
    int64_t length = r->sort->row_length;
    bool wide = length >= (1 << 30) - (1 << 16); /* a state gives two of its bits to a flag */
    plan_counting(r);
    r->moving = kind_of_sweep(r->sort);
    r->moving.variant |= (uint64_t)wide << WIDE_VARIANT_BIT;
    r->moving_blocks = hd_count_pieces(length, (int64_t)r->moving.threads * r->moving.rounds, 1, INT64_MAX);
    return TOTALS_BYTES + TICKETS_BYTES + r->moving_blocks * DIGITS * (wide ? 8 : 4);
}

/* Gives the bytes of scratch, which all rows share. */
static int64_t plan_for_cpu(radix *r)
{
    enum { BLOCKS = 256, LEAST_SHARE = 1 << 15, MOST_SHARE = 1 << 24 };
    r->moving = (hd_walk_kind){"radix_sort",
                               {hd_prelude_sort, hd_prelude_sort_radix, hd_prelude_sort_radix_cpu},
                               .variant = hd_sort_variant(r->sort)};
    r->call.share = hd_count_pieces(r->sort->row_length, BLOCKS, LEAST_SHARE, MOST_SHARE);
    r->moving_blocks = hd_count_pieces(r->sort->row_length, r->call.share, 1, INT64_MAX);
    return 8 * r->moving_blocks * DIGITS;
}

static hd_status run_pass(radix *r, hd_error *err)
{
    enum { COUNT, PLACE, MOVE }; /* the phases of prelude/sort_radix_cpu.h */
    hd_run *run = r->sort->run;
    radix_call *call = &r->call;
    if (run->gpu && call->pass == 0)
        HD_TRY(hd_run_launch(run, &r->counting, r->counting_blocks, call->words, err));
    for (call->phase = run->gpu ? MOVE : COUNT; call->phase <= MOVE; call->phase++)
        HD_TRY(hd_run_launch(run, &r->moving, call->phase == PLACE ? 1 : r->moving_blocks, call->words, err));
    return HD_OK;
}

static hd_pairs pairs_from(const hd_sort *sort, hd_pairs pairs, int64_t first)
{
    return (hd_pairs){pairs.keys + first * sort->key.size,
                      pairs.values ? pairs.values + first * sort->value_size : 0};
}

static hd_status sort_row(radix *r, int64_t row, int64_t scratch, hd_error *err)
{
    const hd_sort *sort = r->sort;
    radix_call *call = &r->call;
    int64_t first = row * sort->row_length;
    call->first_index = sort->whole_indices ? first + 1 : 0;
    call->totals = scratch;
    call->tickets = call->totals + TOTALS_BYTES;
    call->states = call->tickets + TICKETS_BYTES;
    call->to = pairs_from(sort, sort->from, first);
    for (call->pass = 0; call->pass < r->passes; call->pass++) {
        call->from = call->to;
        call->to = pairs_from(sort, (r->passes - call->pass) % 2 ? sort->to : r->spare, first);
        HD_TRY(run_pass(r, err));
    }
    return HD_OK;
}

hd_status hd_sort_by_radix(const hd_sort *sort, int first_bit, int end_bit, hd_error *err)
{
    radix r = {sort, hd_radix_passes(end_bit - first_bit), sort->spare,
               .call = {.count = sort->row_length, .first_bit = first_bit, .end_bit = end_bit}};
    bool gpu = sort->run->gpu;
    int64_t bytes = gpu ? plan_for_gpu(&r) : plan_for_cpu(&r), scratch;
    if (gpu)
        HD_TRY(hd_run_compile(sort->run, (hd_walk_kind[]){r.counting, r.moving}, 2, err));
    if (r.passes > 1)
        HD_TRY(hd_sort_allocate(sort, &r.spare, err));
    HD_TRY(hd_run_scratch(sort->run, gpu ? sort->segments * bytes : bytes, gpu, &scratch, err));
    for (int64_t row = 0; row < sort->segments; row++)
        HD_TRY(sort_row(&r, row, gpu ? scratch + row * bytes : scratch, err));
    return HD_OK;
}
