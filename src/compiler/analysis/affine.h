/* affine.h: an integer as a sum of terms and a constant.
 *
 *     3 * (i + 1) + j * n + 2      is      3 i + 1 (j * n) + 5
 *
 * Two offsets with the same terms lie a known distance apart.
 */
#ifndef HD_COMPILER_AFFINE_H
#define HD_COMPILER_AFFINE_H

#include "compiler/analysis/analysis.h"

enum { HD_MOST_TERMS = 6 };

typedef struct {
    const hd_inst *value, *times; /* `times` is a stride that is known only at run time, or NULL */
    int64_t coefficient;
} hd_term;

typedef struct {
    hd_term terms[HD_MOST_TERMS];
    int count;
    int64_t constant;
} hd_affine;

/* Always succeeds, since any value is one term. A thread's position stays one term too; `block` is as for
 * hd_position_axis. */
hd_affine hd_find_affine(const hd_inst *value, const int *block);
bool hd_have_same_terms(const hd_affine *a, const hd_affine *b);
/* The largest power of two, up to 16, that the integer `value` is known to be a multiple of. */
int hd_known_factor(const hd_assumptions *assumed, const hd_inst *value);
int hd_known_factor_of_term(const hd_assumptions *assumed, hd_term term);

#endif
