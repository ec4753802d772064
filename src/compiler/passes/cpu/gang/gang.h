/* gang.h: on the CPU, neighbouring threads run in step, one in each lane of the vector registers.
 *
 * A gang goes through the blocks in their order, with a bit mask `on` of the lanes that are in the present
 * one. Lanes that a branch sends further on wait there, in a mask of that block's own, until the gang
 * arrives.
 */
#ifndef HD_COMPILER_GANG_H
#define HD_COMPILER_GANG_H

#include "compiler/passes/passes.h"

/* A block, or the end of a loop, where the lanes gather for its next turn. */
typedef struct {
    const hd_block *block; /* or the loop's header */
    bool ends_loop;
    bool *waiting; /* by station: lanes may be waiting there while the gang is here */
    bool awaited;  /* it has a mask */
    bool joins;    /* lanes may come here at different times */
    bool leaks;    /* some lanes may leave this loop while others go on */
} hd_station;

typedef struct {
    HD_LIST(hd_station) stations;
    int *station_of, *end_of; /* by block; the second for a loop's header, else 0 */
    bool *idle;               /* by block: nothing that matters happens from here on */
} hd_schedule;

/* From one lane to the next. */
typedef enum { HD_SLOPE_ZERO, HD_SLOPE_ONE, HD_SLOPE_ANY, HD_UNEVEN } hd_slope;

typedef struct {
    bool varies;
    hd_slope slope;
    bool likely; /* the slope needs a check */
    bool held;   /* in a vector. Else it is worked out again by each loop over lanes that needs it */
    int work;    /* the operations that this takes */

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
/* And after any phis. */
hd_inst *hd_insert_after(hd_gang *g, const hd_inst *before, hd_inst model);
/* A copy in which each lane keeps the value that it last saw in a loop. */
bool hd_is_keepsake(const hd_inst *inst);

/* slopes.c */
bool hd_may_bend(const hd_inst *inst);
hd_form hd_slope_of(const hd_gang *g, const hd_inst *inst);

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

static inline bool hd_is_even(const hd_form *form)
{
    return form->slope != HD_UNEVEN && !form->likely;
}

/* Whether each lane does `inst`, even if they all have the same operands. */
static inline bool hd_each_lane_does(const hd_inst *inst)
{
    return hd_has(inst, HD_READS) && hd_has(inst, HD_WRITES);
}

#endif
