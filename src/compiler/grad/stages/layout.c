/* Lays a gather's dimensions onto a grid, and onto loops in each thread.
 *
 *     a stencil's input      Its owners are the grid.
 *     a layer's weights      They are too few to fill a GPU, so the sum is cut into chunks, each with its
 * threads. a filter's weights     They are so few that each thread has a sum for them all. The grid runs over
 * the image.
 */
#include "compiler/grad/stages/gathers.h"

enum {
    MOST_KEPT = 96, /* each sum takes a register */
    MOST_KEPT_IN_VECTORS = 12,
    SHORT_AXIS = 16, /* fewer threads than this leave too many lanes idle */
    SHORT_LOOP = 8,  /* the pass `tiles` leaves one with fewer turns alone */
    BLOCK_THREADS = 256,
    MOST_BLOCKS = 65535 /* along y and z */
};

typedef struct {
    hd_arena *arena;
    hd_gather *g;
    hd_fetches fetches;
    bool gpu, is_trial, is_contraction;
} layout;

static int64_t length_of(const layout *l, int dimension)
{
    return hd_length_along(&l->g->box, dimension);
}

static int64_t count_points(hd_parts parts)
{
    int64_t count = 1;
    HD_EACH (part, parts)
        count = count > HD_SMALL ? count : count * part.count;
    return count;
}

static double cost_of_stride(int64_t stride)
{
    stride = hd_magnitude(stride);
    return stride <= 1 ? (double)stride : stride <= 4 ? 2 : 8;
}

/* What it costs in each turn that neighbouring lanes, or turns, are neighbours along this dimension. */
static double scatter_along(const layout *l, int dimension)
{
    double cost = 0, turns = hd_volume(&l->g->box, hd_dimensions_of(l->g) & ~hd_owners_of(l->g));
    HD_EACH (fetch, l->fetches)
        cost += cost_of_stride(fetch.offset.times[dimension]);
    HD_EACH (sum, l->g->sums)
        cost += 2 * cost_of_stride(sum.offset.times[dimension]) / turns;
    return cost;
}

/* The least scattered of the dimensions, or -1 if there are none. Short ones come last. */
static int best_along(const layout *l, hd_variable_set dimensions, int64_t shortest)
{
    int best = -1;
    HD_EACH_VARIABLE(d, dimensions)
    {
        int gain = best < 0 ? 1 : (length_of(l, d) >= shortest) - (length_of(l, best) >= shortest);
        if (gain > 0 || (!gain && scatter_along(l, d) < scatter_along(l, best)))
            best = d;
    }
    return best;
}

/* A bit for each load that differs from turn to turn, and along this dimension. */
static uint64_t loads_along(const layout *l, int dimension)
{
    uint64_t found = 0;
    HD_EACH (fetch, l->fetches)
        if (fetch.offset.times[dimension] && hd_variables_in(&fetch.offset) & ~hd_owners_of(l->g))
            found |= (uint64_t)1 << fetch_at % 64;
    return found;
}

/* An owner that shares no load with this one, as the rows of a matrix product do with its columns; or -1. */
static int find_rows(const layout *l, int columns)
{
    HD_EACH_VARIABLE(d, hd_owners_of(l->g))
    if (loads_along(l, d) && loads_along(l, columns) && !(loads_along(l, d) & loads_along(l, columns)))
        return d;
    return -1;
}

/* The pass `mapping` lays a warp along x only if the grid is this wide. It leaves a kernel with shuffles
 * alone. */
static int least_width(const layout *l)
{
    return l->gpu && !l->g->lanes_share_sums ? 4 * SHORT_AXIS : SHORT_AXIS;
}

static hd_part whole(const layout *l, int dimension)
{
    return (hd_part){dimension, 1, .count = length_of(l, dimension)};
}

/* Gives the dimension along which a warp or a gang is to run, or -1. */
static int choose_lanes(layout *l)
{
    hd_gather *g = l->g;
    hd_variable_set owners = hd_owners_of(g), summed = hd_dimensions_of(g) & ~owners;
    int owner = best_along(l, owners, SHORT_AXIS), turn = best_along(l, summed, SHORT_AXIS);
    bool is_long = turn >= 0 && length_of(l, turn) >= SHORT_AXIS;
    if (is_long && g->sums.at[0].first->offset &&
        hd_volume(&g->box, owners) * g->sums.count <= (l->gpu ? MOST_KEPT : MOST_KEPT_IN_VECTORS)) {
        HD_EACH_VARIABLE(d, owners)
        HD_PUSH(l->arena, g->kept, whole(l, d));
        return turn;
    }
    l->is_contraction =
        l->gpu && owner >= 0 && hd_volume(&g->box, summed) >= SHORT_LOOP && find_rows(l, owner) >= 0;
    if (owner < 0 || !is_long || l->is_contraction)
        return owner < 0 && is_long ? turn : owner;
    bool is_better = length_of(l, owner) < SHORT_AXIS || 2 * scatter_along(l, turn) < scatter_along(l, owner);
    return is_better && length_of(l, turn) >= 4 * SHORT_AXIS ? turn : owner;
}

