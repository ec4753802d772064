/* ir.h: functions in SSA form, and the calls that build them.
 *
 * The same structures hold a Python function before it has types (the PY_ ops) and a whole kernel after
 * (scalars only, with every call inlined).
 *
 * Blocks are ordered so that every edge goes forward, except a back edge, which goes to the header of a loop.
 * So one sweep visits each block after all those that can come before it. In a typed function the loops are
 * also canonical, as hd_ir_loop describes.
 */
#ifndef HD_COMPILER_IR_H
#define HD_COMPILER_IR_H

#include "base/arena.h"
#include "compiler/ir/ops.h"
#include "compiler/ir/scalar.h"

/* A place in Python source. */
typedef struct {
    const char *file, *function;
    int line, column, end_column; /* columns count UTF-8 bytes; -1 if unknown or on another line */
} hd_place;

/* The memory of a shared or a local array: `count` scalars of the type `element`. */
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
    /* An array on a device has these in place of the bytes, and each launch passes it after its arguments. */
    void *handle;
    const struct hd_type *type;
    const char *name; /* by which the kernel reaches that array, or NULL */
} hd_constants;

/* What every GPU allows of a kernel's static memory. The CPU keeps to the same limits. */
enum { HD_MOST_SHARED_BYTES = 48 << 10, HD_MOST_LOCAL_BYTES = 512 << 10, HD_MOST_CACHED_BYTES = 64 << 10 };

typedef struct {
    const char *class_name, *message;
    bool fatal; /* else the host only warns */
} hd_raise;

/* The operands of ENTER, RECURSE and LEAVE: the call site's number, the depth, and then any number of
 * values. */
enum { HD_CALL_SITE, HD_CALL_DEPTH, HD_CALL_VALUES };
/* Each thread has a stack for this many recursive calls, and a GPU sets one aside for every thread that it
 * can hold. */
enum { HD_DEEPEST_RECURSION = 128 };

/* The operands of an access. Its element lies `offset` items from `base`, and the memory there has `extent`
 * items. Only a store or an atomic has a value. */
enum { HD_ACCESS_BASE, HD_ACCESS_OFFSET, HD_ACCESS_EXTENT, HD_ACCESS_VALUE };
/* The operands of OFFSET, which is start + index * stride. */
enum { HD_OFFSET_START, HD_OFFSET_INDEX, HD_OFFSET_STRIDE };
/* The predecessors of a loop's header, and so the operands of its phis. */
enum { HD_ENTERING, HD_RETURNING };

typedef struct hd_block hd_block;

typedef struct hd_inst {
    hd_op op;
    hd_scalar type;
    int id; /* dense within the function, for side tables */
    int count;
    struct hd_inst **args;
    /* What the op needs besides its operands. Its row in ops.h says which member that is, and what it
     * means. */
    union {
        uint64_t bits;
        int64_t number;
        const char *text;
        const void *data;
    };
    bool proved; /* arithmetic does not overflow; an access is inside its memory */
    /* This atomic is a Warp kernel's `+=`, which need only guard against the launch's own threads. */
    bool implicit;
    bool rare;        /* this counter's step belongs to a loop that is not worth unrolling */
    bool opaque;      /* it is in a function that has a derivative of its own, and is not differentiated */
    int source_order; /* its place before loops were made canonical, for checked kernels */
    hd_block *block;  /* NULL if it is unpinned, as a constant or a parameter is */
    const hd_place *place;
    /* A literal in Warp's dialect has 32 bits. While lowering, this is the 64-bit number as it was
     * written. */
    struct hd_inst *exact;
} hd_inst;

typedef HD_LIST(hd_inst *) hd_insts;

/* A canonical loop. Its header has two predecessors, and both end in a jump: the preheader, by which the loop
 * is entered, and the latch, by which it goes round. Its blocks are exactly those from the header to the
 * latch in the order, so a block that can only leave, such as that of a `break`, comes after the latch. Two
 * loops are disjoint, or one lies inside the other. */
