/* What one turn of a loop computes last, and the next one first, is computed once.
 *
 * CPython before 3.14 copies a `while` test to the loop's end, so the test and the body no longer share their
 * work.
 */
#include "compiler/passes/passes.h"

#include <string.h>

enum { ENTERING, RETURNING, MOST_SEARCHED = 256 };

static bool uses_only_phis(const hd_inst *inst)
{
    for (int i = 0; i < inst->count; i++)
        if (inst->args[i]->block && (inst->args[i]->op != HD_OP_PHI || inst->args[i]->block != inst->block))
            return false;
    return inst->op == HD_OP_MULTIPLY && hd_is_float(inst->type);
}

static hd_inst *along(const hd_inst *inst, int operand, int edge)
{
    hd_inst *arg = inst->args[operand];
    return arg->block ? arg->args[edge] : arg;
}

/* The same product of the values that go round, on the way to the jump back. */
static hd_inst *find_ahead(const hd_inst *product)
{
    int searched = 0;
    for (const hd_block *block = product->block->preds.at[RETURNING]; block != product->block->dominator;
         block = block->dominator)
        HD_EACH (inst, block->insts) {
            if (inst != product && inst->op == product->op && inst->args[0] == along(product, 0, RETURNING) &&
                inst->args[1] == along(product, 1, RETURNING))
                return inst;
            if (++searched > MOST_SEARCHED)
                return NULL;
        }
    return NULL;
}

static void carry(hd_function *f, hd_inst *product, hd_inst *ahead)
{
    hd_block *before = f->block = product->block->preds.at[ENTERING];
    hd_inst *jump = before->insts.at[--before->insts.count];
    f->place = product->place;
    hd_inst *first = hd_op2(f, HD_OP_MULTIPLY, along(product, 0, ENTERING), along(product, 1, ENTERING));
    HD_PUSH(f->arena, before->insts, jump);
    product->op = HD_OP_PHI;
    product->args[ENTERING] = first;
    product->args[RETURNING] = ahead;
}

hd_function *hd_carry_products(hd_kernel_plan *plan)
{
    hd_function *f = hd_editable(plan);
    HD_EACH (header, f->blocks) {
        int phis = hd_phi_count(header);
        for (int at = phis; header->loop_end >= 0 && header->preds.count == 2 && at < header->insts.count;
             at++) {
            hd_inst *product = header->insts.at[at],
                    *ahead = uses_only_phis(product) ? find_ahead(product) : NULL;
            if (!ahead)
                continue;
            carry(f, product, ahead);
            memmove((void *)(header->insts.at + phis + 1), (void *)(header->insts.at + phis),
                    (size_t)(at - phis) * sizeof(void *));
            header->insts.at[phis++] = product;
        }
    }
    return f;
}
