/* Brings a kernel into the form that is differentiated. Whatever can live in registers is put there first,
 * since a register's values can be computed again, where memory's may have to be logged. */
#include "compiler/analysis/control.h"
#include "compiler/grad/inline.h"
#include "compiler/grad/survey.h"

static const hd_assumptions *assume(hd_arena *arena, const hd_program *program, hd_launch_class launch)
{
    hd_assumptions assumed = hd_facts_read(arena, program, HD_NEW(arena, uint8_t, program->fact_bytes));
    HD_EACH (array, program->arrays) {
        assumed.apart[array.slot] = !launch.aliased[array_at];
        assumed.alone[array.slot] = !launch.aliased[array_at] && array.written;
    }
    return hd_copy(arena, &assumed, sizeof assumed);
}

/* The tracer and the backward program must take the same path, whatever their own facts are. Checking is for
 * the kernel alone. */
static hd_inst *settle(hd_rewriter *r, const hd_inst *old)
{
    const hd_assumptions *assumed = r->rules.context;
    if (old->op == HD_OP_DECLARE)
        return hd_integer(r->to, HD_BOOL, false);
    if (old->op == HD_OP_IS_BACKWARD && old->number == HD_OR_TRACED)
        return hd_integer(r->to, HD_BOOL, true);
    if (old->op != HD_OP_MAY_OVERLAP)
        return NULL;
    const hd_inst *a = hd_origin(old->args[0]), *b = hd_origin(old->args[1]);
    bool apart = a->op == HD_OP_PARAM && b->op == HD_OP_PARAM && a != b && assumed->alone[a->number];
    return hd_integer(r->to, HD_BOOL, !apart);
}

static const bool *find_shuffling_loops(const hd_kernel_plan *plan)
{
    bool *wanted = HD_NEW(plan->arena, bool, plan->f->blocks.count);
    HD_EACH_INST (inst, plan->f)
        if (hd_is_shuffle(inst) && inst->block->loop)
            wanted[inst->block->loop->header->id] = true;
    return wanted;
}

static hd_function *unroll_shuffles(hd_kernel_plan *plan)
{
    return hd_unroll_for(plan, (hd_unroll_goal){find_shuffling_loops, 7, 600, .reason = "for its shuffles"});
}

int hd_shift_for_each_turn(const hd_inst *phi)
{
    const hd_inst *next = phi->args[HD_RETURNING];
    if (!hd_is_integer(phi->type) || next->count != 2 || next->args[0] != phi ||
        !hd_is_const(next->args[1]) || next->args[1]->number < 1 || next->args[1]->number > 16)
        return 0;
    int amount = (int)next->args[1]->number,
        logarithm = amount & (amount - 1) ? 0 : __builtin_ctz((unsigned)amount);
    switch (next->op) {
    case HD_OP_SHIFT_LEFT: return amount;
    case HD_OP_SHIFT_RIGHT: return -amount;
    case HD_OP_MULTIPLY: return logarithm;
    case HD_OP_FLOOR_DIVIDE: return -logarithm;
    default: return 0;
    }
}

/* The loops that would need checkpoints, since they do more with a carried float than add to it. */
static const bool *find_recurrences(const hd_kernel_plan *plan)
{
    bool *wanted = HD_NEW(plan->arena, bool, plan->f->blocks.count);
    HD_EACH_INST (inst, plan->f) {
        bool only_adds = inst->op == HD_OP_PHI || inst->op == HD_OP_ADD || inst->op == HD_OP_SUBTRACT;
        for (int i = 0; !only_adds && i < (inst->op == HD_OP_FMA ? 2 : inst->count); i++) {
            const hd_inst *phi = inst->args[i];
            if (phi->op != HD_OP_PHI || !phi->block->is_header || !hd_is_float(phi->type) ||
                !hd_in_loop(phi->block->loop, inst->block))
                continue;
            for (; phi->op == HD_OP_PHI && phi->block->is_header && hd_in_loop(phi->block->loop, inst->block);
                 phi = phi->args[HD_ENTERING])
                wanted[phi->block->id] = true;
        }
    }
    return wanted;
}

static hd_function *unroll_recurrences(hd_kernel_plan *plan)
{
    return hd_unroll_for(plan, (hd_unroll_goal){find_recurrences, 6, 400, .reason = "to spare checkpoints"});
}

