/* gang_text.h: the C of a kernel that runs in gangs. passes/cpu/gang/gang.h describes the plan that it reads.
 *
 * A value `v` has up to five variables in the text:
 * - `v`, the scalar, if all lanes share it, and within a loop over lanes;
 * - `v_all`, its vector, which for a bool is a bit mask;
 * - `v_first` and `v_slope`, if it grows evenly from lane to lane. They hold for the lanes that are on;
 * - `v_even`, if that growth is only likely, to say whether it holds in this gang.
 */
#ifndef HD_COMPILER_GANG_TEXT_H
#define HD_COMPILER_GANG_TEXT_H

#include "compiler/emit/emit.h"
#include "compiler/passes/cpu/gang/gang.h"

/* slopes.c: these give C for the `v_first`, `v_slope` and `v_even` of any value that has a slope, with a
 * constant or the scalar where it has no such variable. */
const char *hd_first_text(hd_emitter *e, const hd_inst *inst);
const char *hd_slope_text(hd_emitter *e, const hd_inst *inst);
const char *hd_even_text(hd_emitter *e, const hd_inst *inst);
/* Writes the statements that set the `v_first`, `v_slope` and `v_even` of `inst`. */
void hd_emit_slope(hd_emitter *e, const hd_inst *inst);

/* vectors.c */
const char *hd_vector_type_text(hd_emitter *e, hd_scalar type);
/* Returns C for any value as a vector, whatever form it is kept in. */
const char *hd_vector_text(hd_emitter *e, const hd_inst *inst);
/* Returns C that tests whether the lanes of an access with a vector form are evenly spaced within its
 * array. */
const char *hd_guard_text(hd_emitter *e, const hd_inst *access);
/* Writes a statement by which the vector `to` takes the value of `from` in the lanes that are on. */
void hd_emit_blend(hd_emitter *e, const char *to, const hd_inst *from);
void hd_emit_gang_inst(hd_emitter *e, const hd_inst *inst);

/* interior.c */
/* Returns statements that clear `passes` unless the gang at `thread_first` is in the interior of its row. */
const char *hd_interior_test(hd_emitter *e);

/* variables.c */
/* Fills in `template` for each variable of `inst`, with its name as $0 and its type as $1. */
void hd_for_variables(hd_emitter *e, hd_text *out, const hd_inst *inst, const char *template);
/* The same for the variables that hold a phi's next value. */
void hd_for_next_variables(hd_emitter *e, hd_text *out, const hd_inst *phi, const char *template);
/* Declares what a gang needs to go through `phase`, or through the whole kernel if that is NULL. */
void hd_emit_gang_variables(hd_emitter *e, hd_text *out, const hd_phase *phase);

/* flow.c */
/* Writes what a gang does as it comes to a station. */
void hd_emit_arrival(hd_emitter *e, int station);
/* Writes any instruction. After a latch's jump, it writes the end of the loop too. */
void hd_emit_step(hd_emitter *e, const hd_inst *inst);
/* Writes the statements that make `value` the next one of `phi`. Unless it is `among_others`, it may spoil
 * the lanes that are off. */
void hd_emit_phi_move(hd_emitter *e, const hd_inst *phi, const hd_inst *value, bool among_others);

/* loops.c */
/* Writes a template in which $0 is the lanes' axis, and $1 and $2 are the others. */
void hd_emit_along_axes(hd_emitter *e, hd_text *out, const char *template);
/* Opens the loop over a block's rows of threads. */
void hd_emit_each_row(hd_emitter *e, hd_text *out);
/* Writes the statement that reports the present gang's fault, if it had one. */
void hd_emit_gang_report(hd_emitter *e, hd_text *out);

/* phases.c: writes all that one block does, for a kernel that has phases. */
void hd_emit_phases(hd_emitter *e);

#endif
