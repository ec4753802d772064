/* updates.h: the additions that a gather could do, and what it would need for each. */
#ifndef HD_COMPILER_STAGES_UPDATES_H
#define HD_COMPILER_STAGES_UPDATES_H

#include "compiler/grad/stages/nest.h"

/* An atomic addition whose result is unused; or the store of `a[i] += amount`. */
typedef struct {
    const hd_inst *inst, *amount;
    const hd_domain *domain;
    const hd_form *offset;   /* NULL if it is not linear */
    hd_variable_set owners;  /* the variables that the offset depends on */
    hd_insts bends;          /* where any is not straight, the remainder keeps the update */
    hd_constraints straight; /* of those bends */
    hd_insts needs;          /* all that the amount depends on, as far as the saved values */
} hd_update;

typedef struct {
    hd_nest *nest;
    hd_insts accesses;          /* to the arrays that the program writes */
    HD_LIST(hd_update) movable; /* in the order of the code */
    /* By id: a gather would have to find this value saved. It is a loop's result or state, or a costly
     * invariant, or comes from memory that changes. */
    bool *is_fleeting;
    /* Some value can be had only while the program does its writes. So the remainder runs first, and saves.
     */
    bool remainder_saves;
} hd_updates;

hd_updates hd_find_updates(hd_nest *nest);
/* Whether no other thread reaches the element, by this access or by any other. */
bool hd_is_own_element(const hd_updates *u, const hd_inst *access);
/* The form of an offset, for cost models. Where it is not linear, the variables get long strides. */
hd_form hd_guess_form(hd_nest *nest, const hd_inst *offset, hd_variable_set variables);

#endif
