/* ir.h: functions in SSA form, and the calls that build them.
 *
 * The same structures hold a Python function before it has types (the PY_ ops) and a whole kernel after
 * (scalars only, with every call inlined).
 *
 * Blocks are kept in source order: every edge goes forward, except to a loop header that dominates it. So one
 * sweep visits a block after all that can come before it, and a loop is a run of blocks.
 */
#ifndef HD_COMPILER_IR_H
#define HD_COMPILER_IR_H

#include "base/arena.h"
#include "compiler/ir/ops.h"
#include "compiler/ir/scalar.h"

typedef struct {
    const char *file, *function;
    int line, column, end_column; /* columns count UTF-8 bytes; -1 if unknown or on another line */
} hd_place;

typedef struct {
    bool shared; /* else each thread has its own */
    hd_scalar element;
    int64_t count;
    int alignment;
} hd_storage;

/* The bytes of an array that a kernel captured. */
typedef struct {
    const uint8_t *bytes;
    int64_t size;
    bool cached; /* in a GPU's constant memory */
    /* In place of the bytes, for an array on a device: each launch passes it after its arguments. */
    void *handle;
    const struct hd_type *type;
} hd_constants;

/* The least that any GPU allows. The CPU keeps to them too, so that what runs there runs on a GPU. */
enum { HD_MOST_SHARED_BYTES = 48 << 10, HD_MOST_LOCAL_BYTES = 512 << 10, HD_MOST_CACHED_BYTES = 64 << 10 };

typedef struct {
    const char *class_name, *message;
    bool fatal; /* else the host only warns */
} hd_raise;

/* The operands of ENTER, RECURSE and LEAVE. */
enum { HD_CALL_SITE, HD_CALL_DEPTH, HD_CALL_VALUES };
/* Each thread has a stack for that many calls, and a GPU sets it aside for every thread that it can hold. */
enum { HD_DEEPEST_RECURSION = 128 };

typedef struct hd_block hd_block;

typedef struct hd_inst {
    hd_op op;
    hd_scalar type;
    int id; /* dense within the function, for side tables */
    int count;
    struct hd_inst **args;
    union {
        uint64_t bits;
        int64_t number;
        const char *text;
        const void *data;
    };
    bool proved;     /* arithmetic does not overflow; an access is inside its memory */
    hd_block *block; /* NULL if it floats */
    const hd_place *place;
    struct hd_inst *exact; /* of a 32-bit literal in Warp's dialect, while lowering: the number as written */
} hd_inst;

typedef HD_LIST(hd_inst *) hd_insts;

struct hd_block {
    int id;         /* its place in the order */
    hd_insts insts; /* phis first; a phi's args go with `preds` */
    HD_LIST(hd_block *) preds;
    int next_count;
    hd_block *next[2]; /* a branch's true side first */
    int next_slot[2];  /* where this block stands in next[i]->preds */

    /* Set by hd_function_analyze. */
    hd_block *dominator;
    int enter, leave; /* this block dominates preorder[enter .. leave) */
    int loop_end;     /* the last block that jumps back here, or -1 */
};

typedef struct {
    hd_arena *arena;
    HD_LIST(hd_block *) blocks;
    hd_block **preorder; /* of the dominator tree; still after every forward predecessor */
    int inst_count;
    HD_LIST(const hd_constants *) captured; /* the arrays on a device, in the order of their slots */
    bool rescales; /* some view counts its offsets in smaller units than its array does */

    /* Where new instructions go. */
    hd_block *block;
    const hd_place *place;
    /* If set, a pure instruction is made once for all the blocks that its `scope` dominates. */
    const hd_block *scope;
    struct hd_known *known;
    int known_count, known_capacity;
} hd_function;

#define HD_EACH_INST(inst, function)           \
    HD_EACH (inst##_block, (function)->blocks) \
        HD_EACH (inst, inst##_block->insts)

static inline bool hd_has(const hd_inst *inst, int effects)
{
    return hd_ops[inst->op].effects & effects;
}

static inline bool hd_is_const(const hd_inst *inst)
{
    return inst->op == HD_OP_CONST;
}

static inline bool hd_hands_over(const hd_inst *inst)
{
    return inst->op >= HD_OP_ENTER && inst->op <= HD_OP_LEAVE;
}

/* The parameter or the storage that a pointer points into, or else where that is lost sight of. */
static inline const hd_inst *hd_origin(const hd_inst *pointer)
{
    while (pointer->op == HD_OP_ADDRESS)
        pointer = pointer->args[0];
    return pointer;
}

static inline bool hd_dominates(const hd_block *a, const hd_block *b)
{
    return a->enter <= b->enter && b->enter < a->leave;
}

static inline hd_inst *hd_terminator(const hd_block *block)
{
    return block->insts.at[block->insts.count - 1];
}

static inline int hd_phi_count(const hd_block *block)
{
    int count = 0;
    while (block->insts.at[count]->op == HD_OP_PHI)
        count++;
    return count;
}

hd_function *hd_function_new(hd_arena *arena);
hd_block *hd_block_new(hd_function *f);
/* Puts `block` last in the order, and sends new instructions there. */
void hd_block_start(hd_function *f, hd_block *block);
void hd_block_link(hd_function *f, hd_block *from, hd_block *to);

/* Adds an instruction like `model`, or returns a simpler value that is equal to it. */
hd_inst *hd_add(hd_function *f, hd_inst model);
hd_inst *hd_unpinned(hd_function *f, hd_op op, hd_scalar type, uint64_t bits);
hd_inst *hd_integer(hd_function *f, hd_scalar type, int64_t value);
hd_inst *hd_real(hd_function *f, hd_scalar type, double value);
/* The result's type is by the op's rule, and for HD_GIVEN that of the first operand. */
hd_inst *hd_op1(hd_function *f, hd_op op, hd_inst *a);
hd_inst *hd_op2(hd_function *f, hd_op op, hd_inst *a, hd_inst *b);
hd_inst *hd_op3(hd_function *f, hd_op op, hd_inst *a, hd_inst *b, hd_inst *c);
hd_inst *hd_select(hd_function *f, hd_inst *condition, hd_inst *yes, hd_inst *no);
hd_inst *hd_convert(hd_function *f, hd_inst *value, hd_scalar type);
/* The same bits as another type of their size. */
hd_inst *hd_reinterpret(hd_function *f, hd_inst *value, hd_scalar type);
/* With no args yet, and room for `capacity`. */
hd_inst *hd_phi(hd_function *f, hd_scalar type, int capacity, const char *variable);
void hd_jump(hd_function *f, hd_block *target);
void hd_branch(hd_function *f, hd_inst *condition, hd_block *yes, hd_block *no);

/* fold.c: a value equal to `inst` that needs no new work, or NULL. */
hd_inst *hd_fold(hd_function *f, const hd_inst *inst);
/* dominators.c: needs the edges only. */
void hd_function_analyze(hd_function *f);
/* verify.c: fails with HD_ERR_INTERNAL, naming `stage`, unless `f` keeps every rule on this page. */
void hd_verify(const hd_function *f, const char *stage);

#endif
