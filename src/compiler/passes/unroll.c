#include "compiler/passes/passes.h"

hd_function *hd_unroll_loops(hd_kernel_plan *plan)
{
    return NULL;
}
