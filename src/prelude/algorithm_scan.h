/* What a scan carries from tile to tile, on either device. */

typedef item carry;
#define JOIN COMBINE
#define EXCLUSIVE (VARIANT & 1)
#define TRANSPOSES \
    (VARIANT & 2) /* a GPU cannot write a vector at once, so each thread writes one item at a time */
