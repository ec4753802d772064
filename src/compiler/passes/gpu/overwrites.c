/* Makes a store wait for the thread's own load of that element. A store that reaches a GPU's cache while the
 * load is still on its way from memory slows the whole kernel down several times over.
 *
 *     old = a[i]                  old = a[i]
 *     a[i] = 0            ->      a[i] = old if old has the bits of 0 else 0
 *
 * The value is the same. The comparison is hidden from NVRTC, which would see that.
 */
#include "compiler/ir/build.h"
#include "compiler/passes/passes.h"

enum { DEEPEST_USE = 8 };

static bool depends_on(const hd_inst *value, const hd_inst *load, int depth)
{
    bool found = value == load;
    for (int i = 0;
         !found && depth && value->block == load->block && value->op != HD_OP_PHI && i < value->count; i++)
        found = depends_on(value->args[i], load, depth - 1);
    return found;
}

static const hd_inst *find_pending_load(const hd_inst *store)
{
    const hd_inst *found = NULL;
    if (store->op != HD_OP_STORE || hd_origin(hd_base(store))->op != HD_OP_PARAM ||
        hd_scalars[hd_accessed_type(store)].size < 4 || hd_scalars[hd_accessed_type(store)].size > 8)
        return NULL;
    for (hd_inst *const *inst = store->block->insts.at; *inst != store; inst++)
        if ((*inst)->op == HD_OP_LOAD && hd_base(*inst) == hd_base(store) &&
            hd_offset(*inst) == hd_offset(store) && (*inst)->type == hd_accessed_type(store))
            found = *inst;
    return found && !depends_on(hd_stored(store), found, DEEPEST_USE) ? found : NULL;
}

static hd_inst *wait_for_load(hd_rewriter *r, const hd_inst *old)
{
    const hd_inst *load = find_pending_load(old);
    if (!load)
        return NULL;
    hd_function *f = r->to;
    hd_scalar bits = hd_scalar_of('i', hd_scalars[load->type].size);
    hd_inst store = hd_mapped_model(r, old), *before = hd_mapped(r, load);
    hd_inst *hidden = hd_op1(f, HD_OP_HIDE_LIMIT, hd_reinterpret(f, before, bits));
    hd_inst *is_unchanged = hd_op2(f, HD_OP_EQUAL, hidden, hd_reinterpret(f, hd_stored(&store), bits));
    store.args[HD_ACCESS_VALUE] = hd_select(f, is_unchanged, before, hd_stored(&store));
    return hd_add(f, store);
}

hd_function *hd_delay_overwrites(hd_kernel_plan *plan)
{
    HD_EACH_INST (inst, plan->f)
        if (find_pending_load(inst))
            return hd_rewrite(plan->arena, plan->f, (hd_rewrite_rules){.replace = wait_for_load});
    return NULL;
}
