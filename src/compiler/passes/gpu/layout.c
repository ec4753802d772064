#include "compiler/passes/gpu/layout.h"

bool hd_may_remap(const hd_kernel_plan *plan)
{
    bool tuned = !plan->mapping.block[0] && (plan->limits.most_threads || plan->limits.most_registers);
    return !tuned && plan->assumed->most_threads <= HD_SMALL;
}

const hd_inst *hd_find_meeting(const hd_function *f)
{
    bool returns = false;
    HD_EACH_INST (inst, f) {
        returns |= inst->op == HD_OP_RETURN;
        if (hd_has(inst, HD_ACTS | HD_SYNCS) && !hd_is_atomic(inst) && inst->op != HD_OP_STORE &&
            inst->op != HD_OP_JUMP && inst->op != HD_OP_BRANCH && inst->op != HD_OP_RETURN)
            return inst;
        for (int i = 0; i < inst->count; i++)
            if (inst->args[i]->op == HD_OP_LANE || inst->args[i]->op == HD_OP_DYNAMIC_BYTES ||
                hd_is_shared(inst->args[i]))
                return inst;
    }
    return returns ? NULL : hd_terminator(f->blocks.at[0]);
}

bool hd_uses_local_arrays(const hd_function *f)
{
    HD_EACH_INST (inst, f)
        for (int i = 0; i < inst->count; i++)
            if (hd_is_local(inst->args[i]))
                return true;
    return false;
}

bool hd_stays_in_item(const hd_inst *access)
{
    const hd_inst *item = hd_item_access(access), *part = hd_offset(access);
    if (hd_counts_bytes(access) || hd_counts_bytes(item))
        return false;
    const hd_inst *size = item == access ? NULL : item->args[HD_ACCESS_VALUE];
    return !size || (hd_is_const(part) && hd_is_const(size) && part->number >= 0 &&
                     part->number < size->number / hd_scalars[hd_accessed_type(access)].size);
}

bool hd_is_read_only(const hd_kernel_plan *plan, const hd_inst *load)
{
    const hd_inst *origin = hd_origin(hd_base(load));
    if (load->op != HD_OP_LOAD || origin->op != HD_OP_PARAM)
        return load->op == HD_OP_LOAD && origin->op == HD_OP_CONSTANTS;
    return plan->assumed->apart[origin->number] && !plan->assumed->alone[origin->number] &&
           !plan->program->polls;
}

bool hd_is_unaliased(const hd_kernel_plan *plan, const hd_inst *access)
{
    const hd_inst *origin = hd_origin(hd_base(access));
    HD_EACH_INST (inst, plan->f) /* a pointer that is merged or handed on may be this one */
        if (inst->type == HD_PTR && inst->op != HD_OP_ADDRESS)
            return false;
    return !plan->program->links && (origin->op != HD_OP_PARAM || plan->assumed->apart[origin->number]);
}

static hd_inst *user_grid(const hd_kernel_plan *plan, hd_function *f, int axis)
{
    int slot = plan->program->parameters->part_count + HD_GRID_SLOT + axis;
    bool flat = hd_users_launch(plan)->extents[axis] == HD_FLAT_AXIS;
    return flat ? hd_i32(f, 1) : hd_unpinned(f, HD_OP_PARAM, HD_I32, (uint64_t)slot);
}

hd_inst *hd_user_extent(const hd_kernel_plan *plan, hd_function *f, int axis)
{
    if (!plan->extents[axis])
        return hd_exact(f, HD_OP_MULTIPLY, user_grid(plan, f, axis),
                        hd_i32(f, hd_users_launch(plan)->block[axis]));
    hd_region_copy copy = {f, plan->strided, 1, .rules = &(hd_copy_rules){0}};
    hd_start_copy(&copy);
    return hd_op2(f, HD_OP_MAX, hd_copy_slice(&copy, plan->extents[axis], 0), hd_i32(f, 0));
}

hd_inst *hd_at_position(const hd_kernel_plan *plan, hd_function *f, const hd_inst *old,
                        hd_inst *const position[3])
{
    const int *block = hd_users_launch(plan)->block;
    int axis = old->op == HD_OP_ADD ? hd_position_axis(old, block) : -1;
    if (axis >= 0)
        return hd_convert(f, position[axis], old->type);
    if (old->op == HD_OP_GRID_DIM)
        return user_grid(plan, f, (int)old->number);
    if (old->op != HD_OP_THREAD_INDEX && old->op != HD_OP_BLOCK_INDEX)
        return NULL;
    return hd_divide_natural(f, old->op == HD_OP_BLOCK_INDEX ? HD_OP_FLOOR_DIVIDE : HD_OP_MODULO,
                             position[old->number], hd_i32(f, block[old->number]));
}

hd_inst *hd_real_index(hd_function *f, hd_op op, int along)
{
    return hd_unpinned(f, op, HD_I32, (uint64_t)along);
}

void hd_adopt_mapping(hd_kernel_plan *plan, hd_mapping mapping)
{
    const hd_assumptions *asked = plan->asked = hd_users_launch(plan);
    hd_assumptions *real = hd_copy(plan->arena, asked, sizeof *asked);
    for (int along = 0; along < 3; along++) {
        int64_t blocks = (asked->about_threads[mapping.order[along]] - 1) / mapping.span[along] + 1;
        real->block[along] = mapping.block[along];
        real->about_threads[along] = mapping.block[along] * (!mapping.blocks ? blocks
                                                             : along         ? 1
                                                                             : mapping.blocks);
    }
    int64_t extent = mapping.order[0] ? (int64_t)UINT16_MAX * 1024 : asked->most_threads;
    real->most_blocks = mapping.blocks ? mapping.blocks : extent / mapping.span[0] + 1;
    real->most_threads = real->most_blocks * mapping.block[0];
    plan->assumed = real;
    plan->mapping = mapping;
    plan->limits.most_threads = mapping.block[0] * mapping.block[1] * mapping.block[2];
}

int64_t hd_threads_at_once(const hd_kernel_plan *plan)
{
    double threads = 1.0 / plan->model.multiprocessors;
    for (int axis = 0; axis < 3; axis++)
        threads *= (double)plan->assumed->about_threads[axis];
    return threads < HD_SMALL ? (int64_t)threads : HD_SMALL;
}
