/* Recognises the expressions of a thread's place in the grid, whether cuda.grid or the user wrote them. */
#include "compiler/analysis/analysis.h"

static bool is_index_type(hd_scalar type)
{
    return type == HD_I32 || type == HD_I64;
}

const hd_inst *hd_unconverted(const hd_inst *value)
{
    while (value->op == HD_OP_CONVERT && is_index_type(value->type) && is_index_type(value->args[0]->type))
        value = value->args[0];
    return value;
}

static int axis_of(const hd_inst *value, hd_op op)
{
    value = hd_unconverted(value);
    return value->op == op ? (int)value->number : -1;
}

static bool is_block_size(const hd_inst *value, int axis, const int *block)
{
    return axis_of(value, HD_OP_BLOCK_DIM) == axis ||
           (block && hd_is_const(value) && value->number == block[axis]);
}

/* The axis for which `value` is `op` times the block's size. */
static int times_block_size(const hd_inst *value, hd_op op, const int *block)
{
    value = hd_unconverted(value);
    for (int side = 0; side < 2 && value->op == HD_OP_MULTIPLY; side++) {
        int axis = axis_of(value->args[side], op);
        if (axis >= 0 && is_block_size(value->args[!side], axis, block))
            return axis;
    }
    return -1;
}

int hd_thread_index_axis(const hd_inst *value)
{
    return axis_of(value, HD_OP_THREAD_INDEX);
}

int hd_block_start_axis(const hd_inst *value, const int *block)
{
    return times_block_size(value, HD_OP_BLOCK_INDEX, block);
}

int hd_grid_size_axis(const hd_inst *value, const int *block)
{
    return times_block_size(value, HD_OP_GRID_DIM, block);
}

int hd_position_axis(const hd_inst *value, const int *block)
{
    value = hd_unconverted(value);
    for (int side = 0; side < 2 && value->op == HD_OP_ADD; side++) {
        int axis = hd_thread_index_axis(value->args[side]);
        if (axis >= 0 && hd_block_start_axis(value->args[!side], block) == axis)
            return axis;
    }
    return -1;
}
