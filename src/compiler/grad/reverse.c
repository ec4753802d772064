/* The way back through a stretch, and the adjoints. An *adjoint* is the gradient with respect to one value.
 * The code that is written here is all nested `if`s, so each adjoint is simply the latest SSA value for it.
 */
#include "compiler/grad/reverse.h"

enum { DEEPEST_BLOCK = 4000 }; /* each takes a few calls on the compiler's own stack */

void hd_set_adjoint(hd_reverser *r, const hd_inst *old, hd_inst *value)
{
    HD_PUSH(r->arena, r->changes, ((hd_adjoint_change){old->id, r->adjoints[old->id]}));
    r->adjoints[old->id] = value;
}

void hd_add_to_adjoint(hd_reverser *r, const hd_inst *old, hd_inst *amount, hd_inst *factor)
{
    if (!r->active[old->id])
        return;
    if (!hd_is_float(old->type)) {
        hd_refuse_bits(r, old);
        return;
    }
    hd_function *f = r->f;
    hd_inst *sum = r->adjoints[old->id];
    hd_scalar type = hd_adjoint_type(old->type);
    if (factor && sum && factor->type == type) {
        hd_set_adjoint(r, old, hd_op3(f, HD_OP_FMA, amount, factor, sum));
        return;
    }
    amount = hd_convert(f, factor ? hd_op2(f, HD_OP_MULTIPLY, amount, factor) : amount, type);
    hd_set_adjoint(r, old, sum ? hd_op2(f, HD_OP_ADD, sum, amount) : amount);
}

/* Undoes the changes since `mark`, and lists the adjoints that they had changed, with their last values. */
static hd_adjoint_changes undo_changes(hd_reverser *r, int mark)
{
    hd_adjoint_changes last = {0};
    for (int i = mark; i < r->changes.count; i++) {
        int id = r->changes.at[i].id;
        if (r->adjoints[id] != r->changes.at[i].value && !r->undone[id])
            HD_PUSH(r->arena, last, ((hd_adjoint_change){id, r->adjoints[id]}));
        r->undone[id] = true;
    }
    while (r->changes.count > mark) {
        hd_adjoint_change change = r->changes.at[--r->changes.count];
        r->adjoints[change.id] = change.value;
        r->undone[change.id] = false;
    }
    return last;
}

static hd_inst *value_after(const hd_reverser *r, hd_adjoint_changes side, int id)
{
    HD_EACH (change, side)
        if (change.id == id)
            return change.value;
    return r->adjoints[id];
}

static void merge_adjoint(hd_reverser *r, int id, hd_inst *first, hd_inst *second)
{
    HD_PUSH(r->arena, r->changes, ((hd_adjoint_change){id, r->adjoints[id]}));
    r->adjoints[id] = first;
    if (first == second)
        return;
    hd_scalar type = (first ? first : second)->type;
    hd_inst *phi = r->adjoints[id] = hd_phi(r->f, type, 2, NULL);
    phi->args[phi->count++] = first ? first : hd_real(r->f, type, 0);
    phi->args[phi->count++] = second ? second : hd_real(r->f, type, 0);
    r->may_be_unused[id] |= !first || !second;
}

/* Goes back through `yes` if the condition holds, and else through `no`, which may be NULL. */
static void reverse_either(hd_reverser *r, const hd_stretch *stretch, hd_inst *condition, const hd_block *yes,
                           const hd_block *no)
{
    int mark = r->changes.count;
    hd_block *pending = hd_begin_if(r->f, condition);
    hd_reverse_block(r, stretch, yes);
    hd_adjoint_changes first = undo_changes(r, mark);
    pending = hd_begin_else(r->f, pending);
    if (no)
        hd_reverse_block(r, stretch, no);
    hd_adjoint_changes second = undo_changes(r, mark);
    hd_end_if(r->f, pending);
    HD_EACH (change, second)
        if (value_after(r, first, change.id) == r->adjoints[change.id])
            HD_PUSH(r->arena, first, ((hd_adjoint_change){change.id, r->adjoints[change.id]}));
    HD_EACH (change, first)
        merge_adjoint(r, change.id, change.value, value_after(r, second, change.id));
}

static bool always_follows(const hd_stretch *stretch, const hd_block *block, const hd_block *later)
{
    int id = block->id;
    while (id < later->id)
        id = stretch->onward[id - stretch->first];
    return id == later->id;
}

/* The blocks that `block` dominates directly come in the order of their ids, and paths meet only after both
 * sides of its branch. */
static void reverse_children(hd_reverser *r, const hd_stretch *stretch, const hd_block *block)
{
    hd_block *const *preorder = r->survey->f->preorder;
    HD_LIST(const hd_block *) children = {0};
    for (int at = block->enter + 1; at < block->leave; at = preorder[at]->leave)
        if (hd_is_on_path(stretch, preorder[at]))
            HD_PUSH(r->arena, children, preorder[at]);
    for (int i = children.count - 1; i >= 0; i--) {
        const hd_block *child = children.at[i];
        if (always_follows(stretch, block, child))
            hd_reverse_block(r, stretch, child);
        else if (child->preds.count > 1)
            reverse_either(r, stretch, hd_get(r->f, r->visited[child->id]), child, NULL);
        else if (i == 0)
            reverse_either(r, stretch, hd_forward(r, hd_condition(hd_terminator(block))), block->next[0],
                           block->next[1]);
    }
}

