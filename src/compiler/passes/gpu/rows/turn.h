/* turn.h: one turn of a loop as straight-line code, sorted by which thread may run each part and when.
 *
 *     for k in range(lo, hi):                  fixed    scale = w[row]
 *         if a[k] > 0:                         early    k = lo + turn;  x = a[k];  p = x > 0;  y = x * scale
 *             total += a[k] * w[row]    ->     serial   total = total + y if p else total
 *         out[k] = total / n                   late     out[k] = total / n
 *
 * The code is the one block of a function of its own, which is never emitted. Its instructions are called
 * nodes. Branches have become selects, and each access has a guard. A value that comes from elsewhere is an
 * input: a phi with no operands. Its first `args` is still the kernel's value, for hd_estimate to follow.
 */
#ifndef HD_COMPILER_TURN_H
#define HD_COMPILER_TURN_H

#include "compiler/passes/gpu/layout.h"

typedef enum {
    HD_FIXED,  /* it is the same in every turn */
    HD_EARLY,  /* it needs nothing from earlier turns, so any thread may compute it at any time */
    HD_SERIAL, /* the row's owner computes it, turn after turn */
    HD_LATE    /* it needs serial values, but no later turn needs it */
} hd_stage;

/* What is known of a node. */
typedef struct {
    const hd_inst *old; /* for an input or an access: the kernel's instruction */
    hd_inst *guard;     /* for an access: it happens only if this is true */
    bool on_row;        /* it may differ between the user's threads */
    bool on_turn;       /* it may differ between turns */
    bool on_load;       /* it depends on a load in the loop */
    bool ordered;       /* it is a state, or an access that must keep its place among the owner's others */
    bool used;          /* an effect or a state depends on it */
    hd_stage stage;
} hd_node;

/* A value that one turn hands to the next. */
typedef struct {
    const hd_inst *phi; /* the kernel's, or NULL if the kernel has none for it */
    hd_inst *value, *start, *next;
    /* If the turns are spread: the op that joins two partial results. SELECT means that the state changes
     * whenever the state `leader` meets a better value, as the index of a maximum does. */
    hd_op join;
    int leader;
    /* For a leader: the comparison that finds a better value, and the state that has the turn of the last. */
    const hd_inst *test;
    int when;
    bool nan_wins; /* for a leader: a NaN is better than any number */
} hd_state;
typedef HD_LIST(hd_state) hd_states;

typedef struct {
    const hd_ir_loop *loop;
    hd_function *f;
    HD_LIST(hd_node *) nodes; /* by id; use hd_node_of */
    hd_inst *number;          /* the input that counts the turns from 0 */
    hd_states states;
    hd_states counters; /* the induction variables, which are functions of `number` */
    hd_insts effects;   /* the stores and the atomics, in their order */
    /* The number of turns that go all the way round, as an int32. It holds only if `valid` is true, and so
     * does all else here. Both are fixed. */
    hd_inst *trips, *valid;
    int64_t about_trips; /* an estimate, or 0 */
    int guarded_cost;    /* of the long operations that the kernel does in only some turns, and this in all */
} hd_turn;

/* Returns NULL unless the loop is innermost, and the number of its turns is known when it starts. */
hd_turn *hd_flatten_turn(const hd_kernel_plan *plan, const hd_ir_loop *loop);
hd_node *hd_node_of(hd_turn *t, const hd_inst *node);
hd_inst *hd_new_input(hd_turn *t, hd_scalar type, const hd_inst *old);
/* Makes `condition`, which is fixed, a part of `t->valid`. */
void hd_rely_on(hd_turn *t, hd_inst *condition);

/* strides.c: what an integer gains from one turn to the next, as a fixed node; or NULL if that may vary. If
 * `roughly`, this overlooks whatever clamps or wraps it. */
hd_inst *hd_stride_of(hd_turn *t, hd_inst *node, bool roughly);
/* The value in one turn of a node that has a stride. */
hd_inst *hd_in_turn(hd_turn *t, hd_inst *node, int number);
/* Lowers `t->trips` to the number of turns for which the comparison `test` gives `stays`, if it can. */
bool hd_limit_trips(const hd_assumptions *assumed, hd_turn *t, hd_inst *test, bool stays);

/* stages.c: sets each node's `stage` and `used`. Returns false if the accesses allow no order but theirs. */
bool hd_sort_into_stages(const hd_kernel_plan *plan, hd_turn *t);
/* joins.c: whether each state can be found from partial results over any subsets of the turns. If so, this
 * fills in how they are joined. */
bool hd_find_joins(hd_turn *t, bool fastmath);

/* A node's operands, and after them its guard if it has one. */
static inline int hd_need_count(hd_turn *t, const hd_inst *node)
{
    return node->count + (hd_node_of(t, node)->guard != NULL);
}

static inline hd_inst *hd_need(hd_turn *t, const hd_inst *node, int which)
{
    return which < node->count ? node->args[which] : hd_node_of(t, node)->guard;
}

static inline hd_stage hd_stage_of(hd_turn *t, const hd_inst *node)
{
    return hd_node_of(t, node)->stage;
}

static inline bool hd_is_exit(const hd_ir_loop *loop, const hd_block *block)
{
    return block->next_count == 2 && !(hd_in_loop(loop, block->next[0]) && hd_in_loop(loop, block->next[1]));
}

static inline bool hd_is_constant(const hd_inst *node, int64_t value)
{
    return node && hd_is_const(node) && node->number == value;
}

/* Whether it is a constant, by which neighbouring turns reach different items of one cache line. */
static inline bool hd_is_short_stride(const hd_inst *stride)
{
    enum { LONGEST = 4 };
    return stride && hd_is_const(stride) && stride->number && stride->number >= -LONGEST &&
           stride->number <= LONGEST;
}

#endif
