/* The code with which a real block starts its tallies, and that with which it hands them in.
 *
 *     sum = 0; table[:] = 0
 *     ...
 *     atomic.add(total, 0, the sum over the block of `sum`)
 *     for k in range(thread, bins, threads):
 *         atomic.add(counts, k, the sum over the copies of table[k])
 *
 * A tally that is still the identity is not handed in. So no element is touched that no thread has reached.
 */
#include "compiler/passes/tallies/tallies.h"

/* With teams, a real block is one row of threads. */
static hd_inst *thread_number(const hd_combining *c)
{
    const int *block = c->plan->assumed->block;
    hd_inst *number = hd_i32(c->f, 0);
    if (c->threads != hd_block_threads(c->plan->assumed))
        return hd_real_index(c->f, HD_OP_THREAD_INDEX, 0);
    for (int along = 2; along >= 0; along--)
        if (block[along] > 1)
            number = hd_scaled(c->f, number, block[along], hd_real_index(c->f, HD_OP_THREAD_INDEX, along));
    return number;
}

static hd_inst *modulo(hd_function *f, hd_inst *value, int divisor)
{
    return hd_divide_natural(f, HD_OP_MODULO, value, hd_i32(f, divisor));
}

static hd_inst *quotient(hd_function *f, hd_inst *value, int divisor)
{
    return hd_divide_natural(f, HD_OP_FLOOR_DIVIDE, value, hd_i32(f, divisor));
}

/* A block runs these loops once, so unrolling them would only lengthen the compilation. */
static void end_rolled(hd_function *f, hd_for loop)
{
    hd_end_for(f, loop);
    loop.counter->args[HD_RETURNING]->rare = true;
}

/* Opens a loop in which the block's threads share out `count` items. */
static hd_for begin_sharing(const hd_combining *c, int count)
{
    return hd_begin_for(c->f, c->thread, hd_i32(c->f, count), hd_i32(c->f, c->threads));
}

static hd_memory reserve(const hd_combining *c, hd_scalar type, int count)
{
    hd_function *f = c->f;
    if (!c->dynamic)
        return hd_shared_memory(f, type, count);
    uint32_t *taken = &c->plan->mapping.shared_bytes;
    hd_inst *args[] = {hd_unpinned(f, HD_OP_DYNAMIC_SHARED, HD_PTR, 0), hd_i32(f, (int)*taken),
                       hd_integer(f, HD_I64, INT32_MAX), hd_integer(f, HD_I64, 1)};
    *taken += (uint32_t)(count * hd_scalars[type].size + HD_WIDEST_ACCESS - 1) & -(uint32_t)HD_WIDEST_ACCESS;
    return (hd_memory){
        hd_add(f, (hd_inst){.op = HD_OP_ADDRESS, .type = HD_PTR, .count = HD_COUNT(args), .args = args}),
        hd_integer(f, HD_I64, count), type};
}

static void clear_table(const hd_combining *c, hd_table *table)
{
    hd_function *f = c->f;
    int cells = table->bins * table->copies, lanes = hd_interleaved(table);
    table->memory = reserve(c, table->cell, cells);
    if (table->hashed)
        table->owners = reserve(c, HD_I32, cells);
    hd_inst *copy = modulo(f, c->thread, table->copies);
    table->start = hd_scaled(f, quotient(f, copy, lanes), table->bins * lanes, modulo(f, copy, lanes));
    hd_for each = begin_sharing(c, cells);
    hd_store_item(f, table->memory, each.counter, hd_convert(f, hd_identity(f, table->update), table->cell));
    if (table->hashed)
        hd_store_item(f, table->owners, each.counter, hd_i32(f, HD_UNCLAIMED));
    end_rolled(f, each);
}

void hd_clear_tallies(hd_combining *c)
{
    c->thread = c->totals.count || c->tables.count ? thread_number(c) : NULL;
    HD_EACH (total, c->totals)
        total->value = hd_variable_new(c->f, hd_identity(c->f, total->update));
    HD_EACH (table, c->tables)
        clear_table(c, table);
    if (c->tables.count)
        hd_barrier(c->f);
}

static void hand_in(const hd_combining *c, const hd_inst *update, hd_inst *offset, hd_inst *value)
{
    hd_function *f = c->f;
    hd_block *after = hd_begin_if(f, hd_has_effect(f, update, value));
    offset = offset ? offset : hd_launch_value(c, hd_offset(update));
    hd_memory target = hd_target_of(c, update);
    f->place = update->place;
    hd_apply(f, update, target, offset, value);
    hd_end_if(f, after);
}

