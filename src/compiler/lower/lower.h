/* lower.h: from untyped SSA to one typed function of scalars.
 *
 * Inference and lowering are one walk, so each construct is written once: it looks at its operands' types and
 * emits the instructions for them. A loop is lowered with the types that enter it; if its back edge brings a
 * wider one, its code is thrown away and it is lowered again. Calls are inlined.
 *
 * Every function here may fail the arena with a message for the user.
 */
#ifndef HD_COMPILER_LOWER_H
#define HD_COMPILER_LOWER_H

#include "base/map.h"
#include "compiler/steps/code.h"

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
    hd_value closure; /* without a type, unless it is an inner function's */
    hd_value *cells;  /* by local: what it published last */
    bool check;

    /* See recursion.c. */
    hd_value given;
    int region; /* 0 unless it recurses */
    hd_inst *return_site, *stack_depth;
} hd_frame;

typedef struct {
    void *function;
    const hd_type *arguments, *result; /* the result is NULL until some path has returned */
    bool *varies;                      /* by the arguments' part */
    int widenings;
} hd_recursion;

typedef struct {
    const hd_code *code;
    const hd_function *ssa;
} hd_callee;

typedef struct {
    const hd_step *step;
    const hd_storage *storage;
} hd_shared_site;

typedef struct hd_rounding hd_rounding;

/* What one try at lowering a kernel leaves to the next. */
typedef struct {
    hd_map callees; /* by handle */
    int steps;      /* lowered so far, in all tries */
    HD_LIST(hd_recursion *) recursions;
    HD_LIST(const hd_rounding *) roundings; /* a later try sees only the float64 that came of them */
} hd_lessons;

/* The untyped instruction in hand. */
typedef struct {
    struct hd_body *body;
    const hd_inst *inst;
    const hd_function *function;
} hd_cursor;
typedef struct hd_change hd_change;

typedef struct {
    const hd_place *place;
    const char *message;
} hd_warning;

typedef struct {
    hd_arena *arena;
    hd_host *host;
    hd_function *f; /* its `block` is NULL where control cannot arrive */
    const hd_frame *frame;
    const hd_step *step;
    bool prune_all; /* see hd_lower_entry */
    const struct hd_adapter *adapter;
    hd_lessons *lessons;
    bool again; /* this try is void: it has learnt what it should have known before */
    int slot_count, label_count;
    HD_LIST(hd_shared_site) shared_sites;
    HD_LIST(hd_peeling *) peelings; /* all are done between two tries */
    hd_map peeling_of;              /* the same, by code */
    hd_map uses_of;                 /* by untyped function; see iterators.c */
    hd_map growing;                 /* by a tuple's type; see hd_tuple_concatenate */
    HD_LIST(hd_warning) warnings;   /* given only if this try is the last */
    hd_cursor cursor;
    HD_LIST(const hd_change *) changes; /* that wait for their REBIND */
    bool misses_changes;  /* some have none yet, so an error in this try may be no fault of the kernel */
    hd_value thread_ids;  /* of wp.tid */
    bool verifies_floats; /* as the kernel's code says */
    bool is_reported;     /* the step in hand comes by way of warp/reports.c already */
} hd_lowering;

static inline hd_inst *hd_exact(hd_inst *number)
{
    return number->exact ? number->exact : number;
}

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

/* entry.c. numba types both sides of a branch unless its condition is plainly a constant, and the dead side
 * can widen a variable. Without `prune_all` we do the same, to compute the same numbers. With it, any
 * condition that folds prunes its dead side, which accepts more programs. Fills in the result's type. */
hd_function *hd_lower_entry(hd_host *host, void *function, hd_signature *signature, bool prune_all);
/* Stands between the parameters of the C function and those of the Python one, for routine.h. */
typedef struct hd_adapter {
    hd_value (*before)(hd_lowering *l, struct hd_adapter *adapter, hd_value given);
    void (*after)(hd_lowering *l, struct hd_adapter *adapter, hd_value result);
    bool elementwise; /* it is under vectorize */
} hd_adapter;
hd_function *hd_lower_adapted(hd_host *host, void *function, hd_signature *signature, bool prune_all,
                              hd_adapter *adapter);
