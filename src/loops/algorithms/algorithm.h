/* algorithm.h: the engine of the algorithms, such as scans, selections and sorts.
 *
 *     an algorithm -> typed for its operands -> a run -> its driver -> launches of walks
 *
 * An algorithm is a table of roles, one for each operand, and a driver. Typing makes a functor of each
 * operand (compiler/functor.h). The driver then launches walks: C text from src/prelude, which calls the
 * functors through the macros that prelude/algorithm.h describes.
 *
 * Any number of threads may run one typed algorithm at once. A run may compile or wait: release the GIL.
 */
#ifndef HD_LOOPS_ALGORITHMS_ALGORITHM_H
#define HD_LOOPS_ALGORITHMS_ALGORITHM_H

#include "compiler/functor.h"
#include "loops/plan.h"

enum { HD_MOST_ROLES = 10, HD_MOST_OPTIONS = 4, HD_WALK_WORDS = 48, HD_MOST_RUN_SLOTS = 440 };

/* The types that roles take and give. A walk calls the first three `item`, `other` and `result`. Each of
 * those is the type that the first role to give it gives, and what later roles give is converted to that. */
typedef enum { HD_NOTHING, HD_ITEM, HD_OTHER, HD_RESULT, HD_INDEX, HD_TRUTH, HD_VALUE_KINDS } hd_value_kind;

/* A raw array has no functor, and may have any dtype. The driver gets its view, and sees to its length and to
 * overlaps. A raw output must have the dtype of a raw input that comes just before it. */
typedef enum { HD_READER, HD_WRITER, HD_OPERATOR, HD_RAW_INPUT, HD_RAW_OUTPUT } hd_role_kind;

/* How many items a reader or a writer must have. */
typedef enum {
    HD_COUNT_ANY,  /* the walk tests each position against the operand's length */
    HD_COUNT_NONE, /* it is never read, and only gives a type */
    HD_COUNT_ONE,
    HD_COUNT_TWO,
    HD_COUNT_ITEMS, /* the run's `count` */
    HD_COUNT_OTHER, /* the run's `other_count` */
} hd_coverage;

typedef struct {
    const char *name, *macro; /* in messages, as in "the input"; in walks, as in "INPUT" */
    hd_role_kind kind;
    hd_value_kind takes[2], gives; /* an operator does without a value that no role has given */
    hd_coverage covers;
    bool optional;
    bool wide; /* a GPU's thread takes `lanes` neighbouring items, from a position that is a multiple of that
                */
} hd_role;

typedef struct hd_run hd_run;

typedef struct {
    const char *name;
    const hd_role *roles;
    int role_count;
    hd_status (*drive)(hd_run *run, hd_error *err);
    /* The thread that writes a position has read that position, and no other thread reads it. So an input
     * that covers the `count` needs no copy if it is the output. */
    bool in_place;
} hd_algorithm;

extern const hd_algorithm hd_reduce, hd_segmented_reduce, hd_inclusive_scan, hd_exclusive_scan,
    hd_select_items, hd_partition_items, hd_unique_by_key, hd_run_lengths, hd_histogram, hd_lower_bound,
    hd_upper_bound, hd_transform, hd_radix_sort, hd_segmented_sort, hd_merge_sort;

typedef struct {
    int role, slot;
    int index; /* among the `arrays` of the role's program */
} hd_array_role;

/* An algorithm for some types of operands, with the kernels that have been compiled for it. */
typedef struct {
    const hd_algorithm *algorithm;
    const hd_type *values[HD_VALUE_KINDS]; /* NULL if no role gives it */
    /* A run's slots are those of all the operands, and then those of the arrays that each role captured. */
    const hd_type *operands;
    int slot_count;
    struct hd_typed_role {
        const hd_functor *functor; /* NULL if the operand is absent or raw */
        int first_slot, first_captured_slot;
    } roles[HD_MOST_ROLES];
    HD_LIST(hd_array_role) arrays; /* those in the slots, in their order */
    int bulk;                      /* of the largest functor */
    bool heavy; /* that is so large that a walk should have no second copy of its code for whole tiles */
    struct hd_walk_kernel *_Atomic kernels;

    bool unoptimized;                  /* the compiler's optimising passes do not run */
    bool checks_cuda;                  /* on the CPU, also compile what a GPU would run */
    const struct hd_link_input *links; /* as in hd_source */
    int link_count;
} hd_typed_algorithm;

/* typing.c: fills in `typed`, up to `heavy`. `operands` is a tuple, in which None stands for one that is
 * absent or raw. `entry` and `fuse` are as in hd_functor_request. */
