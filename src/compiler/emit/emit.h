/* emit.h: from the IR to C, for NVRTC or for the CPU's compiler. The text includes no header.
 *
 * A function that writes text puts it in `out` if it takes that, and otherwise in the emitter's `body`. A
 * template is C with the placeholders of ir/ops.h, and may name pieces of the prelude. A yield is an
 * instruction at which a thread on the CPU stops so that others can run.
 */
#ifndef HD_COMPILER_EMIT_H
#define HD_COMPILER_EMIT_H

#include "base/text.h"
#include "compiler/passes/plan.h"

/* On the CPU a larger local array stays off the stack, since a worker's may be small. */
enum { HD_MOST_STACK_BYTES = 16 << 10 };

/* A place that may raise. `text` is as in an hd_fault (base/kernel_abi.h). */
typedef struct {
    const char *text;
    bool fatal;
} hd_fault_site;

/* The ENTER of a function that calls itself, and each of its RECURSE instructions. */
typedef struct {
    const hd_inst *entry;
    hd_insts calls;
} hd_recursive_function;

typedef struct {
    hd_arena *arena;
    const hd_kernel_plan *plan;
    /* The parts of the plan that are needed everywhere. */
    const hd_program *program;
    const hd_function *f;
    bool gpu;
    const hd_gang *gang;

    bool prints; /* the kernel prints, so every loop must check for Ctrl-C; see cpu/interrupts.c */

    hd_text prelude, body;
    HD_LIST(const char *) pieces; /* the names of the prelude's pieces that have been written */
    const char **names;           /* by id: how each value is written, once it has been used */
    const hd_place *place;        /* the Python line that the body's text is on */
    int earlier_ids;              /* those that earlier functions in the text took, which name constants */

    /* What the body turned out to use. */
    HD_LIST(const hd_inst *) params;
    HD_LIST(const hd_inst *) storages;
    int64_t cached_bytes;          /* of a GPU's constant memory */
    HD_LIST(hd_fault_site) faults; /* the emitted variable `fault` numbers these from 1 */
    int fault_numbers;             /* the most that any of their messages has */

    /* On the CPU, a thread that stops for the others keeps its values in a frame. */
    HD_LIST(const hd_inst *) yields;
    /* By id: an instruction's place in the order, and the place where it dies. */
    int *position, *needed_until;
    bool *kept;         /* by id: the value is stored in the frame */
    hd_insts *reloaded; /* by a yield's id: the values to load from the frame after it */

    /* For recursion: the stack's index in `storages`, the most values that a call saves there, and the length
     * of the array `passed`, which carries arguments and results. */
    int stack, row_length, passed_count;
    HD_LIST(hd_recursive_function) recursions; /* by the number of their ENTER */
} hd_emitter;

/* What the `$` and `@` of a template stand for; ir/ops.h lists them. */
typedef struct {
    hd_scalar type, result;      /* $T and $R */
    const hd_inst *inst;         /* it gives the operands */
    const char *const *operands; /* if set, in place of those of `inst` */
} hd_filling;

/* kernel.c: emits the kernel that the passes have left in `plan`. */
void hd_emit_variant(const hd_kernel_plan *plan, hd_variant *variant);
/* Makes an emitter for `plan`, with the start of the prelude written. */
hd_emitter *hd_emitter_new(const hd_kernel_plan *plan);
/* routine.c: emits a routine, as hd_routine_emit (compiler/routine.h) describes it. */
const char *hd_emit_routine(const hd_kernel_plan *plan, const char *caller, bool *needs_faults);
/* Emits several into one text, as hd_functors_emit (compiler/functor.h) describes it. Those with a bit in
 * `outlined` stay calls. */
const char *hd_emit_routines(const hd_kernel_plan *plans, int count, uint32_t outlined, const char *caller);

/* prelude.c: starts the emitter's prelude with the types that all text needs. */
void hd_start_prelude(hd_emitter *e);
/* Writes `template` with its placeholders filled, and adds the pieces that it names to the prelude. */
void hd_emit_template(hd_emitter *e, hd_text *out, const char *template, hd_filling filling);
/* Writes a template that has no placeholders, and adds the pieces that it names to the prelude. */
void hd_emit_text(hd_emitter *e, hd_text *out, const char *text);

/* operands.c: the C for a value where it is used. It needs no parentheses. */
const char *hd_operand(hd_emitter *e, const hd_inst *inst);
/* The alignment that the facts give a pointer parameter, or 0. */
int hd_known_alignment(const hd_emitter *e, const hd_inst *param);

/* body.c */
/* Starts a new line with a #line directive, unless the body is on that Python line already. */
void hd_move_to(hd_emitter *e, const hd_place *place);
/* On the CPU, ends the #line directives that make the C pass for Python lines. */
void hd_leave_python_lines(hd_emitter *e);
/* Writes the statements that record a fault at `inst`, for hd_emit_fault_report to report at the end. */
void hd_note_fault(hd_emitter *e, const hd_inst *inst, hd_raise raise);
void hd_emit_inst(hd_emitter *e, const hd_inst *inst);
void hd_emit_body(hd_emitter *e);
/* Declares the variables that the body uses. */
void hd_emit_variables(hd_emitter *e, hd_text *out);

