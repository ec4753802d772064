/* dump.h: what HEDDLE_PRINT_AFTER shows. */
#ifndef HD_COMPILER_DUMP_H
#define HD_COMPILER_DUMP_H

#include "compiler/passes/plan.h"

/* Returns a heading that names the pass, the plan's decisions so far, and a listing of the IR. */
const char *hd_dump(const hd_kernel_plan *plan, const char *pass);
/* Returns a listing of the program's body, with what the analyses say of each loop, index and access. */
const char *hd_dump_analyses(const hd_kernel_plan *plan);

#endif
