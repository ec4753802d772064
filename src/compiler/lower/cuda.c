/* The `cuda` namespace: thread indices. */
#include "compiler/lower/lower.h"

static hd_inst *launch_number(hd_lowering *l, hd_op op, int axis)
{
    return hd_unpinned(l->f, op, HD_I32, (uint64_t)axis);
}

static hd_value lower_index(hd_lowering *l, hd_builtin_call call)
{
    return hd_number(l, launch_number(l, call.builtin->op, call.builtin->axis));
}

static hd_value lower_grid(hd_lowering *l, hd_builtin_call call)
{
    const char *name = call.builtin->name;
    int64_t axes = hd_need_constant(l, call.args[0],
                                    hd_format(l->arena, "RequireLiteralValue: the argument of %s()", name));
    if (axes < 1 || axes > 3)
        hd_type_error(l, "it is the number of the grid's axes", "the argument of %s() can only be 1, 2 or 3",
                      name);
    hd_value items[3];
    for (int axis = 0; axis < axes; axis++) {
        hd_inst *blocks = launch_number(l, call.builtin->op, axis);
        hd_inst *threads =
            hd_compute(l, HD_OP_MULTIPLY, HD_I64, blocks, launch_number(l, HD_OP_BLOCK_DIM, axis));
        if (call.builtin->op == HD_OP_BLOCK_INDEX)
            threads = hd_compute(l, HD_OP_ADD, HD_I64, threads, launch_number(l, HD_OP_THREAD_INDEX, axis));
        items[axis] = hd_number(l, threads);
    }
    return axes == 1 ? items[0] : hd_compound(l, HD_TUPLE, (int)axes, items);
}

/* clang-format off */
#define AXIS(name, row_op, row_axis) \
    {name, HD_NOT_CALLED, HD_NOT_CALLED, .lower = lower_index, .op = (row_op), .axis = (row_axis)}
#define XYZ(name, op) AXIS(name ".x", op, 0), AXIS(name ".y", op, 1), AXIS(name ".z", op, 2)
/* clang-format on */

const hd_builtin hd_cuda_builtins[] = {
    XYZ("cuda.threadIdx", HD_OP_THREAD_INDEX),
    XYZ("cuda.blockIdx", HD_OP_BLOCK_INDEX),
    XYZ("cuda.blockDim", HD_OP_BLOCK_DIM),
    XYZ("cuda.gridDim", HD_OP_GRID_DIM),
    {"cuda.grid", 1, 1, .lower = lower_grid, .op = HD_OP_BLOCK_INDEX, .keywords = {"ndim"}},
    {"cuda.gridsize", 1, 1, .lower = lower_grid, .op = HD_OP_GRID_DIM, .keywords = {"ndim"}},
    {0},
};
