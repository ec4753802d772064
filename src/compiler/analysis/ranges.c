/* The values that each integer can take.
 *
 * A sweep goes down the dominator tree. On the side of a branch it assumes the condition, and on the way back
 * up it forgets that again. A loop's phis start with what enters the loop. When a back edge brings more they
 * widen to the next threshold, and the sweep is repeated; the last sweep found nothing new, so it holds.
 */
#include "compiler/analysis/analysis.h"

enum { MOST_SWEEPS = 24, MOST_ORDERS_SEARCHED = 32, DEEPEST_CONDITION = 8 };

typedef struct {
    const hd_inst *inst;
    hd_range before;
} change;

typedef struct {
    const hd_inst *lesser, *greater;
    bool strict;
} order;

typedef struct {
    bool entered;
    /* How many of the `changes` and `orders` hold in this block, and so in those that it dominates. */
    int change_count, order_count;
} block_state;

typedef struct {
    hd_arena *arena;
    const hd_assumptions *assumed;
    hd_inst_ranges *found;
    hd_range *now;       /* by id, under the present assumptions */
    bool *has_now;       /* for unpinned values, which no sweep meets */
    hd_range *entering;  /* by a phi's id: along forward edges, in this sweep */
    hd_range *returning; /* along back edges, in any sweep */
    block_state *blocks;
    HD_LIST(change) changes;
    HD_LIST(order) orders;
    bool widened, giving_up;
} analysis;

static const hd_range empty = {(hd_wide)1 << 100, -((hd_wide)1 << 100)};

