/* The intrinsics by which threads work together: barriers, fences, warp operations and the grid group. */
#include "compiler/lower/lower.h"

enum { WARP_SIZE = 32 };

static const hd_value none = {.type = &hd_none_type};

static hd_inst *emit(hd_lowering *l, hd_op op, hd_scalar type, hd_inst **args)
{
    return hd_add(l->f, (hd_inst){.op = op, .type = type, .count = hd_ops[op].arity, .args = args});
}

static hd_inst *word(hd_lowering *l, hd_builtin_call call, int index, const char *what)
{
    what = hd_format(l->arena, "%s of %s()", what, call.builtin->name);
    return hd_convert(l->f, hd_need_integer(l, call.args[index], what), HD_U32);
}

static hd_inst *mask_of(hd_lowering *l, hd_builtin_call call)
{
    hd_value mask = hd_present(l, call.args[0]);
    if (mask.type->kind != HD_NUMBER || !hd_is_integer(mask.type->scalar))
        hd_type_error(l, "it has a bit for each lane that takes part: 0xffffffff for all",
                      "Mask type must be an integer in %s(), not %s", call.builtin->name,
                      hd_name_of(l, mask));
    return hd_convert(l->f, mask.parts[0], HD_U32);
}

static hd_inst *predicate_of(hd_lowering *l, hd_builtin_call call)
{
    hd_value given = hd_present(l, call.args[call.count - 1]);
    if (given.type->kind != HD_NUMBER || hd_is_float(given.type->scalar))
        hd_type_error(l, "compare it with something",
                      "Predicate must be an integer or boolean in %s(), not %s", call.builtin->name,
                      hd_name_of(l, given));
    return hd_truth(l, given);
}

static hd_value lower_action(hd_lowering *l, hd_builtin_call call)
{
    emit(l, call.builtin->op, HD_VOID, NULL);
    return none;
}

static hd_value lower_sleep(hd_lowering *l, hd_builtin_call call)
{
    hd_inst *time = hd_need_number(l, call.args[0], "the argument of cuda.nanosleep()");
    emit(l, HD_OP_SLEEP, HD_VOID, (hd_inst *[]){hd_convert(l->f, time, HD_U32)});
    return none;
}

static hd_value lower_count(hd_lowering *l, hd_builtin_call call)
{
    return hd_number(l, emit(l, HD_OP_BARRIER_COUNT, HD_I32, (hd_inst *[]){predicate_of(l, call)}));
}

/* All are true if none is false. */
static hd_value lower_all_or_any(hd_lowering *l, hd_builtin_call call)
{
    bool all = call.builtin->op == HD_OP_AND;
    hd_inst *vote = all ? hd_op1(l->f, HD_OP_NOT, predicate_of(l, call)) : predicate_of(l, call);
    hd_inst *count = emit(l, HD_OP_BARRIER_COUNT, HD_I32, &vote);
    hd_inst *result = hd_op2(l->f, all ? HD_OP_EQUAL : HD_OP_NOT_EQUAL, count, hd_integer(l->f, HD_I32, 0));
    return hd_number(l, hd_convert(l->f, result, HD_I32));
}

static hd_value lower_this_grid(hd_lowering *l, hd_builtin_call call)
{
    emit(l, HD_OP_THIS_GRID, HD_VOID, NULL);
    return (hd_value){.type = hd_static_type(l->arena, HD_BUILTIN, "cuda.cg.GridGroup", NULL)};
}

static hd_value lower_warp_size(hd_lowering *l, hd_builtin_call call)
{
    return hd_number(l, hd_integer(l->f, HD_I32, WARP_SIZE));
}

static hd_value lower_lane(hd_lowering *l, hd_builtin_call call)
{
    return hd_number(l, hd_unpinned(l->f, HD_OP_LANE, HD_I32, 0));
}

static hd_value lower_lanes_below(hd_lowering *l, hd_builtin_call call)
{
    hd_inst *one = hd_integer(l->f, HD_U32, 1);
    hd_inst *own = hd_compute(l, HD_OP_SHIFT_LEFT, HD_U32, one, lower_lane(l, call).parts[0]);
    return hd_number(l, hd_op2(l->f, HD_OP_SUBTRACT, own, one));
}

static hd_value lower_active_lanes(hd_lowering *l, hd_builtin_call call)
{
    return hd_number(l, emit(l, HD_OP_ACTIVE_LANES, HD_U32, NULL));
}

static hd_value lower_warp_barrier(hd_lowering *l, hd_builtin_call call)
{
    hd_inst *mask = call.count ? mask_of(l, call) : hd_integer(l->f, HD_U32, UINT32_MAX);
    emit(l, HD_OP_WARP_BARRIER, HD_VOID, &mask);
    return none;
}

static hd_value lower_vote(hd_lowering *l, hd_builtin_call call)
{
    hd_op op = call.builtin->op;
    hd_inst *mask = mask_of(l, call), *vote = predicate_of(l, call);
    return hd_number(l, emit(l, op, op == HD_OP_BALLOT ? HD_I32 : HD_BOOL, (hd_inst *[]){mask, vote}));
}

