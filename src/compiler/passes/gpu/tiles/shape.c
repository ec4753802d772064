/* Chooses a tile's shape, by estimating the time of each that fits the GPU.
 *
 * More points for each thread mean fewer reads of shared memory for each operation, and a larger tile means
 * fewer loads. But a small or a skinny grid then has too few blocks for the multiprocessors, or mostly empty
 * ones.
 */
#include "compiler/passes/gpu/tiles/tiles.h"

/* The shapes that are tried. */
enum { FEWEST_THREADS = 64, MOST_THREADS = 256, FEWEST_LANES = 8, MOST_POINTS = 8 };
enum { LEAST_DEPTH = 4, MOST_DEPTH = 256, MOST_UNROLLED = 8 };

enum {
    MOST_SIZE = 600,       /* instructions in the unrolled turns, which NVRTC's time grows with */
    OTHER_REGISTERS = 32,  /* for addresses, counters and passing values */
    USUAL_REGISTERS = 128, /* with more, too few warps fit to hide latency */
    MOST_REGISTERS = 200,
    FETCHED_WORDS =
        8 /* a thread holds this many for the next tile; twice as many if it has registers to spare */
};

/* A multiprocessor, as all have been since 2016. Times are in cycles. */
enum {
    REGISTERS = 64 << 10,
    SCHEDULERS = 4,
    BANK_BYTES = 128, /* what shared memory gives in a cycle */
    CACHE_BYTES = 24, /* what the second-level cache gives in a cycle */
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
    needs all = {0};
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
static bool complete(const hd_kernel_plan *plan, const hd_contraction *c, hd_tile_shape *shape)
{
    const hd_gpu_model *gpu = &plan->model;
    int room = least(least(HD_MOST_SHARED_BYTES, gpu->block_shared_bytes), gpu->shared_bytes / 2);
    int kept = for_all_points(shape, c->kept), threads = hd_tile_threads(shape);
    int fetchable = kept < USUAL_REGISTERS / 2 ? 2 * FETCHED_WORDS : FETCHED_WORDS;
    shape->depth = MOST_DEPTH;
    needs n = find_needs(c, shape);
    while (shape->depth > LEAST_DEPTH &&
           (n.shared_bytes > room || n.fetched_words > fetchable || shape->depth > 2 * longest_loop(c))) {
        shape->depth /= 2;
        n = find_needs(c, shape);
    }
    shape->unrolled = least(MOST_UNROLLED, shape->depth);
    while (shape->unrolled > 1 && shape->unrolled * n.size > MOST_SIZE)
        shape->unrolled /= 2;
    int registers = kept + n.fetched_words + n.read_words + OTHER_REGISTERS;
    shape->resident = least(REGISTERS / threads / (int)greater(registers, USUAL_REGISTERS),
                            least(gpu->resident_threads / threads, gpu->shared_bytes / (n.shared_bytes + 1)));
    bool alone = shape->points[HD_BY_COLUMN] * shape->points[HD_BY_ROW] == 1;
    return n.shared_bytes <= room && registers <= MOST_REGISTERS && shape->resident &&
           (n.size <= MOST_SIZE || alone);
}

/* The cycles for which a block keeps its multiprocessor busy, and those that it would take if it were alone.
 */
typedef struct {
    double busy, alone;
} duration;

static duration time_turn(const hd_tile_shape *shape, const hd_turn_work *work)
{
    double warps = (double)hd_tile_threads(shape) / HD_WARP, issued = for_all_points(shape, work->time);
    double banks = 0, bytes = 0;
    int lanes = least(shape->threads[HD_BY_COLUMN], HD_WARP);
    const int distinct[] = {[HD_BY_NEITHER] = 1, [HD_BY_COLUMN] = lanes, [HD_BY_ROW] = HD_WARP / lanes};
    for (int side = 0; side < HD_TILE_SIDES; side++) {
        const hd_tile_side *s = &work->sides[side];
        double reads = (double)s->values.count * shape->points[side] / hd_tile_group(shape, work, side);
        double read_bytes = s->bytes * shape->points[side];
        issued += reads + (double)s->cost * hd_tile_span(shape, side) / hd_tile_threads(shape);
        /* A lane takes 8 bytes in a cycle at most. */
        banks += greater(reads, read_bytes * greater((double)distinct[side] / BANK_BYTES, 1.0 / 8));
        HD_EACH (load, s->loads)
            bytes += hd_scalars[load->type].size * hd_tile_span(shape, side);
    }
    enum { LOOP_COST = 4, TILE_COST = 24 };
    issued += (double)LOOP_COST / shape->unrolled + (double)TILE_COST / shape->depth;
    double busy = greater(greater(warps * issued / SCHEDULERS, warps * banks), bytes / CACHE_BYTES);
    double alone = greater(busy, issued) + (double)SHARED_LATENCY / shape->unrolled;
    return (duration){busy, greater(alone, (double)LOAD_LATENCY / shape->depth)};
}

static double entries_of(const hd_contraction *c, const hd_ir_loop *loop)
{
    double entries = 1;
    HD_EACH (outer, c->split->loops)
        if (outer.header != loop->header && hd_in_loop(outer.header->loop, loop->header))
            entries *= (double)outer.about_trips;
    return entries;
}

static duration time_block(const hd_contraction *c, const hd_tile_shape *shape, int store_cost)
{
    double finished = shape->points[HD_BY_COLUMN] * shape->points[HD_BY_ROW];
    duration all = {0};
    HD_EACH (loop, c->split->loops) {
        finished *= loop.is_batch ? (double)loop.about_trips : 1;
        if (!loop.header->loop->innermost)
            continue;
        duration turn = time_turn(shape, &c->work[loop_at]);
        double entries = entries_of(c, loop.header->loop);
        all.busy += entries * turn.busy * (double)loop.about_trips;
        all.alone += entries * (turn.alone * (double)loop.about_trips + LOAD_LATENCY);
    }
    double finishing = finished * (c->split->rest_cost + store_cost);
    all.busy += finishing * hd_tile_threads(shape) / (HD_WARP * SCHEDULERS);
    all.alone += finishing * SCHEDULERS;
    return all;
}

/* The time of the launch, if each of the tile's axes is `scale` times as long as its estimate. */
static double time_grid(const hd_kernel_plan *plan, const hd_contraction *c, const hd_tile_shape *shape,
                        duration block, double scale)
{
    int64_t blocks = 1;
    for (int axis = 0; axis < 3; axis++) {
        int side = axis == c->column_axis ? HD_BY_COLUMN : axis == c->row_axis ? HD_BY_ROW : HD_BY_NEITHER;
        double threads = (double)plan->assumed->about_threads[axis] * (side ? scale : 1);
        blocks *= pieces(threads > 1 ? (int64_t)threads : 1, hd_tile_span(shape, side));
    }
    int64_t each = pieces(blocks, plan->model.multiprocessors);
    double busy = (double)each * block.busy, waiting = (double)pieces(each, shape->resident) * block.alone;
    /* Work and waiting never overlap perfectly. */
    return greater(busy, waiting) + (busy + waiting) / 4;
}

/* Whether the launch's size class allows the tile's axes to be `scale` times as long as their estimates. */
static bool is_plausible(const hd_assumptions *assumed, const hd_contraction *c, double scale)
{
    static const double bounds[] = {[HD_MEDIUM_LAUNCH] = 1 << 16, 1 << 19, 1 << 22, 1e30};
    double threads = scale * (c->row_axis >= 0 ? scale : 1);
    for (int axis = 0; axis < 3; axis++)
        threads *= (double)assumed->about_threads[axis];
    return threads >= bounds[assumed->size] && threads < bounds[assumed->size + 1];
}

/* An estimate may be off by a factor of two either way, so a shape is judged by the product of its times for
 * several sizes. That favours one which is never much slower than the best. */
static double time_shape(const hd_kernel_plan *plan, const hd_contraction *c, const hd_tile_shape *shape,
                         int store_cost)
{
    static const double scales[] = {0.5, 0.7, 1, 1.4};
    duration block = time_block(c, shape, store_cost);
    bool any = false;
    for (int i = 0; i < HD_COUNT(scales); i++)
        any |= is_plausible(plan->assumed, c, scales[i]);
    double product = 1;
    for (int i = 0, taken = 0; taken < HD_COUNT(scales); i = (i + 1) % HD_COUNT(scales))
        if (!any || is_plausible(plan->assumed, c, scales[i])) {
            product *= time_grid(plan, c, shape, block, scales[i]);
            taken++;
        }
    return product;
}

static void try_points(const hd_kernel_plan *plan, const hd_contraction *c, int store_cost,
                       hd_tile_shape shape, hd_tile_shape *best)
{
    /* A shape with more points must gain this much, since it takes longer to compile. */
    const double least_gain = 1.1;
    for (int rows = 1; rows <= (c->row_axis >= 0 ? MOST_POINTS : 1); rows *= 2)
        for (int columns = 1; columns <= MOST_POINTS; columns *= 2) {
            shape.points[HD_BY_COLUMN] = columns;
            shape.points[HD_BY_ROW] = rows;
            if (!complete(plan, c, &shape))
                continue;
            shape.time = time_shape(plan, c, &shape, store_cost);
            for (int points = columns * rows; points > 1; points /= 2)
                shape.time *= least_gain;
            if (!best->time || shape.time < best->time)
                *best = shape;
        }
}

hd_tile_shape hd_choose_tile_shape(const hd_kernel_plan *plan, const hd_contraction *c, int store_cost)
{
    hd_tile_shape best = {0};
    for (int threads = MOST_THREADS; threads >= FEWEST_THREADS; threads /= 2)
        for (int lanes = c->row_axis >= 0 ? FEWEST_LANES : threads; lanes <= threads; lanes *= 2)
            try_points(plan, c, store_cost, (hd_tile_shape){{1, lanes, threads / lanes}, .points = {1}},
                       &best);
    return best;
}
