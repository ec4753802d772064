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

/* warp/dialect.c: the type that Warp's arithmetic gives two numbers, and `op` at that type. */
hd_scalar hd_warp_common_type(const hd_inst *a, const hd_inst *b);
hd_inst *hd_warp_compute(hd_lowering *l, hd_op op, hd_inst *a, hd_inst *b);

/* vectors.c */

/* Some of a value's parts: those in `parts`, each moved on by `shift`. */
typedef struct {
    const hd_type *type;
    int *parts;
    hd_inst *shift;      /* an int64 */
    HD_LIST(int) shifts; /* all that it can be */
} hd_pick;

hd_pick hd_pick_all(hd_lowering *l, const hd_type *type);
/* `key` is an index, or a string that names an attribute. Without a type if there is no such attribute. */
hd_pick hd_pick_within(hd_lowering *l, hd_pick outer, hd_value key);
hd_value hd_picked(hd_lowering *l, hd_value whole, hd_pick pick);
hd_value hd_with_picked(hd_lowering *l, hd_value whole, hd_pick pick, hd_value value);
/* Of the pick's part `index`, in the `element` that lies `at`. */
hd_location hd_picked_location(hd_lowering *l, const hd_type *element, hd_location at, hd_pick pick,
                               int index);

/* warp/changes.c. The first does a SET_ITEM or SET_FIELD step, unless it gives false. */
bool hd_warp_assign(hd_lowering *l, const hd_value *args);
hd_value hd_rebind(hd_lowering *l, hd_value variable);
/* The operand of the step in hand, counted from its last, is to become `value` where it came from. */
void hd_write_back(hd_lowering *l, int from_top, hd_value value, bool only_variables);

/* warp/builtins.c: `op` on each picked number in memory. Gives the old ones. `compared` is for ATOMIC_CAS. */
hd_value hd_warp_atomic(hd_lowering *l, hd_op op, const hd_type *element, hd_location at, hd_pick pick,
                        hd_value value, const hd_value *compared);
bool hd_has_atomic(hd_op op, hd_scalar type, hd_location at);
hd_value hd_negated(hd_lowering *l, hd_value value);

/* warp/reports.c: hd_lower_step, for a step of a program's own function in the dialect. */
hd_value hd_lower_with_reports(hd_lowering *l, const hd_step *step, int count, const hd_value *args);

/* warp/print.c */
hd_value hd_lower_printf(hd_lowering *l, hd_builtin_call call);
hd_value hd_lower_warp_print(hd_lowering *l, hd_builtin_call call);

#endif
