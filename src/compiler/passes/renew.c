/* Gives a local array that is made in a loop new memory, while an array from an earlier turn is still in use.
 *
 * Lowering sets aside one storage for each place that makes a local array, and marks the place with an
 * ALLOCATE. That is enough unless a pointer into the storage is live at the mark, as `v` is in `v = turn(v)`.
 * Each such pointer holds one array, so one copy of the storage more than there are pointers always leaves a
 * copy free. The mark becomes the code that finds it.
 *
 *     v = phi local1, local2                v = phi local1, r
 *     allocate local2               ->      r = select (v points into local2), local3, local2
 *     store local2[0], ...                  store r[0], ...
 */
#include "compiler/ir/edit.h"
#include "compiler/passes/passes.h"

typedef struct {
    hd_insts holders; /* the pointers that may lead to an older array, and are used later */
    hd_insts copies;  /* of the storage, in the new function */
} renewal;

typedef struct {
    hd_arena *arena;
    hd_insts *users;   /* by a pointer's id: the live instructions that take it */
    hd_insts receipts; /* the pointers that a function which recurses is given, or gets back */
    renewal *renewals; /* by the storage's id */
    /* The last search that came to each instruction, and to each block. */
    int *inst_search, *block_search, search;
} survey;

typedef HD_LIST(const hd_block *) block_list;

static void find_users(survey *s, const hd_function *f)
{
    const bool *live = hd_find_live(s->arena, f);
    HD_EACH_INST (inst, f) {
        if (!live[inst->id])
            continue;
        for (int i = 0; i < inst->count; i++)
            if (inst->args[i]->type == HD_PTR)
                HD_PUSH(s->arena, s->users[inst->args[i]->id], inst);
        if (inst->op == HD_OP_RECEIVE && inst->type == HD_PTR)
            HD_PUSH(s->arena, s->receipts, inst);
    }
}

static void add_pointer(survey *s, hd_insts *found, hd_inst *inst)
{
    if (inst->type != HD_PTR || s->inst_search[inst->id] == s->search)
        return;
    s->inst_search[inst->id] = s->search;
    HD_PUSH(s->arena, *found, inst);
}

static hd_insts pointers_into(survey *s, hd_inst *storage)
{
    hd_insts found = {0};
    s->search++;
    add_pointer(s, &found, storage);
    HD_EACH (pointer, found)
        HD_EACH (user, s->users[pointer->id]) {
            add_pointer(s, &found, user);
            if (hd_hands_over(user))
                HD_EACH (receipt, s->receipts)
                    add_pointer(s, &found, receipt);
        }
    return found;
}

/* Lowering numbers the instructions of a block in their order. */
static bool comes_before(const hd_inst *a, const hd_inst *b)
{
    return a->block == b->block ? a->id < b->id : hd_dominates(a->block, b->block);
}

static void add_block(survey *s, block_list *found, const hd_block *block)
{
    if (s->block_search[block->id] == s->search)
        return;
    s->block_search[block->id] = s->search;
    HD_PUSH(s->arena, *found, block);
}

static void add_predecessors(survey *s, block_list *found, const hd_block *block, const hd_inst *value)
{
    if (block != value->block)
        HD_EACH (pred, block->preds)
            add_block(s, found, pred);
}

/* Whether some path from `mark` uses `value` before it is computed again. The search goes back from each use.
 */
static bool is_live_at(survey *s, const hd_inst *value, const hd_inst *mark)
{
    block_list live_at_end = {0};
    s->search++;
    HD_EACH (user, s->users[value->id]) {
        if (user->op == HD_OP_PHI) {
            HD_EACH (pred, user->block->preds)
                if (user->args[pred_at] == value)
                    add_block(s, &live_at_end, pred);
        } else if (user->block == mark->block && comes_before(mark, user)) {
            return true;
        } else {
            add_predecessors(s, &live_at_end, user->block, value);
        }
    }
    HD_EACH (block, live_at_end) {
        if (block == mark->block)
            return true;
        add_predecessors(s, &live_at_end, block, value);
    }
    return false;
}

static hd_insts find_holders(survey *s, const hd_inst *mark)
{
    hd_insts pointers = pointers_into(s, mark->args[0]), holders = {0};
    HD_EACH (pointer, pointers)
        if (pointer->block && comes_before(pointer, mark) && is_live_at(s, pointer, mark))
            HD_PUSH(s->arena, holders, pointer);
    return holders;
}

