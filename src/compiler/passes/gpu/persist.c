/* Persistent blocks: a grid that just fills the GPU stands in for one of any size.
 *
 *     body(blockIdx.x)      ->      for block in range(blockIdx.x, blocks, gridDim.x):
 *                                       body(block)
 *
 * So a thread can keep what it has gathered from one block to the next, and the kernel itself may work out
 * how many blocks there are.
 */
#include "compiler/passes/gpu/persist.h"

#include <math.h>

/* The arrays are by axis, and describe the present block that is being run. */
struct hd_block_loop {
    hd_function *f;
    hd_mapping mapping;
    hd_block *header, *done;
    int last; /* the last axis that may have several blocks */
    hd_inst *index[3], *count[3], *step[3];
    hd_variable next[3];
    const int *shape;
    hd_inst *thread[3]; /* NULL unless there are teams */
};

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
static void advance(const hd_block_loop *loop)
{
    hd_function *f = loop->f;
    hd_inst *carry = hd_i32(f, 0);
    for (int along = 0; along <= loop->last; along++) {
        hd_inst *sum =
            hd_exact(f, HD_OP_ADD, hd_exact(f, HD_OP_ADD, loop->index[along], loop->step[along]), carry);
        if (along < loop->last) {
            hd_inst *wraps = hd_op2(f, HD_OP_LESS_EQUAL, loop->count[along], sum);
            sum = hd_select(f, wraps, hd_exact(f, HD_OP_SUBTRACT, sum, loop->count[along]), sum);
            carry = hd_convert(f, wraps, HD_I32);
        }
        hd_set(f, loop->next[along], sum);
    }
}

/* The last digit takes all that is left. */
static void split_into_digits(const hd_block_loop *loop, hd_inst *number, hd_inst *digits[3])
{
    for (int along = 0; along < loop->last; along++) {
        digits[along] = hd_divide_natural(loop->f, HD_OP_MODULO, number, loop->count[along]);
        number = hd_divide_natural(loop->f, HD_OP_FLOOR_DIVIDE, number, loop->count[along]);
    }
    digits[loop->last] = number;
}

static void count_blocks(const hd_kernel_plan *plan, hd_block_loop *loop)
{
    hd_function *f = loop->f;
    for (int along = 0; along < 3; along++) {
        int axis = loop->mapping.order[along], span = (int)loop->mapping.span[along];
        hd_inst *extent = hd_user_extent(plan, f, axis);
        hd_inst *count = hd_divide_natural(
            f, HD_OP_FLOOR_DIVIDE, hd_exact(f, HD_OP_ADD, extent, hd_i32(f, span - 1)), hd_i32(f, span));
        loop->count[along] = count;
        loop->index[along] = hd_i32(f, 0);
        loop->last = hd_is_const(count) && count->number == 1 ? loop->last : along;
        if (plan->extents[axis])
            hd_require(f, hd_op2(f, HD_OP_LESS, hd_i32(f, 0), extent), loop->done);
    }
}

/* Makes the real block one row of `threads`, and gives the number of this thread's team. */
static hd_inst *form_teams(hd_block_loop *loop, int threads, int teams)
{
    hd_function *f = loop->f;
    hd_inst *rest = hd_real_index(f, HD_OP_THREAD_INDEX, 0);
    for (int along = 0; along < 3; along++) {
        hd_inst *size = hd_i32(f, loop->mapping.block[along]);
        loop->thread[along] =
            size->number == 1 ? hd_i32(f, 0) : hd_divide_natural(f, HD_OP_MODULO, rest, size);
        rest = hd_divide_natural(f, HD_OP_FLOOR_DIVIDE, rest, size);
        loop->mapping.block[along] = (uint16_t)(along ? 1 : threads);
    }
    hd_require(f, hd_op2(f, HD_OP_LESS, rest, hd_i32(f, teams)), loop->done);
    return rest;
}

