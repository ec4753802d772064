/* Makes a second version of a stencil for the points that are far from the edges, with its window unrolled
 * and without the tests and clamps that only the edges need. coarsen.c runs that version where it can.
 *
 *     for k in range(-1, 2):
 *         if 0 <= i + k < n:          ->      total += a[i - 1]; total += a[i]; total += a[i + 1]
 *             total += a[i + k]               for 1 <= i < n - 1
 *
 * The loads then stand in one straight line, so that neighbouring points can share them. Of a large window,
 * only each row is unrolled.
 */
#include "compiler/analysis/variation.h"
#include "compiler/passes/gpu/layout.h"

enum {
    WIDEST_MARGIN = 64,
    WIDEST_LONG_MARGIN = 130, /* along an axis that is many times as long */
    /* A warp with a lane at an edge runs both versions, so most warps of a row must lie inside. */
    SHORTEST_ROW = 256,
    FEWEST_TESTS = 8, /* a plain stencil's few tests cost less than that */
    MOST_COST_FOR_A_TEST =
        16, /* beside more work, as in a sort, the tests are not worth a longer compilation */
};

static const char REASON[] = "so that neighbouring threads can share their loads";

typedef struct {
    hd_kernel_plan *plan;
    hd_interior found;
    int tests, shortest_row;
    hd_rewriter *rewriter;
    const hd_ir_loop *loop; /* around the instruction in hand */
} search;

static bool is_parameter(const hd_inst *value)
{
    return hd_unconverted(value)->op == HD_OP_PARAM;
}

static void add_edge(search *s, hd_upper_edge edge)
{
    for (int i = 0; i < s->found.edges.count; i++) {
        hd_upper_edge *known = &s->found.edges.at[i];
        if (known->axis == edge.axis && known->length == edge.length) {
            known->margin = edge.margin > known->margin ? edge.margin : known->margin;
            return;
        }
    }
    HD_PUSH(s->plan->arena, s->found.edges, edge);
}

typedef enum { NO, YES, UNKNOWN } answer;

/* Whether position + margin >= length in the interior, which shrinks to make that answer true. */
static answer reaches(search *s, hd_upper_edge edge)
{
    int64_t threads = s->plan->assumed->about_threads[edge.axis];
    int widest = threads >= 8 * (int64_t)s->shortest_row ? WIDEST_LONG_MARGIN : WIDEST_MARGIN;
    bool near = edge.margin >= -widest && edge.margin <= widest;
    if (threads < WIDEST_MARGIN || (!near && (edge.length || edge.margin > -SHORTEST_ROW)))
        return UNKNOWN;
    s->tests++;
    if (edge.length || !near) {
        add_edge(s, edge);
        return NO;
    }
    int64_t *first = &s->found.first[edge.axis];
    *first = -edge.margin > *first ? -edge.margin : *first;
    return YES;
}

/* Widens `sum` by `sign` times what `value` may be, if that is the counter of a loop over a window's rows. */
static bool add_counter(const search *s, const hd_inst *value, int64_t sign, hd_range *sum)
{
    for (const hd_ir_loop *loop = s->found.has_rows ? s->loop : NULL; loop; loop = loop->parent) {
        hd_counted_loop counted;
        const hd_induction *counter = &counted.counter;
        if (!hd_find_counted_loop(loop, &counted) || counted.trips < 1 || counter->may_wrap ||
            counter->phi->type != HD_I32 || !hd_is_const(counter->start) || !hd_is_const(counter->step) ||
            hd_mapped(s->rewriter, counter->phi) != value)
            continue;
        /* The header also sees the value that ends the loop. */
        hd_wide step = counter->subtracts ? -counter->step->number : counter->step->number;
        hd_wide first = sign * counter->start->number, last = first + sign * step * counted.trips;
        sum->low += first < last ? first : last;
        sum->high += first < last ? last : first;
        return true;
    }
    return false;
}

