
/* What all the sorts share, on either device. loops/algorithms/sort.c puts the types in the bytes of VARIANT.
 */

#define KIND (VARIANT & 255)
#define KEY_BYTES (VARIANT >> 8 & 255)
#define DESCENDING (VARIANT >> 16 & 1)
#define NAN_LAST (VARIANT >> 24 & 1)
#define VALUE_BYTES (VARIANT >> 32 & 255)
#define VALUE_UNIT (VARIANT >> 40 & 255)
#define WIDE (VARIANT >> 48 & 1) /* a place in the radix sort may need more than 30 bits */
#define NUMERIC (KIND != 0)
#define PAIRS (VALUE_BYTES > 0)

#define ITEMS ROUNDS /* that a thread holds */

/* A number is held as its bits. */
#if !NUMERIC
typedef item key;
#elif KEY_BYTES == 1
typedef u8 key;
#elif KEY_BYTES == 2
typedef u16 key;
#elif KEY_BYTES == 4
typedef u32 key;
#else
typedef u64 key;
#endif

#if VALUE_UNIT >= 8
typedef u64 value_word;
#elif VALUE_UNIT == 4
typedef u32 value_word;
#elif VALUE_UNIT == 2
typedef u16 value_word;
#else
typedef u8 value_word;
#endif

typedef struct __attribute__((aligned(PAIRS ? VALUE_UNIT : 1))) {
    value_word words[PAIRS ? VALUE_BYTES / sizeof(value_word) : 1];
} value;

/* The addresses of some pairs. An input with no `values` has each key's index as its value. */
typedef struct {
    i64 keys, values;
} pairs;

#define KEYS(side) ((key *)(side).keys)
#define VALUES(side) ((value *)(side).values)

INLINE value index_as_value(i64 index)
{
    const value made = {{(value_word)index}};
    return made;
}

#if NUMERIC

#if KEY_BYTES == 8
typedef u64 rank;
#else
typedef u32 rank;
#endif

enum { KEY_BITS = 8 * KEY_BYTES };
#define SIGN ((rank)1 << (KEY_BITS - 1))
#define FRACTION_BITS (KIND == 'B' ? 7 : KEY_BYTES == 8 ? 52 : KEY_BYTES == 4 ? 23 : 10)
#define INFINITY_BITS ((SIGN - 1) >> FRACTION_BITS << FRACTION_BITS)

/* An unsigned number that orders as the key does. Both zeros have one rank, and so have all NaNs. */
INLINE rank rank_of(key bits)
{
    const rank all = SIGN | (SIGN - 1), size = bits & (SIGN - 1);
    const rank reversal = DESCENDING ? all : 0, missing = DESCENDING && !NAN_LAST ? 0 : all;
    if (KIND == 'u' || KIND == 'i')
        return bits ^ (KIND == 'i' ? SIGN : 0) ^ reversal;
    if (KIND == 'm') /* NaT is the least integer, so the others can move down by one */
        return bits == SIGN ? missing : (bits ^ SIGN ^ reversal) - !DESCENDING + (DESCENDING && !NAN_LAST);
    const rank number = (bits > SIGN ? all ^ bits : size | SIGN) ^ reversal;
    return size > INFINITY_BITS ? missing : number;
}

#endif
