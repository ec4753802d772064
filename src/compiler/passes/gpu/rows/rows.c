#include "compiler/passes/passes.h"

hd_function *hd_share_rows(hd_kernel_plan *plan)
{
    return NULL;
}