hd_callee hd_read_callee(hd_lowering *l, void *function);
/* Ends the path in hand, which nothing will take, or whose try is void. */
hd_value hd_abandon(hd_lowering *l);
/* Gives the first turns of the loop in hand code of their own, from the next try on. False if it is too long.
 */
bool hd_unroll(hd_lowering *l, int turns);

/* call.c: a value for each parameter, from a tuple of positional arguments. */
const hd_value *hd_bind(hd_lowering *l, const hd_code *code, hd_value args);
/* `names` is NULL, or a tuple of strings that name the last arguments. */
hd_value hd_call(hd_lowering *l, hd_value callee, int count, const hd_value *args, const hd_type *names);
/* What a named tuple's class, or a number's, makes without a __new__ of its own. */
hd_value hd_make_instance(hd_lowering *l, const hd_type *class, int count, const hd_value *args,
                          const hd_type *names);
/* A function of python/heddle/library, by the name that hd_host knows it by. */
hd_value hd_call_library(hd_lowering *l, const char *name, int count, const hd_value *args);

/* recursion.c. Every inlined call enters and leaves; `args` includes the closure. */
hd_value hd_enter_recursion(hd_lowering *l, hd_frame *frame, hd_value args);
hd_value hd_recurse(hd_lowering *l, const hd_frame *outer, hd_value args);
hd_value hd_leave_recursion(hd_lowering *l, const hd_frame *frame, hd_value result);

/* closures.c */
hd_value hd_attach(hd_lowering *l, hd_value function, int what, hd_value value);
hd_value hd_own_cell(hd_lowering *l, const hd_step *step);
/* Anything but an HD_CELL is its own value. */
hd_value hd_read_cell(hd_lowering *l, hd_value cell);
/* Where the value of a local that is a cell, or a nonlocal, is published. */
hd_value *hd_published(hd_lowering *l, int local);
hd_value hd_settle_cells(hd_lowering *l, hd_value returned);

/* overloads.c. Each gives no type unless the program's overloads have an answer. The first gives the callee.
 */
hd_value hd_choose_overload(hd_lowering *l, const hd_type *callee, int count, const hd_value *args,
                            const hd_type *names);
hd_value hd_overloaded_operator(hd_lowering *l, const hd_step *step, int count, const hd_value *args);
hd_value hd_overloaded_attribute(hd_lowering *l, hd_value object, const char *name);

/* subclasses.c. An hd_own_ function gives no type unless a class of the program's own has the answer. */
hd_value hd_own_method(hd_lowering *l, const char *name, int count, const hd_value *args);
hd_value hd_own_attribute(hd_lowering *l, hd_value object, const char *name);
hd_value hd_own_truth(hd_lowering *l, hd_value value);
hd_value hd_own_unary(hd_lowering *l, hd_operator op, hd_value a);
hd_value hd_own_binary(hd_lowering *l, hd_operator op, hd_value a, hd_value b);
/* If it has no answer, it leaves `args` as the builtin is to get them. */
hd_value hd_own_builtin(hd_lowering *l, const char *name, int count, hd_value *args);
/* These three always answer: what a loop goes over; `a += b` and its kin; and a call of a class. */
hd_value hd_own_items(hd_lowering *l, hd_value sequence);
hd_value hd_own_update(hd_lowering *l, hd_operator op, const hd_value *args);
hd_value hd_own_construction(hd_lowering *l, hd_value class, int count, const hd_value *args,
                             const hd_type *names);
/* The same value without its class. */
hd_value hd_as_base(hd_lowering *l, hd_value value);
bool hd_derives(hd_lowering *l, const hd_type *type, const hd_type *class);
/* Refuses an operand of min() or max() that has an order of its own. */
void hd_check_ordering(hd_lowering *l, hd_op op, hd_value value);

/* foreign.c. The second is as hd_lower_entry, for a function that other code calls; it gives the parameters
 * in C as the parts of a type. */
hd_value hd_call_foreign(hd_lowering *l, const hd_foreign *callee, hd_value arguments);
hd_function *hd_lower_exported(hd_host *host, void *function, hd_foreign *exported, bool prune_all,
                               const hd_type **parameters);

