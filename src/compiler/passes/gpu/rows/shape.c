/* Chooses the size of a team, and how each shared loop's turns are dealt out among its threads.
 *
 *     20,000 rows of 24,000 floats       128 threads take 32 rows, 64 turns at a time
 *     500 rows of a million              256 threads take one row, 4,096 turns at a time
 *     millions of rows of 32             128 threads take 64 rows, all at once
 *     rows of about 40, by an index      a warp takes 32 rows, 256 turns in all at a time
 */
#include "compiler/passes/gpu/rows/rows.h"

enum {
    USUAL_THREADS = 128,
    CYCLES_PER_ROW = 3, /* a team needs another owner for each so many that an owner spends on an item */
    /* What a thread has in flight: enough to fill the bus, yet little enough for 64 registers. */
    MOST_ITEMS = 16,
    MOST_LOADED_BYTES = 128,
    MOST_BATCH_COST = 320, /* NVRTC's time grows with it */
    SECTOR_ROWS = 8,       /* so many neighbouring floats are the least that memory delivers */
    FEWEST_BLOCKS = 4      /* on a multiprocessor, so that some load while others add */
};

static int64_t clamped(int64_t value, int64_t least, int64_t most)
{
    return value < least ? least : value > most ? most : value;
}

static int power_below(int64_t value)
{
    return 1 << (63 - __builtin_clzll((uint64_t)clamped(value, 1, HD_SMALL)));
}

bool hd_is_shared_access(hd_turn *t, const hd_inst *node)
{
    return hd_is_access(node) && hd_node_of(t, node)->used &&
           (hd_stage_of(t, node) == HD_EARLY || hd_stage_of(t, node) == HD_LATE);
}

static int items_for(const hd_shared_loop *loop)
{
    hd_loop_profile p = loop->profile;
    int64_t items =
        clamped(MOST_BATCH_COST / (p.parallel_cost + 1), 1, MOST_LOADED_BYTES / (p.loaded_bytes + 1));
    return power_below(clamped(items, HD_TURN_GROUP, MOST_ITEMS));
}

/* Wide accesses. */

static int first_factor(const hd_kernel_plan *plan, hd_turn *t, const hd_inst *node)
{
    const hd_inst *old = node->op == HD_OP_PHI ? hd_node_of(t, node)->old : NULL;
    if (old || !node->count)
        return hd_known_factor(plan->assumed, old ? old : node);
    /* hd_known_factor cannot see past an input, so each operand stands in as a constant. */
    hd_inst model = *node;
    model.args = HD_NEW(plan->arena, hd_inst *, node->count);
    for (int i = 0; i < node->count; i++)
        model.args[i] = hd_is_integer(node->args[i]->type)
                            ? hd_integer(t->f, node->args[i]->type, first_factor(plan, t, node->args[i]))
                            : node->args[i];
    return hd_known_factor(plan->assumed, &model);
}

static bool runs_along(hd_turn *t, const hd_inst *node)
{
    return hd_is_shared_access(t, node) && hd_is_constant(hd_stride_of(t, hd_offset(node), true), 1);
}

static bool may_be_wide(const hd_kernel_plan *plan, hd_turn *t, const hd_inst *node, int width)
{
    const hd_inst *base = hd_base(node);
    return (node->op == HD_OP_LOAD || node->op == HD_OP_STORE) && !hd_counts_bytes(node) &&
           base->op == HD_OP_PARAM && plan->assumed->alignments[base->number] == HD_WIDEST_ACCESS &&
           hd_accessed_type(node) != HD_BOOL && !hd_node_of(t, hd_node_of(t, node)->guard)->on_turn &&
           hd_is_constant(hd_stride_of(t, hd_offset(node), false), 1) &&
           first_factor(plan, t, hd_in_turn(t, hd_offset(node), 0)) >= width;
}

