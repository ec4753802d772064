/* Finds whether all the threads that a barrier or a warp operation waits for do come to it.
 *
 *     if threadIdx.x < 32:                     if i >= n:
 *         x = shfl_down_sync(all, x, 1)            return
 *                                              syncthreads()
 *     Here they do.                            Here they may not.
 *
 * A GPU does not wait for threads that have ended. With tallies none ends until all have, so the kernel on
 * the right would hang.
 */
#include "compiler/passes/tallies/tallies.h"

/* The largest group of threads that surely agree on a value, or that take a path together. */
typedef enum { BLOCK, WARP, THREAD } scope;

typedef struct {
    const hd_kernel_plan *plan;
    scope *values;        /* by id */
    scope *paths, *joins; /* by a block's id: who runs it together, and who comes to it by the same edge */
    bool changed;
} analysis;

static void narrow_to(analysis *a, scope *known, scope found)
{
    a->changed |= found > *known;
    *known = found > *known ? found : *known;
}

static bool has_whole_rows(const analysis *a)
{
    return a->plan->assumed->block[0] % HD_WARP == 0;
}

static scope scope_of(const analysis *a, const hd_inst *value)
{
    if (value->block)
        return a->values[value->id];
    if (value->op != HD_OP_THREAD_INDEX)
        return value->op == HD_OP_LANE || hd_is_local(value) ? THREAD : BLOCK;
    return a->plan->assumed->block[value->number] == 1 ? BLOCK
           : value->number && has_whole_rows(a)        ? WARP
                                                       : THREAD;
}

/* Whether `value` is the lane's number, plus a multiple of a warp's size that is the same for all its lanes.
 */
static bool counts_lanes(const analysis *a, const hd_inst *value)
{
    const hd_inst *plain = hd_unconverted(value);
    return has_whole_rows(a) && ((plain->op == HD_OP_THREAD_INDEX && plain->number == 0) ||
                                 hd_position_axis(value, a->plan->assumed->block) == 0);
}

/* Whether `inst` is something like `threadIdx.x // 32`. */
static bool tells_only_warp(const analysis *a, const hd_inst *inst)
{
    if (inst->count != 2 || !hd_is_const(inst->args[1]) || !counts_lanes(a, inst->args[0]))
        return false;
    int64_t number = inst->args[1]->number;
    if (inst->op == HD_OP_SHIFT_RIGHT)
        return number > 0 && number < HD_WARP && (int64_t)1 << number >= HD_WARP;
    return (inst->op == HD_OP_LESS || inst->op == HD_OP_FLOOR_DIVIDE) && number > 0 && number % HD_WARP == 0;
}

static scope evaluate(const analysis *a, const hd_inst *inst)
{
    if (tells_only_warp(a, inst))
        return WARP;
    bool repeatable = hd_ops[inst->op].effects == HD_PURE || hd_has(inst, HD_ENDS) ||
                      (inst->op == HD_OP_LOAD && hd_is_read_only(a->plan, inst));
    scope found = inst->op == HD_OP_PHI ? a->joins[inst->block->id] : repeatable ? BLOCK : THREAD;
    for (int i = 0; i < inst->count; i++)
        found = scope_of(a, inst->args[i]) > found ? scope_of(a, inst->args[i]) : found;
    return found;
}

/* The threads that a branch parts are together again at the first block that none of them can pass over. */
static void part_at(analysis *a, const hd_block *branching, scope together)
{
    const hd_function *f = a->plan->f;
    bool *reached = HD_NEW(a->plan->arena, bool, f->blocks.count);
    int join = branching->id + 1;
    for (int id = branching->id; id < join; id++) {
        const hd_block *block = f->blocks.at[id];
        if (!reached[id] && block != branching)
            continue;
        if (reached[id])
            narrow_to(a, &a->paths[id], together);
        join = block->next_count ? join : f->blocks.count;
        for (int side = 0; side < block->next_count; side++) {
            int next = block->next[side]->id;
            join = next > join ? next : join;
            id = next <= block->id && !reached[next] ? next - 1 : id; /* some go round a loop meanwhile */
            reached[next] = true;
            narrow_to(a, &a->joins[next], together);
        }
    }
}

const hd_inst *hd_find_partial_meeting(const hd_kernel_plan *plan)
{
    const hd_function *f = plan->f;
    analysis a = {plan, HD_NEW(plan->arena, scope, f->inst_count),
                  HD_NEW(plan->arena, scope, f->blocks.count), HD_NEW(plan->arena, scope, f->blocks.count),
                  true};
    while (a.changed) {
        a.changed = false;
        HD_EACH_INST (inst, f) {
            scope before = a.values[inst->id];
            narrow_to(&a, &a.values[inst->id], evaluate(&a, inst));
            if (inst->op == HD_OP_BRANCH && a.values[inst->id] != before)
                part_at(&a, inst->block, a.values[inst->id]);
        }
    }
    HD_EACH_INST (inst, f)
        if (hd_has(inst, HD_YIELDS) && a.paths[inst->block->id] > (hd_has(inst, HD_MEETS) ? WARP : BLOCK))
            return inst;
    return NULL;
}
