/* global_arrays.h: what global_arrays.c leaves for watch.c. */
#ifndef HD_COMPILER_PASSES_GLOBAL_ARRAYS_H
#define HD_COMPILER_PASSES_GLOBAL_ARRAYS_H

#include "compiler/compiler.h"

/* The `data` of a DECLARE_GLOBAL, whose operand is the array's base. */
typedef struct {
    const char *name; /* as the kernel would spell it, such as `grid.cells` */
    hd_array_use use;
} hd_global_array;

#endif
