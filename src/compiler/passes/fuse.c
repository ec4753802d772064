/* Contracts a * b + c into a fused multiply-add, which rounds once, if nothing else uses the product.
 *
 *     v1 = multiply a, b      ->      v2 = fma a, b, c
 *     v2 = add v1, c
 *
 * The C compilers are told not to fuse, and this runs before any variant is made. So every variant, on either
 * device, rounds in the same places.
 */
#include "compiler/passes/passes.h"

static bool is_fusable(const hd_rewriter *r, const hd_inst *old)
{
    const int *uses = r->rules.context;
    return old->op == HD_OP_MULTIPLY && uses[old->id] == 1;
}

static hd_inst *fuse(hd_rewriter *r, const hd_inst *old)
{
    if ((old->op != HD_OP_ADD && old->op != HD_OP_SUBTRACT) || !hd_is_float(old->type))
        return NULL;
    int side = !is_fusable(r, old->args[0]);
    const hd_inst *product = old->args[side];
    if (!is_fusable(r, product))
        return NULL;
    hd_inst *factor = hd_mapped(r, product->args[0]), *term = hd_mapped(r, old->args[!side]);
    if (old->op == HD_OP_SUBTRACT && side)
        factor = hd_op1(r->to, HD_OP_NEGATE, factor);
    else if (old->op == HD_OP_SUBTRACT)
        term = hd_op1(r->to, HD_OP_NEGATE, term);
    return hd_op3(r->to, HD_OP_FMA, factor, hd_mapped(r, product->args[1]), term);
}

hd_function *hd_fuse(hd_kernel_plan *plan)
{
    hd_arena *arena = plan->arena;
    const hd_function *f = plan->f;
    const bool *live = hd_find_live(arena, f);
    int *uses = HD_NEW(arena, int, f->inst_count);
    HD_EACH_INST (inst, f)
        for (int i = 0; live[inst->id] && i < inst->count; i++)
            uses[inst->args[i]->id]++;
    return hd_rewrite(arena, f, (hd_rewrite_rules){fuse, .context = uses});
}