/* flow.c: the body of l->frame. `result` is the declared type, or NULL. */
hd_value hd_lower_body(hd_lowering *l, const hd_function *ssa, const hd_value *args, const hd_type *result);
/* By block: the header of the innermost loop around it, other than itself, or NULL. */
const hd_block **hd_enclosing_loops(hd_arena *arena, const hd_function *ssa);
/* An untyped function has no canonical loops. This gives the id of the last block that jumps back to `block`,
 * or else its own. */
int hd_last_back_edge(const hd_block *block);
/* Of an untyped instruction in the body that the cursor is in. */
hd_value hd_value_of(hd_lowering *l, const hd_inst *inst);
/* NULL unless the untyped instruction is a step of that kind. */
const hd_step *hd_step_of(const hd_inst *inst, hd_step_kind kind);
/* steps.c */
hd_value hd_lower_step(hd_lowering *l, const hd_step *step, int count, const hd_value *args);

/* diagnose.c: both point at the step in hand. `hint` may be NULL. */
_Noreturn void hd_type_error(hd_lowering *l, const char *hint, const char *format, ...) HD_PRINTF(3, 4);
_Noreturn void hd_unsupported(hd_lowering *l, const char *hint, const char *format, ...) HD_PRINTF(3, 4);
void hd_warn(hd_lowering *l, const hd_place *place, const char *hint, const char *format, ...)
    HD_PRINTF(4, 5);
/* For a value that was taken for a sequence: `hint`, or under vectorize a better one. */
const char *hd_sequence_hint(hd_lowering *l, hd_value value, const char *hint);
const char *hd_name_of(hd_lowering *l, hd_value value);
/* Errors at run time. They end the thread. */
void hd_raise_now(hd_lowering *l, const char *class_name, const char *message);
void hd_raise_if(hd_lowering *l, hd_inst *condition, const char *class_name, const char *message);

/* hints.c. The first two go by a function's name; hd_value_hint is for a value that was misused in any way.
 */
const char *hd_host_function_hint(const char *name);
const char *hd_missing_function_hint(const char *name);
const char *hd_call_hint(hd_lowering *l, const hd_type *callee);
const char *hd_value_hint(hd_lowering *l, const hd_type *type, const char *otherwise);
const char *hd_attribute_hint(hd_lowering *l, const hd_type *type, const char *name);

/* rounding.c. The notes are ignored unless a uint64 meets a signed integer. `subject` names what is joined.
 */
bool hd_join_rounds(const hd_type *a, const hd_type *b);
void hd_note_join(hd_lowering *l, const hd_place *place, const char *subject, const hd_type *a,
                  const hd_type *b);
/* `other` is NULL for the elements of an array. */
void hd_note_comparison(hd_lowering *l, hd_inst *number, hd_scalar other_type, hd_inst *other);
/* Turns the notes into warnings, once the function is whole and analysed. */
void hd_report_roundings(hd_lowering *l, const hd_type *arguments);

/* checks.c. Both do nothing unless the kernel is checked. `position` is what `index` means along the axis. */
void hd_check_index(hd_lowering *l, int axes, hd_inst *const *shape, int axis, hd_inst *index,
                    hd_inst *position);
/* Every new shared or local array passes through here. */
hd_value hd_declare(hd_lowering *l, hd_value array);

/* value.c */
hd_value hd_number(hd_lowering *l, hd_inst *inst);
hd_value hd_from_literal(hd_lowering *l, hd_literal literal);
hd_value hd_compound(hd_lowering *l, hd_kind kind, int count, const hd_value *items);
/* With the kind, the count and the names of `like`. */
hd_value hd_compound_as(hd_lowering *l, const hd_type *like, const hd_value *items);
/* `size` with the items of `type` added, at every level. It refuses a tuple that is past the limits. */
int hd_count_items(hd_lowering *l, int size, const hd_type *type);
hd_value hd_item(hd_value compound, int index);
hd_value *hd_items(hd_lowering *l, hd_value compound);
/* To a join of its type, or to a declared type. */
hd_value hd_cast(hd_lowering *l, hd_value value, const hd_type *type);
/* An optional's value, raising if it is None; any other value as it is. */
hd_value hd_unwrapped(hd_lowering *l, hd_value value);
/* The same, and an IntEnum becomes its number. */
hd_value hd_present(hd_lowering *l, hd_value value);
/* The same, and bytes become an array. */
hd_value hd_as_sequence(hd_lowering *l, hd_value value);
hd_inst *hd_truth(hd_lowering *l, hd_value value);
/* `what` names the operand in the error if it is anything else. */
hd_inst *hd_need_number(hd_lowering *l, hd_value value, const char *what);
hd_inst *hd_need_integer(hd_lowering *l, hd_value value, const char *what);
/* Where numba truncates a float, such as the result of math.floor. */
hd_inst *hd_truncated(hd_lowering *l, hd_value value, const char *what);
int64_t hd_need_constant(hd_lowering *l, hd_value value, const char *what);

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
hd_slice hd_resolve_slice(hd_lowering *l, hd_value slice, hd_inst *length);
/* len(range(start, stop, step)), for 64-bit operands of one type. */
hd_inst *hd_count_steps(hd_lowering *l, hd_inst *start, hd_inst *stop, hd_inst *step);
/* The int64 position that `index` means along `length`. */
hd_inst *hd_position(hd_lowering *l, hd_inst *index, hd_inst *length);

