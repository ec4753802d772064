/* tiles.h: the stages of tiling. tiles.c has the whole picture. */
#ifndef HD_COMPILER_TILES_H
#define HD_COMPILER_TILES_H

#include "compiler/analysis/variation.h"
#include "compiler/passes/gpu/layout.h"

/* fold.c and spread.c. Each of these two makes `plan` describe a grid with one more axis, or returns false.
 * That grid may be too long for a GPU, so its blocks must be made persistent. */
bool hd_fold_grid(hd_kernel_plan *plan);
bool hd_spread_loop(hd_kernel_plan *plan);
/* An axis along which the grid is flat, or -1. */
int hd_spare_axis(const hd_kernel_plan *plan);
/* Begins the function whose values `plan->extents` are, and moves those that there are into it. */
hd_function *hd_begin_extents(hd_kernel_plan *plan);
/* Ends that function, and gives `axis` an extent from it, and blocks of one thread. */
void hd_end_extents(hd_kernel_plan *plan, hd_function *f, int axis, const hd_inst *extent, int64_t about);

/* split.c: a kernel in two parts. */

/* A loop of `sums`. Its counter goes from 0 to `trips`, and is the first phi of its header. */
typedef struct {
    hd_block *header;
    hd_inst *trips;
    hd_inst *reached; /* whether the point would enter it, from the start of the loop around it */
    int64_t about_trips;
    int conditional_cost; /* of the work that the kernel does only in some turns */
    bool is_batch;        /* `rest` runs at the end of each turn, and not after all the loops */
    const hd_place *place;
} hd_sum_loop;

/* A value that `sums` computes for `rest`. */
typedef struct {
    const hd_inst *computed, *wanted;
} hd_handover;

typedef struct {
    /* The kernel's loops and all that leads to them, with no store and no other branch. It may be run for any
     * point at all, provided that its loads are kept inside their arrays. */
    hd_function *sums;
    hd_function *rest;          /* the kernel without its loops */
    HD_LIST(hd_sum_loop) loops; /* in the order of `sums->loops` */
    HD_LIST(hd_handover) results;
    int rest_cost;
} hd_split_kernel;

/* Returns whether the kernel can be split. */
bool hd_split_off_loops(hd_kernel_plan *plan, hd_split_kernel *split);

/* roles.c: who computes each value of `sums`, once the axes of a tile are chosen. */

/* The axes of a tile along which a value varies, as a mask. Neighbouring lanes take neighbouring columns. */
typedef enum { HD_BY_NEITHER, HD_BY_COLUMN, HD_BY_ROW, HD_BY_BOTH, HD_TILE_SIDES = HD_BY_BOTH } hd_tile_axes;

typedef struct {
    uint8_t axes;    /* an hd_tile_axes */
    bool turns;      /* it is in an innermost loop, and changes from turn to turn */
    bool portable;   /* any thread can compute it for any point and turn */
    bool costly;     /* in each turn that takes a load or a function's call */
    bool computed;   /* each thread computes it for its own points */
    bool staged;     /* threads read it from shared memory instead */
    bool ordered;    /* it is in the loop of the rows, and needs what the row before has left */
    bool handed;     /* it is not, but such a value needs it, and gets it through shared memory */
    bool moves_bits; /* it is a conversion that widening.c can do */
    bool tested;     /* it is staged, and such a conversion needs it to be tame */
} hd_tile_role;

/* What a loop stages for the columns, for the rows, or for all points alike. */
typedef struct {
    hd_insts values, loads;
    int bytes, widest; /* of all the values for one position and turn; of the largest */
    int cost;          /* of fetching them */
    bool along_turns;  /* memory follows the turns, and not the positions */
} hd_tile_side;

/* The work of one turn of an innermost loop. The arrays are by hd_tile_axes. */
typedef struct {
    hd_tile_side sides[HD_TILE_SIDES];
    int time[HD_BY_BOTH + 1], size[HD_BY_BOTH + 1]; /* in a GPU's issue slots, and in instructions */
    bool moves_bits;                                /* some value in it does */
} hd_turn_work;

/* Besides the grid's three axes, a tile's rows may lie along the turns of an outer loop. */
enum { HD_LOOP_AXIS = 3, HD_POINT_AXES };

typedef struct {
    const hd_kernel_plan *plan;
    const hd_split_kernel *split;
    int column_axis, row_axis;      /* the user's; `row_axis` is -1 for a line */
    const hd_sum_loop *row_loop;    /* for HD_LOOP_AXIS; else NULL */
    hd_tile_role *roles;            /* by id */
    hd_turn_work *work;             /* by loop */
    int kept[HD_BY_BOTH + 1];       /* the registers that last through a loop, for each instance */
    int other_size[HD_BY_BOTH + 1]; /* of what each instance computes outside the turns */
    int handed_bytes, ordered_cost; /* for each point, in the loop of the rows */
    bool is_triangular; /* a point compares its row with its column, so half the tiles may have no work */
} hd_contraction;

static inline bool hd_is_line(const hd_contraction *c)
{
    return c->row_axis < 0;
}

/* Returns whether every load in an innermost loop can be shared along one of the axes in `c`, and if so fills
 * in the other fields. */
bool hd_assign_roles(const hd_grid_variation *variation, hd_contraction *c);

/* shape.c: the cost model. */

