/* tallies.h: what the files of the pass `tallies` share. tallies.c shows what the pass does. */
#ifndef HD_COMPILER_TALLIES_H
#define HD_COMPILER_TALLIES_H

#include "compiler/passes/gpu/persist.h"

/* operations.c: the algebra of the atomics that can be combined. An `update` is such an atomic. */

/* Whether `inst` is an atomic whose operation is associative and commutative, apart from rounding. */
bool hd_is_update(const hd_inst *inst);
/* The value that `update` may be given without changing any element. */
hd_inst *hd_identity(hd_function *f, const hd_inst *update);
/* The value with which one update does what two would, with `a` and with `b`. */
hd_inst *hd_combine(hd_function *f, const hd_inst *update, hd_inst *a, hd_inst *b);
/* Whether `value` is anything but the identity. */
hd_inst *hd_has_effect(hd_function *f, const hd_inst *update, hd_inst *value);
/* Combines `value` into `sum`. */
void hd_gather(hd_function *f, const hd_inst *update, hd_variable sum, hd_inst *value);
/* Does what `update` does, to another element and with another value. Gives the element's old value. */
hd_inst *hd_apply(hd_function *f, const hd_inst *update, hd_memory memory, hd_inst *offset, hd_inst *value);

/* find.c: which updates may be put off. */

/* All the updates through one base by one operation. Nothing in the launch looks at their elements, and their
 * results are unused, so they may be done in any order, and at any time until the launch ends. */
typedef struct {
    hd_insts updates;
    const hd_inst *first;
} hd_tally;
typedef HD_LIST(hd_tally) hd_tallies;

/* With `explain`, it remarks on each array that has updates but no tally. */
hd_tallies hd_find_tallies(hd_kernel_plan *plan, bool explain);
/* Whether two values that depend only on arguments are worked out in the same way. */
bool hd_are_alike(const hd_inst *a, const hd_inst *b);

/* routes.c and costs.c decide how a GPU is to combine the updates. The other files write that code. */

/* A total that each thread keeps in a register, for an element that all threads have in common. */
typedef struct {
    const hd_inst *update;
    hd_variable value;
} hd_total;

/* A block's own copies, in shared memory, of the first `bins` elements of an array. A thread uses the copy
 * `thread % copies`. Up to a warp's worth of copies are interleaved, so that its lanes use different banks.
 *
 * For a larger array the table is `hashed`: each bin belongs to the first element that claims it. An element
 * that many updates go to is likely to come early, and so to get one. */
typedef struct {
    const hd_inst *update;
    hd_scalar cell; /* int32 for a 64-bit sum of small numbers; else the array's type */
    int bins, copies;
    bool covers;  /* every offset is known to be below `bins` */
    bool partial; /* the array probably has many more elements */
    bool hashed;
    double updates; /* an estimate, for the whole launch */
    hd_memory memory;
    hd_memory owners; /* if it is hashed: each bin's offset as an int32, or HD_UNCLAIMED */
    hd_inst *start;   /* where this thread's copy has its first bin */
} hd_table;
#define HD_UNCLAIMED INT32_MIN

/* Updates of one block whose elements follow each other in memory; see bundles.c. */
enum { HD_LONGEST_BUNDLE = 4 };
typedef struct {
    const hd_inst *updates[HD_LONGEST_BUNDLE];
    int count, arrived;
    hd_inst *offsets[HD_LONGEST_BUNDLE], *values[HD_LONGEST_BUNDLE]; /* in the new code */
} hd_bundle;

/* The stages that one update's value goes through, in this order. Each may be missing. */
typedef struct {
    bool combined;        /* the update has any stage at all */
    hd_total *total;      /* if set, there is no other stage */
    const hd_inst *joins; /* a later update of the same element, which takes this one's value along */
    int lanes;            /* if not 0, groups of this many lanes probably have one element in common */
    bool runs;            /* else, neighbouring lanes may have one */
    bool gaps;            /* some lanes are likely to be missing */
    hd_table *table;
    hd_bundle *bundle; /* if set, there is no table */
    bool waits; /* until a later update of its block is done, so that the loads between are not held up */
    hd_inst *brought; /* by the updates that join this one */
} hd_route;

typedef struct {
    hd_kernel_plan *plan;
    hd_route *routes; /* by id */
    HD_LIST(hd_total *) totals;
    HD_LIST(hd_table *) tables;
    bool posts;   /* the warps combine their totals through shared memory, and do not each hand theirs in */
    bool dynamic; /* the tables are too large for static shared memory */
    int threads;  /* in a real block */
    int blocks;   /* of the persistent grid, or 0 if the grid stays as it is */

    hd_function *f;  /* the new code */
    hd_inst *thread; /* its number in the real block */
} hd_combining;

