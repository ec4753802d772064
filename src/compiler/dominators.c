/* The dominator tree, after Cooper, Harvey and Kennedy. The block order makes one sweep enough. */
#include "compiler/ir.h"

static hd_block *common_dominator(hd_block *a, hd_block *b)
{
    while (a != b) {
        if (a->id > b->id)
            a = a->dominator;
        else
            b = b->dominator;
    }
    return a;
}

static void find_dominator(hd_function *f, hd_block *block)
{
    block->dominator = NULL;
    block->loop_end = -1;
    /* Latest first, so that a long chain of `elif` is climbed once. */
    for (int i = block->preds.count - 1; i >= 0; i--) {
        hd_block *pred = block->preds.at[i];
        if (pred->id < block->id)
            block->dominator = block->dominator ? common_dominator(block->dominator, pred) : pred;
        else if (pred->id > block->loop_end)
            block->loop_end = pred->id;
    }
    if (!block->dominator && block->id > 0)
        hd_arena_fail(f->arena, HD_ERR_INTERNAL, "block %d is only entered from later blocks", block->id);
}

void hd_function_analyze(hd_function *f)
{
    int count = f->blocks.count;
    HD_EACH (block, f->blocks)
        find_dominator(f, block);

    int *size = HD_NEW(f->arena, int, count);
    for (int i = count - 1; i >= 0; i--) {
        size[i]++;
        if (i > 0)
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
