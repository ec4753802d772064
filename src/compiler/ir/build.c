#include "compiler/ir/build.h"

hd_inst *hd_exact(hd_function *f, hd_op op, hd_inst *a, hd_inst *b)
{
    hd_inst *args[] = {a, b};
    return hd_add(f, (hd_inst){.op = op, .type = a->type, .count = 2, .args = args, .proved = true});
}

hd_inst *hd_scaled(hd_function *f, hd_inst *value, int factor, hd_inst *start)
{
    return hd_exact(f, HD_OP_ADD, hd_exact(f, HD_OP_MULTIPLY, value, hd_i32(f, factor)), start);
}

hd_inst *hd_divide_natural(hd_function *f, hd_op op, hd_inst *a, hd_inst *b)
{
    hd_inst *dividend = hd_convert(f, a, HD_U32);
    return hd_convert(f, hd_op2(f, op, dividend, hd_convert(f, b, HD_U32)), HD_I32);
}

hd_function *hd_begin_function(hd_arena *arena, const hd_function *model)
{
    hd_function *f = hd_function_new(arena);
    f->place = hd_terminator(model->blocks.at[0])->place;
    f->rescales = model->rescales;
    hd_block_start(f, hd_block_new(f));
    return f;
}

hd_function *hd_end_function(hd_function *f)
{
    hd_add(f, (hd_inst){.op = HD_OP_RETURN, .type = HD_VOID});
    hd_function_analyze(f);
    return f;
}

void hd_require(hd_function *f, hd_inst *condition, hd_block *otherwise)
{
    hd_block *next = hd_block_new(f);
    hd_branch(f, condition, next, otherwise);
    hd_block_start(f, next);
}

hd_block *hd_begin_if(hd_function *f, hd_inst *condition)
{
    hd_block *otherwise = hd_block_new(f);
    hd_require(f, condition, otherwise);
    return otherwise;
}

hd_block *hd_begin_else(hd_function *f, hd_block *pending)
{
    hd_block *after = hd_block_new(f);
    hd_jump(f, after);
    hd_block_start(f, pending);
    return after;
}

void hd_end_if(hd_function *f, hd_block *pending)
{
    hd_jump(f, pending);
    hd_block_start(f, pending);
}

hd_for hd_begin_for(hd_function *f, hd_inst *start, hd_inst *limit, hd_inst *step)
{
    hd_for loop = {.step = step, .header = hd_block_new(f), .after = hd_block_new(f)};
    hd_jump(f, loop.header);
    hd_block_start(f, loop.header);
    loop.counter = hd_phi(f, start->type, 2, NULL);
    loop.counter->args[loop.counter->count++] = start;
    hd_require(f, hd_op2(f, HD_OP_LESS, loop.counter, limit), loop.after);
    return loop;
}

void hd_end_for(hd_function *f, hd_for loop)
{
    loop.counter->args[loop.counter->count++] = hd_exact(f, HD_OP_ADD, loop.counter, loop.step);
    hd_jump(f, loop.header);
    hd_block_start(f, loop.after);
}

void hd_end_rolled_for(hd_function *f, hd_for loop)
{
    hd_end_for(f, loop);
    loop.counter->args[HD_RETURNING]->rare = true;
}

static hd_memory new_memory(hd_function *f, hd_storage storage)
{
    hd_inst base = {.op = HD_OP_STORAGE, .type = HD_PTR, .data = hd_copy(f->arena, &storage, sizeof storage)};
    return (hd_memory){hd_add(f, base), hd_integer(f, HD_I64, storage.count), storage.element};
}

hd_memory hd_shared_memory(hd_function *f, hd_scalar type, int count)
{
    return new_memory(f, (hd_storage){true, type, count, HD_WIDEST_ACCESS});
}

hd_memory hd_local_memory(hd_function *f, hd_scalar type, int count)
{
    return new_memory(f, (hd_storage){false, type, count, hd_scalars[type].size});
}

hd_inst *hd_is_inside(hd_function *f, hd_inst *offset, hd_inst *extent)
{
    if (offset->type != HD_I32)
        return hd_op2(f, HD_OP_LESS, hd_convert(f, offset, HD_U64), hd_convert(f, extent, HD_U64));
    hd_inst *reachable = hd_op2(f, HD_OP_MIN, extent, hd_integer(f, HD_I64, (int64_t)INT32_MAX + 1));
    return hd_op2(f, HD_OP_LESS, hd_convert(f, offset, HD_U32), hd_convert(f, reachable, HD_U32));
}

hd_inst *hd_load_item(hd_function *f, hd_memory memory, hd_inst *offset)
{
    hd_inst *args[] = {memory.base, offset, memory.extent};
    return hd_add(f, (hd_inst){.op = HD_OP_LOAD, .type = memory.type, .count = 3, .args = args});
}

void hd_store_item(hd_function *f, hd_memory memory, hd_inst *offset, hd_inst *value)
{
    hd_inst *args[] = {memory.base, offset, memory.extent, value};
    hd_add(f, (hd_inst){.op = HD_OP_STORE, .type = HD_VOID, .count = 4, .args = args});
}

hd_variable hd_unassigned_variable(hd_function *f, hd_scalar type)
{
    return hd_local_memory(f, type, 1);
}

hd_variable hd_variable_new(hd_function *f, hd_inst *initial)
{
    hd_variable variable = hd_unassigned_variable(f, initial->type);
    hd_set(f, variable, initial);
    return variable;
}

hd_inst *hd_get(hd_function *f, hd_variable variable)
{
    return hd_load_item(f, variable, hd_i32(f, 0));
}

void hd_set(hd_function *f, hd_variable variable, hd_inst *value)
{
    hd_store_item(f, variable, hd_i32(f, 0), value);
}

void hd_barrier(hd_function *f)
{
    hd_add(f, (hd_inst){.op = HD_OP_BARRIER, .type = HD_VOID, .number = 1});
}

void hd_warp_barrier(hd_function *f)
{
    hd_inst *all = hd_integer(f, HD_U32, UINT32_MAX);
    hd_add(f, (hd_inst){.op = HD_OP_WARP_BARRIER, .type = HD_VOID, .count = 1, .args = &all});
}

hd_inst *hd_shuffle(hd_function *f, hd_op op, hd_inst *value, hd_inst *lane)
{
    return hd_shuffle_among(f, hd_integer(f, HD_U32, UINT32_MAX), op, value, lane);
}

hd_inst *hd_shuffle_among(hd_function *f, hd_inst *lanes, hd_op op, hd_inst *value, hd_inst *lane)
{
    int size = hd_scalars[value->type].size;
    hd_scalar bits = hd_scalar_of('u', size), word = size == 8 ? HD_U64 : HD_U32;
    hd_inst *args[3] = {lanes};
    args[1] = hd_convert(f, hd_reinterpret(f, value, bits), word);
    args[2] = hd_convert(f, lane, HD_U32);
    hd_inst *moved = hd_add(f, (hd_inst){.op = op, .type = word, .count = 3, .args = args});
    return hd_reinterpret(f, hd_convert(f, moved, bits), value->type);
}
