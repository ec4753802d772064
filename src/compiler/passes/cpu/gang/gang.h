/* gang.h: on the CPU, neighbouring threads run in lockstep, one in each lane of the vector registers. Such a
 * group is a gang, as in ISPC, and the technique is known as whole-function vectorisation.
 *
 *     i = cuda.grid(1)                 on = the lanes for which first + lane < n
 *     if i < n:                ->      values = one load of x[first : first + LANES]
 *         out[i] = 2 * x[i]            one store of 2 * values to out[first : first + LANES], masked by `on`
 *
 * A gang goes through the blocks in their order, with a bit mask `on` of the lanes that are in the present
 * one. Lanes that a branch sends further on wait there, in a mask of that block's own, until the gang
 * arrives.
 *
 * This folder decides whether that pays, and how each value is kept. emit/gang writes the text.
 */
#ifndef HD_COMPILER_GANG_H
#define HD_COMPILER_GANG_H

#include "compiler/analysis/variation.h"
#include "compiler/passes/passes.h"

/* A station is a point on the gang's way at which lanes may wait for the rest: a block, or the end of a loop,
 * where they gather for its next turn. */
typedef struct {
    const hd_block *block; /* the block; for a loop's end, the loop's header */
    bool ends_loop;
    bool *waiting; /* by station: lanes may be waiting at that one while the gang is at this one */
    bool awaited;  /* lanes may wait here, so it has a mask */
    bool joins;    /* lanes may come here at different times */
    bool leaks;    /* of a loop's end: some lanes may leave the loop while others go on */
} hd_station;

/* The stations in the order that the gang visits them. */
typedef struct {
    HD_LIST(hd_station) stations;
    int *station_of; /* by block id: that block's station */
    int *end_of;     /* by a loop's header: the station of that loop's end */
    bool *idle;      /* by block id: from there on, a thread reads nothing and has no effect */
} hd_schedule;

/* A slope is a value's stride from one lane to the next. The text tells only these cases apart. */
typedef enum { HD_SLOPE_ZERO, HD_SLOPE_ONE, HD_SLOPE_ANY, HD_UNEVEN } hd_slope;

/* How a value reaches the phases that use it. */
typedef enum {
    HD_WITHIN_PHASE, /* only the phase that makes it does */
    HD_COMMON,       /* all the block's threads have the same one, so the block keeps it */
    HD_REMADE,       /* each phase computes it again, from the thread's index and common values */
    HD_FRAMED,       /* it is kept in the gang's frame */
} hd_home;

/* A value's form: how it is kept in a gang. */
typedef struct {
    bool varies; /* it differs between the lanes; otherwise it is one scalar */
    hd_slope slope;
    bool likely; /* the slope is piecewise, so the text must test that it holds for this gang */
    bool held;   /* it is kept in a vector; otherwise each loop over lanes computes it again */
    int work;    /* the number of operations that it takes to compute it again */
    hd_home home;
    int phase; /* the one that this instruction is in */

    /* The interior is the stretch of a row in which a gang passes every test of its position; see
     * interior.c. */
    bool positional; /* a whole row shares the value, or it grows evenly along the row */
    bool settled;    /* in the interior, this access needs no guard, or this branch always goes one way */
    bool truth;      /* the condition's value at such a branch */
} hd_form;

/* A phase is a stretch of the code that each gang of a block goes through before any goes further; see
 * phases.c. */
typedef struct {
    hd_insts insts;
    hd_insts imports;    /* what it needs from other phases, each after those that it needs itself */
    const hd_inst *exit; /* its last instruction, if threads go on from there to another phase */
    bool thins;          /* some threads may end in it while others go on */
    bool works;          /* it has something for the gangs to do, and not only for the block */
    bool loops;          /* it holds a whole loop */
    bool pauses;         /* it holds a POLL, so its gangs go through it in rounds */
    /* If there is a gate, the threads for which that comparison does not have this truth do nothing here. */
    const hd_inst *gate;
    bool truth;
} hd_phase;