static hd_range hull(hd_range a, hd_range b)
{
    return (hd_range){a.low < b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
}

static hd_range overlap(hd_range a, hd_range b)
{
    return (hd_range){a.low > b.low ? a.low : b.low, a.high < b.high ? a.high : b.high};
}

static hd_range unpinned_range(const analysis *a, const hd_inst *inst)
{
    hd_wide blocks = inst->bits == 0 ? a->assumed->most_blocks : UINT16_MAX;
    hd_wide threads = inst->bits < 3 && a->assumed->size ? a->assumed->block[inst->bits]
                      : inst->bits == 2                  ? 64
                                                         : 1024;
    switch (hd_is_whole(inst->type) ? inst->op : HD_OP_COUNT) {
    case HD_OP_CONST:
        return (hd_range){hd_bits_to_integer(inst->type, inst->bits),
                          hd_bits_to_integer(inst->type, inst->bits)};
    case HD_OP_PARAM: return a->assumed->slots[inst->number];
    case HD_OP_THREAD_INDEX: return (hd_range){0, threads - 1};
    case HD_OP_BLOCK_DIM: return (hd_range){1, threads};
    case HD_OP_BLOCK_INDEX: return (hd_range){0, blocks - 1};
    case HD_OP_GRID_DIM: return (hd_range){1, blocks};
    case HD_OP_LANE: return (hd_range){0, 31};
    case HD_OP_DYNAMIC_BYTES: return (hd_range){0, INT32_MAX};
    default: return hd_type_range(inst->type);
    }
}

static hd_range range_of(analysis *a, const hd_inst *inst)
{
    if (!inst->block && !a->has_now[inst->id]) {
        a->now[inst->id] = unpinned_range(a, inst);
        a->has_now[inst->id] = true;
    }
    return a->now[inst->id];
}

/* The operand that `inst` is known to equal, or NULL. */
static const hd_inst *passed_through(analysis *a, const hd_inst *inst)
{
    if (inst->op != HD_OP_CONVERT && inst->op != HD_OP_WRAP_INDEX && inst->op != HD_OP_SELECT)
        return NULL;
    hd_range first = range_of(a, inst->args[0]);
    if (inst->op == HD_OP_SELECT)
        return first.low == first.high ? inst->args[first.low ? 1 : 2] : NULL;
    if (inst->op == HD_OP_WRAP_INDEX)
        return first.low >= 0 ? inst->args[0] : NULL;
    return hd_is_whole(inst->args[0]->type) && hd_range_within(first, hd_type_range(inst->type))
               ? inst->args[0]
               : NULL;
}

static const hd_inst *source_of(analysis *a, const hd_inst *inst)
{
    for (const hd_inst *next = inst; next; next = passed_through(a, inst))
        inst = next;
    return inst;
}

/* Assumes from here on that `inst` is in `range`. False if it cannot be. */
static bool confine(analysis *a, const hd_inst *inst, hd_range range)
{
    for (; inst; inst = passed_through(a, inst)) {
        hd_range before = range_of(a, inst), after = overlap(before, range);
        if (after.low > after.high)
            return false;
        HD_PUSH(a->arena, a->changes, ((change){inst, before}));
        a->now[inst->id] = after;
    }
    return true;
}

static bool assume_order(analysis *a, const hd_inst *lesser, const hd_inst *greater, bool strict)
{
    order known = {source_of(a, lesser), source_of(a, greater), strict};
    HD_PUSH(a->arena, a->orders, known);
    return confine(a, lesser, (hd_range){empty.high, range_of(a, greater).high - strict}) &&
           confine(a, greater, (hd_range){range_of(a, lesser).low + strict, empty.low});
}

static bool assume_unequal(analysis *a, const hd_inst *value, const hd_inst *other)
{
    hd_range range = range_of(a, value), point = range_of(a, other);
    return point.low != point.high ||
           confine(a, value,
                   (hd_range){range.low + (range.low == point.low), range.high - (range.high == point.low)});
}

/* Assumes from here on that the condition has this truth. False if it cannot have it. */
static bool assume(analysis *a, const hd_inst *condition, bool truth, int depth)
{
    if (!confine(a, condition, (hd_range){truth, truth}))
        return false;
    condition = source_of(a, condition);
    if (!condition->count || !hd_is_whole(condition->args[0]->type) || depth == DEEPEST_CONDITION)
        return true;
    const hd_inst *x = condition->args[0], *y = condition->args[condition->count - 1];
    switch (condition->type == HD_BOOL ? condition->op : HD_OP_COUNT) {
    case HD_OP_NOT: return assume(a, x, !truth, depth + 1);
    case HD_OP_AND:
    case HD_OP_OR:
        return truth != (condition->op == HD_OP_AND) ||
               (assume(a, x, truth, depth + 1) && assume(a, y, truth, depth + 1));
    case HD_OP_LESS: return truth ? assume_order(a, x, y, true) : assume_order(a, y, x, false);
    case HD_OP_LESS_EQUAL: return truth ? assume_order(a, x, y, false) : assume_order(a, y, x, true);
    case HD_OP_EQUAL:
    case HD_OP_NOT_EQUAL:
        if (truth == (condition->op == HD_OP_EQUAL))
            return confine(a, x, range_of(a, y)) && confine(a, y, range_of(a, x));
        return assume_unequal(a, x, y) && assume_unequal(a, y, x);
    default: return true;
    }
}

/* The least that `greater - lesser` can be, by the branches taken. */
static hd_wide least_gap(analysis *a, const hd_inst *lesser, const hd_inst *greater)
{
    hd_wide gap = range_of(a, greater).low - range_of(a, lesser).high;
    lesser = source_of(a, lesser);
    greater = source_of(a, greater);
    for (int i = a->orders.count - 1; i >= 0 && i >= a->orders.count - MOST_ORDERS_SEARCHED; i--) {
        order known = a->orders.at[i];
        if (known.lesser == lesser && known.greater == greater && known.strict > gap)
            gap = known.strict;
    }
    return gap;
}

static void evaluate(analysis *a, const hd_inst *inst)
{
    hd_inst_ranges *found = &a->found[inst->id];
    hd_inst *const *args = inst->args;
    for (int i = 0; i < inst->count && i < HD_RANGED_OPERANDS; i++)
        found->operands[i] = range_of(a, args[i]);
    hd_range range = hd_range_of_op(inst, found->operands, &found->exact), all = hd_type_range(inst->type);
    if (found->exact && inst->op == HD_OP_SUBTRACT)
        range.low = least_gap(a, args[1], args[0]);
    /* The launch bounds these products better than their factors do. */
    if (inst->op == HD_OP_MULTIPLY &&
        (hd_block_start_axis(inst, NULL) == 0 || hd_grid_size_axis(inst, NULL) == 0))
        range = overlap(range, (hd_range){0, a->assumed->most_threads});
    if (!hd_is_whole(inst->type) || range.low > range.high || !hd_range_within(range, all)) {
        found->exact = false;
        bool saturates = inst->op == HD_OP_ADVANCE && range.low <= all.high && range.high >= all.low;
        range = saturates ? overlap(range, all) : all;
    }
    if (hd_ops[inst->op].rule == HD_ACCESS)
        found->exact =
            found->operands[HD_ACCESS_OFFSET].low >= 0 && least_gap(a, hd_offset(inst), hd_extent(inst)) > 0;
    a->now[inst->id] = found->result = range;
}

static hd_wide next_threshold(hd_wide value, hd_wide last, int direction)
{
    const hd_wide upwards[] = {0, HD_SMALL, INT32_MAX, UINT32_MAX},
                  downwards[] = {1, 0, -1, -HD_SMALL, INT32_MIN};
    const hd_wide *thresholds = direction > 0 ? upwards : downwards;
    for (int i = 0; i < (direction > 0 ? HD_COUNT(upwards) : HD_COUNT(downwards)); i++)
        if (direction * thresholds[i] >= direction * value && direction * thresholds[i] <= direction * last)
            return thresholds[i];
    return last;
}

static void widen(analysis *a, const hd_inst *phi, hd_range value)
{
    hd_range assumed = a->found[phi->id].result, all = hd_type_range(phi->type);
    if (value.low < assumed.low)
        a->returning[phi->id].low = next_threshold(value.low, all.low, -1);
    if (value.high > assumed.high)
        a->returning[phi->id].high = next_threshold(value.high, all.high, 1);
    a->widened |= !hd_range_within(value, assumed);
}

static void leave(analysis *a, const hd_block *block)
{
    for (int side = 0; side < block->next_count; side++) {
        const hd_block *target = block->next[side];
        a->blocks[target->id].entered = true;
        for (int i = hd_phi_count(target) - 1; i >= 0; i--) {
            const hd_inst *phi = target->insts.at[i];
            hd_range value = range_of(a, phi->args[block->next_slot[side]]);
            if (target->id > block->id)
                a->entering[phi->id] = hull(a->entering[phi->id], value);
            else
                widen(a, phi, value);
        }
    }
}

/* Keeps only what is known in `state`. */
static void forget(analysis *a, block_state state)
{
    while (a->changes.count > state.change_count) {
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a list with a count has items
        change last = a->changes.at[--a->changes.count];
        a->now[last.inst->id] = last.before;
    }
    a->orders.count = state.order_count;
}

static bool enter(analysis *a, const hd_block *block)
{
    if (!block->dominator)
        return true;
    if (!a->blocks[block->id].entered)
        return false;
    forget(a, a->blocks[block->dominator->id]);
    const hd_inst *last = hd_terminator(block->dominator);
    bool is_side = block->preds.count == 1 && last->op == HD_OP_BRANCH;
    return !is_side || assume(a, hd_condition(last), block == block->dominator->next[0], 0);
}

static void sweep(analysis *a, const hd_function *f)
{
    HD_EACH_INST (inst, f) {
        a->found[inst->id].reached = a->blocks[inst->block->id].entered = false;
        a->entering[inst->id] = empty;
    }
    for (int i = 0; i < f->blocks.count; i++) {
        const hd_block *block = f->preorder[i];
        if (!enter(a, block))
            continue;
        a->blocks[block->id] = (block_state){true, a->changes.count, a->orders.count};
        HD_EACH (inst, block->insts) {
            a->found[inst->id].reached = true;
            if (inst->op != HD_OP_PHI) {
                evaluate(a, inst);
                continue;
            }
            hd_range range = hull(a->entering[inst->id], a->returning[inst->id]);
            bool open = !hd_is_whole(inst->type) || (a->giving_up && block->is_header);
            a->now[inst->id] = a->found[inst->id].result = open ? hd_type_range(inst->type) : range;
        }
        leave(a, block);
    }
    forget(a, (block_state){0});
}

const hd_inst_ranges *hd_find_ranges(hd_arena *arena, const hd_function *f, const hd_assumptions *assumed)
{
    analysis a = {
        .arena = arena,
        .assumed = assumed,
        .found = HD_NEW(arena, hd_inst_ranges, f->inst_count),
        .now = HD_NEW(arena, hd_range, f->inst_count),
        .has_now = HD_NEW(arena, bool, f->inst_count),
        .entering = HD_NEW(arena, hd_range, f->inst_count),
        .returning = HD_NEW(arena, hd_range, f->inst_count),
        .blocks = HD_NEW(arena, block_state, f->blocks.count),
    };
    for (int id = 0; id < f->inst_count; id++)
        a.returning[id] = empty;
    int sweeps = 0;
    do {
        a.widened = false;
        a.giving_up = ++sweeps == MOST_SWEEPS;
        sweep(&a, f);
    } while (a.widened);
    return a.found;
}
