/* nest.h: a backward program as a nest of loops, in which the axes of the grid are the outermost.
 *
 * A *counter* is a thread's position along an axis, or the number of a loop's turn. Each is one *variable*,
 * or several if the code divides it, as in `i, j = p // n, p % n`. Most indices are then linear forms.
 *
 * An index such as `min(i + 1, n - 1)`, `(i + 1) % n` or one that may count from the end is linear only away
 * from the edges. Its operation is a *bend*, and its form holds where each of its bends is *straight*.
 */
#ifndef HD_COMPILER_STAGES_NEST_H
#define HD_COMPILER_STAGES_NEST_H

#include "compiler/grad/stages/forms.h"
#include "compiler/grad/stages/stages.h"

enum { HD_MOST_DIGITS = 4 };

typedef struct {
    int64_t count; /* it is below this; 0 for a loop that is not part of the nest */
    int digits;
    int64_t scales[HD_MOST_DIGITS]; /* of its variables; the first is 1, and each divides the next */
    hd_form form;
    /* For a loop. One that is a grid-stride loop stands for the position along `strided_axis`, and its
     * counter is the loop's own. */
    hd_counted_loop loop;
    int strided_axis; /* or -1 */
    int64_t step;
} hd_counter;

/* Where a bend is straight, it is `args[side] + times * args[!side]`. */
typedef struct {
    bool is_bend;
    int side;
    int64_t times;
} hd_bend;

/* What is known of an integer. */
typedef struct {
    bool is_linear, is_bent;
    hd_form form;
    hd_bend bend;
} hd_index;

/* The turns and threads in which a block may run. */
typedef struct {
    hd_variable_set variables, threads; /* the second tell threads apart */
    hd_box box;
    hd_constraints constraints;
} hd_domain;

typedef struct {
    hd_arena *arena;
    const hd_stage_request *request;
    const hd_function *f; /* a loop's values reach the code after it through an EXIT_COPY */
    hd_counter *counters; /* the three axes, and then the loops */
    int counter_count, variable_count;
    hd_box box;
    hd_index **indices;  /* by id */
    hd_domain **domains; /* by block */
    bool may_split, has_split;
} hd_nest;

/* Returns false if the program's threads are not just points of a grid. */
bool hd_find_nest(hd_arena *arena, const hd_stage_request *request, hd_nest *nest);
const hd_counter *hd_counter_of(const hd_nest *nest, const hd_ir_loop *loop);
/* The counter of the grid-stride loop around `block` that stands for the axis, or else the axis's own. */
const hd_counter *hd_counter_along(const hd_nest *nest, const hd_block *block, int axis);
/* Whether all the loops around `block` are part of the nest. */
bool hd_is_in_nest(hd_nest *nest, const hd_block *block);

const hd_index *hd_index_of(hd_nest *nest, const hd_inst *value);
/* The form of `value` where its bends are straight, if that has only these variables; else NULL. */
const hd_form *hd_form_among(hd_nest *nest, const hd_inst *value, hd_variable_set variables);
/* The bends that `value` depends on, which must be linear. */
hd_insts hd_find_bends(hd_nest *nest, const hd_inst *value);
/* The constraints that hold just where those bends are straight. */
hd_constraints hd_straightness(hd_nest *nest, hd_insts bends);
/* The form of `value`, if it holds throughout the domain; else NULL. */
const hd_form *hd_exact_form(hd_nest *nest, const hd_inst *value, const hd_domain *domain);
/* Gives the constraint that holds just where an integer comparison has this outcome. False if there is none.
 */
bool hd_as_constraint(hd_nest *nest, const hd_inst *test, bool outcome, hd_variable_set variables,
                      hd_form *constraint);
const hd_domain *hd_domain_of(hd_nest *nest, const hd_block *block);

/* indices.c: works out what hd_index_of remembers. */
hd_index hd_work_out_index(hd_nest *nest, const hd_inst *value);

#endif
