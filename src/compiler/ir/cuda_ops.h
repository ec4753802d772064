/* cuda_ops.h: the rows of ops.h for CUDA's intrinsics. Their pieces are in src/prelude/intrinsics*.h.
 *
 * On the CPU the text of a row that yields is evaluated when the thread resumes; emit/cpu/rounds.c provides
 * the names `warp`, `lane` and `votes`.
 */
#ifndef HD_COMPILER_CUDA_OPS_H
#define HD_COMPILER_CUDA_OPS_H

#define HD_ATOMIC (HD_ACTS | HD_READS | HD_WRITES | HD_SYNCS)
#define HD_FENCE (HD_ACTS | HD_SYNCS)
#define HD_BLOCK_WAIT (HD_ACTS | HD_SYNCS | HD_YIELDS)
#define HD_WARP_WAIT (HD_BLOCK_WAIT | HD_MEETS)

/* clang-format off */
/* A cache hint means something for global memory only. */
#define HD_HINTED_LOAD(X, id, hint, effects) \
    X(id, 0, 3, HD_ACCESS, effects, "hd_peek_$T($p)", "__isGlobal($p) ? __" hint "($p) : hd_peek_$T($p)")
#define HD_HINTED_STORE(X, id, hint) \
    X(id, 0, 4, HD_ACCESS, HD_FENCE | HD_WRITES, "*(volatile $T *)$p = $3", \
      "__isGlobal($p) ? __" hint "($p, ($T)$3) : (void)(*(volatile $T *)$p = $3)")

