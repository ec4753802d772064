/* Thread coarsening: rebuilds a kernel for an hd_mapping, in which one real thread takes several points of
 * the user's grid. With two points for each thread, in blocks of 256:
 *
 *     i = cuda.grid(1)                 i = blockIdx.x * 512 + threadIdx.x
 *     out[i] = k * x[i]        ->      x0, x1 = x[i], x[i + 256]
 *                                      out[i], out[i + 256] = k * x0, k * x1
 *
 * The points go in lockstep, instruction by instruction, and do once whatever is the same for several. That
 * is one of the orders that a GPU may choose anyway, so no result changes. A branch may part them:
 *  - If it tests only positions and nothing is written yet, they nearly always agree. When they do not, they
 *    start again in a loop that takes one point at a time.
 *  - Otherwise each point finishes in its own copy of the rest, which mapping.c has seen to have no loop.
 * If interior.c has made a version for the interior, the points in lockstep run that, and the others go one
 * at a time.
 */
#include "compiler/analysis/variation.h"
#include "compiler/passes/gpu/layout.h"

/* A branch at which the points part for good. */
typedef struct {
    hd_block *from; /* still open */
    const hd_block *old;
} parting;

typedef struct {
    hd_arena *arena;
    const hd_function *old; /* what the points in lockstep run */
    hd_function *f;
    const hd_kernel_plan *plan;
    hd_mapping mapping;
    hd_grid_variation variation;
    int first_writing_block;
    hd_block *one_by_one, *done;
    HD_LIST(parting) partings;
} coarsening;

/* The context of a copy of the kernel, whose instances are points. */
typedef struct {
    coarsening *m;
    hd_inst *(*positions)[3];       /* by point, then by the user's axis */
    const hd_region_copy *together; /* if set, this copy goes on from that one, as its `point` */
    int point;
} point_set;

static int first_alike(const hd_region_copy *c, const hd_inst *old, int point)
{
    const coarsening *m = ((const point_set *)c->context)->m;
    if (!point)
        return 0;
    int axes = hd_has(old, HD_WRITES) ? HD_ALL_AXES : hd_varying_axes(&m->variation, old);
    int column = point % m->plan->points[0];
    return (axes >> m->mapping.order[0] & 1 ? column : 0) +
           (axes >> m->mapping.order[1] & 1 ? point - column : 0);
}

/* The user's thread and block are worked out from the point's position. */
static hd_inst *replace(const hd_region_copy *c, const hd_inst *old, int point)
{
    const point_set *points = c->context;
    coarsening *m = points->m;
    if (old->block && !c->blocks[old->block->id])
        return hd_copied(points->together, old, points->point);
    return hd_at_position(m->plan, m->f, old, points->positions[point]);
}

/* Whether an integer only rises, or only falls, from each of a thread's points to the next. */
static bool is_monotonic(const coarsening *m, const hd_inst *value)
{
    bool monotonic = value->type == HD_I32;
    for (int axis = 0; axis < 3; axis++) {
        hd_variation v = m->variation.along[axis][value->id];
        monotonic &= !v.varies || (v.kind != HD_NO_STRIDE && !v.piecewise);
    }
    return monotonic;
}

/* If the corners agree on an order between two linear functions, so do the points between them. */
static bool must_ask(const coarsening *m, const hd_inst *test, int point)
{
    const uint8_t *points = m->plan->points;
    int column = point % points[0], row = point / points[0];
    bool corner = (column == 0 || column == points[0] - 1) && (row == 0 || row == points[1] - 1);
    bool orders = test->op == HD_OP_LESS || test->op == HD_OP_LESS_EQUAL;
    return corner || !orders || !is_monotonic(m, test->args[0]) || !is_monotonic(m, test->args[1]);
}

