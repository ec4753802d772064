/* Runs a kernel that is nothing but a grid-stride loop as its body, on a longer grid.
 *
 *     for i in range(cuda.grid(1), n, cuda.gridsize(1)):      ->      i = cuda.grid(1)
 *         out[i] = 2 * x[i]                                           if i < n:
 *                                                                         out[i] = 2 * x[i]
 *
 * On the CPU each core then goes through one stretch of memory, with no loop in the way. On a GPU the turns
 * become points, which the layouts may arrange as they like; there a nest of such loops works too. But a
 * thread's turns then run in any order, so none may depend on another, as those of a running sum do.
 */
#include "compiler/analysis/affine.h"
#include "compiler/ir/edit.h"
#include "compiler/passes/passes.h"

/* Grid-stride loops, from the outermost in. */
typedef struct {
    const hd_function *f;
    const hd_assumptions *assumed;
    hd_counted_loop loops[3];
    int axes[3], count;
} nest;

static const hd_ir_loop *loop_of(const nest *n, int level)
{
    return n->loops[level].counter.phi->block->loop;
}

/* The level whose counter `value` is, or -1. */
static int level_of(const nest *n, const hd_inst *value)
{
    for (int level = 0; level < n->count; level++)
        if (hd_unconverted(value) == n->loops[level].counter.phi)
            return level;
    return -1;
}

/* Takes the next loop, if it counts from the thread's position by the grid's size, along a new axis. */
static bool extend(nest *n, const hd_ir_loop *loop)
{
    hd_counted_loop *counted = &n->loops[n->count];
    const hd_induction *counter = &counted->counter;
    const int *block = n->assumed->size ? n->assumed->block : NULL;
    if (loop->parent != (n->count ? loop_of(n, n->count - 1) : NULL) || !hd_find_counted_loop(loop, counted))
        return false;
    int axis = n->axes[n->count] = hd_position_axis(counter->start, block);
    for (int level = 0; level < n->count; level++)
        axis = n->axes[level] == axis ? -1 : axis;
    bool plain = counter->phi->type == HD_I32 && !counter->may_wrap && !counter->subtracts &&
                 counted->below && !counted->inclusive;
    bool found = plain && axis >= 0 && hd_grid_size_axis(counter->step, block) == axis &&
                 hd_depends_only_on_arguments(counted->limit);
    n->count += found;
    return found;
}

/* Whether the kernel could tell that its grid is longer, other than by the loops' counters. */
static bool notices_blocks(hd_arena *arena, const nest *n)
{
    bool *from_grid = HD_NEW(arena, bool, n->f->inst_count), noticed = false;
    HD_EACH_INST (inst, n->f) {
        bool only_computes = hd_ops[inst->op].effects == HD_PURE && inst->op != HD_OP_PHI;
        for (int i = 0; i < inst->count && level_of(n, inst) < 0; i++) {
            const hd_inst *arg = inst->args[i];
            for (int level = 0;
                 level < n->count && (arg->op == HD_OP_BLOCK_INDEX || arg->op == HD_OP_GRID_DIM); level++)
                from_grid[arg->id] |= arg->number == n->axes[level];
            from_grid[inst->id] |= from_grid[arg->id];
            noticed |= hd_is_shared(arg) || hd_is_local(arg) || (inst->op == HD_OP_PHI && from_grid[arg->id]);
            noticed |= !only_computes && from_grid[arg->id];
        }
    }
    HD_EACH (loop, n->f->loops) /* what a back edge brings was not known in time */
        for (int i = hd_phi_count(loop->header) - 1; i >= 0; i--) {
            const hd_inst *phi = loop->header->insts.at[i];
            noticed |= level_of(n, phi) < 0 && from_grid[phi->args[HD_RETURNING]->id];
        }
    return noticed;
}

/* Whether all that the kernel does is in the innermost body, and no turn carries a value to the next, ends a
 * loop or waits for another. Loads of what is never written may stand anywhere. */
static bool turns_are_apart(const nest *n)
{
    const hd_ir_loop *inner = loop_of(n, n->count - 1);
    for (int level = 0; level < n->count; level++)
        if (hd_phi_count(loop_of(n, level)->header) > 1)
            return false;
    HD_EACH_INST (inst, n->f) {
        const hd_block *block = inst->block;
        bool in_body = hd_in_loop(inner, block) && block != inner->header;
        const hd_inst *origin = inst->op == HD_OP_LOAD ? hd_origin(hd_base(inst)) : NULL;
        bool harmless = hd_ops[inst->op].effects == HD_PURE || inst->op == HD_OP_JUMP ||
                        inst->op == HD_OP_RETURN ||
                        (origin && origin->op == HD_OP_PARAM && !n->assumed->alone[origin->number]);
        bool heads = block->is_header && hd_in_loop(block->loop, inner->header);
        if (!harmless && !(inst->op == HD_OP_BRANCH && (in_body || heads)) &&
            !(in_body && hd_is_access(inst)))
            return false;
        for (int side = 0; in_body && side < block->next_count; side++)
            if (!hd_in_loop(inner, block->next[side]))
                return false;
    }
    return true;
}

