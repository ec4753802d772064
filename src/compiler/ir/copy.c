/* Copies of regions; see edit.h. */
#include "compiler/ir/edit.h"

void hd_start_copy(hd_region_copy *c)
{
    c->values = HD_NEW(c->to->arena, hd_inst *, c->from->inst_count * c->instances);
    c->blocks = HD_NEW(c->to->arena, hd_block *, c->from->blocks.count);
}

static int first_alike(const hd_region_copy *c, const hd_inst *old, int instance)
{
    return c->rules->first_alike ? c->rules->first_alike(c, old, instance) : instance;
}

static hd_inst **value_for(const hd_region_copy *c, const hd_inst *old, int instance)
{
    return &c->values[old->id * c->instances + first_alike(c, old, instance)];
}

hd_inst hd_copied_model(const hd_region_copy *c, const hd_inst *old, int instance)
{
    hd_inst model = *old;
    model.args = HD_NEW(c->to->arena, hd_inst *, old->count);
    for (int i = 0; i < old->count; i++)
        model.args[i] = hd_copied(c, old->args[i], instance);
    return model;
}

static hd_inst *copy_inst(const hd_region_copy *c, const hd_inst *old, int instance)
{
    hd_inst *replacement = c->rules->replace ? c->rules->replace(c, old, instance) : NULL;
    return replacement ? replacement : hd_add(c->to, hd_copied_model(c, old, instance));
}

/* What stands for a value from outside is not remembered, since it may be made in the open block. */
hd_inst *hd_copied(const hd_region_copy *c, const hd_inst *old, int instance)
{
    hd_inst *made = *value_for(c, old, instance);
    return made ? made : copy_inst(c, old, instance);
}

void hd_set_copied(const hd_region_copy *c, const hd_inst *old, int instance, hd_inst *value)
{
    *value_for(c, old, instance) = value;
}

hd_inst *hd_copy_slice(const hd_region_copy *c, const hd_inst *old, int instance)
{
    hd_inst **made = value_for(c, old, instance);
    *made = *made || !c->rules->replace ? *made : c->rules->replace(c, old, instance);
    if (*made)
        return *made;
    hd_inst model = *old;
    model.args = HD_NEW(c->to->arena, hd_inst *, old->count);
    for (int i = 0; i < old->count; i++)
        model.args[i] = hd_copy_slice(c, old->args[i], instance);
    c->to->place = old->block ? old->place : c->to->place;
    return *made = hd_add(c->to, model);
}

/* The copy of a block that the open one is about to lead to, with that edge's values in its phis. */
static hd_block *lead_to(const hd_region_copy *c, const hd_block *old, int side)
{
    hd_block *elsewhere = c->rules->divert ? c->rules->divert(c, old, side) : NULL;
    if (elsewhere)
        return elsewhere;
    hd_function *f = c->to;
    const hd_block *target = old->next[side];
    hd_block *open = f->block, **made = &c->blocks[target->id];
    bool is_new = !*made;
    *made = is_new ? hd_block_new(f) : *made;
    for (int i = 0, count = hd_phi_count(target); i < count; i++) {
        const hd_inst *phi = target->insts.at[i];
        for (int instance = 0; instance < c->instances; instance++) {
            if (first_alike(c, phi, instance) != instance)
                continue;
            hd_inst *value = hd_copied(c, phi->args[old->next_slot[side]], instance);
            hd_inst **own = value_for(c, phi, instance);
            f->block = *made;
            *own = is_new ? hd_phi(f, phi->type, phi->count, phi->text) : *own;
            (*own)->args[(*own)->count++] = value;
            f->block = open;
        }
    }
    return *made;
}

static void copy_terminator(const hd_region_copy *c, const hd_block *old)
{
    const hd_inst *last = hd_terminator(old);
    int side = last->op != HD_OP_BRANCH ? 0 : c->rules->known_side ? c->rules->known_side(c, old) : -1;
    c->to->place = last->place;
    if (last->op == HD_OP_RAISE) {
        copy_inst(c, last, 0);
    } else if (side >= 0) {
        hd_jump(c->to, old->next_count ? lead_to(c, old, side) : c->end);
    } else if (!c->rules->before_branch || c->rules->before_branch(c, old)) {
        hd_inst *condition = hd_copied(c, hd_condition(last), 0);
        hd_block *yes = lead_to(c, old, 0);
        hd_branch(c->to, condition, yes, lead_to(c, old, 1));
    }
}

/* One sweep is enough, since a block comes after all that lead to it, apart from its latch. */
void hd_copy_blocks(const hd_region_copy *c, int first, int end)
{
    for (int id = first; id < end; id++) {
        const hd_block *old = c->from->blocks.at[id];
        if (!c->blocks[old->id])
            continue;
        hd_block_start(c->to, c->blocks[old->id]);
        if (c->rules->entered)
            c->rules->entered(c, old);
        for (int i = hd_phi_count(old); i < old->insts.count - 1; i++) {
            const hd_inst *inst = old->insts.at[i];
            c->to->place = inst->place;
            for (int instance = 0; instance < c->instances; instance++)
                if (first_alike(c, inst, instance) == instance)
                    *value_for(c, inst, instance) = copy_inst(c, inst, instance);
        }
        copy_terminator(c, old);
    }
}

void hd_copy_whole(const hd_region_copy *c)
{
    hd_jump(c->to, c->blocks[0] = hd_block_new(c->to));
    hd_copy_blocks(c, 0, c->from->blocks.count);
}

void hd_copy_after(const hd_region_copy *c, const hd_block *old)
{
    copy_terminator(c, old);
    hd_copy_blocks(c, 0, c->from->blocks.count);
}

void hd_copy_from(const hd_region_copy *c, const hd_block *first)
{
    HD_EACH (old, c->from->blocks)
        c->blocks[old->id] = NULL;
    hd_jump(c->to, c->blocks[first->id] = hd_block_new(c->to));
    hd_copy_blocks(c, 0, c->from->blocks.count);
}
