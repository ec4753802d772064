/* gathers.h: which updates one gather does, and how its work is laid onto threads.
 *
 * A gather has *dimensions* of its own. Those that tell its elements apart are its *owners*, and it sums over
 * the others. Variables that move an offset equally make one owner, so for `dx[i + a - 1] += w[a] * g[i]` the
 * owner is e = i + a - 1, and the sum is over a.
 */
#ifndef HD_COMPILER_STAGES_GATHERS_H
#define HD_COMPILER_STAGES_GATHERS_H

#include "compiler/grad/stages/updates.h"

/* What a thread adds up for one element. */
typedef struct {
    const hd_update *first;
    hd_form offset; /* in the dimensions; only a guess unless the update's is linear */
    hd_box box;     /* outside it, the sum is 0 */
} hd_sum;

typedef struct {
    const hd_update *update;
    int sum;
} hd_summand;

/* One run of the program's code, for updates that belong to the same turn of the same thread. */
typedef struct {
    const hd_block *block;             /* of its first update */
    hd_box box;                        /* of the nest's variables */
    hd_form values[HD_MOST_VARIABLES]; /* each of those, in the dimensions */
    HD_LIST(hd_summand) summands;
} hd_visit;

/* A dimension is its lowest value plus some parts, each of which is a scale times a number below a count. */
typedef struct {
    int dimension;
    int64_t scale, count;
    int64_t last_count; /* for a loop over a chunk: its count in the last chunk, if that is less; else 0 */
} hd_part;
typedef HD_LIST(hd_part) hd_parts;

typedef struct {
    int owner_count, dimension_count;
    hd_variable_set summed; /* the nest's variables that are the other dimensions, in order */
    hd_box box;             /* of the dimensions */
    HD_LIST(hd_visit *) visits;
    HD_LIST(hd_sum) sums;

    /* The layout. Each list has its fastest part first. */
    hd_parts axes[3], loops;
    hd_parts kept; /* the owners, if they are so few that each thread has sums for them all */
    uint32_t grid[3], block[3];
    bool is_plain;         /* no two threads reach one element, and atomics would be slower */
    bool lanes_share_sums; /* the first part along x is of a dimension that is summed over */
    bool is_chunked;       /* several threads share a sum */
} hd_gather;
typedef HD_LIST(hd_gather *) hd_gathers;

static inline hd_variable_set hd_owners_of(const hd_gather *g)
{
    return (1U << g->owner_count) - 1;
}

static inline hd_variable_set hd_dimensions_of(const hd_gather *g)
{
    return (1U << g->dimension_count) - 1;
}

/* groups.c */
hd_gathers hd_group_updates(const hd_updates *u);

/* A load of a gather, from an array or of a saved value. */
typedef struct {
    const hd_inst *inst;
    hd_form offset; /* in the dimensions; if it is not linear, it has long strides */
} hd_fetch;
typedef HD_LIST(hd_fetch) hd_fetches;

/* layout.c: fills in the layout. Returns false if no grid can hold it. */
bool hd_lay_out_gather(const hd_updates *u, hd_gather *g, hd_fetches fetches);

/* costs.c: what the visit's updates need, without repeats. */
hd_insts hd_list_needs(const hd_nest *nest, const hd_visit *visit);
hd_fetches hd_find_fetches(const hd_updates *u, const hd_gather *g);
/* Whether the gather, which has its layout, is expected to take less time than its updates do now. */
bool hd_gather_pays(const hd_updates *u, const hd_gather *g, hd_fetches fetches);
/* Whether it pays to compile the program anew with these atomics as plain accesses. */
bool hd_unlocking_pays(hd_nest *nest, hd_insts atomics);

/* scratch.c: where a saved value lies in its array. */
typedef struct {
    HD_LIST(const hd_counter *) counters; /* from the fastest */
    int64_t pitches[HD_MOST_VARIABLES], count;
    hd_form offset; /* in the nest's variables */
} hd_scratch_layout;
/* The count is 0 if the array would be too large. */
hd_scratch_layout hd_lay_out_scratch(const hd_updates *u, const hd_inst *value);

#endif
