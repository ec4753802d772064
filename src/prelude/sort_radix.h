
/* What the radix sort's kernels receive, on either device. loops/algorithms/sort_radix.c has the same
 * structure. */

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

typedef struct {
    pairs from, to;
    i64 count, first_index;
    i64 first_bit, end_bit;
    i64 pass;     /* which digit to sort by, from `first_bit` up */
    i64 share;    /* the keys that a block counts, and on the CPU also moves */
    i64 phase;    /* on the CPU, where one kernel does them all */
    u64 *totals;  /* how often each digit occurs: on a GPU by pass, and on the CPU by block */
    u32 *tickets; /* on a GPU, for each pass, how many tiles have been started */
    i64 states;   /* on a GPU, the address of what each tile has told the later ones of each digit */
} radix_call;

#define CALL (*(const radix_call *)p.words)

typedef struct {
    u32 shift, mask;
} digit_place;

INLINE digit_place place_of_digit(int first_bit, int end_bit, int pass)
{
    const int shift = first_bit + pass * DIGIT_BITS, bits = end_bit - shift;
    const digit_place place = {(u32)shift, bits < DIGIT_BITS ? (1U << bits) - 1 : DIGITS - 1};
    return place;
}

INLINE u32 digit_of(key bits, digit_place place)
{
    return (u32)(rank_of(bits) >> place.shift) & place.mask;
}
