/* Spreads the turns of an outer loop along a new axis of the grid, where each stores elements of its own.
 *
 *     i = cuda.grid(1)                     i, j = cuda.grid(2)         in a grid that is n high
 *     for j in range(i, n):       ->       if i <= j < n:
 *         out[i, j] = dot(i, j)                out[i, j] = dot(i, j)
 *
 * A grid of a few thousand rows then fills the GPU. The kernel works the new extent out itself, as it does
 * for a grid-stride loop.
 */
#include "compiler/analysis/accesses.h"
#include "compiler/passes/gpu/tiles/tiles.h"

/* Whether the counter takes `access` to a new element in each turn. */
static bool moves_on(const hd_kernel_plan *plan, const hd_counted_loop *loop, const hd_inst *access)
{
    const hd_inst *counter = loop->counter.phi;
    const hd_array_use *array = hd_array_with_base(plan->program, hd_base(access));
    if (!array || !plan->assumed->alone[array->slot] || hd_counts_bytes(access))
        return false;
    hd_affine offset = hd_find_affine(hd_offset(access), NULL);
    int moving = 0;
    for (const hd_term *term = offset.terms; term < offset.terms + offset.count; term++) {
        const hd_inst *stride = term->times ? hd_unconverted(term->times) : NULL;
        bool steps = !stride || (stride->op == HD_OP_PARAM && plan->assumed->distinct[array->slot] &&
                                 stride->number >= hd_stride_slot(array, 0) &&
                                 stride->number < hd_stride_slot(array, array->type->count));
        if (hd_unconverted(term->value) == counter && term->coefficient == 1 && steps)
            moving++;
        else if (!hd_is_invariant(counter->block->loop, term->value) ||
                 (stride && !hd_is_invariant(counter->block->loop, stride)))
            return false;
    }
    return moving == 1;
}

/* Whether every access to the array that `store` writes is in the loop, and reaches the same element. */
static bool stays_with(const hd_function *f, const hd_ir_loop *loop, const hd_inst *store)
{
    hd_affine stored = hd_find_affine(hd_offset(store), NULL);
    HD_EACH_INST (inst, f) {
        if (!hd_is_access(inst) || hd_origin(hd_base(inst)) != hd_base(store))
            continue;
        hd_affine offset = hd_find_affine(hd_offset(inst), NULL);
        if (!hd_in_loop(loop, inst->block) || inst->block == loop->header ||
            hd_base(inst) != hd_base(store) || hd_counts_bytes(inst) ||
            hd_accessed_type(inst) != hd_accessed_type(store) || !hd_have_same_terms(&stored, &offset) ||
            stored.constant != offset.constant)
            return false;
    }
    return true;
}

static bool turns_are_apart(const hd_kernel_plan *plan, const hd_function *f, const hd_counted_loop *counted)
{
    const hd_ir_loop *loop = counted->counter.phi->block->loop;
    for (int id = loop->header->id + 1; id <= loop->latch->id; id++)
        for (int side = 0; side < f->blocks.at[id]->next_count; side++)
            if (!hd_in_loop(loop, f->blocks.at[id]->next[side]))
                return false;
    HD_EACH_INST (inst, f)
        if (hd_has(inst, HD_WRITES) && !(inst->op == HD_OP_STORE && hd_is_unaliased(plan, inst) &&
                                         moves_on(plan, counted, inst) && stays_with(f, loop, inst)))
            return false;
    return hd_phi_count(loop->header) == 1;
}

/* Whether the loop goes up by one, through some of the positions that an axis can have. */
static bool is_like_an_axis(const hd_kernel_plan *plan, const hd_function *f, const hd_counted_loop *loop)
{
    const hd_block *header = loop->counter.phi->block;
    const hd_inst *test = hd_condition(hd_terminator(header));
    const hd_range *operands = hd_find_ranges(plan->arena, f, plan->assumed)[test->id].operands;
    return test->op == HD_OP_LESS && test->args[0] == loop->counter.phi && test->args[0]->type == HD_I32 &&
           hd_in_loop(header->loop, header->next[0]) && hd_is_const(loop->counter.step) &&
           loop->counter.step->number == 1 && !loop->counter.subtracts &&
           hd_depends_only_on_arguments(loop->limit) && hd_estimate(plan->assumed, loop->limit) > 1 &&
           operands[0].low >= 0 && operands[1].high <= HD_SMALL;
}

bool hd_spread_loop(hd_kernel_plan *plan)
{
    hd_function *f = hd_tidy(plan);
    const hd_ir_loop *loop = NULL;
    HD_EACH (each, f->loops)
        loop = each->parent ? loop : each;
    hd_counted_loop counted;
    int axis = hd_spare_axis(plan);
    if (axis < 0 || !loop || loop->innermost || !hd_find_counted_loop(loop, &counted) ||
        !is_like_an_axis(plan, f, &counted) || !turns_are_apart(plan, f, &counted))
        return false;
    hd_function *extents = hd_begin_extents(plan);
    hd_region_copy copy = {extents, f, 1, .rules = &(hd_copy_rules){0}};
    hd_start_copy(&copy);
    hd_end_extents(plan, extents, axis, hd_copy_slice(&copy, counted.limit, 0),
                   hd_estimate(plan->assumed, counted.limit));

    hd_inst *branch = hd_terminator(loop->header), *position = hd_real_index(f, HD_OP_BLOCK_INDEX, axis);
    hd_insert_before(f, branch);
    branch->args[0] = hd_op2(f, HD_OP_LESS_EQUAL, loop->header->insts.at[0]->args[HD_ENTERING], position);
    loop->header->insts.at[0]->args[HD_ENTERING] = position;
    hd_replace_jump_with_return(f, loop->latch);
    hd_function_analyze(f);
    plan->f = f;
    plan->f = plan->own = hd_tidy(plan);
    return true;
}
