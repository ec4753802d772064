
/* The last step of a sort that moved indices in place of large values, on either device. A value is LANES
 * units. Indices count from 1, so the 0 of a pair that is in no segment leaves its value alone. */

enum { TO, FROM, INDICES, UNIT_BYTES = VARIANT & 255, INDEX_BYTES = VARIANT >> 8 };

typedef struct __attribute__((aligned(UNIT_BYTES))) {
    u8 bytes[UNIT_BYTES];
} unit;

KERNEL
{
    EACH_POSITION (i, block * ROUNDS, LEAST((block + 1) * ROUNDS, p.count * LANES)) {
        const u64 pair = (u64)i / LANES;
        const u64 index =
            INDEX_BYTES == 4 ? ((u32 *)p.words[INDICES])[pair] : ((u64 *)p.words[INDICES])[pair];
        if (index - 1 < p.count)
            ((unit *)p.words[TO])[i] = ((unit *)p.words[FROM])[i + (index - 1 - pair) * LANES];
    }
}