/* tuples.c */
hd_value hd_tuple_get(hd_lowering *l, hd_value tuple, hd_value index);
hd_value hd_tuple_pick(hd_lowering *l, hd_value tuple, hd_inst *position);
/* `keys` is a tuple of strings. A later key replaces an earlier one. */
hd_value hd_dict(hd_lowering *l, const hd_type *keys, const hd_value *values);
/* `earlier` and then `later`, whose values replace those of the same keys. */
hd_value hd_dict_merge(hd_lowering *l, hd_value earlier, hd_value later);
hd_value hd_tuple_concatenate(hd_lowering *l, hd_kind kind, hd_value a, hd_value b);

/* complex.c and times.c. A binary operator gives no type if these operands do not have it. */
hd_value hd_complex(hd_lowering *l, const hd_type *type, hd_inst *real, hd_inst *imaginary);
hd_value hd_complex_binary(hd_lowering *l, hd_operator op, hd_value a, hd_value b);
hd_inst *hd_is_nat(hd_lowering *l, hd_inst *count);
hd_value hd_time_cast(hd_lowering *l, hd_value value, const hd_type *type);
hd_value hd_time_binary(hd_lowering *l, hd_operator op, hd_value a, hd_value b);
hd_value hd_time_extreme(hd_lowering *l, hd_op op, hd_value a, hd_value b);

/* classes.c */
hd_value hd_construct(hd_lowering *l, const hd_type *type, int count, const hd_value *args);
const hd_type *hd_need_dtype(hd_lowering *l, hd_value dtype);
/* A letter for what `type` is: NumPy's kind for an element. */
char hd_kind_letter(const hd_type *type);

/* members.c */
/* Without a type if there is none. */
hd_value hd_attribute_if_any(hd_lowering *l, hd_value object, const char *name);
hd_value hd_get_attribute(hd_lowering *l, hd_value object, const char *name);
void hd_set_attribute(hd_lowering *l, hd_value object, const char *name, hd_value value);
hd_value hd_get_item(hd_lowering *l, hd_value container, hd_value index);
void hd_set_item(hd_lowering *l, hd_value container, hd_value index, hd_value value);

/* memory.c */
typedef struct {
    hd_inst *base, *offset, *extent; /* as an array's */
    bool unaligned;
} hd_location;
hd_inst *hd_access(hd_lowering *l, hd_op op, hd_scalar type, hd_location at, hd_inst *value);
hd_inst *hd_address(hd_lowering *l, hd_location at, int64_t item_size);
hd_value hd_load(hd_lowering *l, const hd_type *element, hd_location at);
void hd_store(hd_lowering *l, const hd_type *element, hd_location at, hd_value value);
/* NULL if there is none. */
const hd_field *hd_find_field(const hd_type *record, const char *name);
/* By a constant name or number. */
const hd_field *hd_need_field(hd_lowering *l, const hd_type *record, hd_value key);
/* Given that `whole` is. It refuses a field whose dtype kernels lack. */
bool hd_field_is_aligned(hd_lowering *l, const hd_type *whole, const hd_field *field);
hd_value hd_get_field(hd_lowering *l, hd_value record, const hd_field *field);
void hd_set_field(hd_lowering *l, hd_value record, const hd_field *field, hd_value value);

