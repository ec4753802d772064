/* Decides how each update is combined on a GPU, by how its element varies. With i, j = cuda.grid(2):
 *
 *     atomic.add(total, 0, x)           It never varies: a register, and one atomic for each block.
 *     atomic.add(bins, key[i], x)       It may be any of a few: a table in shared memory.
 *     atomic.add(rows, j, x)            It is the same across a warp: shuffles, and one atomic for the warp.
 *     atomic.add(vast, key[i], x)       It may be any of many: one atomic for each run of lanes that agree,
 *                                       and a table for the busiest elements.
 *
 * Totals and tables need a launch that is large enough for its shape to be known.
 */
#include "compiler/analysis/variation.h"
#include "compiler/passes/tallies/tallies.h"

enum {
    MOST_TOTALS = 24,   /* each takes a register, and its own shuffles at the end */
    MOST_SEARCHES = 16, /* for runs in one tally, since each is long code */
    MOST_BUNDLED = 64,  /* updates in one tally, for the same reason */
    AMPLE_COPIES = 8,   /* with so many, a run contends less than the search for it costs */
    FEWEST_LANES = 8    /* fewer do not repay the test of whether they agree */
};

typedef struct {
    hd_combining *c;
    const hd_variation *across; /* between neighbouring lanes */
    const hd_inst_ranges *ranges;
    bool may_end_together; /* all of a block's threads can meet once they have done their work */
    bool may_shuffle;
    bool wants_totals; /* else an element that all threads have in common is combined only within a warp */
} routing;

/* Whether a thread may stop in a way that nothing can follow. */
static bool may_break_off(const hd_function *f)
{
    HD_EACH_INST (inst, f)
        if (inst->op == HD_OP_RAISE || hd_hands_over(inst))
            return true;
    return false;
}

static bool has_meetings(const hd_function *f)
{
    HD_EACH_INST (inst, f)
        if (hd_has(inst, HD_YIELDS))
            return true;
    return false;
}

/* The meetings that a layout has added are complete by design. */
static bool may_end_together(const hd_kernel_plan *plan)
{
    if (!plan->assumed->size || may_break_off(plan->f))
        return false;
    if (hd_block_threads(plan->assumed) % HD_WARP && !hd_may_form_teams(plan))
        return false;
    return !has_meetings(plan->program->body) || !hd_find_partial_meeting(plan);
}

static hd_total *total_for(hd_combining *c, const hd_inst *update)
{
    HD_EACH (total, c->totals)
        if (hd_are_alike(hd_base(total->update), hd_base(update)) && total->update->op == update->op &&
            hd_are_alike(hd_offset(total->update), hd_offset(update)))
            return total;
    if (c->totals.count == MOST_TOTALS)
        return NULL;
    HD_PUSH(c->plan->arena, c->totals,
            hd_copy(c->plan->arena, &(hd_total){.update = update}, sizeof(hd_total)));
    return c->totals.at[c->totals.count - 1];
}

/* The next of `updates` that surely follows the one at `index`, and has the same element; or NULL. */
static const hd_inst *find_follower(hd_insts updates, int index)
{
    const hd_inst *update = updates.at[index];
    for (int i = index + 1; i < updates.count && updates.at[i]->block == update->block; i++)
        if (hd_offset(updates.at[i]) == hd_offset(update))
            return updates.at[i];
    return NULL;
}

/* Which of a warp's lanes are likely to run a block. */
typedef enum {
    MOST_LANES,
    SOME_LANES, /* it lies under a test of data */
    FEW_LANES   /* or under one such as `lane == 0` */
} turnout;

static turnout find_turnout(const routing *r, const hd_block *block)
{
    turnout found = MOST_LANES;
    for (; block->preds.count; block = block->dominator) {
        const hd_block *from = block->preds.at[0];
        if (block->preds.count != 1 || from->next_count != 2)
            continue;
        const hd_inst *test = hd_condition(hd_terminator(from));
        hd_variation v = r->across[test->id];
        if (v.varies && v.on_data)
            found = SOME_LANES;
        else if (v.varies && test->op == (from->next[0] == block ? HD_OP_EQUAL : HD_OP_NOT_EQUAL) &&
                 test->args[0]->type != HD_BOOL)
            return FEW_LANES;
    }
    return found;
}