/* A thread takes neighbouring turns only if each access that differs between rows can then be wide. */
static void choose_width(const hd_kernel_plan *plan, hd_shared_loop *loop, int items)
{
    hd_turn *t = loop->turn;
    int size = 1;
    bool any = false, all = loop->sharing != HD_END_TO_END && !loop->by_columns;
    loop->wide = HD_NEW(plan->arena, bool, t->f->inst_count);
    HD_EACH_INST (node, t->f)
        if (runs_along(t, node) && hd_scalars[hd_accessed_type(node)].size > size)
            size = hd_scalars[hd_accessed_type(node)].size;
    int width = (int)clamped(HD_WIDEST_ACCESS / size, 1, items);
    HD_EACH_INST (node, t->f)
        if (all && runs_along(t, node)) {
            any |= loop->wide[node->id] = may_be_wide(plan, t, node, width);
            all = loop->wide[node->id] || !hd_node_of(t, node)->on_row;
        }
    /* In a column's tile, only a wide word keeps the lanes in different banks. */
    loop->width = loop->by_columns ? HD_TURN_GROUP : any && all ? width : 1;
}

/* The team. */

static int64_t work_of(const hd_shared_loop *loop)
{
    return loop->profile.trips * (loop->profile.parallel_cost + loop->profile.serial_cost);
}

/* A multiprocessor needs enough owners at work to keep up with the memory, and more are no harm unless one of
 * the reasons below applies. */
static int64_t rows_for_loops(hd_shared_loops loops, const hd_shared_loop *main)
{
    enum { FEWEST = 4, FEW = 8, SOME = 16 };
    int latency = 0;
    HD_EACH (loop, loops)
        latency += loop.sharing == HD_IN_PIECES ? loop.profile.latency : 0;
    hd_loop_profile p = main->profile;
    if (latency > HD_HEAVY_LATENCY)
        return USUAL_THREADS;
    if (main->by_columns)
        return HD_WARP;
    if (p.uneven && !p.packed) /* much of each row may be padding */
        return USUAL_THREADS / 2;
    if (p.packed || !latency) /* the longest row holds all of its team up; or no owner works at all */
        return FEW;
    if (loops.count > 1) /* the next loop should find the rows in the cache */
        return clamped(2 * latency / CYCLES_PER_ROW, FEWEST, SOME);
    if (p.stores) /* longer pieces store fewer ragged ends */
        return clamped(2 * (int64_t)latency, FEW, SOME);
    return HD_WARP;
}

static int64_t rows_for_other_work(hd_shared_loops loops, double other_work)
{
    enum { CYCLES_PER_INSTRUCTION = 8 };
    int cost = 0;
    HD_EACH (loop, loops)
        cost += loop.profile.parallel_cost + loop.profile.serial_cost;
    return (int64_t)(other_work * cost * CYCLES_PER_INSTRUCTION / CYCLES_PER_ROW);
}

/* Short rows must be many to repay a team's start. Where rows are few, they are spread over about half of the
 * teams that a multiprocessor holds, since any that had to wait for room would double the time. */
static int rows_for(const hd_kernel_plan *plan, hd_shared_loops loops, const hd_shared_loop *main,
                    int64_t wanted, int threads)
{
    enum { TEAM_ITEMS = 2048, MOST_SHORT_ROWS = 64, BUSY_THREADS = 512 };
    bool long_pieces = false;
    HD_EACH (loop, loops) {
        choose_width(plan, &loop, items_for(&loop));
        long_pieces |= loop.profile.stores && (loops.count == 1 || loop.width == 1);
    }
    int64_t filling = clamped((long_pieces ? 1 : 2) * TEAM_ITEMS / main->profile.trips, 1, MOST_SHORT_ROWS);
    int64_t rows = clamped(filling > wanted ? filling : wanted, 1, threads);
    return power_below(clamped(hd_threads_at_once(plan) * threads / BUSY_THREADS + 1,
                               main->by_columns ? SECTOR_ROWS : 1, rows));
}

