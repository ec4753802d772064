/* From stack code to untyped SSA.
 *
 * Locals get phis on their iterated dominance frontier (Cytron and others), and every stack slot gets one at
 * every join. Running the steps down the dominator tree then names each value; a rewrite drops the phis that
 * were not needed.
 */
#include "compiler/ir/rewrite.h"
#include "compiler/steps/code.h"

#define AS_EFFECT(id, pops, pushes) [HD_STEP_##id] = {pops, pushes},
static const struct {
    int pops, pushes;
} effects[] = {HD_STEPS(AS_EFFECT)};

int hd_step_pops(const hd_step *step)
{
    return effects[step->kind].pops < 0 ? step->arg : effects[step->kind].pops;
}

int hd_step_pushes(const hd_step *step)
{
    return effects[step->kind].pushes < 0 ? step->arg : effects[step->kind].pushes;
}

typedef HD_LIST(int) numbers;

typedef struct {
    int first, end;    /* its steps */
    numbers frontier;  /* block ids */
    numbers variables; /* of its first phis; those of the stack follow */
    hd_insts stack;    /* when it is left */
    int undo_count;    /* when it is left */
} block_info;

typedef struct {
    int variable;
    hd_inst *previous;
} assignment;

typedef struct {
    hd_arena *arena;
    const hd_code *code;
    hd_function *f;
    block_info *info;
    hd_inst **current; /* by variable */
    HD_LIST(assignment) undo;
    hd_insts stack;
} builder;

static void require(const builder *b, bool condition)
{
    hd_require_sound(b->arena, b->code, condition);
}

static bool ends_block(const hd_step *step)
{
    return step->kind >= HD_STEP_JUMP && step->kind <= HD_STEP_UNSUPPORTED;
}

/* The steps that can follow step `at`, a branch's true side first. */
static int successors(const builder *b, int at, int next[2])
{
    const hd_step *step = &b->code->steps.at[at];
    if (!hd_step_jumps(step)) {
        next[0] = at + 1;
        return !ends_block(step);
    }
    next[step->kind == HD_STEP_JUMP_UNLESS] = step->arg;
    next[step->kind != HD_STEP_JUMP_UNLESS] = at + 1;
    return step->kind == HD_STEP_JUMP ? 1 : 2;
}

/* Block 0 is empty, so that no loop has the entry as its header. */
static void find_blocks(builder *b)
{
    int count = b->code->steps.count, next[2];
    bool *starts = HD_NEW(b->arena, bool, count + 1);
    HD_EACH (step, b->code->steps) {
        require(b, !hd_step_jumps(&step) || (step.arg >= 0 && step.arg < count));
        starts[step_at + 1] |= ends_block(&step);
        if (hd_step_jumps(&step))
            starts[step.arg] = true;
    }
    hd_block **block_at = HD_NEW(b->arena, hd_block *, count + 1);
    b->info = HD_NEW(b->arena, block_info, count + 1);
    hd_block_start(b->f, hd_block_new(b->f));
    hd_block_link(b->f, b->f->block, block_at[0] = hd_block_new(b->f));
    for (int at = 0; at < count; at++) {
        if (!block_at[at])
            continue;
        hd_block_start(b->f, block_at[at]);
        block_info *info = &b->info[b->f->block->id];
        info->first = at;
        while (!starts[at + 1] && at + 1 < count)
            at++;
        info->end = at + 1;
        for (int i = 0, next_count = successors(b, at, next); i < next_count; i++) {
            require(b, next[i] > at || block_at[next[i]]);
            if (!block_at[next[i]])
                block_at[next[i]] = hd_block_new(b->f);
            hd_block_link(b->f, b->f->block, block_at[next[i]]);
        }
    }
    require(b, !block_at[count]);
}

