/* forms.h: linear forms in a few integer variables, and the boxes that those variables range over. */
#ifndef HD_COMPILER_STAGES_FORMS_H
#define HD_COMPILER_STAGES_FORMS_H

#include "compiler/analysis/analysis.h"

enum { HD_MOST_VARIABLES = 20 };

typedef uint32_t hd_variable_set; /* a bit for each */

/* Runs the next statement for the number of each variable in a set. */
#define HD_EACH_VARIABLE(v, set)                    \
    for (int v = 0; (v) < HD_MOST_VARIABLES; (v)++) \
        if ((set) >> (v)&1)

typedef struct {
    int64_t times[HD_MOST_VARIABLES], constant;
} hd_form;

/* Forms that are each at least 0. */
typedef HD_LIST(hd_form) hd_constraints;

/* Both ends are included. */
typedef struct {
    int64_t low[HD_MOST_VARIABLES], high[HD_MOST_VARIABLES];
} hd_box;

static inline int64_t hd_magnitude(int64_t value)
{
    return value < 0 ? -value : value;
}

static inline int64_t hd_length_along(const hd_box *box, int variable)
{
    return box->high[variable] - box->low[variable] + 1;
}

/* These round down and up, and need a positive divisor. */
int64_t hd_floor_quotient(int64_t dividend, int64_t divisor);
int64_t hd_ceiling_quotient(int64_t dividend, int64_t divisor);

hd_form hd_constant_form(int64_t constant);
hd_form hd_variable_form(int variable);
/* a + factor * b */
hd_form hd_form_sum(hd_form a, int64_t factor, const hd_form *b);
/* `form` with each variable replaced by its entry in `values`. */
hd_form hd_substitute(const hd_form *form, const hd_form *values);
bool hd_forms_are_equal(const hd_form *a, const hd_form *b);
hd_variable_set hd_variables_in(const hd_form *form);
hd_range hd_form_range(const hd_form *form, const hd_box *box);

/* The number of points, along these variables alone. It is 0 if the box is empty along any variable. */
double hd_volume(const hd_box *box, hd_variable_set variables);
/* Shrinks the box towards the points that meet the constraints. */
void hd_tighten(hd_box *box, hd_constraints constraints);
/* Grows `box` until it holds `other` too. */
void hd_enclose(hd_box *box, const hd_box *other);
/* Whether `form` is surely at least 0 at the points of the box that meet the constraints. */
bool hd_is_implied(const hd_form *form, const hd_box *box, hd_constraints constraints);

typedef enum { HD_NEVER_MEET, HD_MEET_IN_STEP, HD_MAY_MEET } hd_collision;

/* Whether two forms can have one value, each at a point of its own box. They meet *in step* if that needs the
 * two points to agree in all the variables of `steps`. */
hd_collision hd_find_collision(const hd_form *a, const hd_box *a_box, const hd_form *b, const hd_box *b_box,
                               hd_variable_set steps);

#endif
