/* lower.h: from untyped SSA to one typed function of scalars.
 *
 * Inference and lowering are one walk, so each construct is written once: it looks at its operands' types and
 * adds the instructions for them. A loop is lowered with the types that enter it; if its back edge brings a
 * wider one, its code is thrown away and it is lowered again. Calls are inlined.
 *
 * Some things, such as that a function recurses, must be known before they show. So a whole kernel may take
 * several tries. A try that discovers such a thing is void, and leaves it as a lesson for the next.
 *
 * Every function here may fail the arena with a message for the user. A function that "gives no type" returns
 * an hd_value whose `type` is NULL, to say that it has no answer.
 */
#ifndef HD_COMPILER_LOWER_H
#define HD_COMPILER_LOWER_H

#include "base/map.h"
#include "compiler/steps/code.h"

/* A value of the kernel language: one instruction for each part of its type. */
typedef struct {
    const hd_type *type;
    hd_inst **parts;
} hd_value;

/* One inlined call. */
typedef struct hd_frame {
    const struct hd_frame *caller;
    const hd_place *call_place;
    const hd_code *code;
    const hd_type *arguments;
    int depth;
    bool debug;
    hd_value closure; /* it has no type unless this is a call of an inner function */
    hd_value *cells;  /* by local: its latest value that inner functions can see */
    bool check;       /* the function is checked */
    bool weak;        /* it is under weak_floats */

    /* For a function that calls itself; see recursion.c. */
    hd_value given; /* the arguments, as the body receives them */
    int region;     /* the `number` of its ENTER, or 0 unless it recurses */
    hd_inst *return_site, *stack_depth;
} hd_frame;

/* What earlier tries have found out about a function that calls itself with these types. */
typedef struct {
    void *function;
    const hd_type *arguments, *result; /* the result is NULL until some path has returned */
    bool *varies;                      /* by the arguments' part: a recursive call may change it */
    int widenings;                     /* how often the result's type has changed */
} hd_recursion;

typedef struct {
    const hd_code *code;
    const hd_function *ssa;
} hd_callee;

/* A call of cuda.shared.array, and its memory, which is the same however often the call is inlined. */
typedef struct {
    const hd_step *step;
    const hd_storage *storage;
} hd_shared_site;

typedef struct hd_rounding hd_rounding;

/* The lessons: what one try at lowering a kernel leaves to the next. */
typedef struct {
    hd_map callees; /* each function that has been read, by its handle */
    int steps;      /* lowered so far, in all tries */
    HD_LIST(hd_recursion *) recursions;
    HD_LIST(const hd_rounding *) roundings; /* kept because a later try sees only the resulting float64 */
    hd_map temporaries; /* by the step that makes an array expression; see temporaries.c */
} hd_lessons;

/* The untyped instruction that is being lowered, and where it is. */
typedef struct {
    struct hd_body *body;
    const hd_inst *inst;
    const hd_function *function;
} hd_cursor;
typedef struct hd_change hd_change;
typedef struct hd_widened hd_widened;

typedef struct {
    const hd_place *place;
    const char *message;
} hd_warning;

