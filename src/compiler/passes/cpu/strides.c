/* Runs a kernel that is nothing but a grid-stride loop as its body, on a longer grid.
 *
 *     for i in range(cuda.grid(1), n, cuda.gridsize(1)):      ->      i = cuda.grid(1)
 *         out[i] = 2 * x[i]                                           if i < n:
 *                                                                         out[i] = 2 * x[i]
 *
 * On the CPU that is far better: each core then goes through one stretch of memory, with no loop in the way.
 * But a thread's turns then run in any order, so none may depend on another, as those of a running sum do.
 */
#include "compiler/analysis/accesses.h"
#include "compiler/ir/edit.h"
#include "compiler/passes/passes.h"

/* Whether the loop counts from the thread's position along x, by the grid's size, up to a launch's number. */
static bool is_grid_stride_loop(const hd_counted_loop *counted)
{
    const hd_induction *counter = &counted->counter;
    const hd_inst *limit = hd_unconverted(counted->limit);
    return counter->phi->type == HD_I32 && hd_phi_count(counter->phi->block) == 1 && !counter->may_wrap &&
           !counter->subtracts && counted->below && !counted->inclusive &&
           (limit->op == HD_OP_PARAM || hd_is_const(limit)) && hd_position_axis(counter->start, NULL) == 0 &&
           hd_grid_size_axis(counter->step, NULL) == 0;
}

/* Whether the kernel could tell that its grid is longer, other than by the loop's counter. */
static bool notices_blocks(hd_arena *arena, const hd_function *f, const hd_inst *counter)
{
    bool *from_grid = HD_NEW(arena, bool, f->inst_count), noticed = false;
    HD_EACH_INST (inst, f)
        for (int i = 0; i < inst->count && inst != counter; i++) {
            const hd_inst *arg = inst->args[i];
            bool of_x = (arg->op == HD_OP_BLOCK_INDEX || arg->op == HD_OP_GRID_DIM) && arg->number == 0;
            from_grid[arg->id] |= of_x;
            from_grid[inst->id] |= from_grid[arg->id];
            noticed |= hd_is_shared(arg) || hd_is_local(arg);
        }
    HD_EACH_INST (inst, f) {
        bool only_computes = hd_ops[inst->op].effects == HD_PURE && inst->op != HD_OP_PHI;
        for (int i = 0; i < inst->count && inst != counter && !only_computes; i++)
            noticed |= from_grid[inst->args[i]->id];
    }
    return noticed;
}

/* Whether all that the kernel does is in the loop's body, and no turn ends the loop or waits for another. */
static bool turns_are_apart(const hd_function *f, const hd_ir_loop *loop)
{
    HD_EACH_INST (inst, f) {
        const hd_block *block = inst->block;
        bool in_body = hd_in_loop(loop, block) && block != loop->header;
        bool only_goes_on =
            inst->op == HD_OP_JUMP || inst->op == HD_OP_RETURN || inst == hd_terminator(loop->header);
        if (!in_body && !only_goes_on && hd_ops[inst->op].effects != HD_PURE)
            return false;
        if (in_body && hd_has(inst, HD_ACTS) && !hd_has(inst, HD_ENDS) && !hd_is_access(inst))
            return false;
        for (int side = 0; in_body && side < block->next_count; side++)
            if (!hd_in_loop(loop, block->next[side]))
                return false;
    }
    return true;
}

/* Whether the order of such writes cannot matter. A sum of floats would round differently. */
static bool commutes(const hd_inst *write)
{
    switch (hd_is_integer(write->type) ? write->op : HD_OP_COUNT) {
    case HD_OP_ATOMIC_ADD:
    case HD_OP_ATOMIC_AND:
    case HD_OP_ATOMIC_OR:
    case HD_OP_ATOMIC_XOR:
    case HD_OP_ATOMIC_MIN:
    case HD_OP_ATOMIC_MAX: return true;
    default: return false;
    }
}

/* Whether each turn has an element of the written array to itself, or all only combine values into it. */
static bool suits_any_order(const hd_function *f, const hd_inst *write, const hd_variation *turns)
{
    bool own = hd_is_new_each_turn(turns, write), combined = commutes(write);
    HD_EACH_INST (inst, f)
        for (int i = 0; i < inst->count; i++) {
            combined &= inst->args[i] != write;
            if (inst->args[i] != hd_base(write))
                continue;
            bool same_elements =
                hd_is_access(inst) && !hd_counts_bytes(inst) && hd_extent(inst) == hd_extent(write);
            own &= same_elements && hd_offset(inst) == hd_offset(write);
            combined &= same_elements && inst->op == write->op && inst->type == write->type;
        }
    return own || combined;
}

static bool turns_commute(const hd_kernel_plan *plan, const hd_function *f, const hd_ir_loop *loop)
{
    const hd_variation *turns = hd_vary_in_loop(plan->arena, f, loop);
    HD_EACH_INST (write, f) {
        if (!hd_has(write, HD_WRITES))
            continue;
        const hd_inst *base = hd_base(write);
        if (base->op != HD_OP_PARAM || !plan->assumed->alone[base->number] ||
            !suits_any_order(f, write, turns))
            return false;
    }
    return true;
}

hd_function *hd_unstride(hd_kernel_plan *plan)
{
    if (plan->assumed->size)
        return NULL;
    hd_function *f = hd_editable(plan);
    const hd_ir_loop *loop = f->loops.count ? f->loops.at[0] : NULL;
    hd_counted_loop counted;
    if (!loop || plan->assumed->most_threads > HD_SMALL || !hd_find_counted_loop(loop, &counted) ||
        !is_grid_stride_loop(&counted) || notices_blocks(plan->arena, f, counted.counter.phi) ||
        !turns_are_apart(f, loop) || !turns_commute(plan, f, loop))
        return f;
    const hd_inst *limit = hd_unconverted(counted.limit);
    hd_replace_jump_with_return(f, loop->latch);
    hd_function_analyze(f);
    f = hd_rewrite(plan->arena, f, (hd_rewrite_rules){0});
    plan->grid_limit = hd_unpinned(f, limit->op, limit->type, limit->bits);
    return f;
}
