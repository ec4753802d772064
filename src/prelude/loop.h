
/* What a loop's kernel receives, on either device. The macros that it relies on come from loops/source.c. */

enum { CONSTANT, SAME, DENSE, STRIDED, ACROSS };

#define SIDE(axis) ((axis) == NDIM - 1 ? WIDTH : (axis) == NDIM - 2 ? HEIGHT : 1) /* of a tile */
#define OPERANDS(X) OUTPUTS(X) INPUTS(X)
#define CALL(...) ELEMENT(__VA_ARGS__)

#define MEMBER(k)          \
    struct {               \
        union {            \
            char *data;    \
            T##k value;    \
            i64 room[2];   \
        };                 \
        i64 strides[NDIM]; \
    } a##k;

/* A step is what one GPU thread does in a round, or a tile, or on the CPU an element. */
typedef struct {
    i64 steps;
    struct {
        i64 length, steps;
        u64 reciprocal; /* 2^63 / steps, rounded up */
    } axes[NDIM];
    OPERANDS(MEMBER)
} plan;