/* The loops of a reduction by a tree: they have a barrier, and halve or double some number. */
static const bool *find_trees(const hd_kernel_plan *plan)
{
    bool *wanted = HD_NEW(plan->arena, bool, plan->f->blocks.count);
    HD_EACH_INST (inst, plan->f) {
        const hd_ir_loop *loop = inst->op == HD_OP_BARRIER ? inst->block->loop : NULL;
        for (int i = 0; loop && loop->innermost && i < hd_phi_count(loop->header); i++)
            wanted[loop->header->id] |= hd_shift_for_each_turn(loop->header->insts.at[i]) != 0;
    }
    return wanted;
}

static hd_function *unroll_trees(hd_kernel_plan *plan)
{
    return hd_unroll_for(plan, (hd_unroll_goal){find_trees, 12, 1500, .reason = "for its barriers"});
}

/* A tree's loop often starts from the block's size. A position must keep its form, so it is left as it is. */
static hd_inst *put_in_block_size(hd_rewriter *r, const hd_inst *old)
{
    const hd_launch_class *launch = r->rules.context;
    bool halves = old->op == HD_OP_FLOOR_DIVIDE || old->op == HD_OP_SHIFT_RIGHT;
    if (!halves && old->op != HD_OP_LESS)
        return NULL;
    const hd_inst *size = hd_unconverted(old->args[!halves]);
    if (size->op != HD_OP_BLOCK_DIM || size->number)
        return NULL;
    hd_inst model = hd_mapped_model(r, old);
    model.args[!halves] = hd_integer(r->to, old->args[!halves]->type, launch->block_threads);
    return hd_add(r->to, model);
}

/* A mask may name lanes that have returned. In the backward program those are still running, so they must not
 * be waited for. */
static hd_inst *name_present_lanes(hd_rewriter *r, const hd_inst *old)
{
    const bool *divergent = r->rules.context;
    if ((!hd_is_shuffle(old) && old->op != HD_OP_WARP_BARRIER) || !divergent[old->block->id])
        return NULL;
    hd_inst model = hd_mapped_model(r, old), *args[] = {model.args[0], hd_integer(r->to, HD_BOOL, true)};
    model.args[0] = hd_add(r->to, (hd_inst){HD_OP_BALLOT, HD_U32, .count = 2, .args = args});
    return hd_add(r->to, model);
}

static hd_function *name_lanes(hd_kernel_plan *plan)
{
    bool meets = false;
    HD_EACH_INST (inst, plan->f)
        meets |= hd_has(inst, HD_MEETS);
    const bool *divergent = meets ? hd_find_divergent_blocks(plan->arena, plan->f) : NULL;
    return hd_rewrite(
        plan->arena, plan->f,
        (hd_rewrite_rules){meets ? name_present_lanes : NULL, .context = divergent, .joins_blocks = true});
}

/* An element in a register would hide from a function's own derivative, and would not stay opaque. */
static hd_function *promote_elements(hd_kernel_plan *plan)
{
    HD_EACH_INST (inst, plan->f)
        if (inst->op == HD_OP_TWIN ||
            (inst->opaque && hd_is_access(inst) && !hd_is_local(hd_origin(hd_base(inst)))))
            return NULL;
    return hd_promote_elements(plan);
}

const hd_function *hd_prepare_to_differentiate(hd_arena *arena, const hd_program *program,
                                               hd_launch_class launch)
{
    static hd_function *(*const passes[])(hd_kernel_plan *) = {
        hd_unrotate,  hd_resolve_pointers, promote_elements, hd_unroll_loops, unroll_shuffles,
        unroll_trees, unroll_recurrences,  hd_use_registers, hd_unshare,      name_lanes};
    hd_kernel_plan plan = {arena, program, .gpu = true, .differentiated = true,
                           .assumed = assume(arena, program, launch)};
    plan.f = plan.own = hd_rewrite(arena, program->marked ? program->marked : program->body,
                                   (hd_rewrite_rules){settle, .context = plan.assumed});
    if (program->syncs && launch.axes == 1 && !launch.is_inlined)
        plan.f = plan.own =
            hd_rewrite(arena, plan.f, (hd_rewrite_rules){put_in_block_size, .context = &launch});
    for (int i = 0; i < HD_COUNT(passes); i++) {
        hd_function *result = passes[i](&plan);
        if (result) {
            hd_verify(result, "preparing for the gradient");
            plan.f = plan.own = result;
        }
    }
    return plan.f;
}
