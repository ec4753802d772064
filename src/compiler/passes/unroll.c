/* Writes out the turns of short loops, where that lets another pass do its work. The C compilers unroll
 * whatever else they find worth it.
 *
 *     for k in range(3):                 local[0] = a[i, 0]
 *         local[k] = a[i, k]      ->     local[1] = a[i, 1]
 *                                        local[2] = a[i, 2]
 *
 * It goes from the outside in, so that an inner loop whose length depends on an outer counter, as in a sort,
 * has a constant length by the time that it is reached.
 */
#include "compiler/analysis/affine.h"
#include "compiler/analysis/variation.h"
#include "compiler/ir/build.h"
#include "compiler/ir/edit.h"
#include "compiler/passes/passes.h"

enum { DEEPEST_NEST = 5, MOST_TURNS = 101, LONGEST_ROW = 33 };

static int size_of(const hd_function *f, const hd_ir_loop *loop)
{
    int size = 0;
    HD_EACH_IN_LOOP (inst, f, loop)
        size += inst->op == HD_OP_PHI ? 0 : hd_cost_of(inst);
    return size;
}

/* The turns of a loop such as `range(i - 2, i + 3)`, whose ends move together; or 0. */
static int64_t count_sliding_turns(const hd_ir_loop *loop, hd_counted_loop *counted)
{
    const hd_induction *counter = &counted->counter;
    if (!hd_find_counted_loop(loop, counted) || counter->phi->type != HD_I32 || counter->may_wrap ||
        hd_is_const(counter->start) || !hd_is_const(counter->step) || !counter->step->number)
        return 0;
    hd_affine start = hd_find_affine(counter->start, NULL), limit = hd_find_affine(counted->limit, NULL);
    int64_t sign = counted->below ? 1 : -1,
            step = counter->step->number * (counter->subtracts ? -sign : sign);
    int64_t distance = sign * (limit.constant - start.constant) + counted->inclusive;
    bool slides = hd_have_same_terms(&start, &limit) && counted->limit->type == HD_I32;
    return slides && step > 0 && distance > 0 ? (distance + step - 1) / step : 0;
}

/* Gives such a loop a new counter that starts at 0, so that its test folds in each turn. */
static void count_from_zero(hd_function *f, const hd_ir_loop *loop, const hd_induction *old, int turns)
{
    hd_inst *branch = hd_terminator(loop->header), *start = old->phi->args[HD_ENTERING];
    hd_insert_before(f, old->phi);
    hd_inst *turn = hd_phi(f, HD_I32, 2, NULL);
    hd_insert_before(f, hd_terminator(loop->latch));
    turn->args[turn->count++] = hd_i32(f, 0);
    turn->args[turn->count++] = hd_exact(f, HD_OP_ADD, turn, hd_i32(f, 1));
    hd_insert_before(f, loop->header->insts.at[hd_phi_count(loop->header)]);
    int step = (int)(old->subtracts ? -old->step->number : old->step->number);
    hd_inst *counter = hd_scaled(f, turn, step, start), *limit = hd_i32(f, turns);
    bool stays = hd_in_loop(loop, loop->header->next[0]);
    branch->args[0] = stays ? hd_op2(f, HD_OP_LESS, turn, limit) : hd_op2(f, HD_OP_LESS_EQUAL, limit, turn);
    HD_EACH_INST (user, f)
        for (int i = 0; i < user->count; i++)
            user->args[i] = user->args[i] == old->phi ? counter : user->args[i];
}

static void recount_sliding_loops(hd_kernel_plan *plan, int most_turns)
{
    hd_function *f = NULL;
    for (int i = 0; i < plan->f->loops.count; i++) {
        hd_counted_loop counted;
        int64_t turns = count_sliding_turns(plan->f->loops.at[i], &counted);
        if (turns <= 0 || turns >= most_turns)
            continue;
        if (f) {
            count_from_zero(f, f->loops.at[i], &counted.counter, (int)turns);
        } else { /* the search starts again, in a copy */
            plan->f = f = hd_tidy(plan);
            i = -1;
        }
    }
    if (f)
        plan->f = hd_tidy(plan);
}

/* Fills `turns` for the outermost loops that are wanted and counted. Returns the size that they come to. */
static int64_t choose_loops(hd_kernel_plan *plan, hd_unroll_goal goal, int *turns)
{
    const bool *wanted = goal.find_wanted(plan);
    int64_t size = 0;
    int next = 0;
    HD_EACH (loop, plan->f->loops) {
        int id = loop->header->id;
        turns[id] = id >= next && wanted[id] ? hd_count_turns(plan->arena, loop, goal.most_turns) : 0;
        if (!turns[id])
            continue;
        size += (int64_t)turns[id] * size_of(plan->f, loop);
        next = loop->latch->id + 1;
        hd_remark_done(plan, hd_terminator(loop->header)->place, "the loop is unrolled, %s", goal.reason);
    }
    return size;
}

static bool can_be_copied(const hd_function *f)
{
    HD_EACH_INST (inst, f)
        if (hd_hands_over(inst) || inst->op == HD_OP_POLL || (inst->op == HD_OP_RETURN && inst->count))
            return false;
    return true;
}