/* Whether the order of such writes cannot matter, but for the rounding that any order of atomics may have. */
static bool commutes(const hd_inst *write)
{
    switch (write->op) {
    case HD_OP_ATOMIC_ADD:
    case HD_OP_ATOMIC_AND:
    case HD_OP_ATOMIC_OR:
    case HD_OP_ATOMIC_XOR:
    case HD_OP_ATOMIC_MIN:
    case HD_OP_ATOMIC_MAX: return true;
    default: return false;
    }
}

/* Whether `term` is an index along one axis of `array`, of which no two indices reach one element. */
static bool is_own_axis(const nest *n, const hd_array_use *array, hd_term term)
{
    const hd_inst *stride = term.times ? hd_unconverted(term.times) : NULL;
    return stride && stride->op == HD_OP_PARAM && stride->number >= hd_stride_slot(array, 0) &&
           stride->number < hd_stride_slot(array, array->type->count) && n->assumed->distinct[array->slot];
}

/* Whether `term` is all of the offset's index along its axis. A view that starts at a later row adds another.
 */
static bool is_whole_index(const hd_affine *offset, hd_term term)
{
    int same = 0, on_axis = 0;
    for (const hd_term *x = offset->terms; x < offset->terms + offset->count; x++) {
        same += x->value == term.value && x->times == term.times && x->coefficient == 1;
        on_axis += hd_unconverted(x->times ? x->times : x->value) == hd_unconverted(term.times);
    }
    return same == 1 && on_axis == 1;
}

/* Whether no two turns reach one element by the offsets `a` and `b`. Each counter must be the index along an
 * axis of its own in both, except that one may have a constant stride which is more than their distance. */
static bool are_kept_apart(const nest *n, const hd_array_use *array, const hd_affine *a, const hd_affine *b)
{
    int by_axis = 0, by_stride = 0, unknown = 0;
    int64_t distance = a->constant > b->constant ? a->constant - b->constant : b->constant - a->constant;
    for (const hd_term *x = a->terms; x < a->terms + a->count; x++) {
        int level = level_of(n, x->value);
        if (level >= 0 && is_own_axis(n, array, *x) && is_whole_index(a, *x) && is_whole_index(b, *x))
            by_axis |= 1 << level;
        else if (level >= 0 && !x->times && !by_stride &&
                 (x->coefficient > distance || -x->coefficient > distance))
            by_stride = 1 << level;
        else
            unknown += !hd_is_invariant(loop_of(n, 0), x->value) ||
                       (x->times && !hd_is_invariant(loop_of(n, 0), x->times));
    }
    by_stride = !unknown && hd_have_same_terms(a, b) ? by_stride : 0;
    return (by_axis | by_stride) == (1 << n->count) - 1;
}

/* Whether each turn has its elements of the written array to itself, or all only combine values into it. */
static bool suits_any_order(const nest *n, const hd_array_use *array, const hd_inst *write)
{
    hd_affine written = hd_find_affine(hd_offset(write), NULL);
    bool own = true, combined = commutes(write) && (n->assumed->size || hd_is_integer(write->type));
    HD_EACH_INST (inst, n->f)
        for (int i = 0; i < inst->count; i++) {
            combined &= inst->args[i] != write;
            if (inst->args[i] != hd_base(write))
                continue;
            if (!hd_is_access(inst) || hd_counts_bytes(inst) || hd_extent(inst) != hd_extent(write))
                return false;
            hd_affine other = hd_find_affine(hd_offset(inst), NULL);
            own = own && hd_accessed_type(inst) == hd_accessed_type(write) &&
                  are_kept_apart(n, array, &written, &other);
            combined &= inst->op == write->op && inst->type == write->type;
        }
    return own || combined;
}

/* A write whose order among the turns may matter, or NULL. */
static const hd_inst *find_ordered_write(const nest *n, const hd_program *program)
{
    HD_EACH_INST (write, n->f) {
        bool suited = !hd_has(write, HD_WRITES);
        for (int i = 0; !suited && i < program->arrays.count; i++) {
            const hd_array_use *array = &program->arrays.at[i];
            suited = hd_base(write)->op == HD_OP_PARAM && hd_base(write)->number == array->slot &&
                     n->assumed->alone[array->slot] && suits_any_order(n, array, write);
        }
        if (!suited)
            return write;
    }
    return NULL;
}