hd_status hd_algorithm_type(hd_host *host, const hd_algorithm *algorithm, const hd_type *operands,
                            void *entry, bool fuse, hd_typed_algorithm *typed, hd_error *err);

static inline const hd_array_use *hd_use_of(const hd_typed_algorithm *typed, int array)
{
    hd_array_role place = typed->arrays.at[array];
    return &typed->roles[place.role].functor->program->arrays.at[place.index];
}

/* One call of an algorithm. */
struct hd_run {
    hd_typed_algorithm *typed;
    hd_stream *stream;
    int64_t count, other_count, options[HD_MOST_OPTIONS];
    uint64_t *slots;
    const hd_view *arrays;               /* one for each of the typed algorithm's */
    const hd_view *views[HD_MOST_ROLES]; /* of the raw arrays that are present */
    hd_element elements[HD_MOST_ROLES];  /* their types; a time has NumPy's kind, and other items have 0 */
    int answer;                          /* what the driver tells the caller; 0 unless it sets another */

    /* hd_run_algorithm fills in the rest. */
    bool gpu;
    int64_t lengths[HD_MOST_ROLES]; /* of readers and writers; INT64_MAX if they are endless */
    bool only_compiles;             /* the driver's launches and allocations do nothing else */
    double traffic;                 /* the bytes that a profile has yet to be told of */
    int scratch_count;
    hd_memory *scratch[HD_MOST_RUN_SLOTS / HD_ARRAY_SHAPE];
};

/* run.c: checks the operands' lengths, copies each input that an output overlaps, and calls the driver. */
hd_status hd_run_algorithm(hd_run *run, hd_error *err);

/* The rest is for drivers. */

/* Gives memory that lasts until the run's work is done, aligned as the pool's is. */
hd_status hd_run_scratch(hd_run *run, int64_t bytes, bool zeroed, int64_t *address, hd_error *err);
/* The size of that kind of value in a walk, or 0 if no role gives it. */
int64_t hd_run_size(const hd_run *run, hd_value_kind kind);
/* How many values of that size a GPU's thread should hold at once: a power of two, up to `most`. */
int hd_run_items_per_thread(const hd_run *run, int64_t size, int most);
/* How many neighbours it should take from the `wide` roles, so that each access has 16 bytes: a power of two,
 * up to `most`. */
int hd_run_lanes(const hd_run *run, int most);
/* Whether that one of the typed algorithm's arrays is in a `wide` role, and is contiguous and aligned. */
bool hd_run_is_wide(const hd_run *run, int array);
/* Whether all that the writers write is. If not, neighbouring threads should write neighbouring items, since
 * a store that covers only part of a sector is slow. */
bool hd_run_writes_wide(const hd_run *run);

static inline bool hd_run_has(const hd_run *run, int role)
{
    return run->typed->roles[role].functor || run->views[role];
}

/* Divides, rounding up, and then keeps the quotient between `least` and `most`. */
static inline int64_t hd_count_pieces(int64_t whole, int64_t piece, int64_t least, int64_t most)
{
    int64_t pieces = (int64_t)hd_ceil_div((uint64_t)whole, (uint64_t)piece);
    return pieces < least ? least : pieces > most ? most : pieces;
}

/* All that a kernel's text depends on, besides the functors. The strings are known by their addresses. The
 * walk sees `threads`, `lanes`, `rounds` and `variant` as macros, in capitals. */
typedef struct {
    const char *name;     /* the kernel's, and the one that a profile shows */
    const char *texts[4]; /* the walk, in pieces, for the run's kind of device */
    int threads, blocks;  /* on a GPU: of a block; that a multiprocessor must hold, or 0 */
    int lanes, rounds;
    uint32_t shared_bytes; /* the dynamic shared memory of a GPU's block */
    uint64_t variant;
} hd_walk_kind;

/* launch.c: launches that many blocks, if any. The first launch of each kind of walk compiles it. The walk
 * finds `words` in `p.words`. */
hd_status hd_run_launch(hd_run *run, const hd_walk_kind *kind, int64_t blocks,
                        const int64_t words[HD_WALK_WORDS], hd_error *err);
/* Compiles a few kinds of walk side by side, if it can, so that their launches need not do so one by one. */
hd_status hd_run_compile(const hd_run *run, const hd_walk_kind *kinds, int count, hd_error *err);
void hd_algorithm_free_kernels(hd_typed_algorithm *typed);

/* source.c: emits a kernel. `aligned` has a bit for each of the first arrays whose base is a multiple of 16.
 * The caller frees `text`. */
hd_status hd_walk_source(const hd_typed_algorithm *typed, const hd_walk_kind *kind, uint64_t aligned,
                         bool gpu, char **text, hd_error *err);

#endif
