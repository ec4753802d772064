/* merge.h: the parts of coarsening across barriers. merge.c says what that is.
 *
 *     predicate.c    turns the kernel's branches into guards, which gives a list of steps
 *     joins.c        joins the stores that choose between values for one item
 *     axes.c         finds the axes on which each value depends
 *     hazards.c      finds whether barriers and races allow threads to be regrouped
 *     forward.c      finds the shared loads that a real thread can answer from its own registers
 *     costs.c        estimates the time that a grouping takes
 *     lockstep.c     builds the real thread's code
 */
#ifndef HD_COMPILER_MERGE_H
#define HD_COMPILER_MERGE_H

#include "compiler/analysis/tables.h"
#include "compiler/passes/gpu/layout.h"

/* A user's thread has six coordinates: threadIdx and then blockIdx. A set of these axes has a bit for each.
 */
enum {
    HD_MERGE_AXES = 6,
    HD_FIRST_BLOCK_AXIS = 3,
    HD_THREAD_AXES = 7,
    HD_BLOCK_AXES = 7 << HD_FIRST_BLOCK_AXIS
};
enum { HD_MOST_INSTANCES = 32 };

/* A condition under which code runs: that `test` and the `outer` guard both hold. NULL always holds. */
typedef struct hd_guard {
    const struct hd_guard *outer;
    hd_inst *test;
    bool in_loop;          /* the test may change from turn to turn */
    const int32_t *passes; /* by thread: whether the whole guard holds, or HD_UNKNOWN */
} hd_guard;

/* A loop is three steps, with others between them. Its head has only phis, of which the first says whether
 * the thread is still in the loop. It is left at its test, unless that step's guard holds. */
typedef enum { HD_PLAIN_STEP, HD_LOOP_HEAD, HD_LOOP_TEST, HD_LOOP_TAIL } hd_merge_step_kind;

typedef struct {
    hd_merge_step_kind kind;
    const hd_guard *guard; /* where it fails, nothing acts, and the values are of no use */
    hd_block *code;        /* with no terminator */
    int64_t trips;         /* at a loop's head: how often the body runs, or 0 if that is not a constant */
    double runs;           /* an estimate of how often a thread comes here */
    int other_end; /* of a loop: the index of its tail at its head, and of its head at its test and tail */
    const hd_guard *staying; /* a thread that fails this ends before the step, and no barrier waits for it */
} hd_merge_step;

typedef struct {
    const hd_inst *base;
    hd_scalar element;
    int count; /* of dynamic memory, the items that the kernel reaches, or 0 if that is unknown */
    int item_bytes, alignment;
    bool plain; /* it is only reached directly, as items of one size */
    int axes;   /* the blocks' axes on which its contents depend */
    /* A thread that fails this guard leaves its item unwritten, so any value may stand there. */
    const hd_guard *entry;
} hd_merged_array;

/* The user's kernel, and what is known of it. */
typedef struct {
    hd_kernel_plan *plan;
    const int *block;
    hd_function *f; /* it only holds the steps' instructions, and has no edges */
    HD_LIST(hd_merge_step) steps;
    HD_LIST(hd_guard *) guards; /* each after its outer one */
    HD_LIST(hd_merged_array) arrays;
    hd_tables *exact, *typical;
    uint8_t *axes; /* by id: those on which the value depends, among the threads that have a use for it */
    uint8_t
        *erratic; /* by id: those of its axes on which it depends through data, and so in no regular way */

    int mergeable_axes;
    bool retires;     /* some threads end before a barrier that the others reach */
    bool keeps_warps; /* the kernel may be able to tell which threads share a warp */
} hd_merge_kernel;

/* Where a load finds its value, if not in memory. */
typedef struct {
    const hd_inst *value;
    int instance;
} hd_forwarded;

/* One way to lay the kernel onto the GPU. A real thread runs several instances of the user's thread, and a
 * team of real threads runs whole blocks. */
