/* Rebuilds a GPU's thread so that each update follows its route.
 *
 *     atomic.add(total, 0, x)            ->      sum += x
 *     atomic.add(bins, k, 1)                     if k < 256:
 *                                                    atomic.add(table, 32 * k + lane, 1)
 *                                                else:
 *                                                    atomic.add(bins, k, 1)
 *
 * A table's size comes from an estimate, so an element that it lacks is updated in the array itself.
 */
#include "compiler/passes/tallies/tallies.h"

/* An update on its way. */
typedef struct {
    const hd_inst *update;
    hd_memory target;
    hd_inst *offset, *value;
} parcel;

typedef struct {
    hd_combining *c;
    hd_block_loop *loop; /* NULL if the grid stays as it is */
    HD_LIST(parcel) waiting;
} gathering;

hd_inst *hd_launch_value(const hd_combining *c, const hd_inst *value)
{
    hd_region_copy copy = {c->f, c->plan->f, 1, .rules = &(hd_copy_rules){0}};
    hd_start_copy(&copy);
    return hd_copy_slice(&copy, value, 0);
}

hd_memory hd_target_of(const hd_combining *c, const hd_inst *update)
{
    return (hd_memory){hd_launch_value(c, hd_base(update)), hd_launch_value(c, hd_extent(update)),
                       update->type};
}

/* Shared memory has no addition of 64 bits but a slow loop of swaps. So a cell has 32 bits, and whoever makes
 * it wrap around adds what was lost to the array. */
static void add_to_narrow_cell(hd_function *f, const hd_table *table, hd_inst *cell, parcel p)
{
    hd_scalar wide = p.value->type;
    hd_inst *low = hd_convert(f, p.value, HD_I32), *before = hd_apply(f, p.update, table->memory, cell, low);
    hd_inst *lost = hd_op2(f, HD_OP_SUBTRACT, hd_op2(f, HD_OP_ADD, hd_convert(f, before, wide), p.value),
                           hd_convert(f, hd_op2(f, HD_OP_ADD, before, low), wide));
    hd_block *kept = hd_begin_if(f, hd_has_effect(f, p.update, lost));
    hd_apply(f, p.update, p.target, p.offset, lost);
    hd_end_if(f, kept);
}

static void update_cell(const hd_combining *c, const hd_table *table, hd_inst *bin, parcel p)
{
    hd_function *f = c->f;
    hd_inst *cell = hd_scaled(f, hd_convert(f, bin, HD_I32), hd_interleaved(table), table->start);
    if (table->cell != p.update->type)
        add_to_narrow_cell(f, table, cell, p);
    else if (table->copies < c->threads)
        hd_apply(f, p.update, table->memory, cell, p.value);
    else
        hd_store_item(f, table->memory, cell,
                      hd_combine(f, p.update, hd_load_item(f, table->memory, cell), p.value));
}

/* Fibonacci hashing, which spreads offsets out whatever their stride is. */
static hd_inst *hashed_bin(hd_function *f, const hd_table *table, hd_inst *offset)
{
    hd_inst *mixed =
        hd_op2(f, HD_OP_MULTIPLY, hd_convert(f, offset, HD_U32), hd_integer(f, HD_U32, 0x9E3779B1));
    hd_inst *shift = hd_integer(f, HD_U32, 1 + __builtin_clz((unsigned)table->bins));
    return hd_convert(f, hd_op2(f, HD_OP_SHIFT_RIGHT, mixed, shift), HD_I32);
}

/* Gives whether `bin` belongs to the element at `offset`, and first claims it if it is free. */
static hd_inst *claim(hd_function *f, const hd_table *table, hd_inst *bin, hd_inst *offset)
{
    hd_inst *unclaimed = hd_i32(f, HD_UNCLAIMED), *claimant = hd_convert(f, offset, HD_I32);
    hd_inst *args[] = {table->owners.base, bin, table->owners.extent, unclaimed, claimant};
    hd_inst *before =
        hd_add(f, (hd_inst){.op = HD_OP_ATOMIC_CAS, .type = HD_I32, .count = HD_COUNT(args), .args = args});
    hd_inst *owner = hd_select(f, hd_op2(f, HD_OP_EQUAL, before, unclaimed), claimant, before);
    return hd_op2(f, HD_OP_EQUAL, hd_convert(f, owner, offset->type), offset);
}

static hd_inst *is_below(hd_function *f, hd_inst *offset, int bins)
{
    hd_scalar natural = hd_scalar_of('u', hd_scalars[offset->type].size);
    return hd_op2(f, HD_OP_LESS, hd_convert(f, offset, natural), hd_integer(f, natural, bins));
}

static void deliver(const hd_combining *c, parcel p)
{
    hd_function *f = c->f;
    const hd_table *table = c->routes[p.update->id].table;
    f->place = p.update->place;
    if (!table) {
        hd_apply(f, p.update, p.target, p.offset, p.value);
    } else if (table->covers) {
        update_cell(c, table, p.offset, p);
    } else {
        hd_inst *bin = table->hashed ? hashed_bin(f, table, p.offset) : p.offset;
        hd_block *outside =
            hd_begin_if(f, table->hashed ? claim(f, table, bin, p.offset) : is_below(f, bin, table->bins));
        update_cell(c, table, bin, p);
        hd_block *after = hd_begin_else(f, outside);
        hd_apply(f, p.update, p.target, p.offset, p.value);
        hd_end_if(f, after);
    }
}

