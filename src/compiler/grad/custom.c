/* Runs a function's own derivative (lower/derivatives.c), at the place of its call on the way back. */
#include "compiler/grad/reverse.h"

static hd_inst *seed_for(const hd_reverser *r, const hd_inst *result)
{
    hd_inst *adjoint = r->adjoints[result->id];
    return hd_convert(r->f, adjoint ? adjoint : hd_real(r->f, HD_F32, 0), result->type);
}

static hd_inst *twin_of(const hd_reverser *r, const hd_inst *pointer)
{
    hd_inst *twin = r->twins[r->survey->region_at[hd_origin(pointer)->id]->number];
    return twin && pointer->op == HD_OP_ADDRESS ? hd_add(r->f, hd_access_in(r, pointer, twin)) : twin;
}

/* An array with no gradient reads as zeros there, and takes no writes. */
static hd_inst *copy_access(const hd_reverser *r, const hd_inst *old)
{
    const hd_inst *origin = hd_origin(hd_base(old));
    const hd_region *region = r->survey->region_at[origin->id];
    if (origin->op == HD_OP_TWIN && !twin_of(r, origin->args[0]))
        return hd_integer(r->f, hd_accessed_type(old), 0);
    if (region && region->array < 0 && region->written)
        hd_refuse_gradient(r, old, "a derivative that reads its caller's local or shared array",
                           "pass the function the array's items, as numbers");
    return NULL;
}

static hd_inst *copy_instruction(const hd_region_copy *c, const hd_inst *old, int instance)
{
    const hd_reverser *r = c->context;
    switch (old->op) {
    case HD_OP_SEED: return seed_for(r, old->args[0]);
    case HD_OP_ACCUMULATE: return hd_forward(r, old->args[1]);
    case HD_OP_TWIN: return twin_of(r, old->args[0]) ? twin_of(r, old->args[0]) : hd_forward(r, old->args[0]);
    default: return !old->block ? hd_in_wave(&r->log, old) : hd_is_access(old) ? copy_access(r, old) : NULL;
    }
}

static hd_block *leave_derivative(const hd_region_copy *c, const hd_block *old, int side)
{
    const hd_reverser *r = c->context;
    return r->survey->in_derivative[old->next[side]->id] ? NULL : c->end;
}

void hd_run_derivative(hd_reverser *r, const hd_block *gate)
{
    static const hd_copy_rules rules = {.replace = copy_instruction, .divert = leave_derivative};
    if (r->counts_ties)
        return;
    const hd_block *first = gate->next[0];
    const hd_copy_rules *outer = r->copy.rules;
    r->copy.rules = &rules;
    r->copy.end = hd_block_new(r->f);
    hd_copy_from(&r->copy, first);
    r->copy.rules = outer;
    hd_block_start(r->f, r->copy.end);
    for (int at = first->enter; at < first->leave; at++)
        HD_EACH (inst, r->survey->f->preorder[at]->insts)
            if (inst->op == HD_OP_ACCUMULATE)
                hd_add_to_adjoint(r, inst->args[0], hd_forward(r, inst), NULL);
}