typedef struct {
    int counts[HD_MERGE_AXES]; /* of the instances along each axis */
    bool swapped;              /* neighbouring lanes lie along y, and not along x */
    int teams, teams_axis;     /* in one real block, and the grid's axis along which they lie */

    int instances, team, merged_axes;
    int part[3];        /* the team's shape, of which the user's block holds `counts` */
    const int *threads; /* by instance, then by real thread: the user's thread in its block */

    /* Both are by id and then by instance, or NULL if blocks are merged. */
    const hd_forwarded *forwarded;
    const bool *unread; /* no load needs this store */
} hd_grouping;

/* Fills in `f`, `steps` and `guards`. False if a loop has any but one exit. */
bool hd_predicate(hd_merge_kernel *k);
void hd_join_stores(hd_merge_kernel *k);
/* Fills in `arrays`, `axes` and the guards' `passes`. */
void hd_find_merge_axes(hd_merge_kernel *k);
/* Fills in the rest. Returns the instruction that forbids any regrouping, or NULL. */
const hd_inst *hd_find_merge_hazard(hd_merge_kernel *k);
/* Fills in `forwarded` and `unread`. */
void hd_forward_shared(const hd_merge_kernel *k, hd_grouping *g);
typedef struct {
    /* In cycles, for a typical and for the smallest launch that has these facts. Both are infinite if the GPU
     * has no room for the grouping. */
    double time, time_if_small;
    double size; /* in instructions */
} hd_merged_cost;
hd_merged_cost hd_estimate_merged(const hd_merge_kernel *k, const hd_grouping *g);
/* The real blocks for which NVRTC must leave room on a multiprocessor, or 0. */
int hd_count_needed_blocks(const hd_merge_kernel *k, const hd_grouping *g);
/* How many turns of the loop at `head` are written out in one. */
int hd_choose_unrolling(const hd_merge_kernel *k, const hd_grouping *g, int head);
hd_function *hd_build_lockstep(const hd_merge_kernel *k, const hd_grouping *g);

/* Whether two accesses may reach the same memory. */
bool hd_may_reach_same(const hd_merge_kernel *k, const hd_inst *a, const hd_inst *b);
/* The shared array that an access reaches, or NULL. */
hd_merged_array *hd_merged_array_of(const hd_merge_kernel *k, const hd_inst *access);
/* The axes of the tests from `guard` out to `known`, which is left out. */
int hd_guard_axes(const hd_merge_kernel *k, const hd_guard *guard, const hd_guard *known);
/* The erratic axes of all the guard's tests. */
int hd_erratic_axes(const hd_merge_kernel *k, const hd_guard *guard);
/* How many neighbouring blocks' copies of an array lie side by side, item by item. */
int hd_interleaving(const hd_grouping *g, const hd_merged_array *array);
/* Whether an access reaches the items of all those copies at once. */
bool hd_is_wide(const hd_merge_kernel *k, const hd_grouping *g, const hd_inst *access, const hd_guard *guard);

static inline bool hd_guard_implies(const hd_guard *guard, const hd_guard *other)
{
    while (guard && guard != other)
        guard = guard->outer;
    return guard == other;
}

/* Whether one of the user's threads passes a guard, or HD_UNKNOWN. */
static inline int32_t hd_passes(const hd_guard *guard, int thread)
{
    return guard ? guard->passes[thread] : 1;
}

/* How many instances differ in a value that depends on `axes`. */
static inline int hd_count_copies(const hd_grouping *g, int axes)
{
    int copies = 1;
    for (int axis = 0; axis < HD_MERGE_AXES; axis++)
        copies *= axes >> axis & 1 ? g->counts[axis] : 1;
    return copies;
}

/* An instance's number has a digit for each axis, the first of which changes fastest. */
static inline int hd_digit_of(const hd_grouping *g, int instance, int axis)
{
    return instance / hd_count_copies(g, (1 << axis) - 1) % g->counts[axis];
}

#define HD_EACH_MERGED(step, inst, k) \
    HD_EACH (step, (k)->steps)        \
        HD_EACH (inst, step.code->insts)

#endif
