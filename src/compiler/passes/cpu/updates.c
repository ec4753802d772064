/* In a Warp kernel `a[i] += x` is atomic, and on the CPU an atomic is slow. This makes it a plain update
 * again where each element belongs to one thread, as it does for `i = wp.tid()`.
 *
 *     atomic_add a.base[i], x      ->      v1 = load a.base[i]
 *                                          v2 = add v1, x
 *                                          store a.base[i], v2
 *
 * An atomic that the user asked for by name stays, since another launch may be running beside this one.
 */
#include "compiler/analysis/accesses.h"
#include "compiler/passes/passes.h"

/* By slot: whether the array's atomics are all implicit, and share no element between two threads. NULL if
 * that holds for none. */
static const bool *find_uncontested(const hd_kernel_plan *plan)
{
    const hd_access_info *accesses = hd_find_accesses(plan->arena, plan->program, plan->f);
    int slots = plan->program->parameters->part_count;
    const hd_access_info **first = HD_NEW(plan->arena, const hd_access_info *, slots);
    bool *uncontested = HD_NEW(plan->arena, bool, slots);
    HD_EACH (array, plan->program->arrays)
        uncontested[array.slot] = plan->assumed->alone[array.slot] && plan->assumed->distinct[array.slot];
    HD_EACH_INST (inst, plan->f) {
        const hd_access_info *access = &accesses[inst->id];
        if (!hd_is_access(inst) || !hd_has(inst, HD_SYNCS) || (access->origin && !access->array))
            continue;
        if (!access->origin)
            return NULL;
        int slot = access->array->slot;
        first[slot] = first[slot] ? first[slot] : access;
        uncontested[slot] &= inst->implicit && hd_have_one_owner(first[slot], access);
    }
    HD_EACH (array, plan->program->arrays)
        if (uncontested[array.slot])
            return uncontested;
    return NULL;
}

static hd_op plain_op(hd_op atomic)
{
    switch (atomic) {
    case HD_OP_ATOMIC_AND: return HD_OP_AND;
    case HD_OP_ATOMIC_OR: return HD_OP_OR;
    case HD_OP_ATOMIC_XOR: return HD_OP_XOR;
    default: return HD_OP_ADD;
    }
}

static hd_inst *update_plainly(hd_rewriter *r, const hd_inst *old)
{
    const bool *uncontested = r->rules.context;
    const hd_inst *origin = old->implicit ? hd_origin(hd_base(old)) : NULL;
    if (!origin || origin->op != HD_OP_PARAM || !uncontested[origin->number])
        return NULL;
    hd_function *f = r->to;
    hd_inst **args = hd_mapped_model(r, old).args;
    hd_inst *before =
        hd_add(f, (hd_inst){HD_OP_LOAD, old->type, .count = hd_ops[HD_OP_LOAD].arity, .args = args});
    hd_scalar working = hd_is_half(old->type) ? HD_F32 : old->type;
    hd_inst *after = hd_op2(f, plain_op(old->op), hd_convert(f, before, working),
                            hd_convert(f, args[HD_ACCESS_VALUE], working));
    args[HD_ACCESS_VALUE] = hd_convert(f, after, old->type);
    hd_add(f, (hd_inst){HD_OP_STORE, HD_VOID, .count = hd_ops[HD_OP_STORE].arity, .args = args});
    return before;
}

hd_function *hd_relax_updates(hd_kernel_plan *plan)
{
    bool any = false;
    HD_EACH (array, plan->program->arrays)
        any |= plan->assumed->distinct[array.slot];
    const bool *uncontested = any && !plan->program->links && plan->assumed->most_threads <= HD_SMALL
                                  ? find_uncontested(plan)
                                  : NULL;
    if (!uncontested)
        return NULL;
    plan->relaxed = true;
    return hd_rewrite(plan->arena, plan->f, (hd_rewrite_rules){update_plainly, .context = uncontested});
}
