/* recipe.h: arithmetic on a launch's arguments that the host does for a kernel (passes/gpu/precompute.c).
 *
 * A recipe has only operations that are correctly rounded, so the host gets the bits that the kernel would.
 */
#ifndef HD_COMPILER_RECIPE_H
#define HD_COMPILER_RECIPE_H

#include "compiler/ir/ir.h"

enum { HD_MOST_RECIPE_STEPS = 96 };

typedef struct {
    hd_op op;
    hd_scalar type;
    uint8_t args[3]; /* earlier steps */
    uint64_t bits;   /* a constant, or a parameter's slot */
    int result;      /* the slot that gets its value, or 0 */
} hd_recipe_step;

/* It points to nothing, so it can be copied. */
typedef struct {
    int count;
    bool flushes; /* a conversion takes a subnormal float32 for zero, as a GPU's does under fastmath */
    hd_recipe_step steps[HD_MOST_RECIPE_STEPS];
} hd_recipe;

/* Whether a recipe can have this instruction, given its operands. */
bool hd_recipe_takes(const hd_inst *inst);
/* Reads the parameters from `slots`, and writes the results there. It needs the default floating-point mode.
 */
void hd_recipe_run(const hd_recipe *recipe, uint64_t *slots);

#endif
