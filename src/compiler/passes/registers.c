#include "compiler/passes/passes.h"

hd_function *hd_use_registers(hd_kernel_plan *plan)
{
    return NULL;
}
