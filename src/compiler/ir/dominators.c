/* The dominator tree, after Cooper, Harvey and Kennedy. The block order makes one sweep enough. */
#include "compiler/ir/ir.h"

/* Climbs the tree from `a` and `b` until they meet. `climbed_for` marks the blocks that earlier climbs for
 * the same `join` have passed. `a` dominates all of those, so the climb may stop at one. */
static hd_block *common_dominator(hd_block *a, hd_block *b, int join, int *climbed_for)
{
    while (a != b && climbed_for[b->id] != join) {
        hd_block **later = a->id > b->id ? &a : &b;
        climbed_for[(*later)->id] = join;
        *later = (*later)->dominator;
    }
    return a;
}

static void find_dominator(hd_function *f, hd_block *block, int *climbed_for)
{
    block->dominator = NULL;
    block->is_header = false;
    HD_EACH (pred, block->preds) {
        if (pred->id < block->id)
            block->dominator =
                block->dominator ? common_dominator(block->dominator, pred, block->id, climbed_for) : pred;
        else
            block->is_header = true;
    }
    if (!block->dominator && block->id > 0)
        hd_arena_fail(f->arena, HD_ERR_INTERNAL, "block %d is only entered from later blocks", block->id);
}

void hd_find_dominators(hd_function *f)
{
    int count = f->blocks.count;
    int *climbed_for = HD_NEW(f->arena, int, count);
    HD_EACH (block, f->blocks)
        find_dominator(f, block, climbed_for);

    int *size = HD_NEW(f->arena, int, count);
    for (int i = count - 1; i >= 0; i--) {
        size[i]++;
        if (f->blocks.at[i]->dominator)
            size[f->blocks.at[i]->dominator->id] += size[i];
    }
    /* Each block's `leave` grows as its children take their turns. */
    f->preorder = HD_NEW(f->arena, hd_block *, count);
    HD_EACH (block, f->blocks) {
        block->enter = block->dominator ? block->dominator->leave : 0;
        block->leave = block->enter + 1;
        if (block->dominator)
            block->dominator->leave += size[block->id];
        f->preorder[block->enter] = block;
    }
}