/* The state of one try. */
typedef struct {
    hd_arena *arena;
    hd_host *host;
    hd_function *f; /* its `block` is NULL where control cannot arrive */
    const hd_frame *frame;
    const hd_step *step;
    bool prune_all; /* see hd_lower_entry */
    const struct hd_adapter *adapter;
    hd_lessons *lessons;
    bool again; /* this try is void, so the kernel must be lowered again */
    /* The number of the arguments' slots, and the last number given to a recursive function or call. */
    int slot_count, label_count;
    HD_LIST(hd_shared_site) shared_sites;
    HD_LIST(hd_peeling *) peelings; /* the loops to peel before the next try, for each code */
    hd_map peeling_of;              /* the entries of `peelings`, by code */
    hd_map uses_of;                 /* by untyped function; see iterators.c */
    hd_map growing;                 /* by a tuple's type; see hd_tuple_concatenate */
    HD_LIST(hd_warning) warnings;   /* given only if this try is the last */
    HD_LIST(const hd_widened *) widenings;
    hd_cursor cursor;
    /* Changes to parts of variables that wait for their REBIND step; see warp/changes.c. */
    HD_LIST(const hd_change *) changes;
    /* Some change had no REBIND step yet, so a typing error in this try may be no fault of the kernel. */
    bool misses_changes;
    hd_value thread_ids;  /* the tuple that wp.tid gives; it has no type outside a Warp kernel */
    bool verifies_floats; /* the kernel is under Warp's config.verify_fp */
    bool in_derivative;   /* a function's own derivative is being lowered */
    bool is_reported;     /* warp/reports.c is already wrapping the present step */

    /* For temporaries.c. */
    bool has_expressions;
    int operand_count;
    const hd_value *operands; /* of the program's latest step */
    hd_map readings;          /* by the instruction that marks a step: the expressions that it takes */
} hd_lowering;

/* A Warp literal with the 64 bits that it was written with; any other number as it is. */
static inline hd_inst *hd_exact(hd_inst *number)
{
    return number->exact ? number->exact : number;
}

/* An int64 constant. */
static inline hd_inst *hd_index(hd_lowering *l, int64_t value)
{
    return hd_integer(l->f, HD_I64, value);
}

static inline hd_inst *hd_address_bits(hd_lowering *l, hd_inst *pointer)
{
    return hd_add(l->f, (hd_inst){.op = HD_OP_ADDRESS_BITS, .type = HD_I64, .count = 1, .args = &pointer});
}

static inline bool hd_has_items(const hd_type *type)
{
    return type->kind == HD_TUPLE || type->kind == HD_LIST || type->kind == HD_VECTOR ||
           (type->kind == HD_SHAPED && !type->size);
}

static inline hd_inst **hd_shape_of(hd_value array)
{
    return array.parts + HD_ARRAY_SHAPE;
}

static inline hd_inst **hd_strides_of(hd_value array)
{
    return hd_shape_of(array) + array.type->count;
}

/* entry.c: lowers a kernel or a device function, and fills in the signature's result.
 * numba types both sides of a branch unless its condition is plainly a constant, and the dead side can widen
 * a variable. Without `prune_all` we do the same, to compute the same numbers. With it, any condition that
 * folds prunes its dead side, which accepts more kernels. */
hd_function *hd_lower_entry(hd_host *host, void *function, hd_signature *signature, bool prune_all);
/* Runs lower(context) under the arena. If that finds no types, it sets `prune_all` and runs it once more. */
hd_status hd_lower_either_way(hd_arena *arena, void (*lower)(void *), void *context, bool *prune_all,
                              hd_error *err);
/* An adapter stands between the C function and the Python one, for a routine or an exported function.
 * `before` makes the Python arguments from the C parameters, and `after` disposes of the result. */
typedef struct hd_adapter {
    hd_value (*before)(hd_lowering *l, struct hd_adapter *adapter, hd_value given);
    void (*after)(hd_lowering *l, struct hd_adapter *adapter, hd_value result);
    bool elementwise; /* it is under vectorize */
} hd_adapter;
/* Does hd_lower_entry, with an adapter around the function. */
hd_function *hd_lower_adapted(hd_host *host, void *function, hd_signature *signature, bool prune_all,
                              hd_adapter *adapter);
/* Gives a function's code and its untyped SSA, which are read only once. */
hd_callee hd_read_callee(hd_lowering *l, void *function);
/* Ends the present path, because nothing will take it or because this try is void. It returns None. */
hd_value hd_abandon(hd_lowering *l);
/* Gives the first `turns` turns of the present loop code of their own, from the next try on, and makes this
 * try void. Returns false, and does nothing, if that would be too much code. */
bool hd_unroll(hd_lowering *l, int turns);

