/* survey.h: the kernel as it is differentiated, and where each of its forward values can be had again. */
#ifndef HD_COMPILER_GRAD_SURVEY_H
#define HD_COMPILER_GRAD_SURVEY_H

#include "compiler/grad/grad.h"
#include "compiler/ir/build.h"
#include "compiler/ir/edit.h"
#include "compiler/passes/passes.h"

/* One argument, or one shared, local or constant array. */
typedef struct {
    const hd_inst *base;
    int number; /* its place among the survey's */
    int array;  /* its place among the program's arrays, or -1 */
    hd_insts accesses;
    bool loaded, written, aliased;
    bool own;                /* no element is reached by two threads */
    bool has_floats;         /* some access is to a float */
    const hd_inst *extremum; /* one of its atomic minima or maxima of floats, or NULL */
    bool tied;               /* see HD_TIED */
    bool exposed;            /* linked code can reach it */
    /* A *replayed* array is written again by the backward program, so that its loads need no log. */
    bool replayed, replayable;
} hd_region;

/* Where the log has one value. */
typedef enum { HD_UNLOGGED, HD_IN_COLUMN, HD_IN_CHUNKS } hd_log_part;
typedef struct {
    hd_log_part part;
    int column;
} hd_log_entry;

typedef struct hd_survey {
    const hd_program *program;
    hd_launch_class launch;
    const hd_function *f;         /* each of its accesses has one region, and only jumps lead to phis */
    HD_LIST(hd_region *) regions; /* those that the forward code reaches */
    hd_region **region_at;        /* by the id of a base */
    const bool *in_derivative;    /* by block: it belongs to a function's own derivative */
    const bool *divergent;        /* by block; NULL if threads never wait for each other */
    bool has_ragged_barriers;     /* some threads may miss a barrier, since they have returned */
    bool is_repeatable;           /* another run on the same arrays would give each thread the same values */
    const hd_inst *recursion, *signal; /* a recursive call; a fence or a waiting loop; each may be NULL */
    const hd_inst *drawn_ticket;       /* an atomic whose result is used, or NULL */
    const bool *alone;                 /* by id: no other thread reaches the element until the next barrier */
    hd_log_entry *log;                 /* by id */
    const hd_gradient_plan *plan;
} hd_survey;

static inline hd_region *hd_region_of(const hd_survey *s, const hd_inst *access)
{
    return s->region_at[hd_origin(hd_base(access))->id];
}

static inline bool hd_may_hold_floats(const hd_type *element)
{
    return element->scalar == HD_VOID || hd_is_float(element->scalar);
}

static inline bool hd_is_block_barrier(const hd_inst *inst)
{
    return inst->op == HD_OP_BARRIER || inst->op == HD_OP_BARRIER_COUNT;
}

static inline bool hd_is_shuffle(const hd_inst *inst)
{
    return inst->op >= HD_OP_SHUFFLE && inst->op <= HD_OP_SHUFFLE_XOR;
}

/* Whether the block ends in the branch to a function's own derivative, which is its true side. */
static inline bool hd_is_gate(const hd_block *block)
{
    return block->next_count == 2 && hd_condition(hd_terminator(block))->op == HD_OP_IS_BACKWARD;
}

/* prepare.c: gives the function to differentiate. It computes the same bits as the program's body. */
const hd_function *hd_prepare_to_differentiate(hd_arena *arena, const hd_program *program,
                                               hd_launch_class launch);
/* By how many bits each turn shifts a header's phi to the left, as when a distance is halved or doubled; or
 * 0. */
int hd_shift_for_each_turn(const hd_inst *phi);
/* unshare.c: gives a function without shared arrays, or NULL if they are more than a cache. */
hd_function *hd_unshare(hd_kernel_plan *plan);
/* pointers.c: gives a function in which no pointer depends on the path taken. */
hd_function *hd_resolve_pointers(hd_kernel_plan *plan);

/* survey.c: fills in all but the log's entries and `plan`. */
hd_survey *hd_survey_kernel(hd_arena *arena, const hd_program *program, hd_launch_class launch);
/* Whether the backward program cannot compute `inst` again, and so needs it logged if it needs it at all. */
bool hd_is_fleeting(const hd_survey *s, const hd_inst *inst);
/* Whether some access with `effect` to the region lies in the blocks from `first` to `last`, by id. */
bool hd_reaches_between(const hd_region *region, int effect, int first, int last);
/* How many of a replayed region's items each thread keeps in a checkpoint. */
int hd_checkpointed_items(const hd_survey *s, const hd_region *region);

/* phases.c: gives the survey's `alone`. */
const bool *hd_find_lone_accesses(hd_arena *arena, const hd_survey *s);

/* log.c: the log, as one of the two programs sees it. */
typedef struct {
    const hd_survey *survey;
    hd_function *f;
    hd_inst *thread, *threads; /* the thread's number in the grid, and how many there are */
    hd_variable cursor;        /* the thread's next word among the chunks, if there are any */
} hd_log;

/* What a derived program takes after the kernel's own parameters. */
typedef HD_LIST(hd_argument) hd_extra_parameters;
void hd_list_log_parameters(hd_arena *arena, const hd_survey *s, hd_extra_parameters *list);
int hd_first_twin_slot(const hd_survey *s);
/* Adds the code with which a thread starts. */
hd_log hd_open_log(const hd_survey *s, hd_function *f);
/* Adds code that raises if the tracer ran out of chunks. */
void hd_check_log(const hd_log *log);
/* Values in chunks must be read in the order in which they were written. */
hd_inst *hd_read_log(const hd_log *log, const hd_inst *old);
/* Gives what an unpinned value is in a wave, or NULL if it is as it was. */
hd_inst *hd_in_wave(const hd_log *log, const hd_inst *old);
const hd_function *hd_write_tracer(hd_arena *arena, const hd_survey *s);

#endif
