/* sort.h: what the files of the sorts share.
 *
 * sort.c turns a call's operands into pairs that lie without gaps, and then has one of the two methods sort
 * those. Both are stable. They move values as plain bytes, and so serve any type.
 */
#ifndef HD_LOOPS_ALGORITHMS_SORT_H
#define HD_LOOPS_ALGORITHMS_SORT_H

#include "loops/algorithms/algorithm.h"

/* The addresses of some pairs. An input with no `values` has each key's index as its value. */
typedef struct {
    int64_t keys, values;
} hd_pairs;

typedef struct {
    int64_t address, size, is_signed;
} hd_offsets;

typedef struct {
    hd_run *run;
    /* A number's kind is one of "uifBm". It is 0 for keys that the run's functors read, compare and write,
     * which have no address in `from` or `to`. */
    hd_element key;
    bool descending, nan_last;
    int value_size, value_unit; /* up to 16 bytes, or 0; the power of two that divides a value's address */
    bool whole_indices;         /* indices count all pairs from 1, and not each segment's from 0 */
    int64_t count;
    /* The segments are rows of this length, unless it is 0 and `offsets` has their starts and their ends. */
    int64_t segments, row_length;
    hd_offsets offsets[2];
    /* `to` may be `from`, and `spare` may be too. The method allocates what `spare` lacks, if it needs that.
     */
    hd_pairs from, to, spare;
} hd_sort;

/* sort.c */

/* The walk's `variant`, from which prelude/sort.h learns the types and the order. */
uint64_t hd_sort_variant(const hd_sort *sort);
/* Allocates whichever arrays of `pairs` the sort needs, and that have no address yet. */
hd_status hd_sort_allocate(const hd_sort *sort, hd_pairs *pairs, hd_error *err);

/* sort_radix.c */

/* How many passes that many bits take. Unless it is even, `to` cannot be `from`; unless it is odd, `spare`
 * cannot. */
int hd_radix_passes(int bits);
/* Sorts rows of numbers by the bits [first_bit, end_bit) of their ranks. */
hd_status hd_sort_by_radix(const hd_sort *sort, int first_bit, int end_bit, hd_error *err);

/* sort_merge.c */

/* The longest segment that hd_sort_by_merging sorts in one launch. */
int64_t hd_merge_tile(const hd_sort *sort);
hd_status hd_sort_by_merging(const hd_sort *sort, hd_error *err);

#endif
