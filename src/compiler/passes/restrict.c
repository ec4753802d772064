/* Decides which arrays' pointers the C compiler is told are `restrict`, so that it may keep their elements in
 * registers and reorder their accesses.
 *
 *     void kernel(ptr p0, ptr p5)      ->      void kernel(ptr __restrict__ p0, ptr __restrict__ p5)
 *
 * That needs more than arrays that do not overlap, since C compilers move such accesses across barriers and
 * atomics. So a kernel that has any keeps only the arrays that it never writes, and one that waits keeps
 * none.
 */
#include "compiler/passes/passes.h"

hd_function *hd_choose_restricted(hd_kernel_plan *plan)
{
    bool syncs = false, polls = false;
    HD_EACH_INST (inst, plan->f) {
        syncs |= hd_has(inst, HD_SYNCS);
        polls |= inst->op == HD_OP_POLL;
    }
    bool *restricted = HD_NEW(plan->arena, bool, plan->program->parameters->part_count + HD_EXTRA_SLOTS);
    HD_EACH (array, plan->program->arrays)
        restricted[array.slot] = plan->assumed->apart[array.slot] && !polls && !(array.written && syncs);
    plan->restricted = restricted;
    return NULL;
}
