/* SipHash-2-4 with 128 bits of output (Aumasson and Bernstein, 2012), keyed by the hash so far. */
#include "base/hash.h"

#include <string.h>

static uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static void mix(uint64_t state[4], int rounds)
{
    while (rounds--) {
        state[0] += state[1];
        state[2] += state[3];
        state[1] = rotate(state[1], 13) ^ state[0];
        state[3] = rotate(state[3], 16) ^ state[2];
        state[0] = rotate(state[0], 32) + state[3];
        state[2] += state[1];
        state[1] = rotate(state[1], 17) ^ state[2];
        state[3] = rotate(state[3], 21) ^ state[0];
        state[2] = rotate(state[2], 32);
    }
}

static void absorb(uint64_t state[4], uint64_t word)
{
    state[3] ^= word;
    mix(state, 2);
    state[0] ^= word;
}

static uint64_t squeeze(uint64_t state[4])
{
    mix(state, 4);
    return state[0] ^ state[1] ^ state[2] ^ state[3];
}

void hd_hash_add(hd_hash *hash, const void *data, size_t size)
{
    uint64_t state[4] = {hash->low ^ 0x736f6d6570736575, hash->high ^ 0x646f72616e646f6d ^ 0xee,
                         hash->low ^ 0x6c7967656e657261, hash->high ^ 0x7465646279746573};
    const unsigned char *bytes = data;
    uint64_t word;
    size_t at = 0;
    for (; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        absorb(state, word);
    }
    for (word = (uint64_t)size << 56; at < size; at++)
        word |= (uint64_t)bytes[at] << at % 8 * 8;
    absorb(state, word);
    state[2] ^= 0xee;
    hash->low = squeeze(state);
    state[1] ^= 0xdd;
    hash->high = squeeze(state);
}

void hd_hash_add_string(hd_hash *hash, const char *string)
{
    hd_hash_add(hash, string, strlen(string));
}

bool hd_hash_equal(hd_hash a, hd_hash b)
{
    return a.low == b.low && a.high == b.high;
}