/* stack.c: sets aside the stack for recursive calls, if there are any. */
void hd_plan_stack(hd_emitter *e);
/* Emits an ENTER, a RECURSE, a LEAVE or a RECEIVE. */
void hd_emit_recursion(hd_emitter *e, const hd_inst *inst);

/* cpu/frames.c: fills in `position` and `needed_until`, unless that has been done. */
void hd_find_lifetimes(hd_emitter *e);
/* Whether `value` is made before `inst`, and may be needed after it. Call hd_find_lifetimes first. */
bool hd_outlives(const hd_emitter *e, const hd_inst *value, const hd_inst *inst);
/* Fills in `yields`, `kept` and `reloaded`. */
void hd_plan_frames(hd_emitter *e);
/* Writes a thread's stop, the label where it resumes, and the loads from its frame. */
void hd_emit_yield(hd_emitter *e, const hd_inst *yield);

/* cpu/rounds.c: the text around the body, in the order that it is written. In each round, every thread of a
 * block that is free to move runs to its next yield. */
/* Whether a block may pause to let other blocks run, as it does at a poll or a grid barrier. */
bool hd_may_pause(const hd_emitter *e);
void hd_emit_frame_type(hd_emitter *e, hd_text *out, const char *members);
void hd_emit_round_start(hd_emitter *e, hd_text *out);
/* Writes the jump to where the present thread last stopped. */
void hd_emit_resumption(hd_emitter *e, hd_text *out);
/* Returns a template for what a thread does as it stops at `yield`. */
const char *hd_stop_text(hd_emitter *e, const hd_inst *yield);
/* Writes the end of a round, and with it the end of the loop over threads. */
void hd_emit_round_end(hd_emitter *e, hd_text *out);

/* cpu/interrupts.c: the checks of whether Ctrl-C has asked the kernel to stop. */
void hd_plan_interrupts(hd_emitter *e);
/* Writes one check for Ctrl-C. */
void hd_emit_interrupt(hd_emitter *e);
/* Writes a check for Ctrl-C on the back edge to `header`, if that loop needs one on each turn. */
void hd_emit_loop_interrupt(hd_emitter *e, const hd_block *header);
/* Writes a check for Ctrl-C where a thread ends or stops, if some loop needs one only afterwards. */
void hd_emit_thread_interrupt(hd_emitter *e);

/* cpu/tallies.c: a tally is one core's private copy of a small array that the kernel only updates. */
/* Returns a template for an atomic that needs no lock; or NULL for any other instruction. */
const char *hd_unlocked_update(hd_emitter *e, const hd_inst *update);
/* Returns a template by which all of a gang's lanes update one element. */
const char *hd_gang_update(hd_emitter *e, const hd_inst *update);
/* What the tallies take at the start of a core's scratch memory. */
int64_t hd_tally_bytes(const hd_emitter *e);
/* Declares the tallies and clears them. */
void hd_emit_tallies(hd_emitter *e, hd_text *out);
/* Applies the tallies to the arrays that they stand for. */
void hd_emit_tally_totals(hd_emitter *e, hd_text *out);

/* calls.c */
void hd_emit_print(hd_emitter *e, const hd_inst *inst);
const char *hd_libdevice_template(hd_emitter *e, const hd_inst *inst);

/* foreign.c */
void hd_emit_foreign_call(hd_emitter *e, const hd_inst *inst);
const char *hd_foreign_result_template(hd_emitter *e, const hd_inst *inst);
/* Stores the operands of a RETURN in the result of an exported function. */
void hd_emit_result(hd_emitter *e, const hd_inst *inst);
/* Writes a whole function for other code to call or launch, around the body. */
void hd_emit_exported(hd_emitter *e, hd_text *out);

/* kernel.c */
/* Returns the attribute that states the plan's `limits`, such as __launch_bounds__, or "". */
const char *hd_limits_text(hd_emitter *e);
/* Writes the shared and local arrays, the variables and the body. */
void hd_emit_gpu_body(hd_emitter *e, hd_text *out);
/* Writes the parameters that the body uses. `before` precedes the first of them. */
void hd_emit_parameters(hd_emitter *e, hd_text *out, const char *before);
/* Writes the call that reports a thread's fault, if it had one. `more_arguments` ends that call's list. */
void hd_emit_fault_report(hd_emitter *e, hd_text *out, const char *more_arguments);

/* cpu/kernel.c */
/* Returns the `more_arguments` of hd_emit_fault_report that say which of the user's threads had the fault. */
const char *hd_culprit_text(hd_emitter *e, const char *block, const char *thread);
void hd_emit_cpu_kernel(hd_emitter *e, hd_text *out, const char *entry);

/* The folder `gang`: for a kernel that runs in gangs, these take the place of hd_emit_body, of
 * hd_emit_frame_type, and of the loops over blocks and threads. */
void hd_emit_gang_body(hd_emitter *e);
void hd_emit_gang_frame_type(hd_emitter *e, hd_text *out);
void hd_emit_gang_loops(hd_emitter *e, hd_text *out);

#endif