static bool keep_together(const hd_region_copy *c, const hd_block *old)
{
    coarsening *m = ((const point_set *)c->context)->m;
    const hd_inst *test = hd_condition(hd_terminator(old));
    hd_inst *first = hd_copied(c, test, 0), *agreed = NULL;
    for (int point = 1; point < c->instances; point++)
        if (first_alike(c, test, point) == point && must_ask(m, test, point)) {
            hd_inst *same = hd_op2(m->f, HD_OP_EQUAL, first, hd_copied(c, test, point));
            agreed = agreed ? hd_op2(m->f, HD_OP_AND, agreed, same) : same;
        }
    if (agreed && (old->id >= m->first_writing_block || m->variation.along[0][test->id].on_data)) {
        HD_PUSH(m->arena, m->partings, ((parting){m->f->block, old}));
        return false;
    }
    if (agreed)
        hd_require(m->f, agreed, m->one_by_one);
    return true;
}

static hd_region_copy new_copy(point_set points, const hd_function *from, int count, hd_block *end)
{
    static const hd_copy_rules rules = {first_alike, replace, .before_branch = keep_together};
    coarsening *m = points.m;
    hd_region_copy c = {m->f, from, count, end, &rules, .context = hd_copy(m->arena, &points, sizeof points)};
    hd_start_copy(&c);
    return c;
}

static void finish_apart(const hd_region_copy *together, parting at)
{
    const point_set *points = together->context;
    coarsening *m = points->m;
    m->f->block = at.from;
    for (int point = 0; point < together->instances; point++) {
        hd_region_copy alone = new_copy((point_set){m, points->positions + point, together, point}, m->old, 1,
                                        hd_block_new(m->f));
        hd_copy_after(&alone, at.old);
        hd_block_start(m->f, alone.end);
    }
    hd_jump(m->f, m->done);
}

/* Along x, neighbouring lanes take neighbouring points, unless each takes a run for its wide accesses. Along
 * the other axes a thread's own points are neighbours, so that a stencil's loads coincide. */
static int spacing(const coarsening *m, int along)
{
    return along || m->plan->in_runs ? 1 : m->mapping.block[0];
}

static hd_inst *first_position(coarsening *m, int along)
{
    hd_inst *block = hd_unpinned(m->f, HD_OP_BLOCK_INDEX, HD_I32, (uint64_t)along);
    hd_inst *thread = m->mapping.block[along] == 1
                          ? hd_i32(m->f, 0)
                          : hd_unpinned(m->f, HD_OP_THREAD_INDEX, HD_I32, (uint64_t)along);
    int points = m->plan->points[along];
    block = hd_exact(m->f, HD_OP_MULTIPLY, block, hd_i32(m->f, m->mapping.block[along] * points));
    return hd_exact(
        m->f, HD_OP_ADD, block,
        hd_exact(m->f, HD_OP_MULTIPLY, thread, hd_i32(m->f, spacing(m, along) == 1 ? points : 1)));
}

/* Loops over the points along real axis `along` and those before it, then leaves a block open. */
static void one_by_one(coarsening *m, int along, hd_inst *const first[3], hd_inst *const extents[3],
                       hd_inst *at[3])
{
    hd_function *f = m->f;
    if (along < 0) {
        hd_block *after = hd_block_new(f);
        hd_region_copy alone =
            new_copy((point_set){m, .positions = (hd_inst * (*)[3]) at}, m->plan->f, 1, after);
        hd_copy_whole(&alone);
        hd_block_start(f, after);
        return;
    }
    int axis = m->mapping.order[along], step = spacing(m, along);
    if (m->plan->points[along] == 1) {
        at[axis] = first[axis];
        one_by_one(m, along - 1, first, extents, at);
        return;
    }
    hd_inst *end = hd_exact(m->f, HD_OP_ADD, first[axis], hd_i32(m->f, m->plan->points[along] * step));
    end = hd_op2(f, HD_OP_MIN, end, extents[axis]);
    hd_for each = hd_begin_for(f, first[axis], end, hd_i32(f, step));
    at[axis] = each.counter;
    one_by_one(m, along - 1, first, extents, at);
    hd_end_rolled_for(f, each);
}

