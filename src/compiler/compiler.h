/* compiler.h: from a Python function to C text, in two stages.
 *
 * A kernel is typed once for each list of argument types, which gives a program. Each launch then boils its
 * arguments down to a few bytes of facts, and each pattern of facts gets its own C text, a variant. Every
 * variant of a program computes the same bits.
 *
 * A launch's arguments are an array of slots, one for each part of the argument tuple (types/type.h), with
 * numbers held as ir/scalar.h says. For an array, BASE is the lowest address of any element, and EXTENT is
 * one more than the highest offset of any element, or 0 if there is none.
 */
#ifndef HD_COMPILER_COMPILER_H
#define HD_COMPILER_COMPILER_H

#include "compiler/ir/recipe.h"
#include "compiler/steps/code.h"

/* What a program does with one of the arrays that it is given. */
typedef struct {
    int slot; /* of its BASE */
    const hd_type *type;
    int64_t item_size;
    bool used;                         /* its memory may be read or written */
    bool updated;                      /* it is the target of an `implicit` atomic (ir/ir.h) */
    bool combined;                     /* it is the target of any atomic */
    const hd_place *written;           /* one place where it may be written, or NULL */
    double loaded_bytes, stored_bytes; /* the most by one thread, which is infinite in a loop */
    bool walked; /* a loop that ends at a number that it loads goes through it item by item */
} hd_array_use;

static inline int hd_stride_slot(const hd_array_use *array, int axis)
{
    return array->slot + HD_ARRAY_SHAPE + array->type->count + axis;
}

/* A typed kernel. It never changes, so threads may share it. It lives in the host's arena, and of the host's
 * handles it needs only those in `captured`. */
typedef struct {
    const hd_place *place; /* of the kernel's definition */
    const hd_code *code;   /* that definition, if its parameters name the `arguments`; else NULL */
    const hd_type *arguments;
    HD_LIST(void *) captured;  /* the host's device arrays that a launch passes after the arguments */
    const hd_type *parameters; /* the arguments and the captured arrays together */
    HD_LIST(const char *) captured_names; /* the names by which the kernel reaches those; any may be NULL */
    const hd_function *body;
    const hd_function
        *marked; /* the body with the derivatives that its functions bring, or NULL if none do */
    hd_widening widening;
    HD_LIST(hd_array_use) arrays; /* in the order of their slots, but pointers last */
    bool syncs, polls;            /* whether it can see other threads' writes; whether it may wait for them */
    bool links;                   /* it calls linked code */
    /* If this is set, the program is emitted for other code to call or launch. `arguments` then has no items,
     * but only parts, which are the parameters in C. */
    const hd_foreign *exported;
    bool cooperative;      /* all its blocks must be resident at once */
    bool checked;          /* it has only a generic variant, which looks for faults */
    HD_LIST(int) counters; /* the slots of the integers whose size is worth knowing */
    HD_LIST(int) lengths;  /* the slots of the lengths and the integers that end a loop or fold a grid */
    int windows;           /* a mask of the `lengths` that may be the width of a filter with one axis */
    bool indexed_loops;    /* some loop ends at a number that it loads, as one over a sparse row does */
    int fact_bytes;
} hd_program;

/* Types a kernel for the tuple `arguments`. `fuse` lets a multiplication and an addition become one
 * operation, with one rounding. */
hd_status hd_program_new(hd_host *host, void *function, const hd_type *arguments, bool fuse,
                         const hd_program **program, hd_error *err);
/* Types a function that will be emitted as `exported` says, for a GPU and with no facts. It fills in the
 * result's type in `exported`. */
hd_status hd_program_export(hd_host *host, void *function, hd_foreign *exported, bool fuse,
                            const hd_program **program, hd_error *err);
/* Types a device function on its own, and fills in the signature's result. */
hd_status hd_check_function(hd_host *host, void *function, hd_signature *signature, hd_error *err);

/* Finds the facts of a launch, which take `program->fact_bytes` bytes. Facts that are all zeros claim
 * nothing, and so suit every launch. It is quick, and cannot fail. */
void hd_facts_find(const hd_program *program, const uint64_t *slots, const uint32_t grid[3],
                   const uint32_t block[3], uint8_t *facts);
/* Adds to `facts` the shape facts: the launch's shape, the arrays' alignment, the lengths of short loops, and
 * estimates of other sizes. It does so only for a large launch, and they pay only on a GPU. The launch counts
 * as `magnification` times as large as it is, which is for tests. */
void hd_facts_find_shape(const hd_program *program, const uint64_t *slots, const uint32_t grid[3],
                         const uint32_t block[3], int magnification, uint8_t *facts);