/* Lanes exchange words of 32 or 64 bits. */
static hd_inst *as_word(hd_lowering *l, hd_inst *number)
{
    int size = hd_scalars[number->type].size;
    if (hd_is_float(number->type))
        number = hd_reinterpret(l->f, number, hd_scalar_of('u', size));
    return hd_convert(l->f, number, size == 8 ? HD_U64 : HD_U32);
}

static hd_inst *from_word(hd_lowering *l, hd_inst *bits, hd_scalar type)
{
    if (!hd_is_float(type))
        return hd_convert(l->f, bits, type);
    return hd_reinterpret(l->f, hd_convert(l->f, bits, hd_scalar_of('u', hd_scalars[type].size)), type);
}

static hd_inst *value_of(hd_lowering *l, hd_builtin_call call)
{
    return hd_need_number(l, call.args[1],
                          hd_format(l->arena, "the value given to %s()", call.builtin->name));
}

static hd_value lower_match(hd_lowering *l, hd_builtin_call call)
{
    hd_inst *mask = mask_of(l, call), *bits = as_word(l, value_of(l, call));
    hd_value lanes = hd_number(l, emit(l, call.builtin->op, HD_I32, (hd_inst *[]){mask, bits}));
    if (call.builtin->op == HD_OP_MATCH_ANY)
        return lanes;
    return hd_compound(l, HD_TUPLE, 2, (hd_value[]){lanes, hd_number(l, hd_truth(l, lanes))});
}

static hd_value lower_shuffle(hd_lowering *l, hd_builtin_call call)
{
    hd_value given = hd_present(l, call.args[1]);
    if (given.type->kind != HD_COMPLEX && !hd_is_time(given.type))
        given = hd_number(l, value_of(l, call));
    hd_inst *mask = mask_of(l, call), *lane = word(l, call, 2, "the last argument");
    hd_value taken = {given.type, HD_NEW(l->arena, hd_inst *, given.type->part_count)};
    for (int i = 0; i < given.type->part_count; i++) {
        hd_inst *bits = as_word(l, given.parts[i]);
        bits = emit(l, call.builtin->op, bits->type, (hd_inst *[]){mask, bits, lane});
        taken.parts[i] = from_word(l, bits, given.parts[i]->type);
    }
    return taken;
}

/* clang-format off */
#define ROW(name, count, how, id, ...) \
    {"cuda." name, count, count, .lower = (how), .op = HD_OP_##id, .keywords = {__VA_ARGS__}}
/* clang-format on */

const hd_builtin hd_thread_builtins[] = {
    ROW("syncthreads", 0, lower_action, BARRIER, NULL),
    ROW("syncthreads_count", 1, lower_count, BARRIER_COUNT, "predicate"),
    ROW("syncthreads_and", 1, lower_all_or_any, AND, "predicate"),
    ROW("syncthreads_or", 1, lower_all_or_any, OR, "predicate"),
    ROW("threadfence_block", 0, lower_action, FENCE_BLOCK, NULL),
    ROW("threadfence", 0, lower_action, FENCE, NULL),
    ROW("threadfence_system", 0, lower_action, FENCE_SYSTEM, NULL),
    ROW("nanosleep", 1, lower_sleep, SLEEP, "ns"),
    ROW("cg.this_grid", 0, lower_this_grid, THIS_GRID, NULL),
    ROW("cg.GridGroup.sync", 0, lower_action, GRID_BARRIER, NULL),

    {"cuda.warpsize", HD_NOT_CALLED, HD_NOT_CALLED, .lower = lower_warp_size},
    {"cuda.laneid", HD_NOT_CALLED, HD_NOT_CALLED, .lower = lower_lane},
    {"cuda.lanemask_lt", 0, 0, .lower = lower_lanes_below},
    {"cuda.activemask", 0, 0, .lower = lower_active_lanes},
    {"cuda.syncwarp", 0, 1, .lower = lower_warp_barrier, .keywords = {"mask"}},
    ROW("ballot_sync", 2, lower_vote, BALLOT, "mask", "predicate"),
    ROW("all_sync", 2, lower_vote, VOTE_ALL, "mask", "predicate"),
    ROW("any_sync", 2, lower_vote, VOTE_ANY, "mask", "predicate"),
    ROW("eq_sync", 2, lower_vote, VOTE_EQUAL, "mask", "predicate"),
    ROW("match_any_sync", 2, lower_match, MATCH_ANY, "mask", "value"),
    ROW("match_all_sync", 2, lower_match, MATCH_ALL, "mask", "value"),
    ROW("shfl_sync", 3, lower_shuffle, SHUFFLE, "mask", "value", "src_lane"),
    ROW("shfl_up_sync", 3, lower_shuffle, SHUFFLE_UP, "mask", "value", "delta"),
    ROW("shfl_down_sync", 3, lower_shuffle, SHUFFLE_DOWN, "mask", "value", "delta"),
    ROW("shfl_xor_sync", 3, lower_shuffle, SHUFFLE_XOR, "mask", "value", "lane_mask"),
    {0},
};