struct hd_gang {
    hd_arena *arena;
    hd_function *f; /* the gang's own copy of the code */
    int axis;       /* along which the lanes lie */
    hd_schedule schedule;
    hd_form *forms;        /* by id */
    hd_inst *thread_index; /* threadIdx along that axis */
    int widest;            /* the most bytes that an element of any vector has */
    bool pauses;           /* it stops at a POLL, so that the other gangs keep up */
    bool stops;            /* it stops somewhere, at a POLL or a barrier, and so needs a frame */
    bool spans;            /* the kernel cannot tell blocks of threads apart, so a gang may span several */
    bool streams;          /* it goes through memory once, in the order of the lanes */
    bool has_rows;         /* the kernel uses more than one axis of the grid */
    bool has_interior;
    HD_LIST(hd_phase) phases; /* if there are none, each gang finds its own way from stop to stop */
};

/* Why a kernel's threads run one at a time. There is no obstacle if `reason` is NULL. */
typedef struct {
    const char *reason; /* it follows "since" in a remark */
    const hd_place *place;
} hd_obstacle;

/* What rules out gangs along any axis. */
hd_obstacle hd_obstacle_to_gangs(const hd_function *f);
/* What rules out this gang, given its forms. */
hd_obstacle hd_obstacle_to_lanes(const hd_gang *g);

/* Returns `f` with float32 in place of float64, wherever that gives the same bits. */
hd_function *hd_keep_singles(hd_arena *arena, const hd_function *f);

/* Fills in the gang's `schedule`, from the forms as they are so far. */
void hd_schedule_gang(hd_gang *g);
/* The station that the lanes on an edge go to, or -1 if they have nothing left to do. */
int hd_edge_station(const hd_schedule *s, const hd_block *from, int side);
/* The first station after `at` where lanes may be waiting, or else the number of stations. */
int hd_first_waiting(const hd_schedule *s, const hd_station *at);
/* Whether some lanes may be waiting elsewhere while the gang is in `block`. */
bool hd_leaves_lanes_behind(const hd_schedule *s, const hd_block *block);

/* Fills in the gang's `forms` and its `schedule`, and adds the exit copies that they need. */
void hd_find_forms(hd_gang *g);

/* Whether `inst` can be computed on whole vectors, with no loop over lanes. */
bool hd_has_vector_form(const hd_gang *g, const hd_inst *inst);
/* The C that computes `inst` on whole vectors, as a template like those of ir/ops.h, or NULL. `inst` must not
 * be an access. */
const char *hd_vector_template(hd_arena *arena, const hd_inst *inst);
/* Whether `inst` is an integer division that vectors do in floating point, since its divisor is no
 * constant. */
bool hd_divides_as_reals(const hd_inst *inst);

/* Guesses the time that gangs would take, as a fraction of the time of threads that run one by one. It
 * fills in `worst` for the instruction that costs the gangs most. */
double hd_relative_cost(const hd_gang *g, hd_obstacle *worst);

/* Puts a POLL at the head of each grid-stride loop, and fills in `pauses`. */
void hd_add_pauses(hd_gang *g);

/* Fills in `has_interior`, and each form's `positional`, `settled` and `truth`. */
void hd_find_interior(hd_gang *g);

/* Divides the code into `phases`, and fills in each form's `home`. It does nothing if a block's
 * threads may take different ways from one barrier to the next. */
void hd_find_phases(hd_gang *g);
/* Whether the threads on this edge go to the start of a phase. */
bool hd_leaves_phase(const hd_gang *g, const hd_block *from, int side);
/* The second half of hd_find_phases: given the common values, it fills in the rest. */
void hd_describe_phases(hd_gang *g);

static inline const hd_form *hd_form_of(const hd_gang *g, const hd_inst *inst)
{
    return &g->forms[inst->id];
}

/* Whether the block has the value before a phase's gangs start. A common load is left to the gangs. */
static inline bool hd_is_hoisted(const hd_gang *g, const hd_inst *inst)
{
    return hd_form_of(g, inst)->home == HD_COMMON && inst->op != HD_OP_LOAD;
}

/* Whether the value is sure to have a slope, so that its first lane and that slope describe it. */
static inline bool hd_is_even(const hd_form *form)
{
    return form->slope != HD_UNEVEN && !form->likely;
}

#endif
