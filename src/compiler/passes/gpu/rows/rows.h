/* rows.h: how a team of real threads runs the loops of some of the user's threads; rows.c has an example.
 *
 * Each of the user's threads is a row, and one real thread is its owner. The owner runs all of its code but
 * the shared loops. For those, the whole team takes a piece of each row's turns at a time.
 */
#ifndef HD_COMPILER_ROWS_H
#define HD_COMPILER_ROWS_H

#include "compiler/analysis/variation.h"
#include "compiler/passes/gpu/rows/turn.h"

/* A thread moves this many turns of a tile at once. The owner takes any fewer that are left over. */
enum { HD_TURN_GROUP = 4, HD_LONGEST_RUN = 32 };

typedef struct {
    int threads, rows; /* the first `rows` threads are the owners */
    int per_block;     /* if that is more than one, each team is one warp */
    int axis;          /* the user's axis along which a team's rows lie */
} hd_team_shape;

/* Where a value is in the team's shared memory: that of a turn of a row is at `start + row * pitch + turn`,
 * among the words of its size. A fixed value has no turn, and one that all rows have in common no pitch. */
typedef struct {
    hd_inst *node;
    int start, pitch;
} hd_slot;
typedef HD_LIST(hd_slot) hd_slots;

/* Of several loops, one that is later in this list has more say in the team's shape. */
typedef enum {
    HD_SPREAD,    /* spread.c: no turn waits for another, so there is no tile */
    HD_IN_PIECES, /* pieces.c: a tile has the same turns of each row */
    HD_END_TO_END /* uneven.c: the rows' turns are counted as one run, and a tile has a part of that */
} hd_sharing;

/* Past this latency, every thread of a team is an owner. */
enum { HD_HEAVY_LATENCY = 100 };

/* What the cost model knows of a loop. Costs are as for hd_cost_of, and for one turn. */
typedef struct {
    int64_t trips; /* an estimate */
    bool uneven;   /* the trips come from memory */
    bool packed;   /* the rows are uneven, and start where an index says, so that some may be very long */
    int parallel_cost, serial_cost;
    int latency;           /* the cycles that the serial stage takes, if each step waits for the one before */
    bool stores;           /* other threads than the owner store along the row */
    int loaded_bytes;      /* by the early stage, of what differs between rows */
    const hd_inst *reason; /* the kernel's access for the sake of which the loop is shared */
} hd_loop_profile;

/* Whether a turn moves so little that the cache serves a short row well, as the kernel has written it. */
static inline bool hd_is_light(const hd_loop_profile *p)
{
    return !p->stores && p->loaded_bytes <= 8;
}

typedef struct {
    hd_turn *turn;
    hd_loop_profile profile;
    hd_sharing sharing;
    bool by_columns; /* neighbouring threads take neighbouring rows, and not neighbouring turns */
    bool ahead;      /* a piece is loaded while the owners go through the one before it */
    int piece;       /* the turns of each row that the team takes at once; end to end, of all rows */
    int lanes;       /* the threads that work on one row */
    int width;       /* the neighbouring turns that one thread takes */
    int run;         /* the turns that an owner reads from the tiles at once */
    bool *wide;      /* by node: one access moves `width` items */

    hd_slots table;  /* the fixed values that the owners publish, with the trips first */
    hd_slots inputs; /* the tiles from the early stage to the serial one */
    hd_slots
        outputs;  /* the tiles from the serial stage to the late one, or a spread loop's partial results */
    int words[2]; /* the shared memory that all of those take, in words of 4 and of 8 bytes */
} hd_shared_loop;
typedef HD_LIST(hd_shared_loop) hd_shared_loops;

typedef struct {
    hd_kernel_plan *plan;
    hd_grid_variation variation;
    int axes; /* a mask of those that could run along a warp if no loop were shared */
} hd_row_finder;
/* choose.c: returns whether `old` is worth sharing, and if so fills in `loop` as far as `by_columns`. */
bool hd_choose_sharing(const hd_row_finder *m, const hd_ir_loop *old, hd_shared_loop *loop);

/* shape.c: chooses the team and the pieces. `other_work` is the owners' work outside the shared loops, as a
 * multiple of that in them. Returns false if the tiles do not fit. */
bool hd_shape_team(const hd_kernel_plan *plan, hd_shared_loops loops, double other_work,
                   hd_team_shape *shape);
