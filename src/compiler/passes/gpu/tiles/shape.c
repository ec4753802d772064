/* Chooses a tile's shape, by estimating the time of each that fits the GPU.
 *
 * More points for each thread mean fewer reads of shared memory for each operation, and a larger tile means
 * fewer loads. But a small or a skinny grid then has too few blocks for the multiprocessors, or mostly empty
 * ones.
 */
#include "compiler/passes/gpu/tiles/tiles.h"

#include <math.h>

/* The shapes that are tried. */
enum { FEWEST_THREADS = 64, MOST_THREADS = 256, FEWEST_LANES = 8, MOST_POINTS = 8 };
enum { LEAST_DEPTH = 4, MOST_DEPTH = 256, MOST_UNROLLED = 16 };

enum {
    /* NVRTC's time grows with the instructions of one turn, of the unrolled turns, and of all else. */
    MOST_SIZE = 600,
    MOST_UNROLLED_SIZE = 200,
    MOST_OTHER_SIZE = 1200,
    OTHER_REGISTERS = 32,  /* for addresses, counters and passing values */
    USUAL_REGISTERS = 128, /* with more, too few warps fit to hide latency */
    LINE_REGISTERS = 80,
    MOST_REGISTERS = 200,
    FETCHED_WORDS = 18 /* the most that a thread holds for the next tile */
};

/* A multiprocessor, as all have been since 2016. Times are in cycles. */
enum {
    REGISTERS = 64 << 10,
    SCHEDULERS = 4,
    CACHE_BYTES = 24, /* what the second-level cache gives in a cycle */
    SECTOR_BYTES = 32,
    SHARED_LATENCY = 40,
    LOAD_LATENCY = 800
};

static int least(int a, int b)
{
    return a < b ? a : b;
}

static double greater(double a, double b)
{
    return a > b ? a : b;
}

/* The time of two kinds of work at once, which never overlap perfectly. */
static double overlapped(double a, double b)
{
    return (2 * greater(a, b) + a + b) / 3;
}

static int64_t pieces(int64_t whole, int64_t piece)
{
    return (whole + piece - 1) / piece;
}

/* Adds up an amount that is given for one instance, by hd_tile_axes, over a thread's instances. */
static int for_all_points(const hd_tile_shape *shape, const int amounts[HD_BY_BOTH + 1])
{
    int columns = shape->points[HD_BY_COLUMN], rows = shape->points[HD_BY_ROW];
    return amounts[HD_BY_NEITHER] + columns * amounts[HD_BY_COLUMN] + rows * amounts[HD_BY_ROW] +
           columns * rows * amounts[HD_BY_BOTH];
}

/* What the loops of a shape take of the GPU. */
typedef struct {
    int shared_bytes, size;
    int fetched_words, read_words; /* in a thread's registers */
} needs;

static needs find_needs(const hd_contraction *c, const hd_tile_shape *shape)
{
    needs all = {.shared_bytes =
                     c->handed_bytes * hd_tile_span(shape, HD_BY_COLUMN) * hd_tile_span(shape, HD_BY_ROW)};
    for (const hd_turn_work *work = c->work; work < c->work + c->split->loops.count; work++) {
        int fetched = 0, read = 0;
        for (int side = 0; side < HD_TILE_SIDES; side++) {
            const hd_tile_side *s = &work->sides[side];
            int items =
                (int)pieces((int64_t)hd_tile_span(shape, side) * shape->depth, hd_tile_threads(shape));
            HD_EACH (load, s->loads)
                fetched += items * (int)pieces(hd_scalars[load->type].size, 4);
            read += shape->points[side] * (int)pieces(s->bytes, 4);
            all.shared_bytes += 2 * shape->depth * hd_tile_pitch(shape, work, side) * s->bytes;
        }
        all.size += for_all_points(shape, work->size) + read / 4;
        all.fetched_words = fetched > all.fetched_words ? fetched : all.fetched_words;
        all.read_words = read > all.read_words ? read : all.read_words;
    }
    return all;
}

static int64_t longest_loop(const hd_contraction *c)
{
    int64_t most = 0;
    HD_EACH (loop, c->split->loops)
        if (loop.header->loop->innermost && loop.about_trips > most)
            most = loop.about_trips;
    return most;
}

