/* Computes once a product that one turn of a loop computes last, and the next turn computes first. This is a
 * case of predictive commoning.
 *
 * CPython before 3.14 copies a `while` test to the loop's end, so in `while x * x < 4: x = x * x + c` the
 * test and the body no longer share their work.
 *
 *     header: x = phi x0, x1                before: p0 = multiply x0, x0
 *             p = multiply x, x      ->     header: x = phi x0, x1
 *             ...                                   p = phi p0, p1
 *             p1 = multiply x1, x1                  ...
 *                                                   p1 = multiply x1, x1
 */
#include "compiler/ir/edit.h"
#include "compiler/passes/passes.h"

enum { MOST_SEARCHED = 256 };

static bool is_product_of_phis(const hd_inst *inst)
{
    for (int i = 0; i < inst->count; i++)
        if (inst->args[i]->block && (inst->args[i]->op != HD_OP_PHI || inst->args[i]->block != inst->block))
            return false;
    return inst->op == HD_OP_MULTIPLY && hd_is_float(inst->type);
}

/* The value that an operand has when the header is reached by `edge`. */
static hd_inst *along(const hd_inst *inst, int operand, int edge)
{
    hd_inst *arg = inst->args[operand];
    return arg->block ? arg->args[edge] : arg;
}

/* The same product of the values that go round, on the way to the jump back. */
static hd_inst *find_ahead(const hd_inst *product)
{
    int searched = 0;
    for (const hd_block *block = product->block->preds.at[HD_RETURNING]; block != product->block->dominator;
         block = block->dominator)
        HD_EACH (inst, block->insts) {
            if (inst != product && inst->op == product->op &&
                inst->args[0] == along(product, 0, HD_RETURNING) &&
                inst->args[1] == along(product, 1, HD_RETURNING))
                return inst;
            if (++searched > MOST_SEARCHED)
                return NULL;
        }
    return NULL;
}

static void carry(hd_function *f, hd_inst *product, hd_inst *ahead)
{
    hd_insert_before(f, hd_terminator(product->block->preds.at[HD_ENTERING]));
    f->place = product->place;
    hd_inst *first =
        hd_op2(f, HD_OP_MULTIPLY, along(product, 0, HD_ENTERING), along(product, 1, HD_ENTERING));
    hd_turn_into_phi(f, product, (hd_inst *[]){[HD_ENTERING] = first, [HD_RETURNING] = ahead});
}

hd_function *hd_carry_products(hd_kernel_plan *plan)
{
    hd_function *f = hd_editable(plan);
    HD_EACH (loop, f->loops)
        HD_EACH (product, loop->header->insts) {
            hd_inst *ahead = is_product_of_phis(product) ? find_ahead(product) : NULL;
            if (ahead)
                carry(f, product, ahead);
        }
    return f;
}