/* The size of the groups of lanes that can be expected to be all there, and to have one element; or 0. */
static int lanes_that_agree(const routing *r, const hd_inst *update)
{
    int row = r->c->plan->assumed->block[0] | HD_WARP, lanes = row & -row;
    hd_variation v = r->across[hd_offset(update)->id];
    return r->may_shuffle && !v.varies && lanes >= FEWEST_LANES &&
                   find_turnout(r, update->block) == MOST_LANES
               ? lanes
               : 0;
}

/* In a small launch, a search among irregular offsets would save less than it takes to compile. Those that a
 * layout in tiles has made are each thread's own. */
static bool may_have_runs(const routing *r, const hd_inst *update)
{
    const hd_kernel_plan *plan = r->c->plan;
    hd_variation v = r->across[hd_offset(update)->id];
    bool likely = hd_has_stride(v, 0) ||
                  (plan->assumed->size && v.kind == HD_NO_STRIDE && (v.on_data || !has_meetings(plan->f)));
    /* In a loop, equal keys are more often a thread's own than its neighbours'. */
    likely &= !update->block->loop || !v.on_data || r->c->routes[update->id].table;
    return r->may_shuffle && likely && find_turnout(r, update->block) != FEW_LANES;
}

static hd_table *table_for(const routing *r, hd_insts scattered)
{
    bool coalesced = true, keyed = scattered.count <= MOST_SEARCHES;
    HD_EACH (update, scattered) {
        hd_variation v = r->across[hd_offset(update)->id];
        coalesced &= hd_has_stride(v, 1);
        keyed &= v.on_data && v.kind == HD_NO_STRIDE;
    }
    hd_table *table = hd_propose_table(r->c, scattered, r->ranges, coalesced);
    table = !table && keyed ? hd_propose_hashed_table(r->c, scattered, r->ranges) : table;
    if (table)
        HD_PUSH(r->c->plan->arena, r->c->tables, table);
    return table;
}

/* It does so within a warp, for 32-bit integers at an address that it sees to be the same. */
static bool is_combined_by_ptxas(const routing *r, const hd_inst *update)
{
    return !r->wants_totals && hd_is_native(update->type) && hd_depends_only_on_arguments(hd_offset(update));
}

/* Lanes trade values only while the whole warp is there, and gain nothing if they have neighbouring items
 * already. */
static int form_bundles(const routing *r, hd_insts scattered)
{
    hd_insts apart = {0};
    HD_EACH (update, scattered) {
        hd_variation v = r->across[hd_offset(update)->id];
        if (v.varies && !hd_has_stride(v, 0) && !hd_has_stride(v, 1) &&
            find_turnout(r, update->block) == MOST_LANES)
            HD_PUSH(r->c->plan->arena, apart, update);
    }
    return r->may_shuffle && r->c->plan->assumed->size && apart.count <= MOST_BUNDLED
               ? hd_form_bundles(r->c, apart)
               : 0;
}

static void route_tally(const routing *r, hd_tally tally)
{
    hd_combining *c = r->c;
    hd_insts scattered = {0};
    bool common = true;
    HD_EACH (update, tally.updates) {
        hd_route *route = &c->routes[update->id];
        route->joins = route->total ? NULL : find_follower(tally.updates, update_at);
        if (route->joins)
            c->routes[route->joins->id].combined = true;
        else if (!route->total && !is_combined_by_ptxas(r, update))
            HD_PUSH(c->plan->arena, scattered, update);
        common &= hd_depends_only_on_arguments(hd_offset(update));
    }
    bool wants_table = common ? r->wants_totals : r->may_end_together;
    hd_table *table = wants_table && scattered.count ? table_for(r, scattered) : NULL;
    int bundles = table ? 0 : form_bundles(r, scattered);
    HD_EACH (update, scattered) {
        hd_route *route = &c->routes[update->id];
        int searches = route->bundle ? bundles : scattered.count;
        route->table = table;
        route->lanes = c->plan->assumed->size ? lanes_that_agree(r, update) : 0;
        route->runs = !route->lanes && searches <= MOST_SEARCHES && may_have_runs(r, update);
        route->gaps = find_turnout(r, update->block) == SOME_LANES;
    }
}

/* The smaller an array is, the more its atomics contend. So those get shared memory first. */
static void sort_by_size(const hd_assumptions *assumed, hd_tallies tallies)
{
    HD_EACH (tally, tallies) {
        int at = tally_at;
        uint64_t size = (uint64_t)hd_estimate(assumed, hd_extent(tally.first));
        for (; at && (uint64_t)hd_estimate(assumed, hd_extent(tallies.at[at - 1].first)) > size; at--)
            tallies.at[at] = tallies.at[at - 1];
        tallies.at[at] = tally;
    }
}