hd_block_loop *hd_begin_block_loop(const hd_kernel_plan *plan, hd_function *f, int blocks, int threads)
{
    hd_block_loop *loop = HD_NEW(plan->arena, hd_block_loop, 1);
    *loop = (hd_block_loop){f, present_mapping(plan), hd_block_new(f), hd_block_new(f),
                            .shape = plan->assumed->block};
    loop->mapping.blocks = (uint32_t)blocks;
    count_blocks(plan, loop);
    int present = hd_block_threads(plan->assumed), teams = threads / present;
    hd_inst *start = hd_real_index(f, HD_OP_BLOCK_INDEX, 0), *first[3];
    /* Every real block gets work for one team before any gets more, so that a few blocks still spread out. */
    if (threads != present)
        start = hd_scaled(f, form_teams(loop, threads, teams), blocks, start);
    split_into_digits(loop, start, first);
    split_into_digits(loop, hd_i32(f, blocks * teams), loop->step);
    for (int along = 0; along <= loop->last; along++)
        loop->next[along] = hd_variable_new(f, first[along]);
    hd_jump(f, loop->header);

    hd_block_start(f, loop->header);
    for (int along = 0; along <= loop->last; along++)
        loop->index[along] = hd_get(f, loop->next[along]);
    hd_require(f, hd_op2(f, HD_OP_LESS, loop->index[loop->last], loop->count[loop->last]), loop->done);
    return loop;
}

hd_inst *hd_in_block_loop(const hd_block_loop *loop, const hd_inst *old)
{
    switch (old->op) {
    case HD_OP_THREAD_INDEX: return loop->thread[old->number];
    case HD_OP_BLOCK_INDEX: return loop->index[old->number];
    case HD_OP_BLOCK_DIM: return hd_i32(loop->f, loop->shape[old->number]);
    case HD_OP_GRID_DIM: return loop->count[old->number];
    default: return NULL;
    }
}

void hd_end_block_loop(hd_kernel_plan *plan, const hd_block_loop *loop)
{
    keep_turns_apart(loop->f, plan->f);
    advance(loop);
    hd_jump(loop->f, loop->header);
    hd_block_start(loop->f, loop->done);
    hd_adopt_mapping(plan, loop->mapping);
}

static hd_inst *replace(const hd_region_copy *c, const hd_inst *old, int instance)
{
    return hd_in_block_loop(c->context, old);
}

hd_function *hd_make_persistent(hd_kernel_plan *plan, int blocks)
{
    hd_function *f = hd_begin_function(plan->arena, plan->f);
    hd_block_loop *loop = hd_begin_block_loop(plan, f, blocks, hd_block_threads(plan->assumed));
    hd_region_copy body = {
        f, plan->f, 1, hd_block_new(f), &(hd_copy_rules){.replace = replace}, .context = loop};
    hd_start_copy(&body);
    hd_copy_whole(&body);
    hd_block_start(f, body.end);
    hd_end_block_loop(plan, loop);
    return hd_end_function(f);
}

/* How many of the present blocks a real one should run, to repay the divisions with which it starts. */
static double fewest_turns(const hd_kernel_plan *plan)
{
    enum { FEWEST_POINTS = 16 };
    hd_mapping mapping = present_mapping(plan);
    double turns = FEWEST_POINTS;
    int other_loops = plan->strided->loops.count;
    for (int axis = 0; axis < 3; axis++) {
        turns *= (double)mapping.block[axis] / mapping.span[axis];
        other_loops -= plan->extents[axis] != NULL;
    }
    return other_loops || turns < 1 ? 1 : turns;
}

hd_function *hd_persist_strided(hd_kernel_plan *plan)
{
    /* Blocks that end at different times leave the GPU idle, unless each is a small share of the work. */
    enum { MOST_WAVES = 32 };
    if (plan->mapping.blocks)
        return NULL;
    int threads = hd_block_threads(plan->assumed);
    double wave = (double)plan->model.multiprocessors * plan->model.resident_threads / threads;
    double blocks = 1.0 / threads;
    for (int axis = 0; axis < 3; axis++)
        blocks *= (double)plan->assumed->about_threads[axis];
    blocks = fmin(blocks, fmax(blocks / fewest_turns(plan), wave));
    return hd_make_persistent(plan, (int)ceil(fmin(blocks, MOST_WAVES * wave)));
}
