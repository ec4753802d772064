/* gang_text.h: the C of a kernel that runs in gangs. passes/cpu/gang/gang.h describes the plan that it reads.
 *
 * In the text, value `v` is `v` itself if all lanes share it, and within a loop over lanes. Its vector is
 * `v_all`, which for a bool is a bit mask. If it grows evenly from lane to lane it has `v_first` and
 * `v_slope`, which hold for the lanes that are on, and, where that is only likely, `v_even` to say whether it
 * does.
 */
#ifndef HD_COMPILER_GANG_TEXT_H
#define HD_COMPILER_GANG_TEXT_H

#include "compiler/emit/emit.h"
#include "compiler/passes/cpu/gang/gang.h"

/* slopes.c */
const char *hd_first_text(hd_emitter *e, const hd_inst *inst);
const char *hd_slope_text(hd_emitter *e, const hd_inst *inst);
const char *hd_even_text(hd_emitter *e, const hd_inst *inst);
void hd_emit_slope(hd_emitter *e, const hd_inst *inst);

/* vectors.c */
const char *hd_vector_type_text(hd_emitter *e, hd_scalar type);
const char *hd_vector_text(hd_emitter *e, const hd_inst *inst);
/* Whether all the lanes of an access with a vector form are evenly spaced within its array. */
const char *hd_guard_text(hd_emitter *e, const hd_inst *access);
/* `to` takes the value of `from` in the lanes that are on. */
void hd_emit_blend(hd_emitter *e, const char *to, const hd_inst *from);
void hd_emit_gang_inst(hd_emitter *e, const hd_inst *inst);

/* interior.c */
/* Statements that clear `passes` unless the gang at `thread_first` is in the interior. */
const char *hd_interior_test(hd_emitter *e);

/* flow.c */
void hd_emit_gang_variables(hd_emitter *e, hd_text *out);

#endif
