#include "compiler/passes/passes.h"

hd_function *hd_make_selects(hd_kernel_plan *plan)
{
    return NULL;
}