static void reverse_edge(hd_reverser *r, const hd_block *block)
{
    const hd_block *target = block->next[0];
    for (int i = 0; target->insts.at[i]->op == HD_OP_PHI; i++) {
        const hd_inst *phi = target->insts.at[i], *source = phi->args[block->next_slot[0]];
        hd_inst *adjoint = target->id > block->id ? r->adjoints[phi->id] : r->returning[phi->id];
        r->f->place = phi->place;
        if (!adjoint || !r->active[phi->id])
            continue;
        r->may_be_unused[source->id] |= r->may_be_unused[phi->id];
        hd_add_to_adjoint(r, source, adjoint, NULL);
    }
}

static void reverse_instruction(hd_reverser *r, const hd_inst *old)
{
    r->f->place = old->place;
    if (hd_is_access(old))
        hd_reverse_access(r, old);
    else if (hd_has(old, HD_YIELDS))
        hd_reverse_meeting(r, old);
    else if (r->adjoints[old->id] && old->op != HD_OP_DERIVED)
        hd_reverse_arithmetic(r, old, r->adjoints[old->id]);
    if (r->adjoints[old->id])
        hd_set_adjoint(r, old, NULL);
}

/* A phi's adjoint serves each edge into its block, and all of those lie under the block's dominator. */
static void forget_phis_under(hd_reverser *r, const hd_block *block)
{
    hd_block *const *preorder = r->survey->f->preorder;
    for (int at = block->enter + 1; at < block->leave; at = preorder[at]->leave)
        for (hd_inst *const *phi = preorder[at]->insts.at; (*phi)->op == HD_OP_PHI; phi++)
            if (r->adjoints[(*phi)->id])
                hd_set_adjoint(r, *phi, NULL);
}

void hd_reverse_block(hd_reverser *r, const hd_stretch *stretch, const hd_block *block)
{
    if (++r->depth > DEEPEST_BLOCK)
        hd_arena_fail(r->arena, HD_ERR_GRADIENT, "%s has too many branches in a row to be differentiated",
                      r->survey->program->place->function);
    hd_recompute(r, block);
    reverse_children(r, stretch, block);
    if (hd_is_gate(block))
        hd_run_derivative(r, block);
    if (block->next_count == 1)
        reverse_edge(r, block);
    forget_phis_under(r, block);
    for (int i = block->insts.count - 2; i >= 0 && block->insts.at[i]->op != HD_OP_PHI; i--)
        reverse_instruction(r, block->insts.at[i]);
    if (block->is_header && block->loop != stretch->loop)
        hd_reverse_turns(r, block->loop);
    r->depth--;
}

static void allocate_tables(hd_reverser *r)
{
    const hd_survey *s = r->survey;
    hd_arena *arena = r->arena;
    int values = s->f->inst_count, blocks = s->f->blocks.count;
    r->copy = (hd_region_copy){r->f, s->f, 1, .context = r};
    hd_start_copy(&r->copy);
    r->kept = HD_NEW(arena, hd_variable, values);
    r->visited = HD_NEW(arena, hd_variable, blocks);
    r->records = HD_NEW(arena, hd_loop_record, blocks);
    r->adjoints = HD_NEW(arena, hd_inst *, values);
    r->returning = HD_NEW(arena, hd_inst *, values);
    r->may_be_unused = HD_NEW(arena, bool, values);
    r->undone = HD_NEW(arena, bool, values);
    r->replays = HD_NEW(arena, hd_inst *, s->regions.count);
    HD_EACH (region, s->regions)
        r->replays[region_at] = region->replayed ? hd_add(r->f, *region->base) : NULL;
}

/* The first pruning spares the promotion most of the variables, and the second drops what that lays bare. */
static const hd_function *clean_up(const hd_reverser *r)
{
    hd_kernel_plan plan = {r->arena, r->survey->program, .f = r->f, .own = r->f};
    hd_verify(r->f, "differentiating");
    plan.f = plan.own = hd_prune(&plan);
    hd_function *promoted = hd_promote_variables(&plan);
    plan.f = plan.own = promoted ? promoted : plan.own;
    plan.f = plan.own = hd_prune(&plan);
    hd_verify(plan.f, "pruning the gradient");
    return plan.f;
}

const hd_function *hd_write_backward(hd_reverser *r)
{
    const hd_survey *s = r->survey;
    r->f = hd_begin_function(r->arena, s->f);
    allocate_tables(r);
    hd_find_activity(r);
    r->log = hd_open_log(s, r->f);
    hd_check_log(&r->log);
    hd_open_twins(r);
    if (s->has_ragged_barriers && r->mirrors_barriers)
        r->barriers_passed = hd_variable_new(r->f, hd_integer(r->f, HD_I64, 0));
    hd_stretch whole = hd_find_stretch(r, NULL);
    if (hd_is_on_path(&whole, s->f->blocks.at[0])) { /* or else the kernel never ends */
        hd_sweep_function(r, &whole);
        hd_catch_up_with_block(r);
        hd_reverse_block(r, &whole, s->f->blocks.at[0]);
    }
    hd_end_function(r->f);
    return clean_up(r);
}
