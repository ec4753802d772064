
/* One level of a reduction, on either device. A step folds one piece of the input, operand 1, into an element
 * of the output. Neighbours are combined in their order, so the function need not be commutative. */

enum { LENGTH, STRIDE, PIECE_LENGTH, PIECE_AXIS, START, INITIAL };
enum { FROM_FIRST_ITEM, FROM_INITIAL, FROM_OUTPUT };

#define SEEDED (p.extras[START] != FROM_FIRST_ITEM)
#define SEED(out) \
    (p.extras[START] == FROM_OUTPUT ? (out) : as_total(p.extras[INITIAL], p.extras[INITIAL + 1]))

INLINE T0 converted(item from)
{
    T0 to;
    CONVERSION;
    return to;
}

INLINE T0 as_total(i64 low, i64 high)
{
    union {
        i64 words[2];
        T0 total;
    } x = {{low, high}};
    return x.total;
}

#define COMBINE(into, left, right)                  \
    do {                                            \
        T0 combined, earlier = left, later = right; \
        ELEMENT(combined, earlier, later);          \
        into = combined;                            \
    } while (0)