/* Whether a + gap <= b in the interior. */
static answer is_at_most(search *s, const hd_inst *a, int gap, const hd_inst *b)
{
    const int *block = s->plan->assumed->block;
    hd_affine sides[] = {hd_find_affine(a, block), hd_find_affine(b, block)};
    hd_upper_edge edge = {.axis = -1};
    int64_t constant = sides[1].constant - sides[0].constant - gap;
    hd_range margin = {constant, constant};
    int sign = 0, length_sign = 0; /* in b - a - gap */
    for (int side = 0; side < 2; side++)
        for (const hd_term *term = sides[side].terms; term < sides[side].terms + sides[side].count; term++) {
            int64_t coefficient = side ? term->coefficient : -term->coefficient;
            if (!term->times && coefficient * coefficient == 1 &&
                add_counter(s, term->value, coefficient, &margin))
                continue;
            bool is_position = hd_position_axis(term->value, block) >= 0 && term->value->proved;
            if (term->times || coefficient * coefficient != 1 ||
                (is_position ? sign : length_sign || !is_parameter(term->value)))
                return UNKNOWN;
            *(is_position ? &sign : &length_sign) = (int)coefficient;
            edge.axis = is_position ? hd_position_axis(term->value, block) : edge.axis;
            edge.length = is_position ? edge.length : hd_unconverted(term->value);
        }
    if (!sign || sign == length_sign)
        return UNKNOWN;
    edge.margin = (int64_t)(sign > 0 ? margin.low : -margin.low - 1);
    answer found = reaches(s, edge);
    edge.margin = (int64_t)(sign > 0 ? margin.high : -margin.high - 1);
    if (margin.low != margin.high && reaches(s, edge) != found)
        return UNKNOWN;
    return found == UNKNOWN || sign > 0 ? found : found == NO;
}

static hd_inst *simplify(hd_rewriter *r, const hd_inst *old)
{
    search *s = *(search *const *)r->rules.context;
    if (old->op == HD_OP_PHI || old->count != 2 || old->args[0]->type != HD_I32)
        return NULL;
    s->rewriter = r;
    s->loop = old->block->loop;
    hd_inst *a = hd_mapped(r, old->args[0]), *b = hd_mapped(r, old->args[1]), *zero = hd_i32(r->to, 0);
    answer found = UNKNOWN;
    switch (old->op) {
    case HD_OP_LESS:
    case HD_OP_LESS_EQUAL:
        found = is_at_most(s, a, old->op == HD_OP_LESS, b);
        return found == UNKNOWN ? NULL : hd_integer(r->to, HD_BOOL, found == YES);
    case HD_OP_MIN:
    case HD_OP_MAX:
        found = is_at_most(s, a, 0, b);
        return found == UNKNOWN ? NULL : (found == YES) == (old->op == HD_OP_MIN) ? a : b;
    case HD_OP_WRAP_INDEX: return is_at_most(s, zero, 0, a) == YES ? a : NULL;
    case HD_OP_MODULO: return is_at_most(s, zero, 0, a) == YES && is_at_most(s, a, 1, b) == YES ? a : NULL;
    default: return NULL;
    }
}

static bool slide_alike(hd_variation a, hd_variation b)
{
    if (a.kind == HD_NO_STRIDE || b.kind == HD_NO_STRIDE) /* as where an index is mirrored at an edge */
        return a.distance == b.distance && (a.distance == HD_NEAR || a.distance == HD_FAR);
    return a.varies && b.varies && a.kind == b.kind && (a.stride == b.stride || a.stride == -b.stride);
}

/* A mask of the axes along which a turn of `loop` loads what a neighbouring thread loads in another turn. */
static int find_sliding_axes(const hd_kernel_plan *plan, const hd_grid_variation *threads,
                             const hd_ir_loop *loop)
{
    const hd_variation *turns = hd_vary_in_loop(plan->arena, plan->f, loop);
    int axes = 0;
    HD_EACH_IN_LOOP (inst, plan->f, loop)
        for (int axis = 0; inst->op == HD_OP_LOAD && axis < 3; axis++)
            axes |= slide_alike(turns[hd_offset(inst)->id], threads->along[axis][hd_offset(inst)->id])
                    << axis;
    return axes;
}

