/* ops.h: every operation of the IR, once. A new scalar builtin is one row here and one test.
 *
 * A row gives the Python function that lowers straight to it (if any), the number of operands (-1: any), its
 * typing rule, its effects, and its C text, with a second text where the GPU's differs. In the text:
 *   $0 $1 ...  the operands                  $T $U   the first operand's C type, and its unsigned twin
 *   $R         the result's C type           $W      a cast to unsigned where signed overflow could happen
 *   @sin       the C library's `sin` for $T  $a      the axis: x, y or z
 *   $p         an access's element, as a pointer to $T
 *   hd_name    a piece of src/prelude, which is then emitted too
 * Integer arithmetic is on 32 and 64 bits only, and 16-bit floats are only converted, selected and stored.
 */
#ifndef HD_COMPILER_OPS_H
#define HD_COMPILER_OPS_H

#include "compiler/ir/cuda_ops.h"

/* The typing rules. */
typedef enum {
    HD_SAME,      /* the operands and the result have one type */
    HD_REAL,      /* they have one float type; in a call from Python, integers become float64 */
    HD_REAL16,    /* as HD_REAL, but in a call from Python a 16-bit float keeps its type */
    HD_TEST,      /* the operands have one type, and the result is bool */
    HD_REAL_TEST, /* the operands have one float type, and the result is bool */
    HD_ACCESS,    /* base, offset, extent, and perhaps a value; `number` is set if the offset counts bytes */
    HD_GIVEN,     /* whoever adds the instruction gives its type */
} hd_rule;

/* The effects that an op may have. */
enum {
    HD_PURE = 0,
    HD_UNPINNED = 1, /* the same for a thread's whole life, so it belongs to no block */
    HD_READS = 2,    /* it reads memory */
    HD_ACTS = 4,     /* kept even if its result is unused */
    HD_WRITES = 8,   /* it writes the memory that its first operand points into */
    HD_SYNCS = 16,   /* other threads' writes may be seen after it */
    HD_YIELDS = 32,  /* on the CPU, other threads run here */
    HD_ENDS = 64,    /* it ends its basic block */
    HD_MEETS = 128,  /* it waits for lanes of its warp */
};