/* routes.c: fills in the decisions. Returns whether any update is to be combined. */
bool hd_choose_routes(hd_combining *c, hd_tallies tallies);
/* costs.c: whether several of the present blocks may run side by side in one real block. */
bool hd_may_form_teams(const hd_kernel_plan *plan);
/* costs.c: whether threads work for so long that each warp can afford an atomic for each tally. */
bool hd_has_long_threads(const hd_kernel_plan *plan, int tallies);
/* costs.c: whether shared memory has room for the warps to combine the totals. */
bool hd_has_room_for_totals(const hd_combining *c);
/* costs.c: gives a table for those of the tally's updates that are `scattered`, or NULL if none would pay.
 * Those that are `coalesced` are much cheaper as they are. */
hd_table *hd_propose_table(const hd_combining *c, hd_insts scattered, const hd_inst_ranges *ranges,
                           bool coalesced);
/* costs.c: gives a hashed table for updates whose offsets come from memory, or NULL if none would pay. */
hd_table *hd_propose_hashed_table(const hd_combining *c, hd_insts scattered, const hd_inst_ranges *ranges);
/* costs.c: chooses the threads, the blocks and each table's copies. */
void hd_choose_sizes(hd_combining *c);

/* meetings.c: a barrier or a warp operation that some of the threads that it waits for may miss, or NULL. */
const hd_inst *hd_find_partial_meeting(const hd_kernel_plan *plan);

/* bundles.c: gives a bundle to those of the updates that have neighbours. Returns the number of bundles. */
int hd_form_bundles(hd_combining *c, hd_insts updates);
void hd_send_bundle(hd_function *f, const hd_bundle *bundle, hd_memory target, bool may_have_runs);

/* warps.c: goes on only if the whole warp is here, and else to `otherwise`. Gives the mask of all lanes. */
hd_inst *hd_require_whole_warp(hd_function *f, hd_block *otherwise);
/* The whole warp must take part in these three. The last combines over each group of `lanes`. */
hd_inst *hd_lanes_where(hd_function *f, hd_inst *condition);
hd_inst *hd_any_lane(hd_function *f, hd_inst *condition);
hd_inst *hd_combine_lanes(hd_function *f, const hd_inst *update, hd_inst *value, int lanes);
/* Goes on only if the whole warp is here and each group of `lanes` has one offset, and else to `otherwise`.
 * Gives whether this lane is the first of its group. */
hd_inst *hd_require_agreement(hd_function *f, hd_inst *offset, int lanes, hd_block *otherwise);

/* The runs of neighbouring lanes that have one offset. */
typedef struct {
    hd_inst *active, *linked; /* masks of the lanes that are here, and of those whose run goes on */
    hd_inst *link;            /* the next lane of this one's run, or -1 */
} hd_runs;
/* Goes on only if runs are worth combining, and else to `otherwise`. Without `gaps`, the whole warp must be
 * here. */
hd_runs hd_require_runs(hd_function *f, hd_inst *offset, bool gaps, hd_block *otherwise);
/* Gives whether this lane is the first of its run. If so, each value becomes that of the whole run. */
hd_inst *hd_combine_runs(hd_function *f, const hd_inst *update, hd_runs runs, const hd_variable *values,
                         int count);

/* gather.c: returns the new code of a real thread. */
hd_function *hd_build_combining(hd_combining *c);
/* Works out anew, in the open block, a value that depends only on arguments. */
hd_inst *hd_launch_value(const hd_combining *c, const hd_inst *value);
/* The memory that the update of a tally reaches into. */
hd_memory hd_target_of(const hd_combining *c, const hd_inst *update);

/* flush.c: the code with which a real block starts, and that with which it ends. */
void hd_clear_tallies(hd_combining *c);
void hd_flush_tallies(const hd_combining *c);

static inline int hd_interleaved(const hd_table *table)
{
    return table->copies < HD_WARP ? table->copies : HD_WARP;
}

/* Shared memory does the operations on 32-bit integers itself. Any other is a loop that starts again whenever
 * another thread gets in between. */
static inline bool hd_is_native(hd_scalar type)
{
    return hd_is_integer(type) && hd_scalars[type].size == 4;
}

static inline int hd_table_bytes(const hd_table *table)
{
    return table->bins *
           (table->copies * hd_scalars[table->cell].size + table->hashed * hd_scalars[HD_I32].size);
}

#endif
