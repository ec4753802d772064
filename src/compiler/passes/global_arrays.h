/* global_arrays.h: declares the arrays in global memory, so that a checked kernel looks for races in them. */
#ifndef HD_COMPILER_PASSES_GLOBAL_ARRAYS_H
#define HD_COMPILER_PASSES_GLOBAL_ARRAYS_H

#include "compiler/compiler.h"

/* The `data` of a DECLARE_GLOBAL, whose operand is the array's base. */
typedef struct {
    const char *name; /* as the kernel would spell it, such as `grid.cells` */
    hd_array_use use;
} hd_global_array;

/* Changes `f`, the program's body, to start with a DECLARE_GLOBAL for each array that it uses. passes/watch.c
 * turns those into calls. A kernel that writes no array can have no race there, and gets none. The program's
 * effects must have been found. The names come from the kernel's `code`, and from what it was `lowered` to.
 */
void hd_declare_global_arrays(hd_function *f, const hd_program *program, const hd_code *code,
                              const hd_function *lowered);

#endif
