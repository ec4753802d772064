/* The cost model of the tallies on a GPU: which arrays get a table, how many copies it has, and how many
 * blocks of what size run the launch.
 *
 * Each real block must clear its tallies and hand them in. So few, large blocks are best for a light kernel.
 * A heavy one can afford many, which share out uneven work better.
 */
#include "compiler/passes/tallies/tallies.h"

#include <math.h>

enum {
    MOST_THREADS = 1024,
    REGISTERS = 64 << 10, /* of a multiprocessor, and so the most that one block may have */
    TOTAL_BYTES = MOST_THREADS / HD_WARP * 8, /* an item for each warp */
    COPIES_PERCENT = 60,                      /* of a multiprocessor's memory, whose rest is its cache */
    GUESSED_TRIPS = 8,
    RESERVED_BYTES = 1 << 10, /* of shared memory, which the driver takes for each block */

    /* Costs, in instructions of one thread. Atomics on one cache line take turns, and in the time of each, a
     * multiprocessor could have done ATOMIC_COST instructions. */
    ATOMIC_COST = 400,
    THREAD_COST = 64,
    CELL_COST = 8,
    WORK_FOR_EACH_OVERHEAD = 32, /* more blocks must not add over 3% */
    LONG_WORK = 4000,            /* of a thread, beside which an atomic for each warp is nothing */
    MOST_WAVES = 16,

    /* Neighbouring bins are handed in together, so that each costs a fraction of a scattered atomic. */
    BINS_FOR_EACH_UPDATE = 2,
    COALESCED_GAIN = 32
};

static double threads_in(const hd_assumptions *assumed)
{
    const int64_t *about = assumed->about_threads;
    return (double)about[0] * (double)about[1] * (double)about[2];
}

/* How often the whole launch runs a block of the user's code. Coarsened code would mislead, with its second
 * copy for the grid's edge. */
static double frequency_of(const hd_kernel_plan *plan, const hd_block *block)
{
    double times = threads_in(hd_users_launch(plan));
    for (const hd_ir_loop *loop = block->loop; loop; loop = loop->parent) {
        int64_t trips = hd_estimate_trips(hd_users_launch(plan), loop);
        times *= trips < 0 ? GUESSED_TRIPS : trips ? (double)trips : 1;
    }
    return times;
}

static double estimate_updates(const hd_kernel_plan *plan, const hd_inst *update)
{
    double updates = 0;
    HD_EACH_INST (inst, plan->program->body)
        if (inst->op == update->op && hd_are_alike(hd_origin(hd_base(inst)), hd_origin(hd_base(update))))
            updates += frequency_of(plan, inst->block);
    return updates;
}

static double estimate_work(const hd_kernel_plan *plan)
{
    double work = 0;
    HD_EACH (block, plan->program->body->blocks) {
        double times = frequency_of(plan, block);
        HD_EACH (inst, block->insts)
            work += times * hd_cost_of(inst);
    }
    return work;
}

bool hd_has_long_threads(const hd_kernel_plan *plan, int tallies)
{
    return estimate_work(plan) >= (double)LONG_WORK * tallies * threads_in(hd_users_launch(plan));
}

static int words_of(hd_scalar type)
{
    return hd_scalars[type].size / 4;
}

/* A guess at the registers that a thread needs, from the most values that are live at once. */
static int estimate_registers(const hd_combining *c)
{
    enum { ALWAYS_TAKEN = 12 };
    const hd_function *f = c->plan->f;
    int *place = HD_NEW(c->plan->arena, int, f->inst_count),
        *last = HD_NEW(c->plan->arena, int, f->inst_count);
    int *freed = HD_NEW(c->plan->arena, int, f->inst_count + 1), count = 0, live = 0, most = 0;
    HD_EACH_INST (inst, f)
        last[inst->id] = place[inst->id] = count++;
    HD_EACH_INST (inst, f)
        for (int i = 0; i < inst->count; i++) {
            const hd_inst *user = inst, *arg = inst->args[i];
            for (const hd_ir_loop *loop = inst->block->loop;
                 loop && inst->op != HD_OP_PHI && !hd_in_loop(loop, arg->block); loop = loop->parent)
                user = hd_terminator(loop->latch);
            last[arg->id] = place[user->id] > last[arg->id] ? place[user->id] : last[arg->id];
        }
    HD_EACH_INST (inst, f) {
        int words = inst->type == HD_BOOL ? 0 : (hd_scalars[inst->type].size + 3) / 4;
        int scratch = hd_cost_of(inst) > 1 ? words * hd_cost_of(inst) / 2 : 0;
        freed[last[inst->id]] += words;
        live += words - freed[place[inst->id]];
        most = live + scratch > most ? live + scratch : most;
    }
    HD_EACH (total, c->totals)
        most += words_of(total->update->type);
    return ALWAYS_TAKEN + most;
}