/* call.c: gives a value for each of the code's parameters, from a tuple of positional arguments. */
const hd_value *hd_bind(hd_lowering *l, const hd_code *code, hd_value args);
/* Calls any callable value. `names` is NULL, or a tuple of strings that name the last arguments. */
hd_value hd_call(hd_lowering *l, hd_value callee, int count, const hd_value *args, const hd_type *names);
/* Makes an instance of a named tuple's class, or of a number's, without calling any __new__ of the user's. */
hd_value hd_make_instance(hd_lowering *l, const hd_type *class, int count, const hd_value *args,
                          const hd_type *names);
/* Calls a function of python/heddle/library, by the name that hd_host knows it by. */
hd_value hd_call_library(hd_lowering *l, const char *name, int count, const hd_value *args);

/* derivatives.c: gives the `result` of a call of `code`, marked as having the derivative that `code` names.
 * `first_id` is that of the call's first instruction. */
hd_value hd_mark_derived(hd_lowering *l, const hd_code *code, hd_value args, hd_value result, int first_id);

/* recursion.c: call this at the start of every inlined call. `args` includes the closure. It returns the
 * arguments that the body is to use. */
hd_value hd_enter_recursion(hd_lowering *l, hd_frame *frame, hd_value args);
/* Calls again the function that the frame `outer` is already in. */
hd_value hd_recurse(hd_lowering *l, const hd_frame *outer, hd_value args);
/* Call this at the end of every inlined call. It returns the result that the caller is to use. */
hd_value hd_leave_recursion(hd_lowering *l, const hd_frame *frame, hd_value result);

/* closures.c: gives `function` as a closure whose item `what`, such as HD_CLOSURE_CELLS, is `value`. */
hd_value hd_attach(hd_lowering *l, hd_value function, int what, hd_value value);
/* Gives the HD_CELL that stands for the present function's local in an OWN_CELL step. */
hd_value hd_local_cell(hd_lowering *l, const hd_step *step);
/* Gives the present value of an HD_CELL's variable. Any other value is returned as it is. */
hd_value hd_read_cell(hd_lowering *l, hd_value cell);
/* Where a local that is a cell, or a nonlocal, is published: the place where other functions read its
 * value. */
hd_value *hd_published(hd_lowering *l, int local);
/* Replaces the present function's cells, in any closure that it returns, with their values. */
hd_value hd_settle_cells(hd_lowering *l, hd_value returned);

/* overloads.c: gives the function that the user's overloads put in place of `callee`, or no type. */
hd_value hd_choose_overload(hd_lowering *l, const hd_type *callee, int count, const hd_value *args,
                            const hd_type *names);
/* Gives the result of the user's overload for an operator's step, or no type. */
hd_value hd_overloaded_operator(hd_lowering *l, const hd_step *step, int count, const hd_value *args);
/* Gives an attribute or a bound method that the user's overloads define, or no type. */
hd_value hd_overloaded_attribute(hd_lowering *l, hd_value object, const char *name);

/* subclasses.c: the hd_own_ functions apply the methods that the user's own classes define. Unless their
 * comment says otherwise, they give no type if no such class has the answer. */
hd_value hd_own_method(hd_lowering *l, const char *name, int count, const hd_value *args);
hd_value hd_own_attribute(hd_lowering *l, hd_value object, const char *name);
hd_value hd_own_truth(hd_lowering *l, hd_value value);
hd_value hd_own_unary(hd_lowering *l, hd_operator op, hd_value a);
hd_value hd_own_binary(hd_lowering *l, hd_operator op, hd_value a, hd_value b);
/* Applies the method behind a builtin, such as __abs__. If it gives no type, it leaves `args` as the builtin
 * is to get them. */
hd_value hd_own_builtin(hd_lowering *l, const char *name, int count, hd_value *args);
/* Gives what a loop over `sequence` goes over: the result of its __iter__, or else itself. */
hd_value hd_own_items(hd_lowering *l, hd_value sequence);
/* Gives the result of `a += b` or its kin, by an in-place method or else by hd_binary. */
hd_value hd_own_update(hd_lowering *l, hd_operator op, const hd_value *args);
/* Gives the result of calling a class, with its __new__ and __init__ if it has them. */
hd_value hd_own_construction(hd_lowering *l, hd_value class, int count, const hd_value *args,
                             const hd_type *names);
