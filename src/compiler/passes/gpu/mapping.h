/* mapping.h: running a GPU launch in blocks of our own choosing. */
#ifndef HD_COMPILER_PASSES_MAPPING_H
#define HD_COMPILER_PASSES_MAPPING_H

#include "compiler/passes/passes.h"

/* What a value depends on: a thread's position on axis 0, 1 or 2, and anything but integer parameters. */
enum { HD_ON_POSITION = 7, HD_ON_DATA = 8, HD_ON_EVERYTHING = 15 };
/* By id. Paths are left out: it is for threads that have gone the same way. */
uint8_t *hd_find_dependence(hd_arena *arena, const hd_function *f);

#endif
