/* warp.h: what the files of Warp's dialect, and of its values, share. The conventions are those of lower.h.
 *
 * The dialect belongs to a function's code, and decides its literals and its arithmetic. The values belong to
 * every function. Their maths is in the kernel language: python/heddle/library/_warp.
 */
#ifndef HD_COMPILER_LOWER_WARP_H
#define HD_COMPILER_LOWER_WARP_H

#include "compiler/lower/lower.h"
#include "compiler/types/shaped.h"

static inline hd_value hd_int32(hd_lowering *l, int64_t value)
{
    return hd_number(l, hd_integer(l->f, HD_I32, value));
}

static inline hd_value hd_string(hd_lowering *l, const char *text)
{
    return (hd_value){.type = hd_static_type(l->arena, HD_STRING, text, NULL)};
}

/* warp/dialect.c: the type in which Warp's arithmetic combines two numbers. */
hd_scalar hd_warp_common_type(const hd_inst *a, const hd_inst *b);
/* Applies `op` to two numbers, at their common type. */
hd_inst *hd_warp_compute(hd_lowering *l, hd_op op, hd_inst *a, hd_inst *b);

/* vectors.c */

/* A pick is the parts of a value that indices or attributes select, as in `m[i].x`. They are the parts
 * numbered in `parts`, each plus `shift`, which is how an index that is known only at run time comes in. */
typedef struct {
    const hd_type *type; /* of what is picked */
    int *parts;
    hd_inst *shift;      /* an int64 */
    HD_LIST(int) shifts; /* every value that `shift` can have */
} hd_pick;

hd_pick hd_pick_all(hd_lowering *l, const hd_type *type);
/* Narrows a pick by `key`: an index, or a string that names an attribute. The result has no type if there is
 * no such attribute. */
hd_pick hd_pick_within(hd_lowering *l, hd_pick outer, hd_value key);
/* Gives the picked value. */
hd_value hd_picked(hd_lowering *l, hd_value whole, hd_pick pick);
/* Gives a copy of `whole` in which `value` replaces the picked parts. */
hd_value hd_with_picked(hd_lowering *l, hd_value whole, hd_pick pick, hd_value value);
/* Gives the place in memory of the pick's part `index`, within the `element` that lies `at`. */
hd_location hd_picked_location(hd_lowering *l, const hd_type *element, hd_location at, hd_pick pick,
                               int index);

/* warp/changes.c: does a SET_ITEM or SET_FIELD step on one of Warp's values, or an update such as `a[i] += x`
 * in its dialect. It returns false for any other assignment. */
bool hd_warp_assign(hd_lowering *l, const hd_value *args);
/* Does a REBIND step: gives the variable with the changes that waited for this step. */
hd_value hd_rebind(hd_lowering *l, hd_value variable);
/* Assigns `value` to the variable, element or field that an operand of the present step came from. `from_top`
 * counts the operands from the last. With `only_variables`, an element or a field is left as it is. */
void hd_write_back(hd_lowering *l, int from_top, hd_value value, bool only_variables);

/* warp/builtins.c: applies the atomic `op` to each picked number in memory, and gives the old values.
 * `compared` is for ATOMIC_CAS, and otherwise NULL. */
hd_value hd_warp_atomic(hd_lowering *l, hd_op op, const hd_type *element, hd_location at, hd_pick pick,
                        hd_value value, const hd_value *compared);
/* Whether `op` can be done atomically on this type, in this memory. */
bool hd_has_atomic(hd_op op, hd_scalar type, hd_location at);
hd_value hd_negated(hd_lowering *l, hd_value value);

/* warp/reports.c: does hd_lower_step for a step of the user's Warp code, and adds Warp's diagnostics: which
 * call of a builtin was wrong, and where a float is not finite. */
hd_value hd_lower_with_reports(hd_lowering *l, const hd_step *step, int count, const hd_value *args);

/* warp/print.c */
hd_value hd_lower_printf(hd_lowering *l, hd_builtin_call call);
hd_value hd_lower_warp_print(hd_lowering *l, hd_builtin_call call);

#endif