static bool may_persist(const hd_kernel_plan *plan)
{
    return plan->mapping.block[0] ? !plan->mapping.blocks : hd_may_remap(plan);
}

bool hd_may_form_teams(const hd_kernel_plan *plan)
{
    return may_persist(plan) && !hd_find_meeting(plan->f);
}

/* The shared memory that the code has apart from the tables. */
typedef struct {
    int bytes;
    bool dynamic; /* it uses some whose size only the launch knows */
} shared_use;

static shared_use find_shared_use(const hd_combining *c)
{
    const hd_function *f = c->plan->f;
    shared_use found = {.dynamic = c->plan->mapping.shared_bytes > 0};
    bool *seen = HD_NEW(c->plan->arena, bool, f->inst_count);
    HD_EACH_INST (inst, f)
        for (int i = 0; i < inst->count; i++) {
            const hd_inst *arg = inst->args[i];
            const hd_storage *storage = arg->op == HD_OP_STORAGE && !seen[arg->id] ? arg->data : NULL;
            seen[arg->id] = true;
            found.dynamic |= arg->op == HD_OP_DYNAMIC_SHARED || arg->op == HD_OP_DYNAMIC_BYTES;
            if (storage && storage->shared)
                found.bytes += (int)storage->count * hd_scalars[storage->element].size + storage->alignment;
        }
    return found;
}

static int bytes_in_use(const hd_combining *c)
{
    int bytes = find_shared_use(c).bytes;
    bytes += c->posts * c->totals.count * TOTAL_BYTES;
    HD_EACH (table, c->tables)
        bytes += hd_table_bytes(table) + HD_WIDEST_ACCESS;
    return bytes;
}

/* What more a block may have. A launch that gives dynamic shared memory may need all that is left. */
static int spare_bytes(const hd_combining *c, int limit)
{
    return find_shared_use(c).dynamic ? 0 : limit - bytes_in_use(c);
}

bool hd_has_room_for_totals(const hd_combining *c)
{
    int limit = c->plan->model.block_shared_bytes;
    return c->totals.count * TOTAL_BYTES <=
           spare_bytes(c, limit < HD_MOST_SHARED_BYTES ? limit : HD_MOST_SHARED_BYTES);
}

static bool adds_small_numbers(hd_insts updates, const hd_inst_ranges *ranges)
{
    enum { MOST_ADDEND = 1 << 20 }; /* so that a cell of 32 bits seldom wraps around */
    bool small = updates.at[0]->op == HD_OP_ATOMIC_ADD && hd_is_integer(updates.at[0]->type);
    HD_EACH (update, updates) {
        const hd_inst *value = hd_stored(update);
        hd_range range = hd_is_const(value) ? (hd_range){value->number, value->number}
                         : value->block     ? ranges[value->id].result
                                            : hd_type_range(HD_I64);
        small = small && hd_range_within(range, (hd_range){-MOST_ADDEND, MOST_ADDEND});
    }
    return small;
}

static hd_range offsets_of(hd_insts updates, const hd_inst_ranges *ranges)
{
    hd_range all = {0, 0};
    HD_EACH (update, updates) {
        hd_range range = ranges[update->id].operands[HD_ACCESS_OFFSET];
        if (!ranges[update->id].reached)
            range = hd_type_range(HD_I64);
        all = (hd_range){range.low < all.low ? range.low : all.low,
                         range.high > all.high ? range.high : all.high};
    }
    return all;
}

static hd_table new_table(const hd_kernel_plan *plan, hd_insts scattered, const hd_inst_ranges *ranges)
{
    const hd_inst *update = scattered.at[0];
    bool narrow = hd_scalars[update->type].size == 8 && adds_small_numbers(scattered, ranges);
    return (hd_table){update, narrow ? HD_I32 : update->type, .copies = 1,
                      .updates = estimate_updates(plan, update)};
}

