/* The radix sort: a pass for each digit of 8 bits, from the least significant up. */
#include "loops/algorithms/sort.h"

extern const char hd_prelude_sort[], hd_prelude_sort_radix[], hd_prelude_sort_radix_cpu[],
    hd_prelude_sort_count_gpu[], hd_prelude_sort_sweep_gpu[];

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, MOST_PASSES = 8, WARP = 32 };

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

/* Gives the bytes of scratch that a row needs. */
static int64_t plan_for_gpu(radix *r)
{
    enum {
        COUNTING_THREADS = 512,
        COUNTING_BLOCKS = 1024,
        LEAST_SHARE = 8 * COUNTING_THREADS,
        MOST_SHARE = 1 << 30
    };
    enum { MOST_SHARED = 72 << 10, WIDE_VARIANT_BIT = 48 };
    enum { THREADS = 384, BLOCKS = 3, MOST_ITEMS = 16 };
    const hd_sort *sort = r->sort;
    int64_t length = sort->row_length;
    bool wide = length >= (1 << 30) - (1 << 16); /* a state gives two of its bits to a flag */
    int64_t room = hd_device_describe(hd_stream_device(sort->run->stream))->max_shared_bytes;
    int64_t fixed = (THREADS / WARP * 4 + 9) * DIGITS, pair = sort->key.size + sort->value_size;
    int64_t items = ((room < MOST_SHARED ? room : MOST_SHARED) - fixed) / (THREADS * pair);
    items = items < MOST_ITEMS ? items : MOST_ITEMS;
    r->counting = (hd_walk_kind){
        "radix_sort_count",
        {hd_prelude_sort, hd_prelude_sort_radix, hd_prelude_sort_count_gpu},
        .threads = COUNTING_THREADS,
        .variant = hd_sort_variant(&(hd_sort){.key = sort->key, sort->descending, sort->nan_last})};
    r->moving = (hd_walk_kind){"radix_sort_sweep",
                               {hd_prelude_sort, hd_prelude_sort_radix, hd_prelude_sort_sweep_gpu},
                               .threads = THREADS,
                               .blocks = BLOCKS,

                               .rounds = (int)items,
                               .shared_bytes = (uint32_t)(fixed + THREADS * items * pair),
                               .variant = hd_sort_variant(sort) | (uint64_t)wide << WIDE_VARIANT_BIT};
    r->call.share = LEAST_SHARE * hd_count_pieces(length, (int64_t)COUNTING_BLOCKS * LEAST_SHARE, 1,
                                                  MOST_SHARE / LEAST_SHARE);
    r->counting_blocks = hd_count_pieces(length, r->call.share, 1, INT64_MAX);
    r->moving_blocks = hd_count_pieces(length, THREADS * items, 1, INT64_MAX);
    return (int64_t)8 * MOST_PASSES * (DIGITS + 4) + r->moving_blocks * DIGITS * (wide ? 8 : 4);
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
    call->tickets = call->totals + (int64_t)8 * MOST_PASSES * DIGITS;
    call->states = call->tickets + (int64_t)8 * MOST_PASSES * 4;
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
    if (r.passes > 1)
        HD_TRY(hd_sort_allocate(sort, &r.spare, err));
    HD_TRY(hd_run_scratch(sort->run, gpu ? sort->segments * bytes : bytes, gpu, &scratch, err));
    for (int64_t row = 0; row < sort->segments; row++)
        HD_TRY(sort_row(&r, row, gpu ? scratch + row * bytes : scratch, err));
    return HD_OK;
}