static void find_frontiers(builder *b)
{
    HD_EACH (join, b->f->blocks)
        HD_EACH (pred, join->preds)
            for (hd_block *runner = pred; runner && runner != join->dominator; runner = runner->dominator) {
                numbers *frontier = &b->info[runner->id].frontier;
                if (frontier->count && frontier->at[frontier->count - 1] == join->id)
                    break;
                HD_PUSH(b->arena, *frontier, join->id);
            }
}

static hd_inst *add_phi(builder *b, hd_block *block, const char *variable)
{
    b->f->block = block;
    b->f->place = &b->code->steps.at[b->info[block->id].first].place;
    hd_inst *phi = hd_phi(b->f, HD_ANY, block->preds.count, variable);
    phi->count = block->preds.count;
    return phi;
}

static void place_phis(builder *b)
{
    numbers *assigned_in = HD_NEW(b->arena, numbers, b->code->locals.count);
    HD_EACH (block, b->f->blocks)
        for (int at = b->info[block->id].first; at < b->info[block->id].end; at++) {
            const hd_step *step = &b->code->steps.at[at];
            require(b, step->kind > HD_STEP_DELETE || (step->arg >= 0 && step->arg < b->code->locals.count));
            if (step->kind == HD_STEP_STORE || step->kind == HD_STEP_DELETE)
                HD_PUSH(b->arena, assigned_in[step->arg], block->id);
            while ((step = step->rebind))
                HD_PUSH(b->arena, assigned_in[step->arg], block->id);
        }
    for (int variable = 0; variable < b->code->locals.count; variable++)
        HD_EACH (id, assigned_in[variable])
            HD_EACH (join, b->info[id].frontier) {
                numbers *merged = &b->info[join].variables;
                if (merged->count && merged->at[merged->count - 1] == variable)
                    continue;
                HD_PUSH(b->arena, *merged, variable);
                add_phi(b, b->f->blocks.at[join], b->code->locals.at[variable]);
                HD_PUSH(b->arena, assigned_in[variable], join);
            }
}

static void assign(builder *b, int variable, hd_inst *value)
{
    HD_PUSH(b->arena, b->undo, ((assignment){variable, b->current[variable]}));
    b->current[variable] = value;
}

static hd_inst *undefined(builder *b, int variable)
{
    return hd_add(b->f,
                  (hd_inst){.op = HD_OP_PY_UNDEFINED, .type = HD_ANY, .text = b->code->locals.at[variable]});
}

static void push(builder *b, hd_inst *value)
{
    HD_PUSH(b->arena, b->stack, value);
}

static hd_inst **from_top(builder *b, int depth)
{
    require(b, depth > 0 && depth <= b->stack.count);
    return &b->stack.at[b->stack.count - depth];
}

static void run_step(builder *b, const hd_step *step)
{
    int pops = hd_step_pops(step), pushes = hd_step_pushes(step);
    hd_inst model = {.op = HD_OP_PY_STEP, .type = HD_ANY, .count = pops, .data = step};
    if (pops)
        model.args = from_top(b, pops);
    b->stack.count -= pops;
    b->f->place = &step->place;
    switch (step->kind) {
    case HD_STEP_LOAD:
        push(b, b->current[step->arg]);
        return;
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): from_top has found its operand
    case HD_STEP_STORE: assign(b, step->arg, model.args[0]); return;
    case HD_STEP_DELETE: assign(b, step->arg, undefined(b, step->arg)); return;
    case HD_STEP_POP: return;
    case HD_STEP_COPY: push(b, *from_top(b, step->arg)); return;
    case HD_STEP_SWAP: {
        hd_inst *top = *from_top(b, 1);
        *from_top(b, 1) = *from_top(b, step->arg);
        *from_top(b, step->arg) = top;
        return;
    }
    case HD_STEP_NO_SELF: push(b, hd_unpinned(b->f, HD_OP_PY_NO_SELF, HD_ANY, 0)); return;
    case HD_STEP_JUMP: model.op = HD_OP_JUMP; break;
    case HD_STEP_JUMP_IF:
    case HD_STEP_JUMP_UNLESS: model.op = HD_OP_BRANCH; break;
    case HD_STEP_RETURN: model.op = HD_OP_RETURN; break;
    case HD_STEP_RAISE:
    case HD_STEP_UNSUPPORTED: model.op = HD_OP_PY_STOP; break;
    default: break;
    }
    hd_inst *result = hd_add(b->f, model);
    for (const hd_step *rebind = step->rebind; rebind; rebind = rebind->rebind) {
        model =
            (hd_inst){HD_OP_PY_STEP, HD_ANY, .count = 1, .args = &b->current[rebind->arg], .data = rebind};
        assign(b, rebind->arg, hd_add(b->f, model));
    }
    if (effects[step->kind].pushes == 1) {
        push(b, result);
        return;
    }
    for (int i = pushes - 1; i >= 0; i--)
        push(b, hd_add(b->f,
                       (hd_inst){
                           .op = HD_OP_PY_ITEM, .type = HD_ANY, .count = 1, .args = &result, .number = i}));
}