static const bool *find_windows(const hd_kernel_plan *plan)
{
    bool *wanted = HD_NEW(plan->arena, bool, plan->f->blocks.count);
    hd_grid_variation threads = hd_vary_on_all_axes(plan->arena, plan->f, plan->assumed->block);
    HD_EACH (loop, plan->f->loops)
        wanted[loop->header->id] = find_sliding_axes(plan, &threads, loop);
    return wanted;
}

/* Beside more work than this, the loads that unrolling would save do not matter. */
static bool is_light_row(const hd_function *f, const hd_ir_loop *loop)
{
    enum { MOST_COST = 48 };
    int cost = 0;
    HD_EACH_IN_LOOP (inst, f, loop)
        cost += hd_cost_of(inst);
    return loop->innermost && loop->parent && cost <= MOST_COST;
}

static const bool *find_window_rows(const hd_kernel_plan *plan)
{
    const bool *windows = find_windows(plan);
    bool *wanted = HD_NEW(plan->arena, bool, plan->f->blocks.count);
    HD_EACH (loop, plan->f->loops)
        wanted[loop->header->id] = windows[loop->header->id] && is_light_row(plan->f, loop);
    return wanted;
}

/* Of a window that is too large to unroll, only the rows are. The loops that stay need no tests either. */
static const hd_function *unroll_rows(search *s, hd_kernel_plan *inside)
{
    static const hd_unroll_goal rows = {find_window_rows, 34, 1300, REASON, .only_once = true};
    hd_grid_variation threads = hd_vary_on_all_axes(inside->arena, inside->f, inside->assumed->block);
    int sliding = 0;
    HD_EACH (loop, inside->f->loops)
        sliding |= is_light_row(inside->f, loop) ? find_sliding_axes(inside, &threads, loop) : 0;
    const hd_function *unrolled = sliding ? hd_unroll_for(inside, rows) : NULL;
    if (unrolled) {
        s->found.sliding = sliding;
        s->found.has_rows = true;
    }
    return unrolled;
}

static int cost_of(const hd_function *f)
{
    int cost = 0;
    HD_EACH_INST (inst, f)
        cost += hd_cost_of(inst);
    return cost;
}

hd_function *hd_copy_interior(hd_kernel_plan *plan)
{
    static const hd_unroll_goal windows = {find_windows, 132, 2600, .reason = REASON};
    const hd_assumptions *assumed = plan->assumed;
    int64_t longest = 0;
    for (int axis = 0; axis < 3; axis++)
        longest = assumed->about_threads[axis] > longest ? assumed->about_threads[axis] : longest;
    int64_t enough = plan->model.multiprocessors > 1 ? SHORTEST_ROW : WIDEST_MARGIN;
    if (assumed->size < HD_LARGE_LAUNCH || longest < enough || !hd_may_remap(plan) ||
        hd_find_meeting(plan->f) || hd_uses_local_arrays(plan->f))
        return NULL;
    hd_kernel_plan inside = *plan;
    search s = {.plan = plan, .shortest_row = (int)enough}, *context = &s;
    hd_rewrite_rules away_from_edges = {simplify, .context = &context};
    /* A window that is clipped to the array has a constant length only after this. */
    inside.f = hd_rewrite(plan->arena, plan->f, away_from_edges);
    hd_grid_variation threads = hd_vary_on_all_axes(plan->arena, inside.f, assumed->block);
    HD_EACH (loop, inside.f->loops)
        s.found.sliding |= find_sliding_axes(&inside, &threads, loop);
    const hd_function *unrolled = hd_unroll_for(&inside, windows);
    unrolled = unrolled ? unrolled : unroll_rows(&s, &inside);
    if (!unrolled && s.found.sliding)
        hd_remark_missed(plan, NULL,
                         "neighbouring threads share no loads, since their window is too large or too costly "
                         "to unroll, or has no fixed size");
    if (!unrolled && (s.tests < FEWEST_TESTS || s.tests * MOST_COST_FOR_A_TEST < cost_of(plan->f)))
        return NULL;
    inside.f = unrolled ? hd_rewrite(plan->arena, unrolled, away_from_edges) : inside.f;
    plan->interior = s.found;
    plan->interior.f = hd_tidy(&inside);
    plan->remarks = unrolled ? inside.remarks : plan->remarks;
    return NULL;
}
