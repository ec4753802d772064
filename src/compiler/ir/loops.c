/* Makes a function's loops canonical (see hd_ir_loop), and builds their tree.
 *
 * Python's `continue` gives a loop several back edges, and `break` leaves blocks among the loop's own that
 * are no part of it. Here the first are gathered in one latch, and the second move behind it.
 *
 *     b1: header                        b1: header
 *     b2:   continue, to b1             b2:   continue, to b4
 *     b3:   break, to b5        ->      b3:   the rest, to b4
 *     b4:   the rest, to b1             b4:   the latch, to b1
 *     b5: after                         b5: break, to b6
 *                                       b6: after
 */
#include "compiler/ir/edit.h"

/* Leaves `header` one edge from later blocks, if `back`, or else one from earlier blocks; and that a jump. */
static void make_one_jump(hd_function *f, hd_block *header, bool back)
{
    bool *chosen = HD_NEW(f->arena, bool, header->preds.count);
    hd_block *source = NULL;
    int count = 0;
    HD_EACH (pred, header->preds) {
        chosen[pred_at] = (pred->id >= header->id) == back;
        source = chosen[pred_at] ? pred : source;
        count += chosen[pred_at];
    }
    if (count > 1)
        hd_gather_edges(f, header, chosen);
    else if (source && source->next_count == 2)
        hd_split_edge(f, source, source->next[0] != header);
}

static bool is_returned_to(const hd_block *block)
{
    return block->preds.count && block->preds.at[block->preds.count - 1]->id >= block->id;
}

static hd_ir_loop *outermost(hd_ir_loop *loop)
{
    while (loop->parent)
        loop = loop->parent;
    return loop;
}

/* A natural loop holds the blocks that reach its latch without passing its header. The loops inside it have
 * been found already, and each is passed in one step. Returns the number of its blocks. */
static int collect_blocks(hd_function *f, hd_ir_loop *loop, const int *sizes)
{
    HD_LIST(hd_block *) pending = {0};
    int size = 1;
    loop->header->loop = loop;
    HD_PUSH(f->arena, pending, loop->latch);
    HD_EACH (block, pending) {
        hd_ir_loop *inner = block->loop ? outermost(block->loop) : NULL;
        if (inner == loop || block->id < loop->header->id)
            continue;
        if (inner) {
            inner->parent = loop;
            loop->innermost = false;
            size += sizes[inner->header->id];
            HD_PUSH(f->arena, pending, inner->header->preds.at[HD_ENTERING]);
            continue;
        }
        block->loop = loop;
        size++;
        HD_EACH (pred, block->preds)
            HD_PUSH(f->arena, pending, pred);
    }
    return size;
}

/* Each loop gets a run of places where its header stood. Apart from that the order stays, so edges still go
 * forward. `sizes` is by header. */
static void make_loops_contiguous(hd_function *f, const int *sizes)
{
    int count = f->blocks.count, next_outside = 0;
    int *next_inside = HD_NEW(f->arena, int, count); /* by header */
    hd_block **ordered = HD_NEW(f->arena, hd_block *, count);
    HD_EACH (block, f->blocks) {
        const hd_ir_loop *loop = block->loop;
        if (loop && loop->header == block) {
            int *next = loop->parent ? &next_inside[loop->parent->header->id] : &next_outside;
            next_inside[block->id] = *next;
            *next += sizes[block->id];
        }
        ordered[loop ? next_inside[loop->header->id]++ : next_outside++] = block;
    }
    for (int id = 0; id < count; id++) {
        f->blocks.at[id] = ordered[id];
        ordered[id]->id = id;
    }
}

static void find_loops(hd_function *f)
{
    int *sizes = HD_NEW(f->arena, int, f->blocks.count);
    for (int id = f->blocks.count - 1; id >= 0; id--) {
        hd_block *header = f->blocks.at[id];
        if (!is_returned_to(header))
            continue;
        hd_ir_loop loop = {header, header->preds.at[header->preds.count - 1], .innermost = true};
        sizes[id] = collect_blocks(f, hd_copy(f->arena, &loop, sizeof loop), sizes);
    }
    make_loops_contiguous(f, sizes);
    HD_EACH (block, f->blocks)
        if (is_returned_to(block))
            HD_PUSH(f->arena, f->loops, block->loop);
}

void hd_function_analyze(hd_function *f)
{
    bool loops = false;
    f->loops.count = 0;
    hd_place_new_blocks(f);
    HD_EACH (block, f->blocks) {
        block->loop = NULL;
        if (f->untyped || !is_returned_to(block))
            continue;
        loops = true;
        make_one_jump(f, block, true);
        make_one_jump(f, block, false);
    }
    if (loops) {
        hd_place_new_blocks(f);
        find_loops(f);
    }
    hd_find_dominators(f);
}
