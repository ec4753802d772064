/* Hides from NVRTC that a value was loaded from an array which the kernel writes. NVRTC joins the loads of
 * two paths into one, with a choice between their addresses. If either is in a read-only `restrict` array,
 * it then takes both for read-only (ld.global.nc), and the load misses the kernel's own stores.
 *
 *     v1 = load written[i]      ->      v1 = load written[i]
 *                                       v2 = hide_loaded v1
 *
 * That costs no instruction.
 */
#include "compiler/analysis/accesses.h"
#include "compiler/passes/passes.h"

static const hd_array_use *array_loaded_by(const hd_kernel_plan *plan, const hd_inst *inst)
{
    return inst->op == HD_OP_LOAD ? hd_array_with_base(plan->program, hd_origin(hd_base(inst))) : NULL;
}

static hd_inst *hide(hd_rewriter *r, const hd_inst *old)
{
    const hd_array_use *array = array_loaded_by(r->rules.context, old);
    if (!array || !array->written)
        return NULL;
    hd_inst *load = hd_add(r->to, hd_mapped_model(r, old));
    return hd_add(r->to, (hd_inst){HD_OP_HIDE_LOADED, load->type, .count = 1, .args = &load});
}

hd_function *hd_hide_written_loads(hd_kernel_plan *plan)
{
    bool loads_written = false, loads_read_only = false;
    HD_EACH_INST (inst, plan->f) {
        const hd_array_use *array = array_loaded_by(plan, inst);
        loads_written |= array && array->written;
        loads_read_only |= array && !array->written && plan->restricted && plan->restricted[array->slot];
    }
    if (!loads_written || !loads_read_only)
        return NULL;
    return hd_rewrite(plan->arena, plan->f, (hd_rewrite_rules){.replace = hide, .context = plan});
}