/* clang-format off */
#define HD_OPS(X)                                                                                            \
    X(PHI,            0, -1, HD_SAME,  HD_PURE,           0, 0) /* `text` names the variable */              \
    X(JUMP,           0,  0, HD_GIVEN, HD_ACTS | HD_ENDS, 0, 0)                                              \
    X(BRANCH,         0,  1, HD_GIVEN, HD_ACTS | HD_ENDS, 0, 0)                                              \
    X(RETURN,         0, -1, HD_GIVEN, HD_ACTS | HD_ENDS, 0, 0)                                              \
    X(RAISE,          0, -1, HD_GIVEN, HD_ACTS | HD_ENDS, 0, 0) /* `data` is an hd_raise; takes numbers */   \
                                                                                                             \
    /* Python's operations, before they have types. `data` is their hd_step. */                              \
    X(PY_ARGUMENT,    0,  0, HD_GIVEN, HD_UNPINNED,       0, 0) /* the parameter `number` */                 \
    X(PY_UNDEFINED,   0,  0, HD_GIVEN, HD_UNPINNED,       0, 0) /* `text` names the variable */              \
    X(PY_NO_SELF,     0,  0, HD_GIVEN, HD_UNPINNED,       0, 0)                                              \
    X(PY_STEP,        0, -1, HD_GIVEN, HD_ACTS,           0, 0)                                              \
    X(PY_ITEM,        0,  1, HD_GIVEN, HD_PURE,           0, 0) /* result `number` of a step with several */ \
    X(PY_STOP,        0, -1, HD_GIVEN, HD_ACTS | HD_ENDS, 0, 0) /* a step that nothing follows */            \
                                                                                                             \
    X(CONST,          0,  0, HD_GIVEN, HD_UNPINNED,       0, 0) /* `bits` is its value */                    \
    X(PARAM,          0,  0, HD_GIVEN, HD_UNPINNED,       0, 0) /* `number` is the launch's slot */          \
    X(STORAGE,        0,  0, HD_GIVEN, HD_UNPINNED,       0, 0) /* `data` is an hd_storage */                \
    X(CONSTANTS,      0,  0, HD_GIVEN, HD_UNPINNED,       0, 0) /* `data` is an hd_constants */              \
    X(THREAD_INDEX,   0,  0, HD_GIVEN, HD_UNPINNED, "(i32)threadIdx.$a", 0)                                  \
    X(BLOCK_INDEX,    0,  0, HD_GIVEN, HD_UNPINNED, "(i32)blockIdx.$a", 0)                                   \
    X(BLOCK_DIM,      0,  0, HD_GIVEN, HD_UNPINNED, "(i32)blockDim.$a", 0)                                   \
    X(GRID_DIM,       0,  0, HD_GIVEN, HD_UNPINNED, "(i32)gridDim.$a", 0)                                    \
    X(DYNAMIC_SHARED, 0,  0, HD_GIVEN, HD_UNPINNED, "dynamic_shared", "hd_dynamic_shared")                   \
    X(DYNAMIC_BYTES,  0,  0, HD_GIVEN, HD_UNPINNED, "(i32)shape->shared_bytes", "hd_dynamic_bytes()")        \
                                                                                                             \
    X(LOAD,           0,  3, HD_ACCESS, HD_READS, 0, 0)                                                      \
    X(STORE,          0,  4, HD_ACCESS, HD_ACTS | HD_WRITES, 0, 0)                                           \
    X(ADDRESS,        0,  4, HD_ACCESS, HD_PURE, "$0 + (i64)$1 * $3", 0) /* $3 is the item size */           \
    X(ALLOCATE,       0,  1, HD_GIVEN, HD_ACTS, 0, 0) /* a local array is made here: see passes/renew.c */   \
    X(POLL,           0,  0, HD_GIVEN, HD_ACTS | HD_YIELDS, 0, "") /* heads a loop that waits on memory */   \
    HD_CUDA_OPS(X)                                                                                           \
                                                                                                             \
    /* Recursion (lower/recursion.c). `number` says which function, or for RECEIVE which operand. */         \
    X(ENTER,          0, -1, HD_GIVEN, HD_ACTS, 0, 0)                                                        \
    X(RECURSE,        0, -1, HD_GIVEN, HD_ACTS, 0, 0)                                                        \
    X(LEAVE,          0, -1, HD_GIVEN, HD_ACTS, 0, 0)                                                        \
    X(RECEIVE,        0,  1, HD_GIVEN, HD_PURE, 0, 0) /* from an ENTER or a RECURSE */                       \
    /* Linked code. A call's `data` is an hd_foreign, and its value is the status of numba's ABI. */         \
    X(FOREIGN_CALL,   0, -1, HD_GIVEN, HD_ACTS | HD_SYNCS, 0, 0)                                             \
    X(FOREIGN_RESULT, 0,  1, HD_GIVEN, HD_PURE, 0, 0) /* part `number` of a call's result */                 \
    X(EXPOSE,         0,  1, HD_GIVEN, HD_ACTS | HD_WRITES, "", 0) /* the next call gets this pointer */     \
                                                                                                             \
    /* Checked kernels: see passes/watch.c. The second of the fault records is for errors. */                \
    X(DECLARE,        0,  1, HD_GIVEN, HD_ACTS, 0, 0) /* `data` is an hd_declaration */                      \
    X(DECLARE_GLOBAL, 0,  1, HD_GIVEN, HD_ACTS, 0, 0) /* `data` is an hd_global_array */                     \
    X(WATCH,          0,  5, HD_GIVEN, HD_ACTS, "hd_watch($0, $1, $2, $3, $4)", 0)                           \
    X(WRITTEN_ARRAYS, 0,  0, HD_GIVEN, HD_ACTS, "hd_watched->written_arrays", 0)                             \
    X(FAULTED,        0,  0, HD_GIVEN, HD_ACTS, "hd_peek_u32(&faults[1].state)", 0)                          \
    X(GRID_BARRIER_OR_FAULT, 0, 0, HD_GIVEN, HD_BLOCK_WAIT, 0, "hd_grid_barrier(&faults[1].state)")          \
                                                                                                             \
    /* A call whose function has a derivative of its own: see lower/derivatives.c. None is emitted. */       \
    X(DERIVED,        0,  1, HD_GIVEN, HD_PURE, 0, 0) /* its result; no two share `number` */                \
    X(IS_BACKWARD,    0,  0, HD_GIVEN, HD_UNPINNED, 0, 0)                                                    \
    X(SEED,           0,  1, HD_GIVEN, HD_PURE, 0, 0) /* the gradient of a DERIVED */                        \
    X(ACCUMULATE,     0,  2, HD_GIVEN, HD_ACTS, 0, 0) /* an argument, and what its gradient gains */         \
    X(TWIN,           0,  1, HD_GIVEN, HD_PURE, 0, 0) /* where the gradient of some memory is */             \
    /* Backward passes: see grad/reverse.h. */                                                               \
    X(RECALL,         0,  0, HD_GIVEN, HD_UNPINNED, 0, 0) /* the forward value whose id is `number` */       \
    X(CHECKPOINT_GAP, 0,  2, HD_SAME,  HD_PURE, "hd_checkpoint_gap($0, $1)", 0)                              \
    X(DIGAMMA,        0,  1, HD_REAL,  HD_PURE, "($T)hd_digamma_f64($0)", 0)                                 \
                                                                                                             \
    X(CONVERT,        0,  1, HD_GIVEN, HD_PURE, "($R)$0", 0)                                                 \
    X(EXIT_COPY,      0,  1, HD_GIVEN, HD_PURE, "$0", 0) /* see passes/cpu/gang/forms.c */                   \
    X(ADDRESS_BITS,   0,  1, HD_GIVEN, HD_PURE, "(i64)$0", 0)                                                \
    X(MAY_OVERLAP,    0,  2, HD_GIVEN, HD_PURE, "1", 0) /* two bases; it folds to 0 where they cannot */     \
    X(HIDE,           0,  1, HD_SAME,  HD_PURE, "hd_hide($0)", 0) /* hides an int64 from cc */               \
    X(HIDE_LIMIT,     0,  1, HD_SAME,  HD_PURE, "$0", "hd_hide_limit_$T($0)") /* see passes/gpu/limits.c */   \
    X(HIDE_LOADED,    0,  1, HD_GIVEN, HD_PURE, "$0", "hd_hide_loaded($0)") /* see passes/gpu/loads.c */     \
    X(TRUNCATE,       0,  1, HD_GIVEN, HD_PURE, "hd_$T_to_$R($0)", 0) /* float to integer */                 \
    X(FROM_HALF,      0,  1, HD_GIVEN, HD_PURE, "hd_half_to_float($0)", 0)                                   \
    X(TO_HALF,        0,  1, HD_GIVEN, HD_PURE, "hd_double_to_half($0)", "hd_to_half_$T($0)")                \
    X(REINTERPRET,    0,  1, HD_GIVEN, HD_PURE, "hd_from_bits_$R(hd_to_bits_$T($0))", 0)                     \
    X(FROM_BFLOAT,    0,  1, HD_GIVEN, HD_PURE, "hd_bfloat_to_float($0)", 0)                                 \
    X(TO_BFLOAT,      0,  1, HD_GIVEN, HD_PURE, "hd_to_bfloat_$T($0)", 0)                                    \
    X(PACK,           0,  4, HD_GIVEN, HD_PURE, "hd_pack($0, $1, $2, $3)", 0) /* four uint32 as a quad */    \
    X(WORD,           0,  2, HD_GIVEN, HD_PURE, "hd_word_of($0, $1)", 0) /* one uint32 of a quad */          \
    X(SELECT,         0,  3, HD_GIVEN, HD_PURE, "$0 ? $1 : $2", 0)                                           \
    X(LESS,           0,  2, HD_TEST, HD_PURE, "$0 < $1", 0)                                                 \
    X(LESS_EQUAL,     0,  2, HD_TEST, HD_PURE, "$0 <= $1", 0)                                                \
    X(EQUAL,          0,  2, HD_TEST, HD_PURE, "$0 == $1", 0)                                                \
    X(NOT_EQUAL,      0,  2, HD_TEST, HD_PURE, "$0 != $1", 0)                                                \
    X(NOT,            0,  1, HD_SAME, HD_PURE, "!$0", 0)                                                     \
    X(NEGATE,         0,  1, HD_SAME, HD_PURE, "-$W$0", 0)                                                   \
    X(ADD,            0,  2, HD_SAME, HD_PURE, "$W$0 + $1", 0)                                               \
    X(SUBTRACT,       0,  2, HD_SAME, HD_PURE, "$W$0 - $1", 0)                                               \
    X(MULTIPLY,       0,  2, HD_SAME, HD_PURE, "$W$0 * $1", 0)                                               \
    X(DIVIDE,         0,  2, HD_REAL, HD_PURE, "$0 / $1", 0)                                                 \
    X(DIVIDE_AGAIN,   0,  3, HD_REAL, HD_PURE, "hd_divide_again_$T($0, $1, $2)", 0) /* see gpu/divisors.c */  \
    X(FLOOR_DIVIDE,   0,  2, HD_SAME, HD_PURE, "hd_floor_divide_$T($0, $1)", 0)                              \
    X(MODULO,         0,  2, HD_SAME, HD_PURE, "hd_modulo_$T($0, $1)", 0)                                    \
    X(QUOTIENT,       0,  2, HD_SAME, HD_PURE, "hd_quotient_$T($0, $1)", 0) /* as C's `/` */                 \
    X(REST,           0,  2, HD_SAME, HD_PURE, "hd_rest_$T($0, $1)", 0) /* as C's `%` */                     \
    X(MIN,            0,  2, HD_SAME, HD_PURE, "hd_min_$T($0, $1)", 0)                                       \
    X(MAX,            0,  2, HD_SAME, HD_PURE, "hd_max_$T($0, $1)", 0)                                       \
    X(ABS,            0,  1, HD_SAME, HD_PURE, "$0 < 0 ? -$W$0 : $0", 0)                                     \
    X(AND,            0,  2, HD_SAME, HD_PURE, "$0 & $1", 0)                                                 \
    X(OR,             0,  2, HD_SAME, HD_PURE, "$0 | $1", 0)                                                 \
    X(XOR,            0,  2, HD_SAME, HD_PURE, "$0 ^ $1", 0)                                                 \
    X(SHIFT_LEFT,     0,  2, HD_SAME, HD_PURE, "hd_shift_left_$T($0, $1)", 0)                                \
    X(SHIFT_RIGHT,    0,  2, HD_SAME, HD_PURE, "hd_shift_right_$T($0, $1)", 0)                               \
    X(GCD,            0,  2, HD_SAME, HD_PURE, "hd_gcd_$T($0, $1)", 0)                                       \
    X(INTEGER_POWER,  0,  2, HD_GIVEN, HD_PURE, "hd_power_$T($0, $1)", 0) /* the exponent is an int64 */     \
    X(ADVANCE,        0,  2, HD_SAME, HD_PURE, "hd_advance_$T($0, $1)", 0) /* adds, but never wraps */       \
    X(WRAP_INDEX,     0,  2, HD_SAME, HD_PURE, "$0 < 0 ? $0 + $1 : $0", 0)                                   \
    X(OFFSET,         0,  3, HD_SAME, HD_PURE, "$0 + $W$1 * $2", 0) /* only ever reaches an access */        \
    X(ROUND,          0,  1, HD_REAL, HD_PURE, "@rint($0)", 0)                                               \
    X(ROUND_DIGITS,   0,  2, HD_REAL, HD_PURE, "hd_round_digits_$T($0, $1)", 0)                              \
    X(LDEXP,          0,  2, HD_GIVEN, HD_PURE, "@ldexp($0, $1)", 0)                                         \
    X(MANTISSA,       0,  1, HD_REAL, HD_PURE, "hd_mantissa_$T($0)", 0)                                      \
    X(EXPONENT,       0,  1, HD_GIVEN, HD_PURE, "hd_exponent_$T($0)", 0)                                     \
    X(FRACTION,       0,  1, HD_REAL, HD_PURE, "hd_fraction_$T($0)", 0)                                      \
    X(POWER,          0,  2, HD_REAL, HD_PURE, "@pow($0, $1)", 0)                                            \
    X(LOG,            0,  1, HD_REAL16, HD_PURE, "@log($0)", 0)                                              \
                                                                                                             \
    X(ACOS,      "math.acos",      1, HD_REAL,      HD_PURE, "@acos($0)", 0)                                 \
    X(ACOSH,     "math.acosh",     1, HD_REAL,      HD_PURE, "@acosh($0)", 0)                                \
    X(ASIN,      "math.asin",      1, HD_REAL,      HD_PURE, "@asin($0)", 0)                                 \
    X(ASINH,     "math.asinh",     1, HD_REAL,      HD_PURE, "@asinh($0)", 0)                                \
    X(ATAN,      "math.atan",      1, HD_REAL,      HD_PURE, "@atan($0)", 0)                                 \
    X(ATAN2,     "math.atan2",     2, HD_REAL,      HD_PURE, "@atan2($0, $1)", 0)                            \
    X(ATANH,     "math.atanh",     1, HD_REAL,      HD_PURE, "@atanh($0)", 0)                                \
    X(CBRT,      "math.cbrt",      1, HD_REAL,      HD_PURE, "@cbrt($0)", 0)                                 \
    X(CEIL,      "math.ceil",      1, HD_REAL16,    HD_PURE, "@ceil($0)", 0)                                 \
    X(COPYSIGN,  "math.copysign",  2, HD_REAL,      HD_PURE, "@copysign($0, $1)", 0)                         \
    X(COS,       "math.cos",       1, HD_REAL16,    HD_PURE, "@cos($0)", 0)                                  \
    X(COSH,      "math.cosh",      1, HD_REAL,      HD_PURE, "@cosh($0)", 0)                                 \
    X(DEGREES,   "math.degrees",   1, HD_REAL,      HD_PURE, "$0 * ($T)57.29577951308232", 0)                \
    X(ERF,       "math.erf",       1, HD_REAL,      HD_PURE, "@erf($0)", 0)                                  \
    X(ERFC,      "math.erfc",      1, HD_REAL,      HD_PURE, "@erfc($0)", 0)                                 \
    X(EXP,       "math.exp",       1, HD_REAL16,    HD_PURE, "@exp($0)", 0)                                  \
    X(EXP2,      "math.exp2",      1, HD_REAL16,    HD_PURE, "@exp2($0)", 0)                                 \
    X(EXPM1,     "math.expm1",     1, HD_REAL,      HD_PURE, "@expm1($0)", 0)                                \
    X(FABS,      "math.fabs",      1, HD_REAL16,    HD_PURE, "@fabs($0)", 0)                                 \
    X(FLOOR,     "math.floor",     1, HD_REAL16,    HD_PURE, "@floor($0)", 0)                                \
    X(FMA,       "math.fma",       3, HD_REAL,      HD_PURE, "@fma($0, $1, $2)", 0)                          \
    X(FMOD,      "math.fmod",      2, HD_REAL,      HD_PURE, "@fmod($0, $1)", 0)                             \
    X(GAMMA,     "math.gamma",     1, HD_REAL,      HD_PURE, "@tgamma($0)", 0)                               \
    X(HYPOT,     "math.hypot",     2, HD_REAL,      HD_PURE, "@hypot($0, $1)", 0)                            \
    X(ISFINITE,  "math.isfinite",  1, HD_REAL_TEST, HD_PURE, "__builtin_isfinite($0)", "isfinite($0)")       \
    X(ISINF,     "math.isinf",     1, HD_REAL_TEST, HD_PURE, "__builtin_isinf($0)", "isinf($0)")             \
    X(ISNAN,     "math.isnan",     1, HD_REAL_TEST, HD_PURE, "$0 != $0", 0)                                  \
    X(LGAMMA,    "math.lgamma",    1, HD_REAL,      HD_PURE, "@lgamma($0)", 0)                               \
    X(LOG10,     "math.log10",     1, HD_REAL16,    HD_PURE, "@log10($0)", 0)                                \
    X(LOG1P,     "math.log1p",     1, HD_REAL,      HD_PURE, "@log1p($0)", 0)                                \
    X(LOG2,      "math.log2",      1, HD_REAL16,    HD_PURE, "@log2($0)", 0)                                 \
    X(NEXTAFTER, "math.nextafter", 2, HD_REAL,      HD_PURE, "@nextafter($0, $1)", 0)                        \
    X(RADIANS,   "math.radians",   1, HD_REAL,      HD_PURE, "$0 * ($T)0.017453292519943295", 0)             \
    X(REMAINDER, "math.remainder", 2, HD_REAL,      HD_PURE, "@remainder($0, $1)", 0)                        \
    X(SIN,       "math.sin",       1, HD_REAL16,    HD_PURE, "@sin($0)", 0)                                  \
    X(SINH,      "math.sinh",      1, HD_REAL,      HD_PURE, "@sinh($0)", 0)                                 \
    X(SQRT,      "math.sqrt",      1, HD_REAL16,    HD_PURE, "@sqrt($0)", 0)                                 \
    X(TAN,       "math.tan",       1, HD_REAL,      HD_PURE, "@tan($0)", 0)                                  \
    X(TANH,      "math.tanh",      1, HD_REAL,      HD_PURE, "@tanh($0)", 0)                                 \
    X(TRUNC,     "math.trunc",     1, HD_REAL16,    HD_PURE, "@trunc($0)", 0)
/* clang-format on */

#define HD_AS_OP(id, ...) HD_OP_##id,
typedef enum { HD_OPS(HD_AS_OP) HD_OP_COUNT } hd_op;

typedef struct {
    const char *name, *python_name;
    int arity;
    hd_rule rule;
    int effects;
    const char *text, *gpu_text;
} hd_op_info;
extern const hd_op_info hd_ops[HD_OP_COUNT];

#endif
