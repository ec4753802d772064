/* Splits a kernel into its loops, made harmless, and all the rest.
 *
 *     if j >= i:                           sums:   for turn in range(n):
 *         for k in range(1, n + 1):                    d = a[i, turn + 1] + b[turn + 1, j]
 *             d = a[i, k] + b[k, j]    ->              best = d if d < best else best
 *             if d < best:
 *                 best = d                 rest:   if j >= i:
 *         out[i, j] = best                             out[i, j] = best
 *
 * Since `rest` keeps every guard and every store, `sums` needs none: what it gives for a point that never
 * reaches a loop is just not used. So any guard will do, and a block's threads never part in `sums`.
 *
 * One loop may hold the kernel's stores, if it carries nothing but counters, as a loop over a batch does.
 * `rest` is then one turn of it.
 */
#include "compiler/passes/gpu/tiles/tiles.h"

#include <math.h>

enum {
    MOST_TRIPS = HD_SMALL + HD_SMALL / 2, /* a tile's turns can still be added to this in 32 bits */
    USUAL_TRIPS = 128                     /* for a loop whose length the facts give no hint of */
};

/* A loop with one way out, at which a counter with a constant step is compared with a limit. */
typedef struct {
    hd_block *exiting;
    int leaving; /* the side of that block's branch which leaves */
    hd_induction counter;
    int limit_side; /* which of the test's operands the limit is */
    const hd_inst *limit;
    int64_t step; /* it is negative if the loop counts down */
    bool inclusive;
    bool tests_last; /* the test ends each turn, as CPython before 3.14 has it in a `while` */
} counting;

typedef struct {
    hd_kernel_plan *plan;
    hd_split_kernel *split;
    hd_function *old, *f;
    counting *countings;     /* by the id of a loop's header */
    const hd_ir_loop *batch; /* or NULL */
    hd_inst **values;        /* by old id; NULL if `sums` cannot compute it */
    hd_inst **entered;       /* by old block: whether a point goes there from the block's dominator */
    hd_insts writes;         /* those passed so far */
} splitter;

/* Finding the loops' counters. */

static bool find_exit(const hd_function *f, const hd_ir_loop *loop, counting *c)
{
    int exits = 0;
    for (int id = loop->header->id; id <= loop->latch->id; id++)
        for (int side = 0; side < f->blocks.at[id]->next_count; side++)
            if (!hd_in_loop(loop, f->blocks.at[id]->next[side])) {
                *c = (counting){f->blocks.at[id], .leaving = side};
                exits++;
            }
    const hd_block *after = exits == 1 ? c->exiting->next[c->leaving] : NULL;
    return after && c->exiting->loop == loop && after->preds.count == 1 && after->loop == loop->parent;
}

static bool has_constant_step(const hd_inst *phi, hd_induction *found)
{
    return hd_find_induction(phi, found) && hd_is_const(found->step) && found->next->proved &&
           hd_is_signed(phi->type) && found->step->number >= -HD_SMALL && found->step->number <= HD_SMALL;
}

/* Whether `tested` is a counter at the top of a turn, or its next value at the bottom. */
static bool find_counter(const hd_ir_loop *loop, const hd_inst *tested, counting *c)
{
    for (int i = 0; i < hd_phi_count(loop->header); i++) {
        if (!has_constant_step(loop->header->insts.at[i], &c->counter))
            continue;
        c->step = c->counter.subtracts ? -c->counter.step->number : c->counter.step->number;
        c->tests_last = tested == c->counter.next && c->exiting->next[!c->leaving] == loop->latch;
        if (c->tests_last || (tested == c->counter.phi && c->exiting == loop->header))
            return true;
    }
    return false;
}

static bool find_counting(const hd_function *f, const hd_inst_ranges *ranges, const hd_ir_loop *loop,
                          counting *c)
{
    const hd_inst *test = find_exit(f, loop, c) ? hd_condition(hd_terminator(c->exiting)) : NULL;
    if (!test || (test->op != HD_OP_LESS && test->op != HD_OP_LESS_EQUAL) || !ranges[test->id].reached)
        return false;
    for (int side = 0; side < 2; side++) {
        if (!find_counter(loop, test->args[side], c) || !hd_is_invariant(loop, test->args[!side]))
            continue;
        bool stays_if_true = c->leaving, below = (side == 0) == stays_if_true;
        hd_range counter = ranges[test->id].operands[side], limit = ranges[test->id].operands[!side];
        c->limit_side = !side;
        c->inclusive = (test->op == HD_OP_LESS_EQUAL) == stays_if_true;
        return (below ? c->step > 0 : c->step < 0) &&
               (below ? limit.high - counter.low : counter.high - limit.low) < MOST_TRIPS - 2;
    }
    return false;
}