/* Gives the value as one of its builtin base, without the user's class. */
hd_value hd_as_base(hd_lowering *l, hd_value value);
bool hd_derives(hd_lowering *l, const hd_type *type, const hd_type *class);
/* Refuses an operand of min() or max() whose class defines an order of its own. */
void hd_check_ordering(hd_lowering *l, hd_op op, hd_value value);

/* foreign.c: calls a linked function with a tuple of arguments. */
hd_value hd_call_foreign(hd_lowering *l, const hd_foreign *callee, hd_value arguments);
/* Does hd_lower_entry for a function that other code calls. It gives the parameters in C as the parts of
 * `*parameters`. */
hd_function *hd_lower_exported(hd_host *host, void *function, hd_foreign *exported, bool prune_all,
                               const hd_type **parameters);

/* flow.c: lowers the body of l->frame, and gives what it returns. `result` is the declared type, or NULL. */
hd_value hd_lower_body(hd_lowering *l, const hd_function *ssa, const hd_value *args, const hd_type *result);
/* Gives, by block id, the header of the innermost loop around the block, other than itself; or NULL. */
const hd_block **hd_enclosing_loops(hd_arena *arena, const hd_function *ssa);
/* An untyped function has no canonical loops. This gives the id of the last block that jumps back to `block`,
 * or else its own. */
int hd_last_back_edge(const hd_block *block);
/* The value that an untyped instruction of the present body was lowered to. */
hd_value hd_value_of(hd_lowering *l, const hd_inst *inst);
/* The step of an untyped instruction, or NULL unless it is a step of that kind. */
const hd_step *hd_step_of(const hd_inst *inst, hd_step_kind kind);
/* steps.c */
hd_value hd_lower_step(hd_lowering *l, const hd_step *step, int count, const hd_value *args);

/* diagnose.c: hd_type_error and hd_unsupported fail the compilation, with a message that points at the
 * present step. `hint` may be NULL. */
_Noreturn void hd_type_error(hd_lowering *l, const char *hint, const char *format, ...) HD_PRINTF(3, 4);
_Noreturn void hd_unsupported(hd_lowering *l, const char *hint, const char *format, ...) HD_PRINTF(3, 4);
/* Notes a warning, which the user gets only if this try is the last. */
void hd_warn(hd_lowering *l, const hd_place *place, const char *hint, const char *format, ...)
    HD_PRINTF(4, 5);
/* The hint for a value that was mistaken for a sequence: `hint`, or under vectorize a better one. */
const char *hd_sequence_hint(hd_lowering *l, hd_value value, const char *hint);
/* The name of the value's type, for messages. */
const char *hd_name_of(hd_lowering *l, hd_value value);
/* hd_raise_now and hd_raise_if add an error at run time, which ends the thread. */
void hd_raise_now(hd_lowering *l, const char *class_name, const char *message);
void hd_raise_if(hd_lowering *l, hd_inst *condition, const char *class_name, const char *message);

/* hints.c: the hint, or remedy, for a call of a function that runs only on the host. */
const char *hd_host_function_hint(const char *name);
/* The hint for a call of a function that kernels lack. */
const char *hd_missing_function_hint(const char *name);
/* The hint for a call of something that cannot be called. */
const char *hd_call_hint(hd_lowering *l, const hd_type *callee);
/* The hint for a value that was misused in any way, or `otherwise` if its type suggests nothing. */
const char *hd_value_hint(hd_lowering *l, const hd_type *type, const char *otherwise);
/* The hint for an attribute that does not exist. */
const char *hd_attribute_hint(hd_lowering *l, const hd_type *type, const char *name);

/* rounding.c: whether joining the two types makes float64 of a uint64 and a signed integer, which may
 * round. */