typedef struct hd_ir_loop {
    hd_block *header, *latch;
    struct hd_ir_loop *parent; /* the next loop around it, or NULL */
    bool innermost;
} hd_ir_loop;

struct hd_block {
    int id;         /* its place in the order */
    hd_insts insts; /* phis first; a phi's args go with `preds` */
    HD_LIST(hd_block *) preds;
    int next_count;
    hd_block *next[2]; /* a branch's true side first */
    int next_slot[2];  /* where this block stands in next[i]->preds */

    hd_block *inserted; /* a new block that will follow this one in the order; see edit.h */

    /* Set by hd_function_analyze. */
    hd_block *dominator;
    int enter, leave; /* this block dominates preorder[enter .. leave) */
    bool is_header;
    hd_ir_loop *loop; /* the innermost one around it, or NULL */
};

typedef struct {
    hd_arena *arena;
    HD_LIST(hd_block *) blocks;
    hd_block **preorder;         /* of the dominator tree; still after every forward predecessor */
    HD_LIST(hd_ir_loop *) loops; /* in the order of their headers, so each comes before those inside it */
    int inst_count;
    HD_LIST(const hd_constants *) captured; /* the arrays on a device, in the order of their slots */
    bool untyped;  /* it is Python's operations, which lowering must meet in the source's order */
    bool rescales; /* some view counts its offsets in smaller units than its array does */

    /* Where new instructions go: at the end of `block`, unless `before` is one of its instructions. */
    hd_block *block;
    const hd_inst *before;
    const hd_place *place;
    /* If `scope` is set, hd_add reuses an equal pure instruction that was added under a scope which dominates
     * it. */
    const hd_block *scope;
    struct hd_known *known; /* the hash table of instructions that can be reused */
    int known_count, known_capacity;
} hd_function;