/* What the facts would be for a grid as long as the loops, or NULL if that is too short or too long. */
static const hd_assumptions *assume_longer_grid(const hd_kernel_plan *plan, const nest *n)
{
    /* These are the launch sizes' thresholds, as threads for each multiprocessor of a large GPU. */
    enum { MEDIUM = 1 << 8, LARGE = 1 << 12, VAST = 1 << 15, LONG_AXIS = 64 };
    hd_assumptions *longer = hd_copy(plan->arena, plan->assumed, sizeof *longer);
    const hd_inst_ranges *ranges = hd_find_ranges(plan->arena, n->f, plan->assumed);
    double threads = 1.0 / plan->model.multiprocessors, asked = 1;
    for (int level = 0; level < n->count; level++) {
        const hd_inst *test = hd_condition(hd_terminator(loop_of(n, level)->header));
        hd_wide most = ranges[test->id].operands[test->args[1] == n->loops[level].limit].high;
        int axis = n->axes[level];
        int64_t about = longer->about_threads[axis] = hd_estimate(plan->assumed, n->loops[level].limit);
        if (about <= 0 || most > (axis ? UINT16_MAX : HD_SMALL))
            return NULL;
        longer->extents[axis] = most > UINT16_MAX    ? HD_HUGE_AXIS
                                : about >= LONG_AXIS ? HD_LONG_AXIS
                                                     : HD_SHORT_AXIS;
    }
    for (int axis = 0; axis < 3; axis++) {
        threads *= (double)longer->about_threads[axis];
        asked *= (double)plan->assumed->about_threads[axis];
    }
    longer->about_row =
        longer->about_row
            ? (int64_t)((double)longer->about_row * asked / threads / plan->model.multiprocessors) + 1
            : 0;
    longer->size = HD_NARROW_LAUNCH + (threads >= MEDIUM) + (threads >= LARGE) + (threads >= VAST);
    return longer->size > HD_NARROW_LAUNCH || n->f->loops.count > n->count ? longer : NULL;
}

static bool find_nest(const hd_kernel_plan *plan, const hd_function *f, nest *n)
{
    *n = (nest){f, .assumed = plan->assumed};
    while (n->count < (plan->assumed->size ? 3 : 1) && n->count < f->loops.count &&
           extend(n, f->loops.at[n->count])) {
    }
    if (!n->count || plan->assumed->most_threads > HD_SMALL)
        return false;
    if (plan->assumed->size)
        return !plan->limits.most_threads && !plan->limits.most_registers;
    const hd_inst *limit = hd_unconverted(n->loops[0].limit); /* the CPU's entry reads it as it starts */
    return !plan->gpu && n->axes[0] == 0 && (limit->op == HD_OP_PARAM || hd_is_const(limit));
}

/* Each loop then ends after its first turn. */
static hd_function *cut_back_edges(hd_kernel_plan *plan)
{
    hd_function *f = hd_tidy(plan);
    nest n;
    find_nest(plan, f, &n);
    hd_block *latches[3];
    for (int level = 0; level < n.count; level++)
        latches[level] = loop_of(&n, level)->latch;
    for (int level = 0; level < n.count; level++)
        hd_replace_jump_with_return(f, latches[level]);
    hd_function_analyze(f);
    plan->f = f;
    return hd_tidy(plan);
}

hd_function *hd_unstride(hd_kernel_plan *plan)
{
    nest n;
    if (!find_nest(plan, plan->f, &n) || notices_blocks(plan->arena, &n) || !turns_are_apart(&n))
        return NULL;
    const hd_inst *write = find_ordered_write(&n, plan->program);
    if (write) {
        hd_remark_missed(
            plan, write->place,
            "the grid-stride loop stays a loop, since its turns may depend on each other through %s",
            hd_array_name(plan, hd_base(write)));
        return NULL;
    }
    const hd_assumptions *longer = plan->assumed->size ? assume_longer_grid(plan, &n) : plan->assumed;
    if (!longer)
        return NULL;
    hd_remark_done(plan, hd_terminator(loop_of(&n, 0)->header)->place,
                   "the grid-stride loop runs as a grid, with a thread for each turn");
    hd_function *f = cut_back_edges(plan);
    const hd_inst *limit = hd_unconverted(n.loops[0].limit);
    if (!longer->size) {
        plan->grid_limit = hd_unpinned(f, limit->op, limit->type, limit->bits);
        return f;
    }
    plan->assumed = longer;
    plan->strided = n.f;
    for (int level = 0; level < n.count; level++)
        plan->extents[n.axes[level]] = n.loops[level].limit;
    return f;
}