bool hd_join_rounds(const hd_type *a, const hd_type *b);
/* Notes a join, to warn of it if hd_join_rounds. `subject` names what is joined. `choices` are the parts of
 * all the values that it may have, if those are known: if they are plainly small, there is no warning. */
void hd_note_join(hd_lowering *l, const hd_place *place, const char *subject, const hd_type *a,
                  const hd_type *b, hd_insts choices);
/* The same for a call of the library's function `name`, if that is one of NumPy's that keep integers. */
void hd_note_call(hd_lowering *l, const char *name, int count, const hd_value *args, const hd_type *result);
/* Notes a comparison, to warn if it is of a uint64 and a signed integer. `other` is NULL for the elements of
 * an array. */
void hd_note_comparison(hd_lowering *l, hd_inst *number, hd_scalar other_type, hd_inst *other);
/* Warns of the joins and comparisons that were noted, once the function is whole and analysed. */
void hd_report_roundings(hd_lowering *l, const hd_type *arguments);

/* widening.c: these note a step, or the cast of one value of a join, if it makes float64 of float32. */
void hd_note_widening(hd_lowering *l, int count, const hd_value *args, hd_value result);
void hd_note_widening_join(hd_lowering *l, hd_value value, hd_value joined);
/* The first of those whose result is used, once the function is whole. */
hd_widening hd_first_widening(hd_lowering *l);

/* checks.c: in a checked function, raises IndexError unless `index` is within `shape[axis]`. `position` is
 * what hd_resolve_index makes of `index`. */
void hd_check_index(hd_lowering *l, int axes, hd_inst *const *shape, int axis, hd_inst *index,
                    hd_inst *position);
/* In a checked kernel, declares a new shared or local array to the checker. Every such array passes through
 * here, and is returned as it is. */
hd_value hd_declare(hd_lowering *l, hd_value array);

/* value.c */
hd_value hd_number(hd_lowering *l, hd_inst *inst);
hd_value hd_from_literal(hd_lowering *l, hd_literal literal);
hd_value hd_compound(hd_lowering *l, hd_kind kind, int count, const hd_value *items);
/* Makes a compound value of `items`, with the kind, the count and the names of `like`. */
hd_value hd_compound_as(hd_lowering *l, const hd_type *like, const hd_value *items);
/* Returns `size` plus the number of items in `type`, at every level. It refuses a tuple that is past the
 * limits. */
int hd_count_items(hd_lowering *l, int size, const hd_type *type);
hd_value hd_item(hd_value compound, int index);
hd_value *hd_items(hd_lowering *l, hd_value compound);
/* Converts a value to a join of its type, or to a declared type. */
hd_value hd_cast(hd_lowering *l, hd_value value, const hd_type *type);
/* Gives an optional's value, and raises at run time if it is None. Any other value is returned as it is. */
hd_value hd_unwrapped(hd_lowering *l, hd_value value);
/* Does hd_unwrapped, and then turns an IntEnum into its number. */
hd_value hd_present(hd_lowering *l, hd_value value);
/* Does hd_present, and then turns bytes into an array. */
hd_value hd_as_sequence(hd_lowering *l, hd_value value);
hd_inst *hd_truth(hd_lowering *l, hd_value value);
/* The hd_need_ functions refuse a value of any other type, with an error that calls it `what`. */
hd_inst *hd_need_number(hd_lowering *l, hd_value value, const char *what);
hd_inst *hd_need_integer(hd_lowering *l, hd_value value, const char *what);
/* Gives a number as an integer, for the places where numba truncates a float, as it does math.floor's
 * result. */
hd_inst *hd_truncated(hd_lowering *l, hd_value value, const char *what);
int64_t hd_need_constant(hd_lowering *l, hd_value value, const char *what);