/* arrays.c */
hd_value hd_array_get(hd_lowering *l, hd_value array, hd_value index);
void hd_array_set(hd_lowering *l, hd_value array, hd_value index, hd_value value);
/* The index must name one element. */
hd_location hd_array_locate(hd_lowering *l, hd_value array, hd_value index);
hd_inst *hd_array_size(hd_lowering *l, hd_value array);

/* views.c */
hd_value hd_array_over(hd_lowering *l, hd_inst *base, const hd_type *element, int axes,
                       hd_inst *const *shape);
/* The same at the start of a record's bytes, which may be none. */
hd_value hd_array_within(hd_lowering *l, hd_location at, const hd_type *element, int axes,
                         hd_inst *const *shape);
/* One field of every element. With `unaligned` it counts bytes even where it need not. */
hd_value hd_array_part(hd_lowering *l, hd_value array, const hd_field *field, bool unaligned);
hd_value hd_transposed(hd_lowering *l, hd_value array);

/* sequences.c */
/* The tuple of indices that a position in an HD_FLAT or HD_INDICES stands for. */
hd_value hd_flat_index(hd_lowering *l, hd_value sequence, hd_value index);
hd_value hd_iterate(hd_lowering *l, hd_value sequence);
hd_inst *hd_has_next(hd_lowering *l, hd_value iterator);
/* A tuple of the item and the advanced iterator. */
hd_value hd_next(hd_lowering *l, hd_value iterator);
hd_value hd_unpack(hd_lowering *l, hd_value sequence, int count);

/* iterators.c: refuses an untyped instruction that takes an iterator which may be taken again. */
void hd_check_iterators(hd_lowering *l, const hd_inst *inst, const hd_value *args);

/* warp_*.c, whose own header is warp.h. The first gives no type for a step that is none of Warp's business.
 */
hd_value hd_warp_step(hd_lowering *l, const hd_step *step, int count, const hd_value *args);
hd_value hd_warp_literal(hd_lowering *l, hd_value value);
/* A tuple of them. Any other value is returned as it is. */
hd_value hd_matrix_rows(hd_lowering *l, hd_value value);
hd_value hd_make_warp_value(hd_lowering *l, const hd_type *type, int count, const hd_value *args,
                            const hd_type *names);
hd_value hd_load_warp_value(hd_lowering *l, const hd_type *element, hd_location at);
void hd_store_warp_value(hd_lowering *l, hd_location at, hd_value value);
hd_callee hd_choose_warp_overload(hd_lowering *l, hd_callee newest, int count, const hd_value *args,
                                  const hd_type *names);
hd_value hd_as_annotated(hd_lowering *l, const hd_code *code, hd_value args);
/* Gives the function's own result. */
hd_value hd_return_references(hd_lowering *l, const hd_code *code, int count, const hd_type *names,
                              hd_value returned);
/* Takes `dim` off the arguments, and ends the threads outside it. Its last three axes lie along the grid's x,
 * y and z, if its lengths are int32; if they are int64, all lie along x. */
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
    int fewest, most; /* arguments; HD_NOT_CALLED marks a value, such as threadIdx.x */
    hd_value (*lower)(hd_lowering *l, hd_builtin_call call);
    hd_op op; /* for a `lower` that serves several rows */
    int axis;
    const char *keywords[4];
};

/* Each ends with a row that has no name. */
extern const hd_builtin hd_number_builtins[], hd_sequence_builtins[], hd_cuda_builtins[];
extern const hd_builtin hd_warp_builtins[];
extern const hd_builtin hd_atomic_builtins[], hd_thread_builtins[], hd_bit_builtins[], hd_print_builtins[];
extern const hd_builtin hd_storage_builtins[], hd_complex_builtins[], hd_view_builtins[], hd_class_builtins[],
    hd_operator_builtins[];
extern const hd_builtin hd_foreign_builtins[], hd_subclass_builtins[];
const hd_builtin *hd_builtin_named(const char *name);
/* libdevice.c: a row made for the occasion, or NULL. */
const hd_builtin *hd_libdevice_builtin(hd_lowering *l, const char *name);
/* numbers.c: a row of ops.h, called from Python. */
hd_value hd_call_op(hd_lowering *l, hd_op op, const char *name, const hd_value *args);

#endif