/* Whether each turn of the loop that holds the stores can be run as a kernel of its own. */
static bool is_batch(const splitter *s, const hd_ir_loop *loop)
{
    hd_induction unused;
    bool fits = !loop->innermost && hd_in_loop(loop, s->old->loops.at[s->old->loops.count - 1]->header);
    for (int i = 0; i < hd_phi_count(loop->header); i++)
        fits &= has_constant_step(loop->header->insts.at[i], &unused);
    HD_EACH_INST (inst, s->old) {
        bool repeatable = !hd_is_access(inst) || hd_is_read_only(s->plan, inst);
        fits &= repeatable || (hd_in_loop(loop, inst->block) &&
                               (inst->block != loop->header || s->countings[loop->header->id].tests_last));
    }
    return fits;
}

static bool find_loops(splitter *s)
{
    const hd_inst_ranges *ranges = hd_find_ranges(s->plan->arena, s->old, s->plan->assumed);
    HD_EACH (loop, s->old->loops)
        if (!find_counting(s->old, ranges, loop, &s->countings[loop->header->id]))
            return false;
    HD_EACH_INST (inst, s->old) {
        const hd_ir_loop *loop = hd_has(inst, HD_WRITES) ? inst->block->loop : NULL;
        if (loop && loop != s->batch && (s->batch || loop->parent || !is_batch(s, loop)))
            return false;
        s->batch = loop ? loop : s->batch;
    }
    return true;
}

/* What stands for `value` after `loop`. Arithmetic in the header is done again, before `first_after`. */
static hd_inst *leave_with(splitter *s, const hd_ir_loop *loop, hd_inst *value, const hd_inst *first_after,
                           hd_inst **outside)
{
    hd_function *f = s->old;
    if (!hd_in_loop(loop, value->block))
        return value;
    if (outside[value->id])
        return outside[value->id];
    if (hd_is_invariant(loop, value))
        return outside[value->id] = hd_hoist(f, loop, value);
    hd_inst model = {.op = HD_OP_EXIT_COPY, .type = value->type, .count = 1, .args = &value};
    if (value->op != HD_OP_PHI && hd_ops[value->op].effects == HD_PURE &&
        !s->countings[loop->header->id].tests_last) {
        model = *value;
        model.args = HD_NEW(f->arena, hd_inst *, value->count);
        for (int i = 0; i < value->count; i++)
            model.args[i] = leave_with(s, loop, value->args[i], first_after, outside);
    }
    hd_insert_before(f, first_after);
    return outside[value->id] = hd_add(f, model);
}

/* Sends what is used after `loop` through an EXIT_COPY, or else computes it outside the loop. */
static void close_loop(splitter *s, const hd_ir_loop *loop)
{
    hd_function *f = s->old;
    const counting *c = &s->countings[loop->header->id];
    hd_insts users = {0};
    for (int id = loop->latch->id + 1; loop != s->batch && id < f->blocks.count; id++)
        HD_EACH (inst, f->blocks.at[id]->insts)
            HD_PUSH(f->arena, users, inst);
    for (int i = 0; loop != s->batch && loop->parent && i < hd_phi_count(loop->parent->header); i++)
        HD_PUSH(f->arena, users, loop->parent->header->insts.at[i]);
    hd_inst **outside = HD_NEW(f->arena, hd_inst *, f->inst_count);
    const hd_inst *first_after = c->exiting->next[c->leaving]->insts.at[0];
    HD_EACH (user, users)
        for (int i = 0; i < user->count; i++)
            user->args[i] = leave_with(s, loop, user->args[i], first_after, outside);
}