/* The block will look at a shared array, so its updates cannot wait. But a warp's may be done as one. */
static void route_shared_updates(const routing *r)
{
    const hd_function *f = r->c->plan->f;
    const int *uses = hd_count_uses(r->c->plan->arena, f);
    HD_EACH_INST (inst, f)
        if (hd_is_update(inst) && !uses[inst->id] && hd_is_shared(hd_origin(hd_base(inst))))
            r->c->routes[inst->id].lanes = lanes_that_agree(r, inst);
}

/* A shuffle would change what the kernel sees of which lanes are active, or which of them have written. */
static bool may_shuffle(const hd_function *f)
{
    HD_EACH_INST (inst, f)
        if (inst->op == HD_OP_ACTIVE_LANES || inst->op == HD_OP_POLL || hd_hands_over(inst) ||
            (inst->op >= HD_OP_FENCE_BLOCK && inst->op <= HD_OP_FENCE_SYSTEM))
            return false;
    return true;
}

/* Lanes do not contend if each has its own copy, and contend little in a native operation. */
static void drop_needless_pooling(hd_route *route)
{
    const hd_table *table = route->table;
    if (table && table->copies >= HD_WARP)
        route->lanes = 0;
    if (table && (table->copies >= AMPLE_COPIES || (hd_is_native(table->cell) && !table->partial)))
        route->runs = false;
}

static void remark_on(hd_combining *c, const hd_inst *update)
{
    const hd_route *route = &c->routes[update->id];
    const char *name = hd_array_name(c->plan, hd_base(update));
    if (route->total)
        hd_remark_done(c->plan, update->place,
                       "the atomics on %s are combined in registers, and handed in at the end", name);
    if (route->joins)
        hd_remark_done(c->plan, update->place,
                       "a thread's atomics on one element of %s are combined into one", name);
    if (route->lanes || route->runs)
        hd_remark_done(c->plan, update->place, "a warp's atomics on one element of %s are combined into one",
                       name);
    if (route->bundle)
        hd_remark_done(c->plan, update->place,
                       "a warp's atomics on the parts of a vector in %s are done side by side", name);
    if (route->table)
        hd_remark_done(c->plan, update->place, "each block updates its own copy of %s%s in shared memory",
                       route->table->hashed ? "the busiest elements of " : "", name);
}

bool hd_choose_routes(hd_combining *c, hd_tallies tallies)
{
    hd_kernel_plan *plan = c->plan;
    const hd_function *f = plan->f;
    routing r = {c,
                 hd_vary_in_block(plan->arena, f, 0, (hd_insts){0}),
                 tallies.count && plan->assumed->size ? hd_find_ranges(plan->arena, f, plan->assumed) : NULL,
                 tallies.count && may_end_together(plan),
                 may_shuffle(f),
                 false};
    r.wants_totals = r.may_end_together && !hd_has_long_threads(plan, tallies.count);
    c->routes = HD_NEW(plan->arena, hd_route, f->inst_count);
    HD_EACH (tally, tallies) /* first, since the tables may take all the shared memory that is left */
        HD_EACH (update, tally.updates)
            if (r.wants_totals && hd_depends_only_on_arguments(hd_offset(update)))
                c->routes[update->id].total = total_for(c, update);
    c->posts = c->totals.count && hd_has_room_for_totals(c);
    if (r.may_end_together)
        sort_by_size(plan->assumed, tallies);
    HD_EACH (tally, tallies)
        route_tally(&r, tally);
    if (plan->assumed->size)
        route_shared_updates(&r);
    hd_choose_sizes(c);
    bool any = false;
    hd_inst *pooled = NULL;
    HD_EACH_INST (inst, f) {
        hd_route *route = &c->routes[inst->id];
        drop_needless_pooling(route);
        bool is_pooled = route->runs && !route->bundle;
        if (is_pooled && pooled && pooled->block == inst->block)
            c->routes[pooled->id].waits = true;
        pooled = is_pooled ? inst : pooled;
        route->combined |=
            route->total || route->joins || route->lanes || route->runs || route->table || route->bundle;
        if (route->combined)
            remark_on(c, inst);
        any |= route->combined;
    }
    return any;
}