hd_function *hd_unroll_for(hd_kernel_plan *plan, hd_unroll_goal goal)
{
    hd_kernel_plan trial = *plan;
    int64_t total = 0;
    int deepest = goal.only_once ? 1 : DEEPEST_NEST;
    for (int depth = 0; depth < deepest && trial.f->loops.count && can_be_copied(trial.f); depth++) {
        recount_sliding_loops(&trial, goal.most_turns);
        int *turns = HD_NEW(plan->arena, int, trial.f->blocks.count);
        int64_t size = choose_loops(&trial, goal, turns);
        total += size;
        if (total > goal.most_size)
            return NULL;
        if (!size)
            break;
        trial.f = hd_copy_unrolled(plan->arena, trial.f, turns);
        trial.f = trial.own = hd_tidy(&trial);
        hd_function *promoted = hd_promote_variables(&trial);
        trial.f = trial.own = promoted ? promoted : trial.own;
    }
    if (!total)
        return NULL;
    plan->remarks = trial.remarks;
    return hd_tidy(&trial);
}

/* The loops whose counters decide the index of a local array that registers could hold. */
static const bool *find_indexing_loops(const hd_kernel_plan *plan)
{
    const hd_function *f = plan->f;
    bool *wanted = HD_NEW(plan->arena, bool, f->blocks.count),
         *seen = HD_NEW(plan->arena, bool, f->inst_count);
    hd_insts pending = {0};
    HD_EACH_INST (inst, f)
        if (hd_is_access(inst) && hd_fits_registers(hd_base(inst)))
            HD_PUSH(plan->arena, pending, hd_offset(inst));
    HD_EACH (value, pending) {
        if (!value->block || seen[value->id] || hd_ops[value->op].effects != HD_PURE)
            continue;
        seen[value->id] = true;
        for (int i = 0; i < value->count; i++)
            HD_PUSH(plan->arena, pending, value->args[i]);
        if (value->op != HD_OP_PHI || !value->block->is_header)
            continue;
        wanted[value->block->id] = true;
        if (value->block->next_count == 2) /* an outer counter may decide this loop's length */
            HD_PUSH(plan->arena, pending, hd_condition(hd_terminator(value->block)));
    }
    return wanted;
}

static const bool *find_barrier_loops(const hd_kernel_plan *plan)
{
    bool *wanted = HD_NEW(plan->arena, bool, plan->f->blocks.count);
    HD_EACH_INST (inst, plan->f)
        for (const hd_ir_loop *loop = inst->op == HD_OP_BARRIER ? inst->block->loop : NULL; loop;
             loop = loop->parent)
            wanted[loop->header->id] = true;
    return wanted;
}

static const bool *find_innermost_loops(const hd_kernel_plan *plan)
{
    bool *wanted = HD_NEW(plan->arena, bool, plan->f->blocks.count);
    HD_EACH (loop, plan->f->loops)
        wanted[loop->header->id] = loop->innermost;
    return wanted;
}

/* The innermost loops over a row of the thread's own, which each turn of the loop around them reads again. */
static const bool *find_reread_rows(const hd_kernel_plan *plan)
{
    const hd_function *f = plan->f;
    bool *wanted = HD_NEW(plan->arena, bool, f->blocks.count);
    hd_grid_variation threads = {0};
    HD_EACH (loop, f->loops) {
        if (!loop->innermost || !loop->parent || !hd_count_turns(plan->arena, loop, LONGEST_ROW))
            continue;
        threads = threads.along[0] ? threads : hd_vary_on_all_axes(plan->arena, f, plan->assumed->block);
        const hd_variation *inner = hd_vary_in_loop(plan->arena, f, loop),
                           *outer = hd_vary_in_loop(plan->arena, f, loop->parent);
        HD_EACH_IN_LOOP (inst, f, loop) {
            const hd_inst *offset =
                inst->op == HD_OP_LOAD && hd_base(inst)->op == HD_OP_PARAM ? hd_offset(inst) : NULL;
            wanted[loop->header->id] |= offset && hd_has_stride(inner[offset->id], 1) &&
                                        !outer[offset->id].varies && threads.along[0][offset->id].varies;
        }
    }
    return wanted;
}

hd_function *hd_unroll_loops(hd_kernel_plan *plan)
{
    /* The sizes keep compilation short. The first lets 25 items be sorted; the second, a block of 1,024 be
     * scanned; the third is for the coordinates of a point or the colours of a pixel. */
    static const hd_unroll_goal goals[] = {
        {find_indexing_loops, MOST_TURNS, 6000, .reason = "so that a local array has constant indices"},
        {find_barrier_loops, 12, 1200, .reason = "so that its barriers stand in a straight line"},
        {find_innermost_loops, 5, 400, .reason = "since it has few turns"},
        {find_reread_rows, LONGEST_ROW, 600, .reason = "so that the thread's row stays in registers"},
    };
    bool changed = false;
    for (int i = 0; i < (plan->assumed->size ? HD_COUNT(goals) : 1); i++) {
        hd_function *f = hd_unroll_for(plan, goals[i]);
        if (f)
            plan->f = plan->own = f;
        changed |= f != NULL;
    }
    if (!changed)
        return NULL;
    plan->f = hd_narrow(plan); /* constant counters prove more */
    return hd_tidy(plan);
}