/* A loop's start and its limit may have come from an earlier loop, so they are found once all are closed. */
static void find_bounds(splitter *s, const hd_ir_loop *loop)
{
    counting *c = &s->countings[loop->header->id];
    c->counter.start = c->counter.phi->args[HD_ENTERING];
    c->limit = hd_hoist(s->old, loop, hd_condition(hd_terminator(c->exiting))->args[c->limit_side]);
}

/* Building `sums`. Each of these functions gives NULL for a value that depends on one which is NULL. */

static hd_inst *value_of(splitter *s, const hd_inst *old)
{
    return old->block ? s->values[old->id] : hd_add(s->f, *old);
}

static hd_inst *logic(splitter *s, hd_op op, hd_inst *a, hd_inst *b)
{
    return a && b ? hd_op2(s->f, op, a, b) : NULL;
}

static hd_inst *truth(splitter *s, bool value)
{
    return hd_integer(s->f, HD_BOOL, value);
}

/* The analyses know only of values that some instruction makes or uses. */
static hd_inst *pinned(splitter *s, hd_inst *value)
{
    return value ? hd_op1(s->f, HD_OP_EXIT_COPY, value) : NULL;
}

/* Whether a point at `from`, which dominates `block`, goes on to that. Every loop on the way ends. */
static hd_inst *reaches(splitter *s, const hd_block *from, const hd_block *block)
{
    hd_inst *all = truth(s, true);
    while (block != from) {
        const hd_block *above = block->dominator;
        all = logic(s, HD_OP_AND, s->entered[block->id], all);
        block = above->loop && !hd_in_loop(above->loop, block) ? above->loop->header : above;
    }
    return all;
}

/* Whether some way from the block's dominator passes it by. */
static bool may_be_missed(const hd_function *f, const hd_block *block)
{
    for (int id = block->dominator->id; id < block->id; id++) {
        const hd_block *between = f->blocks.at[id];
        bool passes = !between->next_count;
        for (int side = 0; side < between->next_count; side++)
            passes |= between->next[side]->id > block->id;
        if (passes && hd_dominates(block->dominator, between))
            return true;
    }
    return false;
}

/* Whether a point at the block's dominator comes in by the edge `slot`. */
static hd_inst *comes_by(splitter *s, const hd_block *block, int slot)
{
    const hd_block *pred = block->preds.at[slot];
    hd_inst *taken = truth(s, true);
    if (pred->next_count == 2 && !(pred->loop && s->countings[pred->loop->header->id].exiting == pred)) {
        taken = value_of(s, hd_condition(hd_terminator(pred)));
        if (taken && (pred->next[0] != block || pred->next_slot[0] != slot))
            taken = hd_op1(s->f, HD_OP_NOT, taken);
    }
    return logic(s, HD_OP_AND, reaches(s, block->dominator, pred), taken);
}

static hd_inst *find_entered(splitter *s, const hd_block *block)
{
    if (!block->dominator || !block->id || block->is_header || !may_be_missed(s->old, block))
        return truth(s, true);
    hd_inst *any = truth(s, false);
    for (int slot = 0; slot < block->preds.count; slot++)
        any = logic(s, HD_OP_OR, any, comes_by(s, block, slot));
    return any;
}

static hd_inst *select_phi(splitter *s, const hd_inst *phi)
{
    hd_inst *value = value_of(s, phi->args[phi->count - 1]);
    for (int slot = phi->count - 2; slot >= 0 && value; slot--) {
        hd_inst *taken = comes_by(s, phi->block, slot), *brought = value_of(s, phi->args[slot]);
        value = taken && brought ? hd_select(s->f, taken, brought, value) : NULL;
    }
    return value;
}

/* A load must come before the thread's writes to its array, since all of those move behind it. It must take
 * an item of a whole array, so that an offset inside that makes it safe wherever the point is. */
static bool can_load_early(const splitter *s, const hd_inst *load)
{
    const hd_inst *item = hd_item_access(load), *base = hd_base(item);
    bool safe = (base->op == HD_OP_PARAM || base->op == HD_OP_CONSTANTS) && hd_stays_in_item(load) &&
                hd_depends_only_on_arguments(hd_extent(item));
    bool unwritten = true;
    HD_EACH (write, s->writes)
        unwritten &=
            !hd_has(write, HD_SYNCS) && hd_origin(hd_base(write)) != base && hd_is_unaliased(s->plan, load);
    return safe && (unwritten || hd_is_read_only(s->plan, load));
}