/* Gives the parts for the grid, but for the chunks. */
static hd_parts divide_dimensions(const layout *l, int lanes)
{
    hd_gather *g = l->g;
    hd_parts spread = {0};
    hd_variable_set left = hd_dimensions_of(g) & ~hd_owners_of(g);
    if (lanes >= g->owner_count) {
        int64_t length = length_of(l, lanes), width = l->gpu ? 2 * SHORT_AXIS : SHORT_AXIS;
        HD_PUSH(l->arena, spread, ((hd_part){lanes, 1, .count = width}));
        HD_PUSH(l->arena, g->loops, ((hd_part){lanes, width, .count = hd_ceiling_quotient(length, width)}));
        left &= ~(1U << lanes);
        g->is_chunked = g->lanes_share_sums = true;
    } else if (lanes >= 0) {
        HD_PUSH(l->arena, spread, whole(l, lanes));
    }
    HD_EACH_VARIABLE(d, g->kept.count ? 0 : hd_owners_of(g))
    if (d != lanes)
        HD_PUSH(l->arena, spread, whole(l, d));
    while (left) {
        int next = best_along(l, left, l->is_contraction ? SHORT_LOOP : 0);
        HD_PUSH(l->arena, g->loops, whole(l, next));
        left &= ~(1U << next);
    }
    return spread;
}

/* A GPU needs many threads, and a tile's thread takes many points. On the CPU a short chunk stays in the
 * cache. */
static int64_t count_chunks(const layout *l, int64_t threads)
{
    enum { FEWEST_TURNS = 64, CPU_TURNS = 256, ENOUGH_THREADS = 1 << 18, ENOUGH_POINTS = 1 << 22 };
    int64_t turns = count_points(l->g->loops);
    if (!l->gpu)
        return turns < 2 * CPU_TURNS ? 1 : turns / CPU_TURNS;
    int64_t wanted = (l->is_contraction ? ENOUGH_POINTS : ENOUGH_THREADS) / threads;
    int64_t most = turns / (l->is_trial ? SHORT_LOOP : FEWEST_TURNS);
    return wanted < most ? wanted : most;
}

/* Moves the outermost loops, or their chunks, to the grid. */
static void cut_into_chunks(const layout *l, hd_parts *spread)
{
    hd_parts *loops = &l->g->loops;
    for (int64_t chunks = count_chunks(l, count_points(*spread)); chunks > 1 && loops->count;) {
        hd_part *outer = &loops->at[loops->count - 1], moved = *outer;
        int64_t length = hd_ceiling_quotient(outer->count, chunks);
        moved.scale *= length;
        moved.count = hd_ceiling_quotient(outer->count, length);
        outer->last_count = outer->count % length;
        outer->count = length;
        loops->count -= length == 1;
        chunks = length == 1 ? chunks / moved.count : 1;
        HD_PUSH(l->arena, *spread, moved);
        l->g->is_chunked = true;
    }
}

/* A contraction gets one axis for its columns, one for its rows, and one for the rest. */
static void assign_axes(const layout *l, hd_parts spread)
{
    hd_gather *g = l->g;
    int columns = l->is_contraction ? spread.at[0].dimension : 0, axis = 0;
    HD_EACH (part, spread) {
        if (l->is_contraction) {
            uint64_t loads = part.dimension < g->owner_count ? loads_along(l, part.dimension) : 0;
            axis = loads == loads_along(l, columns)                 ? 0
                   : loads == loads_along(l, find_rows(l, columns)) ? 1
                                                                    : 2;
        }
        HD_PUSH(l->arena, g->axes[axis], part);
        axis += axis < 2 && count_points(g->axes[0]) >= least_width(l);
    }
}

static bool choose_blocks(const layout *l)
{
    hd_gather *g = l->g;
    int64_t room = BLOCK_THREADS;
    bool fits = true;
    for (int axis = 0; axis < 3; axis++) {
        int64_t count = count_points(g->axes[axis]), block = 1;
        int64_t most = axis == 2 ? 1 : !axis && l->gpu && count_points(g->axes[1]) >= 8 ? 32 : room;
        while (block < count && block < most)
            block *= 2;
        room /= block;
        int64_t blocks = hd_ceiling_quotient(count, block);
        fits &= axis ? blocks <= MOST_BLOCKS : blocks * block <= HD_SMALL;
        g->block[axis] = (uint32_t)block;
        g->grid[axis] = (uint32_t)blocks;
    }
    return fits;
}

static bool has_own_elements(const hd_gather *g)
{
    HD_EACH (a, g->sums)
        HD_EACH (b, g->sums)
            if (hd_base(a.first->inst) == hd_base(b.first->inst) &&
                (hd_accessed_type(a.first->inst) != hd_accessed_type(b.first->inst) ||
                 hd_find_collision(&a.offset, &a.box, &b.offset, &b.box, hd_owners_of(g)) == HD_MAY_MEET))
                return false;
    return g->sums.at[0].first->offset && !g->is_chunked;
}

bool hd_lay_out_gather(const hd_updates *u, hd_gather *g, hd_fetches fetches)
{
    const hd_stage_request *request = u->nest->request;
    layout l = {u->nest->arena, g, fetches, request->gpu, .is_trial = request->is_trial};
    HD_EACH_VARIABLE(d, hd_dimensions_of(g))
    if (g->box.low[d] < -HD_SMALL || g->box.high[d] > HD_SMALL || length_of(&l, d) > HD_SMALL)
        return false;
    hd_parts spread = divide_dimensions(&l, choose_lanes(&l));
    cut_into_chunks(&l, &spread);
    g->is_plain = !l.gpu && has_own_elements(g); /* a GPU's thread does not wait for an atomic */
    assign_axes(&l, spread);
    if (choose_blocks(&l))
        return true;
    g->axes[0] = spread;
    g->axes[1] = g->axes[2] = (hd_parts){0};
    return choose_blocks(&l);
}