typedef struct {
    int threads[HD_TILE_SIDES], points[HD_TILE_SIDES]; /* of a block and of a thread; 1 for HD_BY_NEITHER */
    int depth;                                         /* how many turns a tile in shared memory holds */
    int unrolled;                                      /* how many of those are written out */
    int resident; /* how many blocks a multiprocessor is to have registers for */
    double time;  /* only for comparing shapes; 0 if no shape fits */
} hd_tile_shape;

/* `store_cost` is what a point's stores cost with lanes along the columns. */
hd_tile_shape hd_choose_tile_shape(const hd_contraction *c, int store_cost);

static inline int hd_tile_span(const hd_tile_shape *shape, int side)
{
    return shape->threads[side] * shape->points[side];
}

static inline int hd_tile_threads(const hd_tile_shape *shape)
{
    return shape->threads[HD_BY_COLUMN] * shape->threads[HD_BY_ROW];
}

/* How many of a side's items one access takes at most. */
static inline int hd_items_at_once(const hd_tile_side *side)
{
    return HD_WIDEST_ACCESS / (side->widest > 4 ? side->widest : 4);
}

/* How many of a thread's points on this side it reads from a tile at once. */
static inline int hd_tile_group(const hd_tile_shape *shape, const hd_turn_work *work, int side)
{
    int most = hd_items_at_once(&work->sides[side]);
    return shape->points[side] < most ? shape->points[side] : most;
}

/* The items from one turn to the next in a tile. The padding spreads a column over the banks. */
static inline int hd_tile_pitch(const hd_tile_shape *shape, const hd_turn_work *work, int side)
{
    int span = hd_tile_span(shape, side);
    return span + (span > 1 && work->sides[side].along_turns ? hd_items_at_once(&work->sides[side]) : 0);
}

/* points.c, stage.c, order.c and finish.c: the code of a real thread. */

typedef struct {
    const hd_kernel_plan *plan;
    const hd_contraction *contraction;
    hd_tile_shape shape;
    hd_function *f;
    hd_inst *corner[HD_POINT_AXES]; /* the block's first point, by the user's axis */
    hd_inst *lanes[HD_TILE_SIDES];  /* the thread's column and row among the block's threads */
    hd_inst *row_count;             /* the trips of the rows' loop, if there is one */
    bool tame;                      /* the turns being built are for a tile with no wild value */
    hd_region_copy points; /* of `sums`, with an instance for each of the thread's points, row by row */
    hd_variable **carried; /* by a phi's id, then by instance */
} hd_tiler;

/* The first of a thread's points at which a value that varies along `axes` is as it is at `point`. */
static inline int hd_first_point_alike(const hd_tile_shape *shape, int axes, int point)
{
    int column = point % shape->points[HD_BY_COLUMN];
    return (axes & HD_BY_COLUMN ? column : 0) + (axes & HD_BY_ROW ? point - column : 0);
}

/* Runs the next statement for each of a copy's instances that has a `value` of its own. */
#define EACH_INSTANCE(instance, c, value)                             \
    for (int instance = 0; (instance) < (c)->instances; (instance)++) \
        if ((c)->rules->first_alike(c, value, instance) == (instance))

/* The column or the row, in the block's tile, of the thread's point number `point` along that side. */
hd_inst *hd_place_in_tile(const hd_tiler *t, int side, hd_inst *point);
/* Fills `position` for the point in this column and row of the block's tile. */
void hd_tile_position(const hd_tiler *t, hd_inst *column, hd_inst *row, hd_inst *position[HD_POINT_AXES]);
/* Copies a load of `sums` for all instances. One that is outside its array gives some item that is inside. If
 * `enabled` is false, or the array is empty, all give 0. */
void hd_speculate_load(const hd_tiler *t, const hd_region_copy *c, const hd_inst *load, hd_inst *enabled);
/* For the `replace` of a copy of `sums`: what takes the place of `old` at `position`, or NULL. */
hd_inst *hd_speculate(const hd_tiler *t, const hd_region_copy *c, const hd_inst *old, int instance,
                      hd_inst *const position[HD_POINT_AXES]);
/* Builds the whole of `t->f`, which has been begun and has its corner. */
void hd_build_points(hd_tiler *t);

/* The tiles of one side of a loop, and the thread's part in filling them. */
typedef struct hd_stage hd_stage;
/* Sets the tiles aside, and computes what their values need from before the loop. */
hd_stage *hd_begin_stage(hd_tiler *t, int loop, int side);
/* Issues the loads for the turns from `first` on, if `enabled`. */
void hd_fetch_stage(hd_stage *s, hd_inst *first, hd_inst *enabled);
/* Computes the values from those loads into `buffer`, which is 0 or 1. Sets `wild` unless all are tame. */
void hd_fill_stage(hd_stage *s, hd_inst *buffer, hd_variable wild);
/* Gives the thread's points their values for one of the turns in `buffer`. */
void hd_read_stage(const hd_stage *s, hd_inst *buffer, hd_inst *turn);

/* Takes the `phis` of the rows' loop through a tile's rows. Their variables are those of the first row. */
void hd_carry_in_order(const hd_tiler *t, hd_insts phis);
/* Runs `rest` for each of the thread's points. */
void hd_finish_points(hd_tiler *t);

/* widening.c: float64 sums of float32 terms. */

/* Finds the conversions in `loop` that can be done by moving bits, and returns whether there are any. */
bool hd_mark_widenings(hd_contraction *c, const hd_ir_loop *loop);
hd_inst *hd_is_wild(hd_function *f, hd_inst *value);
/* What takes the place of `sum` in a tile with no wild value, or NULL. */
hd_inst *hd_add_by_bits(const hd_tiler *t, const hd_inst *sum, int point);

#endif
