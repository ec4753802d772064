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

/* A stop on the gang's way: a block, or the end of a loop, where the lanes gather for its next turn. */
typedef struct {
    const hd_block *block; /* or the loop's header */
    bool ends_loop;
    bool *waiting; /* by station: lanes may be waiting at that one while the gang is at this one */
    bool awaited;  /* lanes may wait here, so it has a mask */
    bool joins;    /* lanes may come here at different times */
    bool leaks;    /* of a loop's end: some lanes may leave the loop while others go on */
} hd_station;

typedef struct {
    HD_LIST(hd_station) stations;
    int *station_of; /* by block */
    int *end_of;     /* by a loop's header: the station of that loop's end */
    bool *idle;      /* by block: nothing that matters happens from here on */
} hd_schedule;

/* A value's stride from one lane to the next, as far as the text cares. */
typedef enum { HD_SLOPE_ZERO, HD_SLOPE_ONE, HD_SLOPE_ANY, HD_UNEVEN } hd_slope;

/* How a value is kept. */
typedef struct {
    bool varies; /* between the lanes; else it is one scalar */
    hd_slope slope;
    bool likely; /* the slope is piecewise, so the text must test that it holds for this gang */
    bool held;   /* in a vector. Else it is worked out again by each loop over lanes that needs it */
    int work;    /* the number of operations that it takes to work it out again */

    /* See interior.c. */
    bool positional;
    bool settled; /* in the interior, this access needs no guard, or this branch has its `truth` */
    bool truth;
} hd_form;

struct hd_gang {
    hd_arena *arena;
    hd_function *f; /* its own copy */
    int axis;       /* along which the lanes lie */
    hd_schedule schedule;
    hd_form *forms; /* by id */
    hd_inst *thread_index;
    int widest;    /* bytes of an element of any vector */
    bool pauses;   /* at a POLL, so that the other gangs keep up */
    bool stops;    /* there, or at a barrier */
    bool spans;    /* the blocks cannot be told apart, so a gang may span several */
    bool streams;  /* it goes through memory once, in the order of the lanes */
    bool has_rows; /* it uses another axis too */
    bool has_interior;
};

/* schedule.c */
void hd_schedule_gang(hd_gang *g);
/* Where the lanes on an edge go, or -1 if they end. */
int hd_edge_station(const hd_schedule *s, const hd_block *from, int side);
/* The first station where lanes may be waiting, or the number of stations. */
int hd_first_waiting(const hd_schedule *s, const hd_station *at);

/* forms.c */
void hd_find_forms(hd_gang *g);

/* vector_ops.c */
/* Whether `inst` has a form that works on whole vectors. */
bool hd_has_vector_form(const hd_gang *g, const hd_inst *inst);
/* That form's C, as a template like those of ir/ops.h, for an instruction that is not an access. */
const char *hd_vector_template(hd_arena *arena, const hd_inst *inst);
bool hd_divides_as_reals(const hd_inst *inst);

/* costs.c: the time that gangs would take, as a fraction of that of lone threads. */
double hd_relative_cost(const hd_gang *g);

/* interior.c */
void hd_find_interior(hd_gang *g);

static inline const hd_form *hd_form_of(const hd_gang *g, const hd_inst *inst)
{
    return &g->forms[inst->id];
}

/* Whether it is sure to have a slope, so that its first lane and that slope describe it. */
static inline bool hd_is_even(const hd_form *form)
{
    return form->slope != HD_UNEVEN && !form->likely;
}

#endif
