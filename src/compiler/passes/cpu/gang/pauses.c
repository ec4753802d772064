/* In a loop that strides by the grid, a gang would touch a new page on each turn. So all of a block's gangs
 * take one turn before any takes the next.
 *
 *     for i in range(start, n, stride):               for i in range(start, n, stride):
 *         total += x[i]                       ->          poll
 *                                                         total += x[i]
 */
#include "compiler/passes/cpu/gang/gang.h"

#include "compiler/ir/edit.h"

/* Whether `value` is a sum or a product with a number of blocks in it. */
static bool counts_blocks(const hd_inst *value, int depth)
{
    value = hd_unconverted(value);
    if (value->op == HD_OP_MULTIPLY || value->op == HD_OP_ADD)
        return depth &&
               (counts_blocks(value->args[0], depth - 1) || counts_blocks(value->args[1], depth - 1));
    return value->op == HD_OP_GRID_DIM;
}

static bool strides_by_grid(const hd_gang *g, const hd_ir_loop *loop)
{
    hd_induction induction;
    HD_EACH (phi, loop->header->insts)
        if (hd_find_induction(phi, &induction) && hd_form_of(g, phi)->slope == HD_SLOPE_ONE &&
            counts_blocks(induction.step, 2))
            return true;
    return false;
}

void hd_add_pauses(hd_gang *g)
{
    HD_EACH (loop, g->f->loops)
        if (!loop->parent && strides_by_grid(g, loop)) {
            hd_insert_after(g->f, loop->header->insts.at[0]);
            hd_add(g->f, (hd_inst){.op = HD_OP_POLL, .type = HD_VOID});
            g->pauses = g->stops = true;
        }
}
