#include "compiler/passes/passes.h"

hd_function *hd_pad_shared(hd_kernel_plan *plan)
{
    return NULL;
}
