/* Declares the arrays in global memory at the start of a checked kernel, so that watch.c has the checker look
 * for races in them. A kernel that writes no array can have no such race, and gets no declaration.
 *
 *     store out[i], x      ->      declare_global out
 *                                  store out[i], x
 */
#include "compiler/passes/global_arrays.h"

#include "compiler/ir/edit.h"
#include "compiler/passes/passes.h"

static void declare(hd_function *f, hd_global_array array)
{
    hd_inst *base = hd_unpinned(f, HD_OP_PARAM, HD_PTR, (uint64_t)array.use.slot);
    hd_add(f, (hd_inst){.op = HD_OP_DECLARE_GLOBAL,
                        .type = HD_VOID,
                        .count = 1,
                        .args = &base,
                        .data = hd_copy(f->arena, &array, sizeof array)});
}

hd_function *hd_declare_global_arrays(hd_kernel_plan *plan)
{
    const hd_program *program = plan->program;
    bool writes = false;
    HD_EACH (use, program->arrays)
        writes |= use.written != NULL;
    if (!writes || program->code->allows_global_races)
        return NULL;
    const hd_argument *arguments = hd_name_arguments(plan->arena, program);
    hd_function *f = hd_editable(plan);
    hd_insert_before(f, f->blocks.at[0]->insts.at[0]);
    f->place = program->place;
    HD_EACH (use, program->arrays) {
        const char *name = arguments[use.slot].name;
        if (use.type->layout == HD_POINTER)
            name = hd_format(plan->arena, "the memory that %s points into", name);
        if (use.used)
            declare(f, (hd_global_array){name, use});
    }
    return f;
}
