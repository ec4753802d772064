
/* What a loop's kernel receives, on either device. The macros that it relies on come from loops/source.c. */

enum { CONSTANT, SAME, DENSE, STRIDED, ACROSS };

#define SIDE(axis) ((axis) == NDIM - 1 ? WIDTH : (axis) == NDIM - 2 ? HEIGHT : 1) /* of a tile */
#define OPERANDS(X) OUTPUTS(X) INPUTS(X)
#define CALL(...) ELEMENT(__VA_ARGS__)
#define BY_VALUE(k) i64 value##k[2] = {p.a##k.room[0], p.a##k.room[1]};
#define IS_KEPT(k) (KEPT >> k & 1)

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
    i64 steps, share; /* in all, and for one block */
    struct {
        i64 length, steps;
        u64 reciprocal; /* 2^63 / steps, rounded up */
    } axes[NDIM];
    OPERANDS(MEMBER)
    void *faults;
    i64 extras[EXTRAS + 1];
} plan;

#if GPU

#define STOP 0

typedef u8 bytes1;
typedef u16 bytes2;
typedef u32 bytes4;
typedef uint2 bytes8;
typedef uint4 bytes16;
#define PASTE(a, b) a##b
#define BYTES(count) PASTE(bytes, count)

#define STRIDE(k, axis) ((position)p.a##k.strides[axis])
#define START(k) position at##k = 0;
#define ADVANCE(k) at##k += index * STRIDE(k, axis);

/* Takes the step along `axis` out of `number`. A division would cost more than the memory does. */
static __device__ inline position take_step(position &number, const plan &p, int axis)
{
    position whole = number, steps = (position)p.axes[axis].steps;
    if (axis == 0)
        return whole;
    number = (position)__umul64hi(p.axes[axis].reciprocal, 2 * (u64)whole);
    if (sizeof(position) == 8 && number * steps > whole)
        number--;
    return whole - number * steps;
}

#else

#define STOP shape->stop
/* A walk looks for Ctrl-C after at most so many elements. A look after each would keep cc from vectorising.
 */
enum { UNWATCHED_ITEMS = 1 << 14 };

static inline i64 least(i64 a, i64 b)
{
    return a < b ? a : b;
}

#endif