static hd_inst *bits_of(hd_function *f, hd_inst *pointer)
{
    return hd_add(f, (hd_inst){.op = HD_OP_ADDRESS_BITS, .type = HD_I64, .count = 1, .args = &pointer});
}

/* A record, or a view with another dtype, may start anywhere in its array. */
static hd_inst *points_into(hd_function *f, hd_inst *pointer, hd_inst *copy)
{
    const hd_storage *storage = copy->data;
    hd_inst *distance = hd_op2(f, HD_OP_SUBTRACT, bits_of(f, pointer), bits_of(f, copy));
    return hd_op2(f, HD_OP_LESS, hd_convert(f, distance, HD_U64),
                  hd_integer(f, HD_U64, storage->count * hd_scalars[storage->element].size));
}

static hd_inst *choose_free_copy(hd_rewriter *r, const hd_inst *storage, renewal *plan)
{
    hd_function *f = r->to;
    hd_inst *chosen = NULL;
    for (int i = 0; i <= plan->holders.count; i++) {
        hd_inst model = *storage;
        model.data = hd_copy(f->arena, storage->data, sizeof(hd_storage));
        hd_inst *copy = hd_add(f, model), *taken = hd_integer(f, HD_BOOL, false);
        HD_PUSH(f->arena, plan->copies, copy);
        HD_EACH (holder, plan->holders)
            taken = hd_op2(f, HD_OP_OR, taken, points_into(f, hd_mapped(r, holder), copy));
        chosen = chosen ? hd_select(f, taken, chosen, copy) : copy;
    }
    return chosen;
}

/* The checker must be told of the storage itself, so each copy has a declaration of its own. */
static void declare_chosen_copy(hd_rewriter *r, const hd_inst *declaration, const renewal *plan)
{
    hd_function *f = r->to;
    hd_inst model = hd_mapped_model(r, declaration), *chosen = model.args[0];
    HD_EACH (copy, plan->copies) {
        hd_block *declaring = hd_block_new(f), *skipping = hd_block_new(f), *after = hd_block_new(f);
        hd_branch(f, points_into(f, chosen, copy), declaring, skipping);
        hd_block_start(f, declaring);
        model.args[0] = copy;
        hd_add(f, model);
        hd_jump(f, after);
        hd_block_start(f, skipping);
        hd_jump(f, after);
        hd_block_start(f, after);
    }
}

static hd_inst *renew(hd_rewriter *r, const hd_inst *old)
{
    if (old->op != HD_OP_ALLOCATE && old->op != HD_OP_DECLARE)
        return NULL;
    const survey *s = r->rules.context;
    const hd_inst *storage = old->args[0];
    renewal *plan = &s->renewals[storage->id];
    if (!plan->holders.count)
        return NULL;
    if (old->op == HD_OP_ALLOCATE) /* it comes before every other use of the storage */
        r->map[storage->id] = choose_free_copy(r, storage, plan);
    else
        declare_chosen_copy(r, old, plan);
    return hd_integer(r->to, HD_BOOL, false);
}

hd_function *hd_renew_local_arrays(hd_kernel_plan *plan)
{
    hd_arena *arena = plan->arena;
    hd_function *f = hd_editable(plan);
    hd_insts marks = {0};
    HD_EACH_INST (inst, f)
        if (inst->op == HD_OP_ALLOCATE)
            HD_PUSH(arena, marks, inst);
    if (!marks.count)
        return NULL;
    survey s = {arena, .users = HD_NEW(arena, hd_insts, f->inst_count),
                .renewals = HD_NEW(arena, renewal, f->inst_count),
                .inst_search = HD_NEW(arena, int, f->inst_count),
                .block_search = HD_NEW(arena, int, f->blocks.count)};
    find_users(&s, f);
    bool renews = false;
    HD_EACH (mark, marks) {
        hd_insts holders = s.renewals[mark->args[0]->id].holders = find_holders(&s, mark);
        renews |= holders.count > 0;
        if (!holders.count)
            hd_remove(mark);
    }
    return renews ? hd_rewrite(arena, f, (hd_rewrite_rules){renew, .context = &s}) : f;
}
