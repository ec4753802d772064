/* layout.h: what the passes that lay a launch out anew have in common.
 *
 * Such a pass builds the code of a real thread from that of one of the user's threads, calls
 * hd_adopt_mapping, and returns the new function. The pipeline then tidies it.
 */
#ifndef HD_COMPILER_LAYOUT_H
#define HD_COMPILER_LAYOUT_H

#include "compiler/analysis/affine.h"
#include "compiler/ir/build.h"
#include "compiler/ir/edit.h"
#include "compiler/passes/passes.h"

/* Whether the launch's shape is heddle's to change: the grid is small, and the user has not tuned the kernel
 * for their blocks. */
bool hd_may_remap(const hd_kernel_plan *plan);
/* An instruction by which a thread shares memory with its block, waits for others, prints or raises; or NULL
 * if threads are just points of a grid. Atomics are allowed, since a kernel that waits on one has a POLL. */
const hd_inst *hd_find_meeting(const hd_function *f);
bool hd_uses_local_arrays(const hd_function *f);
/* What picks an item of its array for `access`: that itself, or the ADDRESS of a vector or a record. */
static inline const hd_inst *hd_item_access(const hd_inst *access)
{
    return hd_base(access)->op == HD_OP_ADDRESS ? hd_base(access) : access;
}
/* Whether `access` reaches a whole item, or a fixed part of one. It is then safe wherever the item is inside
 * its array. */
bool hd_stays_in_item(const hd_inst *access);
/* Whether nothing that the launch does can change what `load` reads, so that any thread may load it at any
 * time. */
bool hd_is_read_only(const hd_kernel_plan *plan, const hd_inst *load);
/* Whether only the accesses with the same origin as `access` can reach its memory. */
bool hd_is_unaliased(const hd_kernel_plan *plan, const hd_inst *access);
/* widen.c: the bytes that the address of `access` is a multiple of, leaving out its offset's constant and the
 * term `skipped`; or 0 if it is not one that could be widened. */
int hd_alignment_of(const hd_assumptions *assumed, const hd_inst *access, const hd_affine *offset,
                    int skipped);

/* What is assumed of the launch as the user asked for it, whether or not it has been laid out anew. */
static inline const hd_assumptions *hd_users_launch(const hd_kernel_plan *plan)
{
    return plan->asked ? plan->asked : plan->assumed;
}

/* About how many of the user's threads there are for each multiprocessor. */
int64_t hd_threads_at_once(const hd_kernel_plan *plan);
/* The number of the user's threads along one of the user's axes, as an int32 in `f`. */
hd_inst *hd_user_extent(const hd_kernel_plan *plan, hd_function *f, int axis);
/* For a copy's `replace`: gives what `old` is in the user's thread at `position`, if it is a position or a
 * part of the launch's shape; else NULL. `position` has an int32 for each of the user's axes. */
hd_inst *hd_at_position(const hd_kernel_plan *plan, hd_function *f, const hd_inst *old,
                        hd_inst *const position[3]);
/* The real thread's or the real block's index along a real axis. */
hd_inst *hd_real_index(hd_function *f, hd_op op, int along);

/* Records the mapping, and makes `plan->assumed` describe the real launch. A GPU's grid has at most 65,535
 * blocks along y and z, so a HD_HUGE_AXIS may lie along those only if hd_make_persistent follows. */
void hd_adopt_mapping(hd_kernel_plan *plan, hd_mapping mapping);
/* persist.c: returns `plan->f` rebuilt for a grid of just `blocks`, each of which runs many of the present
 * blocks in turn. The result has one RETURN, in its last block, which every thread reaches. If the code has
 * barriers, all of a block's threads must reach each, and it must not be persistent already. */
hd_function *hd_make_persistent(hd_kernel_plan *plan, int blocks);

#endif
