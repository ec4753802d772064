/* What the kernel of any algorithm receives, on either device. The macros come from
 * loops/algorithms/source.c.
 *
 * Each role has a macro that calls its functor, wherever the plan `p` is in scope: INPUT(i) gives an item,
 * COMBINE(a, b) a value, and OUTPUT(i, value) nothing. HAS_INPUT says whether the operand is present, and
 * INPUT_LENGTH is how many items it has.
 *
 * A walk defines `KERNEL { ... }`, the work of the block numbered `block`. Its functions start with INLINE,
 * and take PLAN first. FAIL(text, numbers...) records an error, in the form of base/kernel_abi.h.
 */

typedef struct {
    i64 count, other_count, words[WALK_WORDS], lengths[ROLES];
    hd_fault *faults;
    const volatile int *stop;
    SLOTS
} plan;

#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define MOST(a, b) ((a) > (b) ? (a) : (b))

#define WRITE_COUNT(TO, at, count)                                                                   \
    do {                                                                                             \
        if ((i64)(count) > TO##_MOST)                                                                \
            FAIL("OverflowError\nthe count \1 does not fit its output, whose type holds at most \1", \
                 (i64)(count), TO##_MOST);                                                           \
        TO(at, count);                                                                               \
    } while (0)
#define FAIL(text, ...)                                                 \
    do {                                                                \
        const i64 numbers[] = {__VA_ARGS__};                            \
        REPORT(p.faults + 1, text, numbers, (int)(sizeof numbers / 8)); \
    } while (0)