static hd_inst *speculate(splitter *s, const hd_inst *old)
{
    if (old->op == HD_OP_PHI)
        return select_phi(s, old);
    if (old->op == HD_OP_LOAD ? !can_load_early(s, old) : hd_ops[old->op].effects != HD_PURE)
        return NULL;
    hd_inst model = *old;
    model.proved = false; /* the proof may rest on a guard */
    model.args = HD_NEW(s->f->arena, hd_inst *, old->count);
    for (int i = 0; i < old->count; i++)
        if (!(model.args[i] = value_of(s, old->args[i])))
            return NULL;
    return old->op == HD_OP_EXIT_COPY ? model.args[0] : hd_add(s->f, model);
}

static hd_inst *count_trips(splitter *s, const counting *c)
{
    hd_function *f = s->f;
    hd_inst *start = value_of(s, c->counter.start), *limit = value_of(s, c->limit);
    if (!start || !limit)
        return NULL;
    int64_t step = c->step < 0 ? -c->step : c->step;
    hd_inst *trips = hd_op2(f, HD_OP_SUBTRACT, hd_convert(f, c->step < 0 ? start : limit, HD_I64),
                            hd_convert(f, c->step < 0 ? limit : start, HD_I64));
    trips = hd_op2(f, HD_OP_ADD, trips, hd_integer(f, HD_I64, c->inclusive + step - 1));
    trips = hd_op2(f, HD_OP_FLOOR_DIVIDE, trips, hd_integer(f, HD_I64, step));
    trips = hd_op2(f, HD_OP_MAX, trips, hd_integer(f, HD_I64, c->tests_last));
    return hd_convert(f, hd_op2(f, HD_OP_MIN, trips, hd_integer(f, HD_I64, MOST_TRIPS)), HD_I32);
}

static int64_t estimate_trips(const splitter *s, const counting *c)
{
    int64_t start = hd_estimate(s->plan->assumed, c->counter.start),
            limit = hd_estimate(s->plan->assumed, c->limit);
    if ((c->step < 0 ? start : limit) < 0)
        return USUAL_TRIPS;
    int64_t trips = ((limit < 0 ? 0 : limit) - (start < 0 ? 0 : start)) / c->step;
    return trips > 0 ? trips : 1;
}

static bool is_counter(const hd_inst *phi)
{
    hd_induction counter;
    return hd_find_induction(phi, &counter) && counter.next->op != HD_OP_ADVANCE &&
           !hd_in_loop(phi->block->loop, counter.step->block);
}

/* The value of a counter after so many turns. */
static hd_inst *counter_at(splitter *s, const hd_inst *phi, hd_inst *turns)
{
    hd_induction counter;
    hd_find_induction(phi, &counter);
    hd_inst *start = value_of(s, counter.start), *step = value_of(s, counter.step);
    if (!start || !step)
        return NULL;
    hd_inst *moved = hd_op2(s->f, HD_OP_MULTIPLY, hd_convert(s->f, turns, phi->type), step);
    return hd_op2(s->f, counter.subtracts ? HD_OP_SUBTRACT : HD_OP_ADD, start, moved);
}

static hd_inst *add_phi(splitter *s, hd_inst *start, const char *variable)
{
    hd_inst *phi = hd_phi(s->f, start->type, 2, variable);
    phi->args[phi->count++] = start;
    return phi;
}

static bool flatten(splitter *s, const hd_ir_loop *loop, int first, int last);

/* Gives the old loop's phis their values in a turn. The new header is open, and has only its counter. */
static bool begin_turn(splitter *s, const hd_ir_loop *loop, const hd_sum_loop *sum, hd_block *after)
{
    hd_inst *const *phis = loop->header->insts.at, *turn = sum->header->insts.at[0];
    int count = hd_phi_count(loop->header);
    for (int i = 0; i < count; i++) {
        hd_inst *start = value_of(s, phis[i]->args[HD_ENTERING]);
        if (!start)
            return false;
        s->values[phis[i]->id] = is_counter(phis[i]) ? NULL : add_phi(s, start, phis[i]->text);
    }
    hd_require(s->f, hd_op2(s->f, HD_OP_LESS, turn, sum->trips), after);
    for (int i = 0; i < count; i++)
        if (is_counter(phis[i]) && !(s->values[phis[i]->id] = counter_at(s, phis[i], turn)))
            return false;
    return true;
}