static void enter_block(builder *b, hd_block *block)
{
    while (b->undo.count > b->info[block->dominator->id].undo_count) {
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a list with a count has items
        assignment undone = b->undo.at[--b->undo.count];
        b->current[undone.variable] = undone.previous;
    }
    HD_EACH (variable, b->info[block->id].variables)
        assign(b, variable, block->insts.at[variable_at]);
    HD_EACH (value, b->info[block->preds.at[0]->id].stack)
        push(b, block->preds.count > 1 ? add_phi(b, block, NULL) : value);
}

static void run_block(builder *b, hd_block *block)
{
    block_info *info = &b->info[block->id];
    b->f->block = block;
    b->stack = (hd_insts){0};
    if (block->dominator)
        enter_block(b, block);
    for (int at = info->first; at < info->end; at++)
        run_step(b, &b->code->steps.at[at]);
    if (!block->dominator || !ends_block(&b->code->steps.at[info->end - 1]))
        hd_add(b->f, (hd_inst){.op = HD_OP_JUMP, .type = HD_VOID});
    info->stack = b->stack;
    info->undo_count = b->undo.count;
    for (int side = 0; side < block->next_count; side++)
        HD_EACH (variable, b->info[block->next[side]->id].variables)
            block->next[side]->insts.at[variable_at]->args[block->next_slot[side]] = b->current[variable];
}

static void fill_stack_phis(builder *b, hd_block *join)
{
    int first = b->info[join->id].variables.count;
    HD_EACH (pred, join->preds) {
        require(b, b->info[pred->id].stack.count == b->info[join->preds.at[0]->id].stack.count);
        HD_EACH (value, b->info[pred->id].stack)
            join->insts.at[first + value_at]->args[pred_at] = value;
    }
}

hd_function *hd_code_to_ssa(hd_arena *arena, const hd_code *code)
{
    builder b = {.arena = arena, .code = code, .f = hd_function_new(arena)};
    b.f->untyped = true;
    find_blocks(&b);
    hd_function_analyze(b.f);
    find_frontiers(&b);
    place_phis(&b);

    b.f->place = &code->place;
    b.current = HD_NEW(arena, hd_inst *, code->locals.count);
    for (int i = 0; i < code->locals.count; i++)
        b.current[i] = i < code->parameter_count + code->has_star
                           ? hd_unpinned(b.f, HD_OP_PY_ARGUMENT, HD_ANY, (uint64_t)i)
                           : undefined(&b, i);
    for (int i = 0; i < b.f->blocks.count; i++)
        run_block(&b, b.f->preorder[i]);
    HD_EACH (block, b.f->blocks)
        if (block->preds.count > 1)
            fill_stack_phis(&b, block);
    hd_verify(b.f, "reading bytecode");
    return hd_rewrite(arena, b.f, (hd_rewrite_rules){0});
}
