/* Control dependence, from post-dominators, after Cooper, Harvey and Kennedy. Blocks are numbered by a search
 * from the function's ends, and the number 0 stands for the end itself. */
#include "compiler/analysis/control.h"

#include "compiler/analysis/variation.h"

typedef struct {
    int count;
    const hd_block **blocks; /* by number */
    int *numbers;            /* by block id */
    bool *is_end;            /* by number */
} numbering;

static void add_block(numbering *n, const hd_block *block, bool is_end)
{
    if (n->numbers[block->id])
        return;
    n->numbers[block->id] = ++n->count;
    n->blocks[n->count] = block;
    n->is_end[n->count] = is_end;
}

/* The last block of an endless loop counts as an end too. */
static numbering number_from_ends(hd_arena *arena, const hd_function *f)
{
    int count = f->blocks.count;
    numbering n = {0, HD_NEW(arena, const hd_block *, count + 1), HD_NEW(arena, int, count),
                   HD_NEW(arena, bool, count + 1)};
    HD_EACH (block, f->blocks)
        if (!block->next_count)
            add_block(&n, block, true);
    for (int next = 1, unreached = count - 1; next <= count; next++) {
        while (next > n.count)
            add_block(&n, f->blocks.at[unreached--], true);
        HD_EACH (pred, n.blocks[next]->preds)
            add_block(&n, pred, false);
    }
    return n;
}

static int meeting_point(const int *after, int a, int b)
{
    while (a != b)
        if (a > b)
            a = after[a];
        else
            b = after[b];
    return a;
}

/* By number, the nearest block that every path to the end goes through. */
static const int *find_post_dominators(hd_arena *arena, const numbering *n)
{
    int *after = HD_NEW(arena, int, n->count + 1);
    for (bool first_sweep = true, again = true; again; first_sweep = false) {
        again = first_sweep;
        for (int at = 1; at <= n->count; at++) {
            int found = n->is_end[at] ? 0 : -1;
            for (int side = 0; side < n->blocks[at]->next_count; side++) {
                int next = n->numbers[n->blocks[at]->next[side]->id];
                if (!first_sweep || next < at)
                    found = found < 0 ? next : meeting_point(after, found, next);
            }
            again |= after[at] != found;
            after[at] = found;
        }
    }
    return after;
}

const hd_control *hd_find_control(hd_arena *arena, const hd_function *f)
{
    numbering n = number_from_ends(arena, f);
    const int *after = find_post_dominators(arena, &n);
    hd_control *found = HD_NEW(arena, hd_control, f->blocks.count);
    HD_EACH (block, f->blocks) {
        if (block->next_count != 2)
            continue;
        found[block->id].shortest_side = n.numbers[block->next[1]->id] < n.numbers[block->next[0]->id];
        for (int side = 0; side < 2; side++)
            for (int at = n.numbers[block->next[side]->id]; at != after[n.numbers[block->id]]; at = after[at])
                HD_PUSH(arena, found[n.blocks[at]->id].deciders, hd_terminator(block));
    }
    return found;
}

/* Returns whether it found any more. */
static bool mark_divergent(hd_arena *arena, const hd_function *f, const hd_control *control, bool *divergent)
{
    hd_insts phis = {0};
    HD_EACH (block, f->blocks) {
        bool merges_paths = false;
        HD_EACH (pred, block->preds)
            merges_paths |= divergent[pred->id];
        for (int i = 0; merges_paths && block->insts.at[i]->op == HD_OP_PHI; i++)
            HD_PUSH(arena, phis, block->insts.at[i]);
    }
    bool more = false;
    for (int axis = 0; axis < 3; axis++) {
        const hd_variation *found = hd_vary_in_block(arena, f, axis, phis);
        HD_EACH (block, f->blocks)
            HD_EACH (branch, control[block->id].deciders)
                if (!divergent[block->id] &&
                    (divergent[branch->block->id] || found[hd_condition(branch)->id].varies))
                    more = divergent[block->id] = true;
    }
    return more;
}

const bool *hd_find_divergent_blocks(hd_arena *arena, const hd_function *f)
{
    const hd_control *control = hd_find_control(arena, f);
    bool *divergent = HD_NEW(arena, bool, f->blocks.count);
    while (mark_divergent(arena, f, control, divergent)) {
    }
    return divergent;
}

static bool varies_by_itself(const hd_inst *inst, const bool *divergent)
{
    if (inst->op != HD_OP_PHI)
        return inst->op == HD_OP_LOAD ? hd_origin(hd_base(inst))->op != HD_OP_PARAM : hd_has(inst, ~0);
    HD_EACH (pred, inst->block->preds)
        if (divergent[pred->id])
            return true;
    return false;
}

const bool *hd_find_divergent_values(hd_arena *arena, const hd_function *f, const bool *divergent)
{
    bool *varies = HD_NEW(arena, bool, f->inst_count);
    for (bool changed = true; changed;) {
        changed = false;
        HD_EACH_INST (inst, f) {
            bool found = varies_by_itself(inst, divergent);
            for (int i = 0; i < inst->count; i++) {
                const hd_inst *arg = inst->args[i];
                varies[arg->id] |= arg->op == HD_OP_THREAD_INDEX || arg->op == HD_OP_LANE;
                found |= varies[arg->id];
            }
            changed |= found && !varies[inst->id];
            varies[inst->id] |= found;
        }
    }
    return varies;
}