/* weak.c: whether a call of `code` is under weak_floats. For an entry, `caller` and `callee` are NULL. */
bool hd_has_weak_floats(const hd_frame *caller, const hd_code *code, const char *callee);
/* Gives a literal with Python's own numbers in it made weak. */
hd_value hd_weak_literal(hd_lowering *l, hd_value value);
/* Under weak_floats, makes weak a number, or a tuple of them, that Python would give as its own. */
hd_value hd_weakened(hd_lowering *l, hd_value value);
hd_value hd_strengthened(hd_lowering *l, hd_value value);
/* Converts the weak numbers among an operation's operands to the type of the floats beside them. */
void hd_meet(hd_lowering *l, int count, hd_value *values);
/* Does hd_weakened if all the operands give way. */
hd_value hd_weak_if_all(hd_lowering *l, hd_value result, int count, const hd_value *operands);
/* Raises a float that is not weak to a weak and whole exponent. It gives no type for other operands. */
hd_value hd_weak_power(hd_lowering *l, hd_value base, hd_value exponent);
/* These do hd_meet and hd_weak_if_all, or what takes their place, for a call of a builtin. */
void hd_meet_arguments(hd_lowering *l, const char *builtin, int count, hd_value *args);
hd_value hd_weak_result(hd_lowering *l, const char *builtin, int count, const hd_value *args,
                        hd_value result);

/* operators.c */
hd_value hd_unary(hd_lowering *l, hd_operator op, hd_value a);
hd_value hd_binary(hd_lowering *l, hd_operator op, hd_value a, hd_value b);
/* Applies `op` at `type`, by way of 32 bits if `type` is narrower. `b` may be NULL. */
hd_inst *hd_compute(hd_lowering *l, hd_op op, hd_scalar type, hd_inst *a, hd_inst *b);
hd_inst *hd_power(hd_lowering *l, hd_inst *base, hd_inst *exponent);

/* slices.c */
typedef struct {
    hd_inst *start, *step, *length; /* int64 */
} hd_slice;
/* Gives the positions that `slice` takes from a sequence of `length`, by Python's rules. */
hd_slice hd_resolve_slice(hd_lowering *l, hd_value slice, hd_inst *length);
/* len(range(start, stop, step)), for 64-bit operands of one type. */
hd_inst *hd_count_steps(hd_lowering *l, hd_inst *start, hd_inst *stop, hd_inst *step);
/* The int64 position that `index` means along `length`: a negative index counts from the end. */
hd_inst *hd_resolve_index(hd_lowering *l, hd_inst *index, hd_inst *length);

/* tuples.c */
hd_value hd_tuple_get(hd_lowering *l, hd_value tuple, hd_value index);
/* Gives the item at a `position` that is known to be in range. If that is no constant, the items' types are
 * joined. */
hd_value hd_tuple_pick(hd_lowering *l, hd_value tuple, hd_inst *position);
/* Makes a dict. `keys` is a tuple of strings, and a later key replaces an earlier one. */
hd_value hd_dict(hd_lowering *l, const hd_type *keys, const hd_value *values);
/* Makes a dict of the items of `earlier` and then those of `later`, which replace any with the same key. */
hd_value hd_dict_merge(hd_lowering *l, hd_value earlier, hd_value later);
hd_value hd_tuple_concatenate(hd_lowering *l, hd_kind kind, hd_value a, hd_value b);

/* complex.c and times.c. The _binary functions give no type if these operands do not have the operator. */
hd_value hd_complex(hd_lowering *l, const hd_type *type, hd_inst *real, hd_inst *imaginary);
hd_value hd_complex_binary(hd_lowering *l, hd_operator op, hd_value a, hd_value b);
/* Whether the int64 inside a datetime or a timedelta stands for NaT. */
hd_inst *hd_is_nat(hd_lowering *l, hd_inst *count);
hd_value hd_time_cast(hd_lowering *l, hd_value value, const hd_type *type);
hd_value hd_time_binary(hd_lowering *l, hd_operator op, hd_value a, hd_value b);
/* Gives the earlier or the later of two times; `op` is MIN or MAX. */
hd_value hd_time_extreme(hd_lowering *l, hd_op op, hd_value a, hd_value b);

