/* Has one thread run the whole grid in order, where the user wants the same bits from every launch, and the
 * order of the kernel's atomics could change them.
 *
 *     atomic_add total[0], x[position]      ->      for position in range(threads):
 *                                                       atomic_add total[0], x[position]
 *
 * The order is that of the threads' positions in the grid, with x changing fastest, whatever the blocks are.
 */
#include "compiler/ir/build.h"
#include "compiler/passes/gpu/layout.h"

/* An atomic whose result is used, or which rounds or replaces; or NULL if the kernel has none. */
static const hd_inst *find_ordered_atomic(const hd_function *f)
{
    HD_EACH_INST (inst, f) {
        bool replaces = inst->op == HD_OP_ATOMIC_EXCH || inst->op == HD_OP_ATOMIC_CAS;
        if (replaces || (inst->op == HD_OP_ATOMIC_ADD && hd_is_float(inst->type)))
            return inst;
        for (int i = 0; i < inst->count; i++)
            if (hd_is_access(inst->args[i]) && hd_is_atomic(inst->args[i]))
                return inst->args[i];
    }
    return NULL;
}

static void refuse_meetings(const hd_kernel_plan *plan)
{
    HD_EACH_INST (inst, plan->f)
        if (inst->op == HD_OP_BARRIER || inst->op == HD_OP_BARRIER_COUNT || hd_has(inst, HD_MEETS))
            hd_arena_fail(plan->arena, HD_ERR_UNSUPPORTED,
                          "%s cannot be deterministic: its atomics need its threads to run one by one, but "
                          "they wait for each other at line %d",
                          plan->program->place->function, inst->place ? inst->place->line : 0);
}

/* The arrays are by axis, and describe the user's launch. */
typedef struct {
    hd_inst *grid[3], *block[3];
    hd_for blocks[3], threads[3];
} loops;

static hd_inst *replace(const hd_region_copy *c, const hd_inst *old, int instance)
{
    const loops *user = c->context;
    switch (old->op) {
    case HD_OP_THREAD_INDEX: return user->threads[old->number].counter;
    case HD_OP_BLOCK_INDEX: return user->blocks[old->number].counter;
    case HD_OP_BLOCK_DIM: return user->block[old->number];
    case HD_OP_GRID_DIM: return user->grid[old->number];
    default: return NULL;
    }
}

hd_function *hd_serialize(hd_kernel_plan *plan)
{
    const hd_inst *atomic = find_ordered_atomic(plan->f);
    if (!atomic)
        return NULL;
    refuse_meetings(plan);
    hd_remark_missed(plan, atomic->place, "one thread runs the whole grid, to keep this atomic in order");
    hd_function *f = hd_begin_function(plan->arena, plan->f);
    loops user;
    for (int axis = 2; axis >= 0; axis--) {
        uint64_t extra = (uint64_t)plan->program->parameters->part_count + (uint64_t)axis;
        user.grid[axis] = hd_unpinned(f, HD_OP_PARAM, HD_I32, extra + HD_GRID_SLOT);
        user.block[axis] = hd_unpinned(f, HD_OP_PARAM, HD_I32, extra + HD_BLOCK_SLOT);
        user.blocks[axis] = hd_begin_for(f, hd_i32(f, 0), user.grid[axis], hd_i32(f, 1));
        user.threads[axis] = hd_begin_for(f, hd_i32(f, 0), user.block[axis], hd_i32(f, 1));
    }
    hd_region_copy body = {
        f, plan->f, 1, hd_block_new(f), &(hd_copy_rules){.replace = replace}, .context = &user};
    hd_start_copy(&body);
    hd_copy_whole(&body);
    hd_block_start(f, body.end);
    for (int axis = 0; axis < 3; axis++) {
        hd_end_rolled_for(f, user.threads[axis]);
        hd_end_rolled_for(f, user.blocks[axis]);
    }
    plan->mapping = (hd_mapping){{1, 1, 1}, {0, 1, 2}, {1, 1, 1}, .blocks = 1};
    plan->assumed = NULL; /* the later passes could regroup the atomics */
    return hd_end_function(f);
}