/* Whether a thread other than the owner does this access in each turn. */
bool hd_is_shared_access(hd_turn *t, const hd_inst *node);
/* slots.c: fills in the slots and `words`. */
void hd_place_slots(hd_shared_loop *loop, hd_team_shape shape);

/* The team, while its code is being written. */
typedef struct {
    hd_function *f;
    hd_team_shape shape;
    hd_inst *seat;       /* the thread's number in its team, and so an owner's row */
    hd_memory memory[2]; /* in words of 4 and of 8 bytes */
    hd_inst *starts[2];  /* of the team's own part of each */
} hd_team;

/* team.c: returns the kernel's code for a real thread. */
hd_function *hd_build_teams(const hd_kernel_plan *plan, hd_team_shape shape, hd_shared_loops loops);
/* Every thread of the team must reach these two. Each sees the others' writes afterwards. */
void hd_team_barrier(const hd_team *team);
hd_inst *hd_team_any(const hd_team *team, hd_inst *vote);

/* slots.c: these move the values of `count` neighbouring turns. */
void hd_read_slot(const hd_team *team, hd_slot slot, hd_inst *row, hd_inst *turn, int count,
                  hd_inst **values);
void hd_write_slot(const hd_team *team, hd_slot slot, hd_inst *row, hd_inst *turn, int count,
                   hd_inst *const *values);

/* One shared loop, while its code is being written. */
typedef struct {
    const hd_team *team;
    const hd_shared_loop *loop;
    hd_inst **fixed;     /* by node: its value for the row that this thread owns */
    hd_inst *trips;      /* the turns of that row that the team takes; 0 if there is no such row */
    hd_variable *states; /* of that row */
} hd_walk;

/* Each takes `trips` turns of every row, and leaves the owners' states as they are after those. */
void hd_walk_in_pieces(const hd_walk *walk);
void hd_walk_spread(const hd_walk *walk);
void hd_walk_end_to_end(const hd_walk *walk);
/* uneven.c: how many of a row's `trips` its warp takes. Every lane must ask. */
hd_inst *hd_trips_end_to_end(const hd_walk *walk, hd_inst *trips);

/* batch.c: the items that one thread works on in lockstep. Each is one turn of one row, and those of a row
 * are together. */
typedef struct {
    const hd_walk *walk;
    int row_count, turn_count; /* there are `turn_count` items for each row */
    int width;      /* so many neighbouring items are neighbouring turns, and live or not together */
    hd_inst **rows; /* the rows' numbers; NULL for the thread's own */
    hd_inst **live; /* by item: whether the row has that turn; NULL if it has */
    /* By turn, if all rows have the same turns: whether some row has it. They then share what they can. */
    hd_inst **any_live;
    hd_inst ***values; /* by node, then by item */
} hd_batch;

hd_batch hd_new_batch(const hd_walk *walk, int row_count, int turn_count);
/* Gives the node's value for each item, and computes whatever that needs in the open block. */
hd_inst **hd_values_of(const hd_batch *batch, const hd_inst *node);
/* Gives room for the node's values, which the caller fills in. */
hd_inst **hd_given_values(const hd_batch *batch, const hd_inst *node);
/* Starts the early loads that depend on no other. */
void hd_start_loads(const hd_batch *batch);
void hd_run_effects(const hd_batch *batch, hd_stage stage);
/* Runs the serial stage of a batch of one item, and moves the states on. */
void hd_run_serial(const hd_batch *batch);
/* Writes the fixed values of the thread's own row to the table. A barrier must follow. */
void hd_publish(const hd_walk *walk, hd_inst *first_entry);

/* pieces.c: a thread's place in a piece. It takes every so many rows from the first, and likewise turns. */
typedef struct {
    hd_inst *first_row, *lane;
    int row_step, row_count, turn_count;
} hd_share;
hd_share hd_share_of(const hd_walk *walk);
/* The batch of that share of the piece which starts at the turn `at`. Unless `busy` is NULL, all rows with
 * any turns have the same trips, and `busy` says whether the piece has any of those. */
hd_batch hd_batch_at(const hd_walk *walk, hd_share share, hd_inst *at, hd_inst *busy);
/* `trips` without the turns that are too few for a group. */
hd_inst *hd_whole_groups(const hd_walk *walk, hd_inst *trips);

#endif