static void deal_out(hd_shared_loop *loop, hd_team_shape shape, int items)
{
    enum { FEWEST_JOINED_TURNS = 32 }; /* for each lane, to pay for the shuffles */
    enum { PIECES_END_TO_END = 4 };    /* fewer and longer ones would take registers from short rows too */
    if (loop->sharing == HD_END_TO_END) {
        loop->piece = HD_WARP * power_below(clamped(loop->profile.trips / PIECES_END_TO_END, 1, items));
        return;
    }
    int fewest_lanes = shape.threads / shape.rows,
        group = (int)clamped(loop->width, HD_TURN_GROUP, MOST_ITEMS);
    int64_t piece = clamped(power_below(2 * loop->profile.trips - 1), 1, (int64_t)fewest_lanes * items);
    loop->piece =
        (int)clamped(clamped(piece, group, HD_SMALL), (int64_t)fewest_lanes * loop->width, HD_SMALL);
    bool joins = loop->sharing == HD_SPREAD && loop->turn->states.count;
    int most_lanes =
        joins ? power_below(clamped(loop->profile.trips / FEWEST_JOINED_TURNS, 1, HD_WARP)) : HD_WARP;
    int lanes = (int)clamped(loop->piece / loop->width, 1, most_lanes);
    loop->lanes = loop->by_columns || lanes < fewest_lanes ? fewest_lanes : lanes;
    loop->ahead = loop->profile.trips > 2 * (int64_t)loop->piece;
}

/* A run's inputs are all in registers, and its code is written out. A loop that is `alone` and only loads has
 * more registers to spare. */
static int run_for(const hd_shared_loop *loop, bool alone)
{
    enum { MOST_RUN_COST = 96, LONG_PIECE = 128 };
    bool is_long = loop->piece >= (alone && !loop->profile.stores ? LONG_PIECE : 2 * LONG_PIECE);
    int words = 0, most_words = is_long ? HD_LONGEST_RUN : HD_LONGEST_RUN / 2;
    HD_EACH (tile, loop->inputs)
        words += 1 + (hd_scalars[tile.node->type].size == 8);
    int64_t run = clamped(MOST_RUN_COST / (loop->profile.serial_cost + 1), 1, most_words / (words + !words));
    return power_below(clamped(run, HD_TURN_GROUP, loop->piece));
}

static int shared_bytes(hd_shared_loops loops, hd_team_shape shape)
{
    int words[2] = {0};
    HD_EACH (loop, loops)
        for (int size = 0; size < 2; size++)
            words[size] = loop.words[size] > words[size] ? loop.words[size] : words[size];
    return (4 * words[0] + 8 * words[1]) * shape.per_block;
}

/* Each loop's pieces shrink until its tiles take no more than their part of the memory. */
static bool fit_pieces(const hd_kernel_plan *plan, hd_shared_loops loops, hd_team_shape shape)
{
    int room = (int)clamped(plan->model.shared_bytes / FEWEST_BLOCKS, 0, HD_MOST_SHARED_BYTES / 2);
    for (hd_shared_loop *loop = loops.at; loop < loops.at + loops.count; loop++)
        for (int items = items_for(loop);; items /= 2) {
            choose_width(plan, loop, items);
            deal_out(loop, shape, items);
            hd_place_slots(loop, shape);
            loop->run = run_for(loop, loops.count == 1);
            if (shared_bytes((hd_shared_loops){loop, 1, 1}, shape) <= room)
                break;
            if (items <= HD_TURN_GROUP)
                return false;
        }
    return true;
}

bool hd_shape_team(const hd_kernel_plan *plan, hd_shared_loops loops, double other_work, hd_team_shape *shape)
{
    enum { FEW_ROWS = 32 };
    const hd_shared_loop *main = loops.at;
    HD_EACH (loop, loops) {
        bool alike = loop.sharing == main->sharing;
        main = (alike ? work_of(&loop) > work_of(main) : loop.sharing > main->sharing) ? &loops.at[loop_at]
                                                                                       : main;
    }
    if (main->sharing == HD_END_TO_END) {
        *shape = (hd_team_shape){HD_WARP, HD_WARP, USUAL_THREADS / HD_WARP, shape->axis};
        return fit_pieces(plan, loops, *shape);
    }
    int64_t wanted = clamped(rows_for_other_work(loops, other_work), rows_for_loops(loops, main), HD_SMALL);
    shape->per_block = 1;
    for (shape->threads = hd_threads_at_once(plan) < FEW_ROWS ? 2 * USUAL_THREADS : USUAL_THREADS;
         shape->threads > HD_WARP; shape->threads /= 2) {
        shape->rows = rows_for(plan, loops, main, wanted, shape->threads);
        if (shape->rows <= shape->threads && fit_pieces(plan, loops, *shape))
            return true;
    }
    return false;
}
