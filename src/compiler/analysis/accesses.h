/* accesses.h: which element each load, store and atomic reaches, and who else may reach it. */
#ifndef HD_COMPILER_ACCESSES_H
#define HD_COMPILER_ACCESSES_H

#include "compiler/analysis/variation.h"

/* What is known of one access. All of it assumes that no two parameters overlap, which is a fact of the
 * launch. */
typedef struct {
    /* The parameter, or the shared, local or constant array, that the element lies in. It is NULL if that
     * depends on the path taken. */
    const hd_inst *origin;
    const hd_array_use *array; /* if the origin is an array argument */
    /* The index along each of that array's axes, with NULL for an index of 0. `indices` itself is NULL if the
     * offset is not plainly one index times each stride, as in a view with a step, or once the strides have
     * been put in as constants. */
    const hd_inst **indices;

    /* No two threads reach the same element by this access. Either it is in a local array, or its indices
     * spell out the thread's position along each axis that the kernel asks about. The latter is enough only
     * if the grid is small and is flat along the other axes, the indices are in range, and the array does not
     * overlap itself. */
    bool own;
    int owner_axes; /* if it is `own` by its indices: how many of the first ones it takes to spell that out */
    bool written_later; /* this thread or another may write the element afterwards */
} hd_access_info;

/* The program's array whose base pointer is `origin`, or NULL. */
const hd_array_use *hd_array_with_base(const hd_program *program, const hd_inst *origin);

/* Returns an array by instruction id. `f` is the program's body, or was made from it. */
const hd_access_info *hd_find_accesses(hd_arena *arena, const hd_program *program, const hd_function *f);
/* A bit for each axis of the grid along which the function asks for the thread's or the block's index. */
int hd_axes_asked_about(const hd_function *f);
/* Whether both accesses are `own`, and no thread reaches by one of them the element that another thread
 * reaches by the other. */
bool hd_have_one_owner(const hd_access_info *a, const hd_access_info *b);
/* Whether a thread reaches a different element for each value of a loop's counter. `turns` is from
 * hd_vary_in_loop. */
bool hd_is_new_each_turn(const hd_variation *turns, const hd_inst *access);

#endif