/* Hands the values of lanes that agree to the first of them. Gives whether this lane still has one to
 * deliver. */
static hd_inst *pool_in_warp(hd_function *f, parcel *p, const hd_route *route)
{
    hd_variable value = hd_variable_new(f, p->value),
                leads = hd_variable_new(f, hd_integer(f, HD_BOOL, true));
    hd_block *after = hd_block_new(f);
    if (route->lanes) {
        hd_set(f, leads, hd_require_agreement(f, p->offset, route->lanes, after));
        hd_set(f, value, hd_combine_lanes(f, p->update, p->value, route->lanes));
    } else {
        hd_runs runs = hd_require_runs(f, p->offset, route->gaps, after);
        hd_set(f, leads, hd_combine_runs(f, p->update, runs, &value, 1));
    }
    hd_end_if(f, after);
    p->value = hd_get(f, value);
    return hd_get(f, leads);
}

/* A lane may go on to read the shared array, and must then find its own update there. So the lanes wait for
 * the one that does it, and that one for whatever they have stored before. */
static void update_shared_array(hd_function *f, parcel p, int lanes)
{
    hd_block *alone = hd_block_new(f);
    hd_inst *leads = hd_require_agreement(f, p.offset, lanes, alone);
    hd_inst *pooled = hd_combine_lanes(f, p.update, p.value, lanes);
    hd_warp_barrier(f);
    hd_block *follows = hd_begin_if(f, leads);
    hd_apply(f, p.update, p.target, p.offset, pooled);
    hd_end_if(f, follows);
    hd_warp_barrier(f);
    hd_block *after = hd_begin_else(f, alone);
    hd_apply(f, p.update, p.target, p.offset, p.value);
    hd_end_if(f, after);
}

static void send(const hd_combining *c, parcel p)
{
    hd_function *f = c->f;
    const hd_route *route = &c->routes[p.update->id];
    hd_block *after = route->lanes || route->runs ? hd_begin_if(f, pool_in_warp(f, &p, route)) : NULL;
    deliver(c, p);
    if (after)
        hd_end_if(f, after);
}

/* Atomics that go straight to their arrays are quickest with nothing between them. So if the first has no
 * runs, the others are not searched. */
static void send_waiting(gathering *g)
{
    const hd_combining *c = g->c;
    bool direct = g->waiting.count > 1;
    HD_EACH (p, g->waiting)
        direct &= c->routes[p.update->id].runs && !c->routes[p.update->id].table;
    hd_block *no_runs = direct ? hd_block_new(c->f) : NULL;
    if (direct)
        hd_require_runs(c->f, g->waiting.at[0].offset, c->routes[g->waiting.at[0].update->id].gaps, no_runs);
    HD_EACH (p, g->waiting)
        send(c, p);
    if (direct) {
        hd_block *after = hd_begin_else(c->f, no_runs);
        HD_EACH (p, g->waiting)
            deliver(c, p);
        hd_end_if(c->f, after);
    }
    g->waiting.count = 0;
}

static void add_to_bundle(hd_function *f, const hd_route *route, parcel p)
{
    hd_bundle *bundle = route->bundle;
    int part = 0;
    while (bundle->updates[part] != p.update)
        part++;
    bundle->offsets[part] = p.offset;
    bundle->values[part] = p.value;
    if (++bundle->arrived == bundle->count)
        hd_send_bundle(f, bundle, p.target, route->runs);
}

static void follow_route(gathering *g, parcel p)
{
    const hd_combining *c = g->c;
    const hd_route *route = &c->routes[p.update->id];
    if (route->brought)
        p.value = hd_combine(c->f, p.update, route->brought, p.value);
    if (route->total) {
        hd_gather(c->f, p.update, route->total->value, p.value);
    } else if (route->joins) {
        c->routes[route->joins->id].brought = p.value;
    } else if (route->bundle) {
        add_to_bundle(c->f, route, p);
    } else if (hd_is_shared(hd_origin(p.target.base))) {
        update_shared_array(c->f, p, route->lanes);
    } else {
        HD_PUSH(c->plan->arena, g->waiting, p);
        if (!route->waits)
            send_waiting(g);
    }
}

static hd_inst *replace(const hd_region_copy *copy, const hd_inst *old, int instance)
{
    gathering *g = copy->context;
    if (!g->c->routes[old->id].combined)
        return g->loop ? hd_in_block_loop(g->loop, old) : NULL;
    hd_memory target = {hd_copied(copy, hd_base(old), 0), hd_copied(copy, hd_extent(old), 0), old->type};
    hd_inst *value = hd_copied(copy, hd_stored(old), 0);
    follow_route(g, (parcel){old, target, hd_copied(copy, hd_offset(old), 0), value});
    return value; /* which nothing uses */
}

hd_function *hd_build_combining(hd_combining *c)
{
    hd_kernel_plan *plan = c->plan;
    hd_function *f = c->f = hd_begin_function(plan->arena, plan->f);
    hd_clear_tallies(c);
    gathering g = {c, .loop = c->blocks ? hd_begin_block_loop(plan, f, c->blocks, c->threads) : NULL};
    static const hd_copy_rules rules = {.replace = replace};
    hd_region_copy body = {f, plan->f, 1, hd_block_new(f), &rules, .context = &g};
    hd_start_copy(&body);
    hd_copy_whole(&body);
    hd_block_start(f, body.end);
    if (g.loop)
        hd_end_block_loop(plan, g.loop);
    hd_flush_tallies(c);
    return hd_end_function(f);
}
