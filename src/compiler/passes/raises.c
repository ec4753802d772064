/* Makes each `raise` an error on the host, where it would otherwise only warn. numba's ufuncs for the CPU
 * raise even without debug=True, so those that stand in for them must too.
 *
 *     raise ValueError (warning)      ->      raise ValueError
 */
#include "compiler/passes/passes.h"

hd_function *hd_make_raises_fatal(hd_kernel_plan *plan)
{
    hd_function *f = hd_editable(plan);
    HD_EACH_INST (inst, f)
        if (inst->op == HD_OP_RAISE) {
            hd_raise *raise = hd_copy(plan->arena, inst->data, sizeof *raise);
            raise->fatal = true;
            inst->data = raise;
        }
    return f;
}
