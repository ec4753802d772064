/* Drops the derivatives that functions bring with them (lower/derivatives.c). The code as it was is kept for
 * the kernel's backward pass.
 *
 *     v2 = derived v1
 *     branch is_backward to b1 else b2        ->        store a[i], v1
 *     ...
 *     store a[i], v2
 */
#include "compiler/passes/passes.h"

static hd_inst *strip(hd_rewriter *r, const hd_inst *old)
{
    if (old->op == HD_OP_IS_BACKWARD)
        return hd_integer(r->to, HD_BOOL, false);
    return old->op == HD_OP_DERIVED ? hd_mapped(r, old->args[0]) : NULL;
}

hd_function *hd_strip_derivatives(hd_kernel_plan *plan)
{
    HD_EACH_INST (inst, plan->f)
        for (int i = 0; i < inst->count; i++)
            plan->marked = inst->args[i]->op == HD_OP_IS_BACKWARD ? plan->f : plan->marked;
    if (!plan->marked)
        return NULL;
    plan->f = hd_rewrite(plan->arena, plan->f, (hd_rewrite_rules){.replace = strip});
    return hd_tidy(plan);
}