/* classes.c: gives the result of calling a type, as in float32(x). */
hd_value hd_construct(hd_lowering *l, const hd_type *type, int count, const hd_value *args);
/* The element type that a value names, when it is given as a dtype. */
const hd_type *hd_need_dtype(hd_lowering *l, hd_value dtype);
/* A letter that tells the library what `type` is. For an element it is NumPy's kind. */
char hd_kind_letter(const hd_type *type);

/* members.c */
/* Does hd_get_attribute, but gives no type if there is no such attribute. */
hd_value hd_attribute_if_any(hd_lowering *l, hd_value object, const char *name);
hd_value hd_get_attribute(hd_lowering *l, hd_value object, const char *name);
void hd_set_attribute(hd_lowering *l, hd_value object, const char *name, hd_value value);
hd_value hd_get_item(hd_lowering *l, hd_value container, hd_value index);
void hd_set_item(hd_lowering *l, hd_value container, hd_value index, hd_value value);

/* memory.c */
/* Where an element lies. */
typedef struct {
    hd_inst *base, *offset, *extent; /* as the operands of an access (ir/ir.h) */
    bool unaligned;                  /* the offset and the extent count bytes, and not items */
} hd_location;
/* Adds one access to a scalar of `type`. `value` is NULL for a load. */
hd_inst *hd_access(hd_lowering *l, hd_op op, hd_scalar type, hd_location at, hd_inst *value);
hd_inst *hd_address(hd_lowering *l, hd_location at, int64_t item_size);
hd_value hd_load(hd_lowering *l, const hd_type *element, hd_location at);
void hd_store(hd_lowering *l, const hd_type *element, hd_location at, hd_value value);
/* Finds a record's field by its name or its title. Returns NULL if there is none. */
const hd_field *hd_find_field(const hd_type *record, const char *name);
/* Finds a record's field by a constant name or number, or fails with a type error. */
const hd_field *hd_need_field(hd_lowering *l, const hd_type *record, hd_value key);
/* Whether the field is aligned in every aligned `whole`. It refuses a field whose dtype kernels lack. */
bool hd_field_is_aligned(hd_lowering *l, const hd_type *whole, const hd_field *field);
hd_value hd_get_field(hd_lowering *l, hd_value record, const hd_field *field);
void hd_set_field(hd_lowering *l, hd_value record, const hd_field *field, hd_value value);

/* arrays.c */
hd_value hd_array_get(hd_lowering *l, hd_value array, hd_value index);
void hd_array_set(hd_lowering *l, hd_value array, hd_value index, hd_value value);
/* Gives the place of the element that `index` names. It refuses an index that names several. */
hd_location hd_array_locate(hd_lowering *l, hd_value array, hd_value index);
hd_inst *hd_array_size(hd_lowering *l, hd_value array);

/* views.c: makes an array in C order, of this shape, over the memory at `base`. */
hd_value hd_array_over(hd_lowering *l, hd_inst *base, const hd_type *element, int axes,
                       hd_inst *const *shape);
/* Makes an array in C order at the start of a record's bytes, whose extent limits its own, and may be 0. */
hd_value hd_array_within(hd_lowering *l, hd_location at, const hd_type *element, int axes,
                         hd_inst *const *shape);
/* Makes a view of one field of every element. With `unaligned` it counts bytes even where it need not. */
hd_value hd_array_part(hd_lowering *l, hd_value array, const hd_field *field, bool unaligned);
hd_value hd_transposed(hd_lowering *l, hd_value array);

/* sequences.c */
/* The tuple of indices that a position in an HD_FLAT or HD_INDICES stands for. */
hd_value hd_flat_index(hd_lowering *l, hd_value sequence, hd_value index);
hd_value hd_iterate(hd_lowering *l, hd_value sequence);
hd_inst *hd_has_next(hd_lowering *l, hd_value iterator);
/* Gives a tuple of the next item and the advanced iterator. */
hd_value hd_next(hd_lowering *l, hd_value iterator);
/* Gives a value that has the sequence's `count` items, for an assignment to that many names. */
hd_value hd_unpack(hd_lowering *l, hd_value sequence, int count);

