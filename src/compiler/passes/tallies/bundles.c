/* A *bundle* is a thread's atomics on neighbouring items, such as the parts of a vector. A GPU's time for an
 * atomic goes by the sectors of memory that the warp reaches. So the lanes first trade their values, until
 * each instruction has the whole vectors of a few threads, in place of one part of every thread's.
 *
 *     lane            0   1   2   3  ...             0   1   2   3  ...
 *     first atomic    a.x b.x c.x d.x        ->      a.x a.y a.z b.x
 *
 * A bundle also needs only one search for lanes that have the same element.
 */
#include "compiler/analysis/affine.h"
#include "compiler/passes/tallies/tallies.h"

/* How many items after the element of `a` that of `b` lies; or 0 if that is unknown. */
static int64_t distance_between(const hd_inst *a, const hd_inst *b)
{
    hd_affine first = hd_find_affine(hd_offset(a), NULL), second = hd_find_affine(hd_offset(b), NULL);
    return a->block == b->block && hd_have_same_terms(&first, &second) ? second.constant - first.constant : 0;
}

static const hd_inst *find_neighbour(const hd_combining *c, hd_insts updates, const hd_inst *update,
                                     int distance)
{
    HD_EACH (other, updates)
        if (!c->routes[other->id].bundle && distance_between(update, other) == distance)
            return other;
    return NULL;
}

int hd_form_bundles(hd_combining *c, hd_insts updates)
{
    int count = 0;
    HD_EACH (update, updates)
        while (!c->routes[update->id].bundle) {
            hd_bundle bundle = {.updates = {update}, .count = 1};
            for (const hd_inst *at = update; at; at = find_neighbour(c, updates, at, -1))
                bundle.updates[0] = at;
            while (bundle.count < HD_LONGEST_BUNDLE && (bundle.updates[bundle.count] = find_neighbour(
                                                            c, updates, bundle.updates[0], bundle.count)))
                bundle.count++;
            if (bundle.count == 1)
                break;
            hd_bundle *made = hd_copy(c->plan->arena, &bundle, sizeof bundle);
            for (int i = 0; i < bundle.count; i++)
                c->routes[bundle.updates[i]->id].bundle = made;
            count++;
        }
    return count;
}

/* Only the lanes in `senders` have anything to hand in. */
static void send_traded(hd_function *f, const hd_bundle *b, hd_memory target, const hd_variable *values,
                        hd_inst *senders)
{
    hd_inst *lane = hd_unpinned(f, HD_OP_LANE, HD_I32, 0), *count = hd_i32(f, b->count);
    for (int round = 0; round < b->count; round++) {
        hd_inst *item = hd_exact(f, HD_OP_ADD, lane, hd_i32(f, round * HD_WARP));
        hd_inst *source = hd_divide_natural(f, HD_OP_FLOOR_DIVIDE, item, count);
        hd_inst *part = hd_divide_natural(f, HD_OP_MODULO, item, count), *value = NULL;
        for (int i = 0; i < b->count; i++) {
            hd_inst *own = hd_shuffle(f, HD_OP_SHUFFLE, hd_get(f, values[i]), source);
            value = i ? hd_select(f, hd_op2(f, HD_OP_EQUAL, part, hd_i32(f, i)), own, value) : own;
        }
        hd_inst *offset = hd_shuffle(f, HD_OP_SHUFFLE, b->offsets[0], source);
        hd_inst *bit = hd_op2(f, HD_OP_SHIFT_LEFT, hd_integer(f, HD_U32, 1), hd_convert(f, source, HD_U32));
        hd_block *idle = hd_begin_if(
            f, hd_op2(f, HD_OP_NOT_EQUAL, hd_op2(f, HD_OP_AND, senders, bit), hd_integer(f, HD_U32, 0)));
        hd_apply(f, b->updates[0], target, hd_op2(f, HD_OP_ADD, offset, hd_convert(f, part, offset->type)),
                 value);
        hd_end_if(f, idle);
    }
}

void hd_send_bundle(hd_function *f, const hd_bundle *b, hd_memory target, bool may_have_runs)
{
    hd_block *partial = hd_block_new(f);
    hd_variable senders = hd_variable_new(f, hd_require_whole_warp(f, partial)), values[HD_LONGEST_BUNDLE];
    for (int i = 0; i < b->count; i++)
        values[i] = hd_variable_new(f, b->values[i]);
    if (may_have_runs) {
        hd_block *no_runs = hd_block_new(f);
        hd_runs runs = hd_require_runs(f, b->offsets[0], false, no_runs);
        hd_set(f, senders, hd_lanes_where(f, hd_combine_runs(f, b->updates[0], runs, values, b->count)));
        hd_end_if(f, no_runs);
    }
    send_traded(f, b, target, values, hd_get(f, senders));
    hd_block *after = hd_begin_else(f, partial);
    for (int i = 0; i < b->count; i++)
        hd_apply(f, b->updates[i], target, b->offsets[i], b->values[i]);
    hd_end_if(f, after);
}
