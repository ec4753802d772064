/* edit.h: changes to a function in place: to its instructions, its edges, and its blocks.
 *
 * A pass may edit only the function that hd_editable gives it. After a change to blocks or edges, the order,
 * the dominators and the loops are out of date until hd_function_analyze. To replace instructions throughout
 * a function, rewrite.h is simpler.
 */
#ifndef HD_COMPILER_EDIT_H
#define HD_COMPILER_EDIT_H

#include "compiler/ir/ir.h"

/* These make hd_add, hd_op2 and their kin insert next to `anchor`, with its source line. Phis stay first. */
void hd_insert_before(hd_function *f, const hd_inst *anchor);
void hd_insert_after(hd_function *f, const hd_inst *anchor);
/* Takes an instruction out of its block. It must have no users. */
void hd_remove(const hd_inst *inst);
/* Gives `value`, which must be invariant in `loop`, as it is before the loop. What is missing is computed at
 * the end of the preheader, with nothing proved, since the loop might never have reached it. */
hd_inst *hd_hoist(hd_function *f, const hd_ir_loop *loop, const hd_inst *value);
typedef HD_LIST(const hd_block *) hd_exits;
/* The target of each edge that leaves `loop`, in order. A block with several such edges comes once for each.
 */
hd_exits hd_find_exits(const hd_function *f, const hd_ir_loop *loop);
/* Turns `inst` into a phi of its block, with one of `values` for each predecessor. Its users stay as they
 * are. */
void hd_turn_into_phi(hd_function *f, hd_inst *inst, hd_inst *const *values);

/* Sends some edges into `target` through one new block, and returns that. `chosen` has a flag for each
 * predecessor. The new block merges what those edges bring to the phis, and follows the last of their sources
 * in the order. */
hd_block *hd_gather_edges(hd_function *f, hd_block *target, const bool *chosen);
/* Puts a new block on the edge that leaves `from` by `side`, and returns it. */
hd_block *hd_split_edge(hd_function *f, hd_block *from, int side);
/* Ends the thread in place of the jump that ends `block`. Its target must keep another predecessor. */
void hd_replace_jump_with_return(hd_function *f, hd_block *block);
/* Makes the branch that ends `block` a jump to its side `kept`. The other side loses that predecessor. */
void hd_replace_branch_with_jump(hd_function *f, hd_block *block, int kept);
/* Moves the instructions from number `at` on to a new block, and returns that. `block` is left open. */
hd_block *hd_split_block(hd_function *f, hd_block *block, int at);
/* Gives the new blocks their ids, and their places in `f->blocks`. */
void hd_place_new_blocks(hd_function *f);

/* copy.c: copies a region of one function to the end of another. The region is all that can be reached from
 * the blocks that the copy is led to. It may be copied for several `instances` in lockstep, as in
 * unroll-and-jam: they share the blocks, and each has its own instructions. */
typedef struct hd_region_copy hd_region_copy;

/* How a copy differs from its original. Any of these callbacks may be NULL. */
typedef struct {
    /* Gives the first instance for which `old` has the same value as for `instance`, so that they can share
     * one copy. By default, no two instances share. */
    int (*first_alike)(const hd_region_copy *c, const hd_inst *old, int instance);
    /* Gives what takes the place of `old`, or NULL to have it copied. It is asked about unpinned values too,
     * and must answer for any value from outside the region that is not unpinned. */
    hd_inst *(*replace)(const hd_region_copy *c, const hd_inst *old, int instance);
    /* Called before a branch is copied, on the first instance's condition. If it gives false, the branch is
     * not copied, and the open block is the caller's to end. */
    bool (*before_branch)(const hd_region_copy *c, const hd_block *old);
    /* Gives the block to go to in place of the edge that leaves `old` by `side`, or NULL to copy on. The
     * region then ends at that edge. The block must have no phis. */
    hd_block *(*divert)(const hd_region_copy *c, const hd_block *old, int side);
    /* Gives the side that a branch is known to take, or -1. */
    int (*known_side)(const hd_region_copy *c, const hd_block *old);
    /* Called when the copy of `old` has been started, and has only its phis. */
    void (*entered)(const hd_region_copy *c, const hd_block *old);
} hd_copy_rules;

struct hd_region_copy {
    hd_function *to;
    const hd_function *from;
    int instances;
    hd_block *end; /* where the copy goes on wherever the original returns */
    const hd_copy_rules *rules;
    void *context;

    hd_inst **values;  /* by id, then by instance */
    hd_block **blocks; /* by the original's id; NULL while nothing leads there */
};

/* Allocates `values` and `blocks`. Fill in the other fields first. */
void hd_start_copy(hd_region_copy *c);
/* Copies the whole function, and ends the open block with a jump to the copy. The caller then starts
 * `end`. */
void hd_copy_whole(const hd_region_copy *c);
/* Ends the open block as `old` ends, and copies all that this leads to. `old` must be in no loop. The caller
 * then starts `end`. */
void hd_copy_after(const hd_region_copy *c, const hd_block *old);
/* Ends the open block with a jump to a copy of `first`, and copies all that this leads to. The caller first
 * gives the phis of `first` their values, with hd_set_copied. If `first` heads a loop, this copies one turn,
 * and `divert` must take the edge from the latch. It may be called again, for the next turn. */
void hd_copy_from(const hd_region_copy *c, const hd_block *first);
/* Copies those blocks with ids from `first` to before `end` that something has led to. */
void hd_copy_blocks(const hd_region_copy *c, int first, int end);
/* The value that stands for `old` in one instance. */
hd_inst *hd_copied(const hd_region_copy *c, const hd_inst *old, int instance);
/* Gives `old` with its operands' copies, ready for hd_add. */
hd_inst hd_copied_model(const hd_region_copy *c, const hd_inst *old, int instance);
void hd_set_copied(const hd_region_copy *c, const hd_inst *old, int instance, hd_inst *value);
/* Computes `old` in the open block, with each instruction that it depends on and that has no copy yet, and
 * remembers them all. A phi on the way must have been set, or be answered by `replace`. */
hd_inst *hd_copy_slice(const hd_region_copy *c, const hd_inst *old, int instance);

/* unroll.c: returns a copy of `f` with some loops written out. `turns` has, by the id of a loop's header, the
 * most times that the header can run, or 0 to keep the loop. No two of those loops may be nested, and `f`
 * must be tidy and return no value. The copy has variables (build.h), and branches that have yet to be
 * folded. */
hd_function *hd_copy_unrolled(hd_arena *arena, const hd_function *f, const int *turns);

#endif