static bool end_turn(splitter *s, const hd_ir_loop *loop, const hd_sum_loop *sum)
{
    hd_inst *turn = sum->header->insts.at[0];
    turn->args[turn->count++] = hd_exact(s->f, HD_OP_ADD, turn, hd_i32(s->f, 1));
    for (int i = 0; i < hd_phi_count(loop->header); i++) {
        const hd_inst *old = loop->header->insts.at[i];
        hd_inst *phi = s->values[old->id];
        if (loop == s->batch)
            HD_PUSH(s->f->arena, s->split->results, ((hd_handover){pinned(s, phi), old}));
        if (!is_counter(old) && !(phi->args[phi->count++] = value_of(s, old->args[HD_RETURNING])))
            return false;
    }
    hd_jump(s->f, sum->header);
    return true;
}

/* Of a loop's values, only those that its phis end with are known after it. */
static void leave_loop(splitter *s, const hd_ir_loop *loop, const hd_sum_loop *sum)
{
    int count = hd_phi_count(loop->header);
    hd_inst *const *phis = loop->header->insts.at, **last = HD_NEW(s->f->arena, hd_inst *, count);
    for (int i = 0; i < count; i++)
        last[i] = is_counter(phis[i]) ? counter_at(s, phis[i], sum->trips) : s->values[phis[i]->id];
    HD_EACH_IN_LOOP (inst, s->old, loop)
        s->values[inst->id] = NULL;
    for (int i = 0; i < count; i++) {
        const hd_inst *seen =
            s->countings[loop->header->id].tests_last ? phis[i]->args[HD_RETURNING] : phis[i];
        if (hd_in_loop(loop, seen->block))
            s->values[seen->id] = last[i];
    }
}

/* Whether the branch that leads to `block` only keeps a point from meeting itself, as `j != i` and `distance
 * > 0` do. */
static bool is_nearly_certain(const hd_ir_loop *loop, const hd_block *block)
{
    const double tiny = 1e-6;
    const hd_block *from = block->dominator;
    if (from->next_count != 2 || block->preds.count != 1)
        return false;
    const hd_inst *test = hd_condition(hd_terminator(from));
    bool holds = from->next[0] == block;
    if (test->op == (holds ? HD_OP_NOT_EQUAL : HD_OP_EQUAL))
        return hd_unconverted(test->args[0])->block == loop->header ||
               hd_unconverted(test->args[1])->block == loop->header;
    if (test->op != HD_OP_LESS && test->op != HD_OP_LESS_EQUAL)
        return false;
    const hd_inst *low = test->args[!holds], *high = test->args[holds];
    return hd_is_const(low) && hd_is_float(low->type) &&
           fabs(hd_bits_to_real(low->type, low->bits)) <= tiny &&
           (high->op == HD_OP_CONVERT ? high->args[0] : high)->op != HD_OP_LOAD;
}

static bool is_often_skipped(const hd_function *f, const hd_ir_loop *loop, const hd_block *block)
{
    for (; !hd_dominates(block, loop->latch); block = block->dominator)
        if (may_be_missed(f, block) && !is_nearly_certain(loop, block))
            return true;
    return false;
}

static int conditional_cost(const hd_function *f, const hd_ir_loop *loop)
{
    int cost = 0;
    HD_EACH_IN_LOOP (inst, f, loop)
        if (loop->innermost && (hd_is_float(inst->type) || hd_cost_of(inst) > 1) && inst->op != HD_OP_PHI &&
            is_often_skipped(f, loop, inst->block))
            cost += hd_cost_of(inst);
    return cost;
}

