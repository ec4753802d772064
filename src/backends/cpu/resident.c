/* As on a GPU, some blocks are resident at once, and each that ends leaves its seat to the next. In a pass,
 * every resident block runs until it pauses. There are as many seats as threads at first, and twice as many
 * after each pass in which no block ended, so a kernel takes only the memory that it needs to make progress.
 */
#include "backends/cpu/resident.h"

#include "base/preempt.h"
#include "base/thread_pool.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct {
    char *scratch;
    uint64_t block;
    int state;
} seat;

typedef struct {
    const hd_resident_launch *launch;
    seat *seats;
    uint64_t seat_count, most_seats;
    _Atomic uint64_t next_block, ended;
    bool grid_open;
} residence;

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

uint32_t hd_resident_limit(uint32_t threads, uint32_t shared_bytes)
{
    enum { PROCESSORS = 132, BLOCKS = 32, WARPS = 64, SHARED_BYTES = 228 << 10, RESERVED_BYTES = 1 << 10 };
    uint64_t each = least(WARPS / ((threads + 31) / 32), SHARED_BYTES / (shared_bytes + RESERVED_BYTES));
    return PROCESSORS * (uint32_t)least(each, BLOCKS);
}

static void take_turn(residence *r, seat *s)
{
    const hd_resident_launch *launch = r->launch;
    if (s->state == HD_BLOCK_AT_GRID_BARRIER && !r->grid_open)
        return;
    do {
        if (s->state == HD_BLOCK_ENDED) {
            s->block = r->next_block++;
            if (s->block >= launch->blocks)
                return;
            s->state = HD_BLOCK_NEW;
        }
        s->state =
            launch->entry->advance(&launch->given->shape, launch->params, s->block, s->state, s->scratch);
        if (s->state == HD_BLOCK_ENDED)
            r->ended++;
    } while (s->state == HD_BLOCK_ENDED && !*launch->given->stop);
}

typedef struct {
    residence *residence;
    uint64_t first, end;
} row_of_seats;

static void take_turns_in_row(const void *context)
{
    const row_of_seats *row = context;
    for (uint64_t i = row->first; i < row->end; i++)
        take_turn(row->residence, &row->residence->seats[i]);
}

static void take_turns(const void *context, uint64_t first, uint64_t end, char *unused)
{
    residence *r = *(residence *const *)context;
    row_of_seats row = {r, first, end};
    if (r->launch->preemptible)
        hd_run_preemptibly(take_turns_in_row, &row, r->launch->given->stop);
    else
        take_turns_in_row(&row);
}

static hd_status add_seats(residence *r, uint64_t wanted, hd_error *err)
{
    const hd_resident_launch *launch = r->launch;
    wanted = least(wanted, r->most_seats);
    for (; r->seat_count < wanted; r->seat_count++) {
        seat *added = &r->seats[r->seat_count];
        added->state = HD_BLOCK_ENDED;
        if (posix_memalign((void **)&added->scratch, HD_SCRATCH_ALIGNMENT, launch->scratch_bytes) != 0)
            return hd_fail(err, HD_ERR_MEMORY,
                           "out of host memory: %llu blocks wait for each other, and each needs %zu bytes",
                           (unsigned long long)wanted, launch->scratch_bytes);
    }
    return HD_OK;
}

static bool all_at_grid_barrier(const residence *r)
{
    for (uint64_t i = 0; i < r->seat_count; i++)
        if (r->seats[i].state == HD_BLOCK_POLLING)
            return false;
    return r->next_block >= r->launch->blocks;
}

static hd_status run_passes(residence *r, hd_error *err)
{
    const hd_resident_launch *launch = r->launch;
    HD_TRY(add_seats(r, (uint64_t)launch->threads, err));
    while (r->ended < launch->blocks && !*launch->given->stop) {
        uint64_t ended_before = r->ended;
        hd_job pass = {.run = take_turns, .context = &r, .count = r->seat_count, .threads = launch->threads};
        HD_TRY(hd_job_run(&pass, err));
        r->grid_open = all_at_grid_barrier(r);
        if (r->ended == ended_before && r->next_block < launch->blocks)
            HD_TRY(add_seats(r, 2 * r->seat_count, err));
    }
    return HD_OK;
}

hd_status hd_resident_run(const hd_resident_launch *launch, hd_error *err)
{
    const hd_launch_shape *shape = &launch->given->shape;
    uint32_t threads = shape->block[0] * shape->block[1] * shape->block[2];
    uint64_t most = least(launch->blocks, hd_resident_limit(threads, (uint32_t)launch->entry->declared_bytes +
                                                                         shape->shared_bytes));
    residence r = {.launch = launch, .seats = calloc(most, sizeof(seat)), .most_seats = most};
    if (!r.seats)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    hd_status status = run_passes(&r, err);
    for (uint64_t i = 0; i < r.seat_count; i++)
        free(r.seats[i].scratch);
    free(r.seats);
    return status;
}
