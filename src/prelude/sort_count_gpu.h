
/* The radix sort's first kernel on a GPU. It reads the keys once, and counts the digits of all passes. */

KERNEL
{
    enum { LOADS = 8 };
    __shared__ u32 counts[KEY_BYTES * DIGITS];
    for (int i = threadIdx.x; i < KEY_BYTES * DIGITS; i += THREADS)
        counts[i] = 0;
    __syncthreads();

    const i64 first = block * CALL.share;
    const key *keys = KEYS(CALL.from) + first;
    const int length = min(CALL.share, CALL.count - first), bits = CALL.end_bit - CALL.first_bit;
    const rank wanted = !bits ? 0 : ~(rank)0 >> (8 * sizeof(rank) - bits);
#pragma unroll 1
    for (int at = threadIdx.x; at < length; at += LOADS * THREADS) {
        key loaded[LOADS];
        EACH_BELOW (i, LOADS)
            loaded[i] = at + i * THREADS < length ? keys[at + i * THREADS] : 0;
        EACH_BELOW (i, LOADS) {
            const rank digits = rank_of(loaded[i]) >> (int)CALL.first_bit & wanted;
            EACH_BELOW (pass, KEY_BYTES)
                if (at + i * THREADS < length)
                    atomicAdd(&counts[pass * DIGITS + (u8)(digits >> pass * DIGIT_BITS)], 1);
        }
    }
    __syncthreads();

    for (int i = threadIdx.x; i < KEY_BYTES * DIGITS; i += THREADS)
        if (counts[i])
            atomicAdd(&CALL.totals[i], (u64)counts[i]);
}
