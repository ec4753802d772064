/* reverse.h: the writing of a backward program.
 *
 * The unit of work is a *stretch*: the whole function, or one full turn of a loop. A loop inside a stretch
 * counts as its full turns, which are stretches of their own, and then a last turn that leaves part of the
 * way. That last turn belongs to the stretch around it, so no stretch has a cycle.
 *
 * A *sweep* runs a stretch forwards, and keeps in variables what cannot be computed from other values: phis,
 * the path taken, and what is read from replayed arrays or from the log's chunks. The way back then follows
 * the dominator tree. For each block that ran, it computes the block's values again, goes back through the
 * blocks that it dominates, and then through its own instructions.
 *
 * All of this is written whether it is needed or not, and hd_prune then drops the rest. So a loop that only
 * adds up a sum loses its sweep and its checkpoints, with no analysis of its own. A fleeting value that is
 * not in the log is written as a RECALL, and those that survive are the ones to log.
 */
#ifndef HD_COMPILER_GRAD_REVERSE_H
#define HD_COMPILER_GRAD_REVERSE_H

#include "compiler/grad/survey.h"

typedef struct {
    const hd_ir_loop *loop; /* NULL for the whole function */
    int first, last;        /* the ids of its blocks */
    /* By id less `first`: the next block that every path from this one goes through, or last + 1. It is 0 for
     * a block that is on no path through the stretch, as the body of a plain `for` loop is not. */
    int *onward;
} hd_stretch;

/* The turns that matter in a loop that selects a value; see selections.c. */
typedef struct {
    const hd_inst *phi; /* NULL for any other loop */
    hd_variable first, last;
    hd_variable before; /* the phi's value in the first */
} hd_selection;

/* What a sweep keeps of one loop. */
typedef struct {
    hd_variable turns;  /* the number of its full turns; it has no base if that can be computed */
    hd_variable cursor; /* the log's, as the loop began */
    hd_memory *entry;   /* by region: a copy as the loop began, if the loop reads what is overwritten */
    hd_selection selection;
} hd_loop_record;

/* One change of an adjoint, with what it was before. */
typedef struct {
    int id;
    hd_inst *value;
} hd_adjoint_change;
typedef HD_LIST(hd_adjoint_change) hd_adjoint_changes;

typedef struct {
    hd_arena *arena;
    hd_survey *survey;
    const uint8_t *gradients; /* as for hd_differentiate */
    /* While planning, whatever any backward program could need is written, and nothing is refused. */
    bool planning, counts_ties;
    hd_function *f;
    hd_log log;

    /* activity.c */
    bool *active;                    /* by id: its value depends on a gradient's source, and reaches a twin */
    bool *has_gradient, *holds_bits; /* by region: it has a twin; it holds the bits of active floats */
    bool mirrors_barriers;           /* threads pass gradients to each other through memory */

    /* sweep.c. `copy` has the latest value for each forward instruction. */
    hd_region_copy copy;
    const hd_stretch *sweeping; /* the stretch that is being swept and recorded, or NULL */
    const hd_ir_loop *turning;  /* the loop of which a turn is being copied, or NULL */
    hd_variable *kept;          /* by id */
    hd_variable *visited;       /* by block: whether it ran, for one at which paths meet */
    hd_loop_record *records;    /* by the header's id */
    hd_inst **replays;          /* by region: the memory that it is replayed in, or NULL for none */
    hd_variable barriers_passed;

    /* reverse.c */
    hd_inst **adjoints;  /* by id; NULL stands for 0 */
    hd_inst **returning; /* by the id of a header's phi: its adjoint in the next turn */
    bool *may_be_unused; /* by id: its adjoint is 0 on some paths */
    bool *undone;        /* by id: scratch, all false between uses */
    hd_adjoint_changes changes;
    hd_inst **twins; /* by region */
    int depth;
} hd_reverser;

static inline hd_inst *hd_forward(const hd_reverser *r, const hd_inst *old)
{
    return hd_copied(&r->copy, old, 0);
}

/* The gradient of a 16-bit float is worked on as a float32. */
static inline hd_scalar hd_adjoint_type(hd_scalar type)
{
    return hd_is_half(type) ? HD_F32 : type;
}

static inline bool hd_is_on_path(const hd_stretch *stretch, const hd_block *block)
{
    return stretch->first <= block->id && block->id <= stretch->last &&
           stretch->onward[block->id - stretch->first];
}

