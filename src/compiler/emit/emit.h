/* emit.h: from the IR to C, for NVRTC or for the CPU's compiler. The text includes no header. */
#ifndef HD_COMPILER_EMIT_H
#define HD_COMPILER_EMIT_H

#include "base/text.h"
#include "compiler/passes/plan.h"

/* On the CPU a larger local array stays off the stack, since a worker's may be small. */
enum { HD_MOST_STACK_BYTES = 16 << 10 };

typedef struct {
    const char *text;
    bool fatal;
} hd_fault_site;

typedef struct {
    hd_arena *arena;
    const hd_kernel_plan *plan;
    /* The parts of the plan that are needed everywhere. */
    const hd_program *program;
    const hd_function *f;
    bool gpu;
    const hd_gang *gang;

    bool prints; /* see cpu/interrupts.c */

    hd_text prelude, body;
    HD_LIST(const char *) pieces;
    const char **names; /* by id */
    const hd_place *place;

    /* What the body turned out to use. */
    HD_LIST(const hd_inst *) params;
    HD_LIST(const hd_inst *) storages;
    int64_t cached_bytes;
    HD_LIST(hd_fault_site) faults; /* the variable `fault` counts them from 1 */
    int fault_numbers;             /* the most that any of their messages has */

    /* On the CPU, a thread that stops for the others keeps its values in a frame. */
    HD_LIST(const hd_inst *) yields;
    int *position, *needed_until; /* by id */
    bool *kept;
    hd_insts *reloaded; /* after each yield */

    int stack, row_length, passed_count; /* for recursion; `stack` is among the storages */
    hd_insts entries;                    /* each ENTER, by its number */
} hd_emitter;

/* What the `$` and `@` of a template stand for; ops.h lists them. */
typedef struct {
    hd_scalar type, result;
    const hd_inst *inst;
    const char *const *operands; /* if set, in place of those of `inst` */
} hd_filling;

/* kernel.c. The text of a kernel; and an emitter that has written the start of the prelude. */
void hd_emit_variant(const hd_kernel_plan *plan, hd_variant *variant);
hd_emitter *hd_emitter_new(const hd_kernel_plan *plan);
/* routine.c: the text of a routine, as hd_routine_emit describes it. */
const char *hd_emit_routine(const hd_kernel_plan *plan, const char *caller, bool *needs_faults);

/* prelude.c */
void hd_start_prelude(hd_emitter *e);
void hd_emit_template(hd_emitter *e, hd_text *out, const char *template, hd_filling filling);
/* Fixed text that may name pieces of the prelude. */
void hd_emit_text(hd_emitter *e, hd_text *out, const char *text);

/* operands.c */
const char *hd_operand(hd_emitter *e, const hd_inst *inst);

/* body.c */
void hd_move_to(hd_emitter *e, const hd_place *place);
void hd_leave_python_lines(hd_emitter *e);
void hd_note_fault(hd_emitter *e, const hd_inst *inst, hd_raise raise);
void hd_emit_inst(hd_emitter *e, const hd_inst *inst);
void hd_emit_body(hd_emitter *e);
void hd_emit_variables(hd_emitter *e, hd_text *out);

/* stack.c */
void hd_plan_stack(hd_emitter *e);
void hd_emit_recursion(hd_emitter *e, const hd_inst *inst);

/* frames.c */
void hd_find_lifetimes(hd_emitter *e);
/* Whether `value` is made before `inst`, and may be needed after it. */
bool hd_outlives(const hd_emitter *e, const hd_inst *value, const hd_inst *inst);
void hd_plan_frames(hd_emitter *e);
void hd_emit_yield(hd_emitter *e, const hd_inst *yield);

/* rounds.c: the text around the body, in the order that it is written. */
bool hd_may_pause(const hd_emitter *e);
void hd_emit_frame_type(hd_emitter *e, hd_text *out, const char *members);
void hd_emit_round_start(hd_emitter *e, hd_text *out);
void hd_emit_resumption(hd_emitter *e, hd_text *out);
/* A template for what a thread does as it stops. */
const char *hd_stop_text(hd_emitter *e, const hd_inst *yield);
/* Closes the loop over threads too. */
void hd_emit_round_end(hd_emitter *e, hd_text *out);

/* interrupts.c: looks whether the kernel should stop. The last two go on a loop's back edge, and where a
 * thread ends or stops. */
void hd_plan_interrupts(hd_emitter *e);
void hd_emit_interrupt(hd_emitter *e);
void hd_emit_loop_interrupt(hd_emitter *e, const hd_block *header);
void hd_emit_thread_interrupt(hd_emitter *e);

/* tallies.c */
/* A template for an ATOMIC_ADD that needs no lock, or NULL. */
const char *hd_unlocked_add(hd_emitter *e, const hd_inst *add);
void hd_emit_tallies(hd_emitter *e, hd_text *out);
void hd_emit_tally_totals(hd_emitter *e, hd_text *out);

/* calls.c */
void hd_emit_print(hd_emitter *e, const hd_inst *inst);
const char *hd_libdevice_template(hd_emitter *e, const hd_inst *inst);

/* foreign.c */
void hd_emit_foreign_call(hd_emitter *e, const hd_inst *inst);
const char *hd_foreign_result_template(hd_emitter *e, const hd_inst *inst);
void hd_emit_result(hd_emitter *e, const hd_inst *inst);
void hd_emit_exported(hd_emitter *e, hd_text *out);

/* kernel.c */
const char *hd_limits_text(hd_emitter *e);
void hd_emit_gpu_body(hd_emitter *e, hd_text *out);
void hd_emit_parameters(hd_emitter *e, hd_text *out, const char *before);
void hd_emit_fault_report(hd_emitter *e, hd_text *out, const char *more_arguments);

/* cpu.c */
/* The arguments that say which of the user's threads had a fault. */
const char *hd_culprit_text(hd_emitter *e, const char *block, const char *thread);
void hd_emit_cpu_kernel(hd_emitter *e, hd_text *out, const char *entry);

/* The folder `gang`: these take the place of the text for lone threads. */
void hd_emit_gang_body(hd_emitter *e);
void hd_emit_gang_frame_type(hd_emitter *e, hd_text *out);
void hd_emit_gang_loops(hd_emitter *e, hd_text *out);

#endif
