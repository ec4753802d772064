/* Complete unrolling of loops; see edit.h. */
#include "compiler/ir/build.h"
#include "compiler/ir/edit.h"

typedef struct {
    const hd_ir_loop *loop; /* the one that is being unrolled, or NULL */
    hd_insts escaping;      /* its values that are used after it */
    hd_variable *variables; /* by id, for the escaping values of all the loops */
    hd_inst **next_values;  /* for the header's phis */
    hd_block *next_turn;    /* NULL until the latch is reached */
} unrolling;

static hd_inst *replace(const hd_region_copy *c, const hd_inst *old, int instance)
{
    const unrolling *u = c->context;
    bool has_left = u->variables[old->id].base && !(u->loop && hd_in_loop(u->loop, old->block));
    return has_left ? hd_get(c->to, u->variables[old->id]) : NULL;
}

/* Each turn may leave the loop with values of its own, so those pass through variables. */
static hd_block *divert(const hd_region_copy *c, const hd_block *old, int side)
{
    unrolling *u = c->context;
    const hd_block *target = old->next[side];
    if (u->loop && !hd_in_loop(u->loop, target))
        HD_EACH (value, u->escaping)
            if (hd_dominates(value->block, old))
                hd_set(c->to, u->variables[value->id], hd_copied(c, value, 0));
    if (!u->loop || target != u->loop->header)
        return NULL;
    for (int i = hd_phi_count(target) - 1; i >= 0; i--)
        u->next_values[i] = hd_copied(c, target->insts.at[i]->args[HD_RETURNING], 0);
    return u->next_turn = hd_block_new(c->to);
}

static void find_escaping(const hd_region_copy *c, unrolling *u)
{
    u->escaping = (hd_insts){0};
    HD_EACH_INST (user, c->from)
        for (int i = 0; !hd_in_loop(u->loop, user->block) && i < user->count; i++) {
            hd_inst *value = user->args[i];
            if (hd_in_loop(u->loop, value->block) && !u->variables[value->id].base) {
                u->variables[value->id] = hd_unassigned_variable(c->to, value->type);
                HD_PUSH(c->to->arena, u->escaping, value);
            }
        }
}

static void forget_turn(const hd_region_copy *c, const hd_ir_loop *loop)
{
    HD_EACH_IN_LOOP (inst, c->from, loop) {
        hd_set_copied(c, inst, 0, NULL);
        c->blocks[inst->block->id] = NULL;
    }
}

static void copy_turns(const hd_region_copy *c, unrolling *u, int turns)
{
    const hd_block *header = u->loop->header;
    u->next_values = HD_NEW(c->to->arena, hd_inst *, hd_phi_count(header));
    find_escaping(c, u);
    for (int turn = 0; turn < turns; turn++) {
        hd_copy_blocks(c, header->id, u->loop->latch->id + 1);
        forget_turn(c, u->loop);
        if (turn == turns - 1)
            break;
        c->blocks[header->id] = u->next_turn;
        for (int i = hd_phi_count(header) - 1; i >= 0; i--)
            hd_set_copied(c, header->insts.at[i], 0, u->next_values[i]);
    }
    hd_block_start(c->to, u->next_turn); /* nothing reaches it once constants are folded */
    hd_jump(c->to, c->end);
}

hd_function *hd_copy_unrolled(hd_arena *arena, const hd_function *f, const int *turns)
{
    static const hd_copy_rules rules = {.replace = replace, .divert = divert};
    unrolling u = {.variables = HD_NEW(arena, hd_variable, f->inst_count)};
    hd_function *to = hd_begin_function(arena, f);
    hd_region_copy c = {to, f, 1, hd_block_new(to), &rules, .context = &u};
    hd_start_copy(&c);
    hd_jump(to, c.blocks[0] = hd_block_new(to));
    int next = 0;
    HD_EACH (loop, f->loops) {
        if (!turns[loop->header->id])
            continue;
        hd_copy_blocks(&c, next, loop->header->id);
        u.loop = loop;
        copy_turns(&c, &u, turns[loop->header->id]);
        u.loop = NULL;
        next = loop->latch->id + 1;
    }
    hd_copy_blocks(&c, next, f->blocks.count);
    hd_block_start(to, c.end);
    return hd_end_function(to);
}