static bool flatten_loop(splitter *s, const hd_ir_loop *loop)
{
    hd_function *f = s->f;
    const counting *c = &s->countings[loop->header->id];
    const hd_block *from = loop->parent ? loop->parent->header : s->old->blocks.at[0];
    f->place = hd_terminator(c->exiting)->place;
    hd_sum_loop sum = {hd_block_new(f), .about_trips = estimate_trips(s, c),
                       .conditional_cost = conditional_cost(s->old, loop), .is_batch = loop == s->batch,
                       .place = f->place};
    sum.trips = pinned(s, count_trips(s, c));
    sum.reached = pinned(s, reaches(s, from, loop->header->preds.at[HD_ENTERING]));
    if (!sum.trips || !sum.reached)
        return false;
    HD_PUSH(f->arena, s->split->loops, sum);
    hd_block *after = hd_block_new(f);
    hd_jump(f, sum.header);
    hd_block_start(f, sum.header);
    add_phi(s, hd_i32(f, 0), NULL);
    if (!begin_turn(s, loop, &sum, after) || !flatten(s, loop, loop->header->id, loop->latch->id) ||
        !end_turn(s, loop, &sum))
        return false;
    hd_block_start(f, after);
    leave_loop(s, loop, &sum);
    return true;
}

static bool flatten_block(splitter *s, const hd_block *block)
{
    s->entered[block->id] = find_entered(s, block);
    for (int i = block->is_header ? hd_phi_count(block) : 0; i < block->insts.count; i++) {
        hd_inst *old = block->insts.at[i];
        s->f->place = old->place;
        s->values[old->id] = speculate(s, old);
        if (hd_has(old, HD_WRITES | HD_SYNCS))
            HD_PUSH(s->f->arena, s->writes, old);
        if (old->op != HD_OP_EXIT_COPY || (block->loop && block->loop != s->batch))
            continue;
        if (!s->values[old->id])
            return false;
        HD_PUSH(s->f->arena, s->split->results, ((hd_handover){pinned(s, s->values[old->id]), old}));
    }
    return true;
}

/* Flattens the blocks from `first` to `last`, which lie in `loop`. That is NULL at the top. */
static bool flatten(splitter *s, const hd_ir_loop *loop, int first, int last)
{
    for (int id = first; id <= last; id++) {
        const hd_block *block = s->old->blocks.at[id];
        if (!(block->loop == loop ? flatten_block(s, block) : flatten_loop(s, block->loop)))
            return false;
        id = block->loop == loop ? id : block->loop->latch->id;
    }
    return true;
}

/* Making `rest`, out of the kernel itself. */

/* Each loop is left at its first test, with no other branch taken that depends on its data. Tidying then
 * drops it. */
static void empty_loops(splitter *s)
{
    HD_EACH (block, s->old->blocks) {
        if (!block->loop || block->loop == s->batch) {
            HD_EACH (inst, block->insts)
                s->split->rest_cost += hd_cost_of(inst);
        } else if (block->next_count == 2) {
            const counting *c = &s->countings[block->loop->header->id];
            hd_terminator(block)->args[0] = hd_integer(s->old, HD_BOOL, c->exiting == block && !c->leaving);
        }
    }
}

static void keep_one_turn(splitter *s)
{
    hd_block *header = s->batch->header;
    hd_replace_jump_with_return(s->old, s->batch->latch);
    for (int i = hd_phi_count(header) - 1; i >= 0; i--)
        header->insts.at[i]->op = HD_OP_EXIT_COPY;
}

bool hd_split_off_loops(hd_kernel_plan *plan, hd_split_kernel *split)
{
    hd_arena *arena = plan->arena;
    hd_kernel_plan scratch = *plan;
    hd_function *old = hd_reuse_loads(&scratch);
    splitter s = {plan, split, old, hd_begin_function(arena, old),
                  .countings = HD_NEW(arena, counting, old->blocks.count)};
    if (!old->loops.count || !find_loops(&s))
        return false;
    for (int i = old->loops.count - 1; i >= 0; i--)
        close_loop(&s, old->loops.at[i]);
    HD_EACH (loop, old->loops)
        find_bounds(&s, loop);
    s.values = HD_NEW(arena, hd_inst *, old->inst_count);
    s.entered = HD_NEW(arena, hd_inst *, old->blocks.count);
    if (!flatten(&s, NULL, 0, s.batch ? s.batch->latch->id : old->blocks.count - 1))
        return false;
    split->sums = hd_end_function(s.f);
    empty_loops(&s);
    if (s.batch)
        keep_one_turn(&s);
    split->rest = old;
    return true;
}
