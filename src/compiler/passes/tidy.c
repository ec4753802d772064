/* Cleans up after another pass. A rewrite with no rules still folds constants, computes repeated work once,
 * and drops dead code.
 *
 *     v1 = add i, 0                v2 = load a[i]
 *     v2 = load a[v1]      ->      store b[i], v2
 *     v3 = multiply v2, 2
 *     store b[i], v2
 */
#include "compiler/passes/passes.h"

hd_function *hd_tidy(hd_kernel_plan *plan)
{
    return hd_rewrite(plan->arena, plan->f, (hd_rewrite_rules){.joins_blocks = plan->assumed != NULL});
}

hd_function *hd_editable(hd_kernel_plan *plan)
{
    return plan->own ? plan->own : hd_tidy(plan);
}
