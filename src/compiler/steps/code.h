/* code.h: a function as the compiler receives it, and what the compiler asks of its host.
 *
 * The steps are a small stack machine that is the same for every CPython. All of it lives in the
 * compilation's arena; handles are the host's, which keeps them alive until the compilation ends.
 */
#ifndef HD_COMPILER_CODE_H
#define HD_COMPILER_CODE_H

#include "compiler/ir/ir.h"
#include "compiler/types/foreign.h"

/* clang-format off */
/*    id          pops  pushes (-1: `arg` of them) */
#define HD_STEPS(X)                                                                                  \
    X(LOAD,        0,  1) /* the local `arg` */                                                      \
    X(STORE,       1,  0)                                                                            \
    X(DELETE,      0,  0)                                                                            \
    X(POP,         1,  0)                                                                            \
    X(COPY,        0,  1) /* the item `arg` from the top, which is 1 */                              \
    X(SWAP,        0,  0)                                                                            \
    X(NO_SELF,     0,  1)                                                                            \
    X(JUMP,        0,  0) /* to the step `arg` */                                                    \
    X(JUMP_IF,     1,  0)                                                                            \
    X(JUMP_UNLESS, 1,  0)                                                                            \
    X(RETURN,      1,  0)                                                                            \
    X(RAISE,       1,  0)                                                                            \
    X(UNSUPPORTED, 0,  0) /* `name` says what, and `hint` what to do; an error only if reached */    \
    X(CONSTANT,    0,  1) /* `literal` */                                                            \
    X(GLOBAL,      0,  1) /* `name` */                                                               \
    X(CELL,        0,  1) /* `name`; the closure's cell `arg` */                                     \
    X(CELL_OF,     0,  1) /* `name`; the cell `arg`, unread, for an inner function's closure */      \
    X(OWN_CELL,    0,  1) /* `name`; the local `arg`, for an inner function's closure */             \
    X(PUBLISH,     1,  0) /* the value of the local `arg`, for inner functions to read */            \
    X(RELOAD,      0,  1) /* the local `arg`, as it was last published; for `nonlocal` */            \
    X(ATTACH,      2,  1) /* to the function on top, as its closure's item `arg` */                  \
    X(ATTRIBUTE,   1,  1) /* `name` */                                                               \
    X(SET_FIELD,   2,  0) /* `name`; value, object */                                                \
    X(UNARY,       1,  1) /* the hd_operator `arg` */                                                \
    X(BINARY,      2,  1) /* if it is in place, `name` is the ufunc that does it to an array */      \
    X(GET_ITEM,    2,  1)                                                                            \
    X(SET_ITEM,    3,  0) /* value, container, index */                                              \
    X(TUPLE,      -1,  1)                                                                            \
    X(LIST,       -1,  1)                                                                            \
    X(DICT,       -1,  1) /* keys and values in turn; or values, with the keys in `literal` */       \
    X(SLICE,      -1,  1)                                                                            \
    X(EXTEND,      2,  1) /* a list by a sequence, or a dict by a dict */                            \
    X(TO_TUPLE,    1,  1)                                                                            \
    X(UNPACK,      1, -1) /* leaves the first item on top */                                         \
    X(CALL,       -1,  1) /* a callee and a self in either order, then the arguments; `literal` is   \
                             a tuple that names the last of them */                                  \
    X(CALL_STAR,   4,  1) /* callee and self, a tuple, and a dict or NO_SELF */                      \
    X(REBIND,      1,  1) /* the local `arg`, with the change that the step before made to it */     \
    X(ITERATE,     1,  1)                                                                            \
    X(HAS_NEXT,    1,  1)                                                                            \
    X(NEXT,        1,  2) /* leaves the advanced iterator, then the item */

#define HD_OPERATORS(X)                                                                              \
    X(ADD, "+") X(SUBTRACT, "-") X(MULTIPLY, "*") X(DIVIDE, "/") X(FLOOR_DIVIDE, "//") X(MODULO, "%")\
    X(POWER, "**") X(MATMUL, "@") X(AND, "&") X(OR, "|") X(XOR, "^") X(SHIFT_LEFT, "<<")             \
    X(SHIFT_RIGHT, ">>") X(LESS, "<") X(LESS_EQUAL, "<=") X(EQUAL, "==") X(NOT_EQUAL, "!=")          \
    X(GREATER, ">") X(GREATER_EQUAL, ">=") X(IS, "is") X(IN, "in")                                   \
    X(PLUS, "+") X(MINUS, "-") X(INVERT, "~") X(NOT, "not")
/* clang-format on */