/* iterators.c: refuses an untyped instruction that uses an iterator which may be used again. Python would
 * have used it up, but here it would start afresh. */
void hd_check_iterators(hd_lowering *l, const hd_inst *inst, const hd_value *args);

/* Warp's dialect and its values: the folder `warp`, and vectors.c. warp/warp.h has what they share. */
/* Lowers a step that Warp's rules govern, and gives no type for any other. */
hd_value hd_warp_step(hd_lowering *l, const hd_step *step, int count, const hd_value *args);
/* Gives a literal as Warp's dialect sees it: Python's numbers have 32 bits, and some builtins are Warp's. */
hd_value hd_warp_literal(hd_lowering *l, hd_value value);
/* Gives a matrix as a tuple of its rows. Any other value is returned as it is. */
hd_value hd_matrix_rows(hd_lowering *l, hd_value value);
hd_value hd_make_warp_value(hd_lowering *l, const hd_type *type, int count, const hd_value *args,
                            const hd_type *names);
hd_value hd_load_warp_value(hd_lowering *l, const hd_type *element, hd_location at);
void hd_store_warp_value(hd_lowering *l, hd_location at, hd_value value);
/* Chooses, among `newest` and its earlier overloads, the one whose annotations fit the arguments best. */
hd_callee hd_choose_warp_overload(hd_lowering *l, hd_callee newest, int count, const hd_value *args,
                                  const hd_type *names);
/* Checks a tuple of arguments against the code's annotations, and converts the numbers to their declared
 * types. */
hd_value hd_as_annotated(hd_lowering *l, const hd_code *code, hd_value args);
/* After a call of a function that has `references` (steps/code.h), writes the returned parameters back to the
 * caller's arguments. It gives the function's own result. */
hd_value hd_return_references(hd_lowering *l, const hd_code *code, int count, const hd_type *names,
                              hd_value returned);
/* Starts a Warp kernel: takes `dim` off the arguments, and ends the threads outside it. If the lengths in
 * `dim` are int32, its last three axes lie along the grid's x, y and z; if they are int64, all lie along
 * x. */
hd_value hd_enter_warp_kernel(hd_lowering *l, hd_value given);

/* A builtin that is more than one row of ops.h. */
typedef struct hd_builtin hd_builtin;
typedef struct {
    const hd_builtin *builtin;
    int count;
    const hd_value *args;
} hd_builtin_call;

enum { HD_ANY_NUMBER = HD_MAX_PARTS, HD_NOT_CALLED = -1 };
struct hd_builtin {
    const char *name;
    int fewest, most; /* the number of arguments; HD_NOT_CALLED marks a value, such as threadIdx.x */
    hd_value (*lower)(hd_lowering *l, hd_builtin_call call);
    hd_op op; /* `op` and `axis` tell the rows apart, for a `lower` that serves several */
    int axis;
    const char *keywords[4]; /* the names of the first parameters, if a call may use them */
};

/* The tables of builtins. Each ends with a row that has no name. */
extern const hd_builtin hd_number_builtins[], hd_sequence_builtins[], hd_cuda_builtins[];
extern const hd_builtin hd_warp_builtins[];
extern const hd_builtin hd_atomic_builtins[], hd_thread_builtins[], hd_bit_builtins[], hd_print_builtins[];
extern const hd_builtin hd_storage_builtins[], hd_complex_builtins[], hd_view_builtins[], hd_class_builtins[],
    hd_operator_builtins[];
extern const hd_builtin hd_foreign_builtins[], hd_subclass_builtins[], hd_gradient_builtins[];
const hd_builtin *hd_builtin_named(const char *name);
/* libdevice.c: makes a row for the function of cuda.libdevice with this name, or returns NULL. */
const hd_builtin *hd_libdevice_builtin(hd_lowering *l, const char *name);
/* numbers.c: lowers a call from Python of an op that has a Python name in ir/ops.h. */
hd_value hd_call_op(hd_lowering *l, hd_op op, const char *name, const hd_value *args);

#endif