#define HD_CUDA_OPS(X)                                                                                       \
    X(LANE,          0, 0, HD_GIVEN, HD_UNPINNED,                                                            \
      "(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) & 31", "hd_lane_number()")      \
                                                                                                             \
    X(ATOMIC_ADD,    0, 4, HD_ACCESS, HD_ATOMIC, "hd_atomic_add_$T($p, $3)", 0)                              \
    X(ATOMIC_AND,    0, 4, HD_ACCESS, HD_ATOMIC, "__atomic_fetch_and($p, $3, __ATOMIC_SEQ_CST)",             \
      "atomicAnd(($U *)$p, ($U)$3)")                                                                         \
    X(ATOMIC_OR,     0, 4, HD_ACCESS, HD_ATOMIC, "__atomic_fetch_or($p, $3, __ATOMIC_SEQ_CST)",              \
      "atomicOr(($U *)$p, ($U)$3)")                                                                          \
    X(ATOMIC_XOR,    0, 4, HD_ACCESS, HD_ATOMIC, "__atomic_fetch_xor($p, $3, __ATOMIC_SEQ_CST)",             \
      "atomicXor(($U *)$p, ($U)$3)")                                                                         \
    X(ATOMIC_MIN,    0, 4, HD_ACCESS, HD_ATOMIC, "hd_atomic_min_$T($p, $3)", 0)                              \
    X(ATOMIC_MAX,    0, 4, HD_ACCESS, HD_ATOMIC, "hd_atomic_max_$T($p, $3)", 0)                              \
    X(ATOMIC_NANMIN, 0, 4, HD_ACCESS, HD_ATOMIC, "hd_atomic_nanmin_$T($p, $3)", 0)                           \
    X(ATOMIC_NANMAX, 0, 4, HD_ACCESS, HD_ATOMIC, "hd_atomic_nanmax_$T($p, $3)", 0)                           \
    X(ATOMIC_INC,    0, 4, HD_ACCESS, HD_ATOMIC, "hd_atomic_inc_$T($p, $3)", 0)                              \
    X(ATOMIC_DEC,    0, 4, HD_ACCESS, HD_ATOMIC, "hd_atomic_dec_$T($p, $3)", 0)                              \
    X(ATOMIC_EXCH,   0, 4, HD_ACCESS, HD_ATOMIC, "hd_atomic_exch_$T($p, $3)", 0)                             \
    X(ATOMIC_CAS,    0, 5, HD_ACCESS, HD_ATOMIC, "hd_atomic_cas_$T($p, $3, $4)", 0)                          \
                                                                                                             \
    HD_HINTED_LOAD(X, LOAD_CA, "ldca", HD_READS)                                                             \
    HD_HINTED_LOAD(X, LOAD_CS, "ldcs", HD_READS)                                                             \
    HD_HINTED_LOAD(X, LOAD_LU, "ldlu", HD_READS)                                                             \
    HD_HINTED_LOAD(X, LOAD_CG, "ldcg", HD_READS | HD_SYNCS) /* kernels poll with it */                       \
    /* ptxas would drop a loop that only waits with ld.cv. */                                                \
    X(LOAD_VOLATILE, 0, 3, HD_ACCESS, HD_READS | HD_SYNCS, "hd_peek_$T($p)", 0)                              \
    HD_HINTED_STORE(X, STORE_CG, "stcg")                                                                     \
    HD_HINTED_STORE(X, STORE_CS, "stcs")                                                                     \
    HD_HINTED_STORE(X, STORE_WB, "stwb")                                                                     \
    HD_HINTED_STORE(X, STORE_WT, "stwt")                                                                     \
                                                                                                             \
    /* One CPU thread runs a whole block, so within it only the C compiler can reorder. */                   \
    X(FENCE_BLOCK,   0, 0, HD_GIVEN, HD_FENCE, "__atomic_signal_fence(__ATOMIC_SEQ_CST)",                    \
      "__threadfence_block()")                                                                               \
    X(FENCE,         0, 0, HD_GIVEN, HD_FENCE, "__atomic_thread_fence(__ATOMIC_SEQ_CST)", "__threadfence()") \
    X(FENCE_SYSTEM,  0, 0, HD_GIVEN, HD_FENCE, "__atomic_thread_fence(__ATOMIC_SEQ_CST)",                    \
      "__threadfence_system()")                                                                              \
    X(SLEEP,         0, 1, HD_GIVEN, HD_FENCE, "__atomic_signal_fence(__ATOMIC_SEQ_CST)", "hd_sleep($0)")    \
                                                                                                             \
    /* CPython may copy a call, so threads can meet at different instructions. Only a pass knows that */     \
    /* all of a block's threads reach the same one, and says so by setting `number`. */                      \
    X(BARRIER,       0, 0, HD_GIVEN, HD_BLOCK_WAIT, "", "__barrier_sync(0)")                                 \
    X(BARRIER_COUNT, 0, 1, HD_GIVEN, HD_BLOCK_WAIT, "votes", "hd_barrier_count($0)")                         \
    X(THIS_GRID,     0, 0, HD_GIVEN, HD_ACTS, "", 0) /* makes the launch cooperative */                      \
    X(GRID_BARRIER,  0, 0, HD_GIVEN, HD_BLOCK_WAIT, "", "hd_grid_barrier()")                                 \
                                                                                                             \
    /* The operands, as far as each has them: the mask; a bool, uint32 or uint64 value; the lane. */         \
    X(ACTIVE_LANES,  0, 0, HD_GIVEN, HD_WARP_WAIT, "warp[lane].group", "__activemask()")                     \
    X(WARP_BARRIER,  0, 1, HD_GIVEN, HD_WARP_WAIT, "", "__syncwarp($0)")                                     \
    X(BALLOT,        0, 2, HD_GIVEN, HD_WARP_WAIT, "hd_lanes_with(warp, lane, 1)", "__ballot_sync($0, $1)")  \
    X(VOTE_ALL,      0, 2, HD_GIVEN, HD_WARP_WAIT, "!hd_lanes_with(warp, lane, 0)", "__all_sync($0, $1)")    \
    X(VOTE_ANY,      0, 2, HD_GIVEN, HD_WARP_WAIT, "hd_lanes_with(warp, lane, 1)", "__any_sync($0, $1)")     \
    X(VOTE_EQUAL,    0, 2, HD_GIVEN, HD_WARP_WAIT, "hd_match_all(warp, lane, $1)", "__uni_sync($0, $1)")     \
    X(MATCH_ANY,     0, 2, HD_GIVEN, HD_WARP_WAIT, "hd_lanes_with(warp, lane, $1)",                          \
      "hd_match_any($0, $1)")                                                                                \
    X(MATCH_ALL,     0, 2, HD_GIVEN, HD_WARP_WAIT, "hd_match_all(warp, lane, $1)", "hd_match_all($0, $1)")   \
    X(SHUFFLE,       0, 3, HD_GIVEN, HD_WARP_WAIT, "hd_shuffle(warp, lane, $2 & 31)",                        \
      "__shfl_sync($0, $1, $2)")                                                                             \
    X(SHUFFLE_UP,    0, 3, HD_GIVEN, HD_WARP_WAIT, "hd_shuffle(warp, lane, lane - ($2 & 31))",               \
      "__shfl_up_sync($0, $1, $2)")                                                                          \
    X(SHUFFLE_DOWN,  0, 3, HD_GIVEN, HD_WARP_WAIT, "hd_shuffle(warp, lane, lane + ($2 & 31))",               \
      "__shfl_down_sync($0, $1, $2)")                                                                        \
    X(SHUFFLE_XOR,   0, 3, HD_GIVEN, HD_WARP_WAIT, "hd_shuffle(warp, lane, lane ^ ($2 & 31))",               \
      "__shfl_xor_sync($0, $1, $2)")                                                                         \
                                                                                                             \
    /* These take a uint32 or a uint64. The counts are int32. */                                             \
    X(COUNT_ONES,    0, 1, HD_GIVEN, HD_PURE, "__builtin_popcountll($0)",                                    \
      "sizeof($T) == 4 ? __popc($0) : __popcll($0)")                                                         \
    X(LEADING_ZEROS, 0, 1, HD_GIVEN, HD_PURE, "hd_leading_zeros_$T($0)",                                     \
      "sizeof($T) == 4 ? __clz($0) : __clzll($0)")                                                           \
    X(FIRST_ONE,     0, 1, HD_GIVEN, HD_PURE, "__builtin_ffsll($0)",                                         \
      "sizeof($T) == 4 ? __ffs($0) : __ffsll($0)")                                                           \
    X(REVERSE_BITS,  0, 1, HD_SAME,  HD_PURE, "hd_reverse_bits_$T($0)",                                      \
      "sizeof($T) == 4 ? __brev($0) : __brevll($0)")                                                         \
                                                                                                             \
    X(LIBDEVICE,     0, -1, HD_GIVEN, HD_PURE, 0, 0) /* `data` is an hd_libdevice_function */                \
    X(PRINT,         0, -1, HD_GIVEN, HD_ACTS, 0, 0) /* `text` is printf's format */
/* clang-format on */

#endif
