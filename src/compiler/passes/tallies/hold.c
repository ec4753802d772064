/* Gathers in a register what a loop's atomics do to one element, and does one atomic after the loop.
 *
 *     for k in range(n):                           sum = 0
 *         atomic.add(out, i, a[i, k])      ->      for k in range(n):
 *                                                      sum += a[i, k]
 *                                                  if sum != 0:
 *                                                      atomic.add(out, i, sum)
 *
 * The test is for a loop that never reaches its atomic, whose element then need not exist. This runs before
 * the layouts, which can do much more with a loop that writes nothing.
 */
#include "compiler/passes/tallies/tallies.h"

enum { MOST_HELD = 16 }; /* each takes a register */

/* The outermost loop in which the update's element stays the same, or NULL. */
static const hd_ir_loop *find_steady_loop(const hd_inst *update)
{
    const hd_ir_loop *found = NULL;
    for (const hd_ir_loop *loop = update->block->loop;
         loop && hd_is_invariant(loop, hd_offset(update)) && hd_is_invariant(loop, hd_extent(update));
         loop = loop->parent)
        found = loop;
    return found;
}

static bool may_hold_any(const hd_function *f)
{
    bool any = false;
    HD_EACH_INST (inst, f) {
        if (hd_hands_over(inst)) /* a recursive call would start the same register again */
            return false;
        any |= hd_is_update(inst) && find_steady_loop(inst);
    }
    return any;
}

/* Gives each way out of the loop a block of its own. */
static void separate_exits(hd_function *f, const hd_ir_loop *loop)
{
    for (int id = loop->header->id; id <= loop->latch->id; id++) {
        hd_block *block = f->blocks.at[id];
        for (int side = 0; side < block->next_count; side++)
            if (!hd_in_loop(loop, block->next[side]) && block->next[side]->preds.count > 1)
                hd_split_edge(f, block, side);
    }
    hd_function_analyze(f);
}

/* Adds the atomics that it puts after the loop to `releases`. */
static void hold(hd_function *f, const hd_inst *update, hd_insts *releases)
{
    const hd_ir_loop *loop = find_steady_loop(update);
    hd_memory target = {hd_hoist(f, loop, hd_base(update)), hd_hoist(f, loop, hd_extent(update)),
                        update->type};
    hd_inst *offset = hd_hoist(f, loop, hd_offset(update));
    hd_insert_before(f, hd_terminator(loop->header->preds.at[HD_ENTERING]));
    hd_variable sum = hd_variable_new(f, hd_identity(f, update));
    hd_insert_before(f, update);
    hd_gather(f, update, sum, hd_stored(update));
    hd_exits exits = hd_find_exits(f, loop);
    HD_EACH (next, exits) {
        hd_insert_before(f, next->insts.at[0]);
        f->place = update->place;
        HD_PUSH(f->arena, *releases, hd_apply(f, update, target, offset, hd_get(f, sum)));
    }
    hd_remove(update);
}

static hd_inst *guard_release(hd_rewriter *r, const hd_inst *old)
{
    if (!((const bool *)r->rules.context)[old->id])
        return NULL;
    hd_inst release = hd_mapped_model(r, old);
    hd_block *nothing = hd_begin_if(r->to, hd_has_effect(r->to, old, hd_stored(&release)));
    hd_add(r->to, release);
    hd_end_if(r->to, hd_begin_else(r->to, nothing));
    return hd_stored(&release); /* which nothing uses */
}

hd_function *hd_hold_updates(hd_kernel_plan *plan)
{
    if (!may_hold_any(plan->f))
        return NULL;
    hd_function *f = hd_editable(plan);
    plan->f = plan->own = f;
    hd_insts held = {0}, releases = {0};
    hd_tallies tallies = hd_find_tallies(plan, false);
    HD_EACH (tally, tallies)
        HD_EACH (update, tally.updates)
            if (held.count < MOST_HELD && find_steady_loop(update))
                HD_PUSH(plan->arena, held, update);
    if (!held.count)
        return NULL;
    HD_EACH (update, held)
        separate_exits(f, find_steady_loop(update));
    HD_EACH (update, held) {
        hd_remark_done(plan, update->place,
                       "the loop's atomics on one element of %s are combined in a register",
                       hd_array_name(plan, hd_base(update)));
        hold(f, update, &releases);
    }
    bool *is_release = HD_NEW(plan->arena, bool, f->inst_count);
    HD_EACH (release, releases)
        is_release[release->id] = true;
    plan->f = plan->own =
        hd_rewrite(plan->arena, f, (hd_rewrite_rules){guard_release, .context = is_release});
    hd_function *promoted = hd_promote_variables(plan);
    return promoted ? promoted : plan->own;
}
