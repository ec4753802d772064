#include "compiler/passes/passes.h"

hd_function *hd_merge_threads(hd_kernel_plan *plan)
{
    return NULL;
}