/* Sends the thread to take its points one by one, unless all of them, from `first` to `last`, are inside. */
static void require_interior(coarsening *m, hd_inst *const first[3], hd_inst *const last[3])
{
    hd_function *f = m->f;
    const hd_interior *interior = &m->plan->interior;
    hd_inst *inside = hd_integer(f, HD_BOOL, true);
    for (int axis = 0; axis < 3; axis++)
        if (interior->first[axis])
            inside = hd_op2(f, HD_OP_AND, inside,
                            hd_op2(f, HD_OP_LESS_EQUAL, hd_i32(f, (int)interior->first[axis]), first[axis]));
    HD_EACH (edge, interior->edges) {
        hd_inst *reach = hd_exact(f, HD_OP_ADD, last[edge.axis], hd_i32(f, (int)edge.margin));
        hd_inst *length =
            edge.length ? hd_unpinned(f, HD_OP_PARAM, edge.length->type, edge.length->bits) : hd_i32(f, 0);
        inside = hd_op2(f, HD_OP_AND, inside, hd_op2(f, HD_OP_LESS, reach, hd_convert(f, length, HD_I32)));
    }
    if (!hd_is_const(inside))
        hd_require(f, inside, m->one_by_one);
}

static int first_writing_block(const hd_function *f)
{
    HD_EACH_INST (inst, f)
        if (hd_has(inst, HD_WRITES))
            return inst->block->id;
    return f->blocks.count;
}

hd_function *hd_coarsen(hd_kernel_plan *plan)
{
    hd_arena *arena = plan->arena;
    const hd_function *f = plan->interior.f ? plan->interior.f : plan->f;
    const hd_assumptions *assumed = plan->asked;
    hd_mapping mapping = plan->mapping;
    coarsening m = {arena,
                    f,
                    hd_begin_function(arena, f),
                    plan,
                    mapping,
                    .variation = hd_vary_on_all_axes(arena, f, assumed->block),
                    .first_writing_block = first_writing_block(f)};
    m.one_by_one = hd_block_new(m.f);
    m.done = hd_block_new(m.f);

    int count = plan->points[0] * plan->points[1];
    hd_inst *(*positions)[3] = hd_alloc(arena, (size_t)count * sizeof *positions), *extents[3];
    for (int along = 0; along < 3; along++) {
        int axis = mapping.order[along];
        bool flat = assumed->extents[axis] == HD_FLAT_AXIS;
        extents[axis] = hd_user_extent(plan, m.f, axis);
        hd_inst *first = flat ? hd_i32(m.f, 0) : first_position(&m, along);
        for (int point = 0; point < count; point++) {
            int steps = along == 0 ? point % plan->points[0] : along == 1 ? point / plan->points[0] : 0;
            positions[point][axis] = hd_exact(m.f, HD_OP_ADD, first, hd_i32(m.f, steps * spacing(&m, along)));
        }
        if (plan->points[along] == 1 && mapping.block[along] > 1)
            hd_require(m.f, hd_op2(m.f, HD_OP_LESS, first, extents[axis]), m.done);
    }
    for (int along = 0; along < 2; along++)
        if (plan->points[along] > 1) {
            int axis = mapping.order[along];
            hd_require(m.f, hd_op2(m.f, HD_OP_LESS, positions[count - 1][axis], extents[axis]), m.one_by_one);
        }
    require_interior(&m, positions[0], positions[count - 1]);
    hd_region_copy together = new_copy((point_set){&m, .positions = positions}, m.old, count, m.done);
    hd_copy_whole(&together);
    HD_EACH (at, m.partings)
        finish_apart(&together, at);
    if (m.one_by_one->preds.count) {
        hd_block_start(m.f, m.one_by_one);
        one_by_one(&m, 2, positions[0], extents, (hd_inst *[3]){0});
        hd_jump(m.f, m.done);
    }
    hd_block_start(m.f, m.done);
    return hd_end_function(m.f);
}
