/* The `cuda` namespace: thread indices, and shared and local arrays. */
#include "compiler/lower/lower.h"

#include <string.h>

static hd_inst *launch_number(hd_lowering *l, hd_op op, int axis)
{
    return hd_floating(l->f, op, HD_I32, (uint64_t)axis);
}

static hd_value lower_index(hd_lowering *l, hd_builtin_call call)
{
    return hd_number(l, launch_number(l, call.builtin->op, call.builtin->axis));
}

static hd_value lower_grid(hd_lowering *l, hd_builtin_call call)
{
    const char *name = call.builtin->name;
    int64_t axes = hd_need_constant(l, call.args[0], hd_format(l->arena, "the argument of %s()", name));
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

static hd_scalar element_type(hd_lowering *l, hd_value dtype)
{
    const hd_type *type = dtype.type;
    if (type->kind == HD_DTYPE)
        return type->scalar;
    if (type->kind == HD_STRING || type->kind == HD_BUILTIN) {
        hd_scalar named = strcmp(type->text, "float") == 0 ? HD_F64
                          : strcmp(type->text, "int") == 0 ? HD_I64
                                                           : hd_scalar_named(type->text);
        if (named != HD_VOID)
            return named;
    }
    hd_type_error(l, "use a type such as heddle.float32 or np.int32, or another array's dtype",
                  "an array's dtype cannot be %s", hd_name_of(l, dtype));
}

/* As with `__shared__` in CUDA C, every call that passes through one place gets the same memory. */
static const hd_storage *find_storage(hd_lowering *l, hd_storage wanted)
{
    if (wanted.shared)
        HD_EACH (site, l->shared_sites)
            if (site.step == l->step && site.storage->element == wanted.element &&
                site.storage->count == wanted.count)
                return site.storage;
    const hd_storage *storage = hd_copy(l->arena, &wanted, sizeof wanted);
    if (wanted.shared)
        HD_PUSH(l->arena, l->shared_sites, ((hd_shared_site){l->step, storage}));
    return storage;
}

static hd_value dynamic_shared_array(hd_lowering *l, hd_scalar element)
{
    hd_inst *size = hd_integer(l->f, HD_I64, hd_scalars[element].size);
    hd_inst *length =
        hd_compute(l, HD_OP_FLOOR_DIVIDE, HD_I64, launch_number(l, HD_OP_DYNAMIC_BYTES, 0), size);
    return hd_array_over(l, hd_floating(l->f, HD_OP_DYNAMIC_SHARED, HD_PTR, 0), element, 1, &length);
}

static hd_value allocate(hd_lowering *l, hd_builtin_call call, bool shared)
{
    hd_value given = call.args[0];
    bool has_items = given.type->kind == HD_TUPLE || given.type->kind == HD_LIST;
    int axes = has_items ? given.type->count : 1;
    hd_storage wanted = {shared, element_type(l, call.args[1]), 1};
    int64_t most = (shared ? HD_MOST_SHARED_BYTES : HD_MOST_LOCAL_BYTES) / hd_scalars[wanted.element].size;
    hd_inst **shape = HD_NEW(l->arena, hd_inst *, axes);
    for (int axis = 0; axis < axes; axis++) {
        const char *what = hd_format(l->arena, "the shape of %s()", call.builtin->name);
        int64_t length = hd_need_constant(l, has_items ? hd_item(given, axis) : given, what);
        if (length < 0)
            hd_type_error(l, "lengths start at 0", "%s cannot be negative", what);
        if (length > most || wanted.count * length > most)
            hd_type_error(l,
                          shared ? "for more, give the shape 0, and the size in bytes at the launch"
                                 : "pass an array as an argument",
                          "%s() may take %d bytes", call.builtin->name,
                          shared ? HD_MOST_SHARED_BYTES : HD_MOST_LOCAL_BYTES);
        wanted.count *= length;
        shape[axis] = hd_integer(l->f, HD_I64, length);
    }
    if (shared && axes == 1 && !wanted.count)
        return dynamic_shared_array(l, wanted.element);
    hd_inst *base =
        hd_emit(l->f, (hd_inst){.op = HD_OP_STORAGE, .type = HD_PTR, .data = find_storage(l, wanted)});
    return hd_array_over(l, base, wanted.element, axes, shape);
}

static hd_value lower_shared_array(hd_lowering *l, hd_builtin_call call)
{
    return allocate(l, call, true);
}

static hd_value lower_local_array(hd_lowering *l, hd_builtin_call call)
{
    return allocate(l, call, false);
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
    {"cuda.shared.array", 2, 2, .lower = lower_shared_array, .keywords = {"shape", "dtype"}},
    {"cuda.local.array", 2, 2, .lower = lower_local_array, .keywords = {"shape", "dtype"}},
    {0},
};