/* Fills in the rest of a shape that has its threads and points. Returns whether it fits. */
static bool complete(const hd_contraction *c, hd_tile_shape *shape)
{
    const hd_gpu_model *gpu = &c->plan->model;
    int room = least(least(HD_MOST_SHARED_BYTES, gpu->block_shared_bytes), gpu->shared_bytes / 2);
    int kept = for_all_points(shape, c->kept), threads = hd_tile_threads(shape);
    shape->depth = MOST_DEPTH;
    needs n = find_needs(c, shape);
    while (shape->depth > LEAST_DEPTH &&
           (n.shared_bytes > room || n.fetched_words > FETCHED_WORDS || shape->depth > 2 * longest_loop(c))) {
        shape->depth /= 2;
        n = find_needs(c, shape);
    }
    shape->unrolled = least(MOST_UNROLLED, shape->depth);
    while (shape->unrolled > 1 && shape->unrolled * n.size > MOST_UNROLLED_SIZE)
        shape->unrolled /= 2;
    int registers = kept + n.fetched_words + n.read_words + OTHER_REGISTERS;
    shape->resident =
        least(REGISTERS / threads / (int)greater(registers, hd_is_line(c) ? LINE_REGISTERS : USUAL_REGISTERS),
              least(gpu->resident_threads / threads, gpu->shared_bytes / (n.shared_bytes + 1)));
    bool alone = shape->points[HD_BY_COLUMN] * shape->points[HD_BY_ROW] == 1;
    return n.shared_bytes <= room && registers <= MOST_REGISTERS && shape->resident &&
           ((n.size <= MOST_SIZE && for_all_points(shape, c->other_size) <= MOST_OTHER_SIZE) || alone);
}

/* The cycles for which a block keeps its multiprocessor busy, and those that it would take alone. */
typedef struct {
    double busy, alone;
} duration;

static duration time_turn(const hd_tile_shape *shape, const hd_turn_work *work)
{
    double warps = (double)hd_tile_threads(shape) / HD_WARP, issued = for_all_points(shape, work->time);
    double banks = 0, bytes = 0;
    for (int side = 0; side < HD_TILE_SIDES; side++) {
        const hd_tile_side *s = &work->sides[side];
        double reads = (double)s->values.count * shape->points[side] / hd_tile_group(shape, work, side);
        double read_bytes = s->bytes * shape->points[side];
        issued += reads + (double)s->cost * hd_tile_span(shape, side) / hd_tile_threads(shape);
        /* A lane takes 4 bytes in a cycle, or 8 if it shares them with a neighbour. */
        banks +=
            greater(reads, read_bytes / (side == HD_BY_COLUMN && shape->threads[HD_BY_ROW] == 1 ? 4 : 8));
        banks += s->bytes / 4.0 * hd_tile_span(shape, side) / hd_tile_threads(shape);
        HD_EACH (load, s->loads)
            bytes += greater(hd_scalars[load->type].size,
                             s->along_turns ? (double)SECTOR_BYTES / shape->depth : 0) *
                     hd_tile_span(shape, side);
    }
    enum { LOOP_COST = 4, TILE_COST = 24 };
    issued += (double)LOOP_COST / shape->unrolled + (double)TILE_COST / shape->depth;
    double busy = overlapped(overlapped(warps * issued / SCHEDULERS, warps * banks), bytes / CACHE_BYTES);
    double alone = greater(busy, 2 * issued) +
                   /* one warp cannot issue in every cycle */ (double)SHARED_LATENCY / shape->unrolled;
    return (duration){busy, greater(alone, (double)LOAD_LATENCY / shape->depth)};
}

static duration time_ordered(const hd_contraction *c, const hd_tile_shape *shape)
{
    double issued = c->ordered_cost * shape->points[HD_BY_COLUMN];
    return (duration){issued * hd_tile_threads(shape) / (HD_WARP * SCHEDULERS), SCHEDULERS * issued};
}

static double rounds_of(const hd_contraction *c, const hd_tile_shape *shape, const hd_sum_loop *loop)
{
    return (double)pieces(loop->about_trips, loop == c->row_loop ? hd_tile_span(shape, HD_BY_ROW) : 1);
}

static double entries_of(const hd_contraction *c, const hd_tile_shape *shape, const hd_ir_loop *loop)
{
    double entries = 1;
    HD_EACH (outer, c->split->loops)
        if (outer.header != loop->header && hd_in_loop(outer.header->loop, loop->header))
            entries *= rounds_of(c, shape, &c->split->loops.at[outer_at]);
    return entries;
}

static duration time_block(const hd_contraction *c, const hd_tile_shape *shape, int store_cost)
{
    double finished = shape->points[HD_BY_COLUMN] * (c->row_loop ? 1 : shape->points[HD_BY_ROW]);
    duration all = {0};
    HD_EACH (loop, c->split->loops) {
        finished *= loop.is_batch ? (double)loop.about_trips : 1;
        bool has_rows = c->row_loop == &c->split->loops.at[loop_at];
        if (!loop.header->loop->innermost && !has_rows)
            continue;
        duration turn = has_rows ? time_ordered(c, shape) : time_turn(shape, &c->work[loop_at]);
        double entries = entries_of(c, shape, loop.header->loop);
        all.busy += entries * turn.busy * (double)loop.about_trips;
        all.alone += entries * (turn.alone * (double)loop.about_trips + LOAD_LATENCY);
    }
    double finishing = finished * (c->split->rest_cost + store_cost);
    all.busy += finishing * hd_tile_threads(shape) / (HD_WARP * SCHEDULERS);
    all.alone += finishing * SCHEDULERS;
    return all;
}

