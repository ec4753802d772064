/* Puts constants in place of the parameters whose value the launch's facts give. For a contiguous array:
 *
 *     v1 = offset a.offset, i, a.stride0      ->      v2 = load a.base[i of a.shape0]
 *     v2 = load a.base[v1 of a.extent]
 */
#include "compiler/passes/passes.h"

static hd_inst *specialize(hd_rewriter *r, const hd_inst *old)
{
    const hd_assumptions *assumed = r->rules.context;
    if (old->op == HD_OP_MAY_OVERLAP) {
        const hd_inst *a = hd_origin(old->args[0]), *b = hd_origin(old->args[1]);
        bool apart = a->op == HD_OP_PARAM && b->op == HD_OP_PARAM && a->number != b->number &&
                     assumed->alone[a->number];
        return apart ? hd_integer(r->to, HD_BOOL, false) : NULL;
    }
    if (assumed->size && old->op == HD_OP_BLOCK_DIM)
        return hd_integer(r->to, old->type, assumed->block[old->number]);
    if (assumed->size && old->op == HD_OP_THREAD_INDEX && assumed->block[old->number] == 1)
        return hd_integer(r->to, old->type, 0);
    if (old->op != HD_OP_PARAM)
        return NULL;
    int slot = assumed->same_as[old->number];
    hd_range range = assumed->slots[slot];
    if (hd_is_integer(old->type) && range.low == range.high)
        return hd_integer(r->to, old->type, (int64_t)range.low);
    return hd_unpinned(r->to, HD_OP_PARAM, old->type, (uint64_t)slot);
}

hd_function *hd_specialize(hd_kernel_plan *plan)
{
    return hd_rewrite(plan->arena, plan->f, (hd_rewrite_rules){specialize, .context = plan->assumed});
}
