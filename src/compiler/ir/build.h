/* build.h: structured code for a pass that writes a new function. All of it is added to the open block.
 *
 *     hd_variable total = hd_variable_new(f, hd_real(f, HD_F32, 0));
 *     hd_for each = hd_begin_for(f, hd_i32(f, 0), length, hd_i32(f, 1));
 *     hd_set(f, total, hd_op2(f, HD_OP_ADD, hd_get(f, total), hd_load_item(f, tile, each.counter)));
 *     hd_end_for(f, each);
 */
#ifndef HD_COMPILER_BUILD_H
#define HD_COMPILER_BUILD_H

#include "compiler/ir/ir.h"

enum { HD_WARP = 32, HD_WIDEST_ACCESS = 16 };

static inline hd_inst *hd_i32(hd_function *f, int value)
{
    return hd_integer(f, HD_I32, value);
}

/* Integer arithmetic that the caller knows not to overflow. */
hd_inst *hd_exact(hd_function *f, hd_op op, hd_inst *a, hd_inst *b);
/* `value * factor + start`, in int32 and with no overflow. */
hd_inst *hd_scaled(hd_function *f, hd_inst *value, int factor, hd_inst *start);
/* The FLOOR_DIVIDE or the MODULO of two int32 that are not negative. */
hd_inst *hd_divide_natural(hd_function *f, hd_op op, hd_inst *a, hd_inst *b);

/* Starts a function's first block. New instructions are said to come from the start of `model`. */
hd_function *hd_begin_function(hd_arena *arena, const hd_function *model);
/* Ends the open block with a return, and analyses the function. */
hd_function *hd_end_function(hd_function *f);

/* Goes on in a new block if `condition` holds, and else to `otherwise`, which the caller starts later. */
void hd_require(hd_function *f, hd_inst *condition, hd_block *otherwise);
/* Opens the code that runs if `condition` holds. Pass the result to hd_begin_else or to hd_end_if. */
hd_block *hd_begin_if(hd_function *f, hd_inst *condition);
hd_block *hd_begin_else(hd_function *f, hd_block *pending);
void hd_end_if(hd_function *f, hd_block *pending);

typedef struct {
    hd_inst *counter, *step;
    hd_block *header, *after;
} hd_for;
/* Opens the body of `for (counter = start; counter < limit; counter += step)`, which must not overflow. */
hd_for hd_begin_for(hd_function *f, hd_inst *start, hd_inst *limit, hd_inst *step);
void hd_end_for(hd_function *f, hd_for loop);
/* Ends a loop that NVRTC is not to unroll, since that would only take it time. */
void hd_end_rolled_for(hd_function *f, hd_for loop);

/* Items of one type in memory. The extent is an int64, and only the CPU's guards read it. */
typedef struct {
    hd_inst *base, *extent;
    hd_scalar type;
} hd_memory;

/* The memory that an access reaches into. */
static inline hd_memory hd_memory_of(const hd_inst *access)
{
    return (hd_memory){hd_base(access), hd_extent(access), hd_accessed_type(access)};
}

/* A new static array, which is aligned for the widest access. */
hd_memory hd_shared_memory(hd_function *f, hd_scalar type, int count);
/* A new array of which each thread has its own. */
hd_memory hd_local_memory(hd_function *f, hd_scalar type, int count);
/* Whether `offset` lies in memory of `extent` items. A pass that moves a load ahead of its conditions tests
 * this. */
hd_inst *hd_is_inside(hd_function *f, hd_inst *offset, hd_inst *extent);
hd_inst *hd_load_item(hd_function *f, hd_memory memory, hd_inst *offset);
void hd_store_item(hd_function *f, hd_memory memory, hd_inst *offset, hd_inst *value);
/* These move `count` neighbouring items in the fewest accesses. Their bytes are a power of two, or a multiple
 * of 4; the address of the first must be a multiple of the largest power of two, up to 16, in that number. */
void hd_load_items(hd_function *f, hd_memory memory, hd_inst *offset, int count, hd_inst **items);
void hd_store_items(hd_function *f, hd_memory memory, hd_inst *offset, int count, hd_inst *const *items);

/* A value that may be assigned anywhere. It is a local array of one item, which passes/registers.c turns into
 * SSA values. */
typedef hd_memory hd_variable;
/* Makes a variable, and assigns `initial` to it in the open block. */
hd_variable hd_variable_new(hd_function *f, hd_inst *initial);
hd_variable hd_unassigned_variable(hd_function *f, hd_scalar type);
hd_inst *hd_get(hd_function *f, hd_variable variable);
void hd_set(hd_function *f, hd_variable variable, hd_inst *value);

/* Every thread of the block must reach this very barrier. */
void hd_barrier(hd_function *f);
/* Every lane of the warp must reach these two. `op` is one of the shuffles, and `value` has any number's
 * type. */
void hd_warp_barrier(hd_function *f);
hd_inst *hd_shuffle(hd_function *f, hd_op op, hd_inst *value, hd_inst *lane);
/* The same, for just those lanes that have a bit in the uint32 `lanes`. */
hd_inst *hd_shuffle_among(hd_function *f, hd_inst *lanes, hd_op op, hd_inst *value, hd_inst *lane);

#endif