/* The time of the launch, if each of the tile's axes is `scale` times as long as its estimate. */
static double time_grid(const hd_contraction *c, const hd_tile_shape *shape, duration block, double scale)
{
    int64_t blocks = 1;
    for (int axis = 0; axis < 3; axis++) {
        int side = axis == c->column_axis ? HD_BY_COLUMN : axis == c->row_axis ? HD_BY_ROW : HD_BY_NEITHER;
        int64_t asked = c->plan->assumed->block[axis];
        double about_blocks =
            (double)c->plan->assumed->about_threads[axis] * (side ? scale : 1) / (double)asked;
        blocks *= pieces((int64_t)greater(about_blocks, 1) * asked, hd_tile_span(shape, side));
    }
    int64_t each = pieces(c->is_triangular ? blocks / 2 + 1 : blocks, c->plan->model.multiprocessors);
    double busy = (double)each * block.busy, waiting = (double)pieces(each, shape->resident) * block.alone;
    return overlapped(busy, waiting);
}

/* Whether the launch's size class allows the tile's axes to be `scale` times as long as their estimates. */
static bool is_plausible(const hd_contraction *c, double scale)
{
    const hd_assumptions *assumed = c->plan->assumed;
    static const double bounds[] = {[HD_MEDIUM_LAUNCH] = 1 << 16, 1 << 19, 1 << 22, 1e30};
    double threads = scale * (c->row_loop || hd_is_line(c) ? 1 : scale);
    for (int axis = 0; axis < 3; axis++)
        threads *= (double)assumed->about_threads[axis];
    return c->plan->strided || (threads >= bounds[assumed->size] && threads < bounds[assumed->size + 1]);
}

/* An estimate may be off by a factor of two either way, so a shape is judged by the geometric mean of its
 * times for several sizes. That favours one which is never much slower than the best. */
static double time_shape(const hd_contraction *c, const hd_tile_shape *shape, int store_cost)
{
    static const double scales[] = {0.55, 0.72, 0.95, 1.2, 1.5, 1.9};
    duration block = time_block(c, shape, store_cost);
    bool any = false;
    for (int i = 0; i < HD_COUNT(scales); i++)
        any |= is_plausible(c, scales[i]);
    double product = 1;
    int taken = 0;
    for (int i = 0; i < HD_COUNT(scales); i++)
        if (!any || is_plausible(c, scales[i])) {
            product *= time_grid(c, shape, block, scales[i]);
            taken++;
        }
    return pow(product, 1.0 / taken);
}

static void try_points(const hd_contraction *c, int store_cost, hd_tile_shape shape, hd_tile_shape *best)
{
    /* A shape with more points must gain this much, since it takes longer to compile. */
    const double least_gain = 1.05;
    for (int rows = 1; rows <= (c->row_loop ? 2 * MOST_POINTS : hd_is_line(c) ? 1 : MOST_POINTS); rows *= 2)
        for (int columns = 1; columns <= MOST_POINTS; columns *= 2) {
            shape.points[HD_BY_COLUMN] = columns;
            shape.points[HD_BY_ROW] = rows;
            if (!complete(c, &shape))
                continue;
            shape.time = time_shape(c, &shape, store_cost);
            for (int points = columns * rows; points > 1; points /= 2)
                shape.time *= least_gain;
            if (!best->time || shape.time < best->time)
                *best = shape;
        }
}

/* Where a loop stores, a point's turns must all be one thread's, which keeps them in order. */
static bool has_one_row_of_threads(const hd_contraction *c)
{
    HD_EACH (loop, c->split->loops)
        if (loop.is_batch && c->row_loop)
            return true;
    return hd_is_line(c);
}

hd_tile_shape hd_choose_tile_shape(const hd_contraction *c, int store_cost)
{
    hd_tile_shape best = {0};
    for (int threads = MOST_THREADS; threads >= (hd_is_line(c) ? 2 * FEWEST_THREADS : FEWEST_THREADS);
         threads /= 2)
        for (int lanes = has_one_row_of_threads(c) ? threads : FEWEST_LANES; lanes <= threads; lanes *= 2)
            try_points(c, store_cost, (hd_tile_shape){{1, lanes, threads / lanes}, .points = {1}}, &best);
    return best;
}