#define HD_EACH_INST(inst, function)           \
    HD_EACH (inst##_block, (function)->blocks) \
        HD_EACH (inst, inst##_block->insts)

#define HD_EACH_IN_LOOP(inst, function, loop)                                             \
    for (int inst##_id = (loop)->header->id; inst##_id <= (loop)->latch->id; inst##_id++) \
        HD_EACH (inst, (function)->blocks.at[inst##_id]->insts)

static inline bool hd_has(const hd_inst *inst, int effects)
{
    return hd_ops[inst->op].effects & effects;
}

static inline bool hd_is_const(const hd_inst *inst)
{
    return inst->op == HD_OP_CONST;
}

/* Whether it loads, stores or updates an element. An ADDRESS has the same operands, but touches no memory. */
static inline bool hd_is_access(const hd_inst *inst)
{
    return hd_ops[inst->op].rule == HD_ACCESS && inst->op != HD_OP_ADDRESS;
}

static inline bool hd_is_atomic(const hd_inst *inst)
{
    return hd_has(inst, HD_READS) && hd_has(inst, HD_WRITES);
}

static inline hd_inst *hd_base(const hd_inst *access)
{
    return access->args[HD_ACCESS_BASE];
}

static inline hd_inst *hd_offset(const hd_inst *access)
{
    return access->args[HD_ACCESS_OFFSET];
}

static inline hd_inst *hd_extent(const hd_inst *access)
{
    return access->args[HD_ACCESS_EXTENT];
}

static inline hd_inst *hd_stored(const hd_inst *access)
{
    return access->args[HD_ACCESS_VALUE];
}

/* Whether the offset and the extent count bytes, as they do in an unaligned array, and not items. */
static inline bool hd_counts_bytes(const hd_inst *access)
{
    return access->number != 0;
}

static inline hd_scalar hd_accessed_type(const hd_inst *access)
{
    return access->type == HD_VOID ? hd_stored(access)->type : access->type;
}

static inline hd_inst *hd_condition(const hd_inst *branch)
{
    return branch->args[0];
}

/* Whether a pointer is the start of a local array, of which each thread has its own. */
static inline bool hd_is_local(const hd_inst *pointer)
{
    return pointer->op == HD_OP_STORAGE && !((const hd_storage *)pointer->data)->shared;
}

static inline bool hd_is_shared(const hd_inst *pointer)
{
    return pointer->op == HD_OP_DYNAMIC_SHARED || (pointer->op == HD_OP_STORAGE && !hd_is_local(pointer));
}

/* Whether it is an ENTER, a RECURSE or a LEAVE, which pass values to or from a recursive call. */
static inline bool hd_hands_over(const hd_inst *inst)
{
    return inst->op >= HD_OP_ENTER && inst->op <= HD_OP_LEAVE;
}

/* The parameter or the storage that a pointer points into. If it cannot be followed that far, this gives the
 * last instruction on the way, such as a phi. */
static inline const hd_inst *hd_origin(const hd_inst *pointer)
{
    while (pointer->op == HD_OP_ADDRESS)
        pointer = hd_base(pointer);
    return pointer;
}

static inline bool hd_dominates(const hd_block *a, const hd_block *b)
{
    return a->enter <= b->enter && b->enter < a->leave;
}

/* `block` may be NULL, as that of an unpinned value is. */
static inline bool hd_in_loop(const hd_ir_loop *loop, const hd_block *block)
{
    return block && loop->header->id <= block->id && block->id <= loop->latch->id;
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
/* Adds an edge. hd_jump and hd_branch do so themselves. */
void hd_block_link(hd_function *f, hd_block *from, hd_block *to);

/* Adds an instruction like `model`, or returns a simpler or an existing value that is equal to it. */
hd_inst *hd_add(hd_function *f, hd_inst model);
hd_inst *hd_unpinned(hd_function *f, hd_op op, hd_scalar type, uint64_t bits);
hd_inst *hd_integer(hd_function *f, hd_scalar type, int64_t value);
hd_inst *hd_real(hd_function *f, hd_scalar type, double value);
/* hd_op1, hd_op2 and hd_op3 type their result by the op's rule; for HD_GIVEN it has the first operand's
 * type. */
hd_inst *hd_op1(hd_function *f, hd_op op, hd_inst *a);
hd_inst *hd_op2(hd_function *f, hd_op op, hd_inst *a, hd_inst *b);
hd_inst *hd_op3(hd_function *f, hd_op op, hd_inst *a, hd_inst *b, hd_inst *c);
hd_inst *hd_select(hd_function *f, hd_inst *condition, hd_inst *yes, hd_inst *no);
hd_inst *hd_convert(hd_function *f, hd_inst *value, hd_scalar type);
/* Gives the bits of `value` as another type of the same size. */
hd_inst *hd_reinterpret(hd_function *f, hd_inst *value, hd_scalar type);
/* Adds a phi that has no operands yet, and room for `capacity`. `variable` names it in messages. */
hd_inst *hd_phi(hd_function *f, hd_scalar type, int capacity, const char *variable);
void hd_jump(hd_function *f, hd_block *target);
void hd_branch(hd_function *f, hd_inst *condition, hd_block *yes, hd_block *no);

/* Returns a value equal to the pure `inst` that needs no new work, such as a constant or an operand; or
 * NULL. */
hd_inst *hd_fold(hd_function *f, const hd_inst *inst);
/* Completes a function that has been built or edited, by finding its dominators. In a typed function it first
 * makes the loops canonical, which may add blocks and change their order, and finds the loop tree. */
void hd_function_analyze(hd_function *f);
/* Finds only the dominators and `is_header`. It reads nothing but the edges. */
void hd_find_dominators(hd_function *f);
/* Fails the arena with HD_ERR_INTERNAL, naming `stage`, unless `f` keeps every rule in this header. */
void hd_verify(const hd_function *f, const char *stage);

#endif