#define HD_AS_STEP(id, ...) HD_STEP_##id,
typedef enum { HD_STEPS(HD_AS_STEP) } hd_step_kind;
#define HD_AS_OPERATOR(id, ...) HD_PY_##id,
typedef enum { HD_OPERATORS(HD_AS_OPERATOR) } hd_operator;

/* The `arg` of an EXTEND that gathers a call's keywords, none of which may come twice. */
enum { HD_EXTENDS_KEYWORDS = -1 };

/* The items of an HD_CLOSURE. */
enum { HD_CLOSURE_FUNCTION, HD_CLOSURE_DEFAULTS, HD_CLOSURE_KEYWORDS, HD_CLOSURE_CELLS };

/* A value that is known when compiling. `bits` has those of each part; for a pointer they are the address of
 * an hd_constants. A literal whose `type` is NULL stands for no value. */
typedef struct {
    const hd_type *type;
    const uint64_t *bits;
} hd_literal;

typedef struct hd_step {
    hd_step_kind kind;
    int arg;
    const char *name, *hint;
    hd_literal literal;
    hd_place place;
    const struct hd_step *rebind; /* a REBIND to follow it; see lower/warp/changes.c */
} hd_step;

/* Whether a function is checked. HD_CHECKED_AS_ENTRY, which HEDDLE_CHECK asks for, means that it is checked
 * as a kernel, but when it is called, only if its caller is. */
typedef enum { HD_UNCHECKED, HD_CHECKED_AS_ENTRY, HD_CHECKED } hd_checking;

/* A shared or local array, as a checked kernel's reports name it. */
typedef struct {
    const char *name;
    int64_t item_size;
    int axes;
    uint32_t shape[HD_MAX_AXES];
} hd_declaration;

static inline bool hd_step_jumps(const hd_step *step)
{
    return step->kind >= HD_STEP_JUMP && step->kind <= HD_STEP_JUMP_UNLESS;
}

/* One Python function. */
typedef struct {
    void *handle;
    hd_place place; /* of the definition */
    HD_LIST(hd_step) steps;
    HD_LIST(const char *) locals; /* positional parameters, keyword-only ones, *args, then the rest */
    int positional_count, parameter_count;
    int first_free;             /* the first of the locals that belongs to an enclosing function */
    HD_LIST(int) nonlocals;     /* those of an enclosing function's locals that it assigns */
    bool has_star, has_cells;   /* it has *args; inner functions use some of its locals */
    const hd_literal *defaults; /* one for each parameter */
    HD_LIST(hd_signature) signatures;
    bool debug, fastmath;
    /* A function that is called has its caller's `weak_floats`, unless it `chooses_floats` itself. */
    bool weak_floats, chooses_floats;
    hd_checking check;
    bool internal; /* it is the library's, so messages point at the user's call of it */
    bool for_host; /* it is heddle's own, but not meant for kernels */

    bool allows_global_races; /* races in global memory are no fault, even if it is checked */

    void *derivative; /* the function that gives its gradient (lower/derivatives.c), or NULL */

    bool warp;                  /* it is in Warp's dialect */
    bool takes_dim;             /* it is under wp.launch, whose `dim` is one more argument */
    bool verifies_floats;       /* it is a kernel under Warp's config.verify_fp */
    const hd_type *annotations; /* a tuple of patterns for its parameters (types/shaped.h), or NULL */
    void *earlier_overload;     /* a function of the same name, or NULL */
    uint64_t references;        /* a bit for each parameter whose last value it returns, after its result */
} hd_code;
enum { HD_MOST_REFERENCES = 64 };

/* Fails unless `condition` holds. A user can build a code object by hand, so nothing about one is taken on
 * trust. */
static inline void hd_require_sound(hd_arena *arena, const hd_code *code, bool condition)
{
    if (!condition)
        hd_arena_fail(arena, HD_ERR_UNSUPPORTED, "the bytecode of %s is malformed", code->place.function);
}

/* What the overloads of a function make of one call. */
typedef struct {
    hd_literal function; /* the function to call instead, if there is one */
    const char *reason;  /* what an overload gave as its reason for refusing, or "" */
    bool needs_llvm;     /* the function is written in LLVM IR, which heddle lacks */
} hd_overload;

/* What one of the user's classes defines under some name. If the literal has no type, kernels cannot use
 * it. */
typedef enum {
    HD_INHERITED, /* nothing, or what its builtin base has */
    HD_METHOD,
    HD_CLASS_METHOD,
    HD_PROPERTY,    /* the literal is its getter */
    HD_CLASS_VALUE, /* such as a static method */
    HD_OF_MIXIN, /* an enum's `==` from a base such as str; the literal pairs each member with its plain value
                  */
    HD_OF_FLAG,  /* an IntFlag's `~`; the literal has the bits that it flips */
} hd_definition_kind;
typedef struct {
    hd_definition_kind kind;
    hd_literal literal;
} hd_definition;