/* Combines `count` items that lie `spacing` apart. Thread after thread starts `turn` further round them. */
static hd_inst *combine_items(const hd_combining *c, const hd_inst *update, hd_memory memory, hd_inst *first,
                              int count, int spacing, hd_inst *turn)
{
    hd_function *f = c->f;
    hd_variable sum = hd_variable_new(f, hd_identity(f, update));
    hd_for each = hd_begin_for(f, hd_i32(f, 0), hd_i32(f, count), hd_i32(f, 1));
    hd_inst *nth = turn ? modulo(f, hd_exact(f, HD_OP_ADD, each.counter, turn), count) : each.counter;
    hd_inst *item = hd_convert(f, hd_load_item(f, memory, hd_scaled(f, nth, spacing, first)), update->type);
    hd_set(f, sum, hd_combine(f, update, hd_get(f, sum), item));
    end_rolled(f, each);
    return hd_get(f, sum);
}

static hd_inst *is_first_lane(const hd_combining *c)
{
    return hd_op2(c->f, HD_OP_EQUAL, modulo(c->f, c->thread, HD_WARP), hd_i32(c->f, 0));
}

/* Does one atomic for the warp, if it has gathered anything. */
static void flush_warp(const hd_combining *c, const hd_total *total)
{
    hd_function *f = c->f;
    hd_inst *value = hd_get(f, total->value);
    hd_block *after = hd_begin_if(f, hd_any_lane(f, hd_has_effect(f, total->update, value)));
    hd_inst *share = hd_combine_lanes(f, total->update, value, HD_WARP);
    hd_require(f, is_first_lane(c), after);
    hand_in(c, total->update, NULL, share);
    hd_end_if(f, after);
}

/* Leaves each warp's share of the total in shared memory. */
static hd_memory post_total(const hd_combining *c, const hd_total *total)
{
    hd_function *f = c->f;
    hd_memory shares = hd_shared_memory(f, total->update->type, c->threads / HD_WARP);
    hd_inst *share = hd_combine_lanes(f, total->update, hd_get(f, total->value), HD_WARP);
    hd_block *after = hd_begin_if(f, is_first_lane(c));
    hd_store_item(f, shares, quotient(f, c->thread, HD_WARP), share);
    hd_end_if(f, after);
    return shares;
}

/* The totals are spread over the warps, which hand them in side by side. */
static void flush_total(const hd_combining *c, const hd_total *total, hd_memory shares, int number)
{
    hd_function *f = c->f;
    int warps = c->threads / HD_WARP, lanes = 1;
    while (lanes < warps)
        lanes *= 2;
    hd_block *other_warp =
        hd_begin_if(f, hd_op2(f, HD_OP_EQUAL, quotient(f, c->thread, HD_WARP), hd_i32(f, number % warps)));
    hd_inst *lane = modulo(f, c->thread, HD_WARP);
    hd_inst *share =
        hd_select(f, hd_op2(f, HD_OP_LESS, lane, hd_i32(f, warps)),
                  hd_load_item(f, shares, modulo(f, lane, warps)), hd_identity(f, total->update));
    hd_inst *whole = hd_combine_lanes(f, total->update, share, lanes);
    hd_require(f, is_first_lane(c), other_warp);
    hand_in(c, total->update, NULL, whole);
    hd_end_if(f, other_warp);
}

/* Combines all the warps' copies into the first warp's. */
static void fold_warps(const hd_combining *c, const hd_table *table)
{
    int cells = table->bins * HD_WARP;
    hd_for each = begin_sharing(c, cells);
    hd_store_item(
        c->f, table->memory, each.counter,
        combine_items(c, table->update, table->memory, each.counter, table->copies / HD_WARP, cells, NULL));
    end_rolled(c->f, each);
    hd_barrier(c->f);
}

/* Neighbouring lanes take neighbouring bins, so that their atomics share a cache line. Each starts at another
 * copy, so that they use different banks. */
static void flush_table(const hd_combining *c, const hd_table *table)
{
    hd_function *f = c->f;
    int lanes = hd_interleaved(table);
    if (table->copies > HD_WARP)
        fold_warps(c, table);
    hd_for each = begin_sharing(c, table->bins);
    hd_inst *first = hd_scaled(f, each.counter, lanes, hd_i32(f, 0));
    hd_inst *turn = quotient(f, c->thread, HD_WARP / lanes);
    hand_in(c, table->update, table->hashed ? hd_load_item(f, table->owners, each.counter) : each.counter,
            combine_items(c, table->update, table->memory, first, lanes, 1, turn));
    end_rolled(f, each);
}

void hd_flush_tallies(const hd_combining *c)
{
    hd_memory *shares = HD_NEW(c->plan->arena, hd_memory, c->totals.count);
    HD_EACH (total, c->totals)
        if (c->posts)
            shares[total_at] = post_total(c, total);
        else
            flush_warp(c, total);
    if (c->posts || c->tables.count)
        hd_barrier(c->f);
    for (int i = 0; c->posts && i < c->totals.count; i++)
        flush_total(c, c->totals.at[i], shares[i], i);
    HD_EACH (table, c->tables)
        flush_table(c, table);
}