hd_table *hd_propose_table(const hd_combining *c, hd_insts scattered, const hd_inst_ranges *ranges,
                           bool coalesced)
{
    const hd_kernel_plan *plan = c->plan;
    hd_table table = new_table(plan, scattered, ranges);
    hd_range offsets = offsets_of(scattered, ranges);
    int64_t bins = hd_estimate(plan->assumed, hd_extent(table.update));
    bins = bins <= offsets.high ? bins : (int64_t)offsets.high + 1;
    /* Without teams, a multiprocessor needs room for several blocks. */
    int limit = hd_may_form_teams(plan)
                    ? plan->model.block_shared_bytes
                    : plan->model.shared_bytes / (MOST_THREADS / hd_block_threads(plan->assumed));
    limit = limit < plan->model.block_shared_bytes ? limit : plan->model.block_shared_bytes;
    int room = (spare_bytes(c, limit) - HD_WIDEST_ACCESS) / hd_scalars[table.cell].size;
    double blocks = may_persist(plan) ? plan->model.multiprocessors
                                      : threads_in(plan->assumed) / hd_block_threads(plan->assumed);
    /* The estimate is rounded up, so an array that seems twice too large may still fit. */
    if (bins <= 0 || bins >= 2 * (int64_t)room ||
        (double)bins * blocks * (coalesced ? COALESCED_GAIN : 1) > BINS_FOR_EACH_UPDATE * table.updates)
        return NULL;
    if (!may_persist(plan) && !plan->mapping.block[0] && bytes_in_use(c) + bins * 8 > HD_MOST_SHARED_BYTES)
        return NULL;
    table.bins = bins < room ? (int)bins : room;
    table.partial = bins > room;
    table.covers = offsets.low >= 0 && offsets.high < table.bins;
    return hd_copy(plan->arena, &table, sizeof table);
}

/* It gains only if the keys are skewed, so it must cost next to nothing otherwise. That is so where threads
 * do little but wait for atomics in the cache, and no loop makes their work uneven. A float's minimum or
 * maximum needs none, since it reads first and seldom writes. */
hd_table *hd_propose_hashed_table(const hd_combining *c, hd_insts scattered, const hd_inst_ranges *ranges)
{
    enum { BINS = 1024, UPDATES_FOR_EACH_BIN = 16, MOST_WORK_FOR_EACH_UPDATE = 100, MOST_ITEMS = 1 << 20 };
    const hd_kernel_plan *plan = c->plan;
    hd_table table = new_table(plan, scattered, ranges);
    table.bins = BINS;
    table.hashed = table.partial = true;
    if ((uint64_t)hd_estimate(plan->assumed, hd_extent(table.update)) > MOST_ITEMS ||
        (hd_is_float(table.cell) && table.update->op != HD_OP_ATOMIC_ADD))
        return NULL;
    if (!hd_may_form_teams(plan) || plan->program->body->loops.count > (plan->strided != NULL) ||
        table.updates < (double)UPDATES_FOR_EACH_BIN * BINS * plan->model.multiprocessors ||
        estimate_work(plan) > MOST_WORK_FOR_EACH_UPDATE * table.updates ||
        hd_table_bytes(&table) + HD_WIDEST_ACCESS > spare_bytes(c, plan->model.block_shared_bytes / 2))
        return NULL;
    return hd_copy(plan->arena, &table, sizeof table);
}

/* The largest block that leaves each thread enough registers, and of which a whole number fill a
 * multiprocessor. */
static int largest_block(const hd_combining *c)
{
    int registers = estimate_registers(c), resident = c->plan->model.resident_threads;
    int threads = resident / ((resident + MOST_THREADS - 1) / MOST_THREADS);
    while (threads * registers > REGISTERS && threads % (2 * HD_WARP) == 0)
        threads /= 2;
    return threads;
}

static int resident_blocks(const hd_combining *c)
{
    const hd_gpu_model *model = &c->plan->model;
    int by_threads = model->resident_threads / c->threads;
    int by_memory = model->shared_bytes / (bytes_in_use(c) + RESERVED_BYTES);
    int blocks = by_threads < by_memory ? by_threads : by_memory;
    return blocks < 1 ? 1 : blocks < model->resident_blocks ? blocks : model->resident_blocks;
}

