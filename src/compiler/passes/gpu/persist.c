/* Persistent blocks: a grid that just fills the GPU stands in for one of any size.
 *
 *     body(blockIdx.x)      ->      for block in range(blockIdx.x, blocks, gridDim.x):
 *                                       body(block)
 *
 * So a thread can keep what it has gathered from one block to the next, and the kernel itself may work out
 * how many blocks there are.
 */
#include "compiler/passes/gpu/layout.h"

typedef struct {
    hd_inst *index[3], *count[3]; /* of the block that is being run */
} virtual_grid;

static hd_inst *replace(const hd_region_copy *c, const hd_inst *old, int instance)
{
    const virtual_grid *grid = c->context;
    return old->op == HD_OP_BLOCK_INDEX ? grid->index[old->number]
           : old->op == HD_OP_GRID_DIM  ? grid->count[old->number]
                                        : NULL;
}

static hd_mapping present_mapping(const hd_kernel_plan *plan)
{
    hd_mapping mapping = plan->mapping;
    for (int axis = 0; !plan->mapping.block[0] && axis < 3; axis++) {
        mapping.span[axis] = mapping.block[axis] = (uint16_t)plan->assumed->block[axis];
        mapping.order[axis] = (uint8_t)axis;
    }
    return mapping;
}

/* The next block must not write shared memory that a thread of this one has yet to read. */
static void keep_turns_apart(hd_function *f, const hd_function *old)
{
    bool blocks_meet = false, warps_meet = false;
    HD_EACH_INST (inst, old) {
        blocks_meet |= inst->op == HD_OP_BARRIER || inst->op == HD_OP_BARRIER_COUNT;
        warps_meet |= hd_has(inst, HD_MEETS);
    }
    if (blocks_meet)
        hd_barrier(f);
    else if (warps_meet)
        hd_warp_barrier(f);
}

/* Adds `step` to `index`, as a number whose digits count the blocks along x, y and z. So no turn divides. */
static void advance(hd_function *f, const virtual_grid *grid, hd_inst *const step[3],
                    const hd_variable index[3], int last)
{
    hd_inst *carry = hd_i32(f, 0);
    for (int along = 0; along <= last; along++) {
        hd_inst *sum = hd_exact(f, HD_OP_ADD, hd_exact(f, HD_OP_ADD, grid->index[along], step[along]), carry);
        if (along < last) {
            hd_inst *wraps = hd_op2(f, HD_OP_LESS_EQUAL, grid->count[along], sum);
            sum = hd_select(f, wraps, hd_exact(f, HD_OP_SUBTRACT, sum, grid->count[along]), sum);
            carry = hd_convert(f, wraps, HD_I32);
        }
        hd_set(f, index[along], sum);
    }
}

/* The last digit takes all that is left. */
static void split_into_digits(hd_function *f, const virtual_grid *grid, hd_inst *number, int last,
                              hd_inst *digits[3])
{
    for (int along = 0; along < last; along++) {
        digits[along] = hd_divide_natural(f, HD_OP_MODULO, number, grid->count[along]);
        number = hd_divide_natural(f, HD_OP_FLOOR_DIVIDE, number, grid->count[along]);
    }
    digits[last] = number;
}

hd_function *hd_make_persistent(hd_kernel_plan *plan, int blocks)
{
    hd_mapping mapping = present_mapping(plan);
    hd_function *f = hd_begin_function(plan->arena, plan->f);
    hd_block *header = hd_block_new(f), *done = hd_block_new(f);
    virtual_grid grid;
    int last = 0;
    for (int along = 0; along < 3; along++) {
        hd_inst *extent = hd_user_extent(plan, f, mapping.order[along]),
                *span = hd_i32(f, (int)mapping.span[along]);
        grid.count[along] =
            hd_divide_natural(f, HD_OP_FLOOR_DIVIDE,
                              hd_exact(f, HD_OP_ADD, extent, hd_i32(f, (int)mapping.span[along] - 1)), span);
        grid.index[along] = hd_i32(f, 0);
        last = hd_is_const(grid.count[along]) && grid.count[along]->number == 1 ? last : along;
        if (plan->extents[mapping.order[along]])
            hd_require(f, hd_op2(f, HD_OP_LESS, hd_i32(f, 0), extent), done);
    }
    hd_inst *first[3], *step[3];
    hd_variable index[3];
    split_into_digits(f, &grid, hd_real_index(f, HD_OP_BLOCK_INDEX, 0), last, first);
    split_into_digits(f, &grid, hd_i32(f, blocks), last, step);
    for (int along = 0; along <= last; along++)
        index[along] = hd_variable_new(f, first[along]);
    hd_jump(f, header);

    hd_block_start(f, header);
    for (int along = 0; along <= last; along++)
        grid.index[along] = hd_get(f, index[along]);
    hd_require(f, hd_op2(f, HD_OP_LESS, grid.index[last], grid.count[last]), done);
    hd_region_copy body = {
        f, plan->f, 1, hd_block_new(f), &(hd_copy_rules){.replace = replace}, .context = &grid};
    hd_start_copy(&body);
    hd_copy_whole(&body);
    hd_block_start(f, body.end);
    keep_turns_apart(f, plan->f);
    advance(f, &grid, step, index, last);
    hd_jump(f, header);

    hd_block_start(f, done);
    mapping.blocks = (uint32_t)blocks;
    hd_adopt_mapping(plan, mapping);
    return hd_end_function(f);
}

hd_function *hd_persist_strided(hd_kernel_plan *plan)
{
    /* Blocks that end at different times leave the GPU idle, unless each is a small share of the work. */
    enum { MOST_WAVES = 32 };
    const hd_assumptions *assumed = plan->assumed;
    int threads = assumed->block[0] * assumed->block[1] * assumed->block[2];
    double wanted = 1.0 / threads,
           most = (double)MOST_WAVES * plan->model.multiprocessors * plan->model.resident_threads / threads;
    for (int axis = 0; axis < 3; axis++)
        wanted *= (double)assumed->about_threads[axis];
    return plan->mapping.blocks ? NULL : hd_make_persistent(plan, (int)(wanted < most ? wanted : most) + 1);
}
