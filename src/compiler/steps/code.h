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
/*    id          pops  pushes      -1: by `arg` */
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
    X(CELL_OF,     0,  1) /* the same, but not read yet: for an inner function's closure */          \
    X(OWN_CELL,    0,  1) /* `name`; the local `arg`, for an inner function's closure */             \
    X(PUBLISH,     1,  0) /* the present value of that local, for inner functions to read */         \
    X(RELOAD,      0,  1) /* that local, as a function that calls it `nonlocal` sees or left it */   \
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
    X(REBIND,      1,  1) /* the local `arg`, with what the step that it follows did to it */        \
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

/* A value known when compiling: the bits of each part, where a pointer's are the address of an hd_constants.
 * Without a type, there is no such value. */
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

/* HEDDLE_CHECK asks for the second: a function is then checked if its caller is. */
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

typedef struct {
    void *handle;
    hd_place place; /* of the definition */
    HD_LIST(hd_step) steps;
    HD_LIST(const char *) locals; /* positional parameters, keyword-only ones, *args, then the rest */
    int positional_count, parameter_count;
    int first_free;         /* of the locals, the first that is really its definer's */
    HD_LIST(int) nonlocals; /* those of them that it assigns */
    bool has_star, has_cells;
    const hd_literal *defaults; /* one for each parameter */
    HD_LIST(hd_signature) signatures;
    bool debug, fastmath;
    hd_checking check;
    bool internal; /* of the library: what happens in it is told at the user's call */
    bool for_host; /* of heddle, but not meant for kernels */

    bool allows_global_races; /* even if it is checked */

    bool warp;                  /* it is in Warp's dialect */
    bool takes_dim;             /* it is under wp.launch, whose `dim` is one more argument */
    bool verifies_floats;       /* it is a kernel under Warp's config.verify_fp */
    const hd_type *annotations; /* a tuple of patterns for its parameters (shaped.h), or NULL */
    void *earlier_overload;     /* a function of the same name, or NULL */
    uint64_t references;        /* a bit for each parameter whose last value it returns, after its result */
} hd_code;
enum { HD_MOST_REFERENCES = 64 };

/* A program can build a code object by hand, so nothing about one is taken on trust. */
static inline void hd_require_sound(hd_arena *arena, const hd_code *code, bool condition)
{
    if (!condition)
        hd_arena_fail(arena, HD_ERR_UNSUPPORTED, "the bytecode of %s is malformed", code->place.function);
}

/* What the overloads of a function make of one call. */
typedef struct {
    hd_literal function; /* to call in its place, if there is one */
    const char *reason;  /* that an overload gave for refusing, or "" */
    bool needs_llvm;
} hd_overload;

/* What a class of the program's own has under some name. Without a literal, kernels cannot use it. */
typedef enum {
    HD_INHERITED, /* nothing, or what its builtin base has */
    HD_METHOD,
    HD_CLASS_METHOD,
    HD_PROPERTY,    /* the literal is its getter */
    HD_CLASS_VALUE, /* such as a static method */
    HD_OF_MIXIN,    /* the `==` that an enum has from a base such as str */
} hd_definition_kind;
typedef struct {
    hd_definition_kind kind;
    hd_literal literal;
} hd_definition;

/* A callback that meets an exception which must reach the user fails the arena with HD_ERR_HOST. */
typedef struct hd_host {
    hd_arena *arena;
    bool passes_captures; /* to each launch: the device arrays that the function names */
    const hd_code *(*read)(struct hd_host *host, void *function);
    /* For a GLOBAL or CELL step. */
    hd_literal (*name)(struct hd_host *host, const hd_code *code, const hd_step *step);
    hd_literal (*attribute)(struct hd_host *host, void *object, const char *name);
    hd_literal (*item)(struct hd_host *host, void *object, const char *key);
    /* A builtin that is written in the kernel language, such as "cmath.exp"; or NULL. */
    void *(*library)(struct hd_host *host, const char *name);
    /* NULL if the source is not at hand. */
    const char *(*source_line)(struct hd_host *host, const hd_code *code, int line);
    /* NULL unless the object declares a function in linked code. */
    const hd_foreign *(*foreign)(struct hd_host *host, void *object);
    /* For the handles of hd_class. If `after` is not NULL, the search starts past that base, as for super().
     */
    hd_definition (*defined)(struct hd_host *host, void *class, void *after, const char *name);
    bool (*derives)(struct hd_host *host, void *class, void *base);
    /* Of something in `function`, or in what it calls. A function gives each warning once. */
    void (*warn)(struct hd_host *host, void *function, const hd_place *place, const char *message);
    /* These three are set only if the program has overloads. The first gives a handle for the second, or
     * NULL; the third gives an overloaded function that takes the object first. */
    void *(*overloaded)(struct hd_host *host, const hd_type *callee);
    hd_overload (*overload)(struct hd_host *host, void *overloaded, const hd_type *arguments,
                            hd_inst *const *parts, const hd_type *names);
    hd_literal (*member)(struct hd_host *host, const hd_type *type, const char *name, bool *is_method);
    /* If set, it hears the type of each expression of the outermost function; perhaps again, and wider. */
    void (*note)(struct hd_host *host, const hd_place *place, const hd_type *type);
} hd_host;

/* ssa.c */
hd_function *hd_code_to_ssa(hd_arena *arena, const hd_code *code);
int hd_step_pops(const hd_step *step);
int hd_step_pushes(const hd_step *step);
/* spelling.c: the operand of `step` that lies under `depth` others, such as `grid.cells[i]`; or NULL. */
const char *hd_spell_operand(hd_arena *arena, const hd_code *code, const hd_step *step, int depth);
/* The variable that the result of `step` goes straight into, or NULL. */
const char *hd_spell_target(const hd_code *code, const hd_step *step);
/* An operand is `depth` items or attributes deep in the local `variable`, or in none if that is -1. */
typedef struct {
    int variable, depth;
} hd_assignee;
hd_assignee hd_find_assignee(const hd_code *code, const hd_step *step, int from_top);
/* The `+=`, or its like, that a SET_ITEM or SET_FIELD step completes; or NULL. */
const hd_step *hd_find_update(const hd_step *assignment);

/* peel.c. A loop inside one that is peeled is left as it is. */
typedef struct {
    int length, turns;
} hd_peeled_loop;
/* Start with only `code`. */
typedef struct {
    const hd_code *code;
    hd_peeled_loop *loops; /* by the step that they start at */
    int added;
} hd_peeling;
/* Asks for that many turns of the loop of the NEXT step to be put before it. False if that is too long. */
bool hd_plan_peeling(hd_arena *arena, hd_peeling *plan, const hd_step *next, int turns);
const hd_code *hd_peel_loops(hd_arena *arena, const hd_peeling *plan);

#endif
