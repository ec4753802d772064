#include "compiler/passes/passes.h"

hd_function *hd_tile(hd_kernel_plan *plan)
{
    return NULL;
}