bool hd_facts_have_shape(const hd_program *program, const uint8_t *facts);
void hd_facts_drop_shape(const hd_program *program, uint8_t *facts);
/* Of the shape facts, these are about only the exact lengths of short loops. */
bool hd_facts_have_lengths(const hd_program *program, const uint8_t *facts);
void hd_facts_drop_lengths(const hd_program *program, uint8_t *facts);
/* How far apart the estimates in two patterns of facts are, or -1 if they differ in anything else. A variant
 * is right for any launch from which it has a distance, since estimates only guide its choices. */
int hd_facts_distance(const hd_program *program, const uint8_t *a, const uint8_t *b);
/* Fills `facts` with what holds for any launch with these types: only the declared layouts. This is for when
 * there is no launch to look at. */
void hd_facts_assume(const hd_program *program, uint8_t *facts);
/* Does hd_facts_assume, and also assumes what export/format.h calls an ordinary launch. */
void hd_facts_assume_ordinary(const hd_program *program, uint8_t *facts);

/* What a GPU's compiler is told about launches, so that it can choose how many registers to use. A field that
 * is 0 says nothing. */
typedef struct {
    int most_threads, fewest_blocks, most_cluster_blocks, most_registers;
} hd_limits;

/* What the cost models know of a GPU. */
typedef struct {
    int multiprocessors;
    int resident_threads, resident_blocks, shared_bytes; /* the most that one multiprocessor holds */
    int block_shared_bytes; /* the most that one block may have; past HD_MOST_SHARED_BYTES it is dynamic */
    int arch;
} hd_gpu_model;

/* What a variant is to be emitted for. */
typedef struct {
    bool gpu;
    const uint8_t *facts; /* NULL assumes nothing, and turns the optimising passes off */
    hd_limits limits;
    hd_gpu_model model;
    bool fastmath;      /* a thread's sum of floats may be regrouped */
    bool deterministic; /* atomics must keep one order wherever that could change a result */
    bool lone_threads;  /* the CPU's C compiler lacks the vector extensions that gangs are written in */
} hd_target;

/* How a variant is to be launched, if not in the user's blocks. Each array is indexed by the real launch's
 * axis. */
typedef struct {
    uint16_t block[3];     /* the real block; zeros mean that the launch is as the user asked */
    uint8_t order[3];      /* the user's axis that the real one runs along */
    uint32_t span[3];      /* how many of the user's threads one real block covers */
    uint32_t shared_bytes; /* if set, the dynamic shared memory; the user's code then uses none */
    uint32_t blocks;       /* if set, the real grid is this many blocks along x, whatever the user's is */
} hd_mapping;

/* Finds the real launch for the user's `grid` and `block`. */
static inline void hd_mapping_apply(hd_mapping mapping, const uint32_t grid[3], const uint32_t block[3],
                                    uint32_t real_grid[3], uint32_t real_block[3])
{
    for (int along = 0; along < 3; along++) {
        uint32_t threads = grid[mapping.order[along]] * block[mapping.order[along]];
        real_grid[along] = !mapping.blocks ? (threads + mapping.span[along] - 1) / mapping.span[along]
                           : along         ? 1
                                           : mapping.blocks;
        real_block[along] = mapping.block[along];
    }
}

/* What a pass did to a variant, or what kept it from doing so, in words for the kernel's author. */
typedef struct {
    bool done;
    const hd_place *place; /* NULL for the kernel as a whole */
    const char *text;
} hd_remark;
typedef HD_LIST(hd_remark) hd_remarks;

/* The slots that follow the parameters': the device's fault records, the user's grid, a recipe's results,
 * and the user's block. */
enum { HD_MOST_PRECOMPUTED = 16 };
enum {
    HD_FAULT_SLOT,
    HD_GRID_SLOT,
    HD_PRECOMPUTED_SLOT = HD_GRID_SLOT + 3,
    HD_BLOCK_SLOT = HD_PRECOMPUTED_SLOT + HD_MOST_PRECOMPUTED,
    HD_EXTRA_SLOTS = HD_BLOCK_SLOT + 3
};

typedef struct {
    const char *text, *entry;
    hd_mapping mapping;
    const hd_recipe *recipe; /* what the host must compute for each launch, or NULL */
    hd_remarks remarks;
    HD_LIST(int) slots;                /* the slot to pass for each of the entry's parameters */
    bool needs_faults;                 /* whether HD_FAULT_SLOT is among them */
    bool bulky;                        /* the CPU's compiler would take far too long to optimise it fully */
    int64_t local_bytes, shared_bytes; /* of its static arrays */
} hd_variant;

/* Runs the passes and emits one variant, which lives in `arena`. It needs no GIL. */
hd_status hd_program_emit(const hd_program *program, hd_target target, hd_arena *arena, hd_variant *variant,
                          hd_error *err);

/* Returns hand-written C, preceded by the pieces of the prelude that it names. Call it under hd_arena_run. */
const char *hd_with_prelude(hd_arena *arena, const char *text, bool gpu);

#endif