/* activity.c: fills in its fields, and refuses a kernel whose threads cannot be run backwards. */
void hd_find_activity(hd_reverser *r);
/* Fails with a message that names the line of `inst`, unless this is only planning. */
void hd_refuse_gradient(const hd_reverser *r, const hd_inst *inst, const char *what, const char *hint);
void hd_refuse_bits(const hd_reverser *r, const hd_inst *inst);

/* sweep.c */
hd_stretch hd_find_stretch(const hd_reverser *r, const hd_ir_loop *loop);
/* Sweeps the whole function. */
void hd_sweep_function(hd_reverser *r, const hd_stretch *stretch);
/* Runs one full turn of `loop`, whose phis have been given their values. It is recorded if there is a
 * `stretch`. */
void hd_sweep_turn(hd_reverser *r, const hd_ir_loop *loop, const hd_stretch *stretch);
/* Computes the values of a block again, from what the latest sweep kept. */
void hd_recompute(hd_reverser *r, const hd_block *block);
/* Gives `access` with its operands' forward values, and in the memory at `base` in place of its own. */
hd_inst hd_access_in(const hd_reverser *r, const hd_inst *access, hd_inst *base);

/* checkpoints.c */
/* Whether the number of a loop's full turns follows from its counter's limits. */
bool hd_has_known_turns(const hd_reverser *r, const hd_ir_loop *loop);
/* Adds the code that keeps what a loop starts from. */
void hd_record_loop_entry(hd_reverser *r, const hd_ir_loop *loop);
/* Goes back through a loop's full turns. The adjoints of its phis are then those on entry. */
void hd_reverse_turns(hd_reverser *r, const hd_ir_loop *loop);
/* Gives the thread's place in its block, counted along x first. */
hd_inst *hd_thread_in_block(hd_function *f);

/* selections.c */
/* The float that the loop selects, if that is all that it does; else NULL. */
const hd_inst *hd_find_selection(const hd_survey *s, const hd_ir_loop *loop);
void hd_make_selection(const hd_reverser *r, hd_loop_record *record, const hd_inst *phi);
/* Adds a sweep's code for an edge into a block of a recorded loop. */
void hd_note_selection(const hd_reverser *r, const hd_block *from, int side);

/* order.c: whether no turn's way back depends on that of a later turn. */
bool hd_may_keep_order(const hd_reverser *r, const hd_ir_loop *loop);

/* reverse.c */
const hd_function *hd_write_backward(hd_reverser *r);
/* Goes back through `block`, and all that it dominates in the stretch. */
void hd_reverse_block(hd_reverser *r, const hd_stretch *stretch, const hd_block *block);
void hd_set_adjoint(hd_reverser *r, const hd_inst *old, hd_inst *value);
/* Adds `amount * factor` to the adjoint of `old`, if that is active. `factor` may be NULL, for 1. */
void hd_add_to_adjoint(hd_reverser *r, const hd_inst *old, hd_inst *amount, hd_inst *factor);

/* derivatives.c: passes the adjoint of an operation on numbers to its operands. */
void hd_reverse_arithmetic(hd_reverser *r, const hd_inst *old, hd_inst *adjoint);
/* Whether `inst` gives a float's bits as an integer, or the other way round. */
bool hd_is_bit_cast(const hd_inst *inst);

/* formula.c: writes the code for a formula in the operands of `old`, `x`, `y` and `z`, and its result, `r`.
 * The text ends at a semicolon. */
hd_inst *hd_evaluate_formula(const hd_reverser *r, const hd_inst *old, const char *text);

/* twins.c */
void hd_open_twins(hd_reverser *r);
void hd_reverse_access(hd_reverser *r, const hd_inst *old);

/* lanes.c */
/* Has a thread that has missed some barriers wait until the others have gone back past them. */
void hd_catch_up_with_block(hd_reverser *r);
/* For a barrier of any kind. It does nothing for the other operations at which threads meet. */
void hd_reverse_meeting(hd_reverser *r, const hd_inst *old);
/* If `old` is a float that has come by a shuffle, this passes its adjoint back, and returns true. */
bool hd_reverse_shuffled(hd_reverser *r, const hd_inst *old, hd_inst *adjoint);

/* custom.c: runs the derivative that the gate leads to. */
void hd_run_derivative(hd_reverser *r, const hd_block *gate);

#endif