/* Where a function first makes float32 data float64, in words for its author. `place` is NULL if it never
 * does. */
typedef struct {
    const hd_place *place;
    const char *cause, *remedy;
} hd_widening;

/* What the compiler asks of Python. A callback that meets an exception which must reach the user fails the
 * arena with HD_ERR_HOST. */
typedef struct hd_host {
    hd_arena *arena;
    bool passes_captures; /* each launch can pass the device arrays that the function names */
    hd_widening widening; /* of the function that was lowered last */
    const hd_code *(*read)(struct hd_host *host, void *function);
    /* Gives the value that a GLOBAL or CELL step names. */
    hd_literal (*name)(struct hd_host *host, const hd_code *code, const hd_step *step);
    hd_literal (*attribute)(struct hd_host *host, void *object, const char *name);
    hd_literal (*item)(struct hd_host *host, void *object, const char *key);
    /* Finds a builtin that is written in the kernel language, such as "cmath.exp"; or returns NULL. */
    void *(*library)(struct hd_host *host, const char *name);
    /* Gives the text of a line, or NULL if the source is not at hand. */
    const char *(*source_line)(struct hd_host *host, const hd_code *code, int line);
    /* Describes the function in linked code that `object` declares, or returns NULL if it declares none. */
    const hd_foreign *(*foreign)(struct hd_host *host, void *object);
    /* Looks `name` up in a class, given by the handle of its hd_class. If `after` is not NULL, the search
     * starts past that base, as for super(). */
    hd_definition (*defined)(struct hd_host *host, void *class, void *after, const char *name);
    bool (*derives)(struct hd_host *host, void *class, void *base);
    /* Warns of something in `function`, or in what it calls. A function gives each warning once. */
    void (*warn)(struct hd_host *host, void *function, const hd_place *place, const char *message);
    /* `overloaded`, `overload` and `member` are set only if the user has registered overloads. `overloaded`
     * gives a handle for the overloads of `callee`, or NULL if it has none. */
    void *(*overloaded)(struct hd_host *host, const hd_type *callee);
    /* Asks about one call, with a handle that `overloaded` gave. */
    hd_overload (*overload)(struct hd_host *host, void *overloaded, const hd_type *arguments,
                            hd_inst *const *parts, const hd_type *names);
    /* Gives the overload for an attribute or a method of `type`: a function that takes the object first. */
    hd_literal (*member)(struct hd_host *host, const hd_type *type, const char *name, bool *is_method);
    /* If this is set, it is told the type of each expression of the outermost function. It may be told again,
     * of a wider type. */
    void (*note)(struct hd_host *host, const hd_place *place, const hd_type *type);
} hd_host;

/* ssa.c */
hd_function *hd_code_to_ssa(hd_arena *arena, const hd_code *code);
int hd_step_pops(const hd_step *step);
int hd_step_pushes(const hd_step *step);
/* spelling.c: what the source calls the operand of `step` that lies under `depth` others on the stack, such
 * as `grid.cells[i]`; or NULL. */
const char *hd_spell_operand(hd_arena *arena, const hd_code *code, const hd_step *step, int depth);
/* The variable that the result of `step` goes straight into, or NULL. */
const char *hd_spell_target(const hd_code *code, const hd_step *step);
/* Where an operand came from: it is `depth` items or attributes deep in the local `variable`, which is -1 if
 * it is in no local. */
typedef struct {
    int variable, depth;
} hd_assignee;
hd_assignee hd_find_assignee(const hd_code *code, const hd_step *step, int from_top);
/* Finds the `+=`, or its like, that a SET_ITEM or SET_FIELD step completes; or returns NULL. */
const hd_step *hd_find_update(const hd_step *assignment);

/* peel.c: peeling copies a loop's first turns before it, so that each can have types of its own. A loop
 * inside one that is peeled is left as it is. */
typedef struct {
    int length, turns; /* the steps in the loop, and the copies to make */
} hd_peeled_loop;
/* The loops of one function that are to be peeled. Set `code`, and zero the rest. */
typedef struct {
    const hd_code *code;
    hd_peeled_loop *loops; /* by the step that they start at */
    int added;             /* the number of steps that peeling will add */
} hd_peeling;
/* Plans to peel `turns` turns of the loop whose NEXT step is `next`. Returns false if that would be too much
 * code. */
bool hd_plan_peeling(hd_arena *arena, hd_peeling *plan, const hd_step *next, int turns);
/* Returns a copy of the code in which the planned loops are peeled. */
const hd_code *hd_peel_loops(hd_arena *arena, const hd_peeling *plan);

#endif