/* How often the GPU could be filled with blocks, before their overhead would show. */
static double affordable_waves(const hd_combining *c, double work)
{
    int multiprocessors = c->plan->model.multiprocessors;
    double overhead = (double)c->threads * THREAD_COST +
                      (double)ATOMIC_COST * multiprocessors * (c->totals.count + c->tables.count);
    HD_EACH (table, c->tables)
        overhead += (double)table->bins * (table->copies + HD_WARP) * CELL_COST;
    return work / (WORK_FOR_EACH_OVERHEAD * overhead * multiprocessors * resident_blocks(c));
}

/* A kernel that only counts may count something rare, and then loses by few blocks what it cannot gain by few
 * atomics. Those on integers are quick enough for many blocks. Stores suffer most from a persistent grid. */
static double waves_for_counting(const hd_combining *c)
{
    enum { BLOCKS_FOR_EACH_MULTIPROCESSOR = 64 };
    bool counts = !c->tables.count && hd_may_form_teams(c->plan), stores = false;
    HD_EACH (total, c->totals)
        counts &= hd_is_integer(total->update->type);
    HD_EACH_INST (inst, c->plan->f)
        stores |= inst->op == HD_OP_STORE;
    return counts ? (1.0 + stores) * BLOCKS_FOR_EACH_MULTIPROCESSOR / resident_blocks(c) / c->totals.count
                  : 0;
}

/* For a native operation, it is enough to give each lane a bank. */
static int most_copies(const hd_combining *c, const hd_table *table)
{
    return table->hashed ? 1 : hd_is_native(table->cell) ? HD_WARP : c->threads;
}

/* The copies must be few beside the updates that they receive. */
static void add_copies(hd_combining *c, double blocks, bool native)
{
    const hd_gpu_model *model = &c->plan->model;
    int limit = model->shared_bytes * COPIES_PERCENT / 100 / resident_blocks(c);
    if (!c->blocks && limit > HD_MOST_SHARED_BYTES)
        limit = HD_MOST_SHARED_BYTES;
    for (bool grown = true; grown;) {
        grown = false;
        HD_EACH (table, c->tables) {
            int more = c->threads % (2 * table->copies) ? c->threads : 2 * table->copies;
            if (hd_is_native(table->cell) == native && more > table->copies &&
                more <= most_copies(c, table) &&
                hd_table_bytes(table) / table->copies * (more - table->copies) <= spare_bytes(c, limit) &&
                (double)table->bins * more * blocks <= table->updates) {
                table->copies = more;
                grown = true;
            }
        }
    }
}

void hd_choose_sizes(hd_combining *c)
{
    const hd_kernel_plan *plan = c->plan;
    int present = c->threads = hd_block_threads(plan->assumed);
    if (!c->totals.count && !c->tables.count)
        return;
    double work = estimate_work(plan), present_blocks = threads_in(plan->assumed) / present;
    double counting = waves_for_counting(c);
    bool heavy =
        fmax(affordable_waves(c, work), counting) >= 1 && resident_blocks(c) * present >= MOST_THREADS;
    if (hd_may_form_teams(plan)) {
        int largest = heavy ? present : largest_block(c);
        int in_teams = largest > present ? largest - largest % present : present;
        c->threads = ((in_teams - 1) | (HD_WARP - 1)) + 1;
    }
    int filling = plan->model.multiprocessors * resident_blocks(c);
    double waves = fmax(affordable_waves(c, work), heavy ? counting : 0);
    bool stays =
        waves * filling >= present_blocks && c->threads == present && !c->tables.count && !plan->strided;
    if (may_persist(plan) && !stays) {
        /* Each team should have several turns in every block, or some would stand idle. */
        double most = present_blocks * present / c->threads / filling / 2;
        waves = waves < most ? waves : most;
        c->blocks = filling * (waves < 1 ? 1 : waves < MOST_WAVES ? (int)waves : MOST_WAVES);
    }
    for (int native = 0; native < 2; native++) /* loops of swaps need their copies far more */
        add_copies(c, c->blocks ? c->blocks : present_blocks, native);
    c->dynamic = bytes_in_use(c) > HD_MOST_SHARED_BYTES;
}
