
/* One level of a reduction, on either device. A step folds one piece of the input, operand 1, into an element
 * of the output. Neighbours are combined in their order, so the function need not be commutative. */

enum { LENGTH, STRIDE, PIECE_LENGTH, PIECE_AXIS, SEEDED };

#define COMBINE(into, left, right)                  \
    do {                                            \
        T0 combined, earlier = left, later = right; \
        ELEMENT(combined, earlier, later);          \
        into = combined;                            \
    } while (0)
