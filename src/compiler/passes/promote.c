#include "compiler/passes/passes.h"

hd_function *hd_promote_elements(hd_kernel_plan *plan)
{
    return NULL;
}
