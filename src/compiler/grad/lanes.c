/* The way back through barriers and shuffles. A barrier's adjoint is a barrier, and a shuffle's sends each
 * lane's adjoint back to the lane that the value came from. */
#include "compiler/grad/reverse.h"

static void any_barrier(hd_function *f)
{
    hd_add(f, (hd_inst){HD_OP_BARRIER, .type = HD_VOID});
}

void hd_catch_up_with_block(hd_reverser *r)
{
    if (!r->barriers_passed.base)
        return;
    hd_function *f = r->f;
    hd_memory most = hd_shared_memory(f, HD_I64, 1);
    hd_inst *passed = hd_get(f, r->barriers_passed), *first = hd_i32(f, 0);
    hd_block *others = hd_begin_if(f, hd_op2(f, HD_OP_EQUAL, hd_thread_in_block(f), first));
    hd_store_item(f, most, first, passed);
    hd_end_if(f, others);
    any_barrier(f);
    hd_inst *args[] = {most.base, first, most.extent, passed};
    hd_add(f, (hd_inst){HD_OP_ATOMIC_MAX, HD_I64, .count = HD_COUNT(args), .args = args});
    any_barrier(f);
    hd_for each = hd_begin_for(f, passed, hd_load_item(f, most, first), hd_integer(f, HD_I64, 1));
    any_barrier(f);
    hd_end_for(f, each);
}

void hd_reverse_meeting(hd_reverser *r, const hd_inst *old)
{
    if (!r->mirrors_barriers)
        return;
    if (hd_is_block_barrier(old))
        hd_add(r->f, (hd_inst){HD_OP_BARRIER, HD_VOID, .number = !r->survey->has_ragged_barriers});
    else if (old->op == HD_OP_GRID_BARRIER || old->op == HD_OP_WARP_BARRIER)
        hd_add(r->f, hd_copied_model(&r->copy, old, 0));
}

static hd_inst *u32(hd_function *f, uint32_t value)
{
    return hd_integer(f, HD_U32, value);
}

/* The lane at `distance` from `lane`, for a shuffle of this kind. It is 32 or more if there is none. */
static hd_inst *lane_at(hd_function *f, hd_op op, hd_inst *lane, hd_inst *distance)
{
    distance = hd_op2(f, HD_OP_AND, distance, u32(f, HD_WARP - 1));
    hd_op step = op == HD_OP_SHUFFLE_UP ? HD_OP_SUBTRACT : op == HD_OP_SHUFFLE_DOWN ? HD_OP_ADD : HD_OP_XOR;
    return op == HD_OP_SHUFFLE ? distance : hd_op2(f, step, lane, distance);
}

static hd_inst *is_among(hd_function *f, hd_inst *lane, hd_inst *lanes)
{
    return hd_convert(f, hd_op2(f, HD_OP_AND, hd_op2(f, HD_OP_SHIFT_RIGHT, lanes, lane), u32(f, 1)), HD_BOOL);
}

/* Any number of lanes may have read this one, so it asks each of them. */
static hd_inst *gather_from_readers(hd_function *f, hd_inst *lanes, hd_inst *lane, hd_inst *source,
                                    hd_inst *adjoint)
{
    hd_inst *zero = hd_real(f, adjoint->type, 0);
    hd_variable sum = hd_variable_new(f, zero);
    hd_for each = hd_begin_for(f, u32(f, 0), u32(f, HD_WARP), u32(f, 1));
    hd_block *absent = hd_begin_if(f, is_among(f, each.counter, lanes));
    hd_inst *read = hd_shuffle_among(f, lanes, HD_OP_SHUFFLE, source, each.counter);
    hd_inst *amount = hd_shuffle_among(f, lanes, HD_OP_SHUFFLE, adjoint, each.counter);
    amount = hd_select(f, hd_op2(f, HD_OP_EQUAL, read, lane), amount, zero);
    hd_set(f, sum, hd_op2(f, HD_OP_ADD, hd_get(f, sum), amount));
    hd_end_if(f, absent);
    hd_end_rolled_for(f, each);
    return hd_get(f, sum);
}

static hd_inst *send_back(const hd_reverser *r, const hd_inst *shuffle, hd_inst *adjoint)
{
    hd_function *f = r->f;
    hd_inst *args[] = {hd_forward(r, shuffle->args[0]), hd_integer(f, HD_BOOL, true)};
    hd_inst *lanes = hd_add(f, (hd_inst){HD_OP_BALLOT, HD_U32, .count = 2, .args = args});
    hd_inst *lane = hd_convert(f, hd_unpinned(f, HD_OP_LANE, HD_I32, 0), HD_U32),
            *zero = hd_real(f, adjoint->type, 0);
    hd_inst *distance = hd_forward(r, shuffle->args[2]), *source = lane_at(f, shuffle->op, lane, distance);
    hd_inst *has_source = hd_op2(f, HD_OP_LESS, source, u32(f, HD_WARP));
    if (shuffle->op == HD_OP_SHUFFLE || !hd_is_const(distance))
        return gather_from_readers(f, lanes, lane, hd_select(f, has_source, source, lane), adjoint);
    hd_op opposite = shuffle->op == HD_OP_SHUFFLE_UP     ? HD_OP_SHUFFLE_DOWN
                     : shuffle->op == HD_OP_SHUFFLE_DOWN ? HD_OP_SHUFFLE_UP
                                                         : HD_OP_SHUFFLE_XOR;
    hd_inst *is_read = is_among(f, lane_at(f, opposite, lane, distance), lanes);
    hd_inst *amount = hd_shuffle_among(f, lanes, opposite, adjoint, distance);
    return hd_op2(f, HD_OP_ADD, hd_select(f, is_read, amount, zero), hd_select(f, has_source, zero, adjoint));
}

static const hd_inst *unwidened(const hd_inst *bits)
{
    return bits->op == HD_OP_CONVERT && hd_is_integer(bits->args[0]->type) ? bits->args[0] : bits;
}

bool hd_reverse_shuffled(hd_reverser *r, const hd_inst *old, hd_inst *adjoint)
{
    const hd_inst *shuffle = old->op == HD_OP_REINTERPRET ? unwidened(old->args[0]) : old;
    const hd_inst *bits =
        hd_is_shuffle(shuffle) && shuffle->block == old->block ? unwidened(shuffle->args[1]) : NULL;
    if (!bits || bits->op != HD_OP_REINTERPRET || bits->args[0]->type != old->type)
        return false;
    r->may_be_unused[bits->args[0]->id] = true;
    hd_add_to_adjoint(r, bits->args[0], send_back(r, shuffle, adjoint), NULL);
    return true;
}
